"""The metadata of the frames that an analysis's `effect` and `means` return, and the reading of those frames."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from potentia.data.column_data import format_label
from potentia.errors import InputError
from potentia.inference.findings import Methods
from potentia.reporting import terminology
from potentia.reporting.formatting import capitalize_first, format_value, join_nonempty
from potentia.reporting.tables.design_notes import (
    build_footer_rows,
    describe_design,
    describe_imputation,
    list_covariates,
)
from potentia.reporting.tables.estimates import Estimate, EstimateFormatter
from potentia.reporting.views import ModelOverview

#: The target population's name for each value of `among`.
POPULATION_NAMES = {
    "all": "the whole sample (ATE)",
    "treated": "the treated (ATT)",
    "overlap": "the overlap population (ATO)",
}
_RATIO_SCALES = ("ratio", "odds_ratio", "hazard_ratio")
# The value is a JSON string, for the reasons in `data.file_metadata`.
_ATTRS_KEY = "labels"


@dataclass(frozen=True)
class AnalysisLabels:
    """The metadata of a frame of estimates. It is stored in `attrs`, so that the frame alone can be exported."""

    caption: str = "Estimates"
    quantity: str = "Estimate"  # Such as "Risk difference".
    unit: str = ""
    note: str = ""
    level: float | None = None  # The confidence level.
    factor: int = 1  # Scales the estimates for display.
    is_ratio: bool = False
    name: str = ""  # The label of the analyzed input.
    by: str = "Subgroup"  # The label of the input that defines the subgroups.
    texts: dict[str, dict[str, str]] = field(default_factory=dict)  # By column, the label of each of its values.
    arms: dict[str, list[str]] = field(default_factory=dict)  # By contrast, the compared level and the reference.
    footer: dict[str, str] = field(default_factory=dict)  # The cell of each footer row.
    overall: list[dict[str, Any]] = field(default_factory=list)  # With subgroups, the records of the whole population.

    def get_text(self, column: str, value: object) -> str:
        """Return the label of a value of the frame's `column`."""
        return self.texts.get(column, {}).get(str(value)) or format_value(value)


class RowLabel(NamedTuple):
    contrast: str
    subgroup: str  # "" unless the frame has subgroups.


def attach_labels(
    table: pd.DataFrame,
    overview: ModelOverview,
    name: object,
    scale: str,
    among: str,
    level: float,
    by: object,
    overall: pd.DataFrame | None = None,
    methods: Methods | None = None,
) -> None:
    """Store `AnalysisLabels` in `table.attrs`. The arguments are those of `effect`; for `means`, `scale` is "mean".

    With `by`, `overall` holds the same estimates for the whole population.
    """
    labels = overview.labels
    name = format_label(name)
    by = None if by is None else format_label(by)
    is_ratio = scale in _RATIO_SCALES
    quantity, unit = _describe_quantity(overview, scale)
    arms = {contrast: _split_contrast(overview, name, contrast) for contrast in table.get("contrast", ())}
    footer_rows = build_footer_rows({"estimate": overview})
    analysis_labels = AnalysisLabels(
        caption=f"{_describe_estimates(overview, scale)}, by {labels.get_label(name)}",
        quantity=quantity,
        unit=unit,
        note=_describe_estimation(overview, name, scale, among, methods),
        level=level,
        factor=1 if is_ratio or scale == "rmst" else terminology.get_display_factor(overview.target),
        is_ratio=is_ratio,
        name=labels.get_heading(name),
        by="Subgroup" if by is None else labels.get_axis_label(by),
        texts={
            "contrast": {
                contrast: " vs ".join(levels) or terminology.describe_step(contrast, labels.get_unit(name))
                for contrast, levels in arms.items()
            },
            "value": _label_values(overview, name, table.get("value", ())),
            "group": _label_values(overview, by or "", table["group"]),
            "outcome": {outcome: terminology.describe_event(overview, outcome) for outcome in table["outcome"]},
        },
        arms=arms,
        footer={row.label: row.cells["estimate"] for row in footer_rows},
        overall=[] if overall is None else overall.to_dict("records"),
    )
    table.attrs[_ATTRS_KEY] = json.dumps(asdict(analysis_labels))


def get_labels(table: pd.DataFrame) -> AnalysisLabels:
    """Return the labels that `attach_labels` stored, or the defaults if there are none."""
    return AnalysisLabels(**json.loads(table.attrs.get(_ATTRS_KEY, "{}")))


