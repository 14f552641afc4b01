"""How the units share out work along one axis. A *line* is the elements that differ only in their place on that axis.

Either a whole cube takes each line, or, if the lines are short or lie side by side, each unit takes its own.
A kernel that is written in terms of a `Team` does both.
"""

import math
from typing import Any, NamedTuple

import cube
from cube_kernels.arrays import Shape, ceil_div, checked_axis, power_of_two
from cube_kernels.collective import cube_reduce, cube_scan

_SHORT = 16  # lines up to this long are unrolled, one for each unit
_FEW_ROUNDS = 8  # and so are lines that a cube covers in this many steps
_NARROW = 8  # with fewer lines than this side by side, units would idle
_PART = 1 << 15  # the elements of a line that one cube adds up, which also bounds the rounding error
_COLUMN_PART = 256
_CHAINS = 4  # states that a unit keeps, so that no step waits for the one before
_BATCH = 8  # steps between the barriers of units that each have a line


class Team(NamedTuple):
    """The units that share a line. Its arrays are a line, (lines, length) or (outer, length, lines side by side)."""

    together: bool
    rounds: int = 0  # the steps in which the team covers a line, if they are few enough to unroll
    span: int = 0  # the length of a part, if lines are cut into parts that each have a team

    @property
    def size(self) -> Any:
        return cube.CUBE_DIM if self.together else 1

    @property
    def rank(self) -> Any:
        return cube.UNIT_POS if self.together else 0

    def parts(self, array: Any) -> Any:
        return ceil_div(array.shape[min(array.ndim - 1, 1)], self.span) if self.span else 1

    def place(self, array: Any) -> Any:
        """Where this team works: the outer index, the inner one, and which of the line's parts."""
        rest, part = divmod(cube.CUBE_POS, self.parts(array)) if self.span else (cube.CUBE_POS, 0)
        width, own = (1, 0) if self.together else (cube.CUBE_DIM, cube.UNIT_POS)
        if array.ndim < 3:
            return rest * width + own, 0, part
        outer, block = divmod(rest, ceil_div(array.shape[2], width))
        return outer, block * width + own, part

    def is_idle(self, array: Any, outer: Any, inner: Any) -> Any:
        return not self.together and (outer >= len(array) if array.ndim == 2 else inner >= array.shape[2])

    def line(self, array: Any, outer: Any, inner: Any) -> Any:
        return array if array.ndim == 1 else array[outer] if array.ndim == 2 else array[outer, :, inner]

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
        if not self.together:
            batches = (stop - start) // _BATCH
            for batch in range(batches):
                for j in cube.unroll(range(_BATCH)):
                    state = step(state, start + batch * _BATCH + j, *captures)
                cube.sync_cube()  # units that keep pace read memory in order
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
        stride = _CHAINS * self.size
        if self.together and not self.rounds and stop - start >= stride:
            states, rest = [state for _ in range(_CHAINS)], stop - (stop - start) % stride
            for first in range(start, rest, stride):
                states = [step(states[j], first + j * self.size + self.rank, *captures) for j in range(_CHAINS)]
            state, start = combine(combine(states[0], states[1]), combine(states[2], states[3])), rest
        return self.each(step, state, start, stop, *captures)

    def scan(self, value: Any) -> Any:
        return cube_scan(value) if self.together else (value, value)


class Lines(NamedTuple):
    """A launch over an array's lines."""

    outer: int
    length: int
    inner: int
    grid: tuple[int, int]
    team: Team

    @property
    def shape(self) -> Shape:
        """The array as the kernel takes it."""
        return self.with_length(self.length)

    @property
    def parts(self) -> int:
        return int(ceil_div(self.length, self.team.span)) if self.team.span else 1

    def with_length(self, length: int) -> Shape:
        if self.inner != 1:
            return self.outer, length, self.inner
        return (length,) if self.outer == 1 and self.team.together else (self.outer, length)


def lines_along(shape: Shape, axis: int, on_cpu: bool, in_parts: bool = False) -> Lines:
    shape = shape or (1,)  # as in PyTorch, an array without axes is a line of one element
    axis = checked_axis(axis, len(shape))
    return lines_of(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), on_cpu, in_parts)


def lines_of(outer: int, length: int, inner: int, on_cpu: bool, in_parts: bool = False) -> Lines:
    together = length > _SHORT and inner < _NARROW
    if together:
        units, span = 32 if on_cpu else power_of_two(length // 8, 32, 512), _PART
        cubes, rounds = outer * inner, ceil_div(length, units) if length <= _FEW_ROUNDS * units else 0
    else:
        units, span = 256 if inner == 1 else 64 if inner <= 128 else 512 if on_cpu else 256, _COLUMN_PART
        cubes = ceil_div(outer, units) if inner == 1 else outer * ceil_div(inner, units)
        rounds = length if inner == 1 else 0
    if not in_parts or length <= span:
        return Lines(outer, length, inner, (cubes, units), Team(together, rounds))
    return Lines(outer, length, inner, (cubes * ceil_div(length, span), units), Team(together, span=span))
