"""Messages about how a file was parsed."""

from collections.abc import Sequence

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, prefix_with_column, quote_text


@register_message("legacy_encoding")
def format_legacy_encoding() -> str:
    return (
        "The file is not UTF-8, and was read as Windows-1252. If its letters look wrong, name its encoding with "
        "--encoding (in Python, encoding=)."
    )


@register_message("sheet_chosen")
def format_selected_sheet(*, sheet: str, sheets: Sequence[str]) -> str:
    return f"The sheet {quote_text(sheet)} was read, of {format_list(sheets)}. --sheet chooses another."


@register_message("lines_above_header")
def format_lines_above_header(*, lines: int) -> str:
    return f"{format_count(lines, 'line')} above the header left out."


@register_message("header_of_several_rows")
def format_multirow_header(*, rows: int) -> str:
    return f"The header has {rows} rows, as in a survey's export. The data start below them."


@register_message("units_row")
def format_units_row(*, line: int) -> str:
    return f"Line {line} has text above every column of numbers, as units do, and was left out."


@register_message("short_rows")
def format_short_rows(*, line: int) -> str:
    return f"Some rows, the first on line {line}, have too few cells. Their last ones count as missing."


@register_message("repeated_headers")
def format_repeated_headers(*, rows: int) -> str:
    return f"{format_count(rows, 'repetition')} of the header left out."


@register_message("comment_rows")
def format_comment_rows(*, rows: int, first: str) -> str:
    return f"{format_count(rows, 'comment line')} below the header left out, the first in {first}."


@register_message("rows_below_data")
def format_rows_below_data(*, rows: int, first: str) -> str:
    return f"{format_count(rows, 'row')} of totals or remarks below the data left out, from {first}."


@register_message("doubtful_total")
def format_ambiguous_total_row(*, first: str) -> str:
    return f"The row in {first} is named like a total, but is none, so it stays. Remove it if it is no observation."


@register_message("empty_rows")
def format_empty_rows(*, rows: int) -> str:
    return f"{format_count(rows, 'empty row')} left out."


@register_message("index_column")
def format_index_column() -> str:
    return "The first column has no name and only labels the rows, so it was left out."


@register_message("rows_without_target")
def format_rows_without_target(column: str, *, rows: int) -> str:
    return f"{format_count(rows, 'row')} with no {quote_text(column)} left out."


@register_message("merged_cells")
def format_merged_cells(*, ranges: int) -> str:
    return f"The value of {format_count(ranges, 'merged range')} was given to each of its cells."


@register_message("dates_among_text")
def format_dates_among_text(*columns: str, cells: int, may_be_swapped: int) -> str:
    text = f"{format_count(cells, 'date cell')} among dates typed as text taken as they are."
    if may_be_swapped:
        text += " Check that the spreadsheet did not swap their days and months."
    return prefix_with_column(columns, text)


@register_message("labels_as_levels")
def format_labels_as_levels(*columns: str) -> str:
    return prefix_with_column(columns, "its value labels became its levels.")


@register_message("labelled_missing")
def format_labelled_missing(*columns: str, cells: int, labels: Sequence[str]) -> str:
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} labelled {format_list(labels)} counted as missing."
    )


@register_message("labelled_numbers")
def format_labelled_numbers(*columns: str, labels: Sequence[str]) -> str:
    return prefix_with_column(
        columns,
        f"read as numbers, including the labelled values {format_list(labels)}. If one stands for no answer, "
        "declare it missing in the file.",
    )
