"""The result of an estimator's `validate`."""

from os import PathLike
from pathlib import Path

import pandas as pd

from potentia.deployment.external_validation import ValidationResults
from potentia.errors import InputError
from potentia.reporting import validation_report


class Validation:
    """A model's performance on a new table. Create it with the model's `validate`.

    It holds only aggregates, and none of the table's rows.

    Parameters
    ----------
    results : ValidationResults
        The tables that `validate` computed.
    """

    def __init__(self, results: ValidationResults) -> None:
        self._results = results

    def scores(self) -> pd.DataFrame:
        """Return the model's scores on the new rows, with confidence intervals.

        Returns
        -------
        DataFrame
            The columns are ``estimate``, and ``ci_low`` and ``ci_high`` for its confidence interval. The index,
            ``measure``, has:

            - ``loss``, and the family's metrics such as ``auc`` or ``r2``, as in the model's `scores`.
            - ``bias``: for a single outcome, the mean of predicted minus observed.
            - ``calibration_slope``: for a single outcome, its slope on the linear predictor. Below 1, the predictions
              are too extreme.
            - ``interval_coverage``: for a regression, the fraction of targets inside their 90% prediction interval.
        """
        return self._results.scores.copy()

    def calibration(self) -> pd.DataFrame:
        """Compare the predictions with the observed outcomes, in up to ten bins of the prediction.

        Returns
        -------
        DataFrame
            One row per outcome and bin. The index is a range.

            - ``outcome``: the class, or the name of the target.
            - ``predicted``: the mean prediction in the bin.
            - ``observed``: the mean observed outcome in the bin.
            - ``ci_low``, ``ci_high``: the confidence interval of ``observed``.
            - ``rows``: the number of rows in the bin.
        """
        return self._results.calibration.copy()

    def subgroups(self) -> pd.DataFrame:
        """Return the scores of each subgroup that `by` defined.

        Returns
        -------
        DataFrame
            Indexed by ``group`` and ``measure``. ``estimate``, ``ci_low`` and ``ci_high`` are as in `scores`, and
            ``rows`` is the subgroup's number of rows. Levels beyond the twenty largest, and those with fewer than five
            rows, form the group "(other)".

        Raises
        ------
        InputError
            If `validate` was called without `by`.
        """
        if self._results.subgroups is None:
            raise InputError("There are no subgroups, because `by` was None. Call validate(X, y, by=...).")
        return self._results.subgroups.copy()

    def drift(self) -> pd.DataFrame:
        """Compare each input's distribution with that in the training rows.

        Returns
        -------
        DataFrame
            One row per used input, indexed by ``input``, the largest change first.

            - ``psi``: the population stability index.
            - ``p_value``: from Pearson's chi-squared test, corrected for weights and groups.
            - ``higher``: for a numeric input, the probability that a new value is in a higher bin than a training
              value, with ties counting half.
            - ``drifted``: whether ``psi`` is at least 0.1 and ``p_value`` is at most 0.05 / n_inputs (Bonferroni).

        Raises
        ------
        InputError
            If the model has no profiles of its training inputs.
        """
        if self._results.drift is None:
            raise InputError("Cannot measure drift: the model has no profiles of its training inputs. Fit it again.")
        return self._results.drift.copy()

    def summary(self) -> str:
        """Format the results as text.

        Returns
        -------
        str
            The scores, the calibration, the subgroups and the drift.
        """
        return validation_report.render_validation_summary(self._results)

    def report(self, path: str | PathLike[str]) -> None:
        """Write the results as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        validation_report.write_validation_report(self._results, Path(path))

    def __repr__(self) -> str:
        return str(self.summary())
