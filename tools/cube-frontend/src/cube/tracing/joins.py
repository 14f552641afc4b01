"""Where paths meet: what differs between them becomes a result of the `if` or the loop.

y = 0
if c: y = x[i]        %y = if %c { load %x, %i } else { 0.0 }
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from cube.tracing.aliases import HISTORY, Sources, meeting, way_from
from cube.tracing.conversions import converted
from cube.tracing.promotion import is_untyped_integer, joined, span_of
from cube.tracing.structure import cannot_join, is_same, take_apart
from cube.tracing.trace import Trace
from cube.tracing.values import (
    NUMERIC,
    TYPED,
    List,
    Number,
    Refusal,
    Transient,
    Variables,
    assemble,
    describe,
    scalars,
)
from cube_ir.ir import FALSE, TRUE, Region, Value
from cube_ir.types import I64

NEXT, BREAK, CONTINUE, RETURN = "next", "break", "continue", "return"
#: Among the variables: the value of a conditional expression, and what a helper returns.
VALUE, RESULT = "<value>", "<result>"


class Path(NamedTuple):
    """One way out of some statements. `taken()` emits the flag that says whether a unit went it, if ever asked."""

    variables: Variables
    taken: Callable[[], Value] = lambda: TRUE


#: The ways out, by where they lead.
Outcome = dict[Hashable, Path]


def only(outcome: Outcome) -> Outcome:
    """For paths that are known to be all there are: a single one needs no flag."""
    return {exit: Path(path.variables) for exit, path in outcome.items()} if len(outcome) == 1 else outcome


@contextmanager
def blaming(t: Trace, key: Any) -> Iterator[None]:
    """Says which variable a refusal is about, at its last assignment."""
    t.subject = key.label if isinstance(key, List) else key
    try:
        yield
    except Refusal as refusal:
        t.location = t.frame.assigned.get(key) or t.location
        if key == RESULT:
            subject = "the helper's result depends on a run-time branch"
        else:
            subject = "a list" if isinstance(key, List) else f"'{key}'"
            subject = "this choice is made at run time" if key == VALUE else f"{subject} changes at run time"
        raise Refusal(f"{subject}, and {refusal.message}", refusal.fix) from None
    t.subject = None


class Junction(ABC):
    """The meeting of some arms, each with a region at whose end its values can be converted."""

    def __init__(self, t: Trace, before: Variables) -> None:
        self.t = t
        self.before = before
        self.mark = t.mark()
        self.regions: list[Region] = []
        self._arms: dict[int, Variables] = {}  # by place, those that lead to the exit that is being merged
        self._lists: dict[tuple[int, ...], Any] = {}  # those joined so far, so that two names of one list stay so
        self.sources: dict[int, Sources] = defaultdict(dict)  # by place

    @abstractmethod
    def slot(self, values: Sequence[Value | None]) -> Value:
        """A value that is each arm's own. None stands for an arm in which it does not matter."""

    def merge(self, arms: Sequence[Outcome]) -> Outcome:
        merged = {}
        for exit in {exit: None for arm in arms for exit in arm}:
            leading = {place: arm[exit].variables for place, arm in enumerate(arms) if exit in arm}
            variables = self._variables(leading)
            if self.t.lists:
                ways = [way_from(whole, self.sources[place]) for place, whole in self._arms.items()]
                variables[HISTORY] = meeting(self.t, ways)
            merged[exit] = Path(variables, self._flag(arms, exit))
        return only(merged)

    def whole(self, arms: dict[int, Variables]) -> dict[int, Variables]:
        """All the variables of each arm, if only some are to be merged."""
        return arms

    def _flag(self, arms: Sequence[Outcome], exit: Hashable) -> Callable[[], Value]:
        made: list[Value] = []

        def taken() -> Value:
            if not made:
                made.append(self.slot(self.flags(arms, exit)))
            return made[0]

        return taken

    def flags(self, arms: Sequence[Outcome], exit: Hashable) -> list[Value]:
        return [arm[exit].taken() if exit in arm else FALSE for arm in arms]

    def _variables(self, arms: dict[int, Variables]) -> Variables:
        self._arms, self._lists = self.whole(arms), {}
        # Most variables are untouched, so they are sorted out in bulk: this runs for every branch.
        merged: Variables = {}
        for variables in arms.values():
            merged.update(variables)
        touched, old = set[Any](), self.before.get  # `self` stands for no value, since None is one
        for variables in arms.values():
            touched |= merged.keys() - variables.keys() if len(variables) < len(merged) else set()
            touched.update([key for key, value in variables.items() if value is not old(key, self)])
        touched.discard(HISTORY)
        for key in [*filter(touched.__contains__, merged)]:
            if isinstance(key, List):
                if key.born >= self.mark:
                    del merged[key]
                    continue
                values = [key.items(variables) for variables in arms.values()]
            elif all(key in variables for variables in arms.values()):
                values = [variables[key] for variables in arms.values()]
            else:
                del merged[key]
                continue
            before = self.before.get(key, self)
            unchanged = [value is before for value in values]
            if all(unchanged):
                merged[key] = before
                continue
            with blaming(self.t, key):
                merged[key] = self._join(values, key, any(unchanged) and is_untyped_integer(before))
        return merged

    def _join(self, values: Sequence[Any], key: Any, begun: bool = False) -> Any:
        first = values[0]
        if isinstance(first, List):
            if first.born < self.mark and all(value is first for value in values):
                return first
            identity = tuple(map(id, values))
            if identity not in self._lists:
                self._lists[identity] = made = self._join_parts(values, key, begun)
                for place, value in zip(self._arms, values, strict=True):
                    self.sources[place][made] = value
            return self._lists[identity]
        return self._join_parts(values, key, begun)

    def _join_parts(self, values: Sequence[Any], key: Any, begun: bool) -> Any:
        first = values[0]
        parts = [take_apart(self.t, *pair) for pair in zip(values, self._arms.values(), strict=True)]
        if parts[0] and all(each and each.form == parts[0].form for each in parts):
            items = [self._join(column, key) for column in zip(*(each.items for each in parts if each), strict=True)]
            unchanged = all(new is old for new, old in zip(items, parts[0].items, strict=True))
            return first if unchanged and not isinstance(first, List) else parts[0].rebuild(items)
        if isinstance(first, Transient):
            raise Refusal(f"{describe(first)} cannot leave the branch or loop that made it")
        if all(is_same(first, value) for value in values) and self._is_outside(first):
            return first
        if not all(isinstance(value, NUMERIC) for value in values):
            odd = (value for value in values[1:] if not is_same(first, value))
            raise cannot_join(first, next(odd, first))
        return self._join_numbers(values, key, begun)

    def _is_outside(self, value: Any) -> bool:
        if isinstance(value, TYPED):
            return all(self.t.is_older(part.ir, self.mark) for part in scalars(value))
        return True

    def _join_numbers(self, values: Sequence[Any], key: Any, begun: bool) -> Any:
        t, named = self.t, isinstance(key, str) and key not in (VALUE, RESULT)
        kind = joined(t, values, variable=named or isinstance(key, List), begun=begun)
        columns: list[list[Value | None]] = [[None] * len(self.regions) for _ in range(kind.width)]
        for place, value in zip(self._arms, values, strict=True):
            with t.within(self.regions[place]):
                for column, part in zip(columns, converted(t, value, kind), strict=True):
                    column[place] = part
        slots = [self.slot(column) for column in columns]
        for slot in slots:
            if named and slot.definition and not slot.name:
                slot.name = key
        result = assemble(kind, slots)
        if isinstance(result, Number) and kind.scalar is I64 and all(map(is_untyped_integer, values)):
            spans = [span for span in map(span_of, values) if span]
            if len(spans) == len(values):
                result.span = min(low for low, _ in spans), max(high for _, high in spans)
                result.literal = key in (VALUE, RESULT) and all(getattr(value, "literal", True) for value in values)
            else:
                result.loose = True
        return result
