"""The experiment of the slides "Neutralized Synchronic and Diachronic Potentiality", at several values of γ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from potentia.errors import InputError
from potentia.estimators import PotentialityClassifier
from potentia.estimators.types import HistoryMethod
from potentia.networks.rules import Neutralized
from potentia.papers import paper_tables, step_series
from potentia.studies import protocol
from potentia.studies.protocol import Split, StudyData
from potentia.studies.standins import NONLINEAR_INPUTS

#: The slides compress a network by the product of its matrices.
PROTOTYPE_METHOD: HistoryMethod = "product"
#: The slides do not give γ. These range from too weak to lower the entropy to so strong that β = 0 learns nothing.
GAMMA_CANDIDATES = (0.01, 0.03, 0.1, 0.3)
WEIGHT_DECAY_CANDIDATES = (1.0, 3.0, 10.0)
#: This many seeds run the whole grid of β by γ. The others run only what the claims need.
GRID_SEED_COUNT = 3
#: The slides' premise is that β = 0 lowers potentiality and entropy "rapidly": by half, in this fraction of the steps.
PREMISE_STEP_FRACTION = 0.2
#: The slides' last peak is at step 717, of a presumed 1,000.
LAST_PEAK_STEP_FRACTION = 0.717
#: The minimum ratio potentiality of a plateau, midway between those of the slides' optimal step and their peaks.
MIN_PLATEAU_RATIO = 0.5
PLAIN = "plain"


class _NoReduction(Neutralized):
    """The rule of the controls, for γ = 0. It skips the multiplication by 1, which would take a fifth of a fit."""

    def apply(self, layers: Sequence[NDArray], step: int, steps: int) -> None:
        pass


@dataclass(frozen=True)
class Experiment:
    rule: Neutralized  # With the headline γ.
    has_explicit_gamma: bool
    grid: pd.DataFrame  # The rows of `networks` for the seeds that ran the whole grid.
    networks: pd.DataFrame  # One row per network. Plain training has γ = 0 and no β, and weight decay has neither.
    models: dict[str, PotentialityClassifier]  # The first seed's, which share their rows and initial weights.
    table: pd.DataFrame

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        return {"strengths.csv": self.networks}

    @property
    def description(self) -> str:
        gamma = self.rule.gamma_diachronic
        meets_premise = evaluate_premise(self.grid)[gamma]
        if self.has_explicit_gamma:
            reason = f"as given, which {'meets' if meets_premise else 'does not meet'} the slides' premise"
        elif meets_premise:
            reason = "the weakest tried that meets the slides' premise. Accuracy has no part in that choice"
        else:
            reason = "the strongest tried, since none meets the slides' premise"
        return f"The headline is γ = {gamma:g}, {reason}."

    @property
    def plain_results(self) -> pd.DataFrame:
        """The measures of plain training, indexed by seed."""
        return self.networks[self.networks["gamma_diachronic"] == 0].set_index("seed")

    @property
    def weight_decay_results(self) -> pd.DataFrame:
        """The measures of tuned weight decay, indexed by seed."""
        return self.networks[self.networks["weight_decay"] > 0].set_index("seed")

    def get_results(self, beta: float) -> pd.DataFrame:
        """Return the measures at `beta` and the headline γ, indexed by seed."""
        is_headline = self.networks["gamma_diachronic"] == self.rule.gamma_diachronic
        return self.networks[is_headline & (self.networks["beta"] == beta)].set_index("seed")


def format_beta(beta: float) -> str:
    return f"β = {beta:g}"


def build_rule(options: Mapping[str, object]) -> Neutralized:
    # `run_experiment` replaces this γ with the headline, unless `options` has one.
    slides_rule = Neutralized(beta=1.2, gamma_diachronic=0.1, gamma_synchronic=1.0, cycles=1, per="weight")
    rule = protocol.override_rule("neutralized", slides_rule, options)
    for name in ("beta", "gamma_diachronic"):
        if getattr(rule, name) == 0:
            raise InputError(f"{name} must be above 0: the study already runs {name}=0 as one of its controls.")
    return rule


def build_estimator(max_iter: int | None = None) -> PotentialityClassifier:
    """Return the estimator for plain training. Its rule changes no weight, but runs and records every step."""
    estimator = protocol.build_estimator("neutralized", _NoReduction(gamma_diachronic=0.0), max_iter)
    return estimator.set_params(n_estimators=1)


def run_experiment(
    data: StudyData, rule_options: Mapping[str, object], max_iter: int | None = None, n_jobs: int | None = None
) -> Experiment:
    """Run the grid on the first seeds, and the headline γ on the others. The premise selects γ unless it is given."""
    rule = build_rule(rule_options)
    estimator = build_estimator(max_iter)
    has_explicit_gamma = "gamma_diachronic" in rule_options
    gammas = set(GAMMA_CANDIDATES)
    if has_explicit_gamma:
        gammas.add(rule.gamma_diachronic)

    grid_rules = _expand_grid(rule, sorted(gammas), [0.0, rule.beta])
    grid_tables = protocol.map_splits(partial(_run_seed, estimator, grid_rules), data.splits[:GRID_SEED_COUNT], n_jobs)
    grid = pd.concat(grid_tables, ignore_index=True)
    if not has_explicit_gamma:
        rule.set_params(gamma_diachronic=select_headline_gamma(grid))

    headline_rules = _expand_grid(rule, [rule.gamma_diachronic], [0.0, rule.beta])
    other_splits = data.splits[GRID_SEED_COUNT:]
    other_tables = protocol.map_splits(partial(_run_seed, estimator, headline_rules), other_splits, n_jobs)
    networks = pd.concat([grid, *other_tables], ignore_index=True)

    # A model holds its weights at every step, so the workers return none, and the report's few are fitted again.
    first_split = data.splits[0]
    models = {PLAIN: protocol.fit_model(estimator, first_split)}
    for variant in _expand_grid(rule, [rule.gamma_diachronic], [0.0, rule.beta / 2, rule.beta]):
        models[format_beta(variant.beta)] = protocol.fit_model(estimator, first_split, potentiality=variant)
    tabulated_models = {name: models[name] for name in (format_beta(rule.beta), format_beta(0), PLAIN)}
    return Experiment(rule, has_explicit_gamma, grid, networks, models, _tabulate_peaks(tabulated_models, first_split))


def compute_remaining_fractions(grid: pd.DataFrame) -> pd.DataFrame:
    """Return, for each γ, the mean fractions of potentiality and entropy that remain early in training at β = 0."""
    synchronic = grid[grid["beta"] == 0]
    return synchronic.groupby("gamma_diachronic")[["potentiality_left", "entropy_left"]].mean()


def evaluate_premise(grid: pd.DataFrame) -> pd.Series:
    """Return, for each γ, whether β = 0 halves both potentiality and entropy early in training."""
    return (compute_remaining_fractions(grid) <= 0.5).all(axis=1)


def select_headline_gamma(grid: pd.DataFrame) -> float:
    """Return the smallest γ that meets the premise, or else the largest. It depends on the weights alone."""
    meets_premise = evaluate_premise(grid)
    if meets_premise.any():
        return float(meets_premise.idxmax())
    return float(meets_premise.index.max())


def measure_network(model: PotentialityClassifier, split: Split) -> dict[str, float]:
    """Return one network's measures for strengths.csv. docs/papers.md describes the columns."""
    history = model.history(PROTOTYPE_METHOD).set_index("step")
    optimal_step = history["validation_loss"].idxmin()
    remaining = history.iloc[int((len(history) - 1) * PREMISE_STEP_FRACTION)] / history.iloc[0]
    measured = {
        "test_accuracy": model.score(split.X_test, split.y_test),  # The model keeps the weights of its optimal step.
        "optimal_step": optimal_step,
        "validation_loss": history["validation_loss"][optimal_step],
        **history[["potentiality", "entropy", "ratio_potentiality"]].mean(),
        "potentiality_left": remaining["potentiality"],
        "entropy_left": remaining["entropy"],
        "optimal_potentiality": history["potentiality"][optimal_step],
        "fidelity": model.fidelity_,
        **_measure_ratio_series(model, history, optimal_step),
    }
    if split.synthetic:
        measured |= _measure_nonlinear_inputs(model, split)
    return measured


