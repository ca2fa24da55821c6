"""The base class of the estimators: their parameters, `fit`, and the methods that need the whole model."""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Sized
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from potentia import parallel, storage
from potentia.data.display_labels import read_file_labels
from potentia.data.fingerprint import compute_fingerprint
from potentia.data.sample import Sample, prepare_sample
from potentia.data.types import ColumnKey, TableLike, VectorLike
from potentia.diagnostics.messages import emit_warnings
from potentia.errors import InputError, require_number
from potentia.estimators.analysis import Analysis
from potentia.estimators.deployment_methods import DeploymentMixin
from potentia.estimators.findings_methods import FindingsMixin
from potentia.estimators.label_methods import LabelsMixin
from potentia.estimators.network_methods import NetworksMixin
from potentia.estimators.pipeline import fit_sample
from potentia.estimators.types import Steps
from potentia.estimators.view_builders import build_findings_view, build_overview, build_rule_tables
from potentia.fitted import Run
from potentia.imputation import split_incomplete_rows
from potentia.networks.rules import Rule
from potentia.training.parameters import check_parameters, require_choice
from potentia.training.survival_baseline import fit_survival_models
from potentia.training.train import draw_sample_splits


class _RowArguments(NamedTuple):
    """The optional arguments of `fit`, which have one value per row."""

    sample_weight: VectorLike | None
    groups: VectorLike | None
    strata: VectorLike | None
    frequency: VectorLike | None
    exposure: VectorLike | None
    time: VectorLike | None
    entry: VectorLike | None
    imputation: VectorLike | None


