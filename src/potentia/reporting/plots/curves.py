"""The plot of one input's effect curve."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from numpy.typing import NDArray

from potentia.data.schema import Column
from potentia.reporting import terminology
from potentia.reporting.plots.forest import draw_forest
from potentia.reporting.plots.style import (
    BLUE,
    DASHED,
    GRAY,
    LIGHT_GRAY,
    ensure_axes,
    ensure_row_axes,
    format_effect_axis_label,
    format_tick_label,
    get_literal_text_properties,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
    set_value_ticks,
)
from potentia.reporting.tables.estimates import Estimate
from potentia.reporting.views import MAX_NAMED_LEVELS, ModelOverview

_HISTOGRAM_HEIGHT = 0.12  # As a fraction of the height of the Axes.
_HISTOGRAM_EDGE_COUNT = 25
_LISTED_EXTREME_LEVEL_COUNT = 3
# Beyond these numbers of points, a line is drawn without markers.
_MAX_CURVE_MARKERS = 12
_MAX_LEVEL_MARKERS = 200


def plot_curve(table: pd.DataFrame, column: Column, overview: ModelOverview, ax: Axes | None = None) -> Axes:
    """Plot the `curve()` of `column`: as a line, a forest plot of its levels, or a caterpillar plot of many levels."""
    effect_label = format_effect_axis_label(overview, table.attrs["outcome"])
    input_label = format_tick_label(overview.labels.get_axis_label(column.name))
    table = table.copy()
    table[["effect", "ci_low", "ci_high"]] *= terminology.get_display_factor(overview.target)
    if not column.levels:
        ax = ensure_axes(ax)
        _draw_continuous_curve(ax, table, is_date=column.kind == "date")
        set_axis_labels(ax, input_label, effect_label)
    elif len(table) > MAX_NAMED_LEVELS:
        table = table[table["effect"].notna()].sort_values("effect", kind="stable")
        ax = ensure_axes(ax, 6.5, 3.6)
        _draw_caterpillar(ax, table)
        set_axis_labels(ax, f"{len(table):,} levels of {input_label}, in the order of their effects", effect_label)
    else:
        ax = ensure_row_axes(ax, len(table))
        _draw_levels(ax, table, column, overview)
        set_axis_labels(ax, effect_label, f"{input_label} (rows)")
    return ax


def _draw_caterpillar(ax: Axes, table: pd.DataFrame) -> None:
    """Draw the levels of `table`, which is sorted by effect, and list the extreme ones in the empty corners."""
    level_count = len(table)
    x = np.arange(1, level_count + 1)
    ax.axhline(0, color=GRAY, linewidth=0.6, linestyle=DASHED)
    line_format = "o" if level_count <= _MAX_LEVEL_MARKERS else "-"
    ax.plot(x, table["effect"], line_format, color=BLUE, markersize=3, markeredgewidth=0, linewidth=2)

    # The limits are fixed before the intervals are drawn, so that the widest interval does not determine them.
    low, high = ax.get_ylim()
    padding = 0.3 * (high - low)
    ax.set_ylim(low - padding, high + padding)
    # All intervals form one line with NaN gaps, because thousands of separate lines would make a large SVG.
    interval_y = table[["ci_low", "ci_high"]].assign(gap=np.nan).to_numpy().ravel()
    line_width = max(0.2, min(1.4, 200 / level_count))
    ax.plot(x.repeat(3), interval_y, color=BLUE, alpha=0.25, linewidth=line_width)

    _list_extreme_levels(ax, "Highest", table["value"][::-1], (0.02, 0.98), ha="left", va="top")
    _list_extreme_levels(ax, "Lowest", table["value"], (0.98, 0.02), ha="right", va="bottom")
    set_plain_ticks(ax.xaxis)
    set_plain_ticks(ax.yaxis)


def _list_extreme_levels(
    ax: Axes, title: str, levels: pd.Series, position: tuple[float, float], ha: str, va: str
) -> None:
    """Write the first few of `levels` at `position`, which is in Axes coordinates."""
    names = [format_tick_label(level, 16) for level in levels.head(_LISTED_EXTREME_LEVEL_COUNT)]
    text = f"{title}: {', '.join(names)}"
    ax.text(
        *position, text, ha=ha, va=va, fontsize="small", transform=ax.transAxes, **get_literal_text_properties(text)
    )


def _draw_levels(ax: Axes, table: pd.DataFrame, column: Column, overview: ModelOverview) -> None:
    """Draw a forest plot with a row per level, labeled with its row count."""
    estimates = [Estimate(record.effect, low=record.ci_low, high=record.ci_high) for record in table.itertuples()]
    draw_forest(ax, estimates, _compute_effect_limits(table))
    # The table of a numeric input has a final row for missing values only if there are any.
    names = [*column.levels, "missing"] if column.is_numeric else table["value"]
    names = [overview.labels.get_value_label(column.name, name) for name in names]
    labels = [
        f"{format_tick_label(name)} ({row_count:,.0f})" for name, row_count in zip(names, table["rows"], strict=False)
    ]
    set_row_labels(ax, labels)


def _draw_continuous_curve(ax: Axes, table: pd.DataFrame, *, is_date: bool) -> None:
    """Draw the curve with its band above a histogram of the rows. It is dotted where it has no band."""
    curve = table[table["value"].notna()]
    missing = table[table["value"].isna()]  # At most one row, with the effect of a missing value.
    has_band = curve["ci_low"].notna().to_numpy()
    if has_band.any():
        # Without an interval it rests on a few rows, whose noise would determine the scale of the whole figure.
        missing = missing[missing["ci_low"].notna()]

    x = dates.date2num(curve["value"].to_numpy()) if is_date else curve["value"].to_numpy(float)
    ax.axhline(0, color=GRAY, linewidth=0.6, linestyle=DASHED)
    ax.fill_between(x, curve["ci_low"], curve["ci_high"], color=BLUE, alpha=0.18, linewidth=0)
    marker = "o" if len(x) <= _MAX_CURVE_MARKERS else ""
    ax.plot(x, curve["effect"].where(has_band), color=BLUE, linewidth=1.8, marker=marker, markersize=3)
    if not has_band.all():
        ax.plot(x, curve["effect"], ":", color=BLUE, linewidth=1.4)

    x_span = np.ptp(x) or 1
    right_padding = 0.03
    if not missing.empty:
        _draw_missing_value_effect(ax, x[-1] + 0.16 * x_span, missing.iloc[0])
        right_padding = 0.29

    low, high = _compute_effect_limits(pd.concat([curve, missing]))
    ax.set_ylim(low - (high - low) * _HISTOGRAM_HEIGHT, high)
    _draw_histogram(ax, x, curve["rows"].to_numpy())
    ax.set_xlim(x[0] - 0.03 * x_span, x[-1] + right_padding * x_span)
    set_plain_ticks(ax.yaxis)
    set_value_ticks(ax, x, is_date=is_date)


def _draw_missing_value_effect(ax: Axes, x: float, estimate: pd.Series) -> None:
    ax.vlines(x, estimate["ci_low"], estimate["ci_high"], color=BLUE, linewidth=1.4)
    ax.plot(x, estimate["effect"], "D", color=BLUE, markersize=4.5)
    ax.text(x, 0.01, "missing", ha="center", va="bottom", fontsize="small", transform=ax.get_xaxis_transform())


def _compute_effect_limits(table: pd.DataFrame) -> tuple[float, float]:
    """Return axis limits that include zero, all effects, and the nearby part of their intervals.

    The intervals are clipped so that a wide one in a sparse tail does not flatten the curve.
    """
    min_effect = min(table["effect"].min(), 0)
    max_effect = max(table["effect"].max(), 0)
    interval_widths = (table["ci_high"] - table["ci_low"]).dropna()
    median_width = interval_widths.median() if len(interval_widths) else 0
    max_extension = max(0.4 * (max_effect - min_effect), median_width)
    low = np.fmin(min_effect, table["ci_low"].min()).clip(min=min_effect - max_extension)
    high = np.fmax(max_effect, table["ci_high"].max()).clip(max=max_effect + max_extension)
    padding = 0.05 * (high - low) or 1
    return low - padding, high + padding


def _draw_histogram(ax: Axes, x: NDArray, row_counts: NDArray) -> None:
    """Draw a histogram along the bottom of `ax`. `row_counts[i]` counts the rows that are nearest to `x[i]`.

    Each count is spread uniformly between the midpoints around its grid point, and summed in bins of equal width.
    """
    if len(x) < 2:
        return
    if len(x) <= _HISTOGRAM_EDGE_COUNT and np.all(np.diff(x) == 1):
        # Consecutive integers get one bin each.
        grid_edges = np.append(x - 0.5, x[-1] + 0.5)
        bin_edges = grid_edges
    else:
        midpoints = (x[1:] + x[:-1]) / 2
        grid_edges = np.concatenate([[x[0]], midpoints, [x[-1]]])
        bin_edges = np.linspace(x[0], x[-1], _HISTOGRAM_EDGE_COUNT)
    cumulative_counts = np.concatenate([[0], np.cumsum(row_counts)])
    bin_counts = np.diff(np.interp(bin_edges, grid_edges, cumulative_counts))
    heights = _HISTOGRAM_HEIGHT * bin_counts / (bin_counts.max() or 1)
    ax.fill_between(
        bin_edges,
        np.append(heights, 0),
        step="post",
        color=LIGHT_GRAY,
        linewidth=0,
        zorder=0,
        transform=ax.get_xaxis_transform(),
    )
