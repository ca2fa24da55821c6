"""Type inference for a column of text: numbers, dates or levels. All work is per distinct label, not per row.

`parse_text_column` decides the kind of a column, and `convert_text_column` converts one whose kind is known. A kind is
inferred only if nearly all cells agree with it. If either choice would lose many cells, InputError is raised.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data import dates, numbers
from potentia.data.column_data import BOOLEAN_LABELS, ColumnData, RowDescriber
from potentia.data.labels import (
    DIGIT_BY_BOOLEAN_TEXT,
    MISSING_TOKENS,
    clean_labels,
    clean_text,
    is_non_response,
    merge_spellings,
)
from potentia.data.notation import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    VOTE_EITHER,
    Notation,
    is_negligible_count,
    resolve_format,
)
from potentia.data.signs import check_trailing_minus, find_bottom_codes
from potentia.data.units import find_time_format_outliers, infer_unit
from potentia.diagnostics.phrases import describe_row_position, format_count, quote_text
from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.errors import InputError

# A sample of this size avoids parsing a million names to find that they are not numbers.
_MAX_SAMPLED_LABELS = 200
# A rating scale with this many distinct numbers loses nothing as levels.
_MAX_SCALE_POINTS = 10
# The same holds for this many if they average `MIN_SHARED_ROWS` rows each.
_MAX_POPULATED_SCALE_POINTS = 30
# A column with more distinct words than this may hold alphanumeric codes.
_MAX_DISTINCT_WORDS = 10

ValueKind = Literal["number", "date"]


@dataclass(frozen=True)
class ParsedColumn:
    """A column's values, with what its text or its file declared about them."""

    data: ColumnData
    diagnostics: tuple[Diagnostic, ...] = ()
    notation: str = ""  # The decimal mark or the date order, if any value depends on it.
    unit: str = ""
    codes: tuple[tuple[str, str], ...] = ()  # See `Column.codes`.
    is_ordered: bool = False  # Whether the file declares an order for the levels.
    missing_ranges: tuple[tuple[float, float], ...] = ()  # See `Column.missing_ranges`.


def parse_text_column(
    name: str,
    data: ColumnData,
    notation: Notation,
    describe_row: RowDescriber = describe_row_position,
    *,
    is_from_file: bool = False,
) -> ParsedColumn:
    """Infer whether a column of text holds numbers, dates or levels, and convert it.

    A file has no other way to write a missing value or a boolean than as text, so with `is_from_file`, NA and the like
    are missing, and true and false are booleans. A frame has types for both, so there such text is a level.
    """
    if not is_from_file:
        return _parse_values_or_levels(name, data, notation, describe_row)
    masked = mask_missing_tokens(data)
    column = _parse_values_or_levels(name, masked.data, notation, describe_row)
    return replace(column, data=_convert_booleans(column.data), diagnostics=masked.diagnostics + column.diagnostics)


def convert_text_column(
    name: str, data: ColumnData, kind: ValueKind, notation: Notation, describe_row: RowDescriber = describe_row_position
) -> ParsedColumn:
    """Convert text that is known to hold values of `kind`. Qualifiers are stripped, and other text is missing."""
    data = clean_labels(data)
    if kind == "date":
        return _convert_dates(name, data, _parse_labels(data.labels, kind, notation), notation, describe_row)

    if all(label.casefold() in DIGIT_BY_BOOLEAN_TEXT or is_non_response(label) for label in data.labels):
        data = data.relabel([DIGIT_BY_BOOLEAN_TEXT.get(label.casefold(), label) for label in data.labels])
    parsed = _parse_labels(data.labels, kind, notation)
    is_qualified = _find_qualified_numbers(data, np.isnan(parsed))
    if not is_qualified.any():
        return _convert_numbers(name, data, parsed, notation, describe_row)

    is_bottom_code = find_bottom_codes(name, data, parsed, describe_row)
    is_qualified |= is_bottom_code
    warning = make_warning(
        "marks_dropped",
        cells=int(data.count_labels()[is_qualified].sum()),
        first=describe_row(data.find_first_row(is_qualified)),
    )
    labels = [label[:-1] if has_minus else label for label, has_minus in zip(data.labels, is_bottom_code, strict=True)]
    data = data.relabel([numbers.strip_qualifier(label) for label in labels])
    column = _convert_numbers(name, data, _parse_labels(data.labels, kind, notation), notation, describe_row)
    return replace(column, diagnostics=(warning, *column.diagnostics))


