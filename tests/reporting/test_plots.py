import io
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from potentia import plot
from potentia.data.schema import Column
from potentia.errors import InputError
from potentia.estimators.view_builders import build_overview
from potentia.reporting.plots import curves

MODEL_PLOTS = [
    plot.effects,
    plot.inputs,
    plot.interactions,
    plot.scores,
    plot.calibration,
    plot.prototype,
    plot.history,
    plot.weights,
]


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def get_row_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.filterwarnings("error", "ignore:Glyph")  # The machine may have no font for Japanese.
@pytest.mark.parametrize("fixture_name", ["price_model", "special_name_model"])
@pytest.mark.parametrize("plot_function", MODEL_PLOTS)
def test_plot_draws_on_passed_axes_with_special_names(plot_function, fixture_name, ax, request):
    model = request.getfixturevalue(fixture_name)
    ax.figure.set_size_inches(9, 5)
    assert plot_function(model, ax=ax) is ax
    assert ax.get_xlabel()
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)


def test_plot_effects_aligns_estimates_with_labels(clinic_model, ax):
    plot.effects(clinic_model, level=0.8, ax=ax)
    effect = clinic_model.effects(level=0.8).set_index(["input", "level"]).loc["ward", "C"]
    row_index = get_row_labels(ax).index("ward: C")
    points = {
        line.get_label(): dict(zip(np.round(line.get_ydata()), line.get_xdata(), strict=True)) for line in ax.lines
    }
    assert points["Significant"][row_index] == pytest.approx(100 * effect.effect)
    assert points["Regression"][row_index] == pytest.approx(100 * effect.regression)
    (interval,) = (
        segment for segment in ax.collections[0].get_segments() if len(segment) and segment[0, 1] == row_index
    )
    assert interval[:, 0] == pytest.approx([100 * effect.ci_low, 100 * effect.ci_high])
    assert "ward: A (ref.)" in get_row_labels(ax)


def test_plot_effects_uses_log_axis_for_odds_ratios(clinic_model, ax):
    plot.effects(clinic_model, scale="link", ax=ax)
    assert ax.get_xscale() == "log"
    assert ax.get_xlim()[0] < clinic_model.effects(scale="link")["odds_ratio"].min() < 1 < ax.get_xlim()[1]


def test_plot_curve_matches_curve_and_marks_missing_values(clinic_model, ax):
    plot.curve(clinic_model, "noise", ax=ax)
    table = clinic_model.curve("noise")
    (_, line, missing_marker) = ax.lines
    np.testing.assert_allclose(line.get_xydata(), table[["value", "effect"]][:-1] * [1, 100])
    assert missing_marker.get_ydata() == pytest.approx([100 * table["effect"].iloc[-1]])
    assert missing_marker.get_xdata()[0] > max(table["value"].max(), *ax.get_xticks())


@pytest.mark.parametrize(("name", "levels"), [("ward", ["A", "B", "C"]), ("smoker", ["0", "1"])])
def test_plot_curve_has_one_row_per_level(clinic_model, clinic_data, ax, name, levels):
    plot.curve(clinic_model, name, ax=ax)
    level_counts = clinic_data[0][name].astype(str).value_counts()
    assert get_row_labels(ax) == [f"{level} ({level_counts[level]:,})" for level in levels]


def test_plot_curve_labels_dates(price_model, ax):
    plot.curve(price_model, "sold", ax=ax)
    assert "2021" in [text.get_text() for text in ax.get_xticklabels()]


def test_plot_explain_bars_sum_to_total_when_truncated(clinic_model, clinic_data, ax):
    X = clinic_data[0].head(3)
    plot.explain(clinic_model, X, row=2, top=2, ax=ax)
    assert get_row_labels(ax)[-1] == "3 others"
    assert f"age = {X['age'].iloc[2]:.0f}" in get_row_labels(
        plot.explain(clinic_model, X, row=2, ax=Figure().add_subplot())
    )
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(
        clinic_model.explain(X).iloc[2].drop("baseline").sum()
    )


def test_plot_prototype_selects_outcome(special_name_model, ax):
    plot.prototype(special_name_model, outcome="</style>", top=1, ax=ax)
    assert get_row_labels(ax) == ["年齢"]
    assert ax.patches[0].get_width() == pytest.approx(
        special_name_model.prototype().loc[("</style>", "年齢"), "weight"]
    )


def test_plot_calibration_legend_keeps_label_with_leading_underscore(special_name_model, ax):
    plot.calibration(special_name_model, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(special_name_model.classes_)


def test_plot_without_axes_creates_pyplot_figure(clinic_model):
    matplotlib.use("agg")
    from matplotlib import pyplot

    figure = plot.inputs(clinic_model).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("plot_function", "options", "message"),
    [
        (plot.effects, {"outcome": "maybe"}, "no outcome 'maybe'"),
        (plot.curve, {"name": "doze"}, "dose"),
        (plot.history, {"measure": "loss"}, "validation_loss"),
        (plot.inputs, {"top": 0}, "top"),
        (plot.weights, {"layer": 9}, "layer"),
    ],
)
def test_plot_rejects_invalid_arguments(clinic_model, ax, plot_function, options, message):
    with pytest.raises(InputError, match=message):
        plot_function(clinic_model, ax=ax, **options)


def test_plot_pair_shows_opposite_slopes_for_product(price_model, ax):
    plot.pair(price_model, "a", "b", ax=ax)
    first_line, *_, last_line = (line.get_ydata() for line in ax.lines[1::2])
    assert first_line[0] > first_line[-1]
    assert last_line[0] < last_line[-1]
    assert {ax.get_xlabel(), ax.get_legend().get_title().get_text()} == {"a", "b"}


def test_plot_curve_ranks_many_levels_and_clips_wide_interval(clinic_model, ax):
    names = [f"school {index}" for index in range(2000)]
    effect = np.linspace(0.1, -0.1, 2000)
    margin = np.where(np.arange(2000) == 7, 50, 0.02)
    table = pd.DataFrame({"value": names, "effect": effect, "ci_low": effect - margin, "ci_high": effect + margin})
    table.attrs["outcome"] = "yes"
    curves.plot_curve(table, Column("school", "category", tuple(names)), build_overview(clinic_model), ax)
    assert np.all(np.diff(ax.lines[1].get_ydata()) > 0)
    assert 10 < ax.get_ylim()[1] < 20
    assert ax.texts[0].get_text() == "Highest: school 0, school 1, school 2"


@pytest.mark.parametrize("missing_count", [0, 1])
@pytest.mark.parametrize(("low", "high"), [(1, 19), (1950, 2020), (3e3, 1.4e6), (0, 8e6), (-4e5, 9e5), (1e-4, 7e-4)])
def test_plot_curve_tick_labels_do_not_overlap(clinic_model, low, high, missing_count):
    values = np.append(np.linspace(low, high, 30), [np.nan] * missing_count)
    table = pd.DataFrame({"value": values, "effect": 0.1, "ci_low": 0.0, "ci_high": 0.2, "rows": 10})
    table.attrs["outcome"] = "yes"
    figure = Figure(figsize=(2.3, 2))
    ax = curves.plot_curve(table, Column("x", "numeric"), build_overview(clinic_model), figure.add_axes((0, 0, 1, 1)))
    ax.tick_params(labelsize=8)
    boxes = [text.get_window_extent() for text in ax.get_xticklabels()]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
