"""How the units share out work along one axis. A *line* is the elements that differ only in their place on that axis.

Either a whole cube takes each line, or, if the lines are short or lie side by side, each unit takes its own.
A kernel that is written in terms of a `Team` does both.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import cube
from cube_kernels.arrays import ceil_div, checked_axis, power_of_two
from cube_kernels.collective import cube_reduce, cube_scan
from cube_kernels.copying import at_flat, copier, index_of
from cube_kernels.operands import Axes, Operand, viewing
from cube_kernels.plans import Plan, plan

_SHORT = 16  # lines up to this long are unrolled, one for each unit
_FEW_ROUNDS = 8  # and so are lines that a cube covers in this many steps
_NARROW = 8  # with fewer lines than this side by side, units would idle
_PART = 1 << 15  # the elements of a line that one cube adds up, which also bounds the rounding error
_COLUMN_PART = 256
_WIDE = 256  # lines side by side, from which the order of reading can matter
_CACHE_BYTES, _CLASHING_BYTES = 12 << 20, 4096
_CHAINS = 4  # states that a unit keeps, so that no step waits for the one before; half as many of 64 bits
_BATCH = 8  # steps between the barriers of a paced team


class Team(NamedTuple):
    """The units that share a line. Its arrays have any outer axes, then the line's, and perhaps an inner one."""

    together: bool
    has_inner: bool  # along which the lines lie side by side
    rounds: int = 0  # the steps in which the team covers a line, if they are few enough to unroll
    span: int = 0  # the length of a part, if lines are cut into parts that each have a team
    paced: bool = False  # units that each have a line wait for each other, so that a CPU reads memory in order

    @property
    def size(self) -> Any:
        return cube.CUBE_DIM if self.together else 1

    @property
    def rank(self) -> Any:
        return cube.UNIT_POS if self.together else 0

    def axis(self, array: Any) -> Any:
        return array.ndim - 1 - self.has_inner

    def place(self, array: Any) -> Any:
        """Where this team works: the flat outer index, the inner one, and which part of the line."""
        rest, part = cube.CUBE_POS, 0
        if self.span:
            rest, part = divmod(rest, ceil_div(array.shape[self.axis(array)], self.span))
        width, own = (1, 0) if self.together else (cube.CUBE_DIM, cube.UNIT_POS)
        if not self.has_inner:
            return rest * width + own, 0, part
        outer, block = divmod(rest, ceil_div(array.shape[-1], width)) if array.ndim > 2 else (0, rest)
        return outer, block * width + own, part

    def is_idle(self, array: Any, outer: Any, inner: Any) -> Any:
        if self.together:
            return False
        return inner >= array.shape[-1] if self.has_inner else outer >= math.prod(array.shape[:-1])

    def line(self, array: Any, outer: Any, inner: Any) -> Any:
        lines = at_flat(array, outer, self.axis(array))
        return lines[:, inner] if self.has_inner else lines

    def put(self, out: Any, outer: Any, inner: Any, part: Any, value: Any) -> Any:
        """Writes the result of a part. If lines are whole, `out` lacks their axis."""
        if self.rank == 0:
            if self.span:
                self.line(out, outer, inner)[part] = value
            else:
                out[index_of(out, outer, out.ndim - self.has_inner) + ((inner,) if self.has_inner else ())] = value

    def extent(self, line: Any, part: Any) -> Any:
        """Where a part of a line starts and stops."""
        return (part * self.span, cube.minimum((part + 1) * self.span, len(line))) if self.span else (0, len(line))

    def each(self, step: Any, state: Any, start: Any, stop: Any, *captures: Any) -> Any:
        """`state = step(state, i, *captures)` for each of this unit's places `i` from `start` to `stop`, in order."""
        state, rest = self.whole_rounds(step, state, start, stop, *captures)
        if self.together and rest + self.rank < stop:
            state = step(state, rest + self.rank, *captures)
        return state

    def whole_rounds(self, step: Any, state: Any, start: Any, stop: Any, *captures: Any) -> Any:
        """`each`, but for a last round in which some units may have no place. Also gives where that one starts."""
        if self.rounds:
            whole = self.rounds - 1 if self.together else self.rounds
            for j in cube.unroll(range(whole)):
                state = step(state, j * self.size + self.rank, *captures)
            return state, whole * self.size
        if self.paced:
            batches = (stop - start) // _BATCH
            for batch in range(batches):
                for j in cube.unroll(range(_BATCH)):
                    state = step(state, start + batch * _BATCH + j, *captures)
                cube.sync_cube()
            start += batches * _BATCH
        rest = stop - (stop - start) % self.size
        for first in range(start, rest, self.size):
            state = step(state, first + self.rank, *captures)
        return state, rest

    def reduce(self, step: Any, combine: Any, state: Any, start: Any, stop: Any, *captures: Any) -> Any:
        """`each` in any order, from a `state` that counts for nothing, with all the team's states combined."""
        return self.combined(self.own_share(step, combine, state, start, stop, *captures), combine)

    def combined(self, value: Any, combine: Any) -> Any:
        return cube_reduce(value, combine) if self.together else value

    def own_share(self, step: Any, combine: Any, state: Any, start: Any, stop: Any, *captures: Any) -> Any:
        chains = _CHAINS // 2 if (state[0] if isinstance(state, tuple) else state).dtype.itemsize == 8 else _CHAINS
        stride = chains * self.size
        if self.together and not self.rounds and stop - start >= stride:
            states, rest = [state for _ in range(chains)], stop - (stop - start) % stride
            for first in range(start, rest, stride):
                states = [step(states[j], first + j * self.size + self.rank, *captures) for j in range(chains)]
            state, start = states[0], rest
            for other in states[1:]:
                state = combine(state, other)
        return self.each(step, state, start, stop, *captures)

    def scan(self, value: Any) -> Any:
        return cube_scan(value) if self.together else (value, value)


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
        return int(ceil_div(self.length, self.team.span)) if self.team.span else 1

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
    groups: list[list[int]] = []
    for before, axis in pairwise([-1, *x.long_axes()]):
        if axis in along:
            continue
        if groups and groups[-1][-1] == before and x.merges(before, axis):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    groups.sort(key=lambda group: -abs(x.strides[group[-1]]))
    step = min((abs(x.strides[axis]) for axis in along if x.shape[axis] != 1), default=0)
    inner = groups.pop() if groups and 0 < abs(x.strides[groups[-1][-1]]) < step else []
    return lines_in_groups(x, [*groups], along, inner, in_parts)


