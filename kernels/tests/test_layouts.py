"""Random shapes, orders, slices and axes, against NumPy."""

import os
import random
import tracemalloc

import numpy as np
import pytest

import cube
import cube_kernels as ck
from cube_kernels import copying

SEEDS = int(os.environ.get("CUBE_TEST_LAYOUTS", 12))


def awkward(chance, draw):
    """A view of small integers, which add up exactly."""
    shape = [chance.choice([1, 2, 3, 5, 9, 20]) for _ in range(chance.choice([1, 2, 2, 3, 3, 4]))]
    shape[chance.randrange(len(shape))] = chance.choice([0, 7, 17, 40, 70, 300, 600][: 10 - len(shape) * 3 // 2])
    steps = [chance.choice([1, 1, 1, 1, 1, 2, -1]) for _ in shape]
    room = [abs(step) * size + chance.choice([0, 0, 0, 3]) for size, step in zip(shape, steps, strict=True)]
    x = (draw(room) * 20).round()[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]
    if chance.random() < 0.1:
        x = np.broadcast_to(x[..., None], (*x.shape, 3))
    return x.transpose(chance.sample(range(x.ndim), x.ndim)) if chance.random() < 0.6 else x


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-999), dtype=np.float64)
    return weights / weights.sum(axis, keepdims=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_layout(device, draw, close, seed):
    chance = random.Random(f"{device}{seed}")
    x = awkward(chance, draw)
    axis = chance.randrange(x.ndim)
    either, several = chance.choice([axis, axis, None]), tuple(chance.sample(range(x.ndim), axis + 1))
    keepdims, out = chance.random() < 0.3, np.zeros((2, *x.shape[::-1]), x.dtype).T[..., 0]
    checks = [
        lambda: (ck.sum(x, several, keepdims=keepdims), x.sum(several, keepdims=keepdims)),
        lambda: (ck.argmax(x, either, keepdims=keepdims), x.argmax(either, keepdims=keepdims)) if x.size else (0, 0),
        lambda: (ck.cumsum(x, either), x.cumsum(either)),
        lambda: (ck.sort(x, either), np.sort(x, either)),
        lambda: (ck.contiguous(x), x),
        lambda: (ck.contiguous(x, out=out), x),
    ]
    for check in checks if device == "sim" else chance.sample(checks, 2):  # each is a compile
        np.testing.assert_array_equal(*check(), strict=True)
    if device == "sim":
        close(ck.softmax(x, axis), softmax(x, axis), x, 4)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_a_copy_is_split_to_fit_a_gpus_grid(monkeypatch, order):
    monkeypatch.setattr(copying, "_MOST_CUBES", 2)
    x = np.arange(5 * 71 * 150, dtype=np.float32).reshape(5, 71, 150)[:, 1:, 1:].transpose(order)
    with cube.device("sim"):
        np.testing.assert_array_equal(ck.contiguous(x), x)


def test_records_are_copied():
    x = np.arange(40 * 20 * 2, dtype=np.int32).view("i4,i4").reshape(40, 20)
    with cube.device("sim"):
        for view in x.T, x[:, :3], x[:, ::2]:  # one for each kernel
            np.testing.assert_array_equal(ck.contiguous(view), view, strict=True)


@pytest.mark.parametrize("name", ["sum", "softmax"])
def test_strided_arrays_are_not_copied(draw, name):
    function, memory = getattr(ck, name), draw((30, 50, 300))
    for x in memory.T, memory[:, :20]:
        for _ in range(3):  # the first calls compile, and import the warm path if no earlier test has
            function(x, 1)
        tracemalloc.start()
        result = function(x, 1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < result.nbytes + x.nbytes // 4


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "sort", "cumsum"])
def test_in_place(device, draw, name):
    x, function = draw((3, 300)), getattr(ck, name)
    call = (lambda *arrays, **out: function(*arrays, 1, **out)) if name == "cumsum" else function
    expected = call(x)
    assert call(x, out=x) is x
    np.testing.assert_array_equal(x, expected)
