"""Phrases and column-name checks that error messages and diagnostics share."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from itertools import islice, pairwise

from potentia.errors import InputError

_MAX_QUOTED_LENGTH = 80
_MAX_SUGGESTED_NAMES = 12


class UnknownColumnError(InputError):
    """An option names a column that the table does not have."""

    names: Sequence[str] = ()  # The table's actual column names.


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with its noun, such as "1 row" or "1,200 rows"."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def quote_text(text: str) -> str:
    """Return `text` in quotes, truncated and with control characters escaped."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - 3] + "..."
    return repr(str(text))  # The repr of a NumPy string would include its type.


def format_list(texts: Collection[str], max_items: int = 5, format_item: Callable[[str], str] = quote_text) -> str:
    """Return the first `max_items` of `texts`, separated by commas, and the count of the rest."""
    listing = ", ".join(format_item(text) for text in islice(texts, max_items))
    if len(texts) <= max_items:
        return listing
    return f"{listing} and {len(texts) - max_items:,} more"


def prefix_with_column(columns: Sequence[str], text: str) -> str:
    """Return `text` prefixed with the first name in `columns`, or capitalized if `columns` is empty."""
    if columns:
        return f"Column {quote_text(columns[0])}: {text}"
    return text[0].upper() + text[1:]


def describe_row_position(row: int) -> str:
    """Return a reference to a row by its zero-based index."""
    return f"row {row} (counting from 0)"


def suggest_name(name: str, names: Sequence[str]) -> str:
    """Return a sentence that suggests the closest match in `names`, or lists them if none is close."""
    name_by_casefold = {candidate.casefold(): candidate for candidate in names}
    matches = get_close_matches(name.strip().casefold(), name_by_casefold, n=1)
    if matches:
        return f"Did you mean {quote_text(name_by_casefold[matches[0]])}?"
    return f"Choose from {format_list(names, _MAX_SUGGESTED_NAMES)}."


def require_columns(required_names: Iterable[str], names: Sequence[str], option: str) -> None:
    """Raise `UnknownColumnError` if one of `required_names`, the value of `option`, is not in `names`."""
    known_names = set(names)
    for name in required_names:
        if name not in known_names:
            error = UnknownColumnError(
                f"The table has no column {quote_text(name)} (given in {option}). {suggest_name(name, names)}"
            )
            error.names = names
            raise error


def require_distinct_names(names: Sequence[str]) -> None:
    """Raise `InputError` if a column name is duplicated."""
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"The table has {count} columns named {quote_text(name)}. Rename or remove all but one.")


def format_range_labels(edges: Sequence[str]) -> list[str]:
    """Return the labels of the ranges below, between and above the ascending `edges`."""
    inner_labels = [f"over {low}, up to {high}" for low, high in pairwise(edges)]
    return [f"up to {edges[0]}", *inner_labels, f"over {edges[-1]}"]
