"""Estimates with their covariance, and the contrasts, tests and intervals that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, stdtr, stdtrit

from potentia.errors import InputError
from potentia.families.base import TINY
from potentia.inference import config
from potentia.inference.estimability import StatusArray, has_estimate, has_interval, has_test
from potentia.inference.linear_algebra import RIDGE


@dataclass(frozen=True)
class Estimate:
    """Some coefficients for each outcome. Arrays have shape (n_outcomes, n_terms), or that with a second n_terms."""

    values: NDArray[np.float64]
    covariance: NDArray[np.float64]
    #: The covariance if the rows were independent and varied as the family says.
    model_covariance: NDArray[np.float64]
    #: The degrees of freedom of Student's t.
    df: NDArray[np.float64]
    #: The degrees of freedom of each variance, given the residuals' kurtosis. Rare events make them few.
    variance_df: NDArray[np.float64]
    #: The number of clusters less the number of strata.
    design_df: float
    status: StatusArray

    @property
    def variances(self) -> NDArray[np.float64]:
        return np.einsum("okk->ok", self.covariance)

    @property
    def reported_values(self) -> NDArray[np.float64]:
        return np.where(has_estimate(self.status), self.values, np.nan)

    @property
    def std_errors(self) -> NDArray[np.float64]:
        return np.where(has_interval(self.status), np.sqrt(np.maximum(self.variances, 0)), np.nan)

    @property
    def z_scores(self) -> NDArray[np.float64]:
        return np.where(has_test(self.status), self.values / np.sqrt(np.maximum(self.variances, TINY)), np.nan)

    @property
    def p_values(self) -> NDArray[np.float64]:
        return compute_p_value(self.z_scores, 1, self.df)

    def restrict(self, status: StatusArray | int) -> Estimate:
        """Return the estimate with `status` wherever that withholds more."""
        return replace(self, status=np.maximum(self.status, status))

    def add_covariance(self, covariance: NDArray) -> Estimate:
        """Return the estimate with an independent source of error."""
        return replace(
            self, covariance=self.covariance + covariance, model_covariance=self.model_covariance + covariance
        )

    def inflate(self, factors: NDArray) -> Estimate:
        """Return the estimate with each outcome's covariance multiplied by its entry of `factors`."""
        factors = factors[:, np.newaxis, np.newaxis]
        return replace(self, covariance=self.covariance * factors, model_covariance=self.model_covariance * factors)

    def replace_terms(self, terms: NDArray[np.integer], other: Estimate) -> Estimate:
        """Return the estimate with `terms` taken from `other`, and uncorrelated with the rest. Both statuses apply."""
        changes = {}
        for name in ("values", "df", "variance_df"):
            changes[name] = getattr(self, name).copy()
            changes[name][:, terms] = getattr(other, name)
        for name in ("covariance", "model_covariance"):
            matrix = changes[name] = getattr(self, name).copy()
            matrix[:, terms] = 0
            matrix[:, :, terms] = 0
            matrix[:, terms[:, np.newaxis], terms] = getattr(other, name)
        status = self.status.copy()
        status[:, terms] = np.maximum(status[:, terms], other.status)
        return replace(self, status=status, **changes)

    def apply_contrasts(self, contrasts: NDArray) -> Estimate:
        """Return linear combinations of the terms. `contrasts` has shape (n_combinations, n_terms)."""
        # Each term's degrees of freedom count as much as the term adds to the combination's variance.
        parts = np.einsum("okk->ok", self.model_covariance)[:, np.newaxis] * np.square(contrasts) + TINY
        parts /= parts.sum(axis=-1, keepdims=True)
        return Estimate(
            values=self.values @ contrasts.T,
            covariance=contrasts @ self.covariance @ contrasts.T,
            model_covariance=contrasts @ self.model_covariance @ contrasts.T,
            df=1 / (parts / self.df[:, np.newaxis]).sum(axis=-1),
            variance_df=1 / (parts / self.variance_df[:, np.newaxis]).sum(axis=-1),
            design_df=self.design_df,
            status=(self.status[:, np.newaxis] * (contrasts != 0)).max(axis=-1),
        )

    def test(self, terms: NDArray[np.integer] | None = None) -> NDArray[np.float64]:
        """Return each outcome's p-value of Wald's test that those of `terms` that have a test are all zero."""
        terms = np.arange(self.values.shape[1]) if terms is None else terms
        is_testable = has_test(self.status[:, terms])
        p_values = np.full(len(self.values), np.nan)
        if (is_testable == is_testable[0]).all():
            return self._test(np.arange(len(p_values)), terms[is_testable[0]])
        for outcome, mask in enumerate(is_testable):
            p_values[outcome] = self._test(np.array([outcome]), terms[mask])[0]
        return p_values

    def _test(self, outcomes: NDArray, terms: NDArray) -> NDArray[np.float64]:
        count = len(terms)
        if not 0 < count <= self.design_df:
            return np.full(len(outcomes), np.nan)
        cells = np.ix_(outcomes, terms)
        blocks = np.ix_(outcomes, terms, terms)
        # The inverse of a noisy covariance is too large, so the statistic is at most that of a shrunken covariance.
        df_per_term = _compute_harmonic_mean(self.variance_df[cells]) / count
        prior_fraction = compute_prior_fraction(df_per_term)[:, np.newaxis, np.newaxis] * (count > 1)
        covariance = self.covariance[blocks]
        shrunken = (1 - prior_fraction) * covariance + prior_fraction * self.model_covariance[blocks]
        statistic = np.minimum(
            _compute_wald_statistic(self.values[cells], covariance),
            _compute_wald_statistic(self.values[cells], shrunken),
        )
        # Hotelling's T², which matters with few clusters.
        denominator_df = self.design_df - count + 1
        f_statistic = statistic / count * denominator_df / self.design_df
        return fdtrc(count, np.minimum(_compute_harmonic_mean(self.df[cells]), denominator_df), f_statistic)


