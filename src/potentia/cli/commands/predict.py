"""The options and help of `potentia predict`."""

from pathlib import Path
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import make_option


def predict_command(
    context: typer.Context,
    model: options.ModelFile,
    table: options.Table,
    out: Annotated[Path | None, make_option("FILE", "The CSV file to write. By default standard output.")] = None,
    interval: Annotated[
        float | None, make_option("LEVEL", "Add a prediction interval with this coverage, such as 0.9.")
    ] = None,
    reasons: Annotated[int | None, make_option("N", "Add each row's N largest contributions, with its values.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each input's contribution to each row.")] = False,
    outcome: Annotated[str | None, make_option("CLASS", "The class to explain, where there are more than two.")] = None,
    exposure: Annotated[str | None, make_option("COLUMN", "Predict for this exposure, and not per unit of it.")] = None,
    keep: Annotated[list[str] | None, make_option("COLUMN", "Copy a column, such as an ID. Repeatable.")] = None,
    json: options.Json = False,
    missing_values: options.MissingValues = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    last_year: options.LastYear = None,
    header: options.Header = None,
) -> None:
    """Predict each row of a table with a saved model.

    Columns are matched by name and read as they were in training. The output has the rows in the same order.

    \b
    Examples:
      potentia predict potentia-survey/model.npz new.csv --out predictions.csv
      potentia predict potentia-survey/model.npz new.xlsx --explain --keep id
    """
    from potentia.cli import run_predict

    predict_options = run_predict.PredictOptions(
        copied_columns=keep or [],
        exposure=exposure,
        interval_level=interval,
        reason_count=reasons,
        explain=explain,
        outcome=outcome,
    )
    run_predict.run_command(
        model,
        table,
        file_options=options.parse_file_options(context),
        predict_options=predict_options,
        output_path=out,
        as_json=json,
    )
