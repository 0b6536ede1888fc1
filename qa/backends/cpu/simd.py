"""A vector of float32 lanes for Numba, as wide as the processor's registers.

LLVM does not vectorise loops that mix bfloat16, masks and transcendental functions, so kernels say what
they mean with these few operations. `+ - * /` work on vectors and broadcast scalars. An array of uint16
holds bfloat16 values: `load` widens them and `store` rounds to nearest.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
HAS_BFLOAT16_DOT = "+avx512bf16" in FEATURES

I32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTS = ir.VectorType(I32, LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


VECTOR = _VectorType()
Vector = Any
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, I32(0)), empty, INTS(None))


def get_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _make_int_vector(value: int) -> Any:
    return INTS([value] * LANES)


def _to_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return value if kind == VECTOR else broadcast(builder, context.cast(builder, value, kind, types.float32))


def _make_lane_mask(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", INTS(list(range(LANES))), broadcast(builder, builder.trunc(count, I32)))


def _branch_on_full_vector(builder: Any, count: Any) -> Any:
    """Masked moves are slow on some processors, so whole vectors take plain ones."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True)


def _define_lanewise(arity: int, emit: Callable[..., Any]) -> Any:
    """An operation on vectors, from a function of an IR builder and their values."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(signature.args, values, strict=True)
            return emit(builder, *(_to_vector(context, builder, *pair) for pair in pairs))

        return VECTOR(*kinds), generate

    shapes = {
        1: lambda typer, a: typed(a),
        2: lambda typer, a, b: typed(a, b),
        4: lambda typer, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(shapes[arity])


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    apply = _define_lanewise(2, lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if VECTOR in (a, b) else None)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    # Adding 1.5·2²³ leaves the integer in the low bits; 127 is the exponent's bias.
    shifted = builder.fadd(whole, FLOATS([1.5 * 2**23 + 127] * LANES))
    return builder.bitcast(builder.shl(builder.bitcast(shifted, INTS), _make_int_vector(23)), FLOATS)


splat = _define_lanewise(1, lambda builder, a: a)
rint = _define_lanewise(1, lambda builder, a: call(builder, f"llvm.rint.v{LANES}f32", FLOATS, a))
power_of_two = _define_lanewise(1, _emit_power_of_two)
# if_less(a, b, c, d) is c where a < b and d elsewhere, NaN included.
if_less = _define_lanewise(4, lambda builder, a, b, c, d: builder.select(builder.fcmp_ordered("<", a, b), c, d))


@intrinsic
def sum_lanes(typer: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, half = values[0], LANES // 2
        while half:
            rotation = INTS([(lane + half) % LANES for lane in range(LANES)])
            sums, half = builder.fadd(sums, builder.shuffle_vector(sums, sums, rotation)), half // 2
        return builder.extract_element(sums, I32(0))

    return types.float32(VECTOR), generate


@intrinsic
def load(typer: Any, array: Any, index: Any, count: Any) -> Any:
    """The `count` values at `index`, at most LANES of them, and zero in the other lanes."""
    stored, suffix = (FLOATS, "f32") if array.dtype == types.float32 else (_SHORTS, "i16")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(get_address(context, builder, array, *values[:2]), stored.as_pointer())
        slot = cgutils.alloca_once(builder, stored)
        with _branch_on_full_vector(builder, values[2]) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=1), slot)
            with part:
                arguments = pointer, I32(1), _make_lane_mask(builder, values[2]), stored(None)
                builder.store(call(builder, f"llvm.masked.load.v{LANES}{suffix}.p0", stored, *arguments), slot)
        raw = builder.load(slot)
        if stored is FLOATS:
            return raw
        return builder.bitcast(builder.shl(builder.zext(raw, INTS), _make_int_vector(16)), FLOATS)

    return VECTOR(array, types.intp, types.intp), generate


class _Bfloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bfloat)

    def __hash__(self) -> int:
        return hash(_Bfloat)


BFLOAT = _Bfloat()


def _round_to_bfloat16(builder: Any, vector: Any) -> Any:
    halves = ir.VectorType(BFLOAT, LANES)
    return builder.bitcast(call(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", halves, vector), _SHORTS)


@intrinsic
def store(typer: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes, at most LANES of them, at `index`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        raw, suffix = _to_vector(context, builder, vector, values[3]), "f32"
        if array.dtype != types.float32:
            raw, suffix = _round_to_bfloat16(builder, raw), "i16"
        pointer = builder.bitcast(get_address(context, builder, array, *values[:2]), raw.type.as_pointer())
        with _branch_on_full_vector(builder, values[2]) as (whole, part):
            with whole:
                builder.store(raw, pointer, align=1)
            with part:
                mask = _make_lane_mask(builder, values[2])
                call(builder, f"llvm.masked.store.v{LANES}{suffix}.p0", ir.VoidType(), raw, pointer, I32(1), mask)

    return types.none(array, types.intp, types.intp, vector), generate


@intrinsic
def store_words(typer: Any, array: Any, word: Any, low: Any, high: Any) -> Any:
    """Write LANES 32-bit words: `low` as float32, or else `low` and `high` in pairs, each exactly a bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words, upper = (builder.bitcast(vector, INTS) for vector in values[2:])
        if array.dtype != types.float32:
            words = builder.or_(builder.lshr(words, _make_int_vector(16)), upper)
        base = builder.bitcast(get_address(context, builder, array, values[0], I32(0)), I32.as_pointer())
        builder.store(words, builder.bitcast(builder.gep(base, [values[1]]), INTS.as_pointer()), align=4)

    return types.none(array, types.intp, VECTOR, VECTOR), generate


@intrinsic
def prefetch(typer: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at `index`, which may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(get_address(context, builder, array, *values), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))

    return types.none(array, types.intp), generate


@intrinsic
def uniform(typer: Any, seed: Any, index: Any) -> Any:
    """Numbers in [0, 1) that depend only on the 64-bit seed and on index + lane.

    The index is keyed with one half of the seed before MurmurHash3's finaliser and the other inside it,
    so the streams of two seeds are not shifted copies of each other.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = values[0], builder.lshr(values[0], values[0].type(32)), values[1]
        low, high, start = (broadcast(builder, builder.trunc(value, I32)) for value in halves)
        bits = builder.add(start, INTS(list(range(LANES))))
        for key, shift, factor in ((low, 16, 0x85EBCA6B), (high, 13, 0xC2B2AE35)):
            bits = builder.add(bits, key)
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _make_int_vector(shift))), _make_int_vector(factor))
        return builder.fmul(builder.sitofp(builder.lshr(bits, _make_int_vector(8)), FLOATS), FLOATS([2.0**-24] * LANES))

    return VECTOR(types.int64, types.intp), generate
