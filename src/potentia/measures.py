"""The formulas of Kamimura's two publications, on plain arrays.

Equation numbers are those of "Collective Interpretation and Potential Joint Information Maximization" (2016). The
other formulas come from the slides on neutralized potentiality. Weight matrices have shape (fan_in, fan_out), like
scikit-learn's ``coefs_``. Every function also accepts a stack of its arguments along leading axes, and preserves
float32.

A function whose result is documented as "array" returns an array of its argument's library (NumPy, JAX or PyTorch), so
a rule can use it on any of them. A result documented as "ndarray" is always NumPy's.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from potentia.arrays import Array, convert_to_float, convert_to_numpy, get_namespace, is_traced
from potentia.errors import InputError

__all__ = [
    "adjusted_weights",
    "collective_weights",
    "compress",
    "diachronic_potentiality",
    "divergence",
    "entropy",
    "firing_probability",
    "individual_ratios",
    "joint_information",
    "joint_potentiality",
    "member_information",
    "pseudo_potentiality",
    "ratio_potentiality",
    "relative_potentiality",
    "synchronic_potentiality",
]

# Lower bound of the denominator of an individual ratio, as a fraction of the largest supposed weight.
_MIN_SUPPOSED_WEIGHT = 1e-3
# Keeps the divergence finite when an estimated weight is exactly zero.
_MIN_PROBABILITY = 1e-12


def joint_potentiality(w: Array) -> Array:
    """Compute each weight's squared deviation from the mean of its matrix (Eq. 1 and 2).

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.

    Returns
    -------
    array of shape (..., fan_in, fan_out)
        The potentiality v.
    """
    w = convert_to_float(w)
    xp = get_namespace(w)
    return xp.square(w - xp.mean(w, axis=_get_matrix_axes(w), keepdims=True))


def pseudo_potentiality(w: Array, r: float) -> Array:
    """Compute ``(v / max v) ** r`` (Eq. 6), the factor by which Eq. 9 multiplies each weight.

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.
    r : float
        The potential parameter, 0 or more.

    Returns
    -------
    array of shape (..., fan_in, fan_out)
        Factors from 0 to 1. They are all 1 if the weights are equal.

    Examples
    --------
    >>> pseudo_potentiality([[5, 1], [-1, -1]], r=1).tolist()
    [[1.0, 0.0], [0.25, 0.25]]
    """
    if not is_traced(r):
        if not r >= 0:
            raise InputError(f"The potential parameter r must be 0 or more, not {r}.")
        r = float(r)  # A NumPy float64 would promote float32 weights.
    potentiality = joint_potentiality(w)
    xp = get_namespace(potentiality)
    maximum = xp.max(potentiality, axis=_get_matrix_axes(potentiality), keepdims=True)
    is_constant = maximum == 0
    return ((potentiality + is_constant) / (maximum + is_constant)) ** r


def firing_probability(w: ArrayLike, r: float = 1.0) -> NDArray:
    """Normalize the pseudo-potentiality of a matrix to sum to 1 (Eq. 7, which is Eq. 3 at r = 1).

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.
    r : float, default=1.0
        The potential parameter, 0 or more.

    Returns
    -------
    ndarray of shape (..., fan_in, fan_out)
        The firing probability of each connection.
    """
    potentiality = pseudo_potentiality(convert_to_numpy(w), r)
    return _normalize_by_sum(potentiality, _get_matrix_axes(potentiality))


def joint_information(ws: ArrayLike, r: float = 1.0, uniform: bool = False, normalize: bool = False) -> NDArray:
    """Compute the joint information of equally likely members (Eq. 4 at r = 1, and Eq. 8 otherwise).

    It measures how much the members differ in which connections are strong.

    Parameters
    ----------
    ws : array-like of shape (..., n_members, fan_in, fan_out)
        One weight matrix per member.
    r : float, default=1.0
        The potential parameter, 0 or more.
    uniform : bool, default=False
        Use Eq. 10, which assumes a uniform mean firing probability (Eq. 5). The result then measures how few
        connections are strong within a member.
    normalize : bool, default=False
        Divide by the upper bound, log(from × to).

    Returns
    -------
    ndarray of shape (...)
        The information, in nats unless `normalize` is true.
    """
    probabilities = firing_probability(ws, r)
    if probabilities.ndim < 3:
        raise InputError("Joint information needs a list of matrices, one per member. For one matrix, pass [w].")
    weight_count = probabilities.shape[-2] * probabilities.shape[-1]
    max_entropy = float(np.log(weight_count))
    marginal_entropy = max_entropy if uniform else _compute_entropy(probabilities.mean(axis=-3))
    information = marginal_entropy - _compute_entropy(probabilities).mean(axis=-1)
    if normalize and weight_count > 1:
        return information / max_entropy
    return information


def member_information(w: ArrayLike) -> NDArray:
    """Compute one member's term of Eq. 10, divided by log(from × to).

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.

    Returns
    -------
    ndarray of shape (...)
        0 if all connections have the same firing probability, and 1 if only one connection fires.
    """
    potentiality = joint_potentiality(np.atleast_2d(convert_to_numpy(w)))
    max_entropy = float(np.log(potentiality.shape[-2] * potentiality.shape[-1]))
    # Equal weights have zero potentiality, which counts as a uniform firing probability.
    member_entropy = np.where(potentiality.any(axis=(-2, -1)), entropy(potentiality), max_entropy)
    return (max_entropy - member_entropy) / (max_entropy or 1)


def adjusted_weights(w: ArrayLike, output: ArrayLike) -> NDArray:
    """Select the weights into the hidden neuron of largest summed potentiality, signed by its output (Eq. 11).

    Parameters
    ----------
    w : array-like of shape (..., n_inputs, n_hidden)
        Input-to-hidden weights.
    output : array-like of shape (..., n_hidden)
        Weights from the hidden neurons to one output.

    Returns
    -------
    ndarray of shape (..., n_inputs)
        The selected neuron's incoming weights times the sign of its output weight.
    """
    weights = convert_to_numpy(w)
    output_weights = convert_to_numpy(output)
    neuron_potentiality = joint_potentiality(weights).sum(axis=-2, keepdims=True)
    if output_weights.size != neuron_potentiality.size:
        raise InputError(
            f"w has shape {weights.shape} and requires one output weight per hidden neuron, but output has shape "
            f"{output_weights.shape}. With several outputs, pass the column of one."
        )
    signs = np.sign(output_weights).reshape(neuron_potentiality.shape).astype(weights.dtype)
    neuron_index = neuron_potentiality.argmax(axis=-1, keepdims=True)
    return np.take_along_axis(weights * signs, neuron_index, axis=-1)[..., 0]


def collective_weights(ws: ArrayLike, outputs: ArrayLike) -> NDArray:
    """Average the members' adjusted weights (Eq. 12).

    Parameters
    ----------
    ws : array-like of shape (..., n_members, n_inputs, n_hidden)
        Each member's input-to-hidden weights.
    outputs : array-like of shape (..., n_members, n_hidden)
        Each member's weights from the hidden neurons to one output.

    Returns
    -------
    ndarray of shape (..., n_inputs)
        The collective weight of each input.
    """
    weights = adjusted_weights(ws, outputs)
    if weights.ndim < 2:
        raise InputError("Collective weights need a list of matrices, one per member. For one matrix, pass [w].")
    return weights.mean(axis=-2)


def relative_potentiality(w: Array) -> Array:
    """Compute ``|w| / max |w|``.

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.

    Returns
    -------
    array of shape (..., fan_in, fan_out)
        Values from 0 to 1. They are all 0 if the weights are.
    """
    w = convert_to_float(w)
    return _normalize_by_max(w, _get_matrix_axes(w))


def synchronic_potentiality(w: Array) -> Array:
    """Sum the relative potentiality of a matrix.

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.

    Returns
    -------
    array of shape (...)
        1 if only one weight is nonzero, and the number of weights if all have the same magnitude.

    Examples
    --------
    >>> float(synchronic_potentiality([[1, -1], [0, 4]]))
    1.5
    """
    potentiality = relative_potentiality(w)
    return get_namespace(potentiality).sum(potentiality, axis=_get_matrix_axes(potentiality))


def entropy(w: Array) -> Array:
    """Compute the entropy of ``|w| / Σ|w|``.

    Parameters
    ----------
    w : array-like of shape (..., fan_in, fan_out)
        Weights.

    Returns
    -------
    array of shape (...)
        The entropy in nats.
    """
    w = convert_to_float(w)
    return _compute_entropy(_normalize_by_sum(w, _get_matrix_axes(w)))


def diachronic_potentiality(t: Array, t_max: float, beta: float, gamma: float) -> Array:
    """Compute ``h = gamma * (t / t_max) ** beta``, the exponent of the relative potentiality at step t.

    Parameters
    ----------
    t : float or array-like
        Steps, from 0 to `t_max`.
    t_max : float
        The last step, above 0.
    beta : float
        The exponent of time. At 0, h is constant.
    gamma : float
        The value of h at `t_max`.

    Returns
    -------
    float or array with the shape of `t`
        The diachronic potentiality h.
    """
    if not is_traced(t_max) and not t_max > 0:
        raise InputError(f"t_max must be above 0, not {t_max}.")
    if not isinstance(t, int):
        t = convert_to_float(t)
    return gamma * (t / t_max) ** beta


def compress(layers: Iterable[ArrayLike]) -> NDArray:
    """Multiply a network's weight matrices, which removes its hidden layers if every activation is linear.

    Parameters
    ----------
    layers : iterable of array-like of shape (..., fan_in, fan_out)
        The matrices, from the inputs to the outputs.

    Returns
    -------
    ndarray of shape (..., n_inputs, n_outputs)
        The estimated prototype.

    Examples
    --------
    >>> compress([[[1, -1], [0, 4]], [[2], [1]]]).tolist()
    [[1.0], [4.0]]
    """
    matrices = [convert_to_numpy(layer) for layer in layers]
    if not matrices:
        raise InputError("layers is empty; expected at least one weight matrix.")
    try:
        return reduce(np.matmul, matrices)
    except ValueError:
        shapes = [matrix.shape for matrix in matrices]
        raise InputError(
            f"layers have shapes {shapes}; expected (from, to) matrices, each with a row per column of the previous."
        ) from None


def individual_ratios(estimated: ArrayLike, supposed: ArrayLike, *, axis: int | None = None) -> NDArray:
    """Compute g / z for each input, where g and z are the prototypes' absolute weights divided by their maximum.

    A high ratio marks an input that the network uses more than its correlation with the target suggests.

    Parameters
    ----------
    estimated : array-like of shape (..., n_inputs) or (..., n_inputs, n_outputs)
        The estimated prototype, such as the result of `compress`.
    supposed : array-like of shape (n_inputs,) or (n_inputs, n_outputs)
        The supposed prototype: the correlation of each input with each output's target.
    axis : int, optional
        The axis of the inputs once the prototypes are broadcast, for layouts other than those above.

    Returns
    -------
    ndarray of shape (..., n_inputs) or (..., n_inputs, n_outputs)
        The ratios. Without `axis`, a single column, such as `compress` returns for one output, counts as a vector.
    """
    return _compute_ratios(*_align_prototypes(estimated, supposed, axis))


def ratio_potentiality(estimated: ArrayLike, supposed: ArrayLike, *, axis: int | None = None) -> NDArray:
    """Average the individual ratios over the inputs, after dividing them by their maximum.

    Parameters
    ----------
    estimated, supposed, axis
        As in `individual_ratios`.

    Returns
    -------
    ndarray of shape (...) or (..., n_outputs)
        Values from 0 to 1, where 1 means that the prototypes' absolute weights are proportional.

    Examples
    --------
    Three inputs and two outputs, of which the first matches its supposed prototype:

    >>> ratio_potentiality([[4, 4], [-2, -2], [1, 1]], [[0.8, 0.1], [0.4, 0.2], [0.2, -0.1]]).tolist()
    [1.0, 0.5]
    """
    estimated, supposed, input_axis = _align_prototypes(estimated, supposed, axis)
    ratios = _compute_ratios(estimated, supposed, input_axis)
    return _normalize_by_max(ratios, input_axis).mean(axis=input_axis)


def divergence(estimated: ArrayLike, supposed: ArrayLike, *, axis: int | None = None) -> NDArray:
    """Compute ``Σ p log(p / q)``, with p the supposed and q the estimated absolute weights, normalized to sum to 1.

    Parameters
    ----------
    estimated, supposed, axis
        As in `individual_ratios`.

    Returns
    -------
    ndarray of shape (...) or (..., n_outputs)
        The Kullback-Leibler divergence in nats.
    """
    estimated, supposed, input_axis = _align_prototypes(estimated, supposed, axis)
    p = _normalize_by_sum(supposed, input_axis)
    q = _normalize_by_sum(estimated, input_axis)
    log_ratios = np.log(np.maximum(p, _MIN_PROBABILITY) / np.maximum(q, _MIN_PROBABILITY))
    return (p * log_ratios).sum(axis=input_axis)


def _align_prototypes(estimated: ArrayLike, supposed: ArrayLike, axis: int | None) -> tuple[NDArray, NDArray, int]:
    """Return both prototypes as broadcastable arrays, and the negative index of their input axis."""
    estimated = np.atleast_1d(convert_to_numpy(estimated))
    supposed = np.atleast_1d(convert_to_numpy(supposed))
    shapes = f"estimated has shape {estimated.shape} and supposed has shape {supposed.shape}"
    if axis is None:
        if estimated.shape == supposed.shape == (len(supposed), 1):
            supposed = supposed[:, 0]
        if supposed.ndim == 1 and estimated.shape[-2:] == (len(supposed), 1):
            estimated = estimated[..., 0]
        has_output_axis = estimated.ndim > 1 and supposed.ndim > 1
        axis = -2 if has_output_axis else -1
    elif axis >= 0:
        ndim = max(estimated.ndim, supposed.ndim)
        if axis >= ndim:
            raise InputError(f"axis={axis} is out of range: {shapes}.")
        axis -= ndim
    # Only the leading axes broadcast: a single weight must not be repeated for all inputs or outputs.
    if min(estimated.ndim, supposed.ndim) < -axis or estimated.shape[axis:] != supposed.shape[axis:]:
        raise InputError(f"{shapes}; expected one weight per input on axis {axis} of both, and the same outputs.")
    return estimated, supposed, axis


def _compute_ratios(estimated: NDArray, supposed: NDArray, input_axis: int) -> NDArray:
    g = _normalize_by_max(estimated, input_axis)
    z = _normalize_by_max(supposed, input_axis)
    # The offset is added to both, so that an input with zero weight in both prototypes has the ratio 1.
    offset = np.maximum(_MIN_SUPPOSED_WEIGHT - z, 0)
    return (g + offset) / (z + offset)


def _get_matrix_axes(w: Array) -> tuple[int, int] | None:
    """Return the axes of one matrix in a stack, or None, which reduces over all axes, if `w` is not a stack."""
    return (-2, -1) if w.ndim > 2 else None


def _normalize_by_max(values: Array, axis: int | tuple[int, int] | None) -> Array:
    magnitudes = abs(values)
    # Training calls this for every layer and epoch, and a scalar maximum is faster than one of shape (1, 1).
    maximum = get_namespace(values).max(magnitudes, axis=axis, keepdims=axis is not None)
    return magnitudes / _replace_zeros(maximum)


def _normalize_by_sum(values: Array, axis: int | tuple[int, int] | None) -> Array:
    magnitudes = abs(values)
    total = get_namespace(values).sum(magnitudes, axis=axis, keepdims=True)
    return magnitudes / _replace_zeros(total)


def _replace_zeros(values: Array) -> Array:
    """Replace 0 by 1, which makes 0 / 0 and 0 log 0 evaluate to 0."""
    return values + (values == 0)


def _compute_entropy(probabilities: Array) -> Array:
    xp = get_namespace(probabilities)
    terms = probabilities * xp.log(_replace_zeros(probabilities))
    return -xp.sum(terms, axis=_get_matrix_axes(probabilities))
