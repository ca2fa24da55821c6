"""Bar charts of importances, interaction strengths and one row's contributions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from potentia.reporting import terminology
from potentia.reporting.formatting import format_number, format_value
from potentia.reporting.plots.style import (
    BLUE,
    GRAY,
    ORANGE,
    add_legend_above,
    ensure_row_axes,
    format_tick_label,
    select_top_rows,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)
from potentia.reporting.views import FindingsView, ModelOverview, is_significant


def plot_importances(view: FindingsView, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the importances of the `top` inputs. The bar of a significant input is filled."""
    inputs = select_top_rows(view.inputs, top)
    ax = ensure_row_axes(ax, len(inputs))
    face_colors = [BLUE if is_filled else "white" for is_filled in is_significant(inputs)]
    ax.barh(range(len(inputs)), inputs["importance"], height=0.65, color=face_colors, edgecolor=BLUE)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    set_row_labels(ax, [format_tick_label(view.labels.get_heading(name)) for name in inputs.index])
    set_axis_labels(ax, "Share of importance")
    legend_handles = [
        Patch(facecolor=BLUE, edgecolor=BLUE, label="Significant"),
        Patch(facecolor="white", edgecolor=BLUE, label="Not significant"),
    ]
    add_legend_above(ax, legend_handles)
    return ax


def plot_interactions(view: FindingsView, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the strengths of the `top` significant interactions."""
    interactions = select_top_rows(view.interactions, top)
    names = [
        " × ".join(format_tick_label(view.labels.get_heading(name), 26) for name in (pair.first, pair.second))
        for pair in interactions.itertuples()
    ]
    ax = _plot_signed_bars(ax, names, interactions["strength"].to_numpy())
    set_axis_labels(ax, f"Strength ({format_tick_label(terminology.get_link_unit(view))})")
    if interactions.empty:
        ax.set(xticks=[], xlim=(0, 1))
        ax.text(0.5, 0.5, "No interaction is significant.", ha="center", va="center", transform=ax.transAxes)
    return ax


def plot_contributions(
    explanation: pd.Series,
    input_values: Mapping[str, object],
    overview: ModelOverview,
    *,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Plot the `top` contributions of one row, and the sum of the others.

    `explanation` is a row of `explain()`, whose last entry is the baseline. `input_values` holds that row's inputs.
    """
    baseline = explanation.iloc[-1]
    contributions = explanation.iloc[:-1][list(input_values)]
    contributions = contributions.sort_values(key=np.abs, ascending=False)
    top_contributions = select_top_rows(contributions, top)
    names = []
    for name in top_contributions.index:
        value = overview.labels.get_value_label(name, format_value(input_values[name]))
        names.append(f"{format_tick_label(overview.labels.get_heading(name), 30)} = {format_tick_label(value, 20)}")
    values = top_contributions.tolist()
    if len(contributions) > top:
        names.append(f"{len(contributions) - top:,} others")
        values.append(contributions.iloc[top:].sum())

    ax = _plot_signed_bars(ax, names, np.array(values))
    unit = format_tick_label(terminology.get_link_unit(overview))
    raw_prediction = baseline + contributions.sum()
    set_axis_labels(
        ax, f"Contribution ({unit})\nfrom a baseline of {format_number(baseline)} to {format_number(raw_prediction)}"
    )
    return ax


def _plot_signed_bars(ax: Axes | None, names: list[str], values: NDArray) -> Axes:
    ax = ensure_row_axes(ax, len(names))
    colors = [BLUE if value >= 0 else ORANGE for value in values]
    ax.barh(range(len(names)), values, height=0.65, color=colors)
    ax.axvline(0, color=GRAY, linewidth=0.8)
    set_plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=6)
    set_row_labels(ax, names)
    return ax
