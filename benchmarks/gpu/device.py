"""The arrays and the clock that all contenders share. It imports no Cube, so Numba can have a Python of its own."""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from ..contenders import Result
from ..workload import Values


def call(function: str, *arguments: Any) -> Any:
    status, *results = getattr(driver, function)(*arguments)
    if status:
        raise RuntimeError(f"{function} failed with {status.name}")
    return results[0] if results else None


def start() -> int:
    """Makes the first GPU current, and gives a new stream on it."""
    call("cuInit", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", 0)))
    return int(call("cuStreamCreate", 0))


class DeviceArray:
    """A copy of a dense host array, which is in use on `stream`."""

    def __init__(self, values: Values, stream: int) -> None:
        self._like = values
        self.address = int(call("cuMemAlloc", values.nbytes))
        call("cuMemcpyHtoD", self.address, values.ctypes.data, values.nbytes)
        self.__cuda_array_interface__ = values.__array_interface__ | {"data": (self.address, False), "stream": stream}

    def read(self) -> Values:
        values = np.empty_like(self._like)
        call("cuCtxSynchronize")
        call("cuMemcpyDtoH", values.ctypes.data, self.address, values.nbytes)
        return values

    def free(self) -> None:
        call("cuMemFree", self.address)


def time_on_gpu(launch: Callable[[], object], stream: int, launches: int, runs: int) -> Result:
    """Replays a graph of several launches, so that nobody's host time counts."""
    call("cuStreamBeginCapture", stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    try:
        for _ in range(launches):
            launch()
    finally:
        captured = call("cuStreamEndCapture", stream)
    replay = partial(call, "cuGraphLaunch", call("cuGraphInstantiate", captured, 0), stream)
    return time_replays(replay, stream, launches, runs)


def time_replays(replay: Callable[[], object], stream: int, launches: int, runs: int) -> Result:
    """Of one launch, where `replay` queues several on `stream`."""
    before, after, times = call("cuEventCreate", 0), call("cuEventCreate", 0), []
    for _ in range(runs):
        replay()  # keeps the GPU busy while the timed replay is queued
        call("cuEventRecord", before, stream)
        replay()
        call("cuEventRecord", after, stream)
        call("cuEventSynchronize", after)
        times.append(call("cuEventElapsedTime", before, after) / 1000 / launches)
    return {"best": min(times), "median": statistics.median(times), "runs": runs}
