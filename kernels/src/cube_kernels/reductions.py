"""sum, mean, max, min, argmax and argmin. A long line is reduced in parts, and then the parts' results are."""

import math
from typing import Any

import cube
from cube import Const, Tensor, f32, i32, i64
from cube_kernels.arrays import FLOATS, NUMBERS, Description, Shape, checked_axis, describe, wide
from cube_kernels.collective import add
from cube_kernels.lines import Lines, Team, lines_of
from cube_kernels.operands import Operand, operand
from cube_kernels.plans import Plan, Step, kept, plan, viewing

Axis = int | tuple[int, ...] | list[int] | None

_COMBINERS = {"sum": add, "mean": add, "max": cube.maximum, "min": cube.minimum}


def _start(element: Any, combine: Any) -> Any:
    """The value that changes nothing when it is combined with another."""
    if combine is add:
        return 0
    bound = math.inf if element in FLOATS else 2 ** (8 * element.itemsize - 1) - 1
    return bound if combine is cube.minimum else -bound - (element not in FLOATS)


@cube.func
def _take_in(total: Any, i: Any, line: Any, combine: Any) -> Any:
    return combine(total, total.dtype(line[i]))


@cube.kernel(default_float=f32, bounds="unchecked")
def reduce_lines(x: Tensor, out: Tensor, count: Any, combine: Const[Any], team: Const[Team]) -> None:
    """Each part of each line gives one result, which is divided by `count` unless that is None."""
    outer, inner, part = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    line = team.line(x, outer, inner)
    start, stop = team.extent(line, part)
    total = cube.comptime(wide(x.dtype))(cube.comptime(_start(x.dtype, combine)))
    total = team.reduce(_take_in, combine, total, start, stop, line, combine)
    _put(out, total if count is None else total / count, x, outer, inner, part, team)


@cube.func
def _put(out: Any, value: Any, x: Any, outer: Any, inner: Any, part: Any, team: Any) -> Any:
    """`out` has no axes, or one that runs through (outer, parts, inner)."""
    if team.rank == 0:
        at = (outer * team.parts(x) + part) * (x.shape[2] if x.ndim == 3 else 1) + inner
        out[at if out.ndim else ()] = value


@cube.func
def _beats(value: Any, best: Any, highest: Any) -> Any:
    """A NaN beats every number."""
    return (not (value <= best if highest else value >= best)) & (best == best)


@cube.func
def _consider(best: Any, i: Any, line: Any, picks: Any, start: Any, highest: Any) -> Any:
    value = best[0].dtype(line[i if picks is None else picks[i]])
    wins = _beats(value, best[0], highest)
    return cube.select(wins, value, best[0]), cube.select(wins, i32(i - start), best[1])


@cube.func
def _first_highest(a: Any, b: Any) -> Any:
    return b if _beats(b[0], a[0], True) | (b[1] < a[1]) & (not _beats(a[0], b[0], True)) else a


@cube.func
def _first_lowest(a: Any, b: Any) -> Any:
    return b if _beats(b[0], a[0], False) | (b[1] < a[1]) & (not _beats(a[0], b[0], False)) else a


@cube.kernel(default_float=f32, bounds="unchecked")
def find_in_lines(x: Tensor, out: Tensor, candidates: Any, highest: Const[bool], team: Const[Team]) -> None:
    """Writes the place of each part's first extreme. If there are `candidates`, only those places are looked at."""
    outer, inner, part = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    line = team.line(x, outer, inner)
    picks = None if candidates is None else team.line(candidates, outer, inner)
    start, stop = team.extent(line if picks is None else picks, part)
    further = cube.maximum if highest else cube.minimum
    best = cube.comptime(wide(x.dtype))(cube.comptime(_start(x.dtype, further))), i32(team.rank)
    first = _first_highest if highest else _first_lowest
    value, at = team.own_share(_consider, first, best, start, stop, line, picks, start, highest)
    extreme = team.combined(value, further)
    found = start + team.combined(cube.select(_beats(extreme, value, highest), 2**31 - 1, at), cube.minimum)
    _put(out, found if picks is None else picks[found], x, outer, inner, part, team)


