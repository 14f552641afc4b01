"""How the units share out work along one axis. A *line* is the elements that differ only in their place on that axis.

Either a whole cube takes each line, or, if the lines are short or lie side by side, each unit takes its own.
A kernel that is written in terms of a `Team` does both. lines.py chooses the team.
"""

import math
from typing import Any, NamedTuple

import cube
from cube_kernels.collective import cube_reduce, cube_scan
from cube_kernels.copying import at_flat, index_of
from cube_kernels.sizes import ceil_div

_CHAINS = 4  # states that a unit keeps, so that no step waits for the one before; half as many of 64 bits
_BATCH = 8  # steps between the barriers of a paced team


class Team(NamedTuple):
    """The units that share a line. Its arrays have any outer axes, then the line's, and perhaps an inner one."""

    together: bool
    has_inner: bool  # along which the lines lie side by side
    rounds: int = 0  # the steps in which the team covers a line, if they are few enough to unroll
    span: int = 0  # the length of a part, if lines are cut into parts that each have a team
    paced: bool = False  # units that each have a line wait for each other, so that a CPU reads memory in order
    woven: int = 0  # so many lines alternate in memory, and the cube reads them as one. Each unit stays on one of them.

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
        if self.woven:
            if self.rank < self.woven:
                self._replace(woven=0, together=False, has_inner=True).put(out, outer, self.rank, part, value)
        elif self.rank == 0:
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
        if not self.woven:
            return cube_reduce(value, combine) if self.together else value
        values = cube.shared(value.dtype, self.size)
        values[self.rank] = value
        cube.sync_cube()
        if self.rank < self.woven:
            for other in cube.unroll(range(self.woven, self.size, self.woven)):
                value = combine(value, values[other + self.rank])
            values[self.rank] = value
        cube.sync_cube()
        return values[self.rank % self.woven]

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
