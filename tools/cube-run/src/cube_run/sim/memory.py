"""Buffers, and the ops that access them. Whatever a kernel vouches for, nothing outside a buffer is touched."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from cube_ir import arrays
from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic, KernelIndexError
from cube_ir.ir import Instruction, Value
from cube_ir.types import BOOL, U8, U64, Scalar
from cube_lower.effects import accessed_type
from cube_lower.shared_memory import allocation_bytes
from cube_run.arrays.spans import Span, spans_of
from cube_run.arrays.view import View
from cube_run.sim import atomics
from cube_run.sim.batch import Batch
from cube_run.sim.plan import Plan
from cube_run.sim.races import Access, History, Sanitiser


@dataclass
class Storage:
    """Where one buffer lies in a block of bytes, which it shares with the buffers that it may overlap.

    The sanitiser sees a block as cells of `grain` bytes: every access covers whole cells.
    """

    name: str
    block: Array
    grain: int
    origin: int  # the byte of element zero
    start: int  # the first byte that belongs to the buffer
    stop: int
    history: History | None = None  # None where no race is possible
    gaps: Array | None = None  # by cell, for an argument that skips some between `start` and `stop`
    copies: Array | None = None  # by unit of the batch, the bytes from the first copy of the buffer to its own
    writers: Array | None = None  # by cell, the number of the shared or local array that wrote it last
    number: int = 0
    view: View | None = None  # of an argument

    def elements(self, type: Scalar) -> Array:
        skipped = self.origin % type.size
        count = (len(self.block) - skipped) // type.size
        return self.block[skipped : skipped + count * type.size].view(arrays.dtype(type))


def map_arguments(plan: Plan, views: Mapping[str, View]) -> dict[Value, Storage]:
    """The arrays that the kernel accesses. Those that overlap share a block and its history."""
    values = {each.name: each.value for each in plan.kernel.parameters if each.value in plan.grains}
    views = {name: views[name] for name in values}
    empty = [Span(view.address, view.address, [name]) for name, view in views.items() if view.is_empty]
    storages = {}
    for span in *spans_of(views), *empty:
        group, size = {name: views[name] for name in span.names}, span.high - span.low
        grain = math.gcd(
            *(math.gcd(plan.grains[values[n]], view.element.size, view.address - span.low) for n, view in group.items())
        )
        history = History(size // grain) if any(values[name] in plan.written for name in group) else None
        for name, view in group.items():
            block = view._replace(address=span.low, element=U8, shape=(size,), strides=(1,)).to_numpy(np.uint8)
            origin, start, stop = (address - span.low for address in (view.address, *view.bounds()))
            storages[values[name]] = storage = Storage(name, block, grain, origin, start, stop, history, view=view)
            storage.gaps = _gaps(view, storage)
    return storages


def _gaps(view: View, storage: Storage) -> Array | None:
    axes = sorted((abs(stride), extent) for stride, extent in zip(view.strides, view.shape, strict=True) if extent > 1)
    covered = view.element.size
    for stride, extent in axes:
        if stride > covered:
            break
        covered += stride * (extent - 1)
    if covered >= storage.stop - storage.start:
        return None
    gaps, grain = np.ones(len(storage.block) // storage.grain, bool), storage.grain
    strides, shape = zip(*((stride // grain, extent) for stride, extent in axes if stride), strict=True)
    cells = np.lib.stride_tricks.as_strided(
        gaps[storage.start // grain :], (*shape, view.element.size // grain), (*strides, 1)
    )
    cells[...] = False
    return gaps


def allocate(plan: Plan, batch: Batch) -> dict[Value, Storage]:
    """A batch's shared and local arrays."""
    return allocate_shared(plan, batch.cube) | allocate_locals(plan, batch)


def allocate_shared(plan: Plan, cubes: Array) -> dict[Value, Storage]:
    """`cubes` says which copy each unit sees. The arrays lie as they do on every target, so packed ones overlap."""
    return _allocate(plan, plan.shared.offsets, plan.shared.size, cubes)


def allocate_locals(plan: Plan, batch: Batch) -> dict[Value, Storage]:
    storages: dict[Value, Storage] = {}
    for local in plan.locals:
        storages |= _allocate(plan, {local.result: 0}, allocation_bytes(local), np.arange(batch.size))
    return storages


