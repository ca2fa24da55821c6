"""The regression estimator, for the Gaussian, Poisson, gamma, Tweedie and fractional families."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils import Tags

from potentia.data.alignment import require_aligned_indexes
from potentia.data.new_response import read_new_response, require_exposure_as_fitted
from potentia.data.row_selection import RowSelection
from potentia.data.sampling import read_design
from potentia.data.table_view import to_table_view
from potentia.data.types import TableLike, VectorLike
from potentia.deployment.predictions import read_exposure
from potentia.estimators.base import Estimator
from potentia.families import Fractional
from potentia.families.log_link import LogLinkFamily
from potentia.training.parameters import require_choice


@dataclass(eq=False, repr=False)
class PotentialityRegressor(RegressorMixin, Estimator):
    """An ensemble of small neural networks for a numeric target, with an adjusted effect for each input.

    `fit` takes a raw table, which may hold text, dates and missing values. `summary`, `effects` and `inputs` then give
    the findings, and `analyze` estimates the effect of one input in a chosen population. A parameter of "auto" is
    chosen from the size of the table.

    Parameters
    ----------
    potentiality : {"auto", "joint", "neutralized", "plain"}, Rule or None, default="auto"
        How the weights are simplified during training. "auto" is the default method, and None or "plain" is plain
        backpropagation. A rule is `JointInformation`, `Neutralized` or another `Rule`. "joint" and "neutralized"
        select all settings of Kamimura's two publications from `PRESETS`, and explicit parameters override them.
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        The number of units in each hidden layer, up to 8,192.
    activation : {"auto", "relu", "tanh", "logistic", "identity"}, default="auto"
        The activation function of the hidden layers.
    batch_size : int or "auto", default="auto"
        The number of rows in each update of the Adam optimizer.
    learning_rate_init : float or "auto", default="auto"
        The initial learning rate of the Adam optimizer.
    weight_decay : float or "auto", default="auto"
        The L2 penalty. This times half the sum of the squared parameters is added to the summed loss.
    max_iter : int or "auto", default="auto"
        The maximum number of epochs. With `JointInformation`, it applies to each step.
    early_stopping : bool, default=True
        Whether each member keeps the weights with its lowest validation loss. If False, it runs exactly `max_iter`
        epochs and keeps the last weights.
    validation_fraction : float or "auto", default="auto"
        The fraction of the rows that each member holds out. If its inverse is an integer, the members rotate through
        folds. Otherwise each member draws its own rows.
    n_estimators : int or "auto", default="auto"
        The number of networks, or members, in the ensemble. "auto" is 5 to 20.
    n_knots : int or "auto", default="auto"
        The number of knots in each numeric input's piecewise-linear basis, up to 1,024. 0 only standardizes the input.
    categorical_features : sequence of str, int or bool, optional
        The names, the indices or a mask of the columns to read as categorical, whatever their type.
    fixed_effects : sequence of str, int or bool, optional
        The columns whose levels each get an intercept, such as the units and periods of a panel, or matched sets. They
        are adjusted for, and left out of the tables of effects. An input that equals `groups` is always one.
    missing : {"impute", "indicator"}, default="impute"
        How the inference treats missing inputs: by multiple imputation, or by adjusting for an indicator of them.
        Predictions always use the indicator.
    monotonic_cst : dict of str to int, or sequence of int, optional
        Monotonic constraints, by column name or one per column. With 1 the prediction never decreases along the
        input, and with -1 it never increases.
    reference : dict of str to level, optional
        The reference level of each named categorical input. The default is its most frequent level.
    positive : None
        Only for `PotentialityClassifier` and `PotentialitySurvival`.
    check_target_codes : bool, default=True
        Whether to reject a target with values that look like non-response codes, such as 99 on a scale from 0 to 10.
    interpret : bool or "networks", default=True
        False skips the findings, which makes parameter searches faster. Predictions, `explain`, `weights`,
        `feature_importances_` and `save` still work. "networks" also keeps `prototype` and `history`.
    n_jobs : int, optional
        The number of cores, or -1 for all. The default is one. The results do not depend on it.
    random_state : int or RandomState, optional
        The seed of the splits, the initial weights and all other random draws.
    verbose : int, default=0
        If positive, `fit` shows a progress bar on standard error.
    family : {"auto", "poisson", "gamma", "tweedie", "fractional"}, default="auto"
        "auto" minimizes the squared error. Three model the log of the mean, and accept an `exposure`: "poisson" for a
        count, "gamma" for a positive amount, and "tweedie" (with power 1.5) for an amount that may be 0. "fractional"
        models the log-odds of the mean of a proportion, which lies from 0 to 1.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of `X` in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. The attribute exists only if `X` had names.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's fraction of what the model learned that holds on out-of-fold rows.
    n_iter_ : int
        The maximum number of epochs that any member ran.
    fidelity_ : float
        The fraction of the variance of the linear predictor that `prototype` reproduces. Absent with
        ``interpret=False``.
    encoded_inputs_ : Index
        The names of the features that the first layer reads.
    fitted_ : FittedState
        The whole fitted state. ``fitted_.run`` holds the settings that were used, such as ``members`` and ``seed``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from potentia import PotentialityRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
    >>> y = 2 * X["dose"] + rng.normal(size=300)
    >>> model = PotentialityRegressor(random_state=0).fit(X, y)
    >>> model.predict(X).shape
    (300,)
    >>> round(model.effects().set_index("input").loc["dose", "per_unit"])
    2
    """

    _: KW_ONLY
    family: Literal["auto", "poisson", "gamma", "tweedie", "fractional"] = "auto"

    __metadata_request__predict: ClassVar = {"exposure": True}
    __metadata_request__score: ClassVar = {"exposure": True}

    def predict(self, X: TableLike, exposure: VectorLike | float | None = None) -> NDArray[np.float64]:
        """Predict the expected value of the target.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        exposure : float or array-like of shape (n_rows,), optional
            For the Poisson, gamma and Tweedie families, the exposure of all rows or of each. The default is 1.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted means.
        """
        require_aligned_indexes(X=X, exposure=exposure)
        means = self._compute_means(self._predict_raw(X))
        if exposure is None:
            return means
        return means * read_exposure(self._fitted.target, X, exposure)

    def staged_predict(self, X: TableLike, member: int | None = None) -> Iterator[NDArray[np.float64]]:
        """Predict the expected value of the target at each recorded step of training.

        The model must have been fitted with a rule, or with ``potentiality=None``.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        member : int, optional
            The index of one member, from 0. By default, the whole ensemble predicts.

        Returns
        -------
        iterator of ndarray of shape (n_rows,)
            The predicted means at each step, per unit of exposure.
        """
        return map(self._compute_means, self._iter_staged_raw_predictions(X, member))

    def score(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        exposure: VectorLike | float | None = None,
    ) -> float:
        """Compute D², the fraction of the family's deviance that is explained. For the squared error, it is R².

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        y : array-like of shape (n_rows,)
            The true targets.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.
        exposure : float or array-like of shape (n_rows,), optional
            The exposure of all rows or of each. It is required if the model was fitted with one.

        Returns
        -------
        float
            1 for perfect predictions, 0 for the best constant, and negative for worse predictions.
        """
        require_aligned_indexes(X=X, y=y, sample_weight=sample_weight, exposure=exposure)
        target = self._fitted.target
        require_exposure_as_fitted(target, exposure)
        if isinstance(target.family, Fractional):
            return self._score_proportions(X, y, sample_weight)
        if exposure is not None:
            # As in `fit`, the target becomes a rate, and the exposure multiplies the weights.
            exposures = read_exposure(target, X, exposure)
            y = np.asarray(y).ravel() / exposures
            sample_weight = exposures if sample_weight is None else exposures * np.asarray(sample_weight).ravel()
        if isinstance(target.family, LogLinkFamily):
            return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=target.family.power)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "auto"
        return tags

    def _compute_means(self, raw_prediction: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._fitted.target.family.compute_response(raw_prediction)[:, 0]

    def _score_proportions(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None) -> float:
        target = self._fitted.target
        table = to_table_view(X)
        source_rows, design, _ = read_design(table, sample_weight)
        rows = RowSelection(table, source_rows)
        response = read_new_response(target, y, rows, design)
        metrics = target.family.compute_metrics(rows.take(self._predict_raw(X)), response.y, design.row_weights)
        return float(metrics["d2"])

    def _get_target_options(self) -> dict[str, Any]:
        require_choice("family", self.family, ("auto", "poisson", "gamma", "tweedie", "fractional"))
        return {"classify": False, "family": self.family}
