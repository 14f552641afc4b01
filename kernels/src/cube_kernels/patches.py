"""A convolution as a product of the filters with the image's patches. Only one tile of patches exists at a time.

The tile has a column for each pixel of the result, and a row for each *term*: one channel under one tap of the window.
Terms come in the order in which the filters have them.
"""

import math
from typing import Any, NamedTuple

import cube
from cube import Const, Tensor, f32, i32, matrix, u32
from cube_kernels.elements import wide
from cube_kernels.operands import Operand
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import Shape, ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, PLANE, Tiling, planes, shared_tile, staged
from cube_kernels.windows import MOST_PIXELS, Window, arranged, has_channels_last, term_axes

_BURST_BYTES = 16
_SHORTEST_RUN, _LONGEST_STRIDE = 6, 4  # past which a CPU is quicker to find each pixel by itself


class _Walk(NamedTuple):
    """How a tile is filled. A *run* is pixels whose windows lie evenly spaced in memory."""

    by_runs: bool  # neighbouring units take one run at a time, so that they can load whole vectors
    rows_join: bool  # a run is a whole image, not just a row, and x has each channel as one long row
    images_join: bool  # a tile goes on into the next image
    pointwise: bool  # the image is its own matrix of patches
    channels_inner: bool  # the terms of one tap follow each other, rather than those of one channel
    burst: int  # adjacent channels that a unit loads at once. If several, x is (image, column, row, channel).


class _Extents(NamedTuple):
    """Each is (height, width)."""

    image: Shape
    result: Shape


class _Pixel(NamedTuple):
    column: Any  # of the tile
    image: Any
    place: Any  # (down, across) in the result


@cube.func
def _own_pixels(first: Any, last: Any, extents: Any, columns: Any, walk: Any) -> Any:
    """Those whose patches this unit copies."""
    (height, width), pixels = extents.result, []
    for offset in cube.unroll(range(0, columns, cube.CUBE_DIM)):
        column = offset + cube.UNIT_POS % columns
        line, across = divmod(u32(first + column) if walk.by_runs else min(u32(first + column), u32(last)), u32(width))
        image, down = divmod(line, u32(height)) if walk.images_join else (u32(0), line)
        pixels.append(_Pixel(column, image, (down, across)))
    return pixels


@cube.func
def _terms_of_tap(at: Any, start: Any, stop: Any, channels: Any, area: Any, walk: Any) -> Any:
    """A tap, its first channel and term in the tile, and how many it has there."""
    if not walk.channels_inner:
        channel, tap = divmod(u32(at), area)
        return tap, int(channel), at, int(ceil_div(u32(stop - at), area))
    term = max(at * channels, start)
    return u32(at), term - at * channels, term, min((at + 1) * channels, stop) - term


