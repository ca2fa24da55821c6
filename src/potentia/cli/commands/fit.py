"""The options and help of `potentia fit`."""

from dataclasses import fields
from typing import Annotated

import typer

from potentia.cli import options
from potentia.cli.options import make_option


def fit_command(
    context: typer.Context,
    table: options.Table,
    target: Annotated[str, make_option("COLUMN", "The column to model.")],
    out: options.OutputDirectory = None,
    method: options.Method = options.MethodName.auto,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    task: options.Task = options.TaskName.auto,
    positive: options.Positive = None,
    order: options.Order = None,
    exposure: options.Exposure = None,
    event: options.Event = None,
    censored: options.Censored = None,
    entry: options.Entry = None,
    horizon: options.Horizon = None,
    no_check_target_codes: options.NoCheckTargetCodes = False,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    missing_values: options.MissingValues = None,
    missing: options.Missing = options.MissingName.impute,
    reference: options.Reference = None,
    monotone: options.Monotone = None,
    weights: options.Weights = None,
    groups: options.Groups = None,
    strata: options.Strata = None,
    frequency: options.Frequency = None,
    time: options.Time = None,
    fixed_effect: options.FixedEffect = None,
    imputation: options.Imputation = None,
    step: options.Step = None,
    focus: options.Focus = None,
    among: options.Among = None,
    by: options.By = None,
    tables: options.Tables = None,
    label: options.Label = None,
    unit: options.Unit = None,
    value_label: options.ValueLabel = None,
    row: options.Row = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    last_year: options.LastYear = None,
    header: options.Header = None,
    n_estimators: options.MemberCount = None,
    hidden_layer_sizes: options.HiddenLayerSizes = None,
    activation: options.Activation = None,
    n_knots: options.KnotCount = None,
    max_iter: options.MaxIter = None,
    no_early_stopping: options.NoEarlyStopping = False,
    batch_size: options.BatchSize = None,
    learning_rate_init: options.LearningRate = None,
    weight_decay: options.WeightDecay = None,
    validation_fraction: options.ValidationFraction = None,
    steps: options.StepCount = None,
    r_max: options.RMax = None,
    beta: options.Beta = None,
    gamma_diachronic: options.GammaDiachronic = None,
    gamma_synchronic: options.GammaSynchronic = None,
    cycles: options.CycleCount = None,
    per: options.Per = None,
) -> None:
    """Fit a model to a table, print the findings and write a report.

    The output directory receives report.html, model.npz, effects.csv and inputs.csv.

    \b
    Examples:
      potentia fit survey.csv --target voted
      potentia fit wave2.xlsx --sheet Adults --target income --drop name
      potentia fit panel.sav --target ill --groups person --weights weight
      potentia fit claims.csv --target claims --task count --exposure years
      potentia fit trial.csv --target days --event died --horizon 365
      potentia fit pairs.csv --target case --groups pair --fixed-effect pair
      potentia fit survey.csv --target voted --focus union --by sex
      potentia fit trial.dta --target pain --focus arm --tables docx
      potentia fit loans.csv --target paid --positive no --reference area=north
    """
    from potentia.cli import run_fit
    from potentia.cli.column_roles import ColumnRoles
    from potentia.cli.table_options import TableOptions
    from potentia.cli.task_selection import TaskOptions

    estimator_options = options.get_option_values(context, *options.ESTIMATOR_PARAMETERS)
    parameters = run_fit.build_estimator_parameters(method.value, estimator_options, options.get_rule_options(context))
    parameters |= {
        "early_stopping": not no_early_stopping,
        "random_state": seed,
        "n_jobs": jobs,
        "missing": missing.value,
        "check_target_codes": not no_check_target_codes,
    }
    role_options = [field.name for field in fields(ColumnRoles)]
    run_fit.run_command(
        table,
        file_options=options.parse_file_options(context),
        roles=ColumnRoles(**options.get_option_values(context, *role_options)),
        task_options=TaskOptions(
            task=task.value, positive=positive, order=order, horizon=horizon, censored=censored or None
        ),
        table_options=TableOptions.from_context(context),
        parameters=parameters,
        output_directory=out,
        scheduler_address=scheduler,
        as_json=json,
    )
