"""exp and what is made of it. All write x as n ln 2 + r, so that e^x = 2^n e^r with |r| <= ln 2 / 2."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cube_ir.types import F32, Scalar
from cube_lower.formula import Term, apply, at_least, at_most, copysign, fma, mul_add, where
from cube_lower.maths import coefficients, tables
from cube_lower.maths.floats import (
    Pair,
    Table,
    bits_of,
    exact_sum,
    horner,
    odd_polynomial,
    polynomial,
    product_sum,
    quotient,
    rounder,
)
from cube_lower.maths.shortcuts import lookup, offered, table_length

LN2 = math.log(2)
_NATURAL, _BINARY = (coefficients.EXP, coefficients.EXP_STEP), (coefficients.EXP2, coefficients.EXP2_STEP)


class Reduced(NamedTuple):
    code: Term  # a float whose low bits hold n plus an offset
    n: Term
    coarse: Term  # r, exact but for the small part of n ln 2
    steps: int = 1  # n is a multiple of 1 / steps

    def remainder(self) -> Term:
        return mul_add(self.n, -coefficients.LN2[self.n.type][1], self.coarse)

    def remainder_pair(self) -> Pair:
        r = self.remainder()
        return Pair(r, mul_add(self.n, -coefficients.LN2[r.type][1], self.coarse - r))


def _reduce(x: Term, offset: int, steps: int = 1) -> Reduced:
    shift = rounder(x.type) / steps + offset
    code = mul_add(x, 1 / LN2, shift)
    n = code - shift
    return Reduced(code, n, mul_add(n, -coefficients.LN2[x.type][0], x), steps)


def _reduce_binary(x: Term, offset: int, steps: int = 1) -> Reduced:
    """x = n + r."""
    shift = rounder(x.type) / steps + offset
    code = x + shift
    n = code - shift
    return Reduced(code, n, x - n, steps)


def _power(code: Term) -> Term:
    """2^n from a code whose offset is the bias: 0 just below the normal range and infinity just above."""
    return (code.bits << code.type.mantissa).bitcast(code.type)


def _scale(x: Term, reduced: Reduced, exponent: int = 0) -> Term:
    """x 2^(floor(n) + exponent), where the code's offset is twice the bias plus `exponent`."""
    if offered(x).exponents:
        return apply("scale", x, reduced.n + exponent if exponent else reduced.n)
    # Two steps reach subnormals and overflow rightly.
    type, whole = x.type, reduced.code.bits >> reduced.steps.bit_length() - 1
    half = whole >> 1
    return x * (half << type.mantissa).bitcast(type) * (whole - half << type.mantissa).bitcast(type)


def saturation(type: Scalar) -> int:
    """Past this, 2^x is 0 or infinite."""
    return type.bias + type.mantissa + 2


def _clamp(x: Term, low: float, high: float) -> Term:
    return at_most(at_least(x, low), high)


def _steps(x: Term) -> int:
    """A table of 2^(k / steps) leaves a smaller r. In f64 its rounding would cost more than the bound allows."""
    return len(tables.POWERS) if x.type is F32 and table_length(x) >= len(tables.POWERS) else 1


def _exponential(reduced: Reduced, r: Term, whole: Table, stepped: Table) -> Term:
    """2^n (1 + r P(r)), with the polynomial that suits the size of r."""
    if reduced.steps > 1:
        power = lookup(reduced.code.bits, tables.POWERS, r)
        return _scale(mul_add(power * r, polynomial(r, stepped), power), reduced)
    if offered(r).fused:
        return _scale(mul_add(r, polynomial(r, whole), 1), reduced)
    first, *rest = whole[r.type]  # keeps the extra roundings to the smaller terms
    return _scale(1 + (r + r * horner(r, [first - 1, *rest])), reduced)


def exp(x: Term, fast: bool) -> Term:
    offset, limit = x.type.bias, saturation(x.type) * LN2
    if offered(x).exponents:  # `scale` takes any n, so it is enough to tame the r of a huge x
        reduced = _reduce(x, 0, _steps(x))
        return _exponential(reduced, apply("limit", reduced.remainder(), 0.5), *_NATURAL)
    if fast:
        reduced = _reduce(_clamp(x, -offset * LN2, (offset + 1) * LN2), offset)
        r = reduced.remainder()
        return mul_add(r, polynomial(r, coefficients.EXP_SHORT), 1) * _power(reduced.code)
    reduced = _reduce(_clamp(x, -limit, limit), 2 * offset, _steps(x))
    return _exponential(reduced, reduced.remainder(), *_NATURAL)


def exp_of_sum(x: Pair) -> Term:
    """For an x below saturation. It takes no table, whose rounding would spoil powers such as 3^4."""
    reduced = _reduce(x.head, 2 * x.head.type.bias)
    return _exponential(reduced, reduced._replace(coarse=x.tail).remainder() + reduced.coarse, *_NATURAL)