@cube.func
def _copy_patch(patches: Any, image: Any, terms: Any, pixel: Any, in_run: Any, extents: Any, window: Any,
                walk: Any) -> Any:  # fmt: skip
    """`in_run` is None, or names the same pixel by its run's row and its place in the run."""
    (height, width), (start, stop), area = extents.image, terms, window.size[0] * window.size[1]
    team, teams = cube.UNIT_POS // patches.shape[1], max(cube.CUBE_DIM // patches.shape[1], 1)
    if walk.channels_inner:  # the teams that share a column divide the channels, or else the taps
        taps, own, apart = (start // len(image), ceil_div(stop, len(image)), 1), (team, teams), 1
    else:
        taps, own, apart = (start + team, min(start + area, stop), teams), (0, 1), area
    for at in range(*taps):
        tap, channel, term, count = _terms_of_tap(at, start, stop, len(image), area, walk)
        in_window, burst, zero = divmod(tap, window.size[1]), walk.burst, image.dtype(0)
        down, across = [window.source(axis, i32(pixel.place[axis]), i32(in_window[axis])) for axis in (0, 1)]
        inside = (u32(down) < u32(height)) & (u32(across) < u32(width))
        if in_run is None:  # only loads that no branch guards can be joined, so a burst reads a pixel in any case
            row, place = cube.select(inside, down, 0), cube.select(inside, across, 0)
        else:
            row, place = [window.source(axis, in_run[axis], int(in_window[axis])) for axis in (0, 1)]
            if walk.rows_join:
                row, place = 0, row * width + place
        for step in range(own[0] * burst, count, own[1] * burst):
            values = [image[channel + step + j, row, place] if burst > 1 or inside else zero for j in range(burst)]
            for j in cube.unroll(range(burst)):
                patches[term - start + (step + j) * apart, pixel.column] = values[j] if inside else zero


@cube.func(bounds="unchecked")
def _patches(x: Any, terms: Any, first: Any, last: Any, pixels: Any, extents: Any, window: Any, sizes: Any,
             walk: Any) -> Any:  # fmt: skip
    """The tile of a range of terms, and of the pixels from `first` to `last`."""
    patches, (height, width) = shared_tile(x.dtype, sizes.depth, sizes.columns), extents.result
    length, runs_in_image = (height * width, 1) if walk.rows_join else (width, height)
    cube.sync_cube()
    for index, pixel in cube.unroll(enumerate(pixels)):
        if walk.by_runs:
            own = pixel.image if walk.rows_join else pixel.image * u32(height) + pixel.place[0]
            low = first + index * cube.CUBE_DIM
            for run in range(low // length, min(low + cube.CUBE_DIM - 1, last) // length + 1):
                if own == u32(run) or (walk.rows_join and not walk.images_join):
                    which, row = divmod(run, runs_in_image) if walk.images_join else (0, run)
                    in_run = row, first + pixel.column - run * length
                    _copy_patch(patches, x[which], terms, pixel, in_run, extents, window, walk)
        else:
            image = x[pixel.image].T if walk.burst > 1 else x[pixel.image]
            _copy_patch(patches, image, terms, pixel, None, extents, window, walk)
    cube.sync_cube()
    return patches[: terms[1] - terms[0], : last + 1 - first]


@cube.kernel(default_float=f32, bounds="masked")
def convolve(x: Tensor, weight: Tensor, bias: Any, out: Tensor, extents: Any, window: Const[Window],
             sizes: Const[Tiling], walk: Const[_Walk]) -> None:  # fmt: skip
    """`weight` is (filter, term), and `out` is (image, group, filter, pixel)."""
    (groups, count, area), terms, real = out.shape[1:], weight.shape[1], cube.comptime(wide(x.dtype))
    total_area, share = area * (len(x) if walk.images_join else 1), terms // (window.size[0] * window.size[1])
    rest, block = divmod(cube.CUBE_POS, ceil_div(count, sizes.rows))
    rest, piece = divmod(rest, ceil_div(total_area, sizes.columns))
    image, group = divmod(rest, groups)
    first, last = piece * sizes.columns, min((piece + 1) * sizes.columns, total_area) - 1
    tile = matrix.Shape(sizes.rows // planes(), sizes.columns, ceil_div(sizes.depth, 16) * 16)
    top, low, high = block * sizes.rows + cube.PLANE_POS * tile.m, group * share, (group + 1) * share
    x, y = x[image:, :, :, low:high] if walk.burst > 1 else x[image:, low:high], out[image:, group, top:]
    filters, pixels = weight[group * count + top : (group + 1) * count], _own_pixels(first, last, extents, tile.n, walk)

    total = tile.fill(real, 0)
    if bias is not None:
        total = total + tile.load_rows(bias[group * count + top :])
    for start in sizes.steps(terms):
        stop = min(start + sizes.depth, terms)
        if walk.pointwise:
            (patches,) = staged((x[0, start:, 0, first:], sizes.depth, sizes.columns))
        else:
            patches = _patches(x, (start, stop), first, last, pixels, extents, window, sizes, walk)
        total = matrix.multiply_accumulate(tile.load_a(filters[:, start:stop]), tile.load_b(patches), total)

    if not walk.images_join:
        total.store(y[0, :, first:])
    else:
        sums = cube.shared(real, (planes(), tile.m, tile.n))[cube.PLANE_POS]
        total.store(sums)
        for which in range(first // area, last // area + 1):
            begin = max(which * area, first)
            tile.load(sums[:, begin - first :]).store(y[which, :, begin - which * area : last + 1 - which * area])


def by_patches(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    images, (filters, height, width) = math.prod(x.shape[:-3]), out.shape[-3:]
    count, channels, taps, area = filters // groups, weight.shape[1], math.prod(window.size), height * width
    rows_join = x.merges(-2, -1) and width * window.stride[1] == x.shape[-1] * window.stride[0]
    # Small images would leave their last tiles half empty. Joining them costs a copy of the sums.
    images_join = 1 < images < MOST_PIXELS // 256 and area < 256 and area % 64 != 0 and channels * taps >= 128
    pointwise = rows_join and not images_join and window.size == window.stride == (1, 1) and window.padding == (0, 0)
    channels_inner = taps == 1 or term_axes(weight)[-1] == 1
    if not x.on_cpu:
        units, rows, depth = GPU_UNITS, 64, 32
    elif pointwise:
        units, rows, depth = PLANE, power_of_two(count, 16, 128), 64
    else:  # several planes share the work on a tile of patches
        rows, depth = power_of_two(count, 16, 256), 128
        units = PLANE * ceil_div(rows, 64)

    apart, burst = 1 if channels_inner else taps, 1
    if has_channels_last(x) and not pointwise:  # a tile has to hold whole bursts
        longest = max(min(_BURST_BYTES // x.dtype.itemsize, depth // apart), 1)
        burst = max(size for size in range(1, longest + 1) if channels % size == 0)
        depth -= depth % (burst * apart) if burst > 1 else 0
    has_runs = (area if rows_join else width) >= _SHORTEST_RUN and window.stride[1] <= _LONGEST_STRIDE
    by_runs = x.on_cpu and has_runs and not has_channels_last(x)
    rows_join &= by_runs or pointwise

    sizes = Tiling(rows, 64, depth, one_step=x.on_cpu and channels * taps <= depth)
    pieces = ceil_div(images * area, sizes.columns) if images_join else images * ceil_div(area, sizes.columns)
    launch = convolve[pieces * groups * ceil_div(count, sizes.rows), units]
    extents = _Extents(x.shape[-2:], (height, width))
    x = arranged(x, *("whc" if burst > 1 else ("c", "", "hw") if rows_join else "chw"))
    inputs = [x, weight.grouped([[0], term_axes(weight)]), bias]
    walk = _Walk(by_runs, rows_join, images_join, pointwise, channels_inner, burst)
    return plan(launch, inputs, out.viewed((images, groups, count, area)), extents, window, sizes, walk)
