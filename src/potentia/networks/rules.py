"""Potentiality rules: how the weights are simplified between steps of training."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from array_api_compat import device, is_array_api_obj
from sklearn.base import BaseEstimator

from potentia import measures
from potentia.arrays import (
    Array,
    convert_to_array,
    convert_to_float,
    convert_to_numpy,
    get_namespace,
    is_mutable_float_array,
    is_traced,
)
from potentia.errors import InputError, require_number


class Rule(BaseEstimator):
    """Base class of the rules that change a network's weights before each step of training.

    A subclass defines either `transform_weights`, which returns new arrays, or `apply`, which modifies NumPy arrays in
    place. The base class derives the other method.

    Attributes
    ----------
    retrains : bool
        Whether each step restarts the optimizer and trains until early stopping. Otherwise a step is one epoch.
    """

    retrains: ClassVar[bool] = False

    def transform_weights(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        """Return the weights after one step of the rule, without modifying the arguments.

        Parameters
        ----------
        weights : sequence of arrays of shape (fan_in, fan_out)
            The weight matrices from the inputs to the outputs, without biases, as NumPy arrays, JAX arrays or PyTorch
            tensors. For a ``torch.nn.Linear``, pass ``layer.weight.T``.
        step : int
            The current step, from 1 to `step_count`. Under ``jax.jit`` it may be traced. A traced value cannot be
            validated, so one outside that range leaves the weights unchanged.
        step_count : int
            The total number of steps.

        Returns
        -------
        list of arrays
            New arrays with the library, device and floating-point dtype of `weights`.

        Raises
        ------
        InputError
            If a parameter of the rule, `step` or `step_count` is out of range, or an array is not a matrix.

        Examples
        --------
        >>> rule = Neutralized(gamma_diachronic=1.0)
        >>> rule.transform_weights([[[4.0, -2.0], [1.0, 0.0]]], step=10, step_count=10)[0].tolist()
        [[4.0, -1.0], [0.25, 0.0]]
        """
        matrices = [convert_to_array(matrix) for matrix in weights]
        step, step_count = self._validate_arguments(matrices, step, step_count)
        float_matrices = [convert_to_float(matrix) for matrix in matrices]
        if self._is_overridden("apply"):
            results = self._apply_to_copies(float_matrices, step, step_count)
        else:
            results = self._scale_weights(float_matrices, step, step_count)
        return [_restore_dtype(result, matrix) for result, matrix in zip(results, matrices, strict=True)]

    def apply(self, layers: Sequence[Array], step: int, steps: int) -> None:
        """Apply one step of the rule in place.

        Parameters
        ----------
        layers : sequence of arrays of shape (fan_in, fan_out)
            Writable floating-point weight matrices from the inputs to the outputs, without biases.
        step : int
            The current step, from 1 to `steps`.
        steps : int
            The total number of steps.

        Raises
        ------
        InputError
            As `transform_weights`, and if an array cannot be modified in place. No array is modified then.
        """
        for index, matrix in enumerate(layers):
            if not is_mutable_float_array(matrix):
                raise InputError(
                    f"apply cannot modify layers[{index}] ({type(matrix).__name__}) in place: it must be a writable "
                    "floating-point NumPy array, or a tensor that autograd is not tracking. "
                    "Use transform_weights, which returns new arrays."
                )
        step, steps = self._validate_arguments(layers, step, steps)
        if self._is_overridden("transform_weights") and not self._is_overridden("apply"):
            for matrix, result in zip(layers, self.transform_weights(layers, step, steps), strict=True):
                matrix[...] = result
        else:
            for matrix, factors in zip(layers, self._compute_factors(layers, step, steps), strict=False):
                matrix *= factors

    def count_steps(self, epochs: int) -> int:
        """Return the number of steps in a fit.

        Parameters
        ----------
        epochs : int
            The estimator's `max_iter`.

        Returns
        -------
        int
            The step count, by default one step per epoch.
        """
        return epochs

    def check(self) -> None:
        """Validate the rule's parameters.

        Raises
        ------
        InputError
            If a parameter is out of range.
        """

    def strength(self) -> str:
        """Name the parameter to lower if a network diverges or collapses under the rule.

        Returns
        -------
        str
            A phrase that completes "Lower ...".
        """
        return "the rule's strength"

    def _compute_factors(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        """Return the multipliers of the first matrices of `weights`. Later matrices stay unchanged."""
        raise NotImplementedError(f"{type(self).__name__} must define transform_weights or apply.")

    def _is_overridden(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(Rule, method_name)

    def _validate_arguments(self, weights: Sequence[Array], step: int, step_count: int) -> tuple[int, int]:
        self.check()
        if len(weights) == 0:
            raise InputError("The list of weights is empty; expected one matrix per layer.")
        for index, matrix in enumerate(weights):
            if matrix.ndim != 2 or 0 in matrix.shape:
                raise InputError(
                    f"Layer {index} has shape {tuple(matrix.shape)}; expected a non-empty (from, to) matrix. "
                    "Pass a list with one matrix per layer, and no biases."
                )
        return _validate_step(step, step_count)

    def _scale_weights(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        factors = self._compute_factors(weights, step, step_count)
        if is_traced(step) or is_traced(step_count):
            is_in_range = (step >= 1) & (step <= step_count)
            xp = get_namespace(is_in_range)
            factors = [xp.where(is_in_range, factor, 1) for factor in factors]
        factors += [1] * (len(weights) - len(factors))
        return [matrix * factor for matrix, factor in zip(weights, factors, strict=True)]

    def _apply_to_copies(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        """Run a subclass's `apply`, which expects NumPy arrays, and convert the results back."""
        if any(map(is_traced, [*weights, step, step_count])):
            raise InputError(
                f"{type(self).__name__}.apply modifies NumPy arrays, so JAX cannot trace it. Call the rule outside "
                "jax.jit, or define transform_weights instead of apply."
            )
        copies = [convert_to_numpy(matrix).copy() for matrix in weights]
        self.apply(copies, step, step_count)
        return [
            get_namespace(matrix).asarray(copy, device=device(matrix))
            for copy, matrix in zip(copies, weights, strict=True)
        ]


