"""Files of earlier releases must keep their results. If one of these tests fails, fix the code, never the fixture."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from storage.make_fixtures import ROW_COUNT, collect_tables

from potentia import PotentialityClassifier, load
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.records import Diagnostic
from potentia.storage.migrations import format_1, format_2
from potentia.storage.schema.run import RUN

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
FORMAT_1_DIRECTORY = FIXTURE_DIRECTORY / "format-1"
FIXTURE_PATHS = {
    f"{path.parent.name}/{path.stem}": path.with_suffix(".npz") for path in sorted(FIXTURE_DIRECTORY.glob("*/*.json"))
}


@pytest.fixture(params=FIXTURE_PATHS)
def fixture_path(request):
    return FIXTURE_PATHS[request.param]


def test_load_reproduces_stored_predictions_and_tables(fixture_path):
    X = pd.read_csv(fixture_path.with_name("rows.csv"), parse_dates=["joined"])
    actual_tables = collect_tables(load(fixture_path), X)
    expected_text = fixture_path.with_suffix(".json").read_text()
    if fixture_path.parent.name != "format-1":  # Only format 1 stores a diagnostic's text, which has since changed.
        expected_text = expected_text.replace("Set aside:", "Excluded:")
    expected_tables = json.loads(expected_text)
    for name, table in expected_tables.items():
        expected = pd.DataFrame(**table)
        # A later release may add columns, and processors differ in the last digits of single precision.
        actual = pd.DataFrame(**actual_tables[name])[expected.columns]
        assert_frame_equal(actual, expected, atol=1e-5, obj=name)


def test_migrated_model_round_trips_in_current_format(fixture_path, tmp_path):
    model = load(fixture_path)
    X = pd.read_csv(fixture_path.with_name("rows.csv"))
    model.save(tmp_path / "model.npz")
    assert collect_tables(load(tmp_path / "model.npz"), X) == collect_tables(model, X)


@pytest.mark.parametrize("name", [name for name in FIXTURE_PATHS if "uninterpreted" not in name])
def test_migrated_model_writes_report_and_summary(name, tmp_path):
    model = load(FIXTURE_PATHS[name])
    model.report(tmp_path / "report.html")
    assert "dose_mg" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert model.fitted_.target.name in model.summary()


def test_format_1_example_keeps_predictions_and_effects():
    model = load(FORMAT_1_DIRECTORY / "example.npz")
    X = pd.read_csv(FORMAT_1_DIRECTORY / "example.csv")
    expected = X.pop("probability")
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-5)
    effects = model.effects().set_index("input")
    assert effects.loc["age", "ci_high"] < 0 < effects.loc["children", "ci_low"]


def test_load_uses_defaults_for_newer_parameters():
    expected = PotentialityClassifier(n_estimators=5, hidden_layer_sizes=(6, 4), n_knots=6, random_state=0)
    expected.set_params(missing="indicator")
    assert load(FORMAT_1_DIRECTORY / "multiclass.npz").get_params() == expected.get_params()


def test_format_1_migration_fills_column_row_counts():
    columns = load(FORMAT_1_DIRECTORY / "binary.npz").fitted_.schema.columns
    assert {column.row_count for column in columns} == {ROW_COUNT}


def test_format_2_migration_fills_only_unknown_row_counts():
    state = {
        "schema": {"columns": [{"rows": 0}, {"rows": 120}]},
        "run": {"rows": 90, "fingerprint": ""},
        "intervals": None,
        "findings": None,
        "target": {},
    }
    columns = format_2.migrate_state(state)["schema"]["columns"]
    assert [column["rows"] for column in columns] == [90, 120]


@pytest.mark.parametrize(
    ("method", "rule", "rule_settings", "recipes"),
    [
        ("plain backpropagation", None, {}, {}),
        ("Halving()", "Halving", {}, {}),
        ("Mine(sizes=(1, 2), per='input')", "Mine", {"sizes": "(1, 2)", "per": "'input'"}, {}),
        (
            "neutralized potentiality per input, in recipes chosen on validation rows (3 sparse, 2 balanced)",
            "auto",
            {},
            {"sparse": 3, "balanced": 2},
        ),
    ],
)
def test_migrate_run_parses_format_1_descriptions(method, rule, rule_settings, recipes):
    format_1_run = {
        "rows": 9,
        "groups": None,
        "grouped_by": None,
        "weighted": False,
        "seed": 0,
        "method": method,
        "members": 5,
        "validation_fractions": [0.2],
        "hidden_layer_sizes": [4],
        "activation": "relu or tanh",
        "epochs": 3,
        "notes": ["Done."],
        "warnings": ["Beware."],
        "versions": [],
    }
    run = RUN.decode(format_2._migrate_run(format_1.migrate_run(format_1_run)), "run")
    assert (run.rule, run.rule_settings, run.recipes) == (rule, rule_settings, recipes)
    assert (run.activations, run.observations, run.fingerprint) == (("relu", "tanh"), 9, "")
    messages = [(diagnostic.severity, diagnostic.facts["text"]) for diagnostic in run.diagnostics]
    assert messages == [("warning", "Beware."), ("note", "Done.")]


def test_every_diagnostic_kind_of_format_2_has_a_message():
    examples = json.loads((FIXTURE_DIRECTORY / "diagnostics-format-2.json").read_text())
    assert len(examples) == 81
    for kind, example in examples.items():
        facts = {name: tuple(fact) if isinstance(fact, list) else fact for name, fact in example["facts"].items()}
        assert format_diagnostic(Diagnostic(kind, "note", tuple(example["columns"]), facts))


@pytest.mark.parametrize(("directory", "expected"), [("format-1", "0.1.0"), ("format-2", "0.2.0")])
def test_load_reports_the_release_that_fitted_the_model(directory, expected):
    assert load(FIXTURE_DIRECTORY / directory / "binary.npz").fitted_.run.versions["potentia"] == expected
