"""Bounds on floats that follow the position, as in `int(x * ratio)`.

Rounding never changes the order of two numbers, so running an op on the ends of its operands gives ends again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Value
from cube_ir.types import I64
from cube_llvm_cpu.passes.intervals import Interval

_LIMIT = 2**29  # the guard keeps every float below this, which rules out NaN and lets the result fit an i32
_MONOTONIC = {"add", "sub", "mul", "mul_add", "fma", "div", "neg", "min", "max"}
_MONOTONIC |= {"floor", "ceil", "trunc", "round", "cast"}


class Ends(NamedTuple):
    values: tuple[Value, ...]  # one if it is the same in every unit, else two in either order
    variables: tuple[Value, ...] = ()
    needs: tuple[Value, ...] = ()


def from_integer(interval: Interval) -> Ends:
    return Ends((*dict.fromkeys((interval.low, interval.high)),), (*interval.slopes,), interval.needs)


def float_ends(build: Builder, instruction: Instruction, operands: Sequence[Ends]) -> Ends | None:
    op, type = instruction.op, instruction.result.scalar
    variables = [variable for operand in operands for variable in operand.variables]
    # Where one variable enters twice, as in `u - floor(u)`, the ends would be far too wide.
    if op not in _MONOTONIC or len(set(variables)) < len(variables) or (op == "div" and operands[1].variables):
        return None
    inputs = list(product(*(operand.values for operand in operands)))
    if op == "mul_add" and any(all(isinstance(each, Constant) for each in corner) for corner in inputs):
        return None  # LLVM could fold it with another rounding than the chip's
    corners = [build(op, *corner, type=type) for corner in inputs]
    needs = [need for operand in operands for need in operand.needs]
    needs += (build("lt", build("abs", corner), _LIMIT) for corner in corners)
    if len(corners) > 2:
        corners = [reduce(partial(build, pick), corners) for pick in ("min", "max")]
    return Ends((*corners,), (*variables,), (*dict.fromkeys(needs),))


def to_integer(build: Builder, ends: Ends) -> Interval:
    first, last = (build.cast(end, I64) for end in (ends.values[0], ends.values[-1]))
    low, high = build("min", first, last), build("max", first, last)
    return Interval(low, high, -_LIMIT, _LIMIT, dict.fromkeys(ends.variables), ends.needs)
