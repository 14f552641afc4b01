"""Loops that move a matrix between an array and a tile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cube_ir.ir import Instruction, Value
from cube_ir.ops import BLOCK
from cube_llvm_cpu.emit.function import Function, Register, element_of, i64, literal, literals
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.prefetch import Forecast
from cube_llvm_cpu.passes.shapes import Kind

Extents = tuple[Register, Register]  # rows and columns


@dataclass(frozen=True)
class Matrix:
    """Elements in memory. Strides count elements."""

    code: Function
    base: Register
    element: str
    size: int
    down: Register
    across: Register
    panel: int = 0  # in a tile, the distance between its panels, which are `down` columns wide

    def at(self, row: Register, col: Register) -> Register:
        code, start = self.code, self.move(self.base, self.code.binary("mul", row, self.down))
        if not self.panel:
            return self.move(start, code.binary("mul", col, self.across))
        panels, within = code.binary("udiv", col, self.down), code.binary("urem", col, self.down)
        return self.move(start, code.binary("add", code.binary("mul", panels, self.panel), within))

    def move(self, pointer: Register, elements: Register | int) -> Register:
        return self.code.address(pointer, self.element, elements)

    def corner(self, row: Register, col: Register) -> Matrix:
        """In a tile, `col` must start a panel."""
        return replace(self, base=self.at(row, col))

    def read(self, pointer: Register, lanes: int = 0, mask: Register | None = None) -> Register:
        """A tile has room for whole runs, so it ignores masks."""
        zeros = literal(self.element, 0, lanes)
        if mask is None or self.panel:
            return self.code.load(zeros, pointer, self.size)
        aligned = pointer._replace(element=f"ptr align {self.size}")
        return self.code.intrinsic("masked.load", aligned, mask, zeros, like=zeros)

    def write(self, value: Register, pointer: Register, mask: Register | None = None) -> None:
        if mask is None or self.panel:
            self.code.store(value, pointer, self.size)
        else:
            self.code.do(f"call void @llvm.masked.store({value}, ptr align {self.size} {pointer.name}, {mask})")


def _first_lane(gang: Gang, value: Value) -> Register:
    held = gang.held(value)
    return gang.code.extract(held, 0) if gang.shapes.of(value).kind is Kind.VARYING else held


def tile_of(gang: Gang, array: Value, plane: Value, rows: int, cols: int) -> Matrix:
    code, element = gang.code, element_of(array.scalar)
    base = code.address(gang.held(array), element, code.binary("mul", _first_lane(gang, plane), rows * cols))
    return Matrix(code, base, element, array.scalar.size, i64(BLOCK), i64(1), rows * BLOCK)


def extents_of(gang: Gang, window: Sequence[Value], rows: int, cols: int) -> Extents:
    """How much of a fragment lies in its window."""
    code, (height, width) = gang.code, (_first_lane(gang, value) for value in window[4:])
    return code.intrinsic("smin", height, i64(rows)), code.intrinsic("smin", width, i64(cols))


def array_of(gang: Gang, window: Sequence[Value]) -> Matrix:
    buffer, element = window[0], element_of(window[0].scalar)
    first, down, across = (_first_lane(gang, value) for value in window[1:4])
    base = gang.code.address(gang.held(buffer), element, first)
    return Matrix(gang.code, base, element, buffer.scalar.size, down, across)


def expect_next(gang: Gang, window: Sequence[Value], rows: int, cols: int) -> None:
    """Asks the next multiply to prefetch the window that will follow this one."""
    if window[0].buffer.space != "global":
        return
    array, (height, width) = array_of(gang, window), extents_of(gang, window, rows, cols)
    by_rows = array.across == i64(1)  # if that is not known, its columns are probably adjacent
    stride, lines, most, length = (array.down, height, rows, cols) if by_rows else (array.across, width, cols, rows)
    gang.forecasts.append(Forecast(gang.code, most, length * array.size))
    gang.forecasts[-1].follow(array.base, gang.code.binary("mul", stride, array.size), lines)


def take_forecasts(gang: Gang, rows: int, row_bytes: int) -> list[Forecast]:
    """What a multiply with a result of that size prefetches: for the last two loads, and for the kernel's stores."""
    stores = [each for each in gang.forecasts if each.of_store] or [Forecast(gang.code, rows, row_bytes, of_store=True)]
    loads = [each for each in gang.forecasts if not each.of_store]
    gang.forecasts = stores
    return loads[-2:] + stores


def first_lanes(code: Function, count: Register) -> Register:
    return code.compare("slt", literals("i32", range(BLOCK)), code.splat(code.resize(count, "i32", True), BLOCK))


def clear_unless_whole(tile: Matrix, extents: Extents, rows: int, cols: int) -> None:
    code = tile.code
    with code.when(code.binary("or", code.compare("ne", extents[0], rows), code.compare("ne", extents[1], cols))):
        with code.count(i64(0), i64(rows * cols), BLOCK) as at:
            tile.write(literal(tile.element, 0, BLOCK), tile.move(tile.base, at))


def emit_tile_copy(gang: Gang, instruction: Instruction) -> None:
    *window, array, plane = instruction.operands
    rows, cols, stores = (instruction.attributes[name] for name in ("rows", "cols", "stores"))
    tile, extents = tile_of(gang, array, plane, rows, cols), extents_of(gang, window, rows, cols)
    outside = array_of(gang, window)
    if not stores:
        expect_next(gang, window, rows, cols)
        clear_unless_whole(tile, extents, rows, cols)
    elif window[0].buffer.space == "global" and outside.across == i64(1):
        for forecast in (each for each in gang.forecasts if each.of_store):
            forecast.follow(outside.base, gang.code.binary("mul", outside.down, outside.size), extents[0])
    Copier(gang, stores).copy(outside, tile, extents, cols)