def guess_value_kind(texts: Sequence[str]) -> ValueKind | None:
    """Return the kind that at least a third of an evenly spaced sample of `texts` has, or None."""
    stride = 1 + len(texts) // _MAX_SAMPLED_LABELS
    sample = [text for text in map(clean_text, texts[::stride]) if not is_non_response(text)]
    min_count = max(1, len(sample) // 3)
    if sum(dates.match_date(text) is not None for text in sample) >= min_count:
        return "date"
    values = numbers.parse_numbers([numbers.strip_qualifier(text) for text in sample], ".")
    if np.count_nonzero(~np.isnan(values)) >= min_count:
        return "number"
    return None


def mask_missing_tokens(data: ColumnData) -> ParsedColumn:
    """Mark the labels that are in `MISSING_TOKENS` as missing, with a diagnostic if there are any."""
    tokens = MISSING_TOKENS.intersection(data.labels)
    other_labels = (label for label in data.labels if label not in tokens)
    # Among codes of two capital letters, NA is Namibia or North America.
    if len(data.labels) > len(tokens) + 2 and all(len(label) == 2 and label.isupper() for label in other_labels):
        tokens -= {"NA"}
    if not tokens:
        return ParsedColumn(data)
    masked = data.relabel([None if label in tokens else label for label in data.labels])
    masked_count = int(np.count_nonzero(masked.is_missing() & ~data.is_missing()))
    return ParsedColumn(masked, (make_note("no_answers", cells=masked_count, texts=tuple(sorted(tokens))),))


def _parse_values_or_levels(
    name: str, data: ColumnData, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    data = clean_labels(data)
    kind = guess_value_kind(data.labels) or guess_value_kind(_list_frequent_labels(data))
    if kind == "number" and _has_digit_codes(name, data, describe_row):
        return ParsedColumn(data, (make_note("read_as_codes"),))
    if (kind == "date" and _has_seasons(data)) or (kind == "number" and _has_answer_lists(data)):
        return ParsedColumn(data)
    if kind:
        # Whether a label parses does not depend on its format, which is therefore resolved only on conversion.
        parsed = _parse_labels(data.labels, kind, notation)
        if _should_convert(name, data, kind, ~np.isnan(parsed), describe_row):
            convert = _convert_numbers if kind == "number" else _convert_dates
            return convert(name, data, parsed, notation, describe_row)
    data, changed_count = merge_spellings(data)
    if changed_count:
        return ParsedColumn(data, (make_note("merged_spellings", cells=changed_count),))
    return ParsedColumn(data)


def _list_frequent_labels(data: ColumnData) -> list[str]:
    counts = data.count_labels()
    return [data.labels[index] for index in np.flatnonzero(counts > counts.sum() / _MAX_SAMPLED_LABELS)]


def _parse_labels(labels: tuple[str, ...], kind: ValueKind, notation: Notation) -> NDArray:
    """Return each label's value or NaN, assuming a decimal point and the day before the month."""
    if kind == "number":
        return numbers.parse_numbers(labels, ".")
    return dates.parse_dates(labels, "dmy", notation.last_year or dates.DEFAULT_LAST_YEAR)


def _has_digit_codes(name: str, data: ColumnData, describe_row: RowDescriber) -> bool:
    """Return whether a column of integers has more cells such as 007 than a typing error explains."""
    counts = data.count_labels()
    is_code = np.array([numbers.is_digit_code(label) for label in data.labels])
    code_count = counts[is_code].sum()
    if not code_count:
        return False
    is_fraction = np.array(["." in label[1:] or "," in label for label in data.labels])
    fraction_count = counts[is_fraction].sum()
    if not is_negligible_count(fraction_count, counts.sum() - fraction_count):
        return False
    if code_count > 2 or not is_negligible_count(code_count, counts.sum() - code_count):
        return True
    # One cell is a typing error and three are a pattern. Two are rejected, so that no single cell changes the kind.
    if code_count == 2:
        raise InputError(
            f"Column {quote_text(name)} has {data.describe_first_cell(is_code, describe_row)}, and one more such "
            "cell. Pass --categorical if it holds codes, or --numeric if it holds numbers (in Python, "
            "categorical_features, or numeric= of read_table)."
        )
    return False


def _has_seasons(data: ColumnData) -> bool:
    """Return whether most rows have a label such as 2019-20, and at least two labels do."""
    if len(data.labels) > _MAX_SAMPLED_LABELS:
        return False
    counts = data.count_labels()
    season_counts = counts[np.array([dates.is_season(label) for label in data.labels])]
    return len(season_counts) > 1 and 2 * season_counts.sum() > counts.sum()


def _has_answer_lists(data: ColumnData) -> bool:
    """Return whether more than a few rows have a label such as 1,3,4."""
    counts = data.count_labels()
    list_count = counts[np.array([numbers.is_long_list(label) for label in data.labels])].sum()
    return not is_negligible_count(list_count, counts.sum() - list_count)


def _find_qualified_numbers(data: ColumnData, is_candidate: NDArray) -> NDArray:
    """Return a mask of the candidate labels that are bounds or flagged numbers."""
    candidates = (data.labels[index] for index in np.flatnonzero(is_candidate))
    is_qualified = np.zeros(len(is_candidate), bool)
    is_qualified[is_candidate] = [numbers.strip_qualifier(label) != label for label in candidates]
    return is_qualified


def _should_convert(
    name: str, data: ColumnData, kind: ValueKind, is_value: NDArray, describe_row: RowDescriber
) -> bool:
    """Return True for values with a few unparseable cells, and False for levels. Raise InputError for anything else.

    `is_value` marks the labels that parse as `kind`. A *word* is any other label that is not a non-response.
    """
    counts = data.count_labels()
    value_count = counts[is_value].sum()
    if not value_count:
        return False
    is_word = ~is_value
    is_word[is_word] = [not is_non_response(data.labels[index]) for index in np.flatnonzero(is_word)]
    word_count = counts[is_word].sum()
    is_qualified = _find_qualified_numbers(data, is_word & (kind == "number"))
    has_qualifiers = is_qualified.any()

    point_count = np.count_nonzero(is_value)
    is_populated = point_count <= min(_MAX_POPULATED_SCALE_POINTS, value_count / limits.MIN_SHARED_ROWS)
    is_scale = point_count <= _MAX_SCALE_POINTS or (is_populated and not has_qualifiers)
    # On a rating scale, a word that several rows share is one of the answers, however small its fraction.
    has_word_answer = is_scale and counts[is_word].max(initial=0) >= limits.MIN_SHARED_ROWS
    if is_negligible_count(word_count, value_count) and not has_word_answer:
        if not has_qualifiers:
            return True
    elif is_scale or _has_alphanumeric_codes(counts, is_word & ~is_qualified):
        return False

    if has_qualifiers:
        first_cell = data.describe_first_cell(is_qualified, describe_row)
        numeric_effect = "takes a bound or a flagged number at its number, and other text as missing"
    else:
        first_cell = data.describe_first_cell(is_word, describe_row)
        numeric_effect = f"reads the {kind}s, and takes other text as missing"
    raise InputError(
        f"Column {quote_text(name)} holds {kind}s, but has {first_cell} ({format_count(int(word_count), 'cell')} with "
        f"no plain {kind}). Correct those cells, or pass an option: --numeric {numeric_effect}, and --categorical "
        "reads levels (in Python, numeric= of read_table, or categorical_features)."
    )


def _has_alphanumeric_codes(counts: NDArray, is_word: NDArray) -> bool:
    """Return whether the labels are codes of which only some are all digits, as tickets and diagnoses are."""
    return bool(np.count_nonzero(is_word) > _MAX_DISTINCT_WORDS and counts[is_word].sum() > counts.sum() / 10)


def _convert_booleans(data: ColumnData) -> ColumnData:
    """Return a column whose labels are true and false, in any case, as booleans, and any other column unchanged."""
    if not 1 <= len(data.labels) <= 2:
        return data
    labels = [label.casefold() for label in data.labels]
    if not set(labels) <= {"true", "false"}:
        return data
    return ColumnData("category", data.map_labels([int(label == "true") for label in labels], -1), BOOLEAN_LABELS)


def _convert_numbers(
    name: str, data: ColumnData, parsed: NDArray, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    """Resolve the decimal mark and the unit. `parsed` comes from `_parse_labels`, and is modified in place."""
    diagnostics = []
    votes = numbers.vote_decimal_mark(data.labels, notation.has_lists)
    decimal, is_invalid = resolve_format(
        name, data, votes, DECIMAL_MARKS, notation.decimal, notation.default_decimal, describe_row
    )
    ambiguous_labels = [data.labels[index] for index in np.flatnonzero(votes == VOTE_EITHER)]
    parsed[votes == VOTE_EITHER] = numbers.parse_numbers(ambiguous_labels, decimal)
    thousands_labels = [label for label in ambiguous_labels if decimal not in label]
    if thousands_labels:
        diagnostics.append(make_note("read_as_thousands", mark="," if "," in thousands_labels[0] else "."))

    check_trailing_minus(name, data, parsed, describe_row)
    is_invalid |= find_time_format_outliers(data, parsed)
    parsed[is_invalid] = np.nan

    unit = infer_unit(name, data, parsed, describe_row)
    if unit in numbers.TIME_UNITS:
        diagnostics.append(make_note("times_as_days"))
    elif unit:
        diagnostics.append(make_note("unit_dropped", unit=unit))
    diagnostics += _report_unparsed_labels(data, "number", np.isnan(parsed), describe_row)
    return ParsedColumn(ColumnData("number", data.map_labels(parsed, np.nan)), tuple(diagnostics), decimal, unit)


def _convert_dates(
    name: str, data: ColumnData, parsed: NDArray, notation: Notation, describe_row: RowDescriber
) -> ParsedColumn:
    """Resolve the date order and the century. `parsed` comes from `_parse_labels`, and is modified in place."""
    diagnostics = []
    votes = dates.vote_date_order(data.labels)
    order, is_invalid = resolve_format(
        name, data, votes, DATE_ORDERS, notation.date_order, notation.default_date_order, describe_row
    )
    if np.any(votes == VOTE_EITHER):
        if order == "mdy":
            parsed = dates.parse_dates(data.labels, order, notation.last_year or dates.DEFAULT_LAST_YEAR)
        diagnostics.append(make_note("date_order", order=order))
    diagnostics += _check_century(name, data, parsed, notation.last_year, describe_row)
    parsed[is_invalid] = np.nan
    diagnostics += _report_unparsed_labels(data, "date", np.isnan(parsed), describe_row)
    return ParsedColumn(ColumnData("date", data.map_labels(parsed, np.nan)), tuple(diagnostics), order)


def _check_century(
    name: str, data: ColumnData, parsed: NDArray, last_year: int | None, describe_row: RowDescriber
) -> list[Diagnostic]:
    """Return the diagnostic on two-digit years. Raise InputError if their century is ambiguous without `last_year`."""
    if dates.is_iso_format(data.labels):
        return []
    years = np.array([dates.parse_short_year(label) for label in data.labels], int)
    years[np.isnan(parsed)] = 0
    if not years.any():
        return []
    is_ambiguous = np.isin(years, dates.find_ambiguous_years(years[years > 0]))
    if last_year is None and is_ambiguous.any():
        raise InputError(
            f"Column {quote_text(name)} has {data.describe_first_cell(is_ambiguous, describe_row)}, whose century is "
            "ambiguous. Pass the last year that two digits may stand for in --last-year (in Python, last_year= of "
            "read_table). For dates in the past, that is the year in which the data were collected."
        )
    return [make_note("short_years", last=last_year or dates.DEFAULT_LAST_YEAR)]


def _report_unparsed_labels(
    data: ColumnData, kind: ValueKind, is_unparsed: NDArray, describe_row: RowDescriber
) -> list[Diagnostic]:
    """Return diagnostics on the labels that became missing.

    Non-responses are quoted. Any other text could identify a person, so only its first row is reported.
    """
    counts = data.count_labels()
    non_response_indices = []
    is_invalid = np.zeros(len(counts), bool)
    for index in np.flatnonzero(is_unparsed & (counts > 0)):
        label = data.labels[index]
        if not is_non_response(label):
            is_invalid[index] = True
        elif label not in MISSING_TOKENS:
            non_response_indices.append(index)

    diagnostics = []
    if non_response_indices:
        texts = tuple(sorted(data.labels[index] for index in non_response_indices))
        diagnostics.append(make_note("no_answers", cells=int(counts[non_response_indices].sum()), texts=texts))
    if is_invalid.any():
        first_row = describe_row(data.find_first_row(is_invalid))
        diagnostics.append(make_warning("stray_cells", cells=int(counts[is_invalid].sum()), form=kind, first=first_row))
    return diagnostics
