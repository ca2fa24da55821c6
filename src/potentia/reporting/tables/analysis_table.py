"""The frames that an analysis's `effect` and `means` return, as tables for a paper."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import pandas as pd

from potentia.reporting import terminology
from potentia.reporting.focus_view import FocusView
from potentia.reporting.formatting import format_interval_name, format_p_value, join_nonempty
from potentia.reporting.tables.analysis_labels import (
    AnalysisLabels,
    extract_estimates,
    format_row_labels,
    get_labels,
    get_overall_table,
    has_subgroups,
)
from potentia.reporting.tables.design_notes import describe_status
from potentia.reporting.tables.estimates import Counts, EstimateFormatter, get_counts_heading
from potentia.reporting.tables.paper_table import PaperRow, PaperTable, select_filled_columns

_HAZARD_RATIO_FOOTNOTE = "From a Cox model over the whole follow-up, conditional on the covariates."


def build_analysis_tables(frames: Sequence[pd.DataFrame]) -> Iterator[PaperTable]:
    """Yield a table for each frame. Consecutive frames that differ only in their subgroups share one."""
    for (is_split, *_), group in groupby(frames, _get_question_key):
        if is_split:
            yield build_subgroup_table(list(group))
        else:
            yield from map(_build_plain_table, group)


def build_focus_tables(focus: FocusView) -> list[PaperTable]:
    """Return the table of the whole population, and one for the subgroups on each scale."""
    return [build_focus_table(focus), *(build_subgroup_table([frame]) for frame in focus.subgroup_frames)]


def build_focus_table(focus: FocusView) -> PaperTable:
    """Return one table with a section for the adjusted means, and one for each scale of the effect."""
    overview = focus.overview
    rows = []
    for frame in focus.overall_frames:
        labels = get_labels(frame)
        quantity = labels.quantity
        if overview.target.event and frame is not focus.hazard_ratios:
            quantity += f" at {terminology.describe_horizon(overview)}"
        footnotes = (_HAZARD_RATIO_FOOTNOTE,) if frame is focus.hazard_ratios else ()
        rows.append(PaperRow(join_nonempty(", ", [quantity, labels.unit]), {}, footnotes=footnotes))
        rows += [replace(row, depth=1) for row in _build_estimate_rows(frame, _build_formatter([frame]))]

    labels = get_labels(focus.effects)
    headings = _build_headings(replace(labels, quantity="Estimate", unit=""), focus.overall_frames)
    del headings["std_error"]
    if focus.means is not None:  # Their rows have the counts.
        del headings["treated_counts"], headings["reference_counts"]
    subject = terminology.get_subject_name(overview)
    if len(overview.target.outcomes) == 1:
        subject = terminology.describe_event(overview, overview.target.outcomes[0])
    caption = f"Estimated effect of {focus.label} on {subject}"
    return _assemble_table(replace(labels, caption=caption), labels.name, headings, rows)


def build_subgroup_table(frames: Sequence[pd.DataFrame]) -> PaperTable:
    """Return a table with the overall estimate, and then the subgroups of each frame with their test."""
    labels = get_labels(frames[0])
    overall = get_overall_table(frames[0])
    formatter = _build_formatter([overall, *frames])
    contrasts = [label.contrast for frame in frames for label in format_row_labels(frame)]
    rows_by_contrast: dict[str, list[PaperRow]] = {contrast: [] for contrast in contrasts}
    for row in _build_estimate_rows(overall, formatter):
        if row.label in rows_by_contrast:
            rows_by_contrast[row.label].append(replace(row, label="Overall"))
    for frame in frames:
        for contrast, rows in _build_subgroup_rows(frame, formatter).items():
            rows_by_contrast[contrast] += rows

    caption = labels.caption
    if len(rows_by_contrast) == 1:
        [(contrast, rows)] = rows_by_contrast.items()
        caption += f" ({contrast})"
    else:
        rows = []
        for contrast, contrast_rows in rows_by_contrast.items():
            rows += [PaperRow(contrast, {}), *(replace(row, depth=row.depth + 1) for row in contrast_rows)]

    headings = _build_headings(labels, frames) | {"interaction": "p for interaction"}
    del headings["std_error"], headings["p_value"]  # A p-value within a subgroup invites a comparison that is invalid.
    caption += ", overall and in subgroups" if len(overall) else ", in subgroups"
    return _assemble_table(replace(labels, caption=caption), "Subgroup", headings, rows)


def _get_question_key(frame: pd.DataFrame) -> tuple[object, ...]:
    labels = get_labels(frame)
    return has_subgroups(frame), labels.caption, labels.note, labels.level, repr(labels.overall)


def _build_plain_table(frame: pd.DataFrame) -> PaperTable:
    labels = get_labels(frame)
    rows = _build_estimate_rows(frame, _build_formatter([frame]))
    return _assemble_table(labels, labels.name or "Variable", _build_headings(labels, [frame]), rows)


def _build_formatter(frames: Sequence[pd.DataFrame]) -> EstimateFormatter:
    estimates = [estimate for frame in frames for estimate in extract_estimates(frame)]
    return EstimateFormatter.from_estimates(estimates, is_ratio=get_labels(frames[0]).is_ratio, is_signed=False)


def _build_headings(labels: AnalysisLabels, frames: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Return the heading of each column that `_build_estimate_rows` can fill."""
    arm_names = {tuple(labels.arms.get(contrast, ())) for frame in frames for contrast in frame.get("contrast", ())}
    treated_name, reference_name = "Compared", "Reference"
    if len(arm_names) == 1:
        treated_name, reference_name = arm_names.pop() or (treated_name, reference_name)
    counts_heading = get_counts_heading(_list_counts(frames, "treated_"))
    interval_name = format_interval_name(labels.level) if labels.level else "CI"
    return {
        "counts": get_counts_heading(_list_counts(frames, "")),
        "treated_counts": f"{treated_name} ({counts_heading.lower()})",
        "reference_counts": f"{reference_name} ({counts_heading.lower()})",
        "estimate": f"{join_nonempty(', ', [labels.quantity, labels.unit])} ({interval_name})",
        "std_error": "SE",
        "p_value": "p",
    }


