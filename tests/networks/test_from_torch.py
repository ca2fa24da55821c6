import numpy as np
import pytest
from numpy.testing import assert_allclose

from potentia import InputError, Networks

torch = pytest.importorskip("torch")
nn = torch.nn
F = torch.nn.functional

X = np.random.default_rng(0).normal(size=(60, 4)) * [1, 2, 3, 0.5]


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


class Custom(nn.Module):
    """Its layers are registered in the reverse order of their use."""

    def __init__(self, forward):
        super().__init__()
        self.last = nn.Linear(6, 2)
        self.middle = nn.Linear(6, 6)
        self.first = nn.Linear(4, 6)
        self.loss = nn.CrossEntropyLoss()
        self.function = forward

    def forward(self, x):
        return self.function(self, x)


def build_batch_norm(size, affine=True):
    layer = nn.BatchNorm1d(size, affine=affine)
    layer.running_mean.normal_()
    layer.running_var.uniform_(0.5, 2)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


def assert_matches_autograd(module):
    networks = Networks.from_torch(module)
    inputs = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    outputs = module.eval()(inputs).reshape(len(X), -1)
    gradients = [torch.autograd.grad(column.sum(), inputs, retain_graph=True)[0].mean(0) for column in outputs.T]
    assert_allclose(networks.compute_outputs(inputs)[0], outputs.detach().numpy(), atol=1e-5)
    assert_allclose(networks.compute_prototype(X)["weight"], (np.array(gradients) * X.std(axis=0)).ravel(), atol=1e-5)


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(inplace=True), nn.LeakyReLU(0.2), nn.PReLU(5, 0.3), nn.ELU(0.7), nn.SELU(), nn.GELU()),
        *(nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Softplus(2), nn.Tanh(), nn.Sigmoid(), nn.ReLU6()),
        *(nn.Hardtanh(-0.5, 2), nn.Identity()),
    ],
    ids=repr,
)
def test_activation_matches_autograd(activation):
    assert_matches_autograd(nn.Sequential(nn.Linear(4, 5), activation, nn.Linear(5, 5), activation, nn.Linear(5, 3)))


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("affine", [True, False])
def test_batch_norm_is_folded_at_any_position(index, affine):
    layers = [nn.Linear(4, 4, bias=False), nn.ReLU(), nn.Tanh(), nn.Linear(4, 4), nn.ELU()]
    layers.insert(index, build_batch_norm(4, affine))
    assert_matches_autograd(nn.Sequential(*layers))


def test_nested_containers_flatten_and_dropout_add_no_matrix():
    block = nn.Sequential(nn.Linear(4, 5), build_batch_norm(5), nn.ReLU(), nn.Dropout(0.5))
    module = nn.Sequential(nn.Flatten(), build_batch_norm(4), block, nn.Linear(5, 1), nn.Flatten(0))
    assert [matrix.shape for matrix in Networks.from_torch(module).get_weights(0)] == [(4, 5), (5, 1)]
    assert_matches_autograd(module)


def test_functional_forward_matches_autograd():
    def forward(module, x):
        hidden = F.dropout(F.relu(module.first(x.view(x.size(0), -1))), training=module.training)
        return module.last(torch.sigmoid(module.middle(module.middle(hidden).tanh())))

    assert_matches_autograd(Custom(forward))


def test_reparametrized_weights_match_autograd():
    from torch.nn.utils import parametrizations, prune

    first = parametrizations.weight_norm(nn.Linear(4, 5))
    assert_matches_autograd(nn.Sequential(first, nn.Tanh(), prune.l1_unstructured(nn.Linear(5, 2), "weight", 0.5)))


@pytest.mark.parametrize("output_function", [nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(-1)], ids=repr)
def test_a_final_sigmoid_or_softmax_is_skipped(output_function):
    module = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3), output_function).double()
    networks = Networks.from_torch([module, module])
    assert_allclose(networks.compute_outputs(X)[1], module[:-1](torch.tensor(X)).detach().numpy())
    is_centered = np.allclose(networks.compute_prototype(X)["weight"].groupby("input").sum(), 0)
    assert is_centered != isinstance(output_function, nn.Sigmoid)


def test_integer_labels_select_the_outputs():
    y = torch.tensor(X[:, :3].argmax(axis=1))
    table = Networks.from_torch(nn.Linear(4, 3)).compute_prototype(X, y)
    assert table.loc[("2", "x2"), "correlation"] == pytest.approx(np.corrcoef(X[:, 2], y == 2)[0, 1])


def test_from_torch_leaves_the_module_and_the_random_state_unchanged():
    module = nn.Sequential(nn.Linear(4, 5), build_batch_norm(5), nn.Dropout().eval(), nn.Linear(5, 1))
    expected = {name: value.clone() for name, value in module.state_dict().items()}
    random_state = torch.get_rng_state()
    Networks.from_torch(module)
    assert [layer.training for layer in module] == [True, True, False, True]
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(dict(module.state_dict()), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LSTM(4, 4), "'1' .LSTM"),
        (nn.Conv1d(1, 1, 1), "Conv1d"),
        (nn.LayerNorm(4), "LayerNorm"),
        (nn.BatchNorm1d(4, track_running_stats=False), "track_running_stats"),
        (nn.Softmax(1), "softmax"),
        (nn.LazyLinear(4), "uninitialised"),
        (nn.Linear(3, 4), "forward fails"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_from_torch_names_an_unsupported_layer(layer, message):
    with pytest.raises(InputError, match=message):
        Networks.from_torch(nn.Sequential(nn.Linear(4, 4), layer, nn.Linear(4, 1)))


@pytest.mark.parametrize(
    ("forward", "call"),
    [
        (lambda module, x: module.last((hidden := module.first(x)) + module.middle(hidden).relu()), "add"),
        (lambda module, x: module.last(module.first(x / 255).relu()), "div"),
        (lambda module, x: module.last(module.first(x.clamp(-50, 50)).tanh()), "clamp"),
        (lambda module, x: module.last(module.first(x)) + 0.01, "add"),
        (lambda module, x: module.last(module.first(x).relu() * module.first(x)), "mul"),
        (lambda module, x: (module.last(module.first(x)), x), "none"),
    ],
)
def test_from_torch_rejects_a_forward_that_is_not_a_chain(forward, call):
    with pytest.raises(InputError, match=f"Custom is not a chain.*{call}"):
        Networks.from_torch(Custom(forward))


def test_from_torch_accepts_a_tensor_of_classes():
    assert Networks.from_torch(nn.Linear(4, 3), classes=torch.arange(3)).classes == (0, 1, 2)
