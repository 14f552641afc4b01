"""Positions that are divided, narrowed, exchanged or tested against an edge."""

import numpy as np
import pytest
from integration_tests.cpu.data import floats

import cube
from cube import Array, Tensor, f32, i32, i64, u32


@cube.kernel
def down_columns(a: Tensor[f32, 2], out: Tensor[f32, 2]):
    row, column = cube.ABSOLUTE_POS_X, cube.ABSOLUTE_POS_Y
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = a[row, column] + row


def test_memory_that_runs_along_y(launch):
    a, out = floats(21, 70), floats(21, 70)
    launch(down_columns, (6, 5), (4, 16), a, out)
    np.testing.assert_array_equal(out, a + np.arange(21)[:, None])
    with pytest.raises(IndexError, match=r"unit \(0, 0\) of cube 5"):
        launch(down_columns, (6, 1), (4, 16), a[:20, :1], out[:, :1])


@cube.kernel
def divide(x: Array[i32], divisors: Array[i32], signed: Tensor[i32, 2], unsigned: Tensor[u32, 2]):
    i, row = cube.ABSOLUTE_POS_X, cube.ABSOLUTE_POS_Y
    signed[row, i] = x[i] // divisors[row]
    unsigned[row, i] = u32(x[i]) % u32(divisors[row])


