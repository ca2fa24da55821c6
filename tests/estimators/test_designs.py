"""A detected design is stored, and is applied again to the training rows and to new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from potentia import InputError, PotentialityRegressor, load
from potentia.data.sample import prepare_validation_sample

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


def fit_model(X, y, **arguments):
    return PotentialityRegressor(max_iter=3, interpret=False, random_state=0).fit(X, y, **arguments)


@pytest.fixture
def series():
    noise = np.random.default_rng(0).normal(size=(300, 2))
    return pd.DataFrame({"x": noise[:, 0]}), lfilter([1], [1, -0.5], noise[:, 1])


@pytest.mark.parametrize(
    ("name", "values", "grouped_by"),
    [("date", pd.date_range("2020", periods=300), "time"), ("patient", np.arange(300) // 5, "identifier")],
)
def test_loaded_model_holds_out_whole_detected_groups(series, name, values, grouped_by, tmp_path):
    X, y = series
    X[name] = values
    fit_model(X, y).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    run = model.fitted_.run
    assert (run.grouped_by, run.group_column) == (grouped_by, name)
    held_out = pd.DataFrame(model.held_out_rows(X, y).T)
    assert (held_out.groupby(np.arange(300) * run.groups // 300).nunique() == 1).all(axis=None)


def test_new_rows_are_clustered_on_detected_identifier(series):
    X, y = series
    X["patient"] = np.arange(300) // 5
    fitted = fit_model(X, y).fitted_
    sample = prepare_validation_sample(
        fitted.schema, fitted.target, X[:50], y[:50], fit_diagnostics=fitted.run.diagnostics
    )
    assert sample.design.cluster_count == 10


def test_training_rows_need_the_same_imputations(series):
    X, y = series
    stack = pd.concat([X, X.mask(X > 1, 0)])
    arguments = {"y": np.tile(y, 2), "imputation": np.arange(600) // 300}
    model = fit_model(stack, **arguments)
    assert model.held_out_rows(stack, **arguments).shape[1] == 300
    with pytest.raises(InputError, match="not the rows"):
        model.held_out_rows(X, y)


def test_invalid_missing_is_rejected(series):
    with pytest.raises(InputError, match="missing must be one of 'impute', 'indicator', not 'drop'"):
        PotentialityRegressor(missing="drop").fit(*series)
