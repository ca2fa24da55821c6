"""What the tables, the summary and the methods section say about the estimator and the study's design."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import potentia
from potentia import export
from potentia.estimators.view_builders import build_findings_view
from potentia.inference.findings import Methods
from potentia.reporting.tables.markdown import render_markdown
from potentia.reporting.tables.model_tables import build_model_tables
from potentia.reporting.text.methods import build_methods_section

pytestmark = pytest.mark.filterwarnings("ignore::potentia.errors.PotentiaWarning")

FAST_PARAMETERS = {"random_state": 0, "n_jobs": 1, "n_estimators": 5, "max_iter": 5}
FORMAT_2_DIRECTORY = Path(__file__).parents[1] / "storage" / "fixtures" / "format-2"


@pytest.fixture(scope="module")
def trial():
    """X, y and a model of a trial with a logistic truth. Age is missing completely at random."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"arm": generator.choice(["drug", "placebo"], 400), "sex": np.tile(["f", "m"], 200)})
    X["age"] = generator.normal(60, 10, 400)
    y = pd.Series(generator.logistic(size=400) + (X["age"] - 60) / 20 > (X["arm"] == "drug"), name="died")
    X.loc[:39, "age"] = np.nan
    model = potentia.PotentialityClassifier(reference={"arm": "placebo"}, **FAST_PARAMETERS | {"max_iter": 1})
    return X, y, model.fit(X, y)


@pytest.fixture(scope="module")
def panel():
    """X, y and a model of 30 states over 8 years, two thirds of which adopt a law at different times."""
    generator = np.random.default_rng(1)
    state, year = np.divmod(np.arange(240), 8)
    X = pd.DataFrame({"state": state, "year": year, "law": year >= np.array([3, 5, 9])[state % 3]})
    X["price"] = generator.normal(size=240)
    y = pd.Series(3 * generator.normal(size=30)[state] + year / 4 + X["law"] + X["price"], name="sales")
    y += generator.normal(size=240) / 2
    model = potentia.PotentialityRegressor(fixed_effects=["state", "year"], **FAST_PARAMETERS)
    return X, y, model.fit(X, y, groups=state)


def join_methods(view):
    section = build_methods_section(view)
    return " ".join([*section.paragraphs, *section.references])


def get_imputation_count(model):
    return model.fitted_.findings.methods.imputation_count


def format_counts(y, mask):
    return f"{y[mask].sum()}/{mask.sum()}"


def test_classical_table_has_counts_and_no_duplicate_regression_column(trial):
    X, y, model = trial
    assert set(model.effects()["adjustment"]) == {"linear"}
    text = export.effects_markdown(model, scale="link")
    assert "| Variable | Events/n | Odds ratio (95% CI) | p |\n" in text
    assert f"| &emsp;drug | {format_counts(y, X['arm'] == 'drug')} | 0." in text
    assert f"| &emsp;placebo | {format_counts(y, X['arm'] == 'placebo')} | Reference |" in text
    assert "Estimates are from logistic regression. " in text
    assert f"pooled over {get_imputation_count(model)} imputations of age" in text


def test_paper_table_omits_missing_level_of_imputed_category(trial):
    X, y, _ = trial
    X = X[["sex"]].mask(X["age"].isna(), axis=0)
    model = potentia.PotentialityClassifier(**FAST_PARAMETERS).fit(X, y)
    assert "(missing)" in model.effects()["level"].tolist()
    assert "(missing)" not in export.effects_markdown(model)


def test_flexible_table_has_interval_of_regression(clinic_model, contains_numbers):
    dose = clinic_model.effects(scale="link").set_index("input").loc["dose"]
    expected = np.exp(dose[["regression", "regression_ci_low", "regression_ci_high"]].astype(float))
    text = export.effects_markdown(clinic_model, scale="link")
    assert "| Logistic regression (95% CI) |" in text
    assert contains_numbers(text, "| &lt;0.001 | {} ({} to {}) |", *expected)


def test_subgroup_tables_share_overall_row_and_have_counts_of_both_arms(trial, contains_numbers):
    X, y, model = trial
    analysis = model.analyze(X, y)
    text = export.effects_markdown([analysis.effect("arm", by=name) for name in ("sex", "age")])
    is_drug = X["arm"] == "drug"
    is_female = X["sex"] == "f"
    overall = 100 * analysis.effect("arm").iloc[0][["effect", "ci_low", "ci_high"]]
    assert text.count("Overall") == 1
    assert "| Subgroup | drug (events/n) | placebo (events/n) |" in text
    overall_counts = f"{format_counts(y, is_drug)} | {format_counts(y, ~is_drug)}"
    assert contains_numbers(text, f"| Overall | {overall_counts} | {{}} ({{}} to {{}}) |", *overall)
    assert f"| &emsp;f | {format_counts(y, is_drug & is_female)} | {format_counts(y, ~is_drug & is_female)} |" in text
    assert "| age |" in text
    assert f"pooled over {get_imputation_count(model)} imputations of age" in text


