"""The exported ONNX model: its inputs and their preprocessing, its output and its metadata."""

import json
import math
import warnings
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper

from potentia import __version__
from potentia.data.column_data import to_column_data
from potentia.data.labels import MISSING_TOKENS
from potentia.data.schema import Column, Schema
from potentia.data.types import TableLike
from potentia.deployment.onnx.forward_pass import add_raw_prediction
from potentia.deployment.onnx.graph import DOUBLE, STRING, Graph
from potentia.deployment.onnx.responses import add_response
from potentia.deployment.reasons import get_raw_values
from potentia.deployment.state import DeploymentState
from potentia.diagnostics.phrases import format_list, quote_text
from potentia.errors import InputError, PotentiaWarning

# These versions are old enough for runtimes from 2022 on.
_OPSET_BY_DOMAIN = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8

_MAX_LISTED_CODES = 1000
_UNKNOWN_CODE = -1
_DESCRIPTION_BY_KIND = {
    "numeric": "A number, or NaN if missing.",
    "date": "Days since 1970-01-01 in UTC, or NaN if missing.",
    "category": "A label, or the empty string if missing.",
}


def build_model(fitted: DeploymentState, table: TableLike | None) -> onnx.ModelProto:
    """Return the ONNX model, with one input per used column. `table` supplies further labels of the categories."""
    target = fitted.target
    family = target.family
    output_name = "probabilities" if family.has_classes else "prediction"
    used_columns = {index: column for index, column in enumerate(fitted.schema.columns) if column.is_used}
    for column in used_columns.values():
        if column.name in ("", output_name):
            raise InputError(
                f"An ONNX input cannot be called {quote_text(column.name)}. Rename that column, and fit again."
            )
    labels_by_column = {} if table is None else _read_category_labels(table, fitted.schema)
    _warn_of_unresolved_checksums(fitted.schema, labels_by_column)

    graph = Graph.create_empty(reserved_names=set(fitted.schema.names))
    column_tensors = {}
    for index, column in used_columns.items():
        if column.is_numeric:
            column_tensors[index] = _add_numeric_input(graph, column)
        else:
            column_tensors[index] = _add_categorical_input(graph, column, labels_by_column.get(column.name, ()))
    raw_prediction = add_raw_prediction(graph, fitted.predictor, column_tensors)
    response = add_response(graph, raw_prediction, family)
    output_shape: list[str | int] = ["rows"]
    if family.has_classes:
        response = graph.Gather(response, target.class_order, axis=1)
        output_shape.append(len(target.labels))
    graph.Identity(response, output=output_name)

    inputs = [_declare_input(column) for column in used_columns.values()]
    outputs = [helper.make_tensor_value_info(output_name, DOUBLE, output_shape)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "potentia", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSET_BY_DOMAIN.items()],
        ir_version=_IR_VERSION,
        producer_name="potentia",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"target": target.name, "family": family.name, "classes": json.dumps(target.labels)})
    return model


def _declare_input(column: Column) -> onnx.ValueInfoProto:
    element_type = DOUBLE if column.is_numeric else STRING
    return helper.make_tensor_value_info(column.name, element_type, ["rows"], _DESCRIPTION_BY_KIND[column.kind])


def _add_numeric_input(graph: Graph, column: Column) -> str:
    """Add the column's values, with NaN in place of its missing-value codes."""
    values = column.name
    for low, high in column.missing_intervals:
        is_missing = graph.And(graph.GreaterOrEqual(values, float(low)), graph.LessOrEqual(values, float(high)))
        values = graph.Where(is_missing, np.nan, values)
    return values


def _add_categorical_input(graph: Graph, column: Column, extra_labels: Iterable[str]) -> str:
    """Add the code of each row's level, as a double. ONNX matches text exactly, so the usual spellings are listed."""
    declared_codes = [code for code, _ in column.codes]
    labels = [*column.named_levels, *declared_codes, *_list_missing_integers(column), *extra_labels]
    spellings = {spelling for label in labels for spelling in (label, label.lower(), label.upper(), f"{label}.0")}

    missing_code = len(column.levels) - 1 if column.missing_count else _UNKNOWN_CODE
    code_by_spelling = {}
    for spelling in sorted(spellings | MISSING_TOKENS):
        code = column.get_level_code(spelling)
        if code is None:
            code_by_spelling[spelling] = missing_code
        elif code != _UNKNOWN_CODE:
            code_by_spelling[spelling] = code

    codes = graph.LabelEncoder(
        column.name,
        domain="ai.onnx.ml",
        keys_strings=[spelling.encode(errors="replace") for spelling in code_by_spelling],
        values_int64s=list(code_by_spelling.values()),
        default_int64=column.unknown_code,
    )
    return graph.Cast(codes, to=DOUBLE)


def _list_missing_integers(column: Column) -> list[str]:
    """Return the integer codes in a category's missing ranges, since the graph cannot parse text as numbers."""
    labels: list[str] = []
    for low, high in column.missing_ranges:
        # Of a long or unbounded range, the part nearest to zero is listed.
        nearest_to_zero = min(max(0.0, low), high)
        first = math.ceil(max(low, nearest_to_zero - _MAX_LISTED_CODES))
        last = math.floor(min(high, nearest_to_zero + _MAX_LISTED_CODES))
        labels += map(str, range(first, last + 1))
    return labels


def _read_category_labels(table: TableLike, schema: Schema) -> dict[str, tuple[str, ...]]:
    """Return the distinct labels in `table` of each categorical column."""
    schema.read_columns(table)  # Raises `InputError` if the table does not match the schema.
    raw_values = get_raw_values(schema, table)
    return {
        column.name: to_column_data(raw_values[column.name]).to_categorical().labels
        for column in schema.columns
        if column.kind == "category"
    }


def _warn_of_unresolved_checksums(schema: Schema, labels_by_column: dict[str, tuple[str, ...]]) -> None:
    """Warn of columns that hold the checksum of a pooled label which is not in `labels_by_column`."""
    unresolved_names = []
    for column in schema.columns:
        if not column.pooled_checksums:
            continue
        pooled_code = len(column.named_levels)
        labels = labels_by_column.get(column.name, ())
        resolved_count = sum(column.get_level_code(label) == pooled_code for label in labels)
        if resolved_count < len(set(column.pooled_checksums)):
            unresolved_names.append(column.name)
    if unresolved_names:
        warnings.warn(
            f"The model knows the rare labels of {format_list(unresolved_names)} only by checksum, so the export "
            "treats them as unknown levels. Pass the training table (table=, or --table) to recover them.",
            PotentiaWarning,
            stacklevel=5,
        )
