"""Default hyperparameters, derived from the estimator's parameters and the size of the table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.data.sample import Sample
from potentia.networks.rules import Rule
from potentia.training.config import TrainingConfig
from potentia.training.monotone import parse_directions
from potentia.training.presets import is_auto
from potentia.training.selective import Selective

_FOLD_COUNT = 5
_CHECKS_PER_RUN = 8
# A table with this many observations gets fewer members, and its number of updates grows only as a power of its size.
_LARGE_TABLE_SIZE = 20_000
_LARGE_TABLE_EXPONENT = 0.3
_MAX_BUDGETED_SIZE = 10**7  # A larger table gets no more updates.
_MAX_EXTENDED_EPOCHS = 150
# The two limits on knots keep the first layer, and so the time per update, small on wide tables.
_MAX_KNOTS = 48
_MAX_FEATURES = 12_000
# A table with fewer observations per input is "wide". There, the members that keep weak inputs overfit and have poor
# individual losses. But their mean predicts well, and no other member finds those inputs, so they are reserved.
_MIN_OBSERVATIONS_PER_INPUT = 20
_STRENGTH_REFERENCE_SIZE = 1000  # The number of observations that the templates' strengths refer to.
# Selection tries pruning to a third of the slots, and may halve that repeatedly, down to the minimum.
_PRUNING_DIVISOR = 3
_MIN_KEPT_SLOTS = 4
_MIN_PRUNABLE_SLOTS = 20  # With fewer, pruning rarely repays the time of its trials.
_MAX_PRUNED_TABLE_VALUES = 1 << 23  # Each pruned member copies the slots that it keeps, so this bounds the memory.


@dataclass(frozen=True, kw_only=True)
class ConfigTemplate:
    """The part of a candidate config that does not depend on the table. See `TrainingConfig` and `Selective`."""

    name: str  # Stored in model files.
    feature_strength: float = 0.0
    input_strength: float = 0.0
    noise_input_strength: float = 0.0
    weight_decay: float
    ramp_gain: float
    learning_rate: float
    target_updates: int  # Clipped to the range from `min_epochs` to `max_epochs`.
    min_epochs: int
    max_epochs: int
    activation: str = "relu"
    step_count: int = 32
    swap_count: int = 0
    max_checks_without_improvement: int | None = 3
    is_extensible: bool = False  # Whether hyperparameter selection may try longer runs, and pruning.
    reserved_fraction: float = 0.0  # The fraction of the members that are reserved for it on a wide table.


# In descending order of cost, so that the threads finish together.
CONFIG_TEMPLATES = (
    ConfigTemplate(
        name="selective",
        input_strength=0.15,
        noise_input_strength=14,
        weight_decay=2.0,
        ramp_gain=0.6,
        learning_rate=0.008,
        target_updates=2500,
        min_epochs=16,
        max_epochs=40,
        step_count=64,  # The weights of noise inputs grow back between steps, so suppressing them takes more steps.
        swap_count=2,
        max_checks_without_improvement=None,
        reserved_fraction=0.3,
    ),
    ConfigTemplate(
        name="sparse",
        feature_strength=0.6,
        weight_decay=1.0,
        ramp_gain=1.6,
        learning_rate=0.014,
        target_updates=1500,
        min_epochs=12,
        max_epochs=40,
        swap_count=2,
    ),
    ConfigTemplate(
        name="flexible",
        feature_strength=0.35,
        weight_decay=0.5,
        ramp_gain=0.8,
        learning_rate=0.016,
        target_updates=1500,
        min_epochs=12,
        max_epochs=40,
        is_extensible=True,
    ),
    ConfigTemplate(
        name="additive",
        feature_strength=0.7,
        weight_decay=2.0,
        ramp_gain=0.14,
        learning_rate=0.02,
        target_updates=500,
        min_epochs=4,
        max_epochs=24,
        activation="identity",
    ),
)


def build_base_config(parameters: Mapping[str, Any], sample: Sample) -> TrainingConfig:
    """Return the config for the user's rule or for plain training. `build_candidate_configs` derives others from it."""
    observation_count = sample.design.observation_count
    rule = _get_parameter(parameters, "potentiality", None)
    early_stopping = bool(parameters["early_stopping"])
    epoch_count = int(_get_parameter(parameters, "max_iter", np.clip(20_000_000 // len(sample.y), 4, 200)))
    default_layer_sizes = _choose_hidden_layer_sizes(observation_count, sample.target.family.class_count)
    hidden_layer_sizes = _get_parameter(parameters, "hidden_layer_sizes", default_layer_sizes)

    full_holdout_members = None
    min_member_count = None
    if is_auto(parameters["potentiality"]) and is_auto(parameters["validation_fraction"]):
        # The first members cover every fold once, which gives every row an out-of-fold prediction.
        full_holdout_members = _FOLD_COUNT
        if is_auto(parameters["n_estimators"]):
            min_member_count = _FOLD_COUNT if observation_count >= _LARGE_TABLE_SIZE else 2 * _FOLD_COUNT

    return TrainingConfig(
        rule=rule,
        monotone=parse_directions(parameters["monotonic_cst"], sample),
        full_holdout_members=full_holdout_members,
        min_member_count=min_member_count,
        hidden_layer_sizes=tuple(np.atleast_1d(hidden_layer_sizes).tolist()),
        activation=_get_parameter(parameters, "activation", "relu"),
        n_knots=int(_get_parameter(parameters, "n_knots", _choose_knot_count(sample))),
        member_count=int(_get_parameter(parameters, "n_estimators", 2 * (min_member_count or _FOLD_COUNT))),
        validation_fraction=float(_get_parameter(parameters, "validation_fraction", 1 / _FOLD_COUNT)),
        batch_size=int(_get_parameter(parameters, "batch_size", _choose_batch_size(observation_count))),
        learning_rate=float(_get_parameter(parameters, "learning_rate_init", 0.003)),
        epoch_count=epoch_count,
        step_count=_choose_step_count(rule, epoch_count, early_stopping),
        early_stopping=early_stopping,
        weight_decay=float(_get_parameter(parameters, "weight_decay", 0)),
        max_checks_without_improvement=10 if rule is None or rule.retrains else None,
    )


def _choose_knot_count(sample: Sample) -> int:
    input_count = max(sum(column.is_used for column in sample.schema.columns), 1)
    supported_count = np.clip(sample.design.observation_count // input_count // 2, 8, _MAX_KNOTS)
    affordable_count = max(_MAX_FEATURES // input_count, 3)
    return min(supported_count, affordable_count)


def _choose_batch_size(observation_count: int) -> int:
    if observation_count < 10_000:
        return 64
    if observation_count < 100_000:
        return 128
    return 256


def _choose_hidden_layer_sizes(observation_count: int, class_count: int) -> tuple[int, ...]:
    # The first layer takes most of the time, so it is wider only for many observations or many classes.
    if observation_count >= 50_000:
        return 32, 32, 32
    if class_count > 4:
        return 32, 32
    return 16, 32


def _choose_step_count(rule: Rule | None, epoch_count: int, early_stopping: bool) -> int:
    if rule is not None:
        return int(rule.count_steps(epoch_count))
    if early_stopping:
        return epoch_count
    # The steps then serve only to record the history.
    return min(epoch_count, 16)


def build_candidate_configs(
    parameters: Mapping[str, Any], base: TrainingConfig, design: Design, feature_offsets: NDArray[np.int64]
) -> list[TrainingConfig]:
    """Return the candidate configs of ``potentiality="auto"``. A parameter that the user set applies to all of them."""
    observation_count = design.observation_count
    slot_count = len(feature_offsets) - 1
    is_wide = observation_count < _MIN_OBSERVATIONS_PER_INPUT * slot_count
    reservable_members = (base.min_member_count or base.member_count) if is_wide else 0

    # The budget of updates depends on the observations and not on the rows. A frequency table thus gets as many
    # updates as the expanded table, in more epochs over its fewer rows.
    relative_size = min(observation_count, _MAX_BUDGETED_SIZE) / _LARGE_TABLE_SIZE
    budgeted_rows = min(observation_count, _LARGE_TABLE_SIZE * relative_size**_LARGE_TABLE_EXPONENT)
    updates_per_budgeted_epoch = _count_updates_per_epoch(budgeted_rows, base)
    updates_per_epoch = _count_updates_per_epoch(design.row_count, base)
    max_extended_epochs = 0
    if is_auto(parameters["max_iter"]):
        max_extended_epochs = _MAX_EXTENDED_EPOCHS * updates_per_budgeted_epoch // updates_per_epoch

    kept_slot_counts = _list_kept_slot_counts(design.row_count, slot_count)

    configs = []
    for template in CONFIG_TEMPLATES:
        min_updates = template.min_epochs * updates_per_budgeted_epoch
        max_updates = template.max_epochs * updates_per_budgeted_epoch
        update_count = min(max(template.target_updates, min_updates), max_updates)
        epoch_count = int(_get_parameter(parameters, "max_iter", max(round(update_count / updates_per_epoch), 1)))
        config = replace(
            base,
            name=template.name,
            reserved_member_count=int(template.reserved_fraction * reservable_members),
            rule=_build_rule(template, feature_offsets, updates_per_epoch * epoch_count, observation_count),
            activation=_get_parameter(parameters, "activation", template.activation),
            learning_rate=float(_get_parameter(parameters, "learning_rate_init", template.learning_rate)),
            weight_decay=float(_get_parameter(parameters, "weight_decay", template.weight_decay)),
            ramp_gain=template.ramp_gain,
            swap_count=template.swap_count,
            epoch_count=epoch_count,
            max_epochs=max_extended_epochs if template.is_extensible else 0,
            kept_slot_candidates=kept_slot_counts if template.is_extensible else (),
            step_count=template.step_count,
            starts_from_constant=True,
            anneals_learning_rate=True,
            ema_decay=0.5,
            check_interval=template.step_count // _CHECKS_PER_RUN,
            max_checks_without_improvement=template.max_checks_without_improvement,
        )
        configs.append(config)
    return configs


def _list_kept_slot_counts(row_count: int, slot_count: int) -> tuple[int, ...]:
    """Return the numbers of slots that pruning may keep, in descending order."""
    if slot_count < _MIN_PRUNABLE_SLOTS or row_count * slot_count > _MAX_PRUNED_TABLE_VALUES:
        return ()
    kept_counts = []
    kept_count = slot_count // _PRUNING_DIVISOR
    while kept_count >= _MIN_KEPT_SLOTS:
        kept_counts.append(kept_count)
        kept_count //= 2
    return tuple(kept_counts)


def _count_updates_per_epoch(row_count: float, config: TrainingConfig) -> int:
    return ceil(row_count * (1 - config.validation_fraction) / config.batch_size)


def _build_rule(
    template: ConfigTemplate, feature_offsets: NDArray[np.int64], update_count: int, observation_count: int
) -> Selective:
    """Return the template's rule, with its strengths scaled to the length of the run and the size of the table."""
    updates_per_step = update_count / template.step_count
    inverse_size = _STRENGTH_REFERENCE_SIZE / observation_count
    # A step has to counteract all updates since the previous step, and larger tables need less regularization.
    scale = updates_per_step / 10 * inverse_size**0.5
    return Selective(
        feature_offsets,
        feature_strength=scale * template.feature_strength,
        input_strength=scale * template.input_strength,
        # In a small table, a noise input is more likely to look informative.
        noise_input_strength=scale * template.noise_input_strength * max(inverse_size, 1),
    )


def _get_parameter(parameters: Mapping[str, Any], name: str, default: Any) -> Any:
    """Return `parameters[name]`, or `default` if it is "auto"."""
    value = parameters[name]
    return default if is_auto(value) else value
