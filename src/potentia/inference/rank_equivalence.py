"""Numeric inputs that put the rows in the same order, as a value and its logarithm do. Each determines the other."""

from collections.abc import Sequence

import numpy as np

from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms

_MAX_ROWS = 2000
# Inputs with fewer distinct values could agree in their order by chance, and the basis finds their dependence anyway.
_MIN_DISTINCT_VALUES = 10


def find_rank_equivalents(sample: InferenceSample, inputs: Sequence[InputTerms]) -> dict[int, int]:
    """Return, for each input that has an equivalent, the column of the first in its class."""
    rows = sample.row_indices[sample.draw_positions(_MAX_ROWS)]
    columns_by_order: dict[bytes, list[int]] = {}
    for terms in inputs:
        if terms.has_slope:
            distinct, ranks = np.unique(sample.source.columns[terms.index][rows], return_inverse=True)
            if len(distinct) >= _MIN_DISTINCT_VALUES:
                ascending = ranks.astype(np.int16)
                key = min(ascending.tobytes(), (ascending.max() - ascending).tobytes())
                columns_by_order.setdefault(key, []).append(terms.index)
    return {column: columns[0] for columns in columns_by_order.values() if len(columns) > 1 for column in columns}
