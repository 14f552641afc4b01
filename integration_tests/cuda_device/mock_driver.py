"""A stand-in for libcuda, below the real cuda-bindings. Its C signatures are read from CUDA's own header.

It is strict where a real driver is forgiving by luck. Device addresses crash the host. Work runs only when something
waits for it, and only the work that must. Handles belong to one context. Waiting during a capture is an error.
"""

import ctypes
import itertools
import re
import struct
import subprocess
import threading
import traceback
from collections import deque
from ctypes import c_char_p, c_float, c_int32, c_uint64
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

DEVICE_BIT = 1 << 55  # set in every device address
LEGACY = 1
_LIBRARY = """
int (*resolve)(const char*, void**, int, unsigned long long, int*);
int cuGetProcAddress_v2(const char* name, void** address, int version, unsigned long long flags, int* found) {
    return resolve(name, address, version, flags, found);
}
int succeed(void) { return 0; }  // for benchmarks/gpu/host_time.py
"""
_NARROW = re.compile(r"(unsigned )?int \w+|CU(device_v1|result|streamCaptureMode|\w+_attribute) \w+")


class Refusal(Exception):
    """Its argument is the name of a CUresult, without CUDA_ERROR_."""


def require(condition, error="INVALID_VALUE"):
    if not condition:
        raise Refusal(error)


def put(address, value, kind=c_uint64):
    kind.from_address(address).value = value


@dataclass(eq=False)
class Stream:
    gpu: int
    work: deque = field(default_factory=deque)
    captured: list | None = None

    def add(self, task):
        (self.work if self.captured is None else self.captured).append(task)

    def run(self, until=None):
        while self.work and (until is None or until in self.work):
            self.work.popleft()()


@dataclass
class Function:
    gpu: int
    code: object  # a `mock.HostKernel`
    dynamic_shared_limit: int = 48 << 10


