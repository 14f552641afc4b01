"""Each way in which the CPU back end moves memory, at every vector width that this machine can run."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from integration_tests.levels import LEVELS

import cube
from cube import Array, Tensor, Vector, f32, f64, i32, i64, u8, u32
from cube_llvm_cpu import compile_module
from cube_opt import optimise
from cube_run import devices

RANDOM = np.random.default_rng(5)


@cache
def loaded(module, level):
    return devices.load("cpu", compile_module(optimise(module), cpu=level, schedule="cubes"))


@pytest.fixture(params=LEVELS)
def launch(request):
    def run(kernel, cubes, units, *arguments):
        with cube.device("sim"):
            variant = kernel.specialize(cubes, units, *arguments)
        loaded(variant.module, request.param).launch((*np.atleast_1d(cubes).tolist(), 1, 1)[:3], arguments)

    return run


@pytest.fixture
def agrees(launch):
    """Compares with `sim`."""

    def run(kernel, cubes, units, *arguments):
        expected = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        with cube.device("sim"):
            kernel[cubes, units](*expected)
        launch(kernel, cubes, units, *arguments)
        np.testing.assert_equal(list(arguments), expected)

    return run


def floats(*shape):
    return RANDOM.integers(-99, 99, shape).astype(np.float32)


@cube.kernel
def spread(x: Array[f32], pairs: Array[f32], gaps: Array[f32], triples: Array[u8]):
    i = cube.ABSOLUTE_POS
    if i < len(x):
        pairs[2 * i + 1] = -x[i]
        pairs[2 * i] = x[i]
        gaps[3 * i] = x[i]
        for channel in range(3):
            triples[3 * i + channel] = i + channel


def test_interleaved_stores(launch):
    x, pairs, gaps, triples = floats(333), floats(666), np.ones(999, np.float32), np.zeros(999, np.uint8)
    launch(spread, 3, 128, x, pairs, gaps, triples)
    np.testing.assert_array_equal(pairs, np.stack([x, -x], 1).ravel())
    np.testing.assert_array_equal(gaps.reshape(-1, 3), np.stack([x, x * 0 + 1, x * 0 + 1], 1))
    np.testing.assert_array_equal(triples, (np.arange(333)[:, None] + np.arange(3)).astype(np.uint8).ravel())


@cube.kernel
def rows(a: Tensor, order: Array[i32], sums: Array, picked: Tensor):
    i = cube.ABSOLUTE_POS
    if i < len(a):
        total = sums[i]
        for j in range(a.shape[1]):
            total += a[i, j]
        sums[i] = total
        for j in range(3):
            picked[i, j] = a[order[i], j + 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_runs_within_rows(launch, dtype):
    a, order = floats(150, 23).astype(dtype), RANDOM.permutation(150).astype(np.int32)
    sums, picked = np.zeros(150, dtype), np.zeros((150, 5), dtype)
    launch(rows, 3, 64, a, order, sums, picked[:, :3])
    np.testing.assert_array_equal(sums, a.sum(1))
    np.testing.assert_array_equal(picked, np.pad(a[order, 1:4], ((0, 0), (0, 2))))


@cube.kernel
def flip(a: Tensor[f32, 2], out: Tensor[f32, 2]):
    x, y = cube.ABSOLUTE_POS_X, cube.ABSOLUTE_POS_Y
    if x < a.shape[1] and y < a.shape[0]:
        out[x, y] = a[y, x]


def test_transposing(launch):
    a, out = floats(45, 70), floats(70, 45)
    launch(flip, (5, 3), (16, 16), a, out)
    np.testing.assert_array_equal(out, a.T)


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
def exchange(x: Array[f32], out: Array[f32], step: int):
    values = cube.shared(f32, 64)
    unit, i = cube.UNIT_POS, cube.ABSOLUTE_POS
    values[unit] = -1
    cube.sync_cube()
    if unit % 3:
        values[unit ^ step] = x[i]
    cube.sync_cube()
    out[i ^ step] = values[unit ^ 1 ^ step] + x[i ^ step]


def test_butterflies(launch):
    i = np.arange(128)
    for step in (5, 48):
        x, out = floats(128), floats(128)
        launch(exchange, 2, 64, x, out, step)
        np.testing.assert_array_equal(out[i ^ step], np.where((i ^ 1) % 64 % 3, x[i ^ 1], -1) + x[i ^ step])


@cube.kernel
def resample(x: Array[f32], out: Array[f32], ratio: f32):
    i = cube.ABSOLUTE_POS
    if i < len(out) and i % 7:
        out[i] = x[int(i * ratio) % len(x)]


@pytest.mark.parametrize("ratio", [0.25, 1.75, 5])
def test_nearby_elements(launch, ratio):
    x, out, i = floats(301), np.zeros(500, np.float32), np.arange(500)
    launch(resample, 4, 128, x, out, ratio)
    np.testing.assert_array_equal(out, np.where(i % 7, x[(i * ratio).astype(int) % 301], 0))


@cube.kernel
def count(keys: Array[i32], counts: Array[i64], largest: Array[i32]):
    i = cube.ABSOLUTE_POS
    if i < len(keys):
        cube.atomic_add(counts, keys[i], 1)
        cube.atomic_max(largest, 0, keys[i])


@pytest.mark.parametrize("bins", [10, 5000])
def test_totals(launch, bins):
    keys, counts, largest = RANDOM.integers(0, bins, 40_000, np.int32), np.ones(bins, np.int64), np.zeros(1, np.int32)
    launch(count, 157, 256, keys, counts, largest)
    np.testing.assert_array_equal(counts, 1 + np.bincount(keys, minlength=bins))
    assert largest[0] == keys.max()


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


@pytest.mark.parametrize(("lanes", "dtype"), [(3, f32), (4, f32), (4, u8), (8, i64)], ids=str)
def test_rows_of_vectors_packed_or_not(launch, lanes, dtype):
    @cube.kernel
    def rotate(x: Array[Vector[dtype, lanes]], out: Array[Vector[dtype, lanes]]):
        i = cube.ABSOLUTE_POS
        if i < len(x):
            out[i] = Vector[dtype, lanes](*[x[i][(lane + 1) % lanes] for lane in range(lanes)])

    for spare in 0, 1:
        x, out = abs(floats(333, lanes + spare)).astype(dtype), np.ones((333, lanes + spare), dtype)
        launch(rotate, 3, 128, x[:, :lanes], out[:, :lanes])
        np.testing.assert_array_equal(out[:, :lanes], np.roll(x[:, :lanes], -1, 1))
        assert (out[:, lanes:] == 1).all()


class Mixed(NamedTuple):
    size: f32
    count: i32
    weight: f32
    key: u32


@cube.kernel
def mix(x: Array[Mixed], order: Array[i32], dense: Array[Mixed], scattered: Array[Mixed]):
    i = cube.ABSOLUTE_POS
    if i < len(x):
        own, other = x[i], x[order[i]]
        dense[i] = Mixed(other.weight, own.count + 1, own.size, other.key)
        scattered[order[i]] = own


def test_records_whose_fields_differ_in_type(launch):
    x = np.rec.fromarrays(abs(floats(4, 333)), formats="f4,i4,f4,u4", names=Mixed._fields)
    order, dense, scattered = RANDOM.permutation(333).astype(np.int32), np.zeros_like(x), np.zeros_like(x)
    launch(mix, 3, 128, x, order, dense, scattered)
    assert dense.tolist() == [*zip(x.weight[order], x["count"] + 1, x["size"], x.key[order], strict=True)]
    assert scattered[order].tolist() == x.tolist()


@cube.kernel
def rotate_channels(image: Tensor, out: Tensor):
    x, y = cube.ABSOLUTE_POS_X, cube.ABSOLUTE_POS_Y
    if y < image.shape[0] and x < image.shape[1]:
        out[y, x, 2], out[y, x, 0], out[y, x, 1] = image[y, x, 0], image[y, x, 1], image[y, x, 2]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_that_are_packed_or_not(launch, dtype):
    for channels in (3, 4):
        image, out = abs(floats(5, 70, channels)).astype(dtype), np.zeros((5, 70, channels), dtype)
        launch(rotate_channels, (3, 2), (32, 4), image, out)
        np.testing.assert_array_equal(out[..., :3], image[..., [1, 2, 0]])
        assert not out[..., 3:].any()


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


def test_tables_of_constants(launch):
    weights, steps = tuple(RANDOM.random(100).tolist()), (3, -1, 4, -1, 5, -9, 2)
    keys = tuple(RANDOM.integers(0, 2**62, 20).tolist())

    @cube.kernel
    def look_up(x: Array[i32], singles: Array[f32], doubles: Array[f64], numbers: Array[i64]):
        i = cube.ABSOLUTE_POS
        if i < len(x):
            singles[i], doubles[i] = weights[x[i]], weights[x[i] // 2]
            numbers[i] = steps[x[i] % 7] + keys[x[i] % 20] + steps[len(x) % 7]

    x = RANDOM.permutation(200).astype(np.int32) // 2
    singles, doubles, numbers = floats(200), np.zeros(200), np.zeros(200, int)
    launch(look_up, 2, 128, x, singles, doubles, numbers)
    np.testing.assert_array_equal(singles, np.float32(weights)[x])
    np.testing.assert_array_equal(doubles, np.array(weights)[x // 2])
    np.testing.assert_array_equal(numbers, np.array(steps)[x % 7] + np.array(keys)[x % 20] + steps[200 % 7])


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
def stage(x: Tensor[f32, 2], out: Tensor[f32, 2], step: int):
    i = cube.ABSOLUTE_POS
    low = 2 * i - (i & (step - 1))
    for part in range(2):
        out[low, part] = x[low, part] + x[low + step, part]


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("step", [1, 8, 64])
def test_pairs_a_run_time_step_apart(launch, step, columns):
    x, out = floats(256, columns), np.zeros((256, columns), np.float32)
    launch(stage, 2, 64, x, out, step)
    expected = np.zeros((128 // step, 2, step, columns))
    expected[:, 0, :, :2] = x.reshape(expected.shape).sum(1)[..., :2]
    np.testing.assert_array_equal(out, expected.reshape(out.shape))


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
def copy_channel(image: Array[u8], out: Array[u8], channels: int):
    i = cube.ABSOLUTE_POS * channels
    if i < len(image):
        out[i] = image[i + channels - 1]


@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_a_run_time_number_of_channels(launch, channels):
    image, out = floats(150, channels).astype(np.int8).view(np.uint8), np.ones((150, channels), np.uint8)
    launch(copy_channel, 3, 64, image.ravel(), out.ravel(), channels)
    np.testing.assert_array_equal(out, np.pad(image[:, -1:], ((0, 0), (0, channels - 1)), constant_values=1))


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


@cube.kernel(bounds="unchecked")
def pairs_under_a_mask(x: Array[f32], places: Array[i64], out: Array[f32]):
    at = places[cube.ABSOLUTE_POS]
    if 0 <= at < len(x) - 1:
        out[cube.ABSOLUTE_POS] = x[at] - 2 * x[at + 1]


def test_idle_lanes_read_no_pairs(agrees):
    places = np.where(RANDOM.random(96) < 0.5, RANDOM.integers(-1, 50, 96), 2**31 - 9)
    agrees(pairs_under_a_mask, 3, 32, floats(50), places, floats(96))
