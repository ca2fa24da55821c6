"""The experiment of "Collective Interpretation and Potential Joint Information Maximization" (2016)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from potentia import measures
from potentia.diagnostics.phrases import format_count
from potentia.estimators import PotentialityClassifier
from potentia.networks.rules import JointInformation
from potentia.papers import paper_tables
from potentia.studies import protocol
from potentia.studies.protocol import Split, StudyData
from potentia.training.presets import PRESETS

#: The rows of Table 1. The last is not in the paper.
JOINT = "joint"
BACKPROPAGATION = "backpropagation"
LOGISTIC = "logistic"
WEIGHT_DECAY = "weight decay"

#: r is 0 at the first step, so that step is plain training.
PLAIN_STEP = 1
WEIGHT_DECAY_CANDIDATES = (1.0, 3.0, 10.0, 30.0)
MIN_COLLINEAR_CORRELATION = 0.8
#: The paper reports no gain with fewer than 1,000 modelling rows. That claim is tested with this many.
SMALL_SAMPLE_SIZE = 500
# A higher r alone adds no information, because retraining restores the weights. So the learning rate is lowered too.
_HIGH_INFORMATION_RATE_FACTOR = 0.1


@dataclass(frozen=True)
class Trial:
    """The results of one seed's ten members, which the paper calls data sets and the report calls draws."""

    model: PotentialityClassifier
    logistic: paper_tables.LogisticDraws
    optimal_step: int
    history: pd.DataFrame  # The members' mean `error`, `information` and `strong_weight_count`, by step.
    high_information_history: pd.DataFrame  # `error` and `information`, with a higher r and a lower learning rate.
    table: pd.DataFrame  # Table 1.
    weight_decay: float  # The value that the validation loss selected for the control.
    small_sample_errors: pd.Series  # Each method's mean test error. NaN if the table is too small to subsample.
    collinear_pair: tuple[str, ...]  # Empty if no two numeric inputs are collinear.


@dataclass(frozen=True)
class Experiment:
    rule: JointInformation
    trials: list[Trial]

    @property
    def table(self) -> pd.DataFrame:
        return self.trials[0].table

    @property
    def extra_tables(self) -> dict[str, pd.DataFrame]:
        return {}

    @property
    def description(self) -> str:
        return f"r rises from 0 to {self.rule.r_max:g} in {format_count(self.rule.steps, 'step')}."

    def stack_histories(self, measure: str) -> pd.DataFrame:
        """Return a column of `Trial.history`, of shape (n_seeds, n_steps)."""
        return stack_series([trial.history[measure] for trial in self.trials])

    def stack_tables(self, column: str) -> pd.DataFrame:
        """Return a column of Table 1, of shape (n_seeds, n_methods)."""
        return stack_series([trial.table[column] for trial in self.trials])


