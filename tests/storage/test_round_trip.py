import json
import math
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone

from potentia import JointInformation, Neutralized, PotentialityClassifier, PotentialityRegressor, Rule, load

SMALL_MODEL = {"n_estimators": 5, "max_iter": 5, "random_state": 0}


def save_and_load(model, directory):
    model.save(directory / "model.npz")
    return load(directory / "model.npz")


@pytest.fixture(scope="module", params=["binary", "multiclass", "regression"])
def model(request, dataset):
    X, y = dataset
    if request.param == "binary":
        return PotentialityClassifier(positive="low", **SMALL_MODEL).fit(X, y.gt(0).map({True: "high", False: "low"}))
    if request.param == "multiclass":
        return PotentialityClassifier(JointInformation(2), **SMALL_MODEL).fit(X, np.digitize(y, [-1, 1]) * 10)
    return PotentialityRegressor(Neutralized(per="input"), **SMALL_MODEL).fit(X, y)


@pytest.mark.parametrize(
    "copy_model", [save_and_load, lambda model, _: pickle.loads(pickle.dumps(model))], ids=["file", "pickle"]
)
def test_copy_preserves_predictions_and_tables(model, copy_model, dataset, tmp_path):
    X, _ = dataset
    loaded = copy_model(model, tmp_path)
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert_frame_equal(loaded.explain(X[:20]), model.explain(X[:20]), check_exact=True)
    for method in ("effects", "inputs", "interactions", "sets", "scores", "calibration", "prototype", "history"):
        assert_frame_equal(getattr(loaded, method)(), getattr(model, method)(), check_exact=True)
    for name in ("age", "array", "smokes", "joined"):
        assert_frame_equal(loaded.curve(name), model.curve(name), check_exact=True)
    assert loaded.summary() == model.summary()


def test_saving_loaded_model_writes_identical_bytes(model, tmp_path):
    save_and_load(model, tmp_path).save(tmp_path / "resaved.npz")
    assert (tmp_path / "resaved.npz").read_bytes() == (tmp_path / "model.npz").read_bytes()


def test_uninterpreted_array_model_is_saved_under_exact_name(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = PotentialityRegressor(interpret=False, **SMALL_MODEL).fit(X, X[:, 0] + X[:, 1])
    model.save(tmp_path / "my model")
    assert [path.name for path in tmp_path.iterdir()] == ["my model"]
    np.testing.assert_array_equal(load(tmp_path / "my model").predict(X), model.predict(X))


def test_loaded_parameters_refit_identical_model(dataset, tmp_path):
    X, y = dataset
    model = PotentialityClassifier(
        Neutralized(beta=np.float64(0.5), cycles=np.int64(2)),
        hidden_layer_sizes=(6, 4),
        categorical_features=X.columns[1:3],
        reference={"smokes": np.True_},
        positive=False,
        interpret=False,
        **SMALL_MODEL,
    ).fit(X, y > 0)
    loaded = save_and_load(model, tmp_path)
    assert (loaded.hidden_layer_sizes, loaded.reference) == ((6, 4), {"smokes": True})
    np.testing.assert_array_equal(clone(loaded).fit(X, y > 0).predict_proba(X), model.predict_proba(X))


def test_save_stores_custom_rule_as_text_and_drops_random_state(dataset, tmp_path):
    class Halving(Rule):
        def apply(self, layers, step, steps):
            layers[0] /= 2

    X, y = dataset
    parameters = SMALL_MODEL | {"random_state": np.random.RandomState(0), "interpret": False}
    model = PotentialityRegressor(Halving(), **parameters).fit(X, y)
    loaded = save_and_load(model, tmp_path)
    assert (loaded.potentiality, loaded.random_state) == ("Halving()", None)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_model_file_contains_no_training_rows(model_path, tmp_path):
    with zipfile.ZipFile(model_path) as archive:
        assert b"person-0" not in archive.read("model.json")

    def measure_file_size(row_count):
        X = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 3)), columns=["a", "b", "c"])
        model = PotentialityRegressor(n_knots=4, hidden_layer_sizes=(8,), **SMALL_MODEL).fit(
            X, X["a"] + np.sin(9 * X["b"])
        )
        model.save(tmp_path / "model.npz")
        with zipfile.ZipFile(tmp_path / "model.npz") as archive:
            return sum(info.file_size for info in archive.infolist())

    # Less than a byte for each added row.
    assert measure_file_size(10_000) - measure_file_size(4000) < 6000


def test_documented_numpy_reader_parses_file(model_path):
    with np.load(model_path, allow_pickle=False) as file:
        members = dict(file)

    def restore_array(node):
        if node.keys() != {"array", "shape"}:
            return node
        array, members[node["array"]] = np.split(members[node["array"]], [math.prod(node["shape"])])
        return array.reshape(node["shape"])

    assert json.loads(members["format.json"]) == {"format": "potentia model", "version": 3}
    fitted = json.loads(members["model.json"], object_hook=restore_array)["fitted"]
    np.testing.assert_array_equal(fitted["importances"], load(model_path).feature_importances_)
    np.testing.assert_array_equal(fitted["predictor"]["layers"][-1][0, 1:], load(model_path).weights(0)[-1])
