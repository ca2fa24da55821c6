import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from potentia import PotentialityClassifier, load
from potentia.cli.task_selection import is_regression_target


def test_fit_output_matches_library(run_fit, survey):
    result = run_fit("--out", "results")
    model = PotentialityClassifier(max_iter=10, random_state=0).fit(survey.drop(columns="voted"), survey["voted"])
    assert (result.exit_code, result.stdout.strip()) == (0, model.summary().strip())
    assert result.stderr.splitlines()[-1].startswith(f"Wrote {Path('results', 'report.html')}")
    np.testing.assert_allclose(pd.read_csv("results/effects.csv")["effect"], model.effects()["effect"])
    assert pd.read_csv("results/inputs.csv")["input"].tolist() == model.inputs().index.tolist()


def test_fit_json_has_findings_at_full_precision(run_fit):
    document = run_fit("--json", "--seed", 7).parse_json()
    model = load(document["files"]["model.npz"])
    assert (document["task"], document["outcomes"], document["rows"], document["seed"]) == ("binary", ["yes"], 300, 7)
    assert [row["p_value"] for row in document["effects"]] == model.effects()["p_value"].tolist()
    assert {row["per_unit"] for row in document["effects"] if row["input"] == "region"} == {None}
    assert [row["model"] for row in document["scores"]] == ["constant", "regression", "potentia"]


def test_fit_drops_and_counts_rows_without_target(run_fit, survey):
    incomplete = survey.assign(voted=survey["voted"].mask(survey.index < 5, "").mask(survey.index == 9, "NA"))
    result = run_fit("--out", "incomplete", table=incomplete)
    assert "6 rows with no 'voted' left out" in " ".join(result.stdout.split())
    run_fit("--out", "clean", table=survey.drop([0, 1, 2, 3, 4, 9]))
    assert Path("incomplete/effects.csv").read_text() == Path("clean/effects.csv").read_text()


def test_fit_warning_names_file_line_after_rows_are_dropped(run_fit, survey):
    table = survey.assign(voted=survey["voted"].mask(survey.index < 5), age=survey["age"].mask(survey.index == 19, 1e9))
    [warning] = run_fit(table=table).get_warnings()
    assert "'age'" in warning and "line 21 " in warning


def test_fit_effects_are_equal_for_every_encoding_of_binary_target(run_fit, survey):
    has_voted = survey["voted"] == "yes"
    inconsistent_case = survey["voted"].mask(survey.index % 7 == 0, " " + survey["voted"].str.upper())
    effects = [
        [row["effect"] for row in run_fit("--json", table=survey.assign(voted=target)).parse_json()["effects"]]
        for target in (survey["voted"], has_voted, has_voted.astype(int), has_voted + 1.0, inconsistent_case)
    ]
    assert all(encoding_effects == effects[0] for encoding_effects in effects)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "b", "c"] * 20, False),
        ([0.5, 7.25] * 30, False),
        ([1, 2, 3] * 20, False),
        (list(range(10)) * 6, False),
        (list(range(11)) * 6, True),
        ([1, 1.5, 2] * 20, True),
        ([3, 9, 4, 7, 12, 5] * 2, True),
    ],
)
def test_is_regression_target_distinguishes_quantities_from_class_codes(values, expected):
    assert is_regression_target(pd.Series(values)) is expected


