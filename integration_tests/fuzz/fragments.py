"""Kernels in which each plane loads, multiplies, changes and stores matrix fragments, under its own control flow.

Elements are small whole numbers and zeros are positive, so sums are exact in any order. Forms are filled in as in
`aggregates.py`. A plane writes only its own matrices: those of `sums` and `factors`, and perhaps one in shared memory.
"""

import re

from integration_tests.fuzz.case import Drawn
from integration_tests.fuzz.cooperation import BARRIER
from integration_tests.fuzz.expressions import Expressions
from integration_tests.fuzz.statements import Lines, indent

#: The type of the factors in memory, the one that they are multiplied in, and that of the sums.
_TYPES = (("f16", "f16", "f32"), ("f32", "f32", "f32"), ("f32", "bf16", "f32"), ("f32", "cube.tf32", "f32"),
          ("i8", "i8", "i32"), ("f64", "f64", "f64"))  # fmt: skip
_SIDE = 48  # of every matrix in memory
_HELPERS = """
@cube.func
def low(fragment):
    return (fragment.cast(i32) & 15).cast(fragment.dtype)
@cube.func
def numbered(row, col, value, step):
    return (i32(value) + row * step + col) & 127
@cube.func
def patched(row, col, value, other, line):
    if row > col:
        return other
    return value + line[col]
"""

#: The first of each serves where no depth is left.
_FORMS = {
    "sum": "<x>; <x>; tile.fill(SUM, <int>); tile.load(<sums>); mma(<a>, <b>, <sum>); mma(<a>, <b>, <sum>); "
    "mma(<a>, <b>, tile.fill(SUM, 0)); low(<sum> + <sum>); low(<sum>) * low(<sum>); 3 - <sum>; <sum> - <column>; "
    "cube.select(<sum> > 9, <sum>, 1); cube.fmax(<sum>, <sum>); <sum> if <test> else <sum>; "
    "<sum>.elementwise(numbered, <int>); <sum>.elementwise(patched, <sum>, whole_in[3])",
    "a": "a; tile.load_a(<factors>).cast(FACTOR); tile.load_a(<factors>).cast(FACTOR); tile.fill(FACTOR, 2, 'a'); "
    "<a> if <test> else <a>; low(tile.load_a(<factors>)).cast(FACTOR)",
    "b": "b; tile.load_b(<factors>).cast(FACTOR); tile.load_b(<factors>).cast(FACTOR); <b> if <test> else <b>",
    "column": "<x>.row_max(); <sum>.row_min(); low(<sum>).row_sum(); tile.load_rows(sums[1, <int>]); "
    "tile.fill_rows(SUM, <int>)",
    "factors": "whole_in<window>; whole_in<window>; whole_in.T<window>; factors<window>; factors.T<window>",
    "sums": "sums[0]<window>; sums[1]<window>; sums[<int> % 2].T<window>",
    "window": "[0:]; [<int>:, <int>:]; [8:, 16:]; [8 * (<int> % 3):]; [::-1]",
    "int": "n; k; 1; 5; plane % 8",
    "test": "<int> % 2 == 0; <int> < <int>",
    "x": "x; y; z",
    "start": "x; y; tile.load(<sums>); mma(a, b, y)",
}  # fmt: skip
_STATEMENTS = (
    "<x> = <sum>; <x> = <sum>; x = mma(<a>, <b>, x); y = mma(<a>, <b>, y); z = mma(a, b, y); x = 3 - y; "
    "x, y = y, <sum>; z, x = x, <sum>; a = <a>; b = <b>; "
    "<sum>.store(<sums>); <sum>.store(<sums>); mma(<a>, <b>, <sum>).store(<sums>); "
    "low(<sum>).cast(STORED).store(factors<window>); <column>.store(sums[1, <int>]); "
    "sums[0, lane // 8, lane % 8] += 1; factors[lane % 8, lane // 8] = lane % 7"
)


