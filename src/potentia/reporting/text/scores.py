"""Sentences and tables on a model's predictive performance. `scores` is a table as `scores()` returns it."""

import math
from dataclasses import dataclass

import pandas as pd

from potentia.data.target import Target
from potentia.deployment.state import TemporalHoldout
from potentia.diagnostics.phrases import format_count
from potentia.reporting import terminology
from potentia.reporting.formatting import choose_decimals, format_number
from potentia.reporting.views import FindingsView

_GAIN_COLUMNS = ["gain", "gain_low", "gain_high"]


@dataclass(frozen=True)
class ScoreTable:
    title: str
    rows: tuple[tuple[str, ...], ...]  # The headings, then a row per model.
    note: str


def describe_skill(view: FindingsView) -> str:
    """Describe whether the networks predict better than the regression, or than a constant.

    The loss on the temporal holdout comes first if it is significantly worse than the out-of-fold loss.
    """
    scores = view.scores
    holdout = view.temporal_holdout
    terms = view.target.family.terminology
    test_rows = _describe_test_rows(view)
    loss, regression_loss = _format_losses(scores, "regression")
    losses = f"({terms.loss} {loss} against {regression_loss})"
    if view.skill == "beyond regression":
        text = f"The networks predict {test_rows} better than {terms.regression} does {losses}."
    else:
        text = f"The networks do not predict {test_rows} significantly better than {terms.regression} does {losses}."
    if view.skill == "none":
        text += f" Nor do they improve significantly on a constant ({_format_losses(scores, 'constant')[1]})."
    if view.methods is not None and not view.methods.uses_networks:
        extension = "" if view.is_classical else ", with the further terms that the data support,"
        text = f"The classical model{extension} suffices here, so the estimates do not depend on the networks. {text}"
    if holdout is None:
        return text

    loss, regression_loss = _format_losses(holdout.table, "regression")
    holdout_text = f"On the latest rows, the {terms.loss} is {loss} ({regression_loss} for {terms.regression})"
    if holdout.is_worse:
        return f"{holdout_text}, which is significantly worse than on {test_rows}. {text}"
    return f"{text} {holdout_text}."


def _describe_test_rows(view: FindingsView) -> str:
    """Name the rows of the out-of-fold scores, as distinct from those of any temporal holdout."""
    if view.run.grouped_by == "time":
        return "held-out blocks of time"
    return "held-out rows" if view.temporal_holdout is None else "rows held out at random"


def build_score_tables(view: FindingsView) -> tuple[ScoreTable, ...]:
    """Return the out-of-fold scores and those of the temporal holdout, which come first if significantly worse."""
    target = view.target
    holdout = view.temporal_holdout
    out_of_fold_table = ScoreTable(
        title=f"Scores on {_describe_test_rows(view)}",
        rows=_format_score_rows(target, view.scores),
        note=_describe_gain(target, view.scores),
    )
    if holdout is None:
        return (out_of_fold_table,)
    holdout_table = ScoreTable(
        title="Scores on the latest rows",
        rows=_format_score_rows(target, holdout.table),
        note=f"{_describe_temporal_split(holdout)} {_describe_gain(target, holdout.table)}",
    )
    if holdout.is_worse:
        return holdout_table, out_of_fold_table
    return out_of_fold_table, holdout_table


def _describe_temporal_split(holdout: TemporalHoldout) -> str:
    training_rows = format_count(holdout.training_row_count, "earlier row")
    text = f"A smaller fit on {training_rows} predicted the latest {holdout.holdout_row_count:,}"
    if holdout.start:
        text += f", those with {holdout.column} from {holdout.start} on"
    return f"{text}."


def _describe_gain(target: Target, scores: pd.DataFrame) -> str:
    gain, low, high = scores.loc["regression", _GAIN_COLUMNS]
    if math.isnan(low):
        decimals = choose_decimals(gain, 2)
        interval = "no interval is supported"
    else:
        decimals = choose_decimals(high - low, 2)
        low_text = format_number(low, signed=True, decimals=decimals)
        high_text = format_number(high, signed=True, decimals=decimals)
        interval = f"95% CI {low_text} to {high_text}"
    gain_text = format_number(gain, signed=True, decimals=decimals)
    return f"Gain in {target.family.terminology.loss} over regression: {gain_text} ({interval})."


def _format_score_rows(target: Target, scores: pd.DataFrame) -> tuple[tuple[str, ...], ...]:
    """Return the headings, followed by a row per model."""
    metrics = scores.columns.drop(_GAIN_COLUMNS)
    decimals = {metric: _choose_score_decimals(scores[metric]) for metric in metrics}
    rows = [("Model", *(terminology.get_metric_name(target, metric) for metric in metrics))]
    for model, model_name in terminology.get_model_names(target).items():
        cells = [format_number(scores.loc[model, metric], decimals=decimals[metric]) for metric in metrics]
        rows.append((model_name, *cells))
    return tuple(rows)


def _format_losses(scores: pd.DataFrame, baseline: str) -> tuple[str, str]:
    """Return the losses of potentia and of the model `baseline`, with the same number of decimals."""
    losses = scores["loss"]
    decimals = _choose_score_decimals(losses)
    return format_number(losses["potentia"], decimals=decimals), format_number(losses[baseline], decimals=decimals)


def _choose_score_decimals(metric_values: pd.Series) -> int:
    """Return the decimals for three significant digits of potentia's score, or 3 for a fraction or in [1, 2)."""
    magnitude = abs(metric_values["potentia"])
    is_fraction = metric_values.name != "loss" and 0.01 <= metric_values.abs().max() <= 1
    if is_fraction or 1 <= magnitude < 2:
        return 3
    return choose_decimals(magnitude, 3)
