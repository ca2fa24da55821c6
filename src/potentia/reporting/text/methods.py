"""A methods section to paste into a paper, with its references.

A paragraph is assembled from a list of sentences, in which "" stands for a sentence that does not apply.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from potentia.diagnostics.phrases import format_count
from potentia.fitted import Run
from potentia.inference.config import FDR_LEVEL, MAX_NO_OVERLAP_FRACTION
from potentia.reporting import terminology
from potentia.reporting.estimands import SMALL_SAMPLE_CORRECTION, describe_pseudo_outcomes, get_wording
from potentia.reporting.focus_view import FocusView
from potentia.reporting.formatting import join_names, join_nonempty
from potentia.reporting.tables.analysis_labels import get_labels
from potentia.reporting.text.design_methods import describe_design, describe_standard_errors
from potentia.reporting.text.references import REFERENCES
from potentia.reporting.text.statements import describe_constraints, describe_task
from potentia.reporting.views import FindingsView, ModelOverview

_MAX_LISTED_COVARIATES = 30
_ROW_EFFECTS_SENTENCE = (
    "Heterogeneity was assessed by the effects in the fifths of the rows' predicted effects (Chernozhukov, Demirer, "
    "Duflo and Fernández-Val, 2025), and tested by their linear trend, one-sided, with its variance doubled."
)
_HAZARD_RATIO_SENTENCE = (
    "Hazard ratios are conditional on the covariates, from a Cox model with Efron's method for ties (Efron, 1977)."
)
_FRACTION_NAMES = {0.2: "a fifth", 0.1: "a tenth"}
_SPLIT_SENTENCE_BY_GROUPING = {
    "groups": "The rows of a cluster stayed on one side of every split.",
    "identifier": "The rows of a cluster stayed on one side of every split.",
    "time": "The rows of a block of time stayed on one side of every split.",
    "duplicates": "Rows with the same inputs stayed on one side of every split.",
    None: "",
}


@dataclass(frozen=True)
class MethodsSection:
    paragraphs: tuple[str, ...]
    references: tuple[str, ...]


def build_methods_section(view: FindingsView) -> MethodsSection:
    """Return the methods section of a model's report, with paragraphs on training, design, estimation and tests."""
    target = view.target
    wording = get_wording(view)
    estimation = [
        *wording.describe_estimation(view),
        *view.method_deviations,
        *describe_standard_errors(view),
        wording.small_sample_correction,
        "Intervals (95%) and p-values of effects are not adjusted for their number.",
    ]
    testing = [
        "Each input was tested given the others, and counts as significant at a false discovery rate of "
        f"{FDR_LEVEL:.0%} (Benjamini and Hochberg, 1995).",
        *wording.describe_tests(view),
        f"Predictions were compared with those of {target.family.terminology.regression} on the same held-out rows.",
        "The latest rows were also scored from a fit on the earlier ones." if view.temporal_holdout else "",
        "The networks' connection weights were read collectively (Kamimura, 2016).",
        _describe_software(view.run),
    ]
    return _assemble_section([describe_training(view), describe_design(view, view.methods), estimation, testing])


def build_focus_methods_section(focus: FocusView) -> MethodsSection:
    """Return the methods section of an analysis of one input, with paragraphs on training, design and estimation."""
    overview = focus.overview
    sensitivity_measures = "robustness values (Cinelli and Hazlett, 2020)"
    if "e_value" in focus.sensitivity:
        sensitivity_measures += " and E-values (VanderWeele and Ding, 2017)"
    estimation = [
        _describe_focus_estimand(focus),
        *_describe_focus_estimator(focus),
        "Ratios of risks or means are those of the adjusted means." if focus.ratios is not None else "",
        _HAZARD_RATIO_SENTENCE if focus.hazard_ratios is not None else "",
        f"Subgroups by {focus.by_label} were compared by a Wald test for interaction." if focus.by else "",
        _ROW_EFFECTS_SENTENCE if focus.has_row_effect_groups else "",
        *dict.fromkeys(overview.method_deviations),
        *describe_standard_errors(overview),
        SMALL_SAMPLE_CORRECTION,
        "Intervals (95%) and p-values are not adjusted for the number of covariates or contrasts.",
        f"Sensitivity to unmeasured confounding is given as {sensitivity_measures}.",
        _describe_software(overview.run),
    ]
    return _assemble_section([describe_training(overview), describe_design(overview, focus.methods), estimation])


def describe_training(overview: ModelOverview) -> list[str]:
    """Return the sentences on the networks and their training."""
    run = overview.run
    family = overview.target.family
    return [
        f"We modelled {describe_task(overview)}, with an ensemble of {_describe_architecture(run)}.",
        f"The networks minimised the {family.terminology.loss}.",
        _describe_validation_split(run),
        _SPLIT_SENTENCE_BY_GROUPING[run.grouped_by],
        f"Training ran for up to {format_count(run.epochs, 'epoch')}, by {_describe_rule(run)}.",
        describe_constraints(overview),
    ]


