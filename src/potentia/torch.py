"""Potentiality rules for PyTorch training loops. Requires the `torch` extra."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from math import inf
from typing import NamedTuple, TypedDict

import pandas as pd

from potentia.arrays import convert_to_numpy
from potentia.errors import InputError, require_number
from potentia.networks.layers import measure_matrix
from potentia.networks.rules import Rule

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'potentia.torch requires PyTorch. Install it with: pip install "potentia[torch]"', name="torch"
    ) from None

__all__ = ["PotentialityScheduler"]


class _HistoryRow(NamedTuple):
    step: int
    layer: int
    name: str
    potentiality: float
    entropy: float


class SchedulerState(TypedDict):
    """The result of `state_dict`. It has only built-in types, so ``torch.load`` accepts it by default."""

    last_step: int
    step_count: int
    history: list[tuple[int, int, str, float, float]]


class PotentialityScheduler:
    """Apply a potentiality rule to a module's linear layers, with the interface of a learning-rate scheduler.

    Call `step` before each epoch, so that training can compensate for the last reduction. For a rule that retrains,
    such as `JointInformation`, call `run_retraining` instead.

    Parameters
    ----------
    module : torch.nn.Module
        The rule receives the weights of its trainable ``torch.nn.Linear`` layers, in the order of ``module.modules()``.
        A shared weight is passed once. Frozen weights, biases and other layers are not changed. To select or reorder
        layers, pass a ``torch.nn.ModuleList`` of them.
    rule : Rule
        Such as ``Neutralized()`` or ``JointInformation()``.
    step_count : int
        The number of steps in the rule's schedule.
    optimizer : torch.optim.Optimizer, optional
        If the rule retrains, each step clears this optimizer's state, such as Adam's moment estimates.

    Attributes
    ----------
    last_step : int
        The number of steps applied so far, from 0 to `step_count`.

    Examples
    --------
    >>> from potentia import Neutralized
    >>> module = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
    >>> scheduler = PotentialityScheduler(module, Neutralized(), step_count=10)
    >>> for epoch in range(10):
    ...     scheduler.step()  # Then train for one epoch.
    >>> len(scheduler.get_history())
    20
    """

    def __init__(
        self,
        module: torch.nn.Module,
        rule: Rule,
        step_count: int,
        *,
        optimizer: torch.optim.Optimizer | None = None,
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}.")
        if not isinstance(rule, Rule):
            raise InputError(f"rule must be a Rule instance such as Neutralized(), not {rule!r}.")
        if not isinstance(optimizer, torch.optim.Optimizer | None):
            raise InputError(f"optimizer must be a torch.optim.Optimizer or None, not {type(optimizer).__name__}.")
        rule.check()
        require_number("step_count", step_count, at_least=1, integer=True)
        _find_linear_layers(module)
        self.module = module
        self.rule = rule
        self.step_count = int(step_count)
        self.optimizer = optimizer
        self.last_step = 0
        self._history: list[_HistoryRow] = []

    @torch.no_grad()
    def step(self) -> None:
        """Apply the next step of the rule in place, and record it. After `step_count` steps, do nothing.

        Raises
        ------
        InputError
            If every linear layer is frozen, or a lazy layer is not initialized.
        """
        if self.last_step >= self.step_count:
            return
        # Parameters can be moved, replaced or frozen between steps, so they are looked up each time.
        weights = _collect_weights(self.module)
        matrices = [weight.T for weight in weights.values() if weight.requires_grad]
        if not matrices:
            raise InputError("Every linear layer of module has requires_grad=False, so the rule has nothing to change.")
        results = self.rule.transform_weights(matrices, self.last_step + 1, self.step_count)
        for matrix, result in zip(matrices, results, strict=True):
            matrix.copy_(_flush_subnormals(result))
        if self.rule.retrains and self.optimizer is not None:
            self.optimizer.state.clear()
        self.last_step += 1
        for index, (name, weight) in enumerate(weights.items()):
            layer_measures = {key: float(value) for key, value in measure_matrix(convert_to_numpy(weight)).items()}
            self._history.append(_HistoryRow(self.last_step, index, name, **layer_measures))

    def run_retraining(
        self,
        train_epoch: Callable[[], object],
        compute_validation_loss: Callable[[], float | torch.Tensor],
        *,
        max_iter: int = 200,
        n_iter_no_change: int = 10,
    ) -> pd.DataFrame:
        """Run the remaining steps, training with early stopping after each, as joint information maximization does.

        Each step continues from the best epoch of the previous step. The module ends in the state with the lowest
        validation loss of all these steps. Only the state of `module` is restored, so it must be the whole network.

        Parameters
        ----------
        train_epoch : callable
            Trains the module for one epoch. It is called with the module in training mode.
        compute_validation_loss : callable
            Returns the loss on held-out rows. It is called in evaluation mode, with gradients disabled.
        max_iter : int, default=200
            The maximum number of epochs per step.
        n_iter_no_change : int, default=10
            A step ends after this many consecutive epochs without a lower validation loss.

        Returns
        -------
        pandas.DataFrame
            Indexed by `step`, with the `epoch_count` and the lowest `validation_loss` of each step.

        Raises
        ------
        InputError
            If a step has no finite validation loss.
        """
        require_number("max_iter", max_iter, at_least=1, integer=True)
        require_number("n_iter_no_change", n_iter_no_change, at_least=1, integer=True)
        best_step = _BestCheckpoint(self.module)
        rows = []
        while self.last_step < self.step_count:
            self.step()
            best_epoch = _BestCheckpoint(self.module)
            epoch_count = 0
            while epoch_count < max_iter and best_epoch.updates_since_best < n_iter_no_change:
                self.module.train()
                train_epoch()
                epoch_count += 1
                self.module.eval()
                with torch.no_grad():
                    best_epoch.record_loss(float(compute_validation_loss()))
            if best_epoch.loss == inf:
                best_step.restore_state()
                raise InputError(
                    f"compute_validation_loss returned no finite value at step {self.last_step}. "
                    f"Lower the learning rate or {self.rule.strength()}."
                )
            best_epoch.restore_state()
            best_step.record_loss(best_epoch.loss)
            rows.append((self.last_step, epoch_count, best_epoch.loss))
        best_step.restore_state()
        return pd.DataFrame(rows, columns=["step", "epoch_count", "validation_loss"]).set_index("step")

    def get_history(self) -> pd.DataFrame:
        """Return the measures of each linear layer directly after each step.

        Returns
        -------
        pandas.DataFrame
            One row per step and distinct weight matrix, frozen ones included, with these columns:

            - `step`: from 1.
            - `layer`: the index of the matrix, from 0.
            - `name`: the layer's name in ``module.named_modules()``.
            - `potentiality`: the mean of ``|w| / max |w|``.
            - `entropy`: the entropy of ``|w| / Σ|w|``, in nats.
        """
        return pd.DataFrame(self._history, columns=_HistoryRow._fields)

    def state_dict(self) -> SchedulerState:
        """Return the scheduler's progress. The module, the rule and the optimizer are not included.

        Returns
        -------
        dict
            `last_step`, `step_count` and `history`.
        """
        history = [row[:] for row in self._history]
        return {"last_step": self.last_step, "step_count": self.step_count, "history": history}

    def load_state_dict(self, state_dict: SchedulerState) -> None:
        """Resume from a saved state, without changing any weight.

        Parameters
        ----------
        state_dict : dict
            The result of `state_dict`. Its `step_count` replaces this scheduler's.
        """
        expected_keys = sorted(SchedulerState.__required_keys__)
        if not isinstance(state_dict, Mapping) or set(state_dict) != set(expected_keys):
            raise InputError(
                f"state_dict must come from PotentialityScheduler.state_dict(), with keys {expected_keys}."
            )
        step_count = state_dict["step_count"]
        require_number("step_count", step_count, at_least=1, integer=True)
        require_number("last_step", state_dict["last_step"], at_least=0, below=step_count + 1, integer=True)
        self._history = [_HistoryRow(*row) for row in state_dict["history"]]
        self.step_count = step_count
        self.last_step = state_dict["last_step"]


class _BestCheckpoint:
    """The state of a module at its lowest loss so far, or its initial state."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._state = deepcopy(module.state_dict())
        self.loss = inf
        self.updates_since_best = 0

    def record_loss(self, loss: float) -> None:
        self.updates_since_best += 1
        if loss < self.loss:
            self._state = deepcopy(self._module.state_dict())
            self.loss = loss
            self.updates_since_best = 0

    def restore_state(self) -> None:
        self._module.load_state_dict(self._state)


