"""Writes a non-negative angle as n pi/2 + r, with |r| at most about pi/4."""

import math
from typing import NamedTuple

from cube_ir.types import F32, F64
from cube_lower.formula import Term, apply, fma, mul_add, where
from cube_lower.maths import coefficients
from cube_lower.maths.floats import Pair, bits_of, exact_product, exact_sum, rounder
from cube_lower.maths.shortcuts import rarely

#: Up to two to these powers, three floats of pi/2 are enough.
MODERATE = {F32: 18, F64: 40}


class Angle(NamedTuple):
    quadrant: Term  # n, in the low two bits of an unsigned integer
    r: Term
    tail: Term | None = None  # what rounding r lost


def reduce_angle(size: Term, fast: bool, with_tail: bool = False) -> Angle:
    type = size.type
    first, second, third = coefficients.HALF_PI[type]
    code = mul_add(size, 2 / math.pi, rounder(type))
    n = code - rounder(type)
    coarse = fma(n, -first, size)
    if with_tail:
        product, lost = exact_product(n, -second)
        head, tail = exact_sum(coarse, product)
        parts = [code.bits, *exact_sum(head, tail + mul_add(n, -third, lost))]
    else:
        parts = [code.bits, mul_add(n, -third, fma(n, -second, coarse))]
    if not fast:
        parts = rarely(size > 2.0 ** MODERATE[type], lambda: _reduce_huge(size, with_tail), parts)
    return Angle(*parts)


def _reduce_huge(size: Term, with_tail: bool) -> list[Term]:
    """Payne and Hanek's method: the mantissa times just those bits of 1 / (2 pi) that give a fraction of a turn."""
    type = size.type
    width, mantissa = type.bits, type.mantissa
    whole = size.bits & (1 << mantissa) - 1 | 1 << mantissa
    first, second, third = _window(size)
    middle = whole * second
    low = middle + apply("mul_hi", whole, third)
    # An eighth of a turn more makes the quadrant round to nearest.
    high = whole * first + apply("mul_hi", whole, second) + (low < middle).cast(low.type) + (1 << width - 3)

    def piece(bits: Term, place: int) -> Term:
        unit = 2.0 ** (-place * mantissa)
        digits = (bits & (1 << mantissa) - 1 | bits_of(type, unit)).bitcast(type)
        return digits - (unit if place else 1.5)

    spare = width - 2 - mantissa  # the bits of `high` below the quadrant and the first piece
    left = width - (mantissa - spare)  # the bits of `low` below the second piece
    head, tail = exact_sum(piece(high >> spare, 0), piece(high << mantissa - spare | low >> left, 1))
    r = _times_half_pi(Pair(head, tail + piece(low << mantissa - left, 2)))
    parts = [*exact_sum(*r)] if with_tail else [r.head + r.tail]
    return [high >> width - 2, where(size < math.inf, parts[0], math.nan), *parts[1:]]


def _window(size: Term) -> list[Term]:
    """Three words of the fraction of 2^e / (2 pi), where 2^e is the last place of `size`."""
    type = size.type
    width, lowest = type.bits, MODERATE[type] - type.mantissa
    position = (size.bits >> type.mantissa) - (type.bias + MODERATE[type])
    starts = 1 << ((type.bias - MODERATE[type]) // width).bit_length()
    ends = (lowest + width * (index + 1) for index in range(starts + 3))
    words = [position.literal(coefficients.TURN >> coefficients.TURN_BITS - end) for end in ends]
    # Each bit of the position halves the candidates, so no table is read.
    while starts := starts // 2:
        later = (position & starts * width).differs(0)
        words = [where(later, words[index + starts], words[index]) for index in range(starts + 3)]
    shift = position & width - 1
    back = shift ^ width - 1
    return [words[index] << shift | words[index + 1] >> 1 >> back for index in range(3)]


def _times_half_pi(x: Pair) -> Pair:
    first, second, _ = coefficients.HALF_PI[x.head.type]
    head, tail = exact_product(x.head, first)
    return Pair(head, mul_add(x.tail, first, mul_add(x.head, second, tail)))
