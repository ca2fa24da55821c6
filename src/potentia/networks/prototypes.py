"""Prototypes: networks without hidden layers. Each has shape (n_inputs, n_outputs)."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from potentia import measures
from potentia.errors import InputError

METHODS = ("slopes", "product", "joint")
#: The probability that any input of one output has a significant correlation by chance.
SIGNIFICANCE_LEVEL = 0.05


def validate_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")


def estimate_prototype(
    weights: Sequence[NDArray], slopes: NDArray | None, method: str, combine_outputs: Callable[[NDArray], NDArray]
) -> NDArray[np.float64]:
    """Compress a network, or each of a stack of networks, to its estimated prototype.

    `slopes` is the mean Jacobian of the outputs with respect to the first layer's sums, and only the method "slopes"
    reads it. `combine_outputs` is a linear map of the last axis, from the outputs to the quantities to report.
    """
    validate_method(method)
    # Where a rule makes the weights grow, their product overflows float32 long before they do.
    first, *later = (matrix.astype(np.float64) for matrix in weights)
    if method == "slopes":
        assert slopes is not None
        return first @ combine_outputs(slopes)
    if not later:
        return combine_outputs(first)
    outgoing = combine_outputs(measures.compress(later))
    if method == "product":
        return first @ outgoing
    return np.stack([measures.adjusted_weights(first, column) for column in np.moveaxis(outgoing, -1, 0)], axis=-1)


def center_logits(logits: NDArray) -> NDArray:
    """Subtract the mean over classes, which a softmax ignores."""
    return logits - logits.mean(axis=-1, keepdims=True)


def compute_correlations(covariances: NDArray, input_variances: NDArray, target_variances: NDArray) -> NDArray:
    """Return the supposed prototype. A constant input or target has the correlation 0."""
    scales = np.outer(np.sqrt(input_variances), np.sqrt(target_variances))
    return covariances / np.where(scales > 0, scales, np.inf)


def find_significant(correlations: NDArray, row_count: float) -> NDArray[np.bool_]:
    """Return which correlations exceed their sampling error, with Bonferroni's correction for the inputs."""
    critical_value = -ndtri(SIGNIFICANCE_LEVEL / 2 / len(correlations))
    return np.abs(correlations) * np.sqrt(row_count) > critical_value


def compute_significant_ratio(estimated: NDArray, supposed: NDArray, is_significant: NDArray[np.bool_]) -> NDArray:
    """Return the ratio potentiality of the significant inputs, averaged over the outputs that have any, or NaN.

    The ratio divides by each correlation, so over all inputs it is decided by the one that is nearest to 0 by chance.
    `estimated` may be a stack of prototypes.
    """
    ratios = [
        measures.ratio_potentiality(estimated[..., output][..., mask], supposed[mask, output], axis=-1)
        for output, mask in enumerate(is_significant.T)
        if mask.any()
    ]
    if not ratios:
        return np.full(estimated.shape[:-2], np.nan)
    return np.mean(ratios, axis=0)


def compute_similarity(estimated: NDArray, supposed: NDArray) -> NDArray:
    """Return the cosine of the two signed prototypes, averaged over outputs. It is 0 for a prototype of zeros."""
    norms = np.linalg.norm(estimated, axis=-2) * np.linalg.norm(supposed, axis=-2)
    cosines = (estimated * supposed).sum(axis=-2) / np.where(norms > 0, norms, np.inf)
    return cosines.mean(axis=-1)


def compute_fidelity(outputs: NDArray, prototype_outputs: NDArray) -> float:
    """Return the fraction of the variance of `outputs` that the prototype reproduces. Both are (rows, outputs)."""
    variance = outputs.var(axis=0).sum()
    if variance == 0:
        return 1.0
    residual_variance = (outputs - prototype_outputs).var(axis=0).sum()
    return float(max(1 - residual_variance / variance, 0))


def build_index(input_names: Sequence[str], output_names: Sequence[str]) -> pd.Index:
    if len(output_names) == 1:
        return pd.Index(input_names, name="input")
    return pd.MultiIndex.from_product([output_names, input_names], names=["outcome", "input"])


def tabulate_members(prototypes: NDArray, index: pd.Index) -> pd.DataFrame:
    """Return prototypes of shape (n_members, n_inputs, n_outputs) with one column per member."""
    return pd.DataFrame(prototypes.T.reshape(len(index), -1), index).rename_axis(columns="member")


def tabulate_prototype(prototypes: NDArray, index: pd.Index, supposed: NDArray | None, row_count: int) -> pd.DataFrame:
    """Average prototypes of shape (n_members, n_inputs, n_outputs). `supposed` was computed from `row_count` rows."""
    weight = prototypes.mean(axis=0)
    columns = {
        "weight": weight,
        "spread": prototypes.std(axis=0, ddof=min(len(prototypes) - 1, 1)),
        "agreement": (np.sign(prototypes) == np.sign(weight)).mean(axis=0),
    }
    if supposed is not None:
        columns["correlation"] = supposed
        columns["ratio"] = measures.individual_ratios(weight, supposed, axis=-2)
        columns["significant"] = find_significant(supposed, row_count)
    return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index=index)


def compare_prototypes(table: pd.DataFrame) -> dict[str, float]:
    """Return the measures that compare the estimated with the supposed prototype in a `tabulate_prototype` table."""
    output_count = 1
    if isinstance(table.index, pd.MultiIndex):
        output_count = len(table.index.unique("outcome"))
    estimated, supposed, is_significant = (
        table[name].to_numpy().reshape(output_count, -1).T for name in ("weight", "correlation", "significant")
    )
    return {
        "similarity": float(compute_similarity(estimated, supposed)),
        "significant_ratio_potentiality": float(compute_significant_ratio(estimated, supposed, is_significant)),
    }
