"""Forms gangs from the trips of a loop, for units that each fill a block of memory. The units then run one at a time.

for j in range(n):        ==>    for first in range(0, n - n % 32, 32): gangs of 32: out[row, first + x] = ...
    out[row, j] = ...            the trips that are left: gangs of 16, masked
"""

from collections import defaultdict
from collections.abc import Sequence

from cube_ir.ir import Instruction, Kernel, Region, Value, constant
from cube_ir.ops import LOOPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.passes.cost import is_maths
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.strides import accesses, probe
from cube_llvm_cpu.passes.widths import Gang, choose_gang
from cube_lower.effects import accessed_type, is_pure, may_alias
from cube_lower.patterns import trip_count
from cube_lower.structure import exits

_LONGEST_STEP = 4  # between the elements that two trips write, for them to make whole vectors
_ZERO, _ONE = constant(I64, 0), constant(I64, 1)


def gangs_from_loops(kernel: Kernel, region: Region, lanes: int, *, scalar: bool) -> Region | None:
    """None if gangs of units are better. With `scalar`, there would be none of those anyway."""
    loops = _independent_loops(kernel, region, lanes)
    if loops and (scalar or _beat_gangs_of_units(region, loops, lanes)):
        return _Former(loops, lanes).region(region)
    return None


def _beat_gangs_of_units(region: Region, loops: list[Instruction], lanes: int) -> bool:
    """Whether the loops are known to be long, hold all the work, and would make a gang of units scatter."""
    if any(trip_count(*loop.operands) is None for loop in loops):
        return False
    inside = {each for loop in loops for each in Region([], [loop]).walk()}
    if any(is_maths(each) or each.op in LOOPS for each in region.walk() if each not in inside):
        return False
    shapes = probe(region, lanes)
    return all(shapes.of_index(each.operands[1]).is_scattered for each in inside if each.op == "store")


def _independent_loops(kernel: Kernel, region: Region, lanes: int) -> list[Instruction]:
    """The outermost ones that may be long enough, and whose trips can run in any order."""
    found = []
    for each in region.body:
        counts = each.op == "for" and each.operands[2:] == [_ONE] and not exits(each)
        if (
            counts
            and (trip_count(*each.operands) or lanes) >= lanes
            and _trips_are_independent(kernel, each.regions[0])
        ):
            found.append(each)
        else:
            found += [loop for inner in each.regions for loop in _independent_loops(kernel, inner, lanes)]
    return found


def _trips_are_independent(kernel: Kernel, body: Region) -> bool:
    """Each trip has its own elements of every array that is written. A check would have to fail in the trips' order."""
    instructions = [*body.walk()]
    if not all(is_pure(each) or each.op in ("load", "store", "if", "for") for each in instructions):
        return False
    by_array = defaultdict[Value, list[Instruction]](list)
    for access in accesses(body):
        by_array[access.operands[0]].append(access)
    written = {each.operands[0] for each in instructions if each.op == "store"}
    if not written or any(may_alias(kernel, a, b) for a in written for b in by_array if a is not b):
        return False
    defined = {value for each in instructions for value in each.results}
    defined.update(value for each in instructions for inner in each.regions for value in inner.arguments)
    return all(_own_elements(by_array[array], body.arguments[0], defined) for array in written)


def _own_elements(users: list[Instruction], counter: Value, defined: set[Value]) -> bool:
    """Whether all are at `step * counter`, plus the same values from outside the loop, plus less than a step."""
    linear = Linear()
    sums = [linear.of(each.operands[1]) for each in users]
    terms, offsets = sums[0].terms, [each.offset for each in sums]
    alike = all(each.terms == terms for each in sums) and len({accessed_type(each).size for each in users}) == 1
    return (
        alike
        and defined.isdisjoint(terms)
        and max(offsets) - min(offsets) < abs(terms.get(counter, 0)) <= _LONGEST_STEP
    )


class _Former(Rewriter):
    def __init__(self, loops: list[Instruction], lanes: int) -> None:
        super().__init__()
        self.loops, self.lanes = loops, lanes

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self.loops:
            return self.copy(instruction, operands)
        build, (body,), (start, stop, _) = self.build, instruction.regions, operands
        width = choose_gang(Region([*body.arguments, Value(I64)], body.body), self.lanes, None, 1).width

        def gangs(first: Value, count: Value, gang: Gang, masked: bool) -> None:
            with build.region([Value(I64, "x"), Value(I64, "y")]) as region:
                self.inline(body, [build("add", first, region.arguments[0])])
            attributes = gang.attributes(masked=masked, cold=masked, align=width, bounds=(0, width - 1, 0, 0))
            build.append("gangs", [_ZERO, count, _ZERO, _ONE, _ZERO], (), attributes, [region])

        stop, step = build("max", start, stop), constant(I64, width)
        left = build("and", build("sub", stop, start), width - 1)
        middle = build("sub", stop, left)
        build.for_(start, middle, step, (), lambda first: gangs(first, step, Gang(width), masked=False))
        gangs(middle, left, Gang(self.lanes), masked=True)
        return ()
