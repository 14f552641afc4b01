"""What the functions need of NumPy, PyTorch and CuPy."""

import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy

from cube import current_device
from cube_kernels.sizes import Shape

Layout = tuple[Shape, Any]  # the strides, and the device


class Library:
    """NumPy, and the ways that the others share with it."""

    name = "NumPy"
    strides_in_bytes = True

    def layout(self, array: Any, name: str) -> Layout:
        """Refuses an array that no function takes."""
        if isinstance(array, numpy.ma.MaskedArray):
            raise TypeError(f"'{name}' is a masked array, and its mask would be ignored; pass its .filled()")
        return array.strides, current_device()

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

    def layout(self, array: Any, name: str) -> Layout:
        return array.strides, array.device.id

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

    def layout(self, array: Any, name: str) -> Layout:
        forward = sys.modules["torch.autograd.forward_ad"]
        if (array.requires_grad and sys.modules["torch"].is_grad_enabled()) or (
            forward._current_level >= 0 and forward.unpack_dual(array).tangent is not None
        ):
            fix = "pass its .detach(), or call this under torch.no_grad() or in a torch.library.custom_op"
            raise RuntimeError(f"'{name}' requires a gradient, which cube_kernels does not compute; {fix}")
        return array.stride(), current_device() if array.is_cpu else array.device

    def dtype(self, element: Any) -> Any:
        return getattr(sys.modules["torch"], element.dtype_name)

    def allocator(self, shape: Shape, dtype: Any, device: Any) -> Callable[[], Any]:
        # The quickest way: PyTorch is slow to read keywords, and a tuple of sizes.
        torch = sys.modules["torch"]
        with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():  # or a tracer's tensor stays in the plan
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


_CLASSES = ("numpy", "ndarray", Library()), ("torch", "Tensor", _PyTorch()), ("cupy", "ndarray", _CuPy())


def library_of(array: Any, name: str = "x") -> Library:
    for module, kind, library in _CLASSES:
        if isinstance(array, getattr(sys.modules.get(module), kind, ())) and not isinstance(array, numpy.matrix):
            return library
    raise TypeError(f"'{name}' must be a NumPy, PyTorch or CuPy array, not a {type(array).__name__}")
