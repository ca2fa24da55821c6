import math

import pytest

from potentia.reporting.formatting import escape_control_characters, format_number, format_p_value, join_names


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (0.012345, {}, "0.0123"),
        (-1234567.8, {}, "−1,234,568"),
        (2.5, {"signed": True}, "+2.50"),
        (0.0, {"signed": True}, "0"),
        (3.14159, {"decimals": 1}, "3.1"),
        (-1.5e-12, {}, "−1.50e−12"),
        (4e20, {}, "4.00e+20"),
        (math.nan, {}, "–"),
        (-math.inf, {}, "−∞"),
    ],
)
def test_format_number_returns_expected_text(value, options, expected):
    assert format_number(value, **options) == expected


def test_format_p_value_distinguishes_values_near_threshold():
    assert [format_p_value(p) for p in (0.0004, 0.046, 0.054, 0.5, math.nan)] == [
        "<0.001",
        "0.046",
        "0.054",
        "0.50",
        "–",
    ]
    assert [format_p_value(p) for p in (0.0496, 0.05, 0.0502, 0.0506)] == ["0.050", "0.050", ">0.05", "0.051"]


def test_escape_control_characters_keeps_letters():
    assert escape_control_characters("é年\x1b[2J\n\u202e\x9b\ud800") == r"é年\x1b[2J\n\u202e\x9b\ud800"


def test_join_names_truncates_long_list():
    assert [join_names("abcde"[:count], 3) for count in (1, 2, 3, 5)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b and 3 more",
    ]
