"""Type aliases for the tables, vectors and column keys that users pass as arguments.

A `type` statement is evaluated lazily, so this module imports no other library at run time.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoDataFrame, IntoSeries
    from numpy.typing import ArrayLike

#: A two-dimensional table: a pandas, polars or Arrow frame, an array, or a list of rows.
type TableLike = pd.DataFrame | IntoDataFrame | ArrayLike | Sequence[Sequence[object]]

#: One value per row: a pandas, polars or Arrow series, an array, a list, or a table with one column.
type VectorLike = pd.Series | pd.Index | pd.api.extensions.ExtensionArray | IntoSeries | Sequence[object] | TableLike

#: The name of a column, or its zero-based position.
type ColumnKey = str | int
