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
            return communicates and each.operands[0] not in constant_buffers and _is_shared(each.operands[0])
        return OPS[each.op].effects.sync[1] > Scope.UNIT

    suspect = varying(kernel.body, comes_from_others)
    loops = {each for each in instructions if each.op in LOOPS and not suspect.isdisjoint(controls(each))}
    return _GivingUp(kernel, loops).run(kernel) if loops else kernel


def _is_shared(buffer: Value) -> bool:
    return buffer.buffer.space != "local"


class _GivingUp(Rewriter):
    def __init__(self, kernel: Kernel, loops: set[Instruction]) -> None:
        super().__init__()
        self._loops, self._ranges = loops, ranges(kernel)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self._loops:
            return self.copy(instruction, operands)
        build, (region,) = self.build, instruction.regions
        if instruction.op == "for":
            low, high = self._ranges.of(region.arguments[0])
            if high - low > _LONG:
                span = build("sub", build("max", *operands[:2]), build("min", *operands[:2]))
                build.effect("give_up_if", build("lt", _LONG, build.cast(span, integer(span.scalar.bits, False))))
            return self.copy(instruction, operands)

        results = self.copy(instruction, operands)
        loop, trips = build.current.body[-1], Value(U32, "trips")
        with build.region() as tail:
            following = build("add", trips, 1)
            build.effect("give_up_if", build("eq", build("and", following, _PERIOD - 1), 0))
        (copy,) = loop.regions
        for each in copy.body:
            each.operands += [trips] if each.op == "break_if" else []
        copy.arguments.append(trips)
        copy.body += tail.body
        copy.results.append(following)
        loop.operands.append(constant(U32, 0))
        loop.results = [*results, Value(U32)]
        loop.results[-1].definition = loop
        return results
