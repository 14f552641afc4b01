"""Exact rules that replace one pure instruction by an existing value or by something simpler.

    %b = mul %a, 1            (nothing: %b is %a)
    %d = not (lt %x, %y)      %d = le %y, %x

A rule sees a commutative op's constant on the right. It gives the result, or None to leave the op alone.
"""

from collections.abc import Callable

from cube_ir.builder import Builder
from cube_ir.ir import FALSE, TRUE, Constant, Value
from cube_ir.types import ARITHMETIC_FLOATS, BOOL, F32, F64, Scalar
from cube_lower.patterns import operands_of

Rule = Callable[..., Value | None]


def _bits(value: Value) -> int | None:
    return value.bits if isinstance(value, Constant) else None


def _ones(type: Scalar) -> int:
    return (1 << type.bits) - 1


def _is_one(value: Value) -> bool:
    return isinstance(value, Constant) and (value.type in (F32, F64) or value.type.is_integer) and value.value == 1


def _opposite(a: Value, b: Value) -> bool:
    return a in operands_of(b, "not") or b in operands_of(a, "not")


def _add(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    if type.is_float:  # only minus zero leaves every float as it is
        return a if _bits(b) == 1 << type.bits - 1 else None
    for difference, other in ((a, b), (b, a)):
        if (inner := operands_of(difference, "sub")) and inner[1] == other:
            return inner[0]
    return a if _bits(b) == 0 else None


def _sub(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    if _bits(b) == 0:
        return a
    if type.is_float:
        return None
    if a is b:
        return Constant(type, 0)
    if b in (inner := operands_of(a, "add")):
        return inner[inner[0] == b]
    return None


def _mul(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return a if _is_one(b) else b if type.is_integer and _bits(b) == 0 else None


def _div(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return a if _is_one(b) else None


def _quotient(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return a if type.is_integer and (_bits(b) == 1 or _bits(a) == 0) else None


def _remainder(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return Constant(type, 0) if type.is_integer and (_bits(b) == 1 or _bits(a) == 0 or a is b) else None


def _neg(build: Builder, type: Scalar, a: Value) -> Value | None:
    return inner[0] if (inner := operands_of(a, "neg")) else None


def _abs(build: Builder, type: Scalar, a: Value) -> Value | None:
    return a if type.kind == "unsigned" or operands_of(a, "abs") else None


def _extreme(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return a if a is b else None


def _and(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    if a is b or _bits(b) == _ones(type) or b in operands_of(a, "and") or a in operands_of(b, "or"):
        return a
    if a in operands_of(b, "and") or b in operands_of(a, "or"):
        return b
    return Constant(type, 0) if _bits(b) == 0 or _opposite(a, b) else None


def _or(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    if a is b or _bits(b) == 0 or b in operands_of(a, "or") or a in operands_of(b, "and"):
        return a
    if a in operands_of(b, "or") or b in operands_of(a, "and"):
        return b
    return Constant(type, _ones(type)) if _bits(b) == _ones(type) or _opposite(a, b) else None


def _xor(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    if a is b:
        return Constant(type, 0)
    if b in (inner := operands_of(a, "xor")):
        return inner[inner[0] == b]
    return a if _bits(b) == 0 else build("not", a) if type is BOOL and _bits(b) else None


_NEGATED = {"eq": "ne", "ne": "eq", "lt": "le", "le": "lt"}


def _not(build: Builder, type: Scalar, a: Value) -> Value | None:
    inner = a.definition
    if inner is None:
        return None
    if inner.op == "not":
        return inner.operands[0]
    if inner.op in ("eq", "ne") or (inner.op in _NEGATED and not inner.operands[0].scalar.is_float):
        return build(_NEGATED[inner.op], *reversed(inner.operands))
    return None


def _shift(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
    return a if _bits(b) == 0 or _bits(a) == 0 else None


def _comparison(when_same: Constant) -> Rule:
    def rule(build: Builder, type: Scalar, a: Value, b: Value) -> Value | None:
        if a is b and not a.scalar.is_float:
            return when_same
        if a.type is BOOL and isinstance(b, Constant):
            return a if b == when_same else build("not", a)
        return None

    return rule


def _select(build: Builder, type: Scalar, condition: Value, a: Value, b: Value) -> Value | None:
    if isinstance(condition, Constant):
        return a if condition.bits else b
    if a == b:
        return a
    if inner := operands_of(condition, "not"):
        return build("select", inner[0], b, a)
    if (inner := operands_of(a, "select")) and inner[0] is condition:
        return build("select", condition, inner[1], b)
    if (inner := operands_of(b, "select")) and inner[0] is condition:
        return build("select", condition, a, inner[2])
    if type is not BOOL:
        return None
    if b in (FALSE, condition):
        return build("and", condition, a)
    if a in (TRUE, condition):
        return build("or", condition, b)
    if a == FALSE:
        return build("and", build("not", condition), b)
    return build("or", build("not", condition), a) if b == TRUE else None


def _holds_all(wide: Scalar, narrow: Scalar) -> bool:
    """Whether a cast from `narrow` to `wide` keeps every value."""
    if wide.is_float or narrow.is_float:
        both = wide in ARITHMETIC_FLOATS and narrow in ARITHMETIC_FLOATS
        return both and wide.exponent >= narrow.exponent and wide.mantissa >= narrow.mantissa
    return wide.lowest <= narrow.lowest and narrow.highest <= wide.highest


def _cast(build: Builder, type: Scalar, a: Value) -> Value | None:
    if a.type is type:
        return a
    if not (inner := operands_of(a, "cast")):
        return None
    first, middle = inner[0].scalar, a.scalar
    if first is not type and F32 not in (first, type) and any(t.is_float and t is not F64 for t in (first, type)):
        return None  # targets convert the narrow floats only to and from f32, and `expand` may have run already
    only_low_bits = first.is_integer and middle.is_integer and type.is_integer and type.bits <= middle.bits
    one_rounding = first.is_integer and middle is F64 and first.bits <= 32 and type.is_float
    return build.cast(inner[0], type) if only_low_bits or one_rounding or _holds_all(middle, first) else None


def _bitcast(build: Builder, type: Scalar, a: Value) -> Value | None:
    if a.type is type:
        return a
    return build("bitcast", inner[0], type=type) if (inner := operands_of(a, "bitcast")) else None


#: By op, `rule(builder, result type, *operands)`.
IDENTITIES: dict[str, Rule] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "floor_div": _quotient,
    "trunc_div": _quotient,
    "floor_mod": _remainder,
    "trunc_mod": _remainder,
    "neg": _neg,
    "abs": _abs,
    "min": _extreme,
    "max": _extreme,
    "and": _and,
    "or": _or,
    "xor": _xor,
    "not": _not,
    "shl": _shift,
    "shr": _shift,
    "eq": _comparison(TRUE),
    "ne": _comparison(FALSE),
    "lt": _comparison(FALSE),
    "le": _comparison(TRUE),
    "select": _select,
    "cast": _cast,
    "bitcast": _bitcast,
}
