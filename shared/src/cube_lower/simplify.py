"""Copies a kernel through the folding builder, and decides the control flow that constants settle.

%c = lt 1, 2
%r = if %c { yield %x } else { yield %y }        store %out, 0, %x
store %out, 0, %r
"""

from collections.abc import Sequence

from cube_ir.ir import FALSE, TRUE, Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS
from cube_ir.rewrite import Rewriter
from cube_lower.folding import FoldingBuilder
from cube_lower.patterns import trip_count


def simplify(kernel: Kernel) -> Kernel:
    return Simplifier().run(kernel)


class Simplifier(Rewriter):
    """The base of passes whose rewrites leave something to fold."""

    def __init__(self, build: FoldingBuilder | None = None) -> None:
        super().__init__(build or FoldingBuilder())

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        op = instruction.op
        if op == "if":
            return self._branch(instruction, operands[0])
        if op == "for" and trip_count(*operands[:3]) == 0:
            return operands[3:]
        results = self.copy(instruction, operands)
        if op in LOOPS:
            _trim(self.build.current.body[-1].regions[0])
        return results

    def _branch(self, instruction: Instruction, condition: Value) -> Sequence[Value]:
        if isinstance(condition, Constant):
            return self.inline(instruction.regions[not condition.bits])
        regions = []
        for truth, region in zip((TRUE, FALSE), instruction.regions, strict=True):
            self.values[instruction.operands[0]] = truth
            regions.append(self.region(region))
        self.values[instruction.operands[0]] = condition
        then, otherwise = regions
        results = self.emit_branch(condition, then, otherwise)
        # A value that both branches yield was defined before them.
        return [a if a == b else result for result, a, b in zip(results, then.results, otherwise.results, strict=True)]

    def emit_branch(self, condition: Value, then: Region, otherwise: Region) -> list[Value]:
        return self.build.append("if", [condition], [value.type for value in then.results], None, [then, otherwise])


def _trim(region: Region) -> None:
    """Drops from a new loop's region all that follows an exit that is always taken."""
    for place, inner in enumerate(region.body):
        if inner.op == "break_if" and inner.operands[0] == TRUE:
            region.body, region.results = region.body[: place + 1], inner.operands[1:]
            return
