"""Levels in which every outcome is at one end of its range, such as a level without events.

The maximum likelihood estimate of such a level is infinite. A level with a term gets half an event, which is Firth's
(1993) penalty for that coefficient alone, so the other coefficients remain those of maximum likelihood. The rows of an
absorbed level carry no information, and start at an index at which they drop out.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray

from potentia.inference.glm.likelihood import Evaluation, Likelihood

_PSEUDO_EVENTS = 0.5
_SATURATED_INDEX = 20.0


class Separation:
    """`term_levels` and `absorbed_levels` give each row a level of each factor, or -1."""

    def __init__(
        self, likelihood: Likelihood, term_levels: Sequence[NDArray] = (), absorbed_levels: Sequence[NDArray] = ()
    ) -> None:
        signs = likelihood.find_boundary_signs()
        #: To be added to the initial index.
        self.offset = np.zeros(signs.shape)
        self._penalized: list[tuple[int, NDArray, NDArray, NDArray]] = []
        if not signs.any():
            return
        for index, index_signs in enumerate(signs):
            for codes in absorbed_levels:
                rows = _find_separated_rows(codes, index_signs)
                self.offset[index, rows] = _SATURATED_INDEX * index_signs[rows]
            for codes in term_levels:
                rows = _find_separated_rows(codes, index_signs)
                if len(rows):
                    self._penalized.append((index, rows, codes[rows], index_signs[rows]))

    def without_penalty(self) -> Separation:
        """Return the separation of the absorbed levels alone, for a model that has no terms for the others."""
        separation = copy(self)
        separation._penalized = []
        return separation

    def compute_penalty_scores(self, evaluation: Evaluation, dispersion: float) -> NDArray[np.float64]:
        """Return the penalty's weighted scores. A level's rows share its half event by their information."""
        scores = np.zeros_like(evaluation.scores)
        if not self._penalized:
            return scores
        for index, rows, codes, signs in self._penalized:
            information = evaluation.weights[rows] * evaluation.information[index, rows]
            fractions = information / np.bincount(codes, information)[codes]
            # A level whose total weight is under two observations cannot hold half an event and half a non-event.
            weight_caps = np.minimum(np.bincount(codes, evaluation.weights[rows])[codes] / 2, 1)
            scores[index, rows] -= _PSEUDO_EVENTS * dispersion * weight_caps * fractions * signs
        return evaluation.center_scores(scores)


def _find_separated_rows(codes: NDArray, signs: NDArray) -> NDArray[np.intp]:
    shifted_codes = codes + 1
    is_separated = np.abs(np.bincount(shifted_codes, signs)) == np.bincount(shifted_codes)
    is_separated[0] = False
    return np.flatnonzero(is_separated[shifted_codes])