def _reducer(x: Operand, lines: Lines, combine: Any, count: int | None = None) -> tuple[Step, tuple[Any, ...]]:
    """A step from `x` as `lines` takes it to one value for each line, and the step's constants."""
    if lines.parts == 1:
        return reduce_lines[lines.grid], (count, combine, lines.team)
    totals, of_totals, find_totals = part_totals(x, lines, combine)
    finish, constants = _reducer(totals, of_totals, combine, count)
    return lambda array, out: finish(find_totals(None, array), out, *constants), ()


def part_totals(x: Operand, lines: Lines, combine: Any) -> tuple[Operand, Lines, Plan]:
    """An array with one element for each part of each line, its own lines, and the plan that makes it from `x`."""
    of_totals = lines_of(lines.outer, lines.parts, lines.inner, x.on_cpu, in_parts=True)
    totals = x.like(of_totals.shape, wide(x.element))
    return totals, of_totals, plan(reduce_lines[lines.grid], [None], _flat(totals), None, combine, lines.team)


def _finder(x: Operand, lines: Lines, highest: bool) -> tuple[Step, tuple[Any, ...]]:
    if lines.parts == 1:
        return find_in_lines[lines.grid], (None, highest, lines.team)
    second = lines_of(lines.outer, lines.parts, lines.inner, x.on_cpu)
    places = _flat(x.like(second.shape, i64))
    find_candidates = plan(find_in_lines[lines.grid], [None], places, None, highest, lines.team)
    choose = viewing(find_in_lines[second.grid], x.like(lines.shape).viewed(second.with_length(lines.length)))
    return lambda array, out: choose(array, out, find_candidates(None, array), highest, second.team), ()


def _flat(result: Operand) -> Operand:
    return result.viewed((math.prod(result.shape),)) if result.shape else result


def _axes(shape: Shape, axis: Axis) -> list[int]:
    if not shape and axis in (0, -1):  # which NumPy and PyTorch both allow
        return []
    given = range(len(shape)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    axes = sorted(checked_axis(each, len(shape)) for each in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"'axis' names an axis twice: {axis}")
    return axes


@kept
def _plan(described: Description, axis: Axis, keepdims: bool, name: str) -> Plan:
    x = operand(described, "x", FLOATS if name == "mean" else NUMBERS)
    if name not in _COMBINERS and isinstance(axis, tuple):
        raise TypeError(f"'axis' of {name} must be an integer or None, not {axis!r}")
    axes = _axes(x.shape, axis)
    others = [each for each in range(len(x.shape)) if each not in axes]
    before = [each for each in others if not axes or each < axes[-1]]
    groups = before, axes, others[len(before) :]
    outer, length, inner = (math.prod(x.shape[each] for each in group) for group in groups)
    if not length and _COMBINERS.get(name) is not add:
        raise ValueError(f"there is no {name} of no elements: x has the shape {x.shape}, and axis is {axis}")

    lines = lines_of(outer, length, inner, x.on_cpu, in_parts=True)
    if combine := _COMBINERS.get(name):
        step, constants = _reducer(x, lines, combine, length if name == "mean" else None)
        element = i64 if combine is add and x.element not in FLOATS else x.element
    else:
        (step, constants), element = _finder(x, lines, name == "argmax"), i64
    shape = tuple(1 if at in axes else size for at, size in enumerate(x.shape) if keepdims or at in others)
    order = tuple(each for group in groups for each in group)  # in which the reduced axes are adjacent
    if order == tuple(sorted(order)):
        return plan(step, [x.viewed(lines.shape)], _flat(x.like(shape, element)), *constants)
    permute = x.library.permuter(order)
    return plan(lambda array, out: step(permute(array).reshape(*lines.shape), out, *constants),
                [x], _flat(x.like(shape, element)))  # fmt: skip


def sum(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The sum along some axes, or all. Integers give int64."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "sum")(out, x)


def mean(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The mean along some axes, or all. That of no elements is NaN."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "mean")(out, x)


def max(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The greatest element along some axes, or all; NaN if there is one."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "max")(out, x)


def min(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The least element along some axes, or all; NaN if there is one."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "min")(out, x)


def argmax(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The place of the first greatest element, or first NaN, along an axis or in the flattened array."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "argmax")(out, x)


def argmin(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The place of the first least element, or first NaN, along an axis or in the flattened array."""
    return _plan(describe(x), tuple(axis) if isinstance(axis, list) else axis, keepdims, "argmin")(out, x)
