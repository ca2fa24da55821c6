"""Figures of the analysis of one input: its effects by subgroup, the overlap and the covariate balance."""

from collections.abc import Hashable, Sequence

import pandas as pd
from matplotlib.axes import Axes

from potentia.data.column_data import format_label
from potentia.data.types import ColumnKey
from potentia.errors import InputError
from potentia.estimators.analysis import Analysis
from potentia.estimators.types import Population
from potentia.reporting.plots.comparability import plot_balance, plot_overlap
from potentia.reporting.plots.forest import plot_subgroups


def subgroups(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a forest plot of one input's effect, with a row for each contrast and subgroup.

    Parameters
    ----------
    table : DataFrame
        A result of `Analysis.effect`.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"`table` must be a DataFrame, not {type(table).__name__}. "
            "Pass the table from an analysis's effect(name, by=...)."
        )
    return plot_subgroups(table, ax)


def overlap(analysis: Analysis, name: ColumnKey, *, ax: Axes | None = None) -> Axes:
    """Draw the histogram of the propensity score in each treatment arm, with the counts on a square-root scale.

    Parameters
    ----------
    analysis : Analysis
        The result of a model's `analyze`.
    name : str
        The name of the input that is the treatment.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    return plot_overlap(analysis.overlap(name), format_label(name), analysis._overview.labels, ax)


def balance(
    analysis: Analysis,
    name: ColumnKey,
    *,
    among: Population = "all",
    step: float | None = None,
    values: Sequence[Hashable] | None = None,
    top: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Draw each covariate's standardized mean difference between the treatment arms, before and after weighting.

    Parameters
    ----------
    analysis : Analysis
        The result of a model's `analyze`.
    name : str
        The name of the input that is the treatment.
    among : {"all", "treated", "overlap"}, default="all"
        The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
        had either value (ATO).
    step : float, optional
        For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
    values : sequence, optional
        The values or levels to compare, the reference first. By default, each level is compared with the reference
        level, and a numeric input is increased by `step`.
    top : int, default=25
        The maximum number of covariates.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    table = analysis.balance(name, among, step, values)
    return plot_balance(table.rename(index=analysis._overview.labels.get_heading), top=top, ax=ax)
