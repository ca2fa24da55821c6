"""The estimators follow scikit-learn's conventions for parameters, randomness and fitted state."""

import pickle
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from potentia import PRESETS, InputError, JointInformation, Neutralized, PotentialityClassifier, PotentialityRegressor
from potentia.engine import encoded_table, evaluation, optimizer
from potentia.prediction import predictor

FINDINGS_METHODS = ("effects", "inputs", "interactions", "sets", "scores", "calibration")
SMALL_PARAMETERS = {
    "potentiality": None,
    "n_estimators": 2,
    "max_iter": 30,
    "learning_rate_init": 0.02,
    "interpret": False,
}


def get_expected_failures(_):
    # scikit-learn gives the same reason for its forests, its bagging and its gradient boosting.
    reason = "Rows are drawn at random, so a weight equals repeating a row only in distribution."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
@parametrize_with_checks(
    [
        estimator_class(n_estimators=2, max_iter=10)
        for estimator_class in (PotentialityClassifier, PotentialityRegressor)
    ],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["auto", JointInformation(steps=2)], ids=repr)
def test_results_do_not_depend_on_n_jobs(fit_model, X, y, rule, monkeypatch):
    serial_model = fit_model(X, y > 0, potentiality=rule, n_jobs=1)
    parallel_model = fit_model(X, y > 0, potentiality=rule, n_jobs=3)
    for method in ("prototype", "history", *FINDINGS_METHODS):
        assert_frame_equal(getattr(parallel_model, method)(), getattr(serial_model, method)(), check_exact=True)
    rows = X.sample(1000, replace=True, random_state=0)
    expected = serial_model.predict_proba(rows)
    monkeypatch.setattr(predictor, "_VALUES_PER_CHUNK", 1)  # Small chunks divide the rows between threads.
    assert_array_equal(parallel_model.predict_proba(rows), expected)


def test_random_state_determines_the_fit_and_a_drawn_seed_is_recorded(fit_model, X, y):
    def fit_and_predict(random_state):
        return fit_model(X, y, random_state=random_state, **SMALL_PARAMETERS).predict(X)

    unseeded_model = fit_model(X, y, random_state=None, **SMALL_PARAMETERS)
    assert_array_equal(fit_and_predict(unseeded_model.fitted_.run.seed), unseeded_model.predict(X))
    assert_array_equal(fit_and_predict(np.random.RandomState(3)), fit_and_predict(np.random.RandomState(3)))
    assert (fit_and_predict(1) != fit_and_predict(2)).all()


@pytest.mark.parametrize("rule", ["auto", Neutralized()], ids=repr)
def test_interpret_skips_results_without_changing_predictions(fit_model, X, y, rule, tmp_path):
    full_model = fit_model(X, y, potentiality=rule, interpret=True)
    networks_model = fit_model(X, y, potentiality=rule, interpret="networks")
    uninterpreted_model = fit_model(X, y, potentiality=rule, interpret=False)
    for model, setting in ((networks_model, '"networks"'), (uninterpreted_model, "False")):
        assert_array_equal(model.predict(X), full_model.predict(X))
        assert_array_equal(model.feature_importances_, full_model.feature_importances_)
        assert_array_equal(model.weights(1)[0], full_model.weights(1)[0])
        arguments_by_method = dict.fromkeys(FINDINGS_METHODS, ()) | {
            "curve": ("age",),
            "report": (tmp_path / "report.html",),
        }
        if model is uninterpreted_model:
            arguments_by_method |= {"prototype": (), "history": (), "encode": (X,), "weights": (0, 1)}
        for method, arguments in arguments_by_method.items():
            with pytest.raises(InputError, match=rf"interpret={setting}.*interpret=True"):
                getattr(model, method)(*arguments)
    assert_frame_equal(networks_model.prototype(), full_model.prototype())
    assert not hasattr(uninterpreted_model, "fidelity_")


@pytest.mark.parametrize("method", ["summary", "prototype", "history", "columns", *FINDINGS_METHODS])
def test_unfitted_model_raises_not_fitted_error(method):
    with pytest.raises(NotFittedError):
        getattr(PotentialityClassifier(), method)()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("potentiality", "jointly"),
        ("potentiality", Neutralized),
        *(("hidden_layer_sizes", value) for value in ((), (8, 0), 2.5, "wide", None, [[4, 4]], 10**6)),
        ("activation", "gelu"),
        ("batch_size", 0),
        ("learning_rate_init", 0),
        ("learning_rate_init", np.nan),
        ("weight_decay", np.inf),
        ("max_iter", 10.5),
        ("early_stopping", "no"),
        ("validation_fraction", 1),
        ("n_estimators", True),
        ("n_knots", -1),
        ("interpret", "all"),
        ("n_jobs", 0),
        ("random_state", -1),
        ("categorical_features", ["wards"]),
        ("reference", "a"),
    ],
)
def test_fit_error_names_the_invalid_parameter(fit_model, X, y, name, value):
    with pytest.raises(InputError, match=name):
        fit_model(X, y, **{name: value})


