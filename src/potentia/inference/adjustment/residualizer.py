"""Weighted least-squares residuals on the part of the basis that an input is adjusted for.

All inputs share one Cholesky factor of the basis's Gram matrix. In its orthonormal *coordinates*, leaving an input's
own terms out of a fit is a small projection, and costs nothing per row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from potentia.inference import config
from potentia.inference.adjustment.basis import Basis, Block, Term
from potentia.inference.adjustment.varying_slopes import VaryingSlope, build_slope_indicators
from potentia.inference.fixed_effects import FixedEffects, build_indicators
from potentia.inference.linear_algebra import (
    RIDGE,
    combine_terms,
    compute_cross_gram,
    compute_cross_products,
    compute_gram,
    solve_conjugate_gradients,
)

# Relative to each term's sum of squares. It exceeds the rounding error of float32, and keeps the last directions of
# nearly collinear products from spending rows on noise.
_RIDGE = 2e-5
_MAX_CACHED_PROJECTIONS = 256
# Undefined cells are filled until their residuals have this fraction of the term's sum of squares.
_FILL_TOLERANCE = 2e-4
_MAX_FILL_STEPS = 12
# Between the basis and the varying slopes.
_ALTERNATION_COUNT = 4


@dataclass(frozen=True)
class Adjustment:
    """What some terms are adjusted for: all blocks up to `block`, and `terms`, without those of `excluded_columns`."""

    excluded_columns: tuple[int, ...]
    block: Block = Block.LINEAR
    terms: tuple[Term, ...] = ()
    varying_slopes: tuple[VaryingSlope, ...] = ()
    #: Whether a term is excluded only if it depends on all of `excluded_columns`, as for their interaction.
    excludes_jointly: bool = False

    @property
    def last_block(self) -> Block:
        return max([self.block, *(term.block for term in self.terms)])


class Projection(NamedTuple):
    """The orthogonal projection on an adjustment's terms, in coordinates."""

    size: int  # The coordinates of the whole blocks.
    excluded: NDArray[np.float64]  # Orthonormal rows that span what only the excluded terms fit, `size` long.
    added: NDArray[np.float64]  # Orthonormal rows that span what the single terms add.

    def apply(self, coordinates: NDArray) -> NDArray[np.float64]:
        result = np.zeros_like(coordinates)
        leading = coordinates[:, : self.size]
        result[:, : self.size] = leading - leading @ self.excluded.T @ self.excluded
        if len(self.added):
            length = self.added.shape[1]
            result[:, :length] += coordinates[:, :length] @ self.added.T @ self.added
        return result