def lines_in_groups(x: Operand, groups: list[Axes], along: Axes, inner: Axes, in_parts: bool = False) -> Lines:
    outer = math.prod(x.shape[axis] for group in groups for axis in group)
    length, beside = (math.prod(x.shape[axis] for axis in axes) for axes in (along, inner))
    if length > _SHORT and beside < _NARROW:
        units, span = 32 if x.on_cpu else power_of_two(length // 8, 32, 512), _PART
        cubes, rounds = outer * beside, ceil_div(length, units) if length <= _FEW_ROUNDS * units else 0
        team = Team(True, bool(inner), rounds)
    else:
        paced = x.on_cpu and length > _SHORT and beside >= _WIDE and _outruns_cache(x, along)
        units, span = 256 if not inner else power_of_two(beside, _WIDE, 1024) if paced else 64, _COLUMN_PART
        cubes = outer * ceil_div(beside, units) if inner else ceil_div(outer, units)
        team = Team(False, bool(inner), length if length <= _SHORT else 0, paced=paced)
    if in_parts and length > span:
        team, cubes = team._replace(span=span), cubes * ceil_div(length, span)
    return Lines(groups, along, inner, outer * beside, length, (cubes, units), team)


def _outruns_cache(x: Operand, along: Axes) -> bool:
    """Whether a CPU would be slow to walk down a few lines: `x` is large, or their elements share cache sets."""
    size = x.dtype.itemsize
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
