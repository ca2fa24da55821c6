import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from potentia.data.fingerprint import compute_fingerprint
from potentia.data.sample import prepare_sample


def fingerprint_table(X, y, **design):
    return compute_fingerprint(prepare_sample(X, y, classify=False, **design))


def test_fingerprint_is_unchanged_by_csv_round_trip(dataset):
    X, y = dataset
    reloaded = pd.read_csv(io.StringIO(X.assign(risk=y).to_csv(index=False)))
    assert fingerprint_table(reloaded.drop(columns="risk"), reloaded["risk"]) == fingerprint_table(X, y)


@pytest.mark.parametrize(
    "fingerprint_modified_data",
    [
        lambda X, y: fingerprint_table(X[::-1], y[::-1]),
        lambda X, y: fingerprint_table(X.assign(smokes=X["smokes"] ^ (X.index == 7)), y),
        lambda X, y: fingerprint_table(X, y + (y.index == 7) / 1000),
        lambda X, y: fingerprint_table(X, y, sample_weight=1 + X["smokes"]),
        lambda X, y: fingerprint_table(X, y, groups=np.arange(len(y)) // 2),
    ],
)
def test_fingerprint_changes_with_rows_or_design(fingerprint_modified_data, dataset):
    assert fingerprint_modified_data(*dataset) != fingerprint_table(*dataset)


def test_survival_fingerprint_depends_only_on_raw_targets(dataset):
    X, y = dataset
    follow_up = np.column_stack([np.exp(y / y.std()), y.index % 3 > 0])
    sample = prepare_sample(X, follow_up, classify=False, family="survival")
    assert compute_fingerprint(replace(sample, y=sample.y * 1.001)) == compute_fingerprint(sample)
    times, events = sample.raw_targets
    assert compute_fingerprint(replace(sample, raw_targets=(times, 1 - events))) != compute_fingerprint(sample)
