"""`--missing-value`, rows without a target, and a file's weight variable."""

import struct
from pathlib import Path

import numpy as np
import pyreadstat
import pytest

MODEL_PATH = "potentia-survey/model.npz"
MISSING_VALUE_ARGUMENTS = ("--missing-value", "trust=88", "--missing-value", "trust=99")


@pytest.fixture
def coded_survey(survey):
    """Trust rises by 0.05 per year of age. 30 rows have a non-response code."""
    noise = np.random.default_rng(1).normal(0, 1.5, len(survey))
    trust = (3 + 0.05 * survey["age"] + noise).round().clip(0, 10)
    trust[::20] = 88
    trust[1::20] = 99
    return survey.assign(trust=trust.astype(int))


def test_fit_rejects_target_codes_until_they_are_declared(run_fit, coded_survey):
    assert "--missing-value 'trust=88'" in run_fit(table=coded_survey, target="trust").get_error()
    result = run_fit(*MISSING_VALUE_ARGUMENTS, "--task", "regression", "--json", target="trust").parse_json()
    assert result["rows"] == 270
    assert result["effects"][0]["per_unit"] == pytest.approx(0.05, abs=0.02)
    assert run_fit("--no-check-target-codes", "--json", target="trust").parse_json()["rows"] == 300


@pytest.mark.parametrize("task", ["regression", "ordinal"])
def test_validate_applies_the_target_codes_declared_for_the_fit(run_fit, run_cli, coded_survey, task):
    assert run_fit(*MISSING_VALUE_ARGUMENTS, "--task", task, table=coded_survey, target="trust").exit_code == 0
    coded_survey.rename(columns={"trust": "q7"}).to_csv("new.csv", index=False)
    assert run_cli("validate", MODEL_PATH, "new.csv", "--target", "q7", "--json").parse_json()["rows"] == 270


def test_validate_accepts_new_target_codes(run_fit, run_cli, coded_survey):
    run_fit("--task", "regression", table=coded_survey.query("trust < 88"), target="trust")
    coded_survey.to_csv("new.csv", index=False)
    assert run_cli("validate", MODEL_PATH, "new.csv", *MISSING_VALUE_ARGUMENTS, "--json").parse_json()["rows"] == 270


def test_predict_treats_a_declared_code_as_an_empty_cell(run_cli, survey, model_path):
    survey[:2].assign(age=[-9, np.nan], region="east", income=30).to_csv("new.csv", index=False)
    predictions = run_cli("predict", model_path, "new.csv", "--missing-value", "age=-9").parse_csv()
    assert predictions["probability_yes"][0] == predictions["probability_yes"][1]


@pytest.mark.parametrize("command", ["fit", "predict", "validate", "export", "reproduce"])
def test_each_command_that_reads_a_table_has_the_missing_value_option(run_cli, command):
    assert "--missing-value COLUMN=VALUE" in run_cli(command, "--help").stdout


@pytest.mark.parametrize(("text", "message"), [("99", "COLUMN=VALUE"), ("age=", "COLUMN=VALUE"), ("agee=9", "'age'")])
def test_fit_rejects_a_malformed_missing_value(run_fit, text, message):
    assert message in run_fit("--missing-value", text).get_error()


def test_fit_rejects_an_input_with_values_only_in_rows_without_a_target(run_fit, survey):
    is_baseline = survey.index % 2 == 0
    visits = survey.assign(income=survey["income"].where(is_baseline), voted=survey["voted"].mask(is_baseline))
    assert "'income' are all in rows where the target 'voted' is missing" in run_fit(table=visits).get_error()
    assert run_fit("--drop", "income", "--json").parse_json()["rows"] == 150


def test_fit_names_the_file_line_after_dropping_rows_without_a_target(run_fit, survey):
    table = survey.assign(voted=survey["voted"].mask(survey.index < 3), weight=np.where(survey.index == 8, -1, 1))
    assert "line 10 of the file" in run_fit("--weights", "weight", table=table).get_error()


def test_spss_weight_variable_stops_fit_and_weights_validate(run_cli, survey, model_path):
    table = survey.assign(weight=np.where(survey["voted"] == "yes", 9.5, 1.0))[["weight", *survey]]
    pyreadstat.write_sav(table, "survey.sav")
    content = bytearray(Path("survey.sav").read_bytes())
    struct.pack_into("<i", content, 76, 1)  # The header's weight index.
    Path("survey.sav").write_bytes(content)
    assert "--weights" in run_cli("fit", "survey.sav", "--target", "voted").get_error()
    expected = run_cli("validate", model_path, "survey.sav", "--weights", "weight", "--json").parse_json()
    assert run_cli("validate", model_path, "survey.sav", "--json").parse_json()["scores"] == expected["scores"]
