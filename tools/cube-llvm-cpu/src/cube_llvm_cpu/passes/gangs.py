"""Turns each region into loops over gangs: a wide fast version under its guard, and a narrow general one.

    each_unit: body    ==>    if guard: gangs of 32: fast body
                              the units that are left: gangs of 8, masked: body

A run of fused cubes is long, so there the guard picks out the longest spans between the edges.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cube_ir.ir import TRUE, Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.passes.boxes import Box, Boxes, Extent
from cube_llvm_cpu.passes.jam import jam_rows
from cube_llvm_cpu.passes.loop_gangs import gangs_from_loops
from cube_llvm_cpu.passes.positions import uses_planes
from cube_llvm_cpu.passes.prefetch import prefetch_rows
from cube_llvm_cpu.passes.spans import Span, Walker
from cube_llvm_cpu.passes.speculate import speculate
from cube_llvm_cpu.passes.unroll_runs import repeat_along_x, unroll_runs
from cube_llvm_cpu.passes.widths import (
    Gang,
    best_left_scalar,
    choose_gang,
    compiles_quickly,
    general_width,
    has_loops,
    rows_go_together,
)
from cube_lower.dead_code import remove_dead_code
from cube_lower.effects import is_pure
from cube_lower.folding import FoldingBuilder
from cube_lower.ranges import ranges

_SHORT_ROW = 4  # in narrow gangs
_BAND = 4  # going down more rows, or longer ones, would upset the chip's prefetching
_SCALAR_COPIES = 4  # a chip takes at most one branch a cycle


class _Version(NamedTuple):
    body: Region  # takes x and y
    gang: Gang


class _Plan(NamedTuple):
    """The two versions of a region."""

    preamble: Region  # yields the guard of the fast one
    fast: _Version
    general: _Version
    extent: Extent
    bounds: tuple[int, ...]


def form_gangs(kernel: Kernel, lanes: int, *, fused: bool, team: bool) -> Kernel:
    former = _GangFormer(kernel, lanes, fused=fused, team=team)
    former.inline(kernel.body)
    return remove_dead_code(replace(kernel, body=former.build.current))


def _runs_once(plan: _Plan) -> bool:
    """Whether one gang passes once through the region, which a guard would cost as much as."""
    lowest, highest, *_ = plan.bounds
    return plan.extent.rows == 1 and highest - lowest < plan.general.gang.width and not has_loops(plan.general.body)


def _unswitch(region: Region) -> tuple[Region, Value | None]:
    """If all that a region does is under one condition from outside it, the region without that, and the condition."""
    if region.body and (last := region.body[-1]).op == "if" and not last.regions[1].body:
        before, (condition,) = region.body[:-1], last.operands
        if all(map(is_pure, before)) and condition.definition not in before:
            return Region(region.arguments, before + last.regions[0].body), condition
    return region, None


def _number(value: int) -> Constant:
    return constant(I64, value)


class _GangFormer(Rewriter):
    def __init__(self, kernel: Kernel, lanes: int, *, fused: bool, team: bool) -> None:
        super().__init__(FoldingBuilder())
        self.kernel, self.lanes, self.fused = kernel, lanes, fused
        self.boxes = Boxes(self.build, kernel, fused=fused, team=team)
        self.ranges = ranges(kernel)
        self.width = 1  # of the gang whose region is being copied

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "gang_width":
            return [_number(self.width)]
        if instruction.op != "each_unit":
            return self.copy(instruction, operands)
        box, extent = self.boxes.of(instruction, operands)
        lowest, highest = instruction.attributes["bounds"][4:]

        def layer(z: Value) -> None:
            self.values[instruction.regions[0].arguments[2]] = z
            self.cover(instruction, box._replace(z=z), extent)

        if lowest == highest:
            layer(box.z)
        else:
            self.build.for_(box.z, _number(highest + 1), _number(1), (), layer)
        return ()

    def cover(self, units: Instruction, box: Box, extent: Extent) -> None:
        (region,), bounds = units.regions, units.attributes["bounds"][:4]
        general = Region(region.arguments[:2], region.body)
        if "general" in units.attributes:
            narrow = Gang(1 if best_left_scalar(general, self.lanes) else self.lanes)
            self.add_gangs(_Version(general, narrow), box, extent, bounds, cold=True)
            return
        # Row by row, an edge along y costs the other rows nothing.
        by_row = self.fused and extent.rows > 1 and not rows_go_together(general, self.lanes)
        preamble, body = speculate(region, self.ranges, self.kernel.address_width, by_row)
        fast, narrow = self.fast_version(body, general, extent._replace(rows=1) if by_row else extent)
        plan = _Plan(preamble, fast, _Version(general, narrow), extent, bounds)
        if by_row:
            self.cover_rows(plan, box)
        elif self.fused and preamble.results != [TRUE]:
            self.cover_spans(plan, box)
        else:
            self.cover_box(plan, box)

    def fast_version(self, body: Region, general: Region, extent: Extent) -> tuple[_Version, Gang]:
        """With the gang that suits the general version."""
        scalar = extent.columns == 1 or best_left_scalar(body, self.lanes)
        looped = gangs_from_loops(self.kernel, body, self.lanes, scalar=scalar and not uses_planes(body))
        if uses_planes(body):
            wide = narrow = Gang(self.kernel.plane_dim)
        elif scalar:
            wide = narrow = Gang(1)
            if has_loops(body):
                body = prefetch_rows(body)
            elif extent.columns != 1:
                wide = Gang(1, copies=_SCALAR_COPIES)
        else:
            wide = choose_gang(body, self.lanes, extent.columns, 1 if looped else extent.rows)
            narrow = Gang(min(wide.width, general_width(general, self.lanes)))
        return _Version(unroll_runs(looped or body, wide.width), wide), narrow

    def cover_box(self, plan: _Plan, box: Box) -> None:
        """Tests the guard once, for as many wide gangs as fit."""
        build, start, stop, step, extent = self.build, box.x_start, box.x_stop, plan.fast.gang.step, plan.extent
        if extent.columns is not None and (extent.columns < step or _runs_once(plan)):
            self.run_general(plan, box, cold=False)
            return
        if extent.multiple % step:
            stop = build("add", start, build("and", build("sub", stop, start), -step))
        whole = box.columns(start, stop)
        guard = self.guard(plan, whole)
        if guard == TRUE:
            self.run_fast(plan, whole)
        else:
            build.if_(guard, lambda: self.run_fast(plan, whole))
        if guard != TRUE or stop != box.x_stop:
            self.run_general(plan, box.columns(build("select", guard, stop, start), box.x_stop))

    def cover_rows(self, plan: _Plan, box: Box) -> None:
        """For a plan whose guard takes one row at a time."""
        build, (body, narrow) = self.build, plan.general
        columns = build("sub", box.x_stop, box.x_start)

        def long_rows() -> None:
            self.for_bands(box, 1, lambda row, *span: self.cover_spans(plan, row, Span(*span)), box.x_start, columns)

        def short_rows() -> None:
            """They are nearly all edge. A gang goes down a few of them, so that LLVM computes its masks once."""
            down = plan._replace(general=_Version(body, narrow._replace(columns_first=True)))
            self.for_bands(box, _BAND, partial(self.run_general, down))

        whole_rows = plan.extent.multiple > 1  # a region that `split_rows` has cut has three versions already
        if plan.preamble.results == [TRUE]:
            self.for_bands(box, 1, partial(self.cover_box, plan))
        elif whole_rows and narrow.width > 1 and plan.extent.rows % _BAND == 0 and compiles_quickly(body, self.lanes):
            build.if_(build("le", columns, _SHORT_ROW * narrow.width), short_rows, long_rows)
        else:
            long_rows()

    def for_bands(self, box: Box, height: int, run: Callable[..., Sequence[Value] | None], *carried: Value) -> None:
        """Calls `run` with each band of `height` rows, and with what it gave for the band before."""

        def band(y: Value, *values: Value) -> Sequence[Value] | None:
            return run(box.rows(y, self.build("add", y, height)), *values)

        self.build.for_(box.y_start, box.y_stop, _number(height), carried, band)

    def cover_spans(self, plan: _Plan, box: Box, expected: Span | None = None) -> Span:
        narrow = plan.general.gang.width
        plan = plan._replace(extent=plan.extent._replace(align=math.gcd(plan.extent.align, narrow)))
        walker = Walker(
            self.build,
            plan.fast.gang.step,
            narrow,
            guard=lambda *span: self.guard(plan, box.columns(*span)),
            fast=lambda *span: self.run_fast(plan, box.columns(*span)),
            slow=lambda *span: self.run_general(plan, box.columns(*span)),
        )
        return walker.walk(box.x_start, box.x_stop, expected)

    def guard(self, plan: _Plan, box: Box) -> Value:
        last_x, last_y = self.build("sub", box.x_stop, 1), self.build("sub", box.y_stop, 1)
        return self.inline(plan.preamble, [box.x_start, last_x, box.y_start, last_y, box.z])[0]

    def run_fast(self, plan: _Plan, box: Box) -> None:
        body, condition = _unswitch(plan.fast.body)
        if condition:
            inner = plan._replace(fast=plan.fast._replace(body=body))
            self.build.if_(self.lookup([condition])[0], lambda: self.run_fast(inner, box))
        else:
            self.add_gangs(plan.fast, box, plan.extent._replace(multiple=plan.fast.gang.width), plan.bounds, cold=False)

    def run_general(self, plan: _Plan, box: Box, cold: bool = True) -> None:
        self.add_gangs(plan.general, box, plan.extent, plan.bounds, cold=cold)

    def add_gangs(self, version: _Version, box: Box, extent: Extent, bounds: tuple[int, ...], *, cold: bool) -> None:
        body, gang = version
        self.width = gang.width
        body = jam_rows(repeat_along_x(body, gang.width, gang.copies), gang.rows)
        attributes = gang.attributes(
            masked=extent.multiple % gang.width != 0, cold=cold, align=extent.align, bounds=bounds
        )
        self.build.append("gangs", box, (), attributes, [self.region(body)])
