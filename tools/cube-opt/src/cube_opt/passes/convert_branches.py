"""Turns an `if` that only computes a little into selects.

    %r = if %c {
      %a = add %x, 1            %a = add %x, 1
      yield %a                  %r = select %c, %a, %x
    } else { yield %x }

Any other `if` loses the results that merely choose between values from before it.
"""

from collections.abc import Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import OPS
from cube_lower.effects import is_pure
from cube_lower.patterns import reciprocal_of
from cube_opt.passes.combine import Combiner

_MOST_INSTRUCTIONS = 8
_SLOW = ("div", "floor_div", "floor_mod", "sqrt")


def convert_branches(kernel: Kernel) -> Kernel:
    # An `if` around one that converts is reached through it, so looking at each alone is enough.
    branches = (instruction for instruction in kernel.body.walk() if instruction.op == "if")
    return _Converter(kernel).run(kernel) if any(map(_chosen_outside, branches)) else kernel


def _is_cheap(instruction: Instruction) -> bool:
    if instruction.op == "div" and reciprocal_of(instruction.operands[1]):  # every back end multiplies
        return True
    return is_pure(instruction) and OPS[instruction.op].exact and instruction.op not in _SLOW


def _converts(regions: list[Region]) -> bool:
    size = sum(len(region.body) for region in regions)
    return size <= _MOST_INSTRUCTIONS and all(_is_cheap(inner) for region in regions for inner in region.body)


def _chosen_outside(branch: Instruction) -> list[int]:
    """The results that can be selects."""
    if not branch.results or _converts(branch.regions):
        return [*range(len(branch.results))]
    inside = {inner for region in branch.regions for inner in region.body}
    pairs = zip(*(region.results for region in branch.regions), strict=True)
    return [slot for slot, (a, b) in enumerate(pairs) if a.definition not in inside and b.definition not in inside]


class _Converter(Combiner):
    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        results = [*super().visit(instruction, operands)]
        if instruction.op != "if" or isinstance(operands[0], Constant):
            return results
        branch = self.build.current.body[-1]
        slots = _chosen_outside(branch)
        yields = [region.results for region in branch.regions]
        if _converts(branch.regions):
            self.build.current.body.pop()
            yields = [self.inline(region) for region in branch.regions]
        self.build.location = instruction.location
        for slot in slots:
            results[slot] = self.build("select", branch.operands[0], yields[0][slot], yields[1][slot])
        return results
