"""The ways of combining values that plane ops and atomics share."""

import math
from collections.abc import Callable
from functools import partial

from cube_ir.ir import constant
from cube_ir.types import Scalar
from cube_llvm_cpu.emit.arithmetic import compute, spelling
from cube_llvm_cpu.emit.function import Function, Register, constant_register, literal

#: By kind, the `atomicrmw` for signed integers, unsigned integers and floats.
_UPDATES = {
    "add": ("add", "add", "fadd"),
    "min": ("min", "umin", "fmin"),
    "max": ("max", "umax", "fmax"),
    "exchange": ("xchg", "xchg", "xchg"),
    **{name: (name, name, "") for name in ("and", "or", "xor")},
}


def identity(kind: str, type: Scalar, lanes: int) -> Register:
    """What leaves every value unchanged when combined with it."""
    if type.is_float:
        number = {"add": -0.0, "mul": 1.0}.get(kind, math.nan)
    else:
        number = {"mul": 1, "min": type.highest, "max": type.lowest, "and": -1}.get(kind, 0)
    scalar = constant_register(constant(type, number))
    return literal(scalar.element, scalar.name, lanes)


def reduce_lanes(code: Function, kind: str, type: Scalar, values: Register) -> Register:
    if not type.is_float or kind not in ("min", "max"):
        return _by_halves(code, partial(compute, code, kind, type), values)
    # Skipping NaN takes x86 three instructions, so it is done once, before the lanes are combined.
    nan, farthest = (constant_register(constant(type, x)) for x in (math.nan, math.inf if kind == "min" else -math.inf))
    known, predicate = code.compare("ord", values, values), "olt" if kind == "min" else "ogt"
    numbers = code.select(known, values, values.like(farthest.name))
    extreme = _by_halves(code, lambda a, b: code.select(code.compare(predicate, a, b), a, b), numbers)
    return code.select(code.any(known), extreme, nan)


def _by_halves(code: Function, combine: Callable[[Register, Register], Register], values: Register) -> Register:
    while values.lanes > 1:
        half = values.lanes // 2
        values = combine(code.shuffle(values, range(half)), code.shuffle(values, range(half, 2 * half)))
    return code.extract(values, 0)


def scan_lanes(code: Function, kind: str, type: Scalar, values: Register, inclusive: bool) -> Register:
    width, neutral = values.lanes, identity(kind, type, values.lanes)

    def from_below(distance: int) -> Register:
        return code.shuffle(values, [lane - distance if lane >= distance else width for lane in range(width)], neutral)

    for level in range(width.bit_length() - 1):
        values = compute(code, kind, type, values, from_below(1 << level))
    return values if inclusive else from_below(1)


def update_atomically(code: Function, kind: str, type: Scalar, pointer: Register, value: Register) -> Register:
    update = spelling(_UPDATES[kind], type)
    return code.value(value, f"atomicrmw {update} {pointer}, {value} monotonic, align {type.size}")
