"""Reject pandas indexes that contradict the pairing of the arguments' rows by position."""

from itertools import combinations

import pandas as pd

from potentia.data.callers import find_sklearn_caller
from potentia.errors import InputError


def require_aligned_indexes(**arguments: object) -> None:
    """Raise `InputError` if two of the pandas `arguments` have the same index labels in a different order.

    Indexes with different labels are accepted: many transformers reset the index, which makes it uninformative.
    """
    indexes = {name: value.index for name, value in arguments.items() if isinstance(value, pd.Series | pd.DataFrame)}
    for first, second in combinations(indexes, 2):
        if not _is_permutation(indexes[first], indexes[second]):
            continue
        if find_sklearn_caller("_permutation_test_score"):  # It shuffles y on purpose.
            return
        raise InputError(
            f"The index of {second} has the same labels as the index of {first} in a different order, and rows are "
            f"paired by position. To pair them by label, pass {second}.loc[{first}.index]. If the positions already "
            f"match, as after reset_index on only one of them, pass {second}.to_numpy()."
        )


def _is_permutation(first: pd.Index, second: pd.Index) -> bool:
    if len(first) != len(second) or first.equals(second):
        return False
    first = first.to_flat_index()
    second = second.to_flat_index()
    if not (first.isin(second).all() and second.isin(first).all()):
        return False
    # `equals` is also false for the same labels in two data types, such as int64 and Int64.
    return not first.astype(object).equals(second.astype(object))
