"""Members from plain arrays and from scikit-learn."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from potentia.errors import InputError
from potentia.networks.activations import IDENTITY, Activation
from potentia.networks.member import Layer, Member
from potentia.networks.rows import convert_to_array

if TYPE_CHECKING:
    from sklearn.neural_network import MLPClassifier, MLPRegressor


def build_member(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike] | None, activation: str | Sequence[str]
) -> Member:
    """Copy one network's arrays. It computes in float32 if all its matrices are float32, and otherwise in float64."""
    matrices = [convert_to_array(matrix, f"weights[{index}]") for index, matrix in enumerate(weights)]
    if biases is None:
        biases = [np.zeros(matrix.shape[-1:]) for matrix in matrices]
    if len(biases) != len(matrices):
        raise InputError(f"biases has {len(biases)} arrays; expected {len(matrices)}, one per matrix of weights.")
    activations = [*_parse_activations(activation, len(matrices) - 1), IDENTITY]
    is_single_precision = all(matrix.dtype == np.float32 for matrix in matrices)
    dtype = np.float32 if is_single_precision else np.float64
    layers = []
    for index, matrix in enumerate(matrices):
        vector = convert_to_array(biases[index], f"biases[{index}]")
        layers.append(Layer(matrix.astype(dtype), vector.astype(dtype), activations[index]))
    return Member(tuple(layers))


def _parse_activations(activation: str | Sequence[str], hidden_layer_count: int) -> list[Activation]:
    if not isinstance(activation, list | tuple):
        return [Activation(activation)] * hidden_layer_count  # type: ignore[arg-type]
    if len(activation) != hidden_layer_count:
        raise InputError(
            f"activation has {len(activation)} names; expected {hidden_layer_count}, one per hidden layer."
        )
    return [Activation(name) for name in activation]


def build_members(weights: Sequence, biases: Sequence | None, activation: str | Sequence[str]) -> list[Member]:
    """Build one member from a list of matrices, or several from a list of such lists."""
    if not isinstance(weights, list | tuple) or not weights:
        raise InputError("weights must be a non-empty list of matrices, or one such list per member.")
    if not _is_matrix_list(weights[0]):
        return [build_member(weights, biases, activation)]
    if biases is None:
        biases = [None] * len(weights)
    if len(biases) != len(weights):
        raise InputError(f"biases has {len(biases)} lists; expected {len(weights)}, one per member.")
    return [build_member(*arrays, activation) for arrays in zip(weights, biases, strict=True)]


def _is_matrix_list(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and convert_to_array(value[0], "weights").ndim == 2


def convert_estimator(
    estimator: MLPClassifier | MLPRegressor,
) -> tuple[Member, tuple[str, ...] | None, tuple[Hashable, ...] | None]:
    """Return a fitted multi-layer perceptron's member, input names and classes."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    if not isinstance(estimator, MLPClassifier | MLPRegressor):
        raise InputError(
            f"estimators has a {type(estimator).__name__}; expected an MLPClassifier or MLPRegressor. For a Pipeline, "
            "pass pipeline[-1], and use pipeline[:-1].transform(X) as X."
        )
    if not hasattr(estimator, "coefs_"):
        raise InputError(f"The {type(estimator).__name__} is not fitted. Call its fit method first.")
    member = build_member(estimator.coefs_, estimator.intercepts_, estimator.activation)
    input_names = None
    if hasattr(estimator, "feature_names_in_"):
        input_names = tuple(estimator.feature_names_in_)
    # A multi-label classifier has independent outputs, like a regressor.
    is_multilabel = estimator.out_activation_ == "logistic" and estimator.n_outputs_ > 1
    if isinstance(estimator, MLPRegressor) or is_multilabel:
        return member, input_names, None
    return member, input_names, tuple(estimator.classes_.tolist())
