"""Loops whose trips are aligned, guarded, interchanged or run as gangs."""

import numpy as np
import pytest
from integration_tests.cpu.data import floats

import cube
from cube import Array, Tensor, f32, i32, i64, u32


@cube.kernel
def by_blocks(x: Array[f32], doubled: Array[f32], pairs: Array[f32], running: Array[f32], size: int):
    start = cube.CUBE_POS * size
    stop = min(start + size, len(x))
    for i in range(start, stop):
        doubled[i] = x[i] * 2
    for j in range(size):
        if start + j < len(x):
            pairs[2 * (start + j)] += j
            pairs[2 * (start + j) + 1] = pairs[2 * (start + j)] + x[start + j]
    for i in range(start + 1, stop):
        running[i] += running[i - 1]


def test_a_lone_unit_runs_its_independent_trips_together(launch):
    x, doubled, pairs, running = floats(200), floats(200), np.ones(400, np.float32), np.ones(200, np.float32)
    launch(by_blocks, 3, 1, x, doubled, pairs, running, 75)
    counts = np.arange(200) % 75 + 1
    np.testing.assert_array_equal([doubled, pairs[::2], pairs[1::2], running], [x * 2, counts, counts + x, counts])
    chain = np.ones(51, np.float32)
    launch(by_blocks, 1, 1, chain[:-1], chain[1:], pairs, running, 50)
    np.testing.assert_array_equal(chain, 2.0 ** np.arange(51))
    with pytest.raises(IndexError, match=r"index 190\b"):
        launch(by_blocks, 3, 1, x, doubled[:190], pairs, running, 75)


@cube.kernel
def centre_rows(a: Tensor[f32, 2], out: Tensor[f32, 2]):
    row, lane = cube.CUBE_POS * 2 + cube.PLANE_POS, cube.UNIT_POS % 32
    total = 0.0
    for j in range(lane, a.shape[1], 32):
        total += a[row, j]
    total = cube.plane_sum(total)
    for j in range(lane, a.shape[1], 32):
        out[row, j] = a[row, j] - total


@pytest.mark.parametrize("columns", [5, 64, 77])
def test_a_plane_for_each_row(launch, columns):
    a, out = floats(4, columns), floats(4, columns)
    launch(centre_rows, 2, (16, 4), a, out)
    np.testing.assert_array_equal(out, a - a.sum(1, keepdims=True))
    with pytest.raises(IndexError, match=f"index {columns - 1} "):
        launch(centre_rows, 2, (16, 4), a, out[:, :-1])


@cube.kernel
def chunks(x: Array[i32], out: Tensor[i64, 2], first: int, size: int, stop: int, gain: i32):
    i, total, at = cube.ABSOLUTE_POS, 0, i32(cube.ABSOLUTE_POS) * gain + 400
    for j in range(first + i * size, min(first + i * size + size, stop)):
        total += j * x[at] + x[i] % gain
        at += gain
    for j in range(first, first + size):
        total += j > i
    out[0, i], out[1, i] = total, at


@pytest.mark.parametrize(
    ("first", "size", "stop", "gain"),
    [(0, 5, 9999, 3), (0, 5, 333, -2), (2**31 - 3, 6, 2**40, 1), (2**63 - 500, 3, 2**63 - 300, 2), (7, -1, 99, 2**30)],
)
def test_loops_over_a_units_own_chunk(agrees, first, size, stop, gain):
    agrees(chunks, 2, 64, floats(900).astype(np.int32), np.zeros((2, 128), int), first, size, stop, gain)


@cube.kernel
def cube_stride(x: Tensor[f32, 2], out: Array[f32], count: int, width: int, last: i32):
    total, j = 0.0, last - 100 + i32(cube.UNIT_POS)
    for i in range(cube.UNIT_POS, count, 64):
        total += x[i // width, i % width]
    while j < min(last, 2**31 - 33):
        total += x[0, j & 7]
        j += 32
    out[cube.UNIT_POS] = total


@pytest.mark.parametrize(("count", "width", "last"), [(384, 128, 90), (300, 100, 2**31 - 1), (9, 3, -7), (0, 0, 0)])
def test_a_cube_stride_loop_that_divides(agrees, count, width, last):
    agrees(cube_stride, 1, 64, floats(3, 128), floats(64), count, width, last)


@cube.kernel
def unit_for_each_row(x: Tensor[f32, 2], out: Tensor[f32, 2], last: int):
    i, total = cube.ABSOLUTE_POS, 0.0
    for j in range(i + 1, last):
        total += x[0, j] * j
    for j in range(min(i, last)):
        total += x[i, j]
    if x[i, 0] > -5:
        for j in range(last):
            out[i, j] = total
    for j in range(1, last):
        out[i, j] += x[i, j - 1] * total


@pytest.mark.parametrize("last", [0, 7, 67])
def test_a_unit_for_each_row(agrees, last):
    agrees(unit_for_each_row, 2, 40, floats(80, 70) // 8, floats(80, 70), last)


@cube.kernel
def planes_in_triangles(x: Array[i64], out: Tensor[i64, 2]):
    i, above, below = cube.ABSOLUTE_POS, 0, 0
    for j in range(i + 1, len(x)):
        above += cube.plane_sum(x[j]) * j
    for j in range(i + (i & 3)):
        below += cube.plane_sum(x[j]) * j
    out[0, i], out[1, i] = above, below


def test_a_plane_op_meets_the_units_that_have_made_as_many_trips(agrees):
    agrees(planes_in_triangles, 2, 32, floats(70).astype(int), np.zeros((2, 64), int))


@cube.kernel
def almost_wrapping(out: Array[i64], stop: int, offset: u32, half: i32):
    unit, total = cube.UNIT_POS, 0
    for j in range(stop - unit, stop):
        total += i64(u32(j) + offset)
    for j in range(63 - unit, stop, 64):
        total += i64(i32(j) + half << 1)
    out[unit] = total


def test_a_counter_that_wraps_only_in_idle_lanes(agrees):
    agrees(almost_wrapping, 1, 64, np.zeros(64, int), 100, 2**32 - 100, 2**30 - 100)