def _allocate(plan: Plan, offsets: Mapping[Value, int], size: int, owners: Array) -> dict[Value, Storage]:
    accessed = {value: offset for value, offset in offsets.items() if value in plan.grains}
    if not accessed:
        return {}
    size += -size % U64.size
    grain = math.gcd(*(plan.grains[value] for value in accessed), *accessed.values())
    block = np.zeros(size * (owners[-1] + 1), np.uint8)
    history, writers = History(len(block) // grain), np.zeros(len(block) // grain, np.min_scalar_type(len(accessed)))
    storages = {}
    for number, (value, offset) in enumerate(accessed.items(), start=1):
        assert value.definition
        space, stop = value.buffer.space, offset + allocation_bytes(value.definition)
        storages[value] = storage = Storage(value.name or space, block, grain, offset, offset, stop)
        storage.history = history if space == "shared" else None
        storage.copies, storage.writers, storage.number = owners * size, writers, number
    return storages


class Memory:
    """Runs the memory ops for a batch's active units."""

    def __init__(self, batch: Batch, races: Sanitiser) -> None:
        self._batch = batch
        self._races = races
        self.changes = 0  # counts the instructions that changed anything

    def load(self, instruction: Instruction, storage: Storage, index: Array) -> Array:
        type = instruction.result.scalar
        positions, access = self._locate(instruction, storage, index)
        self.note(storage, access)
        self.require_written(storage, access)
        taken = storage.elements(U8)[positions] != 0 if type is BOOL else storage.elements(type)[positions]
        return self._batch.active.spread(taken)

    def store(self, instruction: Instruction, storage: Storage, index: Array, values: Array) -> None:
        type = accessed_type(instruction)
        positions, access = self._locate(instruction, storage, index)
        elements = storage.elements(type).view(arrays.bits_dtype(type))
        bits = self._batch.active.take(values).view(elements.dtype)
        changes, plain = elements[positions] != bits, instruction.op == "store"
        if storage.writers is not None:
            fresh = storage.writers[access.cells] != storage.number
            changes |= fresh.reshape(len(bits), -1).any(axis=1)
            storage.writers[access.cells] = storage.number
        self.note(storage, access, changes if plain else None)
        elements[positions] = bits
        self.changes += changes.any()
        if plain and storage.history and (lost := elements[positions] != bits).any():
            place = int(lost.argmax())
            raise self._races.overwritten(access, place, int(((positions == positions[place]) & ~lost).argmax()))

    def update(self, instruction: Instruction, storage: Storage, index: Array, *operands: Array) -> Array:
        type, active = instruction.result.scalar, self._batch.active
        positions, access = self._locate(instruction, storage, index)
        self.note(storage, access)
        if storage.writers is not None and instruction.attributes.get("kind") == "exchange":
            storage.writers[access.cells] = storage.number
        self.require_written(storage, access)
        elements = storage.elements(type)
        before = elements[positions].tobytes()
        old = atomics.update(elements, positions, atomics.update_rule(instruction), [*map(active.take, operands)])
        self.changes += elements[positions].tobytes() != before
        return active.spread(old)

    def _locate(self, instruction: Instruction, storage: Storage, index: Array) -> tuple[Array, Access]:
        """Each active unit's position in `storage.elements`, and the cells that they touch."""
        size, active = accessed_type(instruction).size, self._batch.active
        index = active.take(index).astype(np.int64, copy=False)
        describe = partial(_element, storage, index, size)
        least, most = -((storage.origin - storage.start) // size), (storage.stop - storage.origin) // size - 1
        if index.min() < least or index.max() > most:
            raise self._outside(instruction, storage, index, (index < least) | (index > most))
        positions = index + storage.origin // size
        if storage.copies is not None:
            positions += active.take(storage.copies) // size
        cells, span = positions, size // storage.grain
        if span > 1:
            cells = (positions[:, None] * span + (storage.origin % size // storage.grain + np.arange(span))).ravel()
        if storage.gaps is not None and storage.gaps[cells].any():
            raise self._outside(instruction, storage, index, storage.gaps[cells].reshape(-1, span).any(axis=1))
        return positions, Access(instruction, cells, describe)

    def note(self, storage: Storage, access: Access, changes: Array | None = None) -> None:
        if storage.history:
            self._races.note(storage.history, access, changes)

    def require_written(self, storage: Storage, access: Access) -> None:
        if storage.writers is not None and (unwritten := storage.writers[access.cells] != storage.number).any():
            place = int(unwritten.argmax()) * self._batch.active.count // len(unwritten)
            message = f"this reads {access.describe(place)}, which has not been written"
            definition = access.instruction.operands[0].definition
            assert definition
            related = Diagnostic(f"the contents of this {definition.op} array start unspecified", definition.location)
            raise self._batch.finding(message, access.instruction, place, related)

    def _outside(self, instruction: Instruction, storage: Storage, index: Array, outside: Array) -> Exception:
        place = int(outside.argmax())
        message = f"this unchecked access is outside '{storage.name}', at element offset {index[place]}"
        return KernelIndexError(*self._batch.finding(message, instruction, place).diagnostics)


def _element(storage: Storage, index: Array, size: int, place: int) -> str:
    """An argument's element by its subscript. The IR keeps no shape for shared and local arrays."""
    if not (view := storage.view):
        return f"'{storage.name}' at element offset {index[place]}"
    rest, subscript = storage.origin - storage.start + int(index[place]) * size, [0] * len(view.shape)
    for axis in sorted(range(len(subscript)), key=lambda axis: -abs(view.strides[axis])):
        stride, last = view.strides[axis], view.shape[axis] - 1
        steps = min(rest // abs(stride), last) if stride else 0
        rest -= steps * abs(stride)
        subscript[axis] = last - steps if stride < 0 else steps
    return f"{storage.name}{subscript}"
