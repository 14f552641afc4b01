"""Reciprocal square roots and lengths."""

import math

from cube_ir.types import F32
from cube_lower.formula import Term, apply, fma, mul_add, where
from cube_lower.maths.floats import bits_of, exact_product, product_sum, sign_bit, smallest_normal
from cube_lower.maths.shortcuts import offered


def _refined_rsqrt(x: Term, tail: Term | None = None) -> Term:
    """One Newton step on an exact residual removes the errors of a guess that has half the bits or more."""
    guess = first = apply("root_estimate", x) if offered(x).exponents else 1 / apply("sqrt", x)
    if offered(x).exponents and x.type is not F32:  # three times the bits
        excess = fma(x * first, first, -1)
        guess = mul_add(first * excess, mul_add(excess, 3 / 8, -0.5), first)
    root, lost = exact_product(x, guess)
    if tail is not None:
        lost = mul_add(tail, guess, lost)
    excess = mul_add(lost, guess, fma(root, guess, -1))
    return where(excess < 1, mul_add(guess * -0.5, excess, guess), first)  # NaN for 0 and infinity


def rsqrt(x: Term, fast: bool) -> Term:
    if not offered(x).exponents:
        return 1 / apply("sqrt", x) if fast or x.type is F32 else _refined_rsqrt(x)
    if x.type is not F32:
        return _refined_rsqrt(x)
    guess = apply("root_estimate", x)
    excess = fma(x * guess, guess, -1)
    # Minus half the guess, by its exponent, which keeps the multipliers free.
    step = (guess.bits + (sign_bit(F32) - (1 << F32.mantissa))).bitcast(F32)
    return where(excess.equals(excess), fma(step, excess, guess), guess)  # NaN for 0 and infinity


class _Sides:
    """Two magnitudes, scaled by a power of two so that their squares neither overflow nor vanish."""

    def __init__(self, x: Term, y: Term) -> None:
        type = x.type
        x, y = abs(x), abs(y)
        ordered = x > y
        long, short = where(ordered, x, y), where(ordered, y, x)
        # Without its last two bits the exponent leaves both the scale and its inverse normal.
        exponent = long.bits & (1 << type.exponent) - 4 << type.mantissa
        self.scale = (bits_of(type, 2.0 ** (type.bias - 1)) - exponent).bitcast(type)
        self.inverse = (exponent | bits_of(type, smallest_normal(type))).bitcast(type)
        self.long, self.short = long * self.scale, short * self.scale
        self.infinite = x.equals(math.inf) | y.equals(math.inf)  # which outranks a NaN


def hypot(x: Term, y: Term, fast: bool) -> Term:
    if fast:
        return apply("sqrt", mul_add(x, x, y * y))
    sides = _Sides(x, y)
    length = apply("sqrt", mul_add(sides.long, sides.long, sides.short * sides.short))
    return where(sides.infinite, math.inf, length * sides.inverse)


def rhypot(x: Term, y: Term, fast: bool) -> Term:
    if fast:
        return apply("rsqrt", mul_add(x, x, y * y), fast=True)
    sides = _Sides(x, y)
    square = exact_product(sides.long, sides.long)
    total = product_sum(sides.short, sides.short, square.head)
    return where(sides.infinite, 0, _refined_rsqrt(total.head, total.tail + square.tail) * sides.scale)
