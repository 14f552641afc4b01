"""Takes a multiply apart into one sum for each block of the result, in a type that the chip can multiply."""

from collections.abc import Sequence
from functools import cache
from itertools import product

from cube_ir.fragments import MatrixUnit, factors
from cube_ir.ir import Constant, Instruction, Kernel, Value, constant
from cube_ir.ops import BLOCK
from cube_ir.types import F32, I32, integer
from cube_lower.fragments.layouts import LAYOUTS, move_bits
from cube_lower.fragments.lowering import FragmentLowerer

Block = list[Value]  # a unit's share of one

#: So many blocks of products of bytes sum to less than 2**24, which f32 holds exactly.
_EXACT_BLOCKS = 16


class GpuLowerer(FragmentLowerer):
    def __init__(self, kernel: Kernel, unit: MatrixUnit, arch: str) -> None:
        super().__init__(kernel, LAYOUTS[unit.family, kernel.plane_dim])
        self.matrix_unit, self.arch = unit, arch
        self.everyone = constant(integer(kernel.plane_dim, signed=False), -1)
        self.exchange = cache(self.shuffle)  # for the length of one multiply, whose blocks share their operands

    def accumulate(self, a: list[Block], b: list[Block], c: Block) -> Block:
        """C plus a row of A's blocks times a column of B's, in a native type."""
        raise NotImplementedError

    def shuffle(self, value: Value, lane: Value, mode: str) -> Value:
        return self.build("shuffle", self.everyone, value, lane, mode=mode)

    def sync(self) -> None:
        self.build.effect("sync_lanes", self.everyone)

    def multiply(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        a, b, c = factors(instruction, operands)
        n, k, sum = instruction.attributes["n"], instruction.attributes["k"], c[0].scalar
        types = a[0].scalar, b[0].scalar
        native = self.matrix_unit.multiplies_as(*types)
        if native not in types:
            a, b = ([self.build.cast(value, native or sum) for value in share] for share in (a, b))
        self.exchange.cache_clear()
        step = self.accumulate
        if native is None:
            step = self._by_shuffles
        elif native.is_float != sum.is_float:
            step = self._in_floats
        columns = [[*column] for column in zip(*self.blocks(b, n), strict=True)]
        return [
            value
            for row, sums in zip(self.blocks(a, k), self.blocks(c, n), strict=True)
            for column, block in zip(columns, sums, strict=True)
            for value in step(row, column, block)
        ]

    def _in_floats(self, a: list[Block], b: list[Block], c: Block) -> Block:
        """Integer sums, on a chip that multiplies only floats."""
        build = self.build
        for start in range(0, len(a), _EXACT_BLOCKS):
            some = slice(start, start + _EXACT_BLOCKS)
            sums = self.accumulate(a[some], b[some], [Constant(F32, 0)] * len(c))
            c = [build("add", old, build("truncate", sum, type=I32)) for old, sum in zip(c, sums, strict=True)]
        return c

    def _by_shuffles(self, a: list[Block], b: list[Block], c: Block) -> Block:
        """For each of its sums, a lane fetches the row of A and the column of B from those who hold them."""
        build, lane, (left, right), c = self.build, self.lane(), self.layouts, [*c]
        row_lanes, own_col = lane & left.row.lane_with(BLOCK - 1), move_bits(lane, left.col.lane_bits)
        to_lane = {source: to for to, source in right.col.lane_bits.items()}
        for (a_block, b_block), k, element in product(zip(a, b, strict=True), range(BLOCK), range(len(c))):
            row, col = left.position(0, element)
            lanes = row_lanes + left.col.lane_with(k), move_bits(own_col + col, to_lane) + right.row.lane_with(k)
            held = a_block[left.element_with(row, k)], b_block[right.element_with(k, col)]
            x, y = (self.exchange(value, at.cast(I32).value, "index") for value, at in zip(held, lanes, strict=True))
            c[element] = build("add", build("mul", x, y), c[element])
        return c
