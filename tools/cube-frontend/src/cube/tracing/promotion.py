"""The number rules: the type that operands are computed in, and the type of what control flow joins."""

from collections.abc import Iterable, Sequence
from typing import Any

from cube.tracing import advice
from cube.tracing.trace import Trace
from cube.tracing.values import TYPED, Complex, Lanes, Number, Refusal, describe, kind_of, scalars
from cube.types import Kind
from cube_ir.types import ARITHMETIC_FLOATS, BOOL, F32, F64, I32, I64, U32, U64, Scalar, integer

_WIDE = {type: Kind(type) for type in (I32, I64, U32, U64, F32, F64)}


def common(t: Trace, values: Sequence[Any], narrow: bool = False) -> Kind:
    """The type that real scalars are computed in. `narrow` leaves bool and the 8- and 16-bit integers as they are."""
    if kind := _shared_kind(values):
        return kind
    for value in values:
        if not isinstance(value, Number | int | float):
            raise Refusal(f"a real number is needed here, not {describe(value)}", advice.for_operand(value))
        if isinstance(value, Number) and value.type.is_float and value.type not in ARITHMETIC_FLOATS:
            raise Refusal(
                f"{value.type} is only stored and converted; it has no arithmetic", "convert it with f32(...)"
            )
    if kind := _float_kind(t, values):
        return kind
    typed = _without_chosen_literals([value for value in values if isinstance(value, Number)])
    settled = {value.type for value in typed if not value.loose}
    if any(isinstance(value, int) and value > I64.highest for value in values) and not settled:
        settled = {U64}
    if _acts_as_literal(t, typed, settled):
        return Kind(_promote(settled))
    type = _promote(value.type for value in typed)
    if type is BOOL and narrow and all(isinstance(value, Number | bool) for value in values):
        return Kind(BOOL)
    return Kind(I64 if type is BOOL else I32 if type.bits < 32 and not narrow else type)


def _shared_kind(values: Sequence[Any]) -> Kind | None:
    """A short cut for the usual operands: of one wide type, the second perhaps an integer literal."""
    first, last = values[0], values[-1]
    if len(values) > 2 or type(first) is not Number or first.weak or first.loose:
        return None
    alike = last.type is first.type and not last.loose if type(last) is Number else type(last) is int
    return _WIDE.get(first.type) if alike else None


def _without_chosen_literals(typed: list[Number]) -> list[Number]:
    """In `h ^ (POLY if c else 0)` or `h + TABLE[i]`, Python's numbers give way to an unsigned `h` that holds them."""
    others = [value for value in typed if not value.literal]
    if len(others) != 1 or (type := others[0].type) not in (U32, U64):
        return typed
    ends = [end for value in typed if value.literal for end in value.span or ()]
    return others if all(0 <= end <= type.highest for end in ends) else typed


def _acts_as_literal(t: Trace, values: Sequence[Any], others: set[Scalar]) -> bool:
    """Whether a loop's variable that began as a literal meets a u32 or a u64 on the first attempt.

    Python would give the result that type. This attempt does too, only to learn whether the variable is given it.
    """
    is_loose = any(isinstance(value, Number) and value.loose for value in values)
    if not (is_loose and t.settling and t.settling.first) or others.isdisjoint((U32, U64)):
        return False
    t.settling.again = True
    return True


def floating(t: Trace, values: Sequence[Any]) -> Kind:
    """As `common`, but integers alone give `float`."""
    return common(t, [*values, 0.0] if _float_kind(t, values) is None else values)


def _float_kind(t: Trace, values: Sequence[Any]) -> Kind | None:
    typed = [value.type for value in values if isinstance(value, Number) and value.type.is_float and not value.weak]
    if typed:
        alike = len(typed) == len(values) and len(set(typed)) == 1
        return Kind(typed[0] if alike else F64 if F64 in typed else F32)
    weak = any(value.weak if isinstance(value, Number) else isinstance(value, float) for value in values)
    return t.float if weak else None


def _promote(types: Iterable[Scalar]) -> Scalar:
    """NumPy's promotion of integers and bools."""
    bits = {"signed": 0, "unsigned": 0, "bool": 0}
    for type in types:
        bits[type.kind] = max(bits[type.kind], type.bits)
    signed, unsigned = bits["signed"], bits["unsigned"]
    if signed and unsigned == 64:
        raise Refusal("no integer type holds both a u64 and a signed value", "cast one of them: u64(...) or int(...)")
    if signed:
        return integer(max(signed, 2 * unsigned), signed=True)
    return integer(unsigned, signed=False) if unsigned else BOOL


def parts_of(value: Any) -> tuple[Any, ...]:
    """The real scalars in a numeric value."""
    if isinstance(value, TYPED):
        return scalars(value)
    return (value.real, value.imag) if isinstance(value, complex) else (value,)


def span_of(value: Any) -> tuple[int, int] | None:
    """The least and greatest of the integer literals that the value is one of."""
    if isinstance(value, int):
        return int(value), int(value)
    return value.span if isinstance(value, Number) else None


def is_untyped_integer(value: Any) -> bool:
    return value.loose or value.span is not None if isinstance(value, Number) else type(value) is int


def joined(t: Trace, values: Sequence[Any], variable: bool = False, begun: bool = False) -> Kind:
    """One type for all the numeric values. `begun` says that the variable began as an integer literal."""
    if not begun and not any(map(is_untyped_integer, values)) and (kind := _shared_kind(values)):
        return kind
    kinds = {kind_of(value) for value in values if isinstance(value, Lanes | Complex)}
    lanes = {kind.lanes for kind in kinds if kind.lanes}
    is_complex = any(isinstance(value, Complex | complex) for value in values)
    if len(lanes) + is_complex > 1:
        raise Refusal(f"no type holds {' and '.join(dict.fromkeys(map(describe, values)))}")
    parts = [part for value in values for part in parts_of(value)]
    kind = _float_kind(t, parts) or Kind(_joined_integer(t, parts, variable, begun))
    packed = all(isinstance(value, Lanes) and value.packed for value in values)
    return kind._replace(complex=is_complex, lanes=max(lanes, default=0), packed=packed)


def _joined_integer(t: Trace, values: Sequence[Any], variable: bool, begun: bool) -> Scalar:
    typed = {value.type for value in values if isinstance(value, Number) and not is_untyped_integer(value)}
    ends = [end for value in values for end in span_of(value) or ()]
    type = _promote(typed)
    if not variable and _acts_as_literal(t, values, typed):
        return type
    untyped = any(map(is_untyped_integer, values))
    begun = begun or any(isinstance(value, Number) and value.loose for value in values)
    if type is BOOL and untyped:
        type = U64 if max(ends, default=0) > I64.highest else I64
    elif type is not U64 and (begun or not all(type.lowest <= end <= type.highest for end in ends)):
        type = I64
    if variable and type is I64 and U32 in typed:
        raise Refusal(
            "a u32 would become int (i64) and stop wrapping",
            "make every value that it is given a u32(...), the first one too; or make every one an i64(...)",
        )
    if wrong := [end for end in ends if not type.lowest <= end <= type.highest]:
        raise does_not_fit(wrong[0], type)
    return type


def does_not_fit(number: int, type: Scalar) -> Refusal:
    shown = number if number.bit_length() < 200 else "this integer"
    return Refusal(f"{shown} does not fit in {type}", f"use a wider type, or wrap it with {type}(...)")
