"""The variables that a loop carries, and how their types settle.

A variable's type must hold all that it is given, which is known only once the body is lowered. So a loop guesses,
and notes each guess that proves too narrow. Only the outermost loop then starts again, however deep the nest is.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from cube.tracing.aliases import Sources
from cube.tracing.conversions import converted
from cube.tracing.joins import Outcome, blaming
from cube.tracing.promotion import is_untyped_integer, joined
from cube.tracing.structure import cannot_join, copied, is_same, take_apart
from cube.tracing.trace import Trace
from cube.tracing.values import NUMERIC, List, Number, Refusal, Variables, View, assemble, kind_of
from cube.types import Kind
from cube_ir.ir import Location, Region, Value
from cube_ir.types import I64

_MOST_ATTEMPTS = 200
_REWOUND = ("variables", "positions", "memory", "clock", "spent", "repeats")  # what an attempt changes in the trace
_RESUMED = ("location", "frame", "current", "depth", "unrolling", "subject", "folds_all")  # and one that is cut short

#: A variable's name or a list's label, then the places of the parts that lead to one number.
Address = tuple[Hashable, ...]


class Settling:
    """What the attempts at one nest of loops have learnt."""

    def __init__(self, began: int) -> None:
        self.began = began
        self.labels: list[Hashable] = []  # of the lists that this attempt has made
        self.first = True
        self.again = False
        self.found_list = False  # that changes: its items have yet to have a first attempt
        #: A refusal that may come of taking a list's first items for constants, though a helper changes them later.
        self.doubted: tuple[Refusal, Location | None] | None = None
        self.visits: Counter[Hashable] = Counter()
        self.lessons: dict[Hashable, dict[Address, Kind | None]] = {}

    def lessons_for(self, loop: Hashable) -> dict[Address, Kind | None]:
        """Unrolling and inlining bring one source loop round many times, each time with types of its own."""
        self.visits[loop] += 1
        return self.lessons.setdefault((loop, self.visits[loop]), {})

    def label(self, origin: Hashable) -> Hashable:
        """Tells a new list by where it is made, for another attempt may make more lists before it."""
        self.visits[origin] += 1
        self.labels.append(label := (self.began, origin, self.visits[origin]))
        return label


def settled(t: Trace, attempt: Callable[[], Outcome]) -> Outcome:
    if t.settling:
        return attempt()
    t.settling = settling = Settling(t.mark())
    place, declared, reads = {name: getattr(t, name) for name in _RESUMED}, t.frame.declared, len(t.reads)
    growing: tuple[list[Any], ...] = t.current.body, t.prelude.body, t.reads
    ends = [(each, len(each)) for each in growing]
    start = {name: copy.copy(getattr(t, name)) for name in _REWOUND}
    for _ in range(_MOST_ATTEMPTS):
        try:
            outcome = attempt()
        except Refusal as refusal:
            if settling.doubted:
                first, t.location = settling.doubted
                raise first from first.__cause__
            if len(t.reads) == reads:
                raise
            settling.doubted, settling.again, settling.found_list = (refusal, t.location), True, True
        if not settling.again:
            t.settling = None
            return outcome
        for body, end in ends:
            del body[end:]
        vars(t).update({name: copy.copy(value) for name, value in start.items()}, **place)
        t.frame.declared = declared
        settling.first, settling.again, settling.found_list = settling.found_list, False, False
        settling.visits.clear()
        while settling.labels:
            del t.lists[settling.labels.pop()]
    raise Refusal("the types of this loop's variables do not settle", "give their first values a type, as in f32(0)")


class Slot(NamedTuple):
    kind: Kind
    place: int  # of its first scalar among the loop's values
    value: Any  # inside the loop


class Carried:
    def __init__(self, t: Trace, loop: Hashable) -> None:
        assert t.settling
        self.t, self.settling = t, t.settling
        self.lessons = t.settling.lessons_for(loop)
        self.starts: list[Value] = []
        self.arguments: list[Value] = []
        self.slots: dict[Address, Slot] = {}
        self.start: Variables = {}  # the carried variables' values before the loop
        self.copies: dict[int, list[Address]] = defaultdict(list)  # by a value's identity, the slots that are given it
        self.outer, self.mark = t.variables, t.mark()
        self.opened = {*self.lessons}  # as they stood when this attempt began

    def carry(self, key: str | List, value: Any) -> Any:
        """The variable as the loop's body sees it."""
        self.start[key] = value
        with blaming(self.t, key):
            return self._map(value, _root(key), lambda *leaf: self._open(key, *leaf))

    def _map(self, value: Any, address: Address, rule: Callable[[Address, Any, bool], Any], eager: bool = True) -> Any:
        """Rebuilds a value from its leaves. An array's strides are not `eager`: they seldom change."""
        parts = None if self._stays(value, address) else take_apart(self.t, value, self.outer)
        if parts is None:
            return rule(address, value, eager)
        moving = 1 + len(value.shape) if isinstance(value, View) else len(parts.items)
        return parts.rebuild(
            [self._map(item, (*address, at), rule, at < moving) for at, item in enumerate(parts.items)]
        )

    def _stays(self, value: Any, address: Address) -> bool:
        """A list keeps its identity, unless the loop is seen to put another in its place."""
        return isinstance(value, List) and address not in self.opened

    def _open(self, key: str | List, address: Address, value: Any, eager: bool) -> Any:
        t, lesson = self.t, self.lessons.get(address)
        if not isinstance(value, NUMERIC) or not (eager or lesson):
            return value
        learnt = [self._sample(lesson)] if lesson else []
        kind = joined(t, [value, *learnt], variable=True, begun=is_untyped_integer(value))
        arguments = [t.stamp(Value(kind.scalar, key if isinstance(key, str) else "")) for _ in range(kind.width)]
        inside = assemble(kind, arguments)
        if isinstance(inside, Number) and self.settling.first:
            is_literal = isinstance(value, float) or is_untyped_integer(value)
            inside.loose = is_literal and (kind.weak or kind.scalar is I64)
        self.slots[address] = Slot(kind, len(self.arguments), inside)
        self.starts += converted(t, value, kind)
        self.arguments += arguments
        return inside

    def next_values(self, variables: Variables, region: Region) -> list[Value]:
        """What a path that ends in `region` hands to the next iteration, or out of the loop."""
        t, values = self.t, [*self.arguments]
        for key, start in self.start.items():
            if key not in variables:
                continue
            with blaming(t, key):
                for address, old, new in self._pairs(start, variables[key], _root(key), variables):
                    slot = self.slots.get(address)
                    if not slot and is_same(old, new):
                        continue
                    if not isinstance(old, NUMERIC) or not isinstance(new, NUMERIC):
                        raise cannot_join(old, new)
                    if slot:
                        self.copies[id(new)].append(address)
                    known = slot.value if slot else old
                    kind = joined(t, [self._known(address, known), new], variable=True)
                    if slot and kind == slot.kind:
                        with t.within(region):
                            values[slot.place : slot.place + kind.width] = converted(t, new, kind)
                    else:
                        self.learn(address, kind)
        self._pass_on_lessons()
        return values

    def _pass_on_lessons(self) -> None:
        """In `a, b, c = b, c, x`, all that `c` learns holds for `b` and `a`: no need of an attempt for each."""
        pending = [address for address in self.lessons if address in self.slots]
        while pending:
            source = self.slots[address := pending.pop()].value
            given = self._known(address, source)
            for target in self.copies.get(id(source), ()) if given is not source else ():
                known = self._known(target, self.slots[target].value)
                with suppress(Refusal):  # the next attempt reports it, at its line
                    if (kind := joined(self.t, [known, given], variable=True)) != kind_of(known):
                        self.learn(target, kind)
                        pending.append(target)

    def _known(self, address: Address, value: Any) -> Any:
        """The slot's value, or one of the wider type that another path has already shown it to need."""
        lesson, slot = self.lessons.get(address), self.slots.get(address)
        if not lesson or (slot and joined(self.t, [value, self._sample(lesson)]) == slot.kind):
            return value
        return self._sample(lesson)

    def _sample(self, kind: Kind) -> Any:
        return assemble(kind, [self.t.stamp(Value(kind.scalar)) for _ in range(kind.width)])

    def learn(self, address: Address, kind: Kind | None) -> None:
        self.lessons[address] = kind
        self.settling.again = True
        self.settling.found_list |= kind is None

    def _pairs(self, old: Any, new: Any, address: Address, variables: Variables) -> Iterator[tuple[Address, Any, Any]]:
        if self._stays(old, address):
            if new is not old:
                self.learn(address, None)
            return
        before, after = take_apart(self.t, old, self.outer), take_apart(self.t, new, variables)
        if before and after and before.form == after.form:
            for at, pair in enumerate(zip(before.items, after.items, strict=True)):
                yield from self._pairs(pair[0], pair[1], (*address, at), variables)
        elif before or (after and not isinstance(new, NUMERIC)):
            raise cannot_join(old, new)
        else:
            yield address, old, new

    def sources(self, copies: Variables, variables: Variables) -> Sources:
        """What the lists of the carried variables in `copies` stand for, on a path that has `variables`."""
        found: Sources = {}
        for key in self.start:
            if key in variables or isinstance(key, List):
                given = key.items(variables) if isinstance(key, List) else variables[key]
                found.update(copied(self.t, copies[key], given, variables, self.mark))
        return found

    def after(self, results: list[Value]) -> Variables:
        """The carried variables once the loop is over."""

        def leaf(address: Address, value: Any, _: bool) -> Any:
            slot = self.slots.get(address)
            if not slot:
                return value
            lesson = self._known(address, slot.value)
            if lesson is not slot.value:
                return lesson  # this attempt is lost, but what follows may as well learn from the right type
            result = assemble(slot.kind, results[slot.place : slot.place + slot.kind.width])
            if isinstance(result, Number) and isinstance(value, Number):
                result.loose = value.loose and slot.value.loose
            return result

        variables = {}
        for key, start in self.start.items():
            with blaming(self.t, key):
                variables[key] = self._map(start, _root(key), leaf)
        return variables


def _root(key: str | List) -> Address:
    return (key if isinstance(key, str) else key.label,)
