"""Each formula against a case worked by hand."""

from math import log

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from potentia import measures
from potentia.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

# The mean is 1, so the distances from it are 0, -2, -1 and 3.
W = [[1, -1], [0, 4]]
ENTROPY_OF_W = -(4 * log(4 / 14) + log(1 / 14) + 9 * log(9 / 14)) / 14
# In each, two connections fire with probability one half.
TOP = [[1, -1], [0, 0]]
BOTTOM = [[0, 0], [-3, 3]]

MATRIX_MEASURES = [
    measures.joint_potentiality,
    lambda w: measures.pseudo_potentiality(w, np.float64(0.3)),
    measures.firing_probability,
    measures.member_information,
    measures.relative_potentiality,
    measures.synchronic_potentiality,
    measures.entropy,
    lambda w: measures.adjusted_weights(w, w[..., 0, :]),
]
PROTOTYPE_MEASURES = [measures.individual_ratios, measures.ratio_potentiality, measures.divergence]


def test_joint_potentiality_matches_hand_calculation():
    assert_allclose(measures.joint_potentiality(W), [[0, 4], [1, 9]])


@pytest.mark.parametrize(
    ("r", "expected"), [(0, [[1, 1], [1, 1]]), (0.5, [[0, 2 / 3], [1 / 3, 1]]), (1, [[0, 4 / 9], [1 / 9, 1]])]
)
def test_pseudo_potentiality_matches_hand_calculation(r, expected):
    assert_allclose(measures.pseudo_potentiality(W, r), expected)


def test_pseudo_potentiality_preserves_equal_weights():
    assert_allclose(measures.pseudo_potentiality(np.full((2, 3), 7), 1), 1)


def test_firing_probability_matches_hand_calculation():
    assert_allclose(measures.firing_probability(W), np.array([[0, 4], [1, 9]]) / 14)
    assert_allclose(measures.firing_probability(W, 0.5), np.array([[0, 2], [1, 3]]) / 6)


def test_joint_information_measures_differences_between_members():
    assert measures.joint_information([TOP, BOTTOM]) == pytest.approx(log(2))
    assert measures.joint_information([TOP, BOTTOM], normalize=True) == pytest.approx(0.5)
    assert measures.joint_information([W, W]) == pytest.approx(0)


def test_joint_information_with_r_uses_pseudo_potentiality():
    mean = [1 / 4, 5 / 12, 1 / 12, 1 / 4]
    expected = stats.entropy(mean) - (stats.entropy([2, 1, 3]) + log(2)) / 2
    assert measures.joint_information([W, TOP], r=0.5) == pytest.approx(expected)
    assert measures.joint_information([W, TOP], r=0) == pytest.approx(0)


def test_joint_information_with_uniform_assumes_uniform_mean():
    assert measures.joint_information([W, TOP], uniform=True) == pytest.approx(log(4) - (ENTROPY_OF_W + log(2)) / 2)
    assert measures.member_information(W) == pytest.approx(1 - ENTROPY_OF_W / log(4))


def test_pseudo_information_rises_with_r():
    ws = np.random.default_rng(0).normal(size=(10, 19, 10))
    information = [measures.joint_information(ws, r, uniform=True) for r in np.linspace(0, 3, 13)]
    assert np.all(np.diff(information) > 0)


def test_adjusted_weights_follow_the_summed_potentiality():
    # The second neuron has the largest weight, but the first has the larger sum: 27 against 17.
    w = [[3, -4], [3, 1], [-3, 0]]
    assert_allclose(measures.adjusted_weights(w, [-0.2, 5]), [-3, -3, 3])
    assert_allclose(measures.adjusted_weights(w, [[0.2], [-5]]), [3, 3, -3])


def test_collective_weights_matches_hand_calculation():
    # W gives -(-1, 4) from its second neuron, and the other member (6, 0) from its first.
    assert_allclose(measures.collective_weights([W, [[6, 1], [0, 1]]], [[1, -2], [3, -1]]), [3.5, -2])


def test_synchronic_potentiality_matches_hand_calculation():
    assert_allclose(measures.relative_potentiality(W), [[0.25, 0.25], [0, 1]])
    assert measures.synchronic_potentiality(W) == pytest.approx(1.5)
    assert measures.synchronic_potentiality([2, -4]) == pytest.approx(1.5)


def test_entropy_matches_hand_calculation():
    assert measures.entropy(W) == pytest.approx(log(6) / 3 + 2 / 3 * log(1.5))


def test_diachronic_potentiality_matches_hand_calculation():
    assert measures.diachronic_potentiality(25, 100, 0.5, 0.02) == pytest.approx(0.01)
    assert_allclose(measures.diachronic_potentiality([1, 2, 4], 4, 2, 16), [1, 4, 16])
    assert_allclose(measures.diachronic_potentiality([1, 2, 4], 4, 0, 3), 3)


def test_compress_matches_hand_calculation():
    assert_allclose(measures.compress([W, [[2, 0], [1, 1]], [[1], [3]]]), [[-2], [16]])


