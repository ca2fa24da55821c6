import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia import InputError, JointInformation, Neutralized, PotentialityRegressor, Rule, measures


def apply_to_copies(rule, layers, step, steps):
    layers = [np.array(layer, np.float32) for layer in layers]
    rule.apply(layers, step, steps)
    return layers


def test_joint_information_r_rises_linearly_from_zero():
    assert [JointInformation(steps=5, r_max=2).r(step) for step in range(1, 6)] == [0, 0.5, 1, 1.5, 2]
    assert JointInformation(steps=1).r(1) == 0


@pytest.mark.parametrize(
    ("step", "expected"), [(1, [[5, 1], [-1, -1]]), (2, [[5, 0], [-0.5, -0.5]]), (3, [[5, 0], [-0.25, -0.25]])]
)
def test_joint_information_matches_hand_calculation(step, expected):
    # The mean is 1, so the potentialities are 16, 0, 4 and 4.
    first, second = apply_to_copies(JointInformation(steps=3), [[[5, 1], [-1, -1]], [[2], [3]]], step, 3)
    assert_allclose(first, expected)
    assert_array_equal(second, [[2], [3]])


def test_neutralized_per_weight_matches_hand_calculation():
    rule = Neutralized(beta=2, gamma_diachronic=2, gamma_synchronic=0.5)  # Half way, h = 2 (1/2)² = 1/2.
    first, second = apply_to_copies(rule, [[[16, -4], [1, 0]], [[-9], [1]]], 5, 10)
    assert_allclose(first, [[8, -1], [1 / 8, 0]], rtol=1e-6)
    assert_allclose(second, [[-4.5], [1 / 6]], rtol=1e-6)


def test_neutralized_per_input_matches_hand_calculation():
    rule = Neutralized(gamma_diachronic=1, per="input")
    first, second = apply_to_copies(
        rule, [[[6, -8], [3, 4], [0, 1]], [[-9], [1]]], 10, 10
    )  # The norms are 10, 5 and 1.
    assert_allclose(first, [[6, -8], [1.5, 2], [0, 0.1]], rtol=1e-6)
    assert_array_equal(second, [[-9], [1]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"beta": 1}, [1, 2, 3, 4, 5, 6]),
        ({"beta": 0}, [6] * 6),
        ({"beta": 1, "cycles": 2}, [2, 4, 6, 2, 4, 6]),
        ({"beta": 2, "cycles": 3}, [1.5, 6] * 3),
    ],
)
def test_neutralized_exponent_follows_schedule(options, expected):
    rule = Neutralized(gamma_diachronic=6, **options)
    assert_allclose([rule.exponent(step, 6) for step in range(1, 7)], expected)


@pytest.mark.parametrize("rule", [JointInformation(), Neutralized(), Neutralized(per="input")], ids=repr)
def test_apply_preserves_zeros_and_equal_weights(rule):
    for value in (0, 2):
        assert_array_equal(apply_to_copies(rule, [np.full((2, 3), value)], 10, 10)[0], np.full((2, 3), value))


@pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")
def test_fit_with_repeated_shrinkage_leaves_no_subnormal_weights():
    X = np.random.default_rng(0).normal(size=(100, 3))
    settings = {"max_iter": 300, "n_estimators": 1, "early_stopping": False, "interpret": False, "random_state": 0}
    model = PotentialityRegressor(Neutralized(beta=0, gamma_diachronic=3), **settings).fit(X, X[:, 0])
    sizes = np.abs(np.concatenate([matrix.ravel() for matrix in model.weights(0)]))
    assert sizes.min() < 1e-6
    assert sizes[sizes > 0].min() > np.finfo(np.float32).tiny


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (JointInformation, "steps", 0),
        (JointInformation, "steps", 2.5),
        (JointInformation, "r_max", -1),
        (Neutralized, "beta", np.nan),
        (Neutralized, "gamma_diachronic", -0.1),
        (Neutralized, "gamma_synchronic", 0),
        (Neutralized, "cycles", True),
        (Neutralized, "per", "layer"),
    ],
)
def test_fit_rejects_invalid_rule_parameter_by_name(kind, name, value):
    with pytest.raises(InputError, match=f"^{name} must be"):
        PotentialityRegressor(kind(**{name: value})).fit(np.eye(12), np.arange(12))


def test_fit_calls_custom_apply_before_every_epoch():
    calls = []

    class Silencing(Rule):
        def apply(self, layers, step, steps):
            calls.append((step, steps, [layer.shape for layer in layers]))
            layers[0][1] = 0

    X = np.random.default_rng(0).normal(size=(60, 2))
    options = {"n_estimators": 1, "hidden_layer_sizes": 5, "n_knots": 0, "max_iter": 3, "learning_rate_init": 1e-6}
    model = PotentialityRegressor(Silencing(), interpret=False, random_state=0, **options).fit(X, X.sum(axis=1))
    assert calls == [(step, 3, [(2, 5), (5, 1)]) for step in (1, 2, 3)]
    kept, silenced = np.abs(model.weights(0)[0]).max(axis=1)
    assert silenced < 1e-5 < 0.1 < kept


class InPlaceHalving(Rule):
    def apply(self, layers, step, steps):
        layers[0] *= 0.5


class PureHalving(Rule):
    def transform_weights(self, weights, step, step_count):
        return [weights[0] * 0.5, *weights[1:]]


class InPlaceHalvingNeutralized(Neutralized):
    def apply(self, layers, step, steps):
        super().apply(layers, step, steps)
        layers[0] *= 0.5


