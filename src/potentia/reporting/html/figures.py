"""The reports' figures: the plots of `potentia.plot` as inline SVG. Input names go in the captions, which can wrap."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from potentia.reporting import terminology
from potentia.reporting.focus_view import FocusView
from potentia.reporting.html.svg import create_figure, render_inline_svg
from potentia.reporting.plots import comparability, curves, forest, pairs, quality, survival, training
from potentia.reporting.plots.style import format_tick_label
from potentia.reporting.tables.effect_table import format_pattern
from potentia.reporting.text.statements import format_pair_name
from potentia.reporting.views import FindingsView, is_nonlinear

_FONT_SIZE = 9.5
# Sizes are (width, height) in inches.
_SMALL_SIZE = (3.3, 2.3)  # For three charts in a row.
_LARGE_SIZE = (4.4, 2.8)  # For two charts in a row.
_SURVIVAL_SIZE = (4.8, 3.6)
_HISTORY_SIZE = (4.4, 2.3)
_CALIBRATION_SIZE = (3.6, 3.1)
_MAX_SURVIVAL_CHARTS = 4
_MAX_FOREST_ROWS = 40
_MAX_BALANCE_ROWS = 20
_HISTORY_MEASURES = ("validation_loss", "potentiality", "significant_ratio_potentiality", "similarity")


@dataclass(frozen=True)
class Chart:
    """A figure whose caption is `title`, in bold, followed by `note`."""

    title: str
    note: str
    svg: Markup


@dataclass(frozen=True)
class ReportFigures:
    calibration: Markup
    curves: tuple[Chart, ...]
    omitted_curve_inputs: tuple[str, ...]  # The nonlinear inputs that have no chart in `curves`.
    rankings: tuple[Chart, ...]
    pairs: tuple[Chart, ...]
    survival: tuple[Chart, ...]
    histories: tuple[Chart, ...]


@dataclass(frozen=True)
class FocusFigures:
    """The figures of the report on one input. None stands for an omitted figure."""

    effects: Markup | None
    subgroups: Markup | None
    overlap: Markup
    balance: Markup | None


def render_report_figures(view: FindingsView) -> ReportFigures:
    """Render the figures of a model's report, except those of the prototype."""
    nonlinear_records = [record for record in view.inputs.itertuples() if is_nonlinear(record)]
    # The template lays out 1, 2 or 4 charts in two columns, and any other number in three.
    curve_size = _LARGE_SIZE if len(nonlinear_records) in (1, 2, 4) else _SMALL_SIZE
    survival_inputs = view.survival["input"].unique()[:_MAX_SURVIVAL_CHARTS]
    measures = [measure for measure in _HISTORY_MEASURES if view.history[measure].notna().all()]
    plot_calibration = partial(quality.plot_calibration, view.calibration, view.target)
    return ReportFigures(
        calibration=render_plot(plot_calibration, "Predicted against observed, on held-out rows", _CALIBRATION_SIZE),
        curves=tuple(
            _render_curve_chart(view, record, curve_size) for record in nonlinear_records if record.Index in view.curves
        ),
        omitted_curve_inputs=tuple(record.Index for record in nonlinear_records if record.Index not in view.curves),
        rankings=tuple(_render_ranking_chart(view, name) for name in view.rankings),
        pairs=tuple(_render_pair_chart(view, first, second) for first, second in view.pairs),
        survival=tuple(_render_survival_chart(view, name) for name in survival_inputs),
        histories=tuple(_render_history_chart(view, measure) for measure in measures),
    )


def render_focus_figures(focus: FocusView) -> FocusFigures:
    """Render the figures of the report on one input."""
    plot_overlap = partial(comparability.plot_overlap, focus.overlap, focus.name, focus.overview.labels)
    return FocusFigures(
        effects=_render_forest(focus.effects, "The effects"),
        subgroups=_render_forest(focus.subgroups, "The effects by subgroup"),
        overlap=render_plot(plot_overlap, "Overlap", _LARGE_SIZE),
        balance=_render_balance(focus.balance.dropna().rename(index=focus.overview.labels.get_heading)),
    )


