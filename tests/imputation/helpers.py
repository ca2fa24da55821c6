"""Samples with deleted values, and least squares pooled by Rubin's rules."""

import numpy as np
import pandas as pd
from scipy.special import expit

from potentia.data.sample import prepare_sample
from potentia.imputation import iter_imputations
from potentia.training.survival_baseline import fit_survival_models


def make_sample(X, y, classify=False, **options):
    sample = prepare_sample(X, y, classify=classify, check_target_codes=False, **options)
    return fit_survival_models(sample, refit_baseline=True)


def delete_values(X, names, probability, rng):
    return X.assign(**{name: X[name].mask(rng.random(len(X)) < probability) for name in names})


def make_confounded_table(row_count, rng):
    """Return a table in which the confounder `z` determines who gets the treatment `t`."""
    z = rng.normal(size=row_count)
    return pd.DataFrame({"t": (rng.random(row_count) < expit(1.5 * z)) * 1.0, "z": z})


def list_completed_tables(sample, count=5, seed=0):
    """Return the imputations as frames, in which a category has its labels."""
    tables = []
    for arrays in iter_imputations(sample, count, seed):
        table = {}
        for column, values in zip(sample.schema.columns, arrays, strict=True):
            table[column.name] = np.array(column.levels)[values] if column.kind == "category" else values
        tables.append(pd.DataFrame(table))
    return tables


def fit_least_squares(table, y, weights=None):
    """Return the coefficients of the numeric columns and of the levels, and their classical variances."""
    design = pd.get_dummies(table, drop_first=True).assign(intercept=1)
    root_weights = np.ones(len(table)) if weights is None else np.sqrt(weights)
    matrix = design.to_numpy(float) * root_weights[:, np.newaxis]
    response = np.asarray(y) * root_weights
    inverse = np.linalg.inv(matrix.T @ matrix)
    coefficients = inverse @ matrix.T @ response
    residual_variance = np.sum((response - matrix @ coefficients) ** 2) / (len(matrix) - len(inverse))
    return pd.Series(coefficients, design.columns), pd.Series(residual_variance * inverse.diagonal(), design.columns)


def pool_fits(fits):
    """Return the pooled coefficients and standard errors of (coefficients, variances) pairs."""
    coefficients, variances = (pd.DataFrame(list(parts)) for parts in zip(*fits, strict=True))
    return coefficients.mean(), np.sqrt(variances.mean() + (1 + 1 / len(fits)) * coefficients.var())


def estimate_pooled(sample, y, transform=lambda table: table, weights=None):
    """Return the mean least-squares coefficients of the completed tables, after `transform`."""
    return pool_fits([fit_least_squares(transform(table), y, weights) for table in list_completed_tables(sample)])[0]
