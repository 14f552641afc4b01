"""Refuses a kernel in which it would show that a list chosen at run time is a copy.

r = p if c else q        Where paths meet, `r` gets a list of its own,
r[0] = 1                 so this write
y = p[0]                 is not seen here.

Each path keeps a history of its writes and joins. From every read, `check` walks back to the writes to other lists,
and on from there with both lists. If some way back leads the two to one list, the read has missed that write.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from cube.tracing.values import List, Refusal, Variables
from cube_ir.ir import Location

if TYPE_CHECKING:
    from cube.tracing.trace import Trace

#: Among the variables, a path's latest `Event`. The key is a list, so that it passes through helpers as lists do.
HISTORY = List((), -1, "<history>")
#: For each copy, the list that it stands for on one path.
Sources = dict[List, List]


class Way(NamedTuple):
    """One way into an event."""

    previous: Event | None
    sources: Sources


@dataclass(eq=False, repr=False, slots=True)
class Event:
    """A write to a list, or a meeting of paths."""

    ways: list[Way]
    clock: int
    location: Location | None
    written: List | None = None


class Read(NamedTuple):
    after: Event | None
    list: List
    location: Location | None


def way_from(variables: Variables, sources: Sources) -> Way:
    return Way(variables.get(HISTORY), sources)


def note_write(t: Trace, target: List) -> None:
    t.variables[HISTORY] = Event([way_from(t.variables, {})], t.clock, t.location, target)


def meeting(t: Trace, ways: Sequence[Way]) -> Event | None:
    if all(way.previous is ways[0].previous and not way.sources for way in ways):
        return ways[0].previous
    return Event([*ways], t.clock, t.location)


def check(t: Trace) -> None:
    if not any(each.is_copy for each in t.lists.values()):
        return
    joined = _joined_lists(t.reads)
    seen: set[tuple[Event, tuple[List, ...]]] = set()
    for read in t.reads:
        # Each has the list that is read and, once a write is passed, the list that is written.
        pending: list[tuple[Event | None, tuple[List, ...], Event | None]] = [(read.after, (read.list,), None)]
        while pending and read.list in joined:
            event, lists, write = pending.pop()
            if write and lists[0] is lists[1]:
                t.location = write.location
                raise _missed(read)
            if not event or (event, lists) in seen or any(each.born > event.clock for each in lists):
                continue
            if write and not any(each.is_copy for each in lists):
                continue
            seen.add((event, lists))
            for previous, sources in event.ways:
                pending.append((previous, tuple(sources.get(each, each) for each in lists), write))
            if event.written and not write:
                pending += [(event, (lists[0], other), event) for other in _others(event.written, lists[0])]


def _joined_lists(reads: Sequence[Read]) -> set[List]:
    """The copies and their sources. No other list can miss a write, and most lists are of that kind."""
    found, seen, pending = set[List](), set[Event](), [read.after for read in reads]
    while pending:
        if (event := pending.pop()) and event not in seen:
            seen.add(event)
            for previous, sources in event.ways:
                found.update(sources, sources.values())
                pending.append(previous)
    return found


def _others(written: List, read: List) -> Iterator[List]:
    """The lists that a write changes, other than through `read`. One that an index chose passes its writes on."""
    if written is not read and written.chosen:
        for original in written.chosen.originals:
            yield from _others(original, read)
    elif written is not read:
        yield written


def _missed(read: Read) -> Refusal:
    where = f"line {read.location.line}" if read.location else "a later line"
    return Refusal(
        f"this changes a list that {where} may read by another name, and one of the two is chosen at run time, "
        "so it is a copy that the change would not reach",
        "write list(...) where it is chosen if a copy is meant; to share it, keep the items in cube.local(...)",
    )
