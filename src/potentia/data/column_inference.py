"""Construction of one training column: its exclusion, or its range or levels, and the array that the fit reads."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data import identifiers, privacy
from potentia.data.column_data import ColumnData, RowDescriber, format_date_label, format_label
from potentia.data.file_metadata import ColumnMetadata
from potentia.data.labels import MISSING_TOKENS, clean_labels, get_sort_key, normalize_label
from potentia.data.notation import DATAFRAME_NOTATION
from potentia.data.schema import Column, make_placeholder_column, reject_infinity, select_code_dtype
from potentia.data.text_columns import ParsedColumn, parse_text_column
from potentia.diagnostics.phrases import format_list, quote_text, suggest_name
from potentia.diagnostics.records import Diagnostic, make_note
from potentia.errors import InputError

# An error message lists up to this many levels, and otherwise suggests the most similar one.
_MAX_LISTED_LEVELS = 12

_CONSTANT = make_note("set_aside", reason="constant")
_NEARLY_CONSTANT = make_note("set_aside", reason="nearly constant")
_EMPTY = make_note("set_aside", reason="empty")
_NEARLY_EMPTY = make_note("set_aside", reason="nearly empty")
_IDENTIFIER = make_note("set_aside", reason="key")


@dataclass(frozen=True)
class ColumnOptions:
    """What the user's arguments say about one column."""

    name: str
    has_name: bool  # False if `name` is a default such as x0.
    is_categorical: bool
    is_fixed_effect: bool
    labels_groups: bool  # Such a column is excluded, unless it is a fixed effect.
    reference: str | None  # The label of the reference level.
    frequencies: NDArray | None  # The observations in each row.


class TrainingColumn(NamedTuple):
    """A column's description and its training rows."""

    column: Column
    values: NDArray  # Floats with NaN for missing, or indices into `column.levels`.
    unpooled_codes: NDArray | None  # Each row's original level, if `values` lost levels that repeat.


def build_training_column(
    data: ColumnData, metadata: ColumnMetadata, options: ColumnOptions, describe_row: RowDescriber
) -> TrainingColumn:
    """Return the description and the values of one input."""
    if options.is_fixed_effect:
        if absorbed_column := _build_absorbed(data, options):
            return absorbed_column
        options = replace(options, is_categorical=True)
    elif options.labels_groups:
        return TrainingColumn(*_build_excluded(options.name, data, "identifier", make_note("group_labels")), None)
    if _needs_type_inference(data, metadata, options):
        parsed = parse_text_column(options.name, data, DATAFRAME_NOTATION, describe_row)
    else:
        parsed = ParsedColumn(clean_labels(data))
    data = parsed.data
    unit = metadata.unit or parsed.unit

    if data.has_labels:
        column, values = _build_from_labels(data, options)
    else:
        may_be_identifier = options.has_name and data.kind == "number" and not (metadata.is_declared_numeric or unit)
        column, values = _build_from_values(data, options, may_be_identifier, describe_row)

    # An excluded column stores nothing that was derived from its cells.
    if column.is_used:
        column = replace(
            column,
            codes=_select_codes(column, metadata.codes),
            diagnostics=tuple(dict.fromkeys(metadata.diagnostics + parsed.diagnostics + column.diagnostics)),
            notation=metadata.notation or parsed.notation,
            unit=unit,
            row_count=len(values),
            missing_ranges=tuple((float(low), float(high)) for low, high in metadata.missing_ranges),
        )
    if options.is_categorical:
        data = data.to_categorical()
    return TrainingColumn(column, values, _compute_unpooled_codes(column, data))


def _build_absorbed(data: ColumnData, options: ColumnOptions) -> TrainingColumn | None:
    """Return a fixed effect as an excluded column, if its levels are too many, mostly rare or people, or else None."""
    if data.has_labels:
        data = clean_labels(data)
    _, codes = np.unique(data.values, return_inverse=True)
    counts = np.bincount(codes, options.frequencies)
    is_frequent = counts >= limits.MIN_SHARED_ROWS
    is_mostly_rare = 2 * counts[is_frequent].sum() < counts.sum()
    # As a category, it would store each person's identifier with weights that reveal their mean outcome.
    is_confidential = identifiers.is_person_name(options.name) and not options.is_categorical
    if not is_mostly_rare and not is_confidential and np.count_nonzero(is_frequent) <= limits.MAX_LEVELS:
        return None
    reason = make_note("absorbed_levels", levels=len(counts))
    column, values = _build_excluded(options.name, data, "identifier", reason, int(data.is_missing().sum()))
    return TrainingColumn(column, values, codes.astype(np.int32))


