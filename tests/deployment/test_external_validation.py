import json
import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn import metrics

from potentia import InputError
from potentia.cli.app import app
from potentia.data.design import Design
from potentia.data.schema import Column
from potentia.deployment import drift
from potentia.deployment.bins import Bins
from potentia.deployment.validation_scores import compute_scores
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.records import make_warning
from potentia.families import FAMILIES, Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.fixture
def validate(get_model, new_data):
    """A function that validates a family's model on the first new rows, after applying `transform` to their inputs."""

    def validate_first_rows(family, row_count=600, transform=lambda X: X, **options):
        data = new_data.take_first(row_count)
        arguments = data.get_arguments(family) | options
        return get_model(family).validate(transform(data.X), data.targets[family], **arguments)

    return validate_first_rows


@pytest.mark.parametrize("family", FAMILIES)
def test_validate_supports_every_family(family, validate):
    validation = validate(family)
    scores = validation.scores()
    assert ((scores["ci_low"] < scores["estimate"]) & (scores["estimate"] < scores["ci_high"])).all()
    assert np.corrcoef(validation.calibration()[["predicted", "observed"]].T)[0, 1] > 0.9
    assert not validation.drift()["drifted"].any()
    assert "600 new rows" in validation.summary()


@pytest.mark.parametrize("family", FAMILIES)
def test_validate_warns_only_on_training_rows(family, get_model, training_data, validate):
    warning = format_diagnostic(make_warning("training_rows"))
    arguments = training_data.get_arguments(family)
    validation = get_model(family).validate(training_data.X, training_data.targets[family], **arguments)
    # The summary wraps its lines.
    assert warning in " ".join(validation.summary().split())
    assert warning not in " ".join(validate(family, row_count=60).summary().split())


def test_scores_match_sklearn_and_statsmodels(validate, get_model, new_data):
    scores = validate("binomial").scores()
    is_ill = new_data.targets["binomial"][:600] == "ill"
    probabilities = get_model("binomial").predict_proba(new_data.X[:600])[:, 0]
    expected = [
        metrics.log_loss(is_ill, probabilities),
        metrics.roc_auc_score(is_ill, probabilities),
        (probabilities - is_ill).mean(),
    ]
    assert_allclose(scores["estimate"][["loss", "auc", "bias"]], expected)
    regression = sm.Logit(is_ill.to_numpy(), sm.add_constant(logit(probabilities))).fit(cov_type="HC0", disp=False)
    assert_allclose(scores.loc["calibration_slope"], [regression.params[1], *regression.conf_int()[1]], rtol=2e-3)


def test_poisson_loss_accounts_for_exposure(validate, get_model, new_data):
    y = new_data.targets["poisson"][:600]
    years = new_data.exposure[:600]
    deviance = metrics.mean_poisson_deviance(y, get_model("poisson").predict(new_data.X[:600], exposure=years))
    assert validate("poisson").scores().loc["loss", "estimate"] == pytest.approx(deviance / years.mean())


