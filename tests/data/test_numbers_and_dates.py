"""The parsing of formatted numbers and dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from potentia.data.dates import parse_dates
from potentia.data.numbers import parse_number


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            [
                "1234.5",
                "1,234.5",
                "1.234,5",
                "1 234,5",
                "1'234.5",
                "$1,234.50",
                "1.234,50 €",
                "1,2345E3",
                "１２３４.５",
            ],
            1234.5,
        ),
        (["-12", "−12", "(12)", "12-", "-$12", "$-12", "($12.00)", "-12 %"], -12),
        (["12.-", "12,-", "CHF 12.-"], 12),
        (["1,234,567", "1.234.567", "12,34,567", "1\u202f234\u202f567"], 1234567),
        (["0,125", "0.125", ".125", "+,125"], 0.125),
        (["", "-", "1-2", "1.2.3", "12 34", "<5", "5 kg", "1_000", "(12", "10²", "nan", "1e"], np.nan),
    ],
)
def test_parse_number_ignores_decimal_mark_for_unambiguous_text(texts, expected, decimal):
    assert_equal([parse_number(text, decimal) for text in texts], [expected] * len(texts))


def test_parse_number_uses_decimal_mark_for_ambiguous_text():
    assert [parse_number(text, mark) for text in ("1,234", "1.234") for mark in ".,"] == [1234, 1.234, 1.234, 1234]


@pytest.mark.parametrize(
    ("texts", "timestamp"),
    [
        (
            ["2024-03-01", "2024/3/1", "2024年3月1日", "1/3/2024", "01.03.24", "1. 3. 2024", "2024-03", "March 2024"],
            "2024-03-01",
        ),
        (["1 March 2024", "01-Mar-24", "01MAR2024", "Mar 1, 2024", "Friday, March 1st, 2024"], "2024-03-01"),
        (
            ["2024-03-01T15:30:00+02:00", "2024-03-01 13:30", "1/3/2024 1:30 PM", "2024-03-01T13:30Z"],
            "2024-03-01 13:30",
        ),
        (["31/12/55", "12/31/55"], "1955-12-31"),
        (["2024-02-30", "13/13/2024", "1.2.10", "Marks 2024", "May", "2019-20", "12:30"], None),
    ],
)
def test_parse_dates_returns_epoch_days_or_nan(texts, timestamp):
    expected_days = pd.Timestamp(timestamp).timestamp() / 86_400 if timestamp else np.nan
    assert_allclose(parse_dates(texts, "dmy"), [expected_days] * len(texts), rtol=1e-12)


def test_parse_dates_uses_order_for_ambiguous_text():
    assert [parse_dates(["01/02/1970"], order)[0] for order in ("dmy", "mdy")] == [31, 1]
