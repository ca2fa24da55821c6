"""The default tables of a fit, from a sample and an outcome model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.inference.cross_fit import CrossFit
from potentia.inference.estimands.pair_grid import compute_pair_grid
from potentia.inference.estimands.partial_effect import classify_adjustment
from potentia.inference.findings import Findings
from potentia.inference.imputations import iter_cross_fits
from potentia.inference.models.outcome_model import OutcomeModelFactory
from potentia.inference.results import diagnostics, significance, tables
from potentia.inference.results.effect_columns import count_by_contrast
from potentia.inference.results.estimation import pool_further_imputations, run_estimands
from potentia.inference.results.input_summary import InputSummary, summarize_input
from potentia.inference.results.significance import SignificantPair
from potentia.inference.sample import InferenceSample
from potentia.inference.scoring.scores import classify_skill, score_out_of_fold


class OutOfFoldPrediction(NamedTuple):
    """The outcome model's prediction of the observed rows. It is NaN in a row that was never held out."""

    raw_prediction: NDArray[np.float64]
    #: Each row's loss that is due to averaging only some of the ensemble's members.
    excess_loss: NDArray[np.float64]


def compute_findings(
    source: Sample,
    make_outcome_model: OutcomeModelFactory,
    prediction: OutOfFoldPrediction,
    importances: NDArray,
    seed: int,
) -> Findings:
    cross_fits = iter_cross_fits(source, make_outcome_model, importances, seed, prediction.raw_prediction)
    cross_fit = next(cross_fits)
    sample = cross_fit.sample
    model_terms = cross_fit.model_terms
    estimation = run_estimands(cross_fit)
    outcome_names = [fit.scale.names for fit in cross_fit.fits]
    outcomes = outcome_names[0]
    outcome_indices = cross_fit.response_scale.outcomes
    adjustment = classify_adjustment(cross_fit, cross_fit.selector.build_minimal(()))

    def summarize_inputs() -> dict[int, InputSummary]:
        outcome_counts = [len(names) for names in outcome_names]
        return {
            index: summarize_input(sample, estimates, outcome_counts, adjustment)
            for index, estimates in estimation.inputs.items()
        }

    summaries = summarize_inputs()
    grids = {pair.interaction.columns: _build_grid_part(cross_fit, pair, summaries) for pair in estimation.pairs}
    model_diagnostics = [*diagnostics.diagnose_design(cross_fit), *diagnostics.diagnose_models(cross_fit)]
    methods = diagnostics.describe_methods(cross_fit, estimation.plans, imputation_count=1)
    design_status = cross_fit.status
    del cross_fit  # The next imputation needs its memory.
    pool_further_imputations(estimation, cross_fits)
    if estimation.imputation_count > 1:
        summaries = summarize_inputs()

    inputs = significance.adjust_input_p_values(summaries, estimation.interactions, estimation.searched_count)
    pairs = significance.require_significant_inputs(estimation.pairs, inputs)
    sets = significance.adjust_set_p_values(estimation.sets, inputs, importances)
    all_rows = InferenceSample.from_sample(source)
    counts = {index: count_by_contrast(all_rows, summary.terms) for index, summary in summaries.items()}
    observed_sample = replace(sample, source=source)  # Imputations use the outcome, so no score may use them.
    scores, calibration = score_out_of_fold(observed_sample, model_terms, *prediction, outcome_indices, seed)
    return Findings(
        estimand="overlap",
        outcomes=outcomes,
        effect_table=tables.build_effect_table(source, summaries, counts, 0, outcomes),
        link_table=tables.build_effect_table(source, summaries, counts, -1, outcome_names[-1]),
        input_table=tables.build_input_table(source, summaries, inputs, sets, importances, outcomes),
        curve_table=tables.build_curve_table(summaries, outcomes),
        pair_table=_build_pair_table(source, pairs),
        grid_table=tables.build_table("grid_table", (grids[pair.interaction.columns] for pair in pairs)),
        set_table=tables.build_set_table(sets, importances),
        score_table=scores,
        calibration_table=calibration,
        survival_table=tables.build_survival_table(source, estimation.survival_curves),
        skill=classify_skill(scores),
        methods=replace(methods, imputation_count=estimation.imputation_count),
        diagnostics=(
            *model_diagnostics,
            *diagnostics.diagnose_plans(source.schema.names, estimation.plans),
            *diagnostics.diagnose_inputs(summaries, design_status),
        ),
    )


def _name_pair(source: Sample, pair: SignificantPair) -> dict[str, object]:
    first, second = sorted(pair.interaction.columns)
    return {"first": source.schema.names[first], "second": source.schema.names[second]}


def _build_pair_table(source: Sample, pairs: list[SignificantPair]) -> pd.DataFrame:
    parts = (
        _name_pair(source, pair) | {"strength": pair.interaction.strength, "q_value": pair.q_value} for pair in pairs
    )
    return tables.build_table("pair_table", parts)


def _build_grid_part(
    cross_fit: CrossFit, pair: SignificantPair, summaries: Mapping[int, InputSummary]
) -> tables.TablePart:
    first, second = sorted(pair.interaction.columns)
    outcome = summaries[pair.interaction.columns[0]].main_outcome
    names = _name_pair(cross_fit.sample.source, pair) | {"outcome": cross_fit.response_scale.names[outcome]}
    return names | compute_pair_grid(cross_fit, (first, second), outcome)
