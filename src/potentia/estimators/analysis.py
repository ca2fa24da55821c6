"""Doubly robust estimates for one input at a time, from a fitted model and its training rows."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.column_data import format_label
from potentia.data.sample import Sample
from potentia.data.types import ColumnKey, TableLike
from potentia.diagnostics.messages import emit_warnings
from potentia.diagnostics.phrases import quote_text, suggest_name
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError
from potentia.estimators.fitted_model import FittedModel
from potentia.estimators.types import Population
from potentia.estimators.view_builders import build_focus_view, build_overview
from potentia.inference.estimands.joint_test import compute_joint_p_value
from potentia.inference.findings import Methods
from potentia.inference.imputations import iter_cross_fits
from potentia.inference.models.outcome_model import OutOfFoldNetworks, predict_all_rows
from potentia.inference.results.diagnostics import describe_methods, diagnose_design
from potentia.inference.treatment.diagnostics import (
    compute_balance,
    compute_overlap,
    compute_sensitivity,
    screen_modifiers,
)
from potentia.inference.treatment.effect_scores import Member
from potentia.inference.treatment.row_effects import RowEffects
from potentia.inference.treatment.treatment_effects import TreatmentEffects
from potentia.inference.treatment.treatment_fit import Question
from potentia.reporting.tables.analysis_labels import attach_labels
from potentia.training.train import draw_sample_splits

# The cached fits of one input hold several arrays with a value per row.
_MAX_CACHED_INPUTS = 3


class Analysis:
    """Estimates and diagnostics for the effect of one input at a time. Create it with a model's `analyze`.

    Every other input is adjusted for. An estimate is a causal effect only if no unmeasured confounder exists, no other
    input is a consequence of the treatment or the outcome, the rows overlap, and rows do not affect each other.

    Unlike a model, an analysis holds the training rows. Share its tables and reports, and not the object.

    Parameters
    ----------
    model : fitted estimator
        The model whose out-of-fold predictions are the outcome model.
    sample : Sample
        The model's prepared training rows.
    index : Index
        The row labels of `predictions`.
    """

    def __init__(self, model: FittedModel, sample: Sample, index: pd.Index) -> None:
        fitted = model.fitted_
        self._n_jobs = model.n_jobs
        self._sample = sample
        self._index = index
        self._overview = build_overview(model, with_findings=False)
        self._effects_by_column: dict[int, TreatmentEffects] = {}
        splits = draw_sample_splits(sample, fitted.run.validation_fractions, fitted.run.seed)
        self._predictor = fitted.predictor
        self._splits = splits
        self._make_networks = partial(OutOfFoldNetworks, fitted.predictor, splits)
        with self._use_threads():
            cross_fits = iter_cross_fits(
                sample, self._make_networks, fitted.importances, fitted.run.seed, is_analysis=True
            )
            self._cross_fits = list(cross_fits)

    def effect(
        self,
        name: ColumnKey,
        among: Population = "all",
        by: ColumnKey | None = None,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
        scale: Literal["difference", "ratio", "odds_ratio", "hazard_ratio", "rmst"] = "difference",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimate the average effect of one input in a target population, with a doubly robust estimator.

        If more than a tenth of the population lacks overlap, the effect is NaN, and a warning names the populations
        for which it can be estimated.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        by : str, optional
            The name of another input, whose levels or ranges define subgroups.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.
        scale : {"difference", "ratio", "odds_ratio", "hazard_ratio", "rmst"}, default="difference"
            How the adjusted means are compared. "odds_ratio" needs an outcome that is a probability. The last two are
            for survival. "rmst" is the difference in restricted mean survival time up to the horizon, in the unit of
            the time. "hazard_ratio" is conditional on the other inputs, as in a Cox model, so `among` does not change
            it.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            One row per contrast, outcome and subgroup. The index is a range. `export.write_effects` and
            `plot.subgroups` accept the table.

            - ``input``: the name of the treatment.
            - ``contrast``: what is compared, such as "b vs a".
            - ``outcome``: the class, or the name of the target.
            - ``group``: the subgroup, or "all".
            - ``effect``: the estimate.
            - ``std_error``: its standard error.
            - ``ci_low``, ``ci_high``: its confidence interval.
            - ``p_value``: two-sided, for no effect. It is not adjusted for multiple testing.
            - ``rows``: the number of rows in the population.
            - ``effective_rows``: Kish's effective sample size of the estimate's weights. It includes the reference
              rows, so it can exceed ``rows``.
            - ``heterogeneity_p_value``: only with `by`. It tests for the same effect in all subgroups.
            - ``adjustment``, ``status``: as in the model's `effects`.
            - ``treated_rows``, ``treated_events``, ``reference_rows``, ``reference_events``: the counts in both arms.
              They are NaN for a step, for an outcome without events, and for an arm of fewer than five rows. Events
              are also NaN where they would reveal those of so few rows by subtraction.

        Raises
        ------
        InputError
            If `name` or `by` is unknown or was excluded from the model, or an option does not suit the input.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from potentia import PotentialityRegressor
        >>> rng = np.random.default_rng(0)
        >>> age = rng.normal(50, 10, size=500)
        >>> X = pd.DataFrame({"age": age, "treated": rng.normal(age, 20) > 55})
        >>> y = 2 * X["treated"] + age / 10 + rng.normal(size=500)
        >>> analysis = PotentialityRegressor(random_state=0).fit(X, y).analyze(X, y)
        >>> att = analysis.effect("treated", among="treated")
        >>> round(att.loc[0, "effect"])
        2
        """
        with self._use_threads():
            effects = self._get_effects(name)
            question = self._build_question(among, by, step, values)
            table, diagnostics = effects.tabulate_effects(question, scale, level)
            overall = None
            if by is not None:
                overall, _ = effects.tabulate_effects(replace(question, by=None), scale, level)
        emit_warnings(diagnostics)
        attach_labels(table, self._overview, name, scale, among, level, by, overall, self._describe_methods(name))
        return table

    def means(
        self,
        name: ColumnKey,
        by: ColumnKey | None = None,
        values: Sequence[Hashable] | None = None,
        among: Population = "all",
        step: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimate the mean outcome if all rows of a population had each value of an input. `effect` compares them.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        by : str, optional
            The name of another input, whose levels or ranges define subgroups.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            One row per value, outcome and subgroup, the reference first. The index is a range.

            - ``value``: the value of the treatment, as text.
            - ``outcome``: the class, or the name of the target.
            - ``group``: the subgroup, or "all".
            - ``mean``: the adjusted mean or probability.
            - ``std_error``: its standard error.
            - ``ci_low``, ``ci_high``: its confidence interval.
            - ``rows``, ``events``: the counts of the rows that have the value, as in `effect`.
        """
        with self._use_threads():
            question = self._build_question(among, by, step, values)
            table, diagnostics = self._get_effects(name).tabulate_means(question, level)
        emit_warnings(diagnostics)
        attach_labels(table, self._overview, name, "mean", among, level, by, methods=self._describe_methods(name))
        return table

    def balance(
        self,
        name: ColumnKey,
        among: Population = "all",
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Compute each covariate's standardized mean difference between the treatment arms.

        The weights are built to balance the measured inputs, so good balance says nothing about unmeasured ones.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.

        Returns
        -------
        DataFrame
            One row per other input, indexed by ``input``. Of several levels or contrasts, it has the largest
            difference.

            - ``before``: the difference without adjustment.
            - ``after``: the difference under the weights of `effect`.
        """
        with self._use_threads():
            return compute_balance(self._get_effects(name).first, Question(among, None, step, values))

    def overlap(self, name: ColumnKey) -> pd.DataFrame:
        """Compute the histogram of the propensity score in each treatment arm.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.

        Returns
        -------
        DataFrame
            One row for each arm and each of 20 bins. The index is a range.

            - ``value``: the arm. A numeric input is split at its mean.
            - ``propensity``: the center of the bin.
            - ``rows``: the number of the arm's rows in the bin.
        """
        with self._use_threads():
            return compute_overlap(self._get_effects(name).first)

    def modifiers(self, name: ColumnKey) -> pd.DataFrame:
        """Test each other input for whether it modifies this input's effect on the response scale.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.

        Returns
        -------
        DataFrame
            One row per other input, indexed by ``input``, the smallest p-value first.

            - ``p_value``: for an effect that does not vary with that input.
            - ``q_value``: its Benjamini-Hochberg adjustment, which controls the false discovery rate.
        """
        with self._use_threads():
            return screen_modifiers(self._get_effects(name).first)

    def sensitivity(
        self,
        name: ColumnKey,
        among: Population = "all",
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Compute how strong an unmeasured confounder would have to be to explain the effect.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.

        Returns
        -------
        DataFrame
            One row per contrast and outcome. The index is a range.

            - ``input``, ``contrast``, ``outcome``: as in `effect`.
            - ``robustness_value``: the fraction of the residual variance of both the treatment and the outcome that
              the confounder would have to explain. It is Cinelli and Hazlett's formula for a linear model.
            - ``e_value``: the risk ratio that it would need with both, by VanderWeele and Ding. The column is absent
              if the outcome has no ratio.
            - ``robustness_value_ci``, ``e_value_ci``: the same, for the 95% interval to include no effect.
        """
        with self._use_threads():
            return compute_sensitivity(self._get_effects(name), Question(among, None, step, values))

    def test(self, names: ColumnKey | Iterable[ColumnKey]) -> float:
        """Test a block of inputs jointly, given the other inputs.

        Parameters
        ----------
        names : str or list of str
            The names of the inputs.

        Returns
        -------
        float
            The p-value for the null hypothesis that none of them has an effect.
        """
        if isinstance(names, str) or not np.iterable(names):
            names = [names]
        columns = [self._find_column(name) for name in names]
        if not columns:
            raise InputError("`names` is empty. Name at least one input to test.")
        with self._use_threads():
            return compute_joint_p_value(self._cross_fits, list(dict.fromkeys(columns)))

    def predictions(self) -> pd.Series | pd.DataFrame:
        """Compute each training row's out-of-fold prediction, from the members that did not train on it.

        Returns
        -------
        Series or DataFrame
            The mean, the probability of the positive class, or the risk of the event by the horizon, on the index of
            `X`. With more than two classes, a DataFrame with one column of probabilities per class. A row that was
            left out of the fit has NaN.
        """
        sample = self._sample
        with self._use_threads():
            responses = sample.target.family.compute_response(predict_all_rows(self._make_networks, sample.columns, {}))
        table = self._align_with_index(responses).set_axis(list(sample.target.outcomes), axis="columns")
        return table.squeeze(axis="columns")

    def predict_effects(
        self,
        name: ColumnKey,
        X: TableLike | None = None,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Predict the effect of one input in each row, given the row's other inputs.

        The predictions are centered on the doubly robust average effect, and shrunk toward it as far as
        `evaluate_effects` fails to confirm their spread. Where `effect` uses the classical model, they are that
        model's.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        X : DataFrame or array-like, optional
            New rows, with the columns of the fit. By default the fit's own rows, each of which is predicted by the
            members that did not train on it.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.

        Returns
        -------
        DataFrame
            One row per row of `X`, on its index. With several contrasts or classes, each has one such block of rows.

            - ``contrast``, ``outcome``: as in `effect`.
            - ``effect``: the predicted difference in the mean, probability or risk. It is NaN for a row that was left
              out of the fit, for a step from a missing value, and if the average effect is not estimable.

        Raises
        ------
        InputError
            If `name` is unknown, an option does not suit it, or units adopt it at different times.
        """
        with self._use_threads():
            row_effects = self._build_row_effects(name, step, values)
            diagnostics = row_effects.diagnostics
            if X is None:
                by_label = self._align_with_index(row_effects.predict().T)
            else:
                columns, column_diagnostics = self._sample.schema.read_columns_with_diagnostics(X)
                diagnostics += column_diagnostics
                index = X.index if isinstance(X, pd.DataFrame) else None
                by_label = pd.DataFrame(row_effects.predict(columns).T, index)
        emit_warnings(diagnostics)
        return pd.concat(
            pd.DataFrame({"contrast": contrast, "outcome": outcome, "effect": by_label[position]})
            for position, (contrast, outcome) in enumerate(row_effects.labels)
        )

    def evaluate_effects(
        self,
        name: ColumnKey,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimate the effect in each fifth of `predict_effects`, and test whether it rises with the prediction.

        Rows are sorted by their predictions before these are shrunk. Tied rows stay together, so a model that predicts
        the same effect for all rows has one group and no test.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            One row per contrast, outcome and group. The index is a range.

            - ``input``, ``contrast``, ``outcome``: as in `effect`.
            - ``among``: the target population, which is "all" or, if a group has no such estimate, "overlap".
            - ``group``: the number of the group, from 1 for the lowest predictions.
            - ``predicted``: the group's mean prediction.
            - ``effect``, ``std_error``, ``ci_low``, ``ci_high``: its doubly robust effect, as a difference.
            - ``rows``: the number of its rows.
            - ``heterogeneity_p_value``: for an effect that does not rise with the prediction.
            - ``status``: "ok", or why the group has no estimate or no interval.

        Raises
        ------
        InputError
            If `name` is unknown, an option does not suit it, or units adopt it at different times.
        """
        with self._use_threads():
            row_effects = self._build_row_effects(name, step, values)
            table = row_effects.tabulate_groups(level)
        emit_warnings(row_effects.diagnostics)
        return table

    def notes(
        self,
        name: ColumnKey,
        among: Population = "all",
        by: ColumnKey | None = None,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> tuple[Diagnostic, ...]:
        """Return the diagnostics that limit an estimate of `effect`, such as a lack of overlap or too few clusters.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        by : str, optional
            The name of another input, whose levels or ranges define subgroups.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.

        Returns
        -------
        tuple of Diagnostic
            Records with a `kind`, a `severity` ("note" or "warning"), the `columns` concerned, and a dict of `facts`.
        """
        with self._use_threads():
            question = self._build_question(among, by, step, values)
            _, diagnostics = self._get_effects(name).tabulate_effects(question, "difference", 0.95)
            return (*diagnostics, *diagnose_design(self._cross_fits[0]))

    def summary(
        self,
        name: ColumnKey,
        among: Population = "all",
        by: ColumnKey | None = None,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> str:
        """Describe the effect of one input as text.

        Parameters
        ----------
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        by : str, optional
            The name of another input, whose levels or ranges define subgroups.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.

        Returns
        -------
        str
            The effect, its subgroups, the covariate balance, and the assumptions under which the effect is causal.
        """
        from potentia.reporting.text.focus_summary import render_focus_summary

        return render_focus_summary(build_focus_view(self._overview, self, name, among, by, step, values))

    def report(
        self,
        path: str | PathLike[str],
        name: ColumnKey,
        among: Population = "all",
        by: ColumnKey | None = None,
        step: float | None = None,
        values: Sequence[Hashable] | None = None,
    ) -> None:
        """Write the content of `summary`, plots of overlap and balance, and a methods section as one HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is self-contained.
        name : str
            The name of the input that is the treatment.
        among : {"all", "treated", "overlap"}, default="all"
            The target population: all rows (ATE), the rows with the compared value (ATT), or the rows that could have
            had either value (ATO).
        by : str, optional
            The name of another input, whose levels or ranges define subgroups.
        step : float, optional
            For a numeric input, the increase in each row's value. By default it is the step of the model's `effects`.
        values : sequence, optional
            The values or levels to compare, the reference first. By default, each level is compared with the reference
            level, and a numeric input is increased by `step`.
        """
        from potentia.reporting.html.pages import write_focus_report  # matplotlib and Jinja are slow to import.

        write_focus_report(build_focus_view(self._overview, self, name, among, by, step, values), path)

    def _describe_methods(self, name: ColumnKey) -> Methods:
        """Return what was done to estimate the effect of `name`."""
        with self._use_threads():
            return describe_methods(self._cross_fits[0], [self._get_effects(name).first.plan], len(self._cross_fits))

    def _is_staggered(self, name: ColumnKey) -> bool:
        """Return whether units adopt the treatment `name` at different times."""
        with self._use_threads():
            return self._get_effects(name).first.plan.is_staggered

    def _build_row_effects(self, name: ColumnKey, step: float | None, values: Sequence[Hashable] | None) -> RowEffects:
        predictor = self._predictor
        members = []
        for index, is_training in enumerate(self._splits.training):
            layers = tuple(layer[[index]] for layer in predictor.layers)
            network = replace(predictor, layers=layers, activations=(predictor.activations[index],))
            members.append(Member(network.predict_raw, ~is_training))
        return RowEffects(self._get_effects(name), Question(step=step, values=values), members)

    def _align_with_index(self, values: NDArray) -> pd.DataFrame:
        """Return `values`, which have one row per row of the sample, on the index of `X`."""
        table = pd.DataFrame(values)
        if self._sample.source_rows is not None:
            # The sample may repeat or omit rows of `X`.
            table = table.groupby(self._sample.source_rows).mean().reindex(range(len(self._index)))
        return table.set_axis(self._index)

    def _get_effects(self, name: ColumnKey) -> TreatmentEffects:
        """Return the fits for the treatment `name`, from a least-recently-used cache."""
        column = self._find_column(name)
        if column in self._sample.fixed_effects:
            raise InputError(f"Input {quote_text(format_label(name))} is a fixed effect. Choose another input.")
        cache = self._effects_by_column
        effects = cache.pop(column, None) or TreatmentEffects(self._cross_fits, column, self._sample)
        entries = [*cache.items(), (column, effects)]
        self._effects_by_column = dict(entries[-_MAX_CACHED_INPUTS:])
        return effects

    def _build_question(
        self, among: Population, by: ColumnKey | None, step: float | None, values: Sequence[Hashable] | None
    ) -> Question:
        by_column = None if by is None else self._find_column(by)
        return Question(among, by_column, step, values)

    def _find_column(self, name: ColumnKey) -> int:
        """Return the index in the schema of the input `name`, which must not be an excluded column."""
        schema = self._sample.schema
        label = format_label(name)
        if label not in schema.names:
            raise InputError(f"There is no input named {quote_text(label)}. {suggest_name(label, schema.names)}")
        column = schema.names.index(label)
        if column not in self._cross_fits[0].inputs:
            raise InputError(
                f"Input {quote_text(label)} was excluded from the model as {schema.columns[column].kind}. "
                "Choose another input."
            )
        return column

    @contextmanager
    def _use_threads(self) -> Iterator[None]:
        with parallel.use_threads(self._n_jobs), parallel.single_threaded_blas:
            yield
