"""Each way in which a gang moves memory."""

from typing import NamedTuple

import numpy as np
import pytest
from integration_tests.cpu.data import RANDOM, floats

import cube
from cube import Array, Tensor, Vector, f32, f64, i32, i64, u8, u32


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
def copy_channel(image: Array[u8], out: Array[u8], channels: int):
    i = cube.ABSOLUTE_POS * channels
    if i < len(image):
        out[i] = image[i + channels - 1]


@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_a_run_time_number_of_channels(launch, channels):
    image, out = floats(150, channels).astype(np.int8).view(np.uint8), np.ones((150, channels), np.uint8)
    launch(copy_channel, 3, 64, image.ravel(), out.ravel(), channels)
    np.testing.assert_array_equal(out, np.pad(image[:, -1:], ((0, 0), (0, channels - 1)), constant_values=1))


@cube.kernel(bounds="unchecked")
def pairs_under_a_mask(x: Array[f32], places: Array[i64], out: Array[f32]):
    at = places[cube.ABSOLUTE_POS]
    if 0 <= at < len(x) - 1:
        out[cube.ABSOLUTE_POS] = x[at] - 2 * x[at + 1]


def test_idle_lanes_read_no_pairs(agrees):
    places = np.where(RANDOM.random(96) < 0.5, RANDOM.integers(-1, 50, 96), 2**31 - 9)
    agrees(pairs_under_a_mask, 3, 32, floats(50), places, floats(96))
