"""A Numba type for a SIMD vector of `VECTOR_WIDTH` float32 values, its operations, and raw pointers.

The vector is plain LLVM IR, which the back end splits into the target's registers, on both x86 and Arm.

The `emit_*` functions generate IR. A function under `@intrinsic` receives the Numba types of its arguments, and
returns a signature and a function that generates its IR. Its docstring describes the call that compiled code makes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_WIDTH = 16
IR_FLOAT32 = ir.FloatType()
_IR_INT32 = ir.IntType(32)

# For the annotations of compiled functions. These two types exist only inside Numba.
Vector = Any
Pointer = Any

type Lowering = Callable[[BaseContext, ir.IRBuilder, Signature, list[ir.Value]], ir.Value | None]
type Intrinsic = tuple[Signature, Lowering]


class _VectorType(types.Type):
    """The Numba type of a vector."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """Represents `_VectorType` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, ir.VectorType(IR_FLOAT32, VECTOR_WIDTH))


_VECTOR = _VectorType("Vector")


def emit_shuffle(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: list[int]) -> ir.Value:
    """Select `lanes` from the concatenation of `left` and `right`."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_IR_INT32, len(lanes)), lanes))


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    """Repeat `scalar` in `lane_count` lanes."""
    one_lane = builder.insert_element(ir.Constant(ir.VectorType(IR_FLOAT32, 1), None), scalar, _IR_INT32(0))
    return emit_shuffle(builder, one_lane, one_lane, [0] * lane_count)


def emit_partial_sum(builder: ir.IRBuilder, vector: ir.Value, lane_count: int) -> ir.Value:
    """Add the two halves of `vector` repeatedly, until `lane_count` lanes remain."""
    while vector.type.count > lane_count:
        half_count = vector.type.count // 2
        low_half = emit_shuffle(builder, vector, vector, list(range(half_count)))
        high_half = emit_shuffle(builder, vector, vector, list(range(half_count, 2 * half_count)))
        vector = builder.fadd(low_half, high_half)
    return vector


def emit_load(builder: ir.IRBuilder, pointer: ir.Value, lane_count: int) -> ir.Value:
    """Load `lane_count` values from `pointer`, which need not be aligned to a vector."""
    vector_pointer = builder.bitcast(pointer, ir.VectorType(IR_FLOAT32, lane_count).as_pointer())
    return builder.load(vector_pointer, align=4)


def emit_store(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> None:
    """Store `vector` at `pointer`, which need not be aligned to a vector."""
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def _make_vector_lowering(emit_operation: Callable[..., ir.Value]) -> Lowering:
    """Return a lowering that calls `emit_operation(builder, *vectors)`, with scalar arguments broadcast to vectors."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> ir.Value:
        vectors = []
        for argument, numba_type in zip(arguments, signature.args, strict=True):
            if numba_type == _VECTOR:
                vectors.append(argument)
            else:
                scalar = context.cast(builder, argument, numba_type, types.float32)
                vectors.append(emit_broadcast(builder, scalar, VECTOR_WIDTH))
        return emit_operation(builder, *vectors)

    return lower


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Implement the binary `operation` by an LLVM `instruction`, for two vectors or a vector and a scalar."""

    def infer_result_type(left: types.Type, right: types.Type) -> types.Type | None:
        return _VECTOR if _VECTOR in (left, right) else None

    def emit_operation(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(left, right, flags=("contract",))

    type_callable(operation)(lambda _: infer_result_type)
    lowering = _make_vector_lowering(emit_operation)
    for operand_types in [(_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)]:
        lower_builtin(operation, *operand_types)(lowering)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


@intrinsic
def broadcast(_: Context, scalar: types.Type) -> Intrinsic:
    """Return a vector with `scalar` in every lane."""
    return _VECTOR(scalar), _make_vector_lowering(lambda _, vector: vector)


@intrinsic
def where_less(_: Context, left: types.Type, right: types.Type, if_true: types.Type, if_false: types.Type) -> Intrinsic:
    """Return `np.where(left < right, if_true, if_false)`. Each argument is a vector or a scalar."""

    def emit_select(
        builder: ir.IRBuilder, left: ir.Value, right: ir.Value, if_true: ir.Value, if_false: ir.Value
    ) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", left, right), if_true, if_false)

    return _VECTOR(left, right, if_true, if_false), _make_vector_lowering(emit_select)


@intrinsic
def rsqrt(_: Context, vector: types.Type) -> Intrinsic:
    """Return an approximation of `1 / sqrt(vector)`."""

    def emit_rsqrt(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        function_type = ir.FunctionType(vector.type, [vector.type])
        sqrt = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.sqrt.v{VECTOR_WIDTH}f32")
        ones = ir.Constant(vector.type, [1.0] * VECTOR_WIDTH)
        # "fast" lets the back end refine the processor's estimate, at half the cost of a square root and a division.
        return builder.fdiv(ones, builder.call(sqrt, [vector], fastmath=("fast",)), flags=("fast",))

    return _VECTOR(vector), _make_vector_lowering(emit_rsqrt)


@intrinsic
def reduce_sum(_: Context, vector: types.Type) -> Intrinsic:
    """Return the sum of the lanes of `vector`."""

    def emit_sum(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        return builder.extract_element(emit_partial_sum(builder, vector, 1), _IR_INT32(0))

    return types.float32(vector), _make_vector_lowering(emit_sum)


@intrinsic
def load(_: Context, pointer: types.Type, offset: types.Type) -> Intrinsic:
    """Return the vector `pointer[offset : offset + VECTOR_WIDTH]`."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> ir.Value:
        pointer, offset = arguments
        return emit_load(builder, builder.gep(pointer, [offset]), VECTOR_WIDTH)

    return _VECTOR(pointer, types.intp), lower


