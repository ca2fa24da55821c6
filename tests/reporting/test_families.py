"""The wording of the outputs for each family, sampling design and estimand."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import potentia
from potentia import export, plot
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.records import make_warning
from potentia.errors import InputError
from potentia.estimators.view_builders import build_findings_view, build_focus_view, build_overview
from potentia.reporting.plots.survival import plot_survival_curves
from potentia.reporting.tables.analysis_labels import format_row_labels
from potentia.reporting.text import focus_statements
from potentia.reporting.text.methods import build_methods_section

pytestmark = pytest.mark.filterwarnings("ignore::potentia.errors.PotentiaWarning")

FAST_PARAMETERS = {"random_state": 0, "n_jobs": 1, "n_estimators": 5}
SHIFT_MODEL_PATH = Path(__file__).parents[1] / "storage" / "fixtures" / "format-1" / "regression.npz"


@pytest.fixture(scope="module")
def inputs():
    generator = np.random.default_rng(0)
    return pd.DataFrame({"dose": generator.normal(size=600), "arm": generator.choice(["a", "b"], 600)})


@pytest.fixture(scope="module")
def poisson_model(inputs):
    generator = np.random.default_rng(1)
    years = pd.Series(generator.uniform(1, 5, len(inputs)), name="years")
    y = pd.Series(generator.poisson(years * np.exp(0.5 * inputs["dose"])), name="visits")
    return potentia.PotentialityRegressor(family="poisson", **FAST_PARAMETERS).fit(inputs, y, exposure=years)


@pytest.fixture(scope="module")
def ordinal_model(inputs):
    y = np.digitize(inputs["dose"] + np.random.default_rng(2).logistic(size=len(inputs)), [-1, 0, 1])
    return potentia.PotentialityClassifier(family="ordinal", **FAST_PARAMETERS).fit(inputs, pd.Series(y, name="grade"))


@pytest.fixture(scope="module")
def survival_model(inputs):
    time = np.random.default_rng(3).exponential(np.exp(-0.7 * inputs["dose"]))
    y = pd.DataFrame({"years": np.minimum(time, 2), "died": time < 2})
    return potentia.PotentialitySurvival(horizon=1, **FAST_PARAMETERS).fit(inputs, y)


def flatten_summary(model):
    """Return the model's summary on one line, with single spaces."""
    return " ".join(model.summary().split())


def render_report(model, directory):
    model.report(directory / "report.html")
    return (directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("fixture_name", "phrases"),
    [
        ("poisson_model", ["rate of visits per unit of years", "rate ratios for visits", "Poisson deviance"]),
        ("ordinal_model", ["cumulative odds ratios for a higher class of grade", "proportional odds regression"]),
        ("survival_model", ["risk of the event (died = True) at 1 year", "a higher hazard of", "Cox regression"]),
    ],
)
def test_outputs_use_terminology_and_ratio_of_family(fixture_name, phrases, request, tmp_path):
    model = request.getfixturevalue(fixture_name)
    text = flatten_summary(model)
    family = model.fitted_.target.family
    assert [phrase for phrase in phrases if phrase not in text] == []
    ratio = model.effects(scale="link").set_index("input").loc["dose", family.ratio_column]
    assert f"{family.terminology.ratio} {ratio:.2f} per 1 (95% CI " in text
    assert f"<td>{ratio:.2f}" in render_report(model, tmp_path)
    assert f"| {ratio:.2f} (" in export.effects_markdown(model, scale="link")


def test_plot_survival_matches_survival_curves(survival_model, poisson_model, tmp_path):
    assert 'aria-label="Survival by dose"' in render_report(survival_model, tmp_path)
    table = survival_model.survival_curves("arm")
    ax = plot.survival(survival_model, "arm", ax=Figure().add_subplot())
    horizon_line, first_curve, _ = ax.lines
    assert horizon_line.get_xdata()[0] == 1
    np.testing.assert_allclose(
        first_curve.get_xydata(), [(0, 1), *table.query("value == 'a'")[["time", "survival"]].values]
    )
    with pytest.raises(InputError, match="time to an event"):
        plot.survival(poisson_model, "arm")


def test_focus_tables_have_each_scale_with_its_own_p_value(inputs, contains_numbers, tmp_path):
    generator = np.random.default_rng(5)
    X = inputs.assign(sex=generator.choice(["f", "m"], len(inputs)))
    time = generator.exponential(np.exp(0.15 * (X["arm"] == "b")))
    y = pd.DataFrame({"years": np.minimum(time, 2), "died": time < 2})
    analysis = potentia.PotentialitySurvival(horizon=0.5, max_iter=2, **FAST_PARAMETERS).fit(X, y).analyze(X, y)
    export.write_analysis(analysis, tmp_path / "trial.md", "arm", by="sex")
    text = (tmp_path / "trial.md").read_text("utf-8")
    for scale, heading, factor in (("difference", "Risk difference", 100), ("hazard_ratio", "Hazard ratio", 1)):
        effect = analysis.effect("arm", scale=scale).iloc[0]
        row = text.partition(f"| {heading}")[2].splitlines()[1]
        numbers = factor * effect[["effect", "ci_low", "ci_high"]]
        assert contains_numbers(row, "| {} ({} to {}) | {} |", *numbers, effect.p_value)
    assert text.count("| Overall |") == 2
    assert "(ATE)" not in text.partition("Adjusted hazard ratios for")[2]
    assert "time, years (95% CI)" in export.effects_markdown(analysis.effect("arm", scale="rmst"))


