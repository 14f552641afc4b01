"""Finds the accesses that the clocks leave unordered: races, and uses of memory that an asynchronous op still has.

Each cell keeps its last write, and the last read and atomic of each plane and queue. A record is one integer: the
time, the agent, and whether the access went through the async proxy.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Instruction
from cube_run.sim.batch import Batch
from cube_run.sim.independent.clocks import DONE, FENCED
from cube_run.sim.independent.cluster import Plane
from cube_run.sim.races import Access, History, Kind
from cube_run.sim.spans import Spans

_AGENT_BITS = 24
_WRITE, _READ = Kind(writes=True, atomic=False), Kind(writes=False, atomic=False)
_PROXIED = ("tma_load", "tma_store", "wgmma")

#: For each asynchronous op, how to know that it is done.
_WAITS = {
    "cp_async": "commit its group and wait for it; other units then need a barrier too",
    "tma_load": "wait on its mbarrier, in the phase that counts its bytes",
    "tma_store": "commit its group and wait for it; other units then need a barrier too",
    "wgmma": "commit its group and wait for it; other planes then need a barrier or an mbarrier too",
}


class Log:
    """The times and the accesses of a whole launch."""

    def __init__(self) -> None:
        self.events: list[tuple[Instruction | None, int, int]] = [(None, 0, 0)]  # by time, with cube and first unit
        self.records: WeakKeyDictionary[History, dict[tuple[Kind, Hashable], Array]] = WeakKeyDictionary()

    def tick(self, instruction: Instruction | None = None, batch: Batch | None = None) -> int:
        self.events.append((instruction, batch.first, int(batch.unit[0])) if batch else (None, 0, 0))
        return len(self.events) - 1


class Touch(NamedTuple):
    """One instruction's accesses to one block. `knowers` and `agents` have one entry, or one for each cell."""

    instruction: Instruction
    kind: Kind
    cells: Array
    time: int
    knowers: Array  # whose knowledge counts
    agents: Array  # who must be waited for
    group: Hashable  # of agents; a later read by one of them replaces this one
    describe: Callable[[int], str]  # by entry
    shared: bool


