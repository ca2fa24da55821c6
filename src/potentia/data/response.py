"""Read a training target in the form that its family needs: classes, numbers, rates, ordered classes or event times."""

import warnings
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, NativeColumn, format_label, to_column_data
from potentia.data.design import Design
from potentia.data.event_status import EventStatus
from potentia.data.follow_up import ParsedFollowUp, build_survival_family, read_follow_up
from potentia.data.notation import DATAFRAME_NOTATION
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import read_vector
from potentia.data.target import Target, read_class_target, read_numeric_target
from potentia.data.text_columns import parse_text_column
from potentia.data.types import VectorLike
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.errors import InputError
from potentia.families import Binomial, Family, Fractional, Gamma, Gaussian, Ordinal, Poisson, Survival, Tweedie
from potentia.families.follow_up import COMPETING_EVENT, EVENT, FollowUp
from potentia.families.log_link import LogLinkFamily
from potentia.limits import MIN_SHARED_ROWS

# Fractional values, such as half stars, are accepted as ordered classes if they average this many rows each.
_MIN_ROWS_PER_FRACTIONAL_CLASS = 10
_LOG_LINK_FAMILIES: dict[str, type[LogLinkFamily]] = {family.name: family for family in (Poisson, Gamma, Tweedie)}
_FAMILY_NAMES = ("auto", "ordinal", "survival", "fractional", *_LOG_LINK_FAMILIES)


class TargetColumn(NamedTuple):
    """One column of the user's target as plain numbers or class indices, before its family transforms it."""

    target: Target
    values: NDArray


@dataclass(frozen=True)
class Response:
    """The parsed target of a sample."""

    target: Target
    #: As `Sample.y`. For survival, it lacks the observation terms.
    y: NDArray
    #: The sample's design, with its weights multiplied by `exposure`.
    design: Design
    #: One column, or the time and the event for survival. The data quality checks use these.
    raw_columns: tuple[TargetColumn, ...]
    exposure: NDArray | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    #: For survival, each row's times and cause, and the coding of the event column.
    follow_up: FollowUp | None = None
    status: EventStatus | None = None

    @property
    def raw_targets(self) -> tuple[NDArray, ...]:
        """The values of `raw_columns`, and then the competing events and the entries if there are any."""
        arrays = [column.values for column in self.raw_columns]
        if self.follow_up is not None and COMPETING_EVENT in self.follow_up.causes:
            arrays.append(self.follow_up.cause)
        if self.follow_up is not None and self.follow_up.entry is not None:
            arrays.append(self.follow_up.entry)
        return tuple(arrays)


def read_response(
    y: VectorLike | None,
    rows: RowSelection,
    design: Design,
    *,
    classify: bool,
    family: str = "auto",
    exposure: VectorLike | None = None,
    entry: VectorLike | None = None,
    positive: object = None,
    censored: object = None,
    horizon: float | None = None,
) -> Response:
    """Parse and validate `y`.

    `family` is "ordinal", "survival", "fractional", the name of a log-link family, or "auto". "auto" selects the
    binomial or the multinomial family if `classify` is true, and the Gaussian family otherwise.
    """
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    if exposure is not None and family not in _LOG_LINK_FAMILIES:
        raise InputError(
            'An exposure applies to counts and amounts. Use PotentialityRegressor with family="poisson", "gamma" '
            'or "tweedie" (--task count or amount), or omit `exposure`.'
        )
    if family == "survival":
        return _read_survival_response(read_follow_up(y, rows, design, entry, positive, censored), design, horizon)
    reject_entry(entry)
    if family not in _FAMILY_NAMES:
        expected = format_list(_FAMILY_NAMES, 10)
        raise InputError(f"There is no family {quote_text(family)}. The values of `family` are {expected}.")

    name, column = _read_target_vector(y, rows)
    if family == "ordinal":
        return _read_ordinal_response(name, column, rows, design, positive)
    if family == "fractional":
        return _read_fractional_response(name, column, rows, design)
    if family in _LOG_LINK_FAMILIES:
        return _read_log_link_response(_LOG_LINK_FAMILIES[family], name, column, rows, design, exposure)
    values: NDArray
    if classify:
        target, values = read_class_target(name, column, rows, positive)
    else:
        target, values = read_numeric_target(name, column, rows)
    return Response(target, values, design, (TargetColumn(target, values),))


