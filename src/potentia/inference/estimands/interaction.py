"""Pairs and triples of inputs that are not additive on the link scale.

The product of some inputs' residuals is unrelated to anything that fewer of them do with the other inputs. All products
are screened by score tests, and every one that stands out is then tested as an input's own terms are.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import batched, combinations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.adjustment.basis import Block
from potentia.inference.adjustment.residualizer import Adjustment
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import has_test
from potentia.inference.estimands.curve import Shape
from potentia.inference.estimands.equation import AdjustedTerms, adjust_changes, adjust_terms, solve_equation
from potentia.inference.estimands.partial_effect import InputFit
from potentia.inference.linear_algebra import standardize_terms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.variance.multiple_testing import combine_p_values

# The leading inputs bring a nonlinear term or further levels to their pairs.
_LEADING_INPUTS = 30
_MAX_LEVEL_FACTORS = 3
# A candidate is tested if its screening p-value, after Bonferroni's correction, is below this.
_SCREENING_LEVEL = 0.25
_MAX_SCREENED_OUTCOMES = 4
_MAX_TESTED_TRIPLES = 2
_BATCH_RANGE = (4, 100)


class Factors(NamedTuple):
    """What an input brings to its products."""

    #: Adjusted and standardized: its rank and its first nonlinear term, or some levels.
    terms: NDArray[np.float64]
    #: Its value as the other inputs predict it.
    center: NDArray


class _Candidate(NamedTuple):
    columns: tuple[int, ...]
    #: For each product that is tested, the index of its factor from each column.
    products: list[tuple[int, ...]]
    product_count: int  # Of all that were screened.


@dataclass(frozen=True)
class Interaction:
    columns: tuple[int, ...]  # Two or three.
    p_value: float  # Not adjusted for the number of pairs or triples.
    #: The standard deviation of what the products add on the link scale.
    strength: float


def build_factors(fit: InputFit, adjusted: AdjustedTerms, shape: Shape, rank: int) -> Factors | None:
    """Return the factors of the input with the `rank`-th importance, or None if it takes no part in the search."""
    terms = fit.plan.terms
    is_usable = has_test(shape.estimates[-1].status.min(axis=0))
    if rank >= config.MAX_PAIRED_INPUTS or fit.plan.adoption is not None:
        return None
    if isinstance(terms, NumericTerms):
        if not is_usable[0]:
            return None
        first_nonlinear = adjusted.residuals[terms.main_count :][is_usable[terms.main_count :]][:1]
        factors = np.vstack([terms.rank_coefficients @ adjusted.residuals, first_nonlinear])
    else:
        factors = adjusted.residuals[np.flatnonzero(is_usable)[:_MAX_LEVEL_FACTORS]]
    if not len(factors):
        return None
    factors = factors if rank < _LEADING_INPUTS else factors[:1]
    return Factors(standardize_terms(factors), terms.compute_center(fit.fitted_terms))


def find_interactions(
    cross_fit: CrossFit, factors: Mapping[int, Factors], main_effect_columns: Collection[int]
) -> list[Interaction]:
    """Return those that were tested, the clearest first. A triple needs an input outside `main_effect_columns`."""
    if len(factors) < 2:
        return []
    scores = _compute_nonadditive_scores(cross_fit)
    candidates = _screen_pairs(cross_fit, factors, scores) + _screen_triples(
        cross_fit, factors, scores, main_effect_columns
    )
    tester = _InteractionTester(cross_fit, factors)
    batch_size = int(np.clip(config.BATCH_CELLS // len(cross_fit.sample) // (2 + len(scores)), *_BATCH_RANGE))
    interactions = [found for batch in batched(candidates, batch_size, strict=False) for found in tester.test(batch)]
    return sorted((found for found in interactions if not np.isnan(found.p_value)), key=lambda found: found.p_value)


class _InteractionTester:
    def __init__(self, cross_fit: CrossFit, factors: Mapping[int, Factors]) -> None:
        self._cross_fit = cross_fit
        self._factors = factors
        self._single_predictions: dict[int, NDArray] = {}

    def test(self, batch: tuple[_Candidate, ...]) -> list[Interaction]:
        cross_fit = self._cross_fit
        fit = cross_fit.fits[-1]
        products = [self._multiply_factors(candidate) for candidate in batch]
        adjustments = [cross_fit.selector.build_minimal(candidate.columns, Block.ADDITIVE, True) for candidate in batch]
        if cross_fit.choices.uses_networks:
            adjustments = cross_fit.selector.select(products, adjustments)
        changes = list(cross_fit.sample.map_parallel(self._compute_joint_change, batch))
        interactions = []
        for candidate, terms, change in zip(
            batch, adjust_terms(fit, products, adjustments), adjust_changes(fit, changes, adjustments), strict=True
        ):
            solution = solve_equation(fit.scale, terms, change)
            estimate = solution.estimate(fit.scale)
            # Bonferroni's correction counts the products that the screening passed over.
            p_value = combine_p_values(estimate.p_values) * candidate.product_count / len(candidate.products)
            variances = np.vecdot(estimate.values @ solution.gram, estimate.values) / fit.residualizer.weights.sum()
            interactions.append(Interaction(candidate.columns, np.minimum(p_value, 1), float(np.sqrt(variances.max()))))
        return interactions

    def _multiply_factors(self, candidate: _Candidate) -> NDArray[np.float64]:
        indices_by_column = zip(candidate.columns, np.transpose(candidate.products), strict=True)
        return np.prod([self._factors[column].terms[indices] for column, indices in indices_by_column], axis=0)

    def _compute_joint_change(self, candidate: _Candidate) -> NDArray[np.float64]:
        """Return what the working model adds for these inputs together, beyond what it adds for fewer of them."""
        scale = self._cross_fit.fits[-1].scale
        additive = np.zeros_like(scale.model.raw_prediction)
        for size in range(1, len(candidate.columns) + 1):
            for columns in combinations(candidate.columns, size):
                additive += (-1) ** (size + 1) * self._predict_at_centers(columns)
        return scale.fitted - scale.transform(additive)

    def _predict_at_centers(self, columns: tuple[int, ...]) -> NDArray[np.float64]:
        if len(columns) == 1 and columns[0] in self._single_predictions:
            return self._single_predictions[columns[0]]
        prediction = self._cross_fit.predict({column: self._factors[column].center for column in columns})
        if len(columns) == 1 and (len(self._single_predictions) + 1) * prediction.size <= config.BATCH_CELLS:
            self._single_predictions[columns[0]] = prediction
        return prediction


def _compute_nonadditive_scores(cross_fit: CrossFit) -> NDArray[np.float64]:
    """Return the rows' weighted scores under an additive model, for the few most informative outcomes."""
    fit = cross_fit.fits[-1]
    scale = fit.scale
    outcomes = np.argsort(-scale.information.sum(axis=1), kind="stable")[:_MAX_SCREENED_OUTCOMES]
    # Of several classes, it is the logits that may be additive, and not each class against the rest.
    index = scale.model.fit.index[scale.outcomes]
    index = index - index.mean(axis=1, keepdims=True)
    if cross_fit.is_classical:
        index = np.zeros_like(index)
    responses = (scale.residuals + scale.information * index) / scale.mean_information
    [residuals] = fit.residualizer.residualize([responses[outcomes]], [Adjustment((), Block.ADDITIVE)])
    return residuals * fit.residualizer.weights


