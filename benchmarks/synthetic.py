"""A table of any size with nonlinear terms, interactions, categories, missing values and null inputs."""

import numpy as np
import pandas as pd

SHAPE_FUNCTIONS = (np.tanh, np.abs, np.positive, lambda x: np.sin(2 * x), lambda x: x > 0.5, lambda x: np.maximum(x, 0))
ACTIVE_COLUMN_COUNT = 15
# Each of these columns interacts with the numeric column before it.
INTERACTING_COLUMNS = (1, 3, 8)


def generate_mixed_table(row_count, column_count, *, class_count=2, level_count=6, seed=0):
    """Return X and y. Every fifth column is categorical, and every seventh, if numeric, has 5% missing values.

    The first 15 columns affect the target, with decreasing strength, and three pairs of them interact.
    `class_count=0` gives a numeric target. `seed` changes the rows but not the coefficients, so another seed gives
    test rows. The table is built one column at a time, so that the peak memory is little more than its size.
    """
    coefficient_rng = np.random.default_rng(0)
    row_rng = np.random.default_rng([seed, 1])
    output_count = class_count if class_count > 2 else 1
    linear_predictor = np.zeros((row_count, output_count))

    def add_term(term, strength):
        signs = coefficient_rng.choice([-1, 1], output_count)
        linear_predictor[:] += np.outer(term - term.mean(), strength * signs)

    columns = {}
    previous_values = 0
    for index in range(column_count):
        if index % 5 == 4:
            codes = row_rng.integers(level_count, size=row_count, dtype=np.int32)
            values = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(level_count)])
            if index < ACTIVE_COLUMN_COUNT:
                add_term(coefficient_rng.normal(size=level_count)[codes], 0.4)
        else:
            # Unit variance, and a correlation of 0.4 with the previous numeric column.
            values = 0.4 * previous_values + 0.84**0.5 * row_rng.normal(size=row_count)
            if index < ACTIVE_COLUMN_COUNT:
                shape_function = SHAPE_FUNCTIONS[index % len(SHAPE_FUNCTIONS)]
                add_term(shape_function(values), (1 + index) ** -0.4)
            if index in INTERACTING_COLUMNS:
                add_term(values * np.tanh(previous_values), 0.5)
            previous_values = values
            if index % 7 == 6:
                values = np.where(row_rng.random(row_count) < 0.05, np.nan, values)
        columns[f"x{index}"] = values
    y = _draw_target(linear_predictor, class_count, row_rng)
    return pd.DataFrame(columns, copy=False), pd.Series(y, name="y")


def _draw_target(linear_predictor, class_count, rng):
    """Draw from a softmax, logistic or Gaussian model. `linear_predictor` has shape (n_rows, n_outputs)."""
    row_count = len(linear_predictor)
    if class_count > 2:
        return (linear_predictor + rng.gumbel(size=linear_predictor.shape)).argmax(axis=1)
    if class_count == 2:
        return (linear_predictor[:, 0] > rng.logistic(size=row_count)).astype(np.int8)
    return linear_predictor[:, 0] + rng.normal(size=row_count)
