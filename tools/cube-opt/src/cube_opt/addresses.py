"""Which element a load or a store touches, and whether two may touch the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.types import Scalar
from cube_lower.effects import accessed_type, may_alias
from cube_lower.patterns import split_offset

_MOST_BUFFERS, _MOST_ADDRESSES = 32, 64  # that `Elements` keeps in mind; they bound the work for each access


class Address(NamedTuple):
    buffer: Value
    type: Scalar
    base: Value | None  # the index is this plus the offset
    offset: int


def split_index(index: Value) -> tuple[Value | None, int]:
    return (None, index.value) if isinstance(index, Constant) else split_offset(index)


def address_of(access: Instruction) -> Address:
    return Address(access.operands[0], accessed_type(access), *split_index(access.operands[1]))


def may_overlap(kernel: Kernel, a: Address, b: Address) -> bool:
    if a.buffer is not b.buffer:
        return may_alias(kernel, a.buffer, b.buffer)
    return a.base is not b.base or a.type.size != b.type.size or a.offset == b.offset


class Elements:
    """Some elements of memory, each with a value. When there are too many, the oldest are dropped."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._by_buffer: dict[Value, dict[Address, Value]] = {}

    def copy(self) -> Elements:
        copy = Elements(self._kernel)
        copy._by_buffer = {buffer: values.copy() for buffer, values in self._by_buffer.items()}
        return copy

    def get(self, address: Address) -> Value | None:
        return self._by_buffer.get(address.buffer, {}).get(address)

    def add(self, address: Address, value: Value) -> None:
        values = self._by_buffer.setdefault(address.buffer, {})
        values[address] = value
        if len(values) > _MOST_ADDRESSES:
            del values[next(iter(values))]
        if len(self._by_buffer) > _MOST_BUFFERS:
            del self._by_buffer[next(iter(self._by_buffer))]

    def drop_buffers(self, unwanted: Callable[[Value], bool]) -> None:
        self._by_buffer = {buffer: values for buffer, values in self._by_buffer.items() if not unwanted(buffer)}

    def drop_overlapping(self, address: Address) -> None:
        kernel, own = self._kernel, self._by_buffer.get(address.buffer, {})
        self.drop_buffers(lambda buffer: may_alias(kernel, buffer, address.buffer))
        if apart := {other: value for other, value in own.items() if not may_overlap(kernel, other, address)}:
            self._by_buffer[address.buffer] = apart