class Copier:
    """Copies to the array if `stores`, and otherwise from it. Past the last column a load may write zeros."""

    def __init__(self, gang: Gang, stores: bool) -> None:
        self.code, self.has_masks, self.stores = gang.code, gang.machine.has_masks, stores

    def copy(self, array: Matrix, tile: Matrix, extents: Extents, widest: int) -> None:
        """By vectors if the array's rows or columns are adjacent, and otherwise one by one."""
        code = self.code
        if array.across == i64(1):
            self._rows(array, tile, extents, widest)
            return
        if array.across == i64(0) and not self.stores:
            self._spread(array, tile, extents)
            return
        with code.block() as done:
            with code.when(code.compare("eq", array.down, 1)):
                self._columns(replace(array, down=i64(1)), tile, extents)
                code.jump(done)
            if array.down != i64(1):
                with code.when(code.compare("eq", array.across, 1)):
                    self._rows(replace(array, across=i64(1)), tile, extents, widest)
                    code.jump(done)
                self._elements(array, tile, i64(0), extents)

    def _move(self, array: Matrix, tile: Matrix, row: Register, col: Register, lanes: int = 0) -> None:
        source, destination = (tile, array) if self.stores else (array, tile)
        destination.write(source.read(source.at(row, col), lanes), destination.at(row, col))

    def _elements(self, array: Matrix, tile: Matrix, left: Register, extents: Extents) -> None:
        with self.code.count(i64(0), extents[0]) as row, self.code.count(left, extents[1]) as col:
            self._move(array, tile, row, col)

    def _spread(self, array: Matrix, tile: Matrix, extents: Extents) -> None:
        code = self.code
        with code.count(i64(0), extents[1], BLOCK) as col, code.count(i64(0), extents[0]) as row:
            mask, value = first_lanes(code, code.binary("sub", extents[1], col)), array.read(array.at(row, col))
            tile.write(code.select(mask, code.splat(value, BLOCK), literal(tile.element, 0, BLOCK)), tile.at(row, col))

    def _rows(self, array: Matrix, tile: Matrix, extents: Extents, widest: int) -> None:
        code, (rows, cols) = self.code, extents
        with code.block() as done:
            with code.when(code.compare("eq", cols, widest)):
                with code.count(i64(0), rows) as row:
                    for col in map(i64, range(0, widest, BLOCK)):
                        self._move(array, tile, row, col, BLOCK)
                code.jump(done)
            whole = code.binary("and", code.intrinsic("smax", cols, i64(0)), -BLOCK)
            with code.count(i64(0), whole, BLOCK) as col, code.count(i64(0), rows) as row:
                self._move(array, tile, row, col, BLOCK)
            code.leave_if(code.compare("sge", whole, cols), done)
            if not self.has_masks:
                self._elements(array, tile, whole, extents)
                return
            mask = first_lanes(code, code.binary("sub", cols, whole))
            with code.count(i64(0), rows) as row:
                outer, inner = array.at(row, whole), tile.at(row, whole)
                if self.stores:
                    array.write(tile.read(inner, BLOCK), outer, mask)
                else:
                    tile.write(array.read(outer, BLOCK, mask), inner)

    def _columns(self, array: Matrix, tile: Matrix, extents: Extents) -> None:
        """Block by block. One that the array has only a part of passes through a whole one on the stack."""
        code = self.code
        stack = code.allocate(f"[{BLOCK * BLOCK} x {tile.element}], align 64")
        spare = replace(array, base=stack, down=i64(BLOCK), across=i64(1))
        with code.count(i64(0), extents[1], BLOCK) as col, code.count(i64(0), extents[0], BLOCK) as row:
            height, width = (
                code.intrinsic("smin", code.binary("sub", extent, at), i64(BLOCK))
                for extent, at in zip(extents, (row, col), strict=True)
            )
            partial = code.compare("slt", code.binary("add", height, width), 2 * BLOCK)
            turned = replace(array, base=array.at(row, col), down=array.across, across=i64(1))
            outer = replace(
                turned,
                base=code.select(partial, stack, turned.base),
                down=code.select(partial, spare.down, turned.down),
            )
            if self.stores:
                _transpose(tile.corner(row, col), outer)
            with code.when(partial):
                if not self.stores:
                    code.store(literal(tile.element, 0, BLOCK * BLOCK), stack, 64)
                self._rows(turned, spare, (width, height), BLOCK)
            if not self.stores:
                _transpose(outer, tile.corner(row, col))


def _transpose(source: Matrix, destination: Matrix) -> None:
    """One block. Interleaving the first half of the vectors with the second, four times over, transposes them."""
    code, half = source.code, BLOCK // 2
    vectors = [source.read(source.at(i64(row), i64(0)), BLOCK) for row in range(BLOCK)]
    halves = [[start + lane // 2 + lane % 2 * BLOCK for lane in range(BLOCK)] for start in (0, half)]
    for _ in range(BLOCK.bit_length() - 1):
        vectors = [code.shuffle(vectors[at], places, vectors[at + half]) for at in range(half) for places in halves]
    for row, vector in enumerate(vectors):
        destination.write(vector, destination.at(i64(row), i64(0)))
