"""Select what the outcome and each input are adjusted for. A term enters only if it explains one of the two."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, stdtrit

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.adjustment.basis import Basis, Block, Term
from potentia.inference.adjustment.residualizer import Adjustment, Residualizer
from potentia.inference.adjustment.varying_slopes import VaryingSlope, explains_terms
from potentia.inference.glm.solver import GlmFit
from potentia.inference.linear_algebra import center_terms, compute_cross_products
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.leverage import HatMatrix

# Forward selection considers the candidates that are best by themselves.
_SHORTLIST_SIZE = 40
_MAX_SELECTED_TERMS = 20
_PROBE_COUNT = 12


def select_outcome_terms(basis: Basis, fit: GlmFit, hat_matrix: HatMatrix) -> list[Term]:
    """Return the candidate terms that explain the scores of `fit`, by robust score tests."""
    sample = basis.sample
    candidates = basis.list_candidates()
    if not candidates:
        return []
    weights = fit.evaluation.working_weights
    scores = fit.evaluation.weights * fit.evaluation.scores
    rough_scores = []
    for block in (Block.ADDITIVE, Block.PAIRS):
        terms = basis.get_block(block).values
        squares = np.einsum("kr,kr,r->k", terms, terms, (weights / weights.max()).astype(np.float32))
        [products] = compute_cross_products([terms], fit.evaluation.scores, fit.evaluation.weights)
        rough_scores.append(np.square(products).max(axis=0) / np.where(squares > 0, squares, np.inf))
    shortlist = [candidates[index] for index in np.argsort(-np.concatenate(rough_scores))[:_SHORTLIST_SIZE]]

    values = basis.get_values(shortlist)
    total_squares = np.square(values) @ weights
    residuals = hat_matrix.residualize(fit.fixed_effects.absorb(values))
    is_new = (np.square(residuals) @ weights) * config.MAX_VIF > total_squares
    # Each index's working response, scaled so that its error variance under the model is as for the mean weights.
    information = fit.evaluation.information
    responses = scores / np.sqrt(weights) / np.sqrt(information.mean(axis=1, keepdims=True) / information.mean())
    vectors = residuals * np.sqrt(weights) * is_new[:, np.newaxis]

    residual_df = _count_residual_df(sample, len(fit.centered_terms) + fit.fixed_effects.level_count)
    response_squares = np.vecdot(responses, responses)
    # The sandwich variance of each score over its model-based variance. Ratios below 1 are not trusted.
    inflation = np.ones(len(shortlist))
    for response, square in zip(responses, response_squares, strict=True):
        sandwich = sample.design.estimate_variance(vectors * hat_matrix.adjust(response))
        inflation = np.maximum(inflation, sandwich / (np.vecdot(vectors, vectors) * square / residual_df + TINY))
    level = config.OUTCOME_SELECTION_LEVEL / len(candidates) / len(responses)
    selected = _select_forward(vectors, responses, response_squares, residual_df, inflation, level)
    return [shortlist[index] for index in selected]


class AdjustmentSelector:
    """Selects adjustments for batches of terms.

    Every adjustment has the `outcome_terms`. Whole blocks are considered only if `allows_blocks`.
    """

    def __init__(
        self,
        residualizer: Residualizer,
        outcome_terms: Sequence[Term],
        outcome_slopes: Sequence[VaryingSlope],
        allows_blocks: bool,
    ) -> None:
        self._residualizer = residualizer
        self._sample = residualizer.basis.sample
        self._outcome_terms = tuple(outcome_terms)
        self._outcome_slopes = outcome_slopes
        self._allows_blocks = allows_blocks
        self._candidates = residualizer.basis.list_candidates()
        self._candidate_columns = np.vstack(
            [residualizer.basis.get_block(block).columns for block in (Block.ADDITIVE, Block.PAIRS)]
        )

    def build_minimal(self, columns: tuple[int, ...], block: Block = Block.LINEAR, jointly: bool = False) -> Adjustment:
        """Return the least that the terms of `columns` are adjusted for."""
        return Adjustment(columns, block, self._outcome_terms, excludes_jointly=jointly)

    def select(
        self,
        batch: Sequence[NDArray],
        minimal_adjustments: Sequence[Adjustment],
        undefined_cells: Sequence[NDArray | None] | None = None,
    ) -> list[Adjustment]:
        """Extend each minimal adjustment by whatever explains its array of `batch`."""
        if not batch:
            return []
        residualizer = self._residualizer
        if undefined_cells is not None:
            # Zeros in the undefined cells would call for needless products.
            batch = residualizer.fill(batch, minimal_adjustments, undefined_cells)
        last_block = Block.SMOOTH if self._allows_blocks else Block.PAIRS
        values = np.vstack(batch)
        boundaries = np.cumsum([len(terms) for terms in batch])[:-1]
        coordinates = np.split(residualizer.compute_coordinates(values, last_block), boundaries)
        squares = np.split(residualizer.fixed_effects.compute_within_squares(values), boundaries)
        design_effects = [self._estimate_design_effect(terms) for terms in batch]

        adjustments = list(minimal_adjustments)
        for position, adjustment in enumerate(adjustments):
            evidence = coordinates[position], squares[position], design_effects[position]
            for block in range(adjustment.block + 1, last_block + 1) if self._allows_blocks else ():
                adjustment = self._test_block(adjustment, Block(block), *evidence)
            if adjustment.block < Block.PAIRS and minimal_adjustments[position].block == Block.LINEAR:
                adjustment = self._add_single_terms(adjustment, *evidence)
            adjustments[position] = adjustment

        # The last block is the most expensive, so it is tested only after the one before it was taken.
        positions = [position for position, adjustment in enumerate(adjustments) if adjustment.block == Block.SMOOTH]
        if positions:
            values = np.vstack([batch[position] for position in positions])
            boundaries = np.cumsum([len(batch[position]) for position in positions])[:-1]
            coordinates = np.split(residualizer.compute_coordinates(values, Block.MORE_SMOOTH), boundaries)
            for position, term_coordinates in zip(positions, coordinates, strict=True):
                evidence = term_coordinates, squares[position], design_effects[position]
                adjustments[position] = self._test_block(adjustments[position], Block.MORE_SMOOTH, *evidence)
        return self._add_varying_slopes(batch, adjustments)

    def _test_block(
        self, adjustment: Adjustment, block: Block, coordinates: NDArray, squares: NDArray, design_effect: float
    ) -> Adjustment:
        """Return the adjustment up to `block` if an F-test says that it explains more of any term."""
        residualizer = self._residualizer
        extended = replace(adjustment, block=block)
        extended_df = residualizer.count_df(extended)
        added_df = extended_df - residualizer.count_df(adjustment)
        residual_df = _count_residual_df(self._sample, extended_df + residualizer.fixed_effects.level_count)
        # Terms that are sized for the rows would tell apart the clusters of an input that varies mainly between them.
        is_affordable = extended_df * design_effect <= config.MAX_TERMS_PER_ROW * self._sample.effective_row_count
        if added_df < 1 / 2 or not is_affordable or not len(squares):
            return adjustment
        ratios = self._compute_residual_squares(adjustment, coordinates, squares)
        ratios /= self._compute_residual_squares(extended, coordinates, squares)
        f_statistic = max(ratios.max() - 1, 0) * residual_df / added_df
        is_significant = fdtrc(added_df, residual_df, f_statistic) * len(squares) < config.BLOCK_SELECTION_LEVEL
        return extended if is_significant else adjustment

    def _add_single_terms(
        self, adjustment: Adjustment, coordinates: NDArray, squares: NDArray, design_effect: float
    ) -> Adjustment:
        residualizer = self._residualizer
        is_eligible = ~np.isin(self._candidate_columns, adjustment.excluded_columns).any(axis=1)
        candidates = [
            term
            for term, eligible in zip(self._candidates, is_eligible.tolist(), strict=True)
            if eligible and term.block > adjustment.block and term not in adjustment.terms
        ]
        if not candidates or not len(squares):
            return adjustment
        projection = residualizer.get_projection(adjustment)
        vectors, targets = residualizer.compute_complements(adjustment, candidates, coordinates)
        fitted_df = residualizer.count_df(adjustment) + len(projection.added) + residualizer.fixed_effects.level_count
        selected = _select_forward(
            vectors,
            targets,
            self._compute_residual_squares(adjustment, coordinates, squares),
            _count_residual_df(self._sample, fitted_df),
            np.full(len(candidates), design_effect),
            config.INPUT_SELECTION_LEVEL / len(candidates) / len(squares),
        )
        return replace(adjustment, terms=(*adjustment.terms, *(candidates[index] for index in selected)))

    def _add_varying_slopes(self, batch: Sequence[NDArray], adjustments: list[Adjustment]) -> list[Adjustment]:
        if not self._outcome_slopes:
            return adjustments
        residualizer = self._residualizer
        result = []
        for adjustment, residuals in zip(adjustments, residualizer.residualize(batch, adjustments), strict=True):
            slopes = tuple(
                slope
                for slope in self._outcome_slopes
                if not set(slope) & set(adjustment.excluded_columns)
                and explains_terms(residualizer.basis, slope, residuals, residualizer.weights)
            )
            result.append(replace(adjustment, varying_slopes=slopes))
        return result

    def _compute_residual_squares(self, adjustment: Adjustment, coordinates: NDArray, squares: NDArray) -> NDArray:
        fitted = self._residualizer.get_projection(adjustment).apply(coordinates)
        # Selection stops at a term that is already collinear.
        return np.maximum(squares - np.vecdot(fitted, fitted), squares / config.MAX_VIF**2 + TINY)

    def _estimate_design_effect(self, terms: NDArray) -> float:
        """Return how many rows of the first term are worth one independent row (Kish, 1965).

        It is that of the term's mean or of its typical product with a candidate, since fixed effects hide the first.
        """
        design = self._sample.design
        if design.groups is None or not len(terms):
            return 1.0
        weights = self._residualizer.weights
        [residuals] = center_terms(self._residualizer.fixed_effects.absorb(terms[:1]), weights)
        scores = self._probes * (weights * residuals)
        totals = design.sum_by_cluster(center_terms(scores, design.row_frequencies))
        ratios = np.vecdot(totals, totals) / (np.vecdot(scores, scores / design.row_frequencies) + TINY)
        return float(max(ratios[0], np.median(ratios), 1))

    @cached_property
    def _probes(self) -> NDArray[np.float64]:
        """A constant, and some candidate terms without their fixed effects."""
        residualizer = self._residualizer
        candidates = self._candidates[:: len(self._candidates) // _PROBE_COUNT + 1]
        values = residualizer.fixed_effects.absorb(residualizer.basis.get_values(candidates))
        return np.vstack([np.ones(len(self._sample)), center_terms(values, residualizer.weights)])


def _count_residual_df(sample: InferenceSample, fitted_df: float) -> float:
    fraction = 1 - fitted_df / sample.design.observation_count
    return max(sample.effective_row_count * fraction, 1.0)


def _select_forward(
    vectors: NDArray, targets: NDArray, target_squares: NDArray, residual_df: float, inflation: NDArray, level: float
) -> list[int]:
    """Return the indices of `vectors` that forward F-tests at `level` select for any of `targets`.

    Both are residuals in any orthonormal coordinates. `target_squares` are the targets' whole sums of squares, and
    `inflation` divides each vector's F statistic.
    """
    indices = np.arange(len(vectors))
    min_squares = np.vecdot(vectors, vectors) / config.MAX_VIF + TINY
    min_target_squares = target_squares / config.MAX_VIF**2 + TINY
    selected: list[int] = []
    while len(selected) < _MAX_SELECTED_TERMS and residual_df > config.MIN_CLUSTERS:
        residual_df -= 1
        squares = np.vecdot(vectors, vectors)
        products = targets @ vectors.T
        gains = np.square(products) / np.where(squares > min_squares, squares, np.inf)
        remainders = np.maximum(target_squares[:, np.newaxis] - gains, min_target_squares[:, np.newaxis])
        f_statistics = (gains / remainders).max(axis=0) * residual_df / inflation
        best = int(f_statistics.argmax())
        if not f_statistics[best] > stdtrit(residual_df / inflation[best], level / 2) ** 2:
            break
        selected.append(int(indices[best]))

        direction = vectors[best] / np.sqrt(squares[best])
        target_squares = remainders[:, best]
        shortlist = np.argsort(-f_statistics)[:_SHORTLIST_SIZE]
        indices = indices[shortlist]
        inflation = inflation[shortlist]
        min_squares = min_squares[shortlist]
        vectors = vectors[shortlist] - np.outer(vectors[shortlist] @ direction, direction)
    return selected
