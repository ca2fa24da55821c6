"""Figures of measures by training step, as in Kamimura's two publications."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from potentia.data.types import TableLike, VectorLike
from potentia.errors import InputError, require_number
from potentia.estimators.base import Estimator
from potentia.estimators.classifier import PotentialityClassifier
from potentia.estimators.types import HistoryMeasure, HistoryMethod
from potentia.networks.rules import Neutralized
from potentia.papers import paper_tables
from potentia.reporting.plots.style import (
    ORANGE,
    PALETTE,
    TEXT_COLOR,
    ensure_axes,
    format_tick_label,
    get_literal_text_properties,
    set_axis_labels,
    set_plain_ticks,
)
from potentia.reporting.plots.training import MEASURE_LABELS
from potentia.training.presets import get_rule

_LINE_STYLES = ("-", "--", "-.", ":")
# A line with more steps than this has no markers.
_MAX_MARKED_STEPS = 20
# The legend has four columns if no name is longer than this, and otherwise three.
_MAX_SHORT_NAME_LENGTH = 8


def joint_information(model: Estimator, *, ax: Axes | None = None) -> Axes:
    """Draw the joint information of Eq. 4, 8 and 10 by step, as in Fig. 2 of the 2016 paper.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with a rule.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    series_by_equation = dict(paper_tables.information(model).items())
    ax = _draw_lines(series_by_equation, "Joint information / log(ML)", ax)
    ax.set_ylim(bottom=0)
    return ax


