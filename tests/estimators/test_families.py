"""Counts, amounts, ordered classes and survival, from the user's table to a prediction."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import potentia
from potentia import (
    InputError,
    JointInformation,
    Neutralized,
    PotentialityClassifier,
    PotentialityRegressor,
    PotentialitySurvival,
    PotentiaWarning,
)
from potentia.data.sample import prepare_validation_sample
from potentia.training.survival_baseline import fit_survival_models

FAMILIES = ["poisson", "gamma", "tweedie", "ordinal", "survival"]
ORDERED_CLASSES = ["never", "rarely", "often", "always"]
QUICK_PARAMETERS = {"n_estimators": 5, "random_state": 0, "interpret": "networks"}
TINY_PARAMETERS = {"potentiality": None, "n_estimators": 2, "max_iter": 3, "random_state": 0, "interpret": False}

_generator = np.random.default_rng(0)
X = pd.DataFrame(_generator.normal(size=(1500, 3)), columns=["dose", "age", "noise"])
LINEAR_PREDICTOR = (0.7 * X["dose"] + 0.4 * np.abs(X["age"])).to_numpy()
YEARS = pd.Series(_generator.uniform(0.2, 3, len(X)), name="years")
EVENT_TIMES = _generator.exponential(np.exp(-LINEAR_PREDICTOR))
CENSORING_TIMES = _generator.exponential(2, len(X))
TARGETS = {
    "poisson": _generator.poisson(YEARS * np.exp(LINEAR_PREDICTOR)),
    "gamma": np.exp(LINEAR_PREDICTOR) * _generator.gamma(4, 250, len(X)),
    "tweedie": _generator.gamma(_generator.poisson(np.exp(LINEAR_PREDICTOR / 2)), 1000 * np.exp(LINEAR_PREDICTOR / 2)),
    "ordinal": pd.Categorical.from_codes(
        np.digitize(LINEAR_PREDICTOR + _generator.logistic(size=len(X)), [-1, 0, 2]), ORDERED_CLASSES
    ),
    "survival": pd.DataFrame(
        {"days": np.minimum(EVENT_TIMES, CENSORING_TIMES), "death": EVENT_TIMES <= CENSORING_TIMES}
    ),
}


def create_model(family, **options):
    if family == "survival":
        return PotentialitySurvival(**options)
    if family == "ordinal":
        return PotentialityClassifier(family=family, **options)
    return PotentialityRegressor(family=family, **options)


def get_design_arguments(family):
    return {"exposure": YEARS} if family == "poisson" else {}


def predict_index(model, X):
    """Return the linear predictor that `explain` decomposes."""
    return model.fitted_.target.family.compute_index(model._predict_raw(X))[:, 0]


@cache
def get_fitted_model(family):
    return create_model(family, **QUICK_PARAMETERS).fit(X, TARGETS[family], **get_design_arguments(family))


@pytest.mark.parametrize(("family", "scale"), [("poisson", 1), ("gamma", 1000), ("tweedie", 1000)])
def test_log_link_predictions_are_near_true_means(family, scale):
    log_errors = np.log(get_fitted_model(family).predict(X) / scale) - LINEAR_PREDICTOR
    assert abs(log_errors.mean()) < 0.08
    assert log_errors.std() < 0.2


def test_predict_and_score_apply_exposure():
    model = get_fitted_model("poisson")
    assert_allclose(model.predict(X, exposure=YEARS), model.predict(X) * YEARS)
    assert_allclose(model.predict(X, exposure=2), model.predict(X) * 2)
    expected = d2_tweedie_score(TARGETS["poisson"] / YEARS, model.predict(X), sample_weight=YEARS, power=1)
    assert model.score(X, TARGETS["poisson"], exposure=YEARS) == pytest.approx(expected)
    assert model.fitted_.run.events == TARGETS["poisson"].sum()
    assert not model.fitted_.run.weighted


def test_cross_val_score_routes_exposure():
    model = create_model("poisson", **TINY_PARAMETERS)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, TARGETS["poisson"], cv=2, params={"exposure": YEARS})
    test_rows = slice(750)
    train_rows = slice(750, None)
    model.fit(X[train_rows], TARGETS["poisson"][train_rows], exposure=YEARS[train_rows])
    assert scores[0] == model.score(X[test_rows], TARGETS["poisson"][test_rows], exposure=YEARS[test_rows])


def test_ordinal_model_keeps_class_order_and_recovers_probabilities():
    model = get_fitted_model("ordinal")
    assert model.classes_.tolist() == ORDERED_CLASSES
    exceedance_probabilities = 1 - np.cumsum(model.predict_proba(X), axis=1)[:, :-1]
    assert np.abs(exceedance_probabilities - expit(LINEAR_PREDICTOR[:, np.newaxis] - [-1, 0, 2])).mean() < 0.035


@pytest.mark.filterwarnings("ignore:Possible target leakage")
@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["10", "9", "100"], ["9", "10", "100"]),
        ([3, -1, 2], [-1, 2, 3]),
        ([1.5, 1, 0.5], [0.5, 1, 1.5]),
        (pd.Categorical(list("bab"), list("cba")), ["b", "a"]),
    ],
)
def test_ordinal_classes_follow_numeric_or_categorical_order(y, classes):
    y = pd.Series(y).repeat(10)
    model = create_model("ordinal", **TINY_PARAMETERS | {"max_iter": 300, "learning_rate_init": 0.03})
    model.fit(np.arange(30.0)[:, np.newaxis] // 10, y)
    assert model.classes_.tolist() == classes
    assert model.predict([[0.0], [1.0], [2.0]]).tolist() == y.tolist()[::10]


def test_ordinal_fit_warns_of_alphabetical_order():
    with pytest.warns(PotentiaWarning, match="'always' < 'never' < 'often' < 'rarely'"):
        create_model("ordinal", **TINY_PARAMETERS).fit(X, pd.Series(TARGETS["ordinal"].tolist(), dtype="category"))


def test_predict_survival_is_near_true_survival():
    model = get_fitted_model("survival")
    times = np.array([0, 0.1, 0.5, 1, 2])
    curves = model.predict_survival(X, times)
    assert np.abs(curves - np.exp(-np.outer(np.exp(LINEAR_PREDICTOR), times))).mean() < 0.04
    assert (np.diff(curves) < 0).all()
    assert_array_equal(model.predict_survival(X), model.predict_survival(X, model.horizon_))


def test_survival_score_is_harrells_concordance():
    model = get_fitted_model("survival")
    time, event = TARGETS["survival"].to_numpy(float).T
    risk = model.predict(X)
    is_comparable = (time[:, None] < time) & (event[:, None] > 0)
    is_concordant = risk[:, None] > risk
    assert model.score(X, TARGETS["survival"]) == pytest.approx(is_concordant[is_comparable].mean())


def test_predict_survival_warns_of_late_times_and_rejects_negative_times():
    model = get_fitted_model("survival")
    with pytest.warns(PotentiaWarning, match="follow-up ended"):
        model.predict_survival(X, [1000])
    with pytest.raises(InputError, match="0 or more"):
        model.predict_survival(X, [-1])


def test_survival_target_representations_give_the_same_model():
    time = TARGETS["survival"]["days"]
    event = TARGETS["survival"]["death"]
    targets_and_positives = [
        (np.column_stack([time, event]), None),
        (list(zip(time, event, strict=True)), None),
        (np.rec.fromarrays([event, time], names="death,days"), None),
        (pd.DataFrame({"days": time, "state": np.where(event, "Dead", "alive ")}), None),
        (pd.DataFrame({"days": time, "status": 1 + event}), 2),
        (pd.DataFrame({"days": time, "censored": ~event}), False),
    ]
    expected = PotentialitySurvival(**TINY_PARAMETERS).fit(X, TARGETS["survival"]).predict(X)
    for y, positive in targets_and_positives:
        assert_array_equal(PotentialitySurvival(positive=positive, **TINY_PARAMETERS).fit(X, y).predict(X), expected)
    with pytest.raises(InputError, match=r"marks censoring or survival.*positive"):
        PotentialitySurvival(**TINY_PARAMETERS).fit(X, targets_and_positives[-1][0])


def replace_row_7(values, value):
    values = np.array(values, float)
    values[7] = value
    return values


@pytest.mark.parametrize(
    ("family", "y", "options", "message"),
    [
        ("poisson", replace_row_7(TARGETS["poisson"], -1), {}, "negative in 1 row, first in row 7"),
        ("gamma", replace_row_7(TARGETS["gamma"], 0), {}, "is 0 in 1 row, first in row 7.*tweedie"),
        ("poisson", TARGETS["poisson"], {"exposure": replace_row_7(YEARS, 0)}, "not positive in 1 row, first in row 7"),
        (
            "poisson",
            TARGETS["poisson"],
            {"exposure": replace_row_7(YEARS, np.nan)},
            "missing or infinite in 1 row, first in row 7",
        ),
        ("auto", TARGETS["gamma"], {"exposure": YEARS}, "applies to counts and amounts"),
        ("binomial", TARGETS["gamma"], {}, "family must be one of"),
        ("ordinal", TARGETS["ordinal"].tolist(), {}, "text, which has no order.*--order"),
        ("survival", EVENT_TIMES, {}, "two columns"),
        ("survival", np.c_[replace_row_7(EVENT_TIMES, -1), EVENT_TIMES < 1], {}, "negative in 1 row, first in row 7"),
        ("survival", np.c_[EVENT_TIMES, replace_row_7(EVENT_TIMES < 1, 2)], {}, "more than two values.*is in row 7"),
        (
            "survival",
            np.c_[EVENT_TIMES, replace_row_7(EVENT_TIMES < 1, np.nan)],
            {},
            "missing in 1 row, first in row 7",
        ),
        ("survival", np.c_[EVENT_TIMES < 1, EVENT_TIMES], {}, "the time comes first"),
        ("survival", np.c_[EVENT_TIMES, 1 + (EVENT_TIMES < 1)], {}, "Name the value that marks an event"),
        ("survival", np.c_[EVENT_TIMES, 0 * EVENT_TIMES], {}, "no events"),
        ("survival", np.c_[0 * EVENT_TIMES, EVENT_TIMES < 1], {}, "0 in every row"),
    ],
)
def test_fit_rejects_invalid_target_or_exposure(family, y, options, message):
    with pytest.raises(InputError, match=message):
        create_model(family, **TINY_PARAMETERS).fit(X, y, **options)


@pytest.mark.parametrize(
    ("horizon", "message"), [(1000, "beyond the follow-up"), (1e-9, "before the first"), (0, "above 0")]
)
def test_fit_rejects_horizon_outside_follow_up(horizon, message):
    with pytest.raises(InputError, match=message):
        PotentialitySurvival(horizon=horizon).fit(X, TARGETS["survival"])


@pytest.mark.parametrize("family", FAMILIES)
def test_loaded_model_matches_original_in_each_family(family, tmp_path):
    model = get_fitted_model(family)
    model.save(tmp_path / "model.npz")
    loaded = potentia.load(tmp_path / "model.npz")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert loaded.fitted_.target == model.fitted_.target
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert model.feature_importances_.argmax() == 0
    assert len(model.prototype()) == 3
    index = predict_index(model, X[:50])
    assert_allclose(loaded.explain(X[:50]).sum(axis=1), index, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rule", [JointInformation(steps=2), Neutralized()], ids=repr)
def test_rule_learns_each_family_with_a_survey_design(family, rule):
    rows = np.arange(len(X))
    design = {"sample_weight": 1 + rows % 3 / 2, "groups": rows // 5, "strata": rows // 500} | get_design_arguments(
        family
    )
    model = create_model(family, **TINY_PARAMETERS | {"potentiality": rule, "max_iter": 30}).fit(
        X, TARGETS[family], **design
    )
    assert np.corrcoef(predict_index(model, X), LINEAR_PREDICTOR)[0, 1] > 0.8


@pytest.mark.parametrize("family", FAMILIES)
def test_validation_sample_has_the_targets_of_the_training_sample(family):
    model = get_fitted_model(family)
    design = get_design_arguments(family)
    sample = prepare_validation_sample(model.fitted_.schema, model.fitted_.target, X, TARGETS[family], **design)
    sample = fit_survival_models(sample, refit_baseline=False)
    assert_allclose(sample.y, model._prepare_sample(X, TARGETS[family], **design).y)


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [("ordinal", ["never", "soon"], "does not know in 1 row"), ("poisson", [0, 0], "an exposure")],
)
def test_validation_sample_rejects_unknown_class_or_missing_exposure(family, y, message):
    state = get_fitted_model(family).fitted_
    with pytest.raises(InputError, match=message):
        prepare_validation_sample(state.schema, state.target, X[:2], y)


class UncensoredSurvival(PotentialitySurvival):
    """scikit-learn's checks give one column of numbers, which this class reads as uncensored event times."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y if y is None else self.to_follow_up(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self.to_follow_up(y))

    @staticmethod
    def to_follow_up(y):
        return np.column_stack([np.abs(np.asarray(y)), np.ones(len(np.asarray(y)))])


def get_expected_failures(estimator):
    reason = "Rows are drawn at random, so a weight equals repeating a row only in distribution."
    failures = dict.fromkeys(
        (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")), reason
    )
    if is_classifier(estimator):
        failures["check_classifiers_classes"] = "Its labels are text."
    return failures


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
@parametrize_with_checks(
    [create_model(family, n_estimators=2, max_iter=10, interpret=False) for family in ("poisson", "gamma", "ordinal")]
    + [UncensoredSurvival(n_estimators=2, max_iter=10, interpret=False)],
    expected_failed_checks=get_expected_failures,
)
def test_family_passes_sklearn_check(estimator, check):
    check(estimator)


def test_survival_supports_clone_and_cross_val_score():
    model = clone(PotentialitySurvival(horizon=0.5, **TINY_PARAMETERS | {"max_iter": 20}))
    assert model.get_params()["horizon"] == 0.5
    assert cross_val_score(model, X, TARGETS["survival"], cv=2).min() > 0.62
