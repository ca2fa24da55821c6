"""The options and help of `potentia export`."""

from pathlib import Path
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import make_option


def export_command(
    context: typer.Context,
    model: options.ModelFile,
    out: Annotated[Path | None, make_option("FILE", "The ONNX file to write. By default a new model.onnx.")] = None,
    table: Annotated[
        Path | None,
        make_option("FILE", "The training table. Only an older model file needs it, for its pooled labels."),
    ] = None,
    missing_values: options.MissingValues = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    last_year: options.LastYear = None,
    header: options.Header = None,
) -> None:
    """Write a saved model as ONNX, to score rows without Python.

    It has one input for each used column: doubles with NaN for missing, dates as days since 1970, or strings.

    \b
    Examples:
      potentia export potentia-survey/model.npz --out model.onnx
      potentia export potentia-survey/model.npz --out model.onnx --table survey.csv
    """
    from potentia.cli import run_export

    run_export.run_command(model, table_path=table, file_options=options.parse_file_options(context), output_path=out)
