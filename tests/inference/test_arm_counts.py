"""The counts beside an effect reveal no small group's outcomes, and include no imputed value."""

import numpy as np
import pytest
from inference.helpers import draw_binary, draw_gaussian, draw_inputs, fit_model
from scipy.special import expit

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")


def test_events_of_a_small_level_or_cell_cannot_be_found_by_subtraction():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 300, "a")
    X["t"] = generator.permutation(np.repeat(["p", "q", "rare"], [200, 98, 2]))
    X["u"] = generator.permutation(np.repeat([0, 1], 150))
    X["site"] = "north"
    X.loc[[*X.index[X.u == 0][:30], *X.index[X.u == 1][:3]], "site"] = "south"
    y = draw_binary(generator, X.a)
    analysis = fit_model(X, y, interpret=False).analyze(X, y)

    means = analysis.means("t")
    assert means.rows.tolist() == [200, 98]
    np.testing.assert_array_equal(means.events, [y[X.t == "p"].sum(), np.nan])
    assert analysis.means("u").events.tolist() == [y[X.u == 0].sum(), y[X.u == 1].sum()]
    assert analysis.means("u", by="site").events.isna().all()


def test_imputed_values_are_not_counted_as_rows():
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 3000, "a")
    X["u"] = draw_binary(generator, X.a).astype(float)
    X["t"] = draw_binary(generator, X.a)
    y = draw_gaussian(generator, X.a + X.u + X.t)
    X.loc[generator.random(len(X)) < expit(y - 2), "u"] = np.nan  # Missingness depends on the outcome alone.
    analysis = fit_model(X, y, interpret=False).analyze(X, y)

    counts = [(X.u == 0).sum(), (X.u == 1).sum()]
    assert sorted(analysis.means("u").rows) == sorted(counts)
    assert analysis.effect("t", by="u").rows.tolist() == [*counts, X.u.isna().sum()]
