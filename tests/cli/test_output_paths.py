"""Outputs never overwrite an input or a part of earlier results, and unwritable paths are rejected early."""

import errno
import shutil
from pathlib import Path

import pytest

from potentia import PotentialityClassifier

LINK_CREATORS = {
    "link target": lambda alias, source: source.rename(alias) and source.symlink_to(alias),
    "symbolic link": lambda alias, source: alias.symlink_to(source.resolve()),
    "hard link": lambda alias, source: alias.hardlink_to(source),
}


@pytest.fixture
def forbid_training(monkeypatch):
    monkeypatch.setattr(PotentialityClassifier, "fit", lambda *_: pytest.fail("`fit` was called."))


def test_fit_defaults_to_new_output_directory(run_fit):
    run_fit()
    first_effects = Path("potentia-survey/effects.csv").read_bytes()
    run_fit("--seed", 1)
    assert (
        Path("potentia-survey/effects.csv").read_bytes()
        == first_effects
        != Path("potentia-survey-2/effects.csv").read_bytes()
    )


@pytest.mark.parametrize("link_kind", LINK_CREATORS)
def test_fit_rejects_output_that_is_link_to_input(run_fit, forbid_training, link_kind):
    content = Path("survey.csv").read_bytes()
    LINK_CREATORS[link_kind](Path("inputs.csv"), Path("survey.csv"))
    assert "would replace the input" in run_fit("--out", ".").get_error()
    assert Path("survey.csv").read_bytes() == content


def test_other_commands_reject_output_that_is_input(run_cli, model_path):
    shutil.copy(model_path, "model.npz")
    shutil.copy("survey.csv", "results.csv")
    Path("report.html").hardlink_to("model.npz")
    for command in (
        "predict model.npz survey.csv --out ./survey.csv",
        "predict model.npz survey.csv --out model.npz",
        "report model.npz --out report.html",
        "reproduce joint --table results.csv --target voted --out .",
    ):
        assert "would replace the input" in run_cli(*command.split()).get_error()


@pytest.mark.parametrize("output_directory", ["survey.csv", "survey.csv/results", "occupied", "x" * 300])
def test_fit_rejects_unwritable_directory_before_training(run_fit, forbid_training, output_directory):
    Path("occupied/model.npz").mkdir(parents=True)
    assert "Cannot" in run_fit("--out", output_directory).get_error()


def test_failed_fit_removes_only_directories_it_created(run_fit):
    Path("existing").mkdir()
    run_fit("--out", "existing/new/deeper", target="absent").get_error()
    assert list(Path("existing").iterdir()) == []


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_write_failure_on_last_file_keeps_all_previous_outputs(run_fit, monkeypatch):
    run_fit("--out", "results")
    previous_files = read_files("results")

    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("potentia.cli.run_fit.write_csv", raise_disk_full)
    result = run_fit("--out", "results", "--seed", 1)
    assert result.exit_code == 1
    assert f"Cannot write {Path('results/inputs.csv')}: No space left" in result.stderr
    assert read_files("results") == previous_files
    assert sorted(path.name for path in Path().iterdir()) == ["results", "survey.csv"]


def test_locked_output_file_redirects_results_to_fallback_directory(run_fit, monkeypatch):
    """On Windows, replacing a file that Excel has open raises `PermissionError`, which is mocked here."""
    run_fit("--out", "expected", "--seed", 1)
    run_fit("--out", "results")
    previous_files = read_files("results")
    locked_path = Path("results/effects.csv").resolve()
    original_replace = Path.replace

    def replace_unless_locked(source, destination):
        if locked_path in (source, destination):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return original_replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    result = run_fit("--out", "results", "--seed", 1, "--json")
    assert f"Cannot write {Path('results/effects.csv')}" in result.stderr
    assert Path(result.parse_json()["files"]["effects.csv"]).parent.name == "results-2"
    assert read_files("results") == previous_files != read_files("results-2") == read_files("expected")
