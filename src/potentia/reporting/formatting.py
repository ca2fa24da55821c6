"""Formatting of numbers and user-supplied names for display."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from numbers import Real

import pandas as pd

MINUS = "−"
NO_VALUE = "–"

# Numbers beyond either limit are written in scientific notation.
_MAX_FIXED_DECIMALS = 7
_MIN_SCIENTIFIC_MAGNITUDE = 1e10

# Control characters move a terminal's cursor, direction overrides reorder the text around them,
# and lone surrogates cannot be written to a file.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with each control character replaced by its Python escape sequence."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def format_number(value: float, *, signed: bool = False, decimals: int | None = None) -> str:
    """Format `value` with `decimals` decimals, or by default with three significant digits.

    With `signed`, a positive value gets a plus sign. A value that rounds to zero never has a sign.
    """
    if math.isnan(value):
        return NO_VALUE
    if math.isinf(value):
        return "∞" if value > 0 else f"{MINUS}∞"
    if decimals is None:
        decimals = choose_decimals(value)

    magnitude = abs(value)
    if magnitude == 0 and decimals > _MAX_FIXED_DECIMALS:
        return "0"
    if magnitude >= _MIN_SCIENTIFIC_MAGNITUDE or decimals > _MAX_FIXED_DECIMALS:
        text = f"{magnitude:.2e}".replace("-", MINUS)
    else:
        text = f"{magnitude:,.{decimals}f}"

    rounds_to_zero = not text.strip("0.")
    if rounds_to_zero:
        return text
    if value < 0:
        return MINUS + text
    return f"+{text}" if signed else text


def choose_decimals(magnitude: float, digits: int = 3) -> int:
    """Return the number of decimals that shows `digits` significant digits of `magnitude`."""
    if magnitude == 0 or not math.isfinite(magnitude):
        return 0
    exponent = math.floor(math.log10(abs(magnitude)))
    return max(0, digits - 1 - exponent)


def choose_weight_decimals(max_magnitude: float) -> int:
    """Return the decimals for a column of weights: two significant digits of the largest, or three from 1 up."""
    return choose_decimals(max_magnitude, digits=2 if max_magnitude < 1 else 3)


def format_p_value(p_value: float) -> str:
    """Format a p-value so that rounding never moves it across 0.05."""
    if math.isnan(p_value):
        return NO_VALUE
    if p_value < 0.001:
        return "<0.001"
    if 0.05 < p_value < 0.0505:
        return ">0.05"  # It would round to 0.050, which looks significant.
    if p_value < 0.1:
        return f"{p_value:.3f}"  # With two decimals, 0.046 and 0.054 would both be 0.05.
    return f"{p_value:.2f}"


def format_value(value: object) -> str:
    """Format an input's value: a level, a date or a number.

    A number below 10,000 has four significant digits and no thousands separator, because it may be a year.
    """
    if pd.isna(value):
        return "missing"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if isinstance(value, bool) or not isinstance(value, Real):
        return escape_control_characters(value)
    number = float(value)
    if abs(number) >= 9_999.5:
        return format_number(number, decimals=0)
    return f"{number:.4g}".replace("-", MINUS)


def format_interval_name(level: float) -> str:
    """Return the name of an interval with confidence `level`, such as "95% CI"."""
    return f"{100 * level:g}% CI"


def capitalize_first(text: str) -> str:
    """Capitalize the first character. Unlike `str.capitalize`, leave the others unchanged."""
    return text[:1].upper() + text[1:]


def join_names(names: Iterable[str], max_count: int = 6) -> str:
    """Join names as "a, b and c", or as "a, b and 7 more" if there are more than `max_count`."""
    items = list(names)
    if len(items) > max_count:
        omitted_count = len(items) - max_count + 1
        items = [*items[: max_count - 1], f"{omitted_count:,} more"]
    leading_items = ", ".join(items[:-1])
    return join_nonempty(" and ", [leading_items, *items[-1:]])


def join_nonempty(separator: str, parts: Iterable[str]) -> str:
    """Join the `parts` that are not empty strings."""
    return separator.join(part for part in parts if part)
