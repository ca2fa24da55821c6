"""Read a survival target: each row's entry, exit and event status."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data import privacy
from potentia.data.column_data import ColumnData, to_column_data
from potentia.data.design import Design
from potentia.data.entry import read_entry
from potentia.data.event_status import EventStatus, read_event_status, read_new_event_status
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import to_table_view
from potentia.data.target import Target
from potentia.data.types import VectorLike
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.families import Survival
from potentia.families.baseline_hazard import compute_weighted_quantiles, fit_survival_family
from potentia.families.follow_up import EVENT, FollowUp


@dataclass(frozen=True)
class ParsedFollowUp:
    """A survival target, with the names and the coding of its columns."""

    follow_up: FollowUp
    time_name: str
    status: EventStatus
    entry_name: str  # Empty if there is no `entry` argument.
    has_clustered_entries: bool  # Whether there are entries, and the groups are clusters of subjects.


def read_follow_up(
    y: VectorLike, rows: RowSelection, design: Design, entry: VectorLike | None, positive: object, censored: object
) -> ParsedFollowUp:
    """Read `y`: two columns (time, event), or scikit-survival's structured array (event, time).

    `positive` is the value that marks an event. By default, it is inferred from the values and the column's name.
    """
    time_name, time_column, event_name, event_column = _split_columns(y, rows)
    status = read_event_status(event_name, event_column, rows, positive, censored)
    return _read_times(time_name, time_column, entry, status, rows, design)


def read_new_follow_up(
    target: Target, y: VectorLike, rows: RowSelection, design: Design, entry: VectorLike | None
) -> ParsedFollowUp:
    """Read `y` with the coding of the event column in the fit of `target`."""
    if target.entry and entry is None:
        raise InputError(
            f"`entry` (--entry) is required: the model was fitted with an entry, {quote_text(target.entry)}. Pass "
            "zeros if these rows were followed from the time origin. Cross-validation passes it to `score` only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    time_name, time_column, event_name, event_column = _split_columns(y, rows)
    status = read_new_event_status(target, event_name, event_column, rows)
    return _read_times(time_name, time_column, entry, status, rows, design)


def build_survival_family(parsed: ParsedFollowUp, design: Design, horizon: float | None) -> Survival:
    """Validate `parsed` and `horizon`, and return the family with the marginal baseline, which ignores inputs."""
    _reject_degenerate_follow_up(parsed)
    follow_up = parsed.follow_up
    if horizon is None:
        horizon = _compute_default_horizon(follow_up.exit, follow_up.cause == EVENT, design.row_weights)
        horizon = _round_rare_horizon(horizon, follow_up.exit, design.row_frequencies)
    else:
        _validate_horizon(horizon, parsed, design)
    return fit_survival_family(follow_up, design.row_weights, design.row_frequencies, horizon)


def _split_columns(y: VectorLike, rows: RowSelection) -> tuple[str, VectorLike, str, ColumnData]:
    """Return the name and all rows of the time column, and the name and the selected rows of the event column."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = _convert_structured_array(y)
    shape = tuple(getattr(y, "shape", None) or np.asarray(y, object).shape)
    if shape != (rows.table.row_count, 2):
        raise InputError(
            "For survival, y must have two columns, the time and then the event indicator, for each of the "
            f"{rows.table.row_count:,} rows of X. Its shape is {shape}."
        )
    table = to_table_view(y)
    time_name, event_name = table.names if table.has_names else ("time", "event")
    time_column, event_column = table.columns
    return time_name, time_column, event_name, to_column_data(rows.take(event_column))


def _read_times(
    time_name: str,
    time_column: VectorLike,
    entry: VectorLike | None,
    status: EventStatus,
    rows: RowSelection,
    design: Design,
) -> ParsedFollowUp:
    subject = f"The time {quote_text(time_name)}"
    time = rows.read_numbers(time_column, time_name, subject)
    rows.reject_rows(
        time < 0,
        f"{subject} is negative",
        "Measure it from the start of the follow-up, or declare a code with --missing-value (missing_values).",
    )
    entry_name, entry_times, has_clustered_entries = read_entry(entry, time_name, time, rows, design.groups)
    follow_up = FollowUp(entry_times, time, status.causes)
    return ParsedFollowUp(follow_up, time_name, status, entry_name, has_clustered_entries)


def _convert_structured_array(y: NDArray) -> pd.DataFrame:
    """Return the fields of `y` as a frame, with the boolean field last."""
    names = sorted(y.dtype.names or (), key=lambda name: y.dtype[name].kind == "b")
    return pd.DataFrame({name: y[name] for name in names})


def _reject_degenerate_follow_up(parsed: ParsedFollowUp) -> None:
    time = parsed.follow_up.exit
    is_event = parsed.follow_up.cause == EVENT
    if not is_event.any():
        raise InputError(
            f"The event column {quote_text(parsed.status.name)} marks no events, so every time is censored. At least "
            "one event is required."
        )
    if not time.any():
        raise InputError(
            f"The time {quote_text(parsed.time_name)} is 0 in every row. It must be the length of the follow-up."
        )
    if is_event.all() and time.min() == time.max() and len(time) > 1:
        raise InputError(f"Every row has its event at the same time ({time[0]:g}), so there is nothing to model.")


def _validate_horizon(horizon: float, parsed: ParsedFollowUp, design: Design) -> None:
    """Raise `InputError` unless `horizon` lies between the first event and the end of the follow-up."""
    time = parsed.follow_up.exit
    min_horizon = time[parsed.follow_up.cause == EVENT].min()
    max_horizon = time.max()
    if min_horizon <= horizon <= max_horizon:
        return
    problem = "beyond the follow-up" if horizon > max_horizon else "before the first event"
    sorted_times = privacy.sort_observations(time, design.row_frequencies)
    low, high = privacy.round_locations(sorted_times, [min_horizon, max_horizon])
    raise InputError(
        f"The horizon {horizon:g} lies {problem}. Choose one from about {low:g} to about {high:g}, in the unit of "
        f"{quote_text(parsed.time_name)}."
    )


def _compute_default_horizon(time: NDArray, event: NDArray[np.bool_], weights: NDArray) -> float:
    """Return the later of the median follow-up and the median event time, rounded down to two significant digits."""
    median_follow_up = compute_weighted_quantiles(time, weights, 0.5)
    median_event_time = compute_weighted_quantiles(time[event], weights[event], 0.5)
    min_positive_time = time[time > 0].min()
    exact_horizon = float(max(median_follow_up, median_event_time, min_positive_time))
    # More digits are used if two would put the horizon before the first event.
    first_event_time = time[event].min()
    for extra_digits in range(1, 16):
        horizon = _round_down(exact_horizon, exact_horizon / 10**extra_digits)
        if horizon >= first_event_time:
            return horizon
    return exact_horizon


def _round_down(value: float, max_step: float) -> float:
    """Round `value` down to a multiple of the largest power of ten that does not exceed `max_step`."""
    decimals = -int(np.floor(np.log10(max_step)))
    nearest = round(value, decimals)
    if nearest <= value:
        return nearest
    return round(nearest - 10.0**-decimals, decimals)


def _round_rare_horizon(horizon: float, time: NDArray, frequencies: NDArray) -> float:
    """Round `horizon` up if it is the exact time of a few rows, because it is stored and printed."""
    if horizon % 10 == 0 or horizon not in time:
        return horizon
    rounded_horizon = privacy.round_up(privacy.sort_observations(time, frequencies), horizon)
    return rounded_horizon if rounded_horizon <= time.max() else horizon
