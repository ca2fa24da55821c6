"""The statistical choices and the computational budgets of the inference, each with its source or reason."""

from potentia.limits import MIN_SHARED_ROWS

# Significance

#: The false discovery rate at which an input, a pair or a set is significant.
FDR_LEVEL = 0.05
#: The prior weights of an input's tests in Simes's rule. Main effects are far more common than pure interactions.
MAIN_EFFECT_WEIGHT = 0.88
PAIR_WEIGHT = 0.1
TRIPLE_WEIGHT = 0.02
#: Likewise within a numeric input's main effect. Most real effects are close to monotone.
SLOPE_WEIGHT = 0.5
RANK_SLOPE_WEIGHT = 0.2
QUADRATIC_WEIGHT = 0.1
ALL_TERMS_WEIGHT = 0.2
#: The level at which a single test decides which word describes an input that is already significant.
PATTERN_LEVEL = 0.01
#: Two points of a curve differ at this many standard errors: Scheffé's 5% bound for about six terms.
CURVE_CRITICAL_VALUE = 3.5
#: A curve turns only if its smaller arm is this fraction of the larger, or large tables would always turn somewhere.
MIN_TURN_FRACTION = 0.1
#: A curve's pattern ignores this fraction of the rows at each end, where polynomials oscillate.
PATTERN_TAIL_FRACTION = 0.02
#: Hazards or odds are not proportional if a test rejects at this level and the ratio changes by this factor.
PROPORTIONALITY_LEVEL = 0.01
MIN_RATIO_CHANGE = 1.5

# Estimability

#: The observations that an estimate needs on each side. Fewer could reveal a person's outcome.
MIN_ROWS = MIN_SHARED_ROWS
#: A sandwich variance needs this many clusters, and is unreliable below the second number (Cameron and Miller, 2015).
MIN_CLUSTERS = 5
FEW_CLUSTERS = 20
#: A level in two clusters has one degree of freedom.
MIN_CLUSTERS_PER_LEVEL = 3
#: Weights that leave less than this fraction of the effective sample size get a warning.
MIN_EFFECTIVE_FRACTION = 0.25
#: A term is collinear above this variance inflation factor. What is left of it is then the basis's approximation error.
MAX_VIF = 2000
#: Inputs form a set above the customary variance inflation factor.
SET_VIF = 10
#: The most terms per row. HC2 is unbiased at any ratio under homoskedasticity, but otherwise its bias grows with it.
MAX_TERMS_PER_ROW = 0.6
#: A likelihood with less Fisher information per coefficient is close to separation. For rare events, this is the
#: number of events per variable.
MIN_INFORMATION_PER_COEFFICIENT = 1.0

# Leaving the classical model

#: The networks enter if their out-of-fold gain has this z-score. It is the one-sided 1% bound times the square root of
#: 2: each row's outcome is also in the other rows' predictions, which up to doubles the score's variance.
MIN_NETWORK_Z_SCORE = 3.3
#: The familywise levels at which a term is selected for explaining the outcome or an input. Both kinds are kept, as in
#: double selection (Belloni, Chernozhukov and Hansen, 2014).
OUTCOME_SELECTION_LEVEL = 0.05
INPUT_SELECTION_LEVEL = 0.05
#: The level of the F-test for a whole block of terms.
BLOCK_SELECTION_LEVEL = 0.02
#: The terms per row for additive terms and for products. A fraction f of the rows inflates a variance by 1 / (1 - f).
ADDITIVE_TERMS_PER_ROW = 0.2
PRODUCT_TERMS_PER_ROW = 0.22
#: An indicator is a step function of other inputs if a random one would be so with at most this probability.
ADOPTION_LEVEL = 1e-6

# Terms

