"""On a table that exceeds the row budget, all rows still count."""

import numpy as np
import pandas as pd
import pytest
from inference.helpers import compute_known_findings, draw_binary, draw_gaussian, draw_inputs, get_unit_effects

from potentia.data.sample import prepare_sample
from potentia.inference import config
from potentia.inference.sample import InferenceSample

ROW_COUNT = 12_000
SUBSAMPLE_SIZE = 2500


@pytest.fixture(scope="module")
def inputs():
    generator = np.random.default_rng(0)
    return draw_inputs(generator, ROW_COUNT, "ab").assign(rare=(generator.permutation(ROW_COUNT) < 40) * 1.0)


def draw_survival(generator, index):
    times = generator.exponential(20 * np.exp(-index))
    return pd.DataFrame({"time": np.minimum(times, 1), "event": times < 1})


def compare_with_subsample(monkeypatch, *arguments, **options):
    """Return the effects from all rows and from the subsample, on the link scale."""
    expected = get_unit_effects(compute_known_findings(*arguments, **options))
    monkeypatch.setattr(config, "MAX_ROWS", SUBSAMPLE_SIZE)
    findings = compute_known_findings(*arguments, **options)
    assert "sampled_flexible_terms" in [diagnostic.kind for diagnostic in findings.diagnostics]
    return expected, get_unit_effects(findings)


@pytest.mark.parametrize(
    ("family", "draw_target"),
    [
        ("auto", draw_gaussian),
        ("auto", lambda generator, index: draw_binary(generator, index - 3)),
        ("poisson", lambda generator, index: generator.poisson(np.exp(index - 3))),
        ("ordinal", lambda generator, index: np.digitize(index + generator.logistic(size=len(index)), [0, 2])),
        ("survival", draw_survival),
    ],
)
def test_regression_equals_that_of_all_rows(monkeypatch, inputs, family, draw_target):
    y = draw_target(np.random.default_rng(1), 0.5 * inputs.a + 1.5 * inputs.rare)
    expected, actual = compare_with_subsample(monkeypatch, inputs, y, family=family)
    assert (np.abs(actual.regression - expected.regression) < 0.1 * expected.regression_std_error).all()
    assert actual.regression_std_error.to_numpy() == pytest.approx(expected.regression_std_error.to_numpy(), rel=0.1)


@pytest.mark.parametrize("cluster_size", [4, 300])
def test_clustered_std_errors_equal_those_of_all_rows(monkeypatch, inputs, cluster_size):
    generator = np.random.default_rng(2)
    groups = np.arange(ROW_COUNT) // cluster_size
    X = inputs[["a"]].assign(between=generator.normal(size=ROW_COUNT)[groups])
    y = draw_gaussian(generator, X.a + generator.normal(size=ROW_COUNT)[groups] / 4)
    expected, actual = compare_with_subsample(monkeypatch, X, y, groups=groups)
    assert actual.regression_std_error.to_numpy() == pytest.approx(expected.regression_std_error.to_numpy(), rel=0.1)


def test_flexible_effect_is_about_as_precise_as_from_all_rows(monkeypatch, inputs):
    def compute_mean(X):
        return 3 * np.sin(2 * X.a) + 0.1 * X.b

    y = draw_gaussian(np.random.default_rng(3), compute_mean(inputs))
    expected, actual = compare_with_subsample(monkeypatch, inputs, y, compute_mean)
    assert actual.adjustment["b"] == "interactions"
    assert actual.std_error["b"] == pytest.approx(expected.std_error["b"], rel=0.15)
    assert actual.effect["b"] == pytest.approx(expected.effect["b"], abs=expected.std_error["b"])


def test_subsample_keeps_events_rare_levels_and_whole_clusters(inputs):
    y = (np.arange(ROW_COUNT) % 200 == 0) * 1
    groups = np.arange(ROW_COUNT) // 3
    sample = InferenceSample.from_sample(prepare_sample(inputs, y, classify=True, groups=groups))
    subsample = sample.draw_subsample(SUBSAMPLE_SIZE)
    assert len(subsample) == pytest.approx(SUBSAMPLE_SIZE, rel=0.1)
    assert subsample.y.sum() == y.sum()
    assert inputs.rare[subsample.rows].sum() == inputs.rare.sum()
    assert set(np.bincount(subsample.design.groups)) == {3}
    assert np.average(subsample.y, weights=subsample.weights) == pytest.approx(y.mean(), rel=0.1)
