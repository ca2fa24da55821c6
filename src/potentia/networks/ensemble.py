"""One or more networks with the same inputs and outputs, and the methods that interpret them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from potentia.errors import InputError, require_number
from potentia.networks import adapters, prototypes
from potentia.networks.layers import measure_matrix
from potentia.networks.member import Member
from potentia.networks.rows import Rows, Table, build_default_names, compute_input_statistics, read_rows, read_targets

if TYPE_CHECKING:
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from torch import nn

# Aliases are evaluated lazily, so signatures can be inspected without importing these libraries.
type Perceptron = MLPClassifier | MLPRegressor
type TorchModule = nn.Module

# Where each output needs its own backward pass, the outputs share the cost of one, but use at least this many rows.
_MIN_SLOPE_ROWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class NetworkEnsemble:
    """The part of `potentia.Networks` that needs nothing from the packages `data` and `reporting`."""

    members: tuple[Member, ...]
    input_names: tuple[str, ...] | None = None
    classes: tuple[Hashable, ...] | None = None
    has_softmax: bool = False  # Implied by `classes` with several outputs.
    output_scale: float = 1.0  # Multiplies the last layer's values.

    def __post_init__(self) -> None:
        if not self.members:
            raise InputError("The list of networks is empty; expected at least one network.")
        for index, member in enumerate(self.members):
            sizes = member.layer_sizes
            if (sizes[0], sizes[-1]) != (self.input_count, self.output_count):
                raise InputError(
                    f"Member {index} has {sizes[0]} inputs and {sizes[-1]} outputs; expected {self.input_count} and "
                    f"{self.output_count}, as in member 0."
                )
        _validate_labels("input_names", self.input_names, self.input_count)
        _validate_labels("classes", self.classes, max(self.output_count, 2))

    def __repr__(self) -> str:
        sizes = dict.fromkeys("-".join(map(str, member.layer_sizes)) for member in self.members)
        return f"<{type(self).__name__}: member_count={self.member_count}, layer sizes {' or '.join(sizes)}>"

    @classmethod
    def from_arrays(
        cls,
        weights: Sequence,
        biases: Sequence | None,
        activation: str | Sequence[str],
        *,
        input_names: Iterable[str] | None = None,
        classes: Iterable[Hashable] | None = None,
    ) -> Self:
        """Copy networks from plain arrays.

        Parameters
        ----------
        weights : list of arrays, or one such list per member
            The matrices, input side first, each of shape (fan_in, fan_out).
        biases : list of arrays, one such list per member, or None
            One vector per matrix. None means zeros.
        activation : str, or one str per hidden layer
            "relu", "tanh", "logistic", "identity", "leaky_relu", "elu", "selu", "gelu", "gelu_tanh", "silu", "mish",
            "softplus" or "hardtanh". The output layer is linear.
        input_names : list of str, optional
            If given, the columns of a frame `X` are matched by name.
        classes : list, optional
            Declares the outputs to be logits, and gives their labels in `y`. A single output takes two labels, and is
            the logit of the second.

        Returns
        -------
        Networks
        """
        members = adapters.build_members(weights, biases, activation)
        return cls(tuple(members), _convert_names(input_names), _convert_classes(classes))

    @classmethod
    def from_sklearn(cls, estimators: Perceptron | Sequence[Perceptron]) -> Self:
        """Copy networks from scikit-learn.

        Parameters
        ----------
        estimators : MLPClassifier, MLPRegressor, or a list of them
            Fitted, with the same features and classes.

        Returns
        -------
        Networks
        """
        if not isinstance(estimators, list | tuple):
            estimators = [estimators]
        converted = [adapters.convert_estimator(estimator) for estimator in estimators]
        labels = {(input_names, classes) for _, input_names, classes in converted}
        if len(labels) > 1:
            raise InputError("estimators differ in feature_names_in_ or classes_; expected the same in the same order.")
        members = tuple(member for member, _, _ in converted)
        return cls(members, *next(iter(labels), (None, None)))

    @classmethod
    def from_torch(
        cls,
        modules: TorchModule | Sequence[TorchModule],
        *,
        input_names: Iterable[str] | None = None,
        classes: Iterable[Hashable] | None = None,
    ) -> Self:
        """Copy networks from PyTorch, as they compute in evaluation mode. The modules are not changed.

        Batch normalisation is folded into the adjacent linear layer. Dropout, and a final sigmoid or softmax, are
        skipped.

        Parameters
        ----------
        modules : torch.nn.Module, or a list of them
            Each must compute a chain of linear layers and elementwise activations. Otherwise InputError is raised.
        input_names, classes : list, optional
            As in `from_arrays`.

        Returns
        -------
        Networks
        """
        from potentia.networks.pytorch import convert_module

        if not isinstance(modules, Sequence):
            modules = [modules]
        converted = [convert_module(module) for module in modules]
        members = tuple(member for member, _ in converted)
        has_softmax = any(ends_in_softmax for _, ends_in_softmax in converted)
        return cls(members, _convert_names(input_names), _convert_classes(classes), has_softmax)

    @property
    def member_count(self) -> int:
        """The number of networks."""
        return len(self.members)

    @property
    def input_count(self) -> int:
        """The number of inputs of each network."""
        return self.members[0].layer_sizes[0]

    @property
    def output_count(self) -> int:
        """The number of outputs of each network."""
        return self.members[0].layer_sizes[-1]

    @property
    def output_names(self) -> tuple[str, ...]:
        """Each output's class as text, or its index."""
        labels = self.classes or range(self.output_count)
        return tuple(map(str, labels[-self.output_count :]))

    @property
    def output_labels(self) -> tuple[str, ...]:
        """`output_names` for a figure, where a single output without a class needs no label."""
        if self.output_count == 1 and self.classes is None:
            return ("",)
        return self.output_names

    def get_input_names(self) -> tuple[str, ...]:
        """Return the names of the inputs.

        Returns
        -------
        tuple of str
            `input_names`, or "x0", "x1" and so on if the inputs have no names.
        """
        return self.input_names or build_default_names(self.input_count)

    def get_weights(self, member: int) -> list[NDArray[np.float64]]:
        """Return copies of one member's weight matrices, input side first.

        Parameters
        ----------
        member : int
            The member's index, from 0.

        Returns
        -------
        list of arrays
            Each has shape (fan_in, fan_out).
        """
        return [layer.weights.astype(np.float64) for layer in self._get_member(member).layers]

    def get_biases(self, member: int) -> list[NDArray[np.float64]]:
        """Return copies of one member's biases, input side first.

        Parameters
        ----------
        member : int
            The member's index, from 0.

        Returns
        -------
        list of arrays
            One vector per matrix.
        """
        return [layer.biases.astype(np.float64) for layer in self._get_member(member).layers]

    def compute_outputs(self, X: Table) -> NDArray[np.float64]:
        """Compute each member's raw predictions: for a classifier, its logits.

        Parameters
        ----------
        X : array, frame or tensor, of shape (n_rows, n_inputs)
            The values that the first layer reads. Further axes, as of images, are flattened.

        Returns
        -------
        array of shape (n_members, n_rows, n_outputs)
        """
        rows = self._read_rows(X)
        outputs = np.empty((self.member_count, len(rows), self.output_count))
        for chunk, values in rows.iter_chunks():
            for index, member in enumerate(self.members):
                outputs[index, chunk] = member.compute_outputs(values)
        outputs *= self.output_scale
        return outputs

    def compute_prototype(
        self, X: Table | None, y: ArrayLike | None = None, method: str = "slopes", *, members: bool = False
    ) -> pd.DataFrame:
        """Compress each member to a network without hidden layers, and average the members.

        Parameters
        ----------
        X : array, frame or tensor, of shape (n_rows, n_inputs), or None
            Weights are per standard deviation of each input in `X`. With None they are per unit, which the method
            "slopes" does not allow.
        y : array of shape (n_rows,) or (n_rows, n_outputs), optional
            Class labels or numeric targets, for the supposed prototype.
        method : {"slopes", "product", "joint"}
            The mean gradient on `X`, the plain product of the matrices, or the collective weights of Eq. 11 and 12.
        members : bool
            Whether to return each member's weights instead, one member per column.

        Returns
        -------
        DataFrame
            One row per input or, with several outputs, per (outcome, input). `weight` is the members' mean, `spread`
            their standard deviation, and `agreement` the fraction that have the mean's sign. With `y`, `correlation`
            is the supposed prototype, `ratio` the individual ratio, and `significant` says whether the correlation
            exceeds its sampling error.

        Examples
        --------
        >>> from potentia import Networks
        >>> networks = Networks.from_arrays([np.array([[1.0], [-2.0]]), np.array([[3.0]])], None, "identity")
        >>> networks.compute_prototype([[-1, -1], [1, 1]])["weight"].tolist()
        [3.0, -6.0]
        """
        prototypes.validate_method(method)
        supposed = None
        if X is None:
            if method == "slopes" or y is not None:
                raise InputError("X is required with y or with method='slopes'. Pass X, or use method='product'.")
            rows = None
            input_names = self.get_input_names()
            deviations = np.ones(self.input_count)
        else:
            rows = self._read_rows(X)
            input_names = rows.input_names
            targets = None if y is None else self._read_targets(X, y, len(rows))
            deviations, supposed = compute_input_statistics(rows, targets)
        estimated = self._estimate_coefficients(rows, method) * deviations[:, np.newaxis]
        index = prototypes.build_index(input_names, self.output_names)
        if members:
            return prototypes.tabulate_members(estimated, index)
        return prototypes.tabulate_prototype(estimated, index, supposed, len(rows or ()))

    def compare_prototypes(self, X: Table, y: ArrayLike, method: str = "slopes") -> dict[str, float]:
        """Measure how close the estimated prototype is to the supposed one.

        Parameters
        ----------
        X, y, method
            As in `compute_prototype`.

        Returns
        -------
        dict
            `similarity` is the cosine of the signed prototypes. `significant_ratio_potentiality` is the ratio
            potentiality of the inputs whose correlation is significant, or NaN if there are none. Both are means over
            the outputs.
        """
        if y is None:
            raise InputError("y is required: the supposed prototype is each input's correlation with it.")
        return prototypes.compare_prototypes(self.compute_prototype(X, y, method))

    def compute_fidelity(self, X: Table) -> float:
        """Compute the fraction of the variance of the members' mean output that the "slopes" prototype reproduces.

        Parameters
        ----------
        X : array, frame or tensor, of shape (n_rows, n_inputs)

        Returns
        -------
        float
            From 0 to 1, which means that the networks are linear on `X`.
        """
        rows = self._read_rows(X)
        coefficients = self._estimate_coefficients(rows, "slopes").mean(axis=0)
        outputs, prototype_outputs = np.zeros((2, len(rows), self.output_count))
        for chunk, values in rows.iter_chunks():
            prototype_outputs[chunk] = values @ coefficients
            for member in self.members:
                outputs[chunk] += member.compute_outputs(values)
        return prototypes.compute_fidelity(self._combine_outputs(outputs / self.member_count), prototype_outputs)

    def compress_layers(self, layer_count: int) -> Self:
        """Multiply the first matrices of each member into one, as if the activations between them were linear.

        Parameters
        ----------
        layer_count : int
            From 1, which changes nothing, to the number of matrices, which leaves no hidden layer.

        Returns
        -------
        Networks
        """
        max_layer_count = min(len(member.layers) for member in self.members)
        require_number("layer_count", layer_count, at_least=1, below=max_layer_count + 1, integer=True)
        return replace(self, members=tuple(member.compress_layers(layer_count) for member in self.members))

    def prune_weights(self, weight_count: int, *, relative: bool = False) -> Self:
        """Keep each member's weights of largest magnitude, over all its layers, and set the others to 0.

        Parameters
        ----------
        weight_count : int
            The number of weights that each member keeps. Biases are kept, and not counted.
        relative : bool
            Whether to rank by |w| / max |w| within each layer, so that layers of different scales compete equally.

        Returns
        -------
        Networks
        """
        require_number("weight_count", weight_count, at_least=0, integer=True)
        return replace(self, members=tuple(member.prune_weights(weight_count, relative) for member in self.members))

    def measure_layers(self) -> pd.DataFrame:
        """Measure how concentrated the weights of each layer are.

        Returns
        -------
        DataFrame
            One row per `member` and `layer`, both from 0. `potentiality` is the mean of |w| / max |w|, and `entropy`
            is that of |w| / Σ|w|, in nats. Both fall as a few weights come to dominate.
        """
        records = [
            {"member": member_index, "layer": layer_index, **measure_matrix(matrix.astype(np.float64))}
            for member_index, member in enumerate(self.members)
            for layer_index, matrix in enumerate(member.weights)
        ]
        return pd.DataFrame(records)

    def _get_member(self, member: int) -> Member:
        require_number("member", member, at_least=0, below=self.member_count, integer=True)
        return self.members[member]

    def _read_rows(self, X: Table) -> Rows:
        max_width = max(max(member.layer_sizes) for member in self.members)
        return read_rows(X, self.input_count, self.input_names, max_width)

    def _read_targets(self, X: Table, y: ArrayLike, row_count: int) -> NDArray:
        return read_targets(y, row_count, self.output_count, self.classes)

    def _combine_outputs(self, outputs: NDArray) -> NDArray:
        if self.output_count > 1 and (self.has_softmax or self.classes is not None):
            outputs = prototypes.center_logits(outputs)
        return outputs * self.output_scale

    def _estimate_coefficients(self, rows: Rows | None, method: str) -> NDArray[np.float64]:
        """Return each member's prototype per unit of the inputs, of shape (n_members, n_inputs, n_outputs)."""
        coefficients = []
        for member in self.members:
            slopes = None
            if method == "slopes" and rows is not None:
                slopes = _compute_mean_slopes(member, rows)
            coefficients.append(prototypes.estimate_prototype(member.weights, slopes, method, self._combine_outputs))
        return np.array(coefficients)


def _compute_mean_slopes(member: Member, rows: Rows) -> NDArray[np.float64]:
    row_count = min(len(rows), max(len(rows) // member.backward_pass_count, _MIN_SLOPE_ROWS))
    indices = None
    if row_count < len(rows):
        indices = np.sort(np.random.default_rng(0).choice(len(rows), row_count, replace=False))
    total = np.zeros((member.layer_sizes[1], member.layer_sizes[-1]))
    for _, values in rows.iter_chunks(indices):
        total += member.sum_slopes(values)
    return total / row_count


def _validate_labels(name: str, labels: tuple[Hashable, ...] | None, expected_count: int) -> None:
    if labels is not None and not len(labels) == len(set(labels)) == expected_count:
        raise InputError(
            f"{name} has {len(labels)} labels, {len(set(labels))} of them distinct; expected {expected_count} distinct."
        )


def _convert_names(names: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))


def _convert_classes(classes: Iterable[Hashable] | None) -> tuple[Hashable, ...] | None:
    if classes is None:
        return None
    if hasattr(classes, "tolist"):  # The elements of a tensor are tensors, which hash by identity.
        classes = classes.tolist()
    return tuple(pd.Index(list(classes)).tolist())
