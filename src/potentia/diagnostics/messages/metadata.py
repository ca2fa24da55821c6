"""Messages about what a file or the user declared: missing codes, measurement levels and weights."""

from collections.abc import Sequence

from potentia.diagnostics.messages.registry import register_message
from potentia.diagnostics.phrases import format_count, format_list, prefix_with_column, quote_text


@register_message("declared_missing")
def format_declared_missing(*columns: str, cells: int, codes: Sequence[str]) -> str:
    declaration = f" ({format_list(codes)})" if codes else ""
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} with a value declared missing{declaration} counted as missing."
    )


@register_message("file_weight")
def format_file_weight(column: str) -> str:
    return (
        f"The file declares {quote_text(column)} as its weight variable, and read_table returns it as an ordinary "
        "column. Remove it from X and pass it to fit as sample_weight (or as frequency, if it counts cases). Naming "
        "it in numeric= or drop= turns this warning off."
    )


@register_message("nominal_as_levels")
def format_nominal_as_levels(*columns: str) -> str:
    return prefix_with_column(
        columns, "the file declares it nominal, so its codes became levels. --numeric reads them as numbers."
    )


@register_message("nominal_as_numbers")
def format_nominal_as_numbers(*columns: str, values: int) -> str:
    return prefix_with_column(
        columns,
        f"declared nominal, but read as numbers: its {values:,} distinct values are fractional or do not repeat. "
        "--categorical reads them as levels.",
    )


@register_message("rare_labels_missing")
def format_rare_labels_missing(*columns: str, cells: int) -> str:
    return prefix_with_column(
        columns, f"{format_count(cells, 'cell')} with a labelled code for no answer counted as missing."
    )
