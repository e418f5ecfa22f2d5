"""A numba type for eight float32 values in one SIMD register, with arithmetic and random number generators.

numba vectorizes only long, simple loops, and does not fix their summation order. `Vector` gives the Gibbs sampler and
the random forest the speed of BLAS on short vectors, with a fixed order of operations. LLVM maps it to AVX or NEON.
The intrinsics work only inside compiled code. After editing this file, delete `__pycache__`, because numba does not
invalidate the cached kernels that depend on it.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANE_COUNT = 8
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)

type Vector = Any


class _VectorType(types.Type):
    """The numba type of a `Vector`."""

    def __init__(self) -> None:
        super().__init__("Float32x8")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """The numba data model that represents a `Vector` as an LLVM vector."""

    def __init__(self, model_manager: Any, numba_type: Any) -> None:
        super().__init__(model_manager, numba_type, _FLOAT_VECTOR)


def _make_constant(vector_type: Any, value: float) -> Any:
    """Make an LLVM constant of `vector_type` with `value` in every lane."""
    return ir.Constant(vector_type, [value] * LANE_COUNT)


def _emit_broadcasts(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return `arguments` as LLVM vectors, broadcasting each scalar to all lanes."""
    vectors = []
    for numba_type, value in zip(signature.args, arguments, strict=True):
        if numba_type != _VECTOR:
            scalar = context.cast(builder, value, numba_type, types.float32)
            first_lane = builder.insert_element(_make_constant(_FLOAT_VECTOR, 0), scalar, ir.IntType(32)(0))
            value = builder.shuffle_vector(first_lane, first_lane, _make_constant(_INT_VECTOR, 0))
        vectors.append(value)
    return vectors


def _emit_address(context: Any, builder: Any, signature: Any, arguments: Any, vector_type: Any = _FLOAT_VECTOR) -> Any:
    """Emit the unchecked address of `array[index]`, for a C-ordered array whose last axis has `LANE_COUNT` entries."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = ir.IntType(64)(0)
    for axis, index in enumerate(cgutils.unpack_tuple(builder, arguments[1])):
        index = context.cast(builder, index, signature.args[1][axis], types.int64)
        offset = builder.add(builder.mul(offset, builder.extract_value(array.shape, axis)), index)
    return builder.gep(builder.bitcast(array.data, vector_type.as_pointer()), [offset])


def _emit_llvm_call(builder: Any, name: str, *vectors: Any) -> Any:
    """Emit a call of the LLVM vector intrinsic `name` on `vectors`."""
    function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANE_COUNT}f32")
    return builder.call(function, vectors)


def _define_elementwise(emit_operation: Any, *argument_types: Any) -> Any:
    """Return the signature and code generator of an intrinsic that calls `emit_operation(builder, *vectors)`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_operation(builder, *_emit_broadcasts(context, builder, signature, arguments))

    return _VECTOR(*argument_types), codegen


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` as a vector."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_address(context, builder, signature, arguments), align=4)

    return _VECTOR(array, index), codegen


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Assign `vector` to `array[index]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_address(context, builder, signature, arguments), align=4)

    return types.void(array, index, vector), codegen


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the CPU cache. An out-of-bounds `index` is safe."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(_emit_address(context, builder, signature, arguments), cgutils.voidptr_t)
        builder.call(function, [address, int32(0), int32(2), int32(1)])

    return types.void(array, index), codegen


@intrinsic
def extract_lane(typing_context: Any, vector: Any, lane: Any) -> Any:
    """Return the scalar `vector[lane]`."""
    return types.float32(vector, lane), lambda _, builder, __, arguments: builder.extract_element(*arguments)


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return _define_elementwise(lambda _, vector: vector, scalar)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return the fused multiply-add `a * b + c`."""
    return _define_elementwise(lambda builder, *vectors: _emit_llvm_call(builder, "fmuladd", *vectors), a, b, c)


@intrinsic
def sqrt(typing_context: Any, a: Any) -> Any:
    """Return the square root of each lane of `a`."""
    return _define_elementwise(lambda builder, vector: _emit_llvm_call(builder, "sqrt", vector), a)


@intrinsic
def select_greater(typing_context: Any, a: Any, b: Any, value: Any) -> Any:
    """Return `value` in the lanes where `a > b`, and 0 in the others."""

    def emit_select(builder: Any, a: Any, b: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), value, _make_constant(_FLOAT_VECTOR, 0))

    return _define_elementwise(emit_select, a, b, value)


@intrinsic
def add_pairs(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the horizontal sums `a[0] + a[1], ..., b[6] + b[7]`. Three rounds reduce eight vectors to their sums."""

    def emit_horizontal_add(builder: Any, a: Any, b: Any) -> Any:
        masks = [ir.Constant(_INT_VECTOR, list(range(start, 2 * LANE_COUNT, 2))) for start in (0, 1)]
        return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

    return _define_elementwise(emit_horizontal_add, a, b)


