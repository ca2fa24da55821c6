"""A builder of ONNX graphs: `graph.Add(a, b)` appends an Add node and returns the name of its output."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

BOOL = onnx.TensorProto.BOOL
DOUBLE = onnx.TensorProto.DOUBLE
FLOAT = onnx.TensorProto.FLOAT
INT64 = onnx.TensorProto.INT64
STRING = onnx.TensorProto.STRING


class Graph:
    """Collects nodes and constants.

    An operator's argument is either a `str`, which names a tensor, or a constant, whose dtype NumPy infers.
    """

    def __init__(self, unused_names: Iterator[str], constants: list[onnx.TensorProto]) -> None:
        self.unused_names = unused_names
        self.constants = constants
        self.nodes: list[onnx.NodeProto] = []

    @classmethod
    def create_empty(cls, reserved_names: set[str]) -> Self:
        """Return an empty graph whose generated tensor names avoid `reserved_names`."""
        candidates = (f"_{number}" for number in count())
        return cls((name for name in candidates if name not in reserved_names), [])

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add_node(*arguments: ArrayLike, output: str | None = None, **attributes: Any) -> str:
            output = output or next(self.unused_names)
            inputs = [self._resolve_argument(argument) for argument in arguments]
            self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
            return output

        return add_node

    def add_descending_sort(self, matrix: str, column_count: int) -> str:
        """Sort each row of `matrix` in descending order."""
        values = next(self.unused_names)
        indices = next(self.unused_names)
        inputs = [matrix, self._resolve_argument([column_count])]
        self.nodes.append(helper.make_node("TopK", inputs, [values, indices], axis=1))
        return values

    def add_chunk_loop(
        self, matrix: str, max_chunk_size: int, add_body: Callable[[Graph, str], str], output_count: int
    ) -> str:
        """Apply `add_body` to `matrix` in chunks of rows, so that a runtime need not hold all rows' hidden units.

        `add_body(graph, chunk)` must produce floats of shape (n_chunk_rows, output_count).
        """
        row_count = self.Gather(self.Shape(matrix), 0)
        nonzero_row_count = self.Max(row_count, 1)
        # Both divisions round up.
        chunk_count = self.Div(self.Add(nonzero_row_count, max_chunk_size - 1), max_chunk_size)
        chunk_size = self.Div(self.Add(nonzero_row_count, self.Sub(chunk_count, 1)), chunk_count)

        # Rows of zeros fill the last chunk.
        padding_row_count = self.Sub(self.Mul(chunk_count, chunk_size), row_count)
        pads = self.Mul(padding_row_count, [0, 0, 1, 0])
        chunked_shape = self.Concat(self.Unsqueeze(chunk_count, [0]), self.Unsqueeze(chunk_size, [0]), [-1], axis=0)
        chunks = self.Reshape(self.Pad(matrix, pads), chunked_shape)

        loop_body = self._build_loop_body(chunks, add_body, output_count)
        padded_outputs = self.Reshape(self.Loop(chunk_count, True, body=loop_body), [-1, output_count])
        return self.Slice(padded_outputs, [0], self.Unsqueeze(row_count, [0]), [0])

    def _build_loop_body(
        self, chunks: str, add_body: Callable[[Graph, str], str], output_count: int
    ) -> onnx.GraphProto:
        """Return the subgraph of a Loop node that applies `add_body` to one of `chunks` per iteration."""
        body = Graph(self.unused_names, self.constants)
        iteration = next(self.unused_names)
        condition = next(self.unused_names)
        chunk_output = add_body(body, body.Gather(chunks, iteration))
        inputs = [
            helper.make_tensor_value_info(iteration, INT64, []),
            helper.make_tensor_value_info(condition, BOOL, []),
        ]
        outputs = [
            helper.make_tensor_value_info(body.Identity(condition), BOOL, []),
            helper.make_tensor_value_info(chunk_output, FLOAT, [None, output_count]),
        ]
        return helper.make_graph(body.nodes, "chunk", inputs, outputs)

    def _resolve_argument(self, argument: ArrayLike) -> str:
        """Return the tensor name for `argument`, adding it to the constants unless it is already a name."""
        if isinstance(argument, str):
            return argument
        constant = numpy_helper.from_array(np.asarray(argument), next(self.unused_names))
        self.constants.append(constant)
        return constant.name
