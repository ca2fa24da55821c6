"""Parsing of dates such as 2024-03-01, 1/3/2024, 01.03.24, 1 March 2024 and Mar 1, 2024, with an optional time."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import to_epoch_days
from potentia.data.notation import VOTE_EITHER, VOTE_FIRST, VOTE_NEITHER, VOTE_SECOND

#: The end of the 100 years to which two-digit years are mapped. It is fixed, so results do not depend on today's date.
DEFAULT_LAST_YEAR = 2039
# Two digits that map to this year or a later one are as likely to be a birth year in the 1900s.
_FIRST_AMBIGUOUS_YEAR = 2028

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
# The keys are the full names and their abbreviations to three or four letters.
_MONTH_BY_NAME = {name[:length]: month for month, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, None)}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH_NAME = r"(?P<month_name>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_OPTIONAL_TIME = (
    r"(?:(?:,? +|T|:)(?P<hour>\d\d?):(?P<minute_second>\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<meridiem>[ap]m)?"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)


def _compile_date_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern + _OPTIONAL_TIME, re.IGNORECASE | re.ASCII)


# The only pattern whose order of day and month is ambiguous. It excludes 1.2.10, which is more likely a version.
_NUMERIC_YEAR_LAST = _compile_date_pattern(
    rf"(?!\d\.\d\d?\.\d\d$)(?P<first>\d\d?)(?P<separator>[-/]|\. ?)(?P<second>\d\d?)(?P=separator){_YEAR}"
)
_DATE_PATTERNS = (
    _compile_date_pattern(r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?"),
    _NUMERIC_YEAR_LAST,
    _compile_date_pattern(rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH_NAME}[-/, ]*{_YEAR}"),
    _compile_date_pattern(rf"{_WEEKDAY}{_MONTH_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}"),
    _compile_date_pattern(rf"{_MONTH_NAME}[-/ ](?P<year>\d{{4}})"),
    _compile_date_pattern(r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)"),
)
_SEASON = re.compile(r"[0-9]{2}([0-9]{2})-([0-9]{2})")
# The layout of a text is the text with each digit replaced by 0.
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_ISO_LAYOUT = re.compile(r"0000-00-00(?:[ T]00:00(?::00(?:\.0+)?)?(?:Z|[-+]00:00)?)?")


def match_date(text: str) -> dict[str, str] | None:
    """Return the named groups of the first date pattern that matches `text`, or None if it is not a date."""
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            if "month_name" in parts and parts["month_name"].lower() not in _MONTH_BY_NAME:
                return None
            return parts
    return None


def parse_dates(texts: Sequence[str], order: str, last_year: int = DEFAULT_LAST_YEAR) -> NDArray:
    """Return days since 1970 in UTC, or NaN. `order` is "dmy" or "mdy", and applies to dates such as 01/02/2024."""
    iso_texts: Sequence[str | None] = texts
    if not is_iso_format(texts):
        iso_texts = [_convert_to_iso(text, order, last_year) for text in texts]
    timestamps = pd.to_datetime(np.array(iso_texts, object), cache=False, format="ISO8601", utc=True, errors="coerce")
    return to_epoch_days(timestamps)


def vote_date_order(texts: Sequence[str]) -> NDArray:
    """Return each text's vote between `DATE_ORDERS`: FIRST if the day precedes the month, and SECOND if it follows."""
    if is_iso_format(texts):
        return np.full(len(texts), VOTE_NEITHER)
    return np.array([_get_order_vote(text) for text in texts], np.intp)


def parse_short_year(text: str) -> int:
    """Return the year, up to `DEFAULT_LAST_YEAR`, of a date with a two-digit year, or 0 for any other text."""
    parts = match_date(text)
    if parts is None or len(parts["year"]) != 2:
        return 0
    return _expand_year(int(parts["year"]), DEFAULT_LAST_YEAR)


def find_ambiguous_years(years: NDArray) -> NDArray:
    """Return the values of `years`, which come from `parse_short_year`, whose century is ambiguous."""
    years = np.unique(years)
    if years[-1] >= _FIRST_AMBIGUOUS_YEAR:
        return years[years >= _FIRST_AMBIGUOUS_YEAR]
    # The years 22 and 45 are closer as 1922 and 1945 than as 2022 and 1945. The widest gap should be the last.
    gaps = np.diff(years, append=years[0] + 100)
    if gaps[-1] == gaps.max():
        return years[:0]
    return years[gaps.argmax() + 1 :]


def is_season(text: str) -> bool:
    """Return whether `text` names two consecutive years, as 2000-01 and 2019-20 do."""
    match = _SEASON.fullmatch(text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def is_iso_format(texts: Sequence[str]) -> bool:
    """Return whether all texts have the same ISO 8601 layout, which pandas parses directly."""
    if not texts:
        return False
    layout = texts[0].translate(_DIGITS_TO_ZERO)
    if not _ISO_LAYOUT.fullmatch(layout):
        return False
    # One comparison of joined strings is fast even for millions of texts.
    return "|".join(texts).translate(_DIGITS_TO_ZERO) == "|".join([layout] * len(texts))


def _get_order_vote(text: str) -> int:
    match = _NUMERIC_YEAR_LAST.fullmatch(text)
    if match is None:
        return VOTE_NEITHER
    first = int(match["first"])
    second = int(match["second"])
    if first == second or min(first, second) > 12:
        return VOTE_NEITHER
    if first > 12:
        return VOTE_FIRST
    if second > 12:
        return VOTE_SECOND
    return VOTE_EITHER


def _expand_year(short_year: int, last_year: int) -> int:
    return last_year - (last_year - short_year) % 100


def _convert_to_iso(text: str, order: str, last_year: int) -> str | None:
    """Return a date as ISO 8601 text with a time zone, or None if `text` is not a date."""
    parts = match_date(text)
    if parts is None:
        return None
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year = _expand_year(year, last_year)

    if "first" in parts:
        day = int(parts["first"])
        month = int(parts["second"])
        if month > 12 or (order == "mdy" and day <= 12):
            day, month = month, day
    else:
        day = int(parts.get("day", 1))
        month = _MONTH_BY_NAME[parts["month_name"].lower()] if "month_name" in parts else int(parts["month"])

    hour = int(parts["hour"] or 0)
    if parts["meridiem"]:
        hour %= 12
        if parts["meridiem"].lower() == "pm":
            hour += 12
    # pandas would give a text without a zone the zone of the preceding text.
    zone = parts["zone"] if parts["zone"].startswith(("+", "-")) else "Z"
    return f"{year:04}-{month:02}-{day:02}T{hour:02}:{parts['minute_second'] or '00'}{zone}"
