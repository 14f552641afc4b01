"""matmul for Hopper: one plane fetches tiles by TMA, several steps ahead of two warpgroups that run wgmma."""

import math
from typing import Any

import cube
from cube import Const, Tensor, barrier, bf16, f16, f32, matrix, tma, u32, u64
from cube.tma import TensorMap
from cube_kernels.arrays import Library
from cube_kernels.operands import Operand
from cube_kernels.plans import Step
from cube_kernels.sizes import ceil_div
from cube_kernels.tiles import stack_indices

_ROWS, _LINE, _SWIZZLE = 128, 64, 128  # a line of the swizzle has 64 elements, which is also the depth of a step
_STAGES, _CONSUMERS = 4, 2
_UNITS = 128 * _CONSUMERS + 32
_BAND = 16  # rows of tiles that run at about the same time, so that they meet in the L2 cache
_ALIGNMENT = 16  # bytes, of each row that TMA reads
_MOST_AXES = 5  # that TMA takes


@cube.func
def _corner(c: Any, columns: Any) -> Any:
    """Which matrix of the stack the cube's tile is in, and its first row and column."""
    down, across = ceil_div(c.shape[-2], _ROWS), ceil_div(c.shape[-1], columns)
    batch, tile = divmod(cube.CUBE_POS, down * across) if c.ndim > 2 else (0, cube.CUBE_POS)
    band, within = divmod(tile, _BAND * across)
    column, row = divmod(within, min(_BAND, down - band * _BAND))
    return batch, (band * _BAND + row) * _ROWS, column * columns


@cube.func
def _descriptor(tiles: Any, depth: Any, transposed: Any) -> Any:
    """Of blocks of 64 by 64 that lie side by side along m or n, from `depth` on."""
    if transposed:
        return matrix.wgmma_descriptor(tiles[0, depth:], _SWIZZLE, "mn", leading=_LINE * _SWIZZLE)
    return matrix.wgmma_descriptor(tiles[0, :, depth:], _SWIZZLE)


@cube.func
def _fetch(source: Any, index: Any, first: Any, depth: Any, tiles: Any, transposed: Any, full: Any, stage: Any) -> Any:
    for block in cube.unroll(range(len(tiles))):
        corner = (depth, first + block * _LINE) if transposed else (first + block * _LINE, depth)
        tma.load(source, (*index, *corner), tiles[block], full, stage, _SWIZZLE)


@cube.func
def _write(c: Any, top: Any, left: Any, sums: Any, epilogue: Any, extras: Any) -> Any:
    """A plane's 16 rows pass through shared memory, 32 columns at a time, so that neighbours write neighbours."""
    strip, lane = cube.shared(f32, (4 * _CONSUMERS, 16, 40))[cube.PLANE_POS], cube.UNIT_POS_PLANE
    for first in cube.unroll(range(0, 2 * len(sums), 32)):
        for at in cube.unroll(range(16)):
            strip[matrix.row_index("c", f32, lane, at), matrix.col_index("c", f32, lane, at)] = sums[first // 2 + at]
        cube.sync_plane()
        if (column := left + first + lane) < c.shape[1]:
            for row in range(top, min(top + 16, c.shape[0])):
                value = strip[row - top, lane]
                c[row, column] = value if epilogue is None else epilogue(row, column, value, *extras)
        cube.sync_plane()


@cube.kernel(default_float=f32)
def multiply_on_hopper(a: TensorMap, b: TensorMap, out: Tensor, columns: Const[int],
                       transposed: Const[tuple[bool, bool]], epilogue: Const[Any], extras: Any) -> None:  # fmt: skip
    """`a` is (..., m, k) and `b` is (..., n, k), or the other way round where `transposed` says so."""
    a_tiles = cube.shared(a.dtype, (_STAGES, _CONSUMERS, _LINE, _LINE))
    b_tiles = cube.shared(b.dtype, (_STAGES, columns // _LINE, _LINE, _LINE))
    full, empty = cube.shared(u64, _STAGES), cube.shared(u64, _STAGES)
    if cube.UNIT_POS < _STAGES:
        barrier.init(full, cube.UNIT_POS, 1)
        barrier.init(empty, cube.UNIT_POS, _CONSUMERS)
    cube.sync_cube()
    (batch, top, left), steps = _corner(out, columns), ceil_div(a.shape[-2 if transposed[0] else -1], _LINE)
    in_out, in_a, in_b = stack_indices(batch, out, a, b)
    group, unit = divmod(cube.UNIT_POS, 128)
    if group < _CONSUMERS:
        sums = cube.local(f32, columns // 2)
        for step in range(steps):
            stage = u32(step) % _STAGES
            barrier.wait(full, stage, u32(step) // _STAGES % 2)
            matrix.wgmma_fence()
            for depth in cube.unroll(range(0, _LINE, 16)):
                of_a = _descriptor(a_tiles[stage, group:], depth, transposed[0])
                of_b = _descriptor(b_tiles[stage], depth, transposed[1])
                matrix.wgmma(sums, of_a, of_b, accumulate=depth > 0 or step > 0)
            matrix.wgmma_commit_group()
            matrix.wgmma_wait_group(1)  # the tensor cores go on with this stage while the last is given back
            if step > 0 and unit == 0:
                barrier.arrive(empty, u32(step - 1) % _STAGES)
        matrix.wgmma_wait_group(0)
        _write(out[in_out] if in_out else out, top + 16 * cube.PLANE_POS, left, sums, epilogue, extras)
    elif unit == 0:
        for step in range(steps):
            stage = u32(step) % _STAGES
            barrier.wait(empty, stage, u32(step) // _STAGES % 2 ^ 1)  # this passes at once in the first round
            barrier.arrive(full, stage, expect=(_ROWS + columns) * _SWIZZLE)
            _fetch(a, in_a, top, step * _LINE, a_tiles[stage], transposed[0], full, stage)
            _fetch(b, in_b, left, step * _LINE, b_tiles[stage], transposed[1], full, stage)


def _for_tma(library: Library, x: Any) -> tuple[Any, bool] | None:
    """The matrices or their transposes, whichever have rows that TMA can read."""
    for view in x, x.swapaxes(-1, -2):
        *outer, across = library.strides(view)
        aligned = not any(each % _ALIGNMENT for each in (*outer, library.address(view)))
        if across == 2 and aligned and min(outer) >= 2 * view.shape[-1]:
            return view, view is not x
    return None


def where_it_suits(otherwise: Step, result: Operand, k: int) -> Step:
    """A launch of `multiply_tiles` that gives way to this kernel if it can. `sim` stands in for such a chip."""
    *stack, m, n = result.view
    if result.element not in (f16, bf16) or min(m, n, k) < _LINE or len(result.view) > _MOST_AXES or 0 in stack:
        return otherwise
    columns = 256 if n > 128 else 128
    launch = multiply_on_hopper[math.prod(stack) * ceil_div(m, _ROWS) * ceil_div(n, columns), _UNITS]

    def step(a: Any, b: Any, out: Any, swaps: bool, sizes: Any, epilogue: Any, extras: Any) -> None:
        left, right = _for_tma(result.library, a), _for_tma(result.library, b.swapaxes(-1, -2))
        if left and right and cube.target_of(a) in ("cuda:sm_90a", "sim"):
            launch(left[0], right[0], out, columns, (left[1], right[1]), epilogue, extras)
        else:
            otherwise(a, b, out, swaps, sizes, epilogue, extras)

    return step
