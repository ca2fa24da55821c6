"""The experiment of the slides."""

from dataclasses import replace

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from potentia import Neutralized
from potentia.studies import neutralized, neutralized_claims, neutralized_table, protocol

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.fixture(scope="module")
def split():
    return protocol.generate_standin_data(neutralized_table, range(1)).splits[0]


def measure_fit(split, max_iter=None, **parameters):
    model = protocol.fit_model(neutralized.build_estimator(max_iter), split, **parameters)
    return neutralized.measure_network(model, split)


def test_test_rows_affect_only_the_test_accuracy(monkeypatch):
    monkeypatch.setattr(neutralized, "GRID_SEED_COUNT", 1)
    data = protocol.generate_standin_data(neutralized_table, range(2))
    changed_splits = [replace(split, X_test=split.X_test * -3 + 1, y_test=~split.y_test) for split in data.splits]
    original = neutralized.run_experiment(data, {}, max_iter=30)
    changed = neutralized.run_experiment(replace(data, splits=tuple(changed_splits)), {}, max_iter=30)

    assert changed.description == original.description
    for table, changed_table in [(original.table, changed.table), (original.networks, changed.networks)]:
        test_columns = table.filter(regex="accuracy|importance").columns
        pd.testing.assert_frame_equal(table.drop(columns=test_columns), changed_table.drop(columns=test_columns))
        assert not changed_table["test_accuracy"].equals(table["test_accuracy"])
    claims = neutralized_claims.build_claims(original, data)
    changed_claims = neutralized_claims.build_claims(changed, data)
    for claim, changed_claim in zip(claims, changed_claims, strict=True):
        assert claim.values.equals(changed_claim.values) != claim.measure.startswith("Test accuracy")
    assert [layer.shape for layer in original.models["plain"].weights(0)] == [(7, 10), *[(10, 10)] * 9, (10, 1)]


@pytest.mark.parametrize(
    ("potentiality", "entropy", "expected"),
    [([0.4, 0.2, 0.1], [0.9, 0.4, 0.1], 0.1), ([0.9, 0.6, 0.1], [0.1] * 3, 1), ([0.9] * 3, [0.9] * 3, 1)],
)
def test_select_headline_gamma_returns_the_smallest_that_meets_the_premise(potentiality, entropy, expected):
    synchronic = pd.DataFrame(
        {"gamma_diachronic": [0.01, 0.1, 1], "beta": 0, "potentiality_left": potentiality, "entropy_left": entropy}
    )
    grid = pd.concat([synchronic, synchronic.assign(beta=1.2, potentiality_left=0.0, entropy_left=0.0)])
    assert neutralized.select_headline_gamma(grid) == expected


def test_neutralization_delays_the_collapse_under_strong_reduction(split):
    synchronic = measure_fit(split, potentiality=Neutralized(beta=0, gamma_diachronic=1.0))
    neutral = measure_fit(split, potentiality=Neutralized(beta=1.2, gamma_diachronic=1.0))
    assert synchronic["test_accuracy"] < 0.7 < neutral["test_accuracy"]
    assert synchronic["share_alive"] < 0.02 < neutral["share_alive"] < 0.5
    assert synchronic["peaks"] == 0
    assert neutral["nonconstant_at_last_peak"] == 0


def test_measure_network_distinguishes_a_linear_from_a_nonlinear_network(split):
    shallow = {"hidden_layer_sizes": (10,), "learning_rate_init": 0.02, "max_iter": 100}
    linear = measure_fit(split, activation="identity", **shallow)
    nonlinear = measure_fit(split, activation="relu", **shallow)
    assert linear["fidelity"] > 0.95 > 0.5 > nonlinear["fidelity"]
    assert abs(linear["x7_importance"]) < 0.03 < 0.3 < nonlinear["x7_importance"]
    assert nonlinear["nonconstant_at_last_peak"] == 1


def test_step_applies_the_factor_to_every_layer(split):
    rule = Neutralized(beta=1.2, gamma_diachronic=0.3, gamma_synchronic=0.9)
    # At this learning rate, only the rule changes the weights.
    model = protocol.fit_model(neutralized.build_estimator(4), split, potentiality=rule, learning_rate_init=1e-20)
    for before, after in zip(model.weights(0, step=2), model.weights(0, step=3), strict=True):
        factor = 0.9 * (abs(before) / abs(before).max()) ** (0.3 * (3 / 4) ** 1.2)
        assert_allclose(after, before * factor, rtol=1e-5)
