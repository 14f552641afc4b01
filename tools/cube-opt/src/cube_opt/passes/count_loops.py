"""Makes the counting of loops plain to later passes and to the back ends.

    loop %first (%i) {                    for %first, %n, 4 (%i) {
      %done = le %n, %i                     ...
      break_if %done, %i                  }
      ...
      %next = add %i, 4
      yield %next
    }

A `for` whose start varies but whose trip count cannot, as range(UNIT_POS, 1024, 256), counts from 0 instead.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Kernel, Value, constant
from cube_ir.types import BOOL
from cube_lower.effects import is_pure
from cube_lower.intervals import RULES, WHOLE, within
from cube_lower.patterns import range_length
from cube_lower.ranges import Ranges, ranges
from cube_opt.passes.combine import Combiner

_MOST_FIXED_TRIPS = 16  # a longer loop stays rolled, and then reads better as it was written


class _Count(NamedTuple):
    test: Instruction
    leaves: bool  # the result of the test that ends the loop
    slot: int
    advance: Instruction  # the `add` or `sub` that gives the slot's next value
    step: Value
    limit: Value
    rising: bool
    inclusive: bool  # whether a trip runs with the slot at its limit


def count_loops(kernel: Kernel) -> Kernel:
    while_loops = _WhileCounter(kernel)
    if while_loops.counts:
        kernel = while_loops.run(kernel)
    for_loops = _TripFixer(kernel)
    return for_loops.run(kernel) if for_loops.trips else kernel


class _LoopRewriter(Combiner):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._kernel = kernel

    @cached_property
    def ranges(self) -> Ranges:
        return ranges(self._kernel)


def _causes(condition: Value, truth: bool, depth: int = 4) -> Iterator[tuple[Instruction, bool]]:
    """The comparisons that make `condition` equal `truth` by themselves, each with the result that does."""
    definition = condition.definition
    if definition is None or depth == 0:
        return
    if definition.op in ("lt", "le") and definition.operands[0].scalar.is_signed:
        yield definition, truth
    elif definition.op in ("not", "or" if truth else "and"):
        for operand in definition.operands:
            yield from _causes(operand, truth != (definition.op == "not"), depth - 1)


def _find_count(loop: Instruction) -> _Count | None:
    """Matches a loop that begins by comparing a slot with an invariant, and adds an invariant to that slot."""
    region = loop.regions[0]
    exit = next((inner for inner in region.body if not is_pure(inner)), None)
    if exit is None or exit.op != "break_if":
        return None
    # A `for` that runs out gives its slots, so the exit must give those too.
    slots = zip(loop.operands, region.arguments, region.results, exit.operands[1:], strict=True)
    if not all(last is argument or start == following == last for start, argument, following, last in slots):
        return None
    varying = {*region.arguments, *(result for inner in region.body for result in inner.results)}
    for (test, leaves), rising in product(_causes(exit.operands[0], True), (True, False)):
        limit, counter = test.operands if rising == leaves else test.operands[::-1]
        if counter not in region.arguments or limit in varying:
            continue
        slot = region.arguments.index(counter)
        advance = region.results[slot].definition
        if advance and (step := _step(advance, counter)) and step not in varying:
            return _Count(test, leaves, slot, advance, step, limit, rising, inclusive=(test.op == "lt") == leaves)
    return None


def _step(advance: Instruction, counter: Value) -> Value | None:
    """What `advance` adds to the counter or takes from it."""
    match advance.op, advance.operands:
        case "add" | "sub", [first, step] if first is counter:
            return step
        case "add", [step, second] if second is counter:
            return step
    return None


class _WhileCounter(_LoopRewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        found = {loop: _find_count(loop) for loop in kernel.body.walk() if loop.op == "loop"}
        self.counts = {loop: count for loop, count in found.items() if count and self._is_exact(count)}

    def _is_exact(self, count: _Count) -> bool:
        """Whether the slot always moves towards its limit, and never wraps as a `for` counter cannot."""
        type, advance = count.step.scalar, count.advance
        step, limit = self.ranges.of(count.step), self.ranges.of(count.limit)
        if advance.op == "sub":
            step = RULES["neg"](type, step)
        if not (step[0] > 0 if count.rising else step[1] < 0) or not within(step, WHOLE[type]):
            return False
        if count.inclusive and limit[count.rising] == WHOLE[type][count.rising]:
            return False
        short = 0 if count.inclusive else 1  # of the limit, in the last trip
        past_limit = limit[1] - short + step[1] if count.rising else limit[0] + short + step[0]
        reached = RULES[advance.op](type, *self.ranges.at(advance))
        return within((past_limit, past_limit), WHOLE[type]) or within(reached, WHOLE[type])

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        count = self.counts.get(instruction)
        if count is None:
            return super().visit(instruction, operands)
        region = instruction.regions[0]
        stop, step = self.lookup([count.limit, count.step])
        if count.inclusive:
            stop = self.build("add", stop, 1 if count.rising else -1)
        if count.advance.op == "sub":
            step = self.build("neg", step)

        def body(counter: Value, *slots: Value) -> list[Value]:
            # The old slot stays, for its last value; dead code removes it if nothing wants that.
            self.values.update(zip(region.arguments, slots, strict=True))
            self.values[region.arguments[count.slot]] = counter
            counter.name = region.arguments[count.slot].name
            self.values[count.test.result] = constant(BOOL, not count.leaves)
            self.rewrite(inner for inner in region.body if inner is not count.test)
            return self.lookup(region.results)

        return self.build.for_(operands[count.slot], stop, step, operands, body)


class _TripFixer(_LoopRewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.trips: dict[Instruction, int] = {}
        for loop in kernel.body.walk():
            if loop.op == "for" and [isinstance(v, Constant) for v in loop.operands[:3]] == [False, True, True]:
                start, (stop, _), (step, _) = self.ranges.at(loop)[:3]
                trips = range_length(start[0], stop, step)
                if trips == range_length(start[1], stop, step) <= _MOST_FIXED_TRIPS:
                    self.trips[loop] = trips

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction not in self.trips:
            return super().visit(instruction, operands)
        start, _, step = operands[:3]

        def body(trip: Value, *slots: Value) -> list[Value]:
            counter = self.build("add", start, self.build("mul", trip, step))
            return self.inline(instruction.regions[0], [counter, *slots])

        first, last, one = (constant(start.scalar, number) for number in (0, self.trips[instruction], 1))
        return self.build.for_(first, last, one, operands[3:], body)