@pytest.mark.parametrize("rule", ["auto", None])
def test_fit_uses_explicit_parameters(fit_model, X, y, rule):
    options = {"hidden_layer_sizes": np.array([9, 4]), "n_knots": 0, "n_estimators": 3, "validation_fraction": 0.25}
    model = fit_model(X, y, potentiality=rule, activation="logistic", max_iter=7, early_stopping=False, **options)
    assert [matrix.shape for matrix in model.weights(2)] == [(5, 9), (9, 4), (4, 1)]
    assert model.held_out_rows(X, y).sum(axis=1).tolist() == [60] * 3
    assert model.n_iter_ == 7
    assert model.fitted_.run.activations == ("logistic",)


@pytest.mark.parametrize("name", PRESETS)
def test_preset_reaches_minimum_accuracy(X, y, name):
    model = PotentialityClassifier(**PRESETS[name]).set_params(n_estimators=2, max_iter=150, random_state=0)
    assert model.fit(X, y > 0).score(X, y > 0) > 0.78


def test_set_params_does_not_modify_the_presets_rule():
    model = PotentialityClassifier(**PRESETS["joint"]).set_params(potentiality__steps=2)
    assert model.potentiality.steps == 2
    assert PRESETS["joint"]["potentiality"].steps == 10


def test_failed_fit_keeps_the_previous_fitted_state(fit_model, X, y):
    model = fit_model(X, y, **SMALL_PARAMETERS)
    expected = model.predict(X)
    with pytest.raises(InputError, match="diverged"):
        model.set_params(learning_rate_init=1e30).fit(X[["age"]], y)
    assert_array_equal(model.predict(X), expected)


def test_modifying_returned_values_does_not_modify_the_model(fit_model, X, y):
    model = fit_model(X, y > 0)
    original = pickle.loads(pickle.dumps(model))
    for array in (model.feature_importances_, model.classes_, *model.weights(0)):
        array[:] = 0
    for method in ("prototype", "history", *FINDINGS_METHODS):
        table = getattr(model, method)()
        table.loc[:, table.select_dtypes("float").columns] = 0.0
        assert_frame_equal(getattr(model, method)(), getattr(original, method)())
    assert_array_equal(model.feature_importances_, original.feature_importances_)
    assert_array_equal(model.weights(0)[0], original.weights(0)[0])
    assert_array_equal(model.predict(X), original.predict(X))


def test_kernels_compile_once_for_any_array_layout(fit_model, y, tmp_path):
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(240, 4)), np.float32)[:, ::2]
    X.flags.writeable = False
    joblib.dump(fit_model(X, y, np.arange(240), max_iter=2), tmp_path / "model")
    joblib.load(tmp_path / "model", mmap_mode="r").explain(X[:1])
    kernels = (
        evaluation.add_outputs,
        evaluation.add_changed_outputs,
        evaluation.compute_input_gradients,
        evaluation.add_slot_contributions,
    )
    assert [len(kernel.signatures) for kernel in (*kernels, optimizer.run_updates, encoded_table._encode_chunks)] == [
        1
    ] * 6


def test_fitted_state_rejects_fields_of_another_model(fit_model, X, y):
    fitted = fit_model(X, y, max_iter=2).fitted_
    other_fitted = fit_model(X[["ward", "age"]], y > 0, max_iter=2).fitted_
    for field_name in ("schema", "target", "predictor", "importances", "collective", "findings"):
        with pytest.raises(ValueError, match="not match"):
            replace(fitted, **{field_name: getattr(other_fitted, field_name)})


def test_empty_frame_gives_empty_predictions(fit_model, X, y):
    model = fit_model(X, y > 0, **SMALL_PARAMETERS)
    assert model.predict(X[:0]).shape == (0,)
    assert model.predict_proba(X[:0]).shape == (0, 2)
    assert model.explain(X[:0]).shape == (0, 4)


def test_sample_weight_sets_the_predicted_class_balance(fit_model, X):
    y = np.arange(len(X)) % 2 == 0
    model = fit_model(X, y, np.where(y, 4, 1), interpret=False)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
