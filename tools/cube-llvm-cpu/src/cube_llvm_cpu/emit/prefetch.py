"""Asks for memory ahead of its use: where `passes/prefetch.py` says, and for the tiles of matrix fragments."""

from __future__ import annotations

from collections.abc import Sequence

from cube_ir.ir import Instruction
from cube_llvm_cpu.emit.function import Function, Register, Variable, i64
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.machine import CACHE_LINE

#: LLVM's localities. A tile's rows, a power of two apart, would evict each other from the first level of cache.
_FIRST_LEVEL, _SECOND_LEVEL = 3, 2
_PIECE = 256  # bytes of a row that are asked for at once
_LONGEST_PERIOD = 16


def emit_prefetch(gang: Gang, instruction: Instruction) -> None:
    array, index = instruction.operands
    shape, size = gang.shapes.of_index(index), array.scalar.size
    if not shape.is_scattered:
        first = gang.code.address(gang.held(array), f"i{8 * size}", gang.held(index))
        level = _FIRST_LEVEL if shape.is_uniform else _SECOND_LEVEL
        fetch_lines(gang.code, first, min(shape.offsets) * size, max(shape.offsets) * size, level)


def fetch_lines(code: Function, pointer: Register, low: int, high: int, level: int = _FIRST_LEVEL) -> None:
    """The lines that hold the bytes from `low` to `high`. NumPy's arrays do not start on a line."""
    for offset in (*range(low, high, CACHE_LINE), high):
        code.do(f"call void @llvm.prefetch({code.address(pointer, 'i8', offset)}, i32 0, i32 {level}, i32 1)")


class Forecast:
    """Fetches a fragment's next tile while the current one is multiplied.

    The next window of a load or a store is taken to lie as far on as its last step took it. A wrong guess costs only
    bandwidth. The requests are spread over the multiply's trips: issued at once, they would stall as long as the loads
    themselves. The state is in stack slots, as the load need not have run before the multiply.
    """

    def __init__(self, code: Function, most_rows: int, row_bytes: int, of_store: bool = False) -> None:
        self._code, self._piece, self.of_store = code, min(row_bytes, _PIECE), of_store
        self._per_row = -(-row_bytes // self._piece)
        self._most_pieces = most_rows * self._per_row
        self._previous, self._next, self._jump, self._left = (_zeroed(code) for _ in range(4))

    def follow(self, start: Register, pitch: Register, rows: Register) -> None:
        """Tells it of a window that is being read or written."""
        code, address = self._code, self._code.convert("ptrtoint", start, "i64")
        self._next.set(code.binary("add", address, code.binary("sub", address, self._previous.get())))
        self._previous.set(address)
        # Rows that are shorter than the fragment's, with no gaps to speak of, make one run.
        one_run = code.compare("ult", pitch, self._per_row * self._piece)
        jump = code.binary("sub", pitch, (self._per_row - 1) * self._piece)  # from the last piece of a row
        self._jump.set(code.select(one_run, i64(self._piece), jump))
        in_run = code.binary("udiv", code.binary("mul", rows, pitch), self._piece)
        self._left.set(code.select(one_run, in_run, code.binary("mul", rows, self._per_row)))

    @staticmethod
    def fetch_some(forecasts: Sequence[Forecast], step: Register, trips: int) -> None:
        """Over that many trips, all of each. `step` counts trips, and may start again."""
        if not forecasts:
            return
        code, spare = forecasts[0]._code, trips // max(each._most_pieces for each in forecasts)
        period = min(1 << max(spare.bit_length() - 1, 0), _LONGEST_PERIOD)
        with code.when(code.compare("eq", code.binary("and", step, period - 1), 0)):
            for each in forecasts:
                each._fetch_piece()

    def _fetch_piece(self) -> None:
        code = self._code
        with code.when(code.compare("sgt", self._left.get(), 0)):
            piece, left = self._next.get(), code.binary("sub", self._left.get(), 1)
            last_byte = self._piece - (1 if self._per_row == 1 else CACHE_LINE)
            fetch_lines(code, code.convert("inttoptr", piece, "ptr"), 0, last_byte, _SECOND_LEVEL)
            ends_row = code.compare("eq", code.binary("urem", left, self._per_row), 0)
            self._next.set(code.binary("add", piece, code.select(ends_row, self._jump.get(), i64(self._piece))))
            self._left.set(left)


def _zeroed(code: Function) -> Variable:
    slot = code.allocate("i64")
    code.start.append(f"  store i64 0, {slot}")
    return Variable(code, slot, i64(0))
