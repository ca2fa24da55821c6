"""Plots of propensity overlap and covariate balance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from potentia.data.display_labels import DisplayLabels
from potentia.reporting.formatting import format_value
from potentia.reporting.plots.style import (
    BLUE,
    DASHED,
    GRAY,
    ORANGE,
    PALETTE,
    add_legend_above,
    add_literal_legend,
    ensure_axes,
    ensure_row_axes,
    format_tick_label,
    select_most_frequent,
    select_top_rows,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)
from potentia.reporting.text.focus_statements import MAX_BALANCED_DIFFERENCE

#: Tick positions as fractions of the largest count. They are about evenly spaced on a square-root scale.
_SQRT_TICK_FRACTIONS = (0.02, 0.12, 0.35, 0.7)


def plot_overlap(table: pd.DataFrame, name: str, labels: DisplayLabels, ax: Axes | None = None) -> Axes:
    """Plot an analysis's `overlap` as a propensity histogram for each of the most frequent values of input `name`."""
    ax = ensure_axes(ax, 5.2, 3.4)
    values = select_most_frequent(table, "value", len(PALETTE))
    is_binary = len(values) == 2
    outlines = []
    for value, color in zip(values, PALETTE, strict=False):
        row_counts = table.loc[table["value"] == value, "rows"].to_numpy()
        bin_edges = np.linspace(0, 1, len(row_counts) + 1)
        ax.stairs(row_counts, bin_edges, color=color, alpha=0.18 if is_binary else 0, fill=True)
        outlines.append(ax.stairs(row_counts, bin_edges, color=color, linewidth=1.4))

    _set_sqrt_count_axis(ax, table["rows"].max())
    ax.set_xlim(0, 1)
    set_plain_ticks(ax.xaxis)
    value_names = [format_tick_label(labels.get_value_label(name, format_value(value)), 18) for value in values]
    add_literal_legend(
        ax,
        outlines,
        value_names,
        title=format_tick_label(labels.get_heading(name), 30),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=min(len(value_names), 3),
    )
    treatment = value_names[-1] if is_binary else "any level but the reference"
    set_axis_labels(ax, f"Propensity score for {treatment}", "Rows")
    return ax


def plot_balance(table: pd.DataFrame, *, top: int = 25, ax: Axes | None = None) -> Axes:
    """Plot an analysis's `balance` for the `top` covariates with the largest absolute differences."""
    differences = table[["before", "after"]].abs()
    order = np.argsort(-differences.max(axis=1).to_numpy(), kind="stable")
    differences = select_top_rows(differences.iloc[order], top)
    before = differences["before"]
    after = differences["after"]

    ax = ensure_row_axes(ax, len(differences) + 1)
    y = np.arange(len(differences))
    ax.axvline(MAX_BALANCED_DIFFERENCE, color=GRAY, linewidth=0.8, linestyle=DASHED)
    ax.hlines(y, before, after, color=GRAY, linewidth=0.6)
    ax.plot(before, y, "o", color=ORANGE, markerfacecolor="white", markersize=5, label="Before", clip_on=False)
    ax.plot(after, y, "o", color=BLUE, markersize=5, label="After weighting", clip_on=False)

    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5)
    set_plain_ticks(ax.xaxis)
    set_row_labels(ax, [format_tick_label(name, 26) for name in differences.index])
    ax.tick_params(axis="y", pad=6)  # Most markers lie on the left edge, next to the labels.
    set_axis_labels(ax, "Absolute standardised mean difference")
    add_legend_above(ax)
    return ax


def _set_sqrt_count_axis(ax: Axes, max_count: float) -> None:
    """Give the y axis a square-root scale, so that small counts stay visible."""
    ax.set_yscale("function", functions=(lambda counts: np.sqrt(np.maximum(counts, 0)), np.square))
    rounded_ticks = [float(f"{max_count * fraction:.1g}") for fraction in _SQRT_TICK_FRACTIONS]
    ax.set_yticks(sorted({0, *(tick for tick in rounded_ticks if tick >= 1)}))
    ax.set_ylim(0, 1.05 * max_count)
    set_plain_ticks(ax.yaxis)