def _compute_z_scores(cross_fit: CrossFit, left: NDArray, right: NDArray, scores: NDArray) -> NDArray[np.float64]:
    """Return the absolute score statistic of the product of each term of `left` with each of `right`."""
    rows = cross_fit.sample.draw_positions(config.MAX_SCREENING_MULTIPLICATIONS // len(left) // len(right))
    left = left[:, rows]
    right = right[:, rows]
    squared_right = np.square(right) / cross_fit.sample.design.row_frequencies[rows]
    z_scores = np.zeros((len(left), len(right)))
    for outcome_scores in scores[:, rows]:
        weighted = left * outcome_scores
        totals = np.abs(weighted @ right.T)
        variances = np.square(weighted, out=weighted) @ squared_right.T
        z_scores = np.maximum(z_scores, totals / np.sqrt(variances + TINY))
    return z_scores


def _compute_threshold(candidate_count: int) -> float:
    return float(-ndtri(_SCREENING_LEVEL / candidate_count / 2))


def _screen_pairs(cross_fit: CrossFit, factors: Mapping[int, Factors], scores: NDArray) -> list[_Candidate]:
    columns = list(factors)
    counts = [len(input_factors.terms) for input_factors in factors.values()]
    starts = np.cumsum(counts) - counts
    terms = np.vstack([input_factors.terms for input_factors in factors.values()])
    is_promising = _compute_z_scores(cross_fit, terms, terms, scores) > _compute_threshold(comb(len(columns), 2))
    is_promising_pair = np.logical_or.reduceat(np.logical_or.reduceat(is_promising, starts), starts, axis=1)
    candidates = []
    for first, second in np.argwhere(np.triu(is_promising_pair, 1)).tolist():
        block = is_promising[starts[first] :, starts[second] :][: counts[first], : counts[second]]
        products = [tuple(indices) for indices in np.argwhere(block).tolist()]
        candidates.append(_Candidate((columns[first], columns[second]), products, block.size))
    return candidates


def _screen_triples(
    cross_fit: CrossFit, factors: Mapping[int, Factors], scores: NDArray, main_effect_columns: Collection[int]
) -> list[_Candidate]:
    leading = list(factors)[: config.MAX_TRIPLED_INPUTS]
    thirds = [column for column in leading if column not in main_effect_columns]
    if len(leading) < 3 or not thirds:
        return []
    pairs = list(combinations(leading, 2))
    products = np.array([factors[first].terms[0] * factors[second].terms[0] for first, second in pairs])
    z_scores = _compute_z_scores(cross_fit, np.array([factors[column].terms[0] for column in thirds]), products, scores)
    z_by_triple = {
        tuple(sorted((third, *pair))): z_score
        for third, row in zip(thirds, z_scores, strict=True)
        for pair, z_score in zip(pairs, row, strict=True)
        if third not in pair
    }
    threshold = _compute_threshold(comb(len(factors), 3))
    best = sorted(z_by_triple, key=z_by_triple.__getitem__, reverse=True)[:_MAX_TESTED_TRIPLES]
    return [_Candidate(triple, [(0, 0, 0)], 1) for triple in best if z_by_triple[triple] > threshold]
