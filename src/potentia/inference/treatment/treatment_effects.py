"""The tables of one treatment's effects and adjusted means, pooled over the imputations."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.diagnostics.phrases import format_list
from potentia.diagnostics.records import Diagnostic, make_warning
from potentia.errors import InputError
from potentia.families.base import TINY, compute_bounded_exp
from potentia.inference import config
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimability import Estimability, format_status, has_interval, has_test
from potentia.inference.results.diagnostics import diagnose_plans
from potentia.inference.sample import InferenceSample
from potentia.inference.treatment.arm_counts import count_arm
from potentia.inference.treatment.arms import Arm
from potentia.inference.treatment.hazard_ratios import estimate_log_hazard_ratios
from potentia.inference.treatment.populations import POPULATIONS, Population
from potentia.inference.treatment.restricted_mean import RestrictedMeanFit
from potentia.inference.treatment.treatment_fit import Question, Setup, TreatmentFit
from potentia.inference.variance.estimate import Estimate, compute_ci_half_width, pool_imputations
from potentia.inference.variance.influence import Influence

_SURVIVAL_SCALES = ("hazard_ratio", "rmst")
_SCALES = ("difference", "ratio", "odds_ratio", *_SURVIVAL_SCALES)
_RATIO_SCALES = ("ratio", "odds_ratio", "hazard_ratio")


class _Obstacle(NamedTuple):
    """Why a population has no estimate."""

    status: Estimability = Estimability.OK
    diagnostic: Diagnostic | None = None


class ContrastEstimate(NamedTuple):
    """One arm against the reference, with one term per subgroup. A ratio is on the log scale."""

    estimate: Estimate
    diagnostics: list[Diagnostic]


class TreatmentEffects:
    def __init__(self, cross_fits: Sequence[CrossFit], column: int, source: Sample) -> None:
        """`source` is the table as it was observed. That of a cross-fit can hold imputed values."""
        self._all_rows = InferenceSample.from_sample(source)
        self.first = TreatmentFit(cross_fits[0], column, self._all_rows)
        self.fits = [
            self.first,
            *(TreatmentFit(cross_fit, column, self._all_rows, self.first) for cross_fit in cross_fits[1:]),
        ]
        self.name = self.first.terms.column.name
        self._sample = cross_fits[0].sample

    def tabulate_effects(self, question: Question, scale: str, level: float) -> tuple[pd.DataFrame, list[Diagnostic]]:
        self._require_scale(scale)
        if scale == "hazard_ratio" and question.among in POPULATIONS:
            # A conditional ratio compares rows that are otherwise alike, whichever population was asked for.
            question = replace(question, among="overlap")
        setup = self.first.prepare(question)
        reference, *others = setup.comparison.arms
        tables = []
        diagnostics = []
        contrasts = self._estimate_contrasts(question, scale)
        for label, arm, contrast in zip(setup.comparison.contrast_labels, others, contrasts, strict=True):
            estimate = contrast.estimate
            diagnostics += contrast.diagnostics
            table = self._tabulate(setup, estimate, level, is_log=scale in _RATIO_SCALES)
            by_subgroup = self._count_population(setup, [reference, arm])
            table = table.assign(**{name: np.resize(values, len(table)) for name, values in by_subgroup.items()})
            if question.by is not None:
                table["heterogeneity_p_value"] = np.repeat(_test_heterogeneity(estimate), len(setup.subgroups.labels))
            table["adjustment"] = self._describe_adjustment()
            if scale == "hazard_ratio":
                table["outcome"] = self._sample.source.target.index_names[0]
                table["adjustment"] = self.first.plan.kinds[-1]
            table["status"] = format_status(estimate.status).ravel()
            for prefix, counted_arm in (("treated_", arm), ("reference_", reference)):
                table = table.assign(**self._count_arm(setup, counted_arm, prefix, len(table)))
            table.insert(0, "contrast", label)
            tables.append(table)
        table = pd.concat(tables, ignore_index=True)
        table.insert(0, "input", self.name)
        return table, self._add_common_diagnostics(setup, diagnostics)

    def tabulate_means(self, question: Question, level: float) -> tuple[pd.DataFrame, list[Diagnostic]]:
        setups = [fit.prepare(question) for fit in self.fits]
        setup = setups[0]
        arms = setup.comparison.arms
        means = [fit.estimate_means(setup, setup.comparison.arms) for fit, setup in zip(self.fits, setups, strict=True)]
        obstacles = self._find_obstacles(setup, arms, means[0])
        status = np.array([obstacle.status for obstacle in obstacles])
        if self.first.plan.is_staggered:
            status[:] = Estimability.NOT_IDENTIFIED
        tables = []
        for position, arm in enumerate(arms):
            estimates = [
                fit.estimate(setup, by_arm[position])
                for fit, setup, by_arm in zip(self.fits, setups, means, strict=True)
            ]
            table = self._tabulate(setup, pool_imputations(estimates).restrict(status), level, is_log=False)
            if self._sample.family.is_probability:
                table[["effect", "ci_low", "ci_high"]] = table[["effect", "ci_low", "ci_high"]].clip(0, 1)
            table.insert(0, "value", arm.label)
            table = table.drop(columns="p_value").rename(columns={"effect": "mean"})
            tables.append(table.assign(**self._count_arm(setup, arm, "", len(table))))
        diagnostics = [obstacle.diagnostic for obstacle in obstacles if obstacle.diagnostic is not None]
        return pd.concat(tables, ignore_index=True), self._add_common_diagnostics(setup, diagnostics)

    def estimate_contrast(self, question: Question, position: int, scale: str) -> ContrastEstimate:
        """Compare the arm at `position` with the reference."""
        if self.first.plan.is_staggered:
            return self._estimate_staggered(question, scale)
        estimates = []
        obstacles: list[_Obstacle] = []
        for fit in self._restricted_mean_fits if scale == "rmst" else self.fits:
            setup = fit.prepare(question)
            arms = [setup.comparison.arms[0], setup.comparison.arms[position]]
            means = fit.estimate_means(setup, arms)
            obstacles = obstacles or self._find_obstacles(setup, arms, () if scale == "rmst" else means)
            estimates.append(fit.estimate(setup, _transform_mean(means[1], scale) - _transform_mean(means[0], scale)))
        return self._apply_obstacles(pool_imputations(estimates), obstacles, "no_ratio")

    def count_eligible(self, setup: Setup) -> NDArray[np.float64]:
        """Return each subgroup's number of observations of which the question can be asked."""
        return setup.subgroups.sum_values(self._all_rows.design.row_frequencies * self._find_eligible(setup))

    @cached_property
    def _restricted_mean_fits(self) -> list[TreatmentFit]:
        return [RestrictedMeanFit(fit) for fit in self.fits]

    def _require_scale(self, scale: str) -> None:
        family = self._sample.family
        if scale not in _SCALES:
            raise InputError(f"scale must be one of {format_list(_SCALES)}, not {scale!r}.")
        if scale == "odds_ratio" and not family.is_probability:
            raise InputError("An odds ratio needs an outcome that is a probability. Choose 'ratio' or 'difference'.")
        if scale in _SURVIVAL_SCALES and not family.is_censored:
            raise InputError(f"scale={scale!r} needs a time to an event. Choose 'ratio' or 'difference'.")
        if scale == "rmst" and self.first.cross_fit.is_conditional:
            raise InputError(
                "scale='rmst' cannot be estimated within small sets, because their stratified Cox model has no common "
                "baseline hazard. Choose 'hazard_ratio' or 'difference'."
            )

    def _estimate_contrasts(self, question: Question, scale: str) -> list[ContrastEstimate]:
        """Compare each other arm with the reference."""
        setup = self.first.prepare(question)
        reference, *others = setup.comparison.arms
        if scale != "hazard_ratio" or self.first.plan.is_staggered:
            return [self.estimate_contrast(question, position, scale) for position in range(1, 1 + len(others))]
        by_imputation = [estimate_log_hazard_ratios(fit, fit.prepare(question)) for fit in self.fits]
        return [
            self._apply_obstacles(
                pool_imputations(estimates), self._find_obstacles(setup, [reference, arm], ()), "no_hazard_ratio"
            )
            for arm, *estimates in zip(others, *by_imputation, strict=True)
        ]

    def _apply_obstacles(self, estimate: Estimate, obstacles: Sequence[_Obstacle], range_kind: str) -> ContrastEstimate:
        """`range_kind` is the kind of the warning for a ratio that does not exist."""
        status = np.array([obstacle.status for obstacle in obstacles])
        diagnostics = [obstacle.diagnostic for obstacle in obstacles if obstacle.diagnostic is not None]
        if ((estimate.status == Estimability.OUT_OF_RANGE) & (status == Estimability.OK)).any():
            diagnostics.append(make_warning(range_kind, self.name))
        return ContrastEstimate(estimate.restrict(status), diagnostics)

    def _estimate_staggered(self, question: Question, scale: str) -> ContrastEstimate:
        """Only the treated rows have an effect that untreated rows identify."""
        if question.by is not None:
            raise InputError(
                f"Units adopt {self.name!r} at different times, so its effect cannot be split by subgroup. Fit a model "
                "to the units of each subgroup."
            )
        setup = self.first.prepare(question)
        reference, arm = setup.comparison.arms
        scale_index = 0 if scale == "difference" else -1
        estimate = pool_imputations([fit.default_fit.effects.reported[scale_index] for fit in self.fits])
        # The default effect is that of the level with a term.
        sign = self.first.terms.evaluate(arm.values[:1]) - self.first.terms.evaluate(reference.values[:1])
        estimate = estimate.apply_contrasts(sign)
        if scale == "hazard_ratio":
            return ContrastEstimate(estimate, [])
        if scale != "difference" and not self._sample.family.takes_exposure:
            estimate = estimate.restrict(Estimability.NOT_IDENTIFIED)
        if question.among == "treated":
            return ContrastEstimate(estimate, [])
        return ContrastEstimate(
            estimate.restrict(Estimability.NOT_IDENTIFIED), [make_warning("only_treated", self.name)]
        )

    def _find_obstacles(self, setup: Setup, arms: Sequence[Arm], means: Sequence[Influence]) -> list[_Obstacle]:
        populations = self.first.list_populations(setup, arms)
        is_impossible = np.zeros(len(populations), bool)
        for mean in means if self._sample.family.is_probability else ():
            # A probability that is clearly impossible can only have been extrapolated from dissimilar rows.
            excess = np.abs(mean.values - 0.5) - 0.5
            if excess.max() > 0:
                std_errors = self.first.estimate(setup, mean).std_errors
                is_impossible |= (excess > config.CURVE_CRITICAL_VALUE * std_errors).any(axis=0)
        labels = setup.subgroups.labels if setup.question.by is not None else ("",)
        return [self._find_obstacle(setup, *parts) for parts in zip(populations, labels, is_impossible, strict=True)]

    def _find_obstacle(self, setup: Setup, population: Population, group: str, is_impossible: bool) -> _Obstacle:
        is_included = population.fractions > 0
        if self._count_smallest_arm(setup, population) < config.MIN_ROWS:
            return _Obstacle(
                Estimability.TOO_FEW_ROWS, make_warning("thin_arm", self.name, group=group, least=config.MIN_ROWS)
            )
        is_identified = all(setup.correction.is_identified(arm, population.fractions) for arm in population.arms)
        if not is_identified or self.first.plan.status == Estimability.COLLINEAR:
            return _Obstacle(Estimability.COLLINEAR, make_warning("determined_treatment", self.name, group=group))
        if not population.has_overlap and self.first.plan.adoption is None:
            diagnostic = make_warning(
                "no_overlap",
                self.name,
                among=population.among,
                group=group,
                is_step=population.is_step,
                lacking=population.count(is_included & population.lacks_overlap),
                rows=population.count(is_included),
                works=population.list_alternatives(),
            )
            return _Obstacle(Estimability.NO_OVERLAP, diagnostic)
        if is_impossible:
            return _Obstacle(Estimability.OUT_OF_RANGE, make_warning("impossible_mean", self.name, group=group))
        if not self.first.terms.has_slope and self._count_clusters(population) < config.MIN_CLUSTERS_PER_LEVEL:
            return _Obstacle(Estimability.TOO_FEW_CLUSTERS, make_warning("too_few_groups", self.name))
        return _Obstacle()

    def _count_smallest_arm(self, setup: Setup, population: Population) -> int:
        """Count only rows whose treatment was observed. A numeric treatment's arms share all rows."""
        rows = self._sample.rows
        if self.first.terms.has_slope:
            return population.count((population.fractions > 0) & self._find_eligible(setup)[rows])
        return min(population.count(self._find_members(arm)[rows] & population.members) for arm in population.arms)

    def _count_clusters(self, population: Population) -> float:
        """Return the number of clusters in the smallest arm."""
        groups = self._sample.design.groups
        if groups is None:
            return np.inf
        return min(len(np.unique(groups[arm.members & population.members])) for arm in population.arms)

    def _add_common_diagnostics(self, setup: Setup, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        plan_diagnostics = diagnose_plans(self._sample.source.schema.names, [self.first.plan])
        diagnostics = [*diagnostics, *plan_diagnostics, *setup.subgroups.diagnostics]
        if not self.first.terms.has_slope:
            is_excluded = ~self._find_eligible(setup)
            if is_excluded.any():
                excluded_count = int(self._all_rows.design.row_frequencies @ is_excluded)
                diagnostics.append(make_warning("rarer_levels", self.name, rows=excluded_count))
        return list(dict.fromkeys(diagnostics))

    def _describe_adjustment(self) -> str:
        if self.first.is_classical:
            return "linear"
        # The correction lets the effect vary with the other inputs.
        return "interactions"

    def _find_eligible(self, setup: Setup) -> NDArray[np.bool_]:
        return setup.comparison.find_eligible(self._all_rows.get_observed(self.first.terms.index))

    def _find_members(self, arm: Arm) -> NDArray[np.bool_]:
        observed = self._all_rows.get_observed(self.first.terms.index)
        return np.isnan(observed) if np.isnan(arm.value or 0) else observed == arm.value

    def _count_population(self, setup: Setup, arms: Sequence[Arm]) -> dict[str, NDArray]:
        is_included = self._find_eligible(setup)
        if setup.question.among == "treated":
            is_included = is_included & self._find_members(arms[-1])
        rows = setup.subgroups.sum_values(self._all_rows.design.row_frequencies * is_included)
        effective_rows = []
        for population in self.first.list_populations(setup, arms):
            # Kish's count of the weights that the estimate gives to the rows' outcomes.
            weights = np.abs(compute_contrast_weights(setup, population))
            effective_rows.append(
                weights.sum() ** 2 / (np.square(weights) @ (1 / self._sample.design.row_frequencies) + TINY)
            )
        return {"rows": rows.astype(int), "effective_rows": np.rint(effective_rows).astype(int)}

    def _count_arm(self, setup: Setup, arm: Arm, prefix: str, length: int) -> dict[str, NDArray]:
        """Return the observations and the events of an arm by subgroup, repeated to `length`."""
        rows = events = np.full(len(setup.subgroups.labels), np.nan)
        if arm.value is not None:
            rows, events = count_arm(self._all_rows, self.first.terms.index, self._find_members(arm), setup.subgroups)
        return {f"{prefix}rows": np.resize(rows, length), f"{prefix}events": np.resize(events, length)}

    def _tabulate(self, setup: Setup, estimate: Estimate, level: float, is_log: bool) -> pd.DataFrame:
        values = estimate.reported_values
        std_errors = estimate.std_errors
        half_widths = compute_ci_half_width(std_errors, estimate.df, level)
        bounds = np.array([values, values - half_widths, values + half_widths])
        if is_log:
            bounds = compute_bounded_exp(bounds)
            std_errors = std_errors * bounds[0]
        columns = {"effect": bounds[0], "std_error": std_errors, "ci_low": bounds[1], "ci_high": bounds[2]}
        columns["p_value"] = np.where(has_interval(estimate.status), estimate.p_values, np.nan)
        outcomes = self.first.cross_fit.response_scale.names
        groups = setup.subgroups.labels
        labels = {"outcome": np.repeat(outcomes, len(groups)), "group": np.tile(groups, len(outcomes))}
        return pd.DataFrame(labels | {name: column.ravel() for name, column in columns.items()})


def compute_contrast_weights(setup: Setup, population: Population) -> NDArray[np.float64]:
    """Return the weight of each row's outcome in the difference between the population's two arms."""
    reference, other = (setup.correction.estimate_mean(arm, population.fractions) for arm in population.arms)
    return (other - reference).loadings[0, 0]


def _transform_mean(mean: Influence, scale: str) -> Influence:
    """Return the mean, its logarithm or its log-odds. It is NaN where that is undefined."""
    if scale not in _RATIO_SCALES:
        return mean
    complements = 1 - mean.values if scale == "odds_ratio" else np.ones_like(mean.values)
    is_defined = (mean.values > 0) & (complements > 0)
    values = np.where(is_defined, mean.values, 1)
    complements = np.where(is_defined, complements, 1)
    return mean.transform(np.where(is_defined, np.log(values / complements), np.nan), 1 / (values * complements))


def _test_heterogeneity(estimate: Estimate) -> NDArray[np.float64]:
    """Return each outcome's p-value that the subgroups with an estimate all have the same effect."""
    p_values = np.full(len(estimate.values), np.nan)
    for outcome, is_testable in enumerate(has_test(estimate.status)):
        selection = np.eye(len(is_testable))[is_testable]
        if len(selection) > 1:
            p_values[outcome] = estimate.apply_contrasts(selection[1:] - selection[0]).test()[outcome]
    return p_values
