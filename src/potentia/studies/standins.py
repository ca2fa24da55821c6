"""Synthetic tables that match what Kamimura's two publications report of their unavailable data and baselines.

Their free parameters are calibrated on baselines alone, on seeds from 1,000 up, which
`benchmarks/studies.py --part baselines` repeats. Never calibrate them on a rule's results.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

ROW_COUNT = 1340
#: The most important input of `joint_table`.
DOMINANT_INPUT = "x8"
#: The inputs of `neutralized_table` that are nonlinear in its latent variable.
NONLINEAR_INPUTS = ("x5", "x6", "x7")

#: The noise of x1 to x6 in `neutralized_table`. It gives logistic regression the accuracy of the slides' first peak.
WEAK_INPUT_NOISE = 1.4
#: The noise of x7. It gives the Bayes classifier an accuracy of 0.97, so that the slides' 0.959 is attainable.
X7_NOISE = 0.045
# This makes x7's correlation with the target a tenth of the other inputs' mean.
_X7_POSITIVE_PROBABILITY = 0.55


def joint_table(seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate the stand-in for the data of the 2016 paper.

    As in the paper, the test error is about 0.21 for logistic regression and 0.18 for plain training. x8 is a count
    with the largest effect. That effect is nonlinear, because x8 is the only input outside the collinear pair on which
    the paper's networks and its regression differ. x17 is the square of x16, and their coefficients have opposite
    signs.

    Parameters
    ----------
    seed : int, default=0
        Seed of the random number generator.

    Returns
    -------
    X : DataFrame of shape (1340, 19)
        The inputs, in columns ``x1`` to ``x19``.
    y : Series of shape (1340,)
        The target, 0 or 1.
    """
    rng = np.random.default_rng(seed)
    X = draw_joint_inputs(rng)
    log_odds = 2 * compute_linear_term(X) + 2 * (X.x8 - 5).abs() - 4
    return X, draw_target(rng, log_odds)


def draw_joint_inputs(rng: np.random.Generator) -> pd.DataFrame:
    """Draw the 19 inputs of `joint_table`."""
    X = _build_frame(rng.normal(size=(ROW_COUNT, 19)))
    X["x8"] = rng.poisson(4, ROW_COUNT)
    X["x16"] = rng.gamma(shape=4, scale=0.5, size=ROW_COUNT)
    X["x17"] = X.x16**2
    return X


def compute_linear_term(X: pd.DataFrame) -> pd.Series:
    """Compute the part of the log-odds of `joint_table` that is linear in the inputs."""
    return 0.5 * (X.x1 - X.x4) + 0.4 * X.x11 + 0.3 * (X.x19 - X.x14) + 1.2 * X.x16 - 0.25 * X.x17 - 2


def draw_target(rng: np.random.Generator, log_odds: pd.Series) -> pd.Series:
    """Draw a binary target from `log_odds`."""
    is_event = rng.random(ROW_COUNT) < expit(log_odds)
    return pd.Series(is_event, name="y").astype(int)


def neutralized_table(seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Generate the stand-in for the data of the slides on neutralized potentiality.

    The target is the sign of a latent variable, and each input is a noisy function of that variable: x1 to x4 are
    linear, x5 to x7 are not. x7 is by far the most precise, but only its absolute value is informative, so a linear
    model cannot use it. Logistic regression has an accuracy of about 0.78, as the slides' network has when it first
    matches the linear prototype. The Bayes classifier has 0.97.

    Parameters
    ----------
    seed : int, default=0
        Seed of the random number generator.

    Returns
    -------
    X : DataFrame of shape (1340, 7)
        The inputs, in columns ``x1`` to ``x7``.
    y : Series of shape (1340,)
        The target, 0 or 1.
    """
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=ROW_COUNT)
    inputs = compute_noiseless_inputs(latent)
    inputs[:, 6] *= np.where(rng.random(ROW_COUNT) < _X7_POSITIVE_PROBABILITY, 1, -1)
    inputs += rng.normal(0, [WEAK_INPUT_NOISE] * 6 + [X7_NOISE], size=inputs.shape)
    return _build_frame(inputs), pd.Series(latent > 0, name="y").astype(int)


def compute_noiseless_inputs(latent: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the inputs of `neutralized_table` without noise and without x7's random sign, of shape (n_rows, 7)."""
    linear = np.outer(latent, [1.0, 0.8, 0.6, 0.4])
    # x5 and x6 are divided by their standard deviations, so that they have x1's signal-to-noise ratio.
    x5 = np.exp(latent / 2) / 0.6
    x6 = (latent + 0.5) ** 2 / 1.7
    x7 = np.exp(latent / 2)
    return np.column_stack([linear, x5, x6, x7])


def _build_frame(values: NDArray[np.float64]) -> pd.DataFrame:
    """Return a frame whose columns are numbered from 1, as in the publications."""
    names = [f"x{number}" for number in range(1, values.shape[1] + 1)]
    return pd.DataFrame(values, columns=names)