def render_plot(plot: Callable[..., Axes], description: str, size: tuple[float, float], **axes_options: str) -> Markup:
    """Call `plot(ax=...)` on a figure of `size` inches, and return it as SVG in the page's style.

    `axes_options` are passed to `Axes.set` afterwards, for example to replace the plot's axis labels.
    """
    figure = create_figure(*size)
    ax = figure.add_subplot()
    plot(ax=ax)
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):  # Labeled rows must keep all their ticks.
        ax.locator_params(axis="y", nbins=5)
    ax.set(**axes_options)
    ax.grid(False)
    ax.tick_params(labelsize=_FONT_SIZE)
    for text in figure.findobj(Text):
        text.set_fontsize(_FONT_SIZE)
    return render_inline_svg(figure, description)


def _render_curve_chart(view: FindingsView, input_record: Any, size: tuple[float, float]) -> Chart:
    name = input_record.Index
    plot = partial(curves.plot_curve, view.curves[name], view.columns[name], view)
    svg = render_plot(
        plot,
        f"The curve of {name}",
        size,
        xlabel=format_tick_label(view.labels.get_axis_label(name), 30),
        ylabel=_get_effect_label(view),
    )
    note = format_pattern(input_record) + _format_class_suffix(view, input_record.outcome)
    return Chart(view.labels.get_heading(name), note, svg)


def _render_ranking_chart(view: FindingsView, name: str) -> Chart:
    curve = view.rankings[name]
    svg = render_plot(
        partial(curves.plot_curve, curve, view.columns[name], view),
        f"The levels of {name}",
        _LARGE_SIZE,
        xlabel="Levels, in the order of their effects",
        ylabel=_get_effect_label(view),
    )
    note = "against its reference" + _format_class_suffix(view, curve.attrs["outcome"])
    return Chart(view.labels.get_heading(name), note, svg)


def _render_pair_chart(view: FindingsView, first: str, second: str) -> Chart:
    grid = view.pairs[first, second]
    plot = partial(pairs.plot_pair, grid, view.columns[first], view.columns[second], view)
    svg = render_plot(plot, f"The pair of {first} and {second}", _LARGE_SIZE, ylabel=_get_effect_label(view))
    return Chart(format_pair_name(view, first, second), _format_class_suffix(view, grid.attrs["outcome"]), svg)


def _render_survival_chart(view: FindingsView, name: str) -> Chart:
    curves = view.survival[view.survival["input"] == name]
    plot = partial(survival.plot_survival_curves, curves, view)
    return Chart(view.labels.get_heading(name), "", render_plot(plot, f"Survival by {name}", _SURVIVAL_SIZE))


def _render_history_chart(view: FindingsView, measure: str) -> Chart:
    title = training.MEASURE_LABELS[measure]
    plot = partial(training.plot_history, view.history, measure)
    return Chart(title, "", render_plot(plot, f"{title} by step", _HISTORY_SIZE, ylabel=""))


def _render_forest(table: pd.DataFrame | None, description: str) -> Markup | None:
    """Return the forest plot of `table`, or None if it has a single row, too many rows or no estimate."""
    if table is None or not 1 < len(table) <= _MAX_FOREST_ROWS or table["effect"].isna().all():
        return None
    size = (7, 0.8 + 0.26 * len(table))
    return render_plot(partial(forest.plot_subgroups, table), description, size)


def _render_balance(balance: pd.DataFrame) -> Markup | None:
    if balance.empty:
        return None
    row_count = min(len(balance), _MAX_BALANCE_ROWS)
    size = (_LARGE_SIZE[0], 0.9 + 0.21 * row_count)
    return render_plot(partial(comparability.plot_balance, balance, top=row_count), "Balance", size)


def _get_effect_label(view: FindingsView) -> str:
    return "Difference (points)" if view.target.family.is_probability else "Difference"


def _format_class_suffix(view: FindingsView, outcome: str) -> str:
    """Return a suffix such as " (vote = Y)", or "" if the target has a single outcome."""
    if len(view.target.outcomes) == 1:
        return ""
    return f" ({terminology.describe_event(view, outcome)})"
