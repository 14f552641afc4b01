"""sum, mean, max, min, argmax and argmin. A long line is reduced in parts, and then the parts' results are."""

import math
from typing import Any

import cube
from cube import Const, Tensor, f32, i32, i64
from cube_kernels.collective import add
from cube_kernels.elements import FLOATS, NUMBERS, greatest, wide
from cube_kernels.lines import Lines, lines_in_groups, lines_to_reduce
from cube_kernels.operands import Axes, Operand, operand, runs_of, viewing
from cube_kernels.options import checked_axis, checked_flag, is_integer
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import Shape
from cube_kernels.teams import Team

Axis = int | tuple[int, ...] | list[int] | None

_COMBINERS = {"sum": add, "mean": add, "max": cube.maximum, "min": cube.minimum}


@cube.func
def _start(element: Any, combine: Any) -> Any:
    """The value that changes nothing when it is combined with another, in the type to combine in."""
    is_float = element in FLOATS
    kind = cube.comptime(wide(element)) if is_float or combine is add else element
    if combine is add:
        return kind(0)
    if is_float:
        return kind(math.inf if combine is cube.minimum else -math.inf)
    return kind(cube.comptime(greatest(kind) if combine is cube.minimum else -greatest(kind) - 1))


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
    total = team.reduce(_take_in, combine, _start(x.dtype, combine), start, stop, line, combine)
    team.put(out, outer, inner, part, total if count is None else total / count)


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
    best = _start(x.dtype, further), i32(team.rank)
    first = _first_highest if highest else _first_lowest
    value, at = team.own_share(_consider, first, best, start, stop, line, picks, start, highest)
    extreme = team.combined(value, further)
    found = start + team.combined(cube.select(_beats(extreme, value, highest), 2**31 - 1, at), cube.minimum)
    team.put(out, outer, inner, part, found // (team.woven or 1) if picks is None else picks[found])


def _parts_in(lines: Lines, each_part: Operand) -> Operand:
    return lines.of(each_part) if lines.parts > 1 else lines.results_in(each_part, [])


def part_totals(x: Operand, lines: Lines, combine: Any) -> tuple[Operand, Plan]:
    """An array with one element for each part of each line, and the plan that makes it from the lines of `x`."""
    totals = lines.each_part(x, wide(x.element))
    return totals, plan(reduce_lines[lines.grid], [None], _parts_in(lines, totals), None, combine, lines.team)


def _reducing(x: Operand, axes: Axes, result: Operand, combine: Any, count: int | None) -> Plan:
    """Reduces the longest run of `axes` that one stride describes, and then whatever is left."""
    runs = runs_of([axis for axis in x.outermost_first() if axis in axes], x.merges)
    longest = sorted(runs or [[]], key=lambda run: math.prod(x.shape[axis] for axis in run))[-1]
    lines = lines_to_reduce(x, longest)
    if len(runs) < 2 and lines.parts == 1:
        result = lines.results_in(result, axes if len(result.shape) < len(x.shape) else [])
        return plan(reduce_lines[lines.grid], [lines.input(x)], result, count, combine, lines.team)
    totals, find_totals = part_totals(x, lines, combine)
    finish = _reducing(totals, axes, result, combine, count)
    first = viewing(find_totals, None, lines.input(x))
    return lambda out, array: finish(out, first(None, array))


def _finding(x: Operand, axes: Axes, result: Operand, highest: bool) -> Plan:
    lines = lines_to_reduce(x, axes)
    result = lines.results_in(result, axes if len(result.shape) < len(x.shape) else [])
    if lines.parts == 1:
        return plan(find_in_lines[lines.grid], [lines.input(x)], result, None, highest, lines.team)
    places = lines.each_part(x, i64)
    find_candidates = plan(find_in_lines[lines.grid], [lines.input(x)], lines.of(places), None, highest, lines.team)
    second = lines_in_groups(places, lines.outer, axes, lines.inner)
    choose = viewing(find_in_lines[second.grid], lines.of(x), None, second.of(places))

    def step(array: Any, out: Any) -> None:
        choose(array, out, find_candidates(None, array), highest, second.team)

    return plan(step, [x], result)


def _axes(shape: Shape, axis: Axis) -> list[int]:
    if not shape and is_integer(axis) and axis in (0, -1):  # which NumPy and PyTorch both allow
        return []
    given = range(len(shape)) if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
    axes = sorted(checked_axis(each, len(shape)) for each in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"'axis' names an axis twice: {axis}")
    return axes


@cube.cache_by_layout
def _plan(array: Any, axis: Axis, keepdims: bool, name: str) -> Plan:
    x = operand(array, "x", FLOATS if name == "mean" else NUMBERS)
    if name not in _COMBINERS and isinstance(axis, tuple | list):
        raise TypeError(f"'axis' of {name} must be an integer or None, not {axis!r}")
    axes, combine = _axes(x.shape, axis), _COMBINERS.get(name)
    length, keepdims = math.prod(x.shape[each] for each in axes), checked_flag(keepdims, "keepdims")
    if not length and combine is not add:
        raise ValueError(f"there is no {name} of no elements: x has the shape {x.shape}, and axis is {axis}")
    shape = tuple(1 if at in axes else size for at, size in enumerate(x.shape) if keepdims or at not in axes)
    if combine is None:
        return _finding(x, axes, x.like(shape, i64), name == "argmax")
    result = x.like(shape, i64 if combine is add and x.element not in FLOATS else x.element)
    return _reducing(x, axes, result, combine, length if name == "mean" else None)


def sum(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The sum along some axes, or all. Integers give int64."""
    return _plan(x, axis, keepdims, "sum")(out, x)


def mean(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The mean along some axes, or all. That of no elements is NaN."""
    return _plan(x, axis, keepdims, "mean")(out, x)


def max(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The greatest element along some axes, or all; NaN if there is one."""
    return _plan(x, axis, keepdims, "max")(out, x)


def min(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The least element along some axes, or all; NaN if there is one."""
    return _plan(x, axis, keepdims, "min")(out, x)


def argmax(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The place of the first greatest element, or first NaN, along an axis or in the flattened array."""
    return _plan(x, axis, keepdims, "argmax")(out, x)


def argmin(x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None) -> Any:
    """The place of the first least element, or first NaN, along an axis or in the flattened array."""
    return _plan(x, axis, keepdims, "argmin")(out, x)
