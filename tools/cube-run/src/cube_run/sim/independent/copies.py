"""cp.async and TMA."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from cube_ir.arrays import Array
from cube_ir.ir import Constant, Instruction, Value
from cube_ir.nvidia.layouts import CHUNK, LANES, swizzled, tile_alignment
from cube_ir.nvidia.rules import TMA_ALIGNMENT
from cube_run.arrays.view import View
from cube_run.sim.independent.barriers import Barriers
from cube_run.sim.independent.cluster import Groups, Plane, Visit
from cube_run.sim.independent.hazards import Hazards
from cube_run.sim.memory import Storage
from cube_run.sim.spans import Spans, byte_index, locate


class _Queues:
    """An agent for each lane, with its groups."""

    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._groups = [Groups() for _ in range(LANES)]

    @cached_property
    def agents(self) -> Array:
        return self._plane.cluster.clocks.new_agents(LANES) + np.arange(LANES)

    def commit(self, instruction: Instruction) -> None:
        time = self._plane.step(instruction)
        for lane in self._plane.batch.active.units:
            self._groups[lane].commit(time)

    def wait(self, instruction: Instruction) -> None:
        plane, lanes = self._plane, self._plane.batch.active.units
        times = [self._groups[lane].wait(instruction.attributes["pending"]) for lane in lanes]
        plane.cluster.clocks.learn(plane.active, self.agents[lanes], times)


class Copies:
    def __init__(self, plane: Plane, hazards: Hazards, barriers: Barriers, views: Mapping[Value, View]) -> None:
        self._plane, self._batch, self._hazards, self._barriers = plane, plane.batch, hazards, barriers
        self._views = views
        self._copying, self._reading, self._storing = (_Queues(plane) for _ in range(3))
        self.handlers: dict[str, Callable[..., Any]] = {
            "cp_async": self._cp_async,
            "cp_async_commit_group": self._copying.commit,
            "cp_async_wait_group": self._copying.wait,
            "mbarrier_track_cp_async": self._track,
            "tma_load": self._load,
            "tma_store": self._store,
            "tma_commit_group": self._commit_stores,
            "tma_wait_group": self._wait_for_stores,
        }

    def _cp_async(self, instruction: Instruction, source: Storage, start: Array, tile: Storage, index: Array,
                  valid: Array) -> None:  # fmt: skip
        plane, batch, size = self._plane, self._batch, instruction.attributes["bytes"]
        valid, element = batch.active.take(valid), instruction.operands[0].scalar.size
        if (wrong := (valid < 0) | (valid > size) | (valid % element != 0)).any():
            message = f"this reads {valid[wrong][0]} bytes, but must read whole elements and at most {size} bytes"
            raise batch.finding(message, instruction, int(wrong.argmax()))
        start, index = byte_index(batch, instruction, 0, start), byte_index(batch, instruction, 2, index)
        starts = locate(batch, instruction, source, start, valid, size, "the source of this copy")
        target = Spans(tile, locate(batch, instruction, tile, index, size, size, "the destination of this copy"), size)
        copied = np.arange(0, size, element) < valid[:, None]
        owners, agents = copied.nonzero()[0], batch.active.take(self._copying.agents)
        read = Spans(source, np.add.outer(starts, np.arange(0, size, element))[copied], element)
        time = plane.step(instruction)
        self._hazards.note_async(instruction, time, read, False, plane.active[owners], agents[owners])
        self._hazards.note_async(instruction, time, target, True, plane.active, agents)
        data = np.zeros((*copied.shape, element), np.uint8)
        data[copied] = read.read()
        plane.cluster.other_changes += target.write(rows := data.reshape(-1, size))
        if (lost := (target.read() != rows).any(axis=1)).any():
            raise batch.finding(f"two lanes copy to the same place in '{tile.name}'", instruction, int(lost.argmax()))

    def _track(self, instruction: Instruction, storage: Storage, index: Array) -> None:
        plane, barriers, time = self._plane, self._barriers, self._plane.step(instruction)
        agents = self._batch.active.take(self._copying.agents)
        for place, unit, agent in zip(barriers.places(instruction, storage, index), plane.active, agents, strict=True):
            barrier = barriers.find(instruction, plane.cube, place, unit)
            plane.cluster.clocks.learn(barrier.agent, agent, time)
            barriers.arrive(instruction, barrier, unit, 1)

    def _load(self, instruction: Instruction, array: Storage, tile: Storage, index: Array, barrier: Storage,
              which: Array, masks: Array, *corner: Array) -> None:  # fmt: skip
        plane, barriers, take = self._plane, self._barriers, self._batch.active.take
        places, starts = barriers.places(instruction, barrier, which, 3), self._tile_starts(instruction, tile, index)
        for unit, start, place, mask, *at in zip(
            plane.active, starts, places, *map(take, (masks, *corner)), strict=True
        ):
            read, offsets, inside = self._box(instruction, array, at, unit)
            data = np.zeros((len(offsets), read.size), np.uint8)
            data[inside] = read.read()
            if not mask and not isinstance(instruction.operands[5], Constant):
                raise plane.fault("the mask of this multicast names no cube", instruction, unit)
            ranks = [rank for rank in range(32) if mask >> rank & 1] or [plane.cube.rank]
            for cube in map(partial(barriers.cube_at, instruction, unit=unit), ranks):
                target = Spans(cube.shared[instruction.operands[1]], start + offsets, read.size)
                counter, time = barriers.find(instruction, cube, place, unit), plane.step(instruction)
                self._hazards.note_async(instruction, time, read, False, unit, counter.agent)
                self._hazards.note_async(instruction, time, target, True, unit, counter.agent)
                plane.cluster.other_changes += target.write(data)
                cube.visits[counter.agent] = Visit(time, instruction, plane, unit)
                counter.change(bytes=-data.size)

    def _store(self, instruction: Instruction, array: Storage, tile: Storage, index: Array, *corner: Array) -> None:
        plane, active = self._plane, self._batch.active
        starts = self._tile_starts(instruction, tile, index)
        for lane, start, *at in zip(active.units, starts, *map(active.take, corner), strict=True):
            unit, reader, writer = plane.units[lane], self._reading.agents[lane], self._storing.agents[lane]
            if min(at) < 0:
                raise plane.fault(f"a TMA store cannot start at the negative coordinate {min(at)}", instruction, unit)
            target, offsets, inside = self._box(instruction, array, at, unit)
            source, time = Spans(tile, start + offsets[inside], target.size), plane.step(instruction)
            self._hazards.note_async(instruction, time, source, False, unit, reader)
            require_written(plane, instruction, source)
            self._hazards.note_async(instruction, time, target, True, unit, writer)
            plane.cluster.other_changes += target.write(source.read())
            plane.cube.visits[reader] = Visit(time, instruction, plane, unit)

    def _commit_stores(self, instruction: Instruction) -> None:
        self._reading.commit(instruction)
        self._storing.commit(instruction)

    def _wait_for_stores(self, instruction: Instruction) -> None:
        self._reading.wait(instruction)
        if not instruction.attributes.get("read"):
            self._storing.wait(instruction)

    def _tile_starts(self, instruction: Instruction, tile: Storage, index: Array) -> Array:
        attributes, batch = instruction.attributes, self._batch
        size = math.prod(attributes["box"]) * instruction.operands[1].scalar.size
        alignment = max(TMA_ALIGNMENT, tile_alignment(attributes["swizzle"]))
        return locate(batch, instruction, tile, byte_index(batch, instruction, 1, index), size, alignment, "this tile")

    def _box(self, instruction: Instruction, array: Storage, corner: Sequence[Array],
             unit: int) -> tuple[Spans, Array, Array]:  # fmt: skip
        """The box's elements that are in the array; then each element's byte in the tile, and whether it is in."""
        view, box = self._views[instruction.operands[0]], instruction.attributes["box"]
        size = view.element.size
        if corner[-1] * size % CHUNK:
            message = (
                f"this box is misaligned: it starts {corner[-1] * size} bytes into a row, not a multiple of {CHUNK}"
            )
            raise self._plane.fault(message, instruction, unit)
        coordinates = np.indices(box).reshape(len(box), -1).T + np.array(corner, np.int64)
        inside = ((coordinates >= 0) & (coordinates < view.shape)).all(axis=1)
        spans = Spans(array, array.origin + coordinates[inside] @ np.array(view.strides, np.int64), size)
        return spans, swizzled(np.arange(len(coordinates)) * size, instruction.attributes["swizzle"]), inside


def require_written(plane: Plane, instruction: Instruction, spans: Spans) -> None:
    storage = spans.storage
    assert storage.writers is not None
    if (unwritten := storage.writers[spans.cells] != storage.number).any():
        byte = spans.cells[unwritten.argmax()] * storage.grain - storage.origin
        raise plane.fault(f"this reads '{storage.name}' at byte {byte}, which has not been written", instruction)
