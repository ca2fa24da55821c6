"""The implementation of `potentia report`."""

from pathlib import Path
from typing import Any

from potentia.cli import output_paths, terminal
from potentia.cli.column_settings import parse_steps
from potentia.cli.findings_json import print_findings_json
from potentia.cli.table_options import TableOptions
from potentia.data.display_labels import list_column_names
from potentia.errors import InputError
from potentia.estimators import load
from potentia.export import TABLE_SUFFIXES, write_effects


def run_command(
    model_path: Path,
    *,
    output_path: Path | None,
    effect_options: dict[str, Any],
    step_assignments: list[str],
    table_options: TableOptions,
    caption: str | None,
    as_json: bool,
) -> None:
    """Write the saved model's report or its effects table, depending on the suffix of `output_path`.

    `effect_options` holds `level` and `scale`, if the user set them.
    """
    if output_path is None and not as_json:
        output_path = output_paths.find_unused_path("report", ".html")
    writes_table = False
    if output_path is not None:
        output_paths.check_output_file(output_path, [model_path])
        suffix = output_path.suffix.lower()
        writes_table = suffix in TABLE_SUFFIXES
        if not writes_table and suffix not in (".html", ".htm", ""):
            raise InputError(
                "--out must end with .html for the report, or with .csv, .md, .tex or .docx for the effects table, "
                f"not {output_path}."
            )
    if effect_options and not (writes_table or as_json):
        raise InputError("--level and --scale apply to the effects table. End --out with .csv, .md, .tex or .docx.")
    if (table_options.row or caption) and not writes_table:
        raise InputError("--row and --caption apply to the effects table. End --out with .md, .tex or .docx.")

    model = load(model_path)
    model.set_labels(**table_options.parse_labels(list_column_names(model.fitted_.schema, model.fitted_.target)))
    steps = parse_steps(step_assignments, model.fitted_.schema.names)
    if steps:
        effect_options = effect_options | {"steps": steps}
    output_files = {}
    if output_path is not None:
        if writes_table:
            write_effects(model, output_path, inputs=table_options.inputs, caption=caption, **effect_options)
        else:
            model.report(output_path, steps)
        output_files[output_path.name] = str(output_path)
        terminal.print_to_stderr(f"Wrote {output_path}.")
    if as_json:
        print_findings_json(model, output_files, **effect_options)
