"""The interface of an input's terms, which hides whether the input is numeric or categorical."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data.schema import Column
from potentia.inference.estimability import Estimability
from potentia.inference.sample import InferenceSample


@dataclass(frozen=True)
class Contrast:
    """One comparison that the tables of effects report for an input."""

    label: str
    level: str  # Empty for a slope.
    shift: float  # The change in the input. NaN for a level of a category.
    code: int  # The value of `InputTerms.assign_codes` in the compared rows.
    term: int | None  # The index among the main terms. None for an absorbed level.
    linear_term: int | None  # The index among the linear terms. None if the classical model has no such coefficient.
    status: Estimability  # As far as the numbers of rows and clusters decide it.
    is_listed: bool = True  # A numeric input's missing values are only a point of its curve.
    # What converts the coefficients of `term` and of `linear_term` to the effect of `shift`.
    multiplier: float = 1.0
    linear_multiplier: float = 1.0

    @property
    def is_slope(self) -> bool:
        return not self.level


class Replacement(NamedTuple):
    """Values that replace an input in every row, and their probability in a mixture of such replacements."""

    values: NDArray
    probability: NDArray | float


class Scenarios(NamedTuple):
    """Changes of an input's linear terms in every row, and contrasts between the resulting means."""

    common_change: NDArray[np.float64]  # Of shape (n_terms, n_rows).
    further_changes: NDArray[np.float64]  # The same in every row, of shape (n_scenarios, n_terms).
    contrasts: NDArray[np.float64]  # Of shape (n_contrasts, n_scenarios).


class Points(NamedTuple):
    """Some values of an input that may be stored, and their labels."""

    values: NDArray
    labels: NDArray[np.object_]


class Bins(NamedTuple):
    """A few ranges or levels of an input."""

    codes: NDArray[np.intp]  # Each row's bin, or -1.
    points: Points
    typical_value: float


@dataclass(frozen=True, kw_only=True)
class InputTerms(ABC):
    """The functions of one input that regressions use. It holds no rows, so it serves any rows and imputations.

    The input's own effects are the coefficients of its *main* terms, and its curve adds the *nonlinear* ones. Both use
    the observed values. Other inputs are adjusted for its *linear* terms, which are those of the classical model, and
    perhaps for its *additive* terms. These two use the completed values.
    """

    index: int  # Of the column.
    column: Column
    is_imputed: bool
    contrasts: tuple[Contrast, ...]
    #: The observations at each point of the grid, or in each level.
    counts: NDArray[np.float64]

    @property
    @abstractmethod
    def main_count(self) -> int: ...

    @property
    @abstractmethod
    def linear_count(self) -> int: ...

    @property
    def nonlinear_count(self) -> int:
        return 0

    @property
    @abstractmethod
    def code_count(self) -> int: ...

    @property
    @abstractmethod
    def has_slope(self) -> bool:
        """Whether the first main term is a slope over more than two values."""

    @property
    @abstractmethod
    def missing_term(self) -> int | None:
        """The index of the main term that indicates missing values."""

    @property
    def is_classical(self) -> bool:
        """Whether the classical model estimates the input's contrasts."""
        return True

    @property
    def term_status(self) -> NDArray[np.intp]:
        """The status of each main and nonlinear term. Nonlinear terms share the slope's."""
        status = np.full(self.main_count + self.nonlinear_count, self.contrasts[0].status, np.intp)
        for contrast in self.contrasts:
            if contrast.term is not None:
                status[contrast.term] = contrast.status
        return status

    @abstractmethod
    def assign_codes(self, values: NDArray) -> NDArray[np.intp]:
        """Return each row's level. For a numeric input, 0 is any regular value, and each indicator has a code."""

    @abstractmethod
    def evaluate(self, values: NDArray, count: int | None = None) -> NDArray[np.float64]:
        """Return the first `count` of the main and the nonlinear terms, of shape (n_terms, n_rows)."""

    @abstractmethod
    def evaluate_linear(self, completed: NDArray) -> NDArray[np.float64]: ...

    @abstractmethod
    def evaluate_additive(self, observed: NDArray, completed: NDArray, nonlinear_count: int) -> NDArray[np.float64]:
        """Return the additive terms that the linear ones lack, ending with `nonlinear_count` nonlinear terms."""

    @abstractmethod
    def evaluate_factors(self, observed: NDArray, completed: NDArray) -> NDArray[np.float64]:
        """Return a few bounded, centered terms from which products with other inputs are formed."""

    @abstractmethod
    def draw_smooth_steps(
        self, observed: NDArray, completed: NDArray, generator: np.random.Generator, count: int
    ) -> NDArray[np.float32]:
        """Return `count` random functions of the input, from -1 to 1."""

    @abstractmethod
    def build_marginal_scenarios(self, completed: NDArray) -> Scenarios:
        """Return scenarios with one contrast per linear term: the mean effect of one unit of it."""

    def find_undefined_cells(self, values: NDArray, count: int) -> NDArray[np.bool_] | None:
        """Return a mask of the cells of `evaluate` that have no value, or None if there are none."""
        return None

    def build_instruments(self, terms: NDArray, residuals: NDArray) -> NDArray[np.float64] | None:
        """Return instruments for the main `terms`, given their `residuals`, or None if the terms are their own."""
        return None

    @abstractmethod
    def build_replacements(self, fitted: NDArray, residuals: NDArray) -> list[Replacement]:
        """Approximate the input's distribution given the others, from the fit of its main terms on them."""

    @abstractmethod
    def compute_center(self, fitted: NDArray) -> NDArray:
        """Return one central value per row, from the fit of the first main term."""

    @abstractmethod
    def assign_bins(self, values: NDArray, bin_count: int) -> Bins: ...

    @abstractmethod
    def choose_points(self, sample: InferenceSample) -> tuple[Points, NDArray[np.float64]]:
        """Return a few representative values, and their centered terms of shape (n_points, n_terms)."""

    def get_absorbed_codes(self, sample: InferenceSample) -> NDArray[np.int32] | None:
        """Return each row's original level among those without a term, or -1. None if no level is absorbed."""
        return None

    @property
    def hidden_levels(self) -> NDArray[np.intp]:
        """The levels that the networks must not see. See `config.MIN_VISIBLE_LEVEL_SIZE`."""
        return np.zeros(0, np.intp)
