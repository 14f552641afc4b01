"""What the functions share: facts about a float format, polynomials and arithmetic that keeps its rounding error."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cube_ir.ir import constant
from cube_ir.types import Scalar
from cube_lower.formula import Term, fma, mul_add

Table = Mapping[Scalar, Sequence[float]]

_LONG = 12  # terms of a polynomial


class Pair(NamedTuple):
    """A number in about twice the precision: the exact sum of a float and a much smaller one."""

    head: Term
    tail: Term


def smallest_normal(type: Scalar) -> float:
    return 2.0 ** (1 - type.bias)


def bits_of(type: Scalar, number: float) -> int:
    return constant(type, number).bits


def sign_bit(type: Scalar) -> int:
    return 1 << type.bits - 1


def rounder(type: Scalar) -> float:
    """Adding this rounds a small float to an integer, which then stands in the low bits of the sum."""
    return 1.5 * 2.0**type.mantissa


def horner(x: Term, coefficients: Sequence[Term | float]) -> Term:
    if len(coefficients) >= _LONG:  # in pairs, which halves the chain of steps that wait for each other
        pairs = [horner(x, coefficients[at : at + 2]) for at in range(2, len(coefficients), 2)]
        coefficients = [*coefficients[:2], horner(x * x, pairs)]
    *lower, highest = coefficients
    result = highest if isinstance(highest, Term) else x.literal(highest)
    for coefficient in reversed(lower):
        result = mul_add(result, x, coefficient)
    return result


def polynomial(x: Term, table: Table) -> Term:
    return horner(x, table[x.type])


def odd_polynomial(x: Term, square: Term, table: Table) -> Term:
    """x + x^3 P(x^2)."""
    return mul_add(x * square, polynomial(square, table), x)


def exact_sum(large: Term, small: Term) -> Pair:
    head = large + small
    return Pair(head, (large - head) + small)


def exact_product(a: Term, b: Term | float) -> Pair:
    head = a * b
    return Pair(head, fma(a, b, -head))


def product_sum(a: Term, b: Term | float, large: Term | float) -> Pair:
    """a * b + large, where the product is the smaller of the two."""
    head = fma(a, b, large)
    return Pair(head, fma(a, b, large - head))


def quotient(top: Pair, bottom: Pair) -> Term:
    """Rounded almost correctly, with one division."""
    reciprocal = 1 / bottom.head
    guess = top.head * reciprocal
    negated = -guess
    remainder = mul_add(negated, bottom.tail, fma(negated, bottom.head, top.head) + top.tail)
    return mul_add(remainder, reciprocal, guess)
