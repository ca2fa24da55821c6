from copy import copy
from dataclasses import replace

import numpy as np
import pytest

import potentia
from potentia.estimators.view_builders import build_overview
from potentia.reporting.text.methods import describe_training


@pytest.mark.parametrize(
    ("parameters", "expected_text", "expected_row_counts"),
    [
        (
            {"n_estimators": 7},
            "5 networks each held out a fifth of the rows, and the rest a tenth",
            [20] * 5 + [10] * 2,
        ),
        ({"n_estimators": 5}, "Each network held out a fifth of the rows", [20] * 5),
        ({"n_estimators": 7, "potentiality": None}, "Each network held out a fifth of the rows", [20] * 7),
        ({"n_estimators": 7, "validation_fraction": 0.25}, "Each network held out 25% of the rows", [25] * 7),
    ],
)
def test_describe_training_states_validation_fractions(
    fit_without_warnings, parameters, expected_text, expected_row_counts
):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X.sum(axis=1)
    model = fit_without_warnings(potentia.PotentialityRegressor, X, y, max_iter=2, interpret=False, **parameters)
    assert model.held_out_rows(X, y).sum(axis=1).tolist() == expected_row_counts
    assert expected_text in " ".join(describe_training(build_overview(model)))


@pytest.mark.parametrize(
    ("activation", "expected_text"),
    [("identity", "32 linear units."), ("relu or identity", "32 units (ReLU or linear, depending on the network).")],
)
def test_describe_training_names_activations(price_model, activation, expected_text):
    model = copy(price_model)
    run = replace(price_model.fitted_.run, activations=tuple(activation.split(" or ")))
    model.fitted_ = replace(price_model.fitted_, run=run)
    assert expected_text in " ".join(describe_training(build_overview(model)))