def _register_operator(operation: Any, instruction: str) -> None:
    """Overload the binary `operation` for vectors with the LLVM `instruction`."""

    @intrinsic
    def apply_instruction(typing_context: Any, a: Any, b: Any) -> Any:
        return _define_elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b), a, b)

    @overload(operation)
    def select_implementation(a, b):  # type: ignore[no-untyped-def]  # numba requires the lambda's exact signature
        return (lambda a, b: apply_instruction(a, b)) if _VECTOR in (a, b) else None


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


@intrinsic
def _split_exponent(typing_context: Any, vector: Any) -> Any:
    """Return `(m, e)` such that the positive `vector` equals `m * 2**e`, with `m` between 1/√2 and √2."""
    return_type = types.UniTuple(_VECTOR, 2)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, shift = builder.bitcast(arguments[0], _INT_VECTOR), _make_constant(_INT_VECTOR, 23)
        min_mantissa_bits = _make_constant(_INT_VECTOR, int(np.float32(0.5**0.5).view(np.int32)))
        exponent = builder.ashr(builder.sub(bits, min_mantissa_bits), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOAT_VECTOR)
        return context.make_tuple(builder, return_type, [mantissa, builder.sitofp(exponent, _FLOAT_VECTOR)])

    return return_type(vector), codegen


@intrinsic
def draw_uniform(typing_context: Any, states: Any, index: Any) -> Any:
    """Draw from (0, 1) in each lane, with Blackman and Vigna's xoshiro128+. `index` is `(stream, 0)`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def make_int(value: int) -> Any:
            return _make_constant(_INT_VECTOR, value)

        base_address = _emit_address(context, builder, signature, arguments, _INT_VECTOR)
        addresses = [builder.gep(base_address, [ir.IntType(32)(word_index)]) for word_index in range(4)]
        a, b, c, d = (builder.load(address, align=4) for address in addresses)
        high_bits = builder.or_(builder.lshr(builder.add(a, d), make_int(8)), make_int(1))
        c, d = builder.xor(c, a), builder.xor(d, b)
        rotated = builder.or_(builder.shl(d, make_int(11)), builder.lshr(d, make_int(21)))
        next_state = builder.xor(a, d), builder.xor(b, c), builder.xor(c, builder.shl(b, make_int(9))), rotated
        for word, address in zip(next_state, addresses, strict=True):
            builder.store(word, address, align=4)
        return builder.fmul(builder.sitofp(high_bits, _FLOAT_VECTOR), _make_constant(_FLOAT_VECTOR, 2.0**-24))

    return _VECTOR(states, index), codegen


def allocate_aligned(*shape: int) -> np.ndarray:
    """Allocate float32 zeros aligned to a 64-byte cache line, so that no vector spans two lines."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, dtype=np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


def create_rng_state(seed: np.random.SeedSequence) -> np.ndarray:
    """Create the (4, `LANE_COUNT`) state of one random stream. `draw_uniform` takes a stack of them."""
    return seed.generate_state(4 * LANE_COUNT).reshape(4, LANE_COUNT)


njit_inline = njit(forceinline=True, error_model="numpy", _nrt=False)
"""A decorator for small functions that allocate nothing, so that numba can skip reference counting on their arrays."""


@njit_inline
def sum_lanes(vector: Vector) -> float:
    """Return the sum of the lanes of `vector`."""
    for _ in range(3):
        vector = add_pairs(vector, vector)
    return extract_lane(vector, 0)


@njit_inline
def log(vector: Vector) -> Vector:
    """Return the natural logarithm to float32 precision, from the series of 2 artanh((m - 1) / (m + 1))."""
    mantissa, exponent = _split_exponent(vector)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return fma(exponent, math.log(2), ratio * fma(fma(fma(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2))


@njit_inline
def draw_normal(states: np.ndarray, stream: int) -> Vector:
    """Draw a standard normal variate in each lane, by the Box-Muller method."""
    angle = fma(draw_uniform(states, (stream, 0)), math.pi, -math.pi / 2)
    square = angle * angle
    sine = fma(fma(square, -1 / 39916800, 1 / 362880), square, -1 / 5040)
    sine = angle * fma(fma(fma(sine, square, 1 / 120), square, -1 / 6), square, 1)
    return sine * sqrt(log(draw_uniform(states, (stream, 0))) * -2)


@njit_inline
def draw_gamma(shape: float, states: np.ndarray, stream: int) -> float:
    """Draw one scalar from Gamma(`shape`, 1), by Marsaglia and Tsang's method."""
    multiplier = 1.0 if shape >= 1 else extract_lane(draw_uniform(states, (stream, 0)), 0) ** (1 / shape)
    d = shape + (shape < 1) - 1 / 3
    while True:
        z = np.float64(extract_lane(draw_normal(states, stream), 0))
        cube = (1 + z / math.sqrt(9 * d)) ** 3
        log_uniform = math.log(extract_lane(draw_uniform(states, (stream, 0)), 0))
        if cube > 0 and log_uniform < z * z / 2 + d * (1 - cube + math.log(cube)):
            return d * cube * multiplier
