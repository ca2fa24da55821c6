"""Labels and units, from a file or from `set_labels`, in every output."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import potentia
from potentia import export, plot
from potentia.data.display_labels import DisplayLabels
from potentia.errors import InputError
from potentia.reporting.terminology import describe_step


@pytest.fixture
def labeled_model(clinic_model):
    return copy(clinic_model).set_labels(
        {"dose": "daily dose", "cured": "recovery", "ward": "<i>ward", "smoker": "smoking"},
        units={"dose": "mg", "age": "years"},
        value_labels={"smoker": {False: "Never", 1.0: "Ever"}, "ward": {"C": "Intensive care"}},
    )


def test_labels_appear_in_summary_report_table_and_plot(labeled_model, tmp_path):
    summary = " ".join(labeled_model.summary().split())
    assert "Daily dose: higher values are associated with a higher probability of recovery" in summary
    assert "points per 1 mg (95% CI" in summary
    assert "for Intensive care vs A" in summary
    assert "Smoking: negative Never vs Ever" in summary
    assert export.effects_markdown(labeled_model, scale="link").startswith("Adjusted odds ratios for recovery.")
    assert plot.curve(labeled_model, "dose", ax=Figure().add_subplot()).get_xlabel() == "Daily dose (mg)"
    labeled_model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>Associations with recovery</h1>" in page
    assert "&lt;i&gt;ward" in page
    assert "<i>ward" not in page


def test_labels_leave_frames_unchanged_and_survive_saving(labeled_model, clinic_model, tmp_path):
    pd.testing.assert_frame_equal(labeled_model.effects(), clinic_model.effects())
    labeled_model.save(tmp_path / "model.npz")
    assert potentia.load(tmp_path / "model.npz").summary() == labeled_model.summary()


def test_set_labels_merges_and_empty_label_restores_name(labeled_model):
    text = export.effects_markdown(labeled_model.set_labels({"dose": ""}))
    assert "| dose, per 1 mg" in text
    assert "| Smoking" in text


def test_analysis_tables_use_labels(labeled_model, clinic_data, tmp_path):
    export.write_analysis(labeled_model.analyze(*clinic_data), tmp_path / "trial.md", "smoker", by="ward")
    text = (tmp_path / "trial.md").read_text("utf-8")
    assert text.startswith("Estimated effect of smoking on recovery.")
    assert "| &emsp;Never vs Ever |" in text
    assert "| &emsp;Intensive care |" in text
    assert "adjusted for daily dose, age, &lt;i&gt;ward and noise" in text


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_fit_takes_variable_labels_from_file(suffix, fit_without_warnings, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["sbp", "age", "egfr"])
    path = tmp_path / f"cohort.{suffix}"
    write_file = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write_file(frame, str(path), column_labels={"sbp": "Blood  pressure", "egfr": "eGFR"})
    X = potentia.read_table(path)
    y = X.pop("egfr")
    model = fit_without_warnings(potentia.PotentialityRegressor, X, y, n_estimators=1, max_iter=1, interpret=False)
    assert model.fitted_.labels.columns == {"sbp": "Blood pressure", "egfr": "eGFR"}


def test_shared_label_is_followed_by_column_name():
    labels = DisplayLabels({"q1": "trust", "q2": "trust", "k": "eGFR", "m": "µg of lead"})
    headings = [labels.get_heading(name) for name in ("q1", "q2", "k", "m", "age")]
    assert headings == ["Trust (q1)", "Trust (q2)", "eGFR", "µg of lead", "age"]


@pytest.mark.parametrize(
    ("contrast", "unit", "expected"),
    [
        ("per 10", "years", "per 10 years"),
        ("per 1", "years", "per year"),
        ("per 1", "dollars", "per dollar"),
        ("per 1", "kg", "per 1 kg"),
        ("per 1", "inches", "per unit (inches)"),
        ("per 5", "%", "per 5%"),
    ],
)
def test_describe_step_appends_unit(contrast, unit, expected):
    assert describe_step(contrast, unit) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": {"doze": "Dose"}}, "no column 'doze'"),
        ({"labels": ["Dose"]}, "must be a dict"),
        ({"units": {"dose": 5}}, r"units\['dose'\] must be a string"),
        ({"value_labels": {"ward": {"D": "Day"}}}, "its levels in the model are 'A', 'B'"),
        ({"value_labels": {"ward": "Ward"}}, "must be a dict such as"),
    ],
)
def test_set_labels_rejects_invalid_arguments(clinic_model, arguments, message):
    with pytest.raises(InputError, match=message):
        copy(clinic_model).set_labels(**arguments)
