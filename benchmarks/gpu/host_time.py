"""Times Cube's own part of a warm launch on PyTorch tensors. It needs no GPU, but the tests' compilers.

    python -m benchmarks.gpu.host_time

The driver is the tests' mock, and the three calls that a warm launch makes go to an empty C function.
"""

import ctypes
import timeit

import numpy as np
import pytest
import torch
from integration_tests.cuda_device.libraries import DlpackArray, patch_torch
from integration_tests.cuda_device.mock import install

from cube_run.cuda import plan

from ..kernels.core import saxpy

_LENGTH, _LAUNCHES, _RUNS = 256, 10_000, 20


def main() -> None:
    mock, patch = install(), pytest.MonkeyPatch()
    patch_torch(torch, patch, {0: 0})
    patch.setattr(plan, "_entry_point", lambda name: ctypes.cast(mock.library.succeed, ctypes.c_void_p).value)
    x, y = (torch.from_dlpack(DlpackArray(mock, np.ones(_LENGTH, np.float32)).__dlpack__()) for _ in range(2))
    timer = timeit.Timer("saxpy[1, n](2.0, x, y, n)", globals={"saxpy": saxpy, "x": x, "y": y, "n": _LENGTH})
    timer.timeit(3)
    mock.calls.clear()
    best = min(timer.repeat(_RUNS, _LAUNCHES)) / _LAUNCHES
    assert not mock.calls, "the launches took the Python path"
    print(f"{best * 1e6:.2f} µs a launch, the best of {_RUNS} runs of {_LAUNCHES:,}")


if __name__ == "__main__":
    main()
