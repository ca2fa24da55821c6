"""Convert the arguments of `fit` and `validate` to a validated, typed `Sample`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from potentia import limits
from potentia.data import quality_checks
from potentia.data.alignment import require_aligned_indexes
from potentia.data.design import Design
from potentia.data.duplicates import find_duplicate_groups
from potentia.data.file_metadata import get_file_diagnostics, get_file_metadata
from potentia.data.imputations import add_imputations, read_imputation_stack
from potentia.data.inputs import Inputs, list_typed_names, read_columns, resolve_column_names
from potentia.data.new_response import read_new_response, reject_declared_codes
from potentia.data.response import Response, read_response
from potentia.data.row_selection import RowSelection
from potentia.data.sampling import detect_frequency_weights, read_design, regroup_split_blocks, reject_dominant_weights
from potentia.data.schema import Column, Schema
from potentia.data.structure import GroupOrigin, Structure, detect_structure, read_identifier
from potentia.data.table_view import TableView, to_table_view
from potentia.data.target import Target
from potentia.data.target_codes import describe_declared_codes, reject_target_codes
from potentia.data.time_blocks import group_by_time
from potentia.data.types import ColumnKey, TableLike, VectorLike
from potentia.data.undeclared_designs import reject_entry_input, reject_imputation_input
from potentia.diagnostics.phrases import format_count, quote_text
from potentia.diagnostics.records import Diagnostic, make_note, make_warning
from potentia.errors import InputError
from potentia.families.follow_up import FollowUp


@dataclass(frozen=True)
class Sample:
    """The user's rows during a fit or a validation. A fitted model never stores one."""

    schema: Schema
    target: Target
    #: One array per column of `schema`: floats with NaN for missing values, or indices into the column's levels.
    columns: tuple[NDArray, ...]
    #: A numeric target is float64, in the user's units. Classes are int32: 1 for the positive class of a binary target,
    #: and otherwise an index into `target.labels`. For survival, see `families.survival_target`.
    y: NDArray
    design: Design
    #: The index of each row in the user's table. None if the rows are the same.
    source_rows: NDArray | None
    #: The origin of `design.groups`.
    grouped_by: GroupOrigin | None
    #: Diagnostics about the data and about how the rows were processed.
    diagnostics: tuple[Diagnostic, ...]
    #: The `time` argument, which orders the rows: numbers, or days since 1970.
    time: NDArray | None = None
    #: If there is an exposure, `y` is divided by it and the design's weights are multiplied by it.
    exposure: NDArray | None = None
    #: The target's columns before the family derived `y` from them.
    raw_targets: tuple[NDArray, ...] = ()
    #: By column index, each row's original level, for the columns whose rare levels were pooled or excluded.
    unpooled_codes: dict[int, NDArray] = field(default_factory=dict)
    #: The indices of the columns that are fixed effects. Each is a category, or is excluded and has `unpooled_codes`.
    fixed_effects: tuple[int, ...] = ()
    #: Whether the inference imputes missing inputs. Otherwise it adjusts for an indicator of them.
    imputes_missing: bool = False
    #: The user's imputations after the first, which this sample holds. They differ only in `columns` and the target.
    other_imputations: tuple[Sample, ...] = ()
    #: Whether the residuals are so close to a unit root in time that no test is valid.
    has_unit_root: bool = False
    #: For survival, each row's exact times and status.
    follow_up: FollowUp | None = None
    #: The identifier or the date input from which the groups were derived, or "".
    group_column: str = ""

    def count_levels(self, column: int) -> int:
        """Return the number of original levels of the categorical or absorbed column at index `column`."""
        return int(self.unpooled_codes.get(column, self.columns[column]).max()) + 1

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "warning")

    @property
    def event_count(self) -> int | None:
        """The number of observed events, or None if the family has no events."""
        exposure = 1 if self.exposure is None else self.exposure
        return self.target.family.count_events(self.y, self.design.row_frequencies * exposure)

    @property
    def is_weighted(self) -> bool:
        """Whether the observations have unequal weights, not counting their exposure."""
        exposure = 1 if self.exposure is None else self.exposure
        observation_weights = self.design.row_weights / self.design.row_frequencies / exposure
        return bool(np.ptp(observation_weights) > 1e-9 * observation_weights.max())


