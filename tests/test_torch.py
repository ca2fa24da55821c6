"""The rules on PyTorch tensors, and the scheduler. NumPy's results, checked in test_rules.py, are the reference."""

import io
from copy import deepcopy
from itertools import chain

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from potentia import InputError, JointInformation, Neutralized, Rule

torch = pytest.importorskip("torch")
nn = torch.nn
PotentialityScheduler = pytest.importorskip("potentia.torch").PotentialityScheduler


class InPlacePruning(Rule):
    """Uses NumPy's API, and depends on the (from, to) layout."""

    def apply(self, layers, step, steps):
        np.copyto(layers[0][step], 0)


RULES = [JointInformation(), Neutralized(gamma_diachronic=0.3), Neutralized(per="input"), InPlacePruning()]
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


@pytest.fixture
def module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Sequential(nn.Linear(7, 4), nn.LayerNorm(4)), nn.Linear(4, 1))


def copy_weights(module):
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    return [layer.weight.detach().double().numpy().T.copy() for layer in layers]


def run_steps(scheduler, step_count):
    for _ in range(step_count):
        scheduler.step()
    return scheduler


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_transform_weights_returns_new_tensors(rule, module):
    original = copy_weights(module)
    tensors = [module[0].weight.T, module[2][0].weight.T]
    results = rule.transform_weights(tensors, torch.tensor(3), 4)
    for actual, expected in zip(results, rule.transform_weights(original[:2], 3, 4), strict=True):
        assert actual.dtype == torch.float32
        assert_allclose(actual.detach().numpy(), expected, rtol=1e-4, atol=1e-7)
        actual.detach().zero_()
    for actual, expected in zip(copy_weights(module), original, strict=True):
        assert_array_equal(actual, expected)


def test_apply_modifies_parameters_only_without_autograd(module):
    rule = Neutralized(gamma_diachronic=0.3)
    expected = rule.transform_weights(copy_weights(module), 1, 1)
    with pytest.raises(InputError, match="transform_weights"):
        rule.apply([module[0].weight.T], 1, 1)
    with torch.no_grad():
        rule.apply([module[0].weight.T], 1, 1)
    assert_allclose(copy_weights(module)[0], expected[0], rtol=1e-5)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_step_changes_linear_weights_as_apply_does(rule, dtype, module):
    scheduler = PotentialityScheduler(module, rule, 2)
    module.to(dtype)
    initial_state = deepcopy(module.state_dict())
    parameter = module[0].weight
    expected = copy_weights(module)
    for step in 1, 2:
        scheduler.step()
        rule.apply(expected, step, 2)
    for actual_matrix, expected_matrix in zip(copy_weights(module), expected, strict=True):
        assert_allclose(actual_matrix, expected_matrix, rtol=TOLERANCES[dtype], atol=1e-7)
    assert module[0].weight is parameter and parameter.dtype == dtype and parameter.grad_fn is None
    for name in "0.bias", "2.1.weight", "3.bias":
        assert torch.equal(module.state_dict()[name], initial_state[name])


def test_step_changes_shared_weight_once():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 3))
    module[1].weight = module[0].weight
    module[2].weight = nn.Parameter(module[0].weight.T)
    rule = Neutralized(gamma_diachronic=1)
    expected = rule.transform_weights(copy_weights(module), 1, 1)
    scheduler = run_steps(PotentialityScheduler(module, rule, 1), 1)
    assert_allclose(copy_weights(module), expected, rtol=1e-5)
    assert scheduler.get_history()["name"].tolist() == ["0"]


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_step_starts_at_the_first_trainable_layer(rule, module):
    scheduler = run_steps(PotentialityScheduler(module, rule, 2), 1)
    module[0].requires_grad_(False)
    frozen, *trainable = copy_weights(module)
    scheduler.step()
    actual = copy_weights(module)
    assert_array_equal(actual[0], frozen)
    assert_allclose(actual[1], rule.transform_weights(trainable, 2, 2)[0], rtol=1e-4, atol=1e-7)


def test_step_after_the_last_does_nothing(module):
    scheduler = run_steps(PotentialityScheduler(module, Neutralized(), 2), 2)
    expected = copy_weights(module)[0]
    run_steps(scheduler, 3)
    assert_array_equal(copy_weights(module)[0], expected)
    assert (scheduler.last_step, len(scheduler.get_history())) == (2, 6)


def test_step_flushes_subnormal_weights():
    layer = nn.Linear(2, 1)
    layer.weight.data = torch.tensor([[1.0, 1e-20]])
    PotentialityScheduler(layer, Neutralized(gamma_diachronic=1), 1).step()
    assert layer.weight.tolist() == [[1, 0]]


