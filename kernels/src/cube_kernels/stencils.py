"""A convolution as direct sums, with a unit for each column of the result. It suits groups of very few filters."""

from typing import Any

import cube
from cube import Const, Tensor, f32, u32
from cube_kernels.elements import wide
from cube_kernels.operands import Operand
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, PLANE
from cube_kernels.windows import Window, arranged

_SUMS = 16  # that a unit keeps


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
def sum_by_columns(x: Tensor, weight: Tensor, bias: Any, out: Tensor, own_groups: int, own_rows: int,
                   window: Const[Window], count: Const[int], band: Const[int]) -> None:  # fmt: skip
    """A group has `count` filters. A unit takes a `band` of rows at a time."""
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


def by_columns(x: Operand, weight: Operand, bias: Operand | None, out: Operand, window: Window, groups: int) -> Plan:
    x, out = arranged(x, *"chw"), arranged(out, *"chw")
    (images, _, height, width), count = out.view, weight.shape[0] // groups
    band = min(_SUMS // count, ceil_div(8, window.stride[0]), power_of_two(height, 1, 8))
    if x.on_cpu:  # one vector leaves registers for the sums, and a cube needs enough work to pay for its start
        units, own_groups, own_rows = 16, ceil_div(2048, height * width * count * max(weight.shape[1], 1)), 4 * band
    else:
        units, own_groups, own_rows = power_of_two(width, PLANE, GPU_UNITS), 1, band
    launch = sum_by_columns[images * ceil_div(groups, own_groups) * ceil_div(height, own_rows), units]
    return plan(launch, [x, weight, bias], out, own_groups, own_rows, window, count, band)
