import math

import numpy as np
import pytest

from potentia.reporting.tables.estimates import Estimate, EstimateFormatter, compute_axis_limits


def make_estimate(value, std_error):
    p_value = math.erfc(abs(value) / std_error / math.sqrt(2))
    return Estimate(value, std_error, value - 1.96 * std_error, value + 1.96 * std_error, p_value)


def parse_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def test_formatter_shares_decimals_unless_precision_differs_widely():
    estimates = [
        make_estimate(12.34, 1.5),
        make_estimate(-3.21, 0.9),
        make_estimate(0.00123, 0.0002),
        make_estimate(45678.9, 2000),
    ]
    formatter = EstimateFormatter.from_estimates(estimates)
    assert [formatter.format_with_interval(estimate) for estimate in estimates] == [
        "+12.3 (+9.4 to +15.3)",
        "−3.2 (−5.0 to −1.4)",
        "+0.0012 (+0.0008 to +0.0016)",
        "+45,679 (+41,759 to +49,599)",
    ]


@pytest.mark.parametrize("is_ratio", [False, True])
def test_formatter_never_rounds_significant_effect_to_null(is_ratio):
    generator = np.random.default_rng(0)
    std_errors = 10 ** generator.uniform(-5, -1, 300) if is_ratio else 10 ** generator.uniform(-12, 8, 300)
    estimates = [
        make_estimate(std_error * generator.uniform(2, 30) * generator.choice([-1, 1]), std_error)
        for std_error in std_errors
    ]
    if is_ratio:
        estimates = [
            Estimate(math.exp(estimate.value), estimate.std_error, math.exp(estimate.low), math.exp(estimate.high))
            for estimate in estimates
        ]
    formatter = EstimateFormatter.from_estimates(estimates, is_ratio=is_ratio)
    for estimate in estimates:
        low, high = map(parse_number, formatter.format_interval(estimate).split(" to "))
        assert low < high
        assert parse_number(formatter.format_value(estimate)) != (1 if is_ratio else 0)
        assert abs(parse_number(formatter.format_value(estimate)) - estimate.value) <= estimate.margin_of_error / 2
        assert parse_number(formatter.format_std_error(estimate)) == pytest.approx(estimate.std_error, rel=0.17)


def test_formatter_keeps_significant_digits_without_interval():
    formatter = EstimateFormatter.from_estimates([make_estimate(5000, 1000)])
    assert formatter.format_value(Estimate(0.0123)) == "+0.012"
    assert formatter.format_interval(Estimate(0.0123)) == "–"


def test_axis_limits_ignore_imprecise_levels():
    slopes = [[make_estimate(2, 0.3)], [make_estimate(-1, 0.4)]]
    levels = [make_estimate(0.5, 0.5), make_estimate(80, 60), make_estimate(-300, 140), Estimate(900), Estimate()]
    low, high = compute_axis_limits([*slopes, levels])
    assert -3 < low < -1.78
    assert 2.58 < high < 4


def test_axis_limits_include_large_significant_effect():
    assert compute_axis_limits([[make_estimate(1, 0.1)], [make_estimate(0, 0.1), make_estimate(50, 5)]])[1] > 59


def test_axis_limits_without_estimates_are_finite():
    assert compute_axis_limits([[Estimate()], []]) == (-1, 1)
