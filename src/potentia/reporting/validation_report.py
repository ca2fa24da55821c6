"""The text summary and the HTML page of a validation on new rows."""

from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd

from potentia.deployment.external_validation import INTERVAL_LEVEL, MIN_DRIFT_PSI, ValidationResults
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.phrases import format_count
from potentia.reporting import terminology
from potentia.reporting.formatting import NO_VALUE, choose_decimals, format_interval_name, format_number, join_names
from potentia.reporting.text import layout

_METRIC_NAMES = {"interval_coverage": f"Inside the {INTERVAL_LEVEL:.0%} intervals", "bias": "Predicted less observed"}
_MAX_LISTED_DRIFTED_INPUTS = 10
_MAX_TEXT_SUBGROUP_METRICS = 2  # More would not fit the width of the text.


@dataclass(frozen=True)
class ValidationText:
    """The text that the summary and the page share."""

    title: str
    lead_sentences: list[str]
    warnings: list[str]
    notes: list[str]
    score_rows: list[list[str]]  # The first row holds the headings.
    drift: str


def render_validation_summary(results: ValidationResults) -> layout.Summary:
    """Render a validation as plain text."""
    text = _build_validation_text(results)
    subgroup_lines = []
    if results.subgroups is not None:
        subgroup_lines = layout.wrap_text(f"By {results.by}:")
        subgroup_lines += layout.format_table(_build_summary_subgroup_rows(results))
    return layout.join_paragraphs(
        [
            layout.wrap_text(text.title),
            layout.format_list_section("Warnings:", text.warnings),
            layout.wrap_text(" ".join(text.lead_sentences)),
            layout.format_table(text.score_rows),
            subgroup_lines,
            layout.wrap_text(text.drift),
            layout.format_list_section("Notes:", text.notes),
        ]
    )


def write_validation_report(results: ValidationResults, path: str | PathLike[str]) -> None:
    """Write a validation as an HTML page."""
    # Imported here because the text summary needs neither matplotlib nor Jinja.
    from potentia.reporting.html import rendering, svg
    from potentia.reporting.plots import quality

    figure = svg.create_figure(4.6, 4)
    quality.plot_calibration(results.calibration, results.fitted.target, ax=figure.add_subplot())
    rendering.write_page(
        path,
        "reporting/html/templates/validation.html",
        text=_build_validation_text(results),
        results=results,
        calibration_svg=svg.render_inline_svg(figure, "Observed against predicted, in bins of the prediction"),
        subgroup_rows=[] if results.subgroups is None else _build_page_subgroup_rows(results),
        min_drift_psi=MIN_DRIFT_PSI,
    )


def _build_validation_text(results: ValidationResults) -> ValidationText:
    warnings = []
    notes = []
    columns_with_unknown_levels: list[str] = []
    for diagnostic in results.diagnostics:
        if diagnostic.kind == "unseen_levels":
            # Its message quotes cells of the new table, which could be personal data. Name only the columns.
            columns_with_unknown_levels += diagnostic.columns
        elif diagnostic.severity == "warning":
            warnings.append(format_diagnostic(diagnostic))
        else:
            notes.append(format_diagnostic(diagnostic))
    if columns_with_unknown_levels:
        column_names = join_names(columns_with_unknown_levels)
        warnings.append(f"Some levels of {column_names} were not seen in training, and get a neutral contribution.")

    score_rows = [["", "Estimate", format_interval_name(results.level)]]
    for metric, score in results.scores.iterrows():
        score_rows.append([_get_metric_name(results, metric), *_format_score(score)])

    subject = results.fitted.labels.get_label(results.fitted.target.event or results.fitted.target.name)
    return ValidationText(
        title=f"The model of {subject} on {format_count(results.observation_count, 'new row')}",
        lead_sentences=[*_describe_loss(results), *_describe_miscalibration(results.scores)],
        warnings=warnings,
        notes=notes,
        score_rows=score_rows,
        drift=_describe_drift(results.drift),
    )


