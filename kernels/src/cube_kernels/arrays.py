"""What the functions need of NumPy, PyTorch and CuPy."""

import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy

import cube
from cube import bf16, current_device, e4m3, e5m2, f16, f32, f64, i8, i16, i32, i64

Shape = tuple[int, ...]
#: An array's library, dtype, shape, strides and device. A plain tuple, for each call makes one to look up its plan.
Description = tuple["Library", Any, Shape, Shape, Any]

FLOATS = (f16, bf16, f32, f64)
NUMBERS = (*FLOATS, i8, i16, i32, i64)
_BY_NAME = {each.dtype_name: each for each in (*NUMBERS, e4m3, e5m2)}


def element_of(dtype: Any) -> Any:
    """Cube's type for any library's, or None."""
    if type(dtype).__module__ == "torch":
        return _BY_NAME.get(str(dtype).removeprefix("torch."))
    try:
        return _BY_NAME.get(str(numpy.dtype(dtype)))
    except TypeError:
        return None


def wide(element: Any) -> Any:
    """The type in which to compute with these elements."""
    return f64 if element is f64 else f32 if element in FLOATS else i64


class Library:
    """NumPy, and the ways that the others share with it."""

    name = "NumPy"
    strides_in_bytes = True

    def describe(self, array: Any, name: str) -> Description:
        if isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(f"'{name}' is a masked array, and its mask would be ignored; pass its .filled()")
        return self, array.dtype, array.shape, array.strides, current_device()

    def dtype(self, element: Any) -> Any:
        return element.dtype

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        return partial(numpy.empty, shape, dtype)

    def permuter(self, axes: Shape) -> Callable[[Any], Any]:
        return attrgetter("T") if axes == (1, 0) else methodcaller("transpose", axes)

    def strides(self, array: Any) -> Shape:
        """In bytes."""
        return tuple(array.strides)

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def is_dense(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def may_overlap(self, a: Any, b: Any) -> bool:
        return numpy.may_share_memory(a, b)


class _CuPy(Library):
    name = "CuPy"

    def describe(self, array: Any, name: str) -> Description:
        return self, array.dtype, array.shape, array.strides, array.device.id

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        cupy = sys.modules["cupy"]

        def allocate() -> Any:
            with cupy.cuda.Device(device):
                return cupy.empty(shape, dtype)

        return allocate

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def is_writable(self, array: Any) -> bool:
        return True

    def may_overlap(self, a: Any, b: Any) -> bool:
        return bool(sys.modules["cupy"].may_share_memory(a, b))


class _PyTorch(Library):
    name = "PyTorch"
    strides_in_bytes = False

    def describe(self, array: Any, name: str) -> Description:
        forward = sys.modules["torch.autograd.forward_ad"]
        if (array.requires_grad and sys.modules["torch"].is_grad_enabled()) or (
            forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None
        ):
            fix = "pass its .detach(), or call this under torch.no_grad() or in a torch.library.custom_op"
            raise RuntimeError(f"'{name}' requires a gradient, which cube_kernels does not compute; {fix}")
        return self, array.dtype, array.shape, array.stride(), current_device() if array.is_cpu else array.device

    def dtype(self, element: Any) -> Any:
        return getattr(sys.modules["torch"], element.dtype_name)

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        # The quickest way: PyTorch is slow to read keywords, and a tuple of sizes.
        torch = sys.modules["torch"]
        with torch.utils._mode_utils.no_dispatch():  # a tracer's fake tensor would stay in the plan
            model = torch.empty(0, dtype=dtype, device="cpu" if isinstance(device, str) else device)
        return partial(model.new_empty, *(shape or [()]))

    def permuter(self, axes: Shape) -> Callable[[Any], Any]:
        return attrgetter("T") if axes == (1, 0) else methodcaller("permute", *axes)

    def strides(self, array: Any) -> Shape:
        return tuple(stride * array.itemsize for stride in array.stride())

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def is_dense(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def is_writable(self, array: Any) -> bool:
        return True

    def may_overlap(self, a: Any, b: Any) -> bool:
        first, second = a.untyped_storage(), b.untyped_storage()
        return bool(-second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes())


NUMPY = Library()
_NDARRAY = numpy.ndarray
_LIBRARIES: dict[type, Library] = {numpy.ndarray: NUMPY}
_CLASSES = ("numpy", "ndarray", NUMPY), ("torch", "Tensor", _PyTorch()), ("cupy", "ndarray", _CuPy())


def library_of(array: Any, name: str = "x") -> Library:
    if known := _LIBRARIES.get(type(array)):
        return known
    for module, kind, library in _CLASSES:
        if isinstance(array, getattr(sys.modules.get(module), kind, ())) and not isinstance(array, numpy.matrix):
            return _LIBRARIES.setdefault(type(array), library)
    raise TypeError(f"'{name}' must be a NumPy, PyTorch or CuPy array, not a {type(array).__name__}")


def describe(array: Any, name: str = "x") -> Description:
    """All that a plan may depend on. Refuses what is no array, and a tensor that wants its gradient."""
    if type(array) is _NDARRAY:
        return NUMPY, array.dtype, array.shape, array.strides, current_device()
    return (_LIBRARIES.get(type(array)) or library_of(array, name)).describe(array, name)


def is_integer(value: Any) -> bool:
    """Not an array of one element, which could change after a plan was made for it."""
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool)


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | numpy.integer | numpy.bool_):
        raise TypeError(f"'{name}' must be True or False, not a {type(value).__name__}")
    return bool(value)


def as_float(value: Any, name: str) -> float:
    """What a number, or an array of one, holds now."""
    if getattr(value, "requires_grad", False):
        describe(value, name)
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"'{name}' must be a number, not {value!r}") from None


def checked_axis(axis: Any, rank: int) -> int:
    if not is_integer(axis):
        raise TypeError(f"'axis' must be an integer, not {axis!r}")
    if not -rank <= axis < rank:
        raise numpy.exceptions.AxisError(axis, rank)
    return int(axis) % rank


@cube.func
def ceil_div(a: Any, b: Any) -> Any:
    return (a + b - 1) // b


def power_of_two(at_least: int, lowest: int, highest: int) -> int:
    return lowest if at_least <= lowest else highest if at_least >= highest else 1 << (at_least - 1).bit_length()
