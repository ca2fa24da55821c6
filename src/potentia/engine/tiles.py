"""Matrix products and transposition, computed on tiles that fit in the processor's registers.

A *block* holds one layer's values for `BLOCK_ROWS` table rows, in unit-major order: `block[unit * BLOCK_ROWS + row]`.
SIMD lanes therefore correspond to table rows, and a layer of ten units needs no padding.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from potentia.engine.compiling import routine
from potentia.engine.simd import (
    IR_FLOAT32,
    Intrinsic,
    Pointer,
    emit_broadcast,
    emit_load,
    emit_partial_sum,
    emit_shuffle,
    emit_store,
    offset_pointer,
)

BLOCK_ROWS = 64
_LANE_COUNT = 16 if binding.get_host_cpu_features().get("avx512f") else 8  # The float32 values in one register.
_REGISTERS_PER_TILE_ROW = 2
TILE_WIDTH = _REGISTERS_PER_TILE_ROW * _LANE_COUNT
# The largest tiles that fit in sixteen registers together with their operands.
_MAX_TILE_HEIGHT = 6
_MAX_TILE_SOURCES = 3
_MAX_TILE_TARGETS = 4
_IR_REGISTER = ir.VectorType(IR_FLOAT32, _LANE_COUNT)
_IR_INT64 = ir.IntType(64)


class MatmulSpec(NamedTuple):
    """The dimensions and strides of `out = left @ right`."""

    height: int  # Rows of `left` and `out`.
    depth: int  # Columns of `left`, and rows of `right`.
    width: int  # Columns of `right` and `out`. A multiple of TILE_WIDTH.
    left_row_stride: int | np.intp
    left_column_stride: int | np.intp
    row_stride: int | np.intp  # Of both `right` and `out`, whose rows are contiguous.
    accumulate: np.intp  # 1 to add the product to `out`, and 0 to overwrite `out`.


class DotProductSpec(NamedTuple):
    """The dimensions of `out += sources @ deltas.T`, where `sources` and `deltas` are blocks."""

    source_count: int
    target_count: int
    out_stride: int
    row_count: int  # A multiple of TILE_WIDTH.


@routine
def multiply_matrices(out: Pointer, left: Pointer, right: Pointer, spec: MatmulSpec) -> None:
    """Compute `out = left @ right`, or `out += left @ right` if `spec.accumulate`."""
    row = 0
    tile_count = (spec.height + _MAX_TILE_HEIGHT - 1) // _MAX_TILE_HEIGHT
    # Tiles have nearly equal heights. In a tile of one or two rows, each addition would stall on the previous one.
    for remaining_tile_count in range(tile_count, 0, -1):
        tile_height = (spec.height - row) // remaining_tile_count
        tile_out = offset_pointer(out, row * spec.row_stride)
        tile_left = offset_pointer(left, row * spec.left_row_stride)
        _multiply_tile(tile_out, tile_left, right, tile_height, spec)
        row += tile_height


@routine
def add_dot_products(out: Pointer, sources: Pointer, deltas: Pointer, spec: DotProductSpec) -> None:
    """Add the dot product of the units `sources[source]` and `deltas[target]` to every `out[source, target]`."""
    for source in range(0, spec.source_count, _MAX_TILE_SOURCES):
        for target in range(0, spec.target_count, _MAX_TILE_TARGETS):
            tile_spec = DotProductSpec(
                source_count=min(_MAX_TILE_SOURCES, spec.source_count - source),
                target_count=min(_MAX_TILE_TARGETS, spec.target_count - target),
                out_stride=spec.out_stride,
                row_count=spec.row_count,
            )
            tile_out = offset_pointer(out, source * spec.out_stride + target)
            tile_sources = offset_pointer(sources, source * BLOCK_ROWS)
            tile_deltas = offset_pointer(deltas, target * BLOCK_ROWS)
            _add_dot_product_tile(tile_out, tile_sources, tile_deltas, tile_spec)


@routine
def transpose_matrix(
    out: Pointer, out_stride: int, source: Pointer, row_offsets: Pointer, height: int, width: int
) -> None:
    """Set `out[j * out_stride + i] = source[row_offsets[i] + j]` for `i < height` and `j < width`.

    Both dimensions are rounded up to a multiple of `_LANE_COUNT`, so the arrays must be padded.
    """
    for i in range(0, height, _LANE_COUNT):
        for j in range(0, width, _LANE_COUNT):
            tile_out = offset_pointer(out, j * out_stride + i)
            _transpose_tile(tile_out, out_stride, offset_pointer(source, j), offset_pointer(row_offsets, i))


@intrinsic
def _multiply_tile(
    _: Context, out: types.Type, left: types.Type, right: types.Type, tile_height: types.Type, spec: types.Type
) -> Intrinsic:
    """Compute the first `tile_height` rows of the product that `spec` describes."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> None:
        out, left, right, tile_height, packed_spec = arguments
        spec = MatmulSpec(*cgutils.unpack_tuple(builder, packed_spec))
        emit_tile = partial(_emit_matmul_tile, builder, out, left, right, spec)
        _emit_size_switch(builder, tile_height, _MAX_TILE_HEIGHT, emit_tile)

    return types.void(out, left, right, types.intp, spec), lower


