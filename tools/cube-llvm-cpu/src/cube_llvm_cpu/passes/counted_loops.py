"""Spells out each `for`, so that its test and step get shapes like any other instruction.

for start, stop, step (i): body    ==>    loop start (i): break_if stop <= i; body; yield i + step
"""

from collections.abc import Sequence
from functools import cached_property

from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.rewrite import Rewriter
from cube_ir.types import integer
from cube_lower.intervals import WHOLE
from cube_lower.ranges import Ranges, ranges


def spell_out_counted_loops(kernel: Kernel) -> Kernel:
    if not any(each.op == "for" for each in kernel.body.walk()):
        return kernel
    return _Speller(kernel).run(kernel)


class _Speller(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel = kernel
        self.counters: list[list[Value]] = []  # for each open loop, the slots that it has gained

    @cached_property
    def ranges(self) -> Ranges:
        return ranges(self.kernel)

    def range(self, value: Value) -> tuple[int, int]:
        return (value.value, value.value) if isinstance(value, Constant) else self.ranges.of(value)

    def most_trips(self, loop: Instruction) -> int:
        ends = [*self.range(loop.operands[0]), *self.range(loop.operands[1])]
        step_low, step_high = self.range(loop.operands[2])
        distance = ends[3] - ends[0] if step_low > 0 else ends[1] - ends[2] if step_high < 0 else max(ends) - min(ends)
        return -(-distance // max(step_low, -step_high, 1))

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "break_if":
            return self.copy(instruction, [operands[0], *self.counters[-1], *operands[1:]])
        if instruction.op not in ("for", "loop"):
            return self.copy(instruction, operands)
        self.counters.append([])
        results = self.spell(instruction, *operands) if instruction.op == "for" else self.copy(instruction, operands)
        self.counters.pop()
        return results

    def spell(self, loop: Instruction, start: Value, stop: Value, step: Value, *starts: Value) -> list[Value]:
        build, type = self.build, start.scalar
        step_low, step_high = self.range(loop.operands[2])
        stop_low, stop_high = WHOLE[type] if -1 <= step_low <= step_high <= 1 else self.range(loop.operands[1])
        may_wrap = stop_high - 1 + step_high > type.highest or stop_low + 1 + step_low < type.lowest

        def by_direction(up: Value, down: Value) -> Value:
            return up if step_low >= 0 else down if step_high <= 0 else build("select", build("lt", 0, step), up, down)

        with build.region([Value(value.type) for value in (start, *starts)]) as region:
            counter = region.arguments[0]
            self.counters[-1].append(counter)
            build.effect(
                "break_if", by_direction(build("le", stop, counter), build("le", counter, stop)), *region.arguments
            )
            following = self.inline(loop.regions[0], region.arguments)
            if may_wrap:  # leave before the step that would overflow
                unsigned = integer(type.bits, signed=False)
                left = by_direction(build("sub", stop, counter), build("sub", counter, stop))
                last = build("le", build.cast(left, unsigned), build.cast(build("abs", step), unsigned))
                build.effect("break_if", last, counter, *following)
            region.results = [build("add", counter, step), *following]
        types = [value.type for value in region.arguments]
        attributes = {"most_trips": self.most_trips(loop)}
        _, *results = build.append("loop", [start, *starts], types, attributes, [region])
        return results