class Hazards:
    """One plane's sanitiser."""

    def __init__(self, plane: Plane) -> None:
        self._plane, self._cluster = plane, plane.cluster

    def note(self, history: History, access: Access, changes: Array | None = None) -> None:
        """An ordinary access by the active units. For a store, `changes` marks the new values."""
        plane, instruction, cells = self._plane, access.instruction, access.cells
        span, shared = len(cells) // plane.batch.active.count, instruction.operands[0].buffer.space == "shared"
        units, time = plane.active.repeat(span), plane.step(instruction)
        touch = Touch(instruction, Kind.of(instruction), cells, time, units, units, int(plane.units[0]),
                      lambda entry: access.describe(entry // span), shared)  # fmt: skip
        self._touch(history, touch, None if changes is None else changes.repeat(span))

    def overwritten(self, access: Access, place: int, by: int) -> Exception:
        batch = self._plane.batch
        other = batch.name(batch.first, int(batch.unit[batch.active.units[by]]))
        related = Diagnostic(f"it races with this write by {other}", access.instruction.location)
        return batch.finding(f"data race on this write of {access.describe(place)}", access.instruction, place, related)

    def note_async(self, instruction: Instruction, time: int, spans: Spans, writes: bool, knowers: Array,
                   agents: Array) -> None:  # fmt: skip
        """`knowers` and `agents` have one entry, or one for each span."""
        storage, span = spans.storage, spans.size // spans.storage.grain
        if storage.history and len(spans.starts):

            def describe(entry: int) -> str:
                return f"'{storage.name}' at byte {spans.starts[entry // span] - storage.origin}"

            knowers, agents = (np.repeat(each, span) if np.ndim(each) else each for each in (knowers, agents))
            group = instruction.op, int(self._plane.units[0])
            touch = Touch(instruction, _WRITE if writes else _READ, spans.cells, time, knowers, agents, group, describe,
                          shared=storage.writers is not None)  # fmt: skip
            self._touch(storage.history, touch, None)

    def _touch(self, history: History, touch: Touch, changes: Array | None) -> None:
        records = self._cluster.log.records.setdefault(history, {})
        proxied = touch.instruction.op in _PROXIED
        for (kind, _), record in records.items():
            if touch.kind.conflicts(kind) and (old := record[touch.cells]).any():
                unordered = self._unordered(old, touch.knowers, DONE)
                if kind.writes and not touch.shared and len(self._cluster.cubes) > 1:
                    unordered |= self._unpublished(old)
                if changes is not None and kind == _WRITE:  # racing stores of one value are legal
                    unordered &= changes | _is_proxied(old)
                if unordered.any():
                    raise self._race(touch, int(unordered.argmax()), old, kind)
                if proxied and touch.shared and kind.writes:
                    unfenced = self._unordered(old, touch.knowers, FENCED) & ~_is_proxied(old)
                    if unfenced.any():
                        raise self._unfenced(touch, int(unfenced.argmax()), old)
        key = touch.kind, None if touch.kind == _WRITE else touch.group
        if key not in records:
            records[key] = np.zeros(history.cells, np.int64)
        new = _record(touch.time, touch.agents, proxied)
        old = records[key][touch.cells]
        # Another cluster's access is never ordered before a later one, so it must not be forgotten.
        records[key][touch.cells] = np.where((old > 0) & (_time(old) < self._cluster.start), old, new)

    def _unordered(self, old: Array, knowers: Array, level: int) -> Array:
        times = _time(old)
        agents = np.where(times < self._cluster.start, 0, _agent(old))
        known = self._cluster.clocks.known[knowers, level, agents]
        return (old > 0) & ((times < self._cluster.start) | (known < times))

    def _unpublished(self, old: Array) -> Array:
        """An arrival at another cube's mbarrier does not make writes to global memory visible there."""
        rank = _agent(old) // self._plane.batch.kernel.units
        return (_time(old) > self._cluster.synced) & (rank < len(self._cluster.cubes)) & (rank != self._plane.cube.rank)

    def _earlier(self, record: Array) -> tuple[Instruction, str]:
        instruction, cube, first = self._cluster.log.events[_time(record)]
        assert instruction
        if instruction.op in _WAITS:
            return instruction, f"the plane of {self._plane.batch.name(cube, first)}"
        return instruction, self._plane.batch.name(cube, first + int(_agent(record)) % len(self._plane.units))

    def _race(self, touch: Touch, entry: int, old: Array, kind: Kind) -> Exception:
        (other, who), where = self._earlier(old[entry]), touch.describe(entry)
        message, related = f"data race on this {touch.kind} of {where}", f"it races with this {kind} by {who}"
        fix = "put a barrier between the two: cube.sync_cube(), or an arrival at an mbarrier and a wait on it"
        if _time(old[entry]) < self._cluster.start:
            fix = "barriers do not order clusters"
        elif other.op not in _WAITS and self._cluster.log.events[_time(old[entry])][1] != self._plane.batch.first:
            fix = "put cube.barrier.sync_cluster() between the two"
        elif other.op in _WAITS:
            verb = "overwrites" if touch.kind.writes else "reads"
            message = f"this {verb} {where} while a {other.op!r} that {kind}s it may be in flight"
            related, fix = f"{who} started it here", _WAITS[other.op]
        return self._error(message, touch, entry, Diagnostic(related, other.location, fix=fix))

    def _unfenced(self, touch: Touch, entry: int, old: Array) -> Exception:
        other, who = self._earlier(old[entry])
        message = f"missing proxy fence: this {touch.instruction.op!r} may not see a write to {touch.describe(entry)}"
        fix = "call cube.barrier.sync_async_proxy_shared() after the write, before the barrier that follows it"
        return self._error(message, touch, entry, Diagnostic(f"{who} wrote it here", other.location, fix=fix))

    def _error(self, message: str, touch: Touch, entry: int, related: Diagnostic) -> Exception:
        unit = int(touch.knowers[entry] if np.ndim(touch.knowers) else touch.knowers)
        return self._plane.fault(message, touch.instruction, unit if unit in self._plane.units else None, related)


def _record(time: int, agents: Array, proxied: bool) -> Array:
    return (time << _AGENT_BITS | np.int64(agents)) << 1 | proxied


def _time(records: Array) -> Array:
    return records >> (_AGENT_BITS + 1)


def _agent(records: Array) -> Array:
    return (records >> 1) & ((1 << _AGENT_BITS) - 1)


def _is_proxied(records: Array) -> Array:
    return (records & 1) == 1
