"""Draw levels from a multinomial logistic regression on a few scores."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

# The precision of a normal prior around the linear discriminant's coefficients, which are finite under separation.
_PRIOR_PRECISION = 0.5
# The scores have a variance of at most 1, and none within levels if they determine the level.
_MIN_WITHIN_VARIANCE = 0.005
# In standard errors.
_GRADIENT_TOLERANCE = 0.3
_MAX_ITERATIONS = 10
_MIN_LOGIT = -50.0  # Arithmetic that underflows is slow.


def draw_levels(scores: NDArray, codes: NDArray, weights: NDArray, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return a level for each recipient, given the donors' consecutive `codes` and their `weights`, in observations.

    `scores` has shape (n_scores, n_donors + n_recipients), with the donors first.
    """
    donor_count = len(codes)
    terms, prior_mean = _fit_linear_discriminant(scores, codes, weights)
    coefficients = _fit_multinomial(terms[:, :donor_count], codes, weights, prior_mean)
    probabilities, _ = _compute_softmax(coefficients @ terms[:, donor_count:])
    uniforms = rng.random(probabilities.shape[1])
    return np.count_nonzero(np.cumsum(probabilities[:-1], axis=0) < uniforms, axis=0)


def sum_by_level(values: NDArray, codes: NDArray, weights: NDArray) -> NDArray:
    """Return the weighted sums of `values`, of shape (n_vectors, n_rows), with shape (n_levels, n_vectors)."""
    return np.array([np.bincount(codes, vector * weights) for vector in values]).T


def _fit_linear_discriminant(scores: NDArray, codes: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return an intercept and the scores, whitened within levels, and the coefficients of each level for them."""
    donor_scores = scores[:, : len(codes)]
    level_weights = np.bincount(codes, weights)
    means = sum_by_level(donor_scores, codes, weights) / level_weights[:, np.newaxis]
    deviations = donor_scores - means[codes].T
    covariance = (deviations * weights) @ deviations.T / weights.sum() + _MIN_WITHIN_VARIANCE * np.eye(len(scores))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    slopes = means @ whitening.T
    intercepts = np.log(level_weights) - np.square(slopes).sum(axis=1) / 2
    return np.vstack([np.ones(scores.shape[1]), whitening @ scores]), np.column_stack([intercepts, slopes])


def _fit_multinomial(terms: NDArray, codes: NDArray, weights: NDArray, prior_mean: NDArray) -> NDArray:
    """Return the posterior mode, of shape (n_levels, n_terms), by L-BFGS with a block-diagonal preconditioner."""
    weighted_terms = terms * weights
    level_sums = sum_by_level(terms, codes, weights)
    probabilities, _ = _compute_softmax(prior_mean @ terms)
    variances = probabilities * (1 - probabilities)
    hessians = np.array([variances @ (weighted_terms * term).T for term in terms]).transpose(1, 0, 2)
    preconditioners = np.linalg.inv(np.linalg.cholesky(hessians + _PRIOR_PRECISION * np.eye(len(terms))))

    def compute_offsets(parameters: NDArray) -> NDArray:
        return np.vecmat(parameters.reshape(prior_mean.shape), preconditioners)

    def compute_loss_and_gradient(parameters: NDArray) -> tuple[float, NDArray]:
        offsets = compute_offsets(parameters)
        probabilities, log_sums = _compute_softmax((prior_mean + offsets) @ terms)
        loss = log_sums @ weights - np.vdot(prior_mean + offsets, level_sums)
        loss += _PRIOR_PRECISION * np.vdot(offsets, offsets) / 2
        gradient = probabilities @ weighted_terms.T - level_sums + _PRIOR_PRECISION * offsets
        return loss, np.matvec(preconditioners, gradient).ravel()

    options = {"gtol": _GRADIENT_TOLERANCE, "ftol": 0, "maxiter": _MAX_ITERATIONS}
    result = minimize(
        compute_loss_and_gradient, np.zeros(prior_mean.size), method="L-BFGS-B", jac=True, options=options
    )
    return prior_mean + compute_offsets(result.x)


def _compute_softmax(logits: NDArray) -> tuple[NDArray, NDArray]:
    """Overwrite `logits` with the probabilities along axis 0. Return them and the log of the normalizing sums."""
    maxima = logits.max(axis=0)
    logits -= maxima
    np.maximum(logits, _MIN_LOGIT, out=logits)
    np.exp(logits, out=logits)
    sums = logits.sum(axis=0)
    logits /= sums
    return logits, np.log(sums) + maxima
