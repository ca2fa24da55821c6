"""Hyperparameter selection: assigns a config to each member, by the configs' losses on the same validation folds.

A first round trains every candidate on a few folds. It tries pruning, and longer runs where the loss was still
decreasing. A second round trains the best candidates on more folds. These then get members in proportion to their
weights.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.training.config import TrainingConfig
from potentia.training.member import TrainedMember

# A round uses as many folds as it takes to reach its number of validation rows, up to its maximum.
_FIRST_ROUND_ROWS = 600
_MAX_FIRST_ROUND_FOLDS = 2
_SECOND_ROUND_ROWS = 3000
_MAX_SECOND_ROUND_FOLDS = 5
_MAX_FINALISTS = 3
_MIN_CONFIG_WEIGHT = 0.02  # A config with a lower weight is eliminated. The best config has weight 1.
_MAX_TOLERANCE = 0.03
_EXTENSION_FACTOR = 3  # A run whose loss was still decreasing is repeated with this many times the epochs.
_MIN_RELATIVE_IMPROVEMENT = 0.005  # A run is not extended or pruned further after a smaller decrease of the loss.


class Trial(NamedTuple):
    """A config, and the index of the member whose split and seed it is trained with."""

    config: TrainingConfig
    member_index: int


class TrialCache:
    """Trains members on demand, and caches them so that no trial is run twice.

    `run_trials` takes the trials and a description for the progress bar, and returns one member per trial.
    """

    def __init__(self, run_trials: Callable[[Sequence[Trial], str], list[TrainedMember]]) -> None:
        self._run_trials = run_trials
        self._members: dict[Trial, TrainedMember] = {}

    def train_on_folds(self, configs: Sequence[TrainingConfig], fold_count: int) -> list[list[TrainedMember]]:
        """Return, for each config, its members on the first `fold_count` folds."""
        trials = [Trial(config, fold) for config in configs for fold in range(fold_count)]
        members = self._get_or_train(trials, "Choosing", replacements={})
        return [members[start : start + fold_count] for start in range(0, len(members), fold_count)]

    def train_members(self, configs: Sequence[TrainingConfig]) -> list[TrainedMember]:
        """Return one member per entry of `configs`. A new member uses its config's mean losses for early stopping."""
        replacements = {
            config: replace(config, reference_losses=self.compute_mean_losses(config)) for config in set(configs)
        }
        trials = [Trial(config, index) for index, config in enumerate(configs)]
        return self._get_or_train(trials, "Training", replacements)

    def compute_total_loss(self, config: TrainingConfig, fold_count: int) -> float:
        """Return the sum of the losses of the config's members on the first `fold_count` folds."""
        [members] = self.train_on_folds([config], fold_count)
        return sum(member.loss for member in members)

    def compute_mean_losses(self, config: TrainingConfig) -> tuple[float, ...]:
        """Return the mean loss of the config's members at each check. After early stopping, the last loss repeats."""
        curves = [member.validation_losses for trial, member in self._members.items() if trial.config is config]
        check_count = max(map(len, curves), default=0)
        return tuple(
            float(np.mean([curve[min(check, len(curve) - 1)] for curve in curves])) for check in range(check_count)
        )

    def evict_except(self, configs: Collection[TrainingConfig]) -> None:
        """Drop the members of all other configs. On wide tables, members take most of the memory."""
        self._members = {trial: member for trial, member in self._members.items() if trial.config in configs}

    def _get_or_train(
        self, trials: list[Trial], description: str, replacements: Mapping[TrainingConfig, TrainingConfig]
    ) -> list[TrainedMember]:
        """Return the members of `trials`. A missing one is trained with its config's replacement, if there is one."""
        missing_trials = [trial for trial in trials if trial not in self._members]
        if missing_trials:
            trials_to_run = [Trial(replacements.get(config, config), index) for config, index in missing_trials]
            members = self._run_trials(trials_to_run, description)
            self._members.update(zip(missing_trials, members, strict=True))
        return [self._members[trial] for trial in trials]


def select_configs(
    cache: TrialCache, configs: Sequence[TrainingConfig], rows_per_fold: int, observation_count: int
) -> list[TrainingConfig]:
    """Return one config per member. All configs whose loss is close to the lowest get members."""
    member_count = configs[0].member_count
    if len(configs) == 1 and not (configs[0].max_epochs or configs[0].kept_slot_candidates):
        return [configs[0]] * member_count
    # The relative difference in loss that counts as close. Mixing configs helps by reducing the members' variance,
    # which is smaller on larger tables.
    tolerance = min(observation_count**-0.5, _MAX_TOLERANCE)
    first_fold_count = min(_MAX_FIRST_ROUND_FOLDS, ceil(_FIRST_ROUND_ROWS / rows_per_fold), member_count)
    second_fold_count = min(_MAX_SECOND_ROUND_FOLDS, ceil(_SECOND_ROUND_ROWS / rows_per_fold), member_count)

    finalists = _select_finalists(cache, configs, first_fold_count, tolerance)
    reserved = [config for config in configs for _ in range(config.reserved_member_count)]
    cache.evict_except({*finalists, *reserved})
    weights = _compute_config_weights(cache.train_on_folds(finalists, second_fold_count), tolerance)
    return reserved + [finalists[index] for index in _allocate_members(weights, member_count - len(reserved))]


