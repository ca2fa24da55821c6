"""The inputs' terms and the fixed effects of one sample, and the likelihood that suits them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.families import Binomial, Multinomial, Ordinal, Survival
from potentia.inference import config
from potentia.inference.fixed_effects import build_indicators
from potentia.inference.glm.conditional import ConditionalLikelihood
from potentia.inference.glm.cox import CoxLikelihood
from potentia.inference.glm.likelihood import GlmLikelihood, Likelihood, MultinomialLikelihood
from potentia.inference.glm.ordinal import OrdinalLikelihood
from potentia.inference.glm.separation import Separation
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.terms.construction import build_terms


@dataclass(frozen=True)
class ModelTerms:
    """The design of the classical model. It holds no rows."""

    #: The terms of every used input, by column index, the most important first.
    inputs: dict[int, InputTerms]
    #: The inputs that the regressions include, in the order of the table. Of a very wide table, the most important.
    regressors: tuple[InputTerms, ...]
    has_too_many_terms: bool
    #: The column whose levels are so small that their intercepts cannot be fitted in a nonlinear model.
    small_set_column: int | None

    @property
    def is_complete(self) -> bool:
        return len(self.regressors) == len(self.inputs)

    @cached_property
    def linear_slices(self) -> dict[int, slice]:
        """The position of each regressor's linear terms, after the constant."""
        stops = 1 + np.cumsum([terms.linear_count for terms in self.regressors], dtype=int)
        return {
            terms.index: slice(stop - terms.linear_count, stop)
            for terms, stop in zip(self.regressors, stops.tolist(), strict=True)
        }

    @cached_property
    def linear_count(self) -> int:
        return 1 + sum(terms.linear_count for terms in self.regressors)

    def evaluate_linear(self, sample: InferenceSample) -> NDArray[np.float64]:
        """Return the constant and the linear terms, of shape (linear_count, n_rows)."""
        matrix = np.ones((self.linear_count, len(sample)))

        def fill_terms(terms: InputTerms) -> None:
            matrix[self.linear_slices[terms.index]] = terms.evaluate_linear(sample.get_completed(terms.index))

        list(sample.map_parallel(fill_terms, self.regressors))
        return matrix

    def list_absorbed_levels(self, sample: InferenceSample) -> dict[int, NDArray[np.int32]]:
        """Return, by column, each row's level among those without a term, or -1.

        A column of pairs or small clinics is absorbed although it is no input of the networks.
        """
        absorbed = {}
        for index, column in enumerate(sample.source.schema.columns):
            codes = None
            if index in self.inputs:
                codes = self.inputs[index].get_absorbed_codes(sample)
            elif index in sample.source.unpooled_codes:
                codes = sample.get_unpooled_codes(index)
                if column.kind != "identifier":
                    codes = _drop_most_frequent_level(codes)
            if index == self.small_set_column:
                codes = sample.get_unpooled_codes(index)
            if codes is not None and codes.max() >= 0:
                absorbed[index] = codes
        return absorbed


@dataclass(frozen=True)
class ClassicalProblem:
    """A likelihood with its fixed effects, for the rows of one sample."""

    likelihood: Likelihood
    absorbed: dict[int, NDArray[np.int32]]
    indicators: sparse.csr_array
    separation: Separation
    #: Whether the likelihood conditions on the small sets.
    is_conditional: bool
    #: Whether the small sets had to be left out, because the family has no conditional likelihood.
    omits_sets: bool


def build_model_terms(sample: InferenceSample, importances: NDArray, imputed_columns: Collection[int]) -> ModelTerms:
    source = sample.source
    order = [
        index for index in np.argsort(-importances, kind="stable").tolist() if source.schema.columns[index].is_used
    ]
    small_set_column = _find_small_sets(sample)

    def build_input(index: int) -> InputTerms:
        has_many_levels = len(source.schema.columns[index].levels) > config.MAX_LEVEL_TERMS
        is_absorbed = index == small_set_column or (index in source.fixed_effects and has_many_levels)
        return build_terms(sample, index, index in imputed_columns, is_absorbed)

    inputs = dict(zip(order, sample.map_parallel(build_input, order), strict=True))
    term_counts = 1 + np.cumsum([terms.linear_count for terms in inputs.values()])
    has_too_many_terms = bool(term_counts[-1] > config.MAX_TERMS_PER_ROW * sample.design.observation_count)
    max_count = float(config.MAX_LINEAR_TERMS)
    if has_too_many_terms:
        max_count = min(max_count, config.ADDITIVE_TERMS_PER_ROW * len(sample))
    regressor_count = max(int(np.searchsorted(term_counts, max_count, side="right")), 1)
    regressors = tuple(inputs[index] for index in sorted(order[:regressor_count]))
    return ModelTerms(inputs, regressors, has_too_many_terms, small_set_column)