class Residualizer:
    """Least squares on `basis` and its absorbed levels, with `weights`. Each method takes a batch of term arrays."""

    def __init__(self, basis: Basis, weights: NDArray, indicators: sparse.csr_array | None = None) -> None:
        self.basis = basis
        self.weights = weights
        if indicators is None:
            indicators = build_indicators(list(basis.absorbed.values()), len(weights))
        self.fixed_effects = FixedEffects(indicators, weights)
        #: The coordinates of each block.
        self.slices: list[slice] = []
        self._gram = np.zeros((0, 0))
        self._ridge = np.zeros(0)
        self._level_sums = np.zeros((0, self.fixed_effects.level_count))
        self.get_projection = lru_cache(_MAX_CACHED_PROJECTIONS)(self._build_projection)

    def residualize(
        self,
        batch: Sequence[NDArray],
        adjustments: Sequence[Adjustment],
        undefined_cells: Sequence[NDArray | None] | None = None,
        is_filled: bool = False,
    ) -> list[NDArray[np.float64]]:
        """Return the residuals of each array of `batch`.

        Rows that are marked in `undefined_cells` take no part in a term's fit, and have the residual 0.
        `is_filled` says that `batch` is already the result of `fill`.
        """
        if not batch:
            return []
        if undefined_cells is not None and not is_filled:
            batch = self.fill(batch, adjustments, undefined_cells)
        residuals = self._subtract_fit(batch, adjustments)
        for position, adjustment in enumerate(adjustments):
            if adjustment.varying_slopes:
                residuals[position] = self._absorb_slopes(residuals[position], adjustment)
            if undefined_cells is not None and undefined_cells[position] is not None:
                residuals[position][undefined_cells[position]] = 0
        return residuals

    def fill(
        self, batch: Sequence[NDArray], adjustments: Sequence[Adjustment], undefined_cells: Sequence[NDArray | None]
    ) -> list[NDArray]:
        """Return `batch` with the values in `undefined_cells` that leave no residual there (Yates, 1933)."""
        filled = list(batch)
        masks = {position: mask for position, mask in enumerate(undefined_cells) if mask is not None}
        if not masks:
            return filled
        masked_adjustments = [adjustments[position] for position in masks]
        sizes = [len(mask) for mask in masks.values()]
        values = np.vstack([batch[position] for position in masks])
        rows = np.flatnonzero(np.logical_or.reduce([mask.any(axis=0) for mask in masks.values()]))
        is_undefined = np.vstack([mask[:, rows] for mask in masks.values()])
        weights = self.weights[rows]

        last_blocks = np.repeat([adjustment.last_block for adjustment in masked_adjustments], sizes)
        self.extend(Block(last_blocks.max()))
        basis_rows = np.vstack(
            [self.basis.get_block(Block(block)).values[:, rows] for block in range(len(self.slices))]
        )
        indicators = self.fixed_effects.indicators[:, rows]

        def fit_rows(cross_products: NDArray, level_sums: NDArray) -> NDArray:
            coordinates = self._to_coordinates(cross_products, level_sums)
            coefficients = self._solve_coefficients(coordinates, sizes, masked_adjustments)
            level_coefficients = self.fixed_effects.solve(level_sums - coefficients @ self._level_sums)
            return combine_terms(coefficients, basis_rows) + level_coefficients @ indicators

        def multiply(changes: NDArray) -> NDArray:
            [cross_products] = compute_cross_products([basis_rows], changes, weights)
            return is_undefined * weights * (changes - fit_rows(cross_products, (changes * weights) @ indicators.T))

        fitted = fit_rows(self._compute_cross_products(values, last_blocks), self.fixed_effects.sum_by_level(values))
        right_sides = is_undefined * weights * (fitted - values[:, rows])
        target_norms = _FILL_TOLERANCE * np.einsum("kr,kr,r->k", values, values, self.weights)
        values[:, rows] += solve_conjugate_gradients(multiply, right_sides, weights, target_norms, _MAX_FILL_STEPS)
        for position, part in zip(masks, np.split(values, np.cumsum(sizes)[:-1]), strict=True):
            filled[position] = part
        return filled

    def compute_coordinates(self, values: NDArray, block: Block) -> NDArray[np.float64]:
        """Return the coordinates of `values` in the blocks up to `block`, and 0 in any later ones."""
        self.extend(block)
        cross_products = self._compute_cross_products(values, np.full(len(values), block))
        coordinates = self._to_coordinates(cross_products, self.fixed_effects.sum_by_level(values))
        coordinates[:, self.slices[block].stop :] = 0
        return coordinates

    def compute_complements(
        self, adjustment: Adjustment, terms: Sequence[Term], coordinates: NDArray
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the residuals of the basis's `terms` and of `coordinates`, in one shorter orthonormal system.

        A term that `adjustment` already spans has the residual 0.
        """
        size, excluded, added = self.get_projection(adjustment)
        stop = self.slices[Block.PAIRS].stop

        def shorten(vectors: NDArray) -> NDArray:
            return np.hstack([vectors[:, :size] @ excluded.T, vectors[:, size:stop]])

        term_coordinates = self._get_term_coordinates(terms)
        residuals = shorten(term_coordinates)
        if len(added):
            directions = shorten(np.pad(added, ((0, 0), (0, stop - added.shape[1]))))
            residuals -= residuals @ directions.T @ directions
        is_spanned = np.vecdot(residuals, residuals) * config.MAX_VIF < np.vecdot(term_coordinates, term_coordinates)
        residuals[is_spanned] = 0
        return residuals, shorten(coordinates)

    def compute_leverage(self, points: NDArray) -> NDArray[np.float64]:
        """Return xᵀ (Xᵀ W X)⁻¹ x for each row x of `points`, which hold values of the linear terms."""
        self.extend(Block.LINEAR)
        linear = self.slices[Block.LINEAR]
        return np.square(points @ self._inverse_factor[linear, linear].T).sum(axis=1)

    def count_df(self, adjustment: Adjustment) -> float:
        """Return the effective number of terms in the adjustment's whole blocks. Collinear terms count once."""
        projection = self.get_projection(adjustment)
        df_by_coordinate = self._df_by_coordinate[: projection.size]
        return float(df_by_coordinate.sum() - (np.square(projection.excluded) @ df_by_coordinate).sum())

    def extend(self, last_block: Block) -> None:
        """Add the blocks up to `last_block` to the factorization. Earlier coordinates do not change."""
        if last_block < len(self.slices):
            return
        for block in range(len(self.slices), last_block + 1):
            self._add_block(Block(block))
        self._factor = linalg.cholesky(self._gram + np.diag(self._ridge), lower=True, check_finite=False)
        self._inverse_factor = linalg.lapack.dtrtri(self._factor, lower=True)[0]
        self._df_by_coordinate = 1 - np.square(self._inverse_factor) @ self._ridge
        self._columns = np.vstack([self.basis.get_block(Block(block)).columns for block in range(last_block + 1)])

    def _add_block(self, block: Block) -> None:
        values = self.basis.get_block(block).values
        gram = compute_gram(values, self.weights)
        parts = [compute_cross_gram(values, earlier, self.weights) for earlier in self._list_blocks(block)]
        cross_products = np.hstack([np.zeros((len(values), 0)), *parts])
        self._ridge = np.append(self._ridge, _RIDGE * gram.diagonal() + RIDGE * self.weights.mean())

        level_sums = self.fixed_effects.sum_by_level(values)
        level_coefficients = self.fixed_effects.solve(level_sums)
        gram -= level_coefficients @ level_sums.T
        cross_products -= level_coefficients @ self._level_sums.T
        self._gram = np.block([[self._gram, cross_products.T], [cross_products, gram]])
        self._level_sums = np.vstack([self._level_sums, level_sums])
        self.slices.append(slice(len(self._gram) - len(values), len(self._gram)))

    def _build_projection(self, adjustment: Adjustment) -> Projection:
        self.extend(adjustment.last_block)
        size = self.slices[adjustment.block].stop
        depends = (self._columns[:, :, np.newaxis] == np.array(adjustment.excluded_columns, np.intp)).any(axis=1)
        is_excluded = depends.all(axis=1) if adjustment.excludes_jointly else depends.any(axis=1)
        # A coefficient is the product of the coordinates with its column of the inverse factor.
        normals = self._inverse_factor[:size, np.flatnonzero(is_excluded[:size])]
        projection = Projection(size, _orthonormalize(normals), np.zeros((0, 0)))

        terms = [
            term
            for term in adjustment.terms
            if term.block > adjustment.block and not is_excluded[self.slices[term.block].start + term.position]
        ]
        if not terms:
            return projection
        coordinates = self._get_term_coordinates(terms)[:, : self.slices[adjustment.last_block].stop]
        return projection._replace(added=_orthonormalize((coordinates - projection.apply(coordinates)).T))

    def _get_term_coordinates(self, terms: Sequence[Term]) -> NDArray[np.float64]:
        return self._factor[[self.slices[term.block].start + term.position for term in terms]]

    def _list_blocks(self, last_block: int) -> list[NDArray]:
        return [self.basis.get_block(Block(block)).values for block in range(min(last_block + 1, len(self.slices)))]

    def _compute_cross_products(self, values: NDArray, last_blocks: NDArray) -> NDArray[np.float64]:
        """Return the weighted products with the basis. Each row of `values` needs only its entry of `last_blocks`."""
        cross_products = np.zeros((len(values), len(self._gram)))
        for last_block in np.unique(last_blocks) if self.slices else ():
            terms = _select_terms(last_blocks == last_block)
            products = np.hstack(compute_cross_products(self._list_blocks(last_block), values[terms], self.weights))
            cross_products[terms, : products.shape[1]] = products
        return cross_products

    def _to_coordinates(self, cross_products: NDArray, level_sums: NDArray) -> NDArray[np.float64]:
        within_levels = cross_products - self.fixed_effects.solve(level_sums) @ self._level_sums.T
        return within_levels @ self._inverse_factor.T

    def _solve_coefficients(
        self, coordinates: NDArray, sizes: Sequence[int], adjustments: Sequence[Adjustment]
    ) -> NDArray[np.float64]:
        parts = np.split(coordinates, np.cumsum(sizes)[:-1])
        projected = [
            self.get_projection(adjustment).apply(part) for part, adjustment in zip(parts, adjustments, strict=True)
        ]
        return np.vstack(projected) @ self._inverse_factor

    def _subtract_fit(self, batch: Sequence[NDArray], adjustments: Sequence[Adjustment]) -> list[NDArray[np.float64]]:
        sizes = [len(terms) for terms in batch]
        last_blocks = np.repeat([adjustment.last_block for adjustment in adjustments], sizes)
        self.extend(max(adjustment.last_block for adjustment in adjustments))
        values = np.vstack(batch, dtype=np.float64)
        level_sums = self.fixed_effects.sum_by_level(values)
        coordinates = self._to_coordinates(self._compute_cross_products(values, last_blocks), level_sums)
        coefficients = self._solve_coefficients(coordinates, sizes, adjustments)

        for last_block in np.unique(last_blocks):
            terms = _select_terms(last_blocks == last_block)
            block_coefficients = coefficients[terms, : self.slices[last_block].stop]
            values[terms] -= combine_terms(block_coefficients, *self._list_blocks(last_block))
        self.fixed_effects.subtract(values, self.fixed_effects.solve(level_sums - coefficients @ self._level_sums))
        return np.split(values, np.cumsum(sizes)[:-1])

    def _absorb_slopes(self, residuals: NDArray, adjustment: Adjustment) -> NDArray[np.float64]:
        """Alternate between the two projections, which converges to the joint one (von Neumann's algorithm)."""
        slopes = [
            FixedEffects(build_slope_indicators(self.basis, slope, self.weights), self.weights)
            for slope in adjustment.varying_slopes
        ]
        for _ in range(_ALTERNATION_COUNT):
            for slope in slopes:
                residuals = slope.absorb(residuals)
            [residuals] = self._subtract_fit([residuals], [adjustment])
        return residuals


def _select_terms(mask: NDArray[np.bool_]) -> NDArray[np.bool_] | slice:
    """Return `mask` as an index, which is a slice if it is all true, since that avoids a copy."""
    return slice(None) if mask.all() else mask


def _orthonormalize(columns: NDArray) -> NDArray[np.float64]:
    """Return orthonormal rows with the span of `columns`."""
    # The ridge bounds the condition number, so Cholesky's method is as accurate as QR, and faster.
    factor = np.linalg.cholesky(columns.T @ columns)
    return np.linalg.inv(factor) @ columns.T
