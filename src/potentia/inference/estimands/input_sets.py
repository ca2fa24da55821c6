"""Inputs that the data cannot tell apart, because they are collinear or missing together, and their joint tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from potentia.data.design import build_membership_matrix, sum_by_label
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability
from potentia.inference.estimands.equation import Solution
from potentia.inference.estimands.joint_test import TermSet, solve_term_sets
from potentia.inference.linear_algebra import standardize_terms
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.multiple_testing import combine_p_values

_MAX_ROWS = 10_000
_MAX_PARTNERS = 3
# An input takes part in explaining another if its squared coefficients are this fraction of the largest input's.
_MIN_PARTNER_FRACTION = 0.02
_MAX_TESTED_TERMS = 12
_MIN_BATCH_SIZE = 4
_RIDGE = 1e-5

type SetKind = Literal["collinear", "missing"]


@dataclass(frozen=True)
class InputSet:
    columns: tuple[int, ...]  # The most important first.
    kind: SetKind
    p_value: float
    pattern: str  # It applies if the set is significant.


class _Edge(NamedTuple):
    first: int
    second: int
    kind: SetKind


def find_sets(cross_fit: CrossFit, rank_equivalents: Mapping[int, int]) -> list[InputSet]:
    edges = [_Edge(first, second, "collinear") for first, second in rank_equivalents.items()]
    edges += _DependenceFinder(cross_fit).iter_edges()
    if not edges:
        return []
    firsts, seconds, _ = zip(*edges, strict=True)
    column_count = len(cross_fit.sample.source.columns)
    graph = sparse.coo_array((np.ones(len(edges)), (firsts, seconds)), shape=(column_count, column_count))
    labels = connected_components(graph, directed=False)[1]
    collinear_labels = {labels[edge.first] for edge in edges if edge.kind == "collinear"}

    sets = []
    batch_size = max(config.BATCH_CELLS // len(cross_fit.sample) // _MAX_TESTED_TERMS, _MIN_BATCH_SIZE)
    for batch in batched(dict.fromkeys(labels[list(firsts)].tolist()), batch_size, strict=False):
        kinds: list[SetKind] = ["collinear" if label in collinear_labels else "missing" for label in batch]
        term_sets = [
            _build_term_set(
                cross_fit, [terms for index, terms in cross_fit.inputs.items() if labels[index] == label], kind
            )
            for label, kind in zip(batch, kinds, strict=True)
        ]
        solutions = solve_term_sets(cross_fit, term_sets, -1)
        sets += [_test_set(cross_fit, *parts) for parts in zip(term_sets, kinds, solutions, strict=True)]
    return sets


def _build_term_set(cross_fit: CrossFit, members: Sequence[InputTerms], kind: SetKind) -> TermSet:
    """The first term is the direction in which all members rise with the first, or are missing."""
    sample = cross_fit.sample
    main_terms = [terms.evaluate(sample.get_observed(terms.index), terms.main_count) for terms in members]
    leading_terms = []
    for terms, values in zip(members, main_terms, strict=True):
        if kind == "missing" and terms.missing_term is not None:
            leading_terms.append(values[terms.missing_term])
        elif kind == "collinear" and len(values):
            # The indicator of a two-valued input falls with it if the higher value is the reference.
            leading_terms.append(-values[0] if terms.column.reference and not terms.has_slope else values[0])
    standardized = standardize_terms(np.array(leading_terms or [np.zeros(len(sample))]))
    loadings = np.linalg.eigh(standardized @ standardized.T)[1][:, -1]
    direction = loadings * np.sign(loadings[0]) @ standardized
    other_terms = main_terms if kind == "collinear" else []
    return TermSet(members, np.vstack([direction, *other_terms])[:_MAX_TESTED_TERMS])


def _test_set(cross_fit: CrossFit, term_set: TermSet, kind: SetKind, solution: Solution) -> InputSet:
    estimate = solution.estimate(cross_fit.fits[-1].scale)
    pattern = "differs"
    direction_p_value = np.nan
    if solution.status[0] == Estimability.OK:
        # The first term's slope without the other terms.
        contrast = solution.gram[:1] * (solution.status == Estimability.OK) / solution.gram[0, 0]
        slope = estimate.apply_contrasts(contrast)
        direction_p_value = combine_p_values(slope.p_values)
        is_ordered = kind == "missing" or term_set.members[0].column.is_numeric
        if is_ordered and slope.values.size == 1 and direction_p_value <= config.FDR_LEVEL:
            pattern = "raises" if slope.values[0, 0] > 0 else "lowers"
    p_value = combine_p_values([direction_p_value, combine_p_values(estimate.test())])
    return InputSet(tuple(terms.index for terms in term_set.members), kind, p_value, pattern)


class _DependenceFinder:
    """Links an input's values, or its missingness, to the few other inputs that explain them."""

    def __init__(self, cross_fit: CrossFit) -> None:
        self._cross_fit = cross_fit
        sample = cross_fit.sample
        fixed_effects = sample.source.fixed_effects
        self._inputs = [terms for terms in cross_fit.model_terms.regressors if terms.index not in fixed_effects]
        self._rows = sample.draw_positions(_MAX_ROWS)
        parts = [
            terms.evaluate(sample.get_observed(terms.index)[self._rows], terms.main_count) for terms in self._inputs
        ]
        row_count = len(sample.row_indices[self._rows])
        self._terms = standardize_terms(np.vstack([np.zeros((0, row_count)), *parts]))
        self._owners = np.repeat([terms.index for terms in self._inputs], [len(part) for part in parts]).astype(np.intp)
        self._correlations = self._terms @ self._terms.T / row_count + _RIDGE * np.eye(len(self._terms))
        self._precision = np.linalg.inv(self._correlations)
        # Even unrelated terms explain their fraction of each other.
        self._unexplained_by_chance = max(1 - len(self._terms) / row_count, 1 / config.SET_VIF)

    def iter_edges(self) -> Iterator[_Edge]:
        is_varied = self._correlations.diagonal() > 1 / 2
        is_explained = is_varied & (self._precision.diagonal() * self._unexplained_by_chance > config.SET_VIF)
        absorbing = self._list_absorbing_inputs()
        for terms in self._inputs:
            positions = np.flatnonzero(self._owners == terms.index)
            missing = positions[[] if terms.missing_term is None else [terms.missing_term]]
            values = positions[:1] if terms.has_slope else np.setdiff1d(positions, missing)
            values = values[is_varied[values]]
            if is_explained[values].any():
                yield from (_Edge(terms.index, other, "collinear") for other in self._find_partners(values))
            if is_explained[missing].any():
                yield from (_Edge(terms.index, other, "missing") for other in self._find_partners(missing))
            for other, codes in absorbing.items():
                if other != terms.index and len(values) and self._is_constant_within(values, codes):
                    yield _Edge(terms.index, other, "collinear")

    def _list_absorbing_inputs(self) -> dict[int, NDArray]:
        """Return the original levels of each input that is mainly absorbed."""
        cross_fit = self._cross_fit
        return {
            index: cross_fit.sample.get_unpooled_codes(index)[self._rows]
            for index, codes in cross_fit.basis.absorbed.items()
            if index in cross_fit.inputs and (codes >= 0).mean() > config.MIN_ABSORBED_FRACTION
        }

    def _find_partners(self, positions: NDArray) -> list[int]:
        """Return the fewest inputs that explain the terms at `positions`, or all that together determine them."""
        is_other = self._owners != self._owners[positions[0]]
        coefficients = self._precision[:, positions] @ np.linalg.inv(self._precision[np.ix_(positions, positions)])
        parts = np.bincount(self._owners, np.square(coefficients).sum(axis=1) * is_other)
        partner_count = np.count_nonzero(parts > _MIN_PARTNER_FRACTION * parts.max())
        ranked = np.argsort(-parts, kind="stable")[:partner_count].tolist()
        for count in range(1, min(len(ranked), _MAX_PARTNERS) + 1):
            fraction = self._compute_unexplained_fraction(positions, np.isin(self._owners, ranked[:count]))
            if fraction * config.SET_VIF < np.sqrt(self._unexplained_by_chance):
                return ranked[:count]
        if (
            ranked
            and self._compute_unexplained_fraction(positions, is_other) * config.MAX_VIF < self._unexplained_by_chance
        ):
            return ranked
        return []

    def _compute_unexplained_fraction(self, positions: NDArray, is_predictor: NDArray) -> float:
        between = self._correlations[np.ix_(is_predictor, positions)]
        explained = between.T @ np.linalg.solve(self._correlations[np.ix_(is_predictor, is_predictor)], between)
        within = self._correlations[np.ix_(positions, positions)]
        return float(1 - np.trace(np.linalg.solve(within, explained)) / len(positions))

    def _is_constant_within(self, positions: NDArray, codes: NDArray) -> bool:
        """Return whether the levels `codes` explain nearly all the variance of the terms at `positions`."""
        counts = np.bincount(codes)
        totals = sum_by_label(build_membership_matrix(codes), self._terms[positions])
        within_squares = len(codes) - np.square(totals) @ (1 / np.maximum(counts, 1))
        df = len(codes) - np.count_nonzero(counts)
        return bool(df >= config.FEW_CLUSTERS and within_squares.mean() * config.SET_VIF < df)