def build_problem(sample: InferenceSample, model_terms: ModelTerms) -> ClassicalProblem:
    absorbed = model_terms.list_absorbed_levels(sample)
    family = sample.family
    sets = None
    if model_terms.small_set_column is not None:
        sets = absorbed[model_terms.small_set_column]

    omits_sets = sets is not None and isinstance(family, Ordinal | Multinomial)
    is_conditional = sets is not None and isinstance(family, Binomial | Survival)
    likelihood: Likelihood
    if isinstance(family, Survival):
        likelihood = CoxLikelihood(sample, sets)
    elif isinstance(family, Ordinal):
        likelihood = OrdinalLikelihood(sample)
    elif isinstance(family, Multinomial):
        likelihood = MultinomialLikelihood(sample)
    elif is_conditional and sets is not None:
        likelihood = ConditionalLikelihood(sample, sets)
    else:
        likelihood = GlmLikelihood(sample)

    if omits_sets:
        absorbed = {index: codes for index, codes in absorbed.items() if index != model_terms.small_set_column}
    fitted_levels = [codes for index, codes in absorbed.items() if index != model_terms.small_set_column]
    separation = Separation(likelihood, _list_term_levels(sample, model_terms.regressors), fitted_levels)
    indicators = build_indicators(list(absorbed.values()), len(sample))
    return ClassicalProblem(likelihood, absorbed, indicators, separation, is_conditional, omits_sets)


def cluster_by_sets(sample: InferenceSample, model_terms: ModelTerms) -> InferenceSample:
    """Return `sample` with clusters that contain the small sets, whose rows are conditionally dependent."""
    if model_terms.small_set_column is None or not isinstance(sample.family, Binomial | Survival):
        return sample
    design = sample.design
    sets = sample.get_unpooled_codes(model_terms.small_set_column)
    if design.groups is not None:
        set_count = sets.max() + 1
        node_count = set_count + design.cluster_count
        graph = sparse.coo_array((np.ones(len(sets)), (sets, set_count + design.groups)), (node_count, node_count))
        sets = connected_components(graph, directed=False)[1][sets]
    return replace(sample, design=replace(design, groups=sets))


def _find_small_sets(sample: InferenceSample) -> int | None:
    """Return the column with the smallest levels, if the family's fitted intercepts would bias its slopes."""
    source = sample.source
    if not isinstance(sample.family, Binomial | Survival | Ordinal | Multinomial):
        return None
    mean_sizes = {}
    for index, column in enumerate(source.schema.columns):
        is_fixed_effect = index in source.fixed_effects
        if not (is_fixed_effect or index in source.unpooled_codes or len(column.levels) > config.MAX_LEVEL_TERMS):
            continue
        sizes = np.bincount(sample.get_unpooled_codes(index), sample.design.frequencies)
        mean_size = sizes @ sizes / sizes.sum()
        max_size = config.MAX_INPUT_SET_SIZE
        if is_fixed_effect and isinstance(sample.family, Binomial | Survival):
            max_size = config.MAX_FIXED_EFFECT_SET_SIZE
        if mean_size <= max_size and len(sizes) >= config.FEW_CLUSTERS and _can_condition(sample, index):
            mean_sizes[index] = mean_size
    return min(mean_sizes, key=mean_sizes.__getitem__, default=None)


def _can_condition(sample: InferenceSample, index: int) -> bool:
    """Return whether the column's sets suit the conditional logit. For a fixed effect, raise `InputError` if not."""
    design = sample.design
    if not isinstance(sample.family, Binomial):
        return True
    sets = sample.get_unpooled_codes(index)
    set_weights = np.bincount(sets, design.row_weights) / np.bincount(sets)
    if design.frequencies is None and np.allclose(set_weights[sets], design.row_weights):
        return True
    if index not in sample.source.fixed_effects:
        return False
    raise InputError(
        f"The fixed effect {quote_text(sample.source.schema.names[index])} has small sets, which need the conditional "
        "likelihood. That takes one sample_weight per set and no frequency. Give the rows of each set equal weights, "
        "and repeat a set instead of counting it."
    )


def _list_term_levels(sample: InferenceSample, regressors: Sequence[InputTerms]) -> list[NDArray]:
    """Return, for each categorical input, each row's level if the model has a coefficient for it, and else -1."""
    factors = []
    for terms in regressors:
        if terms.linear_count and not terms.has_slope:
            codes = terms.assign_codes(sample.get_completed(terms.index))
            has_coefficient = np.zeros(terms.code_count, bool)
            has_coefficient[terms.column.reference] = True
            has_coefficient[[contrast.code for contrast in terms.contrasts if contrast.linear_term is not None]] = True
            factors.append(np.where(has_coefficient[codes], codes, -1))
    return factors


def _drop_most_frequent_level(codes: NDArray[np.int32]) -> NDArray[np.int32]:
    """Give the most frequent level the code -1, since the intercept already adjusts for it."""
    most_frequent = np.bincount(codes).argmax()
    return np.where(codes == most_frequent, -1, codes - (codes > most_frequent)).astype(np.int32)
