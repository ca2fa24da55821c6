import sys
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from potentia import InputError, PotentialityRegressor, PotentiaWarning, export
from potentia.data.schema import compute_checksum
from potentia.deployment import onnx as exporter
from potentia.families import FAMILIES

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.fixture
def build_onnx_scorer(tmp_path):
    """A function that exports a model, and returns a function that scores a frame with onnxruntime."""

    def export_model(model, table=None):
        export.write_onnx(model, tmp_path / "model.onnx", table=table)
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
        output = "probabilities" if hasattr(model, "classes_") else "prediction"

        def predict_with_onnx(X):
            feed = {
                graph_input.name: convert_input(X[graph_input.name], graph_input)
                for graph_input in session.get_inputs()
            }
            return session.run([output], feed)[0]

        return predict_with_onnx

    return export_model


def convert_input(values, graph_input):
    if "string" in graph_input.type:
        return np.array(["" if pd.isna(value) else str(value) for value in values], object)
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)
    return values.to_numpy(float)


@pytest.fixture(scope="module")
def edge_case_rows(training_data):
    """The training rows, with missing values in every column, an unknown level, and values far outside the range."""
    X = training_data.X.copy()
    X.loc[:9, "town"] = "never seen"
    X.loc[10:19, "dose"] = 1e300
    X.loc[20:29, "age"] = -1e9
    X.loc[30:39, "joined"] = pd.Timestamp("2040-01-01")
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.05)


@pytest.mark.parametrize("family", FAMILIES)
def test_onnx_model_matches_python_for_every_family(
    family, get_model, build_onnx_scorer, training_data, edge_case_rows
):
    model = get_model(family)
    assert model.fitted_.schema.columns[4].pooled_rows
    expected = getattr(model, "predict_proba", model.predict)(edge_case_rows)
    assert_allclose(
        build_onnx_scorer(model, training_data.X)(edge_case_rows),
        expected,
        rtol=0,
        atol=1e-4 * expected.std(),
        strict=True,
    )


@pytest.mark.parametrize("row_count", [0, 1, 2, 1499])
def test_onnx_model_scores_any_row_count(row_count, get_model, build_onnx_scorer, training_data):
    model = get_model("multinomial")
    X = training_data.X
    assert_allclose(
        build_onnx_scorer(model, X)(X[:row_count]), model.predict_proba(X)[:row_count], atol=1e-5, strict=True
    )


def test_onnx_model_supports_every_activation_and_no_knots(build_onnx_scorer, training_data, edge_case_rows):
    X = training_data.X
    y = training_data.targets["gamma"]
    model = PotentialityRegressor(None, n_knots=0, n_estimators=5, max_iter=2, interpret=False, random_state=0)
    fitted = model.fit(X, y).fitted_
    activations = ("tanh", "relu", "logistic", "identity", "tanh")
    model.fitted_ = replace(fitted, predictor=replace(fitted.predictor, activations=activations))
    assert_allclose(build_onnx_scorer(model, X)(edge_case_rows), model.predict(edge_case_rows), atol=1e-4)


def replace_column(model, index, **changes):
    """Return a copy of the model in which one column of the schema has these fields."""
    schema = model.fitted_.schema
    columns = list(schema.columns)
    columns[index] = replace(columns[index], **changes)
    modified_model = copy(model)
    modified_model.fitted_ = replace(model.fitted_, schema=replace(schema, columns=tuple(columns)))
    return modified_model


@pytest.mark.filterwarnings("error")
def test_write_onnx_scores_pooled_labels_without_table(get_model, build_onnx_scorer, training_data):
    model = get_model("gamma")
    assert_allclose(build_onnx_scorer(model)(training_data.X), model.predict(training_data.X), rtol=1e-4)


def test_write_onnx_needs_table_to_resolve_checksums(get_model, build_onnx_scorer, training_data):
    X = training_data.X
    rare_rows = X[X["town"].str.startswith("hamlet", na=False)]
    checksums = tuple(compute_checksum(label) for label in set(rare_rows["town"]))
    model = replace_column(get_model("gamma"), 4, pooled_checksums=checksums, pooled_rows=0)
    with pytest.warns(PotentiaWarning, match="'town' only by checksum"):
        predict_with_onnx = build_onnx_scorer(model)
    assert_allclose(predict_with_onnx(rare_rows), model.predict(rare_rows.assign(town="never seen")), rtol=1e-5)
    assert not np.allclose(predict_with_onnx(rare_rows), model.predict(rare_rows), rtol=1e-5)
    assert_allclose(build_onnx_scorer(model, X)(rare_rows), model.predict(rare_rows), rtol=1e-5)


def test_write_onnx_masks_declared_codes_and_ranges(get_model, build_onnx_scorer, training_data):
    ranges = ((-np.inf, -1.0), (900.0, sys.float_info.max))
    model = replace_column(get_model("gamma"), 0, codes=(("44", ""),), missing_ranges=ranges)
    model = replace_column(model, 4, codes=(("Not asked", ""),), missing_ranges=ranges)
    X = training_data.X[:4].assign(age=[44, -1, -1e9, 950], town=["Not asked", "-4", "999", "-1.0"])
    expected = model.predict(X.assign(age=np.nan, town=None))
    assert_allclose(model.predict(X), expected)
    assert_allclose(build_onnx_scorer(model)(X), expected, rtol=1e-5)


def test_write_onnx_avoids_name_collisions_and_rejects_output_name(build_onnx_scorer, training_data):
    X = training_data.X[["age", "dose"]].set_axis(["_0", "_1"], axis=1)
    y = training_data.targets["gamma"]
    model = PotentialityRegressor(None, n_estimators=1, max_iter=1, interpret=False, random_state=0)
    assert_allclose(build_onnx_scorer(model.fit(X, y))(X), model.predict(X), atol=1e-5)
    with pytest.raises(InputError, match="cannot be called 'prediction'"):
        build_onnx_scorer(model.fit(X.rename(columns={"_0": "prediction"}), y))


def test_write_onnx_names_missing_extra(get_model, build_onnx_scorer, monkeypatch):
    monkeypatch.setattr(exporter, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"potentia\[onnx\]"):
        build_onnx_scorer(get_model("gamma"))
