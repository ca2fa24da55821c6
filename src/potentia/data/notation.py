"""Resolution of ambiguous formats: the decimal mark of 1,234 and the date order of 01/02/2024.

Every cell of a column votes, so the result depends neither on a single cell nor on the order of the rows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, RowDescriber
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError

# The two candidate formats of each ambiguity.
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")

# The vote of one text between two candidate formats.
VOTE_NEITHER = 0  # Its value does not depend on the format.
VOTE_FIRST = 1  # It is valid only in the first format.
VOTE_SECOND = 2  # It is valid only in the second format.
VOTE_EITHER = 3  # It is valid in both, with different values.
VOTE_LIST = 4  # It has a decimal comma or is a list of answers, as 1,2 is.


@dataclass(frozen=True)
class Notation:
    """What is known about a column's formats from outside the column."""

    # The user's options, which override cells that contradict them.
    decimal: str | None = None
    date_order: str | None = None
    last_year: int | None = None  # The end of the 100 years to which two-digit years are mapped.
    # Defaults from the file's other columns or from training, which do not override cells.
    default_decimal: str | None = None
    default_date_order: str | None = None
    has_lists: bool = False  # Whether 1,2 may be two answers, as it may wherever commas are separators.


#: The notation of text in a frame, about which nothing else is known.
DATAFRAME_NOTATION = Notation(default_decimal=".", has_lists=True)


def is_negligible_count(count: float, other_count: float) -> bool:
    """Return whether `count` rows are negligible beside `other_count`: at most 2% of all, or two in a short table."""
    return count <= max(2, 0.02 * (count + other_count)) and 4 * count <= other_count


def count_votes(votes: NDArray, label_counts: NDArray) -> NDArray:
    """Return the row count of each kind of vote, indexed by `NEITHER` to `LIST`. `votes` has one item per label."""
    return np.bincount(votes, label_counts, minlength=VOTE_LIST + 1)


def find_proven_format(vote_counts: NDArray, formats: tuple[str, str], ambiguous_count: float) -> str | None:
    """Return the format that the votes prove, or None.

    Its votes must not be negligible beside the `ambiguous_count` rows, and the other format's votes must be.
    """
    majority_count, minority_count = sorted(vote_counts[[VOTE_FIRST, VOTE_SECOND]], reverse=True)
    if is_negligible_count(majority_count, ambiguous_count) or (majority_count <= 1 and ambiguous_count):
        return None
    if not is_negligible_count(minority_count, majority_count):
        return None
    return formats[1] if vote_counts[VOTE_SECOND] > vote_counts[VOTE_FIRST] else formats[0]


def resolve_format(
    name: str,
    data: ColumnData,
    votes: NDArray,
    formats: tuple[str, str],
    user_format: str | None,
    default_format: str | None,
    describe_row: RowDescriber,
) -> tuple[str, NDArray]:
    """Return the column's format, or "" if no value depends on it, and a mask of the labels that contradict it.

    The votes take precedence over `user_format`, and that over `default_format`. Raise InputError if none decides.
    """
    vote_counts = count_votes(votes, data.count_labels())
    row_count = vote_counts.sum()
    ambiguous_count = vote_counts[VOTE_EITHER] + vote_counts[VOTE_LIST]
    proven_format = find_proven_format(vote_counts, formats, ambiguous_count)
    if not ambiguous_count:
        return proven_format or "", np.zeros(len(votes), bool)
    resolved_format = proven_format or user_format or default_format
    if resolved_format is None:
        raise _make_ambiguity_error(name, data, votes, formats, describe_row)

    supporting_vote, opposing_vote = (
        (VOTE_FIRST, VOTE_SECOND) if resolved_format == formats[0] else (VOTE_SECOND, VOTE_FIRST)
    )
    opposing_count = vote_counts[opposing_vote]
    if not user_format:
        is_contradicted = not is_negligible_count(opposing_count, vote_counts[supporting_vote])
        has_many_lists = not is_negligible_count(vote_counts[VOTE_LIST], row_count - vote_counts[VOTE_LIST])
        if is_contradicted or (has_many_lists and resolved_format != ","):
            raise _make_ambiguity_error(name, data, votes, formats, describe_row)

    is_invalid = np.zeros(len(votes), bool)
    if is_negligible_count(opposing_count, row_count - opposing_count):
        is_invalid |= votes == opposing_vote
    if resolved_format != ",":
        is_invalid |= votes == VOTE_LIST
    return resolved_format, is_invalid


def _make_ambiguity_error(
    name: str, data: ColumnData, votes: NDArray, formats: tuple[str, str], describe_row: RowDescriber
) -> InputError:
    parameter = "decimal" if formats == DECIMAL_MARKS else "date_order"
    option = "--" + parameter.replace("_", "-")
    vote_counts = count_votes(votes, data.count_labels())

    ambiguous_cell = data.describe_first_cell((votes == VOTE_EITHER) | (votes == VOTE_LIST), describe_row)
    message = f"Column {quote_text(name)} has {ambiguous_cell}, which can be read in two ways"
    decisive_votes = [vote for vote in (VOTE_FIRST, VOTE_SECOND) if vote_counts[vote]]
    if decisive_votes:
        rarest_vote = min(decisive_votes, key=lambda vote: vote_counts[vote])
        message += f", and {data.describe_first_cell(votes == rarest_vote, describe_row)} does not resolve it"
    message += f". Pass {option} {formats[0]!r} or {option} {formats[1]!r} (in Python, {parameter}= of read_table)."
    if vote_counts[VOTE_LIST]:
        message += " If it lists answers, name the column in --categorical (categorical_features)."
    return InputError(message)
