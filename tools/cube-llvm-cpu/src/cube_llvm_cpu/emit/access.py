"""Where the lanes of a load, a store or an atomic point."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from cube_ir.ir import Instruction
from cube_ir.types import BOOL
from cube_llvm_cpu.emit.function import Register, element_of, literal
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.passes.shapes import Kind, Shape
from cube_lower.effects import accessed_type
from cube_lower.patterns import operands_of

#: The most bytes by which the scratch memory is padded so that inactive lanes need no mask.
_MOST_OVERREACH = 8192
_STRIDES, _CHANNELS = (1, 2), (1, 3, 4)  # the usual ones of a convolution, and of an image's bytes


class Access:
    """Where the lanes of one memory instruction point."""

    def __init__(self, gang: Gang, instruction: Instruction, step: int | None = None) -> None:
        """`step` is what a run-time stride has turned out to be."""
        type = accessed_type(instruction)
        self.gang, self.code, self.instruction = gang, gang.code, instruction
        self.buffer, self.index = instruction.operands[:2]
        self.element, self.size = "i8" if type is BOOL else element_of(type), type.size
        self.shape = gang.shapes.of_index(self.index)
        if step:
            self.shape = Shape(Kind.PATTERN, (*range(0, step * gang.width, step),))
        self.offsets = self.shape.offsets
        self.span = max(self.offsets) - min(self.offsets) + 1
        self.base = gang.held(self.buffer)
        self.is_private = self.buffer.buffer.space != "global" and not gang.team  # no other thread can see it

    def at(self, index: Register) -> Register:
        return self.code.address(self.base, self.element, self.code.resize(index, "i64", signed=True))

    def first(self, offset: int = 0) -> Register:
        """The first lane's address, moved on by some elements."""
        pointer = self.at(self.code.extract(self.gang.held(self.index), 0))
        return self.code.address(pointer, self.element, offset) if offset else pointer

    def moving_part(self) -> tuple[Register, list[Register]]:
        """The index without the uniform values that are added to it, and those. Rows then share the tests on it."""
        gang, index, addends = self.gang, self.index, []
        while any(map(gang.is_uniform, terms := operands_of(index, "add"))):
            index, addend = sorted(terms, key=gang.is_uniform)
            addends.append(gang.held(addend))
        return gang.vector(index), addends

    def try_steps(self, move: Callable[[Access], object], done: str) -> None:
        """A stride that is an argument is often small. If so, calls `move` with that knowledge and jumps to `done`."""
        if self.shape.kind is not Kind.STRIDED:
            return
        for step in (1,) if self.gang.mask else _CHANNELS if self.size == 1 else _STRIDES:
            with self.code.when(self.code.compare("eq", self.gang.stride(self.index), step)):
                move(Access(self.gang, self.instruction, step))
                self.code.jump(done)

    def read(self, pointer: Register, lanes: int = 0) -> Register:
        return self.code.load(Register(self.element, lanes, ""), pointer, self.size)

    def may_overreach(self, elements: int) -> bool:
        """Whether whatever lies this close to an active lane's element may be read."""
        if self.buffer.buffer.space == "global" or elements * self.size > _MOST_OVERREACH:
            return False
        self.gang.overreach = max(self.gang.overreach, elements * self.size)
        return True

    def read_masked(self, pointer: Register, mask: Register) -> Register:
        zeros, aligned = literal(self.element, 0, mask.lanes), pointer._replace(element=f"ptr align {self.size}")
        return self.code.intrinsic("masked.load", aligned, mask, zeros, like=zeros)

    def each_address(self, indices: Register | None = None) -> list[Register]:
        """Every lane's address, or those of other `indices`."""
        code, lanes = self.code, range(self.gang.width)
        if indices is not None or self.shape.kind is Kind.VARYING:
            indices = indices or self.gang.vector(self.index)
            return [self.at(code.extract(indices, lane)) for lane in lanes]
        first = self.first()
        if self.shape.is_known:
            return [code.address(first, self.element, offset) for offset in self.offsets]
        stride = self.gang.stride(self.index)
        return [code.address(first, self.element, code.binary("mul", stride, lane)) for lane in lanes]


def cover(offsets: Iterable[int], chunk: int) -> list[int]:
    """Where runs of `chunk` elements start that hold all `offsets` and reach past neither end of them."""
    ordered, starts = sorted(offsets), list[int]()
    for offset in ordered:
        if not starts or offset >= starts[-1] + chunk:
            starts.append(min(offset, ordered[-1] + 1 - chunk))
    return starts
