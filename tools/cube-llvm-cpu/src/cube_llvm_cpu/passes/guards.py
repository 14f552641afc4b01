"""The guard of a region's fast version: what is known of each value over a box of units, and what has to hold."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from cube_ir.ir import TRUE, Instruction, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import F32, F64, I64
from cube_llvm_cpu.passes.float_intervals import Ends, float_ends, from_integer, to_integer
from cube_llvm_cpu.passes.intervals import Arithmetic, Interval
from cube_llvm_cpu.passes.linear import Linear
from cube_lower.folding import FoldingBuilder
from cube_lower.ranges import Ranges
from cube_lower.uniformity import dependents

#: A smaller constant divisor or step would cut most gangs in two.
LONG_PERIOD = 32
TILE = 128
_FLOAT_DEPTH = 6


class _Family(NamedTuple):
    """Ends of indices that differ only by a constant, and face the same limit."""

    path: Value | None
    extent: Value | None  # None for the low ends
    terms: frozenset[tuple[Value, int]]
    nearest: int  # multiple of 2**32 to the constant: ends farther apart might wrap


class Guarded(Rewriter):
    """Its own builder makes the fast version, and `ahead` the preamble, which computes the guard."""

    def __init__(self, region: Region, ranges: Ranges, address_width: int, one_row: bool) -> None:
        super().__init__(FoldingBuilder())
        self.ranges = ranges
        # Not along arrays past 32 bits, nor where that alone would give the region a second version.
        self.limits_loops = address_width == 32 and any(each.op == "check_index" for each in region.walk())
        self.ahead = FoldingBuilder()  # of the preamble
        self.arithmetic = Arithmetic(self.ahead, ranges)
        self.x, self.y, z = region.arguments
        box = self.ahead.current.arguments = [Value(I64) for _ in range(5)]
        self.intervals: dict[Value, Interval | None] = {}
        for position, low, high in ((self.x, *box[:2]), (self.y, *box[2:4])):
            least, most = ranges.of(position)
            self.intervals[position] = Interval(low, high, least, most, {position: 1} if least < most else {})
        self.values[z] = box[4]
        self.inside = {self.x, self.y}  # the old values that the preamble cannot compute
        self.fixed: set[Value] = set()  # new values that it does have, of those that the fast version has used
        if one_row:
            self.values[self.y] = box[2]
            self.inside.remove(self.y)
            del self.intervals[self.y]
        self.counted = dependents(region, (each.regions[0].arguments[0] for each in region.walk() if each.op == "for"))
        self.overrun: set[Value] = set()  # the counters that leave their intervals in a gang's idle lanes
        self.guards: dict[Value, None] = {}
        self.linear = Linear()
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

    def expect_within(self, point: Interval, least: int, most: int) -> Value:
        """Its value, on condition that it lies in [least, most]. A clamp tells later passes so."""
        clamped = self.ahead("max", point.low, least) if point.least < least else point.low
        clamped = self.ahead("min", clamped, most) if point.most > most else clamped
        self.require(self.ahead("eq", clamped, point.low), point)
        return clamped

    def distance(self, first: Interval, last: Interval, news: Sequence[Value]) -> Interval | None:
        """Between the two `news`. It is a point if all that moves cancels, as from `i * n` to `i * n + n`."""
        found, linear = self.arithmetic.subtract(last, first), Linear(self.fixed)
        if (found and found.is_point) or news[0].type is not I64:
            return found
        terms, offset = linear.of(news[1]).plus(linear.of(news[0]), -1)
        if not self.fixed.issuperset(terms):
            return found
        first, last = (self.arithmetic.within(each, -(2**61), 2**61) for each in (first, last))
        products = [self.ahead("mul", term, constant(I64, factor)) for term, factor in terms.items()]
        gap = reduce(partial(self.ahead, "add"), [constant(I64, offset), *products])
        return Interval(gap, gap, last.least - first.most, last.most - first.least, {}, first.needs + last.needs)

    def is_position(self, variable: Value) -> bool:
        """Of an interval's variables, these are x, y and a place within a plane or a tile, such as `x % 32`."""
        return variable in (self.x, self.y) or (variable not in self.counted and self.ranges.of(variable)[1] < TILE)

    def settle(self, instruction: Instruction, value: Value) -> Value:
        """Records that the preamble computes this result."""
        self.inside.discard(instruction.result)
        return value

    def pass_on(self, instruction: Instruction, place: int, operands: list[Value]) -> Value:
        """Records that the result is just one of the operands."""
        self.intervals[instruction.result] = self.interval(instruction.operands[place])
        return operands[place]

    def drop_check(self, check: Instruction) -> bool:
        if not (operands := self.intervals_of(check.operands)):
            return False
        index, extent = operands
        # A branch that differs by unit is often what keeps an index in bounds, but seldom for a whole walk along a row.
        walks = self.x in index.slopes and not self.counted.isdisjoint(index.slopes)
        if not extent.is_point or (self.path is None and not walks):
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
        return reduce(partial(self.ahead, "and"), [TRUE, *self.guards])
