"""Messages about columns. Where a message is listed beside its column, it receives no column name."""

from collections.abc import Sequence

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, prefix_with_column, quote_text
from potentia.limits import MIN_SHARED_ROWS

_EXCLUSION_REASONS = {
    "empty": "it has no values",
    "nearly empty": "too few rows have a value",
    "constant": "every row has the same value",
    "nearly constant": f"its other values have under {MIN_SHARED_ROWS} rows, whose outcomes an effect would reveal",
    "key": "its whole numbers differ from row to row, as those of a key do",
}


@register_message("set_aside")
def format_excluded_column(*, reason: str) -> str:
    return f"Excluded: {_EXCLUSION_REASONS[reason]}."


@register_message("only_rare_levels")
def format_identifier_column(*, levels: int, rows: int) -> str:
    return f"Excluded: it has {levels:,} different values in {rows:,} rows, like an identifier."


@register_message("taken_for_key")
def format_row_key_column(*columns: str) -> str:
    return prefix_with_column(
        columns,
        "excluded, since its whole numbers count the rows as a key does. If it is a measurement, name it in "
        "--numeric (in Python, convert it to floats).",
    )


@register_message("missing_numbers")
def format_missing_numbers(*, cells: int) -> str:
    return f"{format_count(cells, 'missing cell')} kept, and marked as missing."


@register_message("missing_level")
def format_missing_level(*, cells: int, level: str) -> str:
    return f"{format_count(cells, 'missing cell')} kept as the level {quote_text(level)}."


@register_message("pooled_levels")
def format_pooled_levels(*, levels: int, least: int, rows: int, level: str) -> str:
    return (
        f"{format_count(levels, 'level')} with under {least} rows ({format_count(rows, 'row')} in all) "
        f"pooled as {quote_text(level)}."
    )


@register_message("merged_spellings")
def format_merged_spellings(*columns: str, cells: int) -> str:
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} joined a level that differs only in capitals or spaces."
    )


@register_message("read_as_codes")
def format_numbers_read_as_codes(*columns: str) -> str:
    return prefix_with_column(
        columns, "read as codes, not as numbers, because of leading zeros or more than 16 digits."
    )


@register_message("read_as_thousands")
def format_thousands_separator(*columns: str, mark: str) -> str:
    return prefix_with_column(columns, f"values such as '1{mark}234' were read as thousands.")


@register_message("unit_dropped")
def format_dropped_unit(*columns: str, unit: str) -> str:
    return prefix_with_column(columns, f"the sign {quote_text(unit)} was dropped, and the numbers kept as written.")


@register_message("times_as_days")
def format_times_read_as_days(*columns: str) -> str:
    return prefix_with_column(columns, "times were read as numbers of days: 06:00 is 0.25.")


@register_message("date_order")
def format_date_order(*columns: str, order: str) -> str:
    first_field = "day" if order == "dmy" else "month"
    return prefix_with_column(columns, f"dates were read with the {first_field} first.")


@register_message("short_years")
def format_two_digit_years(*columns: str, last: int) -> str:
    return prefix_with_column(columns, f"years of two digits were read as {last - 99} to {last}.")


@register_message("no_answers")
def format_non_responses(*columns: str, cells: int, texts: Sequence[str]) -> str:
    return prefix_with_column(columns, f"{format_count(cells, 'cell')} with {format_list(texts)} counted as missing.")


@register_message("stray_cells")
def format_unparseable_cells(*columns: str, cells: int, form: str, first: str) -> str:
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} with no {form} like the others counted as missing, first in {first}."
    )


@register_message("marks_dropped")
def format_dropped_qualifiers(*columns: str, cells: int, first: str) -> str:
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} with a bound or a flag taken at the number alone, first in {first}."
    )


@register_message("lone_classes")
def format_singleton_classes(*, labels: Sequence[str]) -> str:
    if len(labels) == 1:
        subject = f"The class {format_list(labels)} has"
    else:
        subject = f"The classes {format_list(labels)} each have"
    return f"{subject} only one row. It stays in training, but nothing can be concluded about it."


@register_message("wild_values")
def format_outliers(column: str, *, cells: int, first: str, value: str = "") -> str:
    count_clause = f", and {format_count(cells - 1, 'more such value')}" if cells > 1 else ""
    return (
        f"Column {quote_text(column)} has {value or 'a value'} in {first}, far from all its other "
        f"values{count_clause}. Check for a typing error or a code for missing."
    )


@register_message("giveaways")
def format_target_leakage(*columns: str, target: str) -> str:
    if len(columns) == 1:
        subject = f"column {format_list(columns)}"
    else:
        subject = f"each of the columns {format_list(columns, 20)}"
    return (
        f"Possible target leakage: {quote_text(target)} follows almost without error from {subject}. If it was derived "
        "from the target or recorded after it, drop it. While it stays, the other inputs will seem unimportant."
    )


@register_message("likewise")
def format_similar_columns(*columns: str) -> str:
    return f"The same goes for {format_list(columns)}."


@register_message("names_ignored")
def format_ignored_column_names() -> str:
    return "The model was fitted on an array, so the names in X were ignored and its order was used."


@register_message("newly_missing")
def format_increased_missingness(column: str, *, cells: int, rows: int, never: int) -> str:
    comparison = "never was" if never else "was in far fewer"
    return (
        f"Column {quote_text(column)} is missing in {cells:,} of {format_count(rows, 'row')}, but "
        f"{comparison} in training. Those rows are predicted without it."
    )


@register_message("far_values")
def format_out_of_range_values(column: str, *, cells: int) -> str:
    return (
        f"Column {quote_text(column)} has {format_count(cells, 'value')} far outside the training range, "
        "where the model extrapolates."
    )


@register_message("dates_beyond_training")
def format_out_of_range_dates(column: str, *, cells: int, first: str, last: str) -> str:
    return (
        f"Column {quote_text(column)} has {format_count(cells, 'date')} outside those of training, {first} to {last}. "
        "The model knows no trend or season beyond them."
    )


@register_message("unknown_levels_pooled")
def format_pooled_unknown_levels(column: str, *, cells: int, level: str) -> str:
    return (
        f"Column {quote_text(column)} has {format_count(cells, 'row')} with a level that was rare or unseen in "
        f"training, a larger fraction than in training. They are predicted as {quote_text(level)}."
    )


@register_message("unseen_levels")
def format_unknown_levels(column: str, *, cells: int, levels: Sequence[str]) -> str:
    return (
        f"Column {quote_text(column)} has {format_count(cells, 'row')} with a level unseen in training "
        f"({format_list(levels)}), which gets a neutral contribution."
    )