class Fragments(Expressions):
    def __init__(self, seed: int, small: bool) -> None:
        super().__init__(seed)
        self.plain, self._fuel = False, self.pick(1, 2) if small else self.pick(2, 3, 5)
        self._forms = {hole: forms.split("; ") for hole, forms in _FORMS.items()}
        if self.bounds == "masked" or (self.bounds == "checked" and self.chance(0.15)):
            self._forms["window"] += ["[: <int>]", "[:11, : 3 * <int>]", "[40:, 33:]"]

    def draw(self) -> Drawn:
        (stored, factor, total), width = self.pick(*_TYPES), self.pick(32, 32, 32, 64)
        m, n, k = (self.pick(16, 16, 16, 16, 32, 8, 20) for _ in range(3))
        cubes, planes = self.pick(1, 2), self.pick(1, 1, 2, 3)
        self._forms["a"] += ["low(<sum>).cast(FACTOR).as_a()"] * 2 * (n == k)
        lines = [
            f"tile, mma = cube.matrix.Shape(m={m}, n={n}, k={k}), cube.matrix.multiply_accumulate",
            f"plane, lane, k = {planes} * cube.CUBE_POS + cube.PLANE_POS, cube.UNIT_POS_PLANE, 0",
            "sums, factors = whole_sums[plane], whole_factors[plane]",
        ]
        if self.chance(0.4):
            lines += [
                f"factors = cube.shared(STORED, ({planes}, {_SIDE}, {_SIDE}))[cube.PLANE_POS]",
                f"for at in range(lane, {_SIDE**2}, {width}):",
                f"    factors[at // {_SIDE}, at % {_SIDE}] = whole_in[at % {_SIDE}, at // {_SIDE}]",
                self.pick("cube.sync_plane()", BARRIER),
            ]
        lines += [self._fill(f"{use} = tile.load_{use}(<factors>).cast(FACTOR)") for use in "ab"]
        lines += [self._fill("x, y = tile.fill(SUM, 0), tile.load(<sums>)"), self._fill("z = <start>")]
        lines += self._block(self._fuel, 0)
        lines += [f"{name}.store(sums[{2 + place}])" for place, name in enumerate("xyz") if self.chance(0.85)]
        names = {"STORED": stored, "FACTOR": factor, "SUM": total}
        lines = [re.sub("|".join(names), lambda name: names[name[0]], line) for line in lines]

        def matrices(type: str, *counts: int) -> object:
            return type, (*counts, _SIDE, _SIDE), "packed" if self.chance(0.8) else self.pick("strided", "padded")

        arguments = {"n": self.pick(0, 1, 2, 3, 7), "whole_in": matrices(stored)}
        arguments |= {
            "whole_factors": matrices(stored, cubes * planes),
            "whole_sums": matrices(total, cubes * planes, 5),
        }
        launch = self.launch((cubes, 1, 1), (planes * width, 1, 1))
        return Drawn(launch, arguments, lines, [_HELPERS], f"plane_dim={width}")

    def _block(self, length: int, depth: int) -> Lines:
        lines: Lines = []
        for _ in range(length):
            self._fuel -= 1
            if self._fuel < 0 or depth == 2 or self.chance(0.6):
                lines.append(self._fill(self.pick(*_STATEMENTS.split("; "))))
                continue
            head = self._fill(self.pick("if <test>:", "for k in range(2):", "for k in range(<int> % 4):"))
            inside = self._block(self.pick(1, 2), depth + 1)
            if head.startswith("for") and self.chance(0.3):
                inside.insert(self.pick(0, len(inside)), self._fill(f"if <test>: {self.pick('break', 'continue')}"))
            lines += [head, *indent(inside)]
        return lines

    def _fill(self, form: str, depth: int = 2) -> str:
        def filled(hole: re.Match[str]) -> str:
            forms, nests = self._forms[hole[1]], hole[1] in ("sum", "a", "b", "column")
            text = self._fill(forms[0] if nests and depth <= 0 else self.pick(*forms), depth - 1)
            return f"({text})" if nests else text

        return re.sub(r"<(\w+)>", filled, form)
