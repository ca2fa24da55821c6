"""Fit the classical model, and leave it only as far as the data support."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.adjustment.basis import Basis, Term
from potentia.inference.glm.solver import fit_glm
from potentia.inference.model_terms import ClassicalProblem, ModelTerms
from potentia.inference.models.regression_model import RegressionModel, center_network_index
from potentia.inference.sample import InferenceSample


def fit_linear_model(
    sample: InferenceSample, model_terms: ModelTerms, problem: ClassicalProblem, linear_terms: NDArray
) -> RegressionModel | None:
    """Return the regression on the linear terms, or None if the terms or the classes are too many."""
    index_count = sample.family.index_count
    multiplications = len(sample) * (index_count * len(linear_terms)) ** 2
    if model_terms.has_too_many_terms or (index_count > 2 and multiplications > config.MAX_MULTINOMIAL_MULTIPLICATIONS):
        return None
    fit = fit_glm(problem.likelihood, linear_terms, problem.indicators, problem.separation)
    return RegressionModel(sample, model_terms, problem, linear_terms, fit)


def has_enough_information(model: RegressionModel) -> bool:
    """Return whether the likelihood is far enough from separation for its fitted values to be trusted."""
    likelihood = model.likelihood
    if likelihood.family.has_dispersion:
        return True
    evaluation = model.fit.evaluation
    information = (evaluation.information @ evaluation.weights).sum()
    return bool(information >= config.MIN_INFORMATION_PER_COEFFICIENT * model.fit.coefficients.size)


def compute_network_z_score(model: RegressionModel, network_prediction: NDArray) -> float:
    """Return the robust score statistic of what the networks add to `model`. They predict out of fold."""
    fit = model.fit
    network_index = center_network_index(model.likelihood, network_prediction)
    addition = model.hat_matrix.residualize(fit.fixed_effects.absorb(network_index))
    scores = fit.evaluation.weights * (addition * fit.evaluation.scores).sum(axis=0)
    return float(scores.sum() / np.sqrt(model.sample.design.estimate_variance(scores) + TINY))


def compute_relevance(model: RegressionModel) -> NDArray[np.float64]:
    """Return each column's largest absolute z-score in `model`, up to a factor. It owes nothing to the seed."""
    fit = model.fit
    z_scores = np.abs(fit.coefficients) / np.sqrt(fit.inverse_information.diagonal()).reshape(fit.coefficients.shape)
    relevance = np.zeros(len(model.sample.source.columns))
    for column, terms in model.linear_slices.items():
        relevance[column] = z_scores[:, terms].max(initial=0)
    return relevance


def add_networks(model: RegressionModel, network_prediction: NDArray) -> RegressionModel:
    """Return `model` with the networks as one more term. All coefficients are refitted, so none is shrunken."""
    problem = model.problem
    shared_term = center_network_index(problem.likelihood, network_prediction)
    fit = fit_glm(
        problem.likelihood,
        model.terms,
        problem.indicators,
        problem.separation,
        start=model.fit,
        shared_term=shared_term,
    )
    return replace(model, fit=fit, network_weight=fit.shared_coefficient, network_prediction=network_prediction)


def add_terms(model: RegressionModel, basis: Basis, selected_terms: Sequence[Term]) -> RegressionModel:
    """Return `model` refitted with `selected_terms` of the basis."""
    if not selected_terms:
        return model
    problem = model.problem
    terms = np.vstack([model.terms, basis.get_values(selected_terms)])
    shared_term = None
    if model.network_prediction is not None:
        shared_term = center_network_index(problem.likelihood, model.network_prediction)
    fit = fit_glm(
        problem.likelihood, terms, problem.indicators, problem.separation, start=model.fit, shared_term=shared_term
    )
    return replace(
        model,
        terms=terms,
        fit=fit,
        selected_terms=selected_terms,
        plan=basis.plan,
        network_weight=fit.shared_coefficient,
    )


def fit_networks_only(
    sample: InferenceSample, model_terms: ModelTerms, problem: ClassicalProblem, network_prediction: NDArray
) -> RegressionModel:
    """Return the networks with refitted intercepts, for a table on which the classical model overfits."""
    constant = np.ones((1, len(sample)))
    offset = center_network_index(problem.likelihood, network_prediction)
    separation = problem.separation.without_penalty()
    fit = fit_glm(problem.likelihood, constant, problem.indicators, separation, offset)
    return RegressionModel(
        sample, model_terms, problem, constant, fit, network_weight=1.0, network_prediction=network_prediction
    )
