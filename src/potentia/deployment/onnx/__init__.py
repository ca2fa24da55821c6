"""Export of a model as an ONNX graph, which scores raw columns without Python."""

from importlib.util import find_spec
from os import PathLike

from potentia.data.types import TableLike
from potentia.deployment.state import DeploymentState
from potentia.errors import InputError
from potentia.io.atomic_write import write_atomically


def write_onnx(fitted: DeploymentState, path: str | PathLike[str], table: TableLike | None = None) -> None:
    """Write `fitted` to `path` as an ONNX model.

    `table` supplies further spellings of the levels, and the pooled labels that the model holds only as checksums.
    """
    if find_spec("onnx") is None:
        raise InputError("Exporting to ONNX needs the onnx package. Install it with: pip install 'potentia[onnx]'")
    from potentia.deployment.onnx.model_proto import build_model

    content = build_model(fitted, table).SerializeToString()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
