"""The range of every integer and bool in a kernel, and the checks that can never fail.

One walk in program order carries `Facts`: the conditions of the branches around an instruction, and the
exits and checks before it. Loop slots begin with the boldest guess, that they never move from where they
start. A guess that the loop's next values refute is weakened and the walk repeated, a few times at most.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce

from cube_ir import limits
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS
from cube_ir.types import BOOL
from cube_lower.facts import Facts, Sum, is_tracked
from cube_lower.grid_bound import GridBound
from cube_lower.guesses import Guess, Slot
from cube_lower.intervals import RULES, WHOLE, Range, join, within
from cube_lower.patterns import operands_of, period_of
from cube_lower.structure import carried, first_slot

_WALKS = 6


class Ranges:
    def __init__(self) -> None:
        self.defined: dict[Value, Range] = {}
        self.used: dict[Instruction | Region, list[Range]] = {}
        self.proven: set[Instruction] = set()  # the checks that never fail
        self.same: dict[Instruction, int] = {}  # which operand the result always equals

    def of(self, value: Value) -> Range:
        """The lowest and highest value in any unit that computes it. A bool is 0 or 1."""
        if isinstance(value, Constant):
            number = value.type.wrap(value.bits)
            return number, number
        return self.defined.get(value) or WHOLE[value.scalar]

    def at(self, user: Instruction | Region) -> list[Range]:
        """The ranges of an instruction's operands, or of what a region yields, in the units that get there."""
        return self.used[user]


def ranges(kernel: Kernel) -> Ranges:
    guesses = defaultdict[Value, list[Guess]](lambda: [Guess.START] * 2)
    for _ in range(_WALKS):
        walk = _Walk(kernel, guesses)
        if not walk.refuted:
            return walk.found
    return _Walk(kernel, defaultdict(lambda: [Guess.NOTHING] * 2)).found


