"""Arguments that would give a wrong estimate are read correctly or rejected."""

import struct
from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GroupKFold,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline

from potentia import (
    InputError,
    PotentialityClassifier,
    PotentialityRegressor,
    PotentialitySurvival,
    PotentiaWarning,
    read_table,
)

TINY_PARAMETERS = {"potentiality": None, "n_estimators": 2, "max_iter": 3, "random_state": 0, "interpret": False}
SAS_ZERO = 16.0**-65
ROW_COUNT = 240
IS_EVENT = np.arange(ROW_COUNT) % 3 > 0
DAYS = np.random.default_rng(0).exponential(100, ROW_COUNT)
COUNTS = pd.Series(np.random.default_rng(1).poisson(2, ROW_COUNT), name="visits")
EXPOSURE = pd.Series(np.random.default_rng(2).uniform(1, 3, ROW_COUNT), name="years")


def make_follow_up(name, event, censored):
    return pd.DataFrame({"days": DAYS, name: np.where(IS_EVENT, event, censored)})


@pytest.mark.parametrize("values", [(0, 1), ("no", "yes"), (False, True)])
@pytest.mark.parametrize(
    "name",
    [
        "CNSR",
        "OS_CNSR",
        "alive",
        "isAlive",
        "censored",
        "cens",
        "Survived",
        "living",
        "event_free",
        "no_event",
        "NOEVENT",
        "lostfu",
    ],
)
def test_survival_fit_requires_positive_if_status_name_means_censoring(X, name, values):
    y = make_follow_up(name, *values)
    with pytest.raises(InputError, match=rf"'{name}'.*--positive"):
        PotentialitySurvival(**TINY_PARAMETERS).fit(X, y)
    assert PotentialitySurvival(positive=values[0], **TINY_PARAMETERS).fit(X, y).fitted_.run.events == IS_EVENT.sum()


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("alive", "dead", "alive"),
        ("CNSR", "Event", "Censored"),
        *((name, 1, 0) for name in ("status", "liver_failure", "delivered", "license_revoked", "census_exit")),
    ],
)
def test_survival_fit_accepts_unambiguous_status_without_positive(X, name, event, censored):
    model = PotentialitySurvival(**TINY_PARAMETERS).fit(X, make_follow_up(name, event, censored))
    assert model.fitted_.run.events == IS_EVENT.sum()


@pytest.mark.parametrize("method", ["score", "validate"])
def test_new_status_column_with_the_opposite_name_is_rejected(X, method):
    model = PotentialitySurvival(**TINY_PARAMETERS).fit(X, make_follow_up("died", 1, 0))
    with pytest.raises(InputError, match=r"'CNSR' says the opposite of 'died'"):
        getattr(model, method)(X, make_follow_up("CNSR", 0, 1))


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups", "strata", "frequency", "exposure", "time"])
def test_fit_rejects_a_permuted_index(X, argument):
    arguments = {"y": COUNTS} | {argument: (COUNTS + 1).sort_values()}
    with pytest.raises(InputError, match=f"index of {argument} .* index of X in a different order"):
        PotentialityRegressor(family="poisson", **TINY_PARAMETERS).fit(X, **arguments)


