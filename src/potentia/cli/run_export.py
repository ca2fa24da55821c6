"""The implementation of `potentia export`."""

from pathlib import Path

from potentia import storage
from potentia.cli import output_paths, terminal
from potentia.cli.options import FileOptions
from potentia.deployment.onnx import write_onnx
from potentia.errors import InputError
from potentia.io.files import read_table


def run_command(
    model_path: Path, *, table_path: Path | None, file_options: FileOptions, output_path: Path | None
) -> None:
    """Write the saved model as ONNX. The training table at `table_path` supplies pooled labels that the model lacks."""
    if output_path is None:
        output_path = output_paths.find_unused_path("model", ".onnx")
    input_paths = [model_path] if table_path is None else [model_path, table_path]
    output_paths.check_output_file(output_path, input_paths)
    if output_path.suffix.lower() not in (".onnx", ""):
        raise InputError(f"The model is written as ONNX, so --out must end with .onnx, not {output_path}.")

    fitted = storage.read_fitted_state(model_path)
    training_table = None
    if table_path is not None:
        training_table = read_table(table_path, schema=fitted.schema, **file_options)
    write_onnx(fitted, output_path, training_table)
    terminal.print_to_stderr(f"Wrote {output_path}.")
