"""Asks for the next tile while the cube works on this one, so that waiting for memory overlaps with the work.

    for k in ...:                      for k in ...:
        tile[y, x] = a[k + y, x]           tile[y, x] = a[k + y, x]
        sync_cube               ==>        sync_cube
        work                               prefetch a[k + step + y, x]; work

Outside such a loop, the next tile is that of the next cube along x. A loop full of maths asks for it as it goes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cube_ir.builder import Builder
from cube_ir.ir import Instruction, Kernel, Region, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.emit.machine import CACHE_LINE
from cube_llvm_cpu.passes.cost import is_maths
from cube_lower.effects import is_pure
from cube_lower.uniformity import dependents

_MOST_PREFETCHES, _LONGEST_INDEX = 16, 24
_BYTES_AHEAD = (1024, 1088, 1152)  # three cache lines, about a sparse row
_MOST_STEP_BYTES = 1024


def _walked_arrays(loop: Instruction) -> list[Value]:
    """The global arrays that a loop reads at its counter."""
    (body,) = loop.regions
    loads = [each.operands for each in body.body if each.op == "load" and each.operands[1] is body.arguments[0]]
    return [array for array, _ in loads if array.buffer.space == "global"]


def prefetch_step(build: Builder, loop: Instruction, first: Value, units: int) -> None:
    """What a cube's units will read in the step of a grid-stride loop where the lowest counter is `first`."""
    for array in _walked_arrays(loop):
        size = array.scalar.size
        for offset in range(0, min(units, _MOST_STEP_BYTES // size), CACHE_LINE // size):
            build.effect("prefetch", array, build("add", first, offset))


def prefetch_rows(region: Region) -> Region:
    """For units that run one at a time, each along a row of its own: the next units' rows usually follow."""
    return _RowPrefetcher().region(region)


class _RowPrefetcher(Rewriter):
    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "for" and operands[2] == constant(I64, 1):
            for array in _walked_arrays(instruction):
                for distance in _BYTES_AHEAD:
                    self.build.effect("prefetch", array, self.build("add", operands[0], distance // array.scalar.size))
        return self.copy(instruction, operands)


class _Advance(NamedTuple):
    """What differs in the next tile."""

    moving: list[Value]  # these grow by `step`
    step: Value
    changing: set[Value]  # all that depends on them
    inside: set[Value]  # the values that may not have been computed yet where the prefetch goes

    @staticmethod
    def of(region: Region, moving: list[Value], step: Value) -> "_Advance":
        inside = {result for each in region.walk() for result in each.results}
        return _Advance(moving, step, dependents(region, moving), inside)


def prefetch_tiles(kernel: Kernel) -> Kernel:
    if not any(each.op == "sync_cube" for each in kernel.body.walk()):
        return kernel
    plans: dict[Instruction, tuple[Region, _Advance]] = {}  # by the instruction to follow
    for loop in kernel.body.walk():
        if loop.op == "for" and (barrier := _first_barrier(body := loop.regions[0])):
            plans[barrier] = body, _Advance.of(body, body.arguments[:1], loop.operands[2])
    if not plans:
        top = kernel.body.body
        columns = [each.result for each in top if each.op == "cube_pos" and each.attributes["axis"] == 0]
        advance = _Advance.of(kernel.body, columns, constant(I64, 1))
        if barrier := _first_barrier(kernel.body):
            plans[barrier] = kernel.body, advance
        for body in (each.regions[0] for each in top if each.op == "for"):
            if maths := next(filter(is_maths, body.body), None):
                plans[maths] = body, advance._replace(step=constant(I64, 2))  # the next cube comes too soon
    return _TilePrefetcher(plans).run(kernel)


def _first_barrier(region: Region) -> Instruction | None:
    return next((each for each in region.body if each.op == "sync_cube"), None)


def _straight(region: Region) -> Iterator[Instruction]:
    """The instructions that are in no further loop."""
    for each in region.body:
        yield each
        for branch in each.regions if each.op == "if" else ():
            yield from _straight(branch)


class _TilePrefetcher(Rewriter):
    def __init__(self, plans: dict[Instruction, tuple[Region, _Advance]]) -> None:
        super().__init__()
        self.plans = plans

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        results = self.copy(instruction, operands)
        if instruction in self.plans:
            self.prefetch(*self.plans[instruction])
        return results

    def prefetch(self, region: Region, advance: _Advance) -> None:
        ahead = Rewriter(self.build)

        def compute(value: Value, depth: int) -> bool:
            """Emits the value that the next tile will have, if positions are all that it takes."""
            definition = value.definition
            if value in ahead.values:
                return True
            if value not in advance.inside:
                ahead.values[value] = self.lookup([value])[0]
            elif depth and definition and is_pure(definition):
                if all(compute(operand, depth - 1) for operand in definition.operands):
                    ahead.rewrite([definition])
            if value in advance.moving and value in ahead.values:
                ahead.values[value] = self.build("add", ahead.values[value], *self.lookup([advance.step]))
            return value in ahead.values

        places = {
            (each.operands[0], each.operands[1]): None for each in _straight(region) if each.op in ("load", "store")
        }
        wanted = [
            (array, index) for array, index in places if array.buffer.space == "global" and index in advance.changing
        ]
        for array, index in wanted[:_MOST_PREFETCHES]:
            if compute(index, _LONGEST_INDEX):
                self.build.effect("prefetch", array, ahead.values[index])
