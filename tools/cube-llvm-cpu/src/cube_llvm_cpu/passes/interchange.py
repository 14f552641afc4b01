"""Puts grid-stride loops outside the loop over units, so that each step reads adjacent memory.

for i in range(start, n, step):          for t in range(0, n - lowest start, step):    # once a cube
    body                          ==>        if start + t < n:
                                                 body
"""

from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.passes.guards import LONG_PERIOD
from cube_llvm_cpu.passes.positions import units_are_independent
from cube_llvm_cpu.passes.prefetch import prefetch_step
from cube_lower.effects import is_pure
from cube_lower.folding import CHECKS
from cube_lower.patterns import operands_of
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


def _unwrap(instruction: Instruction) -> tuple[Instruction, list[Instruction]]:
    """The loop in `if start < stop: checks; for ...`, and those checks, which each trip may repeat instead.

    That branch would hide the loop from this pass. And if a row is shorter than the cube, no guard could decide it.
    """
    if instruction.op == "if" and instruction.regions[0].body and not instruction.regions[1].body:
        then, otherwise = instruction.regions
        *hoisted, loop = then.body
        guards = loop.op == "for" and operands_of(instruction.operands[0], "lt") == loop.operands[:2]
        if guards and (then.results, otherwise.results) == (loop.results, loop.operands[3:]):
            repeatable = all(is_pure(each) or each.op in CHECKS for each in hoisted)
            if repeatable and loop.operands[2].definition not in hoisted:
                return loop, [_for_any_trip(each, loop) for each in hoisted]
    return instruction, []


def _for_any_trip(hoisted: Instruction, loop: Instruction) -> Instruction:
    """A check of the start becomes one of the counter, if the loop makes that one anyway."""
    if hoisted.op != "check_index" or hoisted.operands[0] is not loop.operands[0]:
        return hoisted
    (body,) = loop.regions
    operands = [body.arguments[0], hoisted.operands[1]]
    is_made = any(each.op == "check_index" and each.operands == operands for each in body.body)
    return replace(hoisted, operands=operands) if is_made else hoisted


def _takes_counter_apart(loop: Instruction) -> bool:
    """Whether it finds a row by division. A guard can then show, trip by trip, that the cube lies within one."""
    (body,) = loop.regions
    divisions = (each.operands for each in body.body if each.op in ("floor_div", "floor_mod"))
    return any(dividend is body.arguments[0] and not isinstance(by, Constant) for dividend, by in divisions)


class _Interchange(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.varying, self.ranges = varying(kernel.body), ranges(kernel)
        # One cube's part of a step is too short for the chip to predict. Independent cubes fuse into long ones.
        self.stretch = 0 if units_are_independent(kernel) else kernel.units
        self.strided: dict[Instruction, tuple[Instruction, Region]] = {}  # the loop that it is or wraps, and a trip
        self.choose(kernel.body)

    def choose(self, region: Region) -> None:
        for each in region.body:
            loop, hoisted = _unwrap(each)
            if loop.op == "for" and self.is_strided(loop):
                (body,) = loop.regions
                self.strided[each] = loop, Region(body.arguments, hoisted + body.body, body.results)
            elif each.regions and self.varying.isdisjoint(controls(each)):
                for inner in each.regions:
                    self.choose(inner)

    def is_strided(self, loop: Instruction) -> bool:
        start, stop, step = loop.operands[:3]
        return (
            start in self.varying
            and start.type is I64
            and self.varying.isdisjoint((stop, step))
            and self.ranges.of(step)[0] > 0
            and self.ranges.of(step)[1] >= LONG_PERIOD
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
        if instruction not in self.strided:
            return self.copy(instruction, operands)
        build, (loop, body) = self.build, self.strided[instruction]
        start, stop, step, *starts = operands = self.lookup(loop.operands)
        types = [value.type for value in starts]
        if self.ranges.of(loop.operands[2])[1] < _FAR_STEP and not _takes_counter_apart(loop):
            return build.append("for", operands, types, None, [self.region(body)])
        first = self.lowest(loop.operands[0])
        length = build("sub", build("max", stop, first), first)
        with build.region([Value(value.type) for value in (start, *starts)]) as region:
            done, *carried = region.arguments
            if self.stretch:
                prefetch_step(build, loop, build("add", build("add", first, done), step), self.stretch)
            inside = build("lt", start, build("sub", build("add", first, length), done))
            region.results = build.if_(
                inside,
                lambda: self.inline(body, [build("add", start, done), *carried]),
                lambda: carried,
            )
        operands = [constant(I64, 0), length, step, *starts]
        return build.append("for", operands, types, {"once_a_cube": True}, [region])
