"""The inner loop of every matrix product here: a few rows by a few vectors, summed in registers.

Operands are read as 32-bit words. A word is one float32, or two bfloat16 values that are neighbours along
the summed axis, which is what the processor's bfloat16 dot product takes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qa.backends.cpu.simd import BFLOAT, FLOATS, I32, INTS, LANES, broadcast, call, get_address

TILE_ROWS = 4
TILE_VECTORS = 3 if LANES == 8 else 5  # AVX has 16 registers; AVX-512 and NEON have 32


def _multiply_add(builder: Any, sums: Any, a: Any, b: Any, pairs: bool) -> Any:
    if pairs:
        halves = ir.VectorType(BFLOAT, 2 * LANES)
        a, b = builder.bitcast(a, halves), builder.bitcast(b, halves)
        return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, a, b)
    a, b = builder.bitcast(a, FLOATS), builder.bitcast(b, FLOATS)
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, sums)


def _make_word_accessor(context: Any, builder: Any, kind: Any, array: Any, layout: Any) -> Any:
    """A function from (row, column, type) to a pointer, for a layout of (first word, row stride, column stride)."""
    first, row_stride, column_stride = cgutils.unpack_tuple(builder, layout)
    base = builder.bitcast(get_address(context, builder, kind, array, first.type(0)), I32.as_pointer())

    def get_pointer(row: Any, column: Any, pointee: Any) -> Any:
        offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
        return builder.bitcast(builder.gep(base, [builder.add(first, offset)]), pointee.as_pointer())

    return get_pointer


@intrinsic
def tile(typer: Any, out: Any, left: Any, right: Any, layouts: Any, steps: Any, vectors: Any, add: Any) -> Any:
    """out [TILE_ROWS, vectors] = left [TILE_ROWS, steps] · right [steps, vectors], or += with `add`.

    `layouts` has one layout for each of the three. The columns of `out` and `right` are whole vectors.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        operands = zip((out, left, right), values[:3], cgutils.unpack_tuple(builder, values[3]), strict=True)
        out_at, left_at, right_at = (_make_word_accessor(context, builder, *operand) for operand in operands)
        number, pairs = values[4].type, left.dtype != types.float32
        rows = [number(row) for row in range(TILE_ROWS)]

        for count in range(1, TILE_VECTORS + 1):
            with builder.if_then(builder.icmp_signed("==", values[5], number(count))):
                columns = [number(column) for column in range(count)]
                sums = [[cgutils.alloca_once_value(builder, FLOATS(None)) for _ in columns] for _ in rows]
                cells = [
                    (r, c, slot)
                    for r, row in zip(rows, sums, strict=True)
                    for c, slot in zip(columns, row, strict=True)
                ]
                with cgutils.for_range(builder, values[4]) as step:
                    bs = [builder.load(right_at(step.index, column, INTS), align=4) for column in columns]
                    for row, slots in zip(rows, sums, strict=True):
                        a = broadcast(builder, builder.load(left_at(row, step.index, I32), align=2))
                        for slot, b in zip(slots, bs, strict=True):
                            builder.store(_multiply_add(builder, builder.load(slot), a, b, pairs), slot)
                with builder.if_then(values[6]):
                    for row, column, slot in cells:
                        before = builder.load(out_at(row, column, FLOATS), align=4)
                        builder.store(builder.fadd(builder.load(slot), before), slot)
                for row, column, slot in cells:
                    builder.store(builder.load(slot), out_at(row, column, FLOATS), align=4)

    layout = types.UniTuple(types.intp, 3)
    return types.none(out, left, right, types.UniTuple(layout, 3), types.intp, types.intp, types.boolean), generate