@intrinsic
def store(_: Context, pointer: types.Type, offset: types.Type, vector: types.Type) -> Intrinsic:
    """Write `vector` to `pointer[offset : offset + VECTOR_WIDTH]`."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> None:
        pointer, offset, vector = arguments
        emit_store(builder, builder.gep(pointer, [offset]), vector)

    return types.void(pointer, types.intp, _VECTOR), lower


@intrinsic
def offset_pointer(_: Context, pointer: types.Type, offset: types.Type) -> Intrinsic:
    """Return the address of `pointer[offset]`."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> ir.Value:
        pointer, offset = arguments
        return builder.gep(pointer, [offset])

    return pointer(pointer, types.intp), lower


@intrinsic
def to_pointers(_: Context, container: types.Type) -> Intrinsic:
    """Return `container`, an array or a named tuple, with every array replaced by a pointer to its data.

    Pointers are cheap to pass to routines, and indexing them has no branch for negative indices.
    """

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> ir.Value:
        return _emit_pointers(context, builder, container, arguments[0])

    return _get_pointer_type(container)(container), lower


def _get_pointer_type(numba_type: types.Type) -> types.Type:
    """Return the result type of `to_pointers` for an argument of `numba_type`."""
    if isinstance(numba_type, types.BaseNamedTuple):
        field_types = [_get_pointer_type(field_type) for field_type in numba_type]
        return types.BaseTuple.from_types(field_types, numba_type.instance_class)
    if isinstance(numba_type, types.Array):
        return types.CPointer(numba_type.dtype)
    return numba_type


def _emit_pointers(context: BaseContext, builder: ir.IRBuilder, numba_type: types.Type, value: ir.Value) -> ir.Value:
    """Replace every array in `value` by its data pointer."""
    if isinstance(numba_type, types.BaseNamedTuple):
        fields = cgutils.unpack_tuple(builder, value, len(numba_type))
        pointers = [
            _emit_pointers(context, builder, field_type, field)
            for field_type, field in zip(numba_type, fields, strict=True)
        ]
        return context.make_tuple(builder, _get_pointer_type(numba_type), pointers)
    if isinstance(numba_type, types.Array):
        return context.make_array(numba_type)(context, builder, value).data
    return value
