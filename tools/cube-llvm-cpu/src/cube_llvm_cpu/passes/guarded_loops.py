"""Counted loops in a region's fast version: bounds on what they count, and the same trips for all units.

    for j in range(lane, n, 32):    ==>    for trip in range(the fewest trips): body(lane + 32 * trip)
        body(j)                            if some units make more: the rest, under a mask

The guard also expects fewer than 2**31 trips. Counts then fit 32-bit lanes, and the loop need not look for Ctrl-C.
"""

from cube_ir.ir import TRUE, Instruction, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64
from cube_llvm_cpu.passes.guards import LONG_PERIOD, TILE, Guarded
from cube_llvm_cpu.passes.intervals import Interval
from cube_llvm_cpu.passes.widths import WIDEST_GANG
from cube_lower.structure import carried, exits

_ZERO, _ONE = constant(I64, 0), constant(I64, 1)


def guard_loop(fast: Guarded, loop: Instruction, operands: list[Value], *, small: bool) -> list[Value]:
    """With `small`, no array is so long that a loop along it would pass 32 bits."""
    (region,), arithmetic, ahead = loop.regions, fast.arithmetic, fast.ahead
    counter, bounds = region.arguments[0], fast.intervals_of(loop.operands[:3])
    if not bounds or counter.type not in (I32, I64) or not bounds[2].is_point:
        return fast.copy(loop, operands)
    limit = 2**60 if counter.type is I64 else 2**30 - 1  # leaves room to step past the end
    start, stop, step = (arithmetic.within(bound, -limit, limit) for bound in bounds)
    if step.least < 0 < step.most and fast.x not in start.slopes:
        return fast.copy(loop, operands)
    falls = step.most < 0
    pace = arithmetic.scale(step, -1) if falls else arithmetic.within(step, 1, limit)
    length = fast.distance(stop, start, operands[1::-1]) if falls else fast.distance(start, stop, operands[:2])
    # Units of one gang take nearly as many steps only if the length follows the position and the steps are long.
    if length is None or not (
        length.is_point or (all(map(fast.is_position, length.slopes)) and pace.most >= LONG_PERIOD)
    ):
        if step.least == step.most == 1:
            return _uneven(fast, loop, operands, start, stop, small)
        return fast.copy(loop, operands)

    fewest, count = (arithmetic.trips(_ZERO, end, pace.low) for end in (length.low, length.high))
    ragged = not length.is_point and not exits(loop)
    if ragged:
        fewest, count = (ahead("max", each, 0) for each in (fewest, count))
    common = fewest if ragged else count
    trips = Interval(common, common, min(length.least, 0), max(length.most, 0), {}, length.needs + pace.needs)
    fast.intervals[counter] = arithmetic.counter(counter, start, step, trips)
    _bound_slots(fast, loop, trips)
    if start.is_point and stop.is_point:
        if small and counter.type is I64:
            operands[:2] = (fast.expect_within(end, I32.lowest, I32.highest) for end in bounds[:2])
        return fast.copy(loop, operands)
    fast.require(TRUE if ragged else ahead("eq", fewest, count), trips)
    common = fast.expect_within(trips, trips.least, I32.highest)
    return _in_step(fast, loop, operands, common, ahead("ne", fewest, count) if ragged else None)


def _bound_slots(fast: Guarded, loop: Instruction, trips: Interval) -> None:
    """A slot that gains the same in every trip, as in `at += width`, is one more counter."""
    (region,) = loop.regions
    defined = {*region.arguments, *(result for each in region.body for result in each.results)}
    for slot, first, following in zip(carried(loop), loop.operands[3:], region.results, strict=True):
        advance = following.definition
        if advance and advance.op == "add" and slot in advance.operands and slot.type in (I32, I64):
            gain = advance.operands[advance.operands[0] is slot]
            if gain not in defined and (ends := fast.intervals_of([first, gain])) and ends[1].is_point:
                interval = fast.arithmetic.counter(region.arguments[0], ends[0], ends[1], trips)
                fast.intervals[slot] = interval and fast.arithmetic.fitting(interval, slot.scalar)


def _uneven(
    fast: Guarded, loop: Instruction, operands: list[Value], first: Interval, end: Interval, small: bool
) -> list[Value]:
    """A loop whose length differs by unit. If it walks a triangle, a gang's lanes are kept at the same element."""
    build, (start, stop, step, *starts), (region,) = fast.build, operands, loop.regions
    counter, last = region.arguments[0], fast.ahead("sub", end.high, 1)
    slopes = dict.fromkeys([counter, *first.slopes, *end.slopes])
    fast.intervals[counter] = Interval(first.low, last, first.least, end.most - 1, slopes, first.needs + end.needs)
    joins = first.slopes.get(fast.x) == 1 and end.is_point
    leaves = end.slopes.get(fast.x) == 1 and first.is_point and end.most > TILE
    if not (joins or leaves) or counter.type is not I64 or exits(loop):
        return fast.copy(loop, operands)
    fast.require(TRUE, first, end)
    lane = build("and", build("lane"), WIDEST_GANG - 1)  # the mask tells its range
    if leaves:
        common = build("max", start, build("sub", stop, lane))
        return fast.copy(loop, [common, stop, step, *fast.copy(loop, [start, common, step, *starts])])

    def trip(at: Value, *slots: Value) -> list[Value]:
        return build.if_(build("le", start, at), lambda: fast.inline(region, [at, *slots]), lambda: slots)

    stop = fast.expect_within(end, I32.lowest, I32.highest) if small else stop
    return build.for_(build("sub", start, lane), stop, step, starts, trip)


def _in_step(fast: Guarded, loop: Instruction, operands: list[Value], common: Value, more: Value | None) -> list[Value]:
    """The `common` trips as a uniform loop, and then, if `more`, the others."""
    build, (start, stop, step, *starts) = fast.build, operands

    def counter(trip: Value) -> Value:
        return build("add", start, build("mul", build.cast(trip, start.scalar), step))

    def rest() -> list[Value]:
        general = Rewriter(build)
        general.values = fast.values
        return general.copy(loop, [counter(common), stop, step, *results])

    results = build.for_(
        _ZERO, common, _ONE, starts, lambda trip, *slots: fast.inline(loop.regions[0], [counter(trip), *slots])
    )
    return build.if_(more, rest, lambda: results) if more else results
