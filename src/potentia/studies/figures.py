"""The figures of the two studies' reports."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.text import Text

from potentia.estimators import PotentialityClassifier
from potentia.estimators.types import HistoryMeasure
from potentia.plot import step_figures, weight_figures
from potentia.reporting.html.svg import create_figure, render_inline_svg
from potentia.reporting.plots.style import (
    GRAY,
    LIGHT_GRAY,
    MARKERS,
    PALETTE,
    ensure_axes,
    set_axis_labels,
    set_plain_ticks,
)
from potentia.studies import joint, neutralized
from potentia.studies.neutralized import PROTOTYPE_METHOD, format_beta
from potentia.studies.protocol import StudyData
from potentia.studies.standins import NONLINEAR_INPUTS

_MAX_INPUTS = 24
_MAX_PEAKS = 5
_MAX_STEPS = 10
_PANELS_PER_ROW = 5
# In inches.
_FULL_WIDTH = 9.6
_HALF_WIDTH = 4.7

#: A function that draws on the axes passed as `ax`.
type PlotFunction = Callable[..., Axes]


def draw_joint_figures(experiment: joint.Experiment, data: StudyData) -> dict[str, object]:
    trial = experiment.trials[0]
    model = trial.model
    step = trial.optimal_step
    pair = trial.collinear_pair
    inputs = _select_inputs(model.prototype("joint", step)["weight"], required=pair)
    height = 1 + 0.17 * len(inputs)
    collective_panels = [
        ("Fig. 4", partial(weight_figures.adjusted_weights, model, step=step, inputs=inputs)),
        ("Fig. 5", partial(weight_figures.collective_weights, model, step=step, inputs=inputs, highlight=pair)),
        ("Fig. 6", partial(weight_figures.logistic_coefficients, trial.logistic, inputs=inputs, highlight=pair)),
    ]
    collective_description = "Adjusted and collective weights, and logistic coefficients"
    return {
        "information": _render_plot(partial(step_figures.joint_information, model), "Joint information by step"),
        "error": _render_plot(partial(_plot_error_by_information, experiment), "Test error against joint information"),
        "steps": _render_hinton_rows(experiment, inputs, height),
        "collective": _render_panels(collective_panels, collective_description, _FULL_WIDTH, height),
        "inputs": inputs,
        "input_count": len(model.encoded_inputs_),
    }


def _render_hinton_rows(experiment: joint.Experiment, inputs: list[str], height: float) -> list[Markup]:
    rule = experiment.rule
    plot_hinton = partial(weight_figures.hinton, experiment.trials[0].model, inputs=inputs)
    shown_steps = np.linspace(1, rule.steps, min(rule.steps, _MAX_STEPS)).round().astype(int).tolist()
    rows = []
    for row_steps in batched(shown_steps, _PANELS_PER_ROW, strict=False):
        panels = [(f"Step {step}, r = {rule.r(step):.2f}", partial(plot_hinton, step=step)) for step in row_steps]
        rows.append(_render_panels(panels, f"Weights from step {row_steps[0]} on", _FULL_WIDTH, height))
    return rows


def _plot_error_by_information(experiment: joint.Experiment, ax: Axes) -> Axes:
    ax = ensure_axes(ax)
    histories_by_label = {
        "As in the paper": [trial.history for trial in experiment.trials],
        "Pushed further": [trial.high_information_history for trial in experiment.trials],
    }
    for (label, histories), colour, marker in zip(histories_by_label.items(), PALETTE, MARKERS, strict=False):
        means = pd.concat(histories).groupby("step").mean()
        ax.plot(means["information"], means["error"], color=colour, marker=marker, ms=4, linewidth=1.3, label=label)
    mean_errors = experiment.stack_tables("error_mean").mean()
    ax.axhline(mean_errors[joint.LOGISTIC], color=GRAY, linewidth=1, linestyle="--", label="Logistic")
    ax.axhline(mean_errors[joint.WEIGHT_DECAY], color=GRAY, linewidth=1, linestyle=":", label="Tuned weight decay")
    _add_legend(ax, column_count=2)
    set_axis_labels(ax, "Joint information / log(ML)", "Test error")
    return ax


def draw_neutralized_figures(experiment: neutralized.Experiment, data: StudyData) -> dict[str, object]:
    models = experiment.models
    headline_name = format_beta(experiment.rule.beta)
    model = models[headline_name]
    inputs = _select_inputs(model.prototype(PROTOTYPE_METHOD)["weight"])
    height = 1.2 + 0.22 * len(inputs)
    highlighted = NONLINEAR_INPUTS if data.synthetic else ()
    plot_prototypes = partial(weight_figures.compare_prototypes, model, inputs=inputs, method=PROTOTYPE_METHOD)
    plot_ratios = partial(weight_figures.individual_ratios, model, inputs=inputs, method=PROTOTYPE_METHOD)
    method_panels = [
        ("By the plain product", plot_prototypes),
        ("Through the slopes", partial(plot_prototypes, method="slopes")),
    ]
    first_split = data.splits[0]
    plot_accuracy = partial(step_figures.accuracy, models, first_split.X_test, first_split.y_test, window=21)
    *peaks, optimal = experiment.table.loc[headline_name, "step"].items()

    def render_by_gamma(measure: str, label: str) -> Markup:
        return _render_plot(partial(_plot_by_gamma, experiment, measure, label), f"{label} by strength")

    def render_peaks(measure: HistoryMeasure, limits: tuple[float, float], scale: str) -> Markup:
        names = (neutralized.PLAIN, format_beta(0), headline_name)
        panels = [(name, partial(_plot_peaks, models[name], measure, limits, scale)) for name in names]
        return _render_panels(panels, f"Peaks of {measure.replace('_', ' ')} by step", _FULL_WIDTH, 2.5)

    def render_point(point: str, step: int) -> tuple[str, Markup]:
        title = f"{point.capitalize()}, step {step:,}"
        panels = [
            ("", partial(plot_prototypes, step=step)),
            ("", partial(plot_ratios, step=step, highlight=highlighted)),
        ]
        return title, _render_panels(panels, f"Weights and individual ratios: {title}", _FULL_WIDTH, height)

    return {
        "accuracy_by_gamma": render_by_gamma("test_accuracy", "Test accuracy"),
        "entropy_by_gamma": render_by_gamma("entropy", "Mean entropy"),
        "prototypes": _render_panels(method_panels, "The supposed and estimated prototype", _FULL_WIDTH, height + 0.3),
        "schedule": _render_plot(partial(step_figures.schedule, models), "Diachronic potentiality by step"),
        "potentiality": _render_plot(
            partial(step_figures.by_step, models, "potentiality"), "Synchronic potentiality by step"
        ),
        "entropy": _render_plot(partial(step_figures.by_step, models, "entropy"), "Entropy by step"),
        "accuracy": _render_plot(plot_accuracy, "Test accuracy by step"),
        "ratio": render_peaks("ratio_potentiality", (0, 1), "linear"),
        "divergence": render_peaks("divergence", (0.003, 30), "log"),
        "points": [render_point(point, step) for point, step in (*peaks[:_MAX_PEAKS], optimal)],
        "omitted_peak_count": len(peaks[_MAX_PEAKS:]),
        "inputs": inputs,
        "input_count": len(model.encoded_inputs_),
    }


def _plot_peaks(
    model: PotentialityClassifier, measure: HistoryMeasure, limits: tuple[float, float], scale: str, ax: Axes
) -> Axes:
    step_figures.peaks(model, measure=measure, method=PROTOTYPE_METHOD, ax=ax)
    ax.set(ylim=limits, yscale=scale)
    set_plain_ticks(ax.yaxis)
    return ax


def _plot_by_gamma(experiment: neutralized.Experiment, measure: str, label: str, ax: Axes) -> Axes:
    """Plot the mean and standard deviation over the grid's seeds, in the colours of the figures by step."""
    grid = experiment.grid
    ax = ensure_axes(ax)
    ax.axvline(experiment.rule.gamma_diachronic, color=LIGHT_GRAY, linewidth=14, zorder=0)
    plain_mean = grid.loc[grid["gamma_diachronic"] == 0, measure].mean()
    ax.axhline(plain_mean, color=PALETTE[0], linewidth=1.3, label=neutralized.PLAIN)
    decay_mean = grid.loc[grid["weight_decay"] > 0, measure].mean()
    ax.axhline(decay_mean, color=GRAY, linewidth=1, linestyle=":", label="tuned weight decay")
    for beta, colour, marker in zip((0.0, experiment.rule.beta), (PALETTE[1], PALETTE[3]), MARKERS, strict=False):
        statistics = grid[grid["beta"] == beta].groupby("gamma_diachronic")[measure].agg(["mean", "std"])
        ax.errorbar(
            statistics.index,
            statistics["mean"],
            statistics["std"],
            label=format_beta(beta),
            color=colour,
            marker=marker,
            markersize=4,
            linewidth=1.3,
            elinewidth=0.8,
        )
    ax.set_xscale("log")
    ax.set_xticks(statistics.index, [f"{gamma:g}" for gamma in statistics.index])
    ax.minorticks_off()
    _add_legend(ax, column_count=3)
    set_axis_labels(ax, "Strength γ", label)
    return ax