class JointInformation(Rule):
    """Potential joint information maximization (Kamimura, 2016).

    Each step multiplies the input-to-hidden weights by their pseudo-potentiality (Eq. 6 and 9), and training restarts
    from the result. The parameter r rises linearly from 0 to `r_max`, so the first step is plain training.

    Parameters
    ----------
    steps : int, default=10
        The number of steps in an estimator's fit. `transform_weights`, `apply` and the PyTorch scheduler use the step
        count that they are given.
    r_max : float, default=1.0
        The potential parameter r at the last step, 0 or more.

    Examples
    --------
    >>> [JointInformation(steps=3).r(step) for step in (1, 2, 3)]
    [0.0, 0.5, 1.0]
    """

    retrains = True

    def __init__(self, steps: int = 10, r_max: float = 1.0) -> None:
        self.steps = steps
        self.r_max = r_max

    def r(self, step: int, step_count: int | None = None) -> float:
        """Compute the potential parameter r at a step.

        Parameters
        ----------
        step : int
            The current step, from 1 to `step_count`.
        step_count : int, optional
            The total number of steps, by default `steps`.

        Returns
        -------
        float
            A value from 0 to `r_max`.
        """
        if step_count is None:
            step_count = self.steps
        step, step_count = _validate_step(step, step_count)
        # A single step has r = 0. The builtin max would fail on a traced step count.
        interval_count = step_count - 1 + (step_count == 1)
        return float(self.r_max) * ((step - 1) / interval_count)

    def count_steps(self, epochs: int) -> int:
        """Return the number of steps in a fit.

        Parameters
        ----------
        epochs : int
            The maximum number of epochs of each step. It does not change the result.

        Returns
        -------
        int
            The parameter `steps`.
        """
        return self.steps

    def check(self) -> None:
        """Raise InputError if `steps` or `r_max` is out of range."""
        require_number("steps", self.steps, at_least=1, integer=True)
        require_number("r_max", self.r_max, at_least=0)

    def strength(self) -> str:
        """Name the parameter to lower if a network diverges or collapses.

        Returns
        -------
        str
            A phrase that completes "Lower ...".
        """
        return "r_max"

    def _compute_factors(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        return [measures.pseudo_potentiality(weights[0], self.r(step, step_count))]


class Neutralized(Rule):
    """Neutralized synchronic and diachronic potentiality.

    At step t of T, each weight is multiplied by ``gamma_synchronic * (u / max u) ** h``, where
    ``h = gamma_diachronic * (t / T) ** beta``. A step is one epoch.

    Parameters
    ----------
    beta : float, default=1.2
        The exponent of time, 0 or more. A larger value delays the reduction, and 0 makes h constant.
    gamma_diachronic : float, default=0.1
        The strength: h at the last step, 0 or more.
    gamma_synchronic : float, default=1.0
        A constant factor on the weights, above 0.
    cycles : int, default=1
        How many times the schedule of h runs within the T steps.
    per : {"weight", "input"}, default="weight"
        With "weight", u is a weight's absolute value, and every layer is changed. With "input", u is the norm of the
        weights that leave one encoded input, and only the first layer is changed.

    Examples
    --------
    >>> [Neutralized(beta=1, gamma_diachronic=0.4).exponent(step, 4) for step in (1, 2, 4)]
    [0.1, 0.2, 0.4]
    """

    def __init__(
        self,
        beta: float = 1.2,
        gamma_diachronic: float = 0.1,
        gamma_synchronic: float = 1.0,
        cycles: int = 1,
        per: Literal["weight", "input"] = "weight",
    ) -> None:
        self.beta = beta
        self.gamma_diachronic = gamma_diachronic
        self.gamma_synchronic = gamma_synchronic
        self.cycles = cycles
        self.per = per

    def exponent(self, step: int, steps: int) -> float:
        """Compute the diachronic potentiality h at a step.

        Parameters
        ----------
        step : int
            The current step, from 1 to `steps`.
        steps : int
            The total number of steps.

        Returns
        -------
        float
            A value from 0 to `gamma_diachronic`.
        """
        step, steps = _validate_step(step, steps)
        cycle_step = (step * self.cycles - 1) % steps + 1
        exponent = measures.diachronic_potentiality(cycle_step, steps, self.beta, self.gamma_diachronic)
        if is_traced(exponent):
            return exponent
        return float(exponent)

    def check(self) -> None:
        """Raise InputError if a parameter is out of range."""
        require_number("beta", self.beta, at_least=0)
        require_number("gamma_diachronic", self.gamma_diachronic, at_least=0)
        require_number("gamma_synchronic", self.gamma_synchronic, above=0)
        require_number("cycles", self.cycles, at_least=1, integer=True)
        if self.per not in ("weight", "input"):
            raise InputError(f'per must be "weight" or "input", not {self.per!r}.')

    def strength(self) -> str:
        """Name the parameters to lower if a network diverges or collapses.

        Returns
        -------
        str
            A phrase that completes "Lower ...".
        """
        if self.gamma_synchronic == 1:
            return "gamma_diachronic"
        return "gamma_diachronic or the distance of gamma_synchronic from 1"

    def _compute_factors(self, weights: Sequence[Array], step: int, step_count: int) -> list[Array]:
        exponent = self.exponent(step, step_count)
        if not is_traced(exponent) and exponent == 0 and self.gamma_synchronic == 1:
            return []
        if self.per == "input":
            first_layer = convert_to_float(weights[0])
            xp = get_namespace(first_layer)
            weights = [xp.sqrt(xp.vecdot(first_layer, first_layer))[:, None]]
        factors = [measures.relative_potentiality(matrix) ** exponent for matrix in weights]
        if self.gamma_synchronic == 1:
            return factors
        return [float(self.gamma_synchronic) * factor for factor in factors]


def _validate_step(step: int, step_count: int) -> tuple[int, int]:
    """Return both as Python integers, or as tracers, after checking that 1 <= step <= step_count."""
    step_count = _validate_positive_integer("step_count", step_count)
    step = _validate_positive_integer("step", step)
    if not (is_traced(step) or is_traced(step_count)) and step > step_count:
        raise InputError(f"step must be from 1 to the step count, {step_count}, not {step}.")
    return step, step_count


def _validate_positive_integer(name: str, value: Array) -> int:
    if (type(value) is int and value >= 1) or is_traced(value):
        return value
    if is_array_api_obj(value) and value.ndim == 0:
        value = value.item()
    require_number(name, value, at_least=1, integer=True)
    return int(value)


def _restore_dtype(result: Array, original: Array) -> Array:
    """Cast `result` to the dtype of `original`, unless that would truncate it to integers."""
    if not get_namespace(original).isdtype(original.dtype, "real floating"):
        return result
    return get_namespace(result).astype(result, original.dtype, copy=False)
