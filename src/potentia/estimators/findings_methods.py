"""The estimators' methods that return effects, tests and scores."""

from collections.abc import Hashable
from typing import Literal

import pandas as pd

from potentia.data.column_data import format_label
from potentia.data.types import ColumnKey
from potentia.errors import InputError
from potentia.estimators.fitted_model import FittedModel
from potentia.estimators.types import EffectScale, Steps


class FindingsMixin(FittedModel):
    """Tables of the findings, which `fit` computes with ``interpret=True``."""

    def effects(self, level: float = 0.95, scale: EffectScale = "response", steps: Steps | None = None) -> pd.DataFrame:
        """Estimate each input's effect, adjusted for all other inputs, with a confidence interval.

        The estimand is the overlap-weighted effect, ``E[Cov(x, y | z)] / E[Var(x | z)]`` for an input x and the other
        inputs z. If the true model is linear, it equals the regression coefficient. The estimate is the classical
        regression's, unless the data support further terms or the networks' out-of-fold predictions. Its sandwich
        standard error follows the sampling design of `fit`. Fixed effects have no rows. For the ATE or ATT of one
        input, use `analyze`.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals, between 0 and 1.
        scale : {"response", "link"}, default="response"
            "response" gives differences in the mean, the probability, or the risk of the event by `horizon_`. "link"
            gives differences in the linear predictor: log odds ratios, log rate ratios or log hazard ratios.
        steps : dict of str to float, optional
            For each named numeric or date input, the increase that its effect is reported for, such as
            ``{"age": 10}``. The default is the power of ten nearest to the input's spread, and for a date 1, 7, 30,
            365 or 3,650 days.

        Returns
        -------
        DataFrame
            One row for each numeric input's slope, each of its isolated values, and each level against its reference.
            With more than two classes, these rows are repeated for each class. The index is a range. A value that
            cannot be estimated is NaN, as are all estimates of an excluded column.

            - ``input``: the column's name.
            - ``contrast``: what is compared, such as "per 10" or "south vs north".
            - ``outcome``: the class, or the name of the target.
            - ``effect``: the estimate.
            - ``std_error``: its standard error.
            - ``ci_low``, ``ci_high``: its confidence interval.
            - ``p_value``: two-sided, for no effect. It is not adjusted for multiple testing: see `inputs`.
            - ``per_unit``: ``effect / shift`` for a slope, and otherwise NaN.
            - ``regression``: the same contrast in the classical, unpenalized regression of the family.
            - ``level``: the level or isolated value that is compared. It is empty for a slope.
            - ``shift``: the step of a slope, and otherwise NaN.
            - ``model``: the same contrast in the networks' predictions, before the bias correction.
            - ``regression_std_error``, ``regression_ci_low``, ``regression_ci_high``: those of ``regression``.
            - ``adjustment``: how far the estimate left the classical model. With "linear" it equals ``regression``,
              except under staggered adoption. "additive" adds nonlinear terms, and "interactions" adds products or
              the networks.
            - ``status``: "ok", or why there is no estimate or no interval, such as "collinear" or "too few clusters".

            ``scale="link"`` adds the exponentials of ``effect``, ``ci_low`` and ``ci_high``. They are ``odds_ratio``,
            ``odds_ratio_low`` and ``odds_ratio_high`` for classes, and ``ratio``, ``ratio_low`` and ``ratio_high`` for
            counts, positive outcomes and survival.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``, or `steps` names an input that has no slope.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> effects = model.effects(steps={"dose": 2})
        >>> effects[["input", "contrast"]]
          input contrast
        0  dose    per 2
        1   age   per 10
        >>> round(effects.loc[0, "effect"])
        4
        """
        return self._findings.get_effects(level, scale, steps, self._fitted.target.family.ratio_column)

    def inputs(self, outcome: Hashable | None = None) -> pd.DataFrame:
        """Test whether each input matters given the others, and describe the shape of its effect.

        Parameters
        ----------
        outcome : class label, optional
            With more than two classes, the class to describe. By default each input is described for the class on
            which its effect is largest.

        Returns
        -------
        DataFrame
            One row per column of `X`, indexed by ``input``, the most important first.

            - ``importance``: the input's value in `feature_importances_`.
            - ``p_value``: for no effect of any kind: linear, nonlinear or in an interaction.
            - ``q_value``: the Benjamini-Hochberg adjustment of ``p_value``. An input is significant at a false
              discovery rate of 5% if it is at most 0.05.
            - ``pattern``: for a significant input "raises", "lowers", "turns" (not monotonic), "differs" (no
              direction) or "interacts" (no main effect). Otherwise "not established" or "not tested".
            - ``linear``: whether a numeric input has no significant nonlinear term on the link scale. True does not
              prove linearity.
            - ``set``: the input's label in `sets`, or an empty string.
            - ``kind``: as in `columns`.
            - ``outcome``: the class or target that ``pattern`` describes.
            - ``bend_p_value``: for a linear effect on the link scale. It is NaN for a categorical input.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``, or has no such `outcome`.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> model.inputs().loc["dose", "pattern"]
        'raises'
        """
        return self._findings.get_inputs(self._resolve_outcome(outcome))

    def curve(self, name: ColumnKey, outcome: Hashable | None = None, level: float = 0.95) -> pd.DataFrame:
        """Estimate how the outcome changes along one input, adjusted for the other inputs.

        Parameters
        ----------
        name : str
            The name of the input.
        outcome : class label, optional
            With more than two classes, the class to describe. By default it is the one on which the input's effect is
            largest.
        level : float, default=0.95
            The confidence level of the pointwise band.

        Returns
        -------
        DataFrame
            One row per grid point or level. The index is a range, and ``attrs["outcome"]`` names the outcome.

            - ``value``: the input's value or level. A last row with NaN stands for missing values.
            - ``effect``: on the response scale. A numeric input's curve is centered on its mean, and a level is
              compared with the reference.
            - ``ci_low``, ``ci_high``: the pointwise confidence band, or NaN where the data support none.
            - ``rows``: the number of training rows at or near the value.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``, or the input is unknown or was excluded.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
        >>> y = 2 * X["dose"] + rng.normal(size=300)
        >>> model = PotentialityRegressor(random_state=0).fit(X, y)
        >>> model.curve("dose").columns.tolist()
        ['value', 'effect', 'ci_low', 'ci_high', 'rows']
        """
        return self._findings.get_curve(format_label(name), self._resolve_outcome(outcome), level)

    def interactions(self) -> pd.DataFrame:
        """List the significant pairwise interactions.

        Returns
        -------
        DataFrame
            One row per pair, the strongest first. The index is a range.

            - ``first``, ``second``: the names of the two inputs.
            - ``strength``: the standard deviation of the interaction term on the link scale.
            - ``q_value``: the p-value after Holm's adjustment over all pairs.
        """
        return self._findings.pair_table.copy()

    def pair(self, first: ColumnKey, second: ColumnKey) -> pd.DataFrame:
        """Tabulate the outcome on a grid of two interacting inputs.

        Parameters
        ----------
        first, second : str
            The names of a pair that `interactions` lists, in either order.

        Returns
        -------
        DataFrame
            One row per cell of the grid. The index is a range, and ``attrs["outcome"]`` names the outcome.

            - ``first``, ``second``: the value or level of each input.
            - ``effect``: the outcome in the cell, adjusted for the other inputs and centered.
            - ``rows``: the number of training rows in the cell.

        Raises
        ------
        InputError
            If the model has no table for this pair.
        """
        return self._findings.get_pair(format_label(first), format_label(second))

    def sets(self) -> pd.DataFrame:
        """Test each set of inputs that are collinear or missing together.

        Each input is tested given all others, so collinear inputs can be significant as a set although none is alone.

        Returns
        -------
        DataFrame
            One row per set. The index is a range.

            - ``set``: the set's label, as in `inputs`.
            - ``inputs``: a tuple of the names of its inputs.
            - ``importance``: their joint importance.
            - ``p_value``, ``q_value``: the joint test, and its false discovery rate adjustment.
            - ``pattern``: as in `inputs`, for the inputs rising together with the first, or being missing.
            - ``kind``: "collinear", or "missing" for inputs that are missing together.
        """
        return self._findings.get_sets()

    def scores(self, split: Literal["random", "time"] = "random") -> pd.DataFrame:
        """Compare the ensemble with a classical regression and a constant, on rows that were held out.

        Parameters
        ----------
        split : {"random", "time"}, default="random"
            "random" scores out-of-fold predictions. "time" scores the latest quarter of the rows with models that were
            fitted on the earlier rows. It needs `time` in `fit`, or a date among the inputs.

        Returns
        -------
        DataFrame
            Indexed by ``model``: "constant", "regression" and "potentia".

            - ``loss``: the log loss, the root mean squared error, or the family's deviance or negative log likelihood.
            - The family's metrics, such as ``auc``, ``accuracy`` and ``brier`` for classes, ``r2`` and ``mae`` for a
              numeric target, ``d2`` for counts and positive outcomes, and ``concordance`` for ordered classes and
              survival.
            - ``gain``: the row's loss minus potentia's.
            - ``gain_low``, ``gain_high``: the 95% confidence interval of ``gain``.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``, or has no temporal holdout for ``split="time"``.
        """
        if split == "random":
            return self._findings.get_scores()
        if split == "time":
            return self._get_temporal_scores()
        raise InputError(f"split must be 'random' or 'time', not {split!r}.")

    def calibration(self) -> pd.DataFrame:
        """Compare out-of-fold predictions with the observed outcomes, in bins of the prediction.

        Returns
        -------
        DataFrame
            One row per outcome and bin. The index is a range.

            - ``outcome``: the class, or the name of the target.
            - ``predicted``: the mean prediction in the bin.
            - ``observed``: the mean observed outcome in the bin.
            - ``rows``: the number of rows in the bin.
        """
        return self._findings.calibration_table.copy()

    def _get_temporal_scores(self) -> pd.DataFrame:
        fitted = self._fitted
        if fitted.temporal_holdout is not None:
            return fitted.temporal_holdout.table.copy()
        if not fitted.run.fingerprint:  # Such a model has no holdout, even if it has a date among its inputs.
            raise InputError('split="time" is not available: the model has no temporal holdout. Fit it again.')
        if fitted.findings is None:
            raise self._make_not_interpreted_error()
        raise InputError(
            'split="time" is not available: there is no time split. It needs a date among the inputs, or time= in fit '
            "(--time), with enough earlier rows to fit on and at least 20 later ones."
        )
