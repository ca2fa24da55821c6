"""Adjusted survival curves: for a few values of an input, the survival of rows that are otherwise alike.

At each time, the rows' doubly robust pseudo-outcomes go through the equation of the default effects. The curves differ
by those effects, and their mean over the input's values is the whole sample's curve. With competing events, they are
curves of the cumulative incidence.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from potentia.families import Survival
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, has_interval
from potentia.inference.estimands.equation import AdjustedTerms
from potentia.inference.estimands.partial_effect import InputFit
from potentia.inference.linear_algebra import find_independent_terms
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.covariance import CovarianceEstimator
from potentia.inference.variance.estimate import Estimate
from potentia.inference.variance.influence import Influence

# The most important inputs get curves: this many with a slope, and this many with levels.
_MAX_NUMERIC_INPUTS = 3
_MAX_CATEGORICAL_INPUTS = 5
_MAX_TIMES = 12
_MAX_ROUND_INTERVALS = 5  # Journals give the numbers at risk at round times.
# The curves end where a smaller fraction of the rows is still followed.
_MIN_FOLLOWED_FRACTION = 0.05


@dataclass(frozen=True)
class SurvivalCurves:
    column: int
    labels: NDArray[np.object_]
    times: NDArray[np.float64]
    #: The risk of the event, with one term per label. It has one outcome per time, but none before the first event.
    risks: Estimate
    #: The observations at risk, of shape (n_labels, n_times). NaN if they are few, and for points on a slope.
    at_risk_counts: NDArray[np.float64]


class SurvivalCurveEstimator:
    """Collects `curves` from inputs that come in descending order of importance. Other families get none."""

    def __init__(self, cross_fit: CrossFit) -> None:
        self._cross_fit = cross_fit
        self._sample = cross_fit.sample
        self._family = cast(Survival, cross_fit.sample.family)
        self._remaining_counts = {True: _MAX_NUMERIC_INPUTS, False: _MAX_CATEGORICAL_INPUTS}
        self.curves: list[SurvivalCurves] = []

    def add(self, fit: InputFit, adjusted: AdjustedTerms) -> None:
        """Add an input's curves, given all its `adjusted` terms on the response scale."""
        terms = fit.plan.terms
        if not self._family.is_censored or not self._remaining_counts[terms.has_slope] or fit.plan.adoption:
            return
        status = fit.effects.reported[0].status[0]
        if status[0] != Estimability.OK or Estimability.COLLINEAR in status or not has_interval(status).any():
            return
        points, point_terms = terms.choose_points(self._sample)
        if len(points.values) > 1:
            self._remaining_counts[terms.has_slope] -= 1
            risks = self._estimate_risks(fit, adjusted, point_terms)
            at_risk_counts = self._count_at_risk(terms, points.values)
            self.curves.append(SurvivalCurves(terms.index, points.labels, self._times, risks, at_risk_counts))

    def _count_at_risk(self, terms: InputTerms, values: NDArray) -> NDArray[np.float64]:
        counts = np.full((len(values), len(self._times)), np.nan)
        if terms.has_slope:
            return counts
        all_rows = self._sample.expand_to_all_rows()
        follow_up = all_rows.source.follow_up
        assert follow_up is not None
        codes = terms.assign_codes(all_rows.get_observed(terms.index))
        for index, time in enumerate(self._times):
            frequencies = all_rows.design.row_frequencies * follow_up.find_at_risk(time)
            counts[:, index] = np.bincount(codes, frequencies, terms.code_count)[terms.assign_codes(values)]
        counts[(counts > 0) & (counts < config.MIN_ROWS)] = np.nan
        return counts

    def _estimate_risks(self, fit: InputFit, adjusted: AdjustedTerms, point_terms: NDArray) -> Estimate:
        cross_fit = self._cross_fit
        sample = self._sample
        terms = fit.plan.terms
        fractions = sample.weights / sample.weights.sum()
        baseline = np.zeros_like(self._outcomes)
        if not cross_fit.is_conditional:  # The predictions of a stratified model depend on the rest of each set.
            for values, probability in terms.build_replacements(fit.fitted_terms, fit.main_terms[0].residuals):
                baseline += probability * self._compute_risks(cross_fit.predict({terms.index: values}))
        [differences] = cross_fit.fits[0].residualizer.residualize([self._outcomes - baseline], [fit.plan.adjustment])

        gram = (adjusted.residuals * fractions) @ adjusted.residuals.T
        is_independent = find_independent_terms(gram * sample.weights.sum(), adjusted.total_squares)
        residuals = adjusted.residuals[is_independent]
        loadings = np.linalg.solve(gram[np.ix_(is_independent, is_independent)], residuals * fractions)
        slopes = differences @ loadings.T
        errors = differences - slopes @ residuals
        fitted = self._compute_risks(cross_fit.model.raw_prediction)
        status = np.zeros(len(errors), np.intp)
        hat_matrix = cross_fit.response_scale.model.hat_matrix
        covariance = CovarianceEstimator(sample, hat_matrix, errors, fitted * (1 - fitted), status)

        # What the other inputs explain is also only a sample's mean.
        explained = self._outcomes - errors - slopes @ terms.evaluate(sample.get_observed(terms.index))[is_independent]
        spread = fractions * (explained - (explained @ fractions)[:, np.newaxis])
        point_terms = point_terms[:, is_independent]
        point_loadings = (fractions + point_terms @ loadings)[np.newaxis]
        contributions = point_loadings * covariance.residuals[:, np.newaxis] + spread[:, np.newaxis]
        risks = (self._outcomes @ fractions)[:, np.newaxis] + slopes @ point_terms.T
        return covariance.estimate(Influence(risks, contributions, point_loadings))

    def _compute_risks(self, raw_prediction: NDArray) -> NDArray[np.float64]:
        return self._family.compute_incidence(raw_prediction, self._estimated_times).T

    @cached_property
    def _outcomes(self) -> NDArray[np.float64]:
        raw_prediction = self._cross_fit.model.raw_prediction
        return self._family.compute_pseudo_outcomes(raw_prediction, self._sample.y, self._estimated_times).T

    @cached_property
    def _estimated_times(self) -> NDArray[np.float64]:
        """Those of `_times` at which the risk is above 0."""
        grid = self._family.grid
        return self._times[grid.interpolate_baselines(grid.locate_times(self._times))[0] > 0]

    @cached_property
    def _times(self) -> NDArray[np.float64]:
        """The horizon, some of the family's knots that are spread evenly over the events, and a few round times."""
        family = self._family
        source = self._sample.source
        assert source.follow_up is not None
        frequencies = source.design.row_frequencies
        min_count = max(_MIN_FOLLOWED_FRACTION * frequencies.sum(), config.MIN_ROWS)
        knots = np.array(family.times)
        has_events = np.diff(family.baseline_after, prepend=0) > 0
        previous_knots = np.append(0, knots[:-1])
        exit_counts = np.bincount(np.searchsorted(previous_knots, source.follow_up.exit), frequencies, len(knots) + 1)
        followed_counts = frequencies.sum() - np.cumsum(exit_counts)[:-1]
        times = knots[has_events & (followed_counts >= min_count)]
        times = np.union1d(times[:: -(len(times) // _MAX_TIMES + 1)], [family.horizon])
        # With delayed entry, the curves stay flat until a knot that may be far from 0.
        last_flat_knot = knots[max(int(has_events.argmax()) - 1, 0)]
        return np.union1d(times, [last_flat_knot, *_list_round_times(times[-1])])


def _list_round_times(last_time: float) -> list[float]:
    """Return the multiples, from 0 to `last_time`, of the smallest round step that gives few enough intervals."""
    exponent = int(np.floor(np.log10(last_time / _MAX_ROUND_INTERVALS)))
    step = next(step for step in (1, 2, 5, 10) if last_time <= _MAX_ROUND_INTERVALS * step * 10.0**exponent)
    # Decimal text gives 0.3, where 3 * 0.1 would not.
    times = [float(f"{multiple * step}e{exponent}") for multiple in range(_MAX_ROUND_INTERVALS + 1)]
    return [time for time in times if time <= last_time]
