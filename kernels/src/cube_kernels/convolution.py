"""conv2d, as a product of the filters with the image's patches. Only one tile of patches exists at a time."""

import math
from typing import Any, NamedTuple

import cube
from cube import Const, Tensor, f32, i32, matrix, u32
from cube_kernels.arrays import Description, describe
from cube_kernels.elements import FLOATS, wide
from cube_kernels.operands import Operand, operand, operand_like
from cube_kernels.options import is_integer
from cube_kernels.plans import Plan, kept, plan
from cube_kernels.sizes import Shape, ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, PLANE, Tiling, planes, shared_tile, staged

Pair = tuple[int, int]
_FEW_FILTERS = 8  # in a group
_SUMS = 16  # that a unit of the direct kernel keeps
_TALLEST = 16  # of the windows that the direct kernel unrolls
_MOST_PIXELS = 2**30  # so that positions can be compared in 32 bits


class Window(NamedTuple):
    """Each is (down, across)."""

    size: Pair
    stride: Pair
    padding: Pair  # before the first pixel
    dilation: Pair

    def source(self, axis: Any, pixel: Any, tap: Any) -> Any:
        """The row or the column of the image that a tap of a pixel's window lies on."""
        return pixel * self.stride[axis] + (tap * self.dilation[axis] - self.padding[axis])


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


