"""Bounds, computed at run time, on what a region's integers can be over a box of units.

The code that computes them runs before the region. An interval is offered only when its ends are
really reached, or nearly: a loose one would send units down the slow path for nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Value, constant
from cube_ir.types import I64, U64, Scalar
from cube_lower.ranges import Ranges

_SUMMAND, _FACTOR = 2**61, 2**31
_HASH_FACTOR = 2**20  # a 32-bit product with one this large is meant to wrap


class Interval(NamedTuple):
    low: Value  # both i64, and the same value for a point
    high: Value
    least: int  # what is known of the ends at compile time, given `needs`
    most: int
    slopes: dict[Value, int | None]  # by position or loop counter; None where it is not a known constant
    needs: tuple[Value, ...] = ()  # conditions without which the arithmetic might wrap

    @property
    def is_point(self) -> bool:
        return not self.slopes


class Arithmetic:
    """Interval arithmetic whose ends are IR values."""

    def __init__(self, build: Builder, ranges: Ranges) -> None:
        self.build, self.ranges = build, ranges

    def point(self, value: Value, original: Value, everywhere: bool) -> Interval | None:
        if not value.scalar.is_integer or value.type is U64:
            return None
        wide = self.build.cast(value, I64)
        least, most = (value.value,) * 2 if isinstance(value, Constant) else (value.scalar.lowest, value.scalar.highest)
        # A range that was proved under a branch does not hold out here, ahead of it.
        if value is original or everywhere:
            least, most = self.ranges.of(original)
        return Interval(wide, wide, least, most, {})

    def within(self, interval: Interval, least: int, most: int) -> Interval:
        """The interval, on condition that it lies in [least, most]."""
        needs = interval.needs
        if interval.least < least:
            needs += (self.build("le", least, interval.low),)
        if interval.most > most:
            needs += (self.build("le", interval.high, most),)
        return interval._replace(least=max(interval.least, least), most=min(interval.most, most), needs=needs)

    def fitting(self, interval: Interval, type: Scalar) -> Interval:
        return self.within(interval, type.lowest, min(type.highest, I64.highest))

    def result(self, instruction: Instruction, operands: Sequence[Interval]) -> Interval | None:
        op, a, b = instruction.op, operands[0], operands[-1]
        known, type = b.is_point and b.least == b.most, instruction.result.scalar
        interval: Interval | None = None
        if op == "cast":
            interval = a
        elif op == "add" and known and not type.is_signed and b.least > type.highest // 2:  # `i - 1`, folded
            interval = self.add(a, constant_interval(b.least - 2**type.bits, b.needs))
        elif op == "add":
            interval = self.add(a, b)
        elif op == "sub":
            interval = self.subtract(a, b)
        elif op == "neg":
            interval = self.scale(a, -1)
        elif op == "mul" and not (known and type.bits == 32 and abs(b.least) >= _HASH_FACTOR):
            interval = self.multiply(a, b)
        elif op in ("min", "max"):
            pick = min if op == "min" else max
            low, high = self.build(op, a.low, b.low), self.build(op, a.high, b.high)
            interval = Interval(low, high, pick(a.least, b.least), pick(a.most, b.most), _bent(a, b), a.needs + b.needs)
        elif op == "shl" and known and 0 <= b.least < 31:
            interval = self.scale(a, 1 << b.least)
        elif known and ((op == "shr" and 0 <= b.least < 63) or (op == "floor_div" and b.least > 0)):
            divisor = b.least if op == "floor_div" else 1 << b.least
            low, high = (self.build("floor_div", end, divisor) for end in (a.low, a.high))
            interval = Interval(low, high, a.least // divisor, a.most // divisor, _bent(a), a.needs)
        elif known and op in ("and", "floor_mod") and 0 < b.least <= 1024:
            most = b.least - (op == "floor_mod")
            # Its own variable: `x & 31` is no more tied to `x >> 5` than a loop counter would be.
            interval = Interval(constant(I64, 0), constant(I64, most), 0, most, {instruction.result: 1})
        return interval and self.fitting(interval, type)

    def add(self, a: Interval, b: Interval) -> Interval | None:
        slopes = {**a.slopes, **b.slopes}
        for variable in a.slopes.keys() & b.slopes.keys():
            first, second = a.slopes[variable], b.slopes[variable]
            if (first or 1) * (second or 1) < 0:
                return None  # the ends of one meet the opposite ends of the other
            slopes[variable] = first + second if first and second else None
        a, b = (self.within(each, -_SUMMAND, _SUMMAND) for each in (a, b))
        low, high = self.build("add", a.low, b.low), self.build("add", a.high, b.high)
        return Interval(low, high, a.least + b.least, a.most + b.most, slopes, a.needs + b.needs)

    def subtract(self, a: Interval, b: Interval) -> Interval | None:
        if a.slopes == b.slopes and None not in a.slopes.values():  # they move together
            a, b = (self.within(each, -_SUMMAND, _SUMMAND) for each in (a, b))
            gap = self.build("sub", a.low, b.low)
            return Interval(gap, gap, a.least - b.most, a.most - b.least, {}, a.needs + b.needs)
        if any(b.slopes[variable] is None for variable in a.slopes.keys() & b.slopes.keys()):
            return None
        return self.add(a, self.scale(b, -1))

    def scale(self, a: Interval, factor: int) -> Interval:
        limit = 2 * _SUMMAND // max(abs(factor), 1)
        a = self.within(a, -limit, limit)
        order = 1 if factor >= 0 else -1
        low, high = [self.build("mul", end, factor) for end in (a.low, a.high)][::order]
        least, most = [a.least * factor, a.most * factor][::order]
        slopes = {variable: slope and slope * factor for variable, slope in a.slopes.items() if factor}
        return Interval(low, high, least, most, slopes, a.needs)

    def multiply(self, a: Interval, b: Interval) -> Interval:
        for factor, other in ((b, a), (a, b)):
            if isinstance(factor.low, Constant) and factor.is_point:
                return self.scale(other._replace(needs=a.needs + b.needs), factor.low.value)
        # Asking for no negative factor keeps this to two products; indices seldom have one.
        a, b = (self.within(each, 0, _FACTOR) for each in (a, b))
        low, high = self.build("mul", a.low, b.low), self.build("mul", a.high, b.high)
        return Interval(low, high, a.least * b.least, a.most * b.most, _bent(a, b), a.needs + b.needs)

    def trips(self, start: Value, stop: Value, step: Value) -> Value:
        """How often a loop with a positive step runs; negative counts mean never."""
        build = self.build
        return build("add", build("floor_div", build("sub", build("sub", stop, start), 1), step), 1)

    def counter(self, variable: Value, start: Interval, step: Interval, trips: Interval) -> Interval | None:
        """A counter that takes the same number of steps in every unit."""
        last = self.build("sub", self.build("max", trips.high, 1), 1)
        steps = Interval(constant(I64, 0), last, 0, max(trips.most - 1, 0), {variable: 1}, trips.needs)
        return self.add(start, self.multiply(steps, step))


def constant_interval(number: int, needs: tuple[Value, ...] = ()) -> Interval:
    return Interval(constant(I64, number), constant(I64, number), number, number, {}, needs)


def _bent(*intervals: Interval) -> dict[Value, int | None]:
    return {variable: None for interval in intervals for variable in interval.slopes}
