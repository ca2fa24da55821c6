from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest

from potentia import load
from potentia.estimators.analysis import Analysis


def test_report_writes_same_html_as_fit_to_new_file(run_cli):
    run_cli("fit", "survey.csv", "--target", "voted", "--jobs", 1, "--out", ".")
    assert run_cli("report", "model.npz").stderr == "Wrote report-2.html.\n"
    assert Path("report-2.html").read_bytes() == Path("report.html").read_bytes()


def test_report_suffix_selects_effects_table_format(run_cli, model_path):
    for name in ("effects.csv", "effects.md", "effects.tex"):
        assert run_cli("report", model_path, "--out", name, "--scale", "link", "--level", 0.9).exit_code == 0
    expected = load(model_path).effects(level=0.9, scale="link")
    np.testing.assert_allclose(pd.read_csv("effects.csv")["odds_ratio_low"], expected["odds_ratio_low"])
    assert "| age" in Path("effects.md").read_text()
    assert r"\toprule" in Path("effects.tex").read_text()


def test_report_applies_labels_rows_and_caption(run_cli, model_path):
    options = ["--label", "age=age at interview", "--unit", "age=years", "--value-label", "region=north=Oslo = N"]
    result = run_cli(
        "report", model_path, "--out", "t.md", *options, "--row", "region", "--row", "age", "--caption", "Vote"
    )
    assert result.exit_code == 0, result.stderr
    text = Path("t.md").read_text("utf-8")
    assert text.startswith("Vote.")
    assert text.index("&emsp;Oslo = N") < text.index("| Age at interview, per 10 years")
    assert "| income" not in text


def test_fit_writes_labeled_focus_tables_and_saves_labels(run_fit, monkeypatch):
    monkeypatch.setattr(Analysis, "report", lambda _, path, **options: path.write_text("report"))
    options = ["--focus", "region", "--by", "age", "--label", "voted=voting", "--row", "age", "--out", "."]
    result = run_fit(*options, "--tables", "docx", "--tables", "tex")
    assert result.exit_code == 0, result.stderr
    assert len(docx.Document("focus.docx").tables) == len(docx.Document("effects.docx").tables) == 2
    assert r"\caption{Estimated effect of region on voting.}" in Path("focus.tex").read_text("utf-8")
    assert "probability of voting" in load("model.npz").summary()


def test_fit_rejects_label_of_unknown_column_before_fitting(run_fit):
    assert "'age'" in run_fit("--label", "agee=Age").get_error()
    assert "--tables" in run_fit("--row", "age").get_error()


def test_report_json_without_out_writes_no_file(run_cli, model_path):
    assert run_cli("report", model_path, "--json").parse_json()["inputs"][0]["input"] == "age"
    assert [path.name for path in Path().iterdir()] == ["survey.csv"]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--row age", "effects table"),
        ("--value-label region=north", "VALUE=TEXT"),
        ("--out report.pdf", ".html"),
        ("--scale link", "effects table"),
        ("--out effects.csv --level 95", "0.95"),
    ],
)
def test_report_invalid_option_prints_one_error(run_cli, model_path, arguments, expected_text):
    assert expected_text in run_cli("report", model_path, *arguments.split()).get_error()