def test_get_history_measures_each_layer_after_each_step(module):
    scheduler = PotentialityScheduler(module, Neutralized(), 2)
    assert list(scheduler.get_history()) == ["step", "layer", "name", "potentiality", "entropy"]
    history = run_steps(scheduler, 2).get_history()
    assert history["step"].tolist() == [1, 1, 1, 2, 2, 2]
    assert history["layer"].tolist() == [0, 1, 2] * 2
    assert history["name"].tolist() == ["0", "2.0", "3"] * 2
    magnitudes = [np.abs(matrix).ravel() for matrix in copy_weights(module)]
    assert_allclose(history["potentiality"][3:], [values.mean() / values.max() for values in magnitudes], rtol=1e-5)
    assert_allclose(history["entropy"][3:], [stats.entropy(values) for values in magnitudes], rtol=1e-5)


def test_load_state_dict_resumes_from_a_saved_checkpoint(module):
    resumed_module = deepcopy(module)
    scheduler = run_steps(PotentialityScheduler(module, Neutralized(), np.int64(5)), 2)
    file = io.BytesIO()
    state = scheduler.state_dict()
    torch.save({"module": module.state_dict(), "scheduler": state}, file)
    run_steps(scheduler, 3)
    assert len(state["history"]) == 6

    file.seek(0)
    checkpoint = torch.load(file, weights_only=True)
    resumed_module.load_state_dict(checkpoint["module"])
    resumed = PotentialityScheduler(resumed_module, Neutralized(), 5)
    resumed.load_state_dict(checkpoint["scheduler"])
    assert_frame_equal(run_steps(resumed, 3).get_history(), scheduler.get_history())
    assert torch.equal(resumed_module[0].weight, module[0].weight)


@pytest.mark.parametrize("state", [None, {"last_epoch": 3}, {"last_step": 6, "step_count": 5, "history": []}])
def test_load_state_dict_rejects_invalid_state(module, state):
    with pytest.raises(InputError, match="last_step"):
        PotentialityScheduler(module, Neutralized(), 5).load_state_dict(state)


@pytest.mark.parametrize("optimizer_class", [torch.optim.Adam, torch.optim.Adagrad])
@pytest.mark.parametrize(("rule", "expected"), [(JointInformation(), 1), (Neutralized(), 3)], ids=repr)
def test_step_resets_optimizer_only_if_the_rule_retrains(module, optimizer_class, rule, expected):
    optimizer = optimizer_class(module.parameters())
    scheduler = PotentialityScheduler(module, rule, 3, optimizer=optimizer)
    for _ in range(3):
        scheduler.step()
        module(torch.ones(2, 5)).sum().backward()
        optimizer.step()
    assert optimizer.state[module[0].weight]["step"] == expected


def test_run_retraining_stops_early_and_restores_the_best_states():
    layer = nn.Linear(2, 1)
    nn.init.zeros_(layer.bias)
    losses = chain([5, 4, 6, 6], [3, 2, 1, 0.5, 0.7], [2, np.nan, 2])
    biases = []

    def train_epoch():
        assert layer.training and torch.is_grad_enabled()
        layer.bias.data += 1
        biases.append(layer.bias.item())

    def compute_validation_loss():
        assert not layer.training and not torch.is_grad_enabled()
        return next(losses)

    scheduler = PotentialityScheduler(layer, JointInformation(), 3)
    steps = scheduler.run_retraining(train_epoch, compute_validation_loss, max_iter=5, n_iter_no_change=2)
    assert steps.to_dict() == {"epoch_count": {1: 4, 2: 5, 3: 3}, "validation_loss": {1: 4, 2: 0.5, 3: 2}}
    assert biases == list(chain([1, 2, 3, 4], [3, 4, 5, 6, 7], [7, 8, 9]))
    assert layer.bias.item() == 6


def test_run_retraining_raises_if_training_diverges(module):
    scheduler = PotentialityScheduler(module, JointInformation(), 3)
    with pytest.raises(InputError, match="no finite value at step 1"):
        scheduler.run_retraining(lambda: None, lambda: np.nan)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"module": [nn.Linear(2, 2)]}, "module must be"),
        ({"module": nn.Conv1d(2, 2, 1)}, "no torch.nn.Linear"),
        ({"module": nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)))}, "layer '0' is computed"),
        ({"module": nn.Sequential(nn.LazyLinear(2))}, "'0' is not initialized"),
        ({"module": nn.Linear(2, 2).requires_grad_(False)}, "requires_grad=False"),
        ({"rule": Neutralized}, "rule must be"),
        ({"rule": Neutralized(beta=-1)}, "beta must be"),
        ({"step_count": 0}, "step_count must be"),
        ({"optimizer": "adam"}, "optimizer must be"),
    ],
)
def test_scheduler_rejects_invalid_arguments(module, arguments, message):
    with pytest.raises(InputError, match=message):
        PotentialityScheduler(**{"module": module, "rule": Neutralized(), "step_count": 3} | arguments).step()
