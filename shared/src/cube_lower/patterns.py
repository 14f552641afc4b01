"""Recognises what a value is from the instruction that defines it."""

import math

from cube_ir.ir import Constant, Value, constant
from cube_ir.types import F32, F64


def operands_of(value: Value, op: str) -> list[Value]:
    """The operands of the instruction that defines `value`, or none if that is not an `op`."""
    definition = value.definition
    return definition.operands if definition is not None and definition.op == op else []


def split_offset(value: Value) -> tuple[Value, int]:
    """An integer as another plus a constant."""
    inner = operands_of(value, "add")
    return (inner[0], inner[1].value) if inner and isinstance(inner[1], Constant) else (value, 0)


def period_of(value: Value) -> int:
    """The divisor, if the value is a remainder by a positive constant or a mask that takes one. Else 0."""
    definition = value.definition
    if definition is None or definition.op not in ("and", "floor_mod"):
        return 0
    divisor = definition.operands[1].value if isinstance(definition.operands[1], Constant) else -1
    if definition.op == "and":
        return divisor + 1 if divisor > 0 and (divisor + 1).bit_count() == 1 else 0
    return max(divisor, 0)


def reciprocal_of(divisor: Value, *, exact: bool = True) -> Constant | None:
    """For a constant f32 or f64 that is normal, as its reciprocal is. Only a power of two has an exact one."""
    if not (isinstance(divisor, Constant) and divisor.type in (F32, F64)):
        return None
    fraction, exponent = math.frexp(abs(divisor.value))
    suits = fraction == 0.5 if exact else 0.5 <= fraction < 1
    return constant(divisor.type, 1 / divisor.value) if suits and abs(exponent) < divisor.type.bias - 2 else None


def trip_count(start: Value, stop: Value, step: Value) -> int | None:
    """How often a `for` with these operands runs, if that is plain to see."""
    if start == stop or (isinstance(step, Constant) and not step.bits):  # no unit reaches a loop whose step is 0
        return 0
    if isinstance(start, Constant) and isinstance(stop, Constant) and isinstance(step, Constant):
        return range_length(start.value, stop.value, step.value)
    return None


def range_length(start: int, stop: int, step: int) -> int:
    """As `len(range(...))`, which overflows."""
    return max(0, -((start - stop) // step))