def reject_entry(entry: VectorLike | None) -> None:
    """Raise `InputError` if `entry` is passed. Call this for a target that is not a time to an event."""
    if entry is not None:
        raise InputError(
            "`entry` (--entry) applies to a time to an event. Use PotentialitySurvival (--event), or omit it."
        )


def convert_to_rates(
    response: Response, family: type[Family], rows: RowSelection, exposure: VectorLike | None
) -> Response:
    """Check that `response.y` is in the support of `family`, and divide it by `exposure` if there is one.

    The design's weights are multiplied by the exposure. For a Poisson model, that gives the same likelihood as
    log(exposure) as an offset.
    """
    subject = f"The target {quote_text(response.target.name)}"
    rows.reject_rows(
        response.y < 0,
        f"{subject} is negative",
        "A count or an amount must be 0 or more. Declare a code for no answer with --missing-value (missing_values of "
        'read_table), or use family="auto" (--task regression).',
    )
    if family.is_positive:
        remedy = 'The gamma family requires positive values. Use family="tweedie".'
        rows.reject_rows(response.y == 0, f"{subject} is 0", remedy)
    if exposure is None:
        return response
    exposure_values = rows.read_exposure(exposure)
    all_rows = np.arange(len(response.y))
    design = response.design.take(all_rows, exposure_values / exposure_values.max())
    return replace(response, y=response.y / exposure_values, design=design, exposure=exposure_values)


def require_proportions(name: str, values: NDArray, rows: RowSelection) -> None:
    """Raise `InputError` unless all `values` of the target `name` lie from 0 to 1."""
    is_outside = (values < 0) | (values > 1)
    rows.reject_rows(
        is_outside,
        f"The target {quote_text(name)} is outside the range of a proportion, 0 to 1,",
        f"There it is {format_label(values[is_outside.argmax()])}. Divide a percentage by 100, and a count by its "
        "number of trials. Declare a code for no answer with --missing-value (missing_values of read_table).",
    )


def build_survival_response(target: Target, parsed: ParsedFollowUp, design: Design) -> Response:
    """Return the response whose raw columns are the time and, unless all rows have it, the event of interest."""
    follow_up = parsed.follow_up
    raw_columns = [TargetColumn(Target(parsed.time_name, Gaussian()), follow_up.exit)]
    is_event = follow_up.cause == EVENT
    if not is_event.all():
        event_target = Target(parsed.status.name, Binomial(), labels=("censored", "event"), positive=1)
        raw_columns.append(TargetColumn(event_target, is_event.astype(np.int32)))
    y = cast(Survival, target.family).encode_target(follow_up)
    return Response(target, y, design, tuple(raw_columns), follow_up=follow_up, status=parsed.status)


def _read_target_vector(y: VectorLike, rows: RowSelection) -> tuple[str, NativeColumn]:
    """Return the target's name and its selected rows."""
    vector = read_vector(y, "y", rows.table.row_count)
    if vector.is_two_dimensional:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Its only column is used as the target."
        warnings.warn(message, DataConversionWarning, stacklevel=6)
    return vector.name or "y", rows.take(vector.column)


def _read_log_link_response(
    family: type[LogLinkFamily],
    name: str,
    column: NativeColumn,
    rows: RowSelection,
    design: Design,
    exposure: VectorLike | None,
) -> Response:
    raw_target, values = read_numeric_target(name, column, rows)
    exposure_name = ""
    if exposure is not None:
        exposure_name = read_vector(exposure, "exposure", rows.table.row_count).name or "exposure"
    response = Response(raw_target, values, design, (TargetColumn(raw_target, values),))
    response = convert_to_rates(response, family, rows, exposure)
    fitted_family = family.from_target(response.y, response.design.weights)
    return replace(response, target=Target(name, fitted_family, exposure=exposure_name))


def _read_fractional_response(name: str, column: NativeColumn, rows: RowSelection, design: Design) -> Response:
    raw_target, values = read_numeric_target(name, column, rows)
    require_proportions(name, values, rows)
    target = Target(name, Fractional.from_target(values, design.weights))
    return Response(target, values, design, (TargetColumn(raw_target, values),))


