"""Takes the branches out of a loop that gathers and writes nothing, so that its loads can be in flight together.

    for j in range(n):           for j in range(n):
        k = columns[j]               worst = max(worst, unsigned(columns[j]))
        check k, len(x)              total += x[min(unsigned(columns[j]), len(x) - 1)]
        total += x[k]            if worst >= len(x): the loop as it was, which now faults

The value is clamped where it is loaded, so the loop runs as if memory held a good index: whatever earlier passes
concluded from the check stays true.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from cube_ir.ir import Instruction, Kernel, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64, Scalar, integer
from cube_lower.effects import is_pure
from cube_lower.patterns import operands_of
from cube_lower.ranges import Ranges, ranges


class _Gather(NamedTuple):
    check: Instruction
    loaded: Value
    extent: Value

    @property
    def unsigned(self) -> Scalar:
        return integer(self.loaded.scalar.bits, signed=False)


def defer_checks(kernel: Kernel) -> Kernel:
    return _Deferrer(ranges(kernel)).run(kernel)


def _gathers(loop: Instruction, known: Ranges) -> list[_Gather]:
    """Every check of the loop; none unless each tests a loaded index and the loop can run twice."""
    (region,) = loop.regions
    inside = {*region.arguments, *(result for each in region.body for result in each.results)}
    found = []
    for each in region.body:
        if each.op == "check_index":
            index, extent = each.operands
            widened = operands_of(index, "cast") if index.type is I64 else []
            loaded = widened[0] if widened else index
            fits = loaded.scalar.bits == 64 or (loaded.scalar.bits == 32 and known.of(extent)[1] <= I32.highest)
            is_loaded = loaded in inside and operands_of(loaded, "load") and loaded.scalar.is_integer
            if not (is_loaded and fits) or extent in inside:
                return []
            found.append(_Gather(each, loaded, extent))
        elif not (is_pure(each) or each.op == "load"):
            return []
    return found


class _Deferrer(Rewriter):
    def __init__(self, known: Ranges) -> None:
        super().__init__()
        self._known = known

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op != "for" or not (gathers := _gathers(instruction, self._known)):
            return self.copy(instruction, operands)
        build, (region,), (start, stop, step, *starts) = self.build, instruction.regions, operands
        extents = [build.cast(self.lookup([gather.extent])[0], gather.unsigned) for gather in gathers]
        lasts = [build("sub", extent, 1) for extent in extents]

        def body(counter: Value, *carried: Value) -> list[Value]:
            self.values.update(zip(region.arguments, (counter, *carried), strict=False))
            worst = [*carried[len(starts) :]]
            for each in region.body:
                if each.op != "check_index":
                    self.rewrite([each])
                for place, gather in enumerate(gathers):
                    if gather.loaded in each.results:
                        index = build.cast(self.values[gather.loaded], gather.unsigned)
                        worst[place] = build("max", worst[place], index)
                        self.values[gather.loaded] = build.cast(build("min", index, lasts[place]), gather.loaded.scalar)
            for value in carried[len(starts) :]:
                value.name = "worst"
            return [*self.lookup(region.results), *worst]

        # An empty array has no index to clamp to, so then only the second loop runs.
        clampable = reduce(partial(build, "and"), [build("ne", extent, 0) for extent in extents])
        zeros = [constant(gather.unsigned, 0) for gather in gathers]
        results = build.for_(start, build("select", clampable, stop, start), step, [*starts, *zeros], body)
        beyond = [build("le", extent, worst) for extent, worst in zip(extents, results[len(starts) :], strict=True)]

        def find_fault() -> None:
            self.copy(instruction, operands)

        build.if_(reduce(partial(build, "or"), beyond), find_fault)
        return results[: len(starts)]
