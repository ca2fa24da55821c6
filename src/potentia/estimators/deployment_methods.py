"""The estimators' methods for new rows: prediction intervals, explanations and external validation."""

from collections.abc import Hashable
from typing import Literal

import pandas as pd

from potentia import parallel
from potentia.data.types import ColumnKey, TableLike, VectorLike
from potentia.deployment.external_validation import validate_model
from potentia.deployment.predictions import Predictions
from potentia.diagnostics.messages import emit_warnings
from potentia.estimators.fitted_model import FittedModel
from potentia.estimators.validation import Validation


class DeploymentMixin(FittedModel):
    """Methods that apply a fitted model to new rows. They also work with ``interpret=False``."""

    def predict_interval(
        self, X: TableLike, level: float = 0.9, exposure: VectorLike | float | None = None
    ) -> pd.DataFrame:
        """Compute a conformal prediction interval for each row's target, in a regression of any family.

        The coverage holds on average for rows like the training rows. It does not hold after drift.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        level : float, default=0.9
            The probability that the interval contains the target. Each tail has ``(1 - level) / 2``.
        exposure : float or array-like of shape (n_rows,), optional
            For the Poisson, gamma and Tweedie families, the exposure of all rows or of each. The default is 1.

        Returns
        -------
        DataFrame
            ``low`` and ``high``, the ends of the interval, on the index of `X`. They are NaN, with a warning, for a
            row that is too far outside the training range, and if the residuals changed with `time` in `fit`.

        Raises
        ------
        InputError
            If the target is a class or a time to an event, or too few rows were held out to support `level`.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> interval = model.predict_interval(X, level=0.9)
        >>> bool(y.between(interval["low"], interval["high"]).mean() > 0.8)
        True
        """
        with parallel.use_threads(self.n_jobs):
            return self._prepare_predictions(X, exposure).compute_interval(level)

    def explain(self, X: TableLike, outcome: Hashable | None = None) -> pd.DataFrame:
        """Decompose each row's prediction into the contributions of the inputs.

        The contributions are integrated gradients from the typical row, on the link scale. They describe the model,
        and are not causal effects.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        outcome : class label, optional
            The class whose log-odds is explained. The default is the positive class of two, or the first of more.

        Returns
        -------
        DataFrame
            On the index of `X`, one column per input, and ``baseline``, which is the prediction for the typical row.
            Each row sums to the linear predictor: the prediction, the log of the mean, the log-odds or the risk score.
            If an input is named "baseline", the last column is ``(baseline)``.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> contributions = model.explain(X)
        >>> contributions.columns.tolist()
        ['dose', 'age', 'baseline']
        >>> np.allclose(contributions.sum(axis=1), model.predict(X), atol=1e-3)
        True
        """
        with parallel.use_threads(self.n_jobs):
            return self._prepare_predictions(X).compute_contributions(outcome)

    def reasons(
        self,
        X: TableLike,
        top: int = 4,
        outcome: Hashable | None = None,
        direction: Literal["both", "up", "down"] = "both",
    ) -> pd.DataFrame:
        """List the inputs with the largest contributions to each row's prediction.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        top : int, default=4
            The number of reasons per row.
        outcome : class label, optional
            The class whose log-odds is explained. The default is the positive class of two, or the first of more.
        direction : {"both", "up", "down"}, default="both"
            "up" keeps only the inputs that raise the prediction, and "down" those that lower it.

        Returns
        -------
        DataFrame
            On the index of `X`, three columns for each k from 1 to `top`, by decreasing magnitude. A row with fewer
            reasons has missing values.

            - ``reason_k``: the name of the input.
            - ``value_k``: its value in `X`.
            - ``contribution_k``: its contribution in `explain`.
        """
        with parallel.use_threads(self.n_jobs):
            return self._prepare_predictions(X).compute_reasons(top, outcome, direction)

    def validate(
        self,
        X: TableLike,
        y: VectorLike,
        by: ColumnKey | VectorLike | None = None,
        *,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        strata: VectorLike | None = None,
        frequency: VectorLike | None = None,
        exposure: VectorLike | None = None,
        entry: VectorLike | None = None,
        level: float = 0.95,
    ) -> Validation:
        """Measure the model's scores, its calibration and the inputs' drift on rows that it was not fitted on.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        y : array-like of shape (n_rows,), or (n_rows, 2) for survival
            The targets of these rows, in the form that `fit` took.
        by : str or array-like of shape (n_rows,), optional
            A column of `X`, or one value per row, that defines subgroups to score. A date, or a numeric column with
            more than ten distinct values, is cut at its quartiles.
        sample_weight, groups, strata, frequency : array-like of shape (n_rows,), optional
            The sampling weights, clusters, strata and frequency counts of these rows, as in `fit`.
        exposure : array-like of shape (n_rows,), optional
            The exposure of these rows. It is required if the model was fitted with one.
        entry : array-like of shape (n_rows,), optional
            For survival, the time at which each row came under observation. It is required if the model was fitted
            with one.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        Validation
            Its methods are `scores`, `calibration`, `subgroups`, `drift`, `summary` and `report`.

        Raises
        ------
        InputError
            If `X` lacks a column, `y` has a class that the model does not know, or there are fewer than five rows.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X[:200], y[:200])
        >>> validation = model.validate(X[200:], y[200:])
        >>> bool(validation.scores().loc["r2", "estimate"] > 0.5)
        True
        """
        with parallel.use_threads(self.n_jobs), parallel.single_threaded_blas:
            results = validate_model(
                self._fitted,
                X,
                y,
                by,
                level,
                sample_weight=sample_weight,
                groups=groups,
                strata=strata,
                frequency=frequency,
                exposure=exposure,
                entry=entry,
            )
        emit_warnings(results.diagnostics)
        return Validation(results)

    def _prepare_predictions(self, X: TableLike, exposure: VectorLike | float | None = None) -> Predictions:
        """Read the rows of `X`, and warn of values such as unknown categories."""
        predictions = Predictions(self._fitted, X, exposure)
        emit_warnings(predictions.diagnostics, stacklevel=3)
        return predictions