def prepare_sample(
    X: TableLike,
    y: VectorLike | None,
    *,
    classify: bool,
    family: str = "auto",
    horizon: float | None = None,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    strata: VectorLike | None = None,
    frequency: VectorLike | None = None,
    exposure: VectorLike | None = None,
    time: VectorLike | None = None,
    entry: VectorLike | None = None,
    imputation: VectorLike | None = None,
    categorical: ColumnKey | Iterable[ColumnKey] | None = None,
    fixed_effects: ColumnKey | Iterable[ColumnKey] | None = None,
    imputes_missing: bool = False,
    reference: Mapping[ColumnKey, object] | None = None,
    positive: object = None,
    censored: object = None,
    check_target_codes: bool = True,
    structure: Structure | None = None,
) -> Sample:
    """Validate the training data, infer the column types, and run the data quality checks.

    `structure` is that of a fitted model whose rows these are. By default it is detected.

    A survival sample is incomplete until `training.survival_baseline.fit_survival_models` has been applied to it.
    """
    design_arguments = {"sample_weight": sample_weight, "groups": groups, "strata": strata, "frequency": frequency}
    row_arguments = design_arguments | {"exposure": exposure, "time": time, "entry": entry}
    require_aligned_indexes(X=X, y=y, imputation=imputation, **row_arguments)
    table = _read_nonempty_table(X)
    metadata = get_file_metadata(X)
    single_target = None if family == "survival" else y
    stack = None
    eligible_rows = None
    if imputation is not None:
        stack = read_imputation_stack(table, imputation, single_target, row_arguments)
        eligible_rows = stack.row_indices[0]

    is_new_fit = structure is None
    if structure is None:
        fixed_effect_names = resolve_column_names(fixed_effects, table, "fixed_effects")
        typed_names = list_typed_names(table, categorical, reference, metadata) - set(fixed_effect_names)
        rows = RowSelection(table, eligible_rows)
        target = None if single_target is None else rows.read_column(single_target, "y")
        if stack is None:
            reject_imputation_input(table, target, typed_names)
        structure = detect_structure(rows, target, groups, fixed_effect_names, typed_names, has_entry=entry is not None)
    if groups is None:
        design_arguments["groups"] = read_identifier(table, structure.identifier)
    source_rows, design, design_diagnostics = read_design(table, **design_arguments, eligible_rows=eligible_rows)
    rows = RowSelection(table, source_rows)
    _reject_weight_input(metadata.weight_column, table.names)

    response = read_response(
        y,
        rows,
        design,
        classify=classify,
        family=family,
        exposure=exposure,
        entry=entry,
        positive=positive,
        censored=censored,
        horizon=horizon,
    )
    design = response.design
    target_metadata = get_file_metadata(y)
    if check_target_codes:
        reject_target_codes(response, target_metadata.get_column(response.target.name))
    _require_min_rows(design.row_count, table.row_count if eligible_rows is None else len(eligible_rows))
    reject_dominant_weights(design, rows)
    row_times = None if time is None else rows.read_numbers(time, "time", "The time", allow_dates=True)
    if is_new_fit and family == "survival" and entry is None:
        reject_entry_input(rows, response.raw_targets[0], response.target.name)
    inputs = read_columns(rows, design.frequencies, categorical, reference, metadata, structure)

    raw_target = response.raw_targets[0]
    diagnostics = [
        *get_file_diagnostics(X, y, response.target.name),
        *response.diagnostics,
        *design_diagnostics,
        *_detect_unused_weight_column(metadata.weight_column, sample_weight, frequency),
        *inputs.warnings,
        *describe_declared_codes(response.target, target_metadata, is_checked=check_target_codes),
        *detect_frequency_weights(table, sample_weight, inputs.arrays, raw_target),
    ]

    grouped_by: GroupOrigin | None = None
    if groups is not None:
        grouped_by = "groups"
    elif design.groups is not None:
        grouped_by = "identifier"
        diagnostics.append(_describe_identifier(structure, design))
    elif frequency is not None:
        design = regroup_split_blocks(design, source_rows, inputs.arrays)
    elif strata is None:
        duplicate_groups = find_duplicate_groups(
            inputs.columns, inputs.arrays, raw_target, groups_chance_ties=structure.groups_chance_ties
        )
        design = replace(design, groups=duplicate_groups)
        if design.groups is not None:
            grouped_by = "duplicates"
            diagnostics.append(make_note("duplicate_rows", rows=design.row_count - design.cluster_count))
    diagnostics += _run_quality_checks(inputs, response, rows, design)

    sample = Sample(
        schema=Schema(inputs.columns, table.has_names),
        target=response.target,
        columns=inputs.arrays,
        y=response.y,
        design=design,
        source_rows=source_rows,
        grouped_by=grouped_by,
        diagnostics=tuple(diagnostics),
        time=row_times,
        exposure=response.exposure,
        raw_targets=response.raw_targets,
        unpooled_codes=inputs.unpooled_codes,
        fixed_effects=_find_fixed_effect_indices(inputs, structure.fixed_effects),
        imputes_missing=imputes_missing,
        group_column=structure.identifier or "",
        follow_up=response.follow_up,
    )
    if grouped_by in (None, "duplicates") and frequency is None and strata is None and family != "survival":
        sample = group_by_time(sample, None if is_new_fit else structure)
    if stack is None:
        return sample
    return add_imputations(sample, stack, inputs, X, y, exposure)


