"""Parsing of formatted numbers: 1,234.5 and 1.234,5, percent and currency symbols, and times as days."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.data.notation import VOTE_EITHER, VOTE_FIRST, VOTE_LIST, VOTE_NEITHER, VOTE_SECOND

#: The units of times. They are distinct, because 59:30 beside 1:02:10 is not a number of hours.
TIME_UNITS = ("h:mm", "h:mm:ss")

_UNIT = r"%|(?:US|[RAC])?\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr\.?|zł"
_FORMATTED_NUMBER = re.compile(
    rf"(?P<parenthesis>\()?(?P<sign>[-+−–])?\s*(?P<prefix_unit>{_UNIT})?\s*(?P<inner_minus>[-−–])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ \u00a0\u202f\u2009]*[0-9])?[.,]?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"\s*(?P<suffix_unit>{_UNIT})?(?(parenthesis)\)|-?)"
)
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)
_DIGIT_CODE = re.compile(r"0[0-9]+|[0-9]{17,}")
_TWO_ITEM_LIST = re.compile(r"[1-9][0-9]?,[1-9][0-9]?")
_LONG_LIST = re.compile(r"[0-9]{1,2}(?:,[0-9]{1,2}){2,}")
_TIME = re.compile(
    r"(?P<sign>-)?(?:(?P<days>[0-9]+) days?,? )?(?P<hours>[0-9]{1,4}):(?P<minutes>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?:\s?(?P<meridiem>[ap])\.?m\.?)?",
    re.IGNORECASE,
)
# A qualifier is a bound, as in <2 and 80+, or a flag, as in 61.2 p and 7*. The multipliers k, M and B are not flags.
_QUALIFIED_NUMBER = re.compile(
    r"(?i:[<>≤≥]=?|~|(?:und|ov)er|(?:less|more) than)?\s*(?P<number>[-−$€£]?[0-9.][0-9.,]*%?)"
    r"(?:\s*(?:[+*†‡]+|\([A-Za-z]{1,3}\)|(?:or|and) [a-z]{4,5})|\s+[A-Za-z]{1,3}|(?![kKmMbB])[A-Za-z]{1,2})?"
)
_BOUND_QUALIFIER = re.compile(r"[<>≤≥]|\+$|under|over|less|more", re.IGNORECASE)
# Japanese and Chinese keyboards type full-width characters.
_FULL_WIDTH_TO_ASCII = {code_point + 0xFEE0: code_point for code_point in range(0x21, 0x7F)}
_NON_DIGIT = re.compile(r"[^0-9]")


def _compile_digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return a pattern whose two groups are the integer part, with its separators, and the fractional part."""
    separator = rf"[{thousands}'’ \u00a0\u202f\u2009]"
    # Groups of two digits before the last group are the Indian lakh and crore.
    grouped_digits = rf"[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{2}})*|(?:{separator}[0-9]{{3}})*){separator}[0-9]{{3}}"
    return re.compile(rf"({grouped_digits}|[0-9]*)(?:[{decimal}]([0-9]*))?")


_DIGITS_BY_DECIMAL_MARK = {".": _compile_digits_pattern(".", ","), ",": _compile_digits_pattern(",", ".")}


def parse_number(text: str, decimal: str) -> float:
    """Return the number in `text`, or NaN. `decimal` applies only to ambiguous texts such as 1,234."""
    if decimal == "." and _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    match = _match_number(text)
    if not match:
        return float(text) if _INFINITY.fullmatch(text) else _parse_time(text)
    parts = _DIGITS_BY_DECIMAL_MARK[decimal].fullmatch(match["digits"])
    if not parts:
        other_decimal = "," if decimal == "." else "."
        parts = _DIGITS_BY_DECIMAL_MARK[other_decimal].fullmatch(match["digits"])
    if not parts:
        return np.nan
    integer_part = _NON_DIGIT.sub("", parts[1])
    magnitude = float(f"{integer_part}.{parts[2] or 0}{match['exponent'] or ''}")
    if match["parenthesis"] or match["inner_minus"] or has_trailing_minus(text) or match["sign"] not in (None, "+"):
        return -magnitude
    return magnitude


