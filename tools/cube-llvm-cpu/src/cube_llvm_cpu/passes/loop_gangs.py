"""Forms gangs from the trips of a loop, for units that each fill a block of memory. Units take turns at that loop.

for j in range(n):        ==>    for first in range(0, n - n % 32, 32): gangs of 32: out[row, first + x] = ...
    out[row, j] = ...            the trips that are left: gangs of 16, masked
"""

from collections import defaultdict
from collections.abc import Sequence

from cube_ir.ir import Instruction, Kernel, Region, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_llvm_cpu.passes.cost import weighted_count
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.regions import free_values
from cube_llvm_cpu.passes.shapes import Shapes
from cube_llvm_cpu.passes.strides import accesses, probe, scattered_accesses
from cube_llvm_cpu.passes.widths import Gang, choose_gang
from cube_lower.effects import accessed_type, is_pure, may_alias
from cube_lower.patterns import trip_count
from cube_lower.structure import exits

_LONGEST_STEP = 4  # between the elements that two trips write, for them to make whole vectors
_LONG_LOOP = 3  # in vectors, to pay for taking a gang's lanes apart
_ZERO, _ONE = constant(I64, 0), constant(I64, 1)


def gangs_from_loops(kernel: Kernel, region: Region, lanes: int, *, scalar: bool) -> Region | None:
    """None if no loop gains. With `scalar`, the region's units run one at a time anyway."""
    loops = _independent_loops(kernel, region, lanes)
    if loops and not scalar:
        shapes = probe(region, lanes)
        loops = [loop for loop in loops if _beats_units(loop.regions[0], shapes, lanes)]
    return _Former(loops, lanes, scalar).region(region) if loops else None


def _beats_units(body: Region, of_units: Shapes, lanes: int) -> bool:
    """Whether a gang of units would scatter, and gather more than a gang of trips."""
    by_units, by_trips = (set(scattered_accesses(body, shapes)) for shapes in (of_units, probe(body, lanes)))
    scatters = by_units.issuperset(each for each in body.walk() if each.op == "store")
    return scatters and weighted_count(body, by_trips.__contains__) < weighted_count(body, by_units.__contains__)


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
    def __init__(self, loops: list[Instruction], lanes: int, scalar: bool) -> None:
        super().__init__()
        self.loops, self.lanes, self.scalar = loops, lanes, scalar

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self.loops:
            return self.copy(instruction, operands)
        build, (start, stop, _) = self.build, operands
        if self.scalar:
            self.in_gangs(instruction)
        elif trip_count(*operands):
            self.lane_by_lane(instruction)
        else:
            is_long = build("le", _LONG_LOOP * self.lanes, build("sub", stop, start))
            build.if_(is_long, lambda: self.lane_by_lane(instruction), lambda: self.copy(instruction, operands))
        return ()

    def lane_by_lane(self, loop: Instruction) -> None:
        taken = [value for value in free_values(loop) if value in self.values]
        operands = self.lookup(taken)
        with self.build.region([Value(value.type, value.name) for value in taken]) as region:
            self.values.update(zip(taken, region.arguments, strict=True))
            self.in_gangs(loop)
        self.values.update(zip(taken, operands, strict=True))
        self.build.append("each_lane", operands, (), None, [region])

    def in_gangs(self, loop: Instruction) -> None:
        build, (body,), (start, stop, _) = self.build, loop.regions, self.lookup(loop.operands)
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