def stack_series(series_by_seed: list[pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(series_by_seed).reset_index(drop=True)


def build_rule(options: Mapping[str, object]) -> JointInformation:
    return protocol.override_rule("joint", JointInformation(steps=10, r_max=1.0), options)


def run_experiment(
    data: StudyData, rule_options: Mapping[str, object], max_iter: int | None = None, n_jobs: int | None = None
) -> Experiment:
    rule = build_rule(rule_options)
    trials = protocol.map_splits(partial(run_trial, rule, max_iter), data.splits, n_jobs)
    return Experiment(rule, trials)


def run_trial(rule: JointInformation, max_iter: int | None, split: Split) -> Trial:
    estimator = protocol.build_estimator("joint", rule, max_iter)
    model = protocol.fit_model(estimator, split)
    optimal_step = paper_tables.optimal_step(model)
    errors = _compute_test_errors(model, split)
    history = _summarize_steps(model, errors)
    history["strong_weight_count"] = [_count_strong_weights(model, step) for step in history.index]

    logistic = paper_tables.logistic(model, split.X, split.y)
    # A rule of one step has r = 0, so the control differs from plain training in its weight decay alone.
    plain_rule = JointInformation(steps=1)
    decay_model = protocol.tune_weight_decay(estimator, split, WEIGHT_DECAY_CANDIDATES, potentiality=plain_rule)
    rows = {
        JOINT: _summarize_networks(model, errors, optimal_step),
        BACKPROPAGATION: _summarize_networks(model, errors, PLAIN_STEP),
        LOGISTIC: _summarize_errors(1 - logistic.accuracy(split.X_test, split.y_test)),
        WEIGHT_DECAY: _summarize_networks(decay_model, _compute_test_errors(decay_model, split), PLAIN_STEP),
    }
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"))

    return Trial(
        model=model,
        logistic=logistic,
        optimal_step=optimal_step,
        history=history,
        high_information_history=_run_high_information(estimator, rule, split),
        table=table.astype({"step": "Int64", "hidden": "Int64"}),
        weight_decay=float(decay_model.weight_decay),
        small_sample_errors=_run_small_sample(estimator, split),
        collinear_pair=_find_collinear_pair(model, split),
    )


def _compute_test_errors(model: PotentialityClassifier, split: Split) -> pd.DataFrame:
    """Return the error rates, of shape (n_steps, n_members)."""
    return 1 - paper_tables.accuracy(model, split.X_test, split.y_test)


def _summarize_errors(errors: pd.Series) -> dict[str, float]:
    return {f"error_{statistic}": errors.agg(statistic) for statistic in ("mean", "std", "min", "max")}


def _summarize_steps(model: PotentialityClassifier, errors: pd.DataFrame) -> pd.DataFrame:
    information = model.history().groupby("step")["joint_information"].mean()
    return pd.DataFrame({"error": errors.mean(axis=1), "information": information})


def _summarize_networks(model: PotentialityClassifier, errors: pd.DataFrame, step: int) -> dict[str, float]:
    """Return the row of Table 1 for the model's members at `step`."""
    return {
        "step": step,
        "hidden": model.fitted_.run.hidden_layer_sizes[0],
        **_summarize_errors(errors.loc[step]),
        "information": _summarize_steps(model, errors)["information"][step],
    }


def _count_strong_weights(model: PotentialityClassifier, step: int) -> float:
    """Return the members' mean number of input-to-hidden weights that are at least half the member's largest."""
    first_layers = np.array([model.weights(member, step)[0] for member in range(model.fitted_.run.members)])
    is_strong = measures.relative_potentiality(first_layers) >= 0.5
    return float(is_strong.sum(axis=(1, 2)).mean())


def _run_high_information(estimator: PotentialityClassifier, rule: JointInformation, split: Split) -> pd.DataFrame:
    stronger_rule = JointInformation(steps=rule.steps, r_max=2 * rule.r_max)
    learning_rate = PRESETS["joint"]["learning_rate_init"] * _HIGH_INFORMATION_RATE_FACTOR
    model = protocol.fit_model(estimator, split, potentiality=stronger_rule, learning_rate_init=learning_rate)
    return _summarize_steps(model, _compute_test_errors(model, split))


def _run_small_sample(estimator: PotentialityClassifier, split: Split) -> pd.Series:
    subsample = split.subsample_modelling_rows(SMALL_SAMPLE_SIZE)
    if len(split.y) < 2 * SMALL_SAMPLE_SIZE or subsample.minority_count < protocol.MIN_ROWS_PER_CLASS:
        return pd.Series(np.nan, [JOINT, BACKPROPAGATION, LOGISTIC])
    model = protocol.fit_model(estimator, subsample)
    errors = _compute_test_errors(model, subsample).mean(axis=1)
    logistic = paper_tables.logistic(model, subsample.X, subsample.y)
    return pd.Series(
        {
            JOINT: errors[paper_tables.optimal_step(model)],
            BACKPROPAGATION: errors[PLAIN_STEP],
            LOGISTIC: 1 - logistic.accuracy(split.X_test, split.y_test).mean(),
        }
    )


def _find_collinear_pair(model: PotentialityClassifier, split: Split) -> tuple[str, ...]:
    """Return the two most correlated numeric inputs, if they reach `MIN_COLLINEAR_CORRELATION`."""
    inputs = model.encode(split.X)
    numeric_names = [column.name for column in model.fitted_.schema.columns if column.is_numeric]
    inputs = inputs.loc[:, inputs.columns.isin(numeric_names)]
    values = inputs.to_numpy()
    # The encoded inputs are standardised, so their mean products are their correlations.
    correlations = np.abs(np.triu(values.T @ values, 1)) / len(values)
    if correlations.max(initial=0) < MIN_COLLINEAR_CORRELATION:
        return ()
    indices = np.unravel_index(correlations.argmax(), correlations.shape)
    return tuple(inputs.columns[list(indices)])
