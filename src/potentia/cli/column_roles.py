"""Reads a table and splits its columns into the arguments of `fit`, by the roles that the options assign."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import pandas as pd

from potentia.cli.options import FileOptions, format_flag
from potentia.data.column_data import get_series_array, to_column_data
from potentia.data.file_metadata import get_file_metadata
from potentia.data.labels import clean_text
from potentia.data.row_checksums import attach_row_checksums
from potentia.diagnostics.phrases import UnknownColumnError, format_list, quote_text, require_columns
from potentia.diagnostics.records import Diagnostic, make_note
from potentia.errors import InputError, PotentiaWarning
from potentia.io.files import read_table

#: Maps each option that names a column of the design to its argument of `fit`.
DESIGN_ARGUMENTS = {
    "weights": "sample_weight",
    "groups": "groups",
    "strata": "strata",
    "frequency": "frequency",
    "exposure": "exposure",
    "entry": "entry",
    "imputation": "imputation",
}
_NON_INPUT_OPTIONS = ("target", "event", "drop", *DESIGN_ARGUMENTS)
# The columns of these options are read even if --drop names them too.
_REQUIRED_COLUMN_OPTIONS = ("target", "event", "time", "fixed_effect", *DESIGN_ARGUMENTS)
# Pairs of options that must not name the same column.
_CONFLICTING_OPTIONS = (
    *combinations(("target", "event", *DESIGN_ARGUMENTS), 2),
    ("target", "drop"),
    ("event", "drop"),
    ("categorical", "numeric"),
    *product(("focus", "by"), _NON_INPUT_OPTIONS),
    ("focus", "by"),
    *product(("fixed_effect",), ("target", "event", "drop", "numeric", "focus", "imputation")),
)


@dataclass(frozen=True)
class ColumnRoles:
    """The values of the options that name columns, and of --among. Each field has the name of its option."""

    target: str
    event: str | None = None
    weights: str | None = None
    groups: str | None = None
    strata: str | None = None
    frequency: str | None = None
    exposure: str | None = None
    time: str | None = None
    entry: str | None = None
    imputation: str | None = None
    fixed_effect: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    reference: Sequence[str] = ()
    monotone: Sequence[str] = ()
    step: Sequence[str] = ()
    focus: str | None = None
    among: str | None = None
    by: str | None = None

    def get_column_names(self, *options: str) -> list[str]:
        """Return the column names in `options`, normalized as `read_table` normalizes a header."""
        names = []
        for option in options:
            value = getattr(self, option)
            if isinstance(value, str):
                names.append(value)
            elif value is not None:
                names.extend(value)
        return [clean_text(name) for name in names]


@dataclass(frozen=True)
class TrainingData:
    """The rows of a table whose target is not missing, split by role."""

    X: pd.DataFrame
    y: pd.Series
    event: pd.Series | None
    design: dict[str, pd.Series]  # The keyword arguments of `fit`.
    diagnostics: list[Diagnostic]  # They count the dropped rows.


def read_training_data(
    path: Path, file_options: FileOptions, roles: ColumnRoles, *, is_numeric_target: bool = False
) -> TrainingData:
    """Read the table at `path`, drop the rows without a target, and split the columns by role.

    With `is_numeric_target`, a target that has value labels is read as its numeric codes.
    """
    _check_role_conflicts(roles)
    frame = _read_frame(path, file_options, roles)
    target = clean_text(roles.target)
    if is_numeric_target and _is_labeled_category(frame, target):
        frame = _read_frame(path, file_options, roles, extra_numeric=[target])
    if frame[target].dtype == "float64":  # SAS zeros must be 0 before the task is selected.
        frame[target] = to_column_data(get_series_array(frame[target])).values
    # A unit is often both the cluster and a fixed effect, which is a column of X.
    fixed_effect_names = roles.get_column_names("fixed_effect")
    non_input_names = [name for name in roles.get_column_names(*_NON_INPUT_OPTIONS) if name not in fixed_effect_names]
    input_names = [name for name in frame.columns if name not in non_input_names]

    diagnostics = []
    for name in roles.get_column_names("target", "event"):
        _reject_unparseable_target(frame, name)
        is_missing = frame[name].isna()
        if len(frame) and is_missing.all():
            raise InputError(f"The target {quote_text(name)} has no values. Choose another column.")
        if roles.imputation is not None:
            is_missing = _is_missing_in_all_imputations(is_missing, frame[clean_text(roles.imputation)])
        if is_missing.any():
            frame = drop_rows_without_target(frame, is_missing, name, input_names)
            diagnostics.append(make_note("rows_without_target", name, rows=int(is_missing.sum())))

    design = _get_design_arguments(frame, roles)
    X = frame.drop(columns=non_input_names, errors="ignore")
    _require_option_columns(roles, ("focus", "by"), list(frame.columns))
    if X.columns.empty:
        raise InputError(f"The table has no column besides {quote_text(target)} to use as an input. Add one.")
    event = None if roles.event is None else frame[clean_text(roles.event)]
    return TrainingData(X=X, y=frame[target], event=event, design=design, diagnostics=diagnostics)


def drop_rows_without_target(
    frame: pd.DataFrame, is_missing: pd.Series, target: str, input_names: Sequence[str]
) -> pd.DataFrame:
    """Return the rows where `is_missing` is false.

    Raise `InputError` if one of `input_names` has values only in the dropped rows.
    """
    remaining = frame[~is_missing]
    emptied_names = [name for name in input_names if remaining[name].isna().all() and frame[name].notna().any()]
    if emptied_names:
        raise InputError(
            f"The values of {format_list(emptied_names)} are all in rows where the target {quote_text(target)} is "
            "missing, and those rows are dropped. If the table has a row for each visit or form, merge them into one "
            "row for each subject. Otherwise, fit without each such column (--drop)."
        )
    attach_row_checksums(remaining)  # The remaining index labels are still the file's row numbers.
    return remaining


def _is_missing_in_all_imputations(is_missing: pd.Series, imputation: pd.Series) -> pd.Series:
    """Return `is_missing` without the rows whose target was imputed, as it is missing in the incomplete original."""
    positions = imputation.groupby(imputation, dropna=False).cumcount()
    return is_missing.groupby(positions).transform("all")


def _check_role_conflicts(roles: ColumnRoles) -> None:
    if roles.focus is None and (roles.among or roles.by):
        raise InputError("--among and --by require --focus, which names the input whose effect is estimated.")
    for first_option, second_option in _CONFLICTING_OPTIONS:
        second_names = roles.get_column_names(second_option)
        for name in roles.get_column_names(first_option):
            if name in second_names:
                raise InputError(
                    f"{quote_text(name)} is named in both {format_flag(first_option)} and "
                    f"{format_flag(second_option)}. Remove it from one."
                )


@contextmanager
def _ignore_file_weight_warning() -> Iterator[None]:
    """Ignore `read_table`'s advice to Python users. `fit` rejects a weight variable that has no role."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The file declares .* weight variable, and read_table", PotentiaWarning)
        yield