def test_fit_compares_indexes_when_x_is_an_array(X, y):
    with pytest.raises(InputError, match=r"index of sample_weight .* index of y"):
        PotentialityRegressor(**TINY_PARAMETERS).fit(X[["age"]].to_numpy(), y, EXPOSURE.sort_values())


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"id{row}" for row in range(ROW_COUNT)]),
        pd.Index(np.arange(ROW_COUNT) // 2),
        pd.date_range("2020", periods=ROW_COUNT),
        pd.MultiIndex.from_product([range(ROW_COUNT // 2), ["a", "b"]]),
    ],
    ids=["text", "duplicates", "dates", "levels"],
)
def test_fit_rejects_a_permuted_index_of_any_type(X, y, index):
    with pytest.raises(InputError, match="different order"):
        PotentialityRegressor(**TINY_PARAMETERS).fit(X.set_axis(index).sort_values("age"), y.set_axis(index))


@pytest.mark.parametrize("method", ["score", "validate", "analyze", "held_out_rows"])
@pytest.mark.parametrize("task", ["regression", "classification", "survival"])
def test_fitted_model_rejects_a_permuted_index(fit_model, X, y, task, method):
    target = {"regression": y, "classification": y > 0, "survival": make_follow_up("died", 1, 0)}[task]
    model = fit_model(X, target, **TINY_PARAMETERS)
    with pytest.raises(InputError, match="different order"):
        getattr(model, method)(X.sort_values("age"), target)


def test_predict_rejects_a_permuted_exposure(X):
    model = PotentialityRegressor(family="poisson", **TINY_PARAMETERS).fit(X, COUNTS, exposure=EXPOSURE)
    with pytest.raises(InputError, match="index of exposure"):
        model.predict(X.sort_values("age"), exposure=EXPOSURE)


def test_fit_pairs_by_position_when_indexes_do_not_conflict(X, y):
    X, _, y, _ = train_test_split(X, y, random_state=0)
    expected = PotentialityRegressor(**TINY_PARAMETERS).fit(X, y.to_numpy()).predict(X)
    for target in (y, y.reset_index(drop=True), y.set_axis(y.index.astype("Int64"))):
        assert_array_equal(PotentialityRegressor(**TINY_PARAMETERS).fit(X, target).predict(X), expected)


def test_sklearn_tools_that_shuffle_rows_accept_pandas_arguments(X, y):
    model = PotentialityRegressor(**TINY_PARAMETERS | {"max_iter": 60})
    groups = np.arange(ROW_COUNT) // 40
    score, null_scores, _ = permutation_test_score(model, X, y, groups=groups, cv=GroupKFold(2), n_permutations=2)
    assert score > null_scores.max()
    importance = permutation_importance(model.fit(X, y), X, y, n_repeats=1, max_samples=0.5, random_state=0)
    assert importance.importances_mean.argmax() == 0


def test_score_requires_exposure_exactly_if_the_fit_had_one(X):
    model = PotentialityRegressor(family="poisson", **TINY_PARAMETERS)
    with pytest.raises(InputError, match=r"`exposure`.* is required.*'years'.*enable_metadata_routing"):
        cross_val_score(model, X, COUNTS, params={"exposure": EXPOSURE}, cv=2, error_score="raise")
    with pytest.raises(InputError, match="fitted with no exposure"):
        model.fit(X, COUNTS).score(X, COUNTS, exposure=EXPOSURE)


def test_held_out_rows_rejects_other_rows_and_arguments(X, y):
    groups = np.arange(ROW_COUNT) // 4
    model = PotentialityRegressor(**TINY_PARAMETERS).fit(X, y, groups=groups)
    for arguments in ((X, y), (X[::-1], y[::-1], None, groups), (X, y + 1, None, groups)):
        with pytest.raises(InputError, match="not the rows"):
            model.held_out_rows(*arguments)


def test_held_out_rows_without_a_fingerprint_compares_the_row_count(X, y):
    model = PotentialityRegressor(**TINY_PARAMETERS).fit(X, y)
    expected = model.held_out_rows(X, y)
    model.fitted_ = replace(model.fitted_, run=replace(model.fitted_.run, fingerprint=""))
    assert_array_equal(model.held_out_rows(X, y), expected)
    with pytest.raises(InputError, match="not the rows"):
        model.held_out_rows(X[:100], y[:100])


def test_cross_val_predict_rejects_encoded_ordinal_labels(X, y):
    grades = pd.qcut(y, 3, labels=["low", "medium", "high"])
    model = PotentialityClassifier(family="ordinal", **TINY_PARAMETERS)
    for estimator in (model, make_pipeline(model)):
        with pytest.raises(InputError, match=r"alphabetically.*y\.cat\.codes"):
            cross_val_predict(estimator, X, grades, cv=2, method="predict_proba")
    assert cross_val_predict(model, X, grades.cat.codes, cv=2, method="predict_proba").shape == (ROW_COUNT, 3)
    assert set(cross_val_predict(model, X, grades, cv=2)) <= set(grades)


@pytest.mark.parametrize("scale", ["response", "link"])
def test_excluded_column_has_nan_effects(fit_model, X, y, scale):
    effects = fit_model(X.assign(constant=1.0, empty=np.nan), y > 0).effects(scale=scale).set_index("input")
    estimates = effects.drop(columns="shift").select_dtypes("number")
    assert estimates.loc[["constant", "empty"]].isna().all(axis=None)
    assert estimates.loc["age"].notna().all()


@pytest.mark.parametrize("argument", ["sample_weight", "frequency"])
@pytest.mark.parametrize("near_zero", [SAS_ZERO, 5e-79, 1e-30])
def test_fit_treats_weights_near_zero_as_zero(X, y, argument, near_zero):
    zero_weight_model = PotentialityRegressor(**TINY_PARAMETERS).fit(X, y, **{argument: np.where(IS_EVENT, 2, 0)})
    model = PotentialityRegressor(**TINY_PARAMETERS).fit(X, y, **{argument: np.where(IS_EVENT, 2, near_zero)})
    assert_array_equal(model.predict(X), zero_weight_model.predict(X))


@pytest.mark.parametrize("near_zero", [SAS_ZERO, 1e-30])
def test_exposure_near_zero_is_rejected_as_zero(X, near_zero):
    with pytest.raises(InputError, match="not positive in 80 rows"):
        PotentialityRegressor(family="poisson").fit(X, COUNTS, exposure=np.where(IS_EVENT, 1, near_zero))


@pytest.mark.parametrize(("large_weight", "message"), [(1e5, "over 99% of the total weight"), (1e40, "negligible")])
def test_weights_dominated_by_two_rows_are_rejected(X, y, large_weight, message):
    with pytest.raises(InputError, match=message):
        PotentialityRegressor().fit(X, y, np.where(np.arange(ROW_COUNT) < 2, large_weight, 1))


def test_sas_zeros_in_inputs_and_targets_are_zeros(fit_model, X):
    indicator = np.where(IS_EVENT, 1, SAS_ZERO)
    assert PotentialityClassifier(**TINY_PARAMETERS).fit(X, indicator).classes_.tolist() == [0, 1]
    assert fit_model(X, make_follow_up("died", 1, SAS_ZERO), **TINY_PARAMETERS).fitted_.run.events == IS_EVENT.sum()
    assert fit_model(X.assign(treated=indicator), DAYS, **TINY_PARAMETERS).fitted_.schema.columns[-1].levels == (
        "0",
        "1",
    )


@pytest.mark.filterwarnings("ignore:.*read_table returns it")
def test_fit_rejects_or_warns_of_an_unused_spss_weight_variable(X, y, tmp_path):
    path = tmp_path / "weighted.sav"
    pyreadstat.write_sav(pd.DataFrame({"w": EXPOSURE, "age": X["age"], "y": y}), path)
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, 76, 1)  # The header's weight index.
    path.write_bytes(content)
    table = read_table(path)
    model = PotentialityRegressor(**TINY_PARAMETERS)
    with pytest.raises(InputError, match=r"'w' as its weight variable.*--weights"):
        model.fit(table[["w", "age"]], table["y"])
    with pytest.warns(PotentiaWarning, match="unweighted"):
        model.fit(table[["age"]], table["y"])
    assert model.fit(table[["age"]], table["y"], table["w"]).fitted_.run.weighted


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda table: table, "line 7 of the file"),
        (lambda table: table[::-1], "line 7 of the file"),
        (lambda table: table[::-1].reset_index(drop=True), r"row 234 \(counting from 0\)"),
        (lambda table: table[2:].reset_index(drop=True), r"row 3 \(counting from 0\)"),
        (lambda table: table[2:], r"row 3 \(counting from 0; index 5\)"),
    ],
)
def test_messages_name_a_file_line_only_while_the_index_identifies_it(X, y, tmp_path, transform, expected):
    X.assign(y=y.mask(y.index == 5)).to_csv(tmp_path / "table.csv", index=False)
    table = transform(read_table(tmp_path / "table.csv"))
    with pytest.raises(InputError, match=f"first in {expected}"):
        PotentialityRegressor(**TINY_PARAMETERS).fit(table.drop(columns="y"), table["y"])