def parse_numbers(texts: Sequence[str], decimal: str) -> NDArray:
    """Return `parse_number` of each text."""
    return np.array([parse_number(text, decimal) for text in texts], np.float64)


def vote_decimal_mark(texts: Sequence[str], has_lists: bool = False) -> NDArray:
    """Return each text's vote between `DECIMAL_MARKS`: FIRST for a point, and SECOND for a comma."""
    votes = np.array([_get_decimal_vote(text, has_lists) for text in texts], np.intp)
    # Among values with a decimal point, 1,2 is another fraction and not a list.
    if np.count_nonzero(votes == VOTE_FIRST) >= np.count_nonzero(votes == VOTE_LIST):
        votes[votes == VOTE_LIST] = VOTE_SECOND
    return votes


def extract_unit(text: str) -> str:
    """Return the percent or currency symbol of a number, one of `TIME_UNITS` for a time, or ""."""
    if ":" in text and (time := _TIME.fullmatch(text)):
        return "h:mm:ss" if time["seconds"] else "h:mm"
    if text[0].isdigit() and text[-1].isdigit():
        return ""
    match = _match_number(text)
    if not match:
        return ""
    return match["prefix_unit"] or match["suffix_unit"] or ""


def strip_qualifier(text: str) -> str:
    """Return the number in a bound such as <2 or in a flagged number such as 7*, and any other text unchanged."""
    match = _QUALIFIED_NUMBER.fullmatch(text)
    if match and np.isnan(parse_number(text, ".")) and not np.isnan(parse_number(match["number"], ".")):
        return match["number"]
    return text


def has_trailing_minus(text: str) -> bool:
    """Return whether `text` is a number such as 12-. In the prices 12.- and 12,- the dash stands for zero cents."""
    if not text.endswith(("-", "－")):
        return False
    match = _match_number(text)
    return match is not None and match["digits"][-1].isdigit()


def is_bound(text: str) -> bool:
    """Return whether `text` is a number with an inequality, such as 80+, <2 or "5 or more"."""
    return _BOUND_QUALIFIER.search(text) is not None and strip_qualifier(text) != text


def is_digit_code(text: str) -> bool:
    """Return whether `text` has a leading zero, as 007 has, or more digits than a float holds."""
    return _DIGIT_CODE.fullmatch(text) is not None


def is_long_list(text: str) -> bool:
    """Return whether `text` lists three or more answers to a survey question, as 1,3,4 does."""
    return _LONG_LIST.fullmatch(text) is not None


def _match_number(text: str) -> re.Match[str] | None:
    if not text.isascii():
        text = text.translate(_FULL_WIDTH_TO_ASCII)
    return _FORMATTED_NUMBER.fullmatch(text)


def _get_decimal_vote(text: str, has_lists: bool) -> int:
    if "." not in text and "," not in text:
        return VOTE_NEITHER
    match = _match_number(text)
    if not match:
        return VOTE_NEITHER
    if has_lists and _TWO_ITEM_LIST.fullmatch(text):
        return VOTE_LIST
    allows_point = _DIGITS_BY_DECIMAL_MARK["."].fullmatch(match["digits"])
    allows_comma = _DIGITS_BY_DECIMAL_MARK[","].fullmatch(match["digits"])
    if allows_point:
        return VOTE_EITHER if allows_comma else VOTE_FIRST
    return VOTE_SECOND if allows_comma else VOTE_NEITHER


def _parse_time(text: str) -> float:
    """Return a time of day or a duration in days, as spreadsheets store it, or NaN."""
    match = _TIME.fullmatch(text)
    if not match:
        return np.nan
    hours = int(match["hours"])
    if match["meridiem"]:
        hours %= 12
        if match["meridiem"].lower() == "p":
            hours += 12
    seconds = 3600 * hours + 60 * int(match["minutes"]) + float(match["seconds"] or 0)
    days = int(match["days"] or 0) + seconds / 86_400
    return -days if match["sign"] else days
