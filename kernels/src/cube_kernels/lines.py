"""Chooses the team, the grid and the views for a function that works along an axis."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from cube_kernels.copying import copier
from cube_kernels.operands import Axes, Operand, runs_of, viewing
from cube_kernels.options import checked_axis
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import Shape, ceil_div, power_of_two
from cube_kernels.teams import Team

_SHORT = 16  # lines up to this long are unrolled, one for each unit
_FEW_ROUNDS = 8  # and so are lines that a cube covers in this many steps
_NARROW = 8  # with fewer lines than this side by side, units would idle
_NARROW_PARTS = 3  # on a CPU, where that costs less than a gather, if parts keep the threads busy
_PART = 1 << 15  # the elements of a line that one cube adds up, which also bounds the rounding error
_COLUMN_PART = 256
_WIDE = 256  # lines side by side, from which the order of reading can matter
_CACHE_BYTES, _CLASHING_BYTES = 12 << 20, 4096


class Lines(NamedTuple):
    """A launch over an array's lines. Each group of the array's axes is one axis of the kernel's."""

    outer: list[Axes]
    along: Axes
    inner: Axes
    lines: int
    length: int
    grid: tuple[int, int]
    team: Team

    @property
    def parts(self) -> int:
        return int(ceil_div(self.length * (self.team.woven or 1), self.team.span)) if self.team.span else 1

    def input(self, x: Operand) -> Operand:
        """`of`, for the array that a team may read as woven."""
        return x.grouped([*self.outer, [*self.along, *self.inner]]) if self.team.woven else self.of(x)

    def of(self, array: Operand) -> Operand:
        """An array with these lines, as the kernel takes it."""
        return array.grouped([*self.outer, self.along, *([self.inner] if self.inner else [])])

    def results_in(self, array: Operand, dropped: Axes) -> Operand:
        """An array with one element for each line, as the kernel takes it. It lacks the axes that were `dropped`."""
        groups = [*self.outer, *([self.inner] if self.inner else [])]
        return array.grouped([[axis - sum(each < axis for each in dropped) for axis in group] for group in groups])

    def each_part(self, x: Operand, element: Any) -> Operand:
        """An array with one element for each part of each line."""
        sizes = dict.fromkeys(self.along, 1) | {self.along[0]: self.parts}
        return x.like(tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape)), element)


def lines_along(x: Operand, along: Axes, in_parts: bool = False) -> Lines:
    """The other axes are walked in the order of their strides, and merged where a row-major array's could be too."""
    others, neighbours = [axis for axis in x.long_axes() if axis not in along], set(pairwise(x.long_axes()))
    groups = runs_of(others, lambda *pair: pair in neighbours and x.merges(*pair))
    groups.sort(key=lambda group: -abs(x.strides[group[-1]]))
    step = min((abs(x.strides[axis]) for axis in along if x.shape[axis] != 1), default=0)
    inner = groups.pop() if groups and 0 < abs(x.strides[groups[-1][-1]]) < step else []
    return lines_in_groups(x, [*groups], along, inner, in_parts)


def lines_in_groups(x: Operand, groups: list[Axes], along: Axes, inner: Axes, in_parts: bool = False) -> Lines:
    outer = math.prod(x.shape[axis] for group in groups for axis in group)
    length, beside = (math.prod(x.shape[axis] for axis in axes) for axes in (along, inner))
    if length > _SHORT and beside < (_NARROW_PARTS if x.on_cpu and in_parts else _NARROW):
        units, span = 32 if x.on_cpu else power_of_two(length // 8, 32, 512), _PART
        cubes, rounds = outer * beside, ceil_div(length, units) if length <= _FEW_ROUNDS * units else 0
        team = Team(True, bool(inner), rounds)
    else:
        paced = x.on_cpu and length > _SHORT and beside >= _WIDE and _outruns_cache(x, along)
        units, span = 256 if not inner else power_of_two(beside, _WIDE, 1024) if paced else 64, _COLUMN_PART
        cubes = outer * ceil_div(beside, units) if inner else ceil_div(outer, units)
        team = Team(False, bool(inner), length if length <= _SHORT else 0, paced=paced)
    if in_parts and length > (2 * span if team.together else span):  # two parts are not worth a second launch
        team, cubes = team._replace(span=span), cubes * ceil_div(length, span)
    return Lines(groups, along, inner, outer * beside, length, (cubes, units), team)


def lines_to_reduce(x: Operand, along: Axes) -> Lines:
    """A few lines that alternate in memory, as the columns of (n, 3) do, are best read as one."""
    lines = lines_along(x, along, in_parts=True)
    beside = math.prod(x.shape[axis] for axis in lines.inner)
    if not (1 < beside < _NARROW and lines.length > _SHORT and x.merges(along[-1], lines.inner[0])):
        return lines
    team = Team(True, False, span=_PART * beside if lines.length > _PART else 0, woven=beside)
    return lines._replace(grid=(lines.lines // beside * ceil_div(lines.length, _PART), math.lcm(32, beside)), team=team)


def _outruns_cache(x: Operand, along: Axes) -> bool:
    """Whether a CPU would be slow to walk down a few lines: `x` is large, or their elements share cache sets."""
    size: int = x.dtype.itemsize
    return math.prod(x.shape) * size > _CACHE_BYTES or x.strides[along[-1]] * size % _CLASHING_BYTES == 0


def line_for_line(x: Operand, along: Axes, others: list[Operand | None], result: Operand,
                  launcher: Callable[[Operand, Lines], tuple[Any, ...]], in_parts: bool = False) -> Plan:  # fmt: skip
    """The plan of a function that makes each line of `result` from one of `x`, and can work in place.

    `launcher(x, lines)` gives the step and then its constants. If `x` lies across the result in memory, or no stride
    describes its lines, it is first copied into the result.
    """
    long, ordered = x.long_axes(), result.like(x.shape)
    crossed = any(0 < abs(x.strides[axis]) < abs(x.strides[long[-1]]) for axis in long)
    broken = not all(x.merges(*pair) for pair in pairwise(axis for axis in long if axis in along))
    source = ordered if crossed or broken else x
    lines, result = lines_along(source, along, in_parts), result.viewed(x.shape)
    step, *constants = launcher(source, lines)
    if source is x:
        result = result._replace(view=lines.of(x).view, views=result.views + lines.of(ordered).views)
        return plan(step, [lines.of(x), *others], result, *constants, in_place=True)
    copy, finish = copier(x, ordered), viewing(step, lines.of(ordered), *others, lines.of(ordered))

    def copy_and_finish(array: Any, *rest: Any) -> None:
        copy(array, rest[-1])
        finish(rest[-1], *rest, *constants)

    return plan(copy_and_finish, [x, *(each and each.viewed(each.shape) for each in others)], result)


def axis_of(x: Operand, axis: int) -> Axes:
    """As in PyTorch, an array without axes is a line of one element."""
    return [checked_axis(axis, len(x.shape) or 1)][: len(x.shape)]


def axis_or_flat(x: Operand, axis: int | None) -> tuple[Shape, Axes]:
    """The result's shape and the line's axes, where no axis means the flattened array."""
    return ((math.prod(x.shape),), range(len(x.shape))) if axis is None else (x.shape, axis_of(x, axis))
