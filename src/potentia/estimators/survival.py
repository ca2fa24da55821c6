"""The estimator for a right-censored time to an event."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from potentia.data.alignment import require_aligned_indexes
from potentia.data.column_data import format_label
from potentia.data.follow_up import read_new_follow_up
from potentia.data.row_selection import RowSelection
from potentia.data.sampling import read_design
from potentia.data.table_view import to_table_view
from potentia.data.types import ColumnKey, TableLike, VectorLike
from potentia.errors import InputError, PotentiaWarning, require_number
from potentia.estimators.base import Estimator
from potentia.families import Survival
from potentia.families.concordance import compute_concordance
from potentia.families.follow_up import EVENT


@dataclass(eq=False, repr=False)
class PotentialitySurvival(Estimator):
    """An ensemble of small neural networks for a right-censored time, with an adjusted effect for each input.

    `y` has two columns, the follow-up time and then the event indicator, or is scikit-survival's structured array.
    Censoring may depend on the inputs. Further values of the event column mark competing events (see `censored`), and
    the argument `entry` of `fit` gives delayed entry or start-stop rows.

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
    positive : value of the event column, optional
        The value that indicates an event. It is required for the values 1 and 2, for more than two values, and for a
        column whose name means censoring or survival, such as "CNSR" or "alive".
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
    horizon : float, optional
        Effects on the response scale are on the risk of the event by this time. The default is the median follow-up
        or, if it is later, the median event time, to two digits.
    censored : value or list of values of the event column, optional
        The values that indicate censoring. All others but `positive` are one competing event: risks are then cumulative
        incidences, and hazard ratios are cause-specific. The default is 0 or "censored" if the column has more than two
        values, and otherwise the value that is not the event.

    Attributes
    ----------
    horizon_ : float
        The horizon that was used.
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
    >>> from potentia import PotentialitySurvival
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.normal(50, 10, size=300)})
    >>> event_time = rng.exponential(5 * np.exp(X["dose"]))
    >>> y = pd.DataFrame({"years": np.minimum(event_time, 10), "died": event_time <= 10})
    >>> model = PotentialitySurvival(horizon=5, random_state=0).fit(X, y)
    >>> model.predict_survival(X, times=[1, 5]).shape
    (300, 2)
    >>> hazard_ratios = model.effects(scale="link").set_index("input")
    >>> bool(hazard_ratios.loc["dose", "ratio_high"] < 1)
    True
    """

    _: KW_ONLY
    horizon: float | None = None
    censored: Hashable | Sequence[Hashable] | None = None

    __metadata_request__score: ClassVar = {"entry": True}

    @property
    def horizon_(self) -> float:
        """The time by which the risks in the findings are measured."""
        return self._family.horizon

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict a risk score, which is higher for an earlier event.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log of the row's hazard over a typical row's, averaged over the follow-up. With competing events, it
            is the cause-specific hazard of the event of interest.
        """
        return self._compute_risk_scores(self._predict_raw(X))

    def staged_predict(self, X: TableLike, member: int | None = None) -> Iterator[NDArray[np.float64]]:
        """Predict the risk score at each recorded step of training.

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
            The risk scores at each step, as from `predict`.
        """
        return map(self._compute_risk_scores, self._iter_staged_raw_predictions(X, member))

    def predict_survival(self, X: TableLike, times: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict the probability of no event up to each time.

        With competing events, this is event-free survival: the probability of no event of any cause. The risk of the
        event of interest is then `predict_cumulative_incidence`, which is less than one minus this.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        times : float or array-like of shape (n_times,), optional
            Non-negative times in the unit of the target, or durations, which are read in days. The default is
            `horizon_`.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            The survival probabilities.

        Warns
        -----
        PotentiaWarning
            If a time is beyond the follow-up of the training rows. It gets the survival at the end of the follow-up.
        """
        time_points = self._read_prediction_times(times)
        return self._family.compute_survival(self._predict_raw(X), time_points)

    def predict_cumulative_incidence(self, X: TableLike, times: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict the probability of the event of interest by each time, before any competing event.

        Without competing events, this is one minus `predict_survival`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        times : float or array-like of shape (n_times,), optional
            Non-negative times in the unit of the target, or durations, which are read in days. The default is
            `horizon_`.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            The cumulative incidences.

        Warns
        -----
        PotentiaWarning
            If a time is beyond the follow-up of the training rows. It gets the incidence at the end of the follow-up.
        """
        time_points = self._read_prediction_times(times)
        return self._family.compute_incidence(self._predict_raw(X), time_points)

    def survival_curves(self, name: ColumnKey | None = None, level: float = 0.95) -> pd.DataFrame:
        """Estimate survival over time at a few values of an input, adjusted for the other inputs.

        There are curves for the three most important numeric inputs, at their 10th, 50th and 90th percentiles, and for
        the five most important categorical inputs, at up to five levels.

        Parameters
        ----------
        name : str, optional
            The name of one input. By default, the curves of all those inputs are returned.
        level : float, default=0.95
            The confidence level of the pointwise band.

        Returns
        -------
        DataFrame
            One row per input, value and time. The index is a range.

            - ``input``: the name of the input.
            - ``value``: its value or level, as text.
            - ``time``: in the unit of the target.
            - ``survival``: the adjusted probability of no event up to that time. With competing events, the column is
              ``incidence``: the adjusted cumulative incidence of the event of interest.
            - ``ci_low``, ``ci_high``: the pointwise confidence band.
            - ``at_risk``: the unweighted number of observations with that level that are at risk. It is NaN for 1 to
              4, and for the percentiles of a numeric input.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``, or the input has no curves.
        """
        label = None if name is None else format_label(name)
        return self._findings.get_survival_curves(label, level)

    def score(
        self, X: TableLike, y: TableLike, sample_weight: VectorLike | None = None, *, entry: VectorLike | None = None
    ) -> float:
        """Compute Harrell's concordance index of the risk scores.

        With competing events, it is cause-specific: a row leaves the comparison at its competing event.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        y : array-like of shape (n_rows, 2), or structured array
            The follow-up time and the event indicator, as in `fit`.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.
        entry : array-like of shape (n_rows,), optional
            The time at which each row came under observation. It is required if the model was fitted with one.

        Returns
        -------
        float
            0.5 for a random order, and 1 for a perfect one.
        """
        require_aligned_indexes(X=X, y=y, sample_weight=sample_weight, entry=entry)
        table = to_table_view(X)
        source_rows, design, _ = read_design(table, sample_weight)
        rows = RowSelection(table, source_rows)
        follow_up = read_new_follow_up(self._fitted.target, y, rows, design, entry).follow_up
        risk_scores = rows.take(self.predict(X))
        is_event = follow_up.cause == EVENT
        return float(compute_concordance(follow_up.exit, is_event, risk_scores, design.row_weights, follow_up.entry))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _family(self) -> Survival:
        return cast(Survival, self._fitted.target.family)

    def _compute_risk_scores(self, raw_prediction: NDArray[np.float64]) -> NDArray[np.float64]:
        return self._family.compute_index(raw_prediction)[:, 0]

    def _read_prediction_times(self, times: ArrayLike | None) -> NDArray[np.float64]:
        """Validate `times`, and warn if one is beyond the follow-up."""
        time_points = _read_times(self.horizon_ if times is None else times)
        max_time = self._family.times[-1]
        if (time_points > max_time).any():
            warnings.warn(
                f"`times` includes {time_points.max():g}, but the follow-up ended by {max_time:g}. Later times get the "
                "prediction at its end, which understates the risk.",
                PotentiaWarning,
                stacklevel=3,
            )
        return time_points

    def _get_target_options(self) -> dict[str, Any]:
        if self.horizon is not None:
            require_number("horizon", self.horizon, above=0)
        return {"classify": False, "family": "survival", "horizon": self.horizon, "censored": self.censored}


def _read_times(times: ArrayLike) -> NDArray[np.float64]:
    """Validate `times` and return it as a vector. Durations are converted to days."""
    time_points = np.atleast_1d(times)
    if time_points.dtype.kind == "m":
        time_points = time_points / np.timedelta64(1, "D")
    is_numeric_vector = time_points.ndim == 1 and time_points.dtype.kind in "iuf"
    if not is_numeric_vector or not (np.isfinite(time_points) & (time_points >= 0)).all():
        raise InputError(
            f"times must be a list of finite numbers, each 0 or more, in the unit of the target. Got {time_points}."
        )
    return time_points.astype(np.float64)
