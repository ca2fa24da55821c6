"""Read the target of new rows with a fitted model's encoding.

Unlike a training target, it may be constant or lack a class.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from potentia.data.column_data import to_column_data
from potentia.data.design import Design
from potentia.data.follow_up import read_new_follow_up
from potentia.data.labels import normalize_label
from potentia.data.response import (
    Response,
    TargetColumn,
    build_survival_response,
    convert_to_rates,
    reject_entry,
    require_proportions,
)
from potentia.data.row_selection import RowSelection
from potentia.data.target import Target
from potentia.data.target_codes import is_declared_missing
from potentia.data.types import VectorLike
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.diagnostics.records import Diagnostic
from potentia.errors import InputError
from potentia.families import Fractional, Survival


def read_new_response(
    target: Target,
    y: VectorLike,
    rows: RowSelection,
    design: Design,
    exposure: VectorLike | None = None,
    entry: VectorLike | None = None,
) -> Response:
    """Return the response of new rows for the fitted `target`."""
    family = target.family
    require_exposure_as_fitted(target, exposure)
    if isinstance(family, Survival):
        return _read_new_survival_response(target, family, y, rows, design, entry)
    reject_entry(entry)
    if family.has_classes:
        values: NDArray = _encode_classes(target, y, rows)
    else:
        values = rows.read_numbers(y, "y", f"The target {quote_text(target.name)}")
    if isinstance(family, Fractional):
        require_proportions(target.name, values, rows)
    response = Response(target, values, design, (TargetColumn(target, values),))
    if family.takes_exposure:
        return convert_to_rates(response, type(family), rows, exposure)
    return response


def require_exposure_as_fitted(target: Target, exposure: object) -> None:
    """Raise `InputError` unless `exposure` is passed if and only if the model was fitted with one."""
    if target.exposure and exposure is None:
        raise InputError(
            "`exposure` (--exposure) is required: the model was fitted with an exposure, "
            f"{quote_text(target.exposure)}. Cross-validation passes it to `score` only after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    if not target.exposure and exposure is not None:
        raise InputError("`exposure` (--exposure) does not apply: the model was fitted with no exposure. Omit it.")


def reject_declared_codes(
    values: NDArray, rows: RowSelection, name: str, fit_diagnostics: Sequence[Diagnostic]
) -> None:
    """Raise `InputError` if the numeric target `name` has a value that was declared missing for the fit."""
    rows.reject_rows(
        is_declared_missing(to_column_data(values), name, fit_diagnostics),
        f"The target {quote_text(name)} has a code that was declared missing for the fit (missing_values)",
        "Remove those rows.",
    )


def _read_new_survival_response(
    target: Target, family: Survival, y: VectorLike, rows: RowSelection, design: Design, entry: VectorLike | None
) -> Response:
    parsed = read_new_follow_up(target, y, rows, design, entry)
    if parsed.follow_up.exit.max() < family.horizon:
        raise InputError(
            f"The model's horizon, {family.horizon:g}, lies beyond the follow-up of these rows. Use rows with a longer "
            "follow-up, or refit with an earlier `horizon`."
        )
    return build_survival_response(target, parsed, design)


def _encode_classes(target: Target, y: VectorLike, rows: RowSelection) -> NDArray[np.int32]:
    """Return the family's class index for each row. A label matches exactly, or else after normalization."""
    subject = f"The target {quote_text(target.name)}"
    column_data = rows.read_column(y, "y")
    rows.reject_rows(column_data.is_missing(), f"{subject} is missing", "Remove those rows.")
    column_data = column_data.to_categorical()

    index_by_label = {label: index for index, label in enumerate(target.labels)}
    index_by_normalized_label = {normalize_label(label): index for label, index in index_by_label.items()}
    label_indices = [
        index_by_label.get(label, index_by_normalized_label.get(normalize_label(label), -1))
        for label in column_data.labels
    ]
    codes = column_data.map_labels(label_indices, -1)
    rows.reject_rows(
        codes < 0,
        f"{subject} has a class that the model does not know",
        f"Its classes are {format_list(target.labels)}. Correct those rows, or remove them (--missing-value).",
    )
    return target.class_order[codes].astype(np.int32)
