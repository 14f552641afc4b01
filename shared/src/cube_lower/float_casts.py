"""Casts to and from the floats narrower than f32, by integer operations and with exactly one rounding.

    %y: f32 = cast %x:bf16    ->    %y: f32 = bitcast (shl (cast (bitcast %x)), 16)
    %y: f16 = cast %x:f64     ->    %y: f16 = cast (%x as an f32, rounded to odd)

Everything passes through f32, so a target's own conversions from and to f32 are used where it has them.
`cube_ir.conversions` says what becomes of values that a format cannot hold.
"""

import math

from cube_ir.types import E4M3, E5M2, F16, F32, F64, U16, U32, UE8M0, Scalar, Type, integer
from cube_lower.formula import Term, apply, at_most, mul_add, where
from cube_lower.maths.floats import bits_of, sign_bit, smallest_normal

_INFINITY, _QUIET = bits_of(F32, math.inf), 1 << F32.mantissa - 1


def is_small(type: Type) -> bool:
    return isinstance(type, Scalar) and type.is_float and type not in (F32, F64)


def cast(x: Term, target: Scalar) -> Term:
    if x.type is target:
        return x
    if target is F32:
        return _decode(x)
    if x.type is F32:
        return _encode(x, target)
    return _to_f32(x, target).cast(target)


def round_to_odd(nearest: Term, inexact: Term, too_large: Term) -> Term:
    """Truncates instead, and sets the last bit if anything was lost: a later rounding then sees no false tie."""
    bits = nearest.bits
    return (bits - too_large.cast(bits.type) | inexact.cast(bits.type)).bitcast(nearest.type)


def _to_f32(x: Term, target: Scalar) -> Term:
    """An f32 that becomes the same value of `target` as x does."""
    if x.type is F64:
        nearest = x.cast(F32)
        back = nearest.cast(F64)
        return round_to_odd(nearest, back.differs(x), abs(back) > abs(x))
    # A format with a shorter exponent has overflowed long before an integer is inexact in f32.
    if x.type.is_integer and x.type.bits >= 32 and target.exponent == F32.exponent:
        size = (abs(x) if x.type.is_signed else x).bits
        dropped = size.literal(size.type.highest >> F32.mantissa + 1) >> apply("leading_zeros", size)
        x = ((x.bits | (x.bits & dropped) + dropped) & ~dropped).bitcast(x.type)
    return x.cast(F32)


def _largest_code(type: Scalar) -> int:
    """The bits of the largest finite value. Codes above it, if any, are infinity and NaN."""
    ones = (1 << type.exponent + type.mantissa) - 1
    return ones - (1 << type.mantissa if type in (F16, E5M2) else type is E4M3)


def _shift(type: Scalar) -> int:
    """From the last bit of this format's mantissa to that of f32."""
    return F32.mantissa - type.mantissa


def _rebias(type: Scalar) -> int:
    return F32.bias - type.bias << F32.mantissa


def _decode(x: Term) -> Term:
    type = x.type
    if type is E5M2:
        return (x.bits.cast(U16) << 8).bitcast(F16).cast(F32)
    bits = x.bits.cast(U32)
    if type is UE8M0:  # both of its end codes have the quiet bit as f32
        power = bits << F32.mantissa
        return where(bits.equals(0) | bits.equals(0xFF), power | _QUIET, power).bitcast(F32)
    if type.exponent == F32.exponent:
        return (bits if type.bits == 32 else bits << 32 - type.bits).bitcast(F32)

    width = type.exponent + type.mantissa
    aligned = (bits & (1 << width) - 1) << _shift(type)
    as_normal = (aligned + _rebias(type)).bitcast(F32)
    # A subnormal has no leading one and the exponent of the smallest normal. No f32 here is subnormal itself.
    size = at_most(as_normal, mul_add(as_normal, 2, -smallest_normal(type))).bits
    if type in (F16, E4M3):
        size = where(aligned.signed_bits > _largest_code(type) << _shift(type), aligned | _INFINITY, size)
    return (size | bits << 31 - width & sign_bit(F32)).bitcast(F32)


def _encode(x: Term, type: Scalar) -> Term:
    if type is UE8M0:
        code = _power_code(x)
    elif type.exponent == F32.exponent:
        code = _truncated_code(x, type)
    else:
        code = _general_code(x, type)
    return code.cast(integer(type.bits, signed=False)).bitcast(type)


def _power_code(x: Term) -> Term:
    size = abs(x).signed_bits
    nearest = (at_most(size, bits_of(F32, 2.0**127)) + _QUIET) >> F32.mantissa
    return where(size > _INFINITY, 0xFF, where(size < bits_of(F32, 1.5 * 2.0**-127), 0, nearest))


def _truncated_code(x: Term, type: Scalar) -> Term:
    """For the formats that are the top bits of an f32."""
    bits, shift = x.bits, _shift(type)
    rounded = where(x.differs(x), bits | _QUIET, bits + (bits >> shift & 1) + ((1 << shift - 1) - 1))
    return rounded & -1 << shift if type.bits == 32 else rounded >> shift


def _general_code(x: Term, type: Scalar) -> Term:
    """Only the low bits of the result count."""
    shift, largest, width = _shift(type), _largest_code(type), type.exponent + type.mantissa
    size, least = abs(x).signed_bits, bits_of(F32, smallest_normal(type))
    bounded = apply("min", size, (largest + (type is F16) << shift) + _rebias(type))  # only f16 overflows
    # Adding a power of two whose last place is the format's own makes the hardware round, subnormals too.
    lift = shift << F32.mantissa
    power = apply("max", bounded & _INFINITY, least) + lift
    significand = (bounded.bitcast(F32) + power.bitcast(F32)).signed_bits
    code = significand + (power >> shift) - (least + lift >> shift)

    sign, is_nan = x.signed_bits >> 31 - width & 1 << width, size > _INFINITY
    if type is E4M3:
        return where(is_nan, largest + 1, code) | sign
    if type in (F16, E5M2):
        return where(is_nan, largest + 1 | 1 << type.mantissa - 1, code) | sign
    return where(is_nan, code, code | sign)
