"""Where a convolution's filters lie on the image."""

from typing import Any, NamedTuple

from cube_kernels.operands import Operand
from cube_kernels.options import is_integer
from cube_kernels.sizes import Shape

Pair = tuple[int, int]
FEW_FILTERS = 8  # in a group, up to which a tile of products would be mostly padding
MOST_PIXELS = 2**30  # so that positions can be compared in 32 bits


class Window(NamedTuple):
    """Each is (down, across)."""

    size: Pair
    stride: Pair
    padding: Pair  # before the first pixel
    dilation: Pair

    def source(self, axis: Any, pixel: Any, tap: Any) -> Any:
        """The row or the column of the image that a tap of a pixel's window lies on."""
        return pixel * self.stride[axis] + (tap * self.dilation[axis] - self.padding[axis])


def _pair(name: str, value: Any, least: int) -> Pair:
    items = value if isinstance(value, tuple | list) else (value,)
    if len(items) not in (1, 2) or not all(is_integer(item) and item >= least for item in items):
        raise ValueError(f"'{name}' must be an integer from {least} up, or two of them, not {value!r}")
    return int(items[0]), int(items[-1])


def geometry(x: Shape, weight: Shape, stride: Any, padding: Any, dilation: Any, groups: int) -> tuple[Window, Pair]:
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
    reach = [step * (taps - 1) for step, taps in zip(dilation, size, strict=True)]
    mode = padding if isinstance(padding, str) else None
    if mode == "same" and stride != (1, 1):
        raise ValueError("padding='same' needs a stride of 1")
    added = reach if mode == "same" else [2 * p for p in _pair("padding", 0 if mode == "valid" else padding, 0)]
    height, width = ((x[at - 2] + added[at] - reach[at] - 1) // stride[at] + 1 for at in range(2))
    if min(height, width) < 1:
        raise ValueError(f"{shapes}, so the filters are larger than the padded image")
    if (x[-2] + added[0]) * (x[-1] + added[1]) > MOST_PIXELS:
        raise ValueError(f"{shapes}, but a padded image may have at most {MOST_PIXELS:,} pixels")
    # A step that is never taken could be too long for 32 bits.
    stride = stride[0] if height > 1 else 1, stride[1] if width > 1 else 1
    dilation = dilation[0] if size[0] > 1 else 1, dilation[1] if size[1] > 1 else 1
    return Window((size[0], size[1]), stride, (added[0] // 2, added[1] // 2), dilation), (height, width)


def has_channels_last(x: Operand) -> bool:
    return x.strides[-3] == 1 and x.shape[-3] > 1 and 0 not in x.shape


def arranged(x: Operand, *groups: str) -> Operand:
    """With an axis for the images, and then one for each group of the letters c, h and w."""
    lead = len(x.shape) - 3
    return x.grouped([range(lead), *([lead + "chw".index(letter) for letter in group] for group in groups)])


def term_axes(weight: Operand) -> list[int]:
    """A filter's axes in the order in which they lie in memory, so that they can become one without a copy."""
    return [2, 3, 1] if weight.outermost_first()[-1:] == [1] else [1, 2, 3]