def _add_legend(ax: Axes, column_count: int) -> None:
    ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=column_count, frameon=False, borderaxespad=0, columnspacing=1
    )


def _select_inputs(input_weights: pd.Series, required: Sequence[str] = ()) -> list[str]:
    """Return the inputs with the largest absolute weights and the `required` ones, in the order of the table."""
    selected = {*input_weights.abs().nlargest(_MAX_INPUTS).index, *required}
    return [name for name in input_weights.index if name in selected]


def _render_plot(plot: PlotFunction, description: str) -> Markup:
    return _render_panels([("", plot)], description, _HALF_WIDTH, 2.9)


def _render_panels(panels: Sequence[tuple[str, PlotFunction]], description: str, width: float, height: float) -> Markup:
    """Render (title, plot) pairs side by side, with a shared y axis, as one SVG."""
    figure = create_figure(width, height)
    figure.set_layout_engine("constrained", wspace=0.05)
    panel_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (title, plot) in zip(panel_axes, panels, strict=True):
        plot(ax=ax)
        title_padding = 22 if ax.get_legend() else 6
        ax.set_title(title, loc="left", pad=title_padding)
        ax.label_outer(remove_inner_ticks=True)
    for text in figure.findobj(Text):
        text.set(fontsize=9)
    return render_inline_svg(figure, description)
