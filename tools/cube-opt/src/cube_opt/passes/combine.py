"""Brings arithmetic into a canonical, cheaper form, so that more of it is shared.

    %a = add %i, 1
    %b = add %a, %j               %t = add %i, %j
    %c = add %b, 2                %c = add %t, 3
    %d = floor_div %c, 8          %d = shr %c, 3

Constants move outward in integer sums. No float result changes unless the kernel asks for fast maths.
"""

from collections.abc import Callable, Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.types import BOOL, F32, F64, I64, Scalar
from cube_lower.folding import FoldingBuilder
from cube_lower.patterns import operands_of, period_of, reciprocal_of, split_offset
from cube_lower.simplify import Simplifier

_NEAR = 64  # offsets up to this are neighbours of one position, whose products are worth sharing


def combine(kernel: Kernel) -> Kernel:
    return Combiner(kernel).run(kernel)


class Combiner(Simplifier):
    """The base of the optimiser's passes: whatever they emit is in canonical form."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(CombiningBuilder(kernel.fast_math))

    def emit_branch(self, condition: Value, then: Region, otherwise: Region) -> list[Value]:
        if otherwise.body and not then.body:
            return super().emit_branch(self.build("not", condition), otherwise, then)
        return super().emit_branch(condition, then, otherwise)


def substitute(kernel: Kernel, equal: dict[Value, Value]) -> Kernel:
    """Replaces loaded values, and those of branches and loops, by constants or by earlier values."""
    return _Substituter(kernel, equal).run(kernel) if equal else kernel


class _Substituter(Combiner):
    def __init__(self, kernel: Kernel, equal: dict[Value, Value]) -> None:
        super().__init__(kernel)
        self._equal = equal

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "load" and instruction.result in self._equal:
            return self.lookup([self._equal[instruction.result]])
        results = super().visit(instruction, operands)
        return self._substitute(instruction.results, results) if instruction.regions else results

    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        return super().inline(region, self._substitute(region.arguments, arguments))

    def _substitute(self, olds: Sequence[Value], news: Sequence[Value]) -> list[Value]:
        return self.lookup(self._equal.get(old, new) for old, new in zip(olds, news, strict=True))


class CombiningBuilder(FoldingBuilder):
    def __init__(self, fast_math: bool) -> None:
        super().__init__()
        self.fast_math = fast_math

    def fold(self, op: str, operands: Sequence[Value], type: Scalar) -> Value | None:
        folded = super().fold(op, operands, type)
        if folded is not None or (type.is_float and not (self.fast_math and type in (F32, F64))):
            return folded
        rule = (_FAST_MATH_RULES if type.is_float else _RULES).get(op)
        return rule(self, op, *operands) if rule else None


def _number(value: Value) -> int | None:
    return value.value if isinstance(value, Constant) else None


def _merge_constants(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    """(x op c) op d is x op (c op d)."""
    inner = operands_of(a, op)
    if inner and isinstance(inner[1], Constant) and isinstance(b, Constant):
        return build(op, inner[0], build(op, inner[1], b))
    return None


def _undivided(multiple: Value, remainder: Value) -> Value | None:
    """x, for x // c * c and x % c."""
    factors, period = operands_of(multiple, "mul"), period_of(remainder)
    if not (period and factors and _number(factors[1]) == period):
        return None
    for division, modulo, by in (("floor_div", "floor_mod", period), ("shr", "and", period.bit_length() - 1)):
        inputs = operands_of(factors[0], division)
        if inputs and _number(inputs[1]) == by and inputs[0] in operands_of(remainder, modulo)[:1]:
            return inputs[0]
    return None


def _add(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant):
        if (inner := operands_of(a, "sub")) and isinstance(inner[0], Constant):
            return build("sub", build("add", inner[0], b), inner[1])
        return _merge_constants(build, op, a, b)
    for negated, other in ((b, a), (a, b)):
        if inner := operands_of(negated, "neg"):
            return build("sub", other, inner[0])
    if whole := _undivided(a, b) or _undivided(b, a):
        return whole
    (a, first), (b, second) = split_offset(a), split_offset(b)
    return build("add", build("add", a, b), first + second) if first or second else None


