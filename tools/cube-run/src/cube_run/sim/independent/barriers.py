"""Barriers among planes, and mbarriers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic, KernelError
from cube_ir.ir import Instruction
from cube_ir.nvidia.rules import MOST_PENDING
from cube_ir.types import U64
from cube_lower.faults import DIVERGENT_BARRIER
from cube_run.sim.independent.clocks import DONE
from cube_run.sim.independent.cluster import Cube, Plane, Visit
from cube_run.sim.memory import Storage
from cube_run.sim.registers import require_whole_planes
from cube_run.sim.spans import byte_index, locate


class MBarrier:
    """A phase ends when `count` arrivals have come and no bytes are awaited."""

    def __init__(self, name: str, count: int, made: Visit) -> None:
        self.name, self.count, self.made = name, count, made
        self.pending, self.bytes = count, 0
        self.changes = 0
        self.ends: list[int] = []  # the time at which each phase ended
        self._cluster = made.plane.cluster
        # The first agent gathers what arrivals know, and copies work in its name. The second keeps the last phase's.
        self.agent = self._cluster.clocks.new_agents(2)
        self.outcome = self.agent + 1

    @property
    def phase(self) -> int:
        return len(self.ends)

    def has_changed(self, seen: int) -> bool:
        return self.changes != seen

    def change(self, arrivals: int = 0, bytes: int = 0) -> None:
        self.changes += 1
        self.pending -= arrivals
        self.bytes += bytes
        if not self.pending and not self.bytes:
            self.pending = self.count
            self.ends.append(self._cluster.log.tick())
            self._cluster.clocks.learn(self.agent, self.agent, self.ends[-1])
            self._cluster.clocks.tell(self.outcome, self.agent)


class Barriers:
    def __init__(self, plane: Plane) -> None:
        self._plane, self._batch, self._cluster, self._clocks = plane, plane.batch, plane.cluster, plane.cluster.clocks
        self.handlers: dict[str, Callable[..., Any]] = {
            "sync_plane": self._sync_plane,
            "sync_cube": self._sync_cube,
            "cube_any": self._sync_cube,
            "sync_warpgroup": self._sync_warpgroup,
            "sync_cluster": self._sync_cluster,
            "sync_async_proxy_shared": self._proxy_fence,
            "mbarrier_init": self._init,
            "mbarrier_arrive": partial(self._arrive, 1),
            "mbarrier_expect": partial(self._arrive, 0),
            "mbarrier_arrive_at": self._arrive_at,
            "mbarrier_wait": self._wait,
        }

    def _sync_plane(self, instruction: Instruction) -> None:
        self._clocks.tell(self._plane.active, self._plane.active)

    def _proxy_fence(self, instruction: Instruction) -> None:
        self._clocks.fence(self._plane.active)

    def _sync_cube(self, instruction: Instruction, vote: Array = np.False_) -> Array:
        batch, cube, everyone = self._batch, self._plane.cube, instruction.op == "cube_any"
        if not (batch.active.mask | (batch.retired & (not everyone))).all():
            raise self._plane.fault(DIVERGENT_BARRIER, instruction)

        def expected() -> list[Plane]:
            # Like the chip, it waits for a retired plane until that has ended.
            return [each for each in cube.planes if everyone or not (each.finished and each.batch.retired.all())]

        self._cluster.other_changes += everyone  # a vote is another plane's value
        votes = self._meet((cube, instruction), instruction, expected, batch.active.take(vote).any())
        return np.any(votes)

    def _sync_warpgroup(self, instruction: Instruction) -> None:
        require_whole_planes(self._batch, instruction)
        planes = self._plane.warpgroup(instruction)
        self._meet((planes[0], instruction), instruction, lambda: planes)

    def _sync_cluster(self, instruction: Instruction) -> None:
        require_whole_planes(self._batch, instruction)
        self._meet("cluster", instruction, lambda: self._cluster.planes)

    def _meet(self, key: Any, instruction: Instruction, expected: Callable[[], Sequence[Plane]],
              vote: Array = None) -> list[Array]:  # fmt: skip
        def close(gifts: list[tuple[Array, Array]]) -> None:
            units = np.concatenate([units for units, _ in gifts])
            self._clocks.tell(units, units)
            if instruction.op == "sync_cluster":
                self._cluster.synced = self._cluster.log.tick()

        return [vote for _, vote in self._plane.meet(key, instruction, expected, (self._plane.units, vote), close)]

    def places(self, instruction: Instruction, storage: Storage, index: Array, operand: int = 0) -> list[int]:
        """For each active unit, its mbarrier's byte in the shared block."""
        index = byte_index(self._batch, instruction, operand, index)
        places: list[int] = locate(
            self._batch, instruction, storage, index, U64.size, U64.size, "this mbarrier"
        ).tolist()
        return places

    def find(self, instruction: Instruction, cube: Cube, place: int, units: Array) -> MBarrier:
        """The mbarrier, once it is sure that it was made before `units` use it."""
        barrier, first = cube.barriers.get(place), int(np.ravel(units)[0])
        if barrier and (self._clocks.known[units, DONE, barrier.made.unit] >= barrier.made.time).all():
            return barrier
        sync = "cube.sync_cube()" if cube is self._plane.cube else "cube.barrier.sync_cluster()"
        made = [Diagnostic("it is initialised here", barrier.made.instruction.location)] if barrier else []
        message = "this uses an mbarrier that may not have been initialised yet"
        raise self._plane.fault(message, instruction, first, *made, fix=f"call cube.barrier.init, then {sync}")

    def cube_at(self, instruction: Instruction, rank: int, unit: int) -> Cube:
        if not 0 <= rank < len(self._cluster.cubes):
            message = f"this names cube {rank} of a cluster of {len(self._cluster.cubes)}"
            raise self._plane.fault(message, instruction, unit)
        return self._cluster.cubes[rank]

    def arrive(self, instruction: Instruction, barrier: MBarrier, unit: int, arrivals: int, bytes: int = 0) -> None:
        if arrivals > barrier.pending:
            message = f"this is one arrival too many for {barrier.name}, which was initialised for {barrier.count}"
            raise self._plane.fault(message, instruction, unit)
        barrier.change(arrivals, self._in_range(instruction, "the bytes to expect", bytes, 0, MOST_PENDING, unit))

    def _by_barrier(self, instruction: Instruction, storage: Storage, index: Array,
                    numbers: Array) -> Iterator[tuple[int, int, Array]]:  # fmt: skip
        """Each distinct place and number, with the units that gave it."""
        groups: dict[tuple[int, int], list[int]] = {}
        given = zip(self.places(instruction, storage, index), self._batch.active.take(numbers).tolist(), strict=True)
        for unit, key in zip(self._plane.active.tolist(), given, strict=True):
            groups.setdefault(key, []).append(unit)
        return ((place, number, np.array(units)) for (place, number), units in groups.items())

    def _init(self, instruction: Instruction, storage: Storage, index: Array, counts: Array) -> None:
        plane, time = self._plane, self._plane.step(instruction)
        for place, count, (unit, *_) in self._by_barrier(instruction, storage, index, counts):
            self._in_range(instruction, "an mbarrier's count", count, 1, MOST_PENDING, unit)
            name = f"'{storage.name}'[{(place - storage.origin) // U64.size}]"
            plane.cube.barriers[place] = MBarrier(name, count, Visit(time, instruction, plane, unit))

    def _arrive(self, arrivals: int, instruction: Instruction, storage: Storage, index: Array, sizes: Array) -> None:
        for place, size, units in self._by_barrier(instruction, storage, index, sizes):
            barrier = self.find(instruction, self._plane.cube, place, units)
            if arrivals:
                self._clocks.tell(barrier.agent, units)
            for unit in units.tolist():
                self.arrive(instruction, barrier, unit, arrivals, size)

    def _arrive_at(self, instruction: Instruction, storage: Storage, index: Array, ranks: Array) -> None:
        time = self._plane.step(instruction)
        for place, rank, units in self._by_barrier(instruction, storage, index, ranks):
            cube = self.cube_at(instruction, rank, units[0])
            barrier = self.find(instruction, cube, place, units)
            self._clocks.tell(barrier.agent, units)
            for unit in units.tolist():
                cube.visits[unit] = Visit(time, instruction, self._plane, unit)
                self.arrive(instruction, barrier, unit, 1)

    def _wait(self, instruction: Instruction, storage: Storage, index: Array, parities: Array) -> None:
        for place, parity, units in self._by_barrier(instruction, storage, index, parities):
            self._in_range(instruction, "a parity", parity, 0, 1, units[0])
            self._await(instruction, self.find(instruction, self._plane.cube, place, units), parity, units)

    def _await(self, instruction: Instruction, barrier: MBarrier, parity: int, units: Array) -> None:
        def explain() -> KernelError:
            state = (
                f"{barrier.name} is in phase {barrier.phase} and lacks {barrier.pending} of {barrier.count} arrivals"
            )
            fix = "check the count given to cube.barrier.init" if 0 < barrier.pending < barrier.count else ""
            if barrier.bytes:
                state += f"; it expects {abs(barrier.bytes)} bytes {'more' if barrier.bytes > 0 else 'fewer'} than came"
                fix = "expect exactly the bytes of the tiles that are copied in each phase"
            return self._plane.fault("this wait can never end", instruction, units[0], notes=(state,), fix=fix)

        while barrier.phase % 2 == parity:  # each arrival wakes the plane, which shows that its wait is getting on
            self._cluster.scheduler.wait(partial(barrier.has_changed, barrier.changes), explain)
        # On the chip the barrier may still be in the earliest phase that a unit does not know to have ended.
        # If that has the other parity, the wait may pass at once, and so proves nothing.
        times = self._clocks.known[units, DONE, barrier.agent].tolist()
        earliest = np.array([bisect_right(barrier.ends, time) for time in times])
        waited = earliest % 2 == parity
        if (overtaken := waited & (earliest + 1 < barrier.phase)).any():
            message = f"this wait may miss a phase: {barrier.name} ends two more without waiting for this unit"
            raise self._plane.fault(message, instruction, units[overtaken][0])
        self._clocks.tell(units[waited], barrier.outcome)

    def _in_range(self, instruction: Instruction, what: str, number: int, low: int, high: int, unit: int) -> int:
        if not low <= number <= high:
            raise self._plane.fault(f"{what} must be from {low} to {high}, not {number}", instruction, unit)
        return number
