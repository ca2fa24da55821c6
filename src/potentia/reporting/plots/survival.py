"""The plot of adjusted survival or cumulative incidence curves, above the numbers at risk."""

import textwrap
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from potentia.families.survival import Survival
from potentia.limits import MIN_SHARED_ROWS
from potentia.reporting import terminology
from potentia.reporting.plots.style import (
    DASHED,
    GRAY,
    PALETTE,
    add_literal_legend,
    ensure_axes,
    format_tick_label,
    get_literal_text_properties,
    set_axis_labels,
    set_plain_ticks,
)
from potentia.reporting.views import ModelOverview

_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_TIME_TICKS = 5
# In multiples of the font size.
_RISK_TABLE_OFFSET = 3.8  # From the x axis, past its tick labels and its label.
_LINE_HEIGHT = 1.2


def plot_survival_curves(table: pd.DataFrame, overview: ModelOverview, ax: Axes | None = None) -> Axes:
    """Plot one input's rows of `survival_curves()`. A vertical line marks the horizon."""
    target = overview.target
    name = table["input"].iloc[0]
    is_incidence = "incidence" in table
    column = "incidence" if is_incidence else "survival"
    origin = 0 if is_incidence else 1  # The value of every curve at time 0.

    ax = ensure_axes(ax, 5.2, 4)
    ax.axvline(cast(Survival, target.family).horizon, color=GRAY, linewidth=0.8, linestyle=DASHED)
    lines = []
    value_labels = []
    curves = []
    for index, (value, curve) in enumerate(table.groupby("value", sort=False)):
        color = PALETTE[index % len(PALETTE)]
        line_style = _LINE_STYLES[index % len(_LINE_STYLES)]
        times = [0, *curve["time"]]  # The curves of a model file of format 2 lack time 0.
        band = [origin, *curve["ci_low"]], [origin, *curve["ci_high"]]
        ax.fill_between(times, *band, color=color, alpha=0.13, linewidth=0)
        lines += ax.plot(times, [origin, *curve[column]], color=color, linestyle=line_style, linewidth=1.6)
        value_labels.append(format_tick_label(overview.labels.get_value_label(name, str(value)), 18))
        curves.append(curve)

    low, high = np.clip(ax.get_ylim(), 0, 1)
    ax.set(xlim=(0, None), ylim=(low, high))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=_MAX_TIME_TICKS)
    set_plain_ticks(ax.xaxis)
    legend_title = textwrap.fill(format_tick_label(overview.labels.get_heading(name), 40), 18)
    add_literal_legend(ax, lines, value_labels, title=legend_title, loc="upper left", bbox_to_anchor=(1, 1))
    event = format_tick_label(terminology.describe_event(overview, target.index_names[0]), 30)
    y_label = f"Cumulative incidence of\n{event}" if is_incidence else f"Probability free of\n{event}"
    set_axis_labels(ax, format_tick_label(overview.labels.get_axis_label(target.name)), y_label)
    if table["at_risk"].notna().any():
        _draw_numbers_at_risk(ax, curves, value_labels)
    return ax


def _draw_numbers_at_risk(ax: Axes, curves: list[pd.DataFrame], value_labels: list[str]) -> None:
    """Write a line of counts per curve under the axis, at the curves' times that are nearest to round numbers."""
    times = curves[0]["time"].to_numpy()
    round_times = np.asarray(MaxNLocator(_MAX_TIME_TICKS, steps=[1, 2, 5, 10]).tick_values(0, times.max()))
    round_times = round_times[round_times <= times.max()]
    indices = np.unique(np.abs(times - round_times[:, np.newaxis]).argmin(axis=1))
    ax.set_xticks(times[indices])
    _write_under_axis(ax, "Number at risk", 0, line=0, ha="center", fontweight="bold")
    for index, (curve, value_label) in enumerate(zip(curves, value_labels, strict=True)):
        color = PALETTE[index % len(PALETTE)]
        _write_under_axis(ax, value_label, 1.08 * ax.get_xlim()[1], line=index + 1, ha="left", color=color)
        for time, count in curve[["time", "at_risk"]].to_numpy()[indices]:
            text = f"<{MIN_SHARED_ROWS}" if np.isnan(count) else f"{count:,.0f}"
            _write_under_axis(ax, text, time, line=index + 1, ha="center", color=color)


def _write_under_axis(ax: Axes, text: str, x: float, line: int, **properties: Any) -> None:
    offset = (_RISK_TABLE_OFFSET + _LINE_HEIGHT * line) * rcParams["font.size"]
    ax.annotate(
        text,
        (x, 0),
        xycoords=("data", "axes fraction"),
        xytext=(0, -offset),
        textcoords="offset points",
        va="top",
        fontsize="small",
        annotation_clip=False,
        **properties,
        **get_literal_text_properties(text),
    )
