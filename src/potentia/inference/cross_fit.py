"""The fitted nuisance functions of one completed table, from which every estimand is computed. No model stores them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from potentia.data.target import Target
from potentia.families import Gaussian
from potentia.inference import config
from potentia.inference.adjustment.basis import Basis, BasisPlan, Term, plan_basis
from potentia.inference.adjustment.residualizer import Residualizer
from potentia.inference.adjustment.selection import AdjustmentSelector, select_outcome_terms
from potentia.inference.adjustment.varying_slopes import VaryingSlope, find_outcome_slopes
from potentia.inference.estimability import assess_design
from potentia.inference.glm.solver import fit_glm
from potentia.inference.model_terms import ModelTerms, build_problem
from potentia.inference.models import working_model
from potentia.inference.models.all_rows import AllRowsFit, refit_on_all_rows
from potentia.inference.models.classical_effects import RegressionEffects
from potentia.inference.models.outcome_model import OutcomeModel, OutcomeModelFactory, Overrides, predict_all_rows
from potentia.inference.models.proportionality import Trend, find_nonproportional_inputs
from potentia.inference.models.regression_model import RegressionModel
from potentia.inference.sample import InferenceSample
from potentia.inference.scales import LinkScale, ResponseScale, Scale
from potentia.inference.terms.base import InputTerms

#: Overrides, each with its probability.
type Mixture = Sequence[tuple[Overrides, NDArray | float]]

_BATCH_TERM_RANGE = (32, 400)


class Resources(NamedTuple):
    """What a cross-fit takes from the training, and its budget."""

    make_outcome_model: OutcomeModelFactory
    importances: NDArray[np.float64]
    max_cells: float
    #: The out-of-fold raw prediction of the table's observed rows, if it is at hand.
    out_of_fold_prediction: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class ModelChoices:
    """How far the data left the classical model. The first imputation decides it for all."""

    #: Each column's relevance to the outcome: its importance, or without the networks its classical z-score.
    relevance: NDArray[np.float64]
    plan: BasisPlan
    #: Whether the linear terms can be fitted without overfitting. Otherwise the networks replace them.
    is_linear_model_usable: bool
    uses_networks: bool
    outcome_terms: tuple[Term, ...]
    varying_slopes: tuple[VaryingSlope, ...]
    nonproportional_trends: tuple[Trend, ...]


@dataclass(frozen=True)
class ScaleFit:
    """Everything that an estimand needs on one scale."""

    scale: Scale  # Of the working model.
    residualizer: Residualizer
    working: RegressionEffects
    classical: RegressionEffects | None


class Changes(NamedTuple):
    """On one scale, the fitted values less their mean under a mixture of overrides."""

    working: NDArray[np.float64]
    networks: NDArray[np.float64] | None


class CrossFit:
    """The classical model, the working model and the basis for `sample`. Without `choices`, it makes them."""

    def __init__(
        self,
        sample: InferenceSample,
        model_terms: ModelTerms,
        resources: Resources,
        choices: ModelChoices | None = None,
    ) -> None:
        self.sample = sample
        self.model_terms = model_terms
        self.inputs = model_terms.inputs
        self.resources = resources
        self.status = assess_design(sample, model_terms.has_too_many_terms)
        self._hidden_levels = {
            index: terms.hidden_levels for index, terms in self.inputs.items() if len(terms.hidden_levels)
        }
        self._problem = build_problem(sample, model_terms)
        linear_terms = model_terms.evaluate_linear(sample)
        self._linear_model = working_model.fit_linear_model(sample, model_terms, self._problem, linear_terms)
        if choices is None:
            self.choices, self.basis, self.model = self._choose_model(linear_terms)
        else:
            self.choices = choices
            self.basis = Basis(sample, choices.plan, linear_terms)
            model = self._combine_with_networks(choices.is_linear_model_usable, choices.uses_networks)
            self.model = working_model.add_terms(model, self.basis, choices.outcome_terms)

    @property
    def has_classical_model(self) -> bool:
        """Whether the plain regression on all inputs exists."""
        return self._linear_model is not None and self.model_terms.is_complete and not self._problem.omits_sets

    @property
    def is_classical(self) -> bool:
        """Whether the working model is the plain regression."""
        return self.has_classical_model and self.model is self._linear_model

    @property
    def is_conditional(self) -> bool:
        return self._problem.is_conditional

    @cached_property
    def fits(self) -> list[ScaleFit]:
        """For the response scale, and then for the link scale unless it is the same."""
        classical = self._linear_model if self.has_classical_model else None
        models = [self.model, classical]
        all_rows = self._refit_on_all_rows(models)
        if self._problem.is_conditional:
            response_models = self._fit_linear_probability_models()
            response_fit = self._build_fit(ResponseScale, response_models, self._refit_on_all_rows(response_models))
        else:
            response_fit = self._build_fit(ResponseScale, models, all_rows)
        if self._problem.likelihood.is_quadratic:
            return [response_fit]
        return [response_fit, self._build_fit(LinkScale, models, all_rows)]

    @property
    def response_scale(self) -> ResponseScale:
        return cast(ResponseScale, self.fits[0].scale)

    @property
    def test_fits(self) -> slice:
        """The scales whose tests count. The link's have more power, and the response's survive separation."""
        return slice(-1, None) if self.choices.is_linear_model_usable else slice(None)

    @cached_property
    def selector(self) -> AdjustmentSelector:
        choices = self.choices
        return AdjustmentSelector(
            self.fits[0].residualizer, choices.outcome_terms, choices.varying_slopes, choices.uses_networks
        )

    @cached_property
    def network_prediction(self) -> NDArray[np.float64]:
        return self.predict_networks({})

    def predict_networks(self, overrides: Overrides) -> NDArray[np.float64]:
        """Return the networks' out-of-fold raw prediction. The linear model fills in rows that no member held out."""
        prediction = self._outcome_model.predict_out_of_fold(overrides)
        is_missing = np.isnan(prediction[:, :1])
        if not is_missing.any():
            return prediction
        if self._linear_model is None or self._problem.is_conditional:
            return np.where(
                is_missing, self.sample.family.fit_intercept(self.sample.y, self.sample.weights), prediction
            )
        return np.where(is_missing, self._linear_model.predict(overrides, None), prediction)

    def predict(self, overrides: Overrides, model: RegressionModel | None = None) -> NDArray[np.float64]:
        """Return the raw prediction of `model`, by default the working model."""
        model = model or self.model
        return model.predict(overrides, self.predict_networks(overrides) if model.network_weight else None)

    def compute_changes(self, mixture: Mixture, with_networks: bool = False) -> list[Changes]:
        """Return the changes on each scale. Those of the networks alone are computed only `with_networks`."""
        scales = [fit.scale for fit in self.fits]
        family = self.sample.family
        working = [scale.fitted.copy() for scale in scales]
        networks = [scale.convert(family, self.network_prediction) if with_networks else None for scale in scales]
        for overrides, probability in mixture:
            network_prediction = None
            if with_networks or self.choices.uses_networks:
                network_prediction = self.predict_networks(overrides)
            predictions: dict[int, NDArray] = {}
            for scale, working_change, network_change in zip(scales, working, networks, strict=True):
                if id(scale.model) not in predictions:
                    predictions[id(scale.model)] = scale.model.predict(overrides, network_prediction)
                working_change -= probability * scale.transform(predictions[id(scale.model)])
                if network_change is not None and network_prediction is not None:
                    network_change -= probability * scale.convert(family, network_prediction)
        return [Changes(*pair) for pair in zip(working, networks, strict=True)]

    def iter_batches(self, inputs: Sequence[InputTerms]) -> Iterator[list[InputTerms]]:
        """Yield `inputs` a few at a time. Each batch reads the basis once for all its terms."""
        batch: list[InputTerms] = []
        term_count = 0
        max_count = np.clip(config.BATCH_CELLS // len(self.sample), *_BATCH_TERM_RANGE)
        outcome_count = len(self.fits[0].scale.outcomes)
        for terms in inputs:
            batch.append(terms)
            term_count += terms.nonlinear_count + (1 + terms.main_count) * outcome_count
            if term_count >= max_count:
                yield batch
                batch = []
                term_count = 0
        if batch:
            yield batch

    @cached_property
    def _outcome_model(self) -> OutcomeModel:
        sample = self.sample
        return self.resources.make_outcome_model(sample.completed_columns, sample.row_indices, self._hidden_levels)

    def _choose_model(self, linear_terms: NDArray) -> tuple[ModelChoices, Basis, RegressionModel]:
        linear_model = self._linear_model
        is_usable = linear_model is not None and working_model.has_enough_information(linear_model)
        uses_networks = True
        relevance = self.resources.importances
        if is_usable and linear_model is not None:
            z_score = working_model.compute_network_z_score(linear_model, self.network_prediction)
            uses_networks = z_score > config.MIN_NETWORK_Z_SCORE
            if not uses_networks:
                relevance = working_model.compute_relevance(linear_model)
        plan = plan_basis(self.sample, self.model_terms, relevance, self.resources.max_cells, uses_networks)
        basis = Basis(self.sample, plan, linear_terms)

        model = self._combine_with_networks(is_usable, uses_networks)
        outcome_terms = select_outcome_terms(basis, model.fit, model.hat_matrix) if is_usable else []
        model = working_model.add_terms(model, basis, outcome_terms)
        evaluation = model.fit.evaluation
        scores = evaluation.weights * evaluation.scores[: config.MAX_OUTCOMES]
        slopes = find_outcome_slopes(basis, scores, evaluation.working_weights)
        trends = find_nonproportional_inputs(model)
        return (
            ModelChoices(relevance, plan, is_usable, uses_networks, tuple(outcome_terms), tuple(slopes), trends),
            basis,
            model,
        )

    def _combine_with_networks(self, is_linear_model_usable: bool, uses_networks: bool) -> RegressionModel:
        if self._linear_model is None or not is_linear_model_usable:
            return working_model.fit_networks_only(
                self.sample, self.model_terms, self._problem, self.network_prediction
            )
        if uses_networks:
            return working_model.add_networks(self._linear_model, self.network_prediction)
        return self._linear_model

    def _fit_linear_probability_models(self) -> list[RegressionModel | None]:
        """Return the working and the classical model of the response, if the link's likelihood is conditional.

        That likelihood has no intercepts from which to predict a response, so the response gets least squares.
        """
        source = self.sample.source
        constant = np.tile(self.sample.family.fit_intercept(source.y, source.design.weights), (len(source.y), 1))
        response = self.sample.family.compute_observed(constant, source.y)[:, 0].astype(np.float64)
        source = replace(source, target=Target(source.target.name, Gaussian()), y=response, follow_up=None)
        sample = replace(self.sample, source=source)
        problem = build_problem(sample, self.model_terms)
        linear_terms = self.basis.linear_terms
        fit = fit_glm(problem.likelihood, linear_terms, problem.indicators, problem.separation)
        classical = RegressionModel(sample, self.model_terms, problem, linear_terms, fit)
        working = working_model.add_terms(classical, self.basis, self.choices.outcome_terms)
        return [working, classical if self.has_classical_model else None]

    def _refit_on_all_rows(self, models: Sequence[RegressionModel | None]) -> list[AllRowsFit | None]:
        """Return the all-rows fits of the working and the classical model."""
        working, classical = models
        if not self.sample.is_subsample or working is None:
            return [None, None]
        classical_fit = None if classical is None else refit_on_all_rows(classical, None)
        if working is classical or not working.linear_slices:
            return [classical_fit if working is classical else None, classical_fit]
        network_prediction = None
        if working.network_weight:
            network_prediction = self._predict_all_rows()
            if np.isnan(network_prediction[:, 0]).any():
                return [None, classical_fit]
        return [refit_on_all_rows(working, network_prediction), classical_fit]

    def _predict_all_rows(self) -> NDArray[np.float64]:
        resources = self.resources
        columns = self.sample.completed_columns
        is_observed_table = columns is self.sample.source.columns and not self._hidden_levels
        if is_observed_table and resources.out_of_fold_prediction is not None:
            return resources.out_of_fold_prediction
        return predict_all_rows(resources.make_outcome_model, columns, self._hidden_levels)

    def _build_fit(
        self,
        scale_class: type[ResponseScale | LinkScale],
        models: Sequence[RegressionModel | None],
        all_rows: Sequence[AllRowsFit | None],
    ) -> ScaleFit:
        working, classical = models
        assert working is not None
        scale = scale_class(self.sample, working, self.status)
        working_effects = RegressionEffects(scale, all_rows[0])
        classical_effects = None
        if classical is working:
            classical_effects = working_effects
        elif classical is not None:
            classical_effects = RegressionEffects(scale_class(self.sample, classical, self.status), all_rows[1])
        return ScaleFit(scale, Residualizer(self.basis, scale.weights), working_effects, classical_effects)
