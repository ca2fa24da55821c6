"""What every table for a paper states about the study's design: its footer rows and its note."""

from collections.abc import Mapping, Sequence

from potentia.inference.findings import Methods
from potentia.reporting.formatting import NO_VALUE, join_names, join_nonempty
from potentia.reporting.tables.paper_table import PaperRow
from potentia.reporting.views import ModelOverview

_MAX_LISTED_COVARIATES = 15
_FOOTNOTE_BY_STATUS = {
    "too many terms": "No confidence interval: there are too few observations for the number of terms.",
    "too few events": "No confidence interval: there are too few events.",
    "too few clusters": "No confidence interval: there are too few clusters.",
    "unit root": "No confidence interval: the residuals are close to a random walk.",
    "out of range": "Not estimable: an adjusted mean is out of its range.",
    "no overlap": "Not estimable: the compared groups overlap too little.",
    "not identified": "Not identified by this design.",
    "collinear": "Not estimable: collinear with the other variables.",
    "too few rows": "Not estimable: there are too few observations.",
}


def build_footer_rows(overviews: Mapping[str, ModelOverview]) -> tuple[PaperRow, ...]:
    """Return the rows of the fixed effects and the sample sizes. `overviews` has the model of each column key."""
    sizes_by_key = {key: _get_sample_sizes(overview) for key, overview in overviews.items()}
    size_names = dict.fromkeys(name for sizes in sizes_by_key.values() for name in sizes)
    rows = _build_fixed_effect_rows(overviews)
    for name in size_names:
        rows.append(PaperRow(name, {key: sizes.get(name, NO_VALUE) for key, sizes in sizes_by_key.items()}))
    return tuple(rows)


def describe_design(overviews: Sequence[ModelOverview]) -> str:
    """Describe the standard errors, the counts and the weights of one or several models."""
    covariance_types = dict.fromkeys(_get_covariance_type(overview) for overview in overviews)
    sentences = [f"Standard errors are {' or '.join(covariance_types)}."]
    if any(overview.target.family.is_censored for overview in overviews):
        sentences.append("Events are counted over the whole follow-up.")
    is_weighted = [overview.run.weighted for overview in overviews]
    if all(is_weighted):
        sentences.append("Estimates use sampling weights, and counts are unweighted.")
    elif any(is_weighted):
        sentences.append("Only some of the models use sampling weights.")
    return join_nonempty(" ", sentences)


def describe_status(status: str) -> str:
    """Return the footnote of an estimate that has no interval, from the `status` column of its table."""
    return _FOOTNOTE_BY_STATUS.get(status, "The data support no estimate or no confidence interval.")


def describe_imputation(overview: ModelOverview, methods: Methods | None) -> str:
    """Return the sentence on multiple imputation, or "" if nothing was imputed."""
    if methods is None or methods.imputation_count == 1:
        return ""
    text = f"Estimates are pooled over {methods.imputation_count:,} imputations"
    if not methods.imputed_inputs:
        return f"{text}."
    return f"{text} of {list_covariates(overview, methods.imputed_inputs)}, and counts are of observed values."


def list_covariates(overview: ModelOverview, names: Sequence[str]) -> str:
    return join_names(map(overview.labels.get_label, names), _MAX_LISTED_COVARIATES)


def _get_covariance_type(overview: ModelOverview) -> str:
    run = overview.run
    if run.grouped_by == "time":
        return "clustered on blocks of time"
    if run.is_clustered and run.group_column:
        return f"clustered by {overview.labels.get_label(run.group_column)}"
    return "cluster-robust" if run.is_clustered else "robust"


def _get_sample_sizes(overview: ModelOverview) -> dict[str, str]:
    """Return the sample sizes that apply to the model, by their row labels."""
    run = overview.run
    sizes = {
        "Observations": run.observations,
        "Events": run.events,
        "Clusters": run.groups if run.is_clustered else None,
        "Strata": run.strata,
    }
    return {name: f"{size:,}" for name, size in sizes.items() if size is not None}


def _build_fixed_effect_rows(overviews: Mapping[str, ModelOverview]) -> list[PaperRow]:
    """Return one row for all fixed effects that are in the same models."""
    labels = {
        name: overview.labels.get_label(name) for overview in overviews.values() for name in overview.fixed_effects
    }
    labels_by_cells: dict[tuple[str, ...], list[str]] = {}
    for name, label in labels.items():
        cells = tuple("Yes" if name in overview.fixed_effects else "No" for overview in overviews.values())
        labels_by_cells.setdefault(cells, []).append(label)
    return [
        PaperRow(f"Fixed effects: {', '.join(row_labels)}", dict(zip(overviews, cells, strict=True)))
        for cells, row_labels in labels_by_cells.items()
    ]
