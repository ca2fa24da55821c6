"""The implementation of `potentia fit`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

from potentia.cli import options, output_paths, task_selection, terminal
from potentia.cli.cluster import use_dask_cluster
from potentia.cli.column_roles import ColumnRoles, TrainingData, read_training_data
from potentia.cli.column_settings import parse_monotone_constraints, parse_references, parse_steps
from potentia.cli.findings_json import print_findings_json
from potentia.cli.table_options import TableOptions
from potentia.data.labels import clean_text
from potentia.diagnostics.phrases import quote_text
from potentia.errors import InputError
from potentia.estimators import PotentialityClassifier
from potentia.estimators.analysis import Analysis
from potentia.estimators.base import Estimator
from potentia.export import write_csv, write_effects
from potentia.io.atomic_write import Writer
from potentia.training.parameters import check_parameters
from potentia.training.presets import PRESETS

_OUTPUT_FILENAMES = ("report.html", "model.npz", "effects.csv", "inputs.csv")
_FOCUS_FILENAME = "focus.csv"


@dataclass(frozen=True)
class _FitResult:
    """A fitted model, with the data and the parsed options that its outputs need."""

    model: Estimator
    task: str
    data: TrainingData
    y: pd.Series | pd.DataFrame  # The argument of `fit`: `data.y` with its event indicator or its class order.
    steps: dict[str, float]  # The values of --step, by input name.
    table_options: TableOptions
    labels: dict[str, Any]  # The keyword arguments of `set_labels`.


@dataclass(frozen=True)
class _FitOutputs:
    """What the command prints and writes."""

    render_summary: Callable[[], str]
    writers: dict[str, Writer | None]  # By filename.
    focus_table: pd.DataFrame | None = None


def build_estimator_parameters(
    method: str, estimator_options: dict[str, Any], rule_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the preset of `method`, overridden by the options that the user set."""
    parameters = PRESETS[method] | estimator_options
    if "hidden_layer_sizes" in estimator_options:
        parameters["hidden_layer_sizes"] = _parse_layer_sizes(estimator_options["hidden_layer_sizes"])
    _reject_other_rule_options(method, rule_options)
    if rule_options:
        parameters["potentiality"] = clone(parameters["potentiality"]).set_params(**rule_options)
    return parameters


def run_command(
    table_path: Path,
    *,
    file_options: options.FileOptions,
    roles: ColumnRoles,
    task_options: task_selection.TaskOptions,
    table_options: TableOptions,
    parameters: dict[str, Any],
    output_directory: Path | None,
    scheduler_address: str | None,
    as_json: bool,
) -> None:
    """Fit an estimator with `parameters` to the table, write the output files and print the findings."""
    check_parameters(PotentialityClassifier(**parameters).get_params(deep=False))
    filenames: tuple[str, ...] = (*_OUTPUT_FILENAMES, _FOCUS_FILENAME) if roles.focus else _OUTPUT_FILENAMES
    filenames += tuple(table_options.list_filenames(has_focus=bool(roles.focus)))
    table_stem = table_path.name.partition(".")[0]
    with output_paths.prepare_output_directory(output_directory, table_stem, filenames, [table_path]) as directory:
        with use_dask_cluster(scheduler_address) if scheduler_address else nullcontext():
            fit = _fit_table(
                table_path, file_options, roles, task_options, table_options, parameters, prints_summary=not as_json
            )
        directory, outputs = _write_outputs(fit, roles, directory, table_path, prints_summary=not as_json)

    # Print after writing, so that the files exist even if a reader such as `head` closes the pipe early.
    if as_json:
        output_files = {filename: str(directory / filename) for filename in filenames}
        print_findings_json(fit.model, output_files, outputs.focus_table, steps=fit.steps)
    else:
        terminal.print_to_stdout(outputs.render_summary())
    if task_options.task == "auto":
        terminal.print_to_stderr(task_selection.describe_selected_task(fit.task, fit.data.y))
    terminal.print_to_stderr(output_paths.describe_written_files(directory, filenames))


def _fit_table(
    table_path: Path,
    file_options: options.FileOptions,
    roles: ColumnRoles,
    task_options: task_selection.TaskOptions,
    table_options: TableOptions,
    parameters: dict[str, Any],
    *,
    prints_summary: bool,
) -> _FitResult:
    """Read the table, select the task, and fit the task's estimator."""
    is_numeric_target = task_selection.needs_numeric_target(task_options, roles)
    data = read_training_data(table_path, file_options, roles, is_numeric_target=is_numeric_target)
    task = task_selection.select_task(task_options, roles, data.y)
    input_names = list(data.X.columns)
    steps = parse_steps(roles.step, input_names)
    labels = table_options.parse_labels([*input_names, *roles.get_column_names("target", "event", "exposure")])
    y = task_selection.build_target(task_options, data)
    parameters = parameters | _build_column_parameters(roles, input_names) | {"verbose": 1}
    model = task_selection.create_estimator(task, task_options, data.y, parameters)
    with terminal.suppress_duplicate_warnings(prints_summary=prints_summary):
        model.fit(data.X, y, **data.design)
    for diagnostic in data.diagnostics:
        model.fitted_ = model.fitted_.add_diagnostic(diagnostic)
    return _FitResult(model=model, task=task, data=data, y=y, steps=steps, table_options=table_options, labels=labels)


