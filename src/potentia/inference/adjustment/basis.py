"""The functions of the inputs that an input can be adjusted for, in blocks of increasing flexibility."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.model_terms import ModelTerms
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms

NO_INPUT = -1
_MAX_FACTORS = 3
# Products are formed from this many leading inputs.
_MAX_MULTIPLIED_INPUTS = 30
# Where whole blocks are adjusted for, smooth products remove more confounding per term than pairs do.
_PAIR_FRACTION = 0.15
# All pairs of ten inputs.
_MIN_PAIR_COUNT = 45
# The sizes of the three blocks of products on a table that affords them all.
_MAX_PRODUCT_COUNTS = np.array([100, 150, 350])
_STEPS_PER_INPUT = 24


class Block(IntEnum):
    LINEAR = 0  # The constant and the classical model's terms.
    ADDITIVE = 1
    PAIRS = 2  # Products of two inputs.
    SMOOTH = 3  # Random products of two or three smooth steps.
    MORE_SMOOTH = 4


class TermBlock(NamedTuple):
    values: NDArray[np.float32]  # Of shape (n_terms, n_rows). See `linear_algebra` for the precision.
    #: The columns that each term depends on, padded with `NO_INPUT`, of shape (n_terms, _MAX_FACTORS).
    columns: NDArray[np.intp]


class Term(NamedTuple):
    """An additive term, or a product of two factors. It can be evaluated at any values."""

    block: Block
    position: int  # Within the block.
    columns: tuple[int, ...]
    indices: tuple[int, ...]  # For each column, the index among its additive terms or its factors.


class BasisPlan(NamedTuple):
    """What defines the basis, for any rows and imputations."""

    model_terms: ModelTerms
    nonlinear_counts: dict[int, int]
    pairs: list[Term]
    #: The inputs of the random products, with their relative probabilities, and the size of both blocks.
    smooth_inputs: dict[int, float]
    smooth_counts: tuple[int, ...]

    def evaluate_term(self, term: Term, observed: Mapping[int, NDArray], completed: Mapping[int, NDArray]) -> NDArray:
        inputs = self.model_terms.inputs
        if term.block == Block.ADDITIVE:
            [column] = term.columns
            [index] = term.indices
            nonlinear_count = min(self.nonlinear_counts[column], index + 1)
            return inputs[column].evaluate_additive(observed[column], completed[column], nonlinear_count)[index]
        first, second = (
            inputs[column].evaluate_factors(observed[column], completed[column])[index]
            for column, index in zip(term.columns, term.indices, strict=True)
        )
        return first * second


def plan_basis(
    sample: InferenceSample, model_terms: ModelTerms, relevance: NDArray, max_cells: float, has_blocks: bool
) -> BasisPlan:
    """Divide the terms that the rows and the budgets afford. `relevance` is nonnegative, with one entry per column.

    Without `has_blocks`, products are only candidates for the selection of single terms.
    """
    regressors = sorted(model_terms.regressors, key=lambda terms: -relevance[terms.index])
    row_count = min(sample.effective_row_count, len(sample))
    affordable_count = min(np.sqrt(config.MAX_BASIS_MULTIPLICATIONS / len(sample)), max_cells / len(sample))
    budget = min(affordable_count, config.MAX_TERMS_PER_ROW * row_count) - model_terms.linear_count

    requested_counts = np.array([terms.nonlinear_count for terms in regressors])
    additive_budget = min(config.ADDITIVE_TERMS_PER_ROW * row_count, 2 / 3 * budget)
    # The three leading inputs keep their nonlinear terms on a wide table, if the rows allow.
    additive_budget = max(
        additive_budget, min(requested_counts[:3].sum(), config.ADDITIVE_TERMS_PER_ROW * row_count / 2)
    )
    nonlinear_counts = _allocate_nonlinear_terms(requested_counts, additive_budget)
    budget -= nonlinear_counts.sum()

    # A fixed effect stays additive: its products with time would absorb the very comparison that a panel makes.
    multiplied = [
        terms for terms in regressors if terms.linear_count and terms.index not in sample.source.fixed_effects
    ]
    multiplied = multiplied[:_MAX_MULTIPLIED_INPUTS]
    product_budget = max(min(budget, config.PRODUCT_TERMS_PER_ROW * row_count), 0)
    pair_budget = max(product_budget * _PAIR_FRACTION, min(product_budget, _MIN_PAIR_COUNT)) if has_blocks else budget
    pair_count = min(_MAX_PRODUCT_COUNTS[0], pair_budget)
    pairs = _choose_pairs(sample, multiplied, int(max(pair_count, 0)))
    smooth_fraction = np.clip((product_budget - len(pairs)) / _MAX_PRODUCT_COUNTS[1:].sum(), 0, 1)
    smooth_counts = (smooth_fraction * _MAX_PRODUCT_COUNTS[1:]).astype(int) * (len(multiplied) >= _MAX_FACTORS)

    # A third of the probability is shared equally, so that an input that predicts only other inputs takes part too.
    total_relevance = sum(relevance[terms.index] for terms in multiplied) or 1
    smooth_inputs = {
        terms.index: relevance[terms.index] / total_relevance + 0.5 / len(multiplied) for terms in multiplied
    }
    counts_by_column = {terms.index: int(count) for terms, count in zip(regressors, nonlinear_counts, strict=True)}
    return BasisPlan(model_terms, counts_by_column, pairs, smooth_inputs, tuple(smooth_counts.tolist()))


class Basis:
    """The blocks of `plan` for the rows of `sample`. Each is built when it is first needed."""

    def __init__(self, sample: InferenceSample, plan: BasisPlan, linear_terms: NDArray) -> None:
        self.sample = sample
        self.plan = plan
        self.linear_terms = linear_terms
        self.inputs = plan.model_terms.inputs
        self.absorbed = plan.model_terms.list_absorbed_levels(sample)
        regressors = plan.model_terms.regressors
        owners = np.repeat([terms.index for terms in regressors], [terms.linear_count for terms in regressors])
        self._blocks = {
            Block.LINEAR: TermBlock(
                linear_terms.astype(np.float32), _pad_columns(np.append(NO_INPUT, owners)[:, np.newaxis])
            )
        }

    def get_block(self, block: Block) -> TermBlock:
        if block not in self._blocks:
            if block == Block.ADDITIVE:
                self._blocks[block] = self._build_additive_terms()
            elif block == Block.PAIRS:
                self._blocks[block] = self._build_pairs()
            else:
                self._blocks[block] = self._build_smooth_products(block)
        return self._blocks[block]

    def get_values(self, terms: Sequence[Term]) -> NDArray[np.float64]:
        values = [self.get_block(term.block).values[term.position] for term in terms]
        return np.array(values, np.float64).reshape(len(terms), len(self.sample))

    def list_candidates(self) -> list[Term]:
        """Return the terms that can be selected one by one: those of the additive block, then the pairs."""
        owners = self.get_block(Block.ADDITIVE).columns[:, 0]
        _, starts, runs = np.unique(owners, return_index=True, return_inverse=True)
        indices = np.arange(len(owners)) - starts[runs]
        additive_terms = [
            Term(Block.ADDITIVE, position, (column,), (index,))
            for position, (column, index) in enumerate(zip(owners.tolist(), indices.tolist(), strict=True))
        ]
        return [*additive_terms, *self.plan.pairs]

    def _build_additive_terms(self) -> TermBlock:
        sample = self.sample
        regressors = self.plan.model_terms.regressors

        def evaluate_input(terms: InputTerms) -> NDArray:
            return terms.evaluate_additive(
                *sample.get_both_versions(terms.index), self.plan.nonlinear_counts[terms.index]
            )

        parts = list(sample.map_parallel(evaluate_input, regressors))
        owners = np.repeat([terms.index for terms in regressors], [len(part) for part in parts])
        return TermBlock(np.vstack(parts, dtype=np.float32), _pad_columns(owners[:, np.newaxis]))

    def _build_pairs(self) -> TermBlock:
        pairs = self.plan.pairs
        columns = {column for pair in pairs for column in pair.columns}
        factors = {
            column: self.inputs[column].evaluate_factors(*self.sample.get_both_versions(column)) for column in columns
        }
        values = np.empty((len(pairs), len(self.sample)), np.float32)
        for product, (_, _, (first, second), (first_index, second_index)) in zip(values, pairs, strict=True):
            np.multiply(factors[first][first_index], factors[second][second_index], out=product, casting="same_kind")
        return TermBlock(values, _pad_columns(np.array([pair.columns for pair in pairs], np.intp).reshape(-1, 2)))

    def _build_smooth_products(self, block: Block) -> TermBlock:
        """The random draws belong to the columns and not to the seed, so similar importances give similar products."""
        count = self.plan.smooth_counts[block - Block.SMOOTH]
        values = np.ones((count, len(self.sample)), np.float32)
        if not count:
            return TermBlock(values, np.zeros((0, _MAX_FACTORS), np.intp))
        columns = list(self.plan.smooth_inputs)
        # The smallest exponential draws, divided by the probabilities, are a weighted sample without replacement.
        draws = np.array([np.random.default_rng([block, column, 0]).exponential(size=count) for column in columns])
        chosen = np.argsort(draws.T / list(self.plan.smooth_inputs.values()), axis=1)[:, :_MAX_FACTORS]
        chosen[np.arange(count) % 3 > 0, -1] = NO_INPUT  # Two products in three have two factors.
        for position, column in enumerate(columns):
            generator = np.random.default_rng([block, column, 1])
            step_indices = generator.integers(_STEPS_PER_INPUT, size=_MAX_PRODUCT_COUNTS.max())
            steps = self.inputs[column].draw_smooth_steps(
                *self.sample.get_both_versions(column), generator, _STEPS_PER_INPUT
            )
            for product in np.flatnonzero((chosen == position).any(axis=1)):
                values[product] *= steps[step_indices[product]]
        return TermBlock(values, np.array([*columns, NO_INPUT])[chosen])


def _pad_columns(columns: NDArray) -> NDArray[np.intp]:
    padded = np.full((len(columns), _MAX_FACTORS), NO_INPUT)
    padded[:, : columns.shape[1]] = columns
    return padded


def _allocate_nonlinear_terms(requested_counts: NDArray, budget: float) -> NDArray[np.integer]:
    """Return each input's count within `budget`. The j-th term of the k-th input has the priority 1 / (k j²)."""
    owners = np.repeat(np.arange(len(requested_counts)), requested_counts)
    degrees = np.arange(len(owners)) - np.repeat(np.cumsum(requested_counts) - requested_counts, requested_counts)
    granted = np.argsort((owners + 1) * (degrees + 1) ** 2, kind="stable")[: max(int(budget), 0)]
    return np.bincount(owners[granted], minlength=len(requested_counts))


def _choose_pairs(sample: InferenceSample, inputs: Sequence[InputTerms], count: int) -> list[Term]:
    """Return the `count` products whose factors rank highest. `inputs` come in descending order of relevance."""
    factors = []
    for rank, terms in enumerate(inputs, 1):
        first_value = sample.get_completed(terms.index)[:1]
        factor_count = len(terms.evaluate_factors(first_value, first_value))
        factors += [(rank * (index + 1), terms.index, index) for index in range(factor_count)]
    candidates = [(first, second) for first, second in combinations(factors, 2) if first[1] != second[1]]
    candidates.sort(key=lambda pair: pair[0][0] * pair[1][0])
    return [
        Term(Block.PAIRS, position, (first[1], second[1]), (first[2], second[2]))
        for position, (first, second) in enumerate(candidates[:count])
    ]
