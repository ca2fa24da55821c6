"""The Typer application: command registration, help layout and the entry point."""

import atexit
import gc
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from potentia import __version__
from potentia.cli import terminal
from potentia.cli.commands import export, fit, predict, report, reproduce, validate

_COMMANDS: dict[str, Callable[..., None]] = {
    "fit": fit.fit_command,
    "predict": predict.predict_command,
    "validate": validate.validate_command,
    "report": report.report_command,
    "export": export.export_command,
    "reproduce": reproduce.reproduce_command,
}
# With Python's default threshold, a small job spends much of its time collecting garbage while libraries load.
_GC_THRESHOLD = 50_000


class _SectionedHelpCommand(TyperCommand):
    """A command whose plain-text help groups the options in sections. Rich's boxes are too wide for 80 columns."""

    # The context and the formatter are Click objects, whose types Typer does not export.
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records_by_section = defaultdict(list)
        for parameter in self.get_params(ctx):
            default_section = "Arguments" if parameter.param_type_name == "argument" else "Options"
            section = getattr(parameter, "rich_help_panel", None) or default_section
            records_by_section[section].append(parameter.get_help_record(ctx))
        for section, records in records_by_section.items():
            with formatter.section(section):
                formatter.write_dl(records)


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    """Run the `potentia` command with the arguments in `sys.argv`."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # Skips the final collection over the libraries' objects.
    terminal.register_encoding_error_handler()
    # On Windows, Click would expand a * or ? in a column name as a glob pattern.
    app(prog_name="potentia", windows_expand_args=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"potentia {__version__}")
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Estimate the effects of a table's inputs on a target, with confidence intervals.

    \b
    Examples:
      potentia fit survey.csv --target voted
      potentia predict potentia-survey/model.npz new.csv --out predictions.csv
      potentia fit --help
    """


for _name, _command in _COMMANDS.items():
    _wrapped_command = terminal.report_errors_and_warnings()(_command)
    app.command(_name, cls=_SectionedHelpCommand)(_wrapped_command)