def test_ratio_potentiality_matches_hand_calculation():
    # g = (1, 1/2, 1/4) and z = (1/2, 1, 1/2).
    assert_allclose(measures.individual_ratios([4, -2, 1], [0.1, 0.2, -0.1]), [2, 0.5, 0.5])
    assert measures.ratio_potentiality([4, -2, 1], [0.1, 0.2, -0.1]) == pytest.approx(0.5)


def test_ratio_potentiality_ignores_input_that_is_zero_in_both_prototypes():
    assert measures.ratio_potentiality([4, 0, 1], [0.8, 0, 0.2]) == pytest.approx(1)
    assert measures.divergence([4, 0, 1], [0.8, 0, 0.2]) == pytest.approx(0)


def test_divergence_matches_hand_calculation():
    # p = (1/2, 1/2) and q = (3/4, 1/4).
    assert measures.divergence([3, -1], [0.4, 0.4]) == pytest.approx(log(4 / 3) / 2)


@pytest.mark.parametrize("measure", PROTOTYPE_MEASURES)
def test_measures_accept_single_column_as_one_prototype(measure):
    expected = measure([3, -1], [0.4, 0.2])
    assert_allclose(measure([[3], [-1]], [0.4, 0.2]), expected, strict=True)
    assert_allclose(measure([[3], [-1]], [[0.4], [0.2]]), expected, strict=True)


@pytest.mark.parametrize("measure", MATRIX_MEASURES)
def test_measures_broadcast_over_stacked_matrices(measure):
    stack = np.random.default_rng(0).normal(size=(2, 3, 5, 4)).astype(np.float32)
    result = measure(stack)
    assert result.dtype == np.float32
    assert_allclose(result, [[measure(w) for w in row] for row in stack], rtol=1e-5)


@pytest.mark.parametrize("measure", PROTOTYPE_MEASURES)
def test_measures_broadcast_over_stacked_prototypes(measure):
    supposed, *stack = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)
    result = measure(stack, supposed)
    assert result.dtype == np.float32
    assert_allclose(result, [measure(estimated, supposed) for estimated in stack], rtol=1e-5)


@pytest.mark.parametrize("value", [0, 1e-44, 1e-25, 14.62])
@pytest.mark.parametrize("shape", [(1, 1), (3, 4)])
def test_constant_weights_give_finite_results(value, shape):
    w = np.full(shape, value, dtype=np.float32)
    other = np.arange(shape[1])
    results = [measure(w) for measure in MATRIX_MEASURES]
    results += [measure(*pair) for measure in PROTOTYPE_MEASURES for pair in [(w[0], other), (other, w[0])]]
    assert all(np.isfinite(result).all() for result in results)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measures.pseudo_potentiality(W, -1), "0 or more"),
        (lambda: measures.joint_information(W), "list of matrices"),
        (lambda: measures.adjusted_weights(W, W), "one output weight per hidden neuron"),
        (lambda: measures.divergence([1, 2, 3], [1, 2]), "one weight per input"),
    ],
)
def test_measures_name_the_invalid_argument(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_stack_of_one_input_prototypes_keeps_its_output_axis():
    assert measures.ratio_potentiality(np.ones((4, 1, 1)), np.ones((1, 1))).shape == (4, 1)


def test_ratio_potentiality_of_multiclass_prototype_by_hand():
    estimated = measures.compress([[[4, 4], [-2, -2], [1, 1]], np.eye(2)])
    supposed = [[0.8, 0.1], [0.4, 0.2], [0.2, -0.1]]
    assert_allclose(measures.individual_ratios(estimated, supposed), [[1, 2], [1, 0.5], [1, 0.5]])
    assert_allclose(measures.ratio_potentiality(estimated, supposed), [1, 0.5])


@pytest.mark.parametrize("measure", PROTOTYPE_MEASURES)
@pytest.mark.parametrize("shape", [(5, 3), (3, 3), (1, 3)])
def test_multiclass_prototype_gives_the_result_of_each_output(measure, shape):
    supposed, *members = np.random.default_rng(0).normal(size=(3, *shape))
    expected = [np.transpose([measure(*pair) for pair in zip(member.T, supposed.T, strict=True)]) for member in members]
    assert_allclose(measure(members, supposed), expected, strict=True)
    assert_allclose(measure(members[0], supposed, axis=0), expected[0], strict=True)
    assert_allclose(measure(members[0].T, supposed.T, axis=-1), expected[0].T, strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: measures.ratio_potentiality(np.ones((5, 3)), np.ones((3, 5))), "one weight per input"),
        (lambda: measures.ratio_potentiality(np.ones((5, 3)), np.ones(5)), "one weight per input"),
        (lambda: measures.ratio_potentiality(np.ones((5, 3)), np.ones((5, 1))), "same outputs"),
        (lambda: measures.ratio_potentiality(W, W, axis=2), "axis=2"),
        (lambda: measures.diachronic_potentiality(1, 0, 1, 1), "t_max"),
        (lambda: measures.collective_weights(W, [1, 1]), "list of matrices"),
        (lambda: measures.compress([]), "empty"),
        (lambda: measures.compress([W, [[1, 2]]]), r"\(2, 2\), \(1, 2\)"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(InputError, match=message):
        call()
