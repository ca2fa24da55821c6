"""Model files store each diagnostic's kind, so every kind that the source can emit must have a message."""

import ast
from pathlib import Path

import pytest

import potentia
from potentia.diagnostics.messages.registry import FORMATTER_BY_KIND, register_message

CONSTRUCTOR_NAMES = {"make_note", "make_warning", "Diagnostic"}
# No longer emitted, but present in the files of earlier releases.
RETIRED_KINDS = {"event_may_be_censoring"}


def iter_string_literals(expression):
    """Yield the value of a string literal, or the values in both branches of a conditional expression."""
    match expression:
        case ast.Constant(value=str(value)):
            yield value
        case ast.IfExp(body=if_true, orelse=if_false):
            yield from iter_string_literals(if_true)
            yield from iter_string_literals(if_false)


def iter_emitted_kinds(tree):
    """Yield each literal kind that is passed to a constructor of diagnostics."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in CONSTRUCTOR_NAMES:
            keyword_kinds = [keyword.value for keyword in node.keywords if keyword.arg == "kind"]
            for expression in node.args[:1] + keyword_kinds:
                yield from iter_string_literals(expression)


@pytest.fixture(scope="module")
def source_trees():
    """The syntax trees of all modules except the messages themselves."""
    paths = [path for path in Path(potentia.__file__).parent.rglob("*.py") if path.parent.name != "messages"]
    return [ast.parse(path.read_text(encoding="utf-8")) for path in paths]


def test_every_emitted_kind_is_registered(source_trees):
    emitted_kinds = {kind for tree in source_trees for kind in iter_emitted_kinds(tree)}
    assert len(emitted_kinds) > 60
    assert emitted_kinds - FORMATTER_BY_KIND.keys() == set()


def test_every_registered_kind_occurs_in_source(source_trees):
    """A misspelled kind that reaches its constructor through a variable leaves the registered spelling unused."""
    literals = {node.value for tree in source_trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert FORMATTER_BY_KIND.keys() - literals == RETIRED_KINDS


def test_register_message_rejects_duplicate_kind():
    with pytest.raises(ValueError, match="'set_aside' is already registered"):
        register_message("set_aside")(lambda: "")
