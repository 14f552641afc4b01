"""A convolution as a product of the filters with the image's patches. Only one tile of patches exists at a time."""

import math
from typing import Any, NamedTuple

import cube
from cube import Const, Tensor, f32, i32, matrix, u32
from cube_kernels.elements import wide
from cube_kernels.operands import Operand
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import Shape, ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, PLANE, Tiling, planes, shared_tile, staged
from cube_kernels.windows import MOST_PIXELS, Window


class _Walk(NamedTuple):
    """How a tile's pixels are found. A *run* is pixels whose windows lie evenly spaced in memory."""

    by_runs: bool  # neighbouring units take one run at a time, so that they can load whole vectors
    rows_join: bool  # a run is a whole image, not just a row, and x has each channel as one long row
    images_join: bool  # a tile goes on into the next image
    pointwise: bool  # the image is its own matrix of patches


class _Extents(NamedTuple):
    """Each is (height, width)."""

    image: Shape
    result: Shape


@cube.func(bounds="unchecked")
def _copy_column(patches: Any, column: Any, image: Any, start: Any, pixel: Any, in_run: Any, extents: Any, window: Any,
                 walk: Any) -> Any:  # fmt: skip
    """A pixel's taps from `start` on. `in_run` names the same pixel by its run's row, and its place in the run."""
    area, teams = window.size[0] * window.size[1], max(cube.CUBE_DIM // patches.shape[1], 1)
    (height, width), taps = extents.image, min(len(patches), len(image) * area - start)
    for slot in range(cube.UNIT_POS // patches.shape[1], min(area, taps), teams):
        channel, tap = divmod(u32(start + slot), area)
        in_window = divmod(tap, window.size[1])
        down, across = [window.source(axis, i32(pixel[axis]), i32(in_window[axis])) for axis in (0, 1)]
        inside = (u32(down) < u32(height)) & (u32(across) < u32(width))
        row, place = [window.source(axis, in_run[axis], int(in_window[axis])) for axis in (0, 1)]
        if walk.rows_join:
            row, place = 0, row * width + place
        for step in range(ceil_div(u32(taps - slot), area)):  # these taps differ only in their channel
            patches[slot + step * area, column] = image[int(channel) + step, row, place] if inside else 0


@cube.func
def _patches(x: Any, start: Any, first: Any, last: Any, extents: Any, window: Any, sizes: Any, walk: Any) -> Any:
    """A row for each tap from `start` on, and a column for each pixel from `first` to `last`."""
    patches, (height, width) = shared_tile(x.dtype, sizes.depth, sizes.columns), extents.result
    length, runs_in_image = (height * width, 1) if walk.rows_join else (width, height)
    cube.sync_cube()
    for offset in cube.unroll(range(0, sizes.columns, cube.CUBE_DIM)):
        column = offset + cube.UNIT_POS % sizes.columns
        line, across = divmod(u32(first + column), u32(width))
        image, down = divmod(line, u32(height)) if walk.images_join else (u32(0), line)
        own = image if walk.rows_join else line
        lowest, highest = (first + offset) // length, (first + min(offset + cube.CUBE_DIM, sizes.columns) - 1) // length
        if not walk.by_runs:
            lowest = highest = int(own)
        for run in range(lowest, min(highest, last // length) + 1):
            if own == u32(run) or (walk.rows_join and not walk.images_join):
                which, row = divmod(run, runs_in_image) if walk.images_join else (0, run)
                in_run = row, first + column - run * length
                _copy_column(patches, column, x[which], start, (down, across), in_run, extents, window, walk)
    cube.sync_cube()
    return patches[: x.shape[1] * window.size[0] * window.size[1] - start, : last + 1 - first]


@cube.kernel(default_float=f32, bounds="masked")
def convolve(x: Tensor, weight: Tensor, bias: Any, out: Tensor, extents: Any, window: Const[Window],
             sizes: Const[Tiling], walk: Const[_Walk]) -> None:  # fmt: skip
    """`weight` is (group, filter, tap), and `out` is (image, group, filter, pixel)."""
    (groups, count, taps), area, real = weight.shape, out.shape[3], cube.comptime(wide(x.dtype))
    pixels, share = area * (len(x) if walk.images_join else 1), x.shape[1] // groups
    rest, block = divmod(cube.CUBE_POS, ceil_div(count, sizes.rows))
    rest, piece = divmod(rest, ceil_div(pixels, sizes.columns))
    image, group = divmod(rest, groups)
    first, last = piece * sizes.columns, min((piece + 1) * sizes.columns, pixels) - 1
    tile = matrix.Shape(sizes.rows // planes(), sizes.columns, sizes.depth)
    top = block * sizes.rows + cube.PLANE_POS * tile.m
    x, y = x[image:, group * share : (group + 1) * share], out[image:, group, top:]

    total = tile.fill(real, 0)
    if bias is not None:
        total = total + tile.load_rows(bias[group * count + top :])
    for start in sizes.steps(taps):
        if walk.pointwise:
            (patches,) = staged((x[0, start:, 0, first:], sizes.depth, sizes.columns))
        else:
            patches = _patches(x, start, first, last, extents, window, sizes, walk)
        total = matrix.multiply_accumulate(tile.load_a(weight[group, top:, start:]), tile.load_b(patches), total)

    if not walk.images_join:
        total.store(y[0, :, first:])
    else:
        sums = cube.shared(real, (planes(), tile.m, tile.n))[cube.PLANE_POS]
        total.store(sums)
        for which in range(first // area, last // area + 1):
            begin = max(which * area, first)
            tile.load(sums[:, begin - first :]).store(y[which, :, begin - which * area : last + 1 - which * area])


def by_patches(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    (images, filters, height, width), extents = out.view, _Extents(x.view[2:], out.view[2:])
    count, taps, area = filters // groups, math.prod(weight.shape[1:]), height * width
    rows_join = x.merges(-2, -1) and width * window.stride[1] == x.view[3] * window.stride[0]
    # Small images would leave their last tiles half empty. Joining them costs a copy of the sums.
    images_join = 1 < images < MOST_PIXELS // 256 and area < 256 and area % 64 != 0 and taps >= 128
    pointwise = rows_join and not images_join and window[:3] == ((1, 1), (1, 1), (0, 0))
    if not x.on_cpu:
        units, sizes = GPU_UNITS, Tiling(64, 64, 32)
    elif pointwise:
        units, sizes = PLANE, Tiling(power_of_two(count, 16, 128), 64, 64, taps <= 64)
    else:  # several planes share the work on a tile of patches
        rows = power_of_two(count, 16, 256)
        units, sizes = PLANE * ceil_div(rows, 64), Tiling(rows, 64, 128, taps <= 128)
    pieces = ceil_div(images * area, sizes.columns) if images_join else images * ceil_div(area, sizes.columns)
    launch = convolve[pieces * groups * ceil_div(count, sizes.rows), units]
    if rows_join:
        x = x.viewed((*x.view[:2], 1, math.prod(extents.image)))
    inputs, walk = [x, weight.viewed((groups, count, taps)), bias], _Walk(x.on_cpu, rows_join, images_join, pointwise)
    return plan(launch, inputs, out.viewed((images, groups, count, area)), extents, window, sizes, walk)
