"""Parsers of the options that assign a value to a column, as COLUMN=VALUE."""

import re
from collections.abc import Sequence
from math import inf

from potentia.data.labels import clean_text
from potentia.data.numbers import parse_number
from potentia.diagnostics.phrases import quote_text, require_columns
from potentia.errors import InputError

_MONOTONE_SIGNS = {"up": 1, "down": -1}


def parse_references(assignments: Sequence[str], column_names: Sequence[str]) -> dict[str, str]:
    """Return the reference level of each column named in --reference."""
    return parse_assignments(assignments, column_names, "--reference", "COLUMN=LEVEL, such as region=north")


def parse_steps(assignments: Sequence[str], column_names: Sequence[str]) -> dict[str, float]:
    """Return the step size of each column named in --step."""
    syntax = "COLUMN=SIZE with a size above 0, such as age=10"
    steps = {}
    for name, size_text in parse_assignments(assignments, column_names, "--step", syntax).items():
        size = parse_number(size_text, ".")
        if not 0 < size < inf:
            raise InputError(f"--step takes {syntax}, not {quote_text(size_text)}.")
        steps[name] = size
    return steps


def parse_monotone_constraints(assignments: Sequence[str], column_names: Sequence[str]) -> dict[str, int]:
    """Return the `monotonic_cst` value, 1 or -1, of each column named in --monotone."""
    syntax = "COLUMN=up or COLUMN=down"
    constraints = {}
    for name, direction in parse_assignments(assignments, column_names, "--monotone", syntax).items():
        if direction not in _MONOTONE_SIGNS:
            raise InputError(f"--monotone takes {syntax}, not {quote_text(direction)}.")
        constraints[name] = _MONOTONE_SIGNS[direction]
    return constraints


def parse_value_labels(assignments: Sequence[str], column_names: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the label of each value named in --value-label, by column."""
    syntax = "COLUMN=VALUE=TEXT, such as arm=0=Placebo"
    labels: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        [(name, remainder)] = parse_assignments([assignment], column_names, "--value-label", syntax).items()
        # The first character cannot be the separator, and the = of a level such as >=65 belongs to it.
        parts = re.split("(?<=[^<>])=", remainder, maxsplit=1)
        if len(parts) < 2:
            raise InputError(f"--value-label takes {syntax}, not {quote_text(assignment)}.")
        value, text = parts
        labels.setdefault(name, {})[value] = text
    return labels


def parse_assignments(
    assignments: Sequence[str], column_names: Sequence[str], flag: str, syntax: str
) -> dict[str, str]:
    """Return the value assigned to each column. `flag` and `syntax` describe the option in error messages."""
    values = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise InputError(f"{flag} takes {syntax}, not {quote_text(assignment)}.")
        name, value = _split_assignment(assignment, column_names)
        require_columns([name], column_names, flag)
        values[name] = value
    return values


def _split_assignment(assignment: str, column_names: Sequence[str]) -> tuple[str, str]:
    """Split after the longest prefix that is a column name, or else at the first equals sign.

    Either side may contain an equals sign, as in age=>=65.
    """
    candidates = [
        (clean_text(assignment[:index]), clean_text(assignment[index + 1 :]))
        for index, character in enumerate(assignment)
        if character == "="
    ]
    for name, value in reversed(candidates):
        if name in column_names:
            return name, value
    return candidates[0]