def _emit_matmul_tile(
    builder: ir.IRBuilder, out: ir.Value, left: ir.Value, right: ir.Value, spec: MatmulSpec, height: int
) -> None:
    """Compute `height` rows of a product, `TILE_WIDTH` columns at a time. The fields of `spec` are IR values."""
    parts = range(_REGISTERS_PER_TILE_ROW)
    with cgutils.for_range_slice(builder, _IR_INT64(0), spec.width, _IR_INT64(TILE_WIDTH)) as (column, _):
        accumulators = _emit_accumulators(builder, height, _REGISTERS_PER_TILE_ROW)
        with cgutils.for_range(builder, spec.depth) as loop:
            right_row = builder.gep(right, [builder.add(builder.mul(loop.index, spec.row_stride), column)])
            right_registers = [
                emit_load(builder, _emit_address(builder, right_row, part, _LANE_COUNT), _LANE_COUNT) for part in parts
            ]
            left_column = builder.gep(left, [builder.mul(loop.index, spec.left_column_stride)])
            for row in range(height):
                left_value = builder.load(_emit_address(builder, left_column, row, spec.left_row_stride))
                left_register = emit_broadcast(builder, left_value, _LANE_COUNT)
                for part in parts:
                    _emit_multiply_add(builder, accumulators[row][part], left_register, right_registers[part])

        def emit_results(emit_write: Callable[[ir.IRBuilder, ir.Value, ir.Value], None]) -> None:
            for row in range(height):
                for part in parts:
                    out_column = builder.gep(out, [builder.add(column, _IR_INT64(part * _LANE_COUNT))])
                    address = _emit_address(builder, out_column, row, spec.row_stride)
                    emit_write(builder, address, builder.load(accumulators[row][part]))

        with builder.if_else(cgutils.is_true(builder, spec.accumulate)) as (if_accumulating, if_overwriting):
            with if_accumulating:
                emit_results(_emit_add_in_place)
            with if_overwriting:
                emit_results(emit_store)


