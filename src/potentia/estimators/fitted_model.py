"""Access to an estimator's fitted state, on which the mixins build."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from potentia.collective.interpretation import CollectiveInterpretation
from potentia.data.column_data import format_label
from potentia.data.types import TableLike
from potentia.diagnostics.messages import emit_warnings, format_diagnostic
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError
from potentia.fitted import FittedState
from potentia.inference.findings import Findings


class NotInterpretedError(InputError, AttributeError):
    """The model was fitted with a value of `interpret` that skips the requested result.

    It is an `AttributeError` because properties raise it, and scikit-learn's `dir()` and notebook display treat only
    that exception as a missing attribute.
    """


class FittedModel:
    """The fitted attributes that all estimators have."""

    fitted_: FittedState
    n_jobs: int | None

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X` in `fit`, excluded columns included."""
        return len(self._fitted.schema.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names of `X` in `fit`. The attribute exists only if `X` had names."""
        if not self._fitted.schema.has_names:
            raise AttributeError("`feature_names_in_` is not defined: the model was fitted on an array without names.")
        return np.array(self._fitted.schema.names, object)

    @property
    def n_iter_(self) -> int:
        """The maximum number of epochs that any member ran."""
        return self._fitted.run.epochs

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each original column's fraction of what the model learned that holds on out-of-fold rows."""
        return self._fitted.importances.copy()

    def columns(self) -> pd.DataFrame:
        """Describe how each column of the training table was read.

        Returns
        -------
        DataFrame
            One row per column of `X`, indexed by ``input``.

            - ``kind``: "numeric", "date" or "category", or for an excluded column "constant", "empty" or "identifier".
            - ``levels``: the number of levels of a categorical input, and otherwise 0.
            - ``missing``: the number of missing values.
            - ``notes``: the column's diagnostics, as text.
        """
        schema = self._fitted.schema
        records = [
            {
                "kind": column.kind,
                "levels": len(column.levels),
                "missing": column.missing_count,
                "notes": " ".join(map(format_diagnostic, column.diagnostics)),
            }
            for column in schema.columns
        ]
        return pd.DataFrame(records, pd.Index(schema.names, name="input"))

    @property
    def _fitted(self) -> FittedState:
        """`fitted_`, or scikit-learn's `NotFittedError`."""
        if "fitted_" not in vars(self):
            check_is_fitted(self)
        return self.fitted_

    @property
    def _collective(self) -> CollectiveInterpretation:
        if self._fitted.collective is None:
            raise self._make_not_interpreted_error()
        return self._fitted.collective

    @property
    def _findings(self) -> Findings:
        if self._fitted.findings is None:
            raise self._make_not_interpreted_error()
        return self._fitted.findings

    def _make_not_interpreted_error(self) -> NotInterpretedError:
        setting = "False" if self._fitted.collective is None else '"networks"'
        return NotInterpretedError(
            f"This result is not available: the model was fitted with interpret={setting}. "
            "Fit it again with interpret=True."
        )

    def _read_columns(self, X: TableLike) -> tuple[NDArray, ...]:
        """Return one array per column of the schema, and warn of values such as unknown categories."""
        columns, diagnostics = self._fitted.schema.read_columns_with_diagnostics(X)
        emit_warnings(diagnostics, stacklevel=4)
        return columns

    def _resolve_outcome(self, outcome: Hashable | None) -> str | None:
        """Return the label of `outcome`, which must be one of the target's outcomes or None."""
        if outcome is None:
            return None
        label = format_label(outcome)
        outcomes = self._fitted.target.outcomes
        if label not in outcomes:
            raise InputError(f"The model has no outcome {quote_text(label)}. It models {format_list(outcomes)}.")
        return label