def test_methods_state_assumption_and_pooling_of_imputation(trial):
    text = join_methods(build_findings_view(trial[2]))
    assert "Missing values of age were assumed to be missing at random" in text
    assert f"{get_imputation_count(trial[2])} completed tables were pooled by Rubin's rules" in text
    assert "Multiple Imputation for Nonresponse in Surveys" in text
    assert "the estimates are those of the classical model" in text
    assert "value of its own" not in text


def test_panel_has_one_line_for_fixed_effects_and_calm_summary(panel, tmp_path):
    model = panel[2]
    text = export.effects_markdown(model)
    assert text.count("state") == text.count("| Fixed effects: state, year |") == 1
    assert "| law<sup>a</sup> |" in text
    assert "<sup>a</sup> Staggered adoption" in text
    summary = " ".join(model.summary().split())
    assert summary.index("law: ") < summary.index("suffices here")
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "fixed effects for state (30 levels) and year (8 levels)" in page
    assert "It assumes parallel trends" in page
    assert "doi:10.1093/restud/rdae007" in page


def test_focus_on_staggered_treatment_states_its_assumptions_and_counts(panel):
    X, y, model = panel
    analysis = model.analyze(X, y, groups=X["state"].to_numpy())
    text = " ".join(analysis.summary("law", among="treated").split())
    assert "Parallel trends" in text
    assert f"True vs False {X['law'].sum()} {(~X['law']).sum()} " in text
    assert "Not identified by this design" in export.effects_markdown(analysis.effect("law"))


def test_matched_sets_are_reported_as_conditional_regression(trial):
    view = replace(build_findings_view(trial[2]), methods=Methods(False, 1, (), True, ()))
    assert "conditional on the number of cases in each matched set" in join_methods(view)
    assert "from conditional logistic regression" in render_markdown(list(build_model_tables(view, "link")))


@pytest.mark.parametrize(
    ("run_fields", "expected_text"),
    [
        ({"grouped_by": "time", "groups": 12}, "over 12 blocks of consecutive times"),
        ({"grouped_by": "identifier", "groups": 9, "group_column": "id"}, "over the 9 values of id"),
        ({"imputations": 5}, "5 imputations that had been made beforehand"),
        ({"has_unit_root": True}, "random walk"),
    ],
)
def test_methods_state_design_of_run(trial, run_fields, expected_text):
    view = build_findings_view(trial[2])
    assert expected_text not in join_methods(view)
    assert expected_text in join_methods(replace(view, run=replace(view.run, **run_fields)))


def test_methods_state_competing_events_and_delayed_entry():
    generator = np.random.default_rng(2)
    X = pd.DataFrame({"dose": generator.normal(size=200)})
    entry = pd.Series(generator.uniform(0, 0.3, 200), name="enrolled")
    y = pd.DataFrame({"years": entry + generator.exponential(size=200), "status": generator.integers(0, 3, 200)})
    model = potentia.PotentialitySurvival(positive=1, horizon=1, **FAST_PARAMETERS).fit(X, y, entry=entry)
    model.set_labels(value_labels={"status": {1: "relapse"}})
    text = join_methods(build_findings_view(model))
    assert "cumulative incidence of relapse at 1 year" in text
    assert "hazard ratios are cause-specific" in text
    assert "entry time (enrolled)" in text
    assert "Efron's method for ties" in text


def test_methods_state_quasi_likelihood_of_proportion():
    generator = np.random.default_rng(3)
    model = potentia.PotentialityRegressor(family="fractional", **FAST_PARAMETERS)
    model.fit(generator.normal(size=(100, 1)), generator.beta(2, 3, 100))
    assert "Papke, L. E." in join_methods(build_findings_view(model))


def test_model_of_format_2_is_described_by_its_own_method():
    model = potentia.load(FORMAT_2_DIRECTORY / "binary.npz")
    text = join_methods(build_findings_view(model)) + model.summary() + export.effects_markdown(model)
    assert "residualised by networks" in text
    assert "being missing was modelled as a value of its own" in text
    assert "| Logistic regression |" in text
    assert [phrase for phrase in ("We started from", "Rubin", "suffices", "Events/n") if phrase in text] == []
