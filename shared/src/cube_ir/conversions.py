"""How NumPy holds each scalar type, and `cast` between any two of them.

NumPy has no bf16 and no 8-bit floats, so those are held as their bits; tf32 is held as the f32 of equal value.
Where a format cannot hold a value:

| Format | Too large | Infinity | NaN |
|---|---|---|---|
| f16, bf16, tf32 | infinity | infinity | NaN |
| e4m3, e5m2, ue8m0 | largest | largest | NaN |
| e2m3, e3m2, e2m1 | largest | largest | the largest positive value |

ue8m0 has no sign and no zero: it takes the magnitude, and anything too small becomes 2**-127.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cube_ir.types import BF16, BOOL, E2M1, E2M3, E3M2, E4M3, E5M2, F16, F32, F64, TF32, UE8M0, Scalar

Array = Any  # a NumPy array or scalar


class _Codes(NamedTuple):
    """The bits, without a sign, that each kind of value becomes."""

    overflow: int
    infinity: int
    nan: int


_CODES = {
    BF16: _Codes(0x7F80, 0x7F80, 0x7FC0),
    TF32: _Codes(0x3FC00, 0x3FC00, 0x3FE00),
    E5M2: _Codes(0x7B, 0x7B, 0x7E),
    E4M3: _Codes(0x7E, 0x7E, 0x7F),
    UE8M0: _Codes(0xFE, 0xFE, 0xFF),
    E2M3: _Codes(0x1F, 0x1F, 0x1F),
    E3M2: _Codes(0x1F, 0x1F, 0x1F),
    E2M1: _Codes(0x7, 0x7, 0x7),
}


@cache
def dtype(type: Scalar) -> np.dtype[Any]:
    """The NumPy type that holds values of `type`."""
    if type is BOOL:
        return np.dtype(bool)
    letter = "f" if type in (F16, F32, F64, TF32) else "i" if type.is_signed else "u"
    return np.dtype(f"{letter}{type.size}")


@cache
def bits_dtype(type: Scalar) -> np.dtype[Any]:
    """The unsigned NumPy type of the same size."""
    return np.dtype(f"u{type.size}")


def widen(values: Array, type: Scalar) -> Array:
    """Floats as the f32 or f64 of equal value."""
    if type is BF16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    if type.size == 1:
        return _every_value(type)[values]
    return values.astype(np.float32) if type is F16 else values


def narrow(values: Array, type: Scalar) -> Array:
    """NumPy floats, rounded once to `type`."""
    if type not in _CODES:
        return values.astype(dtype(type))
    codes, mantissa = _CODES[type], type.mantissa
    magnitude = np.abs(values).astype(np.float64)
    finite = np.where(np.isfinite(magnitude), magnitude, 0)
    least = 1 - type.bias - (type is UE8M0)
    exponent = np.frexp(np.maximum(finite, 2.0**least))[1] - 1
    # A significand that rounds up to the next power of two carries into the exponent's field by itself.
    significand = np.rint(np.ldexp(finite, mantissa - exponent)).astype(np.int64)
    bits = np.clip((exponent - least << mantissa) + significand - (type is UE8M0), 0, codes.overflow)
    bits = np.where(np.isnan(magnitude), codes.nan, np.where(np.isinf(magnitude), codes.infinity, bits))
    if type is not UE8M0:
        negative = np.signbit(values) & (~np.isnan(values) | (codes.nan != codes.overflow))
        bits = bits | negative.astype(np.int64) << type.exponent + mantissa
    if type is TF32:
        bits = bits << F32.mantissa - mantissa
    return bits.astype(bits_dtype(type)).view(dtype(type))


def cast(values: Array, source: Scalar, target: Scalar) -> Array:
    if source is target:
        return values
    if source.is_float:
        values = widen(values, source)
    if target is BOOL:
        return values != 0
    if target.is_integer:
        return _saturate(values, target) if source.is_float else values.astype(dtype(target))
    if not source.is_float and target not in (F32, F64):
        values = _sticky_double(values) if source.bits == 64 else values.astype(np.float64)
    return narrow(values, target)


@cache
def _every_value(type: Scalar) -> Array:
    """The f32 that each byte stands for in a format of 8 bits or fewer."""
    byte, codes, width = np.arange(256), _CODES[type], type.exponent + type.mantissa
    code = byte & (1 << width) - 1
    field, fraction = code >> type.mantissa, code & (1 << type.mantissa) - 1
    normal = (field > 0) | (type is UE8M0)
    values = np.ldexp(fraction / 2**type.mantissa + normal, field + ~normal - type.bias)
    infinite = (code == codes.overflow + 1) & (type is E5M2)  # it can be read, though no cast gives it
    values = np.where(code <= codes.overflow, values, np.where(infinite, np.inf, np.nan))
    return np.where(byte >> width & 1, -values, values).astype(np.float32)


def _saturate(values: Array, type: Scalar) -> Array:
    held = dtype(type).type
    # One past the highest integer is a power of two, so it is exact as a float where the highest may not be.
    too_large = values >= float(type.highest + 1)
    inside = np.where(too_large | np.isnan(values), 0, np.maximum(values, float(type.lowest)))
    return np.where(too_large, held(type.highest), inside.astype(held))


def _sticky_double(values: Array) -> Array:
    """64-bit integers as doubles that round to a narrow float just as the integers do."""
    magnitude = np.abs(values).astype(np.uint64)
    dropped = np.where(magnitude >> 53 != 0, magnitude & 0x7FF, 0)
    kept = (magnitude - dropped | (dropped != 0).astype(np.uint64) << 11).astype(np.float64)
    return np.where(values < 0, -kept, kept)
