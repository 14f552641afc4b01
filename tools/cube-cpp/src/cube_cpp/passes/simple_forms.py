"""Writes in place the lowerings that depend on ranges or on a buffer. The emitter makes helpers of the rest.

%q = floor_div %i, %n                 %q = trunc_div %i, %n        if both are positive
%old = atomic %m, %i, %x              a loop around `atomic_cas`   if the target lacks it
for 0, %n, 128 (%k: i64)              for 0, (max %n, 0), 128 (%k: u64)
                                      if the step after the last trip might pass the largest i64
"""

from collections.abc import Sequence

from cube_cpp.dialects import Dialect
from cube_cpp.spelling import spelling_of
from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.types import F16, F32, integer
from cube_lower import atomic_loops, division
from cube_lower.dead_code import remove_dead_code
from cube_lower.float_casts import is_small
from cube_lower.formula import Term, apply
from cube_lower.ranges import Ranges, ranges
from cube_lower.simplify import Simplifier


def use_simple_forms(kernel: Kernel, dialect: Dialect) -> Kernel:
    if not any(each.op in ("floor_div", "floor_mod", "atomic", "print", "for") for each in kernel.body.walk()):
        return kernel
    return remove_dead_code(_Forms(kernel, dialect).run(kernel))


def steps_safely(loop: Instruction, known: Ranges) -> bool:
    """Whether adding the step to a `for`'s counter never overflows."""
    counter, (_, stop, step) = loop.regions[0].arguments[0], known.at(loop)[:3]
    (low, high), type = known.of(counter), counter.scalar
    upwards = step[1] <= 0 or min(high, stop[1] - 1) + step[1] <= type.highest
    return upwards and (step[0] >= 0 or max(low, stop[0] + 1) + step[0] >= type.lowest)


class _Forms(Simplifier):
    def __init__(self, kernel: Kernel, dialect: Dialect) -> None:
        super().__init__()
        self._dialect, self._ranges = dialect, ranges(kernel)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        op, bounds = instruction.op, self._ranges.at(instruction)
        if op in ("floor_div", "floor_mod") and operands[0].scalar.is_integer:
            is_shift = isinstance(operands[1], Constant) and operands[1].bits.bit_count() == 1 and bounds[1][0] > 0
            if is_shift or min(bounds[0][0], bounds[1][0]) >= 0:
                terms = (Term(self.build, *pair) for pair in zip(operands, bounds, strict=True))
                return [getattr(division, op)(*terms).value]
        elif op == "atomic" and spelling_of(instruction, self._dialect) is None:
            return [self._atomic_loop(instruction.attributes["kind"], operands)]
        elif op == "print":
            halves = tuple(place for place, value in enumerate(operands) if value.type is F16)
            printable = [self.build.cast(value, F32) if is_small(value.type) else value for value in operands]
            return self.build.append(op, printable, (), {**instruction.attributes, "halves": halves})
        elif op == "for" and min(bounds[0][0], bounds[2][0]) >= 0 and not steps_safely(instruction, self._ranges):
            return self._count_unsigned(instruction, operands)
        return super().visit(instruction, operands)

    def _atomic_loop(self, kind: str, operands: list[Value]) -> Value:
        buffer, index, x = (Term(self.build, value) for value in operands)
        old = atomic_loops.update(buffer, index, x.type, lambda old: x if kind == "exchange" else apply(kind, old, x))
        return old.value

    def _count_unsigned(self, loop: Instruction, operands: list[Value]) -> Sequence[Value]:
        build, (start, stop, step, *carried), (old,) = self.build, operands, loop.regions
        signed = start.scalar
        unsigned = integer(signed.bits, signed=False)
        if self._ranges.at(loop)[1][0] < 0:
            stop = build("max", stop, 0)
            if stop.definition is not None:
                stop.name = stop.name or "stop"
        bounds = [build.cast(value, unsigned) for value in (start, stop, step)]
        counter, *slots = arguments = [Value(value.type, value.name) for value in old.arguments]
        counter.type = unsigned
        with build.region(arguments) as region:
            region.results = self.inline(old, [build.cast(counter, signed), *slots])
        return build.append("for", [*bounds, *carried], [value.type for value in carried], None, [region])
