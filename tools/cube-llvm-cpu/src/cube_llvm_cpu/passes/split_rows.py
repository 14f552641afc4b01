"""Cuts a run of fused cubes where a flat position that is taken apart by division starts a new row.

    row, column = i // width, i % width    ==>    for each stretch of i within one row:
                                                      column = first column + (i - first i)

Every gang then has one row and adjacent columns. The column may be taken apart in its turn.
Rows so short that idle lanes would cost more than gathers are left alone.
"""

from collections.abc import Sequence
from functools import partial, reduce

from cube_ir.ir import FALSE, Constant, Instruction, Kernel, Region, Value
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64, U32
from cube_llvm_cpu.passes.cost import MATHS_COST, is_maths, weighted_count
from cube_llvm_cpu.passes.linear import Linear
from cube_lower.effects import is_pure
from cube_lower.folding import FoldingBuilder
from cube_lower.patterns import operands_of
from cube_lower.ranges import ranges
from cube_lower.uniformity import dependents

_LONG_ENOUGH = 12  # whatever the region does
_GATHER, _STRETCH = 40, 150  # in plain instructions, what a gather costs and what starting a stretch does
_SHUFFLED = (2, 4, 8)  # these give fixed patterns, which need no gather


def split_rows(kernel: Kernel, lanes: int) -> Kernel:
    if not any(each.op in ("floor_div", "floor_mod") for each in kernel.body.walk()):
        return kernel
    return _Splitter(kernel, lanes).run(kernel)


class _Splitter(Rewriter):
    def __init__(self, kernel: Kernel, lanes: int) -> None:
        super().__init__(FoldingBuilder())
        self.ranges, self.lanes = ranges(kernel), lanes
        self.firsts: dict[Instruction, tuple[Value, Value]] = {}  # by division: the first unit's dividend and result
        self.unsplit: set[Instruction] = set()  # the divisions, while the version for short rows is copied

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        build = self.build
        if instruction in self.firsts:
            dividend, result = self.firsts[instruction]
            moved = build("add", result, build("sub", operands[0], dividend))
            return [result if instruction.op == "floor_div" else moved]
        if instruction in self.unsplit and instruction.result.type is I64 and not isinstance(operands[1], Constant):
            small = build("min", build("max", operands[1], 1), I32.highest)  # it divides in 32 bits, with no signs
            quick, exact = (partial(self.copy, instruction, [operands[0], by]) for by in (small, operands[1]))
            return build.if_(build("eq", small, operands[1]), quick, exact)
        if instruction.op == "each_unit":
            shortest = self.shortest_row(instruction.regions[0], self.divisions(instruction, 0)[0])
            divisions, simple = self.divisions(instruction, shortest)
            if divisions:
                self.split(instruction, divisions, simple, shortest)
                return ()
        return self.copy(instruction, operands)

    def shortest_row(self, region: Region, divisions: list[Instruction]) -> int:
        """Where a gang for each row costs as much as full gangs that gather."""
        apart = dependents(region, [each.result for each in divisions])
        gathers = weighted_count(region, lambda each: each.op == "load" and each.operands[1] in apart)
        work = weighted_count(region, lambda each: True) + MATHS_COST * weighted_count(region, is_maths)
        return min(self.lanes * (work + _STRETCH) // (work + _GATHER * gathers) + 1, _LONG_ENOUGH)

    def divisions(self, units: Instruction, shortest: int) -> tuple[list[Instruction], list[Instruction]]:
        """Those of x plus an offset by a common value, and the pure instructions that need no more than x."""
        (region,) = units.regions
        x, linear = region.arguments[0], Linear()
        unknown, moving = {*region.arguments[1:]}, {x}
        quotients, counting = set[Value](), {x}  # of what is moving, these stand still in a stretch, or count up
        divisions, simple = [], []

        def follows(value: Value) -> bool:
            """Whether it grows by one with x, in 64 bits or, as `i32(x)` does, in 32."""
            terms = linear.of(value).terms
            steps = [term for term in terms if term in moving and term not in quotients]
            if len(steps) != 1 or terms[steps[0]] != 1:
                return False
            sources = operands_of(steps[0], "cast") if value.type in (I32, U32) else ()
            return steps[0] in counting or any(source.type is I64 and follows(source) for source in sources)

        for each in region.walk():
            if not is_pure(each) or not unknown.isdisjoint(each.operands):
                unknown.update(each.results, *(inner.arguments for inner in each.regions))
                continue
            simple.append(each)
            if each.op in ("floor_div", "floor_mod") and each.operands[1] not in moving:
                shuffled = isinstance(divisor := each.operands[1], Constant) and divisor.value in _SHUFFLED
                dividend, long_enough = each.operands[0], self.ranges.of(divisor)[1] >= shortest
                is_rest = any(term in quotients or term in counting - {x} for term in linear.of(dividend).terms)
                if (is_rest or not self.may_wrap(dividend)) and long_enough and not shuffled and follows(dividend):
                    divisions.append(each)
                    (quotients if each.op == "floor_div" else counting).add(each.result)
            if moved := moving.intersection(each.operands):
                moving.add(each.result)
                if moved <= quotients:
                    quotients.add(each.result)
        return divisions, simple

    def may_wrap(self, dividend: Value) -> bool:
        return max(map(abs, self.ranges.of(dividend))) >= 2**62

    def split(self, units: Instruction, divisions: list[Instruction], simple: list[Instruction], shortest: int) -> None:
        build = self.build

        def first_unit(start: Value) -> Rewriter:
            first = Rewriter(build)
            first.values = {**self.values, units.regions[0].arguments[0]: start}
            first.rewrite(simple)
            return first

        def stretch(start: Value) -> list[Value]:
            length = build("sub", build("run_stop"), start)
            build.effect("break_if", build("le", length, 0), start)
            first = first_unit(start)
            for division in divisions:
                dividend, divisor, result = first.lookup([*division.operands, division.result])
                self.firsts[division] = dividend, result
                rest_of_row = build("sub", divisor, build("floor_mod", dividend, divisor))
                length = build("min", length, build.cast(rest_of_row, I64))
                if dividend.type is not I64 or self.may_wrap(division.operands[0]):  # a stretch also ends there
                    room = build("sub", dividend.scalar.highest, build("max", build.cast(dividend, I64), 0))
                    length = build("add", build("min", build("sub", length, 1), room), 1)
            stop = build("add", start, length)
            self.copy(units, [start, stop])
            return [stop]

        def unsplit() -> None:
            self.unsplit = set(divisions)
            build.append("each_unit", (), (), {**units.attributes, "general": True}, [self.region(units.regions[0])])
            self.unsplit = set()

        divisors = first_unit(build("run_start")).lookup(division.operands[1] for division in divisions)
        short = build("lt", reduce(partial(build, "min"), (build.cast(each, I64) for each in divisors)), shortest)
        if short != FALSE:
            build.if_(short, unsplit)
        build.if_(build("not", short), lambda: build.loop([build("run_start")], stretch)[:0])
