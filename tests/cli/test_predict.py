from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from potentia import load
from potentia.cli import terminal


@pytest.fixture
def run_predict(run_cli, model_path):
    def run_command(*arguments, table=None, model=model_path):
        if table is not None:
            table.to_csv("survey.csv", index=False)
        return run_cli("predict", model, "survey.csv", *arguments)

    return run_command


def test_predict_output_matches_library(run_predict, model_path, survey):
    table = run_predict().parse_csv()
    model = load(model_path)
    assert table.columns.tolist() == ["prediction", "probability_no", "probability_yes"]
    assert table["prediction"].tolist() == model.predict(survey).tolist()
    np.testing.assert_allclose(table.iloc[:, 1:], model.predict_proba(survey))


def test_predict_file_and_json_match_stdout(run_predict):
    stdout_result = run_predict()
    assert run_predict("--out", "predictions.csv").stdout == ""
    assert Path("predictions.csv").read_text() == stdout_result.stdout
    pd.testing.assert_frame_equal(pd.DataFrame(run_predict("--json").parse_json()), stdout_result.parse_csv())


def test_predict_matches_columns_by_name(run_predict, survey):
    assert (
        run_predict().stdout == run_predict(table=survey[["income", "region", "age"]].assign(asked="01/02/2024")).stdout
    )


def test_predict_error_names_missing_column(run_predict, survey):
    assert "'region'" in run_predict(table=survey.drop(columns="region")).get_error()


def test_predict_keeps_empty_row_at_its_index(run_predict, survey):
    complete = survey[:5]
    with_empty_row = complete.drop(index=2).reindex(complete.index)
    complete_lines = run_predict(table=complete).stdout.splitlines()
    lines = run_predict(table=with_empty_row).stdout.splitlines()
    is_unchanged = [line == complete_line for line, complete_line in zip(lines, complete_lines, strict=True)]
    assert is_unchanged == [True, True, True, False, True, True]


def test_predict_warns_once_for_unknown_category(run_predict, survey):
    result = run_predict("--explain", table=survey.assign(region=survey["region"].mask(survey.index < 3, "south")))
    [warning] = result.get_warnings()
    assert "'region' has 3 rows" in warning
    assert len(result.parse_csv()) == len(survey)


def test_explain_contributions_sum_to_log_odds(run_predict):
    table = run_predict("--explain").parse_csv()
    assert table.columns[3:].tolist() == ["contribution_age", "contribution_region", "contribution_income", "baseline"]
    np.testing.assert_allclose(expit(table.iloc[:, 3:].sum(axis=1)), table["probability_yes"], atol=1e-5)


def test_explain_contributions_sum_to_regression_prediction(run_fit, run_predict):
    model = run_fit("--json", target="age").parse_json()["files"]["model.npz"]
    table = run_predict("--explain", model=model).parse_csv()
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), table["prediction"], rtol=1e-5)


def test_outcome_option_selects_explained_class(run_fit, run_predict):
    model = run_fit("--json", target="region").parse_json()["files"]["model.npz"]
    default_result = run_predict("--explain", model=model)
    north_result = run_predict("--explain", "--outcome", "north", model=model)
    assert "'east'" in default_result.stderr and "'north'" in north_result.stderr
    table = north_result.parse_csv()
    np.testing.assert_allclose(expit(table.iloc[:, 4:].sum(axis=1)), table["probability_north"], atol=1e-5)


def test_predict_reads_columns_with_training_types(run_fit, run_predict, survey):
    codes = survey.assign(region=survey["region"].map({"east": "01", "north": "1", "west": "other"}))
    model = run_fit("--json", table=codes).parse_json()["files"]["model.npz"]
    all_predictions = run_predict(model=model).parse_csv()
    looks_numeric = codes["region"] != "other"
    subset_result = run_predict(model=model, table=codes[looks_numeric])
    assert subset_result.stderr == ""
    np.testing.assert_allclose(
        subset_result.parse_csv()["probability_yes"], all_predictions["probability_yes"][looks_numeric], rtol=1e-6
    )


def test_predict_preserves_text_of_labels_and_copied_columns(run_fit, run_predict, survey):
    table = survey.assign(voted=survey["voted"].map({"yes": "1", "no": "0"}).mask(survey.index == 0))
    model = run_fit("--json", table=table).parse_json()["files"]["model.npz"]
    ids = [f"{row:05}" for row in survey.index]
    result = run_predict("--keep", "id", "--keep", "age", model=model, table=table.assign(id=ids))
    written = result.parse_csv(dtype=str)
    assert written["id"].tolist() == ids
    assert written["age"].tolist() == survey["age"].astype(str).tolist()
    assert set(written["prediction"]) == {"0", "1"}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--keep agee", "Did you mean 'age'?"),
        ("--keep prediction", "already has a column 'prediction'"),
        ("--out absent/predictions.csv", "Cannot write"),
        ("--out predictions.xlsx", "written as CSV"),
        ("--out predictions.json --json", "standard output"),
        ("--explain --outcome maybe", "'maybe'"),
    ],
)
def test_predict_invalid_option_prints_one_error(run_predict, survey, arguments, expected_text):
    assert expected_text in run_predict(*arguments.split(), table=survey.assign(prediction=1)).get_error()


def test_predict_rejects_table_as_model_file(run_predict):
    assert "survey.csv is not a potentia model" in run_predict(model="survey.csv").get_error()


def test_interval_option_rejects_percentage(run_cli, model_path):
    assert "--interval must be" in run_cli("predict", model_path, "survey.csv", "--interval", 95).get_error()


CONTROL_TEXT = "a\x1b[2J\x07\x7f\x9b\u202eb"


@pytest.fixture
def control_table(survey):
    return survey[:3].assign(remark=CONTROL_TEXT)


def test_predict_escapes_control_characters_on_stdout(run_predict, control_table):
    table = run_predict("--keep", "remark", table=control_table).parse_csv()
    assert table["remark"].tolist() == [r"a\x1b[2J\x07\x7f\x9b\u202eb"] * 3


def test_predict_keeps_control_characters_in_files_and_json(run_predict, control_table):
    run_predict("--keep", "remark", "--out", "named.csv", table=control_table)
    with Path("redirected.csv").open("w") as file, redirect_stdout(file):
        run_predict("--keep", "remark")
    for name in ("named.csv", "redirected.csv"):
        assert pd.read_csv(name)["remark"].tolist() == [CONTROL_TEXT] * 3
    result = run_predict("--keep", "remark", "--json")
    assert result.stdout.strip().isprintable()
    assert result.parse_json()[0]["remark"] == CONTROL_TEXT


def test_print_to_stdout_escapes_carriage_return_but_not_line_endings(capsys):
    terminal.print_to_stdout("a\tb\r\nc\rd\ne")
    assert capsys.readouterr().out == "a\tb\r\nc\\rd\ne\n"
