"""The lowerings that only C++ needs: where its operators are undefined, and for the types that intrinsics skip.

Any other op is left to `cube_lower.expand`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from cube_ir.builder import Builder
from cube_ir.ir import Instruction, Kernel, Value
from cube_ir.types import BOOL, I32, U32, U64, Scalar, integer
from cube_lower.expand import expand
from cube_lower.float_casts import is_small
from cube_lower.formula import Term, apply, either, where
from cube_lower.simplify import simplify


def expand_first(function: Kernel, given: Sequence[Value]) -> Kernel:
    """Lowers by one step the op that a helper returns. `given` is a plane op's mask and lane."""
    instruction, build = function.body.body[0], Builder()
    result = _lower(instruction, [Term(build, value) for value in (*instruction.operands, *given)])
    if result is None:
        asked = count()  # only the first op is expanded: those that come of it get helpers of their own
        expanded = expand(function, lambda each: next(asked) > 0)
        return expanded if instruction.op == "cast" else simplify(expanded)  # which would join two casts again
    build.effect("return", result.value)
    return simplify(replace(function, body=build.current))


def _lower(instruction: Instruction, operands: list[Term]) -> Term | None:
    op, x, type = instruction.op, operands[0], instruction.result.scalar
    if op in ("shuffle", "plane_shuffle"):
        return (_shuffle_bits if op == "shuffle" else _shuffle_or_keep)(instruction.attributes["mode"], *operands)
    if op == "cast" and x.type.is_float and not is_small(x.type) and type.is_integer:
        return _to_integer(x, type)
    if op in ("count_ones", "leading_zeros", "trailing_zeros", "reverse_bits") and x.type is not U32:
        return _by_words(op, x)
    return _INTEGER[op](*operands) if op in _INTEGER and type.is_integer else None


def _shift_left(x: Term, count: Term) -> Term:
    return where(count.bits < x.type.bits, x << (count & x.type.bits - 1), 0)


def _shift_right(x: Term, count: Term) -> Term:
    last = x.type.bits - 1
    return where(count.bits <= last, x >> (count & last), x >> last if x.type.is_signed else 0)


_INTEGER: dict[str, Callable[..., Term]] = {
    "shl": _shift_left,
    "shr": _shift_right,
    "abs": lambda x: where(x < 0, -x, x),
    "min": lambda x, y: where(y < x, y, x),
    "max": lambda x, y: where(x < y, y, x),
    "trailing_zeros": lambda x: apply("leading_zeros", apply("reverse_bits", x)),
}


def _to_integer(x: Term, type: Scalar) -> Term:
    """Both limits are powers of two or 0, so every float type holds them exactly."""
    above, below = x >= type.highest + 1, x <= type.lowest

    def outside() -> Term:
        return where(above, x.literal(type.highest, type), where(below, x.literal(type.lowest, type), 0))

    return either((x > type.lowest) & (x < type.highest + 1), lambda: apply("truncate", x, type=type), outside)


def _by_words(op: str, x: Term) -> Term:
    bits = x.type.bits
    if x.type.is_signed:
        return apply(op, x.bits).bitcast(x.type)
    if bits == 64:
        low, high = x.cast(U32), (x >> 32).cast(U32)
        of_low, of_high = apply(op, low).cast(U64), apply(op, high).cast(U64)
        if op in ("count_ones", "reverse_bits"):
            return of_low + of_high if op == "count_ones" else of_low << 32 | of_high
        if op == "leading_zeros":
            return where(high.equals(0), of_low + 32, of_high)
        return where(low.equals(0), of_high + 32, of_low)
    word = apply(op, x.cast(U32) | 1 << bits if op == "trailing_zeros" else x.cast(U32))
    if op in ("leading_zeros", "reverse_bits"):
        word = word - (32 - bits) if op == "leading_zeros" else word >> 32 - bits
    return word.cast(x.type)


def _shuffle_bits(mode: str, mask: Term, x: Term, lane: Term) -> Term:
    def shuffled(part: Term) -> Term:
        return apply("shuffle", mask, part.cast(U32), lane, mode=mode)

    if x.type is BOOL:
        return shuffled(x).differs(0)
    if x.type.bits == 64:
        return (shuffled(x.bits).cast(U64) | shuffled(x.bits >> 32).cast(U64) << 32).bitcast(x.type)
    return shuffled(x.bits).cast(integer(x.type.bits, signed=False)).bitcast(x.type)


def _shuffle_or_keep(mode: str, x: Term, operand: Term, mask: Term, lane: Term) -> Term:
    """Even a lane that keeps its own value must take part, for another may want it."""
    step = {"xor": "xor", "up": "sub", "down": "add"}.get(mode)
    source = (apply(step, lane, operand) if step else operand).bits
    present = (mask >> source.cast(mask.type) & 1).differs(0)  # a count past the width gives 0
    return apply("shuffle", mask, x, where(present, source.bitcast(I32), lane), mode="index")