def test_fit_treats_few_integers_as_classes_unless_task_is_set(run_fit, survey):
    table = survey.assign(voted=survey["age"] // 30)
    result = run_fit("--json", "--drop", "age", table=table)
    assert result.parse_json()["classes"] == ["0", "1", "2"]
    assert "--task regression" in result.stderr
    assert run_fit("--json", "--task", "regression").parse_json()["task"] == "regression"


def test_fit_applies_column_roles(run_fit, survey):
    # As numbers, 01 and 1 would be one person.
    person = [f"{'0' * (row % 2)}{row // 10}" for row in survey.index]
    table = survey.assign(person=person, weight=1 + survey.index % 3, code=survey.index % 4, note="01/02/2024")
    roles = "--groups person --weights weight --categorical code --drop note --drop income --positive no"
    document = run_fit(
        "--json", *roles.split(), "--reference", "region=west", "--reference", "code=2", table=table
    ).parse_json()
    assert (document["groups"], document["weighted"], document["outcomes"]) == (60, True, ["no"])
    assert {row["input"]: row["kind"] for row in document["columns"]} == {
        "age": "numeric",
        "region": "category",
        "code": "category",
    }
    assert [row["level"] for row in document["effects"]] == ["", "east", "north", "0", "1", "3"]


def test_reference_option_may_contain_equals_signs(run_fit, survey):
    table = survey.assign(**{"age=band": np.where(survey["age"] >= 65, ">=65", "<65")})
    document = run_fit("--json", "--reference", "age=band=>=65", table=table).parse_json()
    assert [row["level"] for row in document["effects"] if row["input"] == "age=band"] == ["<65"]


def test_fit_options_override_preset_without_mutating_it(run_fit):
    def fit_neutralized(*arguments):
        document = run_fit("--json", "--method", "neutralized", *arguments).parse_json()
        return load(document["files"]["model.npz"])

    overrides = "--beta 0 --per input --hidden-layer-sizes 5,4 --n-estimators 3 --no-early-stopping"
    overridden = fit_neutralized(*overrides.split())
    assert (overridden.potentiality.beta, overridden.potentiality.per, overridden.early_stopping) == (0, "input", False)
    assert [matrix.shape[1] for matrix in overridden.weights(2)] == [5, 4, 1]
    default = fit_neutralized()
    assert (default.potentiality.beta, default.activation, len(default.weights(0))) == (1.2, "tanh", 11)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--target votd", "Did you mean 'voted'?"),
        ("--drop agee", "Did you mean 'age'?"),
        ("--weights incme", "--weights"),
        ("--groups regio", "--groups"),
        ("--reference regio=east", "Did you mean 'region'?"),
        ("--reference region=south", "'south'"),
        ("--reference region", "COLUMN=LEVEL"),
        ("--positive maybe", "'maybe'"),
        ("--drop voted", "both --target and --drop"),
        ("--weights age --groups age", "both --weights and --groups"),
        ("--drop age --drop region --drop income", "no column besides 'voted'"),
        ("--task regression", "--task classification"),
        ("--target income --task classification", "--task regression"),
        ("--target income --task regression --positive 1", "--positive"),
        ("--n-estimators 0", "--n-estimators must be"),
        ("--learning-rate-init nan", "--learning-rate-init must be"),
        ("--hidden-layer-sizes 8,wide", "such as 32,32"),
        ("--hidden-layer-sizes 8,0", "--hidden-layer-sizes must be"),
        ("--activation swish", "--activation must be"),
        ("--jobs 0", "--jobs must be"),
        ("--seed -1", "--seed must be"),
        ("--beta 1", "--method neutralized"),
        ("--method joint --r-max -1", "--r-max must be"),
        ("--sheet 2", "--sheet"),
        ("--target max_iter", "no column 'max_iter'"),
    ],
)
def test_fit_invalid_option_prints_one_error_and_writes_nothing(run_fit, arguments, expected_text):
    assert expected_text in run_fit(*arguments.split()).get_error()
    assert [path.name for path in Path().iterdir()] == ["survey.csv"]


def test_fit_error_names_missing_file(run_cli):
    assert "absent.csv" in run_cli("fit", "absent.csv", "--target", "y").get_error()


@pytest.mark.parametrize(
    ("target", "expected_text"), [(None, "has no values"), ("yes", "one class"), (3.5, "one class")]
)
def test_fit_rejects_empty_or_constant_target(run_fit, survey, target, expected_text):
    assert expected_text in run_fit(table=survey.assign(voted=target)).get_error()


def test_fit_error_for_ambiguous_dates_names_date_order_option(run_fit, survey):
    table = survey.assign(asked=[f"0{1 + row % 9}/0{1 + row % 7}/2024" for row in survey.index])
    assert "--date-order" in run_fit(table=table).get_error()
    assert run_fit("--json", "--date-order", "mdy").parse_json()["columns"][-1]["kind"] == "date"


def test_fit_escapes_column_names_in_terminal_and_csv(run_fit, survey):
    table = survey.rename(columns={"age": "=1+1", "region": "[bold]\x1b[31m年齢"})
    result = run_fit("--out", "results", table=table)
    assert "[bold]" in result.stdout and "\x1b" not in result.stdout + result.stderr
    for name in ("effects.csv", "inputs.csv"):
        assert "'=1+1" in pd.read_csv(f"results/{name}")["input"].tolist()


def test_drop_option_rejects_comma_separated_columns(run_fit):
    assert "Repeat --drop" in run_fit("--drop", "age, income").get_error()


def test_fit_prints_warning_once_on_terminal(run_fit, survey, monkeypatch):
    table = survey.assign(town=survey.index % 8)
    piped_result = run_fit("--groups", "town", table=table)
    assert "only 8 clusters" in piped_result.stderr and "only 8 clusters" in piped_result.stdout
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    terminal_result = run_fit("--groups", "town")
    assert (terminal_result.stdout + terminal_result.stderr).count("only 8 clusters") == 1
    assert "only 8 clusters" in run_fit("--groups", "town", "--json").stderr
