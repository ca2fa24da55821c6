"""The options and help of `potentia reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import make_option

_JOINT_SECTION = "Rule of the joint study"
_NEUTRALIZED_SECTION = "Rule of the neutralized study"


def reproduce_command(
    context: typer.Context,
    study: Annotated[options.StudyName, typer.Argument(metavar="STUDY", help="joint or neutralized.")],
    table: Annotated[Path | None, make_option("TABLE", "The table to use. By default a synthetic stand-in.")] = None,
    target: Annotated[str | None, make_option("COLUMN", "The column of --table to model.")] = None,
    out: options.OutputDirectory = None,
    seed: options.Seed = 0,
    seeds: Annotated[
        int | None, make_option("N", "The number of repetitions. By default 20 for joint and 12 for neutralized.")
    ] = None,
    max_iter: Annotated[
        int | None, make_option("N", "Epochs: at most N per step for joint (300), N in all for neutralized (1000).")
    ] = None,
    jobs: options.Jobs = -1,
    steps: Annotated[
        int | None, make_option("N", "The number of steps over which r increases. By default 10.", _JOINT_SECTION)
    ] = None,
    r_max: Annotated[float | None, make_option("R", "r at the last step. By default 1.", _JOINT_SECTION)] = None,
    beta: Annotated[
        float | None, make_option("BETA", "The value compared with 0. By default 1.2.", _NEUTRALIZED_SECTION)
    ] = None,
    gamma_diachronic: Annotated[
        float | None,
        make_option(
            "GAMMA", "The strength in the main comparison. By default set by the slides' premise.", _NEUTRALIZED_SECTION
        ),
    ] = None,
    gamma_synchronic: Annotated[
        float | None, make_option("GAMMA", "A factor on every weight.", _NEUTRALIZED_SECTION)
    ] = None,
    cycles: Annotated[
        int | None, make_option("N", "The number of cycles of the schedule.", _NEUTRALIZED_SECTION)
    ] = None,
    per: Annotated[str | None, make_option("UNIT", "weight or input.", _NEUTRALIZED_SECTION)] = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    missing_values: options.MissingValues = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    last_year: options.LastYear = None,
    header: options.Header = None,
) -> None:
    """Run one of Kamimura's two studies and test its claims.

    The output directory receives report.html, results.csv, claims.csv and, for neutralized, strengths.csv.

    \b
    Examples:
      potentia reproduce joint
      potentia reproduce neutralized --seeds 4 --max-iter 200
      potentia reproduce neutralized --gamma-diachronic 0.3 --cycles 3
      potentia reproduce neutralized --table survey.csv --target voted
    """
    from potentia.cli import run_reproduce
    from potentia.cli.column_roles import ColumnRoles

    roles = None
    if target is not None:
        roles = ColumnRoles(target, drop=drop or [], categorical=categorical or [], numeric=numeric or [])
    run_reproduce.run_command(
        study.value,
        table_path=table,
        file_options=options.parse_file_options(context),
        roles=roles,
        output_directory=out,
        seed=seed,
        seeds=seeds,
        max_iter=max_iter,
        n_jobs=jobs,
        rule_options=options.get_rule_options(context),
    )
