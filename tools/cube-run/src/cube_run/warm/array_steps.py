"""The steps of a plan that read an array argument. See arrays.ll."""

import ctypes
import sys
from ctypes import c_int, c_ssize_t, c_uint, c_uint32, c_void_p, py_object
from typing import Any

from cube_run.arrays.view import View, natural_alignment
from cube_run.warm.steps import WORD, Plannable, Steps, Unplannable

_ARRAY_WORDS = 6  # of %Array
_METADATA_BYTES = 4
_WRITEABLE, _WARN_ON_WRITE = 0x400, 1 << 31  # NumPy's flags


class _NumPyArray(ctypes.Structure):
    """%NumPy, for checking it against the NumPy that is running."""

    _fields_ = (("count", c_ssize_t), ("type", c_void_p), ("data", c_void_p), ("rank", c_int), ("shape", c_void_p),
                ("strides", c_void_p), ("base", c_void_p), ("dtype", c_void_p), ("flags", c_uint))  # fmt: skip


class _ExchangeApi(ctypes.Structure):
    """DLPackExchangeAPI, as far as dltensor_from_py_object_no_sync."""

    _fields_ = (("major", c_uint32), ("minor", c_uint32), ("others", c_void_p * 4), ("export", c_void_p))


def read_ndarray(steps: Steps, place: int, value: Any, written: bool = False) -> int:
    """Checks the element type and the rank of the array at `place`, and gives the place of its %Array."""
    fields, (address, _) = _NumPyArray.from_address(id(value)), value.__array_interface__["data"]
    if (fields.data, fields.rank, fields.dtype) != (address, value.ndim, id(value.dtype)):
        raise Unplannable
    flags = (_WRITEABLE | _WARN_ON_WRITE, _WRITEABLE) if written else (0, 0)
    # A record's fields can be renamed in place, so the plan keeps a dtype of its own.
    dtype = value.dtype.newbyteorder("|") if value.dtype.names else value.dtype
    steps.add("ndarray", place, array := steps.reserve(_ARRAY_WORDS), steps.keep(dtype), value.ndim, *flags)
    return array


def read_tensor(steps: Steps, place: int, value: Any, torch: Any) -> int:
    """The same for a tensor, whose device it checks too."""
    from cube_run.arrays.dlpack import Tensor, capsule_pointer

    capsule = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if type(capsule).__name__ != "PyCapsule":
        raise Unplannable
    api, tensor = _ExchangeApi.from_address(capsule_pointer(capsule, b"dlpack_exchange_api")), Tensor()
    if api.major != 1 or not api.export:
        raise Unplannable
    try:
        ctypes.PYFUNCTYPE(c_int, py_object, c_void_p)(api.export)(value, ctypes.byref(tensor))
    except Exception:
        raise Unplannable from None
    if not tensor.data:  # the step would agree to no call like this one
        raise Unplannable
    dtype = tensor.code | tensor.bits << 8 | tensor.lanes << 16
    device = tensor.device_type | tensor.device_id << 32
    array = steps.reserve(_ARRAY_WORDS)
    steps.add("tensor", place, array, api.export, dtype, value.ndim, value.itemsize, device)
    return array


class ArraySteps:
    def __init__(self, steps: Steps, loaded: Plannable, buffers: int, info: int) -> None:
        self.steps, self.loaded, self.buffers, self.info = steps, loaded, buffers, info
        self._written_tensors: list[int] = []

    def read(self, name: str, view: View, place: int, value: Any) -> int:
        """Passes the array at `place` to the kernel, and gives the place of its %Array."""
        if view.is_empty or any(stride % view.element.size for stride in view.strides):
            raise Unplannable
        written = name in self.loaded.binder.written
        steps, numpy, torch = self.steps, sys.modules.get("numpy"), sys.modules.get("torch")
        if numpy and isinstance(value, numpy.ndarray):
            array = read_ndarray(steps, place, value, written)
        elif torch and type(value) in (torch.Tensor, torch.nn.Parameter):
            for bit in (torch.Tensor.is_neg, torch.Tensor.is_conj)[: 1 + value.is_complex()]:
                steps.add("answers", place, 0, steps.keep(bit), steps.keep(False))
            array = read_tensor(steps, place, value, torch)
            steps.add("has_storage", place, array, steps.keep(torch.Tensor.storage_offset), view.element.size)
            self._written_tensors += [place] * written
        else:
            self._other(view, place, value, array := steps.reserve(_ARRAY_WORDS))
        self._layout(name, view, array)
        return array

    def note_writes(self) -> None:
        """Bumps version counters. It comes after every step that could say no."""
        for place in self._written_tensors:
            try:  # what `torch.autograd.graph.increment_version` calls, at half the cost
                (increment := sys.modules["torch"]._C._increment_version)(())
            except (AttributeError, TypeError):
                raise Unplannable from None
            self.steps.add("tell", place, 0, self.steps.keep(increment))

    def _other(self, view: View, place: int, value: Any, array: int) -> None:
        raise Unplannable

    def _layout(self, name: str, view: View, array: int) -> None:
        manifest, size, rank = self.loaded.manifest, view.element.size, len(view.shape)
        (buffer,) = (entry for entry in manifest.buffers if entry.name == name)
        offsets = [self.info + entry.offset for entry in manifest.info if entry.name == name]
        start = offsets[0] if offsets else 0
        if offsets != [start + place * _METADATA_BYTES for place in range(2 * rank)]:
            raise Unplannable
        mask = max(natural_alignment(view.element), buffer.alignment) - 1
        self.steps.add("measure", array, start, rank, size, mask, self.buffers + buffer.position * WORD)
        if rank:
            longest = buffer.lanes if buffer.one_vector else sys.maxsize
            self.steps.add("last_axis", offsets[rank - 1], offsets[-1], view.has_unit_stride, buffer.lanes, longest)
        if buffer.alignment:
            for stride in offsets[rank:-1]:
                self.steps.add("row_aligned", stride, 0, size, buffer.alignment)
