"""Make blocks of time the groups of a sample whose rows are serially correlated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from potentia.data.serial_correlation import (
    SerialCorrelation,
    assign_time_blocks,
    detect_serial_correlation,
    find_time_input,
)
from potentia.data.structure import Structure
from potentia.diagnostics.records import Diagnostic, make_note, make_warning

if TYPE_CHECKING:
    from potentia.data.sample import Sample


def group_by_time(sample: Sample, structure: Structure | None) -> Sample:
    """Return `sample` with blocks of time as its groups, if `structure` has them or they are detected."""
    columns = sample.schema.columns
    time = sample.time
    time_names = []
    if time is None:
        index = find_time_input(columns, sample.columns)
        if index is None:
            return sample
        time = sample.columns[index]
        time_names = [columns[index].name]

    dependence = None
    if structure is None:
        y = sample.y
        if sample.target.family.index_count > 1:  # The codes of unordered classes are no quantity.
            y = y == np.bincount(y).argmax()
        dependence = detect_serial_correlation(columns, sample.columns, y, time)
    elif structure.time_block_count is not None:
        dependence = SerialCorrelation(structure.time_block_count, structure.has_unit_root)
    if dependence is None:
        return sample

    diagnostics = [diagnostic for diagnostic in sample.diagnostics if not _is_explained_by_time(diagnostic, time_names)]
    diagnostics.append(make_note("serial_correlation", *time_names, blocks=dependence.block_count))
    if dependence.has_unit_root:
        diagnostics.append(make_warning("unit_root", *time_names))
    return replace(
        sample,
        design=replace(sample.design, groups=assign_time_blocks(time, dependence.block_count)),
        grouped_by="time",
        group_column="".join(time_names),
        has_unit_root=dependence.has_unit_root,
        diagnostics=tuple(diagnostics),
    )


def _is_explained_by_time(diagnostic: Diagnostic, time_names: Sequence[str]) -> bool:
    """Return whether blocks of time supersede `diagnostic`. A smooth series follows from its date without leakage."""
    is_time_leakage = diagnostic.kind == "giveaways" and diagnostic.columns == tuple(time_names)
    return is_time_leakage or diagnostic.kind == "duplicate_rows"
