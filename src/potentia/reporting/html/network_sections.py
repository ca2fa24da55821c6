"""The report sections on prototypes and weights, and the report of `Networks`. All inputs are plain tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.networks.layers import LAYER_MEASURES
from potentia.networks.prototypes import compare_prototypes
from potentia.reporting.formatting import choose_weight_decimals, format_number
from potentia.reporting.html.figures import Chart, render_plot
from potentia.reporting.html.rendering import write_page
from potentia.reporting.plots import weights
from potentia.reporting.plots.training import MEASURE_LABELS

_MAX_CHART_ROWS = 15
_MAX_TABLE_ROWS = 40
_MAX_TABLE_MEMBERS = 12
_MAX_HINTON_ROWS = 20
_MAX_HINTON_COLUMNS = 24
_MAX_IMAGES = 20
_CHART_WIDTH = 4.9  # In inches, for two charts in a row


@dataclass(frozen=True)
class WeightRow:
    label: str
    weight: str
    agreement: str
    correlation: str
    members: tuple[tuple[str, float], ...]  # Each member's weight as text, and as a fraction of the largest.


@dataclass(frozen=True)
class PrototypeSection:
    fidelity: float
    comparison: dict[str, float]  # Empty without a supposed prototype.
    significant_count: int
    weight_count: int
    member_count: int
    charts: tuple[Chart, ...]
    rows: tuple[WeightRow, ...]


@dataclass(frozen=True)
class NetworkTables:
    """The data that `Networks.write_report` displays."""

    prototype: pd.DataFrame
    member_prototypes: pd.DataFrame
    joint_prototypes: pd.DataFrame  # Each member's adjusted weights (Eq. 11).
    fidelity: float
    layers: pd.DataFrame  # As `measure_layers` returns it.
    first_layer: pd.DataFrame  # Of member 0, indexed by input name.
    pruned_weights: Sequence[NDArray]  # Of member 0.
    output_labels: Sequence[str]
    layer_sizes: Sequence[tuple[int, ...]]  # One per member.
    row_count: int
    image_shape: tuple[int, int] | None


def build_prototype_section(prototype: pd.DataFrame, members: pd.DataFrame, fidelity: float) -> PrototypeSection:
    """Return the prototype's section, from the tables of `prototype()` and `prototype(members=True)`."""
    indices = _rank_rows(prototype["weight"])[:_MAX_CHART_ROWS]
    note = "Bars are the mean, and dots the single networks." if members.shape[1] > 1 else ""
    charts = [_render_member_chart("Collective weights", note, members)]
    comparison = {}
    significant_count = 0
    if "correlation" in prototype:
        comparison = compare_prototypes(prototype)
        significant_count = int(prototype["significant"].sum())
        normalized = _flatten_index(_normalize_outcomes(prototype[["correlation", "weight"]])).iloc[indices]
        title = "Estimated against supposed prototype"
        svg = render_plot(partial(weights.draw_comparison, normalized), title, _compute_chart_size(len(indices)))
        charts.append(Chart(title, "", svg))
    return PrototypeSection(
        fidelity=fidelity,
        comparison=comparison,
        significant_count=significant_count,
        weight_count=len(prototype),
        member_count=members.shape[1],
        charts=tuple(charts),
        rows=_format_rows(_flatten_index(prototype), members),
    )


def render_first_layer_charts(matrix: pd.DataFrame, joint_prototypes: pd.DataFrame, layer_count: int) -> list[Chart]:
    """Render the Hinton diagram of one member's first weight `matrix`, and the members' adjusted weights."""
    submatrix = weights.select_largest_rows(matrix, _MAX_HINTON_ROWS)
    submatrix = weights.select_largest_rows(submatrix.T, _MAX_HINTON_COLUMNS).T
    note = "The first layer of network 0. Area is magnitude; filled is positive."
    row_count, column_count = submatrix.shape
    if submatrix.shape != matrix.shape:
        note += f" The strongest {row_count} × {column_count} of {len(matrix):,} × {matrix.shape[1]:,} are shown."
    plot = partial(weights.draw_hinton, submatrix, "Output" if layer_count == 1 else "Hidden neuron")
    svg = render_plot(plot, "Hinton diagram", _compute_chart_size(row_count), anchor="NW")
    charts = [Chart("Hinton diagram", note, svg)]
    # Eq. 11 reads a sign from the output weights. Through more layers their plain product can have the wrong sign.
    if layer_count == 2:
        note = "The weights into each network’s hidden neuron of largest potentiality, signed by its output."
        charts.append(_render_member_chart("Adjusted weights", note, joint_prototypes))
    return charts


