"""The plot of the training history."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from potentia.errors import InputError
from potentia.reporting.plots.style import BLUE, GRAY, ensure_axes, set_axis_labels, set_plain_ticks

#: The axis label for each column of `history()`.
MEASURE_LABELS = {
    "validation_loss": "Validation loss",
    "joint_information": "Joint information",
    "potentiality": "Synchronic potentiality",
    "entropy": "Entropy",
    "ratio_potentiality": "Ratio potentiality",
    "divergence": "Divergence",
    "significant_ratio_potentiality": "Ratio potentiality, significant inputs",
    "similarity": "Similarity",
}


def plot_history(table: pd.DataFrame, measure: str, ax: Axes | None = None) -> Axes:
    """Plot the column `measure` of `history()` by step, with a thin line per member and a thick one for the mean."""
    if measure not in MEASURE_LABELS:
        raise InputError(f"measure must be one of {', '.join(map(repr, MEASURE_LABELS))}, not {measure!r}.")
    ax = ensure_axes(ax)
    member_lines = [history.to_numpy(float) for _, history in table.groupby("member")[["step", measure]]]
    ax.add_collection(LineCollection(member_lines, color=GRAY, linewidth=0.6, alpha=0.5))
    means = compute_member_means(table, measure)
    marker = "o" if len(means) == 1 else ""
    ax.plot(means.index, means, color=BLUE, linewidth=1.8, marker=marker)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    set_plain_ticks(ax.yaxis)
    set_axis_labels(ax, "Step", MEASURE_LABELS[measure])
    return ax


def compute_member_means(history: pd.DataFrame, measure: str) -> pd.Series:
    """Return the members' mean of `measure` by step.

    A member that has stopped keeps its last value, so that the mean does not jump.
    """
    return history.pivot(index="step", columns="member", values=measure).ffill().mean(axis=1)
