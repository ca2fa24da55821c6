"""The caller's `X` and `y`, validated and read in chunks so that memory does not grow with a copy of `X`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from potentia.errors import InputError
from potentia.networks.prototypes import compute_correlations

_ELEMENTS_PER_CHUNK = 1 << 17
_MIN_ROWS_PER_CHUNK = 512

type Table = ArrayLike | pd.DataFrame | sparse.sparray


@dataclass(frozen=True)
class Rows:
    """A table of shape (n_rows, n_inputs), in the order of the networks' inputs."""

    values: NDArray | pd.DataFrame | sparse.csr_array
    input_names: tuple[str, ...]
    chunk_size: int

    def __len__(self) -> int:
        return self.values.shape[0]

    def iter_chunks(self, indices: NDArray[np.intp] | None = None) -> Iterator[tuple[slice, NDArray]]:
        """Yield each chunk's slice and finite values: of all rows, or of the rows at `indices`."""
        row_count = len(self if indices is None else indices)
        for start in range(0, row_count, self.chunk_size):
            chunk = slice(start, start + self.chunk_size)
            yield chunk, self._read_selection(chunk if indices is None else indices[chunk])

    def _read_selection(self, selection: slice | NDArray[np.intp]) -> NDArray:
        if isinstance(self.values, pd.DataFrame):
            values = self.values.iloc[selection].to_numpy(np.float64, na_value=np.nan)
        elif isinstance(self.values, sparse.csr_array):
            values = self.values[selection].toarray()
        else:
            values = self.values[selection]
        if not np.isfinite(values).all():
            name = self.input_names[np.isfinite(values).all(axis=0).argmin()]
            raise InputError(f"X has a missing or infinite value in {name!r}. Pass the values that the networks read.")
        return values


def convert_to_array(values: ArrayLike, name: str) -> NDArray:
    """Return `values` as a numeric array, without a copy where possible. A PyTorch tensor may require gradients."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            array = array.astype(np.float64, casting="unsafe" if array.dtype == object else "safe")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from error
    return array


def build_default_names(input_count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(input_count))


def read_rows(X: Table, input_count: int, input_names: tuple[str, ...] | None, max_width: int) -> Rows:
    """Validate `X`. A frame's columns are matched by name if `input_names` is known, and otherwise by position."""
    names = input_names or build_default_names(input_count)
    X = _convert_foreign_frame(X)
    if isinstance(X, pd.DataFrame):
        values = _select_columns(X, input_names)
        names = tuple(map(str, values.columns))
    elif sparse.issparse(X):
        values = sparse.csr_array(X)
    else:
        values = convert_to_array(X, "X")
        if values.ndim > 2 and len(values):
            values = values.reshape(len(values), -1)
    if values.ndim != 2 or values.shape[1] != input_count or values.shape[0] == 0:
        raise InputError(f"X has shape {values.shape}; expected (rows, {input_count}) with at least one row.")
    return Rows(values, names, max(_ELEMENTS_PER_CHUNK // max_width, _MIN_ROWS_PER_CHUNK))


def _convert_foreign_frame(X: Table) -> Table:
    """Convert a polars or Arrow table to pandas, so that its column names are used. Return anything else as it is."""
    if isinstance(X, pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
        return X
    frame = nw.from_native(X, eager_only=True)
    return pd.DataFrame({column.name: column.to_numpy() for column in frame.iter_columns()}, copy=False)


def _select_columns(frame: pd.DataFrame, input_names: tuple[str, ...] | None) -> pd.DataFrame:
    frame = frame.rename(columns=str)
    if input_names is not None and tuple(frame.columns) != input_names:
        if missing := [name for name in input_names if name not in frame.columns]:
            raise InputError(
                f"X has no column {missing[0]!r}, which is an input of the networks. "
                "For the networks of a potentia model, pass model.encode_features(X)."
            )
        frame = frame[list(input_names)]
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f"X has the column {name!r} of dtype {dtype}; expected the numbers that the networks read."
            )
    return frame


def read_targets(y: ArrayLike, row_count: int, output_count: int, classes: Sequence[Hashable] | None) -> NDArray:
    """Return one column per output: the numeric target, or the indicator of the output's class."""
    targets = np.asarray(y.detach().cpu() if hasattr(y, "detach") else y)
    if targets.shape not in ((row_count,), (row_count, 1), (row_count, output_count)):
        raise InputError(f"y has shape {targets.shape}; expected ({row_count},) or ({row_count}, {output_count}).")
    targets = targets.reshape(row_count, -1)
    if pd.isna(targets).any():
        raise InputError("y has missing values. Drop those rows from X and y.")
    if targets.shape[1] < output_count or (classes is not None and output_count == 1):
        # A single output is the logit of the second class.
        return _encode_classes(targets[:, 0], classes or range(output_count))[:, -output_count:]
    if pd.api.types.infer_dtype(targets[:, 0]) == "string":
        raise InputError("y has text labels, but the networks have no classes. Create them with classes=[...].")
    numbers = convert_to_array(targets, "y")
    if not np.isfinite(numbers).all():
        raise InputError("y has infinite values. Drop those rows from X and y.")
    return numbers


def _encode_classes(labels: NDArray, classes: Sequence[Hashable]) -> NDArray[np.bool_]:
    codes, distinct_labels = pd.factorize(labels)
    class_indices = {label: index for index, label in enumerate(classes)}
    if unknown := [label for label in distinct_labels.tolist() if label not in class_indices]:
        raise InputError(
            f"y has the label {unknown[0]!r}; expected one of the classes {list(classes)!r:.200}. "
            "Create the networks with classes=[...], or pass one column of y per output."
        )
    indices = np.array([class_indices[label] for label in distinct_labels.tolist()])
    return indices[codes, np.newaxis] == np.arange(len(classes))


def compute_input_statistics(rows: Rows, targets: NDArray | None) -> tuple[NDArray, NDArray | None]:
    """Return each input's standard deviation, and its correlation with each column of `targets`, in one pass."""
    if targets is None:
        return np.sqrt(_compute_moments(rows, np.empty((len(rows), 0)))[0]), None
    input_variances, target_variances, covariances = _compute_moments(rows, targets)
    return np.sqrt(input_variances), compute_correlations(covariances, input_variances, target_variances)


def _compute_moments(rows: Rows, targets: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the inputs' variances, the targets' variances and their covariances."""
    # Subtracting the first row avoids cancellation, and leaves a constant column exactly 0.
    _, input_origin = next(rows.iter_chunks(np.arange(1)))
    input_sums, input_squares = np.zeros((2, len(rows.input_names)))
    target_sums, target_squares = np.zeros((2, targets.shape[1]))
    products = np.zeros((len(input_sums), len(target_sums)))
    for chunk, values in rows.iter_chunks():
        inputs = np.subtract(values, input_origin, dtype=np.float64)
        shifted_targets = np.subtract(targets[chunk], targets[0], dtype=np.float64)
        ones = np.ones(len(inputs))
        input_sums += ones @ inputs
        target_sums += ones @ shifted_targets
        input_squares += np.einsum("ij,ij->j", inputs, inputs)
        target_squares += np.einsum("ij,ij->j", shifted_targets, shifted_targets)
        products += inputs.T @ shifted_targets
    input_means = input_sums / len(rows)
    target_means = target_sums / len(rows)
    return (
        np.maximum(input_squares / len(rows) - input_means**2, 0),
        np.maximum(target_squares / len(rows) - target_means**2, 0),
        products / len(rows) - np.outer(input_means, target_means),
    )
