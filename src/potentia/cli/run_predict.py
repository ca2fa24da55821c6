"""The implementation of `potentia predict`. It uses no estimator class, so that scikit-learn is not imported."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from potentia import parallel
from potentia.cli import output_paths, terminal
from potentia.cli.options import FileOptions
from potentia.data.labels import clean_text
from potentia.data.target import Target
from potentia.deployment.predictions import Predictions
from potentia.diagnostics.messages import emit_warnings
from potentia.diagnostics.phrases import UnknownColumnError, format_count, quote_text, require_columns
from potentia.errors import InputError, require_number
from potentia.io.files import read_table
from potentia.reporting.tables.csv import write_csv
from potentia.storage import read_fitted_state

_NON_CSV_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".sav", ".dta", ".npz")


@dataclass(frozen=True)
class PredictOptions:
    """The options that determine the output's columns."""

    copied_columns: list[str]
    exposure: str | None
    interval_level: float | None
    reason_count: int | None
    explain: bool
    outcome: str | None


def run_command(
    model_path: Path,
    table_path: Path,
    *,
    file_options: FileOptions,
    predict_options: PredictOptions,
    output_path: Path | None,
    as_json: bool,
) -> None:
    """Predict each row of the table, and write the result to `output_path` or else to standard output."""
    if predict_options.interval_level is not None:
        require_number("--interval", predict_options.interval_level, above=0, below=1)
    if output_path is not None:
        output_paths.check_output_file(output_path, [model_path, table_path])
        if as_json:
            raise InputError("--json prints to standard output. Omit --out, and redirect the output to save it.")
        if output_path.suffix.lower() in _NON_CSV_SUFFIXES:
            raise InputError(f"Predictions are written as CSV, so --out must end with .csv, not {output_path}.")

    fitted = read_fitted_state(model_path)
    numeric_names = [] if predict_options.exposure is None else [clean_text(predict_options.exposure)]
    try:
        frame = read_table(table_path, schema=fitted.schema, numeric=numeric_names, **file_options)
    except UnknownColumnError as error:
        require_columns(numeric_names, error.names, "--exposure")
        raise
    copied_names = list(dict.fromkeys(map(clean_text, predict_options.copied_columns)))
    require_columns(copied_names, list(frame.columns), "--keep")

    exposure = frame[numeric_names[0]] if numeric_names else None
    predictions = Predictions(fitted, frame, exposure)
    emit_warnings(predictions.diagnostics)
    with parallel.use_threads(-1):
        result = pd.concat([frame[copied_names], *_build_output_tables(predictions, predict_options)], axis="columns")
    _reject_duplicate_columns(result)
    for message in _describe_units(fitted.target, predict_options):
        terminal.print_to_stderr(message)

    if output_path is None:
        _print_table(result, as_json)
    else:
        write_csv(result, output_path)
        terminal.print_to_stderr(f"Wrote {format_count(len(result), 'row')} to {output_path}.")


def _build_output_tables(predictions: Predictions, options: PredictOptions) -> list[pd.DataFrame]:
    """Return the predictions, then the intervals, reasons and contributions that `options` request."""
    tables = [predictions.build_table()]
    if options.interval_level is not None:
        tables.append(predictions.compute_interval(options.interval_level))
    if options.reason_count is not None:
        tables.append(predictions.compute_reasons(options.reason_count, options.outcome))
    # --outcome without --reasons implies --explain.
    if options.explain or (options.outcome is not None and options.reason_count is None):
        contributions = predictions.compute_contributions(options.outcome)
        contribution_names = [f"contribution_{name}" for name in contributions.columns[:-1]]
        tables.append(contributions.set_axis([*contribution_names, "baseline"], axis="columns"))
    return tables


def _reject_duplicate_columns(result: pd.DataFrame) -> None:
    duplicate_names = result.columns[result.columns.duplicated()]
    if not duplicate_names.empty:
        raise InputError(
            f"The output already has a column {quote_text(duplicate_names[0])}. Remove it from --keep, or rename it."
        )


def _describe_units(target: Target, options: PredictOptions) -> list[str]:
    """Return a message for each kind of output column that is not in the target's unit."""
    messages = []
    if target.exposure and options.exposure is None:
        messages.append(
            f"The predictions are per unit of {quote_text(target.exposure)}. --exposure multiplies them by it."
        )
    has_contributions = options.explain or options.outcome is not None or options.reason_count is not None
    if has_contributions and target.family.ratio_column:
        outcome = quote_text(options.outcome or target.index_names[0])
        message = f"The contributions add up to the {target.family.terminology.link_scale} of {outcome}."
        if len(target.index_names) > 1 and options.outcome is None:
            message += " --outcome picks another class."
        messages.append(message)
    return messages


def _print_table(table: pd.DataFrame, as_json: bool) -> None:
    with terminal.open_stdout(is_data=True) as stream:
        if as_json:
            document = table.to_json(orient="records", date_format="iso", double_precision=15)
            # pandas escapes every control character but DEL, and the stream's escape for DEL is not valid JSON.
            print(document.replace("\x7f", r"\u007f"), file=stream)
        else:
            write_csv(table, stream)
