"""Ends the loops that would wait forever for a unit that has faulted, or run on what it never wrote.

    while atomic_load(flag) == 0:        while atomic_load(flag) == 0:
        pass                                 trips += 1
                                             give_up_if trips % 1024 == 0

A `for` is bounded, so it looks at the fault record once, and only if it is long.
"""

from collections.abc import Sequence

from cube_ir.ir import Instruction, Kernel, Value, constant
from cube_ir.ops import LOOPS, OPS, Scope
from cube_ir.rewrite import Rewriter
from cube_ir.types import U32, integer
from cube_lower.folding import CHECKS
from cube_lower.ranges import ranges
from cube_lower.structure import controls
from cube_lower.uniformity import varying

_PERIOD = 1 << 10
_LONG = 1 << 16


def give_up_after_faults(kernel: Kernel) -> Kernel:
    instructions = list(kernel.body.walk())
    if not any(each.op in CHECKS for each in instructions):
        return kernel
    communicates = any(OPS[each.op].effects.sync[1] > Scope.UNIT for each in instructions)
    constant_buffers = {parameter.value for parameter in kernel.parameters if parameter.access == "read"}

    def comes_from_others(each: Instruction) -> bool:
        if each.op == "load":
            buffer = each.operands[0]
            return communicates and buffer not in constant_buffers and buffer.buffer.space != "local"
        return OPS[each.op].effects.sync[1] > Scope.UNIT

    suspect = varying(kernel.body, comes_from_others)
    loops = {each for each in instructions if each.op in LOOPS and not suspect.isdisjoint(controls(each))}
    return _GivingUp(kernel, loops).run(kernel) if loops else kernel


class _GivingUp(Rewriter):
    def __init__(self, kernel: Kernel, loops: set[Instruction]) -> None:
        super().__init__()
        self._loops, self._ranges = loops, ranges(kernel)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self._loops:
            return self.copy(instruction, operands)
        if instruction.op == "for":
            self._look_before(instruction, *operands[:2])
            return self.copy(instruction, operands)
        return self._count_trips(instruction, operands)

    def _look_before(self, loop: Instruction, start: Value, stop: Value) -> None:
        build, (low, high) = self.build, self._ranges.of(loop.regions[0].arguments[0])
        if high - low > _LONG:
            span = build("sub", build("max", start, stop), build("min", start, stop))
            build.effect("give_up_if", build("lt", _LONG, build.cast(span, integer(span.scalar.bits, signed=False))))

    def _count_trips(self, loop: Instruction, starts: list[Value]) -> Sequence[Value]:
        """The count becomes the last slot."""
        build, (old,), trips = self.build, loop.regions, Value(U32, "trips")
        slots = [Value(value.type, value.name) for value in old.arguments]
        with build.region([*slots, trips]) as region:
            region.results = self.inline(old, slots)
            build.location = loop.location
            region.results.append(following := build("add", trips, 1))
            build.effect("give_up_if", build("eq", build("and", following, _PERIOD - 1), 0))
        for each in region.body:
            if each.op == "break_if":
                each.operands.append(trips)
        types = [value.type for value in region.arguments]
        return build.append("loop", [*starts, constant(U32, 0)], types, None, [region])[:-1]