class MockDriver:
    """There can be one in a process. `load_kernel(cubin, symbol)` makes what a launch runs."""

    capabilities = (90, 80)  # of its GPUs
    shared_bytes = (227 << 10, 163 << 10)

    def __init__(self, folder, load_kernel):
        # Imported here, so that the tests can be collected without the extra.
        from cuda.bindings.driver import CUresult
        from cuda.pathfinder import find_nvidia_header_directory

        self.load_kernel, self._results = load_kernel, CUresult
        self.version, self.has_gpus, self.initialised = 13_000, True, False
        self.calls, self.failing = [], {}  # the names called; the error to give, by name, once
        self.allocations, self.pinned, self.launches = {}, {}, []
        self.objects, self.default_streams = {}, [Stream(0), Stream(1)]
        self._handles, self._thread, self._callbacks = itertools.count(0x1000, 16), threading.local(), []
        self.contexts = [self.handle(0), self.handle(1)]
        header = Path(find_nvidia_header_directory("cudart"), "cudaTypedefs.h").read_text()
        self._prototypes = re.findall(r"\*PFN_(cu\w+?)_v(\d+)\)\((.*)\);", header)
        path = Path(folder, "libcuda.so.1")
        command = ["cc", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", path]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        self.library = ctypes.CDLL(path)  # the bindings' dlopen now finds it by its soname
        put(ctypes.addressof(c_uint64.in_dll(self.library, "resolve")), self._entry_point("cuGetProcAddress", 12_000))

    def _entry_point(self, name, version):
        """The newest form of a function that is no newer than `version`, as a real driver picks it."""
        forms = [(int(since), text) for each, since, text in self._prototypes if each == name and int(since) <= version]
        if not forms or not hasattr(self, name):
            return 0
        parameters = [each.strip() for each in max(forms)[1].split(",") if each != "void"]
        kinds = [c_int32 if _NARROW.fullmatch(each) else c_uint64 for each in parameters]

        def enter(*arguments):
            try:
                self.calls.append(name)
                require(name not in self.failing, self.failing.pop(name, None))
                require(self.initialised or name.startswith(("cuInit", "cuGet", "cuDriverGet")), "NOT_INITIALIZED")
                getattr(self, name)(*arguments)
            except Refusal as refusal:
                return int(self._results[f"CUDA_ERROR_{refusal}"])
            except Exception:
                traceback.print_exc()
                return int(self._results.CUDA_ERROR_UNKNOWN)
            return 0

        self._callbacks.append(ctypes.CFUNCTYPE(c_int32, *kinds)(enter))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value

    # What tests use besides the driver's functions

    def handle(self, thing):
        self.objects[handle := next(self._handles)] = thing
        return handle

    @property
    def stack(self):
        return vars(self._thread).setdefault("contexts", [])

    @property
    def gpu(self):
        require(self.stack, "INVALID_CONTEXT")
        return self.objects[self.stack[-1]]

    def stream(self, handle):
        stream = self.stream_on(self.gpu, handle)
        require(isinstance(stream, Stream), "INVALID_HANDLE")
        return stream

    def new_stream(self, gpu):
        return self.handle(Stream(gpu))

    def stream_on(self, gpu, handle):
        return self.default_streams[gpu] if handle in (0, LEGACY) else self.objects.get(handle)

    def mend(self):
        """Restores the functions that a test replaced."""
        for name in [name for name in vars(self) if name.startswith("cu")]:
            delattr(self, name)

    def reset(self):
        """Forgets a test's traces. Loaded code and pinned memory stay, for Cube keeps them too."""
        for traces in (self.calls, self.failing, self.allocations, self.launches, self.stack):
            traces.clear()

    def streams(self, gpu):
        return [s for s in (*self.default_streams, *self.objects.values()) if isinstance(s, Stream) and s.gpu == gpu]

    def allocate(self, size, gpu):
        memory = np.full(size + 256, 0xA5, np.uint8)
        memory = memory[-memory.ctypes.data % 256 :][:size]
        self.allocations[memory.ctypes.data | DEVICE_BIT] = memory, gpu
        return memory.ctypes.data | DEVICE_BIT

    def locate(self, address, size=1):
        """The host's address for some device memory, and its GPU; None for pinned memory."""
        for start, (memory, gpu) in (*self.allocations.items(), *self.pinned.items()):
            if start <= address <= start + memory.size - size:
                return address & ~DEVICE_BIT, gpu
        raise Refusal("INVALID_VALUE")

    def _not_capturing(self):
        require(all(stream.captured is None for stream in self.streams(self.gpu)), "STREAM_CAPTURE_UNSUPPORTED")

    # Versions, devices and contexts

    def cuGetProcAddress(self, name, address, version, flags, found):
        put(address, self._entry_point(ctypes.string_at(name).decode(), version))
        if found:
            put(found, 0, c_int32)

    def cuGetErrorString(self, error, text):
        put(text, ctypes.cast(c_char_p(b"said the mock"), ctypes.c_void_p).value)

    def cuDriverGetVersion(self, version):
        put(version, self.version, c_int32)

    def cuInit(self, flags):
        require(self.has_gpus, "NO_DEVICE")
        self.initialised = True

    def cuDeviceGetCount(self, count):
        put(count, len(self.capabilities), c_int32)

    def cuDeviceGet(self, device, number):
        require(0 <= number < len(self.capabilities), "INVALID_DEVICE")
        put(device, number, c_int32)

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Mock %d\0" % device, 7)

    def cuDeviceGetAttribute(self, value, attribute, device):
        major, minor = divmod(self.capabilities[device], 10)
        put(value, {75: major, 76: minor, 97: self.shared_bytes[device]}[attribute], c_int32)

    def cuDevicePrimaryCtxRetain(self, context, device):
        put(context, self.contexts[device])

    def cuCtxPushCurrent(self, context):
        require(context in self.contexts, "INVALID_CONTEXT")
        self.stack.append(context)

    def cuCtxPopCurrent(self, context):
        require(self.stack, "INVALID_CONTEXT")
        put(context, self.stack.pop())

    def cuCtxSetCurrent(self, context):
        self.stack[-1:] = [context]

    def cuCtxSynchronize(self):
        self._not_capturing()
        for stream in self.streams(self.gpu):
            stream.run()

    # Memory

    def cuMemAlloc(self, address, size):
        self._not_capturing()
        require(size)
        put(address, self.allocate(size, self.gpu))

    def cuMemFree(self, address):
        self.cuCtxSynchronize()
        require(self.allocations.pop(address, None))

    def cuMemHostAlloc(self, address, size, flags):
        require(flags == 3)  # portable and mapped, as a record that several GPUs write must be
        self._not_capturing()
        start = self.allocate(size, self.gpu)
        self.pinned[start] = self.allocations.pop(start)[0], None
        put(address, start & ~DEVICE_BIT)

    def cuMemHostGetDevicePointer(self, address, host, flags):
        require(self.stack, "INVALID_CONTEXT")
        require(host | DEVICE_BIT in self.pinned)
        put(address, host | DEVICE_BIT)

    def cuMemcpyHtoD(self, target, source, size):
        self.cuStreamSynchronize(LEGACY)
        ctypes.memmove(self.locate(target, size)[0], source, size)

    def cuMemcpyDtoD(self, target, source, size):
        self.cuStreamSynchronize(LEGACY)
        ctypes.memmove(self.locate(target, size)[0], self.locate(source, size)[0], size)

    def cuMemcpyDtoH(self, target, source, size):
        self.cuStreamSynchronize(LEGACY)
        ctypes.memmove(target, self.locate(source, size)[0], size)

    def cuPointerGetAttribute(self, value, attribute, address):
        require(attribute == 9)  # the device's ordinal
        put(value, self.locate(address)[1], c_int32)

    # Code

    def cuModuleLoadData(self, module, image):
        require(ctypes.string_at(image, 4) == b"\x7fELF", "INVALID_IMAGE")
        cubin = _elf_at(image)
        require(cubin[49] == self.capabilities[self.gpu], "NO_BINARY_FOR_GPU")  # the second byte of its flags
        put(module, self.handle((self.gpu, cubin)))

    def cuModuleGetFunction(self, function, module, name):
        gpu, cubin = self.objects[module]
        require(b".text." + ctypes.string_at(name) + b"\0" in cubin, "NOT_FOUND")
        put(function, self.handle(Function(gpu, self.load_kernel(cubin, ctypes.string_at(name).decode()))))

    def cuFuncSetAttribute(self, function, attribute, value):
        require(attribute == 8 and value <= self.shared_bytes[self.gpu])  # the most dynamic shared memory
        self.objects[function].dynamic_shared_limit = value

    def cuTensorMapEncodeTiled(self, out, type, rank, address, extents, strides, box, steps, interleave, swizzle, l2,
                               fill):  # fmt: skip
        """With the rules in cuda.h. It writes the `TensorMap` of stand_in/hopper.h."""
        type, rank, interleave, swizzle, fill = (each & 0xFFFF for each in (type, rank, interleave, swizzle, fill))
        size = {0: 1, 1: 2, 2: 4, 4: 8}[type]
        require(1 <= rank <= 5 and out % 128 == 0 and address % 16 == 0 and not interleave and not fill)
        extents, strides = (c_uint64 * rank).from_address(extents), (c_uint64 * (rank - 1)).from_address(strides)
        box, steps = (c_int32 * rank).from_address(box), (c_int32 * rank).from_address(steps)
        require(min(extents) > 0 and all(stride % 16 == 0 for stride in strides) and {*steps} == {1})
        require(0 < min(box) <= max(box) <= 256 and box[0] * size % 16 == 0)
        require(not swizzle or box[0] * size <= 16 << swizzle)
        axes = [(*axis, *[1] * (5 - rank)) for axis in ((size, *strides), extents, box)]
        fields = self.locate(address)[0], *axes[0], *axes[1], *axes[2], rank, swizzle
        ctypes.memmove(out, struct.pack("6q12i", *fields), 96)

    def cuLaunchKernel(self, handle, x, y, z, width, height, depth, shared, stream, parameters, extra):
        function, stream = self.objects[handle], self.stream(stream)
        require(function.gpu == stream.gpu == self.gpu, "INVALID_HANDLE")
        require(min(x, y, z) > 0 and max(y, z) < 1 << 16 and width * height * depth <= 1024 and depth <= 64)
        require(shared <= function.dynamic_shared_limit and not extra)
        values = [
            ctypes.string_at(c_uint64.from_address(parameters + 8 * number).value, size)
            for number, (size, _) in enumerate(function.code.parameters)
        ]
        self.launches.append(values)
        self.dynamic_shared_bytes = shared
        stream.add(lambda: self._run(function, (x, y, z), (width, height, depth), values))

    def _run(self, function, grid, block, values):
        values = [*values]
        for number, (_, is_pointer) in enumerate(function.code.parameters):
            if is_pointer and (address := int.from_bytes(values[number], "little")):
                host, gpu = self.locate(address)
                require(gpu in (None, function.gpu), "ILLEGAL_ADDRESS")
                values[number] = host.to_bytes(8, "little")
        function.code.run(grid, block, values)

    # Streams, events and graphs. No stream waits for another unless told to, like PyTorch's.

    def cuStreamCreate(self, stream, flags):
        put(stream, self.new_stream(self.gpu))

    def cuStreamSynchronize(self, stream):
        require(self.stream(stream).captured is None, "STREAM_CAPTURE_UNSUPPORTED")
        self.stream(stream).run()

    def cuEventCreate(self, event, flags):
        put(event, self.handle(lambda: None))

    def cuEventRecord(self, event, handle):
        stream = self.stream(handle)
        stream.add(mark := lambda: None)
        self.objects[event] = lambda: stream.run(until=mark)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.stream(stream).add(self.objects[event])

    def cuEventSynchronize(self, event):
        self.objects[event]()

    def cuEventElapsedTime(self, milliseconds, start, end):
        put(milliseconds, 1, c_float)

    def cuEventDestroy(self, event):
        del self.objects[event]

    def cuStreamBeginCapture(self, stream, mode):
        require(stream not in (0, LEGACY), "STREAM_CAPTURE_UNSUPPORTED")
        self.stream(stream).captured = []

    def cuStreamIsCapturing(self, stream, status):
        put(status, self.stream(stream).captured is not None, c_int32)

    def cuStreamEndCapture(self, stream, graph):
        put(graph, self.handle(self.stream(stream).captured))
        self.stream(stream).captured = None

    def cuGraphInstantiateWithFlags(self, executable, graph, flags):
        put(executable, graph)

    def cuGraphLaunch(self, graph, stream):
        self.stream(stream).work.extend(self.objects[graph])


def _elf_at(address):
    """An image comes without its size, but its tables of sections and segments are its last parts."""
    header = np.frombuffer(ctypes.string_at(address, 64), np.uint16).astype(int)
    segments, sections = np.frombuffer(ctypes.string_at(address + 32, 16), np.int64)
    return ctypes.string_at(address, int(max(segments + header[27] * header[28], sections + header[29] * header[30])))