def _sub(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant):
        return build("add", a, -b.value)
    if inner := operands_of(b, "neg"):
        return build("add", a, inner[0])
    if (inner := operands_of(a, "mul")) and inner[0] is b and isinstance(inner[1], Constant):
        return build("mul", b, inner[1].value - 1)
    (a, first), (b, second) = split_offset(a), split_offset(b)
    return build("add", build("sub", a, b), first - second) if first or second else None


def _mul(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    for term, factor in ((a, b), (b, a)):
        base, offset = split_offset(term)
        if offset and isinstance(factor, Constant):
            return build("add", build("mul", base, factor), offset * factor.value)
        if offset and a.type is I64 and abs(offset) <= _NEAR and not split_offset(factor)[1]:
            product, excess = build("mul", base, factor), build("mul", factor, abs(offset))
            return build("add" if offset > 0 else "sub", product, excess)
    return _merge_constants(build, op, a, b)


def _exponent(value: Value) -> int | None:
    """k, if the value is the constant 2**k."""
    number = _number(value)
    return number.bit_length() - 1 if number and number > 0 and number.bit_count() == 1 else None


def _division(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    # Both round down, so negative dividends need no correction.
    if (exponent := _exponent(b)) is None:
        return None
    return build("shr", a, exponent) if op == "floor_div" else build("and", a, (1 << exponent) - 1)


def _shift(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    inner, count = operands_of(a, op), _number(b)
    earlier = _number(inner[1]) if inner else None
    if count is None or earlier is None or min(count, earlier) < 0 or count + earlier >= a.scalar.bits:
        return None
    return build(op, inner[0], count + earlier)


def _and(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    if isinstance(b, Constant) and (terms := operands_of(a, "add")):
        for term, other in (terms, terms[::-1]):  # a multiple of 2**k adds nothing to the low k bits
            factor = product[1] if (product := operands_of(term, "mul")) else term
            if isinstance(factor, Constant) and factor.bits % (1 << b.bits.bit_length()) == 0:
                return build("and", other, b)
    return _merge_constants(build, op, a, b)


def _is_negatable(value: Value, depth: int = 4) -> bool:
    """Whether its `not` folds into the comparisons that it is made of."""
    inner = value.definition
    if inner is not None and inner.op in ("and", "or"):
        return depth > 0 and all(_is_negatable(operand, depth - 1) for operand in inner.operands)
    return inner is not None and inner.op in ("eq", "ne", "lt", "le") and not inner.operands[0].scalar.is_float


def _not(build: CombiningBuilder, op: str, a: Value) -> Value | None:
    if a.definition is None or not _is_negatable(a):
        return None
    return build("or" if a.definition.op == "and" else "and", *(build("not", part) for part in a.definition.operands))


def _equality(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    if not (isinstance(b, Constant) and a.scalar.is_integer):
        return None
    base, offset = split_offset(a)
    if offset:
        return build(op, base, b.value - offset)
    if (inner := operands_of(a, "cast")) and inner[0].type is BOOL and b.value in (0, 1):
        return build(op, inner[0], bool(b.value))
    return None


def _select(build: CombiningBuilder, op: str, condition: Value, a: Value, b: Value) -> Value | None:
    if (_number(a), _number(b)) == (1, 0):
        return build.cast(condition, a.scalar)
    compared = operands_of(condition, "lt") or operands_of(condition, "le")
    return build("min", a, b) if compared == [a, b] else build("max", a, b) if compared == [b, a] else None


def _float_div(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    # Even an exact reciprocal needs fast maths, for a product may fuse into a sum and a quotient may not.
    reciprocal = reciprocal_of(b, exact=False)
    return build("mul", a, reciprocal) if reciprocal else None


def _float_arithmetic(build: CombiningBuilder, op: str, a: Value, b: Value) -> Value | None:
    return a if op == "add" and _number(b) == 0 else _merge_constants(build, op, a, b)


Rules = dict[str, Callable[..., Value | None]]

#: By op, `rule(builder, op, *operands)`, for integer and bool results.
_RULES: Rules = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "and": _and,
    "not": _not,
    "select": _select,
    **dict.fromkeys(("floor_div", "floor_mod"), _division),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("or", "xor", "min", "max"), _merge_constants),
    **dict.fromkeys(("eq", "ne"), _equality),
}
_FAST_MATH_RULES: Rules = {"div": _float_div, "add": _float_arithmetic, "mul": _float_arithmetic}
