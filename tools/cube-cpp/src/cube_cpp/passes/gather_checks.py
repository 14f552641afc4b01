"""Brings the bounds checks of straight code together, so that they share a branch and the loads behind them overlap.

    check i; tile[u] = x[i]             j = i + n
    j = i + n                           check i; check j
    check j; tile[u + 8] = x[j]         tile[u] = x[i]; tile[u + 8] = x[j]

The checks keep their order. None passes a branch, a barrier or anything else that can be seen after a fault.
"""

from collections.abc import Sequence

from cube_ir.ir import Instruction, Kernel, Region, Value
from cube_ir.rewrite import Rewriter
from cube_lower.effects import is_pure

_MOST_CHECKS = 8  # their indices all take registers at once
_DIVISIONS = ("floor_div", "floor_mod")  # what a check proves makes these cheaper


def gather_checks(kernel: Kernel) -> Kernel:
    return _Gatherer().run(kernel) if sum(each.op == "check_index" for each in kernel.body.walk()) > 1 else kernel


class _Gatherer(Rewriter):
    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        stretches: list[list[Instruction]] = [[]]  # each starts with a check, or holds none
        late: set[Value] = set()  # what cannot be known at the start of the last stretch
        checks = 0
        for each in region.body:
            if each.op == "check_index":
                if not 0 < checks < _MOST_CHECKS or not late.isdisjoint(each.operands):
                    stretches.append([])
                    late, checks = set(), 0
                checks += 1
            elif not (is_pure(each) or each.op in ("load", "store")):
                checks = 0
            elif each.op in ("load", *_DIVISIONS) or not late.isdisjoint(each.operands):
                late.update(each.results)
            stretches[-1].append(each)
        body = [each for stretch in stretches for each in _checks_first(stretch)]
        return super().inline(Region(region.arguments, body, region.results), arguments)


def _checks_first(stretch: list[Instruction]) -> list[Instruction]:
    """What the checks need, then the checks, then the rest."""
    needed, inputs, checks, rest = set[Value](), list[Instruction](), list[Instruction](), list[Instruction]()
    for each in reversed(stretch):
        group = checks if each.op == "check_index" else rest if needed.isdisjoint(each.results) else inputs
        group.append(each)
        if group is not rest:
            needed.update(each.operands)
    return [*reversed(inputs), *reversed(checks), *reversed(rest)]
