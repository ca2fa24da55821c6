"""Missingness that follows from the outcome is told apart from other kinds."""

import numpy as np
import pytest
from imputation.helpers import delete_values, make_confounded_table, make_sample
from scipy.special import expit

from potentia.imputation import list_outcome_dependent_columns


@pytest.mark.parametrize(
    ("mechanism", "expected"),
    [("random", []), ("input", []), ("outcome", [1]), ("outcome step", [1]), ("effect", []), ("confounded effect", [])],
)
def test_only_missingness_through_the_outcome_is_listed(mechanism, expected):
    rng = np.random.default_rng(0)
    X = make_confounded_table(3000, rng).assign(w=rng.normal(size=3000))
    y = X.z + X.w + rng.normal(size=3000)
    probabilities = {
        "input": expit(X.w - 1),
        "confounded effect": expit(X.w - 1),
        "outcome": expit(y - 1.5),
        "outcome step": np.where(y > 0.3, 0.4, 0.1),
    }
    incomplete = delete_values(X, ["z"], probabilities.get(mechanism, 0.3), rng)
    if "effect" in mechanism:
        y -= 2 * incomplete.z.isna()
    assert list_outcome_dependent_columns(make_sample(incomplete, y)) == expected
