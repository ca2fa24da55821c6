"""scikit-learn's tools, on raw pandas and polars frames."""

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from potentia import Neutralized, PotentialityClassifier, PotentialityRegressor

FAST_PARAMETERS = {"n_estimators": 5, "max_iter": 30, "interpret": False, "random_state": 0}


@pytest.fixture(params=["pandas", "polars"])
def X(request, table):
    return table[0] if request.param == "pandas" else pl.from_pandas(table[0])


@pytest.fixture
def y(table):
    return table[1]


def test_pipeline_passes_frame_to_estimator(X, y, table):
    pipeline = make_pipeline(
        FunctionTransformer(lambda frame: frame[["ward", "dose"]]), PotentialityClassifier(**FAST_PARAMETERS)
    )
    standalone_model = PotentialityClassifier(**FAST_PARAMETERS).fit(table[0][["ward", "dose"]], y)
    np.testing.assert_array_equal(pipeline.fit(X, y).predict_proba(X), standalone_model.predict_proba(table[0]))


def test_grid_search_sets_rule_parameters(X, y):
    model = PotentialityClassifier(Neutralized(), **FAST_PARAMETERS)
    grid = {"potentiality__beta": [0.0, 1.2]}
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.potentiality.beta == search.best_params_["potentiality__beta"]
    assert model.potentiality.beta == 1.2


def test_cross_validate_routes_groups_and_weights_to_fit(X, y):
    groups = np.arange(len(y)) // 4
    weights = 1.0 + np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            PotentialityRegressor(**FAST_PARAMETERS).set_fit_request(sample_weight=True),
            X,
            y,
            cv=GroupKFold(2),
            scoring=make_scorer(mean_squared_error).set_score_request(sample_weight=True),
            params={"groups": groups, "sample_weight": weights},
            return_estimator=True,
            error_score="raise",
        )
    assert [(model.fitted_.run.groups, model.fitted_.run.weighted) for model in result["estimator"]] == [(50, True)] * 2
    assert result["test_score"].max() < y.var() * 0.7


def test_select_from_model_keeps_informative_inputs(X, y):
    selector = SelectFromModel(PotentialityClassifier(**FAST_PARAMETERS), threshold=-np.inf, max_features=2).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["dose", "ward"]
    library = "polars" if isinstance(X, pl.DataFrame) else "pandas"
    assert list(selector.set_output(transform=library).transform(X).columns) == ["dose", "ward"]


def test_calibrated_classifier_cv_wraps_classifier(X, y):
    assert CalibratedClassifierCV(PotentialityClassifier(**FAST_PARAMETERS), cv=2).fit(X, y).score(X, y) > 0.8


def test_partial_dependence_supports_numeric_and_categorical_inputs(table):
    # scikit-learn cannot set a column of a polars frame here.
    X, y = table
    model = PotentialityClassifier(**FAST_PARAMETERS).fit(X, y)
    [dose] = partial_dependence(model, X, ["dose"], grid_resolution=4)["average"]
    [ward] = partial_dependence(model, X, ["ward"], categorical_features=["ward"])["average"]
    assert (np.diff(dose) > 0).all() and ward.argmax() == 1


def test_clone_is_unfitted_and_refits_identically(X, y):
    model = PotentialityClassifier(Neutralized(beta=0.5), reference={"ward": "c"}, **FAST_PARAMETERS).fit(X, y)
    cloned_model = clone(model)
    with pytest.raises(NotFittedError):
        cloned_model.predict(X)
    assert cloned_model.potentiality is not model.potentiality
    np.testing.assert_array_equal(cloned_model.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_pipeline_without_findings_renders_html(table):
    pipeline = make_pipeline(PotentialityClassifier(**FAST_PARAMETERS)).fit(*table)
    assert "PotentialityClassifier" in pipeline._repr_html_() and "predict" in dir(pipeline[-1])
