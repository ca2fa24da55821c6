"""Weights and prototypes, drawn from plain tables."""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from potentia.errors import InputError, require_number
from potentia.reporting.plots.style import (
    BLUE,
    GRAY,
    LIGHT_GRAY,
    ORANGE,
    TEXT_COLOR,
    ensure_axes,
    ensure_row_axes,
    format_tick_label,
    get_literal_text_properties,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)
from potentia.reporting.plots.training import compute_member_means

_MAX_INPUTS = 25
_MAX_LABEL_LENGTH = 28
MAX_IMAGES_PER_ROW = 5
_MAX_LEGEND_LAYERS = 6
_UNIT_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])


def select_largest_rows(table: pd.DataFrame, row_count: int = _MAX_INPUTS) -> pd.DataFrame:
    """Return the rows of largest norm, in their original order."""
    indices = np.argsort(-np.linalg.norm(table, axis=1), kind="stable")[:row_count]
    return table.iloc[np.sort(indices)]


def normalize_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Divide each column by its largest magnitude."""
    return (table / table.abs().max()).fillna(0)


def draw_hinton(matrix: pd.DataFrame, column_label: str, ax: Axes | None = None) -> Axes:
    """Draw squares whose areas are the weights, filled if positive and open if negative."""
    weights = matrix.to_numpy()
    row_count, column_count = matrix.shape
    ax = ensure_axes(ax, 2 + 0.24 * min(column_count, 32), 0.8 + 0.24 * row_count)
    half_sides = 0.45 * np.sqrt(np.abs(weights) / (np.abs(weights).max() or 1))
    centers = np.stack(np.meshgrid(np.arange(column_count) + 1, np.arange(row_count)), axis=-1)
    corners = centers[..., np.newaxis, :] + half_sides[..., np.newaxis, np.newaxis] * _UNIT_SQUARE
    # One path per sign draws far faster, and makes a far smaller file, than one patch per weight.
    for mask, face_color, edge_color in ((weights > 0, BLUE, BLUE), (weights < 0, "white", ORANGE)):
        squares = Path.make_compound_path(*(Path(square, closed=True) for square in corners[mask]))
        ax.add_artist(PathPatch(squares, facecolor=face_color, edgecolor=edge_color, linewidth=0.7, in_layout=False))
    set_row_labels(ax, [format_tick_label(name, _MAX_LABEL_LENGTH) for name in matrix.index])
    ax.set(xlim=(0.4, column_count + 0.6), aspect="equal")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    ax.spines[:].set(visible=True, color=LIGHT_GRAY)
    set_axis_labels(ax, column_label)
    return ax


def draw_bars(table: pd.DataFrame, axis_label: str, highlight: Collection[str] = (), ax: Axes | None = None) -> Axes:
    """Draw the rows' means as bars and, if there are several columns, their values as dots."""
    ax = ensure_row_axes(ax, len(table))
    y = np.arange(len(table))
    bars = ax.barh(y, table.mean(axis=1), 0.7, color=BLUE, alpha=0.6)
    for index in np.flatnonzero(table.index.isin(highlight)):
        # A band behind the row, because the bar itself may be too short to see.
        ax.axhspan(index - 0.5, index + 0.5, color=ORANGE, alpha=0.15, linewidth=0, zorder=0)
        bars[index].set(facecolor=ORANGE, alpha=0.8)
    if table.shape[1] > 1:
        ax.plot(
            table.to_numpy().ravel(), y.repeat(table.shape[1]), "o", color=TEXT_COLOR, markersize=2, markeredgewidth=0
        )
    return _format_bar_axes(ax, table.index, axis_label)


