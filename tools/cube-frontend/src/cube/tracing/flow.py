"""Branches and jumps as single-exit `if`s.

if a: return          if a {} else { x }          What follows a jump moves into the branch that goes on.
x
if a:                 %f = if a { b } else {...}  Only when both branches may go on is there a flag.
    if b: return      if %f { x }
x
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from cube.tracing.frame import Frame
from cube.tracing.joins import CONTINUE, NEXT, VALUE, Junction, Outcome, Path, only
from cube.tracing.trace import Trace
from cube.tracing.values import Variables
from cube_ir.ir import FALSE, TRUE, Instruction, Region, Value, constant
from cube_ir.ops import OPS

#: A step gives None if every unit goes on to the next, and may leave a `Fork` for its sequence to close.
Step = Callable[[], "Outcome | Fork | None"]

_MOST_OPEN = 24  # forks in one sequence; then a flag takes over, so that a long run of jumps stays shallow
_MOST_SPECULATED = 16  # instructions that the right side of `and` may have and still be computed either way


class Fork(Junction):
    """An `if` that is not emitted yet, for more may be added to one of its arms."""

    def __init__(self, t: Trace, condition: Callable[[], Value], before: Variables) -> None:
        super().__init__(t, before)
        self.condition = condition
        self.parent, self.depth, self.location = t.current, t.depth, t.location
        self.regions = [Region(), Region()]
        self.arms: list[Outcome] = [{}, {}]
        self.open_side = 0  # the arm that what follows goes into
        self.instruction: Instruction | None = None  # once closed, unless it became selects

    def run(self, then: Callable[[], Outcome], otherwise: Callable[[], Outcome]) -> Fork:
        for side, arm in enumerate((then, otherwise)):
            self.t.enter(self.regions[side], self.depth + 1)
            self.t.variables = dict(self.before)
            self.arms[side] = arm()
        return self

    def reopen(self, side: int) -> Outcome:
        self.open_side = side
        self.t.enter(self.regions[side], self.depth + 1)
        return self.arms[side]

    def close(self, speculate: bool = False) -> Outcome:
        t = self.t
        t.enter(self.parent, self.depth)
        t.location = self.location
        inside = self.regions[0].body + self.regions[1].body
        if not inside or (speculate and len(inside) <= _MOST_SPECULATED and all(map(_is_cheap, inside))):
            self.parent.body += inside
            t.dissolved |= dict.fromkeys(self.regions, self.parent)
        else:
            t.append("if", [self.condition()], (), None, self.regions)
            self.instruction = self.parent.body[-1]
        return self.merge(self.arms)

    def flags(self, arms: Sequence[Outcome], exit: Hashable) -> list[Value]:
        """An arm may yield the flag of an earlier fork. If that is emitted only now, it must still come first."""
        body, end = self.parent.body, len(self.parent.body)
        flags = super().flags(arms, exit)
        if self.instruction and len(body) > end:
            at = body.index(self.instruction)
            body[at:] = body[end:] + body[at:end]
        return flags

    def slot(self, values: Sequence[Value | None]) -> Value:
        t, given = self.t, [value for value in values if value]
        if given[0] == given[-1] and (not self.instruction or t.is_older(given[0], self.mark)):
            return given[0]
        if self.instruction and {*given} != {TRUE, FALSE}:
            result = t.stamp(Value(given[0].type))
            result.definition = self.instruction
            self.instruction.results.append(result)
            for region, value in zip(self.regions, values, strict=True):
                region.results.append(value or constant(result.scalar, 0))
            return result
        condition = self.condition()
        with t.within(self.parent):
            return t("select", condition, *given)


def _is_cheap(instruction: Instruction) -> bool:
    row = OPS[instruction.op]
    return row.effects.speculate and row.exact


def sequence(t: Trace, steps: Iterable[Step], leave: Callable[[Outcome], Outcome] | None = None) -> Outcome:
    """Lowers each step for the units that reach it. A loop's own region can `leave` by `break_if`."""
    forks: list[Fork] = []
    outcome: Outcome | None = None

    def close_all(outcome: Outcome) -> Outcome:
        while forks:
            fork = forks.pop()
            fork.arms[fork.open_side] = outcome
            outcome = fork.close()
        return leave(outcome) if leave else outcome

    for step in steps:
        if outcome is not None:
            if len(forks) >= _MOST_OPEN:
                outcome = close_all(outcome)
            if NEXT not in outcome:
                break
            path = outcome[NEXT]
            t.variables = dict(path.variables)
            if len(outcome) > 1:
                forks.append(fork := Fork(t, path.taken, path.variables))
                fork.arms[1] = only({exit: other for exit, other in outcome.items() if exit != NEXT})
                fork.reopen(0)
        result = step()
        if isinstance(result, Fork):
            going = [NEXT in arm for arm in result.arms]
            breaks = leave and not forks and not any(CONTINUE in arm for arm in result.arms)
            if sum(going) == 1 and not breaks:
                forks.append(result)
                result = result.reopen(going.index(True))
            else:
                result = result.close()
        outcome = leave(result) if leave and result is not None and not forks else result
    return close_all({NEXT: Path(t.variables)} if outcome is None else outcome)


def later(function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    """As `partial`, but with no C call between: Python 3.12 allows few of those, and an `elif` chain recurses."""
    return lambda: function(*args)


def statements(f: Frame, body: Sequence[ast.stmt]) -> list[Step]:
    return [later(Frame.lower, f, statement) for statement in body]


def jump(f: Frame, exit: Hashable, live: int) -> Outcome:
    return {exit: Path(f.liveness.keep(f.t.variables, live))}


def block(f: Frame, body: Sequence[ast.stmt], owner: ast.stmt) -> Outcome:
    """A branch of the statement `owner`."""
    return sequence(f.t, [*statements(f, body), partial(jump, f, NEXT, f.liveness.after[owner])])


def renamed(outcome: Outcome, old: Hashable, new: Hashable) -> Outcome:
    return {new if exit == old else exit: path for exit, path in outcome.items()}


def choose(t: Trace, condition: bool | Value, *arms: Callable[[], Any], speculate: bool = False) -> Any:
    """The value of the first arm if the condition holds, else of the second. Only that arm runs."""
    if isinstance(condition, bool):
        return arms[not condition]()

    def run(arm: Callable[[], Any]) -> Outcome:
        value = arm()
        return {NEXT: Path({**t.variables, VALUE: value})}

    fork = Fork(t, lambda: condition, t.variables).run(*(partial(run, arm) for arm in arms))
    t.variables = fork.close(speculate)[NEXT].variables
    return t.variables.pop(VALUE)
