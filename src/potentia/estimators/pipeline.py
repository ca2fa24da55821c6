"""The steps of a fit: from a prepared sample to the encoding, the trained ensemble and its findings."""

import platform
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numba
import numpy as np
import sklearn

from potentia import __version__, parallel
from potentia.collective.computation import compute_collective
from potentia.data.fingerprint import compute_fingerprint
from potentia.data.sample import Sample
from potentia.deployment.state import TemporalHoldout
from potentia.deployment.summaries import fit_deployment_summaries
from potentia.deployment.temporal_holdout import diagnose_temporal_holdout, score_temporal_holdout
from potentia.errors import require_number
from potentia.fitted import FittedState, Run
from potentia.inference.models.outcome_model import OutOfFoldNetworks
from potentia.inference.pipeline import OutOfFoldPrediction, compute_findings
from potentia.inference.scoring.importance import compute_importances
from potentia.prediction.encoding import Encoding, fit_encoding
from potentia.training.config import TrainingConfig
from potentia.training.defaults import build_base_config, build_candidate_configs
from potentia.training.presets import resolve_preset
from potentia.training.progress import Progress, track_progress
from potentia.training.train import TrainingResult, train_ensemble

# The default method records only an outline of its history. With a rule, or with None, every step is recorded.
_MAX_DEFAULT_RECORDED_STEPS = 8
_MAX_RULE_RECORDED_STEPS = 100_000
# The temporal holdout needs a second fit, which few members keep fast.
_MAX_TEMPORAL_HOLDOUT_MEMBERS = 2


def fit_sample(sample: Sample, parameters: Mapping[str, Any]) -> FittedState:
    """Train and interpret an ensemble. `parameters` are an estimator's, and have been validated."""
    parameters = resolve_preset(parameters)
    seed = _draw_seed(parameters["random_state"])
    interpret = parameters["interpret"]
    n_jobs = parameters["n_jobs"]
    is_default_method = _is_default_method(parameters)
    with (
        parallel.use_threads(n_jobs),
        parallel.single_threaded_blas,
        track_progress(bool(parameters["verbose"])) as progress,
    ):
        encoding, configs = _plan_training(sample, parameters)
        training = train_ensemble(
            sample, encoding, configs, seed, n_jobs, progress, _get_max_recorded_steps(parameters)
        )

        progress.begin_stage("Interpreting")
        importances = compute_importances(sample, training, seed)
        collective = None
        if interpret:
            collective = compute_collective(sample, training, seed, keep_steps=not is_default_method)
        findings = None
        if interpret not in (False, "networks"):
            make_networks = partial(OutOfFoldNetworks, training.predictor, training.splits)
            prediction = OutOfFoldPrediction(training.out_of_fold_raw, training.out_of_fold_excess_loss)
            findings = compute_findings(sample, make_networks, prediction, importances, seed)

        profiles, intervals = fit_deployment_summaries(sample, training)
        temporal_holdout = None
        if findings is not None:
            refit = partial(_refit_best_config, training=training, parameters=parameters, seed=seed, progress=progress)
            temporal_holdout = score_temporal_holdout(sample, refit, findings, seed)
        run = _describe_run(sample, training, seed, is_default_method, temporal_holdout)

    return FittedState(
        schema=sample.schema,
        target=sample.target,
        predictor=training.predictor,
        importances=importances,
        collective=collective,
        findings=findings,
        run=run,
        profiles=profiles,
        intervals=intervals,
        temporal_holdout=temporal_holdout,
    )