def stack_outcomes(estimates: Sequence[Estimate]) -> Estimate:
    names = ("values", "covariance", "model_covariance", "df", "variance_df", "status")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(estimate, name) for estimate in estimates]) for name in names
    }
    return replace(estimates[0], **arrays)


def pool_imputations(estimates: Sequence[Estimate]) -> Estimate:
    """Combine the estimates of several imputations by Rubin's rules, with Barnard and Rubin's (1999) df."""
    count = len(estimates)
    if count == 1:
        return estimates[0]

    def average(field: str) -> NDArray[np.float64]:
        return np.mean([getattr(estimate, field) for estimate in estimates], axis=0)

    within = Estimate(
        values=average("values"),
        covariance=average("covariance"),
        model_covariance=average("model_covariance"),
        df=average("df"),
        variance_df=average("variance_df"),
        design_df=estimates[0].design_df,
        status=np.maximum.reduce([estimate.status for estimate in estimates]),
    )
    deviations = np.array([estimate.values for estimate in estimates]) - within.values
    between = np.einsum("moj,mok->ojk", deviations, deviations) / (count - 1)
    total = within.add_covariance((1 + 1 / count) * between)

    observed_fraction = (within.variances + TINY) / (total.variances + TINY)
    observed_df = (within.df + 1) / (within.df + 3) * within.df * observed_fraction
    df = 1 / (np.square(1 - observed_fraction) / (count - 1) + 1 / np.maximum(observed_df, 1))
    return replace(total, df=np.maximum(df, 1))


def compute_prior_fraction(df: NDArray) -> NDArray[np.float64]:
    """Return the weight of the model-based variance beside a sandwich with `df` degrees of freedom."""
    return config.VARIANCE_PRIOR_DF / (df + config.VARIANCE_PRIOR_DF)


def compute_p_value(values: NDArray, std_errors: NDArray | float, df: NDArray) -> NDArray[np.float64]:
    """Return the two-sided p-value of Student's t."""
    return 2 * stdtr(df, -np.abs(values) / np.maximum(std_errors, TINY))


def compute_ci_half_width(std_errors: NDArray, df: NDArray, level: float) -> NDArray[np.float64]:
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return std_errors * stdtrit(df, 0.5 + level / 2)


def _compute_harmonic_mean(values: NDArray) -> NDArray[np.float64]:
    return 1 / np.mean(1 / values, axis=-1)


def _compute_wald_statistic(values: NDArray, covariance: NDArray) -> NDArray[np.float64]:
    std_errors = np.sqrt(np.maximum(np.einsum("okk->ok", covariance), TINY))
    correlations = covariance / std_errors[:, np.newaxis] / std_errors[..., np.newaxis]
    z_scores = (values / std_errors)[..., np.newaxis]
    solution = np.linalg.solve(correlations + RIDGE * np.eye(values.shape[1]), z_scores)
    return np.maximum((z_scores * solution).sum(axis=(1, 2)), 0)
