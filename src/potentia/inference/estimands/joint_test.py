"""Several inputs at once, given all the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference.adjustment.basis import Block
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimands.absorbed_levels import compute_levels_p_value
from potentia.inference.estimands.equation import Solution, adjust_changes, adjust_terms, solve_equation
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.estimate import Estimate, pool_imputations
from potentia.inference.variance.multiple_testing import combine_p_values

_MAX_NONLINEAR_TERMS = 2


class TermSet(NamedTuple):
    """Some terms of several inputs."""

    members: Sequence[InputTerms]
    values: NDArray[np.float64]


def solve_term_sets(
    cross_fit: CrossFit, term_sets: Sequence[TermSet], scale_index: int, min_block: Block = Block.LINEAR
) -> list[Solution]:
    """Return each set's coefficients on one scale, with all its members left out of the adjustment."""
    sample = cross_fit.sample
    fit = cross_fit.fits[scale_index]

    def compute_change(term_set: TermSet) -> NDArray[np.float64]:
        no_fit = np.zeros((1, len(sample)))
        centers = {terms.index: terms.compute_center(no_fit) for terms in term_set.members}
        return fit.scale.fitted - fit.scale.transform(cross_fit.predict(centers, fit.scale.model))

    values = [term_set.values for term_set in term_sets]
    columns = [tuple(terms.index for terms in term_set.members) for term_set in term_sets]
    adjustments = cross_fit.selector.select(
        values, [cross_fit.selector.build_minimal(set_columns, min_block) for set_columns in columns]
    )
    changes = adjust_changes(fit, list(sample.map_parallel(compute_change, term_sets)), adjustments)
    return [
        solve_equation(fit.scale, terms, change)
        for terms, change in zip(adjust_terms(fit, values, adjustments), changes, strict=True)
    ]


def compute_joint_p_value(cross_fits: Sequence[CrossFit], columns: Sequence[int]) -> float:
    """Return the p-value that none of the inputs has an effect, pooled over the imputations' `cross_fits`.

    It combines the tests of their main terms, of those with a few nonlinear terms, and of any absorbed levels.
    """
    first = cross_fits[0]
    members = [first.inputs[column] for column in columns]
    has_nonlinear_terms = any(terms.nonlinear_count for terms in members)
    p_values = []
    for scale_index in range(len(first.fits))[first.test_fits]:
        for nonlinear_count in (0, _MAX_NONLINEAR_TERMS) if has_nonlinear_terms else (0,):
            if any(terms.main_count for terms in members):
                estimates = [
                    _estimate_terms(imputed_fit, members, nonlinear_count, scale_index) for imputed_fit in cross_fits
                ]
                p_values.append(combine_p_values(pool_imputations(estimates).test()))
    absorbing = [terms for terms in members if terms.index in first.basis.absorbed]
    levels_p_value = combine_p_values([compute_levels_p_value(first, terms) for terms in absorbing])
    return combine_p_values([combine_p_values(p_values), levels_p_value])


def _estimate_terms(
    cross_fit: CrossFit, members: Sequence[InputTerms], nonlinear_count: int, scale_index: int
) -> Estimate:
    counts = [terms.main_count + min(terms.nonlinear_count, nonlinear_count) for terms in members]
    values = [
        terms.evaluate(cross_fit.sample.get_observed(terms.index), count)
        for terms, count in zip(members, counts, strict=True)
    ]
    status = np.concatenate([terms.term_status[:count] for terms, count in zip(members, counts, strict=True)])
    min_block = Block.ADDITIVE if nonlinear_count else Block.LINEAR
    [solution] = solve_term_sets(cross_fit, [TermSet(members, np.vstack(values))], scale_index, min_block)
    return solution.estimate(cross_fit.fits[scale_index].scale).restrict(status)
