"""What a paper reports beside an effect: balance, overlap, modifiers, and sensitivity to unmeasured confounding."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.estimability import has_interval
from potentia.inference.estimands.equation import adjust_terms, solve_equation
from potentia.inference.linear_algebra import center_terms, compute_sums_of_squares
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.numeric import NumericTerms
from potentia.inference.treatment.arms import Arm
from potentia.inference.treatment.treatment_effects import TreatmentEffects, compute_contrast_weights
from potentia.inference.treatment.treatment_fit import Question, TreatmentFit
from potentia.inference.variance.multiple_testing import combine_p_values, compute_q_values

_PROPENSITY_BIN_COUNT = 20
_MAX_TREATMENT_LEVELS = 3
_MAX_MODIFIER_LEVELS = 7
_SENSITIVITY_LEVEL = 0.95


def compute_balance(fit: TreatmentFit, question: Question) -> pd.DataFrame:
    """Return each other input's standardized difference. Of several levels and contrasts, it is the largest."""
    sample = fit.cross_fit.sample
    setup = fit.prepare(question)
    reference, *others = setup.comparison.arms
    crude_weights = [_compute_crude_weights(sample, fit.terms, reference, arm) for arm in others]
    adjusted_weights = [
        compute_contrast_weights(setup, fit.list_populations(setup, [reference, arm])[0]) for arm in others
    ]
    weights = np.array([crude_weights, adjusted_weights])
    differences = {}
    for index, terms in sorted(fit.cross_fit.inputs.items()):
        if terms is not fit.terms and terms.main_count:
            values = terms.evaluate(sample.get_completed(index), terms.main_count)
            spreads = np.sqrt(compute_sums_of_squares(values, sample.weights) / sample.weights.sum())
            standardized = (weights @ values.T / np.where(spreads > 0, spreads, np.inf)).reshape(2, -1)
            differences[terms.column.name] = standardized[[0, 1], np.abs(standardized).argmax(axis=1)]
    return pd.DataFrame(differences.values(), pd.Index(differences, name="input"), ["before", "after"], dtype=float)


def compute_overlap(fit: TreatmentFit) -> pd.DataFrame:
    labels, members, propensity = fit.treatment.group_by_propensity()
    bins = np.minimum((propensity * _PROPENSITY_BIN_COUNT).astype(np.intp), _PROPENSITY_BIN_COUNT - 1)
    frequencies = fit.cross_fit.sample.design.row_frequencies
    counts = np.concatenate([np.bincount(bins[rows], frequencies[rows], _PROPENSITY_BIN_COUNT) for rows in members])
    centers = (np.arange(_PROPENSITY_BIN_COUNT) + 0.5) / _PROPENSITY_BIN_COUNT
    return pd.DataFrame(
        {
            "value": np.repeat(labels, len(centers)),
            "propensity": np.tile(centers, len(labels)),
            "rows": counts.astype(int),
        }
    )


def screen_modifiers(fit: TreatmentFit) -> pd.DataFrame:
    """Test, for each other input, whether the overlap-weighted difference varies along it."""
    cross_fit = fit.cross_fit
    response_fit = cross_fit.fits[0]
    default_fit = fit.default_fit
    is_estimable = has_interval(default_fit.effects.reported[0].status.min(axis=0))
    leading_terms = np.flatnonzero(is_estimable[: min(fit.treatment.leading_count, _MAX_TREATMENT_LEVELS)])
    residuals = default_fit.main_terms[0].residuals[leading_terms]
    fixed_effects = cross_fit.sample.source.fixed_effects
    inputs = [
        terms for index, terms in cross_fit.inputs.items() if terms is not fit.terms and index not in fixed_effects
    ]
    p_values = dict.fromkeys((terms.column.name for terms in inputs), np.nan)
    for batch in cross_fit.iter_batches(inputs if len(residuals) else []):
        products = [
            np.vstack([residuals, *(residuals * modifier for modifier in _evaluate_modifiers(cross_fit.sample, terms))])
            for terms in batch
        ]
        adjusted = adjust_terms(response_fit, products, [fit.plan.adjustment] * len(batch))
        for terms, adjusted_terms in zip(batch, adjusted, strict=True):
            estimate = solve_equation(response_fit.scale, adjusted_terms, default_fit.working_changes[0]).estimate(
                response_fit.scale
            )
            tested = np.arange(len(residuals), len(adjusted_terms.residuals))
            trend = tested[: len(residuals)] if terms.has_slope else tested
            p_values[terms.column.name] = combine_p_values(
                [combine_p_values(estimate.test(term_indices)) for term_indices in (trend, tested)]
            )
    table = pd.DataFrame({"p_value": pd.Series(p_values, dtype=float)}).rename_axis("input")
    return table.assign(q_value=compute_q_values(table["p_value"])).sort_values("p_value", kind="stable")


