"""Makes a whole cube return after a fault, where a unit that returned alone would break a later barrier.

    check i                     faulted = attempt:
    part[u] = x[i]                  check i
    sync_cube                       part[u] = x[i]
                                return_if cube_any(faulted)

The kernel's barriers must already stand in uniform control flow.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cube_cpp.private_ops import STOPS
from cube_ir.ir import Instruction, Kernel, Region, Value
from cube_ir.rewrite import Rewriter
from cube_ir.types import BOOL
from cube_lower.barriers import BARRIERS
from cube_lower.structure import holders


def leave_together(kernel: Kernel) -> Kernel:
    return _Leaving(kernel).run(kernel)


def _uses(region: Region) -> Counter[Value]:
    yielded = (value for each in region.walk() for inner in each.regions for value in inner.results)
    return Counter([*yielded, *(operand for each in region.walk() for operand in each.operands)])


class _Leaving(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._body = kernel.body
        self._waiting = holders(kernel.body, lambda each: each.op in BARRIERS)
        self._stopping = holders(kernel.body, lambda each: each.op in STOPS)
        self._regions = {region for each in self._waiting for region in each.regions} | {kernel.body}
        self._uses = _uses(kernel.body)

    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        if region not in self._regions:
            return super().inline(region, arguments)
        self.values.update(zip(region.arguments, arguments, strict=True))
        risky: list[Instruction] = []
        for each in region.body:
            if each in self._waiting or each.op == "break_if":
                voted, risky = self._attempt(risky), []
                if not (voted and each.op == "sync_cube"):  # the vote is a barrier too
                    self.rewrite([each])
            elif each.op not in ("shared", "local") and (risky or each in self._stopping):
                risky.append(each)
            else:
                self.rewrite([each])
        if region is self._body:
            self.rewrite(risky)
        else:
            self._attempt(risky)
        return self.lookup(region.results)

    def _attempt(self, instructions: list[Instruction]) -> bool:
        """Runs them up to a fault, then votes. False if there are none."""
        if not instructions:
            return False
        build, stretch = self.build, Region([], instructions)
        inside = _uses(stretch)
        kept = [result for each in instructions for result in each.results if self._uses[result] > inside[result]]
        build.location = instructions[0].location
        region = self.region(replace(stretch, results=kept))
        faulted, *results = build.append("attempt", (), [BOOL, *(value.type for value in kept)], None, [region])
        faulted.name = "faulted"
        for old, new in zip(kept, results, strict=True):
            self.values[old], new.name = new, old.name
        build.effect("return_if", build("cube_any", faulted))
        return True
