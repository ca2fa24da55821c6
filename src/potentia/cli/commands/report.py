"""The options and help of `potentia report`."""

from pathlib import Path
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import make_option


def report_command(
    context: typer.Context,
    model: options.ModelFile,
    out: Annotated[
        Path | None,
        make_option(
            "FILE", "The report (.html) or the effects table (.csv, .md, .tex, .docx). By default a new report.html."
        ),
    ] = None,
    level: Annotated[
        float | None, make_option("LEVEL", "The confidence level of the effects table. By default 0.95.")
    ] = None,
    scale: Annotated[
        options.ScaleName | None,
        make_option("NAME", "response (the default), or link for log-odds, and odds, rate or hazard ratios."),
    ] = None,
    step: options.Step = None,
    label: options.Label = None,
    unit: options.Unit = None,
    value_label: options.ValueLabel = None,
    row: options.Row = None,
    caption: options.Caption = None,
    json: options.Json = False,
) -> None:
    """Write a saved model's report or its effects table.

    \b
    Examples:
      potentia report potentia-survey/model.npz --out survey.html
      potentia report potentia-survey/model.npz --out odds.tex --scale link
      potentia report potentia-survey/model.npz --json
      potentia report model.npz --out table.docx --row age --unit age=years
    """
    from potentia.cli import run_report
    from potentia.cli.table_options import TableOptions

    effect_options: dict[str, float | str] = {}
    if level is not None:
        effect_options["level"] = level
    if scale is not None:
        effect_options["scale"] = scale.value
    run_report.run_command(
        model,
        output_path=out,
        effect_options=effect_options,
        step_assignments=step or [],
        table_options=TableOptions.from_context(context),
        caption=caption,
        as_json=json,
    )