def _describe_loss(results: ValidationResults) -> list[str]:
    """Return the loss on the new rows and, if the model has findings, its comparison with the out-of-fold loss."""
    fitted = results.fitted
    loss = results.scores.loc["loss"]
    sentences = [f"The {fitted.target.family.terminology.loss} is {format_number(loss['estimate'])}."]
    if fitted.findings is None:
        return sentences

    out_of_fold_loss = fitted.findings.get_scores().loc["potentia", "loss"]
    # The out-of-fold loss has a sampling error too, which follows from its number of rows.
    inflation = np.sqrt(1 + results.observation_count / fitted.run.observations)
    margin = (loss["estimate"] - loss["ci_low"]) * inflation
    comparison = f"On held-out rows of the training table it was {format_number(out_of_fold_loss)}"
    if loss["estimate"] - margin > out_of_fold_loss:
        comparison += ", so the model does worse here"
    return [*sentences, f"{comparison}."]


def _describe_miscalibration(scores: pd.DataFrame) -> list[str]:
    """Return a sentence for each calibration metric whose interval excludes its ideal value."""
    # A metric that the family lacks gets NaN bounds, for which every comparison is false.
    bounds = scores.reindex(["bias", "calibration_slope", "interval_coverage"])
    low = bounds["ci_low"]
    high = bounds["ci_high"]
    sentences = []
    if high["bias"] < 0:
        sentences.append("The predictions are too low on average.")
    elif low["bias"] > 0:
        sentences.append("The predictions are too high on average.")
    if high["calibration_slope"] < 1:
        sentences.append("The predictions are too extreme.")
    elif low["calibration_slope"] > 1:
        sentences.append("The predictions are too close to their mean.")
    if high["interval_coverage"] < INTERVAL_LEVEL:
        sentences.append("The prediction intervals miss too many rows.")
    return sentences


def _describe_drift(drift: pd.DataFrame | None) -> str:
    if drift is None:
        return "The model holds no profiles of its training inputs, so drift was not measured. Fit it again."
    if not drift["drifted"].any():
        return "No input has drifted significantly from the training rows."
    descriptions = [
        f"{name} (stability index {format_number(row.psi, decimals=2)}{_describe_drift_direction(row.higher)})"
        for name, row in drift[drift["drifted"]].iterrows()
    ]
    return f"Drifted from the training rows: {join_names(descriptions, _MAX_LISTED_DRIFTED_INPUTS)}."


def _describe_drift_direction(probability_higher: float) -> str:
    """Describe the direction, given the probability that a new value exceeds a training value."""
    if probability_higher > 0.55:
        return ", now higher"
    if probability_higher < 0.45:
        return ", now lower"
    return ""


def _build_summary_subgroup_rows(results: ValidationResults) -> list[list[str]]:
    """Return the headings and a row per subgroup, with only the leading metrics."""
    metrics = list(results.scores.index[:_MAX_TEXT_SUBGROUP_METRICS])
    metric_names = ["Loss" if metric == "loss" else _get_metric_name(results, metric) for metric in metrics]
    return [["", "Rows", *metric_names], *_format_subgroups(results.subgroups, metrics, separator=" ")]


def _build_page_subgroup_rows(results: ValidationResults) -> list[list[str]]:
    """Return the headings and a row per subgroup, with all metrics and each interval on a second line."""
    metrics = list(results.scores.index)
    metric_names = [_get_metric_name(results, metric) for metric in metrics]
    return [[str(results.by), "Rows", *metric_names], *_format_subgroups(results.subgroups, metrics, separator="\n")]


def _format_subgroups(subgroups: pd.DataFrame, metrics: list[str], separator: str) -> list[list[str]]:
    """Return a row of cells per subgroup. `separator` stands between each estimate and its interval."""
    rows = []
    for group, group_scores in subgroups.groupby("group", sort=False):
        cells = [group, f"{group_scores['rows'].iloc[0]:,}"]
        for metric in metrics:
            estimate, interval = _format_score(group_scores.loc[group, metric])
            cells.append(f"{estimate}{separator}({interval})")
        rows.append(cells)
    return rows


def _get_metric_name(results: ValidationResults, metric: str) -> str:
    if metric in _METRIC_NAMES:
        return _METRIC_NAMES[metric]
    return terminology.get_metric_name(results.fitted.target, metric)


def _format_score(score: pd.Series) -> tuple[str, str]:
    """Return the estimate and its interval, with the same number of decimals."""
    values = score[["estimate", "ci_low", "ci_high"]].to_numpy(float)
    decimals = choose_decimals(np.nan_to_num(np.abs(values)).max())
    estimate, low, high = (format_number(value, decimals=decimals) for value in values)
    if not np.isfinite(values).all():
        return estimate, NO_VALUE
    return estimate, f"{low} to {high}"
