"""The autotuner and the kernel library on GPU arrays, above the mock of the driver."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from integration_tests.cuda_device.libraries import CupyArray

import cube
import cube_kernels as ck
from cube import Array, Const, f32
from cube_run import tuning

pytestmark = pytest.mark.compilers


def test_tuning_writes_only_into_copies(library, mock, monkeypatch, tmp_path):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "_SECONDS", 0)

    @cube.autotune(cubes=1, units=8, room=[1 << 20, 8])
    @cube.kernel
    def add_one(y: Array[f32], room: Const[int]):
        staged = cube.shared(f32, room)
        staged[cube.UNIT_POS] = y[cube.UNIT_POS]
        cube.sync_cube()
        y[cube.UNIT_POS] = staged[7 - cube.UNIT_POS] + 1

    y = library.array(np.arange(8, dtype=np.float32))
    allocations = len(mock.allocations)
    assert "shared" in add_one.tune(y).trials[0].reason
    assert (library.read(y).tolist(), len(mock.allocations)) == ([*range(8)], allocations)
    add_one(y)
    cube.synchronize()
    assert library.read(y).tolist() == [*range(8, 0, -1)]


def test_cupy_arrays_give_cupy_arrays(cupy, monkeypatch):
    monkeypatch.setattr(CupyArray, "device", SimpleNamespace(id=0), raising=False)
    sys.modules["cupy"].cuda.Device = nullcontext
    sys.modules["cupy"].empty = lambda shape, dtype: cupy.array(np.zeros(shape, dtype))
    x = np.random.default_rng(0).standard_normal((3, 700), np.float32)
    got = ck.softmax(cupy.array(x))
    cube.synchronize()
    assert type(got) is CupyArray
    np.testing.assert_allclose(cupy.read(got), np.exp(x) / np.exp(x).sum(1, np.float64, keepdims=True), rtol=1e-5)
