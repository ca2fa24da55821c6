import subprocess
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from potentia.deployment.predictions import Predictions
from potentia.families import FAMILIES
from potentia.prediction.predictor import KNOTS, LEVEL, MISSING

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_build_table_matches_estimator_predict(family, get_model, new_data):
    model = get_model(family)
    data = new_data.take_first(50)
    table = Predictions(model.fitted_, data.X, **data.get_arguments(family)).build_table()
    expected = model.predict(data.X, **data.get_arguments(family))
    assert table["prediction"].astype(str).tolist() == [str(value) for value in expected]


def test_predicting_from_file_avoids_slow_imports(get_model, new_data, tmp_path):
    get_model("poisson").save(tmp_path / "model.npz")
    new_data.X[:5].to_csv(tmp_path / "rows.csv", index=False)
    code = """
import sys, pandas
from potentia.deployment.predictions import Predictions
from potentia.storage import read_fitted_state
Predictions(read_fitted_state("model.npz"), pandas.read_csv("rows.csv")).compute_interval(0.9)
print({"sklearn", "matplotlib", "scipy.stats"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "set()"


def compute_slot_features(encoding, slot, values):
    """Return one slot's features, of shape (n_rows, width), as the docstring of `Predictor` defines them."""
    kind = encoding.kinds[slot]
    knots = encoding.knots[slice(*encoding.feature_offsets[slot : slot + 2])]
    center = encoding.center[slot]
    scale = encoding.scale[slot]
    if kind == LEVEL:
        return np.eye(len(knots))[knots[values].astype(int)] * (values >= 0)[:, np.newaxis]
    if kind == MISSING:
        return ((np.isnan(values) - center) / scale)[:, np.newaxis]
    z_scores = np.nan_to_num((np.clip(values, encoding.low[slot], encoding.high[slot]) - center) / scale)
    bounded = z_scores / (1 + encoding.softness[slot] * z_scores**4) ** 0.25
    if kind == KNOTS:
        return np.column_stack([np.interp(bounded, knots, hat_function) for hat_function in np.eye(len(knots))])
    return bounded[:, np.newaxis]


def test_predict_raw_matches_documented_steps(get_model, new_data):
    fitted = get_model("multinomial").fitted_
    predictor = fitted.predictor
    encoding = predictor.encoding
    columns = fitted.schema.read_columns(new_data.X[:200])

    preactivations = predictor.layers[0][:, :1].astype(float)
    for slot, source in enumerate(encoding.sources):
        slot_weights = predictor.lookup_table[:, slice(*encoding.feature_offsets[slot : slot + 2])]
        preactivations = preactivations + compute_slot_features(encoding, slot, columns[source]) @ slot_weights
    is_relu = (np.array(predictor.activations) == "relu")[:, np.newaxis, np.newaxis]
    for layer in predictor.layers[1:]:
        activations = np.where(is_relu, np.maximum(preactivations, 0), preactivations)
        preactivations = activations @ layer[:, 1:] + layer[:, :1]
    expected = preactivations.mean(axis=0) * predictor.scale + predictor.offset
    np.testing.assert_allclose(expected, predictor.predict_raw(columns), atol=1e-5)


def test_uninterpreted_model_supports_dir_and_html_repr_in_pipeline(get_model):
    model = get_model("binomial")
    assert "predict" in dir(model)
    assert "predict" in dir(make_pipeline(model))
    assert "PotentialityClassifier" in estimator_html_repr(make_pipeline(model))
