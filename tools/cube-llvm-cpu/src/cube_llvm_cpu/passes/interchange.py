"""Puts grid-stride loops outside the loop over units, so that each step reads adjacent memory.

for i in range(start, n, step):          for t in range(0, n - lowest start, step):    # once a cube
    body                          ==>        if start + t < n:
                                                 body
"""

from collections.abc import Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.passes.positions import units_are_independent
from cube_llvm_cpu.passes.prefetch import prefetch_step
from cube_lower.ranges import ranges
from cube_lower.structure import controls, exits
from cube_lower.uniformity import varying

#: With a shorter step, the gangs that follow find what the first one passed still in cache.
_FAR_STEP = 1024
_NO_OVERFLOW = 2**61


def interchange_loops(kernel: Kernel) -> Kernel:
    if not any(each.op == "for" and not isinstance(each.operands[0], Constant) for each in kernel.body.walk()):
        return kernel
    return _Interchange(kernel).run(kernel)


class _Interchange(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.varying, self.ranges = varying(kernel.body), ranges(kernel)
        # One cube's part of a step is too short for the chip to predict. Independent cubes fuse into long ones.
        self.stretch = 0 if units_are_independent(kernel) else kernel.units
        self.chosen: set[Instruction] = set()
        self.choose(kernel.body)

    def choose(self, region: Region) -> None:
        for each in region.body:
            if each.op == "for" and self.is_grid_stride(each):
                self.chosen.add(each)
            elif each.regions and self.varying.isdisjoint(controls(each)):
                for inner in each.regions:
                    self.choose(inner)

    def is_grid_stride(self, loop: Instruction) -> bool:
        start, stop, step = loop.operands[:3]
        shortest, longest = self.ranges.of(step)
        return (
            start in self.varying
            and start.type is I64
            and self.varying.isdisjoint((stop, step))
            and shortest > 0
            and longest >= _FAR_STEP
            and self.rises_with_position(start)
            and not exits(loop)
            and not any(OPS[each.op].effects.sync[0] for each in loop.regions[0].walk())
        )

    def rises_with_position(self, value: Value, depth: int = 6) -> bool:
        low, high = self.ranges.of(value)
        if not 0 <= low <= high < _NO_OVERFLOW:
            return False
        if value not in self.varying:
            return True
        definition = value.definition
        if definition is None or definition.op not in ("unit_pos", "add", "mul") or depth == 0:
            return False
        return all(self.rises_with_position(operand, depth - 1) for operand in definition.operands)

    def lowest(self, value: Value) -> Value:
        """What a value that rises with the position is in the first unit."""
        definition = value.definition
        if value not in self.varying or definition is None:
            return self.lookup([value])[0]
        if definition.op == "unit_pos":
            return self.build("first_x") if definition.attributes["axis"] == 0 else constant(I64, 0)
        return self.build(definition.op, *map(self.lowest, definition.operands))

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self.chosen:
            return self.copy(instruction, operands)
        build, (start, stop, step, *starts) = self.build, operands
        first = self.lowest(instruction.operands[0])
        length = build("sub", build("max", stop, first), first)
        with build.region([Value(value.type) for value in (start, *starts)]) as region:
            done, *carried = region.arguments
            if self.stretch:
                prefetch_step(build, instruction, build("add", build("add", first, done), step), self.stretch)
            inside = build("lt", start, build("sub", build("add", first, length), done))
            region.results = build.if_(
                inside,
                lambda: self.inline(instruction.regions[0], [build("add", start, done), *carried]),
                lambda: carried,
            )
        operands = [constant(I64, 0), length, step, *starts]
        return build.append("for", operands, [value.type for value in starts], {"once_a_cube": True}, [region])