@_ignore_file_weight_warning()
def _read_frame(
    path: Path, file_options: FileOptions, roles: ColumnRoles, extra_numeric: Sequence[str] = ()
) -> pd.DataFrame:
    """Read the table with the column types that `roles` imply. An unknown column's error names its option."""
    required_names = roles.get_column_names(*_REQUIRED_COLUMN_OPTIONS)
    try:
        frame = read_table(
            path,
            # Groups and strata are identifiers, in which 007 differs from 7, so they are read as categories.
            categorical=roles.get_column_names("groups", "strata", "categorical", "fixed_effect"),
            numeric=[*roles.get_column_names("numeric"), *extra_numeric],
            drop=[name for name in roles.get_column_names("drop") if name not in required_names],
            **file_options,
        )
    except UnknownColumnError as error:
        _require_option_columns(roles, ("groups", "strata", "fixed_effect"), error.names)
        for option in ("drop", "categorical", "numeric"):
            _reject_comma_separated_names(roles.get_column_names(option), error.names, format_flag(option))
        raise
    _require_option_columns(roles, _REQUIRED_COLUMN_OPTIONS, list(frame.columns))
    return frame


def _require_option_columns(roles: ColumnRoles, options: Sequence[str], column_names: Sequence[str]) -> None:
    for option in options:
        require_columns(roles.get_column_names(option), column_names, format_flag(option))


def _reject_comma_separated_names(values: Sequence[str], column_names: Sequence[str], flag: str) -> None:
    for value in values:
        if value not in column_names and all(clean_text(part) in column_names for part in value.split(",")):
            raise InputError(
                f"{flag} takes one column, but {quote_text(value)} names several. Repeat {flag} for each column."
            )


def _is_labeled_category(frame: pd.DataFrame, name: str) -> bool:
    """Return whether the column was read as the value labels of its codes, as SPSS and Stata files store them."""
    codes = get_file_metadata(frame).get_column(name).codes
    return frame[name].dtype == "category" and any(label for _, label in codes)


def _reject_unparseable_target(frame: pd.DataFrame, name: str) -> None:
    """Raise `InputError` for unparseable cells: dropping rows for the value of their target would bias every effect."""
    for diagnostic in get_file_metadata(frame).get_column(name).diagnostics:
        if diagnostic.kind == "stray_cells" and diagnostic.severity == "warning":
            raise InputError(
                f"The target {quote_text(name)} has a cell that is not a valid {diagnostic.facts['form']} in "
                f"{diagnostic.facts['first']}. Correct such cells or, to drop their rows, name the target in --numeric."
            )


def _get_design_arguments(frame: pd.DataFrame, roles: ColumnRoles) -> dict[str, pd.Series]:
    arguments = {}
    for option, argument in (DESIGN_ARGUMENTS | {"time": "time"}).items():
        for name in roles.get_column_names(option):
            arguments[argument] = frame[name]
    return arguments
