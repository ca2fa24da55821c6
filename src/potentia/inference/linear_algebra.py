"""Weighted least-squares building blocks. Terms have shape (n_terms, n_rows).

Every result is float64. Products with float32 terms, which only the basis of the adjustments has, are computed in
float32 within a chunk of rows: they are most of the inference's time, and take twice as long in float64. A Gram matrix
is always computed in float64, because the rounding errors of repeated values add up and can make it indefinite.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.inference import config

#: Added to the diagonal of a Gram matrix, relative to it. It exceeds rounding error, and shows in no estimable effect.
RIDGE = 1e-10
_CHUNK_CELLS = 1 << 20
_MIN_CHUNK_ROWS = 1024


def split_rows(row_count: int, term_count: int) -> list[slice]:
    """Return chunks of rows that bound the temporary memory. They do not depend on the number of threads."""
    chunk_size = max(_CHUNK_CELLS // max(term_count, 1), _MIN_CHUNK_ROWS)
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]


def sum_over_chunks(function: Callable[[slice], NDArray], row_count: int, term_count: int) -> NDArray[np.float64]:
    """Return the sum of `function` over chunks of the rows, computed in the thread pool."""
    parts = parallel.map_parallel(function, split_rows(row_count, term_count))
    total = next(parts).astype(np.float64, copy=False)
    for part in parts:
        total += part
    return total


def compute_gram(terms: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the weighted sums of products of `terms`."""
    root_weights = np.sqrt(weights, dtype=np.float64)

    def multiply_chunk(rows: slice) -> NDArray:
        scaled = terms[:, rows] * root_weights[rows]
        return scaled @ scaled.T

    return sum_over_chunks(multiply_chunk, len(weights), len(terms))


def compute_cross_gram(terms: NDArray, other_terms: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return the off-diagonal block of the two arrays' Gram matrix, of shape (len(terms), len(other_terms))."""

    def multiply_chunk(rows: slice) -> NDArray:
        weighted = np.multiply(other_terms[:, rows], weights[rows], dtype=np.float64)
        return terms[:, rows].astype(np.float64) @ weighted.T

    return sum_over_chunks(multiply_chunk, len(weights), len(terms) + len(other_terms))


def compute_cross_products(blocks: Sequence[NDArray], values: NDArray, weights: NDArray) -> list[NDArray[np.float64]]:
    """Return the weighted sums of products of `values` with each block, of shape (len(values), len(block))."""
    if not blocks:
        return []
    weighted, units = _normalize(values * weights, blocks[0].dtype)

    def multiply_chunk(rows: slice) -> NDArray:
        return np.hstack([weighted[:, rows] @ block[:, rows].T for block in blocks])

    sizes = [len(block) for block in blocks]
    return np.hsplit(sum_over_chunks(multiply_chunk, len(weights), max(sizes)) * units, np.cumsum(sizes)[:-1])


def combine_terms(coefficients: NDArray, *blocks: NDArray) -> NDArray[np.float64]:
    """Return the product of `coefficients` with the stacked `blocks`, computed in the thread pool."""
    row_count = blocks[0].shape[1]
    result = np.empty((len(coefficients), row_count))
    normalized, units = _normalize(coefficients, blocks[0].dtype)
    parts = np.hsplit(normalized, np.cumsum([len(block) for block in blocks])[:-1])

    def multiply_chunk(rows: slice) -> None:
        total = parts[0] @ blocks[0][:, rows]
        for part, block in zip(parts[1:], blocks[1:], strict=True):
            total += part @ block[:, rows]
        np.multiply(total, units, out=result[:, rows])

    parallel.run_parallel(multiply_chunk, split_rows(row_count, max(len(coefficients), *map(len, blocks))))
    return result


def _normalize(values: NDArray, dtype: np.dtype) -> tuple[NDArray, NDArray]:
    """Return `values` as `dtype`, in units that keep them within its range, and the unit of each vector."""
    if values.dtype == dtype:
        return values, np.ones(1)
    units = np.sqrt(np.vecdot(values, values))[..., np.newaxis]
    units[units == 0] = 1
    return np.multiply(values, 1 / units, out=np.empty(values.shape, dtype), casting="same_kind"), units


def center_terms(terms: NDArray, weights: NDArray) -> NDArray[np.float64]:
    return terms - (terms @ weights / weights.sum())[..., np.newaxis]


def standardize_terms(terms: NDArray) -> NDArray[np.float64]:
    """Return `terms` with unweighted mean 0 and variance 1. A constant term becomes 0."""
    centered = terms - terms.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.einsum("kr,kr->k", centered, centered) / terms.shape[1])
    centered /= np.where(spreads > RIDGE, spreads, np.inf)[:, np.newaxis]
    return centered


def compute_sums_of_squares(terms: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """Return each term's weighted sum of squares about its weighted mean."""
    centered = center_terms(terms, weights)
    return np.square(centered, out=centered) @ weights


def find_independent_terms(gram: NDArray, total_squares: NDArray) -> NDArray[np.bool_]:
    """Return a mask of the residualized terms that are not collinear with the earlier ones.

    `total_squares` are the terms' sums of squares before they were residualized.
    """
    is_independent = np.zeros(len(gram), bool)
    for index, total in enumerate(total_squares):
        if gram[index, index] * config.MAX_VIF > total > 0:
            is_independent[index] = True
            gram = gram - np.outer(gram[index], gram[index] / gram[index, index])
    return is_independent


def solve_conjugate_gradients(
    multiply: Callable[[NDArray], NDArray],
    right_sides: NDArray,
    diagonal: NDArray,
    target_norms: NDArray,
    max_steps: int,
) -> NDArray[np.float64]:
    """Solve one positive semidefinite system for each row of `right_sides`, with `diagonal` as the preconditioner.

    `multiply` applies the systems' matrices to an array shaped like `right_sides`. A system is solved once its
    residual's squared norm, divided by `diagonal`, is within its entry of `target_norms`.
    """
    solution = np.zeros_like(right_sides)
    residual = right_sides
    direction = residual / diagonal
    norm = np.vecdot(residual, direction)
    for _ in range(max_steps):
        is_active = norm > target_norms
        if not is_active.any():
            break
        image = multiply(direction)
        curvature = np.vecdot(direction, image)
        # A direction in the null space has only rounding error to offer.
        is_active &= curvature > RIDGE * np.vecdot(direction, direction * diagonal)
        step = np.divide(norm, curvature, out=np.zeros_like(norm), where=is_active)[:, np.newaxis]
        solution += step * direction
        residual = residual - step * image
        preconditioned = residual / diagonal
        previous_norm = norm
        norm = np.vecdot(residual, preconditioned) * is_active
        momentum = np.divide(norm, previous_norm, out=np.zeros_like(norm), where=is_active)
        direction = preconditioned + momentum[:, np.newaxis] * direction
    return solution
