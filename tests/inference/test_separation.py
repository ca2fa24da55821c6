"""Power and type 1 error rate when the classes are nearly separable."""

import numpy as np
import pytest

from potentia import PotentialityClassifier

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


def test_nearly_separating_inputs_are_significant_and_null_inputs_are_not():
    generator = np.random.default_rng(0)
    null_p_values = []
    for seed in range(12):
        X = generator.normal(size=(200, 6)) + 0.7 * generator.normal(size=(200, 1))
        y = 12 * (X[:, 0] - X[:, 1]) > generator.logistic(size=200)
        inputs = PotentialityClassifier(n_estimators=5, random_state=seed).fit(X, y).inputs()
        assert inputs.loc[["x0", "x1"], "pattern"].tolist() == ["raises", "lowers"]
        null_p_values.extend(inputs["p_value"].drop(["x0", "x1"]))
    assert np.mean(np.array(null_p_values) <= 0.05) <= 0.1
