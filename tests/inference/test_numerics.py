"""The linear algebra and the variance estimators, against plain least squares and hand calculations."""

import numpy as np
import pytest
from inference.helpers import draw_inputs
from scipy import stats

from potentia.data.design import Design
from potentia.data.sample import prepare_sample
from potentia.inference.adjustment.basis import Basis, Block, plan_basis
from potentia.inference.adjustment.residualizer import Adjustment, Residualizer
from potentia.inference.adjustment.selection import AdjustmentSelector
from potentia.inference.fixed_effects import FixedEffects, build_indicators
from potentia.inference.linear_algebra import compute_cross_gram, compute_gram
from potentia.inference.model_terms import build_model_terms
from potentia.inference.sample import InferenceSample
from potentia.inference.variance.covariance import apply_variance_floor
from potentia.inference.variance.estimate import Estimate, pool_imputations
from potentia.inference.variance.multiple_testing import combine_p_values, compute_q_values


def compute_residuals(values, regressors, weights):
    """Return the weighted least-squares residuals. Both arrays have the rows on their last axis."""
    root_weights = np.sqrt(weights)
    coefficients, *_ = np.linalg.lstsq((regressors * root_weights).T, (values * root_weights).T, rcond=1e-7)
    return values - coefficients.T @ regressors


def build_dense_indicators(codes):
    """Return the one-hot encoding of `codes`, of shape (n_levels, n_rows). A code of -1 gives zeros."""
    return codes == np.arange(codes.max() + 1)[:, np.newaxis]


def build_estimate(values, covariance, df=1e9):
    values = np.array([values], float)
    covariance = np.array([covariance], float)
    dfs = np.full(values.shape, df)
    return Estimate(values, covariance, covariance, dfs, dfs, df, np.zeros(values.shape, int))


@pytest.fixture(scope="module")
def basis():
    """The columns are a, b, c, town (50 levels), d (a * b plus noise) and e (noise)."""
    generator = np.random.default_rng(0)
    X = draw_inputs(generator, 900, "abc", correlation=0.4)
    X["town"] = [f"t{code}" for code in generator.integers(0, 50, 900)]
    X["d"] = X.a * X.b + generator.normal(size=900) / 2
    X["e"] = generator.normal(size=900)
    y = generator.normal(size=900)
    source = prepare_sample(X, y, classify=False, sample_weight=generator.uniform(0.5, 2, 900))
    sample = InferenceSample.from_sample(source)
    importances = np.full(6, 1 / 6)
    model_terms = build_model_terms(sample, importances, imputed_columns=())
    return Basis(
        sample, plan_basis(sample, model_terms, importances, 1e9, has_blocks=True), model_terms.evaluate_linear(sample)
    )


def list_regressors(basis, adjustment):
    """Return the terms of `adjustment` and the fixed effects as one dense matrix."""
    blocks = [basis.get_block(Block(block)) for block in range(adjustment.block + 1)]
    columns = np.vstack([block.columns for block in blocks])
    depends = [(columns == column).any(axis=1) for column in adjustment.excluded_columns] or [np.zeros(len(columns))]
    is_excluded = np.all(depends, axis=0) if adjustment.excludes_jointly else np.any(depends, axis=0)
    values = np.vstack([block.values for block in blocks])[~is_excluded]
    return np.vstack([values, basis.get_values(adjustment.terms), build_dense_indicators(basis.absorbed[3])])


@pytest.mark.parametrize(("columns", "jointly"), [((0,), False), ((0, 1), False), ((0, 1), True), ((), False)])
@pytest.mark.parametrize("block", [Block.LINEAR, Block.ADDITIVE, Block.PAIRS])
def test_residuals_match_least_squares_on_the_included_terms(basis, columns, jointly, block):
    single_terms = tuple(term for term in basis.list_candidates() if min(term.columns) > 1)[::7]
    adjustment = Adjustment(columns, block, single_terms, excludes_jointly=jointly)
    sample = basis.sample
    values = basis.inputs[0].evaluate(sample.get_observed(0), 2) + np.random.default_rng(1).normal(size=(2, 900)) / 4
    [actual] = Residualizer(basis, sample.weights).residualize([values], [adjustment])
    expected = compute_residuals(values, list_regressors(basis, adjustment), sample.weights)
    assert np.std(actual - expected) < 0.01 * np.std(expected)


def test_undefined_cells_give_the_residuals_of_the_other_rows_alone(basis):
    sample = basis.sample
    adjustment = Adjustment((0,), Block.ADDITIVE)
    values = basis.inputs[0].evaluate(sample.get_observed(0), 1)
    is_undefined = np.random.default_rng(2).random(900) < 0.2 + 0.3 * (sample.get_observed(1) > 0)
    residualizer = Residualizer(basis, sample.weights)
    [actual] = residualizer.residualize([values * ~is_undefined], [adjustment], [is_undefined[np.newaxis]])
    expected = compute_residuals(values, list_regressors(basis, adjustment), sample.weights * ~is_undefined)
    assert np.std(actual - expected * ~is_undefined) < 0.03 * np.std(expected)


@pytest.mark.parametrize("allows_blocks", [False, True])
def test_selection_adds_products_only_for_an_input_that_they_explain(basis, allows_blocks):
    sample = basis.sample
    selector = AdjustmentSelector(Residualizer(basis, sample.weights), (), (), allows_blocks)
    values = [basis.inputs[column].evaluate(sample.get_observed(column), 1) for column in (4, 5)]
    product, noise = selector.select(values, [selector.build_minimal((4,)), selector.build_minimal((5,))])
    assert product.last_block >= Block.PAIRS
    assert noise.last_block == Block.LINEAR