#: Outer values are isolated if they are at most this fraction of the rows, and lie beyond a gap that is as wide as the
#: range of the others and this many times their spacing. Codes such as 99 on a scale from 1 to 5 are the usual case.
MAX_ISOLATED_FRACTION = 0.2
MIN_GAP_SPACINGS = 3
#: Factors of products are winsorized at this many standard deviations, so that no single row determines a product.
MAX_Z_SCORE = 4
#: A category of up to this many levels has one propensity per level. With more levels, the propensities are too noisy,
#: and the levels get their own slopes instead.
MAX_FEW_LEVELS = 8
#: A linear propensity can fall below zero, so it counts as at least this fraction of its level's frequency.
MIN_RELATIVE_PROPENSITY = 0.1
#: A category is mainly a fixed effect if its absorbed levels hold more than this fraction of the rows.
MIN_ABSORBED_FRACTION = 0.1
#: The networks do not see a smaller level of a high-cardinality input. They would learn it from the very rows that
#: determine each row's within-level residual, and the two would bias every effect together.
MIN_VISIBLE_LEVEL_SIZE = 30
#: Fitted intercepts inflate a log odds ratio by about m / (m - 1) in sets of m rows (Neyman and Scott, 1948). They are
#: conditioned out up to these mean sizes: for fixed effects, and for an input whose levels would otherwise be reported.
MAX_FIXED_EFFECT_SET_SIZE = 50
MAX_INPUT_SET_SIZE = 10

# Variances

#: A sandwich that rests on few events is at least the model-based variance times this prior's share of the degrees of
#: freedom. Ten is the usual minimum number of events for a Wald interval.
VARIANCE_PRIOR_DF = 10
#: The smallest residual standard deviation, relative to the outcome's, with and without the networks. Below it, the
#: residuals are approximation or rounding error, which does not average out.
MIN_NETWORK_ERROR = 0.01
MIN_CLASSICAL_ERROR = 1e-6
#: One imputation is drawn for each such fraction of incomplete rows. The fraction of missing information is at most
#: about that of the rows, but few imputations estimate it poorly, and then leave few degrees of freedom.
INCOMPLETE_FRACTION_PER_IMPUTATION = 0.02
MIN_IMPUTATION_COUNT = 2
#: The most imputations, and the most where each is costly: with the networks, or on a large table.
MAX_IMPUTATION_COUNT = 10
MAX_COSTLY_IMPUTATION_COUNT = 5
#: Rows with equal inputs are clusters if their targets agree with this value of Cohen's kappa, which is moderate.
MIN_DUPLICATE_KAPPA = 0.5

# Overlap

#: A row lacks overlap if its propensity is under this fraction of the arm's frequency, and fewer than `MIN_ROWS` of the
#: arm's rows have a lower one. For equal arms this is the common trimming threshold of 0.025.
MIN_OVERLAP_PROPENSITY = 0.05
#: With a larger fraction of such rows, the population's effect would rest on extrapolation.
MAX_NO_OVERLAP_FRACTION = 0.1
#: The rows of the smaller arm for each term by which a treatment's effect may vary (Harrell, 2015, section 4.4).
ROWS_PER_MODIFIER = 15

# Budgets of time and memory

#: The rows of the subsample. The other rows count through the classical model.
MAX_ROWS = 100_000
MIN_SUBSAMPLE_ROWS = 10_000
#: The size of the basis: a constant, plus this many values for each cell of the table.
MAX_BASIS_CELLS = 16_000_000
BASIS_CELLS_PER_TABLE_CELL = 0.1
#: Rows are given up before the basis has fewer nonlinear terms than this.
MIN_NONLINEAR_TERMS = 60
#: Multiplications for the Gram matrix of the linear terms, of the whole basis, and of a multinomial model.
MAX_LINEAR_MULTIPLICATIONS = 2e10
MAX_BASIS_MULTIPLICATIONS = 6e9
MAX_MULTINOMIAL_MULTIPLICATIONS = 6e9
#: Rows times inputs times outputs, for each of which the networks are evaluated.
MAX_EVALUATIONS = 20_000_000
MAX_LINEAR_TERMS = 1500
#: A category's further levels are absorbed as fixed effects, which is as exact and much faster.
MAX_LEVEL_TERMS = 32
MAX_OUTCOMES = 30
#: The inputs whose pairs and triples are screened, and the multiplications for that.
MAX_PAIRED_INPUTS = 200
MAX_TRIPLED_INPUTS = 8
MAX_SCREENING_MULTIPLICATIONS = 1_000_000_000
#: The values in one batch of terms, for which the basis is read once.
BATCH_CELLS = 1 << 22
