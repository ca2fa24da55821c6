"""The interaction plot: the effect along one input, at several values of another."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from numpy.typing import NDArray

from potentia.data.schema import Column
from potentia.inference.config import MIN_ROWS
from potentia.reporting import terminology
from potentia.reporting.formatting import choose_decimals, format_value
from potentia.reporting.plots.style import (
    DASHED,
    GRAY,
    MARKERS,
    PALETTE,
    add_literal_legend,
    ensure_axes,
    format_effect_axis_label,
    format_tick_label,
    get_literal_text_properties,
    select_most_frequent,
    set_axis_labels,
    set_plain_ticks,
    set_value_ticks,
)
from potentia.reporting.views import ModelOverview

_MAX_LINES = 5
_MAX_AXIS_LEVELS = 8
_MAX_HORIZONTAL_LABEL_LENGTH = 24  # Tick labels with more characters in total are rotated.


def plot_pair(
    grid: pd.DataFrame, first: Column, second: Column, overview: ModelOverview, ax: Axes | None = None
) -> Axes:
    """Plot the table `grid` of `pair()`. A line is dotted where its cells have fewer than `MIN_ROWS` rows.

    The x axis has the continuous input if only one is continuous, and otherwise the input with more values.
    """
    columns = {"first": first, "second": second}
    x_key, line_key = sorted(columns, key=lambda key: (bool(columns[key].levels), -grid[key].nunique()))
    x_column = columns[x_key]
    line_column = columns[line_key]

    ax = ensure_axes(ax, 5.2, 3.4)
    if x_column.levels:
        x_values, x = _set_level_axis(ax, grid, x_key, x_column, overview)
    else:
        x_values, x = _set_continuous_axis(ax, grid[x_key], is_date=x_column.kind == "date")

    if line_column.levels:
        line_values = select_most_frequent(grid, line_key, _MAX_LINES)
        colors = list(PALETTE)
    else:
        line_values = _select_evenly_spaced(grid[line_key], _MAX_LINES)
        colors = list(colormaps["viridis"](np.linspace(0, 0.85, len(line_values))))

    ax.axhline(0, color=GRAY, linewidth=0.6, linestyle=DASHED)
    lines = []
    for value, color, marker in zip(line_values, colors, MARKERS, strict=False):
        cells = grid[grid[line_key] == value].groupby(x_key)[["effect", "rows"]].mean().reindex(x_values)
        effects = cells["effect"] * terminology.get_display_factor(overview.target)
        ax.plot(x, effects, ":", color=color, linewidth=1)
        lines += ax.plot(x, effects.where(cells["rows"] >= MIN_ROWS), color=color, marker=marker, markersize=3.5)

    set_plain_ticks(ax.yaxis)
    line_names = [format_tick_label(name, 16) for name in _format_values(line_values, line_column, overview)]
    legend_title = format_tick_label(overview.labels.get_heading(line_column.name), 16)
    add_literal_legend(ax, lines, line_names, title=legend_title, loc="upper left", bbox_to_anchor=(1, 1))
    set_axis_labels(
        ax,
        format_tick_label(overview.labels.get_axis_label(x_column.name)),
        format_effect_axis_label(overview, grid.attrs["outcome"]),
    )
    return ax


def _set_continuous_axis(ax: Axes, grid_values: pd.Series, *, is_date: bool) -> tuple[list[Any], NDArray]:
    """Set the x ticks, and return the distinct values with their x coordinates."""
    values = sorted(grid_values.dropna().unique())
    x = dates.date2num(values) if is_date else np.array(values, float)
    set_value_ticks(ax, x, is_date=is_date)
    return values, x


def _set_level_axis(
    ax: Axes, grid: pd.DataFrame, key: str, column: Column, overview: ModelOverview
) -> tuple[list[Any], NDArray]:
    """Set the x ticks, and return the most frequent levels of `grid[key]` with their x coordinates."""
    levels = select_most_frequent(grid, key, _MAX_AXIS_LEVELS)
    names = [format_tick_label(name, 14) for name in _format_values(levels, column, overview)]
    text_properties = get_literal_text_properties(*names)
    if sum(map(len, names)) > _MAX_HORIZONTAL_LABEL_LENGTH:
        text_properties |= {"rotation": 30, "ha": "right"}
    ax.set_xticks(range(len(names)), names, **text_properties)
    ax.set_xlim(-0.3, len(names) - 0.7)
    return levels, np.arange(len(levels))


def _format_values(values: list[Any], column: Column, overview: ModelOverview) -> list[str]:
    """Format levels, or sorted numbers or dates with just enough precision to distinguish adjacent ones."""
    if column.levels or len(values) < 2:
        return [overview.labels.get_value_label(column.name, format_value(value)) for value in values]
    min_gap = min(upper - lower for lower, upper in pairwise(values))
    if column.kind != "date":
        values = [round(value, choose_decimals(min_gap, 2)) for value in values]
    elif min_gap.days >= 1:
        values = [value.normalize() for value in values]  # Drops the time of day.
    return [format_value(value) for value in values]


def _select_evenly_spaced(values: pd.Series, max_count: int) -> list[Any]:
    """Return at most `max_count` of the distinct values, evenly spaced by rank."""
    distinct_values = sorted(values.dropna().unique())
    count = min(len(distinct_values), max_count)
    indices = np.linspace(0, len(distinct_values) - 1, count).round().astype(int)
    return [distinct_values[index] for index in indices]
