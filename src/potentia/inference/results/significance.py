"""From the p-values of inputs, pairs and sets to what is significant, allowing for how many were tested."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.estimands.input_sets import InputSet
from potentia.inference.estimands.interaction import Interaction
from potentia.inference.results.input_summary import InputSummary
from potentia.inference.variance.multiple_testing import combine_p_values, compute_q_values


@dataclass(frozen=True)
class InputSignificance:
    p_value: float
    q_value: float
    patterns: NDArray[np.object_]  # Per outcome.
    is_nonlinear: bool


class SignificantPair(NamedTuple):
    interaction: Interaction
    q_value: float


class AdjustedSet(NamedTuple):
    input_set: InputSet
    q_value: float


def adjust_input_p_values(
    summaries: Mapping[int, InputSummary], interactions: Sequence[Interaction], searched_count: int
) -> dict[int, InputSignificance]:
    """`searched_count` inputs took part in the search for `interactions`."""
    interaction_p_values = _collect_interaction_p_values(summaries, interactions, searched_count)
    weights = [config.MAIN_EFFECT_WEIGHT, config.PAIR_WEIGHT, config.TRIPLE_WEIGHT]
    p_values = [
        np.nan
        if np.isnan(summary.p_value)
        else combine_p_values([summary.p_value, *interaction_p_values[column]], weights)
        for column, summary in summaries.items()
    ]
    q_values = compute_q_values(p_values)
    nonlinearity_p_values = [summary.nonlinearity_p_value for summary in summaries.values()]
    nonlinearity_q_values = compute_q_values(np.where(q_values <= config.FDR_LEVEL, nonlinearity_p_values, np.nan))
    return {
        column: InputSignificance(
            p_values[position],
            q_values[position],
            _finalize_patterns(summary, q_values[position], min(interaction_p_values[column])),
            nonlinearity_q_values[position] <= config.FDR_LEVEL,
        )
        for position, (column, summary) in enumerate(summaries.items())
    }


def select_pairs(interactions: Sequence[Interaction], searched_count: int) -> list[SignificantPair]:
    """Return the pairs that pass Holm's adjustment, in which a pair that was not tested has the p-value 1."""
    pairs = [interaction for interaction in interactions if len(interaction.columns) == 2]
    pair_count = comb(searched_count, 2)
    q_values = np.maximum.accumulate([pair.p_value * (pair_count - rank) for rank, pair in enumerate(pairs)])
    return [
        SignificantPair(pair, float(q_value))
        for pair, q_value in zip(pairs, q_values, strict=True)
        if q_value <= config.FDR_LEVEL
    ]


def require_significant_inputs(
    pairs: Sequence[SignificantPair], inputs: Mapping[int, InputSignificance]
) -> list[SignificantPair]:
    """Return the pairs whose inputs are both significant, the strongest first."""
    adjusted = [
        SignificantPair(pair, float(np.max([q_value, *(inputs[column].q_value for column in pair.columns)])))
        for pair, q_value in pairs
    ]
    significant = [pair for pair in adjusted if pair.q_value <= config.FDR_LEVEL]
    return sorted(significant, key=lambda pair: -pair.interaction.strength)


def adjust_set_p_values(
    sets: Sequence[InputSet], inputs: Mapping[int, InputSignificance], importances: NDArray
) -> dict[str, AdjustedSet]:
    """Return the sets by letter, the most important first. A set's q-value counts it among all inputs and sets."""
    ordered = sorted(sets, key=lambda input_set: (-importances[list(input_set.columns)].sum(), min(input_set.columns)))
    set_p_values = [input_set.p_value for input_set in ordered]
    q_values = compute_q_values([*set_p_values, *(tested.p_value for tested in inputs.values())])
    return {_format_set_label(rank): AdjustedSet(input_set, q_values[rank]) for rank, input_set in enumerate(ordered)}


def gate_pattern(pattern: str, q_value: float) -> str:
    """Return `pattern` only if it is significant."""
    if np.isnan(q_value):
        return "not tested"
    return pattern if q_value <= config.FDR_LEVEL else "not established"


def _format_set_label(rank: int) -> str:
    """Return A to Z, and then A2 and so on."""
    cycle, letter = divmod(rank, len(ascii_uppercase))
    return ascii_uppercase[letter] + (str(cycle + 1) if cycle else "")


def _collect_interaction_p_values(
    summaries: Mapping[int, InputSummary], interactions: Sequence[Interaction], searched_count: int
) -> dict[int, list[float]]:
    """Return Bonferroni's p-values of each input's clearest pair and triple. They are NaN where there can be none."""
    counts = [comb(max(searched_count - 1, 0), partner_count) for partner_count in (1, 2)]
    p_values = {column: [1.0 if count else np.nan for count in counts] for column in summaries}
    for interaction in interactions:
        position = len(interaction.columns) - 2
        for column in interaction.columns:
            p_values[column][position] = min(p_values[column][position], interaction.p_value * counts[position])
    return p_values


def _finalize_patterns(summary: InputSummary, q_value: float, interaction_p_value: float) -> NDArray[np.object_]:
    patterns = summary.patterns.copy()
    if not summary.has_main_effect and interaction_p_value <= config.FDR_LEVEL:
        patterns[:] = "interacts"
    else:
        patterns[~summary.is_affected & (np.arange(len(patterns)) != summary.main_outcome)] = "not established"
    return np.array([gate_pattern(pattern, q_value) for pattern in patterns], object)
