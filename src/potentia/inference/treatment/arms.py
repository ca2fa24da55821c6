"""The values of a treatment that are compared, and the interface of the two kinds of treatment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import format_label
from potentia.errors import InputError
from potentia.inference.terms.base import InputTerms
from potentia.inference.treatment.propensity import Confounders

MAX_MODIFIERS = 24
# The first modifiers are the propensity, this many main terms and then the products.
_LEADING_MAIN_TERMS = 4


@dataclass(frozen=True)
class Arm:
    """A value that every row is given, or every row's own value plus a step."""

    label: str
    values: NDArray
    #: The value that its rows have. None for a step.
    value: float | None
    members: NDArray[np.bool_]
    #: Each row's probability or density of having it, up to a factor that all arms share.
    propensity: NDArray[np.float64]
    lacks_overlap: NDArray[np.bool_]


@dataclass(frozen=True)
class Comparison:
    arms: Sequence[Arm]  # The reference first.
    contrast_labels: Sequence[str]  # Of each other arm against the reference.
    #: Maps the treatment's observed values to a mask of the rows of which the question can be asked.
    find_eligible: Callable[[NDArray], NDArray[np.bool_]]
    #: For a step, its size and the treatment's largest regular value.
    step: float = 0.0
    max_value: float = np.inf
    #: A numeric treatment's compared values that are frequent enough for an indicator of their own.
    point_masses: tuple[float, ...] = ()

    @property
    def is_step(self) -> bool:
        return self.step != 0


class PropensityGroups(NamedTuple):
    """What the plot of overlap shows."""

    labels: list[str]
    members: list[NDArray[np.bool_]]
    propensity: NDArray[np.float64]


class Treatment(ABC):
    """A treatment's terms for the regression that corrects the outcome model."""

    terms: InputTerms
    confounders: Confounders

    @property
    @abstractmethod
    def leading_count(self) -> int:
        """The number of terms whose coefficients the data must identify."""

    @abstractmethod
    def build_comparison(self, values: Any, step: float | None) -> Comparison:
        """Validate the user's `values` and `step`."""

    @abstractmethod
    def compute_controls(self) -> NDArray[np.float64]:
        """Return the functions of the other inputs to balance, beside the basis. The first is the propensity's."""

    @abstractmethod
    def compute_residuals(self) -> NDArray[np.float64]:
        """Return the leading terms less their propensity."""

    @abstractmethod
    def evaluate_further_terms(self, values: NDArray, comparison: Comparison) -> NDArray[np.float64]:
        """Return the terms by which the effect may be nonlinear, or may vary with the other inputs."""

    @abstractmethod
    def group_by_propensity(self) -> PropensityGroups: ...

    def evaluate_leading_terms(self, values: NDArray) -> NDArray[np.float64]:
        return self.terms.evaluate(values, self.leading_count)

    def list_modifiers(self, propensity_term: NDArray, count: float) -> NDArray[np.float64]:
        """Return the first `count` functions of the other inputs by which the effect may vary."""
        main_terms = self.confounders.main_terms
        parts = [
            main_terms[:_LEADING_MAIN_TERMS],
            self.confounders.products,
            main_terms[_LEADING_MAIN_TERMS:MAX_MODIFIERS],
        ]
        return np.vstack([propensity_term, *parts])[: int(min(count, MAX_MODIFIERS))]


def require_distinct_values(values: Any) -> list[Any]:
    items = list(values) if np.iterable(values) and not isinstance(values, str) else []
    if len(items) < 2 or len(set(map(format_label, items))) < len(items):
        raise InputError(f"values must be two or more different values, the reference first, not {values!r}.")
    return items
