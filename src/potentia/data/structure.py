"""The structure that a fit finds in a table, in addition to what its arguments declare."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from potentia.data.column_data import ColumnData, to_column_data
from potentia.data.fixed_effects import find_group_columns, is_nested
from potentia.data.repeated_identifiers import encode_identifier, find_repeated_identifier
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import TableView
from potentia.data.types import VectorLike

#: The origin of `Design.groups`: the argument, identical inputs, a repeated identifier, or blocks of time.
type GroupOrigin = Literal["groups", "duplicates", "identifier", "time"]


@dataclass(frozen=True)
class Structure:
    """The decisions of a fit. `analyze` applies them again, so that it does not depend on the detection's version."""

    #: The names of the fixed effects, declared or detected.
    fixed_effects: tuple[str, ...] = ()
    #: The name of an input that labels the groups, and defines them if `groups` was not passed. Unless it is a fixed
    #: effect, it is excluded.
    identifier: str | None = None
    #: The number of blocks of time that are the groups.
    time_block_count: int | None = None
    has_unit_root: bool = False
    #: Whether rows with equal inputs and an equal continuous target are duplicates, even if chance explains them.
    groups_chance_ties: bool = False


def detect_structure(
    rows: RowSelection,
    target: ColumnData | None,
    groups: VectorLike | None,
    fixed_effects: Sequence[str],
    ordinary_names: Collection[str],
    *,
    has_entry: bool,
) -> Structure:
    """Return the declared `fixed_effects`, and the role of any input that labels groups of `rows`.

    `target` has the selected rows of `y`, and is None for survival. The user has declared the types of
    `ordinary_names`, so none of them is taken for an identifier.
    """
    if groups is None:
        identifier = find_repeated_identifier(rows, target, ordinary_names)
        if identifier is None:
            return Structure(tuple(fixed_effects))
        if identifier.is_fixed_effect:
            fixed_effects = [*fixed_effects, identifier.name]
        return Structure(tuple(fixed_effects), identifier.name)

    group_data = rows.read_column(groups, "groups")
    group_labels = encode_identifier(group_data)
    names = find_group_columns(rows, group_data, group_labels)
    # A subject's intercept would absorb its only event, or a target that is the same in all its rows.
    absorbs_target = has_entry or (target is not None and is_nested(target.values, group_labels))
    if names and absorbs_target:
        return Structure(tuple(fixed_effects), names[0])
    return Structure((*fixed_effects, *names))


def read_identifier(table: TableView, name: str | None) -> NDArray | None:
    """Return the `groups` that the column `name` defines, or None if the table has no such column."""
    if name not in table.names:
        return None
    return encode_identifier(to_column_data(table.columns[table.names.index(name)]))