def _select_finalists(
    cache: TrialCache, configs: Sequence[TrainingConfig], fold_count: int, tolerance: float
) -> list[TrainingConfig]:
    """Return the best of `configs` and of their pruned and extended variants, in their original order."""
    cache.train_on_folds(configs, fold_count)  # One call trains them in parallel.
    pruned_configs = [_select_pruned_config(cache, config, fold_count) for config in configs]
    candidates = list(dict.fromkeys([*configs, *pruned_configs]))
    weights = _compute_config_weights(cache.train_on_folds(candidates, fold_count), tolerance)
    for config in pruned_configs:
        previous_loss = np.inf
        while weights[candidates.index(config)] >= _MIN_CONFIG_WEIGHT:
            if not _should_extend_run(config, cache.compute_mean_losses(config), tolerance):
                break
            loss = cache.compute_total_loss(config, fold_count)
            if not _has_improved(previous_loss, loss):
                break
            previous_loss = loss
            config = replace(config, epoch_count=_EXTENSION_FACTOR * config.epoch_count)
            candidates.append(config)
            weights = _compute_config_weights(cache.train_on_folds(candidates, fold_count), tolerance)
    best_indices = np.sort(np.argsort(-weights, kind="stable")[:_MAX_FINALISTS])
    return [candidates[index] for index in best_indices if weights[index] >= _MIN_CONFIG_WEIGHT]


def _select_pruned_config(cache: TrialCache, config: TrainingConfig, fold_count: int) -> TrainingConfig:
    """Return `config`, pruned to each of its `kept_slot_candidates` in turn for as long as the loss decreases."""
    loss = cache.compute_total_loss(config, fold_count)
    for kept_slot_count in config.kept_slot_candidates:
        pruned_config = replace(config, kept_slot_count=kept_slot_count)
        pruned_loss = cache.compute_total_loss(pruned_config, fold_count)
        if not _has_improved(loss, pruned_loss):
            break
        config = pruned_config
        loss = pruned_loss
    return config


def _has_improved(previous_loss: float, loss: float) -> bool:
    return previous_loss - loss >= _MIN_RELATIVE_IMPROVEMENT * abs(loss)


def _should_extend_run(config: TrainingConfig, losses: Sequence[float], tolerance: float) -> bool:
    """Return whether a longer run is allowed, and `losses` still decreased over the second half of this run."""
    if config.epoch_count * _EXTENSION_FACTOR > config.max_epochs:
        return False
    # A complete run has one more loss than scheduled checks: that of the initial network.
    has_stopped_early = len(losses) <= config.step_count // config.check_interval
    if has_stopped_early:
        return False
    first_half_loss = min(losses[: len(losses) // 2 + 1])
    final_loss = min(losses[-2:])
    return first_half_loss - final_loss > tolerance / 2 * abs(final_loss)


def _compute_config_weights(
    members_by_config: Sequence[Sequence[TrainedMember]], tolerance: float
) -> NDArray[np.float64]:
    """Return exp(-excess loss / scale) for each config, which is 1 for the best.

    The scale combines `tolerance` times the lowest loss with the standard error of the paired excess loss.
    """
    losses = np.array([sum(member.loss for member in members) for members in members_by_config])
    # The weights must be finite even if every config diverged, or if the lowest loss is zero.
    losses = np.nan_to_num(losses, nan=1e100, posinf=1e100) + 1e-12
    loss_terms = np.array(
        [np.concatenate([member.loss_terms for member in members]) for members in members_by_config], np.float64
    )
    with np.errstate(invalid="ignore", over="ignore"):
        excess_terms = loss_terms - loss_terms[losses.argmin()]
        standard_errors = np.nan_to_num(excess_terms.std(axis=1) * np.sqrt(excess_terms.shape[1]), posinf=0)
    scales = np.hypot(tolerance * losses.min(), standard_errors)
    return np.exp((losses.min() - losses) / scales)


def _allocate_members(weights: NDArray[np.float64], member_count: int) -> NDArray[np.intp]:
    """Return a config's index for each member, in proportion to `weights`, by the Sainte-Laguë method.

    The order of allocation also interleaves the configs over the folds.
    """
    quotients = weights[:, np.newaxis] / (2 * np.arange(member_count) + 1)
    largest_indices = np.argsort(-quotients, axis=None, kind="stable")[:member_count]
    return largest_indices // max(member_count, 1)
