"""Reads arrays of any library without copying them, and without importing a library that is not in use."""

import sys
from typing import Any

from cube_run.arrays.ndarrays import view_of_ndarray
from cube_run.arrays.view import View


def view_of(name: str, value: Any) -> View | None:
    """The memory of the argument `name`, or None if it is no array."""
    if isinstance(value, View):
        return value
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray):
        return view_of_ndarray(name, value)
    if isinstance(value, type) or (numpy and isinstance(value, numpy.generic)):
        return None
    if torch and isinstance(value, torch.Tensor):
        from cube_run.arrays.tensors import view_of_tensor

        return view_of_tensor(name, value, torch)
    # This comes before DLPack because it names the library's current stream.
    if (interface := _cuda_interface(value)) and not _needs_dlpack(value, interface, numpy):
        from cube_run.arrays.cuda_interface import view_of_cuda_array

        return view_of_cuda_array(name, value, interface)
    if hasattr(value, "__dlpack__"):
        from cube_run.arrays.dlpack import view_of_dlpack

        return view_of_dlpack(name, value)
    try:
        memory = memoryview(value)
    except TypeError:
        return None
    import numpy as np

    return view_of_ndarray(name, np.asarray(memory))


def _needs_dlpack(value: Any, interface: dict[str, Any], numpy: Any) -> bool:
    """The interface calls bf16 and fp8 raw bytes, so only a NumPy dtype or DLPack can tell them apart."""
    has_dtype = numpy and isinstance(getattr(value, "dtype", None), numpy.dtype)
    return "V" in interface["typestr"] and not has_dtype and hasattr(value, "__dlpack__")


def _cuda_interface(value: Any) -> Any:
    try:
        return value.__cuda_array_interface__
    except (AttributeError, RuntimeError, TypeError):  # libraries differ in how an array without one answers
        return None