def _read_ordinal_response(
    name: str, column: NativeColumn, rows: RowSelection, design: Design, positive: object
) -> Response:
    column_data = to_column_data(column)
    if _is_fractional_scale(column_data):
        column = pd.Categorical(column_data.values, ordered=True)
    target, y = read_class_target(name, column, rows, positive)
    if target.family.class_count == 2 and positive is not None:
        return Response(target, y, design, (TargetColumn(target, y),))

    order = _find_class_order(target, column_data)
    labels = tuple(target.labels[index] for index in order)
    y = np.argsort(order).astype(np.int32)[y]
    # With two classes, the cumulative logit model is a logistic regression for the higher one.
    family = Binomial() if len(labels) == 2 else Ordinal.from_target(y, design.weights, len(labels))

    # An unordered categorical of text sorts its categories alphabetically by default, which is rarely the intent.
    is_order_declared = getattr(column, "ordered", True) or target.dtype != "object"
    if column_data.kind == "category" and not is_order_declared and labels == target.labels:
        diagnostic = make_warning("alphabetical_classes", name, labels=labels)
    else:
        diagnostic = make_note("class_order", name, labels=labels)
    target = replace(target, family=family, labels=labels)
    return Response(target, y, design, (TargetColumn(target, y),), diagnostics=(diagnostic,))


def _is_fractional_scale(column_data: ColumnData) -> bool:
    """Return whether the column has fractional numbers that repeat often enough to be the classes of a rating scale."""
    values = column_data.values
    if column_data.kind != "number" or not np.isfinite(values).all():
        return False
    return bool(np.any(values % 1)) and len(pd.unique(values)) * _MIN_ROWS_PER_FRACTIONAL_CLASS <= len(values)


def _find_class_order(target: Target, column_data: ColumnData) -> NDArray[np.intp]:
    """Return the indices into `target.labels` of the classes, from the lowest to the highest."""
    if column_data.kind == "category":
        rank_by_label = {format_label(label): rank for rank, label in enumerate(column_data.labels)}
        return np.argsort([rank_by_label[label] for label in target.labels])
    label_indices = np.arange(len(target.labels))
    if column_data.kind != "text":
        return label_indices
    label_column = ColumnData("text", label_indices, target.labels)
    parsed_labels = parse_text_column(target.name, label_column, DATAFRAME_NOTATION).data
    if not parsed_labels.has_labels and not parsed_labels.is_missing().any():
        return np.argsort(parsed_labels.values, kind="stable")
    if len(target.labels) == 2:  # Both orders give the same model.
        return np.arange(2)
    raise InputError(
        f"The classes of {quote_text(target.name)} are text, which has no order: {format_list(target.labels)}. List "
        "them from the lowest to the highest with pd.Categorical(y, [...], ordered=True) or --order. Declare a "
        "non-answer with --missing-value (missing_values of read_table)."
    )


def _describe_follow_up(parsed: ParsedFollowUp, design: Design) -> tuple[Diagnostic, ...]:
    """Return the notes that say how the event column and the entry were read."""
    status = parsed.status
    label_counts = np.bincount(status.codes, design.row_frequencies)
    is_competing = status.label_causes == COMPETING_EVENT
    event_count = int(label_counts @ (status.label_causes == EVENT))
    notes = [
        make_note("events", status.name, label=status.event_label, events=event_count, rows=design.observation_count)
    ]
    if is_competing.any():
        # A rare cause could identify a person.
        labels = tuple(sorted(compress(status.labels, is_competing & (label_counts >= MIN_SHARED_ROWS))))
        notes.append(make_note("competing_events", status.name, labels=labels, events=int(label_counts @ is_competing)))
    if parsed.follow_up.entry is not None:
        notes.append(make_note("delayed_entry", parsed.entry_name))
    if parsed.has_clustered_entries:
        notes.append(make_warning("overlapping_spells", parsed.entry_name))
    return tuple(notes)


def _read_survival_response(parsed: ParsedFollowUp, design: Design, horizon: float | None) -> Response:
    target = Target(
        parsed.time_name,
        build_survival_family(parsed, design, horizon),
        event=parsed.status.name,
        event_label=parsed.status.event_label,
        censored_labels=parsed.status.censored_labels,
        entry=parsed.entry_name,
    )
    return replace(build_survival_response(target, parsed, design), diagnostics=_describe_follow_up(parsed, design))
