"""Figures of a model's findings and of its explanations."""

from collections.abc import Hashable

import pandas as pd
from matplotlib.axes import Axes

from potentia.data.column_data import format_label
from potentia.data.types import ColumnKey, TableLike
from potentia.deployment.reasons import get_raw_values
from potentia.errors import InputError, require_number
from potentia.estimators.base import Estimator
from potentia.estimators.survival import PotentialitySurvival
from potentia.estimators.types import EffectScale, Steps
from potentia.estimators.view_builders import build_findings_view, build_overview
from potentia.reporting.plots.curves import plot_curve
from potentia.reporting.plots.forest import plot_effects
from potentia.reporting.plots.pairs import plot_pair
from potentia.reporting.plots.quality import plot_calibration, plot_scores
from potentia.reporting.plots.ranking import plot_contributions, plot_importances, plot_interactions
from potentia.reporting.plots.survival import plot_survival_curves
from potentia.reporting.tables.effect_table import build_effect_tables, get_effects
from potentia.reporting.terminology import choose_outcome


def effects(
    model: Estimator,
    *,
    outcome: Hashable | None = None,
    level: float = 0.95,
    scale: EffectScale = "response",
    steps: Steps | None = None,
    top: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot of the model's `effects`, beside the estimates of the classical regression.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    outcome : class label, optional
        With more than two classes, the class to draw. The default is the first.
    level : float, default=0.95
        The confidence level of the intervals.
    scale : {"response", "link"}, default="response"
        "response" draws differences, with probabilities in percentage points. "link" draws odds, rate or hazard ratios.
    steps : dict of str to float, optional
        For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.
    top : int, default=40
        The approximate maximum number of rows.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from potentia import PotentialityRegressor, plot
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> model = PotentialityRegressor(random_state=0).fit(X, 2 * X[:, 0] + rng.normal(size=300))
    >>> plot.effects(model).figure.savefig("effects.pdf")
    """
    require_number("top", top, at_least=1, integer=True)
    view = build_findings_view(model, level, steps)
    outcomes = get_effects(view, scale)["outcome"].unique().tolist()
    [table] = build_effect_tables(view, scale, [choose_outcome(outcomes, outcome)])
    return plot_effects(table.truncate_rows(top), view, ax)


def inputs(model: Estimator, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the importances of the inputs as bars, which are filled for significant inputs.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    top : int, default=20
        The maximum number of inputs. The most important are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return plot_importances(build_findings_view(model), top=top, ax=ax)


def curve(
    model: Estimator, name: ColumnKey, *, outcome: Hashable | None = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw an input's `curve` with its pointwise band, above the density of the training rows.

    The line is dotted where the data support no band. Missing values are a separate point on the right, if there are
    enough for an interval. Each level of a categorical input is a point. More than 40 levels are ranked, unlabeled.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    name : str
        The name of the input.
    outcome : class label, optional
        With more than two classes, the class to draw. The default is the one on which the input's effect is largest.
    level : float, default=0.95
        The confidence level of the band.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    table = model.curve(name, outcome=outcome, level=level)
    overview = build_overview(model)
    return plot_curve(table, overview.columns[format_label(name)], overview, ax)


def interactions(model: Estimator, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the strengths of the significant interactions as bars.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    top : int, default=20
        The maximum number of pairs. The strongest are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return plot_interactions(build_findings_view(model), top=top, ax=ax)


def pair(model: Estimator, first: ColumnKey, second: ColumnKey, *, ax: Axes | None = None) -> Axes:
    """Draw the outcome along one input of an interaction, with a line for each of several values of the other.

    A line is dotted where there are very few training rows.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    first, second : str
        The names of a pair that the model's `interactions` lists.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    table = model.pair(first, second)
    overview = build_overview(model)
    first_column = overview.columns[format_label(first)]
    second_column = overview.columns[format_label(second)]
    return plot_pair(table, first_column, second_column, overview, ax)


def survival(model: PotentialitySurvival, name: ColumnKey, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw adjusted survival curves at a few values of one input, with pointwise bands and the numbers at risk.

    With competing events, the curves are cumulative incidences.

    Parameters
    ----------
    model : fitted PotentialitySurvival
        A model that was fitted with ``interpret=True``.
    name : str
        The name of an input that has `survival_curves`.
    level : float, default=0.95
        The confidence level of the bands.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    target = model.fitted_.target
    if not target.family.is_censored:
        raise InputError(
            f"Survival curves need a time to an event, but `model` is a {type(model).__name__}. "
            "Fit a PotentialitySurvival, or call plot.curve."
        )
    return plot_survival_curves(model.survival_curves(name, level), build_overview(model), ax)


def scores(model: Estimator, *, ax: Axes | None = None) -> Axes:
    """Draw the out-of-fold loss of the ensemble, the classical regression and a constant as bars.

    The bar of each baseline has the 95% interval of its difference from the ensemble.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return plot_scores(model.scores(), model.fitted_.target, ax=ax)


def calibration(model: Estimator, *, outcome: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the observed outcome against the out-of-fold prediction, in bins of the prediction.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with ``interpret=True``.
    outcome : class label, optional
        With more than two classes, the class to draw. By default, all are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return plot_calibration(model.calibration(), model.fitted_.target, outcome=outcome, ax=ax)


def explain(
    model: Estimator,
    X: TableLike,
    *,
    row: int = 0,
    outcome: Hashable | None = None,
    top: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """Draw each input's contribution to one row's prediction, beside the row's values.

    Parameters
    ----------
    model : fitted estimator
        The model whose `explain` gives the contributions.
    X : DataFrame or array-like of shape (n_rows, n_columns)
        Rows with the columns that were passed to `fit`.
    row : int, default=0
        The position of the row in `X`, from 0.
    outcome : class label, optional
        The class whose log-odds is explained. The default is the positive class of two, or the first of more.
    top : int, default=12
        The maximum number of inputs. Those with the largest contributions are drawn.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    contributions = model.explain(X, outcome=outcome)
    require_number("row", row, at_least=0, below=len(contributions), integer=True)
    raw_columns = get_raw_values(model.fitted_.schema, X)
    row_values = {name: pd.Series(values).iloc[row] for name, values in raw_columns.items()}
    return plot_contributions(contributions.iloc[row], row_values, build_overview(model), top=top, ax=ax)