class PureHalvingNeutralized(Neutralized):
    def transform_weights(self, weights, step, step_count):
        first, *others = super().transform_weights(weights, step, step_count)
        return [first * 0.5, *others]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (InPlaceHalving(), [[2, -1]]),
        (PureHalving(), [[2, -1]]),
        (InPlaceHalvingNeutralized(gamma_diachronic=1), [[2, -0.5]]),
        (PureHalvingNeutralized(gamma_diachronic=1), [[2, -0.5]]),
    ],
    ids=repr,
)
def test_subclass_that_overrides_one_method_gets_the_other(rule, expected):
    weights = [np.array([[4.0, -2.0]]), np.array([[3.0], [3.0]])]
    for first, second in rule.transform_weights(weights, 3, 3), apply_to_copies(rule, weights, 3, 3):
        assert_allclose(first, expected)
        assert_array_equal(second, [[3], [3]])
    assert_array_equal(weights[0], [[4, -2]])


def test_subclass_without_either_method_raises():
    with pytest.raises(NotImplementedError, match="transform_weights or apply"):
        Rule().transform_weights([np.ones((2, 2))], 1, 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "rule",
    [
        JointInformation(r_max=np.float64(0.5)),
        Neutralized(gamma_synchronic=np.float64(0.9)),
        Neutralized(gamma_diachronic=0),
        Neutralized(per="input"),
        InPlaceHalving(),
    ],
    ids=repr,
)
def test_transform_weights_matches_apply_and_returns_new_arrays(rule, dtype):
    generator = np.random.default_rng(0)
    weights = [generator.normal(size=shape).astype(dtype) for shape in ((5, 3), (3, 2))]
    expected = [matrix.copy() for matrix in weights]
    rule.apply(expected, 7, 10)
    for matrix in weights:
        matrix.flags.writeable = False
    actual = rule.transform_weights(weights, np.int64(7), 10)
    for result, expected_matrix, matrix in zip(actual, expected, weights, strict=True):
        assert_array_equal(result, expected_matrix, strict=True)
        assert not np.shares_memory(result, matrix)


def test_transform_weights_returns_floats_for_integer_weights():
    [actual] = Neutralized(gamma_diachronic=1).transform_weights([np.array([[4, -1]])], 1, 1)
    assert_allclose(actual, [[4, -0.25]])


@pytest.mark.parametrize("step_count", [2, 10, 100])
def test_joint_information_reaches_r_max_at_the_given_step_count(step_count):
    [actual] = apply_to_copies(JointInformation(), [[[5, 1], [-1, -1]]], step_count, step_count)
    assert_allclose(actual, [[5, 0], [-0.25, -0.25]])


@pytest.mark.parametrize("method", ["apply", "transform_weights"])
@pytest.mark.parametrize("rule", [JointInformation(), Neutralized()], ids=repr)
@pytest.mark.parametrize(
    ("step", "step_count"), [(0, 10), (-1, 10), (11, 10), (1.5, 10), (True, 10), (1, 0), (1, None)]
)
def test_invalid_step_raises(method, rule, step, step_count):
    with pytest.raises(InputError, match=r"^step"):
        getattr(rule, method)([np.ones((2, 2))], step, step_count)


def test_schedules_reject_steps_out_of_range():
    with pytest.raises(InputError, match="not 11"):
        JointInformation(steps=10).r(11)
    with pytest.raises(InputError, match="not 0"):
        Neutralized().exponent(0, 10)


@pytest.mark.parametrize("method", ["apply", "transform_weights"])
@pytest.mark.parametrize(
    ("rule", "weights", "message"),
    [
        (Neutralized(gamma_diachronic=-1), [np.ones((2, 2))], "gamma_diachronic"),
        (Neutralized(per="inputs"), [np.ones((2, 2))], "per"),
        (JointInformation(r_max=np.inf), [np.ones((2, 2))], "r_max"),
        (Neutralized(), [], "empty"),
        (Neutralized(), np.ones((2, 3)), r"Layer 0 has shape \(3,\)"),
        (Neutralized(), [np.ones((2, 2)), np.ones((2, 0))], r"Layer 1 has shape \(2, 0\)"),
    ],
)
def test_invalid_parameters_and_weights_raise(method, rule, weights, message):
    with pytest.raises(InputError, match=message):
        getattr(rule, method)(weights, 1, 10)


@pytest.mark.parametrize(
    "immutable", [[[1.0], [2.0]], np.array([[1], [2]]), np.broadcast_to(1.0, (2, 1))], ids=["list", "int", "read-only"]
)
def test_apply_rejects_immutable_array_before_modifying_any(immutable):
    first = np.array([[4.0, -2.0]])
    with pytest.raises(InputError, match=r"layers\[1\].*transform_weights"):
        Neutralized().apply([first, immutable], 1, 1)
    assert_array_equal(first, [[4, -2]])


def test_default_neutralized_gives_simpler_and_better_networks_than_plain_training():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1500, 20))
    y = X[:, 0] + np.abs(X[:, 1]) + generator.normal(size=len(X)) / 2
    errors = []
    potentialities = []
    for rule in None, Neutralized():
        model = PotentialityRegressor(rule, n_estimators=2, interpret=False, random_state=0).fit(X[:500], y[:500])
        errors.append(np.mean((model.predict(X[500:]) - y[500:]) ** 2))
        potentialities.append(measures.synchronic_potentiality(model.weights(0)[0]))
    assert errors[1] < 0.9 * errors[0]
    assert potentialities[1] < 0.5 * potentialities[0]