def _assemble_table(
    labels: AnalysisLabels, label_heading: str, headings: dict[str, str], rows: list[PaperRow]
) -> PaperTable:
    headings = select_filled_columns(headings, rows)
    abbreviations = ["CI, confidence interval", "SE, standard error" if "std_error" in headings else ""]
    return PaperTable(
        caption=labels.caption,
        label_heading=label_heading,
        headings=headings,
        rows=tuple(rows),
        footer_rows=tuple(PaperRow(label, {"estimate": cell}) for label, cell in labels.footer.items()),
        note=f"{labels.note} {join_nonempty('; ', abbreviations)}.".strip(),
    )


def _build_estimate_rows(frame: pd.DataFrame, formatter: EstimateFormatter) -> list[PaperRow]:
    """Return a row for each row of `frame`, labeled by its contrast."""
    rows = []
    records = frame.to_dict("records")
    for record, label, estimate in zip(records, format_row_labels(frame), extract_estimates(frame), strict=True):
        cells = {f"{prefix}counts": _get_counts(record, prefix).format() for prefix in ("", "treated_", "reference_")}
        cells["estimate"] = formatter.format_with_interval(estimate)
        if not math.isnan(estimate.p_value):
            cells["p_value"] = format_p_value(estimate.p_value)
        if estimate.has_interval and not formatter.is_ratio:
            cells["std_error"] = formatter.format_std_error(estimate)
        footnotes = () if estimate.has_interval else (describe_status(record.get("status", "")),)
        rows.append(PaperRow(label.contrast, cells, footnotes=footnotes))
    return rows


def _build_subgroup_rows(frame: pd.DataFrame, formatter: EstimateFormatter) -> dict[str, list[PaperRow]]:
    """Return, by contrast, a heading with the p-value for interaction, and a row for each subgroup."""
    by = get_labels(frame).by
    rows_by_contrast: dict[str, list[PaperRow]] = {}
    records = frame.to_dict("records")
    for record, label, row in zip(
        records, format_row_labels(frame), _build_estimate_rows(frame, formatter), strict=True
    ):
        cells = {}
        if "heterogeneity_p_value" in record:
            cells["interaction"] = format_p_value(record["heterogeneity_p_value"])
        rows = rows_by_contrast.setdefault(label.contrast, [PaperRow(by, cells)])
        rows.append(replace(row, label=label.subgroup, depth=1))
    return rows_by_contrast


def _list_counts(frames: Sequence[pd.DataFrame], prefix: str) -> list[Counts]:
    return [_get_counts(record, prefix) for frame in frames for record in frame.to_dict("records")]


def _get_counts(record: dict[Any, Any], prefix: str) -> Counts:
    """Return the counts of the arm whose columns start with `prefix`."""
    if not prefix and "mean" not in record:  # The `rows` of an effect count its population, and not an arm.
        return Counts()
    return Counts(record.get(f"{prefix}rows", math.nan), record.get(f"{prefix}events", math.nan))
