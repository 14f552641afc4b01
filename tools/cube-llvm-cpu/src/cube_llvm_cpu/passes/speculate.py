"""Makes a fast version of a region, and a guard that says for which boxes of units it is right.

    if x < n:                          guard: x_high < n or n <= x_low, and x_low >= 1, and in bounds
        check_index x, len(b)    ==>   if x_high < n:
        b[x] = a[max(x - 1, 0)]            b[x] = a[x - 1]

Away from the edges of the data, edge tests come out the same in every unit, clamps and wrap-arounds do
nothing, and no index is out of bounds. The guard asks exactly that, once for the whole box.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cube_ir.ir import FALSE, TRUE, Constant, Instruction, Region, Value
from cube_ir.ops import OPS
from cube_ir.types import I32, I64
from cube_llvm_cpu.passes.guarded_loops import guard_loop
from cube_llvm_cpu.passes.guards import LONG_PERIOD, TILE, Guarded
from cube_llvm_cpu.passes.intervals import Interval, constant_interval
from cube_lower.intervals import WHOLE, within
from cube_lower.ranges import Ranges

#: Values this small are positions within a cube. Tests on them split every cube, not just those at an edge.
_LOCAL = 4096
_DEPTH = 7  # of a sum that is widened


class Speculation(NamedTuple):
    preamble: Region  # takes the lowest and highest x, then y, then z; yields the guard
    body: Region  # takes x and y, and uses values of the preamble


def speculate(region: Region, ranges: Ranges, address_width: int, one_row: bool) -> Speculation:
    """With `one_row`, the box must be one unit high."""
    speculator = _Speculator(region, ranges, address_width, one_row)
    x, y, _ = region.arguments
    body = speculator.region(Region([x, Value(I64) if one_row else y], region.body))
    preamble = speculator.ahead.current
    preamble.results = [speculator.guard()]
    return Speculation(preamble, body)


class _Speculator(Guarded):
    def __init__(self, region: Region, ranges: Ranges, address_width: int, one_row: bool) -> None:
        super().__init__(region, ranges, address_width, one_row)
        self.alone = all(least == most for least, most in map(ranges.of, (self.x, self.y)))
        tests = (each for each in region.walk() if each.op == "lt" and each.operands[0].scalar.is_integer)
        self.upper_tests = Counter(map(self.kin, tests))

    def is_local(self, *olds: Value) -> bool:
        return all(-_LOCAL <= low and high <= _LOCAL for low, high in map(self.ranges.of, olds))

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        op = instruction.op
        if OPS[op].effects.speculate and self.inside.isdisjoint(instruction.operands):
            self.ahead.location = instruction.location
            return self.ahead.append(op, operands, [instruction.result.type], instruction.attributes)
        self.inside.update(instruction.results, *(region.arguments for region in instruction.regions))
        self.fixed.update(
            new for old, new in zip(instruction.operands, operands, strict=True) if old not in self.inside
        )
        if op == "if":
            return self.branch(instruction, operands[0])
        if op == "for":
            return guard_loop(self, instruction, operands)
        if op == "check_index" and self.drop_check(instruction):
            return ()
        if op == "check" and self.path is not None and instruction.operands[0] not in self.inside:
            self.require(operands[0])
            return ()
        if op in ("add", "sub", "mul") and instruction.result.type is I64:
            operands = self.expect_small(instruction, operands)
        rule = _RULES.get(op)
        simpler = rule(self, instruction, operands) if rule else None
        return self.copy(instruction, operands) if simpler is None else [simpler]

    def expect_small(self, instruction: Instruction, operands: list[Value]) -> list[Value]:
        """Expects an `int` that meets narrow data to be small too, so that they can be combined in 32 bits."""
        for place, (number, data) in enumerate((instruction.operands, instruction.operands[::-1])):
            size = max(map(abs, self.ranges.of(data)))
            if number not in self.inside and size <= 2**16 and self.interval(data) is None:
                limit = 2**30 // (max(size, 1) if instruction.op == "mul" else 1)
                is_wide = not isinstance(operands[place], Constant) and max(map(abs, self.ranges.of(number))) > 2**31
                if is_wide and (point := self.interval(number)):
                    operands[place] = self.expect_within(point, -limit, limit)
        return operands

    def compare(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        if not operands[0].scalar.is_integer or self.is_local(*instruction.operands):
            return None
        if not (pair := self.intervals_of(instruction.operands)):
            return None
        a, b = pair
        if a.slopes and b.slopes and (gap := self.distance(a, b, operands)) and gap.is_point:
            a, b = constant_interval(0), gap
        variables = a.slopes.keys() | b.slopes.keys()
        if variables and not self.is_edge_test(instruction, a, b):
            return None
        ahead, op = self.ahead, instruction.op
        if op in ("eq", "ne"):
            if not variables:
                return None
            self.require(ahead("or", ahead("lt", a.high, b.low), ahead("lt", b.high, a.low)), a, b)
            return self.settle(instruction, FALSE if op == "eq" else TRUE)
        always = ahead(op, a.high, b.low)
        spread = op == "lt" and b.is_point and (a.slopes.get(self.x) or 0) > 1
        if spread and self.upper_tests[self.kin(instruction)] > 1:
            self.require(always, a, b)  # `4 * x + j < n` for each j: a branch for each would keep their accesses apart
            return self.settle(instruction, TRUE)
        self.require(ahead("or", always, ahead("not", ahead(op, a.low, b.high))), a, b)
        return self.settle(instruction, always)

    def kin(self, comparison: Instruction) -> Hashable:
        """The same for comparisons whose left sides differ by a constant."""
        return frozenset(self.linear.of(comparison.operands[0]).terms.items()), comparison.operands[1]

    def is_edge_test(self, comparison: Instruction, a: Interval, b: Interval) -> bool:
        """Whether most boxes lie on one side of it. A counter meets a position somewhere in nearly every box."""
        variables = a.slopes.keys() | b.slopes.keys()
        if any(map(self.is_position, variables)):
            return a.is_point or b.is_point or variables <= {self.x, self.y}
        # A lone unit's place in the data is whatever it adds to the counter, as in `start + j < n`.
        moving = comparison.operands[a.is_point]
        offset = (a.is_point or b.is_point) and len(self.linear.of(moving).terms) > len(variables)
        return self.alone and offset and comparison.op in ("lt", "le")

    def clamp(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        if not operands[0].scalar.is_integer or self.is_local(instruction.result):
            return None
        pair = self.intervals_of(instruction.operands)
        for place in (0, 1) if pair else ():
            moving, limit = pair[place], pair[1 - place]
            if limit.is_point and self.x in moving.slopes:
                ends = (moving.high, limit.low) if instruction.op == "min" else (limit.low, moving.low)
                self.require(self.ahead("le", *ends), moving, limit)
                return self.pass_on(instruction, place, operands)
        return None

    def reflect(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        """`abs(x - 2)`, as at a mirrored edge: expect the position to be past it."""
        interval = self.interval(instruction.operands[0]) if operands[0].scalar.is_integer else None
        if interval is None or interval.slopes.get(self.x) != 1:
            return None
        if self.is_local(instruction.result) or self.ranges.of(instruction.operands[0])[0] < -TILE:
            return None  # a distance from some point, not from the edge
        self.require(self.ahead("le", 0, interval.low), interval)
        return self.pass_on(instruction, 0, operands)

    def select(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        """A clamp or a reflection written with a condition: expect the side that follows x."""
        if isinstance(operands[0], Constant):
            return self.pass_on(instruction, 1 if operands[0].bits else 2, operands)
        if instruction.operands[0] in self.inside or not (pair := self.intervals_of(instruction.operands[1:])):
            return None
        a, b = pair
        slopes = [side.slopes.get(self.x, 0) for side in pair]
        if slopes[0] == slopes[1]:
            low, high = (self.ahead("select", operands[0], *ends) for ends in ((a.low, b.low), (a.high, b.high)))
            moving = a.slopes if a.slopes == b.slopes else dict.fromkeys(a.slopes | b.slopes)
            either = Interval(low, high, min(a.least, b.least), max(a.most, b.most), moving, a.needs + b.needs)
            self.intervals[instruction.result] = either
        elif 1 in slopes and (test := instruction.operands[0].definition) and not self.inside.isdisjoint(test.operands):
            side = slopes.index(1)
            self.require(self.ahead("not", operands[0]) if side else operands[0])
            return self.pass_on(instruction, 1 + side, operands)
        return None

    def divide(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        """Expects a positive divisor, which saves rounding down, and a small one if the dividend is."""
        type, (a, divisor) = instruction.result.scalar, map(self.interval, instruction.operands)
        if type not in (I32, I64) or divisor is None or not divisor.is_point:
            return None
        along_x = a and a.slopes.get(self.x) in (1, -1) and self.y not in a.slopes
        if a and along_x and divisor.most >= 2 * LONG_PERIOD and not self.is_local(instruction.operands[0]):
            if all(abs(slope or 0) < LONG_PERIOD for slope in a.slopes.values()):  # long steps soon leave a row
                return self.within_row(instruction, operands, a, divisor)
        if isinstance(operands[1], Constant):
            return None
        is_small = within(self.ranges.of(instruction.operands[0]), WHOLE[I32])
        operands[1] = self.ahead.cast(self.expect_within(divisor, 1, (I32 if is_small else type).highest), type)
        return None

    def within_row(self, instruction: Instruction, operands: list[Value], a: Interval, divisor: Interval) -> Value:
        """`x // width` and `x % width`: expect the box to lie within one row."""
        ahead = self.ahead
        a, divisor = self.arithmetic.within(a, -(2**61), 2**61), self.arithmetic.within(divisor, 1, 2**61)
        quotient = ahead("floor_div", a.low, divisor.low)
        row = ahead("mul", quotient, divisor.low)
        low, high = ahead("sub", a.low, row), ahead("sub", a.high, row)
        self.require(ahead("lt", high, divisor.low), a, divisor)
        if instruction.op == "floor_div":
            return self.settle(instruction, ahead.cast(quotient, operands[0].scalar))
        self.intervals[instruction.result] = Interval(low, high, 0, divisor.most - 1, a.slopes)
        return self.build("sub", operands[0], ahead.cast(row, operands[0].scalar))

    def cast(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        source, target = operands[0].scalar, instruction.result.scalar
        if source.is_float:
            interval = self.interval(instruction.result)
            if interval is None:
                return None
            self.require(TRUE, interval)
            return self.build.cast(self.build("cast", operands[0], type=I32, no_wrap=True), target)
        widens = source.bits == 32 and target.is_integer and target.bits == 64
        if not (widens or (source is I64 and target.is_float)):
            return None
        interval = self.interval(instruction.operands[0])
        if interval is None or self.x not in interval.slopes:
            return None
        if widens:
            self.require(TRUE, interval)
            fixed_step = interval.slopes[self.x] is not None and self.counted.isdisjoint(interval.slopes)
            return self.build.cast(self.widened(instruction.operands[0], 0 if fixed_step else _DEPTH), target)
        self.require(TRUE, self.arithmetic.fitting(interval, I32))  # few chips convert vectors of i64
        return self.build.cast(self.build.cast(operands[0], I32), target)

    def widened(self, old: Value, depth: int) -> Value:
        """A 32-bit value that has an interval, as an i64. Sums are computed again, so that strides and runs show."""
        definition, interval, (new,) = old.definition, self.interval(old), self.lookup([old])
        assert interval is not None
        if old not in self.inside:
            self.fixed.add(interval.low)
            return interval.low
        if depth and definition and definition.op == "cast" and definition.operands[0].type is I64:
            return self.lookup(definition.operands)[0]
        if depth and definition and definition.op in ("add", "sub", "mul") and old.type is I32:
            return self.build(definition.op, *(self.widened(each, depth - 1) for each in definition.operands))
        # Shapes find each lane from the first, and by a distance modulo 2**32. So even an idle lane must not wrap.
        if not self.overrun.isdisjoint(interval.slopes.keys() - {old}):
            return self.build.cast(new, I64)
        self.guards[self.ahead("lt", self.ahead("sub", interval.high, interval.low), 2**31)] = None
        return self.build("cast", new, type=I64, no_wrap=True)

    def branch(self, instruction: Instruction, condition: Value) -> list[Value]:
        outer, regions = self.path, []
        known = outer is not None and instruction.operands[0] not in self.inside
        for region, taken in zip(instruction.regions, (True, False), strict=True):
            self.path = None
            if known and outer is not None:
                self.path = self.ahead("and", outer, condition if taken else self.ahead("not", condition))
            regions.append(self.region(region))
        self.path = outer
        return self.build.append("if", [condition], [result.type for result in instruction.results], None, regions)


_RULES = {
    **dict.fromkeys(("eq", "ne", "lt", "le"), _Speculator.compare),
    **dict.fromkeys(("min", "max"), _Speculator.clamp),
    **dict.fromkeys(("floor_div", "floor_mod"), _Speculator.divide),
    "abs": _Speculator.reflect,
    "select": _Speculator.select,
    "cast": _Speculator.cast,
}
