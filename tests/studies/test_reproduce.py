"""Whole studies, with two seeds and few epochs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from potentia import InputError
from potentia.studies import neutralized, reproduce
from potentia.studies.reproducing import STUDIES

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def single_grid_seed(monkeypatch):
    """Make the second seed run only the headline γ."""
    monkeypatch.setattr(neutralized, "GRID_SEED_COUNT", 1)


def run_study(output_directory, study, *table, max_iter=40, **options):
    """Run a study, check what all its outputs have in common, and return the summary, report and results."""
    summary = reproduce(study, output_directory, *table, seeds=2, max_iter=max_iter, **options)
    assert max(map(len, summary.splitlines())) <= 80
    assert "The claims, over 2 seeds" in summary
    assert {path.name for path in output_directory.iterdir()} == set(STUDIES[study].filenames)
    report = (output_directory / "report.html").read_text("utf-8")
    assert report.index('class="chart drawing"') < report.index('<p class="lead"')
    claims = pd.read_csv(output_directory / "claims.csv")
    assert claims["claim"].is_unique
    for claim, verdict in claims[["claim", "verdict"]].to_numpy():
        assert f"{verdict} {claim}" in " ".join(summary.split())
    return summary, report, pd.read_csv(output_directory / "results.csv")


def make_table_with_markup(row_count=240):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=row_count)
    X = pd.DataFrame(
        {
            "<script>": np.where(rng.random(row_count) < 0.1, np.nan, signal),
            "cost_$ in_k_$": rng.choice(["=1+1", "年齢", "a_b & 5%"], row_count),
            "constant": 14.62,
            "person": [f"p{index}" for index in range(row_count)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
        }
    )
    return X, pd.Series(np.where(signal + rng.normal(size=row_count) > 0, "<b>", "<a>"), name="y\x1b")


def test_reproduce_joint_writes_every_figure_and_table_1(tmp_path):
    summary, report, results = run_study(tmp_path / "new", "joint")
    assert "synthetic" in summary
    for text in ["synthetic", "Eq. 8", "Step 10, r = 1.00", "Fig. 4", "Fig. 5", "Fig. 6", "x16 and x17", "0.1662"]:
        assert text in report
    assert results["method"].tolist() == ["joint", "backpropagation", "logistic", "weight decay"]
    assert results["error_mean"].between(0.1, 0.3).all()
    assert f"{results['error_mean'][0]:.4f}" in summary


def test_reproduce_neutralized_writes_every_figure_and_the_table_of_peaks(tmp_path):
    _, report, results = run_study(tmp_path, "neutralized")
    for text in ["synthetic", "Supposed", "Diachronic potentiality h", "Entropy", "Divergence", "β = 0.6", "40 steps"]:
        assert text in report
    optimal = results[results["point"] == "optimal"].set_index("training")
    assert optimal.index.tolist() == ["β = 1.2", "β = 0", "plain"]
    assert optimal["test_accuracy"]["plain"] > 0.7
    assert f"Optimal, step {optimal['step'].iloc[0]}" in report

    networks = pd.read_csv(tmp_path / "strengths.csv")
    assert networks.columns[:4].tolist() == ["gamma_diachronic", "beta", "seed", "test_accuracy"]
    assert networks.groupby("seed").size().tolist() == [2 + 4 * 2, 2 + 2]
    assert networks["optimal_step"].max() <= 40
    assert networks["gamma_diachronic"].isna().equals(networks["weight_decay"] > 0)


def test_reproduce_passes_options_to_the_rule(tmp_path):
    summary, report, _ = run_study(tmp_path, "neutralized", max_iter=1, beta=2, gamma_diachronic=0.002, cycles=2)
    assert "γ = 0.002, as given, which does not meet" in summary
    assert "cycles=2" in report
    second_seed = pd.read_csv(tmp_path / "strengths.csv").query("seed == 1").dropna(subset="beta")
    assert second_seed[["gamma_diachronic", "beta"]].to_numpy().tolist() == [[0.002, 0], [0.002, 2]]


@pytest.mark.parametrize(("study", "options"), [("joint", {"steps": 2}), ("neutralized", {})])
def test_reproduce_escapes_user_text_and_does_not_modify_the_table(tmp_path, study, options):
    X, y = make_table_with_markup()
    summary, report, _ = run_study(tmp_path, study, X, y, max_iter=10, **options)
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert "<b>" not in report
    assert "\x1b" not in summary + report
    assert "synthetic" not in summary + report
    pd.testing.assert_frame_equal(X, make_table_with_markup()[0])


def test_reproduce_accepts_a_polars_frame_with_one_categorical_input(tmp_path):
    X = pl.DataFrame({"arm": ["a", "b", "c"] * 60})
    y = pl.Series("cured", [True, False, False] * 60)
    summary, _, results = run_study(tmp_path, "joint", X, y, steps=2, r_max=0.5)
    assert "r rises from 0 to 0.5 in 2 steps" in summary
    assert "not testable" in summary
    assert (results["error_max"] == 0).all()


def test_reproduce_depends_on_seed_but_not_on_n_jobs(tmp_path):
    X, y = make_table_with_markup()
    X = X[["<script>"]].to_numpy()
    serial = run_study(tmp_path, "joint", X, y, steps=2)
    parallel = run_study(tmp_path, "joint", X, y, steps=2, n_jobs=2)
    reseeded = run_study(tmp_path, "joint", X, y, steps=2, seed=1)
    assert serial[:2] == parallel[:2]
    assert serial[0] != reseeded[0]
    assert "seeds 2 to 3" in reseeded[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"study": "both"}, "'joint' or 'neutralized'"),
        ({"X": np.eye(40)}, "passed together"),
        ({"beta": 1}, "no option beta. It takes r_max, steps"),
        ({"steps": 0}, "steps"),
        ({"study": "neutralized", "beta": 0}, "controls"),
        ({"seed": -1}, "seed"),
        ({"seeds": 1}, "seeds .* at least 2"),
        ({"seeds": 2.5}, "seeds"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"X": np.eye(40), "y": np.ones(40)}, "one class"),
    ],
)
def test_reproduce_rejects_invalid_arguments_before_writing(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        reproduce(**{"study": "joint", "out": tmp_path / "out"} | arguments)
    assert not (tmp_path / "out").exists()