def get_overall_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return the estimates for the whole population that belong to a frame of subgroups. It may have no rows."""
    overall = pd.DataFrame(get_labels(table).overall, columns=table.columns)
    overall.attrs = table.attrs
    return overall


def has_subgroups(table: pd.DataFrame) -> bool:
    return "heterogeneity_p_value" in table or ("group" in table and bool((table["group"] != "all").any()))


def extract_estimates(table: pd.DataFrame) -> list[Estimate]:
    """Return the estimate of each row, in display units."""
    value_column = "mean" if "mean" in table else "effect"
    required_columns = [value_column, "std_error", "ci_low", "ci_high"]
    for column in required_columns:
        if column not in table:
            raise InputError(
                f"The table has no column {column!r}. Pass a model, or a table from an analysis's effect or means. "
                "To write any other table, use write_csv."
            )
    values = table[required_columns].to_numpy(float) * get_labels(table).factor
    p_values = table.get("p_value", np.full(len(table), np.nan))
    return [Estimate(*fields) for fields in np.column_stack([values, p_values]).tolist()]


def build_formatter(table: pd.DataFrame, *, is_signed: bool = False) -> EstimateFormatter:
    """Return the formatter for the table's estimates."""
    is_ratio = get_labels(table).is_ratio
    return EstimateFormatter.from_estimates(extract_estimates(table), is_ratio=is_ratio, is_signed=is_signed)


def format_row_labels(table: pd.DataFrame) -> list[RowLabel]:
    """Return the label of each row. Its contrast names the class if the analysis has several."""
    labels = get_labels(table)
    key_columns = [column for column in ("contrast", "value") if column in table]
    if "input" in table and not labels.name:  # `pd.concat` drops the labels of frames that differ in them.
        key_columns.insert(0, "input")
    if "outcome" in table and max(table["outcome"].nunique(), len(labels.texts.get("outcome", ()))) > 1:
        key_columns.append("outcome")
    is_split = has_subgroups(table)
    return [
        RowLabel(
            contrast=", ".join(labels.get_text(column, record[column]) for column in key_columns),
            subgroup=labels.get_text("group", record["group"]) if is_split else "",
        )
        for record in table.to_dict("records")
    ]


def _describe_quantity(overview: ModelOverview, scale: str) -> tuple[str, str]:
    """Return the heading of the estimates on `scale`, and their unit."""
    family = overview.target.family
    response = capitalize_first(family.terminology.response)
    unit = terminology.get_difference_unit(overview)
    risk_name = "Risk" if family.has_classes or family.is_censored else response
    rmst_name = "Difference in restricted mean survival time"
    if terminology.has_competing_events(overview.target):
        rmst_name = "Reduction in restricted mean time lost"
    quantities = {
        "mean": (f"Adjusted {response.lower()}", "%" if family.is_probability else unit),
        "difference": (f"{risk_name} difference", unit),
        "ratio": ("Ratio of means" if response == "Mean" else f"{risk_name} ratio", ""),
        "odds_ratio": ("Marginal odds ratio", ""),
        "hazard_ratio": (capitalize_first(family.terminology.ratio), ""),
        "rmst": (rmst_name, terminology.get_time_unit(overview)),
    }
    return quantities[scale]


def _describe_estimates(overview: ModelOverview, scale: str) -> str:
    """Return the start of the caption."""
    target = overview.target
    event = terminology.describe_event(overview, target.outcomes[0])
    if scale == "hazard_ratio":
        return terminology.describe_ratios(overview, target.index_names[0])
    if scale == "rmst":
        horizon = terminology.describe_horizon(overview)
        if terminology.has_competing_events(target):
            return f"Adjusted reductions in the restricted mean time lost to {event}, up to {horizon}"
        return f"Adjusted differences in the restricted mean time without {event}, up to {horizon}"

    response = terminology.describe_response(overview, target.outcomes[0])
    if len(target.outcomes) > 1:
        response = f"probability of each class of {terminology.get_subject_name(overview)}"
    captions = {
        "mean": f"Adjusted {response}",
        "difference": f"Adjusted differences in the {response}",
        "ratio": f"Adjusted ratios of the {response}",
        "odds_ratio": f"Marginal odds ratios for the {response}",
    }
    return captions[scale]


def _describe_estimation(overview: ModelOverview, name: str, scale: str, among: str, methods: Methods | None) -> str:
    covariates = [covariate for covariate in overview.reported_inputs if covariate != name]
    adjustments = [list_covariates(overview, covariates), "the fixed effects" if overview.fixed_effects else ""]
    adjustment = join_nonempty(", and for ", adjustments) or "no other variable"
    estimand = "from a Cox model" if scale == "hazard_ratio" else f"for {POPULATION_NAMES[among]}"
    sentences = [
        f"Estimates are {estimand}, adjusted for {adjustment}.",
        describe_imputation(overview, methods),
        describe_design([overview]),
    ]
    return join_nonempty(" ", sentences)


def _label_values(overview: ModelOverview, name: str, values: Iterable[str]) -> dict[str, str]:
    return {value: overview.labels.get_value_label(name, value) for value in values}


def _split_contrast(overview: ModelOverview, name: str, contrast: str) -> list[str]:
    """Return the labels of the two values in "b vs a", or none for a step. A level may itself contain " vs "."""
    parts = contrast.split(" vs ")
    splits = [[" vs ".join(parts[:index]), " vs ".join(parts[index:])] for index in range(1, len(parts))]
    levels = set(overview.columns[name].levels)
    values = max(splits, key=lambda split: len(levels.intersection(split)), default=[])
    return [overview.labels.get_value_label(name, value) for value in values]