def _write_outputs(
    fit: _FitResult, roles: ColumnRoles, directory: Path, table_path: Path, *, prints_summary: bool
) -> tuple[Path, _FitOutputs]:
    """Write the output files. Return their directory, which is a fallback if `directory` is locked, and the outputs."""
    deletions: dict[str, Writer | None] = {}
    if _has_stale_focus_file(directory, table_path):
        deletions[_FOCUS_FILENAME] = None
    try:
        fit.model.set_labels(**fit.labels)
        outputs = _build_outputs(fit.model, fit.steps, fit.table_options)
        if roles.focus:
            with terminal.suppress_duplicate_warnings(prints_summary=prints_summary):
                analysis = fit.model.analyze(fit.data.X, fit.y, **fit.data.design)
                outputs = _add_focus_outputs(outputs, analysis, roles, fit)
    except InputError as error:
        # Some values of --step, --focus, --row and --value-label can be rejected only after the fit, so save the fit.
        default_outputs = _build_outputs(fit.model, {}, TableOptions())
        directory = output_paths.write_output_files(directory, deletions | default_outputs.writers)
        raise InputError(f"{error} The other results are in {directory}.") from error
    return output_paths.write_output_files(directory, deletions | outputs.writers), outputs


def _parse_layer_sizes(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(width) for width in text.split(","))
    except ValueError:
        raise InputError(f"--hidden-layer-sizes takes widths such as 32,32, not {quote_text(text)}.") from None


def _reject_other_rule_options(method: str, rule_options: dict[str, Any]) -> None:
    for other_method, names in options.RULE_PARAMETERS.items():
        for name in names:
            if other_method != method and name in rule_options:
                flag = options.format_flag(name)
                raise InputError(f"{flag} requires --method {other_method}, not {method}. Set that, or omit {flag}.")


def _build_column_parameters(roles: ColumnRoles, input_names: list[str]) -> dict[str, Any]:
    """Return the estimator's parameters that name columns."""
    categorical_names = [name for name in roles.get_column_names("categorical") if name in input_names]
    return {
        "categorical_features": categorical_names or None,
        "fixed_effects": roles.get_column_names("fixed_effect") or None,
        "reference": parse_references(roles.reference, input_names) or None,
        "monotonic_cst": parse_monotone_constraints(roles.monotone, input_names) or None,
    }


def _has_stale_focus_file(directory: Path, table_path: Path) -> bool:
    """Return whether `directory` holds the focus.csv of an earlier fit, which would not match the new model."""
    focus_path = directory / _FOCUS_FILENAME
    return focus_path.is_file() and (directory / "model.npz").exists() and not table_path.samefile(focus_path)


def _build_outputs(model: Estimator, steps: dict[str, float], table_options: TableOptions) -> _FitOutputs:
    model.effects(steps=steps)  # Raises for an invalid step, before any file is written.
    writers: dict[str, Writer | None] = {
        "report.html": partial(model.report, steps=steps),
        "model.npz": model.save,
        "effects.csv": partial(write_effects, model, steps=steps),
        "inputs.csv": partial(write_csv, model.inputs(), index=True),
        **table_options.build_effect_writers(model, steps),
    }
    return _FitOutputs(render_summary=partial(model.summary, steps), writers=writers)


def _add_focus_outputs(outputs: _FitOutputs, analysis: Analysis, roles: ColumnRoles, fit: _FitResult) -> _FitOutputs:
    """Return `outputs` with focus.csv, and with the summary and the report of the --focus input."""
    [name] = roles.get_column_names("focus")
    by = None if roles.by is None else clean_text(roles.by)
    effect_options: dict[str, Any] = {"among": str(roles.among or "all"), "step": fit.steps.get(name)}
    effect_tables = [analysis.effect(name, **effect_options)]
    if by:
        effect_tables.append(analysis.effect(name, by=by, **effect_options))
    focus_table = pd.concat(effect_tables, ignore_index=True)
    writers: dict[str, Writer | None] = {
        **outputs.writers,
        "report.html": partial(analysis.report, name=name, by=by, **effect_options),
        _FOCUS_FILENAME: partial(write_csv, focus_table),
        **fit.table_options.build_focus_writers(fit.model, analysis, name=name, by=by, **effect_options),
    }
    render_summary = partial(analysis.summary, name, by=by, **effect_options)
    return _FitOutputs(render_summary=render_summary, writers=writers, focus_table=focus_table)
