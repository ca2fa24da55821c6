"""The result of a scan, which is the same for every workbook format."""

from dataclasses import dataclass, field

Position = tuple[int, int]  # row and column, from 0
CellRange = tuple[Position, Position]  # first and last cell


@dataclass
class SheetScan:
    """The extent of a sheet's values from A1, and the cells that calamine would misread."""

    row_count: int = 0
    column_count: int = 0
    cell_count: int = 0  # values stored in the file, where a repeated OpenDocument cell counts once
    uncalculated_cells: list[Position] = field(default_factory=list)  # formulas without a stored result
    merged_ranges: list[CellRange] = field(default_factory=list)  # OpenDocument only
    is_1904: bool = False  # whether dates count from 1904, which also allows negative times
    negative_values: dict[Position, float] = field(default_factory=dict)  # only if `is_1904`

    def add_cells(self, last_row: int, last_column: int, count: int = 1) -> None:
        """Record `count` stored values, whose maximum indices are `last_row` and `last_column`."""
        self.row_count = max(self.row_count, last_row + 1)
        self.column_count = max(self.column_count, last_column + 1)
        self.cell_count += count
