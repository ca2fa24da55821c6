"""Training of an ensemble from a sample and its candidate configs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.data.splits import Splits, draw_splits
from potentia.diagnostics.records import Diagnostic
from potentia.engine.layout import Layout
from potentia.engine.network import build_layout, stack_layers
from potentia.prediction.encoding import Encoding
from potentia.prediction.predictor import Predictor
from potentia.training.averaging import average_out_of_fold, estimate_ambiguity
from potentia.training.backends import create_task_runner
from potentia.training.config import TrainingConfig
from potentia.training.health import check_divergence, diagnose_members
from potentia.training.learner import MemberTask, Problem
from potentia.training.member import Trace, TrainedMember
from potentia.training.monotone import build_weight_signs, diagnose_constraints
from potentia.training.progress import Progress
from potentia.training.selection import Trial, TrialCache, select_configs

# Limits on the number of weights in the snapshots of all members: in total, and per requested step.
_MAX_RECORDED_WEIGHTS = 1 << 25
_MAX_RECORDED_WEIGHTS_PER_STEP = 1 << 19
# The members beyond `min_member_count` are trained only if they are expected to lower the loss by this fraction.
_MIN_RELATIVE_IMPROVEMENT = 0.004


@dataclass(frozen=True)
class TrainingResult:
    """The ensemble, and the training data that inference needs. Only `predictor` outlives `fit`."""

    predictor: Predictor
    configs: tuple[TrainingConfig, ...]  # One per member.
    splits: Splits
    out_of_fold_raw: NDArray[np.float64]  # (rows, outputs) raw predictions; NaN where no member held the row out
    out_of_fold_excess_loss: NDArray[np.float64]  # (rows,) the loss due to averaging only the out-of-fold members
    epochs: int  # Of the member that trained longest.
    traces: tuple[Trace, ...]  # One per member.
    warnings: tuple[Diagnostic, ...]


def draw_sample_splits(sample: Sample, fractions: Sequence[float], seed: int) -> Splits:
    """Return one split of the sample's rows for each validation fraction in `fractions`."""
    return draw_splits(sample.target.family, sample.y, sample.design, fractions, seed)


def train_ensemble(
    sample: Sample,
    encoding: Encoding,
    configs: Sequence[TrainingConfig],
    seed: int,
    n_jobs: int | None,
    progress: Progress,
    recorded_steps: int = 0,
) -> TrainingResult:
    """Train an ensemble, selecting among `configs` by validation loss if there are several.

    All `configs` must have the same splits, layer sizes and constraints. `recorded_steps` is the maximum number of
    snapshots per member.
    """
    base_config = configs[0]
    family = sample.target.family
    splits = draw_sample_splits(sample, base_config.validation_fractions, seed)
    layer_sizes = [*base_config.hidden_layer_sizes, family.output_count]
    layout = build_layout(
        encoding.basis, layer_sizes, base_config.activation, family.engine_loss, family.engine_constants
    )
    offset, scale = family.fit_target_scaling(sample.y, sample.design.weights)
    signs = build_weight_signs(base_config.monotone, encoding, layout)
    problem = _build_problem(sample, encoding, offset, scale, signs)
    cache = _create_trial_cache(problem, layout, splits, seed, n_jobs, progress)

    def build_predictor(members: Sequence[TrainedMember], member_configs: Sequence[TrainingConfig]) -> Predictor:
        check_divergence(members, member_configs[0])
        layers = stack_layers(layout, [member.parameters for member in members])
        activations = tuple(config.activation for config in member_configs)
        return Predictor(encoding, layers, activations, family, offset, scale)

    candidate_configs = _configure_snapshots(configs, layout, recorded_steps)
    rows_per_fold = int(splits.validation[0].sum())
    selected_configs = select_configs(cache, candidate_configs, rows_per_fold, sample.design.observation_count)

    member_configs = selected_configs[: base_config.min_member_count]
    members = cache.train_members(member_configs)
    predictor = build_predictor(members, member_configs)
    ambiguity = 0.0
    if len(member_configs) < len(selected_configs):
        ambiguity, ensemble_loss = estimate_ambiguity(predictor, sample)
        expected_improvement = ambiguity * (1 / len(member_configs) - 1 / len(selected_configs))
        if expected_improvement > _MIN_RELATIVE_IMPROVEMENT * abs(ensemble_loss):
            member_configs = selected_configs
            members = cache.train_members(member_configs)
            predictor = build_predictor(members, member_configs)
    member_warnings = diagnose_members(members, member_configs[0], problem)
    del problem, cache  # Frees the encoded table before more arrays of its length are allocated.

    member_count = len(members)
    splits = Splits(splits.training[:member_count], splits.validation[:member_count])
    out_of_fold_raw, excess_loss = average_out_of_fold(predictor, members, splits.validation, sample, ambiguity)
    return TrainingResult(
        predictor=predictor,
        configs=tuple(replace(config, member_count=member_count) for config in member_configs),
        splits=splits,
        out_of_fold_raw=out_of_fold_raw,
        out_of_fold_excess_loss=excess_loss,
        epochs=max(member.epoch_count for member in members),
        traces=tuple(member.trace for member in members),
        warnings=member_warnings + diagnose_constraints(base_config.monotone, sample, out_of_fold_raw),
    )


def _build_problem(sample: Sample, encoding: Encoding, offset: float, scale: float, signs: NDArray | None) -> Problem:
    family = sample.target.family
    design = sample.design
    return Problem(
        family=family,
        encoded=encoding.encode_rows(sample.columns),
        targets=family.standardize_target(sample.y, offset, scale).astype(np.float32),
        weights=None if design.weights is None else design.weights.astype(np.float32),
        groups=design.split_groups,
        mean_frequency=design.observation_count / design.row_count,
        signs=signs,
    )


def _configure_snapshots(
    configs: Sequence[TrainingConfig], layout: Layout, recorded_steps: int
) -> Sequence[TrainingConfig]:
    """Return `configs`, set to record up to `recorded_steps` snapshots within the memory budget."""
    base_config = configs[0]
    if not recorded_steps:
        if base_config.early_stopping or base_config.starts_from_constant:
            return configs
        # Nothing reads the intermediate losses, so only the last step is validated.
        return [replace(base_config, check_interval=base_config.step_count)]
    weight_budget = min(_MAX_RECORDED_WEIGHTS, recorded_steps * _MAX_RECORDED_WEIGHTS_PER_STEP)
    weights_per_snapshot = base_config.member_count * int(layout.matrix_offsets[-1])
    snapshot_count = min(weight_budget // weights_per_snapshot, recorded_steps)
    if not snapshot_count:
        return configs
    return [replace(config, snapshot_interval=ceil(config.step_count / snapshot_count)) for config in configs]


def _create_trial_cache(
    problem: Problem, layout: Layout, splits: Splits, seed: int, n_jobs: int | None, progress: Progress
) -> TrialCache:
    """Return a cache that trains each trial with its member's split and seed, on joblib's active backend."""
    member_seeds = np.random.SeedSequence([seed, 1]).generate_state(len(splits.training)).tolist()
    run_tasks = create_task_runner(problem, n_jobs)

    def run_trials(trials: Sequence[Trial], description: str) -> list[TrainedMember]:
        progress.begin_stage(description, len(trials))
        tasks = [
            MemberTask(layout, config, splits.training[index], splits.validation[index], member_seeds[index], progress)
            for config, index in trials
        ]
        return run_tasks(tasks)

    return TrialCache(run_trials)
