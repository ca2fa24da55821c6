"""Convert the dates and times of SPSS, Stata and SAS, which are numbers whose display format gives the unit."""

import re

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, to_epoch_days

_SECONDS_PER_DAY = 86_400
_SPSS_EPOCH = float(to_epoch_days(np.datetime64("1582-10-14")))
_EPOCH_1960 = float(to_epoch_days(np.datetime64("1960-01-01")))  # of Stata and SAS

_SPSS_DATE_PATTERN = re.compile(r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS")
_SPSS_TIME_PATTERN = re.compile(r"[DM]?TIME")
_STATA_TIME_PATTERN = re.compile(r"%-?(?:t([cCdwmqh])|d)(.*)")
_MONTHS_PER_STATA_UNIT = {"m": 1, "q": 3, "h": 6}
_SAS_WIDTH_PATTERN = re.compile(r"[0-9]*(\.[0-9]*)?$")
_SAS_DATETIME_PATTERN = re.compile(
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
)
_SAS_TIME_PATTERN = re.compile(r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)|NLTIM(E|AP)")
_SAS_DATE_PATTERN = re.compile(
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYMON|MONYY|([BE]|IS)8601DA|NLDATE[A-Z]*"
    r"|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|WEEKDAY|DAY|DOWNAME|MONTH|MONNAME|QTRR?|YEAR|JULDAY|JULIAN|NENGO|MINGUO"
    r"|[A-Z]{3}DF(D[DEN]|DWN|M[NY]|WDX|WKX)"
)


def convert_times(numbers: NDArray, display_format: str, program: str) -> ColumnData | None:
    """Return dates as days since 1970, times of day and durations as numbers of days, or None for other formats."""
    converters = {"SPSS": _convert_spss_times, "Stata": _convert_stata_times, "SAS": _convert_sas_times}
    return converters[program](numbers.astype(np.float64, copy=False), display_format)


def _convert_spss_times(numbers: NDArray, display_format: str) -> ColumnData | None:
    if _SPSS_DATE_PATTERN.match(display_format):
        return _convert_seconds(numbers, _SPSS_EPOCH)
    if _SPSS_TIME_PATTERN.match(display_format):
        return ColumnData("number", numbers / _SECONDS_PER_DAY)
    return None


def _convert_sas_times(numbers: NDArray, display_format: str) -> ColumnData | None:
    format_name = _SAS_WIDTH_PATTERN.sub("", display_format.strip().upper())
    if _SAS_DATETIME_PATTERN.fullmatch(format_name):
        return _convert_seconds(numbers, _EPOCH_1960)
    if _SAS_TIME_PATTERN.fullmatch(format_name):
        return ColumnData("number", numbers / _SECONDS_PER_DAY)
    if _SAS_DATE_PATTERN.fullmatch(format_name):
        return ColumnData("date", numbers + _EPOCH_1960)
    return None


def _convert_stata_times(numbers: NDArray, display_format: str) -> ColumnData | None:
    """Convert counts of milliseconds, days, weeks, months, quarters or half-years since 1960."""
    match = _STATA_TIME_PATTERN.fullmatch(display_format)
    if match is None:
        return None
    unit = (match[1] or "d").lower()
    detail_codes = match[2]
    shows_only_time = detail_codes and not re.search("[YyDdNn]", detail_codes)
    if unit == "c" and shows_only_time:
        return ColumnData("number", numbers / 1000 / _SECONDS_PER_DAY)
    if unit == "c":
        return _convert_seconds(numbers / 1000, _EPOCH_1960)
    if unit == "d":
        return ColumnData("date", numbers + _EPOCH_1960)
    # NumPy's epoch, 1970, is 10 years or 120 months after Stata's.
    if unit == "w":  # Every Stata year has 52 weeks.
        years = (numbers // 52 - 10).astype("datetime64[Y]")
        return ColumnData("date", to_epoch_days(years) + 7 * (numbers % 52))
    months = (numbers * _MONTHS_PER_STATA_UNIT[unit] - 120).astype("datetime64[M]")
    return ColumnData("date", to_epoch_days(months))


def _convert_seconds(seconds: NDArray, epoch: float) -> ColumnData:
    return ColumnData("date", (seconds + epoch * _SECONDS_PER_DAY) / _SECONDS_PER_DAY)