def prepare_validation_sample(
    schema: Schema,
    target: Target,
    X: TableLike,
    y: VectorLike,
    *,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    strata: VectorLike | None = None,
    frequency: VectorLike | None = None,
    exposure: VectorLike | None = None,
    entry: VectorLike | None = None,
    fit_diagnostics: Sequence[Diagnostic] = (),
) -> Sample:
    """Read new rows with the `schema`, the `target` and the diagnostics of a fitted model.

    A survival sample is incomplete until `training.survival_baseline.fit_survival_models` has been applied to it.
    """
    design_arguments = {"sample_weight": sample_weight, "groups": groups, "strata": strata, "frequency": frequency}
    require_aligned_indexes(X=X, y=y, exposure=exposure, entry=entry, **design_arguments)
    table = _read_nonempty_table(X)
    if groups is None:
        groups = _read_fitted_identifier(table, fit_diagnostics)
    source_rows, design, design_diagnostics = read_design(table, sample_weight, groups, strata, frequency)
    design_diagnostics += _detect_unused_weight_column(get_file_metadata(X).weight_column, sample_weight, frequency)
    rows = RowSelection(table, source_rows)

    response = read_new_response(target, y, rows, design, exposure, entry)
    # In a class target, a missing-value code is an unknown class, which `read_new_response` has rejected.
    if not target.labels:
        reject_declared_codes(response.raw_targets[0], rows, target.name, fit_diagnostics)
        if all(diagnostic.kind != "target_codes_unchecked" for diagnostic in fit_diagnostics):
            reject_target_codes(response, get_file_metadata(y).get_column(target.name))

    arrays, column_diagnostics = schema.read_columns_with_diagnostics(X)
    return Sample(
        schema=schema,
        target=response.target,
        columns=tuple(rows.take(array) for array in arrays),
        y=response.y,
        design=response.design,
        source_rows=source_rows,
        grouped_by=None if groups is None else "groups",
        diagnostics=(*column_diagnostics, *design_diagnostics),
        exposure=response.exposure,
        raw_targets=response.raw_targets,
        follow_up=response.follow_up,
    )


def _find_fixed_effect_indices(inputs: Inputs, names: Sequence[str]) -> tuple[int, ...]:
    """Return the indices of the columns in `names`, without those that have only one level."""
    return tuple(
        index
        for index, column in enumerate(inputs.columns)
        if column.name in names and (column.is_used or index in inputs.unpooled_codes)
    )


def _describe_identifier(structure: Structure, design: Design) -> Diagnostic:
    assert structure.identifier is not None
    is_fixed_effect = int(structure.identifier in structure.fixed_effects)
    return make_warning(
        "repeated_identifier", structure.identifier, groups=design.cluster_count, is_fixed_effect=is_fixed_effect
    )


def _read_fitted_identifier(table: TableView, fit_diagnostics: Sequence[Diagnostic]) -> NDArray | None:
    """Return the groups of new rows, if `table` has several values of the identifier that the fit detected."""
    for diagnostic in fit_diagnostics:
        if diagnostic.kind == "repeated_identifier":
            groups = read_identifier(table, diagnostic.columns[0])
            if groups is not None and groups.any():
                return groups
    return None


def _read_nonempty_table(X: TableLike) -> TableView:
    table = to_table_view(X)
    if table.row_count == 0:
        raise InputError(f"The table has no rows (0 samples). At least {limits.MIN_ROWS} are needed.")
    return table


def _require_min_rows(row_count: int, table_row_count: int) -> None:
    """Raise `InputError` if the `row_count` rows with a positive weight are too few to fit."""
    if row_count >= limits.MIN_ROWS:
        return
    message = f"Too few rows: {format_count(row_count, 'sample')} to fit, and at least {limits.MIN_ROWS} are needed."
    if row_count < table_row_count:
        message += " The weights of the other rows are 0 or negligible."
    raise InputError(message)


def _reject_weight_input(weight_column: str, input_names: Sequence[str]) -> None:
    if weight_column and weight_column in input_names:
        raise InputError(
            f"The file declares {quote_text(weight_column)} as its weight variable, so it cannot be an input. Name it "
            "in --weights, in --frequency if it counts cases, or in --drop. In Python, remove it from X and pass it as "
            "sample_weight or frequency."
        )


def _detect_unused_weight_column(
    weight_column: str, sample_weight: VectorLike | None, frequency: VectorLike | None
) -> list[Diagnostic]:
    """Return a warning if the file declares a weight variable, but no weights were passed."""
    if weight_column and sample_weight is None and frequency is None:
        return [make_warning("file_weight_unused", weight_column)]
    return []


def _run_quality_checks(inputs: Inputs, response: Response, rows: RowSelection, design: Design) -> list[Diagnostic]:
    """Return the diagnostics for outliers, singleton classes and target leakage."""
    diagnostics = list(quality_checks.detect_outliers(inputs.columns, inputs.arrays, rows.describe_row))
    diagnostics += quality_checks.detect_singleton_classes(response.target, response.y)
    groups = rows.source_rows if design.groups is None else design.groups
    for target, values in response.raw_columns:
        if not target.family.has_classes:
            column = Column(target.name, "numeric", low=values.min(), high=values.max())
            diagnostics += quality_checks.detect_outliers([column], [values], rows.describe_row)
        diagnostics += quality_checks.detect_target_leakage(inputs.columns, inputs.arrays, target, values, groups)
    return diagnostics
