"""What is known about integers at one point of a kernel: a range for each, and linear inequalities among them.

An integer that is a sum of multiples of others, without wrapping, is kept as that sum. To prove an
inequality, known ones are subtracted from it until the ranges of what is left settle it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Value
from cube_ir.types import BOOL, Scalar
from cube_lower.intervals import RULES, WHOLE, Range, within
from cube_lower.patterns import period_of

# These keep the cost of each instruction constant.
_MOST_TERMS = 8
_STEPS_PER_PROOF = 32
_FACTS_PER_TERM = 12
_CONDITIONS_PER_ASSUMPTION = 64

_REVISITED = ("add", "sub", "mul", "min", "max", "floor_mod")


class Sum(NamedTuple):
    """`offset` plus each value times its factor. As a fact or a goal it reads "this is at most 0"."""

    terms: dict[Value, int]
    offset: int

    def plus(self, other: Sum, factor: int = 1, offset: int = 0) -> Sum:
        """self + other * factor + offset"""
        terms = self.terms.copy()
        for value, own in other.terms.items():
            if total := terms.pop(value, 0) + own * factor:
                terms[value] = total
        return Sum(terms, self.offset + other.offset * factor + offset)

    def times(self, factor: int) -> Sum:
        return self if factor == 1 else ZERO.plus(self, factor)


ZERO = Sum({}, 0)


class Facts:
    def __init__(self) -> None:
        self._ranges: dict[Value, Range] = {}
        self._sums: dict[Value, Sum] = {}
        self._bounds: dict[tuple[Value, bool], list[Sum]] = {}  # by a term, and whether its factor is positive
        self._narrowed: list[tuple[Value, Range]] = []  # the ranges that `forget` restores
        self._added: list[list[Sum]] = []  # the lists that `forget` shortens
        self._steps, self._proving = 0, False

    def range(self, value: Value) -> Range:
        if isinstance(value, Constant):
            number = value.type.wrap(value.bits)
            return number, number
        return self._ranges.get(value) or WHOLE[value.scalar]

    def sum(self, value: Value) -> Sum:
        if isinstance(value, Constant):
            return Sum({}, value.type.wrap(value.bits))
        return self._sums.get(value) or Sum({value: 1}, 0)

    def define(self, value: Value, range: Range, sum: Sum | None = None) -> None:
        self._ranges[value] = range
        if sum is not None and len(sum.terms) <= _MOST_TERMS:
            self._sums[value] = sum

    def define_bound(self, value: Value, fact: Sum) -> None:
        """Records a fact that holds wherever `value` was computed. Only a goal that names `value` finds it."""
        self._bounds.setdefault((value, fact.terms[value] > 0), []).append(fact)

    def mark(self) -> tuple[int, int]:
        return len(self._narrowed), len(self._added)

    def forget(self, mark: tuple[int, int]) -> None:
        """Drops what was assumed since `mark` was taken."""
        while len(self._narrowed) > mark[0]:
            value, self._ranges[value] = self._narrowed.pop()
        while len(self._added) > mark[1]:
            self._added.pop().pop()

    def assume(self, condition: Value, truth: bool) -> None:
        pending = [(condition, truth)]
        for _ in range(_CONDITIONS_PER_ASSUMPTION):
            if not pending:
                break
            condition, truth = pending.pop()
            self._narrow(condition, truth, truth)
            if condition.definition is not None:
                pending += self._consequences(condition, condition.definition, truth)

    def _consequences(self, condition: Value, definition: Instruction, truth: bool) -> list[tuple[Value, bool]]:
        """Assumes a comparison, or gives the conditions that follow from a compound one."""
        op, operands = definition.op, definition.operands
        if op == "not":
            return [(operands[0], not truth)]
        if op == ("and" if truth else "or"):
            return [(operands[1], truth), (operands[0], truth)]
        if op in ("if", "select"):  # as short-circuit `and` and `or` are written
            possible = [case for case in _cases(condition) if self.range(case[1]) != (not truth, not truth)]
            return [(possible[0][1], truth), (operands[0], possible[0][0])] if len(possible) == 1 else []
        if op not in ("lt", "le", "eq", "ne") or not operands[0].scalar.is_integer:
            return []
        a, b = operands
        if op in ("lt", "le"):
            lesser, greater = (a, b) if truth else (b, a)
            self.assume_at_most(lesser, greater, -1 if (op == "lt") == truth else 0)
        elif (op == "eq") == truth:
            self.assume_at_most(a, b)
            self.assume_at_most(b, a)
            if isinstance(b, Constant) and (period := period_of(a)):  # the dividend's ends have this remainder too
                assert a.definition is not None
                low, high = self.range(dividend := a.definition.operands[0])
                self._narrow(dividend, low + (b.value - low) % period, high - (high - b.value) % period)
        else:  # they differ, so an order that is known is strict
            for lesser, greater in ((a, b), (b, a)):
                if self.at_most(lesser, greater):
                    self.assume_at_most(lesser, greater, -1)
        return []

    def assume_at_most(self, a: Value, b: Value, slack: int = 0) -> None:
        """Assumes a <= b + slack."""
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        if a_high <= b_low + slack:
            return
        self._narrow(a, a_low, b_high + slack)
        self._narrow(b, a_low - slack, b_high)
        fact = self.sum(a).plus(self.sum(b), -1, -slack)
        terms = [(value, factor, self.range(value)) for value, factor in fact.terms.items()]
        room = -fact.offset - sum(factor * range[factor < 0] for _, factor, range in terms)
        for value, factor, (low, high) in terms:
            if len(terms) > 1:
                bounds = self._bounds.setdefault((value, factor > 0), [])
                bounds.append(fact)
                self._added.append(bounds)
            # With every other term at its least, this is how far one may be from its own.
            if (reach := room // abs(factor)) < high - low:
                self._narrow(value, *((low, low + reach) if factor > 0 else (high - reach, high)))

    def _narrow(self, value: Value, low: int, high: int) -> None:
        old = self.range(value)
        new = max(int(low), old[0]), min(int(high), old[1])
        if new != old and new[0] <= new[1]:  # an empty range means that no unit gets here; any range will do
            self._narrowed.append((value, old))
            self._ranges[value] = new

    def at_most(self, a: Value, b: Value, slack: int = 0) -> bool:
        """Whether a <= b + slack is certain."""
        (a_low, a_high), (b_low, b_high) = self.range(a), self.range(b)
        if a_high <= b_low + slack or a_low > b_high + slack:
            return a_high <= b_low + slack
        outermost = not self._proving  # the proofs that a case's assumptions need share the allowance
        if outermost:
            self._steps, self._proving = _STEPS_PER_PROOF, True
        proven = self._prove(self.sum(a).plus(self.sum(b), -1, -slack))
        self._proving = not outermost
        return proven

    def revisit(self, value: Value, depth: int = 3) -> None:
        """Works out a value again, for more may be known of its operands by now than where it was computed."""
        definition = value.definition
        if definition is None or definition.op not in _REVISITED or depth == 0:
            return
        for operand in definition.operands:
            self.revisit(operand, depth - 1)
        range = RULES[definition.op](value.scalar, *map(self.range, definition.operands))
        if within(range, WHOLE[value.scalar]):
            self._narrow(value, *range)
            if definition.op == "add" and value not in self._sums:
                base, offset = definition.operands
                self.assume_at_most(value, base, self.range(offset)[1])
                self.assume_at_most(base, value, -self.range(offset)[0])
            elif definition.op == "floor_mod" and self.range(definition.operands[1])[0] > 0:
                self.assume_at_most(value, definition.operands[1], -1)

    def _evident(self, goal: Sum) -> bool:
        ranges, total = self._ranges, goal.offset
        for value, factor in goal.terms.items():
            total += factor * (ranges.get(value) or WHOLE[value.scalar])[factor > 0]
        return total <= 0

    def _prove(self, goal: Sum) -> bool:
        if self._evident(goal):
            return True
        pending = deque([goal])
        while pending and self._steps > 0:
            goal = pending.popleft()
            for simpler in self._reductions(goal):
                if self._evident(simpler):
                    return True
                self._steps -= 1
                pending.append(simpler)
            if self._by_cases(goal):
                return True
        return False

    def _reductions(self, goal: Sum) -> Iterator[Sum]:
        """Goals that imply this one, each with a term cancelled by a fact."""
        tried = set()
        for value, factor in goal.terms.items():
            for fact in self._bounds.get((value, factor > 0), ())[: -_FACTS_PER_TERM - 1 : -1]:
                if id(fact) not in tried:
                    tried.add(id(fact))
                    scale = abs(fact.terms[value])
                    # Among integers, goal * scale < scale is enough.
                    yield goal.times(scale).plus(fact, -abs(factor), 1 - scale)

    def _by_cases(self, goal: Sum) -> bool:
        """Tries the goal for each of the values that one of its terms chooses between."""
        for value, factor in goal.terms.items():
            definition = value.definition
            if definition is None or definition.op not in ("if", "select", "max" if factor > 0 else "min"):
                continue
            self._steps -= 2
            rest = goal.plus(Sum({value: 1}, 0), -factor)
            if definition.op in ("min", "max"):
                return all(self._prove(rest.plus(self.sum(choice), factor)) for choice in definition.operands)
            return all(
                self._prove_if(definition.operands[0], truth, rest.plus(self.sum(choice), factor))
                for truth, choice in _cases(value)
            )
        return False

    def _prove_if(self, condition: Value, truth: bool, goal: Sum) -> bool:
        if self.range(condition) == (not truth, not truth):
            return True
        mark = self.mark()
        self.assume(condition, truth)
        proven = self._prove(goal)
        self.forget(mark)
        return proven


def _cases(result: Value) -> list[tuple[bool, Value]]:
    """What the result of an `if` or a `select` is when its condition is true, and when it is false."""
    definition = result.definition
    assert definition is not None
    if definition.op == "select":
        return [(True, definition.operands[1]), (False, definition.operands[2])]
    slot = definition.results.index(result)
    return [(True, definition.regions[0].results[slot]), (False, definition.regions[1].results[slot])]


def is_tracked(value: Value) -> bool:
    """Whether ranges are kept for it: it is an integer or a bool."""
    type = value.type
    return isinstance(type, Scalar) and (type.is_integer or type is BOOL)