def _needs_type_inference(data: ColumnData, metadata: ColumnMetadata, options: ColumnOptions) -> bool:
    if data.kind != "text" or options.is_categorical:
        return False
    return not identifiers.is_long_unique_text(data) and not metadata.is_inferred_text(data)


def _build_from_labels(data: ColumnData, options: ColumnOptions) -> tuple[Column, NDArray]:
    # Without frequencies, an identifier is excluded anyway, because all its levels are rare.
    may_be_identifier = options.frequencies is not None and not options.is_categorical
    if may_be_identifier and identifiers.is_text_identifier(options.name, data):
        return _build_excluded(options.name, data, "identifier", _IDENTIFIER)
    return _build_category(data, options)


def _build_from_values(
    data: ColumnData, options: ColumnOptions, may_be_identifier: bool, describe_row: RowDescriber
) -> tuple[Column, NDArray]:
    """Build a column of numbers or dates."""
    name = options.name
    extremes, missing_count = _summarize_values(data, options.frequencies)
    if np.isinf(extremes).any():
        reject_infinity(name, data.values, describe_row)
    if options.is_categorical:
        return _build_category(data.to_categorical(), options)

    is_nearly_constant = privacy.is_nearly_constant(extremes)
    # With one value, a column shows only whether it was filled in, as a checkbox does.
    if is_nearly_constant and missing_count:
        column, values = _build_category(data.to_categorical(), options)
        return replace(column, source_kind="date" if data.kind == "date" else "number"), values

    low = float(extremes[0])
    high = float(extremes[-1])
    if may_be_identifier and (diagnostic := identifiers.detect_numeric_identifier(name, data, low, high)):
        return _build_excluded(name, data, "identifier", diagnostic, missing_count)
    if low == high:
        return _build_excluded(name, data, "constant", _CONSTANT)
    if is_nearly_constant:
        return _build_excluded(name, data, "constant", _NEARLY_CONSTANT)
    limits.check_span(limits.INPUT_SPAN, low, high, f"Column {quote_text(name)}")
    return _build_numeric(data, options, extremes, missing_count)


def _summarize_values(data: ColumnData, frequencies: NDArray | None) -> tuple[NDArray, int]:
    """Return the column's `privacy.sort_extremes`, and the number of its missing rows."""
    # A column of a row-major array is strided, so that each pass over it costs as much as this copy.
    values = np.ascontiguousarray(data.to_floats())
    return privacy.sort_extremes(values, frequencies), int(np.count_nonzero(np.isnan(values)))


def _build_excluded(
    name: str,
    data: ColumnData,
    kind: Literal["constant", "empty", "identifier"],
    reason: Diagnostic,
    missing_count: int = 0,
) -> tuple[Column, NDArray]:
    column = Column(name, kind, missing_count=missing_count, diagnostics=(reason,))
    return column, make_placeholder_column(len(data.values))


def _build_numeric(
    data: ColumnData, options: ColumnOptions, extremes: NDArray, missing_count: int
) -> tuple[Column, NDArray]:
    """Build a numeric or date input. `extremes` and `missing_count` come from `_summarize_values`."""
    values = data.to_floats()
    low = float(extremes[0])
    high = float(extremes[-1])
    levels: tuple[str, ...] = ()
    # The extremes rule out most columns without a pass over all rows.
    if not _has_value_between(extremes, low, high) and not _has_value_between(values, low, high):
        format_value = format_date_label if data.kind == "date" else format_label
        levels = (format_value(values.dtype.type(low)), format_value(values.dtype.type(high)))

    reference = 0
    if options.reference is not None:
        if not levels:
            raise InputError(
                f"Column {quote_text(options.name)} holds {data.kind}s, so it has no reference level. To compare its "
                "values as levels, name it in categorical_features (--categorical)."
            )
        reference = _find_reference(options.name, options.reference, levels)

    private_low, private_high = privacy.compute_private_bounds(extremes)
    column = Column(
        name=options.name,
        kind="date" if data.kind == "date" else "numeric",
        levels=levels,
        reference=reference,
        missing_count=missing_count,
        diagnostics=(make_note("missing_numbers", cells=missing_count),) if missing_count else (),
        low=private_low,
        high=private_high,
    )
    return column, values


