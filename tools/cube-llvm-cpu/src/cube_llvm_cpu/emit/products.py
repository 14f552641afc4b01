"""The loops that multiply two matrices into a tile. A patch of the sums stays in registers for the whole of k.

A is read one element at a time, wherever it is. B is read by runs of 16, and a strip of it serves all its patches.
Rows, columns and terms that lie outside a factor's window are left out, and `masked_terms.py` makes up for that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from cube_ir.ir import Instruction, Value
from cube_ir.ops import BLOCK
from cube_ir.types import BF16
from cube_llvm_cpu.emit.function import Function, Register, Variable, i64, literal
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.machine import Machine
from cube_llvm_cpu.emit.masked_terms import Factor, restore_masked_terms
from cube_llvm_cpu.emit.pairs import add_pairs, add_tiny_pairs, in_pairs
from cube_llvm_cpu.emit.prefetch import Forecast
from cube_llvm_cpu.emit.tiles import (
    Copier,
    Matrix,
    array_of,
    clear_unless_whole,
    expect_next,
    extents_of,
    first_lanes,
    take_forecasts,
    tile_of,
)

_TALLEST = 8  # each row of a patch takes an address register
_CONFLICTING = 512  # bytes: rows that lie a multiple of this apart compete for a few sets of the cache
_FEW_ROWS = 8  # of A: too few to pay for a copy of B


class _Terms(NamedTuple):
    """A and B as the patches read them."""

    a: Matrix
    b: Matrix
    steps: Register  # along k
    has_tiny: Register | None = None  # only for pairs of bf16


def emit_tile_multiply(gang: Gang, instruction: Instruction) -> None:
    code, operands, attributes = gang.code, instruction.operands, instruction.attributes
    (sums, _, plane), stored_to, (m, n, k) = operands[12:15], operands[15:], (attributes[size] for size in "mnk")
    left = _factor(gang, operands[:6], plane, attributes["in_tiles"][0], m, k)
    right = _factor(gang, operands[6:12], plane, attributes["in_tiles"][1], k, n)
    (rows, a_depth), (b_depth, cols) = left.extents, right.extents
    a, b, depth, has_tiny = _arranged(gang, instruction, left, right)

    tile = result = tile_of(gang, sums, plane, m, n)
    straight = literal("i1", 0)  # whether the patches go straight to the array
    if stored_to:
        array, room = array_of(gang, stored_to), extents_of(gang, stored_to, m, n)
        same = code.binary("and", code.compare("eq", room[0], rows), code.compare("eq", room[1], cols))
        same = code.binary("and", same, code.compare("eq", a_depth, b_depth))
        straight = code.binary("and", same, _suits_runs(gang, array, cols))
        result = _either(straight, array, replace(tile, across=i64(m), panel=0))
    if attributes["from_zero"]:
        with code.when(code.negate(straight)):
            clear_unless_whole(tile, (rows, cols), m, n)

    widths = [width for width in (4, 2, 1) if width * BLOCK <= n and width <= _widest(gang.machine, tile.size)]
    tallest = _heights(gang.machine, tile.size, widths[0])[0]
    patches_down = max(m // tallest - 1, 1)  # an underestimate, as the window may be shorter than the fragment
    trips = patches_down * n // (widths[0] * BLOCK) * k // (2 if has_tiny else 1)
    forecasts = take_forecasts(gang, m, n * tile.size)
    c = None if attributes["from_zero"] else tile
    patches = _Patches(gang, a, b, c, result, depth, add_pairs if has_tiny else _multiply_add, forecasts, trips)
    _free_registers(gang)
    with code.block() as done:
        if has_tiny and not attributes["may_flush"]:
            with code.when(has_tiny, rare=True):
                replace(patches, add=add_tiny_pairs, forecasts=[]).cover(rows, cols, {1: [4, 1]})
                code.jump(done)
        patches.cover(rows, cols, {width: _heights(gang.machine, tile.size, width) for width in widths})
    _free_registers(gang)
    with code.when(code.negate(straight)):
        if sums.scalar.is_float:
            restore_masked_terms(left, right, tile, m, n)
        if stored_to:
            Copier(gang, stores=True).copy(array, tile, room, n)


def _factor(gang: Gang, window: Sequence[Value], plane: Value, in_tile: bool, rows: int, cols: int) -> Factor:
    if not in_tile:
        expect_next(gang, window, rows, cols)
    matrix = tile_of(gang, window[0], plane, rows, cols) if in_tile else array_of(gang, window)
    return Factor(matrix, extents_of(gang, window, rows, cols))


def _arranged(gang: Gang, multiply: Instruction, a: Factor, b: Factor) -> _Terms:
    code, operands, (m, n, k) = gang.code, multiply.operands, (multiply.attributes[size] for size in "mnk")
    (rows, a_depth), (b_depth, cols), (spare, plane) = a.extents, b.extents, operands[13:15]
    depth = code.intrinsic("smin", a_depth, b_depth)
    if spare.scalar is not BF16:
        stays = code.compare("sle", rows, _FEW_ROWS if operands[6].buffer.space == "global" else m)
        if gang.machine.has_masks:  # its patches are so wide that unaligned rows cost little
            spread = code.compare("ne", code.binary("and", b.matrix.down, _CONFLICTING // b.matrix.size - 1), 0)
            stays = code.binary("or", stays, spread)
        stays = code.binary("and", stays, _suits_runs(gang, b.matrix, cols))
        return _Terms(a.matrix, _by_rows(gang, b, stays, tile_of(gang, spare, plane, k, n), k, n), depth)

    def prepared(factor: Factor, even: Register, start: int, *shape: int) -> Matrix:
        adjacent = code.compare("eq", factor.matrix.across, 1)
        whole = code.compare("eq", code.binary("and", even, 1), 0)
        return _by_rows(gang, factor, code.binary("and", adjacent, whole), room.corner(i64(0), i64(start)), *shape)

    room = tile_of(gang, spare, plane, k, 2 * n + m)  # for B's pairs, then for copies of B and of A
    right, left = prepared(b, b_depth, n, k, n), prepared(a, code.binary("or", a_depth, a.matrix.down), 2 * n, m, k)
    steps = code.binary("ashr", code.binary("add", depth, 1), 1)
    left, right, has_tiny = in_pairs(left, right, room, (rows, steps, cols), n, k)
    return _Terms(left, right, steps, has_tiny)


def _by_rows(gang: Gang, factor: Factor, stays: Register, spare: Matrix, rows: int, cols: int) -> Matrix:
    """With the elements of each row adjacent: in its tile, in its array if it `stays`, or else in a copy."""
    if factor.matrix.panel:
        return factor.matrix
    copy = replace(spare, down=i64(cols), panel=0)
    with gang.code.when(gang.code.negate(stays)):
        if copy.size == BF16.size or not gang.machine.has_masks:  # a pair, or a run, may reach past the edge
            clear_unless_whole(copy, factor.extents, rows, cols)
        Copier(gang, stores=False).copy(factor.matrix, copy, factor.extents, cols)
    return replace(_either(stays, factor.matrix, copy), across=i64(1))


def _suits_runs(gang: Gang, array: Matrix, cols: Register) -> Register:
    code, adjacent = gang.code, gang.code.compare("eq", array.across, 1)
    whole = code.compare("eq", code.binary("and", cols, BLOCK - 1), 0)
    return adjacent if gang.machine.has_masks else code.binary("and", adjacent, whole)


def _either(condition: Register, first: Matrix, second: Matrix) -> Matrix:
    choose = partial(first.code.select, condition)
    base, down, across = map(choose, *((each.base, each.down, each.across) for each in (first, second)))
    return replace(first, base=base, down=down, across=across)


def _registers(machine: Machine, size: int) -> tuple[int, int]:
    """How many vector registers there are, and how many a run takes."""
    return 16 if machine.features.isdisjoint(("avx512f", "neon")) else 32, BLOCK * size // (4 * machine.lanes)


def _free_registers(gang: Gang) -> None:
    """Or LLVM may keep vectors of the code around in registers, and spill a patch's sums."""
    if gang.machine.has_masks:
        clobbered = ",".join(f"~{{zmm{number}}}" for number in range(32))
        gang.code.do(f'call void asm sideeffect "", "{clobbered}"()')


