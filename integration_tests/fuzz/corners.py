"""Kernels for the last cube of the largest grid that their address width allows.

Positions there are at the very ends of what range analysis supposes, and their sums outgrow 32 bits. No test can
launch such a grid, so the `opt` stages run that one cube of it.
"""

import math
from types import SimpleNamespace

import numpy as np
from integration_tests.fuzz.case import Drawn, Triple, positions
from integration_tests.fuzz.expressions import COMPARISONS, ROW, Expressions

from cube_ir import limits

_UNITS = ((1, 1, 1), (2, 1, 1), (7, 1, 1), (32, 1, 1), (64, 1, 1), (8, 8, 1), (5, 3, 1), (4, 2, 2))


class Corners(Expressions):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.units, self.address_width = self.pick(*_UNITS), self.pick(32, 32, 64)
        self.grid = self._largest_grid()
        self.last = positions(self.grid, self.units, math.prod(self.grid) - 1, math.prod(self.units) - 1)

    def draw(self) -> Drawn:
        launch = {"cubes": (1, 1, 1), "units": self.units, "address_width": self.address_width, "largest": self.grid}
        arguments = {"out_int": ("i64", (math.prod(self.units), 2 * ROW), "packed")}
        return Drawn(launch, arguments, [f"out_int[cube.UNIT_POS, {k}] = {self._probe()}" for k in range(2 * ROW)])

    def _largest_grid(self) -> Triple:
        room, extents = (limits.ADDRESS_BOUND[self.address_width] - 1) // math.prod(self.units), []
        for most in self.pick(1, 1, 3), self.pick(1, 1, 2, room), room:
            extents.append(min(most, room, limits.CUBES_PER_AXIS))
            room //= extents[-1]
        x, y, z = self.random.sample(extents, 3)
        return x, y, z

    def _sum(self) -> str:
        text = f"cube.{self.pick(*self.last)}"
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            text = f"({text} {self.pick('+', '+', '*', '-')} {self.pick(1, 2, f'cube.{self.pick(*self.last)}')})"
        return text

    @np.errstate(over="ignore")
    def _probe(self) -> str:
        """Sets a sum of positions against nearly the value that it has in the last unit."""
        text = self._sum()
        near = eval(text, {"cube": SimpleNamespace(**self.last)}) + self.pick(-1, 0, 0, 1)
        compared = f"{text} {self.pick(*COMPARISONS)} {near}"
        return self.pick(compared, compared, f"min({text}, {near})", f"{text} // 3", f"{text} % {max(near, 1)}")
