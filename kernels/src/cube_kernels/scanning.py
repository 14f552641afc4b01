"""cumsum. A long line goes in parts, each starting from the sum of those before it, so no cube waits for another."""

import math
from typing import Any

import cube
from cube import Const, Tensor, f32, i64
from cube_kernels.arrays import FLOATS, NUMBERS, Description, describe, wide
from cube_kernels.collective import add
from cube_kernels.lines import Lines, Team, lines_along
from cube_kernels.operands import Operand, operand
from cube_kernels.plans import Plan, kept, plan
from cube_kernels.reductions import part_totals


@cube.func
def _run_on(carry: Any, i: Any, source: Any, target: Any, base: Any, team: Any) -> Any:
    running, total = team.scan(carry.dtype(source[i]))
    target[i] = base + (carry + running)
    return carry + total


@cube.kernel(default_float=f32, bounds="unchecked")
def scan_lines(x: Tensor, out: Tensor, sums: Any, team: Const[Team]) -> None:
    """`sums` has the running sums of each line's parts, or is None."""
    outer, inner, part = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    source, target = team.line(x, outer, inner), team.line(out, outer, inner)
    base = carry = cube.comptime(wide(x.dtype))(-0.0)
    if sums is not None and part > 0:
        base = team.line(sums, outer, inner)[part - 1]
    start, stop = team.extent(source, part)
    carry, rest = team.whole_rounds(_run_on, carry, start, stop, source, target, base, team)
    if team.together and rest < stop:  # a scan needs every unit, even those past the end
        i = rest + team.rank
        running, _ = team.scan(carry.dtype(source[i]) if i < stop else carry.dtype(0))
        if i < stop:
            target[i] = base + (carry + running)


def _scanning(x: Operand, lines: Lines, result: Operand) -> Plan:
    inputs, result, launch = [x.viewed(lines.shape)], result.viewed(lines.shape), scan_lines[lines.grid]
    if lines.parts == 1:
        return plan(launch, inputs, result, None, lines.team)
    totals, of_totals, find_totals = part_totals(x, lines, add)
    scan_totals = _scanning(totals, of_totals, totals)

    def step(array: Any, out: Any) -> None:
        sums = scan_totals(None, find_totals(None, array))
        launch(array, out, sums.reshape(*lines.with_length(lines.parts)), lines.team)

    return plan(step, inputs, result)


@kept
def _plan(described: Description, axis: int | None) -> Plan:
    x = operand(described, "x", NUMBERS)
    shape = (math.prod(x.shape),) if axis is None else x.shape
    lines = lines_along(shape, 0 if axis is None else axis, x.on_cpu, in_parts=True)
    return _scanning(x, lines, x.like(shape, x.element if x.element in FLOATS else i64))


def cumsum(x: Any, axis: int | None = None, *, out: Any = None) -> Any:
    """The running sums along an axis, or of the flattened array. Integers give int64."""
    return _plan(describe(x), axis)(out, x)
