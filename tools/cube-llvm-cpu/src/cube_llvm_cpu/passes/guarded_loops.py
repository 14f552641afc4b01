"""Counted loops in a region's fast version: bounds on what they count, and the same trips for a gang's lanes.

    for j in range(unit, n, 256):    ==>    the trips that every unit makes, with no mask
        body(j)                             the rest, under a mask

The guard also expects ends that fit 32 bits. Counts then fit 32-bit lanes, and the loop need not look for Ctrl-C.
"""

from collections.abc import Sequence

from cube_ir.ir import TRUE, Instruction, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64
from cube_llvm_cpu.passes.guards import LONG_PERIOD, TILE, Guarded
from cube_llvm_cpu.passes.intervals import Interval
from cube_llvm_cpu.passes.positions import uses_planes
from cube_llvm_cpu.passes.widths import WIDEST_GANG
from cube_lower.structure import carried, exits

_ZERO, _ONE = constant(I64, 0), constant(I64, 1)


def guard_loop(fast: Guarded, loop: Instruction, operands: list[Value]) -> list[Value]:
    bounds = fast.intervals_of(loop.operands[:3])
    if not bounds or operands[0].type not in (I32, I64) or not bounds[2].is_point:
        return fast.copy(loop, operands)
    if bounds[2].least < 0 < bounds[2].most and fast.x not in bounds[0].slopes:
        return fast.copy(loop, operands)
    return _Loop(fast, loop, operands, bounds).rewrite()