@pytest.mark.parametrize(("cluster_count", "cluster_size"), [(300, 1), (40_000, 1), (300, 5), (8000, 5)])
def test_bootstrap_interval_width_matches_formula(cluster_count, cluster_size):
    generator = np.random.default_rng(0)
    raw_prediction = np.repeat(3 * generator.normal(size=(cluster_count, 1)), cluster_size, axis=0)
    y = raw_prediction[:, 0] + np.repeat(generator.normal(size=cluster_count), cluster_size)
    design = Design(len(y), groups=None if cluster_size == 1 else np.arange(len(y), dtype=np.int32) // cluster_size)
    _, low, high = compute_scores(Gaussian(), raw_prediction, y, design, 0.95).loc["mae"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt((1 - 2 / np.pi) / cluster_count), rel=0.2)


def test_frequency_scores_match_expanded_table(get_model, new_data):
    model = get_model("gamma")
    X = new_data.X[:200]
    y = new_data.targets["gamma"][:200]
    frequencies = np.arange(200) % 7 + 1
    weighted_scores = model.validate(X, y, frequency=frequencies).scores()
    repeated_rows = X.index.repeat(frequencies)
    expanded_scores = model.validate(X.loc[repeated_rows], y[repeated_rows]).scores()
    assert_allclose(weighted_scores["estimate"], expanded_scores["estimate"], rtol=1e-4)
    assert_allclose(
        weighted_scores["ci_high"] - weighted_scores["ci_low"],
        expanded_scores["ci_high"] - expanded_scores["ci_low"],
        rtol=0.3,
    )


@pytest.mark.parametrize(
    ("name", "compute_column"),
    [
        ("age", lambda X: X["age"] + 8),
        ("dose", lambda X: X["dose"].mask(X.index % 5 == 0)),
        ("town", lambda X: X["town"].replace("Köln", "Cologne")),
        ("children", lambda X: 1),
        ("joined", lambda X: X["joined"] + pd.Timedelta(days=900)),
    ],
)
def test_drift_flags_only_the_changed_input(name, compute_column, validate):
    validation = validate("gamma", transform=lambda X: X.assign(**{name: compute_column}))
    assert validation.drift().query("drifted").index.tolist() == [name]
    assert f"Drifted from the training rows: {name}" in validation.summary()


@pytest.mark.parametrize("cluster_size", [1, 10])
def test_drift_test_has_nominal_false_positive_rate(cluster_size):
    generator = np.random.default_rng(0)
    groups = np.arange(200 * cluster_size, dtype=np.int32) // cluster_size
    design = Design(len(groups), groups=groups if cluster_size > 1 else None)
    p_values = []
    for reference_values, current_values in generator.normal(size=(200, 2, 200))[..., groups]:
        bins = Bins.from_values(0, Column("x", "numeric"), reference_values)
        reference = drift.InputProfile.from_bins(bins, bins.assign_bins(reference_values), design)
        current = drift.InputProfile.from_bins(bins, bins.assign_bins(current_values), design)
        p_values.append(drift.compute_drift_p_value(reference, current))
        assert not np.isin(bins.edges, reference_values).any()
    assert 0.01 <= np.mean(np.array(p_values) <= 0.05) <= 0.1


def test_subgroup_scores_match_separate_validation(validate, get_model, new_data):
    X = new_data.X[:600]
    y = new_data.targets["gamma"][:600]
    table = validate("gamma", by="town").subgroups()
    in_bern = X["town"] == "Bern"
    expected = get_model("gamma").validate(X[in_bern], y[in_bern]).scores()
    assert_allclose(table.loc["Bern"][expected.columns], expected)
    assert table.xs("loss", level="measure")["rows"].sum() == 600
    assert validate("gamma", by=X["dose"]).subgroups()["rows"].between(120, 180).all()


def test_report_escapes_labels_and_omits_individual_values(validate, tmp_path):
    towns = ["<b>town</b>"] * 599 + ["Mary Ann Example"]
    validation = validate("gamma", transform=lambda X: X.assign(town=towns), by="town")
    validation.report(tmp_path / "validation.html")
    html = (tmp_path / "validation.html").read_text("utf-8")
    assert "&lt;b&gt;town" in html
    assert "<b>town" not in html
    assert "<svg" in html
    assert "Mary" not in html + validation.summary()
    assert len(pickle.dumps(validate("gamma", row_count=5000))) < len(pickle.dumps(validate("gamma"))) + 4400


def test_validate_on_single_class_gives_nan_for_undefined_measures(get_model, new_data):
    scores = get_model("binomial").validate(new_data.X[:50], ["well"] * 50).scores()["estimate"]
    assert scores[["auc", "calibration_slope"]].isna().all()
    assert scores["bias"] > 0


def test_validate_rejects_invalid_input(validate, get_model, new_data):
    with pytest.raises(InputError, match=r"lacks 1 column.*'dose'"):
        validate("gamma", transform=lambda X: X.drop(columns="dose"))
    with pytest.raises(InputError, match="class that the model does not know"):
        get_model("binomial").validate(new_data.X[:9], ["ill"] * 8 + ["cured"])
    with pytest.raises(InputError, match="'twon'"):
        validate("gamma", by="twon")
    with pytest.raises(InputError, match="Too few rows"):
        validate("gamma", row_count=4)


def test_permuted_index_of_by_or_exposure_is_rejected(validate, get_model, new_data):
    with pytest.raises(InputError, match="index"):
        validate("gamma", by=new_data.X["town"][:600][::-1])
    with pytest.raises(InputError, match="index"):
        get_model("poisson").predict_interval(new_data.X, exposure=new_data.exposure[::-1])


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(get_model, new_data, tmp_path, monkeypatch, capsys):
    """A function that writes model.npz and new.csv for a family, and then runs the command line."""
    monkeypatch.chdir(tmp_path)

    def write_files_and_run(family, *arguments, transform=lambda table: table, **csv_options):
        get_model(family).save("model.npz")
        data = new_data.take_first(600)
        table = pd.concat([data.X, data.targets[family], *data.get_arguments(family).values()], axis=1)
        transform(table).to_csv("new.csv", index=False, **csv_options)
        with pytest.raises(SystemExit) as exit_info:
            app(list(arguments))
        captured = capsys.readouterr()
        return CommandResult(exit_info.value.code, captured.out, captured.err)

    return write_files_and_run


@pytest.mark.parametrize("family", ["poisson", "multinomial", "survival"])
def test_validate_command_finds_target_columns(family, run_command, validate):
    status, stdout, stderr = run_command(family, "validate", "model.npz", "new.csv", "--json")
    assert status == 0, stderr
    scores = pd.DataFrame(json.loads(stdout)["scores"]).set_index("measure")
    assert_allclose(scores["estimate"], validate(family).scores()["estimate"], rtol=1e-5)


def test_validate_command_writes_report_and_counts_missing_targets(run_command, tmp_path):
    def mask_targets(table):
        return table.assign(outcome=table["outcome"].mask(table.index < 7))

    status, stdout, _ = run_command(
        "gamma", "validate", "model.npz", "new.csv", "--by", "smokes", transform=mask_targets
    )
    assert status == 0
    assert "593 new rows" in stdout
    assert "7 rows with no 'outcome'" in stdout
    assert "By smokes" in stdout
    assert (tmp_path / "validation.html").exists()
    status, _, stderr = run_command(
        "gamma", "validate", "model.npz", "new.csv", transform=lambda table: table.iloc[:, :-1]
    )
    assert status == 2
    assert "--target" in stderr


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial"])
def test_validate_command_parses_target_in_file_notation(family, run_command):
    def mask_targets(table):
        return table.assign(outcome=table["outcome"].mask(table.index >= 590), weight=table["dose"] + 0.5)

    arguments = ("validate", "model.npz", "new.csv", "--json", "--weights", "weight", "--by", "weight")
    status, stdout, stderr = run_command(family, *arguments, transform=mask_targets, sep=";", decimal=",", na_rep="NA")
    assert status == 0, stderr
    document = json.loads(stdout)
    assert document["rows"] == 590
    assert len({row["group"] for row in document["subgroups"]}) == 4


def test_export_command_writes_onnx_and_protects_model_file(run_command, tmp_path):
    onnx = pytest.importorskip("onnx")
    assert run_command("gamma", "export", "model.npz", "--table", "new.csv").status == 0
    assert [graph_input.name for graph_input in onnx.load(tmp_path / "model.onnx").graph.input][:2] == ["age", "dose"]
    assert run_command("gamma", "export", "model.npz", "--out", "model.npz").status == 2
