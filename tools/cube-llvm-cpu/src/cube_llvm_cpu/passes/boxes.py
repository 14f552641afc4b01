"""Finds the box of units that one thread runs through a region: a cube, a run of fused cubes, or a team's share."""

import math
from typing import NamedTuple

from cube_ir.builder import Builder
from cube_ir.ir import Instruction, Kernel, Value, constant
from cube_ir.types import I64


class TeamShare(NamedTuple):
    """How a team divides a cube. It is the same in every region, so a unit never changes thread."""

    axis: int
    granule: int
    parts: int

    @staticmethod
    def of(kernel: Kernel) -> "TeamShare":
        columns, rows, _ = kernel.cube_dim
        if rows > 1:
            granule = 4 if rows % 4 == 0 and rows >= 8 else 1
            return TeamShare(1, granule, rows // granule)
        granule = max(kernel.plane_dim, 64 if columns >= 512 else 32)
        return TeamShare(0, granule, -(-columns // granule))


class Box(NamedTuple):
    x_start: Value
    x_stop: Value
    y_start: Value
    y_stop: Value
    z: Value

    def columns(self, start: Value, stop: Value) -> "Box":
        return self._replace(x_start=start, x_stop=stop)

    def rows(self, start: Value, stop: Value) -> "Box":
        return self._replace(y_start=start, y_stop=stop)


class Extent(NamedTuple):
    """What is known of a box at compile time."""

    columns: int | None  # at most; None in a run of fused cubes
    multiple: int  # divides the number of columns
    align: int  # divides the first column
    rows: int  # divides the number of rows


class Boxes:
    def __init__(self, build: Builder, kernel: Kernel, *, fused: bool, team: bool) -> None:
        self.build, self.kernel, self.fused = build, kernel, fused
        self.share = share = TeamShare.of(kernel) if team else None
        if share:
            rank, size = build("team_rank"), build("team_size")
            firsts = [build("trunc_div", build("mul", at, share.parts), size) for at in (rank, build("add", rank, 1))]
            self.own_start, self.own_stop = (build("mul", first, share.granule) for first in firsts)

    def of(self, units: Instruction, stretch: list[Value]) -> tuple[Box, Extent]:
        """The lowest layer of an `each_unit`, whose operands are `stretch`."""
        x_start, x_last, y_start, y_last, z, _ = units.attributes["bounds"]
        x_stop, y_stop = x_last + 1, y_last + 1
        box, rows = Box(*(constant(I64, each) for each in (x_start, x_stop, y_start, y_stop, z))), y_stop - y_start
        if stretch:
            return box.columns(*stretch), Extent(None, 1, 1, rows)
        if self.fused:
            run, width = box.columns(self.build("run_start"), self.build("run_stop")), self.kernel.cube_dim[0]
            return run, Extent(None, width, width, rows)
        extent = Extent(x_stop - x_start, x_stop - x_start, x_start, rows)
        if self.share is None:
            return box, extent
        granule = self.share.granule
        if self.share.axis == 1:
            extent = extent._replace(rows=math.gcd(y_start, y_stop, granule))
            return box.rows(*self.own_part(box.y_start, box.y_stop)), extent
        columns, multiple = min(x_stop - x_start, granule), math.gcd(x_start, x_stop, granule)
        extent = Extent(columns, multiple, math.gcd(x_start, granule), rows)
        return box.columns(*self.own_part(box.x_start, box.x_stop)), extent

    def own_part(self, start: Value, stop: Value) -> tuple[Value, Value]:
        start = self.build("max", start, self.own_start)
        return start, self.build("max", start, self.build("min", stop, self.own_stop))
