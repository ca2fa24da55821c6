"""Figures of the networks: their prototypes, weight matrices, connections and training history."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from potentia.errors import InputError, require_number
from potentia.estimators.base import Estimator
from potentia.estimators.types import HistoryMeasure, PrototypeMethod
from potentia.networks.ensemble import NetworkEnsemble
from potentia.networks.layers import LAYER_MEASURES
from potentia.networks.rows import Table
from potentia.plot.sources import NetworkSource, compute_prototype, describe_outcome, get_layer, validate_source
from potentia.reporting.plots import training
from potentia.reporting.plots.style import (
    BLUE,
    GRAY,
    TEXT_COLOR,
    ensure_row_axes,
    format_tick_label,
    select_top_rows,
    set_axis_labels,
    set_plain_ticks,
    set_row_labels,
)
from potentia.reporting.plots.weights import draw_connections, draw_images, draw_layer_history, select_largest_rows


def prototype(
    model: NetworkSource,
    X: Table | None = None,
    *,
    outcome: Hashable | None = None,
    method: PrototypeMethod = "slopes",
    step: int | None = None,
    top: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Draw the largest weights of the prototype as bars, and each member's weight as a dot.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    X : DataFrame or array-like of shape (n_rows, n_inputs), optional
        Only for `Networks`: the rows that the prototype is computed from.
    outcome : class label, optional
        With several outputs, the one to draw. The default is the first.
    method : {"slopes", "product", "joint"}, default="slopes"
        How the networks are compressed, as in the model's `prototype`.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    top : int, default=25
        The maximum number of inputs.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    member_weights = compute_prototype(model, method, step, outcome, X, members=True)
    magnitudes = member_weights.mean(axis=1).abs().to_numpy()
    member_weights = select_top_rows(member_weights.iloc[np.argsort(-magnitudes, kind="stable")], top)
    input_count, member_count = member_weights.shape
    positions = np.arange(input_count)

    ax = ensure_row_axes(ax, input_count)
    ax.barh(positions, member_weights.mean(axis=1), height=0.65, color=BLUE, alpha=0.45)
    ax.plot(
        member_weights.to_numpy().ravel(),
        positions.repeat(member_count),
        "o",
        color=TEXT_COLOR,
        markersize=2.2,
        markeredgewidth=0,
    )
    ax.axvline(0, color=GRAY, linewidth=0.8)
    set_plain_ticks(ax.xaxis)
    ax.locator_params(axis="x", nbins=6)
    set_row_labels(ax, [format_tick_label(name) for name in member_weights.index])
    set_axis_labels(ax, f"Collective weight toward {format_tick_label(describe_outcome(model, outcome), 30)}")
    return ax


def prototype_images(
    table: pd.DataFrame, shape: tuple[int, int], *, column: str = "weight", ax: Axes | None = None
) -> Axes:
    """Draw a prototype whose inputs are pixels, as one image per outcome on one Axes.

    Blue is positive and red is negative. Each image is scaled to its own largest magnitude.

    Parameters
    ----------
    table : DataFrame
        A result of `Networks.compute_prototype` or of a model's `prototype`.
    shape : tuple of int
        The height and width. The inputs fill the image row by row.
    column : str, default="weight"
        "weight" for the estimated prototype, or "correlation" for the supposed one.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"table must be the result of compute_prototype or prototype, not {type(table).__name__}.")
    if column not in table.columns:
        raise InputError(f"column must be one of {table.columns.tolist()}, not {column!r}.")
    return draw_images(table[column], shape, ax)


def network(
    model: NetworkSource, member: int = 0, *, step: int | None = None, top: int = 200, ax: Axes | None = None
) -> Axes:
    """Draw one member's connections: solid blue if positive, dashed orange if negative, and wider if stronger.

    Units without a connection are omitted, so a network from `prune_weights` is drawn as what remains of it.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    member : int, default=0
        The index of the member.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    top : int, default=200
        The maximum number of connections. Those of largest magnitude relative to their layer are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    validate_source(model, step)
    require_number("top", top, at_least=1, integer=True)
    networks = model if isinstance(model, NetworkEnsemble) else model.get_networks(step)
    matrices = networks.prune_weights(top, relative=True).get_weights(member)
    return draw_connections(matrices, networks.get_input_names(), networks.output_labels, ax)


def history(
    model: Estimator, measure: HistoryMeasure = "validation_loss", *, by_layer: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw a measure by step, with a thin line per member and a thick line for their mean.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True`` or ``interpret="networks"``.
    measure : str, default="validation_loss"
        A column of the model's `history`, other than ``member`` and ``step``.
    by_layer : bool, default=False
        Whether to draw one line per layer instead. `measure` must then be "potentiality" or "entropy".
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    if isinstance(model, NetworkEnsemble):
        raise InputError("Networks have no training history. Pass a fitted model, or call networks.measure_layers().")
    if not by_layer:
        return training.plot_history(model.history(), measure, ax)
    if measure not in LAYER_MEASURES:
        raise InputError(f"With by_layer=True, measure must be 'potentiality' or 'entropy', not {measure!r}.")
    return draw_layer_history(model.history(by_layer=True), measure, training.MEASURE_LABELS[measure], ax)


def weights(
    model: NetworkSource,
    member: int = 0,
    *,
    layer: int = 0,
    step: int | None = None,
    top: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw one weight matrix of one member as a heat map.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    member : int, default=0
        The index of the member.
    layer : int, default=0
        The index of the weight matrix, counted from the input side.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    top : int, default=40
        The maximum number of rows. Those with the largest norms are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    matrix, is_output_layer = get_layer(model, member, layer, step)
    require_number("top", top, at_least=1, integer=True)
    max_magnitude = np.abs(matrix.to_numpy()).max() or 1
    matrix = select_largest_rows(matrix, top)
    ax = ensure_row_axes(ax, len(matrix))
    image = ax.imshow(
        matrix.to_numpy(), cmap="RdBu", vmin=-max_magnitude, vmax=max_magnitude, aspect="auto", interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax, label="Weight")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    set_row_labels(ax, [format_tick_label(name) for name in matrix.index])
    x_label = "To output" if is_output_layer else "To hidden unit"
    y_label = "From hidden unit" if layer > 0 else ""
    set_axis_labels(ax, x_label, y_label)
    return ax
