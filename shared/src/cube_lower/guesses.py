"""What range analysis supposes of loop slots, and how it backs down when a loop's next values refute that."""

from enum import IntEnum

from cube_ir.ir import Instruction, Value
from cube_ir.types import I32
from cube_lower.facts import Facts
from cube_lower.intervals import WHOLE

LOW, HIGH = 0, 1  # the ends of a range, and of a slot's pair of guesses


class Guess(IntEnum):
    """What is supposed of one end of a slot's range, the boldest first."""

    START = 0  # it never passes the very value it starts with
    START_RANGE = 1  # nor the range of that value
    COUNT = 2  # it rises by at most one in each trip of a `for`
    SIGN = 3  # it is never negative, or never past what 32 bits hold
    NOTHING = 4


class Slot:
    """One visit to a loop's integer slot. Making it assumes the guesses, which last from visit to visit."""

    def __init__(self, facts: Facts, loop: Instruction, argument: Value, start: Value, guesses: list[Guess]) -> None:
        self._facts, self._argument, self._start, self._guesses = facts, argument, start, guesses
        self._start_range, self._whole = facts.range(start), WHOLE[argument.scalar]
        self._most_counted = self._find_most_counted(loop)
        if guesses[HIGH] == Guess.COUNT and self._most_counted is None:
            guesses[HIGH] = Guess.SIGN

        facts.define(argument, (self._limit(guesses[LOW], LOW), self._limit(guesses[HIGH], HIGH)))
        if guesses[LOW] == Guess.START:
            facts.assume_at_most(start, argument)
        if guesses[HIGH] == Guess.START:
            facts.assume_at_most(argument, start)
        if guesses[HIGH] == Guess.COUNT:
            most_trips = facts.sum(loop.regions[0].arguments[0]).plus(facts.sum(loop.operands[0]), -1)
            facts.define_bound(argument, facts.sum(argument).plus(facts.sum(start), -1).plus(most_trips, -1))

    def _find_most_counted(self, loop: Instruction) -> int | None:
        """The highest value under `COUNT`. None unless the loop counts upwards and that value fits the type."""
        range_of = self._facts.range
        if loop.op != "for" or range_of(loop.operands[2])[LOW] < 0:
            return None
        most_trips = range_of(loop.regions[0].arguments[0])[HIGH] - range_of(loop.operands[0])[LOW]
        most = self._start_range[HIGH] + max(0, most_trips)
        return most if most <= self._whole[HIGH] else None

    def _limit(self, guess: Guess, end: int) -> int:
        start = self._start_range[end]
        if guess == Guess.COUNT:
            assert self._most_counted is not None
            return self._most_counted
        if guess == Guess.SIGN:
            return max(start, min(self._whole[HIGH], I32.highest)) if end == HIGH else min(start, 0)
        return self._whole[end] if guess == Guess.NOTHING else start

    def _holds(self, guess: Guess, end: int, following: Value) -> bool:
        facts = self._facts
        if guess == Guess.START:
            return facts.at_most(following, self._start) if end == HIGH else facts.at_most(self._start, following)
        if guess == Guess.COUNT:
            return end == HIGH and self._most_counted is not None and facts.at_most(following, self._argument, 1)
        reached, limit = facts.range(following)[end], self._limit(guess, end)
        return reached <= limit if end == HIGH else reached >= limit

    def refuted_by(self, following: Value) -> bool:
        """Weakens each guess until the slot's next value satisfies it."""
        before = [*self._guesses]
        for end, guess in enumerate(before):
            while not self._holds(guess, end, following):
                guess = self._guesses[end] = Guess(guess + 1)
        return self._guesses != before
