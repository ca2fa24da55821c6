import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPRegressor

from potentia import InputError, Networks, plot

FIRST = np.array([[1.0, -4.0], [0.1, 0.2], [2.0, 0.5], [0.3, 0.0]])
SECOND = np.array([[3.0, 1.5], [-1.0, 2.5]])
NAMES = ["<script>alert(1)</script>", "cost_$ in_$", "c", "d"]
X = np.random.default_rng(0).normal(size=(200, 4))
Y = X[:, [0, 2]]


@pytest.fixture
def networks():
    return Networks.from_arrays([FIRST, SECOND], None, "identity", input_names=NAMES)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_row_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_network_draws_only_the_remaining_connections_and_inputs(networks, ax):
    plot.network(networks.prune_weights(5), ax=ax)
    assert sum(len(lines.get_segments()) for lines in ax.collections) == 5
    assert get_row_labels(ax) == [NAMES[0], "c"]


def test_network_draws_no_line_for_a_fully_pruned_network(networks, ax):
    plot.network(networks.prune_weights(0), ax=ax).figure.draw_without_rendering()
    assert not ax.collections


def test_hinton_draws_one_square_per_nonzero_weight(networks, ax):
    plot.hinton(networks, ax=ax)
    assert [len(patch.get_path().vertices) // 5 for patch in ax.patches] == [6, 1]
    assert get_row_labels(ax) == NAMES


def test_prototype_draws_the_selected_output(networks, ax):
    plot.prototype(networks, X, outcome=1, top=1, ax=ax)
    assert ax.patches[0].get_width() == pytest.approx(-8.5 * X[:, 0].std())


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("weights", []),
        ("adjusted_weights", []),
        ("collective_weights", [X]),
        ("compare_prototypes", [X, Y]),
        ("individual_ratios", [X, Y]),
    ],
)
def test_plots_of_the_works_label_the_inputs_of_networks(networks, ax, name, arguments):
    getattr(plot, name)(networks, *arguments, ax=ax).figure.draw_without_rendering()
    assert get_row_labels(ax) == NAMES


def test_prototype_images_fills_one_image_per_output_row_by_row(networks, ax):
    plot.prototype_images(networks.compute_prototype(None, method="product"), (2, 2), ax=ax)
    assert_allclose([image.get_array() for image in ax.images], (FIRST @ SECOND).T.reshape(2, 2, 2))


def test_plots_reject_invalid_arguments(networks):
    table = networks.compute_prototype(X)
    for call, message in [
        (lambda: plot.hinton(MLPRegressor()), "Networks.from_sklearn"),
        (lambda: plot.hinton(networks, step=3), "step must be None"),
        (lambda: plot.compare_prototypes(networks), "X and y are required"),
        (lambda: plot.history(networks), "no training history"),
        (lambda: plot.prototype_images(table, (3, 2)), "6 pixels; expected 4"),
        (lambda: plot.prototype_images(table, (2, 2), column="correlation"), "column must be one of"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_write_report_shows_the_comparison_and_escapes_names(networks, tmp_path):
    networks.write_report(tmp_path / "report.html", X, Y, image_shape=(2, 2))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    similarity = networks.compare_prototypes(X, Y)["similarity"]
    assert re.findall(r'<section id="(\w+)">', page) == ["images", "prototype", "layers"]
    assert f'Similarity<td class="n"><b>{similarity:+.2f}' in page
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert set(re.findall(r'href="(#|data:|.)', page)) <= {"#", "data:"}


def test_write_report_without_y_omits_the_supposed_prototype(networks, tmp_path):
    networks.compress_layers(2).write_report(tmp_path / "report.html", X)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'Fidelity<td class="n"><b>100%' in page
    assert "supposed" not in page