@cube.func
def _add_column(totals: Any, source: Any, taps: Any, top: Any, column: Any, window: Any) -> Any:
    """One column of each filter's window, on one channel. The rows of a band share most of their loads."""
    (count, height), real = (len(taps), window.size[0]), totals[0].dtype
    band = len(totals) // count
    reach = cube.comptime(_reach(window, band))
    values = [real(0) for _ in reach]
    if u32(column) < u32(source.shape[1]):
        values = [real(source[top + at, column]) if 0 <= top + at < len(source) else real(0) for at in reach]
    for down in cube.unroll(range(height)):
        rows = [values[cube.comptime(reach.index(window.source(0, i, down)))] for i in range(band)]
        totals = [totals[at] + real(taps[at // band][down]) * rows[at % band] for at in range(len(totals))]
    return totals


def _reach(window: Window, band: int) -> tuple[int, ...]:
    """The rows that a band at the top of the image reads."""
    return tuple(sorted({window.source(0, row, tap) for row in range(band) for tap in range(window.size[0])}))


@cube.kernel(default_float=f32, bounds="unchecked")
def convolve_directly(x: Tensor, weight: Tensor, bias: Any, out: Tensor, own_groups: int, own_rows: int,
                      window: Const[Window], count: Const[int], band: Const[int]) -> None:  # fmt: skip
    """For groups of so few filters, `count`, that a tile would be mostly padding. A unit takes a `band` of rows."""
    (height, width), groups, share = out.shape[2:], len(weight) // count, weight.shape[1]
    rest, stripe = divmod(cube.CUBE_POS, ceil_div(height, own_rows))
    image, block = divmod(rest, ceil_div(groups, own_groups))
    real = cube.comptime(wide(x.dtype))
    for group in range(block * own_groups, min((block + 1) * own_groups, groups)):
        filters = [group * count + i for i in range(count)]
        for top in range(stripe * own_rows, min((stripe + 1) * own_rows, height), band):
            for left in range(0, width, cube.CUBE_DIM):
                column = left + cube.UNIT_POS
                totals = [real(0 if bias is None else bias[which]) for which in filters for _ in range(band)]
                for channel in range(share):
                    source = x[image, group * share + channel]
                    for across in range(window.size[1]):
                        taps = [weight[which, channel, :, across] for which in filters]
                        at = window.source(1, column, across)
                        totals = _add_column(totals, source, taps, top * window.stride[0], at, window)
                if column < width:
                    for place, total in cube.unroll(enumerate(totals)):
                        if top + place % band < height:
                            out[image, filters[place // band], top + place % band, column] = total


def _pair(name: str, value: Any, least: int) -> Pair:
    items = value if isinstance(value, tuple) else (value,)
    if len(items) not in (1, 2) or not all(is_integer(item) and item >= least for item in items):
        raise ValueError(f"'{name}' must be an integer from {least} up, or two of them, not {value!r}")
    return int(items[0]), int(items[-1])


def _geometry(x: Shape, weight: Shape, stride: Any, padding: Any, dilation: Any, groups: int) -> tuple[Window, Pair]:
    """The window, and the height and the width of the result."""
    shapes = f"x and weight have the shapes {x} and {weight}"
    if len(x) not in (3, 4) or len(weight) != 4 or 0 in weight[2:]:
        raise ValueError(
            f"{shapes}, but must be ([images,] channels, height, width) and (filters, channels, height, width)"
        )
    count, channels, *size = weight
    if groups < 1 or count % groups or x[-3] != channels * groups:
        raise ValueError(
            f"{shapes}, but groups={groups!r} must divide the filters, each having its share of the channels"
        )
    stride, dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    if not isinstance(padding, str):
        padding = _pair("padding", padding, 0)
    reach = [step * (taps - 1) for step, taps in zip(dilation, size, strict=True)]
    if padding == "same" and stride != (1, 1):
        raise ValueError("padding='same' needs a stride of 1")
    added = reach if padding == "same" else [2 * p for p in _pair("padding", 0 if padding == "valid" else padding, 0)]
    height, width = ((x[at - 2] + added[at] - reach[at] - 1) // stride[at] + 1 for at in range(2))
    if min(height, width) < 1:
        raise ValueError(f"{shapes}, so the filters are larger than the padded image")
    if (x[-2] + added[0]) * (x[-1] + added[1]) > _MOST_PIXELS:
        raise ValueError(f"{shapes}, but a padded image may have at most {_MOST_PIXELS:,} pixels")
    # A step that is never taken could be too long for 32 bits.
    stride = stride[0] if height > 1 else 1, stride[1] if width > 1 else 1
    dilation = dilation[0] if size[0] > 1 else 1, dilation[1] if size[1] > 1 else 1
    return Window((size[0], size[1]), stride, (added[0] // 2, added[1] // 2), dilation), (height, width)


def _by_tiles(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    (images, filters, height, width), extents = out.view, _Extents(x.view[2:], out.view[2:])
    count, taps, area = filters // groups, math.prod(weight.shape[1:]), height * width
    rows_join = x.merges(-2, -1) and width * window.stride[1] == x.view[3] * window.stride[0]
    # Small images would leave their last tiles half empty. Joining them costs a copy of the sums.
    images_join = 1 < images < _MOST_PIXELS // 256 and area < 256 and area % 64 != 0 and taps >= 128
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


def _directly(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    images, filters, height, width = out.view
    count = filters // groups
    band = min(_SUMS // count, ceil_div(8, window.stride[0]), power_of_two(height, 1, 8))
    if x.on_cpu:  # one vector leaves registers for the sums, and a cube needs enough work to pay for its start
        units, own_groups, own_rows = 16, ceil_div(2048, height * width * count * max(weight.shape[1], 1)), 4 * band
    else:
        units, own_groups, own_rows = power_of_two(width, PLANE, GPU_UNITS), 1, band
    launch = convolve_directly[images * ceil_div(groups, own_groups) * ceil_div(height, own_rows), units]
    return plan(launch, [x, weight, bias], out, own_groups, own_rows, window, count, band)


@kept
def _plan(of_x: Description, of_weight: Description, of_bias: Description | None, stride: Any, padding: Any,
          dilation: Any, groups: int) -> Plan:  # fmt: skip
    if not is_integer(groups):
        raise TypeError(f"'groups' must be an integer, not {groups!r}")
    x, groups = operand(of_x, "x", FLOATS), int(groups)
    weight, bias = operand_like(of_weight, "weight", x), operand_like(of_bias, "bias", x) if of_bias else None
    window, extents = _geometry(x.shape, weight.shape, stride, padding, dilation, groups)
    if bias and bias.shape != weight.shape[:1]:
        raise ValueError(f"'bias' has the shape {bias.shape}, but there are {weight.shape[0]} filters")
    images = math.prod(x.shape[:-3])
    out = x.like((*x.shape[:-3], weight.shape[0], *extents)).viewed((images, weight.shape[0], *extents))
    x = x.viewed((images, *x.shape[-3:]))
    if 0 < weight.shape[0] <= _FEW_FILTERS * groups and window.size[0] <= _TALLEST:
        return _directly(x, weight, bias, out, window, groups)
    return _by_tiles(x, weight, bias, out, window, groups)


def conv2d(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
           groups: int = 1, *, out: Any = None) -> Any:  # fmt: skip
    """As `torch.nn.functional.conv2d`: x is ([images,] channels, height, width), and filters are not flipped."""
    of_bias = None if bias is None else describe(bias, "bias")
    chosen = _plan(describe(x), describe(weight, "weight"), of_bias, stride, padding, dilation, groups)
    return chosen(out, x, weight, bias)
