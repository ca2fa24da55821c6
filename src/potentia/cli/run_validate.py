"""The implementation of `potentia validate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from potentia import parallel, storage
from potentia.cli import output_paths, terminal
from potentia.cli.column_roles import DESIGN_ARGUMENTS, drop_rows_without_target
from potentia.cli.options import FileOptions
from potentia.data.column_data import get_series_array, to_column_data
from potentia.data.file_metadata import get_file_metadata
from potentia.data.labels import MISSING_TOKENS, clean_text
from potentia.data.row_checksums import attach_row_checksums
from potentia.data.schema import Column, Schema
from potentia.data.target import Target
from potentia.data.target_codes import is_declared_missing
from potentia.deployment.external_validation import ValidationResults, validate_model
from potentia.diagnostics.messages import format_diagnostic
from potentia.diagnostics.phrases import quote_text, require_columns
from potentia.diagnostics.records import make_warning
from potentia.errors import InputError
from potentia.fitted import FittedState
from potentia.io.files import read_table
from potentia.reporting import validation_report

# Maps options to their keyword arguments of `validate_model`.
_VALIDATION_ARGUMENTS = DESIGN_ARGUMENTS | {"by": "by"}


def run_command(
    model_path: Path,
    table_path: Path,
    *,
    file_options: FileOptions,
    roles: dict[str, str],
    level: float,
    output_path: Path | None,
    as_json: bool,
) -> None:
    """Validate the saved model on the table, write the report and print the results.

    `roles` maps options, such as "weights", to the columns that they name.
    """
    if output_path is None and not as_json:
        output_path = output_paths.find_unused_path("validation", ".html")
    if output_path is not None:
        output_paths.check_output_file(output_path, [model_path, table_path])
        if output_path.suffix.lower() not in (".html", ".htm", ""):
            raise InputError(f"The report is HTML, so --out must end with .html, not {output_path}.")

    fitted = storage.read_fitted_state(model_path)
    roles = _add_training_roles(roles, fitted.target)
    frame = _read_validation_table(table_path, file_options, fitted, roles)
    weight_column = get_file_metadata(frame).weight_column
    if weight_column and "weights" not in roles and "frequency" not in roles:
        roles["weights"] = weight_column
        terminal.print_to_stderr(f"The rows are weighted by {quote_text(weight_column)}, as the file declares.")

    outcome_names = [roles[option] for option in ("target", "event") if option in roles]
    target_name = outcome_names[0]
    is_missing = frame[outcome_names].isna().any(axis="columns")
    if len(frame) and is_missing.all():
        raise InputError(f"The target {quote_text(target_name)} has no values. Validate on a table that has them.")
    if is_missing.any():
        input_names = [column.name for column in fitted.schema.columns if column.is_used and column.name in frame]
        frame = drop_rows_without_target(frame, is_missing, target_name, input_names)

    y = frame[outcome_names] if fitted.target.event else frame[target_name]
    with parallel.use_threads(-1), parallel.single_threaded_blas:
        results = validate_model(fitted, frame, y, level=level, **_get_validation_arguments(frame, roles))
    if is_missing.any():
        dropped_rows_warning = make_warning("rows_not_validated", target_name, rows=int(is_missing.sum()))
        results = replace(results, diagnostics=(dropped_rows_warning, *results.diagnostics))

    if output_path is not None:
        validation_report.write_validation_report(results, output_path)
    if as_json:
        terminal.print_to_stdout(_render_json(results))
    else:
        terminal.print_to_stdout(validation_report.render_validation_summary(results))
    if output_path is not None:
        terminal.print_to_stderr(f"Wrote {output_path}.")


def _add_training_roles(roles: dict[str, str], target: Target) -> dict[str, str]:
    """Return `roles` with normalized names. The outcome's columns default to their names in training."""
    for option in ("event", "entry"):
        if option in roles and not target.event:
            raise InputError(f"--{option} applies only to a survival model. Omit it.")
    training_roles = {"target": target.name, "event": target.event, "exposure": target.exposure, "entry": target.entry}
    return {option: clean_text(name) for option, name in (training_roles | roles).items() if name}


def _read_validation_table(
    path: Path, file_options: FileOptions, fitted: FittedState, roles: dict[str, str]
) -> pd.DataFrame:
    """Read the inputs with their training types, the numeric roles as numbers, and other columns unparsed."""
    numeric_options = ["weights", "frequency", "exposure", "entry"]
    if not fitted.target.labels:
        numeric_options.append("target")
    numeric_columns = tuple(Column(name, "numeric") for option, name in roles.items() if option in numeric_options)
    schema = Schema(numeric_columns + fitted.schema.columns, has_names=True)
    frame = read_table(path, schema=schema, **file_options)

    training_names = {"target": fitted.target.name, "event": fitted.target.event}
    for option, name in roles.items():
        require_columns([name], list(frame.columns), f"--{option}")
        if option in training_names:
            frame[name] = _mask_missing_outcomes(frame[name], training_names[option], fitted)
    attach_row_checksums(frame)
    return frame


def _mask_missing_outcomes(column: pd.Series, training_name: str, fitted: FittedState) -> pd.Series:
    """Mask the codes that were declared missing for the fit, and the tokens such as "NA" that are not a class."""
    column_data = to_column_data(get_series_array(column))
    is_missing_code = is_declared_missing(column_data, training_name, fitted.run.diagnostics)
    is_missing_token = column.isin(MISSING_TOKENS - set(fitted.target.labels))
    return column.mask(is_missing_token | is_missing_code)


def _get_validation_arguments(frame: pd.DataFrame, roles: dict[str, str]) -> dict[str, Any]:
    arguments = {"by": None}
    for option, name in roles.items():
        if option in _VALIDATION_ARGUMENTS:
            arguments[_VALIDATION_ARGUMENTS[option]] = frame[name]
    return arguments


def _render_json(results: ValidationResults) -> str:
    warnings = [diagnostic for diagnostic in results.diagnostics if diagnostic.severity == "warning"]
    document = {
        "target": results.fitted.target.name,
        "rows": results.observation_count,
        "warnings": [format_diagnostic(warning) for warning in warnings],
        "scores": _to_records(results.scores),
        "calibration": _to_records(results.calibration),
        "subgroups": _to_records(results.subgroups),
        "drift": _to_records(results.drift),
    }
    return json.dumps(document, indent=2)


def _to_records(table: pd.DataFrame | None) -> list[dict[str, object]] | None:
    """Return one dict for each row, including a named index. NaN, which JSON lacks, becomes None."""
    if table is None:
        return None
    has_unnamed_index = table.index.names == [None]
    table = table.reset_index(drop=has_unnamed_index)
    return table.astype(object).where(table.notna(), None).to_dict("records")
