"""The splits of the data, and the tuning of the weight decay control."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from potentia import InputError, JointInformation
from potentia.studies import joint_table, protocol


def make_table(row_count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    return X, pd.Series(rng.random(row_count) < 0.4)


def test_split_user_table_uses_the_papers_proportions():
    first, second = protocol.split_user_table(*make_table(670), range(2), max_rows=1340).splits
    assert (len(first.X), len(first.X_test)) == (500, 170)
    assert sorted([*first.X.index, *first.X_test.index]) == list(range(670))
    assert not first.X.index.equals(second.X.index)


def test_split_user_table_subsamples_a_large_table_with_a_note():
    X, y = make_table(5000)
    data = protocol.split_user_table(X, y, range(1), max_rows=1340)
    (split,) = data.splits
    assert (len(split.X), len(split.X_test)) == (1000, 340)
    assert_array_equal(split.y_test, y[split.X_test.index])
    assert data.notes == ("Each seed draws 1,340 of the table's 5,000 rows at random.",)


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_split_user_table_keeps_duplicate_rows_together():
    X, y = (pd.concat([part] * 3, ignore_index=True) for part in make_table(100))
    (split,) = protocol.split_user_table(X, y, range(1), max_rows=1340).splits
    assert len(split.X) + len(split.X_test) == 300
    assert not split.X_test["a"].isin(split.X["a"]).any()


@pytest.mark.parametrize(
    ("values", "expected_event", "expected_count"),
    [
        (["no", "yes"] * 50, "t = yes", 50),
        (["a", "b", "b", "c"] * 25, "t = b", 50),
        (np.arange(100.0), "t > 49.5 (the median)", 50),
        (np.minimum(np.arange(100), 30), "t = 30 (the median)", 70),
    ],
)
def test_split_user_table_binarizes_the_target(values, expected_event, expected_count):
    X, _ = make_table(100)
    data = protocol.split_user_table(X, pd.Series(values, name="t"), range(1), max_rows=1340)
    assert data.event == expected_event
    assert data.splits[0].y.sum() + data.splits[0].y_test.sum() == expected_count


def test_split_user_table_rejects_a_rare_class():
    X, _ = make_table(300)
    with pytest.raises(InputError, match="minority class"):
        protocol.split_user_table(X, np.arange(300) < 8, range(1), max_rows=1340)


def test_split_user_table_rejects_a_misaligned_target():
    X, y = make_table(300)
    with pytest.raises(InputError, match="index"):
        protocol.split_user_table(X, y[::-1], range(1), max_rows=1340)


def test_subsample_modelling_rows_keeps_the_test_rows():
    (split,) = protocol.generate_standin_data(joint_table, range(1)).splits
    subsample = split.subsample_modelling_rows(500)
    assert len(set(subsample.X.index) & set(split.X.index)) == 500
    assert_array_equal(subsample.y, joint_table(0)[1][subsample.X.index])
    assert subsample.X_test is split.X_test


def test_tune_weight_decay_minimizes_the_validation_loss_without_test_rows():
    X, y = joint_table()
    split = protocol.Split(seed=0, X=X, y=y.to_numpy() == 1, X_test=None, y_test=None)
    estimator = protocol.build_estimator("joint", JointInformation(steps=1)).set_params(n_estimators=2)
    losses = {}
    for candidate in (0.01, 3.0, 100.0):
        model = protocol.fit_model(estimator, split, weight_decay=candidate)
        losses[candidate] = model.history()["validation_loss"].mean()
    assert protocol.tune_weight_decay(estimator, split, list(losses)).weight_decay == min(losses, key=losses.get) == 3
