"""Fragments as `mma.sync`, and `ldmatrix` where shared memory is known to be aligned for it."""

from functools import cached_property

from cube_cpp.fragments.lowering import Block, GpuLowerer
from cube_ir.ir import Constant, Instruction, Value
from cube_ir.nvidia.forms import Mma, unpack
from cube_ir.ops import BLOCK
from cube_ir.types import U32
from cube_lower.fragments.lowering import Window
from cube_lower.multiples import Multiples

_ROW = 8  # the elements that one lane addresses for `ldmatrix`


class NvidiaLowerer(GpuLowerer):
    @cached_property
    def multiples(self) -> Multiples:
        return Multiples(self.kernel)

    def accumulate(self, a: list[Block], b: list[Block], c: Block) -> Block:
        """A lane holds pairs along k: two rows of A, and two columns of B, for each 8 steps."""
        types = a[0][0].scalar, b[0][0].scalar
        upper, lower = ([block[half + row + at] for block in a for half in (0, 4) for at in (0, 1)] for row in (0, 2))
        run, result = 32 // types[0].bits, []  # the elements in a register
        for half in (0, 4):
            column, sums, done = [value for block in b for value in block[half : half + 4]], c[half : half + 4], 0
            while done < len(column):
                count = run if self.arch == "sm_75" or len(column) - done == run else 2 * run
                starts = range(done, done + count, run)
                rows = [value for at in starts for row in (upper, lower) for value in row[at : at + run]]
                sums = Mma(4 * count, *types, c[0].scalar).emit(self.build, rows, column[done : done + count], sums)
                done += count
            result += sums
        return result

    def load_whole(self, instruction: Instruction, window: Window) -> list[Value] | None:
        type, attributes = instruction.results[0].scalar, instruction.attributes
        if window.buffer.buffer.space != "shared" or not type.bits == window.buffer.scalar.bits == 16:
            return None
        by_rows = _is_one(window.across)
        pitch = window.down if by_rows else window.across
        first, old_pitch = instruction.operands[1], instruction.operands[2 if by_rows else 3]
        if not (by_rows or _is_one(window.down)) or any(self.multiples.of(each) % _ROW for each in (first, old_pitch)):
            return None
        lane, down, across = self.lane(), self.term(window.down), self.term(window.across)
        # Each eight lanes address the lines of one quarter of a block.
        in_block = (lane & 8) * down + (lane >> 4) * _ROW * across + (lane & 7) * self.term(pitch)
        own = self.term(window.first) + in_block
        flags, values = {"transpose": by_rows == (attributes["use"] == "b")}, []
        for top in range(0, attributes["rows"], BLOCK):
            for left in range(0, attributes["cols"], BLOCK):
                index = (own + down * top + across * left).value
                registers = self.build.append("ldmatrix", [window.buffer, index], [U32] * 4, flags)
                values += unpack(self.build, registers, type)
        return values


def _is_one(value: Value) -> bool:
    return isinstance(value, Constant) and value.bits == 1
