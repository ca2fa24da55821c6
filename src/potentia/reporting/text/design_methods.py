"""The methods section's sentences on the study's design: what was done about it, and what that assumes.

In a list of sentences, "" stands for one that does not apply. `methods` is None for findings from a release that
ignored these designs.
"""

from collections.abc import Iterable

from potentia.diagnostics.phrases import format_count
from potentia.inference.findings import Methods
from potentia.reporting import terminology
from potentia.reporting.formatting import join_names
from potentia.reporting.views import ModelOverview

_MAX_LISTED_INPUTS = 30


def describe_design(overview: ModelOverview, methods: Methods | None) -> list[str]:
    """Return the sentences on the outcome, the missing values and the fixed effects."""
    return [
        *_describe_outcome(overview),
        *_describe_missing_values(overview, methods),
        *_describe_fixed_effects(overview, methods),
    ]


def describe_standard_errors(overview: ModelOverview) -> list[str]:
    """Return the sentences on how the sampling design entered the standard errors."""
    run = overview.run
    cluster_count = run.groups or 0
    cluster_column = overview.labels.get_label(run.group_column)
    descriptions = {
        "groups": f"cluster-robust, over {format_count(cluster_count, 'cluster')}",
        "identifier": f"cluster-robust, over the {cluster_count:,} values of {cluster_column}",
        "time": f"cluster-robust, over {cluster_count:,} blocks of consecutive times",
    }
    text = f"Standard errors are {descriptions.get(run.grouped_by or '', 'robust')}"
    if run.strata:
        text += f", and allow for {format_count(run.strata, 'stratum', 'strata')}"
    sentences = [f"{text}."]
    if run.grouped_by == "time":
        sentences.append("The residuals were serially correlated, and different blocks were assumed independent.")
    if run.has_unit_root:
        sentences.append("The residuals were close to a random walk, so no tests or intervals are given.")
    if run.weighted:
        sentences.append("Weights were taken as sampling weights.")
    if run.observations != run.rows:
        sentences.append("Each row counted as often as its frequency says.")
    return sentences


def _describe_outcome(overview: ModelOverview) -> list[str]:
    target = overview.target
    if target.task == "proportion":
        return [
            "The outcome is a proportion, whose mean was modelled on the logit scale by quasi-likelihood, with no "
            "assumption about its distribution (Papke and Wooldridge, 1996)."
        ]
    if not target.family.is_censored:
        return []
    sentences = ["Censoring was assumed to be independent of the event, given the inputs."]
    if terminology.has_competing_events(target):
        sentences.append(
            "Competing events were modelled by their own hazards: hazard ratios are cause-specific, and risks are "
            "cumulative incidences."
        )
    if target.entry:
        sentences.append(
            f"Each row was at risk only from its entry time ({overview.labels.get_label(target.entry)}), which was "
            "assumed to be independent of the event, given the inputs."
        )
    return sentences


def _describe_missing_values(overview: ModelOverview, methods: Methods | None) -> list[str]:
    imputed_names = () if methods is None else methods.imputed_inputs
    indicated_names = [
        name for name in overview.used_inputs if overview.columns[name].missing_count and name not in imputed_names
    ]
    sentences = []
    if overview.run.imputations:
        sentences.append(
            f"The data were {overview.run.imputations:,} imputations that had been made beforehand. The results rest "
            "on that imputation model's assumptions, usually that values are missing at random. The networks were "
            "trained on the first."
        )
    if imputed_names:
        sentences.append(
            f"Missing values of {_list_labels(overview, imputed_names)} were assumed to be missing at random, and "
            "were multiply imputed by chained equations from the other inputs and the outcome. The networks were "
            "trained once, with an indicator for each missing value."
        )
    if methods is not None and methods.imputation_count > 1:
        sentences.append(
            f"Estimates from the {methods.imputation_count:,} completed tables were pooled by Rubin's rules "
            "(Rubin, 1987; Barnard and Rubin, 1999)."
        )
    if indicated_names:
        sentences.append(
            f"Rows with missing values of {_list_labels(overview, indicated_names)} were kept, and being missing was "
            "modelled as a value of its own, which does not adjust for the missing value itself."
        )
    return sentences


def _describe_fixed_effects(overview: ModelOverview, methods: Methods | None) -> list[str]:
    sentences = []
    if overview.fixed_effects:
        factors = [
            f"{overview.labels.get_label(name)} ({format_count(level_count, 'level')})"
            for name, level_count in overview.run.fixed_effects.items()
        ]
        sentences.append(
            f"We included fixed effects for {join_names(factors, _MAX_LISTED_INPUTS)}, which adjust for anything that "
            "is constant within their levels."
        )
    if methods is None:
        return sentences
    if methods.is_conditional and overview.target.family.is_censored:
        sentences.append("The Cox model was stratified, so that each small set has its own baseline hazard.")
    elif methods.is_conditional:
        sentences.append(
            "Odds ratios are from the likelihood that is conditional on the number of cases in each matched set, so "
            "sets whose rows all have the same outcome do not contribute."
        )
    if methods.staggered_inputs:
        sentences.append(
            f"Units adopted {_list_labels(overview, methods.staggered_inputs)} at different times. We therefore "
            "fitted the unit effects, the period effects and the other inputs on untreated rows only, and report the "
            "treated rows' mean departure from that fit, which is the ATT (Borusyak, Jaravel and Spiess, 2024). It "
            "assumes parallel trends and no anticipation, and omits units and periods without untreated rows."
        )
    return sentences


def _list_labels(overview: ModelOverview, names: Iterable[str]) -> str:
    return join_names(map(overview.labels.get_label, names), _MAX_LISTED_INPUTS)
