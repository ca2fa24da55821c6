from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from potentia import InputError, Neutralized, PotentialityClassifier, load, papers
from potentia.collective.snapshots import Snapshots

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


@pytest.fixture(scope="module")
def model_and_path(numeric_table, tmp_path_factory):
    X, y = numeric_table
    options = {"hidden_layer_sizes": (32, 32), "n_knots": 0, "n_estimators": 2, "max_iter": 300}
    model = PotentialityClassifier(Neutralized(), interpret="networks", random_state=0, **options).fit(X, y > y.mean())
    path = tmp_path_factory.mktemp("saved") / "model.npz"
    model.save(path)
    return model, path


def test_save_keeps_the_history_in_a_small_file_and_every_step_in_memory(model_and_path):
    model, path = model_and_path
    snapshots = model.fitted_.collective.snapshots
    assert len(snapshots.steps) == len(model.history())
    assert path.stat().st_size < sum(layer.nbytes for layer in snapshots.layers) / 5
    assert_frame_equal(load(path).history(), model.history())
    assert_frame_equal(load(path).history(by_layer=True), model.history(by_layer=True))


def test_loaded_model_has_the_exact_weights_of_its_saved_and_optimal_steps(model_and_path):
    model, path = model_and_path
    loaded = load(path)
    optimal_steps = [papers.optimal_step(loaded, member) for member in (None, 0, 1)]
    for step in [*optimal_steps, *loaded.fitted_.collective.weight_steps.tolist()]:
        assert_frame_equal(loaded.prototype(step=step), model.prototype(step=step))


def test_loaded_model_rejects_a_step_without_weights(model_and_path):
    _, path = model_and_path
    loaded = load(path)
    step = np.setdiff1d(loaded.history()["step"], loaded.fitted_.collective.weight_steps)[0]
    with pytest.raises(InputError, match=rf"no weights for step {step}. It has those of the steps \[1, "):
        loaded.weights(0, step)


def test_saving_a_loaded_model_drops_no_more_steps(model_and_path, tmp_path):
    _, path = model_and_path
    load(path).save(tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == path.read_bytes()


def test_select_steps_preserves_the_entries_of_members_that_stop_between_steps():
    members = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2])
    steps = np.array([2, 4, 5, 2, 4, 6, 8, 2, 4, 6, 7])
    entry_ids = np.arange(len(steps))
    snapshots = Snapshots(members, steps, (entry_ids,), entry_ids)
    selected = snapshots.select_steps([8])
    assert 2 not in selected.steps
    for step in set(selected.steps.tolist()):
        assert_array_equal(selected.slopes[selected.find_entries(step)], snapshots.find_entries(step))


@pytest.mark.parametrize("directory", ["format-1", "format-2"])
def test_history_by_layer_of_an_older_file_comes_from_its_weights(directory):
    model = load(FIXTURES / directory / "preset.npz")
    means = model.history(by_layer=True).groupby(["member", "step"])["entropy"].mean()
    np.testing.assert_allclose(means, model.history()["entropy"], rtol=1e-5)
    assert model.history()["similarity"].isna().all()
    with pytest.raises(InputError, match="neither measures by layer nor recorded weights"):
        load(FIXTURES / directory / "binary.npz").history(by_layer=True)


def test_paper_tables_accept_a_loaded_model(model_and_path, numeric_table):
    model, path = model_and_path
    X, y = numeric_table
    loaded = load(path)
    accuracy = papers.accuracy(loaded, X, y > y.mean())
    assert accuracy.index.tolist() == loaded.fitted_.collective.weight_steps.tolist()
    assert_frame_equal(accuracy, papers.accuracy(model, X, y > y.mean()).loc[accuracy.index])
    assert_frame_equal(papers.peaks(loaded), papers.peaks(model))