def compute_sensitivity(effects: TreatmentEffects, question: Question) -> pd.DataFrame:
    """Return Cinelli and Hazlett's (2020) robustness values, and for a ratio VanderWeele and Ding's E-values."""
    cross_fit = effects.first.cross_fit
    source = cross_fit.sample.source
    table = effects.tabulate_effects(question, "difference", _SENSITIVITY_LEVEL)[0][["input", "contrast", "outcome"]]
    # The partial R² is a function of the classical t statistic, whichever standard error the interval uses.
    t_statistics: list[float] = []
    for position in range(1, len(effects.first.prepare(question).comparison.arms)):
        estimate = effects.estimate_contrast(question, position, "difference").estimate
        model_errors = np.sqrt(estimate.model_covariance[:, 0, 0] + TINY)
        t_statistics.extend(np.where(has_interval(estimate.status[:, 0]), estimate.values[:, 0] / model_errors, np.nan))
    term_count = len(cross_fit.model.terms) + cross_fit.fits[0].residualizer.fixed_effects.level_count
    df = max(source.design.observation_count - term_count, 2)
    critical_f = stdtrit(df - 1, (1 + _SENSITIVITY_LEVEL) / 2) / np.sqrt(df - 1)
    partial_f = np.abs(t_statistics) / np.sqrt(df)
    table = table.assign(
        robustness_value=compute_robustness_value(partial_f, 0),
        robustness_value_ci=compute_robustness_value(partial_f, critical_f),
    )
    if source.target.family.ratio_column:
        ratios = effects.tabulate_effects(question, "ratio", _SENSITIVITY_LEVEL)[0]
        nearest_to_one = np.minimum(np.maximum(ratios["ci_low"], 1), ratios["ci_high"])
        table = table.assign(e_value=compute_e_value(ratios["effect"]), e_value_ci=compute_e_value(nearest_to_one))
    return table


def compute_robustness_value(partial_f: NDArray, critical_f: float) -> NDArray[np.float64]:
    """Return the partial R² with both treatment and outcome that brings Cohen's `partial_f` down to `critical_f`."""
    squared_excess = np.square(np.maximum(partial_f - critical_f, 0))
    equal_strength = (np.sqrt(np.square(squared_excess) + 4 * squared_excess) - squared_excess) / 2
    # With very few degrees of freedom, a confounder does most harm with less than its full strength on the outcome.
    extreme = (np.square(partial_f) - critical_f**2) / (1 + np.square(partial_f))
    return np.where((partial_f * critical_f > 1) & (partial_f > critical_f), extreme, equal_strength)


def compute_e_value(ratios: pd.Series) -> pd.Series:
    larger = np.maximum(ratios, 1 / ratios)
    return larger + np.sqrt(larger) * np.sqrt(larger - 1)


def _compute_crude_weights(sample: InferenceSample, terms: InputTerms, reference: Arm, arm: Arm) -> NDArray[np.float64]:
    """Return the weights of a difference of two means or, for a numeric treatment, of a simple regression."""
    weights = sample.weights
    if not isinstance(terms, NumericTerms):
        return weights * (arm.members / (weights @ arm.members) - reference.members / (weights @ reference.members))
    [centered] = center_terms(terms.evaluate(sample.get_observed(terms.index), 1), weights)
    shifts = arm.values - reference.values
    shift = shifts[np.nanargmax(np.abs(shifts))]
    return shift / terms.spread * weights * centered / (weights @ centered**2)


def _evaluate_modifiers(sample: InferenceSample, terms: InputTerms) -> NDArray[np.float64]:
    """Return a numeric input's centered rank and its square, or the indicators of the more frequent levels."""
    values = sample.get_observed(terms.index)
    if isinstance(terms, NumericTerms):
        ranks = 2 * terms.compute_ranks(values) - 1
        return np.array([ranks, np.square(ranks) - 1 / 3])
    indicators = terms.evaluate(values, _MAX_MODIFIER_LEVELS)
    return indicators[indicators @ sample.design.row_frequencies >= 2 * config.MIN_ROWS]
