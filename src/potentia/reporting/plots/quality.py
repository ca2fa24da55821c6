"""Plots of a model's out-of-fold loss and calibration."""

import pandas as pd
from matplotlib.axes import Axes

from potentia.data.target import Target
from potentia.reporting import terminology
from potentia.reporting.formatting import capitalize_first, format_number
from potentia.reporting.plots.style import (
    BLUE,
    DASHED,
    GRAY,
    MARKERS,
    PALETTE,
    add_literal_legend,
    ensure_axes,
    format_tick_label,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)

_MAX_LEGEND_ROWS = 4
_MAX_LEGEND_COLUMNS = 5
_MAX_LEGEND_WIDTH = 32  # In characters.
_LEGEND_HANDLE_WIDTH = 4  # In characters.


def plot_scores(table: pd.DataFrame, target: Target, *, ax: Axes | None = None) -> Axes:
    """Plot the losses of `scores()`. Each baseline has the 95% interval of its difference from potentia."""
    model_names = terminology.get_model_names(target)
    table = table.loc[list(model_names)]
    potentia_loss = table.loc["potentia", "loss"]
    baselines = table.iloc[1:]

    ax = ensure_axes(ax, 5, 1.9)
    lows = potentia_loss + baselines["gain_low"]
    highs = potentia_loss + baselines["gain_high"]
    ax.hlines([1, 2], lows, highs, color=GRAY, linewidth=1.4)
    ax.axvline(potentia_loss, color=BLUE, linewidth=0.8, linestyle=DASHED)
    ax.scatter(table["loss"], range(3), color=[BLUE, GRAY, GRAY], zorder=3)
    for y, loss in enumerate(table["loss"]):
        ax.annotate(format_number(loss), (loss, y), xytext=(4, 4), textcoords="offset points", fontsize="small")

    ax.margins(x=0.12)
    set_plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=5)
    set_row_labels(ax, list(model_names.values()))
    set_axis_labels(ax, f"{capitalize_first(target.family.terminology.loss)} on held-out rows (lower is better)")
    return ax


def plot_calibration(table: pd.DataFrame, target: Target, *, outcome: object = None, ax: Axes | None = None) -> Axes:
    """Plot the observed against the predicted mean of each bin of `calibration()`, for `outcome` or for all classes."""
    if outcome is not None:
        label = terminology.choose_outcome(table["outcome"].unique().tolist(), outcome)
        table = table[table["outcome"] == label]

    ax = ensure_axes(ax, 4.2, 3.8)
    values = table[["predicted", "observed"]]
    max_value = values.max(axis=None)
    diagonal = [values.min(axis=None), max_value]
    ax.plot(diagonal, diagonal, color=GRAY, linewidth=0.8, linestyle=DASHED)
    _draw_calibration_curves(ax, table)

    ax.locator_params(nbins=5 if max_value < 10_000 else 4)
    set_plain_ticks(ax.xaxis)
    set_plain_ticks(ax.yaxis)
    response = target.family.terminology.response
    y_label = "Observed proportion" if target.family.has_classes else f"Observed {response}"
    set_axis_labels(ax, f"Predicted {response}", y_label)
    return ax


def _draw_calibration_curves(ax: Axes, table: pd.DataFrame) -> None:
    """Draw a line per outcome, or points of one color if the outcomes are too many for a legend."""
    outcomes = table["outcome"].unique().tolist()
    names = [format_tick_label(outcome, 20) for outcome in outcomes]
    entry_width = max(map(len, names)) + _LEGEND_HANDLE_WIDTH
    column_count = max(1, min(_MAX_LEGEND_COLUMNS, _MAX_LEGEND_WIDTH // entry_width))
    if len(outcomes) > min(len(MARKERS), _MAX_LEGEND_ROWS * column_count):
        ax.plot(table["predicted"], table["observed"], "o", color=BLUE, markersize=3, alpha=0.4, markeredgewidth=0)
        return

    lines = []
    for index, outcome in enumerate(outcomes):
        bins = table[table["outcome"] == outcome]
        color = PALETTE[index % len(PALETTE)]
        lines += ax.plot(
            bins["predicted"], bins["observed"], marker=MARKERS[index], color=color, markersize=4, linewidth=1
        )
    if len(outcomes) > 1:
        add_literal_legend(ax, lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=column_count)
