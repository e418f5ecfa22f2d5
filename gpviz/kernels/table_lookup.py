"""Numba kernels that sum a function of two lines' hard calls over markers, by SIMD table lookups.

A call is a 2-bit code, so one line's calls at two markers (a step) form a 4-bit index. For a fixed index of line i,
the contributions of the step to all pairs (i, j) are a 16-byte table. One AVX2 byte shuffle looks it up for 32 lines
j, which does the work of eight float32 multiply-add instructions, and is exact.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.runtime.jit import compile_kernel

TILE_LINES = 64
"""The number of columns that one call of `add_column_tile` updates."""

MAX_SEGMENT_STEPS = 63
"""The number of steps whose values, from -2 to 2, can be summed in a signed byte."""

_VECTOR_BYTES = 32
_ROW_COUNT = 4  # with two vectors of columns, this leaves half of the 16 registers for operands
_MISSING_CODE = 3  # the two low bits of `MISSING_CALL`


@cache
def has_byte_shuffle() -> bool:
    """Return True if numba compiles for a CPU with AVX2. Otherwise `add_column_tile` must not be called."""
    return "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def build_step_tables(values: IntArray) -> IntArray:
    """Build the 16 x 16 tables of a step from `values`, the function's value of -1, 0 or 1 for each pair of dosages.

    A pair with a missing call has the value 0.
    """
    code_values = np.pad(values, (0, 1)).astype(np.int8)
    return (code_values[:, None, :, None] + code_values[None, :, None, :]).reshape(16, 16)


@compile_kernel()
def pack_steps(calls: IntArray, step_rows: IntArray) -> tuple[IntArray, IntArray]:
    """Pack the markers x lines `calls`. Each row of `step_rows` has the rows of a step's markers; the second may be -1.

    Return the indices, of shape (tiles, steps, `TILE_LINES`), and the byte offsets of their tables, of shape
    (groups, steps, `_ROW_COUNT`).
    """
    line_count, step_count = calls.shape[1], len(step_rows)
    tile_count = -(-line_count // TILE_LINES)
    indices = np.empty((tile_count, step_count, TILE_LINES), dtype=np.uint8)
    step_indices = np.zeros(tile_count * TILE_LINES, dtype=np.uint8)
    missing_calls = np.full(line_count, _MISSING_CODE, dtype=np.int8)
    for step in range(step_count):
        first = calls[step_rows[step, 0]]
        second = calls[step_rows[step, 1]] if step_rows[step, 1] >= 0 else missing_calls
        for line in range(line_count):
            step_indices[line] = (first[line] & 3) | (second[line] & 3) << 2
        for tile in range(tile_count):
            source, destination = step_indices[tile * TILE_LINES :], indices[tile, step]
            for line in range(TILE_LINES):
                destination[line] = source[line]
    # The `_ROW_COUNT` bytes of a group are transposed and multiplied by 16 as one 32-bit word.
    index_words = indices.view(np.uint32)
    groups_per_tile = index_words.shape[2]
    offset_words = np.empty((tile_count * groups_per_tile, step_count, 1), dtype=np.uint32)
    for tile in range(tile_count):
        for group in range(groups_per_tile):
            for step in range(step_count):
                offset_words[tile * groups_per_tile + group, step, 0] = index_words[tile, step, group] << 4
    return indices, offset_words.view(np.uint8)


@intrinsic
def _add_segment(
    typing_context: Any, indices: Any, offsets: Any, tables: Any, start: Any, stop: Any, scale: Any, sums: Any
) -> Any:
    """Add `scale` times the sums over steps `start` to `stop` to the `_ROW_COUNT` x `TILE_LINES` float32 `sums`."""
    int32, int64 = ir.IntType(32), ir.IntType(64)
    byte_vector, float_vector = (ir.VectorType(element, _VECTOR_BYTES) for element in (ir.IntType(8), ir.FloatType()))
    vectors_per_row = TILE_LINES // _VECTOR_BYTES

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def get_data(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, arguments[position]).data

        def emit_address(data: Any, element_type: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(data, element_type.as_pointer()), [index])

        def emit_index(step: Any, stride: int, offset: int) -> Any:
            return builder.add(builder.mul(step, int64(stride)), int64(offset))

        def emit_repeat(vector: Any, period: int) -> Any:
            lanes = [lane % period for lane in range(_VECTOR_BYTES)]
            return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(int32, _VECTOR_BYTES), lanes))

        index_data, offset_data, table_data, sum_data = map(get_data, (0, 1, 2, 6))
        shuffle_type = ir.FunctionType(byte_vector, [byte_vector, byte_vector])
        shuffle = cgutils.get_or_insert_function(builder.module, shuffle_type, "llvm.x86.avx2.pshuf.b")
        totals = [cgutils.alloca_once_value(builder, byte_vector(None)) for _ in range(_ROW_COUNT * vectors_per_row)]
        with cgutils.for_range(builder, arguments[4], start=arguments[3]) as loop:
            columns = [
                builder.load(emit_address(index_data, byte_vector, emit_index(loop.index, vectors_per_row, k)), align=1)
                for k in range(vectors_per_row)
            ]
            for row in range(_ROW_COUNT):
                offset = builder.load(builder.gep(offset_data, [emit_index(loop.index, _ROW_COUNT, row)]))
                table_address = builder.gep(table_data, [builder.zext(offset, int64)])
                table = builder.load(emit_address(table_address, ir.VectorType(ir.IntType(8), 16), int64(0)), align=1)
                for total, column in zip(totals[row * vectors_per_row :], columns, strict=False):
                    values = builder.call(shuffle, [emit_repeat(table, 16), column])
                    builder.store(builder.add(builder.load(total), values), total)
        scales = emit_repeat(builder.insert_element(float_vector(None), arguments[5], int32(0)), 1)
        for position, total in enumerate(totals):
            address = emit_address(sum_data, float_vector, int64(position))
            scaled = builder.fmul(builder.sitofp(builder.load(total), float_vector), scales, flags=["contract"])
            builder.store(builder.fadd(builder.load(address, align=4), scaled, flags=["contract"]), address, align=4)

    return types.void(indices, offsets, tables, types.int64, types.int64, types.float32, sums), codegen


@compile_kernel()
def add_column_tile(
    indices: IntArray,
    offsets: IntArray,
    segment_edges: IntArray,
    segment_scales: FloatArray,
    tables: IntArray,
    output: FloatArray,
    tile: int,
) -> None:
    """Add the sums over all steps to column tile `tile` of `output`, on and below the diagonal.

    Segment k has the steps from `segment_edges[k]` to `segment_edges[k + 1]`, and the weight `segment_scales[k]`.
    """
    line_count, first_column, tile_indices = len(output), tile * TILE_LINES, indices[tile]
    sums = np.empty((_ROW_COUNT, TILE_LINES), dtype=np.float32)
    for first_row in range(first_column, line_count, _ROW_COUNT):
        sums[:] = 0
        row_offsets = offsets[first_row // _ROW_COUNT]
        for k in range(len(segment_scales)):
            start, stop = segment_edges[k], segment_edges[k + 1]
            _add_segment(tile_indices, row_offsets, tables, start, stop, segment_scales[k], sums)
        for row in range(first_row, min(first_row + _ROW_COUNT, line_count)):
            destination, source = output[row, first_column : row + 1], sums[row - first_row]
            for column in range(min(len(destination), TILE_LINES)):
                destination[column] += source[column]
