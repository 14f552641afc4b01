"""Whole kernels as people write them for images and flat arrays, on grids that are several gangs wide.

They aim at a back end's fast paths: edge guards, clamps, wrap-around, scaling, tiles, neighbours and either axis
first. A unit writes only its own pixel, and extents are ragged, so that some cubes lie across an edge.
"""

import math
import re

from integration_tests.fuzz.case import Drawn
from integration_tests.fuzz.cooperation import BARRIER
from integration_tests.fuzz.expressions import Expressions
from integration_tests.fuzz.statements import Lines, indent

_UNITS = ((32, 8), (16, 16), (8, 8), (64, 2), (33, 3), (100, 1), (256, 1), (4, 16), (128, 1))


class Images(Expressions):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.strays = self.bounds == "masked" or (self.bounds == "checked" and self.chance(0.15))
        self.element = self.pick("f32", "f32", "i32", "u8", "f64", "i64", "i16")
        self.sum = {"u8": "i32", "i16": "i32"}.get(self.element, self.element)
        self.units = self.pick(*_UNITS)
        self.flat = self.units[1] == 1 and self.chance(0.7)  # one row of units, which divide to find their pixel
        self.swapped = not self.flat and self.chance(0.25)  # x runs down the rows
        self.position = self.pick("int", "int", "i32", "u32")  # the type of x and y

    def draw(self) -> Drawn:
        self.plain &= self.chance(0.3) and self.position == "int"  # Python is slow on so many units
        across, down = self.pick(37, 64, 70, 96, 131, 200, 257), self.pick(1, 3, 8, 17, 21)
        height, width = (across, down) if self.swapped else (down, across)
        covered = (across * down, 1) if self.flat else (across, down)
        cubes = [math.ceil(extent / size) + self.chance(0.1) for extent, size in zip(covered, self.units, strict=True)]
        lanes = self.pick(2, 3, 4)

        def array(type: str, *shape: int) -> object:
            return type, shape, "packed" if self.chance(0.85) else self.pick("strided", "reversed", "transposed")

        arguments = {
            "image": array(self.element, height, width),
            "pixels": array(self.element, height * width * lanes),
            "weights": array(self.element, width, height),
            "result": array(self.pick(self.element, self.sum), height, width),
            "lanes": array(self.sum, height * width * lanes),
            "totals": array("i32", self.pick(16, 256, 5000)),
            "w": width,
            "r": self.pick(0, 1, 2),
            "ratio": ("f32", self.pick(0.37, 0.5, 0.99, 1.0)),
        }
        body = self._body(lanes)
        used = {name: value for name, value in arguments.items() if re.search(rf"\b{name}\b", " ".join(body))}
        return Drawn(self.launch((*cubes, 1), (*self.units, 1)), used, body)

    def _body(self, lanes: int) -> Lines:
        lines = [f"height, width = image.shape[0], {self.pick('image.shape[1]', 'image.shape[1]', 'w')}"]
        if self.flat:
            lines += [f"y, x = divmod({self.position}(cube.ABSOLUTE_POS), {self.position}(width))"]
        else:
            both = f"{self.position}(cube.ABSOLUTE_POS_X), {self.position}(cube.ABSOLUTE_POS_Y)"
            lines += [f"{'y, x' if self.swapped else 'x, y'} = {both}"]
        if self.position != "int" and self.chance(0.7):
            lines += [f"height, width = {self.position}(height), {self.position}(width)"]
        lines += [f"v = {self.sum}(0)", *(self._tile() if self.chance(0.35) else [])]
        inner = [line for _ in range(self.pick(1, 2, 3)) for line in self._gather(lanes)] + self._write(lanes)
        return lines + self.pick(
            ["if x < width and y < height:", *indent(inner)],
            ["if y >= height or x >= width:", "    return", *inner],
            ["if 0 < x < width - 1 and 0 < y < height - 1:", *indent(inner)],
        )

    def _coordinate(self, at: str, extent: str) -> str:
        """`at` brought within `extent`."""
        return self.one_of(
            (3, lambda: f"min(max({at}, 0), {extent} - 1)"),
            (1, lambda: f"max(0, min({extent} - 1, {at}))"),
            (2, lambda: f"({at} + {self.pick(0, extent)}) % {extent}"),
            (1, lambda: f"({at} if 0 <= {at} < {extent} else {self.pick(0, f'{extent} - 1')})"),
            (1, lambda: f"min(abs({at}), {extent} - 1)"),
            (1, lambda: f"min(int(f32(abs({at})) * ratio) + {self.pick(0, 1)}, {extent} - 1)"),
            (0.5, lambda: f"max(min(({at}) {self.pick('// 2', '* 2', '^ 1', '^ 4', '& 0xFFFC')}, {extent} - 1), 0)"),
            (0.5, lambda: f"({extent} - 1 - ({at})) % {extent}"),
            (0.5, lambda: f"(i32({at}) + {2**31 - self.pick(9, 40)}) % i32({extent})"),  # these overflow mid-row
            (0.5, lambda: f"(u32({at}) + {2**32 - self.pick(9, 40)}) % u32({extent})"),
            (2 * self.strays, lambda: self.pick(at, f"min({at}, {extent})", f"max({at}, 0)")),
        )

    def _pixel(self, y: str, x: str) -> str:
        row, column = self._coordinate(y, "height"), self._coordinate(x, "width")
        inside = f"0 <= {y} < height and 0 <= {x} < width"
        return self.pick(
            f"image[{row}, {column}]",
            f"image[{row}, {column}]",
            f"(image[{y}, {x}] if {inside} else {self.element}(1))",
            f"pixels[({row}) * width + ({column})]",
            f"weights[{column}, {row}]",
        )

    def _tile(self) -> Lines:
        """A cube loads a tile with a halo, perhaps many times, and each unit reads around its place."""
        (columns, rows), halo = self.units, self.pick(0, 1, 2, 4)
        wide, high = columns + halo, rows + halo
        pixel = self._pixel("cube.CUBE_POS_Y * 4 + j - 1 + t", f"cube.CUBE_POS_X * {columns} + k - 1")
        by_axis = [f"for j in range(cube.UNIT_POS_Y, {high}, {rows}):"]
        by_axis += indent([f"for k in range(cube.UNIT_POS_X, {wide}, {columns}):", f"    tile[j, k] = {pixel}"])
        by_unit = [f"for q in range(cube.UNIT_POS, {high * wide}, cube.CUBE_DIM):"]
        by_unit += indent([f"j, k = q // {wide}, q % {wide}", f"tile[j, k] = {pixel}"])
        read = self.pick(
            [f"for k in range({halo + 1}):", "    v += tile[cube.UNIT_POS_Y + k, cube.UNIT_POS_X + k]"],
            [f"for k in range({wide}):", f"    v += tile[cube.UNIT_POS_Y, k] - tile[k % {high}, cube.UNIT_POS_X]"],
            [f"v += tile[cube.UNIT_POS_X % {high}, cube.UNIT_POS_Y % {wide}]"],
            [f"v += tile[cube.UNIT_POS_Y, (cube.UNIT_POS_X {self.pick('^ 1', '^ 8', '^ r', '+ 1', '* 2')}) % {wide}]"],
        )
        trip = [*self.pick(by_axis, by_unit), BARRIER, *read, BARRIER]
        head = [f"tile = cube.shared({self.element}, ({high}, {wide}))"]
        return head + self.pick(["t = 0", *trip], ["for t in range(r + 1):", *indent(trip)])

    def _gather(self, lanes: int) -> Lines:
        near = self._pixel(self.pick("y", "y", "y + 1", "y - 1"), self.pick("x", "x + 1", "x - 1", "x + 2", "x - 33"))
        window = self.pick("-1, 2", "-r, r + 1", "0, r")
        steps = [f"for dy in range({window}):", f"    for dx in range({window}):"]
        own = [f"pixels[{lanes} * (y * width + x) + {lane}]" for lane in self.random.sample(range(lanes), 2)]
        rows = self.pick("image[y, k]", "weights[k, y] - image[y, k]", "image[k % height, x]", "weights[x, k % height]")
        kept = [f"kept = cube.local({self.sum}, 4)", "for k in range(4):", f"    kept[k] = {self._pixel('y', 'x + k')}"]
        return self.one_of(
            (4, lambda: [f"v += {near}"]),
            (1, lambda: [*kept, "v += kept[(x + r) & 3]"]),
            (2, lambda: [*steps, f"        v += {self._pixel('y + dy', 'x + dx')}"]),
            (2, lambda: [f"v += {own[0]} - {own[1]}"]),
            (1, lambda: [f"v += pixels[min(r + {self.pick(0, 1, 2)}, {lanes}) * (y * width + x)]"]),
            (
                1.5,
                lambda: [f"for k in range({self.pick('min(width, 11)', 'x & 7', 'width // 9')}):", f"    v += {rows}"],
            ),
            (
                1,
                lambda: [
                    f"for k in range(x, width, {self.pick(32, 64, 1024, 'cube.CUBE_DIM')}):",
                    "    v += image[y, k]",
                ],
            ),
            (1, lambda: ["for k in range(x, width):", "    if image[y, k] > 20:", "        break", "    v += 1"]),
            (1, lambda: [f"if {self.pick('x == 0', 'x < 5', 'x % 2 == 0', 'x > y', 'v > 9')}:", f"    v -= {near}"]),
        )

    def _write(self, lanes: int) -> Lines:
        place = self.pick("result[y, x]", "result[y, x]", "result[height - 1 - y, width - 1 - x]", "lanes[y * w + x]")
        test, bucket = self.pick("v > 12", "x & 1 == 0", "x < y + 9"), self.pick("int(v) & 15", "3", "x % len(totals)")
        order = self.random.sample(range(lanes), self.pick(lanes, lanes, lanes - 1))
        return self.pick(
            [f"{place} {self.pick('=', '+=')} v"],
            [f"if {test}:", f"    {place} = v", *self.pick([], ["else:", f"    {place} = image[y, x]"])],
            [f"lanes[min(r + {self.pick(1, 2)}, {lanes}) * (y * width + x)] = v"],
            [f"lanes[{lanes} * (y * width + x) + {lane}] = v + {lane}" for lane in order],
            [f"{place} = v", f"cube.atomic_{self.pick('add', 'add', 'max', 'xor')}(totals, {bucket}, i32(x + 1))"],
        )
