"""The usual random kernels, with inexact functions and with floats from the ends of their range.

A function's result goes straight to an array named as `near_exp_f32` is, which nothing reads. So all else stays exact,
and `comparison.py` allows those arrays the function's error bound.
"""

from integration_tests.fuzz.expressions import FLOATS, ROW, Scope
from integration_tests.fuzz.idioms import Idioms
from integration_tests.fuzz.statements import Lines

from cube_ir.ops import BINARY_MATHS, UNARY_MATHS

_EXTREMES = {"f32": (1e-45, -1.2e-38, 1e-20, 88.5, 3e7, 3e38), "f64": (5e-324, -2.3e-308, 1e-160, 709.5, 1e15, 1e308)}


class Maths(Idioms):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.plain, self.fuel = False, min(self.fuel, 10)
        self.types = (*self.types[:-1], self.pick(*FLOATS, "f32"))
        self._functions = self.random.sample(UNARY_MATHS + BINARY_MATHS, 2)

    def literal(self, type: str) -> str:
        return f"({self.pick(*_EXTREMES[type])})" if type in _EXTREMES and self.chance(0.4) else super().literal(type)

    def statement(self, scope: Scope) -> Lines:
        lines = super().statement(scope)
        if not scope.arrays or self.chance(0.4):
            return lines
        function, type = self.pick(*self._functions), self.types[-1]
        scales = "", "", f" * {type}(0.03)", f" * {type}({self.literal(type)})"
        operands = [self.value(type, scope, 1) + self.pick(*scales) for _ in range(1 + (function in BINARY_MATHS))]
        return [
            f"near_{function}_{type}[i, {self.random.randrange(ROW)}] = cube.{function}({', '.join(operands)})",
            *lines,
        ]
