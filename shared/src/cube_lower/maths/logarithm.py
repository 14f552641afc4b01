"""log and what is made of it.

All write x as 2^e (1 + f), and use log(1 + f) = 2 atanh(s) with s = f / (2 + f). With long enough tables they write it
as 2^e c (1 + r) instead, for a c whose logarithm is listed, and need no division.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from cube_ir.ir import Constant
from cube_ir.types import F32, Scalar
from cube_lower.formula import Term, apply, at_least, copysign, fma, mul_add, where
from cube_lower.maths import coefficients, tables
from cube_lower.maths.exponential import LN2, exp2, exp_of_sum, saturation
from cube_lower.maths.floats import (
    Pair,
    Table,
    bits_of,
    exact_product,
    exact_sum,
    horner,
    polynomial,
    product_sum,
    smallest_normal,
)
from cube_lower.maths.shortcuts import lookup, offered, rarely, table_length


def _split(x: Term, fast: bool) -> list[Term]:
    """e and f, with 1 + f between the roots of 1/2 and 2. Where log x is infinite or NaN, so is e + f."""
    type = x.type
    if offered(x).exponents:
        e, mantissa = apply("exponent", x), apply("mantissa", x)
        large = mantissa > math.sqrt(2)
        return [where(large, e + 1, e), where(large, mantissa * 0.5, mantissa) - 1]
    low, base = bits_of(type, math.sqrt(0.5)), 2.0**type.mantissa

    def of_normal(x: Term) -> list[Term]:
        shifted = x.bits + (bits_of(type, 1) - low)
        f = ((shifted & (1 << type.mantissa) - 1) + low).bitcast(type) - 1
        return [_field(shifted, type) - (base + type.bias), f]

    def of_any() -> list[Term]:
        subnormal = x < smallest_normal(type)
        e, f = of_normal(where(subnormal, x * base, x))
        return [_edges(x, where(subnormal, e - type.mantissa, e)), f]

    e, f = of_normal(x)
    least = bits_of(type, smallest_normal(type))
    unusual = x.bits - least >= bits_of(type, math.inf) - least
    return rarely(unusual, (lambda: [_edges(x, e), f]) if fast else of_any, [e, f])


def _field(bits: Term, type: Scalar) -> Term:
    """2^mantissa plus the exponent field, as a float. It needs no conversion, which AVX2 lacks for 64 bits."""
    return (bits >> type.mantissa | bits_of(type, 2.0**type.mantissa)).bitcast(type)


def _edges(x: Term, result: Term, pole: float = 0) -> Term:
    """`result` where x is finite and above the pole; elsewhere what a logarithm gives."""
    below = where(x.equals(pole), x.literal(-math.inf), math.nan)
    return where(x <= pole, below, where(x < math.inf, result, x))


def _short_log(f: Term) -> Term:
    s = f / (f + 2)
    square = s * s
    return mul_add(s, mul_add(square, polynomial(square, coefficients.LOG), -f), f)


def _log_pair(f: Term, table: Table) -> Pair:
    """log(1 + f), with f - f^2 / 2 as the head."""
    s, half = f / (f + 2), f * -0.5
    square = s * s
    head, tail = product_sum(half, f, f)
    return Pair(head, mul_add(s, mul_add(square, polynomial(square, table), -(half * f)), tail))


def _natural(e: Term, f: Term, table: Table) -> Term:
    head, tail = _log_pair(f, table)
    ln2, ln2_tail = coefficients.LN2[e.type]
    return mul_add(e, ln2, head + mul_add(e, ln2_tail, tail))


class _Listed(NamedTuple):
    """The logarithm of x is head + tail + that of 1 + r. `head` and r are exact."""

    head: Term
    tail: Term
    r: Term
    logarithms: tables.Logarithms

    def total(self) -> Term:
        r, slope = self.r, self.logarithms.slope
        rest = mul_add(r, horner(r, self.logarithms.series), self.tail)
        return self.head + (r + rest if slope == 1 else fma(r, slope, rest))


def _is_listed(x: Term) -> bool:
    return offered(x).exponents and table_length(x) >= len(tables.INVERSES[x.type])


def _listed(x: Term, by_type: Mapping[Scalar, tables.Logarithms], doubled: Term | None = None) -> _Listed:
    type, inverses, logarithms = x.type, tables.INVERSES[x.type], by_type[x.type]
    e, mantissa = apply("exponent", x), apply("mantissa", x)
    if doubled is not None:
        e = where(doubled, e + 1, e)
    index = mantissa.bits >> type.mantissa - (len(inverses).bit_length() - 1)
    head, tail = (lookup(index, row, x) for row in (logarithms.heads, logarithms.tails))
    r = fma(mantissa, lookup(index, inverses, x), -1)
    # The last c is 2, so just below 1 these sums cancel to nothing.
    if not logarithms.tails[-1]:
        return _Listed(e + head, tail, r, logarithms)
    return _Listed(mul_add(e, logarithms.heads[-1], head), mul_add(e, logarithms.tails[-1], tail), r, logarithms)


def log(x: Term, fast: bool) -> Term:
    if _is_listed(x):
        return _listed(x, tables.LOG).total()
    e, f = _split(x, fast)
    # ln 2 happens to lie very near an f32, so one part of it is enough.
    short = fast or (x.type is F32 and offered(x).fused)
    return mul_add(e, LN2, _short_log(f)) if short else _natural(e, f, coefficients.LOG)


def log2(x: Term, fast: bool) -> Term:
    if _is_listed(x):
        return _listed(x, tables.LOG2).total()
    e, f = _split(x, fast)
    factor, factor_tail = coefficients.LOG2_E[x.type]
    if fast:
        return mul_add(_short_log(f), factor, e)
    head, tail = _log_pair(f, coefficients.LOG)
    return e + fma(head, factor, mul_add(tail, factor, head * factor_tail))


def log10(x: Term, fast: bool) -> Term:
    if _is_listed(x):
        return _listed(x, tables.LOG10).total()
    e, f = _split(x, fast)
    factor, factor_tail = coefficients.LOG10_E[x.type]
    if fast:
        return mul_add(_short_log(f), factor, e * math.log10(2))
    step, step_tail = coefficients.LOG10_2[x.type]
    head, tail = _log_pair(f, coefficients.LOG)
    small = mul_add(tail, factor, mul_add(head, factor_tail, e * step_tail))
    return mul_add(e, step, fma(head, factor, small))


def _log1p(x: Term, doubled: Term | None = None) -> Term:
    """For a finite x above -1; plus ln 2 where `doubled`. With 1 + f between 3/4 and 3/2, f is exact."""
    if _is_listed(x):  # for any x: `limit` removes the NaN that -1 and infinity give
        total = x + 1
        listed = _listed(total, tables.LOG, doubled)
        return listed._replace(tail=listed.tail + apply("limit", (x - (total - 1)) / total, 1)).total()
    type = x.type
    one, offset = bits_of(type, 1), 2.0**type.mantissa + type.bias
    shifted = (x + 1).bits + (one - bits_of(type, 0.75))
    step = (shifted & -1 << type.mantissa) - one  # e, in the place of the exponent
    four_over = (bits_of(type, 4) - step).bitcast(type)  # 2^-e itself can be subnormal
    f = (x.bits - step).bitcast(type) + mul_add(four_over, 0.25, -1)
    e = _field(shifted, type) - (offset if doubled is None else where(doubled, x.literal(offset - 1), offset))
    return _natural(e, f, coefficients.LOG1P)


def log1p(x: Term, fast: bool) -> Term:
    result = copysign(_log1p(x), x)
    return result if _is_listed(x) else _edges(x, result, pole=-1)


def _is_huge(x: Term) -> Term:
    """Whether adding 1 to x no longer matters. Its square overflows only later."""
    return x > 2.0 ** (x.type.mantissa + 2)


def asinh(x: Term, fast: bool) -> Term:
    size = abs(x)
    huge = _is_huge(size)
    excess = mul_add(size, size / (1 + apply("sqrt", mul_add(size, size, 1))), size)
    return where(size < math.inf, copysign(_log1p(where(huge, size, excess), huge), x), x)


def acosh(x: Term, fast: bool) -> Term:
    above, huge = x - 1, _is_huge(x)
    excess = above + apply("sqrt", mul_add(above, above, above + above))
    return where(x < 1, math.nan, where(x < math.inf, _log1p(where(huge, x, excess), huge), x))


def atanh(x: Term, fast: bool) -> Term:
    size = abs(x)
    twice = size + size
    result = _log1p(mul_add(twice, size / (1 - size), twice)) * 0.5
    return copysign(where(size < 1, result, where(size.equals(1), x.literal(math.inf), math.nan)), x)


def _long_log(x: Term) -> Pair:
    """log x with about ten bits to spare, as the exponent of a power magnifies its error. NaN if it is infinite."""
    if x.type is F32 and _is_listed(x):
        whole, tail, r, _ = _listed(x, tables.LOG)
        head, lost = product_sum(r * -0.5, r, r)
        total = exact_sum(whole, head)
        tail = mul_add(r * r * r, polynomial(r, coefficients.LOG_CUBIC), tail + lost)
        return exact_sum(total.head, total.tail + tail)
    e, f = _split(x, fast=False)
    reciprocal = 1 / (f + 2)
    s = f * reciprocal
    twice = s + s
    twice_tail = fma(-s, f, f - twice) * (reciprocal + reciprocal)
    square, square_tail = exact_product(s, s)
    cube, cube_tail = exact_product(square, s)
    third, third_tail = coefficients.TWO_THIRDS[x.type]
    head, tail = product_sum(cube, third, twice)
    tail = mul_add(mul_add(square_tail, s, cube_tail), third, tail)
    tail = tail + mul_add(twice_tail, mul_add(square, square, square), twice_tail)
    tail = mul_add(cube, mul_add(square, polynomial(square, coefficients.LOG_LONG), third_tail), tail)
    ln2, ln2_tail = coefficients.LN2[x.type]
    total = exact_sum(e * ln2, head)
    return exact_sum(total.head, total.tail + mul_add(e, ln2_tail, tail))


def pow(x: Term, y: Term, fast: bool) -> Term:
    if isinstance(y.value, Constant) and y.value.value in (-1, 1, 2, 3):
        exponent = y.value.value
        return 1 / x if exponent == -1 else x if exponent == 1 else x * x if exponent == 2 else x * x * x

    size = abs(x)
    if fast:
        product = y * log2(size, fast)
        result, in_range = exp2(product, fast), product.equals(product)
    else:
        head, tail = _long_log(size)
        product, lost = exact_product(y, head)
        result, in_range = exp_of_sum(Pair(product, mul_add(y, tail, lost))), abs(product) < saturation(x.type) * LN2
    return rarely(~(in_range & (x > 0)), lambda: [_special_power(x, y, result, in_range)], [result])[0]


def _special_power(x: Term, y: Term, result: Term, in_range: Term) -> Term:
    """x^y for any x and y, given |x|^y where it is `in_range`."""
    size, half = abs(x), y * 0.5
    growth = (size - 1) * copysign(1, y)
    extreme = where(y.differs(y), y, where(growth > 0, math.inf, at_least(growth, 0)))
    result = where(size.equals(1) | y.equals(0), 1, where(in_range, result, extreme))
    fractional = apply("trunc", y).differs(y)
    odd = ~fractional & apply("trunc", half).differs(half)
    return where(fractional & (x < 0) & (size < math.inf), math.nan, where(odd, copysign(result, x), result))
