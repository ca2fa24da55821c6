"""An estimate as a sum over rows, to first order. Every estimand supplies only this."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Influence:
    """Some coefficients for each outcome, with their influence function."""

    #: Of shape (n_outcomes, n_terms).
    values: NDArray[np.float64]
    #: What each row adds to the error of `values`, of shape (n_outcomes, n_terms, n_rows).
    contributions: NDArray[np.float64]
    #: The weight of each row's residual in `values`, of shape (n_outcomes or 1, n_terms, n_rows).
    loadings: NDArray[np.float64]

    def __sub__(self, other: Influence) -> Influence:
        return Influence(
            self.values - other.values, self.contributions - other.contributions, self.loadings - other.loadings
        )

    def transform(self, values: NDArray, derivatives: NDArray) -> Influence:
        """Return an elementwise function of the estimate by the delta method, from its `values` and `derivatives`."""
        factors = derivatives[..., np.newaxis]
        return Influence(values, factors * self.contributions, factors * self.loadings)

    def take(self, terms: slice | NDArray) -> Influence:
        return Influence(self.values[:, terms], self.contributions[:, terms], self.loadings[:, terms])


def concatenate_terms(influences: Sequence[Influence]) -> Influence:
    return Influence(
        np.concatenate([influence.values for influence in influences], axis=1),
        np.concatenate([influence.contributions for influence in influences], axis=1),
        np.concatenate([influence.loadings for influence in influences], axis=1),
    )