def render_layer_history_charts(history: pd.DataFrame) -> tuple[Chart, ...]:
    """Render a chart for each measure of `history(by_layer=True)`."""
    charts = []
    for measure in LAYER_MEASURES:
        title = f"{MEASURE_LABELS[measure]} by layer"
        svg = render_plot(partial(weights.draw_layer_history, history, measure, ""), title, (_CHART_WIDTH, 2.6))
        charts.append(Chart(title, "", svg))
    return tuple(charts)


def write_networks_report(tables: NetworkTables, path: str | PathLike[str]) -> None:
    """Write the report of `Networks` as an HTML page."""
    layer_means = tables.layers.groupby("layer")[list(LAYER_MEASURES)].mean()
    write_page(
        path,
        "reporting/html/templates/networks.html",
        tables=tables,
        architectures=list(dict.fromkeys("–".join(map(str, sizes)) for sizes in tables.layer_sizes)),
        prototype=build_prototype_section(tables.prototype, tables.member_prototypes, tables.fidelity),
        images=_render_image_charts(tables.prototype, tables.image_shape),
        first_layer=render_first_layer_charts(tables.first_layer, tables.joint_prototypes, len(layer_means)),
        layer_rows=[(layer, *map(format_number, values)) for layer, values in layer_means.iterrows()],
        connections=_render_connection_chart(tables),
    )


def _render_member_chart(title: str, note: str, members: pd.DataFrame) -> Chart:
    indices = _rank_rows(members.mean(axis=1))[:_MAX_CHART_ROWS]
    plot = partial(weights.draw_bars, _flatten_index(members).iloc[indices], "Weight")
    svg = render_plot(plot, title, _compute_chart_size(len(indices)))
    return Chart(title, note, svg)


def _render_image_charts(prototype: pd.DataFrame, shape: tuple[int, int] | None) -> list[Chart]:
    if shape is None:
        return []
    pixel_count = math.prod(shape)
    pixels = prototype.head(_MAX_IMAGES * pixel_count)
    image_count = len(pixels) // pixel_count
    note = f"The first {image_count} outputs." if len(pixels) < len(prototype) else ""
    size = (_CHART_WIDTH, 0.2 + 1.15 * math.ceil(image_count / weights.MAX_IMAGES_PER_ROW))
    titles = {"weight": "Estimated prototype", "correlation": "Supposed prototype"}
    return [
        Chart(title, note, render_plot(partial(weights.draw_images, pixels[column], shape), title, size))
        for column, title in titles.items()
        if column in pixels
    ]


def _render_connection_chart(tables: NetworkTables) -> Chart:
    matrices = tables.pruned_weights
    weight_count = sum(map(np.count_nonzero, matrices))
    max_unit_count = max(map(len, weights.find_connected_units(matrices)))
    plot = partial(weights.draw_connections, matrices, tables.first_layer.index, tables.output_labels)
    title = f"The {weight_count} strongest connections of network 0"
    svg = render_plot(plot, title, (7.5, 1.2 + 0.19 * min(max_unit_count, 60)))
    note = "Strength is relative to the layer’s largest weight. Solid is positive, and dashed is negative."
    return Chart(title, note, svg)


def _compute_chart_size(row_count: int) -> tuple[float, float]:
    return _CHART_WIDTH, 0.9 + 0.21 * row_count


def _rank_rows(values: pd.Series) -> NDArray[np.intp]:
    """Return the row indices in descending order of magnitude."""
    return np.argsort(-values.abs().to_numpy(), kind="stable")


def _normalize_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """Divide each column by its largest magnitude within each outcome."""
    if isinstance(table.index, pd.MultiIndex):
        return pd.concat(weights.normalize_columns(rows) for _, rows in table.groupby(level="outcome", sort=False))
    return weights.normalize_columns(table)


def _flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """Replace an (outcome, input) index by labels of the form "input → outcome"."""
    if isinstance(table.index, pd.MultiIndex):
        return table.set_axis([f"{name} → {outcome}" for outcome, name in table.index])
    return table


def _format_rows(prototype: pd.DataFrame, members: pd.DataFrame) -> tuple[WeightRow, ...]:
    indices = _rank_rows(prototype["weight"])[:_MAX_TABLE_ROWS]
    member_weights = members.to_numpy()[indices, :_MAX_TABLE_MEMBERS]
    max_magnitude = np.abs(member_weights).max() or 1
    format_weight = partial(format_number, signed=True, decimals=choose_weight_decimals(max_magnitude))
    rows = []
    for row, values in zip(prototype.iloc[indices].itertuples(), member_weights, strict=True):
        correlation = ""
        if "correlation" in prototype:
            correlation = format_number(row.correlation, signed=True, decimals=2)
        cells = tuple((format_weight(value), value / max_magnitude) for value in values)
        rows.append(WeightRow(row.Index, format_weight(row.weight), f"{row.agreement:.0%}", correlation, cells))
    return tuple(rows)