def by_step(
    models: Estimator | Mapping[str, Estimator],
    measure: HistoryMeasure = "potentiality",
    *,
    method: HistoryMethod = "product",
    ax: Axes | None = None,
) -> Axes:
    """Draw a measure by step, averaged over each model's members.

    Parameters
    ----------
    models : fitted estimator, or dict of str to fitted estimator
        One model, or several by their names in the legend.
    measure : str, default="potentiality"
        A column of the model's `history`, other than ``member`` and ``step``.
    method : {"product", "slopes"}, default="product"
        How the estimated prototype in the measure is computed.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    y_label = _get_measure_label(measure)
    means_by_model = {}
    for name, model in _name_models(models).items():
        member_values = model.history(method).pivot(index="step", columns="member", values=measure)
        # A member that stopped early keeps its last value.
        means_by_model[name] = member_values.ffill().mean(axis=1)
    return _draw_lines(means_by_model, y_label, ax)


def accuracy(
    models: PotentialityClassifier | Mapping[str, PotentialityClassifier],
    X: TableLike,
    y: VectorLike,
    *,
    window: int = 1,
    ax: Axes | None = None,
) -> Axes:
    """Draw the members' mean accuracy by step.

    Parameters
    ----------
    models : fitted PotentialityClassifier, or dict of str to fitted PotentialityClassifier
        One model that was fitted with a rule, or several by their names in the legend.
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The rows to score.
    y : array-like of shape (n_rows,)
        Their classes.
    window : int, default=1
        The number of steps in a centered moving mean.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    require_number("window", window, at_least=1, integer=True)
    accuracy_by_model = {}
    for name, model in _name_models(models).items():
        mean_accuracy = paper_tables.accuracy(model, X, y).mean(axis=1)
        accuracy_by_model[name] = mean_accuracy.rolling(window, center=True, min_periods=1).mean()
    ax = _draw_lines(accuracy_by_model, "Accuracy", ax)

    # The range omits the first 1% of the steps, whose rise from chance level would flatten the later ones.
    min_accuracy = min(series.iloc[len(series) // 100 :].min() for series in accuracy_by_model.values())
    max_accuracy = max(series.max() for series in accuracy_by_model.values())
    ax.set_ylim(max(ax.get_ylim()[0], min_accuracy - 0.02), max_accuracy + 0.005)
    return ax


def schedule(models: Estimator | Mapping[str, Estimator], *, ax: Axes | None = None) -> Axes:
    """Draw the diachronic potentiality h by step, for models that were fitted with `Neutralized`.

    Parameters
    ----------
    models : fitted estimator, or dict of str to fitted estimator
        One model, or several by their names in the legend.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    exponents_by_model = {}
    for name, model in _name_models(models).items():
        rule = get_rule(model.potentiality)
        if not isinstance(rule, Neutralized):
            raise InputError(
                "Only a model fitted with potentiality=Neutralized() has a diachronic schedule, but potentiality is "
                f"{model.potentiality!r}."
            )
        steps = sorted(set(model.history()["step"]))
        exponents_by_model[name] = pd.Series([rule.exponent(step, steps[-1]) for step in steps], steps)
    return _draw_lines(exponents_by_model, "Diachronic potentiality h", ax)


def peaks(
    model: Estimator,
    member: int = 0,
    *,
    measure: HistoryMeasure = "ratio_potentiality",
    method: HistoryMethod = "product",
    prominence: float = 0.1,
    ax: Axes | None = None,
) -> Axes:
    """Draw one member's measure by step, with a triangle at each peak and a dotted line at the optimal step.

    The peaks are those of the ratio potentiality, from `papers.peaks`.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with a rule.
    member : int, default=0
        The index of the member.
    measure : str, default="ratio_potentiality"
        A column of the model's `history`, other than ``member`` and ``step``.
    method : {"product", "slopes"}, default="product"
        How the estimated prototype in the measure is computed.
    prominence : float, default=0.1
        The minimum height of a peak above the minima on both sides of it.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The Axes that were drawn on.
    """
    y_label = _get_measure_label(measure)
    history = model.history(method)
    *peak_steps, optimal_step = paper_tables.peaks(model, member, method=method, prominence=prominence)["step"]
    values = history[history["member"] == member].set_index("step")[measure]
    ax = _draw_lines({"": values}, y_label, ax)
    ax.plot(peak_steps, values.loc[peak_steps], "v", color=ORANGE, markeredgecolor=TEXT_COLOR, markeredgewidth=0.5)
    ax.axvline(optimal_step, color=TEXT_COLOR, linewidth=1, linestyle=":")
    return ax


def _get_measure_label(measure: str) -> str:
    if measure not in MEASURE_LABELS:
        raise InputError(f"measure must be one of {', '.join(map(repr, MEASURE_LABELS))}, not {measure!r}.")
    return MEASURE_LABELS[measure]


def _name_models[Model: Estimator](models: Model | Mapping[str, Model]) -> Mapping[str, Model]:
    """Return the models by name. A single model gets an empty name, and so no legend."""
    return models if isinstance(models, Mapping) else {"": models}


def _draw_lines(series_by_name: Mapping[str, pd.Series], y_label: str, ax: Axes | None) -> Axes:
    """Draw one line per series, each indexed by step."""
    ax = ensure_axes(ax)
    lines = []
    for series, color, line_style in zip(series_by_name.values(), cycle(PALETTE), cycle(_LINE_STYLES)):
        marker = "o" if len(series) <= _MAX_MARKED_STEPS else ""
        lines += ax.plot(
            series.index, series, color=color, linestyle=line_style, linewidth=1.3, marker=marker, markersize=3.5
        )
    if any(series_by_name):
        _add_legend(ax, lines, [format_tick_label(name) for name in series_by_name])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    set_plain_ticks(ax.yaxis)
    set_axis_labels(ax, "Step", y_label)
    return ax


def _add_legend(ax: Axes, lines: list[Line2D], names: list[str]) -> None:
    """Add the legend above the Axes, because the lines may run anywhere inside them."""
    column_count = 4 if max(map(len, names)) <= _MAX_SHORT_NAME_LENGTH else 3
    legend = ax.legend(
        lines,
        names,
        ncols=column_count,
        frameon=False,
        fontsize="small",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        borderaxespad=0,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set(**get_literal_text_properties(*names))
