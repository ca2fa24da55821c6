"""The Jinja environment, with autoescaping, and the writing of pages."""

from functools import cache
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from potentia.diagnostics.phrases import format_count
from potentia.errors import InputError
from potentia.io.atomic_write import write_atomically
from potentia.reporting.formatting import NO_VALUE, escape_control_characters, format_number, format_p_value, join_names

_NON_HTML_SUFFIXES = (".csv", ".doc", ".docx", ".md", ".pdf", ".tex", ".xlsx")


def render_template(template: str, **context: object) -> str:
    """Render `template`, a path relative to the `potentia` package, with the variables `context`."""
    return _get_environment().get_template(template).render(context)


def write_page(path: str | PathLike[str], template: str, **context: object) -> None:
    """Render `template` with the variables `context`, and write it atomically to `path`."""
    suffix = Path(path).suffix
    if suffix.lower() in _NON_HTML_SUFFIXES:
        raise InputError(
            f"A report is HTML, but `path` has the suffix {suffix!r}: end {path} with .html instead. For a PDF, print "
            "the page from a browser. For a paper's tables, use export.write_effects."
        )
    page = render_template(template, **context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("potentia", ""),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_output,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_number": format_number,
        "format_p_value": format_p_value,
        "format_count": format_count,
        "join_names": join_names,
        "format_cell": _format_cell,
    }
    return environment


def _sanitize_output(value: object) -> object:
    """Escape the control characters in the value of a `{{ ... }}` expression, unless it is already markup."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_control_characters(value)
    return value


def _format_cell(value: object) -> object:
    """Format a missing value, a boolean or a number. Return any other value unchanged."""
    if pd.isna(value) is True:  # For a list, `isna` returns an array.
        return NO_VALUE
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return format_number(int(value), decimals=0)
    if isinstance(value, Real):
        return format_number(float(value))
    return value
