"""A member from a PyTorch module. Importing this module imports PyTorch.

The layers are recorded from the functions that `forward` calls, so `nn.ReLU`, `F.relu` and `x.relu()` are all read
alike. The result is then compared with the module's own output, which detects whatever the recording left out.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import nn
from torch.overrides import TorchFunctionMode

from potentia.errors import InputError
from potentia.networks.activations import IDENTITY, Activation
from potentia.networks.member import Layer, Member

_SUPPORTED_MODULES = (
    *(nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict),
    *(nn.Linear, nn.BatchNorm1d, nn.Flatten, nn.Identity, nn.Dropout, nn.AlphaDropout, nn.Dropout1d),
    *(nn.ReLU, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Softplus),
    *(nn.Tanh, nn.Hardtanh, nn.Sigmoid, nn.Softmax, nn.LogSoftmax),
    nn.modules.loss._Loss,  # A module may hold its training loss, which `forward` does not call.
)
# The parameters that follow each recorded function's input, with their defaults.
_SIGNATURES: dict[str, dict[str, object]] = {
    "linear": {"weight": None, "bias": None},
    "batch_norm": dict.fromkeys(["running_mean", "running_var", "weight", "bias", "training", "momentum", "eps"]),
    "leaky_relu": {"negative_slope": 0.01},
    "prelu": {"weight": None},
    "elu": {"alpha": 1.0},
    "gelu": {"approximate": "none"},
    "softplus": {"beta": 1.0},
    "hardtanh": {"min_val": -1.0, "max_val": 1.0},
    **{name: {} for name in ("relu", "relu6", "selu", "silu", "mish", "tanh", "sigmoid", "softmax", "log_softmax")},
}
# As the last function, these turn logits into probabilities, and are not part of the raw prediction.
_OUTPUT_FUNCTIONS: dict[str, Callable[[NDArray], NDArray]] = {
    "sigmoid": special.expit,
    "softmax": lambda logits: special.softmax(logits, axis=1),
    "log_softmax": lambda logits: special.log_softmax(logits, axis=1),
}
_PROBE_ROW_COUNT = 128
_TOLERANCE = 1e-5

type Call = tuple[str, dict]


def convert_module(module: nn.Module) -> tuple[Member, bool]:
    """Return the module as it computes in evaluation mode, and whether it ends in a softmax."""
    _validate_layer_types(module)
    inputs, expected, recorder = _run_forward(module)
    calls = recorder.calls
    output_function = None
    if calls and calls[-1][0] in _OUTPUT_FUNCTIONS:
        output_function, _ = calls.pop()
    try:
        member = Member(tuple(_build_layers(calls, inputs.shape[1])))
        actual = member.compute_outputs(inputs)
    except ValueError as error:
        raise _build_mismatch_error(module, recorder) from error
    if output_function is not None:
        actual = _OUTPUT_FUNCTIONS[output_function](actual)
    if not _is_close(actual, expected):
        raise _build_mismatch_error(module, recorder)
    if next(module.parameters()).dtype != torch.float64:
        member = Member(tuple(map(_cast_to_float32, member.layers)))
    return member, output_function in ("softmax", "log_softmax")


def _validate_layer_types(module: nn.Module) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"modules has a {type(module).__name__}; expected a torch.nn.Module.")
    for path, child in module.named_modules():
        is_builtin = type(child).__module__.startswith("torch.nn.modules.")
        if is_builtin and not isinstance(child, _SUPPORTED_MODULES):
            raise InputError(
                f"The layer {path!r} ({type(child).__name__}) is not supported. Expected Linear, BatchNorm1d, Dropout, "
                "Flatten and elementwise activations. Pass the fully connected part, with its inputs as X."
            )
        if isinstance(child, nn.BatchNorm1d) and child.running_mean is None:
            raise InputError(f"The layer {path!r} (BatchNorm1d) has track_running_stats=False, so it cannot be folded.")
    for path, parameter in module.named_parameters():
        if nn.parameter.is_lazy(parameter) or not parameter.isfinite().all():
            raise InputError(f"The parameter {path!r} is uninitialised, or contains NaN or infinity.")


class _CallRecorder(TorchFunctionMode):
    """Records the calls of supported functions and runs them in float64, so that the comparison can be strict."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.other_names: list[str] = []

    def __torch_function__(
        self, function: Callable, types: Sequence[type], args: Sequence = (), kwargs: dict | None = None
    ) -> object:
        name = function.__name__.strip("_")
        kwargs = kwargs or {}
        if "dropout" in name:
            return args[0]
        if name not in _SIGNATURES:
            self.other_names.append(name)
            return function(*args, **kwargs)
        args = [_cast_to_float64(value) for value in args]
        kwargs = {key: _cast_to_float64(value) for key, value in kwargs.items()}
        signature = _SIGNATURES[name]
        arguments = signature | dict(zip(signature, args[1:], strict=False)) | kwargs
        self.calls.append((name, {key: _copy_tensor(arguments[key]) for key in signature}))
        return function(*args, **kwargs)