class _Walk:
    def __init__(self, kernel: Kernel, guesses: defaultdict[Value, list[Guess]]) -> None:
        self.found = Ranges()
        self.refuted = False
        self._kernel = kernel
        self._guesses = guesses  # by loop slot, for its low and its high end
        self._facts = Facts()
        self._grid = GridBound(kernel)
        self._exits: list[list[Range]] = []  # of the innermost loop
        self._body(kernel.body)

    def _define(self, value: Value, range: Range, sum: Sum | None = None) -> None:
        self.found.defined[value] = range
        self._facts.define(value, range, sum)

    def _body(self, region: Region) -> list[Range]:
        range_of, used = self._facts.range, self.found.used
        for instruction in region.body:
            op = instruction.op
            operands = used[instruction] = [*map(range_of, instruction.operands)]
            if op in RULES:
                if is_tracked(instruction.results[0]) and is_tracked(instruction.operands[0]):
                    self._arithmetic(instruction, operands)
            elif op == "if":
                self._branch(instruction, operands[0])
            elif op in LOOPS:
                self._loop(instruction, operands)
            elif op in ("check", "check_index"):
                self._check(instruction)
            elif op == "break_if":
                self._exit(instruction, operands[0])
            elif instruction.regions:
                self._private(instruction)
            else:
                self._source(instruction)
        yielded = used[region] = [*map(range_of, region.results)]
        return yielded

    def _source(self, instruction: Instruction) -> None:
        op, most = instruction.op, limits.ADDRESS_BOUND[self._kernel.address_width] - 1
        if op == "unit_pos":
            self._define(instruction.result, (0, self._kernel.cube_dim[instruction.attributes["axis"]] - 1))
        elif op in ("cube_pos", "cube_count"):
            self._define(instruction.result, self._grid.of_axis(instruction))
        elif op == "matrix_position":
            self._define(instruction.result, (0, 15))
        elif op in ("shape", "stride"):
            self._define(instruction.result, (0 if op == "shape" else -most, most))

    def _arithmetic(self, instruction: Instruction, operands: list[Range]) -> None:
        op, result = instruction.op, instruction.results[0]
        type = result.scalar
        range = RULES[op](type, *operands)
        if op == "add" or op == "mul":
            range = self._grid.tighten(instruction, operands, range)
        if not within(range, WHOLE[type]):
            return  # it may wrap, so nothing is known of it
        if op == "cast" and type is not BOOL and within(operands[0], WHOLE[type]):
            self._grid.follow(instruction)
        if op == "select" and operands[0] == (0, 1) and type is not BOOL:
            condition, a, b = instruction.operands
            range = join(self._ranges_if(condition, True, [a])[0], self._ranges_if(condition, False, [b])[0])
        if type is BOOL:
            self._define(result, self._compare(instruction) if range == (0, 1) else range)
        else:
            self._define(result, range, self._as_sum(instruction, operands))
            self._relate(instruction, operands)

    def _ranges_if(self, condition: Value, truth: bool, values: list[Value]) -> list[Range]:
        mark = self._facts.mark()
        self._facts.assume(condition, truth)
        found = [*map(self._facts.range, values)]
        self._facts.forget(mark)
        return found

    def _compare(self, instruction: Instruction) -> Range:
        if instruction.op in ("lt", "le"):
            a, b = instruction.operands
            strict = instruction.op == "lt"
            if self._facts.at_most(a, b, -strict):
                return 1, 1
            if self._facts.at_most(b, a, strict - 1):
                return 0, 0
        return 0, 1

    def _as_sum(self, instruction: Instruction, ranges: list[Range]) -> Sum | None:
        """The result in terms of the operands. It is known not to wrap."""
        op, operands, sum_of = instruction.op, instruction.operands, self._facts.sum
        if op in ("add", "sub"):
            return sum_of(operands[0]).plus(sum_of(operands[1]), 1 if op == "add" else -1)
        if op in ("cast", "bitcast", "neg"):
            return sum_of(operands[0]).times(-1 if op == "neg" else 1)
        if op in ("mul", "shl") and isinstance(operands[1], Constant) and (op == "mul" or 0 <= ranges[1][0] < 64):
            return sum_of(operands[0]).times(ranges[1][0] if op == "mul" else 1 << ranges[1][0])
        if op == "mul" and isinstance(operands[0], Constant):
            return sum_of(operands[1]).times(ranges[0][0])
        return None

    def _relate(self, instruction: Instruction, ranges: list[Range]) -> None:
        """Records how a result that is no sum compares with its operands."""
        op = instruction.op
        if op in ("min", "max"):
            self._relate_extreme(instruction, ranges)
        elif op in ("floor_mod", "and"):
            self._relate_remainder(instruction, ranges)
        elif op in ("floor_div", "shr"):
            self._relate_quotient(instruction, ranges)

    def _relate_extreme(self, instruction: Instruction, ranges: list[Range]) -> None:
        (a, b), result, facts, is_min = instruction.operands, instruction.result, self._facts, instruction.op == "min"
        is_data = ranges[0] == ranges[1] == WHOLE[result.scalar]  # as in a sorting network: every proof would fail
        for place, (operand, other) in enumerate(((a, b), (b, a))):
            if not is_data and (facts.at_most(operand, other) if is_min else facts.at_most(other, operand)):
                self.found.same[instruction] = place
            facts.define_bound(result, facts.sum(result).plus(facts.sum(operand), -1).times(1 if is_min else -1))

    def _relate_remainder(self, instruction: Instruction, ranges: list[Range]) -> None:
        (a, b), result, facts = instruction.operands, instruction.result, self._facts
        (a_low, a_high), (b_low, _) = ranges
        if period := period_of(result):  # what a remainder leaves is a multiple of the divisor
            facts.define_bound(result, facts.sum(a).plus(facts.sum(result), -1, -(a_high // period * period)))
        if instruction.op == "and":
            for operand, low in (a, a_low), (b, b_low):
                if low >= 0 and not isinstance(operand, Constant):
                    self._never_above(result, operand)
        elif b_low > 0:
            self._never_above(result, b, -1)
            if a_low >= 0:
                self._never_above(result, a)
                if facts.at_most(a, b, -1):
                    self.found.same[instruction] = 0

    def _relate_quotient(self, instruction: Instruction, ranges: list[Range]) -> None:
        (a, b), result, facts, shifts = instruction.operands, instruction.result, self._facts, instruction.op == "shr"
        if isinstance(b, Constant) and b.value > 0 and not (shifts and b.value >= b.type.bits):
            divisor = 1 << b.value if shifts else b.value
            remainder = facts.sum(a).plus(facts.sum(result), -divisor)  # from 0 to divisor - 1
            facts.define_bound(result, remainder.times(-1))
            facts.define_bound(result, remainder._replace(offset=remainder.offset + 1 - divisor))
        elif ranges[0][0] >= 0 and ranges[1][0] >= 0:
            self._never_above(result, a)

    def _never_above(self, result: Value, other: Value, slack: int = 0) -> None:
        """Records that result <= other + slack."""
        self._facts.define_bound(result, self._facts.sum(result).plus(self._facts.sum(other), -1, -slack))

    def _check(self, instruction: Instruction) -> None:
        facts, subject = self._facts, instruction.operands[0]
        if instruction.op == "check":
            proven = facts.range(subject) == (1, 1)
            facts.assume(subject, True)
        else:
            zero, extent = Constant(subject.scalar, 0), instruction.operands[1]
            facts.revisit(subject)
            proven = facts.at_most(zero, subject) and facts.at_most(subject, extent, -1)
            facts.assume_at_most(zero, subject)
            facts.assume_at_most(subject, extent, -1)
            if extent in (clamped := operands_of(subject, "min")):  # min(x, extent) < extent, so x is
                facts.assume_at_most(clamped[clamped[0] == extent], extent, -1)
        if proven:
            self.found.proven.add(instruction)

    def _branch(self, instruction: Instruction, condition: Range) -> None:
        possible = []
        for truth, region in zip((True, False), instruction.regions, strict=True):
            mark = self._facts.mark()
            if region.body or region.results:
                self._facts.assume(instruction.operands[0], truth)
            yielded = self._body(region)
            self._facts.forget(mark)
            if condition[0] <= truth <= condition[1]:
                possible.append(yielded)
        self._merge(instruction.results, possible)

    def _merge(self, values: list[Value], sources: list[list[Range]]) -> None:
        for slot, value in enumerate(values):
            if sources and is_tracked(value):
                self._define(value, reduce(join, (source[slot] for source in sources)))

    def _exit(self, instruction: Instruction, condition: Range) -> None:
        if condition[1]:
            self._exits.append(self._ranges_if(instruction.operands[0], True, instruction.operands[1:]))
        self._facts.assume(instruction.operands[0], False)

    def _private(self, instruction: Instruction) -> None:
        """A back end's own loop, whose `bounds` may give the low and high end of each argument."""
        bounds = instruction.attributes.get("bounds", ())
        for region in instruction.regions:
            mark = self._facts.mark()
            for argument, low, high in zip(region.arguments, bounds[::2], bounds[1::2], strict=False):
                self._define(argument, (low, high))
            self._body(region)
            self._facts.forget(mark)

    def _loop(self, instruction: Instruction, operands: list[Range]) -> None:
        region, first, arguments = instruction.regions[0], first_slot(instruction), carried(instruction)
        starts, start_ranges = instruction.operands[first:], operands[first:]
        mark, outer_exits = self._facts.mark(), self._exits
        self._exits = []
        if instruction.op == "for":
            self._counter(instruction, *operands[:3])
        slots = [
            (Slot(self._facts, instruction, argument, start, self._guesses[argument]), following)
            for argument, start, following in zip(arguments, starts, region.results, strict=True)
            if is_tracked(argument)
        ]
        yielded = self._body(region)
        for slot, following in slots:
            self.refuted |= slot.refuted_by(following)
        self._facts.forget(mark)
        self._merge(arguments, [start_ranges, yielded])
        if instruction.op == "for":  # its counter may run out before any trip or after one
            self._exits += start_ranges, yielded
        self._merge(instruction.results, self._exits)
        self._exits = outer_exits

    def _counter(self, loop: Instruction, start: Range, stop: Range, step: Range) -> None:
        counter = loop.regions[0].arguments[0]
        low = start[0] if step[0] >= 0 else min(start[0], stop[0] + 1)
        high = start[1] if step[1] <= 0 else max(start[1], stop[1] - 1)
        if start[0] == start[1] and step[0] == step[1] != 0:  # it stops at a whole number of steps
            last = start[0] + (high - low) // abs(step[0]) * step[0]
            low, high = join(start, (last, last))
        self._define(counter, (low, high))
        if step[0] >= 0:
            self._facts.assume_at_most(loop.operands[0], counter)
            self._facts.assume_at_most(counter, loop.operands[1], -1)
        elif step[1] <= 0:
            self._facts.assume_at_most(counter, loop.operands[0])
            self._facts.assume_at_most(loop.operands[1], counter, -1)
        self.found.defined[counter] = self._facts.range(counter)
