"""The estimator for classes."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from potentia.data.alignment import require_aligned_indexes
from potentia.data.types import TableLike, VectorLike
from potentia.deployment.predictions import compute_class_probabilities
from potentia.estimators.base import Estimator
from potentia.estimators.cross_validation import reject_encoded_text_labels
from potentia.training.parameters import require_choice


@dataclass(eq=False, repr=False)
class PotentialityClassifier(ClassifierMixin, Estimator):
    """An ensemble of small neural networks for two or more classes, with an adjusted effect for each input.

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
    positive : class label, optional
        The class of a binary target that the findings describe. The default is ``classes_[1]``, or the higher class
        of an ordered categorical type.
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
    family : {"auto", "ordinal"}, default="auto"
        "auto" treats the classes as unordered. "ordinal" models cumulative odds, in the order of the target's
        categorical type or of its numbers.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels: sorted or, with ``family="ordinal"``, in the order of the scale.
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
    >>> from potentia import PotentialityClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"dose": rng.normal(size=300), "site": rng.choice(["north", "south"], 300)})
    >>> y = np.where(X["dose"] + rng.normal(size=300) > 0, "yes", "no")
    >>> model = PotentialityClassifier(random_state=0).fit(X, y)
    >>> model.predict_proba(X).shape
    (300, 2)
    >>> model.inputs().loc["dose", "pattern"]
    'raises'
    """

    _: KW_ONLY
    family: Literal["auto", "ordinal"] = "auto"

    @property
    def classes_(self) -> NDArray:
        """The class labels, in the order of the columns of `predict_proba`."""
        return self._fitted.target.classes

    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return compute_class_probabilities(self._fitted.target, self._predict_raw(X))

    def predict(self, X: TableLike) -> NDArray:
        """Predict the most probable class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def staged_predict_proba(self, X: TableLike, member: int | None = None) -> Iterator[NDArray[np.float64]]:
        """Predict the probability of each class at each recorded step of training.

        The model must have been fitted with a rule, or with ``potentiality=None``.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        member : int, optional
            The index of one member, from 0. By default, the whole ensemble predicts.

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
            The probabilities at each step, in the order of `classes_`.
        """
        stages = self._iter_staged_raw_predictions(X, member)
        return (compute_class_probabilities(self._fitted.target, raw_prediction) for raw_prediction in stages)

    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows with the columns that were passed to `fit`.
        y : array-like of shape (n_rows,)
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.
        """
        require_aligned_indexes(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_clone__(self) -> Self:
        # Cloning occurs in the process that called `cross_val_predict`, while `fit` may run in a worker.
        if self.family == "ordinal":
            reject_encoded_text_labels()
        return super().__sklearn_clone__()

    def _get_target_options(self) -> dict[str, Any]:
        require_choice("family", self.family, ("auto", "ordinal"))
        return {"classify": True, "family": self.family}
