"""Separates the trips that every unit makes from those that only some do, as when a cube loads a tile.

for i in range(unit, 20, 16):    ==>    body(unit)
    body(i)                             if unit + 16 < 20: body(unit + 16)
"""

from collections.abc import Sequence
from functools import partial

from cube_ir.ir import Constant, Instruction, Kernel, Value, constant
from cube_lower.patterns import range_length
from cube_lower.ranges import ranges
from cube_lower.simplify import Simplifier
from cube_lower.structure import exits
from cube_lower.uniformity import varying

_MOST_COPIES, _MOST_INSTRUCTIONS = 3, 300


def _has_fixed_end(loop: Instruction) -> bool:
    return loop.op == "for" and [isinstance(each, Constant) for each in loop.operands[:3]] == [False, True, True]


def peel_loops(kernel: Kernel) -> Kernel:
    return _Peeler(kernel).run(kernel) if any(map(_has_fixed_end, kernel.body.walk())) else kernel


class _Peeler(Simplifier):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.ranges, self.varying = ranges(kernel), varying(kernel.body)
        self.copies = 1  # of the code being visited

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if not _has_fixed_end(instruction) or instruction.operands[0] not in self.varying or exits(instruction):
            return super().visit(instruction, operands)
        (body,), build = instruction.regions, self.build
        starts, (stop, _), (step, _) = self.ranges.at(instruction)[:3]
        fewest, most = sorted(range_length(start, stop, step) for start in starts)
        written_out = fewest if most <= _MOST_COPIES else 0  # of the trips that every unit makes; else they stay a loop
        copies = self.copies * (max(written_out, 1) + most - fewest)
        small = most - fewest < _MOST_COPIES and copies * sum(1 for _ in body.walk()) <= _MOST_INSTRUCTIONS
        if not small or step < 0 or max(map(abs, (*starts, stop, step))) > operands[0].scalar.highest // 8:
            return super().visit(instruction, operands)
        start, carried, number = operands[0], operands[3:], partial(constant, operands[0].scalar)

        def trip(done: Value, *values: Value) -> list[Value]:
            return self.inline(body, [build("add", start, done), *values])

        outer, self.copies = self.copies, copies
        if written_out < fewest:
            carried = build.for_(number(0), number(fewest * step), number(step), carried, trip)
        for done in (number(count * step) for count in (*range(written_out), *range(fewest, most))):
            if done.value < fewest * step:
                carried = trip(done, *carried)
            else:
                inside = build("lt", start, stop - done.value)
                carried = build.if_(inside, partial(trip, done, *carried), partial(list, carried))
        self.copies = outer
        return carried
