"""The options and help of `potentia validate`."""

from pathlib import Path
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import COLUMNS_SECTION, make_option

_ROLE_OPTIONS = ("target", "event", "exposure", "entry", "weights", "groups", "strata", "frequency", "by")


def validate_command(
    context: typer.Context,
    model: options.ModelFile,
    table: options.Table,
    out: Annotated[Path | None, make_option("FILE", "The report to write. By default a new validation.html.")] = None,
    by: Annotated[str | None, make_option("COLUMN", "Also score each subgroup of this column.")] = None,
    level: Annotated[float, make_option("LEVEL", "The confidence level of the intervals. By default 0.95.")] = 0.95,
    json: options.Json = False,
    target: Annotated[
        str | None, make_option("COLUMN", "The target. By default as in training.", COLUMNS_SECTION)
    ] = None,
    event: Annotated[
        str | None, make_option("COLUMN", "The event indicator. By default as in training.", COLUMNS_SECTION)
    ] = None,
    exposure: Annotated[
        str | None, make_option("COLUMN", "The exposure. By default as in training.", COLUMNS_SECTION)
    ] = None,
    entry: Annotated[
        str | None, make_option("COLUMN", "The entry time. By default as in training.", COLUMNS_SECTION)
    ] = None,
    weights: options.Weights = None,
    groups: options.Groups = None,
    strata: options.Strata = None,
    frequency: options.Frequency = None,
    missing_values: options.MissingValues = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    last_year: options.LastYear = None,
    header: options.Header = None,
) -> None:
    """Evaluate a saved model on a new table that has the target.

    It prints the scores with their intervals and the inputs that have drifted, and writes a report.

    \b
    Examples:
      potentia validate potentia-survey/model.npz next-year.csv
      potentia validate potentia-survey/model.npz next-year.csv --by region --out by-region.html
    """
    from potentia.cli import run_validate

    run_validate.run_command(
        model,
        table,
        file_options=options.parse_file_options(context),
        roles=options.get_option_values(context, *_ROLE_OPTIONS),
        level=level,
        output_path=out,
        as_json=json,
    )