def _widest(machine: Machine, size: int) -> int:
    count, for_run = _registers(machine, size)
    return max(count // 8 // for_run, 1)


def _heights(machine: Machine, size: int, width: int) -> list[int]:
    """The tallest patch leaves registers for a row of B and for elements of A. The others take what rows are left."""
    count, for_run = _registers(machine, size)
    tallest = min(max((count - 2) // (width * for_run) - 1, 1), _TALLEST)
    # A single run is a chain of sums for each row, so it needs all its rows at once to keep the chip busy.
    return [tallest, *(height for height in (range(tallest, 0, -1) if width == 1 else (4, 2, 1)) if height < tallest)]


def _cover(
    code: Function, total: Register, sizes: Sequence[int], emit: Callable[[Register, int], None], start: Variable
) -> None:
    """`emit(start, size)` for pieces of each size in turn, while they fit."""
    for size, larger in zip(sizes, (math.inf, *sizes), strict=False):
        with code.forever() if 2 * size < larger else code.block() as after:
            stop = code.binary("add nsw", start.get(), size)
            code.leave_if(code.compare("sgt", stop, total), after)
            emit(start.get(), size)
            start.set(stop)


@dataclass
class _Patches:
    gang: Gang
    a: Matrix
    b: Matrix
    c: Matrix | None  # for zeros
    result: Matrix
    depth: Register
    add: Callable[[Function, Register, Register, Register], Register]
    forecasts: list[Forecast]
    trips: int  # along k, of all the patches of a whole product

    def cover(self, rows: Register, cols: Register, heights: dict[int, list[int]]) -> None:
        """Strip by strip. `heights` has the patches of each width."""
        code = self.gang.code

        def strip(run: Register, width: int) -> None:
            col = code.binary("mul", run, BLOCK)
            last = code.binary("sub", cols, code.binary("add", col, (width - 1) * BLOCK))
            mask, row = first_lanes(code, last) if self.gang.machine.has_masks else None, code.variable(i64(0))
            if width == 1:  # most chips multiply half a run in half the time
                with code.when(code.compare("sle", last, BLOCK // 2)):
                    half = mask and code.shuffle(mask, range(BLOCK // 2))
                    worthwhile = heights[1][:1] if len(heights) > 1 else heights[1]  # each one takes time to compile
                    _cover(code, rows, worthwhile, partial(self._emit, col, 1, BLOCK // 2, half), row)
            _cover(code, rows, heights[width], partial(self._emit, col, width, BLOCK, mask), row)

        runs = code.binary("sdiv", code.binary("add", cols, BLOCK - 1), BLOCK)
        _cover(code, runs, [*heights], strip, code.variable(i64(0)))

    def _emit(self, col: Register, width: int, lanes: int, mask: Register | None, row: Register, height: int) -> None:
        """`width` counts runs, and `mask` is for the last of them."""
        code, a, b = self.gang.code, self.a.corner(row, i64(0)), self.b.corner(i64(0), col)
        c, result = self.c and self.c.corner(row, col), self.result.corner(row, col)
        places = {(i, j): (i64(i), i64(j * BLOCK)) for i, j in product(range(height), range(width))}
        zeros, masks = literal(result.element, 0, lanes), [*[None] * (width - 1), mask]
        # Pairs would take a subnormal in C as 0, so it is added after them.
        before, after = (c, None) if a.element == result.element else (None, c)
        sums = {at: code.variable(before.read(before.at(*to), lanes) if before else zeros) for at, to in places.items()}
        with code.count(i64(0), self.depth) as step:
            Forecast.fetch_some(self.forecasts, step, self.trips)
            rights = [b.read(b.at(step, i64(j * BLOCK)), lanes, masks[j]) for j in range(width)]
            for i in range(height):
                left = code.splat(a.read(a.at(i64(i), step)), lanes)
                for j, right in enumerate(rights):
                    sums[i, j].set(self.add(code, left, right, sums[i, j].get()))
        for (i, j), place in places.items():
            total = sums[i, j].get()
            total = code.binary("fadd", total, after.read(after.at(*place), lanes)) if after else total
            result.write(total, result.at(*place), masks[j])


def _multiply_add(code: Function, a: Register, b: Register, c: Register) -> Register:
    if a.element in ("float", "double"):
        return code.intrinsic("fmuladd", a, b, c)
    return code.binary("add", code.binary("mul", a, b), c)