def test_plot_survival_draws_incidence_from_zero_above_numbers_at_risk(survival_model):
    incidence = [0.1, 0.2, 0.3, 0.4]
    table = pd.DataFrame({"input": "arm", "value": "a", "time": [1, 1.3, 2, 3], "at_risk": [90, 70, 40, np.nan]})
    table = table.assign(incidence=incidence, ci_low=0.0, ci_high=0.5)
    ax = plot_survival_curves(table, build_overview(survival_model), Figure().add_subplot())
    assert ax.lines[1].get_ydata().tolist() == [0, *incidence]
    assert ax.get_ylabel().startswith("Cumulative incidence")
    assert [(text.xy[0], text.get_text()) for text in ax.texts[2:]] == [(1, "90"), (2, "40"), (3, "<5")]


def test_worse_temporal_holdout_score_comes_first(inputs, tmp_path):
    days = np.arange(len(inputs))
    X = inputs.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    y = X["dose"] + np.random.default_rng(4).normal(scale=np.where(days < 450, 0.5, 3))
    model = potentia.PotentialityRegressor(monotonic_cst={"dose": 1}, **FAST_PARAMETERS).fit(X, y.rename("price"))
    loss = model.scores(split="time").loc["potentia", "loss"]
    match = re.search(r"Findings On the latest rows, the root mean squared error is ([\d.]+)", flatten_summary(model))
    assert float(match[1]) == pytest.approx(loss, rel=0.01)
    for text in flatten_summary(model), render_report(model, tmp_path):
        assert text.index("Scores on the latest rows") < text.index("Scores on rows held out at random")
        assert "constrained never to fall as dose rises" in text


def test_column_warning_precedes_findings(poisson_model, tmp_path):
    fitted = poisson_model.fitted_
    warning = make_warning("few_groups", groups=9)
    columns = (replace(fitted.schema.columns[0], diagnostics=(warning,)), *fitted.schema.columns[1:])
    model = type(poisson_model)()
    model.fitted_ = replace(fitted, schema=replace(fitted.schema, columns=columns))
    for text in flatten_summary(model), render_report(model, tmp_path):
        assert text.index(f"dose: {format_diagnostic(warning)}") < text.index("Findings")


def test_shift_estimand_is_described_and_not_compared_with_overlap(poisson_model, tmp_path):
    shift_model = potentia.load(SHIFT_MODEL_PATH)
    page = render_report(shift_model, tmp_path)
    assert "from half a standard deviation below" in page
    assert "This model holds shift effects" in page
    assert "overlap-weighted" not in page
    assert "half a standard deviation" in export.effects_latex(shift_model)
    with pytest.raises(InputError, match=r"'overlap' and 'shift'.*Fit it again"):
        export.effects_markdown([shift_model, poisson_model])


def test_methods_describe_pseudo_outcomes_for_censored_target(survival_model):
    view = build_findings_view(survival_model)
    methods = build_methods_section(replace(view, methods=replace(view.methods, uses_networks=True)))
    assert "Cox model of the censoring" in " ".join(methods.paragraphs)
    assert any(reference.startswith("Robins") for reference in methods.references)


def test_numeric_classes_are_named_and_null_subgroup_tests_are_merged(inputs):
    y = pd.Series(np.digitize(inputs["dose"] + np.random.default_rng(2).logistic(size=len(inputs)), range(-2, 3)))
    X = inputs.assign(site=np.arange(len(inputs)) % 2)
    model = potentia.PotentialityClassifier(**FAST_PARAMETERS).fit(X, y.rename("grade"))
    assert re.search(r"dose: higher values are associated with a \w+ probability of grade = \d", flatten_summary(model))
    focus = build_focus_view(build_overview(model), model.analyze(X, y.rename("grade")), "arm", by="site")
    assert "grade = 5" in focus_statements.describe_effects(focus)[-1]
    assert format_row_labels(focus.effects)[-1].contrast.endswith(", grade = 5")
    homogeneous_focus = replace(focus, subgroups=focus.subgroups.assign(heterogeneity_p_value=0.3))
    assert focus_statements.describe_subgroups(homogeneous_focus) == [
        "In none of the 6 contrasts does the risk difference vary significantly by site "
        "(smallest p for interaction = 0.30)."
    ]
