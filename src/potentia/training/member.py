"""The training loop of one member. Its result depends only on its arguments, so any thread or process can run it."""

from collections.abc import Generator
from dataclasses import dataclass, field
from math import ceil
from typing import cast

import numpy as np
from numpy.typing import NDArray

from potentia.training.config import TrainingConfig
from potentia.training.learner import Learner, MemberTask, Problem
from potentia.training.pruning import build_pruning_schedule

# A family with a dispersion gets the full weight decay until its loss is lower than the constant's by this factor.
_PENALTY_MARGIN = 1.5


@dataclass(frozen=True)
class Trace:
    """A member's snapshots. Without any, it has the best checkpoint's step and loss, and no `parameters`."""

    steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    parameters: list[NDArray[np.float32]] = field(default_factory=list)

    def add_snapshot(self, step: int, loss: float, parameters: NDArray[np.float32]) -> None:
        self.steps.append(step)
        self.losses.append(loss)
        self.parameters.append(parameters)


@dataclass(frozen=True)
class TrainedMember:
    """The result of training one member."""

    parameters: NDArray[np.float32]  # At the best checkpoint.
    out_of_fold_outputs: NDArray[np.float64]  # (validation rows, outputs) without the bias of early stopping
    loss: float  # Of `out_of_fold_outputs`. Infinite if the member diverged before its first checkpoint.
    loss_terms: NDArray[np.float64]  # (monitored rows,) the terms whose sum is `loss`
    validation_losses: list[float]  # At each check.
    epoch_count: int
    trace: Trace
    has_diverged: bool
    has_collapsed: bool  # Whether training ended with a constant output.


# Yields the completed fraction of the steps before each step, so that a scheduler can suspend it.
type TrainingLoop = Generator[float, None, TrainedMember]


class _BestCheckpoint:
    """The parameters with the lowest validation loss so far or, without early stopping, the latest parameters."""

    def __init__(self, learner: Learner, config: TrainingConfig, loss: float = np.inf) -> None:
        self._learner = learner
        self._config = config
        self._checks_without_improvement = 0
        self.parameters = learner.copy_parameters()
        self.loss = loss
        self.step = 0

    def record_check(self, loss: float, step: int) -> None:
        """Save the network's current parameters if `loss` is the lowest so far, or if early stopping is off."""
        if loss < self.loss or not self._config.early_stopping:
            self.parameters = self._learner.copy_parameters()
            self.loss = loss
            self.step = step
            self._checks_without_improvement = 0
        else:
            self._checks_without_improvement += 1

    def reset_early_stopping(self) -> None:
        self._checks_without_improvement = 0

    def should_stop_early(self) -> bool:
        return self._checks_without_improvement == self._config.max_checks_without_improvement


def train_member(problem: Problem, task: MemberTask) -> TrainedMember:
    """Train one member to completion."""
    return cast(TrainedMember, train_until(iter_training_steps(problem, task), 1))


@np.errstate(all="ignore")  # Divergence is detected from the loss.
def train_until(training_loop: TrainingLoop, target_fraction: float) -> TrainedMember | None:
    """Resume `training_loop` until `target_fraction` of its steps are complete. Return the member if it finished."""
    try:
        while next(training_loop) < target_fraction:
            pass
    except StopIteration as stop:
        return stop.value
    return None


def iter_training_steps(problem: Problem, task: MemberTask) -> TrainingLoop:
    """Train one member. Each step applies the config's rule, makes Adam updates, and validates if a check is due."""
    config = task.config
    retrains = config.rule is not None and config.rule.retrains
    learner = Learner(problem, task)
    planned_updates = learner.updates_per_epoch * config.epoch_count
    # If there is nothing to learn, the initial constant is the best checkpoint.
    initial_loss = learner.run_validation() if config.starts_from_constant else np.inf
    checkpoint = _BestCheckpoint(learner, config, initial_loss)
    pruning_schedule = build_pruning_schedule(config, problem.encoded.slot_count)
    trace = Trace()
    penalty_factor = 1.0
    has_finite_check = False

    for step in range(1, config.step_count + 1):
        yield (step - 1) / config.step_count
        if step in pruning_schedule:
            learner.prune_slots(pruning_schedule[step])
            checkpoint.reset_early_stopping()
        learner.apply_rule(step)
        if retrains:
            loss = _retrain_network(learner, config)
            task.progress.advance(1 / config.step_count)
        else:
            update_count = planned_updates * step // config.step_count - learner.update_count
            learner.run_updates(update_count, penalty_factor, progress_per_update=1 / planned_updates)
            is_check_due = (config.step_count - step) % config.check_interval == 0
            if not is_check_due:
                continue
            loss = learner.run_validation()
        if loss == np.inf:
            break

        has_finite_check = True
        checkpoint.record_check(loss, step)
        if problem.family.has_dispersion and 0 < initial_loss < np.inf:
            # A squared error is a log likelihood only after division by the noise variance. Scaling the penalty by
            # an estimate of that variance is equivalent.
            penalty_factor = min(_PENALTY_MARGIN * checkpoint.loss / initial_loss, 1)
        is_last_step = step == config.step_count or (checkpoint.should_stop_early() and not retrains)
        if _is_snapshot_due(config, trace, step, is_last_step):
            raw_loss = loss if retrains else learner.validation_losses[-1]
            trace.add_snapshot(step, raw_loss, learner.export_parameters(learner.copy_parameters()))
        if is_last_step:
            break

    task.progress.advance(1 - step / config.step_count)
    if not trace.steps:
        trace = Trace([checkpoint.step], [checkpoint.loss])
    out_of_fold_outputs, loss_terms = learner.predict_out_of_fold(checkpoint.parameters)
    return TrainedMember(
        parameters=learner.export_parameters(checkpoint.parameters),
        out_of_fold_outputs=out_of_fold_outputs,
        loss=loss_terms.sum() if has_finite_check else np.inf,
        loss_terms=loss_terms,
        validation_losses=learner.validation_losses,
        epoch_count=ceil(learner.update_count / learner.updates_per_epoch),
        trace=trace,
        has_diverged=loss == np.inf,
        has_collapsed=learner.has_constant_output(),
    )


def _is_snapshot_due(config: TrainingConfig, trace: Trace, step: int, is_last_step: bool) -> bool:
    if not config.snapshot_interval:
        return False
    previous_step = trace.steps[-1] if trace.steps else 0
    return is_last_step or step >= previous_step + config.snapshot_interval


def _retrain_network(learner: Learner, config: TrainingConfig) -> float:
    """Restart the optimizer from the current weights, train, restore the best checkpoint and return its loss."""
    learner.optimizer.reset_moments()
    checkpoint = _BestCheckpoint(learner, config)
    for epoch in range(1, config.epoch_count + 1):
        learner.run_updates(learner.updates_per_epoch)
        checkpoint.record_check(learner.run_validation(), epoch)
        if checkpoint.should_stop_early():
            break
    learner.network.parameters[:] = checkpoint.parameters
    return checkpoint.loss