@intrinsic
def _add_dot_product_tile(
    _: Context, out: types.Type, sources: types.Type, deltas: types.Type, spec: types.Type
) -> Intrinsic:
    """Compute `add_dot_products` for at most `_MAX_TILE_SOURCES` sources and `_MAX_TILE_TARGETS` targets."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> None:
        out, sources, deltas, packed_spec = arguments
        spec = DotProductSpec(*cgutils.unpack_tuple(builder, packed_spec))

        def emit_target_switch(source_count: int) -> None:
            emit_tile = partial(_emit_dot_product_tile, builder, out, sources, deltas, spec, source_count)
            _emit_size_switch(builder, spec.target_count, _MAX_TILE_TARGETS, emit_tile)

        _emit_size_switch(builder, spec.source_count, _MAX_TILE_SOURCES, emit_target_switch)

    return types.void(out, sources, deltas, spec), lower


def _emit_dot_product_tile(
    builder: ir.IRBuilder,
    out: ir.Value,
    sources: ir.Value,
    deltas: ir.Value,
    spec: DotProductSpec,
    source_count: int,
    target_count: int,
) -> None:
    """Add `source_count` by `target_count` dot products to `out`. The fields of `spec` are IR values."""
    accumulators = _emit_accumulators(builder, source_count, target_count)
    with cgutils.for_range_slice(builder, _IR_INT64(0), spec.row_count, _IR_INT64(_LANE_COUNT)) as (row, _):

        def load_unit(block: ir.Value, unit: int) -> ir.Value:
            return emit_load(builder, _emit_address(builder, builder.gep(block, [row]), unit, BLOCK_ROWS), _LANE_COUNT)

        source_registers = [load_unit(sources, source) for source in range(source_count)]
        for target in range(target_count):
            delta_register = load_unit(deltas, target)
            for source in range(source_count):
                _emit_multiply_add(builder, accumulators[source][target], source_registers[source], delta_register)
    for source in range(source_count):
        registers = [builder.load(accumulator) for accumulator in accumulators[source]]
        address = _emit_address(builder, out, source, spec.out_stride)
        _emit_add_in_place(builder, address, _emit_horizontal_sums(builder, registers))


@intrinsic
def _transpose_tile(
    _: Context, out: types.Type, out_stride: types.Type, source: types.Type, row_offsets: types.Type
) -> Intrinsic:
    """Transpose the square tile of `_LANE_COUNT` rows that begin at `source[row_offsets[i]]` into `out`."""

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]) -> None:
        out, out_stride, source, row_offsets = arguments
        offsets = [builder.load(builder.gep(row_offsets, [_IR_INT64(row)])) for row in range(_LANE_COUNT)]
        registers = [emit_load(builder, builder.gep(source, [offset]), _LANE_COUNT) for offset in offsets]
        group_size = _LANE_COUNT // 2
        while group_size:
            for low in range(_LANE_COUNT):
                if not low & group_size:
                    high = low + group_size
                    registers[low], registers[high] = _emit_exchange(
                        builder, registers[low], registers[high], group_size
                    )
            group_size //= 2
        for row, register in enumerate(registers):
            emit_store(builder, _emit_address(builder, out, row, out_stride), register)

    return types.void(out, types.intp, source, row_offsets), lower


def _emit_address(builder: ir.IRBuilder, pointer: ir.Value, index: int, stride: ir.Value | int) -> ir.Value:
    """Return the address of `pointer[index * stride]`."""
    if isinstance(stride, int):
        stride = _IR_INT64(stride)
    return builder.gep(pointer, [builder.mul(_IR_INT64(index), stride)])


def _emit_accumulators(builder: ir.IRBuilder, height: int, width: int) -> list[list[ir.Value]]:
    """Return `height` by `width` zeroed stack variables, which LLVM promotes to registers."""
    zero = ir.Constant(_IR_REGISTER, None)
    return [[cgutils.alloca_once_value(builder, zero) for _ in range(width)] for _ in range(height)]


def _emit_multiply_add(builder: ir.IRBuilder, accumulator: ir.Value, left: ir.Value, right: ir.Value) -> None:
    """Add `left * right` to `accumulator`."""
    function_type = ir.FunctionType(_IR_REGISTER, [_IR_REGISTER] * 3)
    fmuladd = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{_LANE_COUNT}f32")
    builder.store(builder.call(fmuladd, [left, right, builder.load(accumulator)]), accumulator)


def _emit_add_in_place(builder: ir.IRBuilder, pointer: ir.Value, vector: ir.Value) -> None:
    """Add `vector` to the values at `pointer`."""
    emit_store(builder, pointer, builder.fadd(emit_load(builder, pointer, vector.type.count), vector))


def _emit_exchange(
    builder: ir.IRBuilder, left: ir.Value, right: ir.Value, group_size: int
) -> tuple[ir.Value, ir.Value]:
    """Swap the odd groups of `group_size` lanes in `left` with the even groups in `right`: one transposition stage."""
    left_lanes = [lane - group_size + _LANE_COUNT if lane & group_size else lane for lane in range(_LANE_COUNT)]
    right_lanes = [lane + group_size for lane in left_lanes]
    return emit_shuffle(builder, left, right, left_lanes), emit_shuffle(builder, left, right, right_lanes)


def _emit_horizontal_sums(builder: ir.IRBuilder, registers: list[ir.Value]) -> ir.Value:
    """Return a vector whose lane i is the sum of the lanes of `registers[i]`, for at most four registers."""
    register_count = len(registers)
    # Each of the two stages interleaves pairs of registers within groups of four lanes, and adds the two halves. That
    # is cheap and, unlike a sum of adjacent lanes, does not compile to x86's slow horizontal addition.
    for pattern in [(0, _LANE_COUNT, 1, _LANE_COUNT + 1), (0, 1, _LANE_COUNT, _LANE_COUNT + 1)]:
        low_lanes = [group + lane for group in range(0, _LANE_COUNT, 4) for lane in pattern]
        high_lanes = [lane + 2 for lane in low_lanes]
        if len(registers) % 2:
            registers = [*registers, registers[-1]]
        registers = [
            builder.fadd(emit_shuffle(builder, left, right, low_lanes), emit_shuffle(builder, left, right, high_lanes))
            for left, right in zip(registers[::2], registers[1::2], strict=True)
        ]
    sums = emit_partial_sum(builder, registers[0], 4)
    return emit_shuffle(builder, sums, sums, list(range(register_count)))


def _emit_size_switch(builder: ir.IRBuilder, size: ir.Value, max_size: int, emit_case: Callable[[int], None]) -> None:
    """Generate unrolled code for every size from 1 to `max_size`, and a switch on the run-time value `size`."""
    exit_block = builder.append_basic_block()
    switch = builder.switch(size, exit_block)
    for case in range(1, max_size + 1):
        case_block = builder.append_basic_block()
        switch.add_case(_IR_INT64(case), case_block)
        builder.position_at_end(case_block)
        emit_case(case)
        builder.branch(exit_block)
    builder.position_at_end(exit_block)
