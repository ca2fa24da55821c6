"""The arguments and options of the commands, with their help texts."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option
from typer.models import OptionInfo

from potentia.errors import InputError

MethodName = StrEnum("MethodName", ["auto", "joint", "neutralized", "plain"])
StudyName = StrEnum("StudyName", ["joint", "neutralized"])
TaskName = StrEnum(
    "TaskName", ["auto", "classification", "regression", "count", "amount", "proportion", "ordinal", "survival"]
)
PopulationName = StrEnum("PopulationName", ["all", "treated", "overlap"])
MissingName = StrEnum("MissingName", ["impute", "indicator"])
TableFormat = StrEnum("TableFormat", ["docx", "tex", "md"])
ScaleName = StrEnum("ScaleName", ["response", "link"])

#: Keyword arguments of `read_table`.
type FileOptions = dict[str, Any]

#: The options that set the parameter of `read_table` with the same name.
FILE_PARAMETERS = ("sheet", "encoding", "separator", "decimal", "date_order", "last_year", "header")
#: The options that set the estimator's parameter with the same name.
ESTIMATOR_PARAMETERS = (
    "n_estimators",
    "hidden_layer_sizes",
    "activation",
    "n_knots",
    "max_iter",
    "batch_size",
    "learning_rate_init",
    "weight_decay",
    "validation_fraction",
)
#: For each method, the options that set its rule's parameter with the same name.
RULE_PARAMETERS = {
    "joint": ("steps", "r_max"),
    "neutralized": ("beta", "gamma_diachronic", "gamma_synchronic", "cycles", "per"),
}

# Titles of the help's sections.
COLUMNS_SECTION = "Columns"
_DESIGN_SECTION = "Sampling design"
_OUTCOME_SECTION = "Outcome"
_EFFECTS_SECTION = "Effects"
_TABLES_SECTION = "Labels and tables for a paper"
_FILE_SECTION = "File format (detected by default)"
_NETWORKS_SECTION = "Networks (the defaults depend on the method and the table)"
_JOINT_SECTION = "With --method joint"
_NEUTRALIZED_SECTION = "With --method neutralized"


def format_flag(parameter: str) -> str:
    """Return the command line flag of `parameter`, such as --max-iter for max_iter."""
    return "--" + parameter.replace("_", "-")


def make_option(metavar: str, help_text: str, section: str | None = None) -> OptionInfo:
    """Return an option that takes a value. `help_text` must state any default, which is not appended."""
    return Option(metavar=metavar, help=help_text, rich_help_panel=section, show_default=False)


def get_option_values(context: Context, *names: str) -> dict[str, Any]:
    """Return the values of the options in `names`, omitting those that are None."""
    return {name: context.params[name] for name in names if context.params.get(name) is not None}


def get_rule_options(context: Context) -> dict[str, Any]:
    """Return the rule parameters that the user set, of either method."""
    return get_option_values(context, *RULE_PARAMETERS["joint"], *RULE_PARAMETERS["neutralized"])


def parse_file_options(context: Context) -> FileOptions:
    """Return the keyword arguments of `read_table` that the user set."""
    missing_values: dict[str, list[str]] = {}
    for assignment in context.params.get("missing_values") or ():
        # A name such as "sex (1=male)" is likelier to contain an equals sign than a code is.
        name, _, value = assignment.rpartition("=")
        if not name.strip() or not value.strip():
            raise InputError(f"--missing-value takes COLUMN=VALUE, such as trust=99, not {assignment!r}.")
        missing_values.setdefault(name.strip(), []).append(value)
    return get_option_values(context, *FILE_PARAMETERS) | {"missing_values": missing_values}


Table = Annotated[
    Path, Argument(metavar="TABLE", help="CSV, TSV, gzip, Excel, OpenDocument, Parquet, SPSS, Stata or SAS.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.npz that `potentia fit` wrote.")]
OutputDirectory = Annotated[Path | None, make_option("DIR", "The output directory. By default a new one.")]
Seed = Annotated[int, make_option("N", "The random seed. The same seed gives the same result. By default 0.")]
Jobs = Annotated[int, make_option("N", "The number of cores. By default all. It does not affect the result.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Scheduler = Annotated[str | None, make_option("ADDRESS", "Train on the Dask cluster with this scheduler.")]
Method = Annotated[
    MethodName, make_option("NAME", "auto (the default); joint or neutralized, as in Kamimura's works; or plain.")
]

Task = Annotated[
    TaskName,
    make_option(
        "NAME",
        "classification, regression, count, amount, proportion or ordinal. By default inferred from the target.",
        _OUTCOME_SECTION,
    ),
]
Positive = Annotated[
    str | None, make_option("LEVEL", "The positive class of a binary target, or of --event.", _OUTCOME_SECTION)
]
Order = Annotated[
    str | None, make_option("A,B,C", "The target's classes from the lowest to the highest.", _OUTCOME_SECTION)
]
Exposure = Annotated[
    str | None, make_option("COLUMN", "The exposure, to which a count or an amount is proportional.", _OUTCOME_SECTION)
]
Event = Annotated[
    str | None,
    make_option("COLUMN", "The event indicator or status. The target is then the follow-up time.", _OUTCOME_SECTION),
]
Entry = Annotated[
    str | None,
    make_option("COLUMN", "With --event: the time at which each row came under observation.", _OUTCOME_SECTION),
]
Censored = Annotated[
    list[str] | None,
    make_option("VALUE", "A value of --event that means censored. By default 0. Repeatable.", _OUTCOME_SECTION),
]
Horizon = Annotated[
    float | None, make_option("TIME", "The time by which the risk of the event is reported.", _OUTCOME_SECTION)
]
NoCheckTargetCodes = Annotated[
    bool,
    Option(
        "--no-check-target-codes", help="Accept a target's 99 or -9 as a valid value.", rich_help_panel=_OUTCOME_SECTION
    ),
]

Weights = Annotated[str | None, make_option("COLUMN", "The sampling weights.", _DESIGN_SECTION)]
Groups = Annotated[
    str | None, make_option("COLUMN", "The cluster of each row, such as a person's ID.", _DESIGN_SECTION)
]
Strata = Annotated[
    str | None,
    make_option("COLUMN", "A survey's strata. --groups are then its primary sampling units.", _DESIGN_SECTION),
]
Frequency = Annotated[
    str | None, make_option("COLUMN", "The number of observations that each row represents.", _DESIGN_SECTION)
]
Time = Annotated[
    str | None,
    make_option("COLUMN", "The temporal order of the rows. By default the first date column.", _DESIGN_SECTION),
]
FixedEffect = Annotated[
    list[str] | None,
    make_option("COLUMN", "A panel's unit or period, or the matched set. Repeatable.", _DESIGN_SECTION),
]
Imputation = Annotated[
    str | None, make_option("COLUMN", "The number of each row's imputation, if they are stacked.", _DESIGN_SECTION)
]

Step = Annotated[
    list[str] | None,
    make_option(
        "COLUMN=SIZE", "The increment for which an effect is reported, such as age=10. Repeatable.", _EFFECTS_SECTION
    ),
]
Focus = Annotated[
    str | None, make_option("COLUMN", "Report the effect of this input first, and write focus.csv.", _EFFECTS_SECTION)
]
Among = Annotated[
    PopulationName | None,
    make_option("ROWS", "With --focus: all (ATE, the default), treated (ATT) or overlap (ATO).", _EFFECTS_SECTION),
]
By = Annotated[
    str | None, make_option("COLUMN", "With --focus: the effect in each subgroup of this input.", _EFFECTS_SECTION)
]

Label = Annotated[
    list[str] | None,
    make_option(
        "COLUMN=TEXT", "A column's label. By default its variable label in the file. Repeatable.", _TABLES_SECTION
    ),
]
Unit = Annotated[
    list[str] | None, make_option("COLUMN=UNIT", "A column's unit, such as age=years. Repeatable.", _TABLES_SECTION)
]
ValueLabel = Annotated[
    list[str] | None,
    make_option("COLUMN=VALUE=TEXT", "A value's label, such as arm=0=Placebo. Repeatable.", _TABLES_SECTION),
]
Row = Annotated[
    list[str] | None,
    make_option("COLUMN", "An input to show in the table, in order. By default all. Repeatable.", _TABLES_SECTION),
]
Tables = Annotated[
    list[TableFormat] | None,
    make_option("FORMAT", "Also write the tables as docx, tex or md. Repeatable.", _TABLES_SECTION),
]
Caption = Annotated[str | None, make_option("TEXT", "The table's caption.", _TABLES_SECTION)]

Drop = Annotated[list[str] | None, make_option("COLUMN", "Exclude a column. Repeatable.", COLUMNS_SECTION)]
Categorical = Annotated[
    list[str] | None, make_option("COLUMN", "Read a column as categorical. Repeatable.", COLUMNS_SECTION)
]
Numeric = Annotated[
    list[str] | None,
    make_option("COLUMN", "Read a column as numeric, with other text as missing. Repeatable.", COLUMNS_SECTION),
]
MissingValues = Annotated[
    list[str] | None,
    Option(
        "--missing-value",
        metavar="COLUMN=VALUE",
        help="A code for a missing value, such as trust=99. Repeatable.",
        rich_help_panel=COLUMNS_SECTION,
        show_default=False,
    ),
]
Missing = Annotated[
    MissingName, make_option("NAME", "For missing inputs: impute (the default) or indicator.", COLUMNS_SECTION)
]
Monotone = Annotated[
    list[str] | None,
    make_option("COLUMN=up|down", "Constrain the prediction to be monotone in a column. Repeatable.", COLUMNS_SECTION),
]
Reference = Annotated[
    list[str] | None,
    make_option("COLUMN=LEVEL", "The reference level. By default the most frequent. Repeatable.", COLUMNS_SECTION),
]

Sheet = Annotated[str | None, make_option("NAME", "A workbook's sheet, by name or by number from 1.", _FILE_SECTION)]
Encoding = Annotated[str | None, make_option("NAME", "The text encoding, such as utf-8 or cp1250.", _FILE_SECTION)]
Separator = Annotated[str | None, make_option("CHARACTER", "The field separator, such as ';' or tab.", _FILE_SECTION)]
Decimal = Annotated[str | None, make_option("MARK", "The decimal mark: '.' or ','.", _FILE_SECTION)]
DateOrder = Annotated[str | None, make_option("ORDER", "dmy or mdy.", _FILE_SECTION)]
LastYear = Annotated[int | None, make_option("YEAR", "The latest year that a two-digit year may mean.", _FILE_SECTION)]
Header = Annotated[int | None, make_option("LINE", "The line number of the header, from 1.", _FILE_SECTION)]

MemberCount = Annotated[int | None, make_option("N", "The number of ensemble members.", _NETWORKS_SECTION)]
HiddenLayerSizes = Annotated[
    str | None, make_option("N,N", "The width of each hidden layer, such as 32,32.", _NETWORKS_SECTION)
]
Activation = Annotated[str | None, make_option("NAME", "relu, tanh, logistic or identity.", _NETWORKS_SECTION)]
KnotCount = Annotated[
    int | None, make_option("N", "Knots per numeric input. 0 only standardizes it.", _NETWORKS_SECTION)
]
MaxIter = Annotated[int | None, make_option("N", "The maximum number of epochs.", _NETWORKS_SECTION)]
BatchSize = Annotated[int | None, make_option("N", "Rows per step of Adam.", _NETWORKS_SECTION)]
LearningRate = Annotated[float | None, make_option("RATE", "Adam's initial learning rate.", _NETWORKS_SECTION)]
WeightDecay = Annotated[float | None, make_option("RATE", "Decoupled weight decay.", _NETWORKS_SECTION)]
ValidationFraction = Annotated[
    float | None, make_option("FRACTION", "The fraction of rows that each member holds out.", _NETWORKS_SECTION)
]
NoEarlyStopping = Annotated[
    bool, Option("--no-early-stopping", help="Run exactly --max-iter epochs.", rich_help_panel=_NETWORKS_SECTION)
]

StepCount = Annotated[int | None, make_option("N", "The number of steps over which r increases.", _JOINT_SECTION)]
RMax = Annotated[float | None, make_option("R", "r at the last step.", _JOINT_SECTION)]
Beta = Annotated[float | None, make_option("BETA", "The exponent of time. 0 is plain reduction.", _NEUTRALIZED_SECTION)]
GammaDiachronic = Annotated[float | None, make_option("GAMMA", "The strength of the reduction.", _NEUTRALIZED_SECTION)]
GammaSynchronic = Annotated[float | None, make_option("GAMMA", "A factor on every weight.", _NEUTRALIZED_SECTION)]
CycleCount = Annotated[int | None, make_option("N", "The number of cycles of the schedule.", _NEUTRALIZED_SECTION)]
Per = Annotated[str | None, make_option("UNIT", "weight or input.", _NEUTRALIZED_SECTION)]
