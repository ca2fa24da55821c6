"""The installed command, as a shell runs it."""

import io
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from installed import PROJECT_ROOT, run_installed_command

from potentia import PotentialityClassifier, load

MANUAL_PATH = PROJECT_ROOT / "docs" / "command-line.md"


def write_workbook(table, path):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"about": ["Wave 2"]}).to_excel(workbook, sheet_name="Cover", index=False)
        table.to_excel(workbook, sheet_name="Answers", index=False)


def write_with_value_labels(write, table, path):
    """Write the text columns as codes with value labels, using the pyreadstat function `write`."""
    value_labels = {}
    for name in ("region", "voted"):
        value_labels[name] = dict(enumerate(sorted(set(table[name])), start=1))
        codes_by_label = {label: code for code, label in value_labels[name].items()}
        table = table.assign(**{name: table[name].map(codes_by_label)})
    write(table, str(path), variable_value_labels=value_labels)


def parse_imported_modules(stderr):
    """Return the module names in the output of PYTHONPROFILEIMPORTTIME."""
    return {line.split("|")[-1].strip() for line in stderr.splitlines()}


WRITERS = {
    "survey.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
    "survey.tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "survey.xlsx": write_workbook,
    "survey.parquet": lambda table, path: table.to_parquet(path),
    "survey.sav": partial(write_with_value_labels, pyreadstat.write_sav),
    "survey.dta": partial(write_with_value_labels, pyreadstat.write_dta),
}


@pytest.mark.parametrize("name", WRITERS)
def test_fit_and_predict_agree_for_every_file_format(name, survey, model_path, tmp_path):
    WRITERS[name](survey, tmp_path / name)
    sheet_arguments = ["--sheet", "Answers"] if name.endswith("xlsx") else []
    fit_result = run_installed_command("fit", name, "--target", "voted", *sheet_arguments, cwd=tmp_path)
    assert fit_result.returncode == 0, fit_result.stderr
    assert "300" in fit_result.stdout.split() and "\x1b" not in fit_result.stdout + fit_result.stderr
    assert max(map(len, fit_result.stdout.splitlines())) <= 80
    assert "north" in (tmp_path / "potentia-survey" / "report.html").read_text("utf-8")

    predict_result = run_installed_command("predict", "potentia-survey/model.npz", name, *sheet_arguments, cwd=tmp_path)
    assert (predict_result.returncode, predict_result.stderr) == (0, "")
    predictions = pd.read_csv(io.StringIO(predict_result.stdout))
    np.testing.assert_allclose(predictions["probability_yes"], load(model_path).predict_proba(survey)[:, 1])


def test_manual_example_commands_succeed(tmp_path):
    shutil.copytree(PROJECT_ROOT / "examples", tmp_path / "examples")
    first_code_block = re.search(r"```sh\n(.*?)```", MANUAL_PATH.read_text("utf-8"), re.DOTALL)[1]
    for command in first_code_block.splitlines():
        assert run_installed_command(*command.split()[1:], cwd=tmp_path).returncode == 0, command
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 1473 and (tmp_path / "odds.docx").exists()


def test_help_does_not_import_numeric_libraries():
    result = run_installed_command("fit", "--help", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = parse_imported_modules(result.stderr)
    assert "Examples:" in result.stdout and "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "sklearn", "matplotlib"}


def test_predict_does_not_import_sklearn_or_reporting_libraries(run_predict):
    result = run_predict("--explain", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = parse_imported_modules(result.stderr)
    assert result.returncode == 0 and "numba" in imported
    assert not imported & {"sklearn", "matplotlib", "scipy.stats", "jinja2"}


def test_python_m_potentia_prints_version():
    stdout = subprocess.check_output([sys.executable, "-m", "potentia", "--version"], text=True)
    assert stdout == f"potentia {version('potentia')}\n"


@pytest.mark.parametrize("command", ["fit", "predict", "report", "validate", "export", "reproduce"])
def test_manual_documents_every_option(command):
    options = set(re.findall(r"^  (--[a-z-]+)", run_installed_command(command, "--help").stdout, re.MULTILINE))
    documented_options = set(re.findall(r"--[a-z-]+", MANUAL_PATH.read_text("utf-8")))
    assert options and options <= documented_options


@pytest.fixture
def run_predict(survey, tmp_path):
    """Run `predict` with a model whose class labels are not ASCII."""
    X = survey.drop(columns="voted")
    y = survey["voted"].map({"yes": "はい", "no": "いいえ"})
    PotentialityClassifier(interpret=False, max_iter=2, random_state=0).fit(X, y).save(tmp_path / "model.npz")
    X.to_csv(tmp_path / "new.csv", index=False)
    return lambda *arguments, **options: run_installed_command(
        "predict", "model.npz", "new.csv", *arguments, cwd=tmp_path, **options
    )


def test_predict_in_ascii_locale_escapes_messages_and_writes_utf8_data(run_predict):
    result = run_predict("--explain", environment={"PYTHONIOENCODING": "ascii"})
    assert result.stdout.startswith("prediction,probability_いいえ,probability_はい,")
    assert result.stderr == "The contributions add up to the log-odds of '\\u306f\\u3044'.\n"


@pytest.mark.skipif(os.name != "posix", reason="Windows reports a closed pipe in another way.")
def test_predict_exits_silently_on_broken_pipe(run_predict):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as pipe:
        result = run_predict(stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(sys.platform != "linux", reason="Needs /dev/full.")
def test_predict_prints_one_error_when_stdout_is_full(run_predict):
    with os.fdopen(os.open("/dev/full", os.O_WRONLY), "w") as full_device:
        result = run_predict(stdout=full_device)
    [message] = result.stderr.splitlines()
    assert result.returncode == 1 and "Cannot write standard output" in message
