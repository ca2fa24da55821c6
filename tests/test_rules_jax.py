"""The rules on JAX arrays. NumPy's results, which test_rules.py checks by hand, are the reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia import InputError, JointInformation, Neutralized, Rule

jax = pytest.importorskip("jax")
jnp = jax.numpy

RULES = [JointInformation(), Neutralized(0.5, 0.3, 0.9, cycles=3), Neutralized(gamma_diachronic=0.3, per="input")]


class InPlacePruning(Rule):
    def apply(self, layers, step, steps):
        layers[0][layers[0] < 0] = 0


@pytest.fixture
def weights():
    generator = np.random.default_rng(0)
    return [generator.normal(size=shape).astype(np.float32) for shape in ((6, 4), (4, 1))]


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_transform_weights_matches_numpy_with_and_without_jit(rule, weights):
    arrays = list(map(jnp.asarray, weights))
    transforms = [
        lambda step: rule.transform_weights(arrays, jnp.asarray(step), 10),
        jax.jit(lambda step: rule.transform_weights(arrays, step, 10)),
        lambda step: jax.jit(rule.transform_weights)(arrays, step, 10),
    ]
    for step in 1, 7, 10:
        for transform in transforms:
            for actual, expected in zip(transform(step), rule.transform_weights(weights, step, 10), strict=True):
                assert isinstance(actual, jax.Array)
                assert_allclose(actual, expected, rtol=1e-4, atol=1e-7, strict=True)


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_traced_step_out_of_range_leaves_weights_unchanged(rule, weights):
    transform = jax.jit(lambda arrays, step: rule.transform_weights(arrays, step, 10))
    for step in -1, 0, 11:
        for actual, expected in zip(transform(weights, step), weights, strict=True):
            assert_array_equal(actual, expected)


def test_concrete_step_out_of_range_raises(weights):
    with pytest.raises(InputError, match="step must be"):
        Neutralized().transform_weights(weights, jnp.asarray(0), 10)


def test_transform_weights_preserves_bfloat16_in_a_compiled_loop():
    rule = Neutralized(beta=0, gamma_diachronic=1)
    initial = [jnp.asarray([[4, -2]], jnp.bfloat16)]
    [actual] = jax.lax.fori_loop(1, 3, lambda step, arrays: rule.transform_weights(arrays, step, 2), initial)
    assert actual.dtype == jnp.bfloat16
    assert actual.tolist() == [[4, -0.25]]


def test_apply_rejects_jax_arrays(weights):
    with pytest.raises(InputError, match="transform_weights"):
        Neutralized().apply(list(map(jnp.asarray, weights)), 1, 10)


def test_in_place_rule_works_outside_jit_only(weights):
    rule = InPlacePruning()
    actual, _ = rule.transform_weights(list(map(jnp.asarray, weights)), 1, 10)
    assert isinstance(actual, jax.Array)
    assert_array_equal(actual, np.maximum(weights[0], 0))
    with pytest.raises(InputError, match="define transform_weights"):
        jax.jit(rule.transform_weights)(weights, 1, 10)
