"""What a plan knows of an array: all but its address and its contents."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from operator import methodcaller
from typing import Any, NamedTuple

import numpy

from cube_kernels.arrays import Library, library_of
from cube_kernels.elements import element_of
from cube_kernels.sizes import Shape

Axes = Sequence[int]
View = Callable[[Any], Any]


class Operand(NamedTuple):
    library: Library
    dtype: Any
    shape: Shape
    strides: Shape  # in elements
    device: Any
    view: Shape  # the shape in which a kernel takes it
    views: tuple[View, ...] = ()  # the calls that give it that shape

    @property
    def element(self) -> Any:
        return element_of(self.dtype)

    @property
    def on_cpu(self) -> bool:
        return isinstance(self.device, str) and self.device == "cpu"

    @property
    def is_dense(self) -> bool:
        return 0 in self.shape or all(self.strides[at] == _dense(self.shape)[at] for at in self.long_axes())

    def long_axes(self) -> list[int]:
        """Those of more than one element. The others' strides mean nothing."""
        return [axis for axis, size in enumerate(self.shape) if size != 1]

    def outermost_first(self) -> list[int]:
        """The long axes, from the greatest stride to the least."""
        return sorted(self.long_axes(), key=lambda axis: -abs(self.strides[axis]))

    def merges(self, axis: int, following: int) -> bool:
        """Whether one stride describes the two axes together."""
        return 0 in self.shape or self.strides[axis] == self.strides[following] * self.shape[following]

    def overlaps_itself(self) -> bool:
        """Whether two elements have one address."""
        axes = [(self.shape[axis], abs(self.strides[axis])) for axis in reversed(self.outermost_first())]
        reaches = list(accumulate(((size - 1) * stride for size, stride in axes), initial=0))
        while axes and axes[-1][1] > reaches[len(axes) - 1]:  # it steps past all that the axes within it reach
            axes.pop()
        if 0 in self.shape or not axes:
            return False
        if math.prod(size for size, _ in axes) > reaches[len(axes)] + 1:  # more elements than addresses
            return True
        offsets = reduce(numpy.add.outer, [numpy.arange(size) * stride for size, stride in axes])
        return numpy.unique(offsets).size < offsets.size  # the axes interleave, which takes `as_strided`

    def viewed(self, shape: Shape) -> "Operand":
        """As a kernel takes it when it is reshaped. If strides cannot express that, the kernel gets a copy."""
        return self._replace(view=shape, views=() if shape == self.shape else (_reshaper(shape),))

    def grouped(self, groups: Sequence[Axes]) -> "Operand":
        """As a kernel takes it when each group of axes becomes one. Axes of one element may be left out."""
        shape = tuple(math.prod(self.shape[axis] for axis in group) for group in groups)
        order = [axis for group in groups for axis in group]
        if [axis for axis in order if self.shape[axis] != 1] == self.long_axes():
            return self.viewed(shape)
        order = [axis for axis in range(len(self.shape)) if axis not in order] + order
        reshape = () if shape == tuple(self.shape[axis] for axis in order) else (_reshaper(shape),)
        return self._replace(view=shape, views=(self.library.permuter(tuple(order)), *reshape))

    def like(self, shape: Shape, element: Any = None) -> "Operand":
        """A row-major array of this library and device, and by default of this type."""
        dtype = self.library.dtype(element) if element else self.dtype
        return Operand(self.library, dtype, shape, _dense(shape), self.device, shape)

    def allocator(self) -> Callable[[], Any]:
        return self.library.allocator(self.shape, self.dtype, self.device)


def runs_of(axes: Axes, joins: Callable[[int, int], bool]) -> list[list[int]]:
    """The axes in their order, cut wherever one does not join the next."""
    runs: list[list[int]] = []
    for axis in axes:
        if runs and joins(runs[-1][-1], axis):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _dense(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _reshaper(shape: Shape) -> View:
    return methodcaller("reshape", *(shape or [()]))  # PyTorch reads separate sizes twice as fast as a tuple


def viewing(step: Callable[..., Any], *operands: Operand | None) -> Callable[..., Any]:
    """`step`, taking its first arguments through their operands' views."""
    views = [(at, view) for at, each in enumerate(operands) if each for view in each.views]

    def with_views(*arguments: Any) -> Any:
        viewed = [*arguments]
        for at, view in views:
            viewed[at] = view(viewed[at])
        return step(*viewed)

    return with_views if views else step


def operand(array: Any, name: str, allowed: tuple[Any, ...] = (), beside: Operand | None = None) -> Operand:
    """Checks an argument: its element type is among those `allowed`, and its library is that of the one `beside` it."""
    library = library_of(array, name)
    (strides, device), dtype, shape = library.layout(array, name), array.dtype, array.shape
    if beside and library is not beside.library:
        raise TypeError(f"'{name}' is a {library.name} array, but the first argument is a {beside.library.name} array")
    if allowed and element_of(dtype) not in allowed:
        names = ", ".join(each.dtype_name for each in allowed)
        raise TypeError(f"'{name}' has the type {dtype}, but must be one of {names}")
    if library.strides_in_bytes:
        if not dtype.itemsize or any(
            size > 1 and step % dtype.itemsize for size, step in zip(shape, strides, strict=True)
        ):
            raise ValueError(f"'{name}' has strides that are not whole elements; pass a copy")
        strides = tuple(stride // dtype.itemsize for stride in strides)
    return Operand(library, dtype, tuple(shape), strides, device, tuple(shape))


def operand_like(array: Any, name: str, first: Operand) -> Operand:
    """Checks an argument that must be of the first one's library and type."""
    checked = operand(array, name, beside=first)
    if checked.dtype != first.dtype:
        raise TypeError(f"'{name}' has the type {checked.dtype}, but the first argument has {first.dtype}")
    return checked