def test_division_by_a_uniform_value(launch):
    edges = [1, -1, 3, 7, -7, 49, 65537, 2**31 - 1, -(2**31), 715827883]
    x = np.array([sign * (edge * k + d) for edge in edges[2:] for k in (1, 3) for d in (-1, 0) for sign in (1, -1)])
    x, divisors = x.astype(np.int32), np.array(edges, np.int32)
    signed, unsigned = np.zeros((10, 64), np.int32), np.zeros((10, 64), np.uint32)
    launch(divide, (1, 10), 64, x, divisors, signed, unsigned)
    np.testing.assert_array_equal(signed, (x.astype(int) // divisors[:, None]).astype(np.int32))
    np.testing.assert_array_equal(unsigned, x.view(np.uint32) % divisors.view(np.uint32)[:, None])


@cube.kernel
def row_windows(x: Array[f32], out: Array[f32], width: int, height: int, taps: int):
    i = cube.ABSOLUTE_POS
    if i < len(out):
        column, row, total = i % width, i // width % height, 0.0
        for tap in range(taps):
            if column + tap < width:
                total += x[i + tap]
        out[i] = total + 1000 * row + i // (width * height) + i32(i) % i32(77)


@pytest.mark.parametrize("width", [1, 3, 56, 150, -9])
def test_a_flat_position_taken_apart(launch, width):
    x, out, i = floats(1003), floats(1000), np.arange(1000)
    launch(row_windows, 4, 256, x, out, width, 4, 3)
    sums = sum(np.where(i % width + tap < width, x[i + tap], 0) for tap in range(3))
    np.testing.assert_array_equal(out, sums + 1000 * (i // width % 4) + i // (width * 4) + i % 77)


@cube.kernel
def own_table(x: Array[f32], out: Array[f32], width: int):
    i, table = cube.ABSOLUTE_POS, cube.local(f32, 4)
    for k in range(4):
        table[k] = x[i % width] + k * i
    out[i] = table[int(x[i]) & 3]


@pytest.mark.parametrize("width", [5, 300])
def test_a_local_array_beside_a_flat_position(launch, width):
    x, out, i = floats(64_000), floats(64_000), np.arange(64_000)
    launch(own_table, 1000, 64, x, out, width)
    np.testing.assert_array_equal(out, x[i % width] + (x.astype(int) & 3) * i)


@cube.kernel
def below_diagonal(a: Tensor[f32, 2], out: Tensor[f32, 2], slope: int):
    x, y = cube.ABSOLUTE_POS_X, cube.ABSOLUTE_POS_Y
    if y < out.shape[0] and x < out.shape[1] and x < 70 + slope * y:
        out[y, x] = a[y, max(x - 1, 0)] + y


def test_rows_that_are_short_or_whose_edges_move(launch):
    for width, slope in (10, 0), (30, -9), (200, 13), (200, -9):
        a, out, (y, x) = floats(14, width), np.zeros((14, width), np.float32), np.indices((14, width))
        launch(below_diagonal, (-(-width // 16), 2), (16, 8), a, out, slope)
        np.testing.assert_array_equal(out, np.where(x < 70 + slope * y, a[y, np.maximum(x - 1, 0)] + y, 0))
    with pytest.raises(IndexError, match=r"unit \(0, 5\) of cube \(0, 1\)"):
        launch(below_diagonal, (1, 2), (16, 8), a[:13], out, 0)


TILE_WIDTHS = {"float32": 20, "int8": 7}


@cube.kernel
def move_tiles(a: Tensor, out: Tensor):
    width = cube.comptime(TILE_WIDTHS[np.dtype(a.dtype).name])
    tile = cube.shared(a.dtype, (7, width + 1))
    left = cube.CUBE_POS * width
    for i in range(cube.UNIT_POS, 7 * width, cube.CUBE_DIM):
        row, column = i // width, i % width
        tile[row, column] = a[row, left + column - 2] if 2 <= left + column < a.shape[1] + 2 else 0
    cube.sync_cube()
    for i in range(cube.UNIT_POS, 7 * width, cube.CUBE_DIM):
        row, column = i // width, i % width
        if left + column < out.shape[1]:
            out[6 - row, left + column] = tile[row, column]


@pytest.mark.parametrize(("dtype", "width"), TILE_WIDTHS.items())
def test_tiles_moved_by_flat_position(launch, dtype, width):
    a, out = floats(7, 4 * width - 5).astype(dtype), np.ones((7, 4 * width + 9), dtype)
    launch(move_tiles, 4, 64, a, out[:, : 4 * width - 1])
    np.testing.assert_array_equal(out[::-1, : 4 * width - 1], np.pad(a, ((0, 0), (2, 2))))
    assert (out[:, 4 * width - 1 :] == 1).all()


@cube.kernel
def four_each(x: Array[f32], out: Array[f32]):
    i = i32(cube.CUBE_POS_X) * cube.CUBE_DIM + i32(cube.UNIT_POS)
    for j in range(4):
        if 4 * i + j < len(x):
            out[4 * i + j] = x[4 * i + j] + i


@pytest.mark.parametrize("length", [3, 510, 701])
def test_several_elements_for_each_unit(launch, length):
    x, out = floats(length), np.zeros(1000, np.float32)
    launch(four_each, 9, 24, x, out)
    np.testing.assert_array_equal(out, np.pad(x + np.arange(length) // 4, (0, 1000 - length)))


@cube.kernel
def narrow_positions(x: Array[f32], out: Tensor[f32, 2], rows: Array[i32], first: i32, width: i32, step: int):
    i = i32(cube.ABSOLUTE_POS)
    rows[i] = (first + i) // width * 100 + (first + i) % width
    out[0, i] = x[u32(i + 2) - 1] + x[3 * i] + x[abs(i - 2)]
    out[1, cube.ABSOLUTE_POS * step] = x[cube.ABSOLUTE_POS * step]
    while i < len(x) - width:
        out[2, i + width] = x[i + width]
        i += 200


@pytest.mark.parametrize(("first", "width", "step"), [(0, 28, 1), (2**31 - 90, 70, 2), (-50, 5, 3)])
def test_32_bit_positions_and_run_time_strides(launch, first, width, step):
    x, out, rows, i = floats(600), np.zeros((3, 600), np.float32), np.zeros(200, np.int32), np.arange(200)
    launch(narrow_positions, 5, 40, x, out, rows, first, width, step)
    flat = (first + i).astype(np.int32)
    np.testing.assert_array_equal(rows, flat // width * 100 + flat % width)
    np.testing.assert_array_equal(out[0, :200], x[i + 1] + x[3 * i] + x[abs(i - 2)])
    np.testing.assert_array_equal(out[1], np.where(np.isin(np.arange(600), i * step), x, 0))
    np.testing.assert_array_equal(out[2], np.pad(x[width:], (width, 0)))


@cube.kernel
def unflatten(out: Array[i64], plane: int, width: int, shift: int):
    i = cube.ABSOLUTE_POS
    rest = i - i // plane * plane + shift
    out[i] = i // plane * 10**6 + rest // width * 1000 + rest % width % 37


@pytest.mark.parametrize(
    ("plane", "width", "shift"), [(150, 50, 0), (70, 3, 5), (-90, 40, 0), (2**40, 5, 0), (200, 41, 2**63 - 60)]
)
def test_a_remainder_taken_apart_again(agrees, plane, width, shift):
    agrees(unflatten, 5, 64, np.zeros(320, int), plane, width, shift)