def _assemble_section(sentences_by_paragraph: Sequence[Sequence[str]]) -> MethodsSection:
    """Join each paragraph's sentences, and list the references that they cite."""
    paragraphs = tuple(join_nonempty(" ", sentences) for sentences in sentences_by_paragraph if any(sentences))
    references = tuple(
        reference for key, reference in REFERENCES.items() if any(key in paragraph for paragraph in paragraphs)
    )
    return MethodsSection(paragraphs, references)


def _describe_focus_estimand(focus: FocusView) -> str:
    target = focus.overview.target
    response = f"{target.family.terminology.response} of {terminology.get_subject_name(focus.overview)}"
    contrasts = join_names(get_labels(focus.effects).texts["contrast"].values())
    covariates = join_names(focus.covariates, _MAX_LISTED_COVARIATES) or "no other input"
    return (
        f"We estimated the difference in the {response} that is associated with {focus.label} ({contrasts}), "
        f"{_describe_population(focus)}, adjusted for {covariates}."
    )


def _describe_focus_estimator(focus: FocusView) -> list[str]:
    target = focus.overview.target
    if focus.name in focus.methods.staggered_inputs:  # The paragraph on the design describes the estimator.
        return []
    regression = target.family.terminology.regression
    if focus.is_classical:
        estimator = [
            f"The data supported neither the networks nor further terms, so the adjusted means are the predictions of "
            f"{regression}, averaged over that population (standardisation).",
            "In subgroups, they were corrected by the subgroup's residuals." if focus.by else "",
        ]
    else:
        networks = ", and by networks that had not been trained on the row" if focus.methods.uses_networks else ""
        estimator = [
            f"The outcome model was {regression}, extended by the terms that the data supported{networks}.",
            "The estimator is doubly robust: that model's predictions were corrected by a weighted mean of their "
            "residuals (Chernozhukov, Newey and Singh, 2022).",
            "Those weights balance the covariates, their selected nonlinear terms and products, and the estimated "
            "propensity score.",
            describe_pseudo_outcomes(target),
        ]
    return [
        *estimator,
        f"No estimate is given where over {MAX_NO_OVERLAP_FRACTION:.0%} of the population lacks overlap.",
    ]


def _describe_population(focus: FocusView) -> str:
    if focus.is_step and focus.among == "overlap":
        return "as an overlap-weighted slope (Vansteelandt and Dukes, 2022)"
    if focus.is_step:
        return "averaged over the rows that the step leaves within the observed range"
    descriptions = {
        "all": "averaged over all rows (ATE)",
        "treated": "averaged over the rows that had the compared value (ATT)",
        "overlap": "with each row weighted by its overlap, the chance of having had either value (ATO)",
    }
    return descriptions[focus.among]


def _describe_software(run: Run) -> str:
    packages = [f"{name} {version}" for name, version in run.versions.items()]
    return f"We used {join_names(packages, max_count=len(packages))}, with the random seed {run.seed}."


def _describe_architecture(run: Run) -> str:
    layer_sizes = run.hidden_layer_sizes
    if len(set(layer_sizes)) == 1:
        widths = str(layer_sizes[0])
    else:
        widths = join_names(map(str, layer_sizes), max_count=len(layer_sizes))

    activations = " or ".join(run.activations).replace("relu", "ReLU").replace("identity", "linear")
    units = f"{activations} units"
    if len(run.activations) > 1:
        units = f"units ({activations}, depending on the network)"

    networks = format_count(run.members, "neural network")
    layers = format_count(len(layer_sizes), "hidden layer")
    return f"{networks} of {layers} of {widths} {units}"


def _describe_rule(run: Run) -> str:
    if run.rule is None:
        return "plain backpropagation"
    if run.rule == "auto":
        config_counts = ", ".join(f"{member_count} {name}" for name, member_count in run.recipes.items())
        return (
            "neutralized potentiality per input, a rule adapted from one that acts on single weights (Kamimura, n.d.), "
            f"in hyperparameter configurations chosen on validation rows ({config_counts})"
        )
    settings = ", ".join(f"{name}={value}" for name, value in run.rule_settings.items())
    citation = " (Kamimura, n.d.)" if run.rule == "Neutralized" else ""
    return f"{run.rule}({settings}){citation}"


def _describe_validation_split(run: Run) -> str:
    """Describe the members' validation fractions, of which there are at most two distinct values."""
    member_counts = Counter(run.validation_fractions)
    fractions = list(member_counts)
    names = [_FRACTION_NAMES.get(fraction, f"{fraction * 100:g}%") for fraction in fractions]
    split_unit = "clusters" if run.is_clustered else "rows"
    if len(fractions) == 1:
        return f"Each network held out {names[0]} of the {split_unit} for validation."
    return (
        f"For validation, {member_counts[fractions[0]]} networks each held out {names[0]} of the {split_unit}, "
        f"and the rest {names[1]}."
    )