class _Loop:
    def __init__(self, fast: Guarded, loop: Instruction, operands: list[Value], bounds: list[Interval]) -> None:
        self.fast, self.build, self.arithmetic = fast, fast.build, fast.arithmetic
        self.loop, self.body, self.counter = loop, loop.regions[0], loop.regions[0].arguments[0]
        self.start, self.stop, self.step, *self.slots = operands
        limit = 2**60 if self.counter.type is I64 else 2**31 // 3  # leaves room for idle lanes to count on
        self.starts, self.stops, self.steps = (self.arithmetic.within(each, -limit, limit) for each in bounds)
        self.falls = self.steps.most < 0
        self.pace = (
            self.arithmetic.scale(self.steps, -1) if self.falls else self.arithmetic.within(self.steps, 1, limit)
        )

    def rewrite(self) -> list[Value]:
        fast, starts, stops = self.fast, self.starts, self.stops
        if self.falls:
            length = fast.distance(stops, starts, [self.stop, self.start])
        else:
            length = fast.distance(starts, stops, [self.start, self.stop])
        # Units of one gang take nearly as many steps only if the length follows the position and the steps are long.
        if length and (
            length.is_point or (all(map(fast.is_position, length.slopes)) and self.pace.most >= LONG_PERIOD)
        ):
            return self.in_step(length)
        if self.steps.least == self.steps.most == 1:
            self.bound_by_ends(dict.fromkeys([self.counter, *starts.slopes, *stops.slopes]))
            # A plane op must meet the units that have made as many trips.
            if self.counter.type is I64 and not exits(self.loop) and not uses_planes(self.body):
                if starts.slopes.get(fast.x) == 1 and stops.is_point:
                    return self.lanes_join()
                if stops.slopes.get(fast.x) == 1 and starts.is_point and stops.most > TILE:
                    return self.lanes_leave()
        return self.copy(self.start, self.stop, self.slots)

    def in_step(self, length: Interval) -> list[Value]:
        """The trips that all units make, then the rest. If the loop has exits, no rest is expected."""
        fast, build, ahead, starts, stops = self.fast, self.build, self.fast.ahead, self.starts, self.stops
        fewest, most = (self.arithmetic.trips(_ZERO, end, self.pace.low) for end in (length.low, length.high))
        ragged = not length.is_point and not exits(self.loop)
        if ragged:
            fewest, most = ahead("max", fewest, 0), ahead("max", most, 0)
        trips = Interval(fewest, fewest, min(length.least, 0), max(length.most, 0), {}, length.needs + self.pace.needs)
        # If the units' starts fill a step, they visit every element, and the rest is one trip that needs no checks.
        dense = ragged and stops.is_point and starts.most - starts.least + 1 == self.steps.least == self.steps.most
        if dense:
            self.bound_by_ends({**starts.slopes, self.counter: self.steps.least})
        else:
            fast.intervals[self.counter] = self.arithmetic.counter(self.counter, starts, self.steps, trips)
            self.bound_slots(trips)
        if starts.is_point and stops.is_point:
            start = self.limited(self.start, starts, above=self.falls)
            return self.copy(start, self.limited(self.stop, stops, above=not self.falls), self.slots)

        def counter(trip: Value) -> Value:
            return build("add", self.start, build("mul", build.cast(trip, self.step.scalar), self.step))

        def rest() -> list[Value]:
            following, general = counter(common), Rewriter(build)
            if dense:
                return self.trip_if(build("lt", following, self.stop), following, results)
            general.values = fast.values
            return general.copy(self.loop, [following, self.stop, self.step, *results])

        fast.require(TRUE if ragged else ahead("eq", fewest, most), trips)
        common = self.limited(fewest, trips)
        results = build.for_(
            _ZERO, common, _ONE, self.slots, lambda trip, *slots: fast.inline(self.body, [counter(trip), *slots])
        )
        return build.if_(ahead("ne", fewest, most), rest, lambda: results) if ragged else results

    def lanes_join(self) -> list[Value]:
        """For `range(i + 1, n)`. Each lane waits for the counter to reach it, and so all are at the same element."""
        build = self.build

        def trip(counter: Value, *slots: Value) -> list[Value]:
            return self.trip_if(build("le", self.start, counter), counter, slots)

        self.fast.require(TRUE, self.starts)
        first = build("sub", self.start, self.lane())
        return build.for_(first, self.limited(self.stop, self.stops), self.step, self.slots, trip)

    def lanes_leave(self) -> list[Value]:
        """For `range(i)`."""
        self.fast.require(TRUE, self.stops)
        common = self.build("max", self.start, self.build("sub", self.stop, self.lane()))
        return self.copy(common, self.stop, self.copy(self.start, common, self.slots))

    def trip_if(self, condition: Value, counter: Value, slots: Sequence[Value]) -> list[Value]:
        return self.build.if_(condition, lambda: self.fast.inline(self.body, [counter, *slots]), lambda: slots)

    def copy(self, start: Value, stop: Value, slots: Sequence[Value]) -> list[Value]:
        return self.fast.copy(self.loop, [start, stop, self.step, *slots])

    def lane(self) -> Value:
        return self.build("and", self.build("lane"), WIDEST_GANG - 1)  # the mask tells its range

    def limited(self, value: Value, point: Interval, above: bool = True) -> Value:
        """Expects it not to pass 32 bits on one side."""
        if value.type is I32 or not self.fast.limits_loops:
            return value
        return self.fast.expect_within(point, *((point.least, I32.highest) if above else (I32.lowest, point.most)))

    def bound_by_ends(self, slopes: dict[Value, int | None]) -> None:
        starts, stops = self.starts, self.stops
        last, needs = self.fast.ahead("sub", stops.high, 1), starts.needs + stops.needs
        self.fast.overrun.add(self.counter)
        self.fast.intervals[self.counter] = Interval(starts.low, last, starts.least, stops.most - 1, slopes, needs)

    def bound_slots(self, trips: Interval) -> None:
        """A slot that gains the same in every trip, as in `at += width`, is one more counter."""
        fast, body = self.fast, self.body
        defined = {*body.arguments, *(result for each in body.body for result in each.results)}
        for slot, first, following in zip(carried(self.loop), self.loop.operands[3:], body.results, strict=True):
            advance = following.definition
            if advance and advance.op == "add" and slot in advance.operands and slot.type in (I32, I64):
                gain = advance.operands[advance.operands[0] is slot]
                if gain not in defined and (ends := fast.intervals_of([first, gain])) and ends[1].is_point:
                    interval = self.arithmetic.counter(self.counter, ends[0], ends[1], trips)
                    fast.intervals[slot] = interval and self.arithmetic.fitting(interval, slot.scalar)
