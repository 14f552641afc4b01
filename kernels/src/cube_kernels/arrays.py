"""What the functions need of NumPy, PyTorch and CuPy: checking arguments, and making results.

Small arrays spend most of their time here, so the usual case is a few dictionary look-ups.
"""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from operator import attrgetter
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
_ELEMENTS: dict[Any, Any] = {}


def element_of(dtype: Any) -> Any:
    """Cube's type for any library's, or None."""
    if dtype not in _ELEMENTS:
        name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else str(numpy.dtype(dtype))
        _ELEMENTS[dtype] = _BY_NAME.get(name)
    return _ELEMENTS[dtype]


def wide(element: Any) -> Any:
    """The type in which to compute with these elements."""
    return f64 if element is f64 else f32 if element in FLOATS else i64


@cache
def _numpy_dtype(element: Any) -> Any:
    return element.dtype


@lru_cache(1024)
def _in_bytes(strides: Shape, itemsize: int) -> Shape:
    return tuple(stride * itemsize for stride in strides)


class Library:
    """NumPy, and the ways that the others share with it."""

    name = "NumPy"
    strides_in_bytes = True

    def check(self, name: str, array: Any) -> None:
        """Refuses an array that is of this library and still cannot be used."""

    def on_cpu(self, array: Any) -> bool:
        return current_device() == "cpu"

    def describe(self, array: Any, name: str) -> Description:
        if isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(f"'{name}' is a masked array, and its mask would be ignored; pass its .filled()")
        return self, array.dtype, array.shape, array.strides, current_device()

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        return partial(numpy.empty, shape, dtype)

    def dtype(self, element: Any) -> Any:
        return _numpy_dtype(element)

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        return numpy.empty(shape, dtype)

    def strides(self, array: Any) -> Shape:
        """In bytes."""
        return array.strides  # type: ignore[no-any-return]

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def is_dense(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def may_overlap(self, a: Any, b: Any) -> bool:
        return numpy.may_share_memory(a, b)

    def permute(self, array: Any, axes: Shape) -> Any:
        return array.transpose(axes)

    def permuter(self, axes: Shape) -> Callable[[Any], Any]:
        return attrgetter("T") if axes == (1, 0) else partial(self.permute, axes=axes)

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return numpy.broadcast_to(array, shape)

    def element(self, name: str, array: Any, allowed: tuple[Any, ...], like: Any = None) -> Any:
        """Checks an argument, and gives its element type. It must be of the type of `like`, if there is one."""
        if _LIBRARIES.get(type(array)) is not self and (other := library_of(array, name)) is not self:
            raise TypeError(f"'{name}' is a {other.name} array, but the first argument is a {self.name} array")
        self.check(name, array)
        element = _ELEMENTS.get(array.dtype) or element_of(array.dtype)
        if element not in allowed:
            names = ", ".join(each.dtype_name for each in allowed)
            raise TypeError(f"'{name}' has the type {array.dtype}, but must be one of {names}")
        if like is not None and array.dtype != like.dtype:
            raise TypeError(f"'{name}' has the type {array.dtype}, but the first argument has {like.dtype}")
        return element

    def result(self, out: Any, shape: Shape, dtype: Any, *inputs: Any) -> Any:
        """A dense array to compute into, apart from the inputs: `out` if that is one. Finish with `deliver`."""
        if out is None:
            return self.empty(inputs[0], shape, dtype)
        self.check_out(out, shape, dtype)
        apart = not any(each is not None and self.may_overlap(out, each) for each in inputs)
        return out if apart and self.is_dense(out) else self.empty(out, shape, dtype)

    def check_out(self, out: Any, shape: Shape, dtype: Any) -> None:
        if (other := library_of(out, "out")) is not self:
            raise TypeError(f"'out' is a {other.name} array, but the result is a {self.name} array")
        self.check("out", out)
        if out.shape != shape:
            raise ValueError(f"'out' has the shape {tuple(out.shape)}, but the result has {tuple(shape)}")
        if 0 not in shape and any(size > 1 and not step for size, step in zip(shape, self.strides(out), strict=True)):
            raise ValueError("several elements of 'out' share their memory")
        if out.dtype != dtype:
            raise TypeError(f"'out' has the type {out.dtype}, but the result has {dtype}")


class _CuPy(Library):
    name = "CuPy"

    def on_cpu(self, array: Any) -> bool:
        return False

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

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype)

    def is_writable(self, array: Any) -> bool:
        return True

    def may_overlap(self, a: Any, b: Any) -> bool:
        return bool(sys.modules["cupy"].may_share_memory(a, b))

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return sys.modules["cupy"].broadcast_to(array, shape)


class _PyTorch(Library):
    name = "PyTorch"
    strides_in_bytes = False

    def check(self, name: str, array: Any) -> None:
        torch, forward = sys.modules["torch"], sys.modules["torch.autograd.forward_ad"]
        if (array.requires_grad and torch.is_grad_enabled()) or (
            forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None
        ):
            fix = "pass its .detach(), or call this under torch.no_grad() or in a torch.library.custom_op"
            raise RuntimeError(f"'{name}' requires a gradient, which cube_kernels does not compute; {fix}")

    def on_cpu(self, array: Any) -> bool:
        return current_device() == "cpu" if array.is_cpu else False

    def describe(self, array: Any, name: str) -> Description:
        if array.requires_grad or sys.modules["torch.autograd.forward_ad"]._current_level >= 0:
            self.check(name, array)
        return self, array.dtype, array.shape, array.stride(), current_device() if array.is_cpu else array.device

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        # The quickest way: PyTorch is slow to read keywords, and a tuple of sizes.
        model = sys.modules["torch"].empty(0, dtype=dtype, device="cpu" if isinstance(device, str) else device)
        return partial(model.new_empty, *(shape or [()]))

    def dtype(self, element: Any) -> Any:
        return getattr(sys.modules["torch"], element.dtype_name)

    def empty(self, like: Any, shape: Shape, dtype: Any) -> Any:
        sizes = shape or [()]  # PyTorch reads separate sizes twice as fast as a tuple
        return like.new_empty(*sizes) if dtype is like.dtype else like.new_empty(*sizes, dtype=dtype)

    def strides(self, array: Any) -> Shape:
        return _in_bytes(array.stride(), array.itemsize)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def is_dense(self, array: Any) -> bool:
        return bool(array.is_contiguous())

    def is_writable(self, array: Any) -> bool:
        return True

    def may_overlap(self, a: Any, b: Any) -> bool:
        first, second = a.untyped_storage(), b.untyped_storage()
        return bool(-second.nbytes() < second.data_ptr() - first.data_ptr() < first.nbytes())

    def permute(self, array: Any, axes: Shape) -> Any:
        return array.T if axes == (1, 0) else array.permute(*axes)

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return array.expand(shape)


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


def shaped(array: Any, shape: Shape) -> Any:
    """A view where strides can express one, and otherwise a copy."""
    return array if array.shape == shape else array.reshape(*shape) if shape else array.reshape(())


def is_integer(value: Any) -> bool:
    """Not an array of one element, which could change after a plan was made for it."""
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool)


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