def _draw_seed(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    """Return the seed that determines all random draws of a fit. NumPy's global generator is not used."""
    if random_state is None:
        random_state = np.random.default_rng()
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    require_number("random_state", random_state, at_least=0, integer=True)
    return int(random_state)


def _is_default_method(parameters: Mapping[str, Any]) -> bool:
    """After `resolve_preset`, "auto" is the only string that `potentiality` can be."""
    return isinstance(parameters["potentiality"], str)


def _get_max_recorded_steps(parameters: Mapping[str, Any]) -> int:
    if not parameters["interpret"]:
        return 0
    if _is_default_method(parameters):
        return _MAX_DEFAULT_RECORDED_STEPS
    return _MAX_RULE_RECORDED_STEPS


def _plan_training(sample: Sample, parameters: Mapping[str, Any]) -> tuple[Encoding, list[TrainingConfig]]:
    """Return the encoding of the inputs, and the configurations that each member chooses from."""
    config = build_base_config(parameters, sample)
    encoding = fit_encoding(sample.schema, sample.columns, config.n_knots, sample.design.frequencies)
    if _is_default_method(parameters):
        return encoding, build_candidate_configs(parameters, config, sample.design, encoding.feature_offsets)
    return encoding, [config]


def _refit_best_config(
    sample: Sample, training: TrainingResult, parameters: Mapping[str, Any], seed: int, progress: Progress
) -> TrainingResult:
    """Train a few members on `sample`, with the configuration that was chosen most often in `training`."""
    member_count = min(_MAX_TEMPORAL_HOLDOUT_MEMBERS, len(training.configs))
    encoding, configs = _plan_training(sample, {**parameters, "n_estimators": member_count})
    best_name = next(iter(_count_config_names(training)))
    best_configs = [config for config in configs if config.name == best_name]
    return train_ensemble(sample, encoding, best_configs, seed, parameters["n_jobs"], progress)


def _count_config_names(training: TrainingResult) -> dict[str, int]:
    """Return the number of members that chose each configuration, the most frequent first."""
    return dict(Counter(config.name for config in training.configs).most_common())


def _describe_run(
    sample: Sample,
    training: TrainingResult,
    seed: int,
    is_default_method: bool,
    temporal_holdout: TemporalHoldout | None,
) -> Run:
    config = training.configs[0]
    design = sample.design
    rule_name = None
    rule_settings = {}
    config_counts = {}
    if is_default_method:
        rule_name = "auto"
        config_counts = _count_config_names(training)
    elif config.rule is not None:
        rule_name = type(config.rule).__name__
        rule_settings = {name: _format_setting(value) for name, value in config.rule.get_params().items()}
    holdout_diagnostics = diagnose_temporal_holdout(temporal_holdout, sample.target)

    return Run(
        rows=design.row_count if sample.source_rows is None else len(np.unique(sample.source_rows)),
        observations=design.observation_count,
        events=sample.event_count,
        groups=None if design.groups is None else design.cluster_count,
        grouped_by=sample.grouped_by,
        strata=None if design.strata is None else design.stratum_count,
        weighted=sample.is_weighted,
        fingerprint=compute_fingerprint(sample),
        seed=seed,
        rule=rule_name,
        rule_settings=rule_settings,
        recipes=config_counts,
        monotone={sample.schema.names[index]: direction for index, direction in config.monotone.items()},
        members=training.predictor.member_count,
        validation_fractions=config.validation_fractions,
        hidden_layer_sizes=config.hidden_layer_sizes,
        activations=tuple(name for name, _ in Counter(training.predictor.activations).most_common()),
        epochs=int(training.epochs),
        diagnostics=(*holdout_diagnostics, *sample.diagnostics, *training.warnings),
        versions={
            "potentia": __version__,
            "Python": platform.python_version(),
            "NumPy": np.__version__,
            "Numba": numba.__version__,
            "scikit-learn": sklearn.__version__,
        },
        group_column=sample.group_column,
        fixed_effects={sample.schema.names[index]: sample.count_levels(index) for index in sample.fixed_effects},
        missing="impute" if sample.imputes_missing else "indicator",
        imputations=len(sample.other_imputations) + 1 if sample.other_imputations else None,
        has_entry=sample.follow_up is not None and sample.follow_up.entry is not None,
        has_unit_root=sample.has_unit_root,
    )


def _format_setting(value: object) -> str:
    """Return the repr of a rule's parameter. A NumPy scalar is written as a Python number."""
    if isinstance(value, np.generic):
        value = value.item()
    return repr(value)
