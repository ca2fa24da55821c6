"""The baseline cumulative hazard and the pseudo-outcomes of the survival family."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.duration.survfunc import SurvfuncRight

from potentia.data.sample import prepare_sample
from potentia.families.baseline_hazard import fit_survival_family
from potentia.families.follow_up import FollowUp
from potentia.training.survival_baseline import fit_survival_models


class SurvivalData(NamedTuple):
    x: np.ndarray
    time: np.ndarray
    event: np.ndarray


def draw_survival_data(row_count, censoring_hazard=lambda x: 0.5):
    """Draw rows with the constant hazard exp(x), so that the risk by time 1 is 1 - exp(-exp(x))."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=row_count)
    event_time = generator.exponential(np.exp(-x))
    censoring_time = generator.exponential(1 / censoring_hazard(x), row_count)
    return SurvivalData(x, np.minimum(event_time, censoring_time), event_time <= censoring_time)


def make_sample(x, time, event, **options):
    y = pd.DataFrame({"time": time, "event": event})
    sample = prepare_sample(pd.DataFrame({"x": x}), y, classify=False, family="survival", **options)
    return fit_survival_models(sample, refit_baseline=True)


@pytest.mark.parametrize("resolution", [1e-9, 0.5], ids=["continuous", "tied"])
def test_marginal_baseline_matches_kaplan_meier(resolution):
    _, time, event = draw_survival_data(3000)
    time = np.ceil(time / resolution) * resolution
    family = fit_survival_family(FollowUp(None, time, event.astype(np.int8)), np.ones(3000), np.ones(3000), horizon=1)
    times = np.array([0.2, 0.5, 0.7, 1, 2])
    kaplan_meier = SurvfuncRight(time, event)
    expected = np.append(1, kaplan_meier.surv_prob)[np.searchsorted(kaplan_meier.surv_times, times, "right")]
    assert_allclose(family.compute_survival(np.zeros((1, family.output_count)), times)[0], expected, atol=0.006)


@pytest.mark.parametrize("resolution", [1e-9, 0.5], ids=["continuous", "tied"])
def test_pseudo_outcome_without_censoring_equals_the_outcome(resolution):
    x, time, _ = draw_survival_data(400)
    time = np.ceil(time / resolution) * resolution
    sample = make_sample(x, time, np.ones(400), horizon=1)
    family = sample.target.family
    raw_prediction = np.random.default_rng(1).normal(size=(400, family.output_count))
    assert_allclose(family.compute_observed(raw_prediction, sample.y)[:, 0], time <= 1, atol=1e-12)


def test_pseudo_outcome_is_doubly_robust():
    x, time, event = draw_survival_data(60_000, censoring_hazard=lambda x: 0.7 * np.exp(0.7 * np.minimum(x, 1)))
    sample = make_sample(x, time, event, horizon=1)
    family = sample.target.family
    true_risk = np.mean(-np.expm1(-np.exp(x)))

    # Both misspecified models ignore x.
    null_prediction = np.zeros((len(x), family.output_count))
    y_with_null_censoring = np.column_stack([sample.y[:, :-1], np.ones(len(x))])

    # The correct model is x, plus the intercepts that match the number of events in each interval.
    correct_prediction = null_prediction + x[:, np.newaxis]
    observed_events, expected_events = np.sum(family.compute_event_counts(correct_prediction, sample.y), axis=1)
    correct_prediction += np.log(observed_events / expected_events)

    def estimate_risk(raw_prediction, y):
        return family.compute_observed(raw_prediction, y).mean()

    assert abs(estimate_risk(null_prediction, y_with_null_censoring) - true_risk) > 0.025
    assert estimate_risk(null_prediction, sample.y) == pytest.approx(true_risk, abs=0.008)
    assert estimate_risk(correct_prediction, y_with_null_censoring) == pytest.approx(true_risk, abs=0.008)


def test_fitted_baseline_matches_the_true_cumulative_hazard():
    family = make_sample(*draw_survival_data(20_000)).target.family
    # The hazard at x = 0 is 1, so H0(t) = t.
    assert_allclose(family.baseline_after[5:-2], family.times[5:-2], rtol=0.08)


@pytest.mark.parametrize("row_count", [12, 80, 2000])
def test_knots_contain_no_exact_time_of_a_row(row_count):
    x, time, event = draw_survival_data(row_count)
    knots = np.array(make_sample(x, time, event).target.family.times)
    assert not np.isclose(knots[:, np.newaxis], time, rtol=1e-7, atol=0).any()
    assert len(knots) <= 3 + event.sum() // 5
    assert knots[-1] >= time.max()


def test_sample_is_invariant_to_the_unit_of_time():
    x, time, event = draw_survival_data(500)
    original = make_sample(x, time, event)
    scaled = make_sample(x, 1e6 * time, event)
    assert_allclose(scaled.y, original.y, rtol=1e-6)
    assert scaled.target.family.horizon == pytest.approx(1e6 * original.target.family.horizon)


def test_frequencies_give_the_baseline_of_the_expanded_table():
    x, time, event = draw_survival_data(200)
    time = np.ceil(4 * time)
    frequencies = np.arange(200) % 3 + 5
    aggregated = make_sample(x, time, event, frequency=frequencies).target.family
    rows = np.repeat(np.arange(200), frequencies)
    expanded = make_sample(x[rows], time[rows], event[rows]).target.family
    assert_array_equal(aggregated.times, expanded.times)
    assert_allclose(aggregated.baseline_after, expanded.baseline_after, rtol=0.03)


def test_fit_survival_models_returns_a_sample_of_another_family_unchanged():
    x, time, _ = draw_survival_data(50)
    sample = prepare_sample(x[:, np.newaxis], time, classify=False)
    assert fit_survival_models(sample, refit_baseline=True) is sample
