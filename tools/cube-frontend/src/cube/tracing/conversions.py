"""Casts, written and implied."""

from collections.abc import Callable
from typing import Any

from cube.tracing import advice
from cube.tracing.promotion import does_not_fit, parts_of
from cube.tracing.trace import Trace
from cube.tracing.values import (
    NUMERIC,
    TYPED,
    Choice,
    Complex,
    Lanes,
    Number,
    Refusal,
    Spread,
    assemble,
    describe,
    kind_of,
    plain,
    scalars,
)
from cube.types import Kind
from cube_ir.ir import Value, constant
from cube_ir.types import BOOL, E2M1, F16, F32, F64, I64, U8, U64, Scalar, integer


def convert(t: Trace, value: Any, kind: Kind, explicit: bool = False) -> Any:
    """The value as `kind`. Unless `explicit`, by the rules of a store: a float needs a cast to become an integer."""
    if isinstance(value, TYPED) and kind_of(value) == kind:
        return Number(value.ir, value.weak) if isinstance(value, Number) else value  # no longer like a literal
    return assemble(kind, converted(t, value, kind, explicit))


def converted(t: Trace, value: Any, kind: Kind, explicit: bool = False) -> list[Value]:
    """As `convert`, but gives the scalars."""
    value = as_number(t, value)
    if not isinstance(value, NUMERIC) or (isinstance(value, Lanes) and len(value.items) != kind.lanes):
        raise Refusal(f"{describe(value)} cannot become {kind}", advice.for_operand(value))
    if isinstance(value, Complex | complex) and not kind.complex:
        raise Refusal(f"a complex number cannot become {kind}", "take its .real, its .imag or its abs(...)")
    parts = [scalar(t, part, kind.scalar, explicit) for part in parts_of(value)]
    if len(parts) == kind.width:
        return parts
    return [*parts, constant(kind.scalar, 0)] if kind.complex else parts * kind.width


def scalar(t: Trace, value: Any, type: Scalar, explicit: bool = False) -> Value:
    """A real number as an IR value of this type."""
    if isinstance(value, Number) and value.type is type:
        return value.ir
    if not isinstance(value, Number) and type in (F32, F64) and abs(value) <= 2**53:  # exact as Python's float
        return constant(type, value)
    is_float = value.type.is_float if isinstance(value, Number) else isinstance(value, float)
    if is_float and not type.is_float and not explicit:
        name = Kind(type)
        raise Refusal(f"{describe(value)} does not become {name} without a cast", f"write {name}(...)")
    if isinstance(value, Number):
        return t.cast(value.ir, type)
    if is_float:
        return t.cast(constant(F64, value), type)
    if not type.is_float:
        if not explicit and type is not BOOL and not type.lowest <= value <= type.highest:
            raise does_not_fit(value, type)
        return constant(type, value)
    if I64.lowest <= value <= U64.highest:
        return t.cast(constant(I64 if value < 0 else U64, value), type)
    if value.bit_length() >= 1024:
        raise does_not_fit(value, type)
    return t.cast(constant(F64, float(value)), type)


def as_number(t: Trace, value: Any) -> Any:
    """A member of an `IntEnum` that is chosen at run time, as its value. Anything else comes back as it is."""
    if isinstance(value, Choice) and isinstance(value.members[0], int):
        result = 0
        for place, member in enumerate(value.members):
            result = t.index("select", t.index("eq", value.index, place), member.value, result)
        return result
    return value


def as_index(t: Trace, value: Any, what: str) -> Any:
    """An integer as an `int`: Python's own if it is known."""
    value = plain(as_number(t, value))
    if isinstance(value, Number) and value.type.is_integer:
        return value if value.type is I64 else Number(t.cast(value.ir, I64))
    if isinstance(value, int) and not isinstance(value, bool):
        if not I64.lowest <= value <= U64.highest:
            raise does_not_fit(value, I64)
        return I64.wrap(int(value))
    fix = "write int(...), or divide with //" if isinstance(value, Number | float | bool) else advice.for_operand(value)
    raise Refusal(f"{what} must be an integer, not {describe(value)}", fix)


def lanewise(rule: Callable[..., Any], *values: Any) -> Any:
    """`rule` on each lane of the vectors among the values, with the scalars broadcast."""
    if spread := next((value for value in values if isinstance(value, Spread)), None):
        return spread.each(rule, values)
    counts = {len(value.items) for value in values if isinstance(value, Lanes)}
    if not counts:
        return rule(*values)
    if len(counts) > 1:
        raise Refusal(f"vectors of {' and '.join(map(str, sorted(counts)))} lanes cannot be combined")
    if any(isinstance(value, Complex | complex) for value in values):
        raise Refusal("a vector cannot hold complex numbers")
    (count,) = counts
    columns = [value.items if isinstance(value, Lanes) else (value,) * count for value in values]
    return Lanes(tuple(map(rule, *columns)))


def pack(t: Trace, low: Value, high: Value) -> Value:
    """Two e2m1 as one byte."""
    low, high = (t("bitcast", lane, type=U8) for lane in (low, high))
    return t("or", low, t("shl", high, 4))


def unpack(t: Trace, byte: Value) -> list[Value]:
    return [t("bitcast", nibble, type=E2M1) for nibble in (t("and", byte, 15), t("shr", byte, 4))]


def bitcast(t: Trace, value: Any, kind: Kind) -> Any:
    """Vectors and complex numbers count whole, with their first lane in the lowest bits."""
    if isinstance(value, Number) and value.loose and value.type.size != kind.size and t.settling and t.settling.first:
        t.settling.again = True  # the variable may yet be given a type of this size
        return assemble(kind, [t.stamp(Value(kind.scalar)) for _ in range(kind.width)])
    if isinstance(value, int | float) and not isinstance(value, bool) and kind.size in (1, 2, 4, 8):
        own = {2: F16, 4: F32}.get(kind.size, F64) if isinstance(value, float) else integer(8 * kind.size, value < 0)
        value = Number(scalar(t, value, own))
    if not isinstance(value, TYPED):
        raise Refusal(f"{describe(value)} has no bits to reinterpret")
    source = kind_of(value)
    if BOOL in (source.scalar, kind.scalar) or source.size != kind.size:
        raise Refusal(f"cube.bitcast needs two types of one size other than bool, not {source} and {kind}")
    parts = [part.ir for part in scalars(value)]
    parts = _regroup(t, [pack(t, *parts)] if source.packed else parts, kind.stored)
    return assemble(kind._replace(weak=False), unpack(t, parts[0]) if kind.packed else parts)


def _regroup(t: Trace, parts: list[Value], type: Scalar) -> list[Value]:
    old, new = integer(parts[0].scalar.bits, signed=False), integer(type.bits, signed=False)
    if old is not new:
        words = [_reinterpret(t, part, old) for part in parts]
        if old.bits > new.bits:
            parts = [t.cast(t("shr", word, at), new) for word in words for at in range(0, old.bits, new.bits)]
        else:
            parts, count = [], new.bits // old.bits
            for place, word in enumerate(words):
                shifted = t("shl", t.cast(word, new), place % count * old.bits)
                parts.append(t("or", parts.pop(), shifted) if place % count else shifted)
    return [_reinterpret(t, part, type) for part in parts]


def _reinterpret(t: Trace, value: Value, type: Scalar) -> Value:
    return value if value.type is type else t("bitcast", value, type=type)
