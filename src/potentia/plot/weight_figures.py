"""Figures of the weights, as in Kamimura's two publications.

Inputs keep the order of the table, so that figures can be compared.
"""

from collections.abc import Collection, Hashable, Sequence

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from potentia.diagnostics.phrases import require_columns
from potentia.estimators.types import PrototypeMethod
from potentia.networks.rows import Table
from potentia.papers import paper_tables
from potentia.plot.sources import NetworkSource, compute_prototype, get_layer
from potentia.reporting.plots.weights import (
    draw_bars,
    draw_comparison,
    draw_hinton,
    normalize_columns,
    select_largest_rows,
)


def hinton(
    model: NetworkSource,
    member: int = 0,
    *,
    layer: int = 0,
    step: int | None = None,
    inputs: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one weight matrix as a Hinton diagram, as in Fig. 3 of the 2016 paper.

    A square's area is the weight's magnitude. It is filled if the weight is positive, and open if it is negative.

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
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    matrix, is_output_layer = get_layer(model, member, layer, step)
    if layer > 0:
        matrix.index = (matrix.index + 1).astype(str)
    column_label = "Output" if is_output_layer else "Hidden neuron"
    return draw_hinton(_select_inputs(matrix, inputs), column_label, ax)


def adjusted_weights(
    model: NetworkSource,
    X: Table | None = None,
    *,
    outcome: Hashable | None = None,
    step: int | None = None,
    inputs: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each member's sign-adjusted weights (Eq. 11) as one column of a Hinton diagram.

    This is Fig. 4 of the 2016 paper.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    X : DataFrame or array-like of shape (n_rows, n_inputs), optional
        Only for `Networks`: the rows that the prototype is computed from.
    outcome : class label, optional
        With several outputs, the one to draw. The default is the first.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    member_weights = compute_prototype(model, "joint", step, outcome, X, members=True)
    return draw_hinton(_select_inputs(member_weights, inputs), "Draw", ax)


def collective_weights(
    model: NetworkSource,
    X: Table | None = None,
    *,
    outcome: Hashable | None = None,
    step: int | None = None,
    inputs: Sequence[str] | None = None,
    highlight: Collection[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean of the adjusted weights (Eq. 12) as bars and each member's as a dot.

    This is Fig. 5 of the 2016 paper.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    X : DataFrame or array-like of shape (n_rows, n_inputs), optional
        Only for `Networks`: the rows that the prototype is computed from.
    outcome : class label, optional
        With several outputs, the one to draw. The default is the first.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    highlight : collection of str, default=()
        The names of the inputs whose bars get another color.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    member_weights = compute_prototype(model, "joint", step, outcome, X, members=True)
    return draw_bars(_select_inputs(member_weights, inputs), "Collective weight", highlight, ax)


def logistic_coefficients(
    draws: paper_tables.LogisticDraws,
    *,
    inputs: Sequence[str] | None = None,
    highlight: Collection[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean logistic regression coefficients as bars and each member's as a dot.

    This is Fig. 6 of the 2016 paper.

    Parameters
    ----------
    draws : LogisticDraws
        The result of `papers.logistic`.
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    highlight : collection of str, default=()
        The names of the inputs whose bars get another color.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return draw_bars(_select_inputs(draws.coefficients, inputs), "Logistic coefficient", highlight, ax)


def compare_prototypes(
    model: NetworkSource,
    X: Table | None = None,
    y: ArrayLike | None = None,
    *,
    outcome: Hashable | None = None,
    method: PrototypeMethod = "product",
    step: int | None = None,
    inputs: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the supposed prototype as open bars beside the estimated one as filled bars.

    Each prototype is divided by its largest magnitude.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    X : DataFrame or array-like of shape (n_rows, n_inputs), optional
        Required for `Networks`, and only for them: the rows that the prototypes are computed from.
    y : array-like of shape (n_rows,), optional
        Required for `Networks`, and only for them: the targets of those rows.
    outcome : class label, optional
        With several outputs, the one to draw. The default is the first.
    method : {"product", "slopes", "joint"}, default="product"
        How the estimated prototype is computed, as in the model's `prototype`.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    table = compute_prototype(model, method, step, outcome, X, y)
    normalized = normalize_columns(table[["correlation", "weight"]])
    return draw_comparison(_select_inputs(normalized, inputs), ax)


def individual_ratios(
    model: NetworkSource,
    X: Table | None = None,
    y: ArrayLike | None = None,
    *,
    outcome: Hashable | None = None,
    method: PrototypeMethod = "product",
    step: int | None = None,
    inputs: Sequence[str] | None = None,
    highlight: Collection[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw each input's ratio of the estimated to the supposed weight, divided by the largest such ratio.

    Parameters
    ----------
    model : fitted estimator or Networks
        The networks to draw.
    X : DataFrame or array-like of shape (n_rows, n_inputs), optional
        Required for `Networks`, and only for them: the rows that the prototypes are computed from.
    y : array-like of shape (n_rows,), optional
        Required for `Networks`, and only for them: the targets of those rows.
    outcome : class label, optional
        With several outputs, the one to draw. The default is the first.
    method : {"product", "slopes", "joint"}, default="product"
        How the estimated prototype is computed, as in the model's `prototype`.
    step : int, optional
        A recorded step of a fitted model. By default, the final weights are drawn.
    inputs : list of str, optional
        The names of the rows to draw. The default is the 25 with the largest weights, in the order of the table.
    highlight : collection of str, default=()
        The names of the inputs whose bars get another color.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    table = compute_prototype(model, method, step, outcome, X, y)
    ratios = normalize_columns(table[["ratio"]])
    return draw_bars(_select_inputs(ratios, inputs), "Ratio over the largest", highlight, ax)


def _select_inputs(table: pd.DataFrame, inputs: Sequence[str] | None) -> pd.DataFrame:
    if inputs is None:
        return select_largest_rows(table)
    require_columns(list(inputs), list(table.index), "inputs")
    return table.loc[list(inputs)]
