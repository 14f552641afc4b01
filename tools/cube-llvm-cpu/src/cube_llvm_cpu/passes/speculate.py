"""Makes a fast version of a region, and a guard that says for which boxes of units it is right.

    if x < n:                          guard: x_high < n or n <= x_low, and x_low >= 1, and in bounds
        check_index x, len(b)    ==>   if x_high < n:
        b[x] = a[max(x - 1, 0)]            b[x] = a[x - 1]

Away from the edges of the data, edge tests come out the same in every unit, clamps and wrap-arounds do
nothing, and no index is out of bounds. The guard asks exactly that, once for the whole box.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from cube_ir.ir import FALSE, TRUE, Constant, Instruction, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import BOOL, F32, F64, I32, I64
from cube_llvm_cpu.passes.float_intervals import Ends, float_ends, from_integer, to_integer
from cube_llvm_cpu.passes.intervals import Arithmetic, Interval
from cube_llvm_cpu.passes.linear import Linear
from cube_lower.folding import FoldingBuilder
from cube_lower.ranges import Ranges
from cube_lower.structure import exits
from cube_lower.uniformity import dependents

#: Values this small are positions within a cube. Tests on them split every cube, not just those at an edge.
_LOCAL = 4096
#: A smaller constant divisor or step would cut most gangs in two.
_LONG_PERIOD = 32
_TILE = 128
_FLOAT_DEPTH = 6


class Speculation(NamedTuple):
    preamble: Region  # takes the lowest and highest x, then y, then z; yields the guard
    body: Region  # takes x and y, and uses values of the preamble


class _Family(NamedTuple):
    """Ends of indices that differ only by a constant, and face the same limit."""

    path: Value | None
    extent: Value | None  # None for the low ends
    terms: frozenset[tuple[Value, int]]
    nearest: int  # multiple of 2**32 to the constant: ends farther apart might wrap


def speculate(region: Region, ranges: Ranges, one_row: bool = False) -> Speculation:
    """With `one_row`, the box must be one unit high."""
    speculator = _Speculator(region, ranges, one_row)
    x, y, _ = region.arguments
    body = speculator.region(Region([x, Value(I64) if one_row else y], region.body))
    preamble = speculator.ahead.current
    preamble.results = [speculator.guard()]
    return Speculation(preamble, body)


class _Speculator(Rewriter):
    def __init__(self, region: Region, ranges: Ranges, one_row: bool) -> None:
        super().__init__()
        self.ranges = ranges
        self.ahead = FoldingBuilder()  # of the preamble
        self.arithmetic = Arithmetic(self.ahead, ranges)
        self.x, self.y, z = region.arguments
        box = self.ahead.current.arguments = [Value(I64) for _ in range(5)]
        self.intervals: dict[Value, Interval | None] = {}
        for position, low, high in ((self.x, *box[:2]), (self.y, *box[2:4])):
            least, most = ranges.of(position)
            self.intervals[position] = Interval(low, high, least, most, {position: 1} if least < most else {})
        self.alone = all(least == most for least, most in map(ranges.of, (self.x, self.y)))
        self.values[z] = box[4]
        self.inside = {self.x, self.y}  # the old values that the preamble cannot compute
        if one_row:
            self.values[self.y] = box[2]
            self.inside.remove(self.y)
            del self.intervals[self.y]
        self.counted = dependents(region, (each.regions[0].arguments[0] for each in region.walk() if each.op == "for"))
        self.guards: dict[Value, None] = {}
        self.linear = Linear()
        tests = (each for each in region.walk() if each.op == "lt" and each.operands[0].scalar.is_integer)
        self.upper_tests = Counter(map(self.kin, tests))
        self.outermost: dict[_Family, tuple[int, Value]] = {}  # how far out it lies, and the end
        self.path: Value | None = TRUE  # when the code being copied runs, if the preamble can tell

    def interval(self, old: Value) -> Interval | None:
        if old not in self.intervals:
            self.intervals[old] = self.find_interval(old)
        return self.intervals[old]

    def find_interval(self, old: Value) -> Interval | None:
        if old not in self.inside:
            return self.arithmetic.point(self.lookup([old])[0], old, everywhere=old is self.y)
        definition = old.definition
        if definition is None or not OPS[definition.op].effects.speculate or not old.scalar.is_integer:
            return None
        if definition.op == "cast" and definition.operands[0].type in (F32, F64):
            ends = self.float_ends(definition.operands[0], _FLOAT_DEPTH)
            return ends and self.arithmetic.fitting(to_integer(self.ahead, ends), old.scalar)
        operands = self.intervals_of(definition.operands)
        return self.arithmetic.result(definition, operands) if operands else None

    def float_ends(self, old: Value, depth: int) -> Ends | None:
        definition = old.definition
        if old not in self.inside:
            return Ends((*self.lookup([old]),))
        if old.scalar.is_integer:
            interval = self.interval(old)
            return interval and from_integer(interval)
        if definition is None or not depth or old.type not in (F32, F64) or not OPS[definition.op].effects.speculate:
            return None
        operands = [ends for each in definition.operands if (ends := self.float_ends(each, depth - 1))]
        return float_ends(self.ahead, definition, operands) if len(operands) == len(definition.operands) else None

    def intervals_of(self, olds: Sequence[Value]) -> list[Interval]:
        """An interval for each value, or none at all."""
        found = [interval for old in olds if (interval := self.interval(old))]
        return found if len(found) == len(olds) else []

    def require(self, condition: Value, *relied_on: Interval) -> None:
        # Not under `path`: what an interval needs does not depend on where it is used.
        self.guards.update(dict.fromkeys(need for interval in relied_on for need in interval.needs))
        if self.path is not None:
            condition = self.ahead("or", self.ahead("not", self.path), condition)
        self.guards[condition] = None

    def is_local(self, *olds: Value) -> bool:
        return all(-_LOCAL <= low and high <= _LOCAL for low, high in map(self.ranges.of, olds))

    def is_position(self, variable: Value) -> bool:
        """Of an interval's variables, these are x, y and a place within a plane or a tile, such as `x % 32`."""
        return variable in (self.x, self.y) or (variable not in self.counted and self.ranges.of(variable)[1] < _TILE)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        op = instruction.op
        if OPS[op].effects.speculate and self.inside.isdisjoint(instruction.operands):
            self.ahead.location = instruction.location
            return self.ahead.append(op, operands, [instruction.result.type], instruction.attributes)
        self.inside.update(instruction.results, *(region.arguments for region in instruction.regions))
        if op == "if":
            return self.branch(instruction, operands[0])
        if op == "for":
            return self.counted_loop(instruction, operands)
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
                if not isinstance(operands[place], Constant) and max(map(abs, self.ranges.of(number))) > 2**31:
                    small = self.ahead("max", self.ahead("min", operands[place], limit), -limit)
                    self.guards[self.ahead("eq", small, operands[place])] = None
                    operands[place] = small
        return operands

    def settle(self, instruction: Instruction, value: Value) -> Value:
        """Records that the preamble computes this result."""
        self.inside.discard(instruction.result)
        return value

    def pass_on(self, instruction: Instruction, place: int, operands: list[Value]) -> Value:
        """Records that the result is just one of the operands."""
        self.intervals[instruction.result] = self.interval(instruction.operands[place])
        return operands[place]

    def drop_check(self, check: Instruction) -> bool:
        if self.path is None or not (operands := self.intervals_of(check.operands)):
            return False
        index, extent = operands
        if not extent.is_point:
            return False
        index = self.arithmetic.within(index, -(2**62), 2**62)
        self.require(TRUE, index, extent)
        if index.least < 0:
            self.require_end(index.low, None)
        self.require_end(index.high, extent.low)
        return True

    def require_end(self, end: Value, extent: Value | None) -> None:
        """That it is below `extent`, or else not negative. Of a stencil's ends, only the outermost is tested."""
        terms, offset = self.linear.of(end)
        key = _Family(self.path, extent, frozenset(terms.items()), offset + 2**31 >> 32)
        outwards = offset if extent else -offset
        if key not in self.outermost or outwards > self.outermost[key][0]:
            self.outermost[key] = outwards, end

    def guard(self) -> Value:
        for (path, extent, *_), (_, end) in self.outermost.items():
            self.path = path
            self.require(self.ahead("lt", end, extent) if extent else self.ahead("le", 0, end))
        return reduce(lambda a, b: self.ahead("and", a, b), [TRUE, *self.guards])

    def compare(self, instruction: Instruction, operands: list[Value]) -> Value | None:
        if not operands[0].scalar.is_integer or self.is_local(*instruction.operands):
            return None
        if not (pair := self.intervals_of(instruction.operands)):
            return None
        a, b = pair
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
        if self.is_local(instruction.result) or self.ranges.of(instruction.operands[0])[0] < -_TILE:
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
        """`x // width` and `x % width`: expect the box to lie within one row."""
        if instruction.result.type not in (I32, I64) or not (pair := self.intervals_of(instruction.operands)):
            return None
        a, divisor = pair
        if not divisor.is_point or a.slopes.get(self.x) not in (1, -1) or self.y in a.slopes:
            return None
        if divisor.most < 2 * _LONG_PERIOD or self.is_local(instruction.operands[0]):
            return None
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
        widens = target.is_integer and source.bits < target.bits
        if not (widens or (source is I64 and target.is_float)) or source is BOOL:
            return None
        interval = self.interval(instruction.operands[0])
        if interval is None or self.x not in interval.slopes:
            return None
        if widens:
            self.require(TRUE, interval)
            if source.bits == 32:  # shapes know the lanes' distances modulo 2**32
                self.guards[self.ahead("lt", self.ahead("sub", interval.high, interval.low), 2**31)] = None
            return self.build("cast", operands[0], type=target, no_wrap=True)
        self.require(TRUE, self.arithmetic.fitting(interval, I32))  # few chips convert vectors of i64
        return self.build.cast(self.build.cast(operands[0], I32), target)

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

    def counted_loop(self, loop: Instruction, operands: list[Value]) -> list[Value]:
        """Bounds the counter, and makes the loop uniform where all units can be expected to take as many steps."""
        (region,) = loop.regions
        counter, bounds = region.arguments[0], self.intervals_of(loop.operands[:3])
        if not bounds or counter.type is not I64 or not bounds[2].is_point:
            return self.copy(loop, operands)
        arithmetic, build = self.arithmetic, self.build
        start, stop, step = (arithmetic.within(bound, -(2**60), 2**60) for bound in bounds)
        if step.most < 0:
            length, pace = arithmetic.subtract(start, stop), arithmetic.scale(step, -1)
        else:
            length, pace = arithmetic.subtract(stop, start), arithmetic.within(step, 1, 2**60)
        if step.least < 0 < step.most and self.x not in start.slopes:
            return self.copy(loop, operands)
        # Units of one gang take nearly as many steps only if the length follows the position and the steps are long.
        if length is None or not (
            length.is_point or (all(map(self.is_position, length.slopes)) and pace.most >= _LONG_PERIOD)
        ):
            if step.least == step.most == 1:
                last = self.ahead("sub", stop.high, 1)
                slopes = dict.fromkeys([counter, *start.slopes, *stop.slopes])
                needs = start.needs + stop.needs
                self.intervals[counter] = Interval(start.low, last, start.least, stop.most - 1, slopes, needs)
            return self.copy(loop, operands)

        zero = constant(I64, 0)
        fewest, count = (arithmetic.trips(zero, end, pace.low) for end in (length.low, length.high))
        ragged = not length.is_point and not exits(loop)  # the trips that all units make, then the rest under a mask
        if ragged:
            fewest, count = (self.ahead("max", each, 0) for each in (fewest, count))
        common = fewest if ragged else count
        trips = Interval(common, common, min(length.least, 0), max(length.most, 0), {}, length.needs + pace.needs)
        self.intervals[counter] = arithmetic.counter(counter, start, step, trips)
        if start.is_point and stop.is_point:
            return self.copy(loop, operands)
        alike = self.ahead("eq", fewest, count)
        self.require(TRUE if ragged else alike, trips)

        def body(number: Value, *carried: Value) -> list[Value]:
            return self.inline(region, [build("add", operands[0], build("mul", number, operands[2])), *carried])

        def rest() -> list[Value]:
            general = Rewriter(build)
            general.values = self.values
            return general.copy(
                loop, [build("add", operands[0], build("mul", common, operands[2])), *operands[1:3], *results]
            )

        results = build.for_(zero, common, constant(I64, 1), operands[3:], body)
        return build.if_(self.ahead("not", alike), rest, lambda: results) if ragged else results


_RULES = {
    **dict.fromkeys(("eq", "ne", "lt", "le"), _Speculator.compare),
    **dict.fromkeys(("min", "max"), _Speculator.clamp),
    **dict.fromkeys(("floor_div", "floor_mod"), _Speculator.divide),
    "abs": _Speculator.reflect,
    "select": _Speculator.select,
    "cast": _Speculator.cast,
}
