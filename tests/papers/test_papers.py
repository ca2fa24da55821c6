"""The tables and figures of Kamimura's two publications, for a fitted model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from potentia import (
    PRESETS,
    InputError,
    JointInformation,
    Neutralized,
    PotentialityClassifier,
    PotentialityRegressor,
    load,
    measures,
    papers,
    plot,
)

SMALL_MODEL = PRESETS["joint"] | {
    "n_estimators": 3,
    "hidden_layer_sizes": (4,),
    "interpret": "networks",
    "random_state": 0,
}


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"up": rng.normal(5, 3, 600), "$a_$": rng.normal(size=600)})
    X["group"] = rng.choice(["u", "v"], 600, p=[0.7, 0.3])
    log_odds = 0.5 * (X["up"] - 5) - 1.0 * (X["group"] == "v")
    return X, np.where(log_odds + rng.logistic(size=600) > 0, "yes", "no")


@pytest.fixture(scope="module")
def model(dataset):
    return PotentialityClassifier(**SMALL_MODEL | {"potentiality": JointInformation(steps=3)}).fit(*dataset)


def create_axes():
    return Figure().add_subplot()


def test_information_matches_the_history(model):
    table = papers.information(model)
    assert_allclose(table["Eq. 10"], model.history().groupby("step")["joint_information"].mean(), rtol=1e-4)
    # Eq. 8 is 0 at r = 0, and Eq. 4 at r = 1.
    assert_allclose(table["Eq. 8"].loc[[1, 3]], [0, table["Eq. 4"][3]], atol=1e-12)


def test_accuracy_of_a_single_member_at_its_optimal_step_equals_score(dataset):
    model = PotentialityClassifier(**SMALL_MODEL | {"n_estimators": 1, "potentiality": Neutralized(), "max_iter": 30})
    table = papers.accuracy(model.fit(*dataset), *dataset)
    assert table.index.tolist() == list(range(1, 31))
    assert table.loc[papers.optimal_step(model), 0] == model.score(*dataset) > 0.7


def test_peaks_ends_with_the_optimal_step(model):
    table = papers.peaks(model, 1)
    history = model.history("product").query("member == 1").set_index("step")
    optimal = history["validation_loss"].idxmin()
    assert table.index[-1] == "optimal"
    assert table.iloc[-1].tolist() == [optimal, *history.loc[optimal, ["ratio_potentiality", "divergence"]]]


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_logistic_matches_statsmodels_on_each_draw(dataset, positive, sign):
    X, y = dataset
    model = PotentialityClassifier(**SMALL_MODEL | {"potentiality": None, "positive": positive}).fit(X, y)
    draws = papers.logistic(model, X, y)
    design = X.assign(group=X["group"] == "v").astype(float)
    design = sm.add_constant(design / design.std(ddof=0))
    for member, held_out in enumerate(model.held_out_rows(X, y)):
        reference = sm.Logit(y[~held_out] == "yes", design[~held_out]).fit(disp=False)
        up, noise, group = sign * reference.params.iloc[1:]
        assert_allclose(draws.coefficients[member], [up, noise, -group, group], atol=0.01)
        expected = np.mean((reference.predict(design) > 0.5) == (y == "yes"))
        assert draws.accuracy(X, y)[member] == pytest.approx(expected, abs=0.004)


def test_information_includes_equation_8_for_a_rule_given_by_name(dataset):
    model = PotentialityClassifier(**SMALL_MODEL | {"potentiality": "joint", "max_iter": 2}).fit(*dataset)
    assert "Eq. 8" in papers.information(model)


def test_tables_of_a_loaded_model_match_the_original(dataset, tmp_path):
    model = PotentialityClassifier(**SMALL_MODEL | {"potentiality": Neutralized(), "max_iter": 100}).fit(*dataset)
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    accuracy = papers.accuracy(loaded, *dataset)
    pd.testing.assert_frame_equal(accuracy, papers.accuracy(model, *dataset).loc[accuracy.index])
    pd.testing.assert_frame_equal(papers.peaks(loaded), papers.peaks(model))


def test_hinton_areas_are_proportional_to_the_weights(model):
    weights = model.weights(1, step=2)[0]
    ax = plot.hinton(model, 1, step=2, ax=create_axes())
    drawn = np.zeros_like(weights)
    for sign, patch in zip((1, -1), ax.patches, strict=True):
        for corners in patch.get_path().vertices.reshape(-1, 5, 2):
            neuron, row = corners[:4].mean(axis=0).round().astype(int)
            drawn[row, neuron - 1] = sign * np.ptp(corners, axis=0).prod()
    assert_allclose(drawn / abs(drawn).max(), weights / abs(weights).max())
    assert [text.get_text() for text in ax.get_yticklabels()] == ["up", "$a_$", "group = u", "group = v"]


def test_collective_weights_plots_equation_12(model):
    first_layers, outputs = zip(*(model.weights(member, step=2) for member in range(3)), strict=True)
    bars = plot.collective_weights(model, step=2, inputs=["up", "$a_$"], ax=create_axes()).patches
    # The bars are per standard deviation, and the networks' inputs are scaled only nearly so.
    assert_allclose(
        [bar.get_width() for bar in bars], measures.collective_weights(first_layers, outputs)[:2], rtol=0.15
    )


def test_schedule_plots_the_diachronic_potentiality(dataset):
    rule = Neutralized(beta=2, gamma_diachronic=0.16)
    model = PotentialityClassifier(**SMALL_MODEL | {"potentiality": rule, "max_iter": 4}).fit(*dataset)
    assert_allclose(plot.schedule(model, ax=create_axes()).lines[0].get_ydata(), [0.01, 0.04, 0.09, 0.16])


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_plots_draw_on_the_given_axes(dataset, task):
    X, y = dataset
    y = {"binary": y, "multiclass": np.where(X["$a_$"] > 1, "maybe", y), "regression": X["up"] * X["$a_$"]}[task]
    estimator = PotentialityRegressor if task == "regression" else PotentialityClassifier
    model = estimator(**SMALL_MODEL | {"potentiality": Neutralized(), "max_iter": 5}).fit(X, y)
    weight_plots = [plot.hinton, plot.adjusted_weights, plot.collective_weights, plot.compare_prototypes]
    for plot_function in [*weight_plots, plot.individual_ratios, plot.joint_information, plot.by_step, plot.peaks]:
        ax = create_axes()
        assert plot_function(model, ax=ax) is ax
        assert ax.lines or ax.patches
        ax.figure.draw_without_rendering()


def test_accuracy_plot_names_the_models_in_its_legend(model, dataset):
    ax = plot.accuracy({"_first": model, "$x_$": model}, *dataset, ax=create_axes())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_first", "$x_$"]


def test_invalid_arguments_raise_input_error(model, dataset):
    X, y = dataset
    for call, message in [
        (lambda: papers.accuracy(model, X, y == "yes"), "none of the model's classes"),
        (lambda: papers.logistic(model, X[:100], y[:100]), "fitted on"),
        (lambda: papers.accuracy(model, X, pd.Series(y)[::-1]), "index"),
        (lambda: papers.logistic(model, X, y).accuracy(X, pd.Series(y)[::-1]), "index"),
        (lambda: papers.peaks(model, 3), "member"),
        (lambda: plot.schedule(model, ax=create_axes()), "Neutralized"),
        (lambda: plot.by_step(model, "loss", ax=create_axes()), "validation_loss"),
        (lambda: plot.hinton(model, inputs=["Up"], ax=create_axes()), "Did you mean 'up'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_example_in_the_manual_runs(monkeypatch, capsys):
    root = Path(__file__).parents[2]
    (code,) = re.findall(r"```python\n(.*?)```", (root / "docs/papers.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(root)
    pyplot.switch_backend("agg")
    figure_count = len(pyplot.get_fignums())
    exec(code, {})
    assert len(pyplot.get_fignums()) == figure_count + 3
    pyplot.close("all")
    assert "children" in capsys.readouterr().out
