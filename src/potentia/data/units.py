"""The unit of a numeric column that was written as text: a percent or currency symbol, or a time format."""

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, RowDescriber
from potentia.data.notation import is_negligible_count
from potentia.data.numbers import TIME_UNITS, extract_unit
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError


def find_time_format_outliers(data: ColumnData, parsed: NDArray) -> NDArray:
    """Return a mask of the labels that are a few times among plain numbers, or a few plain numbers among times.

    `parsed` has one value per label. Zero is valid in both formats.
    """
    counts = data.count_labels()
    has_colon = np.array([":" in label for label in data.labels], bool)
    is_nonzero = np.abs(parsed) > 0
    is_minority, is_majority = sorted(
        [is_nonzero & has_colon, is_nonzero & ~has_colon], key=lambda label_mask: counts[label_mask].sum()
    )
    return is_minority & is_negligible_count(counts[is_minority].sum(), counts[is_majority].sum())


def infer_unit(name: str, data: ColumnData, parsed: NDArray, describe_row: RowDescriber) -> str:
    """Return the unit of the column's numbers, or "" if most have none. Raise InputError if it mixes units."""
    label_units = np.array([extract_unit(label) for label in data.labels], object)
    label_units[np.isnan(parsed)] = ""
    units = sorted(set(label_units.tolist()) - {""})
    if not units:
        return ""

    has_unit = label_units != ""
    is_plain = ~has_unit & (np.abs(parsed) > 0)
    plain_magnitudes = np.abs(parsed[is_plain])
    # Plain numbers count as a separate unit where they are probably on another scale.
    if units == ["%"] and np.any(plain_magnitudes < 1) and not np.any(plain_magnitudes > 1):
        units.append("plain fractions")
    if units[0] in TIME_UNITS and is_plain.any():
        units.append("plain numbers")

    counts = data.count_labels()
    if len(units) > 1:
        label_units[is_plain] = units[-1]
        rarest_unit = min(units, key=lambda unit: counts[label_units == unit].sum())
        row = data.find_first_row(label_units == rarest_unit)
        raise InputError(
            f"Column {quote_text(name)} mixes units: {format_list(units)}, as in {describe_row(row)}. "
            "Convert its values to one unit, or read it as levels with --categorical."
        )
    if counts[has_unit].sum() < counts[is_plain].sum():
        return ""
    return units[0]


def check_unit_change(name: str, training_unit: str, training_magnitude: float, unit: str, magnitude: float) -> None:
    """Raise InputError if new values, whose `unit` differs from `training_unit`, may be on another scale.

    Each magnitude is the largest absolute value. Where one side has no unit, the magnitudes decide.
    """
    if unit and training_unit:
        is_incompatible = not (unit in TIME_UNITS and training_unit in TIME_UNITS)
    elif training_unit == "%":
        is_incompatible = 0 < 100 * magnitude <= 2 * training_magnitude
    elif training_unit in TIME_UNITS:
        is_incompatible = magnitude > 2 * max(training_magnitude, 1)
    else:
        is_incompatible = unit == "%" and training_magnitude <= max(2, magnitude / 10)
    if not is_incompatible:
        return
    message = (
        f"The values of column {quote_text(name)} were {_describe_unit(training_unit)} in training, but are "
        f"{_describe_unit(unit)} here, so their scale is ambiguous. Write them as in training."
    )
    if "%" in (unit, training_unit):
        message += " A spreadsheet stores 10% as 0.1."
    raise InputError(message)


def _describe_unit(unit: str) -> str:
    return f"written with {quote_text(unit)}" if unit else "plain numbers"