def _has_value_between(values: NDArray, low: float, high: float) -> bool:
    return bool(((values > low) & (values < high)).any())


def _build_category(data: ColumnData, options: ColumnOptions) -> tuple[Column, NDArray]:
    """Build a categorical input, or exclude it if it lacks two levels of `MIN_SHARED_ROWS` observations."""
    data = _resolve_rare_labels(data, options.frequencies)
    name = options.name
    row_count = len(data.values)
    row_counts = data.count_labels()
    missing_count = row_count - int(row_counts.sum())
    distinct_count = int(np.count_nonzero(row_counts))
    if distinct_count == 0:
        return _build_excluded(name, data, "empty", _EMPTY, missing_count)
    if distinct_count == 1 and not missing_count:
        return _build_excluded(name, data, "constant", _CONSTANT)

    observation_counts, missing_observation_count = _count_observations(data, options.frequencies)
    if observation_counts.sum() < limits.MIN_SHARED_ROWS:
        return _build_excluded(name, data, "empty", _NEARLY_EMPTY, missing_count)
    is_frequent = observation_counts >= limits.MIN_SHARED_ROWS
    if not is_frequent.any():
        reason = make_note("only_rare_levels", levels=distinct_count, rows=row_count - missing_count)
        return _build_excluded(name, data, "identifier", reason, missing_count)
    rare_observation_count = observation_counts[~is_frequent].sum()
    has_other_level = max(rare_observation_count, missing_observation_count) >= limits.MIN_SHARED_ROWS
    if np.count_nonzero(is_frequent) == 1 and not has_other_level:
        return _build_excluded(name, data, "constant", _NEARLY_CONSTANT, missing_count)

    frequent_indices = np.flatnonzero(is_frequent).tolist()
    rare_indices = np.flatnonzero(~is_frequent & (row_counts > 0))
    if options.reference is None:
        reference_index = _find_most_frequent_label(data, observation_counts)
    else:
        _reject_rare_reference(name, options.reference, [data.labels[index] for index in rare_indices])
        frequent_labels = tuple(data.labels[index] for index in frequent_indices)
        reference_index = frequent_indices[_find_reference(name, options.reference, frequent_labels)]
    return _encode_levels(name, data, frequent_indices, rare_indices, reference_index)


def _resolve_rare_labels(data: ColumnData, frequencies: NDArray | None) -> ColumnData:
    """Read each rare label as `Column.get_level_code` will in new rows: as a frequent level's spelling, or as missing.

    The model does not store rare labels, so it could not recognize them as pooled.
    """
    observation_counts, _ = _count_observations(data, frequencies)
    is_frequent = observation_counts >= limits.MIN_SHARED_ROWS
    if not is_frequent.any():
        return data
    level_by_key = {normalize_label(label): label for label in compress(data.labels, is_frequent)}
    if len(level_by_key) < np.count_nonzero(is_frequent):  # Normalization merges two levels, so it does not apply.
        level_by_key = {}
    labels: list[str | None] = list(data.labels)
    for index in np.flatnonzero(~is_frequent & (observation_counts > 0)):
        label = data.labels[index]
        fallback = None if label in MISSING_TOKENS else label
        labels[index] = level_by_key.get(normalize_label(label), fallback)
    return data.relabel(labels)


def _count_observations(data: ColumnData, frequencies: NDArray | None) -> tuple[NDArray, float]:
    """Return the observation count of each label, and that of the missing rows."""
    if frequencies is None:
        return data.count_labels(), len(data.values) - data.count_labels().sum()
    counts = np.bincount(data.values.astype(np.intp) + 1, frequencies, len(data.labels) + 1)
    return counts[1:], counts[0]


