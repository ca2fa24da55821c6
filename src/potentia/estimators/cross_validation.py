"""Reject the use of `cross_val_predict` that replaces an ordinal target's order with the alphabetical one."""

from sklearn.preprocessing import LabelEncoder

from potentia.data.callers import find_sklearn_caller
from potentia.diagnostics.phrases import format_list
from potentia.errors import InputError


def reject_encoded_text_labels() -> None:
    """Raise `InputError` if `cross_val_predict` is a caller and has encoded more than two text labels.

    For `method="predict_proba"` it numbers the sorted labels, and `fit` cannot tell those numbers from a user's own.
    """
    frame = find_sklearn_caller("cross_val_predict")
    if frame is None:
        return
    for value in frame.f_locals.values():
        if isinstance(value, LabelEncoder) and len(value.classes_) > 2 and isinstance(value.classes_[0], str):
            labels = format_list(value.classes_.tolist())
            raise InputError(
                f"cross_val_predict has numbered the classes of y alphabetically ({labels}), "
                'which loses the order that family="ordinal" needs. Pass the classes as numbers, such as y.cat.codes.'
            )
