"""Finds the loop slots that never change, supposing at first that none does.

%r = for 0, %n, 1, 1 (%k, %x) {
  %c = eq %x, 1
  %y = if %c { yield 1 } else { yield %k }        store %out, 0, 1
  yield %y
}
store %out, 0, %r
"""

from collections.abc import Sequence

from cube_ir.ir import FALSE, TRUE, Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS
from cube_lower.effects import is_pure
from cube_lower.folding import FoldingBuilder
from cube_lower.structure import carried, first_slot
from cube_opt.passes.combine import substitute

_WALKS = 8


def propagate_constants(kernel: Kernel) -> Kernel:
    if not any(instruction.op in LOOPS and instruction.results for instruction in kernel.body.walk()):
        return kernel
    changing: set[Value] = set()
    for _ in range(_WALKS):
        before = len(changing)
        settled = _Walk(kernel, changing).settled
        if len(changing) == before:
            return substitute(kernel, settled)
    return kernel


class _Walk:
    """Evaluates the kernel once, and adds to `changing` the slots that refute the supposition."""

    def __init__(self, kernel: Kernel, changing: set[Value]) -> None:
        self.settled: dict[Value, Value] = {}  # to a constant or to the loop's own operand
        self._changing = changing
        self._equal: dict[Value, Value] = {}
        self._scratch = FoldingBuilder()
        self._region(kernel.body, [])

    def _lookup(self, values: Sequence[Value]) -> list[Value]:
        return [self._equal.get(value, value) for value in values]

    def _region(self, region: Region, exits: list[list[Value]]) -> list[Value] | None:
        """What the region yields, or None if it always leaves by one of `exits`."""
        for instruction in region.body:
            operands = self._lookup(instruction.operands)
            if instruction.op == "if":
                self._branch(instruction, operands[0])
            elif instruction.op in LOOPS:
                self._loop(instruction)
            elif instruction.op == "break_if":
                if operands[0] != FALSE:
                    exits.append(operands[1:])
                if operands[0] == TRUE:
                    return None
            elif is_pure(instruction) and operands:
                self._pure(instruction, operands)
        return self._lookup(region.results)

    def _pure(self, instruction: Instruction, operands: list[Value]) -> None:
        result = instruction.result
        if all(isinstance(value, Constant) for value in operands):
            if instruction.op != "select" and any(value.scalar.is_float for value in (result, *operands)):
                return  # a supposition is not worth loading NumPy for
        elif operands == instruction.operands:
            return  # nothing is supposed of them
        (folded,) = self._scratch.append(instruction.op, operands, [result.type], instruction.attributes)
        if isinstance(folded, Constant) or folded in operands:
            self._record(result, folded)

    def _record(self, value: Value, equal: Value) -> None:
        self._equal[value] = equal
        if isinstance(equal, Constant):
            self.settled[value] = equal

    def _branch(self, instruction: Instruction, condition: Value) -> None:
        regions = [instruction.regions[not condition.bits]] if isinstance(condition, Constant) else instruction.regions
        yields = [self._region(region, []) or [] for region in regions]
        for result, a, b in zip(instruction.results, yields[0], yields[-1], strict=True):
            if a == b:
                self._record(result, a)

    def _loop(self, loop: Instruction) -> None:
        operands = loop.operands[first_slot(loop) :]
        starts, arguments = self._lookup(operands), carried(loop)
        for argument, operand, start in zip(arguments, operands, starts, strict=True):
            if argument not in self._changing:
                self._equal[argument], self.settled[argument] = start, operand
        ends: list[list[Value]] = []
        yields = self._region(loop.regions[0], ends)
        if loop.op == "for":
            ends += starts, yields or starts
        for slot, result in enumerate(loop.results):
            if yields and yields[slot] != starts[slot]:
                self._changing.add(arguments[slot])
            final = {end[slot] for end in ends}
            if final == {starts[slot]}:
                self._equal[result], self.settled[result] = starts[slot], operands[slot]
            elif len(final) == 1 and isinstance(ends[0][slot], Constant):
                self._record(result, ends[0][slot])
