"""Migrations of older model files, one module per format.

A migration converts the plain data of one format to that of the next, and never uses the package's classes. A file
passes through each later migration in turn, so a new format adds a module and leaves the existing ones unchanged.
"""

from collections.abc import Callable
from typing import Any

from potentia.storage.migrations import format_1, format_2
from potentia.storage.schema import FORMAT_VERSION

#: By the version of the format that each migration reads.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: format_1.migrate_state,
    2: format_2.migrate_state,
}


def migrate_state(state: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the encoded fitted `state` of format `version`, converted to the current format."""
    for source_version in range(version, FORMAT_VERSION):
        state = MIGRATIONS[source_version](state)
    return state
