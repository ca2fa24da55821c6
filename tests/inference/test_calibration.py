"""Error rates, pooled over many small tables with the true function as the outcome model.

With 600 null effects, a true rate of 5% exceeds the bound of 7.5% once in 200 runs, and one of 10% stays below it once
in 50.
"""

import numpy as np
import pandas as pd
from inference.helpers import compute_known_findings, draw_binary, draw_gaussian, draw_inputs, get_unit_effects

CLUSTER_SIZE = 8
NULL_INPUTS = ["b", "c", "e", "f", "g"]
TRIALS_PER_DESIGN = 24
# The draw of the target, the number of rows, the intercept and the design.
DESIGNS = [
    (draw_gaussian, 60, 0, "plain"),
    (draw_gaussian, 300, 0, "plain"),
    (draw_binary, 400, 0, "weights"),
    (draw_binary, 800, -3.9, "plain"),
    (draw_gaussian, 320, 0, "clusters"),
]


def draw_mixed_inputs(generator, row_count):
    """Return correlated inputs, of which b is skewed and follows the square of a, and d and e are binary."""
    X = draw_inputs(generator, row_count, "abcdefg", correlation=0.4)
    X["b"] = np.exp(X.b / 2) + X.a**2 / 4
    X[["d", "e"]] = (X[["d", "e"]] > 0.5) * 1.0
    return X


def run_trial(generator, draw_target, row_count, intercept, design):
    """Return the link-scale effects and the table of inputs."""

    def compute_index(X):
        return 0.7 * X.a + 0.3 * X.a**2 + 0.5 * X.d + intercept

    X = draw_mixed_inputs(generator, row_count)
    options = {}
    cluster_effects = 0
    if design == "clusters":
        # All inputs but c are constant within a cluster.
        options["groups"] = groups = np.arange(row_count) // CLUSTER_SIZE
        X = X.iloc[groups * CLUSTER_SIZE].reset_index(drop=True).assign(c=X.c)
        cluster_effects = generator.normal(size=row_count)[groups]
    elif design == "weights":
        options["sample_weight"] = generator.exponential(size=row_count) + 0.2
    y = draw_target(generator, compute_index(X) + cluster_effects)
    findings = compute_known_findings(X, y, compute_index, **options)
    return get_unit_effects(findings), findings.get_inputs()


def test_pooled_error_rates_are_nominal():
    generator = np.random.default_rng(0)
    trials = [run_trial(generator, *design) for design in DESIGNS for _ in range(TRIALS_PER_DESIGN)]
    effects = pd.concat(effects[effects.level.isin(["", "1", "0"])] for effects, _ in trials)
    inputs = pd.concat(inputs for _, inputs in trials)

    null_effects = effects.loc[NULL_INPUTS].dropna(subset="p_value")
    assert len(null_effects) > 580
    assert 0.025 < (null_effects.p_value <= 0.05).mean() < 0.075
    assert (inputs.p_value[NULL_INPUTS] <= 0.05).mean() < 0.075
    treatment = effects.loc["d"]
    assert ((treatment.effect - 0.5).abs() <= (treatment.ci_high - treatment.effect).abs()).mean() > 0.89
