"""Spells out each `for`, so that its test and step get shapes like any other instruction.

for start, stop, step (i): body    ==>    loop start (i): break_if stop <= i; body; yield i + step

An innermost loop is told its `most_trips`, by which the emitter decides whether it has to look for Ctrl-C.
"""

from collections.abc import Sequence
from functools import cached_property

from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.rewrite import Rewriter
from cube_ir.types import integer
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.widths import has_loops
from cube_lower.intervals import WHOLE
from cube_lower.patterns import operands_of, trip_count
from cube_lower.ranges import Ranges, ranges
from cube_lower.uniformity import dependents

#: The most trips that a loop makes without looking for Ctrl-C. A walk through an array counts as no longer.
LONGEST_WALK = 2**32


def spell_out_counted_loops(kernel: Kernel) -> Kernel:
    if not any(each.op == "for" for each in kernel.body.walk()):
        return kernel
    return _Speller(kernel).run(kernel)


def _walks_memory(loop: Instruction) -> bool:
    """Whether every trip touches a further element of some array, which then bounds the loop."""
    (body,), linear = loop.regions, Linear()
    changing = dependents(body, body.arguments)

    def moves(index: Value) -> bool:
        match [term for term in linear.of(index).terms if term in changing]:
            case [term] if factors := operands_of(term, "mul"):
                return bool(operands_of(factors[1], "stride")) and moves(factors[0])
            case terms:
                return terms == body.arguments[:1]

    return any(moves(each.operands[1]) for each in body.body if each.op in ("load", "store"))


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
        if trip_count(*loop.operands[:3]) is None and _walks_memory(loop):
            return LONGEST_WALK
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
        attributes = {} if has_loops(loop.regions[0]) else {"most_trips": self.most_trips(loop)}
        _, *results = build.append("loop", [start, *starts], types, attributes, [region])
        return results
