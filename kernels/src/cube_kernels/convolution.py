"""conv2d: its checks, and the choice of a kernel."""

from collections.abc import Callable
from typing import Any

import cube
from cube import f32
from cube_kernels.elements import FLOATS
from cube_kernels.filters import by_filters, fits_a_unit
from cube_kernels.operands import Operand, operand, operand_like
from cube_kernels.options import is_integer
from cube_kernels.patches import by_patches
from cube_kernels.plans import Plan
from cube_kernels.stencils import by_columns
from cube_kernels.windows import FEW_FILTERS, Window, geometry, has_channels_last

_TALLEST = 16  # of the windows that `by_columns` unrolls
_SEVERAL_FILTERS = 32  # in a group, up to which a CPU spends too much of its time on copying patches
_NARROW = 16  # columns of a result, below which the rows of its patches are mostly edge


def _method(x: Operand, weight: Operand, window: Window, width: int, groups: int) -> Callable[..., Plan]:
    count, channels_last = weight.shape[0] // groups, has_channels_last(x)
    is_few = 0 < count <= FEW_FILTERS
    if is_few and not channels_last and window.size[0] <= _TALLEST:
        return by_columns
    if not fits_a_unit(weight) or (groups == 1 and window.size == (1, 1)):
        return by_patches
    if not x.on_cpu:  # where only patches reach the matrix instructions
        return by_filters if is_few and groups > 1 else by_patches
    has_costly_patches = channels_last or width < _NARROW
    return by_filters if count <= _SEVERAL_FILTERS or (x.element is f32 and has_costly_patches) else by_patches


@cube.cache_by_layout
def _plan(of_x: Any, of_weight: Any, of_bias: Any, stride: Any, padding: Any,
          dilation: Any, groups: int) -> Plan:  # fmt: skip
    if not is_integer(groups):
        raise TypeError(f"'groups' must be an integer, not {groups!r}")
    x, groups = operand(of_x, "x", FLOATS), int(groups)
    weight, bias = operand_like(of_weight, "weight", x), None if of_bias is None else operand_like(of_bias, "bias", x)
    window, extents = geometry(x.shape, weight.shape, stride, padding, dilation, groups)
    if bias and bias.shape != weight.shape[:1]:
        raise ValueError(f"'bias' has the shape {bias.shape}, but there are {weight.shape[0]} filters")
    out = x.like((*x.shape[:-3], weight.shape[0], *extents))
    return _method(x, weight, window, extents[1], groups)(x, weight, bias, out, window, groups)


def conv2d(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
           groups: int = 1, *, out: Any = None) -> Any:  # fmt: skip
    """As `torch.nn.functional.conv2d`: x is ([images,] channels, height, width), and filters are not flipped."""
    chosen = _plan(x, weight, bias, stride, padding, dilation, groups)
    return chosen(out, x, weight, bias)
