"""The options of `fit` for the outcome, the sampling design and the effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from potentia import PotentialityClassifier, PotentialityRegressor, PotentialitySurvival, load
from potentia.cli.task_selection import describe_selected_task

GRADES = ["low", "so, so", "high"]
FAST_PARAMETERS = {"max_iter": 10, "random_state": 0}


@pytest.fixture(scope="module")
def table(survey):
    rng = np.random.default_rng(1)
    row_count = len(survey)
    years = rng.uniform(0.5, 3, row_count).round(2)
    risk = np.exp((survey["age"] - 50) / 30)
    return survey[["age", "region"]].assign(
        years=years,
        visits=rng.poisson(risk * years),
        cost=(rng.gamma(2, risk) + 0.01).round(2),
        grade=np.array(GRADES)[np.digitize(np.log(risk) + rng.normal(size=row_count), [-0.5, 0.5])],
        days=(rng.exponential(100 / risk) + 1).round(),
        died=rng.choice(["no", "yes"], row_count, p=[0.3, 0.7]),
        stratum=np.arange(row_count) % 3,
        unit=np.arange(row_count) % 20,
        copies=1 + np.arange(row_count) % 4,
    )


@pytest.mark.parametrize(
    ("arguments", "task", "model", "columns"),
    [
        (
            ["--exposure", "years"],
            "count",
            PotentialityRegressor(family="poisson"),
            {"y": "visits", "exposure": "years"},
        ),
        (["--task", "amount"], "amount", PotentialityRegressor(family="gamma"), {"y": "cost"}),
        (["--task", "amount"], "amount", PotentialityRegressor(family="tweedie"), {"y": "visits"}),
        (["--order", 'Low,"so, so",high,top'], "ordinal", PotentialityClassifier(family="ordinal"), {"y": "grade"}),
        (["--event", "died", "--horizon", 60], "survival", PotentialitySurvival(horizon=60), {"y": ["days", "died"]}),
        (
            ["--strata", "stratum", "--groups", "unit", "--monotone", "age=up"],
            "regression",
            PotentialityRegressor(monotonic_cst={"age": 1}),
            {"y": "cost", "strata": "stratum", "groups": "unit"},
        ),
        (["--frequency", "copies"], "regression", PotentialityRegressor(), {"y": "cost", "frequency": "copies"}),
    ],
)
def test_fit_options_give_same_model_as_library(run_fit, table, arguments, task, model, columns):
    names = np.hstack(list(columns.values())).tolist()
    document = run_fit("--json", *arguments, table=table[["age", "region", *names]], target=names[0]).parse_json()
    table = table.assign(grade=pd.Categorical(table["grade"], GRADES, ordered=True))
    fit_arguments = {argument: table[name] for argument, name in columns.items()}
    model.set_params(**FAST_PARAMETERS).fit(table[["age", "region"]], **fit_arguments)
    assert document["task"] == task
    for column in ("effect", "std_error"):
        np.testing.assert_allclose([row[column] for row in document["effects"]], model.effects()[column], rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "task", "suggested_option"),
    [
        (np.random.default_rng(0).poisson(1, 200), "classification", "--task count"),
        (np.random.default_rng(0).geometric(0.1, 200), "regression", "--task count"),
        (np.random.default_rng(0).lognormal(size=200), "regression", "--task amount"),
        ([1, 2, 3, 4, 5] * 40, "classification", "--task ordinal"),
        (["Agree", "Neutral", "Strongly disagree"] * 40, "classification", "--order"),
        (["bus", "car", "train"] * 40, "classification", None),
        (np.random.default_rng(0).normal(50, size=200), "regression", None),
    ],
)
def test_describe_selected_task_suggests_better_task(values, task, suggested_option):
    message = describe_selected_task(task, pd.Series(values, name="y"))
    assert message.startswith(f"The task is {task}.")
    if suggested_option is None:
        assert "--" not in message
    else:
        assert suggested_option in message


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--target days --task survival", "requires --event"),
        ("--target days --horizon 5", "requires --event"),
        ("--target days --event died --task count", "--event requires --task survival"),
        ("--target visits --exposure years --task regression", "--exposure requires --task count or amount"),
        ("--target visits --exposure yeers", "Did you mean 'years'?"),
        ("--target grade --order low,high", "--order lacks 'so, so'"),
        ("--target grade --task ordinal", "--order"),
        ("--target cost --strata stratun", "--strata"),
        ("--target cost --strata unit --groups unit", "both --groups and --strata"),
        ("--target cost --monotone age=rising", "COLUMN=up or COLUMN=down"),
        ("--target cost --step age=0", "above 0"),
        ("--target cost --focus agee", "Did you mean 'age'?"),
        ("--target cost --by region", "require --focus"),
        ("--target cost --focus age --drop age", "both --focus and --drop"),
        ("--target cost --time dayz", "--time"),
    ],
)
def test_fit_invalid_outcome_or_design_option_prints_one_error(run_fit, table, arguments, expected_text):
    assert expected_text in run_fit(*arguments.split(), table=table).get_error()


def test_predict_count_model_gives_rates_or_counts_with_interval_and_reasons(run_fit, run_cli, table):
    run_fit("--out", ".", "--exposure", "years", table=table[["age", "region", "years", "visits"]], target="visits")
    rate_result = run_cli("predict", "model.npz", "survey.csv")
    count_result = run_cli(
        "predict", "model.npz", "survey.csv", "--exposure", "years", "--interval", 0.8, "--reasons", 1
    )
    assert "per unit of 'years'" in rate_result.stderr and "log rate" in count_result.stderr
    rates = rate_result.parse_csv()
    counts = count_result.parse_csv()
    np.testing.assert_allclose(counts["prediction"], rates["prediction"] * table["years"])
    expected = load("model.npz").predict_interval(table, 0.8, exposure=table["years"])
    np.testing.assert_allclose(counts[["low", "high"]], expected)
    assert counts["reason_1"].mode()[0] == "age"


def test_step_option_scales_effect_in_fit_and_report(run_fit, run_cli):
    result = run_fit("--out", ".", "--step", "age=25")
    [effect] = pd.read_csv("effects.csv").query("input == 'age'")["effect"]
    unit_effect = run_cli("report", "model.npz", "--json", "--step", "age=1").parse_json()["effects"][0]
    assert effect == pytest.approx(25 * unit_effect["effect"]) and "per 25" in result.stdout
    assert run_cli("report", "model.npz", "--out", "effects.docx", "--step", "age=5").exit_code == 0
    assert Path("effects.docx").read_bytes().startswith(b"PK")


def test_focus_option_writes_focus_csv_and_next_fit_removes_it(run_fit, survey):
    result = run_fit("--out", "results", "--focus", "age", "--step", "age=5", "--by", "region")
    analysis = load("results/model.npz").analyze(survey.drop(columns="voted"), survey["voted"])
    expected = pd.concat([analysis.effect("age", step=5), analysis.effect("age", by="region", step=5)])
    np.testing.assert_allclose(pd.read_csv("results/focus.csv")["effect"], expected["effect"])
    assert result.stdout.strip() == analysis.summary("age", by="region", step=5).strip()
    assert (
        len(run_fit("--json", "--out", "results", "--focus", "region", "--among", "treated").parse_json()["focus"]) == 2
    )
    run_fit("--out", "results")
    assert not Path("results/focus.csv").exists()


def test_fit_saves_model_when_step_is_rejected_after_training(run_fit):
    assert "'region' has no slope" in run_fit("--out", "results", "--step", "region=2").get_error()
    assert load("results/model.npz").n_features_in_ == 3


def test_fit_orders_labeled_target_by_its_codes(run_cli, run_fit, survey):
    table = survey[["income"]].assign(ill=1.0 * (survey["voted"] == "yes"), grade=1.0 + survey["age"] // 20)
    labels = {"ill": {0: "Control", 1: "Case"}, "grade": dict(enumerate("DCBA", 1))}
    pyreadstat.write_sav(table, "coded.sav", variable_value_labels=labels)

    def fit_target(*arguments):
        return run_cli("fit", "coded.sav", "--json", "--jobs", 1, "--max-iter", 3, "--target", *arguments).parse_json()

    assert fit_target("ill")["outcomes"] == ["Case"]
    assert fit_target("grade", "--task", "ordinal")["classes"] == list("DCBA")
    assert fit_target("grade", "--task", "regression")["task"] == "regression"


@pytest.mark.parametrize(("cell", "expected_text"), [("<2", "'<2' in line 12 "), ("pending", "line 12 ")])
def test_fit_rejects_unparseable_target_cell(run_fit, survey, cell, expected_text):
    table = survey.assign(income=survey["income"].astype(str).mask(survey.index == 10, cell))
    result = run_fit(table=table, target="income")
    assert result.exit_code == 2 and expected_text in result.stderr.splitlines()[-1]
