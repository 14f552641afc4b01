"""`mma`, `ldmatrix` and `stmatrix`, with the elements in the lanes where NVIDIA's chips have them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cube_ir import arrays
from cube_ir.arrays import Array
from cube_ir.ir import Instruction
from cube_ir.nvidia import layouts
from cube_ir.nvidia.forms import MATRIX_FORMS, Mma
from cube_ir.nvidia.layouts import CHUNK, LANES
from cube_ir.types import E2M1, E2M3, E3M2, F64, I64, TF32, Scalar
from cube_run.sim.batch import Active, Batch
from cube_run.sim.memory import Memory, Storage
from cube_run.sim.races import Access
from cube_run.sim.spans import Spans, byte_index, locate

LANE = np.arange(LANES)[:, None]

#: The bits of an element that the tensor cores look at, where those are not all.
_READ_BITS = {TF32: 0xFFFF_E000, E2M1: 0xF, E2M3: 0x3F, E3M2: 0x3F}


def require_whole_planes(batch: Batch, instruction: Instruction) -> None:
    if not batch.active.is_full:
        rows = batch.active.mask.reshape(-1, LANES)
        if (place := batch.active.first((~rows.all(axis=1)).repeat(LANES))) is not None:
            message = f"only some of the plane's units reached this {instruction.op!r}, which needs all {LANES}"
            raise batch.finding(message, instruction, place)


def numbers(bits: Array, type: Scalar) -> Array:
    """Elements, given as their bits, in 64-bit numbers."""
    bits = bits.astype(arrays.bits_dtype(type))
    if type in _READ_BITS:
        bits &= _READ_BITS[type]
    return arrays.rule("cast", type, F64 if type.is_float else I64)(bits.view(arrays.dtype(type)))


def rounded(values: Array, type: Scalar) -> Array:
    return arrays.rule("cast", F64 if type.is_float else I64, type)(values)


def fields(batch: Batch, registers: Sequence[Array], bits: int) -> Array:
    """By active plane, lane and element, the `bits`-wide parts of some registers."""
    words = np.stack([batch.active.take(each).view(np.uint32) for each in registers], axis=1)
    parts = words[:, :, None] >> np.arange(0, 32, bits, dtype=np.uint32) & np.uint32((1 << bits) - 1)
    return parts.reshape(len(words) // LANES, LANES, -1)


def gather(role: str, bits: int, held: Array) -> Array:
    """For each plane, the matrix whose elements its lanes hold."""
    rows, columns = layouts.position(role, bits, LANE, np.arange(held.shape[2]))
    matrices = np.empty((len(held), rows.max() + 1, columns.max() + 1), held.dtype)
    matrices[:, rows, columns] = held
    return matrices


def scatter(matrices: Array) -> Array:
    """The reverse of `gather`, for accumulators."""
    rows, columns = layouts.position("c", 32, LANE, np.arange(matrices[0].size // LANES))
    return np.ascontiguousarray(matrices[:, rows, columns])


class Registers:
    def __init__(self, batch: Batch, memory: Memory) -> None:
        self._batch, self._memory = batch, memory
        self.handlers: dict[str, Callable[..., Any]] = {
            "mma": self._mma,
            "ldmatrix": self._load,
            "stmatrix": self._store,
        }

    def _mma(self, instruction: Instruction, *operands: Array) -> list[Array]:
        """Sums in 64 bits and rounds once."""
        batch, form, remaining = self._batch, Mma.of(instruction.attributes), iter(operands)
        require_whole_planes(batch, instruction)

        def matrix(role: str) -> Array:
            bits = fields(batch, [next(remaining) for _ in form.registers(role)], form.bits(role))
            return gather(role, form.bits(role), numbers(bits >> form.shift(role), form.type(role)))

        a, b, c = map(matrix, "abc")
        if form.scale:
            of_a, of_b = (self._scales(instruction, form, role, next(remaining)) for role in "ab")
            a, b = a * of_a, b * of_b.swapaxes(1, 2)
        held = rounded(scatter(a @ b + c), form.c).reshape(batch.active.count, -1)
        return [*map(batch.active.spread, held.view(arrays.dtype(instruction.results[0].scalar)).T)]

    def _scales(self, instruction: Instruction, form: Mma, role: str, register: Array) -> Array:
        """By plane, line and k. Of the lanes that stand for a line, the chip reads the lowest."""
        assert form.scale
        _, lowest = np.unique(layouts.scale_line(role, LANE), return_index=True)
        scales = numbers(fields(self._batch, [register], 8)[:, lowest, : form.factor], form.scale)
        return scales.repeat(form.k // form.factor, axis=2)

    def _load(self, instruction: Instruction, storage: Storage, index: Array) -> list[Array]:
        batch, form = self._batch, MATRIX_FORMS[instruction.attributes.get("form", "m8n8")]
        rows, sources = self._rows(instruction, storage, index, len(instruction.results))
        data = rows.read()
        if form.stored_bits < form.bits:
            bits = np.unpackbits(data, axis=1, count=CHUNK * form.stored_bits, bitorder="little")
            data = np.packbits(bits.reshape(len(data), CHUNK, -1), axis=2, bitorder="little")[:, :, 0]
        matrices = data.view(f"<u{form.bits // 8}").reshape(batch.active.count // LANES, -1, CHUNK * 8 // form.bits)
        held = np.ascontiguousarray(matrices[:, sources[0], sources[1]]).reshape(batch.active.count, -1)
        return [*map(batch.active.spread, held.view(np.uint32).T)]

    def _store(self, instruction: Instruction, storage: Storage, index: Array, *registers: Array) -> None:
        bits = MATRIX_FORMS[instruction.attributes.get("form", "m8n8")].bits
        rows, targets = self._rows(instruction, storage, index, len(registers))
        held = fields(self._batch, registers, bits)
        matrices = np.empty((len(held), 8 * len(registers), CHUNK * 8 // bits), f"<u{bits // 8}")
        matrices[:, targets[0], targets[1]] = held
        data = matrices.view(np.uint8).reshape(-1, CHUNK)
        self._memory.changes += rows.write(data)
        if (lost := (rows.read() != data).any(axis=1)).any():
            message = f"two lanes give 'stmatrix' the same row of '{storage.name}'"
            raise self._batch.finding(message, instruction, int(lost.argmax()) // len(matrices[0]) * LANES)

    def _rows(self, instruction: Instruction, storage: Storage, index: Array, registers: int) -> tuple[Spans, Array]:
        """The rows, checked as accesses by the lanes that address them, and where each lane's elements are in them."""
        batch, whole, attributes = self._batch, self._batch.active, instruction.attributes
        require_whole_planes(batch, instruction)
        batch.active = Active(whole.mask & (batch.unit % LANES < 8 * registers))
        index = byte_index(batch, instruction, 0, index)
        rows = Spans(storage, locate(batch, instruction, storage, index, CHUNK, CHUNK, "this row"), CHUNK)
        access = Access(instruction, rows.cells, lambda place: f"'{storage.name}' at byte {index[place]}")
        self._memory.note(storage, access)
        if instruction.op == "ldmatrix":
            self._memory.require_written(storage, access)
        batch.active = whole
        name = attributes.get("form", "m8n8")
        elements = np.arange(registers * 32 // MATRIX_FORMS[name].bits)
        return rows, layouts.matrix_source(name, attributes.get("transpose", False), LANE, elements)
