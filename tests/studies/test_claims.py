"""The intervals and verdicts of claims."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from potentia.studies.claims import Claim, tabulate_claims


def make_claim(values, side="above", control=0.0, **fields):
    return Claim("", "", "", pd.Series(values, dtype=float), side, {"control": control}, **fields)


def test_compute_interval_matches_the_paired_t_test():
    values, control = np.random.default_rng(0).normal(size=(2, 8))
    interval = make_claim(values, control=pd.Series(control)).compute_interval("control")
    assert_allclose(interval, stats.ttest_rel(values, control).confidence_interval())


def test_compute_interval_applies_the_correction_for_shared_rows():
    values = np.random.default_rng(0).normal(size=8)
    # With 8 seeds, a test ratio of 3/8 multiplies the variance by 4.
    corrected = make_claim(values, test_ratio=3 / 8).compute_interval("control")
    uncorrected = make_claim(values).compute_interval("control")
    assert np.ptp(corrected) == pytest.approx(2 * np.ptp(uncorrected))


@pytest.mark.parametrize(
    ("values", "side", "expected"),
    [
        ([4, 5, 6], "above", "held"),
        ([4, 5, 6], "below", "did not hold"),
        ([-4, -5, -6], "below", "held"),
        ([-1, 5, 6], "above", "unclear"),
        ([0, 0, 0], "above", "did not hold"),
        ([np.nan, np.nan, 1], "above", "not testable"),
    ],
)
def test_verdict_follows_the_interval(values, side, expected):
    assert make_claim(values, side).verdict == expected


@pytest.mark.parametrize(("published_gain", "expected"), [(4.9, "unclear"), (5, "did not hold")])
def test_verdict_is_negative_if_the_interval_excludes_half_the_published_gain(published_gain, expected):
    # The interval is -2.48 to 2.48.
    assert make_claim([-1, 0, 1], published_gain=published_gain).verdict == expected


def test_tabulate_claims_reports_the_least_favourable_control():
    values = pd.Series([4.0, 5, 6])
    claim = Claim("Peaks", "", "", values, "above", {"threshold": 2, "plain training": values + 1})
    row = tabulate_claims([claim]).iloc[0]
    assert claim.compute_verdict("threshold") == "held"
    assert row[["claim", "verdict", "control"]].tolist() == ["Peaks", "did not hold", "plain training"]
    assert row[["ours", "control_value", "difference", "plain"]].tolist() == [5, 6, -1, 6]
