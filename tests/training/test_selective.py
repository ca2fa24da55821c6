import numpy as np
import pytest
from numpy.testing import assert_allclose

from potentia import measures
from potentia.training.selective import Selective


def test_selective_equals_neutralized_potentiality_of_feature_norms():
    layer = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    exponent = measures.diachronic_potentiality(4, 10, 1.2, 0.7 * (1 - 4 / 10))
    expected = layer * measures.relative_potentiality(np.linalg.norm(layer, axis=1, keepdims=True)) ** exponent
    Selective(np.array([0, 2, 6]), 0.7, 0, 0).apply([layer], 4, 10)
    assert_allclose(layer, expected, rtol=1e-5)


@pytest.mark.parametrize("strengths", [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_selective_shrinks_weaker_inputs_more_and_leaves_strongest_unchanged(strengths):
    original = np.array([[30, 40], [3, 4], [0.6, -0.8], [0.3, 0.4]], np.float32)
    first_layer = original.copy()
    second_layer = np.ones((2, 1), np.float32)
    Selective(np.arange(5), *strengths).apply([first_layer, second_layer], 5, 10)
    factors = first_layer / original
    assert_allclose(factors[:, 0], factors[:, 1], rtol=1e-6)
    assert factors[0, 0] == 1 >= factors[1, 0] > factors[2, 0] > factors[3, 0] > 0
    assert (second_layer == 1).all()
