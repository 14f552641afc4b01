"""cumsum. A long line goes in parts, each starting from the sum of those before it, so no cube waits for another."""

from typing import Any

import cube
from cube import Const, Tensor, f32, i64
from cube_kernels.collective import add
from cube_kernels.elements import FLOATS, NUMBERS, wide
from cube_kernels.lines import Lines, axis_or_flat, line_for_line
from cube_kernels.operands import Operand, operand, viewing
from cube_kernels.plans import Plan
from cube_kernels.reductions import part_totals
from cube_kernels.teams import Team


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


def _launcher(x: Operand, lines: Lines) -> tuple[Any, ...]:
    if lines.parts == 1:
        return scan_lines[lines.grid], None, lines.team
    totals, find_totals = part_totals(x, lines, add)
    scan_totals = line_for_line(totals, lines.along, [], totals, _launcher, in_parts=True)
    launch = viewing(scan_lines[lines.grid], None, None, lines.of(totals))
    return (lambda array, out: launch(array, out, scan_totals(None, find_totals(None, array)), lines.team),)


@cube.cache_by_layout
def _plan(array: Any, axis: int | None) -> Plan:
    x = operand(array, "x", NUMBERS)
    shape, along = axis_or_flat(x, axis)
    result = x.like(shape, x.element if x.element in FLOATS else i64)
    return line_for_line(x, along, [], result, _launcher, in_parts=True)


def cumsum(x: Any, axis: int | None = None, *, out: Any = None) -> Any:
    """The running sums along an axis, or of the flattened array. Integers give int64."""
    return _plan(x, axis)(out, x)
