"""conv2d: its checks, and the choice of a kernel."""

import math
from typing import Any

import cube
from cube_kernels.elements import FLOATS
from cube_kernels.operands import operand, operand_like
from cube_kernels.options import is_integer
from cube_kernels.patches import by_patches
from cube_kernels.plans import Plan
from cube_kernels.stencils import by_columns
from cube_kernels.windows import geometry

_FEW_FILTERS = 8  # in a group
_TALLEST = 16  # of the windows that direct sums unroll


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
    images = math.prod(x.shape[:-3])
    out = x.like((*x.shape[:-3], weight.shape[0], *extents)).viewed((images, weight.shape[0], *extents))
    x = x.viewed((images, *x.shape[-3:]))
    if 0 < weight.shape[0] <= _FEW_FILTERS * groups and window.size[0] <= _TALLEST:
        return by_columns(x, weight, bias, out, window, groups)
    return by_patches(x, weight, bias, out, window, groups)


def conv2d(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
           groups: int = 1, *, out: Any = None) -> Any:  # fmt: skip
    """As `torch.nn.functional.conv2d`: x is ([images,] channels, height, width), and filters are not flipped."""
    chosen = _plan(x, weight, bias, stride, padding, dilation, groups)
    return chosen(out, x, weight, bias)