# scikit-learn needs every parameter in the signature of each estimator's `__init__`, which the dataclass generates.
@dataclass(eq=False, repr=False)
class Estimator(FindingsMixin, NetworksMixin, DeploymentMixin, LabelsMixin, BaseEstimator):
    """The base class of the three estimators, whose docstrings describe the parameters."""

    potentiality: Rule | Literal["auto", "joint", "neutralized", "plain"] | None = "auto"
    _: KW_ONLY
    hidden_layer_sizes: Sequence[int] | int | Literal["auto"] = "auto"
    activation: Literal["auto", "relu", "tanh", "logistic", "identity"] = "auto"
    batch_size: int | Literal["auto"] = "auto"
    learning_rate_init: float | Literal["auto"] = "auto"
    weight_decay: float | Literal["auto"] = "auto"
    max_iter: int | Literal["auto"] = "auto"
    early_stopping: bool = True
    validation_fraction: float | Literal["auto"] = "auto"
    n_estimators: int | Literal["auto"] = "auto"
    n_knots: int | Literal["auto"] = "auto"
    categorical_features: Sequence[ColumnKey] | None = None
    fixed_effects: Sequence[ColumnKey] | None = None
    missing: Literal["impute", "indicator"] = "impute"
    monotonic_cst: Mapping[str, int] | Sequence[int] | None = None
    reference: Mapping[ColumnKey, Hashable] | None = None
    positive: Hashable | None = None
    check_target_codes: bool = True
    interpret: bool | Literal["networks"] = True
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: int = 0

    # These arguments are requested by default, because a fit without them would be wrong. For example, the groups that
    # a cross-validation splitter receives must also keep each cluster on one side of the members' own splits.
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("groups", "strata", "frequency", "exposure", "time", "entry", "imputation"), True
    )

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        strata: VectorLike | None = None,
        frequency: VectorLike | None = None,
        exposure: VectorLike | None = None,
        time: VectorLike | None = None,
        entry: VectorLike | None = None,
        imputation: VectorLike | None = None,
    ) -> Self:
        """Train the ensemble on a raw table, and compute its findings.

        Arguments are paired by position. A fit that fails or is interrupted leaves the estimator unchanged.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A pandas or polars frame, an Arrow table or an array. It may hold numbers, text, dates and missing values.
            The columns of an array are named "x0", "x1" and so on.
        y : array-like of shape (n_rows,), or (n_rows, 2) for survival
            The target. For survival, it is the follow-up time and then the event indicator, or scikit-survival's
            structured array.
        sample_weight : array-like of shape (n_rows,), optional
            Sampling weights. They define the population, and their total adds no precision.
        groups : array-like of shape (n_rows,), optional
            Cluster labels, such as a person's identifier or a survey's primary sampling unit. A cluster stays on one
            side of every split, and standard errors become cluster-robust.
        strata : array-like of shape (n_rows,), optional
            A survey's strata. The labels of `groups` may repeat between strata.
        frequency : array-like of shape (n_rows,), optional
            The number of observations that each row stands for.
        exposure : array-like of shape (n_rows,), optional
            For a count or an amount, the positive quantity that it is proportional to, such as years at risk. Effects
            and predictions are then per unit of exposure.
        time : array-like of shape (n_rows,), optional
            The order of the rows, as numbers or dates, for the temporal holdout of ``scores(split="time")``. By
            default it is the first date input. Without `groups`, serial correlation along it is tested and allowed for.
        entry : array-like of shape (n_rows,), optional
            For survival, the time at which each row came under observation. With `groups`, the rows are the
            start-stop intervals of their subjects.
        imputation : array-like of shape (n_rows,), optional
            For a table of stacked imputations, the number of each row's imputation. Each must hold the same rows in
            the same order. The networks train on the first, and the effects are pooled by Rubin's rules. An
            incomplete original, such as imputation 0 of mice, Stata and SPSS, is left out.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or the data are invalid, or two pandas arguments have the same index labels in a different
            order.

        Warns
        -----
        PotentiaWarning
            For each diagnostic that could change a conclusion, such as target leakage or too few clusters.
        """
        parameters = self.get_params(deep=False)
        check_parameters(parameters)
        arguments = _RowArguments(sample_weight, groups, strata, frequency, exposure, time, entry, imputation)
        sample = self._prepare_sample(X, y, **arguments._asdict())
        fitted = fit_sample(sample, parameters)
        emit_warnings(fitted.run.warnings)
        if fitted.findings is not None:
            emit_warnings(fitted.findings.warnings)
        self.fitted_ = replace(fitted, labels=read_file_labels(fitted.schema, fitted.target, X, y))
        return self

    def analyze(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        strata: VectorLike | None = None,
        frequency: VectorLike | None = None,
        exposure: VectorLike | None = None,
        time: VectorLike | None = None,
        entry: VectorLike | None = None,
        imputation: VectorLike | None = None,
    ) -> Analysis:
        """Prepare to estimate the ATE, ATT or ATO of one input at a time.

        A model holds no rows, so this takes the arguments of `fit` again. It also works on a loaded model.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The table that was passed to `fit`, with its rows in the same order.
        y : array-like of shape (n_rows,), or (n_rows, 2) for survival
            The target that was passed to `fit`.
        sample_weight, groups, strata, frequency, exposure, time, entry, imputation : array-like, optional
            The arguments of the same names that were passed to `fit`.

        Returns
        -------
        Analysis
            Its methods estimate effects (`effect`, `means`, `modifiers`, `test`), check them (`overlap`, `balance`,
            `sensitivity`, `notes`), and present them (`summary`, `report`).

        Raises
        ------
        InputError
            If the arguments differ from those of `fit`.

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
        >>> ate = analysis.effect("treated")
        >>> round(ate.loc[0, "effect"])
        2
        """
        if not self._fitted.run.fingerprint:
            raise InputError("Cannot analyze this model: it has no checksum of its training rows. Fit it again.")
        arguments = _RowArguments(sample_weight, groups, strata, frequency, exposure, time, entry, imputation)
        sample = self._prepare_training_sample(X, y, arguments)
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(cast(Sized, X)))
        return Analysis(self, sample, index)

    def held_out_rows(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        *,
        strata: VectorLike | None = None,
        frequency: VectorLike | None = None,
        exposure: VectorLike | None = None,
        time: VectorLike | None = None,
        entry: VectorLike | None = None,
        imputation: VectorLike | None = None,
    ) -> NDArray[np.bool_]:
        """Return the training rows that each member held out for validation.

        A model holds no rows, so this takes the arguments of `fit` again.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The table that was passed to `fit`, with its rows in the same order.
        y : array-like of shape (n_rows,), or (n_rows, 2) for survival
            The target that was passed to `fit`.
        sample_weight, groups, strata, frequency, exposure, time, entry, imputation : array-like, optional
            The arguments of the same names that were passed to `fit`.

        Returns
        -------
        ndarray of bool, of shape (n_members, n_rows)
            True where the member held the row out. Rows of weight 0 are omitted.

        Raises
        ------
        InputError
            If the arguments differ from those of `fit`.
        """
        run = self._fitted.run
        arguments = _RowArguments(sample_weight, groups, strata, frequency, exposure, time, entry, imputation)
        sample = self._prepare_training_sample(X, y, arguments)
        return draw_sample_splits(sample, run.validation_fractions, run.seed).validation

    def summary(self, steps: Steps | None = None) -> str:
        """Describe the model, its findings and its diagnostics as text.

        Parameters
        ----------
        steps : dict of str to float, optional
            For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.

        Returns
        -------
        str
            Text for a width of 80 columns.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``.
        """
        from potentia.reporting.text.summary import render_summary

        return render_summary(build_findings_view(self, steps=steps))

    def report(self, path: str | PathLike[str], steps: Steps | None = None) -> None:
        """Write all results, with figures and a methods section, as one self-contained HTML file.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        steps : dict of str to float, optional
            For each named numeric input, the increase that its effect is reported for, such as ``{"age": 10}``.

        Raises
        ------
        InputError
            If the model was not fitted with ``interpret=True``.
        """
        from potentia.reporting.html.pages import write_report  # matplotlib and Jinja are slow to import.

        write_report(build_findings_view(self, steps=steps), path, build_rule_tables(self))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `potentia.load` reads. The file holds no code and no training rows.

        Parameters
        ----------
        path : str or path-like
            The file to write, such as "model.npz".
        """
        storage.write_model(path, self.get_params(deep=False), self._fitted)

    def set_params(self, **parameters: object) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **parameters : dict
            New values by parameter name. A name such as ``potentiality__beta`` sets a parameter of the rule. It
            changes a copy of the rule, because a preset or another estimator may share the original.

        Returns
        -------
        self
            The estimator.
        """
        if any(name.startswith("potentiality__") for name in parameters):
            rule = parameters.get("potentiality", self.potentiality)
            if not isinstance(rule, Rule):
                raise InputError(
                    f"potentiality__ parameters require a Rule, but potentiality is {rule!r}. "
                    "Pass **PRESETS[name] or a rule such as Neutralized()."
                )
            parameters["potentiality"] = copy(rule)
        return super().set_params(**parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        if "fitted_" not in vars(self):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_inner()}

    def _repr_html_inner(self) -> str:
        """Override scikit-learn's notebook diagram with a short report, once the model is fitted."""
        if "fitted_" not in vars(self):
            return super()._repr_html_inner()

        from potentia.reporting.html.pages import render_notebook

        overview = build_overview(self)
        findings_view = build_findings_view(self) if overview.has_findings else None
        return render_notebook(overview, findings_view)

    def _get_target_options(self) -> dict[str, Any]:
        """Validate and return the keyword arguments of `prepare_sample` that select the family."""
        raise NotImplementedError

    def _prepare_sample(self, X: TableLike, y: VectorLike, run: Run | None = None, **arguments: Any) -> Sample:
        """Read the arguments of `fit`. With `run`, read them as that fit did."""
        missing = self.missing if run is None else run.missing
        require_choice("missing", missing, ("impute", "indicator"))
        require_choice("check_target_codes", self.check_target_codes, (True, False))
        sample = prepare_sample(
            X,
            y,
            **arguments,
            categorical=self.categorical_features,
            fixed_effects=self.fixed_effects,
            imputes_missing=missing == "impute",
            reference=self.reference,
            positive=self.positive,
            check_target_codes=self.check_target_codes,
            structure=None if run is None else run.structure,
            **self._get_target_options(),
        )
        sample = split_incomplete_rows(sample)
        return _share_follow_up(fit_survival_models(sample, refit_baseline=True))

    def _prepare_training_sample(self, X: TableLike, y: VectorLike, arguments: _RowArguments) -> Sample:
        """Read the arguments of `fit` again, or raise `InputError`. Without a fingerprint, compare row counts."""
        run = self._fitted.run
        sample = self._prepare_sample(X, y, run, **arguments._asdict())
        if run.fingerprint:
            is_same = compute_fingerprint(sample) == run.fingerprint
        else:
            is_same = sample.design.row_count == run.rows
        if not is_same:
            raise InputError(
                "These are not the rows that the model was fitted on. Pass the same X and y in the same order, with "
                "the same weights, groups and other arguments of fit. To score other rows, call validate."
            )
        return sample

    def _predict_raw(self, X: TableLike) -> NDArray[np.float64]:
        """Return the ensemble's raw predictions, of shape (n_rows, n_outputs)."""
        with parallel.use_threads(self.n_jobs):
            return self._fitted.predictor.predict_raw(self._read_columns(X))

    def _iter_staged_raw_predictions(self, X: TableLike, member: int | None) -> Iterator[NDArray[np.float64]]:
        """Yield the raw predictions of the ensemble, or of one member, at each step whose weights are available."""
        predictor = self._fitted.predictor
        steps = self._collective.weight_steps.tolist()
        if member is None:
            members = list(range(predictor.member_count))
        else:
            require_number("member", member, at_least=0, below=predictor.member_count, integer=True)
            members = [member]

        encoded = predictor.encoding.encode_rows(self._read_columns(X))
        row_indices = np.arange(encoded.row_count, dtype=np.int32)
        workspace = predictor.allocate_workspace()
        networks = {index: predictor.create_network(index) for index in members}
        for step in steps:
            layers = self._get_layers(step)
            output_sums = np.zeros((encoded.row_count, predictor.output_count))
            for index, network in networks.items():
                network.set_layers([layer[index] for layer in layers])
                network.add_outputs(workspace, encoded, row_indices, output_sums)
            yield predictor.to_raw_prediction(output_sums / len(members))


def _share_follow_up(sample: Sample) -> Sample:
    """Give the other imputations of a survival sample its completed target. Their follow-up is the same."""
    if not sample.target.family.is_censored:
        return sample
    others = tuple(
        replace(sample, columns=other.columns, unpooled_codes=other.unpooled_codes, other_imputations=())
        for other in sample.other_imputations
    )
    return replace(sample, other_imputations=others)
