"""The estimators' method that sets the labels of their outputs."""

from dataclasses import replace
from typing import Self

from potentia.data.display_labels import TextByColumn, ValueLabelsByColumn
from potentia.estimators.fitted_model import FittedModel


class LabelsMixin(FittedModel):
    """Labels and units for the summary, the report, the plots and the tables for a paper."""

    def set_labels(
        self,
        labels: TextByColumn | None = None,
        *,
        units: TextByColumn | None = None,
        value_labels: ValueLabelsByColumn | None = None,
    ) -> Self:
        """Label the columns of a fitted model in its summary, report, plots and formatted tables.

        `fit` starts from the variable labels of an SPSS, Stata or SAS file that `read_table` read. Each call adds to
        the labels, and an empty string removes one. They are saved with the model, and a later `analyze` uses them.
        Arguments, DataFrames and CSV files keep the column names.

        Parameters
        ----------
        labels : dict of str to str, optional
            The label of each named input, target, event indicator or exposure, such as ``{"sbp": "blood pressure"}``.
            Write it as it should read inside a sentence. Tables capitalize it.
        units : dict of str to str, optional
            The unit of each named column, such as ``{"sbp": "mmHg", "time": "days"}``.
        value_labels : dict of str to dict, optional
            The labels of each named column's values, such as ``{"arm": {0: "Placebo", 1: "Aspirin"}}``.

        Returns
        -------
        self
            The estimator.

        Raises
        ------
        InputError
            If the model has no such column or level.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor, export
        >>> rng = np.random.default_rng(0)
        >>> X = pd.DataFrame({"sbp": rng.normal(120, 10, size=100)})
        >>> model = PotentialityRegressor(n_estimators=5, random_state=0).fit(X, rng.normal(X["sbp"]))
        >>> model = model.set_labels({"sbp": "blood pressure"}, units={"sbp": "mmHg"})
        >>> "Blood pressure, per 10 mmHg" in export.effects_markdown(model)
        True
        """
        fitted = self._fitted
        merged_labels = fitted.labels.merge(fitted.schema, fitted.target, labels, units, value_labels)
        self.fitted_ = replace(fitted, labels=merged_labels)
        return self