def _find_linear_layers(module: torch.nn.Module) -> dict[str, torch.nn.Linear]:
    layers = {name: layer for name, layer in module.named_modules() if isinstance(layer, torch.nn.Linear)}
    if not layers:
        raise InputError(f"module ({type(module).__name__}) has no torch.nn.Linear layer for the rule to change.")
    for name, layer in layers.items():
        if "weight" not in dict(layer.named_parameters(recurse=False)):
            raise InputError(
                f"The weight of layer {name!r} is computed by a parametrization or a pruning hook, so a change to it "
                "would be lost. Remove that, or pass a torch.nn.ModuleList of the other layers as module."
            )
    return layers


def _collect_weights(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return the distinct weights of the linear layers, each under the name of the first layer that uses it."""
    weights = {}
    addresses = set()
    for name, layer in _find_linear_layers(module).items():
        if torch.nn.parameter.is_lazy(layer.weight):
            raise InputError(f"Layer {name!r} is not initialized. Run a forward pass before the first step.")
        # Tied layers can hold different Parameter objects on the same memory, such as a matrix and its transpose.
        address = (layer.weight.untyped_storage(), layer.weight.storage_offset())
        if address not in addresses:
            addresses.add(address)
            weights[name] = layer.weight
    return weights


def _flush_subnormals(matrix: torch.Tensor) -> torch.Tensor:
    """Set values below float32's normal range to zero.

    A weight without a gradient shrinks at every step, and CPUs multiply subnormal numbers many times more slowly.
    """
    return torch.nn.functional.hardshrink(matrix, torch.finfo(torch.float32).tiny)
