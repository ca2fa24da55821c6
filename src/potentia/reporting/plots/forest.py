"""Forest plots: one estimate with its interval per row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter

from potentia.reporting.plots.style import (
    BLUE,
    GRAY,
    ORANGE,
    add_legend_above,
    ensure_row_axes,
    format_effect_axis_label,
    format_tick_label,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)
from potentia.reporting.tables.analysis_labels import RowLabel, extract_estimates, format_row_labels, get_labels
from potentia.reporting.tables.effect_table import EffectRow, EffectTable
from potentia.reporting.tables.estimates import Estimate, compute_axis_limits, get_null_value
from potentia.reporting.views import ModelOverview


def plot_effects(table: EffectTable, overview: ModelOverview, ax: Axes | None = None) -> Axes:
    """Plot the effects of `table`, each with the regression's estimate just below it."""
    rows = []
    row_labels = []
    is_significant = []
    for block in table.blocks:
        for row in block.rows:
            if row.contrast:  # A heading has none.
                rows.append(row)
                row_labels.append(_format_effect_label(block.label, row))
                is_significant.append(block.is_significant)

    ax = ensure_row_axes(ax, len(rows) + 1)
    estimates = [row.estimate or Estimate() for row in rows]
    draw_forest(ax, estimates, table.compute_axis_limits(), is_significant, is_ratio=table.is_ratio)

    y = np.arange(len(rows))
    regression_effects = [row.regression.value for row in rows]
    ax.plot(regression_effects, y + 0.28, "^", color=ORANGE, markersize=4, label="Regression")
    reference_y = y[[row.is_reference for row in rows]]
    reference_x = np.full(len(reference_y), get_null_value(table.is_ratio))
    ax.plot(reference_x, reference_y, "s", color=GRAY, markersize=3.5)

    set_row_labels(ax, row_labels)
    set_axis_labels(ax, format_effect_axis_label(overview, table.outcome, is_ratio=table.is_ratio))
    add_legend_above(ax)
    return ax


def plot_subgroups(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a table from an analysis's `effect`. A marker is filled if its interval excludes the null value."""
    labels = get_labels(table)
    estimates = extract_estimates(table)
    null_value = get_null_value(labels.is_ratio)
    is_significant = [estimate.is_different_from(null_value) for estimate in estimates]
    limits = compute_axis_limits([[estimate] for estimate in estimates], is_ratio=labels.is_ratio)

    ax = ensure_row_axes(ax, len(table))
    draw_forest(ax, estimates, limits, is_significant, is_ratio=labels.is_ratio)
    set_row_labels(ax, _format_subgroup_labels(format_row_labels(table), labels.by))
    axis_label = labels.quantity
    if labels.unit:
        axis_label += f" ({format_tick_label(labels.unit)})"
    set_axis_labels(ax, axis_label)
    return ax


def draw_forest(
    ax: Axes,
    estimates: Sequence[Estimate],
    limits: tuple[float, float],
    is_significant: Sequence[bool] | bool = True,
    *,
    is_ratio: bool = False,
) -> None:
    """Draw `estimates` at y = 0, 1, ..., filled where `is_significant`. An arrow marks what `limits` clip."""
    values, lows, highs = np.array([(estimate.value, estimate.low, estimate.high) for estimate in estimates]).T
    y = np.arange(len(values))
    ax.axvline(get_null_value(is_ratio), color=GRAY, linewidth=0.8)
    ax.hlines(y, lows, highs, color=BLUE, linewidth=1.4)

    has_interval = ~np.isnan(lows)
    is_filled = np.array(is_significant)
    for label, mask, marker, edge_color, face_color in (
        ("Significant", has_interval & is_filled, "o", BLUE, BLUE),
        ("Not significant", has_interval & ~is_filled, "o", BLUE, "white"),
        ("No interval", ~has_interval & ~np.isnan(values), "x", GRAY, GRAY),
    ):
        if mask.any():
            ax.plot(
                values[mask], y[mask], marker, color=edge_color, markerfacecolor=face_color, markersize=5.5, label=label
            )

    left, right = limits
    if is_ratio:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(_choose_ratio_locator(right / left))
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.locator_params(axis="x", nbins=6)
    ax.set_xlim(limits)
    set_plain_ticks(ax.xaxis)

    is_clipped_left = np.fmin(lows, values) < left
    is_clipped_right = np.fmax(highs, values) > right
    for limit, mask, arrow in ((left, is_clipped_left, "<"), (right, is_clipped_right, ">")):
        if mask.any():
            ax.plot(np.full(mask.sum(), limit), y[mask], arrow, color=BLUE, markersize=4.5, clip_on=False)


def _choose_ratio_locator(limit_ratio: float) -> Locator:
    """Return the tick locator for a log axis whose upper limit is `limit_ratio` times its lower limit."""
    if limit_ratio < 6:
        return MaxNLocator(5)
    if limit_ratio < 300:
        return LogLocator(subs=(1, 2, 5))
    return LogLocator(subs=(1,))


def _format_effect_label(input_name: str, row: EffectRow) -> str:
    contrast = format_tick_label(row.contrast, 26)
    if row.name:
        return f"{format_tick_label(input_name, 30)}, {contrast}"
    suffix = " (ref.)" if row.is_reference else ""
    return f"{format_tick_label(input_name, 26)}: {contrast}{suffix}"


def _format_subgroup_labels(row_labels: list[RowLabel], by: str) -> list[str]:
    """Return the tick labels. A contrast that all subgroups share is omitted."""
    has_one_contrast = len({label.contrast for label in row_labels}) == 1
    tick_labels = []
    for contrast, subgroup in row_labels:
        parts = [by if has_one_contrast and subgroup else contrast, subgroup]
        tick_labels.append(": ".join(format_tick_label(part, 36) for part in parts if part))
    return tick_labels
