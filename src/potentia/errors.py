"""The exception and the warning category that potentia addresses to its users."""

from math import inf
from numbers import Integral, Real
from typing import cast


class InputError(ValueError):
    """Raised for a table, file or parameter that cannot be used.

    The message names the cause and the remedy. It is a subclass of `ValueError`. The command line prints the message
    and exits with status 2.

    See Also
    --------
    PotentiaWarning : The category for problems that do not prevent a result.

    Examples
    --------
    >>> import potentia
    >>> try:
    ...     potentia.load("absent.npz")
    ... except potentia.InputError as error:
    ...     print(error)
    There is no model file absent.npz. Check the path.
    """


class PotentiaWarning(UserWarning):
    """Warning category for a condition of the data or the training that could change a conclusion.

    It is a subclass of `UserWarning`, so the filters of the `warnings` module apply.

    See Also
    --------
    InputError : The exception for input that cannot be used.

    Examples
    --------
    Turn these warnings into exceptions within a block:

    >>> import warnings
    >>> import potentia
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", potentia.PotentiaWarning)
    """


def require_number(
    name: str, value: object, *, at_least: float = -inf, above: float = -inf, below: float = inf, integer: bool = False
) -> None:
    """Raise `InputError` unless `value`, of the parameter `name`, is a finite number within the bounds."""
    expected_type = Integral if integer else Real
    if isinstance(value, expected_type) and not isinstance(value, bool):
        number = cast(float, value)
        if at_least <= number < below and number > above:
            return
    bounds = {"at least": at_least, "above": above, "below": below}
    expected_range = " and ".join(f"{relation} {bound:,}" for relation, bound in bounds.items() if abs(bound) < inf)
    type_name = "whole number" if integer else "number"
    raise InputError(f"{name} must be a {type_name}, {expected_range}, not {value!r}.")
