"""Detection of members that diverged or collapsed to a constant, with the parameters that may have caused it."""

from collections.abc import Sequence

import numpy as np

from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError
from potentia.training.config import TrainingConfig
from potentia.training.learner import Problem
from potentia.training.member import TrainedMember

# Within these two limits, the default configs end with a constant output only if there is nothing to learn.
_MAX_SAFE_LEARNING_RATE = 0.1
_MAX_SAFE_WEIGHT_DECAY = 10
_DIVERGENCE_THRESHOLD = 1e4  # A loss in units of the target's variance, or in nats.
# Ratios of a loss to that of the best constant prediction.
_WORSE_THAN_CONSTANT_RATIO = 3
_LEARNED_NOTHING_RATIO = 0.95
_MAX_CONSTANT_LOSS_ROWS = 20_000


def check_divergence(members: Sequence[TrainedMember], config: TrainingConfig) -> None:
    """Raise InputError if a member diverged before it had a usable checkpoint."""
    threshold = np.inf if _has_constant_fallback(config) else _DIVERGENCE_THRESHOLD
    max_loss = np.max([member.loss for member in members])
    if np.isnan(max_loss) or max_loss >= threshold:
        raise InputError(f"Training diverged. Lower {' or '.join(_list_suspect_parameters(config))}.")


def diagnose_members(
    members: Sequence[TrainedMember], config: TrainingConfig, problem: Problem
) -> tuple[Diagnostic, ...]:
    """Return a warning about the most serious training failure among `members`, or no warning."""
    suspects = _list_suspect_parameters(config)
    member_count = len(members)

    diverged_count = sum(member.has_diverged for member in members)
    if diverged_count:
        return (make_warning("members_diverged", count=diverged_count, members=member_count, lower=suspects),)

    constant_loss = _compute_constant_loss(problem)
    if not _has_constant_fallback(config):
        mean_loss = np.mean([member.loss for member in members])
        if mean_loss > _WORSE_THAN_CONSTANT_RATIO * constant_loss:
            return (make_warning("worse_than_constant", lower=(suspects[-1], "max_iter")),)

    if config.starts_from_constant:
        if config.learning_rate <= _MAX_SAFE_LEARNING_RATE and config.weight_decay <= _MAX_SAFE_WEIGHT_DECAY:
            return ()
        failed_count = sum(
            member.loss > _LEARNED_NOTHING_RATIO * constant_loss or member.has_collapsed for member in members
        )
        if failed_count:
            return (make_warning("members_learned_nothing", count=failed_count, members=member_count, lower=suspects),)

    collapsed_count = sum(member.has_collapsed for member in members)
    if collapsed_count:
        warning = make_warning(
            "members_collapsed",
            count=collapsed_count,
            members=member_count,
            restored=int(config.early_stopping),
            lower=suspects,
        )
        return (warning,)
    return ()


def _has_constant_fallback(config: TrainingConfig) -> bool:
    """Return whether a member keeps its initial constant output unless a later checkpoint has a lower loss."""
    return config.starts_from_constant and config.early_stopping


def _list_suspect_parameters(config: TrainingConfig) -> tuple[str, ...]:
    """Return descriptions of the parameters that may be too high, with the most likely cause first."""
    suspects = []
    if config.weight_decay > _MAX_SAFE_WEIGHT_DECAY:
        suspects.append(f"weight_decay (now {config.weight_decay:g})")
    if config.rule is not None and not config.starts_from_constant:
        suspects.append(config.rule.strength())
    suspects.append(f"learning_rate_init (now {config.learning_rate:g})")
    return tuple(suspects)


def _compute_constant_loss(problem: Problem) -> float:
    """Return the mean loss of the best constant prediction, on evenly spaced rows."""
    row_count = len(problem.targets)
    rows = np.arange(0, row_count, row_count // _MAX_CONSTANT_LOSS_ROWS + 1)
    y, weights = problem.get_targets_and_weights(rows)
    raw_prediction = np.tile(problem.family.fit_intercept(y, weights), (len(y), 1))
    return float(np.average(problem.family.compute_losses(raw_prediction, y), weights=weights))