def _encode_levels(
    name: str, data: ColumnData, frequent_indices: list[int], rare_indices: NDArray, reference_index: int
) -> tuple[Column, NDArray]:
    """Give each frequent label a level, followed by one for the rare labels and one for missing values.

    The indices refer to `data.labels`.
    """
    remedy = "Merge its levels into broader ones, or drop it."
    limits.check_limit(limits.MAX_LEVELS, len(frequent_indices), f"Column {quote_text(name)}", "levels", remedy)
    if data.kind == "text":
        frequent_indices = sorted(frequent_indices, key=lambda index: get_sort_key(data.labels[index]))
    levels = [data.labels[index] for index in frequent_indices]
    row_counts = data.count_labels()
    pooled_rows = int(row_counts[rare_indices].sum())
    missing_count = len(data.values) - int(row_counts.sum())

    diagnostics = []
    if pooled_rows:
        label = _make_unique_label("(other)", levels)
        levels.append(label)
        diagnostics.append(
            make_note(
                "pooled_levels", levels=len(rare_indices), least=limits.MIN_SHARED_ROWS, rows=pooled_rows, level=label
            )
        )
    if missing_count:
        label = _make_unique_label("(missing)", levels)
        levels.append(label)
        diagnostics.append(make_note("missing_level", cells=missing_count, level=label))

    pooled_code = len(frequent_indices)
    label_codes: NDArray = np.full(len(data.labels), pooled_code, select_code_dtype(len(levels)))
    label_codes[frequent_indices] = np.arange(len(frequent_indices))
    column = Column(
        name=name,
        kind="category",
        levels=tuple(levels),
        reference=int(label_codes[reference_index]),
        missing_count=missing_count,
        diagnostics=tuple(diagnostics),
        pooled_rows=pooled_rows,
    )
    return column, data.map_labels(label_codes, len(levels) - 1)


def _find_most_frequent_label(data: ColumnData, counts: NDArray) -> int:
    """Return the index of the most frequent label. A tie goes to the first to occur, so names do not matter."""
    is_maximum = counts == counts.max()
    if np.count_nonzero(is_maximum) == 1:
        return int(is_maximum.argmax())
    return int(data.values[data.find_first_row(is_maximum)])


def _reject_rare_reference(name: str, reference: str, rare_labels: list[str]) -> None:
    if normalize_label(reference) in map(normalize_label, rare_labels):
        raise InputError(
            f"The reference {quote_text(reference)} of column {quote_text(name)} has under {limits.MIN_SHARED_ROWS} "
            "rows, so it is pooled. Pass a more frequent level in reference (--reference), or merge it with another "
            "level."
        )


def _find_reference(name: str, reference: str, levels: tuple[str, ...]) -> int:
    """Return the index of the level that equals `reference`, or of the only one that does after normalization."""
    if reference in levels:
        return levels.index(reference)
    key = normalize_label(reference)
    matches = [index for index, level in enumerate(levels) if normalize_label(level) == key]
    if len(matches) == 1:
        return matches[0]
    if len(levels) > _MAX_LISTED_LEVELS:
        hint = suggest_name(reference, levels)
    else:
        hint = f"Its levels are {format_list(levels, _MAX_LISTED_LEVELS)}."
    raise InputError(f"Column {quote_text(name)} has no level {quote_text(reference)} to use as the reference. {hint}")


def _make_unique_label(label: str, existing_labels: list[str]) -> str:
    while label in existing_labels:
        label = f"({label})"
    return label


def _select_codes(column: Column, codes: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Return a labeled file's codes for missing values and named levels, which let the model read exported codes."""
    labels = {"", *column.named_levels}
    return tuple((code, label) for code, label in codes if label in labels)


def _compute_unpooled_codes(column: Column, data: ColumnData) -> NDArray | None:
    """Return consecutive codes of the original levels, for which the inference adjusts, or None if none was lost.

    Missing is a level too.
    """
    if column.kind == "identifier" and data.has_labels:
        counts = data.count_labels()
        # Adjust only if most rows have a repeated label, as with IDs of pairs. Unique labels leave no rows to compare.
        if 2 * counts[counts > 1].sum() <= counts.sum():
            return None
    elif not column.pooled_rows and _NEARLY_CONSTANT not in column.diagnostics:
        return None
    _, codes = np.unique(data.to_categorical().values, return_inverse=True)
    return codes.astype(np.int32)
