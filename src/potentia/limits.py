"""Limits on the size and range of the input. Each size is checked before its memory is allocated."""

from sys import float_info

from potentia.errors import InputError

MIN_ROWS = 10
# Reports and models get shared, so a value or label of fewer rows than this is neither named nor estimated.
MIN_SHARED_ROWS = 5
MAX_COLUMNS = 20_000
MAX_LEVELS = 20_000  # Per column, after rare levels are pooled.
MAX_TOTAL_LEVELS = 200_000  # Summed over all columns.
MAX_CLASSES = 500
MAX_MODEL_BYTES = 2 * 1024**3  # The uncompressed size of a model file.

# The valid range of a column's span, which is its maximum minus its minimum.
INPUT_SPAN = (1e-290, float_info.max)
# The inference computes in single precision, in the units of a numeric target.
TARGET_SPAN = (1e-30, 1e30)


def check_limit(limit: int, count: int, subject: str, unit: str, remedy: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `unit` is the plural noun for what `subject` has too many of."""
    if count > limit:
        raise InputError(f"{subject} has {count:,} {unit}, and the limit is {limit:,}. {remedy}")


def check_column_count(count: int) -> None:
    """Raise `InputError` if `count` exceeds `MAX_COLUMNS`."""
    check_limit(MAX_COLUMNS, count, "The table", "columns", "Keep fewer, and check that each row is one observation.")


def check_span(valid_span: tuple[float, float], low: float, high: float, subject: str) -> None:
    """Raise `InputError` unless `high - low` is within `valid_span`."""
    min_span, max_span = valid_span
    span = high - low
    if not min_span <= span <= max_span:
        problem = "narrow" if span < 1 else "wide"
        raise InputError(
            f"{subject} runs from {low:g} to {high:g}, a range too {problem} to compute with: the maximum minus the "
            f"minimum must be between {min_span:g} and {max_span:g}. Change its units, or remove any code for missing."
        )