def draw_comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the normalized `correlation` (open bars) beside the normalized `weight` (filled bars)."""
    ax = ensure_row_axes(ax, len(table))
    y = np.arange(len(table))
    ax.barh(y - 0.19, table["correlation"], 0.34, color="white", edgecolor=GRAY, linewidth=0.8, label="Supposed")
    ax.barh(y + 0.19, table["weight"], 0.34, color=BLUE, label="Estimated")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0, columnspacing=1)
    return _format_bar_axes(ax, table.index, "Weight over the largest")


def _format_bar_axes(ax: Axes, names: pd.Index, axis_label: str) -> Axes:
    ax.axvline(0, color=GRAY, linewidth=0.8)
    set_plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=4)
    set_row_labels(ax, [format_tick_label(name, _MAX_LABEL_LENGTH) for name in names])
    set_axis_labels(ax, axis_label)
    return ax


def draw_images(weights: pd.Series, shape: Sequence[int], ax: Axes | None = None) -> Axes:
    """Draw one column of a prototype's table as one image per outcome, each scaled to its largest magnitude."""
    titles = [""]
    if isinstance(weights.index, pd.MultiIndex):
        titles = [format_tick_label(name, 16) for name in weights.index.unique("outcome")]
    validate_image_shape(shape, len(weights) // len(titles))
    height, width = shape
    images = weights.to_numpy(float).reshape(len(titles), height, width)
    column_count = min(len(images), MAX_IMAGES_PER_ROW)
    row_count = math.ceil(len(images) / column_count)
    ax = ensure_axes(ax, 0.4 + 1.3 * column_count, 0.2 + 1.5 * row_count)
    x_pitch = 1.1 * width
    y_pitch = height + 0.3 * max(height, width)
    for index, image in enumerate(images):
        left = index % column_count * x_pitch
        top = index // column_count * y_pitch
        limit = np.abs(image).max() or 1
        extent = (left, left + width, top + height, top)
        ax.imshow(image, cmap="RdBu", vmin=-limit, vmax=limit, extent=extent, interpolation="none", origin="upper")
        ax.text(
            left + width / 2, top, titles[index], ha="center", va="bottom", **get_literal_text_properties(titles[index])
        )
    ax.set_xlim(0, (column_count - 1) * x_pitch + width)
    ax.set_ylim((row_count - 1) * y_pitch + height, height - y_pitch)
    ax.set_axis_off()
    return ax


def validate_image_shape(shape: Sequence[int], input_count: int) -> None:
    """Raise `InputError` unless `shape` is a (height, width) of `input_count` pixels."""
    if not isinstance(shape, list | tuple) or len(shape) != 2:
        raise InputError(f"The image shape must be (height, width), not {shape!r}.")
    for length in shape:
        require_number("Each length of the image shape", length, at_least=1, integer=True)
    if math.prod(shape) != input_count:
        raise InputError(f"The image shape {tuple(shape)} has {math.prod(shape)} pixels; expected {input_count}.")


def draw_connections(
    matrices: Sequence[NDArray], input_names: Sequence[str], output_names: Sequence[str], ax: Axes | None = None
) -> Axes:
    """Draw each nonzero weight as a line whose width is its magnitude in its layer. Unconnected units are omitted."""
    unit_indices = find_connected_units(matrices)
    max_unit_count = max(map(len, unit_indices))
    ax = ensure_axes(ax, 3 + 0.9 * len(matrices), 1.2 + 0.2 * min(max_unit_count, 60))
    heights = [(np.arange(len(indices)) + 0.5) / max(len(indices), 1) for indices in unit_indices]
    for layer, (sources, targets) in enumerate(pairwise(unit_indices)):
        max_magnitude = np.abs(matrices[layer]).max() or 1
        weights = matrices[layer][np.ix_(sources, targets)] / max_magnitude
        for mask, color, style in ((weights > 0, BLUE, "solid"), (weights < 0, ORANGE, (0, (3, 1)))):
            segments = [
                [(layer, heights[layer][source]), (layer + 1, heights[layer + 1][target])]
                for source, target in np.argwhere(mask)
            ]
            widths = 0.3 + 2.2 * np.abs(weights[mask])
            if segments:
                ax.add_collection(LineCollection(segments, color=color, linewidths=widths, linestyle=style, alpha=0.75))
    for layer, y in enumerate(heights):
        ax.plot(np.full(len(y), layer), y, "o", color="white", markeredgecolor=TEXT_COLOR, markersize=6)
    names = [format_tick_label(input_names[index], _MAX_LABEL_LENGTH) for index in unit_indices[0]]
    ax.set_yticks(heights[0], names, **get_literal_text_properties(*names))
    for index, y in zip(unit_indices[-1], heights[-1], strict=True):
        name = format_tick_label(output_names[index], 16)
        ax.annotate(
            name,
            (len(matrices), y),
            (7, 0),
            textcoords="offset points",
            va="center",
            **get_literal_text_properties(name),
        )
    ax.set_xticks(range(len(matrices) + 1), ["Input", *map(str, range(1, len(matrices))), "Output"])
    ax.set(xlim=(-0.02 * len(matrices), 1.02 * len(matrices)), ylim=(1, 0))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def find_connected_units(matrices: Sequence[NDArray]) -> list[NDArray[np.intp]]:
    """Return the indices of the inputs and hidden units that have a nonzero weight, and of all outputs."""
    masks = [matrix.any(axis=1) for matrix in matrices]
    for mask, incoming in zip(masks[1:], matrices, strict=False):
        mask |= incoming.any(axis=0)
    return [*map(np.flatnonzero, masks), np.arange(matrices[-1].shape[1])]


def draw_layer_history(history: pd.DataFrame, measure: str, axis_label: str, ax: Axes | None = None) -> Axes:
    """Draw the members' mean of a measure by step, with one line per layer, from dark at the input to light."""
    ax = ensure_axes(ax)
    layer_count = history["layer"].nunique()
    colors = colormaps["viridis"](np.linspace(0, 0.85, layer_count))
    labeled_layers = np.linspace(0, layer_count - 1, _MAX_LEGEND_LAYERS).round()
    for layer, table in history.groupby("layer"):
        means = compute_member_means(table, measure)
        marker = "o" if len(means) == 1 else ""
        (line,) = ax.plot(means.index, means, color=colors[layer], linewidth=1.3, marker=marker)
        if layer in labeled_layers:
            line.set_label(str(layer))
    ax.legend(title="Layer", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, handlelength=1)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    set_plain_ticks(ax.yaxis)
    set_axis_labels(ax, "Step", axis_label)
    return ax
