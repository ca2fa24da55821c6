import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from potentia import InputError, PotentialityRegressor, PotentialitySurvival, PotentiaWarning, load

SMALL_MODEL = {"n_estimators": 5, "hidden_layer_sizes": (8,), "max_iter": 30, "random_state": 0}


@pytest.fixture(scope="module")
def dated_rows():
    """X, y and the day number of 800 shuffled rows on 400 days. `y` does not depend on the day."""
    generator = np.random.default_rng(0)
    day = generator.permutation(800) // 2
    X = pd.DataFrame({"x": generator.normal(size=800), "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")})
    return X, X["x"] + generator.normal(size=800) / 2, day


def test_temporal_holdout_detects_late_shift_of_target(dated_rows, tmp_path):
    X, y, day = dated_rows
    with pytest.warns(PotentiaWarning, match="worse on later rows"):
        model = PotentialityRegressor(**SMALL_MODEL).fit(X, y + 3 * (day >= 300))
    assert model.scores().loc["potentia", "loss"] < 1
    # If any holdout row had leaked into the refit, the error would be smaller than the shift of 3.
    np.testing.assert_allclose(model.scores(split="time")["loss"], np.hypot(3, [1.1, 0.5, 0.5]), rtol=0.07)
    holdout = model.fitted_.temporal_holdout
    assert (holdout.column, holdout.training_row_count, holdout.holdout_row_count) == ("day", 600, 200)
    assert "2021-10-26" <= holdout.start <= "2021-10-30"  # Two rows have the first holdout date, so it is rounded.
    model.save(tmp_path / "model.npz")
    assert_frame_equal(load(tmp_path / "model.npz").scores(split="time"), model.scores(split="time"))


def test_temporal_holdout_of_stationary_target_scores_alike_and_keeps_predictions(dated_rows):
    X, y, day = dated_rows
    model = PotentialityRegressor(**SMALL_MODEL).fit(X[["x"]], y, time=day)
    assert not model.fitted_.temporal_holdout.is_worse
    assert model.scores(split="time").columns.equals(model.scores().columns)
    assert model.scores(split="time").loc["potentia", "loss"] == pytest.approx(0.5, rel=0.15)

    undated_model = PotentialityRegressor(**SMALL_MODEL).fit(X[["x"]], y)
    np.testing.assert_array_equal(undated_model.predict(X), model.predict(X))
    with pytest.raises(InputError, match="needs a date"):
        undated_model.scores(split="time")


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_temporal_holdout_handles_missing_dates_and_late_levels(dated_rows):
    X, y, day = dated_rows
    X = X.assign(day=X["day"].mask(X.index < 40), shop=np.where(day > 350, "new", np.where(day % 2, "a", "b")))
    outcome = pd.DataFrame({"time": np.exp(-y), "event": day % 3 > 0})
    model = PotentialitySurvival(**SMALL_MODEL).fit(X, outcome)
    holdout = model.fitted_.temporal_holdout
    assert holdout.training_row_count + holdout.holdout_row_count == 760
    assert model.scores(split="time").loc["potentia", "concordance"] > 0.75


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
@pytest.mark.parametrize("case", ["constant time", "single earlier cluster", "constant earlier target"])
def test_fit_skips_temporal_holdout_if_rows_cannot_be_split(case, dated_rows):
    X, y, day = dated_rows
    groups = None
    if case == "constant time":
        day = np.zeros_like(day)
    elif case == "single earlier cluster":
        groups = np.maximum(day, 350)
    else:
        y = y.where(day > 350, 0)
    model = PotentialityRegressor(**SMALL_MODEL).fit(X[["x"]], y, groups=groups, time=day)
    assert model.fitted_.temporal_holdout is None