def _measure_ratio_series(model: PotentialityClassifier, history: pd.DataFrame, optimal_step: int) -> dict[str, float]:
    ratios = step_series.mask_collapsed_steps(history["ratio_potentiality"], model.fitted_)
    is_nonconstant = ratios.notna()
    peak_steps = step_series.find_peak_steps(ratios)
    early_ratios = step_series.smooth_series(ratios).loc[: history.index[-1] // 3]
    last_peak_index = int((len(history) - 1) * LAST_PEAK_STEP_FRACTION)
    return {
        "share_alive": is_nonconstant.mean(),
        "nonconstant_at_last_peak": float(is_nonconstant.iloc[last_peak_index]),
        "peaks": len(peak_steps),
        "early_peaks": sum(step < optimal_step for step in peak_steps),
        "plateau": step_series.count_longest_run(early_ratios >= MIN_PLATEAU_RATIO) / len(history),
        "least_divergence": step_series.smooth_series(history["divergence"].where(is_nonconstant)).min(),
        "ratio_with_loss": _compute_rank_correlation(ratios.dropna(), history["validation_loss"][is_nonconstant]),
    }


def _measure_nonlinear_inputs(model: PotentialityClassifier, split: Split) -> dict[str, float]:
    """Return the lead of x7's individual ratio, and the permutation importance of each nonlinear input."""
    ratios = model.prototype(PROTOTYPE_METHOD)["ratio"]
    relative_ratios = ratios / ratios.max()
    measured = {"x7_lead": relative_ratios["x7"] - relative_ratios.drop("x7").max()}

    X_test = pd.DataFrame(split.X_test)
    accuracy = model.score(X_test, split.y_test)
    rng = np.random.default_rng([split.seed, 3])
    for name in NONLINEAR_INPUTS:
        permuted = X_test.assign(**{name: rng.permutation(X_test[name])})
        measured[f"{name}_importance"] = accuracy - model.score(permuted, split.y_test)
    return measured


def _compute_rank_correlation(first: pd.Series, second: pd.Series) -> float:
    if min(first.nunique(), second.nunique()) < 3:
        return np.nan
    return first.corr(second, "spearman")


def _expand_grid(rule: Neutralized, gammas: Sequence[float], betas: Sequence[float]) -> list[Neutralized]:
    return [clone(rule).set_params(gamma_diachronic=gamma, beta=beta) for gamma, beta in product(gammas, betas)]


def _run_seed(estimator: PotentialityClassifier, rules: Sequence[Neutralized], split: Split) -> pd.DataFrame:
    """Return one seed's rows of strengths.csv: plain training, each of the `rules`, and tuned weight decay."""

    def build_row(model: PotentialityClassifier, gamma: float, beta: float) -> dict[str, float]:
        return {"gamma_diachronic": gamma, "beta": beta, "seed": split.seed, **measure_network(model, split)}

    plain_model = protocol.fit_model(estimator, split)
    rows = [build_row(plain_model, gamma=0.0, beta=np.nan)]
    for rule in rules:
        model = protocol.fit_model(estimator, split, potentiality=rule)
        rows.append(build_row(model, rule.gamma_diachronic, rule.beta))
    decay_model = protocol.tune_weight_decay(estimator, split, WEIGHT_DECAY_CANDIDATES)
    rows.append(build_row(decay_model, gamma=np.nan, beta=np.nan))

    table = pd.DataFrame(rows)
    table["weight_decay"] = [0.0] * (len(rows) - 1) + [decay_model.weight_decay]
    logistic = paper_tables.logistic(plain_model, split.X, split.y)
    table["logistic_accuracy"] = logistic.accuracy(split.X_test, split.y_test).mean()
    return table


def _tabulate_peaks(models: dict[str, PotentialityClassifier], split: Split) -> pd.DataFrame:
    sections = {}
    for name, model in models.items():
        with protocol.suppress_warnings():
            accuracy = paper_tables.accuracy(model, split.X_test, split.y_test)[0]
        peaks = paper_tables.peaks(model, method=PROTOTYPE_METHOD)
        sections[name] = peaks.join(accuracy.rename("test_accuracy"), on="step")
    return pd.concat(sections, names=["training"])
