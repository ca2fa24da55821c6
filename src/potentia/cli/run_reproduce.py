"""The implementation of `potentia reproduce`."""

from collections.abc import Mapping
from pathlib import Path

from potentia.cli import options, output_paths, terminal
from potentia.cli.column_roles import ColumnRoles, read_training_data
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError
from potentia.studies.reproducing import STUDIES, plan_study, run_study


def run_command(
    study: str,
    *,
    table_path: Path | None,
    file_options: options.FileOptions,
    roles: ColumnRoles | None,
    output_directory: Path | None,
    seed: int,
    seeds: int | None,
    max_iter: int | None,
    n_jobs: int,
    rule_options: Mapping[str, object],
) -> None:
    """Run `study` on the table or on synthetic data, write the output files and print the summary."""
    if (table_path is None) != (roles is None):
        raise InputError("--table and --target must be given together. Omit both to use the synthetic stand-in.")
    _reject_other_rule_options(study, rule_options)
    filenames = STUDIES[study].filenames
    input_paths = [table_path] if table_path else []
    with output_paths.prepare_output_directory(output_directory, study, filenames, input_paths) as directory:
        X = y = None
        if table_path and roles:
            data = read_training_data(table_path, file_options, roles)
            X = data.X
            y = data.y
            for diagnostic in data.diagnostics:
                terminal.print_to_stderr(format_diagnostic(diagnostic))
        plan = plan_study(
            study, X, y, seed=seed, seeds=seeds, max_iter=max_iter, n_jobs=n_jobs, rule_options=rule_options
        )
        summary, writers = run_study(plan)
        written_directory = output_paths.write_output_files(directory, writers)
    terminal.print_to_stdout(summary)
    terminal.print_to_stderr(output_paths.describe_written_files(written_directory, filenames))


def _reject_other_rule_options(study: str, rule_options: Mapping[str, object]) -> None:
    for other_study, names in options.RULE_PARAMETERS.items():
        for name in names:
            if other_study != study and name in rule_options:
                raise InputError(f"{options.format_flag(name)} belongs to the study {other_study}, not to {study}.")