def _cast_to_float64(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return value.to("cpu", torch.float64)
    return value


def _copy_tensor(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return value.numpy(force=True).copy()
    return value


def _cast_to_float32(layer: Layer) -> Layer:
    return replace(layer, weights=layer.weights.astype(np.float32), biases=layer.biases.astype(np.float32))


@contextmanager
def _use_evaluation_mode(module: nn.Module) -> Iterator[None]:
    training_flags = {child: child.training for child in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for child, is_training in training_flags.items():
            child.training = is_training


def _run_forward(module: nn.Module) -> tuple[NDArray, object, _CallRecorder]:
    """Return random inputs, the module's output for them, and the calls that it made."""
    # Layers may be registered in any order, so any of them may be the first.
    input_counts = dict.fromkeys(child.in_features for child in module.modules() if isinstance(child, nn.Linear))
    if not input_counts:
        raise InputError(f"The module ({type(module).__name__}) has no Linear layer.")
    errors = []
    for input_count in input_counts:
        # Rows of very different magnitudes expose clipping as well as small offsets.
        scales = np.geomspace(0.01, 1000, _PROBE_ROW_COUNT)[:, np.newaxis]
        inputs = scales * np.random.default_rng(0).normal(size=(_PROBE_ROW_COUNT, input_count))
        tensor = torch.tensor(inputs)
        try:
            with _use_evaluation_mode(module), _CallRecorder() as recorder:
                return inputs, module(tensor), recorder
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            errors.append(error)
    raise InputError(
        f"{type(module).__name__}.forward fails on a tensor shaped (rows, {next(iter(input_counts))}): {errors[0]}"
    ) from errors[0]


def _build_layers(calls: Sequence[Call], input_count: int) -> list[Layer]:
    layers: list[Layer] = []
    # The elementwise affine map of a batch normalisation that has no linear layer directly before it.
    scale = np.ones(input_count)
    shift = np.zeros(input_count)
    for name, arguments in calls:
        ends_in_linear = bool(layers) and layers[-1].activation is IDENTITY
        if name == "batch_norm":
            factor, offset = _compute_affine_map(**arguments)
            if ends_in_linear:
                layers[-1] = Layer(layers[-1].weights * factor, layers[-1].biases * factor + offset)
            else:
                scale = scale * factor
                shift = shift * factor + offset
            continue
        if name == "linear":
            weights = arguments["weight"].T
            biases = shift @ weights
            if arguments["bias"] is not None:
                biases += arguments["bias"]
            layers.append(Layer(np.ascontiguousarray(scale[:, np.newaxis] * weights), biases))
        elif ends_in_linear:
            layers[-1] = replace(layers[-1], activation=_build_activation(name, arguments))
        else:
            layers.append(Layer(np.diag(scale), shift, _build_activation(name, arguments)))
        scale = np.ones_like(layers[-1].biases)
        shift = np.zeros_like(scale)
    if (scale != 1).any() or shift.any():
        layers.append(Layer(np.diag(scale), shift))
    return layers


def _compute_affine_map(
    running_mean: NDArray, running_var: NDArray, weight: NDArray | None, bias: NDArray | None, eps: float, **_: object
) -> tuple[NDArray, NDArray]:
    """Return the factor and the offset that a batch normalisation applies in evaluation mode."""
    factor = 1 / np.sqrt(running_var + eps)
    if weight is not None:
        factor *= weight
    offset = -running_mean * factor
    if bias is not None:
        offset += bias
    return factor, offset


def _build_activation(name: str, arguments: dict) -> Activation:
    match name:
        case "sigmoid":
            return Activation("logistic")
        case "relu6":
            return Activation("hardtanh", (0.0, 6.0))
        case "prelu":
            return Activation("leaky_relu", (arguments["weight"],))
        case "gelu":
            return Activation("gelu_tanh" if arguments["approximate"] == "tanh" else "gelu")
    return Activation(name, tuple(arguments.values()))


def _is_close(actual: NDArray, expected: object) -> bool:
    if not isinstance(expected, torch.Tensor) or expected.numel() != actual.size:
        return False
    values = expected.numpy(force=True).reshape(actual.shape)
    magnitudes = np.abs(values)
    tolerances = _TOLERANCE * (magnitudes.max(axis=1, keepdims=True) + np.median(magnitudes))
    return bool((np.abs(actual - values) <= tolerances).all())


def _build_mismatch_error(module: nn.Module, recorder: _CallRecorder) -> InputError:
    names = [name for name, _ in recorder.calls if "softmax" in name]
    names += [name for name in recorder.other_names if name != "get"]  # An attribute access is named "get".
    custom_types = [type(child).__name__ for child in module.modules() if "torch.nn." not in type(child).__module__]
    return InputError(
        f"The forward method of {', '.join(dict.fromkeys(custom_types)) or type(module).__name__} is not a chain of "
        f"linear layers and activations (other calls: {', '.join(dict.fromkeys(names)) or 'none'}). Skip connections, "
        "branches and rescaling are not supported. Pass a part of the module, or use Networks.from_arrays."
    )