def exp2(x: Term, fast: bool) -> Term:
    offset, limit = x.type.bias, saturation(x.type)
    if offered(x).exponents:
        reduced = _reduce_binary(x, 0, _steps(x))
        return _exponential(reduced, apply("limit", reduced.coarse, 0.5), *_BINARY)
    if fast:
        code, _, r, _ = _reduce_binary(_clamp(x, -offset, offset + 1), offset)
        return mul_add(r, polynomial(r, coefficients.EXP2_SHORT), 1) * _power(code)
    reduced = _reduce_binary(_clamp(x, -limit, limit), 2 * offset, _steps(x))
    return _exponential(reduced, reduced.coarse, *_BINARY)


def _scaled_expm1(x: Term, exponent: int) -> Pair:
    """(e^x - 1) 2^exponent. The tail may be a sixth of the head."""
    reduced = _reduce(x, x.type.bias + exponent)
    r, lost = reduced.remainder_pair()
    curve = fma(r, fma(r, polynomial(r, coefficients.EXPM1), lost), lost)
    power, one = _power(reduced.code), 2.0**exponent
    base = power - one
    head, tail = product_sum(power, r, base)
    return Pair(head, mul_add(power, curve, tail + ((power - base) - one)))


def expm1(x: Term, fast: bool) -> Term:
    # Halved, because 2^n itself may overflow when the answer does not.
    type = x.type
    head, tail = _scaled_expm1(_clamp(x, -(type.mantissa + 4) * LN2, (type.bias + 1.25) * LN2), -1)
    return where(abs(x) < 2.0 ** -(type.mantissa + 2), x, (head + tail) * 2)


def _hyperbolic(x: Term, odd: bool) -> Term:
    """2^(n - 1) (e^r + 4^-n e^-r), or the difference, from the even and odd parts of e^r."""
    type = x.type
    offset = 2 * type.bias - 1
    reduced = _reduce(at_most(abs(x), (type.bias + 3) * LN2), offset)
    bounded = at_most(reduced.code, rounder(type) + offset + type.mantissa).bits
    small = (bits_of(type, 1) + (offset << type.mantissa + 1) - (bounded << type.mantissa + 1)).bitcast(type)
    even_weight, odd_weight = (1 - small, 1 + small) if odd else (1 + small, 1 - small)

    r, lost = (reduced.remainder(), None) if type is F32 else reduced.remainder_pair()
    square = r * r
    cube, series = r * square, polynomial(square, coefficients.SINH)
    sinh_rest = cube * series if lost is None else mul_add(cube, series, lost)
    cosh_rest = square * polynomial(square, coefficients.COSH)
    rest = even_weight * cosh_rest if odd else mul_add(even_weight, cosh_rest, small)
    rest = fma(odd_weight, r, mul_add(odd_weight, sinh_rest, rest))
    return _scale(rest + (even_weight if odd else 1), reduced, -1)


def sinh(x: Term, fast: bool) -> Term:
    return copysign(_hyperbolic(x, odd=True), x)


def cosh(x: Term, fast: bool) -> Term:
    return _hyperbolic(x, odd=False)


def _by_pieces(x: Term, choices: Mapping[tuple[Scalar, int], tables.Pieces]) -> Term | None:
    """An odd function that levels off, as a polynomial around the nearest multiple of a step. None without tables."""
    pieces = choices.get((x.type, table_length(x)))
    if pieces is None:
        return None
    step, end, slope_tail, rows = pieces
    size = at_most(abs(x), end)
    if math.log2(step).is_integer():
        code, _, r, _ = _reduce_binary(size, 0, round(1 / step))
    else:
        code = mul_add(size, 1 / step, rounder(x.type))
        r = mul_add(code - rounder(x.type), -step, size)
    value, *higher = (lookup(code.bits, row, x) for row in rows)
    return copysign(horner(r, [mul_add(r, slope_tail, value) if slope_tail else value, *higher]), x)


def tanh(x: Term, fast: bool) -> Term:
    if (result := _by_pieces(x, tables.TANH)) is not None:
        return result
    size = at_most(abs(x), (x.type.mantissa + 4) * LN2 / 2)
    if x.type is F32 or fast:
        reduced = _reduce(size + size, x.type.bias)
        r = reduced.remainder()
        series = polynomial(r, coefficients.EXP_SHORT if fast else coefficients.EXP)
        result = 1 - 2 / mul_add(mul_add(r, series, 1), _power(reduced.code), 1)
        if not fast:
            result = where(size < 0.625, odd_polynomial(size, size * size, coefficients.TANH), result)
        return copysign(result, x)
    top = exact_sum(*_scaled_expm1(size + size, 0))
    bottom = exact_sum(at_least(top.head, 2), at_most(top.head, 2))
    return copysign(quotient(top, Pair(bottom.head, bottom.tail + top.tail)), x)


def erf(x: Term, fast: bool) -> Term:
    if (result := _by_pieces(x, tables.ERF)) is not None:
        return result
    size = at_most(abs(x), 4 if x.type is F32 else 6)
    near = mul_add(size, polynomial(size * size, coefficients.ERF), size)
    code, _, r, _ = _reduce_binary(polynomial(size - 1, coefficients.ERFC), x.type.bias)
    series = polynomial(r, coefficients.EXP2_SHORT)
    far = mul_add(-mul_add(r, series, 1), _power(code), 1)
    return copysign(where(size > 1, far, near), x)
