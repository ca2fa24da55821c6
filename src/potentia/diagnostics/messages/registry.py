"""The registry that maps each diagnostic kind to the function that formats its message.

Model files store a diagnostic's kind and the names of its facts. A formatter can be renamed, but its kind and its
keyword parameters cannot, and a kind that a release has stored must stay registered.
"""

from collections.abc import Callable

#: Receives a diagnostic's columns as positional arguments and its facts as keyword arguments.
type MessageFormatter = Callable[..., str]

FORMATTER_BY_KIND: dict[str, MessageFormatter] = {}


def register_message(kind: str) -> Callable[[MessageFormatter], MessageFormatter]:
    """Return a decorator that registers a function as the message formatter of `kind`."""

    def register_formatter(formatter: MessageFormatter) -> MessageFormatter:
        if kind in FORMATTER_BY_KIND:
            raise ValueError(f"The diagnostic kind {kind!r} is already registered.")
        FORMATTER_BY_KIND[kind] = formatter
        return formatter

    return register_formatter
