"""Predictions from the fitted state alone, which require neither an estimator nor scikit-learn."""

from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.data.alignment import require_aligned_indexes
from potentia.data.column_data import format_label
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import to_table_view
from potentia.data.target import Target
from potentia.data.types import TableLike, VectorLike
from potentia.deployment import reasons
from potentia.deployment.contributions import compute_contributions
from potentia.deployment.prediction_intervals import IntervalPredictor
from potentia.deployment.state import DeploymentState
from potentia.diagnostics.messages import emit_warnings
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.families.classes import ClassificationFamily


class Predictions:
    """A model's outputs for one table, which is parsed once. Each method returns a frame with the table's index."""

    def __init__(self, fitted: DeploymentState, X: TableLike, exposure: VectorLike | float | None = None) -> None:
        self.fitted = fitted
        self.X = X
        self.columns, self.diagnostics = fitted.schema.read_columns_with_diagnostics(X)
        self.exposure = 1.0 if exposure is None else read_exposure(fitted.target, X, exposure)
        self.index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(self.columns[0]))

    @cached_property
    def raw_prediction(self) -> NDArray[np.float64]:
        """The ensemble's output on the link scale, of shape (n_rows, n_outputs)."""
        return self.fitted.predictor.predict_raw(self.columns)

    def build_table(self) -> pd.DataFrame:
        """Return the column `prediction`, with `probability_<class>` for a classifier or `risk` for survival.

        `risk` is the cumulative incidence of the event of interest by the horizon.
        """
        family = self.fitted.target.family
        if family.has_classes:
            return self._build_class_table()
        response = family.compute_response(self.raw_prediction)[:, 0]
        if family.is_censored:
            log_hazard_ratio = family.compute_index(self.raw_prediction)[:, 0]
            return pd.DataFrame({"prediction": log_hazard_ratio, "risk": response}, index=self.index)
        return pd.DataFrame({"prediction": response * self.exposure}, index=self.index)

    def compute_interval(self, level: float) -> pd.DataFrame:
        """Return the columns `low` and `high` of the prediction interval with coverage `level`."""
        fitted = self.fitted
        family = fitted.target.family
        if not family.is_quantity:
            alternative = "predict_proba" if family.has_classes else "predict_survival"
            raise InputError(
                f"A prediction interval requires a numeric target, but the model's family is {family.name!r}. "
                f"Use {alternative}."
            )
        if fitted.intervals is None:
            raise InputError("This model has no residual quantiles, which prediction intervals require. Fit it again.")
        interval_predictor = IntervalPredictor(fitted.intervals, fitted.predictor, fitted.schema)
        bounds, diagnostics = interval_predictor.predict_bounds(self.columns, self.raw_prediction, self.exposure, level)
        emit_warnings(diagnostics, stacklevel=3)
        low, high = bounds
        return pd.DataFrame({"low": low, "high": high}, index=self.index, copy=False)

    def compute_contributions(self, outcome: object = None) -> pd.DataFrame:
        """Return one column of contributions per input, followed by the baseline."""
        input_names = self.fitted.schema.names
        contributions, baseline = self._attribute_outcome(outcome)
        table = pd.DataFrame(contributions, index=self.index, columns=list(input_names), copy=False)
        baseline_name = "(baseline)" if "baseline" in input_names else "baseline"
        table[baseline_name] = baseline
        return table

    def compute_reasons(self, top: int, outcome: object = None, direction: str = "both") -> pd.DataFrame:
        """Return each row's `top` largest contributions in `direction`, with the inputs' names and values."""
        reasons.check_reason_arguments(top, direction)
        schema = self.fitted.schema
        is_used = [column.is_used for column in schema.columns]
        contributions = self._attribute_outcome(outcome)[0][:, is_used]
        table = reasons.build_reason_table(contributions, reasons.get_raw_values(schema, self.X), top, direction)
        return table.set_axis(self.index)

    def _build_class_table(self) -> pd.DataFrame:
        target = self.fitted.target
        probabilities = compute_class_probabilities(target, self.raw_prediction)
        column_names = [f"probability_{label}" for label in target.labels]
        table = pd.DataFrame(probabilities, index=self.index, columns=column_names, copy=False)
        # Use the labels as text: in the original dtype, the class 1 of a target with missing values would be 1.0.
        table.insert(0, "prediction", pd.Categorical.from_codes(probabilities.argmax(axis=1), target.labels))
        return table

    def _attribute_outcome(self, outcome: object) -> tuple[NDArray[np.float64], float]:
        """Return the contributions and the baseline for the label `outcome`, or for the first outcome if it is None."""
        outcome_names = self.fitted.target.index_names
        label = outcome_names[0] if outcome is None else format_label(outcome)
        if label not in outcome_names:
            raise InputError(
                f"The model has no outcome {quote_text(label)}. `outcome` must be one of {format_list(outcome_names)}."
            )
        return compute_contributions(self.fitted.predictor, self.columns, outcome_names.index(label))


def read_exposure(target: Target, X: TableLike, exposure: VectorLike | float) -> NDArray[np.float64]:
    """Return the exposure of each row of `X`. A scalar `exposure` applies to all rows."""
    if not target.family.takes_exposure:
        raise InputError(
            'An exposure applies only to a model with family="poisson", "gamma" or "tweedie", but this model\'s '
            f"family is {target.family.name!r}. Omit `exposure`."
        )
    require_aligned_indexes(X=X, exposure=exposure)
    rows = RowSelection(to_table_view(X))
    if np.isscalar(exposure):
        exposure = np.full(rows.table.row_count, exposure)
    return rows.read_exposure(exposure)


def compute_class_probabilities(target: Target, raw_prediction: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the probabilities, of shape (n_rows, n_classes), in the order of `target.labels`."""
    family = cast(ClassificationFamily, target.family)
    return family.compute_probabilities(raw_prediction).take(target.class_order, axis=1)
