import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cosine
from sklearn.metrics import log_loss, root_mean_squared_error

from potentia import InputError, JointInformation, Neutralized, PotentialityClassifier, PotentialityRegressor, measures

SMALL_PARAMETERS = {"n_estimators": 2, "hidden_layer_sizes": (5, 4), "random_state": 0, "interpret": "networks"}


@pytest.fixture(scope="module", params=[None, Neutralized(gamma_diachronic=0.2), JointInformation(steps=4)], ids=repr)
def model(request, table):
    return PotentialityRegressor(request.param, max_iter=4, learning_rate_init=0.02, **SMALL_PARAMETERS).fit(*table)


@pytest.mark.parametrize("method", ["slopes", "product"])
def test_history_measures_match_the_weights_of_each_step(model, method):
    history = model.history(method)
    supposed = model.prototype()["correlation"]
    assert history[["member", "step"]].to_numpy().tolist() == [
        [member, step] for member in (0, 1) for step in (1, 2, 3, 4)
    ]
    for row in history.itertuples():
        layers = model.weights(row.member, row.step)
        estimated = model.prototype(method, row.step, members=True)[row.member]
        expected = {
            "joint_information": measures.joint_information(layers[:1], uniform=True, normalize=True),
            "potentiality": np.mean([measures.synchronic_potentiality(matrix) / matrix.size for matrix in layers]),
            "entropy": np.mean([measures.entropy(matrix) for matrix in layers]),
            "ratio_potentiality": measures.ratio_potentiality(estimated, supposed),
            "divergence": measures.divergence(estimated, supposed),
        }
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, rel=1e-4)


def test_validation_loss_is_the_rmse_on_the_members_held_out_rows(model, table):
    X, y = table
    for member, is_held_out in enumerate(model.held_out_rows(X, y)):
        losses = [
            root_mean_squared_error(y[is_held_out], stage) for stage in model.staged_predict(X[is_held_out], member)
        ]
        assert_allclose(model.history().query(f"member == {member}")["validation_loss"], losses, rtol=1e-5)
        assert_array_equal(model.weights(member)[0], model.weights(member, np.argmin(losses) + 1)[0])


def test_validation_loss_of_a_classifier_is_the_weighted_log_loss(table):
    X, scores = table
    y = np.digitize(scores, [48, 54])
    weights = np.linspace(0.1, 3, 300)
    model = PotentialityClassifier(Neutralized(), max_iter=3, early_stopping=False, **SMALL_PARAMETERS).fit(
        X, y, weights
    )
    is_held_out = model.held_out_rows(X, y, weights)[1]
    losses = [
        log_loss(y[is_held_out], stage, sample_weight=weights[is_held_out])
        for stage in model.staged_predict_proba(X[is_held_out], 1)
    ]
    assert_allclose(model.history()["validation_loss"][3:], losses, rtol=1e-5)
    assert_allclose([*model.staged_predict_proba(X)][-1], model.predict_proba(X))


def test_weights_of_a_stopped_member_stay_constant(table):
    model = PotentialityRegressor(None, learning_rate_init=0.05, **SMALL_PARAMETERS).fit(*table)
    last_steps = model.history().groupby("member")["step"].max()
    assert last_steps.min() < last_steps.max() == model.n_iter_
    member = last_steps.idxmin()
    assert_array_equal(model.weights(member, last_steps.max())[0], model.weights(member, last_steps.min())[0])


def test_invalid_step_member_or_method_is_rejected(model):
    for step in (0, 5, 1.5, True, "1"):
        with pytest.raises(InputError, match=r"was not recorded.* from 1 to 4"):
            model.weights(0, step)
    for member in (-1, 2, 0.0):
        with pytest.raises(InputError, match="member must be a whole number, at least 0 and below 2"):
            model.weights(member)
    with pytest.raises(InputError, match="'slopes' or 'product', not 'joint'"):
        model.history("joint")


def test_default_method_records_a_history_but_no_earlier_weights(table):
    model = PotentialityRegressor(max_iter=10, **SMALL_PARAMETERS).fit(*table)
    assert set(model.history()["member"]) == {0, 1}
    assert np.isfinite(model.history()).all(axis=None)
    with pytest.raises(InputError, match="keeps no weights of earlier steps"):
        model.prototype(step=model.history()["step"].max())


def test_history_by_layer_equals_measure_layers_at_each_step(model):
    history = model.history(by_layer=True)
    assert history.columns.tolist() == ["member", "step", "layer", "potentiality", "entropy"]
    for step, rows in history.groupby("step"):
        assert_allclose(rows.drop(columns="step"), model.get_networks(step).measure_layers(), rtol=1e-6)


def test_history_compares_signs_and_omits_insignificant_inputs_from_the_ratio(model):
    table = model.prototype()
    assert table["significant"][["dose", "noise"]].tolist() == [True, False]
    for row in model.history().itertuples():
        estimated = model.prototype(step=row.step, members=True)[row.member]
        supposed = table["correlation"]
        ratios = (estimated / supposed).abs()[table["significant"]]
        assert row.significant_ratio_potentiality == pytest.approx(ratios.mean() / ratios.max())
        assert row.similarity == pytest.approx(1 - cosine(estimated, supposed))
