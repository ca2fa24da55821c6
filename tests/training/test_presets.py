import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from potentia import PRESETS, InputError, Neutralized, PotentialityClassifier, load
from potentia.training.presets import get_rule

X = np.random.default_rng(0).normal(size=(120, 3))
Y = X[:, 0] + X[:, 1] > 0
OVERRIDES = {"n_estimators": 2, "max_iter": 3, "interpret": "networks", "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


@pytest.mark.parametrize("name", ["joint", "neutralized", "plain"])
def test_preset_name_fits_the_same_model_as_the_preset(name):
    actual = PotentialityClassifier(name, **OVERRIDES).fit(X, Y)
    expected = PotentialityClassifier(**PRESETS[name] | OVERRIDES).fit(X, Y)
    assert_array_equal(actual.predict_proba(X), expected.predict_proba(X))
    assert actual.fitted_.run.rule == expected.fitted_.run.rule
    assert actual.fitted_.run.rule_settings == expected.fitted_.run.rule_settings
    assert actual.history().equals(expected.history())


def test_explicit_parameters_override_the_preset():
    run = PotentialityClassifier("joint", hidden_layer_sizes=np.array([4, 3]), **OVERRIDES).fit(X, Y).fitted_.run
    assert (run.hidden_layer_sizes, run.members) == ((4, 3), 2)
    assert (run.rule, run.activations, run.validation_fractions) == ("JointInformation", ("tanh",), (0.3, 0.3))


def test_preset_name_survives_fit_clone_and_load(tmp_path):
    model = PotentialityClassifier("neutralized", **OVERRIDES)
    expected = model.get_params()
    model.fit(X, Y).save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert model.get_params() == clone(model).get_params() == loaded.get_params() == expected
    assert_array_equal(clone(loaded).fit(X, Y).predict_proba(X), model.predict_proba(X))


def test_unknown_preset_name_raises_with_the_valid_names():
    with pytest.raises(InputError, match=r'"joint", "neutralized".*neutralised'):
        PotentialityClassifier("neutralised").fit(X, Y)


def test_get_rule_resolves_names():
    rule = Neutralized()
    assert get_rule(rule) is rule
    assert get_rule("neutralized").gamma_diachronic == 0.01
    assert [get_rule(value) for value in ("auto", "plain", None, "UserRule()")] == [None] * 4
