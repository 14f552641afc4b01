"""A convolution as direct sums, with a unit for each filter.

Neighbouring units read the same pixel, so it does not matter how far apart the pixels lie.
"""

import math
from itertools import product
from typing import Any, NamedTuple

import cube
from cube import Const, Tensor, f32
from cube_kernels.elements import wide
from cube_kernels.operands import Operand
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import ceil_div
from cube_kernels.windows import FEW_FILTERS, Pair, Window, arranged, term_axes

_MOST_TERMS, _MOST_TERMS_ON_GPU = 8192, 256  # of a filter, which a unit copies
_WIDEST = 32  # of the windows, whose rows are unrolled
_NARROW = 4  # a band of fewer pixels would wait for its own sums
_PIXELS = 256  # of a cube on the CPU, to pay for its copy of the weights


class _Sharing(NamedTuple):
    band: int  # pixels of a row that a unit sums at once
    room: int  # for its weights
    group: Pair | None  # its filters and channels, if a cube takes several groups


def _readers(window: Window, band: int) -> tuple[Any, ...]:
    """For each column that a row's first band reads: whether any band's can be padding, and its (pixel, tap)s."""
    readers: dict[int, list[Pair]] = {}
    for pixel, tap in product(range(band), range(window.size[1])):
        readers.setdefault(window.source(1, pixel, tap), []).append((pixel, tap))
    inner = range(max(readers) - window.padding[1])  # "same" may pad one more at the end than at the start
    return tuple((at, at not in inner, tuple(readers[at])) for at in sorted(readers))


@cube.func
def _add_row(totals: Any, source: Any, weights: Any, left: Any, window: Any) -> Any:
    """One row of the window, on one channel. The pixels of a band share most of their loads."""
    totals = list(totals)
    for at, near_edge, readers in cube.unroll(cube.comptime(_readers(window, len(totals)))):
        if not near_edge or 0 <= left + at < len(source):
            value = totals[0].dtype(source[left + at])
            for pixel, tap in cube.unroll(readers):
                totals[pixel] += weights[tap] * value
    return totals


@cube.func
def _add_window(totals: Any, image: Any, channels: Any, weights: Any, steps: Any, row: Any, left: Any,
                window: Any) -> Any:  # fmt: skip
    """For the band that starts at that pixel of the result. The `steps` of the weights go with the axes of `image`."""
    (first, count), top, apart = channels, window.source(0, row, 0), window.dilation[0]
    down, channel = ceil_div(max(-top, 0), apart), 0
    # One loop, not two, or an inner one of few channels would take as long to set up as to run.
    for _ in range((min(ceil_div(len(image) - top, apart), window.size[0]) - down) * count):
        own = [weights[down * steps[0] + tap * steps[1] + channel * steps[2]] for tap in range(window.size[1])]
        source = image[top + down * apart, :, first + channel]
        totals = _add_row(totals, source, own, left * window.stride[1], window)
        down, channel = (down, channel + 1) if channel + 1 < count else (down + 1, 0)
    return totals


@cube.func
def _spoil_edges(out: Any, lines: Any, size: Any, tap: Any, window: Any) -> Any:
    """The sums skip padding, but its product with a weight that is not finite is NaN. `out` is (image, row, column)."""
    for line in range(*lines):
        image, row = divmod(line, out.shape[1])
        for column in range(out.shape[2]):
            if not (0 <= window.source(0, row, tap[0]) < size[0] and 0 <= window.source(1, column, tap[1]) < size[1]):
                out[image, row, column] = math.nan


@cube.kernel(default_float=f32, bounds="unchecked")
def sum_by_filters(x: Tensor, weight: Tensor, bias: Any, out: Tensor, steps: Any, count: int, own_rows: int,
                   window: Const[Window], sharing: Const[_Sharing]) -> None:  # fmt: skip
    """`x` is (image, row, column, channel), and `weight` is (filter, term). Cubes divide each `count` filters."""
    (images, filters, height, width), band, real = out.shape, sharing.band, cube.comptime(wide(x.dtype))
    rest, block = divmod(cube.CUBE_POS, ceil_div(count, cube.CUBE_DIM))
    stripe, group = divmod(rest, filters // count)
    if (place := block * cube.CUBE_DIM + cube.UNIT_POS) >= count:
        return
    which, share = group * count + place, weight.shape[1] // (window.size[0] * window.size[1])
    first = group * share if sharing.group is None else place // sharing.group[0] * sharing.group[1]
    weights, finite = cube.local(real, sharing.room), True
    for term in range(weight.shape[1]):
        weights[term] = own = real(weight[which, term])
        finite &= math.isfinite(own)
    lines = stripe * own_rows, min((stripe + 1) * own_rows, images * height)
    for line in range(*lines):
        image, row = divmod(line, height)
        for start in range(0, width, band):
            left, totals = min(start, width - band), [real(0 if bias is None else bias[which]) for _ in range(band)]
            totals = _add_window(totals, x[image], (first, share), weights, steps, row, left, window)
            for pixel, total in cube.unroll(enumerate(totals)):
                out[image, which, row, left + pixel] = total
    if not finite:
        for term in range(weight.shape[1]):
            if not math.isfinite(weights[term]):
                tap = [term // steps[axis] % window.size[axis] for axis in (0, 1)]
                _spoil_edges(out[:, which], lines, x.shape[1:3], tap, window)


def fits_a_unit(weight: Operand) -> bool:
    most = _MOST_TERMS if weight.on_cpu else _MOST_TERMS_ON_GPU
    return 0 not in weight.shape and math.prod(weight.shape[1:]) <= most and max(weight.shape[2:]) <= _WIDEST


def by_filters(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    axes = "hw"
    if out.shape[-1] < min(_NARROW, out.shape[-2]):  # the bands go down instead
        axes, window = "wh", Window(*((across, down) for down, across in window))
    x, out = arranged(x, *axes, "c"), arranged(out, "c", *axes)
    order = term_axes(weight)
    step = {"fchw"[axis]: math.prod(weight.shape[inner] for inner in order[at + 1 :]) for at, axis in enumerate(order)}
    (images, filters, height, width), weight = out.view, weight.grouped([[0], order])
    group = (filters // groups, weight.shape[1]) if 1 < groups and filters <= FEW_FILTERS * groups else None
    count = filters if group else filters // groups

    # The sums have to stay in registers, and pixels that share no loads may all want one set of the cache.
    widest = 8 if x.dtype.itemsize == 8 or window.size[1] == 1 or window.size[1] >= 16 else 16
    band = ceil_div(width, ceil_div(width, widest))
    units, own_rows, room = (16, ceil_div(_PIXELS, width), _MOST_TERMS) if x.on_cpu else (64, 1, weight.view[1])
    launch = sum_by_filters[ceil_div(images * height, own_rows) * (filters // count) * ceil_div(count, units), units]
    steps = tuple(step[axis] for axis in (*axes, "c"))
    return plan(launch, [x, weight, bias], out, steps, count, own_rows, window, _Sharing(band, room, group))
