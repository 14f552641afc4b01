"""Arrays in the mock's device memory, as each kind of library offers them."""

import types

import numpy as np

from cube_run.arrays.dlpack import Tensor, capsule_pointer

from .mock_driver import DEVICE_BIT


class Memory:
    """`values` is a host view of the device's memory, to be read only once the work is done."""

    def __init__(self, mock, values, gpu=0):
        self.gpu, values = gpu, np.ascontiguousarray(values)
        memory, _ = mock.allocations[mock.allocate(values.nbytes, gpu)]
        self.values = memory.view(values.dtype).reshape(values.shape)
        self.values[...] = values

    def __getitem__(self, index):
        view = object.__new__(type(self))
        vars(view).update(vars(self), values=self.values[index])
        return view

    @property
    def address(self):
        return self.values.ctypes.data | DEVICE_BIT


class InterfaceArray(Memory):
    """It has only `__cuda_array_interface__`."""

    stream = 1

    @property
    def __cuda_array_interface__(self):
        return self.values.__array_interface__ | {"data": (self.address, False), "stream": self.stream}


class DlpackArray(Memory):
    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.values.__dlpack__(max_version=max_version)
        if max_version:
            tensor = Tensor.from_address(capsule_pointer(capsule, b"dltensor_versioned") + 32)
        else:
            tensor = Tensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.data, tensor.device_type, tensor.device_id = self.address, 2, self.gpu
        return capsule


class CupyArray(InterfaceArray):
    """The attributes of `cupy.ndarray` that Cube reads. CuPy itself cannot run without a real driver."""

    dtype = property(lambda self: self.values.dtype)
    itemsize = property(lambda self: self.values.itemsize)
    shape = property(lambda self: self.values.shape)
    strides = property(lambda self: self.values.strides)
    data = property(lambda self: types.SimpleNamespace(ptr=self.address, device_id=self.gpu))


def cupy_module(current_streams):
    module = types.ModuleType("cupy")
    module.ndarray = CupyArray
    module.cuda = types.SimpleNamespace(get_current_stream=lambda gpu: types.SimpleNamespace(ptr=current_streams[gpu]))
    return module


def patch_torch(torch, monkeypatch, current_streams):
    """Lets a build for CPUs hold real CUDA tensors, made by `torch.from_dlpack(memory.__dlpack__())`."""
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", current_streams.__getitem__, raising=False)
    stream = lambda device: types.SimpleNamespace(cuda_stream=current_streams[device.index])  # noqa: E731
    monkeypatch.setattr(torch.cuda, "current_stream", stream)
