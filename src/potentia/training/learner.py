"""The state of one member during training: its network, optimizer and validation rows."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import cast

import numpy as np
from numpy.typing import NDArray

from potentia.data.splits import split_in_half
from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import ACTIVATIONS, Layout, allocate_aligned, allocate_workspace, copy_aligned
from potentia.engine.network import AdamOptimizer, Network, get_ramp_mask, split_layers
from potentia.families import Family
from potentia.training.config import TrainingConfig
from potentia.training.early_stopping import Validator
from potentia.training.initialization import initialize_network
from potentia.training.progress import Progress
from potentia.training.pruning import compute_saliencies, restrict_layout, restrict_table
from potentia.training.selective import Selective

# More rows would select the same checkpoint and the same initial intercept, at a higher cost.
_MAX_MONITORED_ROWS = 16_384
_MAX_SALIENCY_ROWS = 2048
# Progress is reported and KeyboardInterrupt is handled only between kernel calls, so a call must be short.
_MULTIPLICATIONS_PER_CALL = 2e8
# Outputs with a smaller range, in log-odds or in standard deviations of the target, count as constant.
_MIN_OUTPUT_RANGE = 0.05
_WARMUP_FRACTION = 0.05


@dataclass(frozen=True)
class Problem:
    """The training data that all members share."""

    family: Family
    encoded: EncodedTable
    targets: NDArray[np.float32]  # (rows,) standardized values or class indices
    weights: NDArray[np.float32] | None  # (rows,)
    groups: NDArray[np.int32] | None  # (rows,) a group's rows are never separated by a split
    mean_frequency: float  # Observations per row.
    signs: NDArray[np.float32] | None  # See `monotone.build_weight_signs`.

    def get_targets_and_weights(self, rows: NDArray) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        """Return the targets of `rows`, and their weights or None."""
        weights = None if self.weights is None else self.weights[rows]
        return self.targets[rows], weights


@dataclass(frozen=True)
class MemberTask:
    """The arguments, besides the `Problem`, for training one member."""

    layout: Layout
    config: TrainingConfig
    training_mask: NDArray[np.bool_]
    validation_mask: NDArray[np.bool_]
    seed: int
    progress: Progress


class Learner:
    """Trains and validates one network. `member.iter_training_steps` decides when to do which."""

    def __init__(self, problem: Problem, task: MemberTask) -> None:
        config = task.config
        self._problem = problem
        self._config = config
        self._progress = task.progress
        generator = np.random.default_rng(task.seed)
        training_rows = np.flatnonzero(task.training_mask).astype(np.int32)

        self._ramp_gains = np.where(get_ramp_mask(task.layout), np.float32(config.ramp_gain), np.float32(1))
        layout = task.layout._replace(
            activation=ACTIVATIONS.index(config.activation), gain=self._ramp_gains * task.layout.gain
        )
        intercept_rows = training_rows[:: len(training_rows) // _MAX_MONITORED_ROWS + 1]
        intercept = problem.family.fit_intercept(*problem.get_targets_and_weights(intercept_rows))
        self.network = initialize_network(layout, intercept, config.starts_from_constant, generator, problem.signs)
        # The network that is validated and checkpointed. Without a moving average, it is `network` itself.
        self.averaged_network = self.network
        if config.ema_decay:
            self.averaged_network = Network(layout).set_parameters(self.network.parameters)

        self._generator = generator
        self._training_rows = training_rows
        self._full_layout = layout
        # Pruning restricts the networks and the next four attributes to some of the slots of `_full_layout`.
        self._rule = config.rule
        self._encoded = problem.encoded
        self._signs = problem.signs
        self._parameter_mask = np.ones(len(self.network.parameters), bool)
        self.optimizer = self._create_optimizer()
        self.update_count = 0
        self.updates_per_epoch = ceil(len(training_rows) / config.batch_size)
        self._updates_per_call = _choose_updates_per_call(layout, min(config.batch_size, len(training_rows)))
        self._penalty = config.weight_decay / (len(training_rows) * problem.mean_frequency)

        # Early stopping monitors a subsample of the validation rows.
        self._validation_rows = np.flatnonzero(task.validation_mask).astype(np.int32)
        self._monitored_indices = np.arange(len(self._validation_rows))
        if len(self._monitored_indices) > _MAX_MONITORED_ROWS:
            subsample = generator.choice(self._monitored_indices, _MAX_MONITORED_ROWS, replace=False)
            self._monitored_indices = np.sort(subsample)
        self._monitored_rows = self._validation_rows[self._monitored_indices]
        targets, weights = problem.get_targets_and_weights(self._monitored_rows)
        is_first_half = split_in_half(self._monitored_rows, problem.groups)
        self._validator = Validator(targets, weights, is_first_half, problem.family)
        self.validation_losses: list[float] = []  # The raw loss at each check.

    def _create_optimizer(self) -> AdamOptimizer:
        return AdamOptimizer(
            self.network,
            self._encoded,
            self._problem.targets,
            self._problem.weights,
            self._training_rows,
            batch_size=self._config.batch_size,
            seed=int(self._generator.integers(2**62)),
            swap_count=self._config.swap_count,
            signs=self._signs,
        )

    def prune_slots(self, kept_count: int) -> None:
        """Continue with only the `kept_count` slots that have the highest saliency on the training rows.

        It needs a config of the default method, with `Selective` and a moving average.
        """
        slot_mask = self._select_slots(kept_count)
        layout, parameter_mask = restrict_layout(self.network.layout, slot_mask)
        self.network = Network(layout).set_parameters(self.network.parameters[parameter_mask])
        self.averaged_network = Network(layout).set_parameters(self.averaged_network.parameters[parameter_mask])
        self._rule = cast(Selective, self._rule).replace_offsets(layout.row_offsets - 1)
        self._encoded = restrict_table(self._encoded, slot_mask)
        if self._signs is not None:
            self._signs = copy_aligned(self._signs[parameter_mask])
        self._parameter_mask[np.flatnonzero(self._parameter_mask)] = parameter_mask
        optimizer = self._create_optimizer()
        optimizer.copy_moments(self.optimizer, parameter_mask)
        self.optimizer = optimizer

    def _select_slots(self, kept_count: int) -> NDArray[np.bool_]:
        """Return the mask of the most salient slots. The validation rows have no part, so their loss is unbiased."""
        row_count = min(len(self._training_rows), _MAX_SALIENCY_ROWS)
        rows = self._generator.choice(self._training_rows, row_count, replace=False)
        _, weights = self._problem.get_targets_and_weights(rows)
        self.averaged_network.refresh_table()
        saliencies = compute_saliencies(self.averaged_network, self._encoded, rows, weights, self._generator)
        slot_mask = np.zeros(len(saliencies), bool)
        slot_mask[np.argsort(-saliencies, kind="stable")[:kept_count]] = True
        return slot_mask

    def apply_rule(self, step: int) -> None:
        """Apply the config's rule to the weights, if it has one."""
        if self._rule is not None:
            weight_matrices = [layer[1:] for layer in self.network.layers]
            self._rule.apply(weight_matrices, step, self._config.step_count)
            self.network.refresh_table()

    def copy_parameters(self) -> NDArray[np.float32]:
        """Return the parameters of `averaged_network` in the layout with all slots. Pruned slots have zero weights."""
        parameters = allocate_aligned(len(self._parameter_mask))
        parameters[self._parameter_mask] = self.averaged_network.parameters
        return parameters

    def run_updates(self, update_count: int, penalty_factor: float = 1.0, progress_per_update: float = 0.0) -> None:
        """Make `update_count` Adam updates, and then update the moving average of the weights."""
        end = self.update_count + update_count
        for start in range(self.update_count, end, self._updates_per_call):
            stop = min(start + self._updates_per_call, end)
            self.optimizer.run_updates(self._get_learning_rates(start, stop), self._penalty * penalty_factor)
            self._progress.advance((stop - start) * progress_per_update)
        self.update_count = end
        if self._config.ema_decay:
            average = self.averaged_network.parameters
            average += (1 - self._config.ema_decay) * (self.network.parameters - average)

    def _get_learning_rates(self, start: int, stop: int) -> NDArray[np.float32]:
        """Return the learning rates of the updates in `range(start, stop)`."""
        if self._config.anneals_learning_rate:
            return self._annealed_rates[start:stop]
        return np.full(stop - start, self._config.learning_rate, np.float32)

    @cached_property
    def _annealed_rates(self) -> NDArray[np.float32]:
        """The learning rate of every update of the run."""
        planned_updates = self.updates_per_epoch * self._config.epoch_count
        completed_fraction = np.arange(planned_updates, dtype=np.float32) / planned_updates
        warmup_factor = completed_fraction / _WARMUP_FRACTION + _WARMUP_FRACTION
        return np.minimum(warmup_factor, 1 - completed_fraction) * np.float32(self._config.learning_rate)

    def run_validation(self) -> float:
        """Return the validation loss of `averaged_network`, smoothed by the config's `reference_losses` if any."""
        if self.averaged_network is not self.network:
            self.averaged_network.refresh_table()
        self._last_outputs = self.averaged_network.compute_outputs(
            self.optimizer.workspace, self._encoded, self._monitored_rows
        )
        reference_loss = None
        if reference_losses := self._config.reference_losses:
            check_index = min(len(self.validation_losses), len(reference_losses) - 1)
            reference_loss = reference_losses[check_index]
        loss = self._validator.record_outputs(self._last_outputs, reference_loss)
        self.validation_losses.append(loss.raw)
        return loss.smoothed

    def has_constant_output(self) -> bool:
        """Return whether the outputs at the last check were nearly the same for all rows."""
        if len(self._last_outputs) < 2:
            return False
        return bool(np.ptp(self._last_outputs, axis=0).max() < _MIN_OUTPUT_RANGE)

    def predict_out_of_fold(self, parameters: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the outputs for all validation rows, and each monitored row's term of their mean loss.

        `parameters` are a result of `copy_parameters`. With early stopping, the monitored rows get the validator's
        unbiased outputs.
        """
        network = Network(self._full_layout).set_parameters(parameters)
        workspace = allocate_workspace(self._full_layout)
        outputs = network.compute_outputs(workspace, self._problem.encoded, self._validation_rows)
        if self._config.early_stopping and self._validator.out_of_fold_outputs is not None:
            outputs[self._monitored_indices] = self._validator.out_of_fold_outputs
        return outputs, self._validator.compute_loss_terms(outputs[self._monitored_indices])

    def export_parameters(self, parameters: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return a copy of `parameters` for the ensemble's layout, with `ramp_gain` folded into the ramp weights."""
        parameters = copy_aligned(parameters)
        first_layer = split_layers(self._full_layout, parameters)[0]
        first_layer *= self._ramp_gains[:, np.newaxis]
        return parameters


def _choose_updates_per_call(layout: Layout, batch_size: int) -> int:
    """Return the number of updates that take about `_MULTIPLICATIONS_PER_CALL` multiplications."""
    first_layer_cost = 4 * layout.sizes[0] * layout.strides[0]
    later_layers_cost = 3 * layout.sizes[1:-1] @ layout.sizes[2:]
    adam_cost = 20 * layout.matrix_offsets[-1]
    update_cost = batch_size * (first_layer_cost + later_layers_cost) + adam_cost
    return int(_MULTIPLICATIONS_PER_CALL / update_cost) + 1
