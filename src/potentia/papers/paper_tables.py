"""The tables of Kamimura's two publications, for a model that was fitted with a rule and so recorded its steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from potentia import measures
from potentia.data.alignment import require_aligned_indexes
from potentia.data.types import TableLike, VectorLike
from potentia.errors import InputError, require_number
from potentia.estimators.base import Estimator
from potentia.estimators.classifier import PotentialityClassifier
from potentia.estimators.types import HistoryMethod
from potentia.networks.rules import JointInformation
from potentia.papers import step_series
from potentia.training.presets import get_rule

__all__ = ["LogisticDraws", "accuracy", "information", "logistic", "optimal_step", "peaks"]

# This penalty changes no printed digit, but keeps the coefficients finite under complete separation.
_RIDGE_PENALTY = 0.01
_SOLVER_TOLERANCE = 1e-5
_MAX_INFORMATION_STEPS = 100


def information(model: Estimator) -> pd.DataFrame:
    """Compute the members' joint information by step, as in Fig. 2 of the 2016 paper.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with a rule.

    Returns
    -------
    DataFrame
        One row for each of at most 100 evenly spaced recorded steps, indexed by ``step``. All values are divided by
        log(ML), where ML is the number of input-to-hidden weights.

        - ``Eq. 4``: how much the members differ in which connections are strong.
        - ``Eq. 8``: the same at the step's own r. Only for a model fitted with `JointInformation`.
        - ``Eq. 10``: how few connections are strong within a member.
    """
    steps = _get_recorded_steps(model)
    step_count = min(len(steps), _MAX_INFORMATION_STEPS)
    steps = steps[np.linspace(0, len(steps) - 1, step_count).round().astype(int)]
    rule = get_rule(model.potentiality)
    rows = []
    for step in steps.tolist():
        first_layers = [model.weights(member, step=step)[0] for member in range(model.fitted_.run.members)]
        row = {"Eq. 4": measures.joint_information(first_layers, normalize=True)}
        if isinstance(rule, JointInformation):
            row["Eq. 8"] = measures.joint_information(first_layers, rule.r(step), normalize=True)
        row["Eq. 10"] = measures.joint_information(first_layers, uniform=True, normalize=True)
        rows.append(row)
    return pd.DataFrame(rows, steps)


def accuracy(model: PotentialityClassifier, X: TableLike, y: VectorLike) -> pd.DataFrame:
    """Compute each member's accuracy at each recorded step.

    Parameters
    ----------
    model : fitted PotentialityClassifier
        A model that was fitted with a rule.
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The rows to score.
    y : array-like of shape (n_rows,)
        Their classes, with the labels that were passed to `fit`.

    Returns
    -------
    DataFrame
        The fraction of rows classified correctly, with one row per ``step`` and one column per ``member``.
    """
    if not model.fitted_.target.family.has_classes:
        raise InputError("`model` must be a classifier. For a regressor, score the predictions of `staged_predict`.")
    require_aligned_indexes(X=X, y=y)
    true_classes = _encode_classes(model, y)
    accuracies = {}
    for member in range(model.fitted_.run.members):
        stages = model.staged_predict_proba(X, member)
        accuracies[member] = [np.mean(probabilities.argmax(axis=1) == true_classes) for probabilities in stages]
    return pd.DataFrame(accuracies, _get_recorded_steps(model)).rename_axis(columns="member")


def optimal_step(model: Estimator, member: int | None = None) -> int:
    """Find the recorded step with the lowest validation loss.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with a rule.
    member : int, optional
        The index of one member, from 0. By default the loss is averaged over all members, and a member that stopped
        early keeps its last loss.

    Returns
    -------
    int
        The step, which can be passed as `step` to `model.weights` and `model.prototype`.
    """
    losses = model.history().pivot(index="step", columns="member", values="validation_loss").ffill()
    if member is None:
        return int(losses.mean(axis=1).idxmin())
    require_number("member", member, at_least=0, below=losses.shape[1], integer=True)
    return int(losses[member].idxmin())


def peaks(
    model: Estimator, member: int = 0, *, method: HistoryMethod = "product", prominence: float = 0.1
) -> pd.DataFrame:
    """Tabulate one member's peaks of ratio potentiality and its optimal step, as the slides do.

    A peak is a maximum of the ratio's moving median that is at least 2% of the steps wide at half its prominence.
    Steps at which the network has collapsed to a constant are excluded.

    Parameters
    ----------
    model : fitted estimator
        A model that was fitted with a rule.
    member : int, default=0
        The index of the member.
    method : {"product", "slopes"}, default="product"
        How the network is compressed to its prototype. The slides use the product of the matrices.
    prominence : float, default=0.1
        The minimum height of a peak above the minima on both sides of it.

    Returns
    -------
    DataFrame
        Indexed by ``point``: "peak 1", "peak 2" and so on in the order of training, and then "optimal".

        - ``step``: the recorded step.
        - ``ratio_potentiality``, ``divergence``: the unsmoothed values of `model.history(method)` at that step.
    """
    require_number("prominence", prominence, above=0)
    best_step = optimal_step(model, member)
    history = model.history(method)
    history = history[history["member"] == member].set_index("step")
    ratios = step_series.mask_collapsed_steps(history["ratio_potentiality"], model.fitted_, member)
    peak_steps = step_series.find_peak_steps(ratios, prominence)
    labels = [f"peak {number}" for number in range(1, len(peak_steps) + 1)]
    table = history.loc[[*peak_steps, best_step], ["ratio_potentiality", "divergence"]].reset_index()
    return table.set_index(pd.Index([*labels, "optimal"], name="point"))


@dataclass(frozen=True)
class LogisticDraws:
    """One logistic regression per member of a model, fitted on that member's training rows. See `logistic`.

    Attributes
    ----------
    model : fitted PotentialityClassifier
        The model whose encoding and training rows were used.
    regressions : ndarray of shape (n_members, 1 + n_inputs)
        Each regression's intercept, followed by its coefficients for the columns of `model.encode`.
    coefficients : DataFrame
        One row per ``input`` and one column per ``member``, scaled like `model.prototype(members=True)`.
    """

    model: PotentialityClassifier
    regressions: NDArray[np.float64]
    coefficients: pd.DataFrame

    def accuracy(self, X: TableLike, y: VectorLike) -> pd.Series:
        """Compute each regression's accuracy.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.
        y : array-like of shape (n_rows,)
            Their classes, with the labels that were passed to `fit`.

        Returns
        -------
        Series
            The fraction of rows classified correctly, indexed by ``member``.
        """
        require_aligned_indexes(X=X, y=y)
        intercepts = self.regressions[:, :1]
        slopes = self.regressions[:, 1:]
        log_odds = intercepts + slopes @ self.model.encode(X).to_numpy().T
        is_correct = (log_odds > 0) == _is_positive_class(self.model, y)
        return pd.Series(is_correct.mean(axis=1), self.coefficients.columns, name="accuracy")


def logistic(
    model: PotentialityClassifier,
    X: TableLike,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
) -> LogisticDraws:
    """Fit a logistic regression on each member's training rows, as in Fig. 6 of the 2016 paper.

    Parameters
    ----------
    model : fitted PotentialityClassifier
        A model of two classes.
    X, y, sample_weight, groups : array-like
        The arguments that were passed to `model.fit`. They determine each member's training rows.

    Returns
    -------
    LogisticDraws
        The regressions, with their `coefficients` and an `accuracy` method.
    """
    if model.fitted_.target.family.class_count != 2:
        raise InputError("`model` must be a classifier of two classes. For other targets, see `effects()`.")
    training_masks = ~model.held_out_rows(X, y, sample_weight, groups)
    is_positive = _is_positive_class(model, y)
    weights = np.ones(len(is_positive))
    if sample_weight is not None:
        weights = np.asarray(sample_weight, float)

    # `fit` drops the rows of weight 0, so `training_masks` has no entries for them.
    has_weight = weights > 0
    inputs = model.encode(X)[has_weight]
    is_positive = is_positive[has_weight]
    weights = weights[has_weight] / weights[has_weight].mean()

    design_matrix = inputs.to_numpy()
    regressions = np.empty((len(training_masks), 1 + inputs.shape[1]))
    for member, mask in enumerate(training_masks):
        regression = LogisticRegression(alpha=_RIDGE_PENALTY, solver="newton-cholesky", tol=_SOLVER_TOLERANCE)
        regression.fit(design_matrix[mask], is_positive[mask], weights[mask])
        regressions[member] = np.append(regression.intercept_, regression.coef_)
    return LogisticDraws(model, regressions, _tabulate_coefficients(model, inputs, regressions))


def _tabulate_coefficients(
    model: PotentialityClassifier, inputs: pd.DataFrame, regressions: NDArray[np.float64]
) -> pd.DataFrame:
    coefficients = regressions[:, 1:].T.copy()
    for column in model.fitted_.schema.columns:
        if column.kind == "category":
            # The prototype contrasts each level with all others: it regresses the column's whole term on the level.
            is_level = inputs.columns.isin([f"{column.name} = {level}" for level in column.levels])
            covariance = np.cov(inputs.loc[:, is_level].T, bias=True)
            coefficients[is_level] = covariance @ coefficients[is_level]
    return pd.DataFrame(coefficients, inputs.columns).rename_axis(index="input", columns="member")


def _get_recorded_steps(model: Estimator) -> pd.Index:
    """Return the steps whose weights the model has. A loaded model has fewer of them than its history lists."""
    collective = model.fitted_.collective
    if collective is None:
        raise InputError('The model has no recorded steps. Fit it with `interpret=True` or `interpret="networks"`.')
    return pd.Index(collective.weight_steps, name="step")


def _encode_classes(model: PotentialityClassifier, y: VectorLike) -> NDArray[np.intp]:
    """Return each label's index in `model.classes_`, or -1 for an unknown label."""
    labels = pd.Index(np.asarray(y).ravel())
    indices = pd.Index(model.classes_).get_indexer(labels)
    if (indices < 0).all():
        raise InputError(
            f"`y` contains none of the model's classes, {model.classes_.tolist()}. Use the labels passed to `fit`."
        )
    return indices


def _is_positive_class(model: PotentialityClassifier, y: VectorLike) -> NDArray[np.bool_]:
    return _encode_classes(model, y) == model.fitted_.target.positive
