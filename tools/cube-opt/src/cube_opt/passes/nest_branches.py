"""Removes the flag between two branches, as `if i < n and x[i] > 0:` leaves it.

    %f = if %a {                        if %a {
      %b = ...; yield %b                  %b = ...
    } else { yield false }                if %b { ... }
    if %f { ... }                       }

One side of the first branch must decide that the second does nothing, so no code is repeated.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import Scope
from cube_lower.effects import Summaries
from cube_opt.passes.combine import Combiner

_LONGEST_CHAIN = 8  # each link nests one deeper


def nest_branches(kernel: Kernel) -> Kernel:
    effects, followers = Summaries(), {}
    for region in (kernel.body, *(region for instruction in kernel.body.walk() for region in instruction.regions)):
        chains: dict[Instruction, _Link] = {}
        for place, first in enumerate(region.body):
            if first.op != "if" or not (following := _testing_flag(first, region.body[place + 1 : place + 3])):
                continue
            link, second = chains.get(first, _Link(first.regions, 0)), following[-1]
            idle = _idle_side(first, link.sides, following)
            # A barrier's condition must be the same in all units, which its parts need not be.
            if idle and link.depth < _LONGEST_CHAIN and effects.of(second).sync < Scope.CUBE:
                followers[first], chains[second] = following, _Link([idle], link.depth + 1)
    return _Nester(kernel, followers).run(kernel) if followers else kernel


class _Link(NamedTuple):
    """A branch in a chain of them."""

    sides: list[Region]  # one of which must decide the next branch: any of the first's, then the side that is copied
    depth: int


def _idle_side(first: Instruction, sides: list[Region], following: list[Instruction]) -> Region | None:
    """An empty side of the second branch that one of the first's `sides` picks with a constant flag."""
    slot, negated = first.results.index(following[0].operands[0]), len(following) == 2
    for side in sides:
        if isinstance(flag := side.results[slot], Constant):
            then, otherwise = following[-1].regions
            if not (picked := then if bool(flag.bits) != negated else otherwise).body:
                return picked
    return None


def _testing_flag(first: Instruction, following: list[Instruction]) -> list[Instruction]:
    """The branch on a result of `first` that comes next, with the `not` of that result if there is one."""
    match following:
        case [Instruction("if", [flag]), *_] if flag in first.results:
            return following[:1]
        case [Instruction("not", [flag], results), Instruction("if", operands)] if operands == results:
            return following if flag in first.results else []
    return []


class _Nester(Combiner):
    def __init__(self, kernel: Kernel, followers: dict[Instruction, list[Instruction]]) -> None:
        super().__init__(kernel)
        self._followers = followers

    def rewrite(self, instructions: Iterable[Instruction]) -> None:
        moved: list[Instruction] = []
        for instruction in instructions:
            if instruction in self._followers and instruction not in moved:
                moved = [instruction]
                while moved[-1] in self._followers:
                    moved += self._followers[moved[-1]]
                self._nest(*moved)
            elif instruction not in moved:
                super().rewrite([instruction])

    def _nest(self, first: Instruction, *rest: Instruction) -> None:
        outputs = [result for instruction in (first, *rest) for result in instruction.results]

        def side(region: Region) -> Sequence[Value]:
            self.values.update(zip(first.results, self.inline(region), strict=True))
            self.rewrite(rest)
            return self.lookup(outputs)

        (condition,), sides = self.lookup(first.operands), [partial(side, region) for region in first.regions]
        self.build.location = first.location
        results = sides[not condition.bits]() if isinstance(condition, Constant) else self.build.if_(condition, *sides)
        self.values.update(zip(outputs, results, strict=True))
