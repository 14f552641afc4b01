"""Runs of bytes that one instruction moves, for the ops that do not move one element for each unit."""

from typing import NamedTuple

import numpy as np

from cube_ir.arrays import Array
from cube_ir.diagnostics import KernelIndexError
from cube_ir.ir import Instruction
from cube_run.sim.batch import Batch
from cube_run.sim.memory import Storage


class Spans(NamedTuple):
    storage: Storage
    starts: Array  # in the storage's block
    size: int  # of each, in bytes

    @property
    def cells(self) -> Array:
        grain = self.storage.grain
        return np.add.outer(self.starts // grain, np.arange(self.size // grain)).ravel()

    def read(self) -> Array:
        """A row of bytes for each."""
        return self.storage.block[np.add.outer(self.starts, np.arange(self.size))]

    def write(self, rows: Array) -> bool:
        """Gives whether any byte changed."""
        storage, places = self.storage, np.add.outer(self.starts, np.arange(self.size))
        changes = bool((storage.block[places] != rows).any())
        storage.block[places] = rows
        if storage.writers is not None:
            storage.writers[self.cells] = storage.number
        return changes


def locate(batch: Batch, instruction: Instruction, storage: Storage, index: Array, size: Array | int, alignment: int,
           what: str) -> Array:  # fmt: skip
    """For each active unit, the byte of the block where `size` bytes start. `index` counts bytes."""
    starts = storage.origin + index
    if (outside := ((starts < storage.start) | (starts + size > storage.stop)) & (size > 0)).any():
        place = int(outside.argmax())
        message = f"{what} reaches outside '{storage.name}' from byte {index[place]}"
        raise KernelIndexError(*batch.finding(message, instruction, place).diagnostics)
    # An argument lies where the caller put it. A shared array is only as aligned as its offset.
    addresses = starts + (storage.block.ctypes.data if storage.copies is None else 0)
    if (misaligned := (addresses % alignment != 0) & (size > 0)).any():
        place = int(misaligned.argmax())
        message = f"{what} is misaligned: byte {index[place]} of '{storage.name}' is not at a multiple of {alignment}"
        raise batch.finding(message, instruction, place)
    return starts if storage.copies is None else starts + batch.active.take(storage.copies)


def byte_index(batch: Batch, instruction: Instruction, operand: int, index: Array) -> Array:
    """For each active unit, an index into the buffer that is that operand, in bytes."""
    return batch.active.take(index).astype(np.int64) * instruction.operands[operand].scalar.size
