"""exp, log and sqrt for compiled code, with no branch and no call, so that they run in SIMD registers.

All take float32 or float64, plain or as `Lanes`, and are right to a few units in the last place.
A simple loop over plain floats that uses them is vectorised by LLVM.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from beliefmesh.base.lanes import Lanes, call_llvm

_LN2_HIGH = 0.693359375  # so few bits that its product with an exponent is exact
_LN2_LOW = -2.1219444005469058e-4


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    exp_terms: int
    log_terms: int


_FORMAT_FOR_BITS = {32: _Format(23, 127, 8, 5), 64: _Format(52, 1023, 13, 10)}


class _Emitter:
    """LLVM instructions for one float type, scalar or vector, that take Python numbers too."""

    def __init__(self, builder: Any, real: Any, bits: int) -> None:
        self.builder, self.real, self.format = builder, real, _FORMAT_FOR_BITS[bits]
        self.whole = self.shaped(ir.IntType(bits))

    def shaped(self, element: Any) -> Any:
        return ir.VectorType(element, self.real.count) if isinstance(self.real, ir.VectorType) else element

    def value(self, operand: Any) -> Any:
        if isinstance(operand, ir.Value):
            return operand
        kind = self.real if isinstance(operand, float) else self.whole
        return ir.Constant(kind, [operand] * kind.count if isinstance(kind, ir.VectorType) else operand)

    def __call__(self, instruction: str, *operands: Any) -> Any:
        return getattr(self.builder, instruction)(*map(self.value, operands))

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        product = self.builder.fmul(self.value(a), self.value(b), flags=["contract"])
        return self.builder.fadd(product, self.value(c), flags=["contract"])

    def polynomial(self, x: Any, coefficients: Sequence[Any]) -> Any:
        """Estrin's scheme: its chain of dependent steps is a third as long as Horner's."""
        while len(coefficients) > 1:
            pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
            unpaired = coefficients[len(coefficients) // 2 * 2 :]
            coefficients = [*(self.multiply_add(high, x, low) for low, high in pairs), *unpaired]
            x = self("fmul", x, x)
        return coefficients[0]

    def choose(self, x: Any, symbol: str, bound: float, chosen: Any, other: Any) -> Any:
        return self("select", self.builder.fcmp_ordered(symbol, x, self.value(bound)), chosen, other)


def _emit_exp(emit: _Emitter, x: Any) -> Any:
    """exp x = 2^n exp r, with |r| <= ln 2 / 2."""
    mantissa_bits, bias, terms, _ = emit.format
    rounder = 1.5 * 2.0**mantissa_bits + bias  # adding it leaves n + bias in the lowest bits
    rounded = emit.multiply_add(x, 1 / math.log(2), rounder)
    n = emit("fsub", rounded, rounder)
    r = emit.multiply_add(n, -_LN2_LOW, emit.multiply_add(n, -_LN2_HIGH, x))
    power = emit("shl", emit.builder.bitcast(rounded, emit.whole), mantissa_bits)
    series = emit.polynomial(r, [1 / math.factorial(k) for k in range(terms)])
    result = emit("fmul", series, emit.builder.bitcast(power, emit.real))
    result = emit.choose(x, ">", (bias + 0.49) * math.log(2), math.inf, result)
    return emit.choose(x, "<", (1 - bias) * math.log(2), 0.0, result)


def _emit_log(emit: _Emitter, x: Any) -> Any:
    """log x = n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is within √2 of 1."""
    mantissa_bits, bias, _, terms = emit.format
    builder, one = emit.builder, bias << mantissa_bits
    carry = round((2 - math.sqrt(2)) * 2**mantissa_bits)  # takes a mantissa above √2 to the next power
    shifted = emit("add", builder.bitcast(x, emit.whole), carry)
    biased = builder.trunc(emit("lshr", shifted, mantissa_bits), emit.shaped(ir.IntType(32)))
    n = emit("fsub", builder.sitofp(biased, emit.real), float(bias))
    m = builder.bitcast(emit("add", emit("and_", shifted, 2**mantissa_bits - 1), one - carry), emit.real)
    s = emit("fdiv", emit("fsub", m, 1.0), emit("fadd", m, 1.0))
    series = emit.polynomial(emit("fmul", s, s), [2 / (2 * k + 1) for k in range(terms)])
    result = emit.multiply_add(n, math.log(2), emit("fmul", s, series))
    return emit.choose(x, "==", 0.0, -math.inf, emit.choose(x, "<", math.inf, result, x))


def _typed(x: Any, formula: Callable[[_Emitter, Any], Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = (x.dtype if isinstance(x, Lanes) else x).bitwidth
        return formula(_Emitter(builder, values[0].type, bits), values[0])

    return x(x), lower


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """e^x. Results below the normal range become 0, and those in its top half-octave infinity."""
    return _typed(x, _emit_exp)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "sqrt", x, values[0])

    return x(x), lower


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """The natural log of zero, a normal positive number, infinity or NaN."""
    return _typed(x, _emit_log)