def test_crossed_fixed_effects_match_least_squares():
    generator = np.random.default_rng(2)
    factors = [generator.integers(-1, level_count, 500).astype(np.int32) for level_count in (60, 25)]
    factors.append(np.where(factors[0] < 0, -1, factors[0] // 10))  # The first factor is nested in this one.
    values = generator.normal(size=(3, 500))
    weights = generator.uniform(0.5, 2, 500)
    indicators = np.vstack([build_dense_indicators(factor) for factor in factors])
    actual = FixedEffects(build_indicators(factors, 500), weights).absorb(values)
    assert actual == pytest.approx(compute_residuals(values, indicators.astype(float), weights), abs=1e-6)


def test_terms_are_orthonormal_and_span_a_square(basis):
    design_matrix = np.vstack([np.ones(900), basis.inputs[0].evaluate(basis.sample.get_observed(0))])
    assert design_matrix @ design_matrix.T / 900 == pytest.approx(np.eye(len(design_matrix)), abs=0.1)
    square = design_matrix[1] ** 2
    assert np.std(compute_residuals(square, design_matrix, np.ones(900))) < 0.06 * np.std(square)


def test_stratified_cluster_variance_matches_hand_calculation():
    groups = np.array([0, 0, 1, 2, 2, 3, 4, 5])
    strata = np.array([0, 0, 0, 1, 1, 1, 1, 2])
    scores = np.array([1.0, 2, 7, 1, 1, 5, 8, 3])
    design = Design(8, groups=groups, strata=strata)
    # The cluster totals by stratum are (3, 7) with mean 5, (2, 5, 8) with mean 5, and 3, which is centered on zero.
    assert design.estimate_variance(scores) == pytest.approx(2 * 8 + 3 / 2 * 18 + 9)
    equal_cluster_contributions = 1 / np.bincount(groups)[groups]
    assert design.compute_degrees_of_freedom(equal_cluster_contributions) == pytest.approx(6 - 3)


def test_frequencies_give_the_variance_of_the_expanded_rows():
    generator = np.random.default_rng(3)
    frequencies = generator.integers(1, 9, 30)
    strata = generator.integers(0, 3, 30)
    scores = generator.normal(size=30)
    aggregated = Design(30, frequencies=frequencies.astype(float), strata=strata)
    expanded = Design(frequencies.sum(), strata=np.repeat(strata, frequencies))
    expanded_scores = np.repeat(scores, frequencies)

    expected_variance = expanded.estimate_variance(expanded_scores)
    assert aggregated.estimate_variance(scores * frequencies) == pytest.approx(expected_variance)
    expected_df = expanded.compute_degrees_of_freedom(expanded_scores**2)
    assert aggregated.compute_degrees_of_freedom(scores**2 * frequencies) == pytest.approx(expected_df)


@pytest.mark.parametrize(
    ("sandwich_ratio", "event_df", "expected_ratio"),
    [(0.25, 1e9, 0.25), (0.25, 10, 0.5), (0.25, 1e-9, 1), (4, 1e9, 4), (4, 1e-9, 4)],
)
def test_sandwich_is_raised_toward_the_model_covariance_only_with_few_events(sandwich_ratio, event_df, expected_ratio):
    model_covariance = np.array([[[2.0, 1.0], [1.0, 3.0]]])
    actual = apply_variance_floor(sandwich_ratio * model_covariance, model_covariance, np.full((1, 2), event_df))
    assert actual == pytest.approx(expected_ratio * model_covariance)


def test_wald_test_matches_the_chi_square_with_many_df():
    covariance = np.array([[2.0, 1.0], [1.0, 3.0]])
    values = np.array([3.0, -2.0])
    expected = stats.chi2.sf(values @ np.linalg.solve(covariance, values), 2)
    assert build_estimate(values, covariance).test() == pytest.approx([expected], rel=1e-4)


def test_rubins_rules_match_hand_calculation():
    pooled = pool_imputations([build_estimate([value], [[4.0]], df=20) for value in (1, 2, 6)])
    # The between-imputation variance is 7, so the total is 4 + 4 / 3 * 7, of which 0.7 is due to the missing values.
    assert pooled.values[0, 0] == pytest.approx(3)
    assert pooled.variances[0, 0] == pytest.approx(40 / 3)
    assert pooled.df[0, 0] == pytest.approx(1 / (0.7**2 / 2 + 1 / (21 / 23 * 20 * 0.3)))


def test_simes_and_q_values_ignore_nan_p_values():
    assert combine_p_values([0.04, np.nan, 0.03]) == pytest.approx(0.04)
    assert combine_p_values([0.5, 0.01], [0.9, 0.1]) == pytest.approx(0.1)
    assert compute_q_values([0.01, np.nan, 0.04, 0.5]) == pytest.approx([0.03, np.nan, 0.06, 0.5], nan_ok=True)


def test_gram_matrix_of_float32_terms_with_repeated_values_is_exact():
    """In float32, the sums' rounding errors all have one sign, and exceed the ridge that keeps the matrix definite."""
    terms = np.repeat(np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32), [596, 2, 2], axis=1)
    weights = np.ones(600)
    expected = terms.astype(float) @ terms.astype(float).T
    assert compute_gram(terms, weights) == pytest.approx(expected, abs=1e-9)
    assert compute_cross_gram(terms[:30], terms[30:], weights) == pytest.approx(expected[:30, 30:], abs=1e-9)
