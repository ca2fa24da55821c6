"""Terminal output: results on standard output, messages on standard error, and no traceback for a user's error."""

import codecs
import errno
import io
import os
import re
import stat
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn, TextIO, cast

from potentia.cli import options
from potentia.errors import InputError, PotentiaWarning

_EXIT_OUT_OF_RESOURCES = 1
_EXIT_INVALID_INPUT = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it.
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE.

# The library's messages name its parameters and classes. These are replaced with the flags that the user types.
_FLAGS_BY_PARAMETER = {
    **{name: options.format_flag(name) for name in options.ESTIMATOR_PARAMETERS},
    "r_max": "--r-max",
    "gamma_diachronic": "--gamma-diachronic",
    "gamma_synchronic": "--gamma-synchronic",
    "n_jobs": "--jobs",
    "monotonic_cst": "--monotone",
    "random_state": "--seed",
    "PotentialityClassifier": "--task classification",
    "PotentialityRegressor": "--task regression",
}
_QUOTED_TEXT = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
# Group 1 is a parameter's name, unless it is in quotes or in a path, where it is the user's text.
_PARAMETER_PATTERN = re.compile(rf"{_QUOTED_TEXT}|(?<![\w/-])({'|'.join(_FLAGS_BY_PARAMETER)})(?![\w/]|\.\w)")
# Tabs and line endings are not escaped. A carriage return by itself is, as it would overwrite the line.
_TEXT_BETWEEN_SEPARATORS = re.compile(r"[^\t\r\n]+|\r(?!\n)")

_ENCODING_ERROR_HANDLER = "potentia"
_ASCII_REPLACEMENTS = {
    "−": "-",
    "–": "-",
    "—": "-",
    "─": "-",
    "…": "~",
    "×": "x",
    "≤": "<=",
    "≥": ">=",
    "∞": "inf",
    "²": "2",
}


def register_encoding_error_handler() -> None:
    """Make the standard streams replace a character that they cannot encode with ASCII or an escape sequence."""
    codecs.register_error(_ENCODING_ERROR_HANDLER, _replace_unencodable_text)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ENCODING_ERROR_HANDLER)


def _replace_unencodable_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    characters = error.object[error.start : error.end]
    replacements = [_ASCII_REPLACEMENTS.get(character) or ascii(character)[1:-1] for character in characters]
    return "".join(replacements), error.end


@contextmanager
def open_stdout(*, is_data: bool = False) -> Iterator[TextIO]:
    """Yield standard output. With `is_data`, a file or a pipe receives UTF-8, whatever the locale.

    Control characters are escaped, also in a pipe, which may end at a terminal. Only a regular file gets them intact.
    """
    if is_data and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=_ENCODING_ERROR_HANDLER, newline="", write_through=False)
    try:
        yield sys.stdout if _is_regular_file(sys.stdout) else cast(TextIO, _EscapingStdout())
        sys.stdout.flush()
    except OSError as error:
        # Python would flush the unwritten buffer again at exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise


class _EscapingStdout(io.TextIOBase):
    """A stream that writes to standard output with control characters escaped."""

    def write(self, text: str) -> int:
        # Imported late because it loads pandas, which `--help` does not need.
        from potentia.reporting.formatting import escape_control_characters

        sys.stdout.write(_TEXT_BETWEEN_SEPARATORS.sub(lambda match: escape_control_characters(match[0]), text))
        return len(text)


def _is_regular_file(stream: TextIO) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


def print_to_stdout(text: str) -> None:
    """Print a result, with exactly one trailing newline."""
    with open_stdout() as stream:
        print(text.rstrip("\n"), file=stream)


def print_to_stderr(message: str) -> None:
    """Print a message, with control characters escaped."""
    # Imported late because it loads pandas, which `--help` does not need.
    from potentia.reporting.formatting import escape_control_characters

    print(escape_control_characters(message), file=sys.stderr)


@contextmanager
def report_errors_and_warnings() -> Iterator[None]:
    """Print each distinct warning as one line. For a failure that is not a bug, print one line and exit."""
    printed_messages: set[str] = set()

    def print_warning_once(message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)
        if text not in printed_messages:
            printed_messages.add(text)
            print_to_stderr(f"Warning: {_replace_parameters_with_flags(text)}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", PotentiaWarning)
            # These address programmers, not users of the command.
            for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
                warnings.simplefilter("ignore", category)
            warnings.showwarning = print_warning_once
            yield
    except InputError as error:
        _exit_with_message(_EXIT_INVALID_INPUT, f"Error: {_replace_parameters_with_flags(str(error))}")
    except BrokenPipeError:
        sys.exit(_EXIT_BROKEN_PIPE)  # A reader such as `head` has closed the pipe, which needs no message.
    except OSError as error:
        if error.filename is None:
            raise
        cause = f"{error.filename}: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _exit_with_message(
                _EXIT_OUT_OF_RESOURCES, f"Error: Cannot write {cause}. Free disk space, or choose another --out."
            )
        _exit_with_message(_EXIT_INVALID_INPUT, f"Error: Cannot use {cause}. Check the path and its permissions.")
    except MemoryError:
        _exit_with_message(_EXIT_OUT_OF_RESOURCES, "Error: Out of memory. Use fewer rows or columns, or fewer --jobs.")
    except KeyboardInterrupt:
        _exit_with_message(_EXIT_INTERRUPTED, "Interrupted.")


@contextmanager
def suppress_duplicate_warnings(*, prints_summary: bool) -> Iterator[None]:
    """Ignore `PotentiaWarning` if the summary, which lists the warnings, will be printed on the same terminal."""
    with warnings.catch_warnings():
        if prints_summary and sys.stdout.isatty() and sys.stderr.isatty():
            warnings.simplefilter("ignore", PotentiaWarning)
        yield


def _replace_parameters_with_flags(message: str) -> str:
    return _PARAMETER_PATTERN.sub(lambda match: _FLAGS_BY_PARAMETER[match[1]] if match[1] else match[0], message)


def _exit_with_message(exit_code: int, message: str) -> NoReturn:
    print_to_stderr(message)
    sys.exit(exit_code)
