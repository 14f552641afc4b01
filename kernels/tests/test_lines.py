"""The functions that work along an axis."""

import numpy as np
import pytest
import torch

import cube_kernels as ck

pytestmark = pytest.mark.usefixtures("device")
OTHER_FLOATS = ["float16", "bfloat16", "float64"]
#: A cube for each line; short lines; lines side by side; few of those; long lines of both kinds; one element
SHAPES = [((5, 333), 1), ((70, 5), -1), ((2, 19, 70), 1), ((40, 3), 0), ((2, 70_001), 1), ((600, 9), 0), ((1,), 0)]


def exact(x):
    return None if x is None else torch.from_numpy(x.astype(np.float64))


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_sum_and_cumsum(draw, close, shape, axis):
    x = draw(shape) + 1
    close(ck.sum(x, axis), x.sum(axis, np.float64), x, 2)
    close(ck.cumsum(x, axis), x.cumsum(axis, np.float64), x, 2)


@pytest.mark.parametrize("axis", [None, (0, 2), (1, 2), (), -2])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(draw, close, axis, keepdims):
    x = draw((4, 20, 30)) + 1
    close(ck.mean(x, axis, keepdims=keepdims), x.mean(axis, np.float64, keepdims=keepdims), x)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_extremes_take_the_first_of_equals_and_any_nan(draw, shape, axis):
    x = draw(shape).round()
    for spoil in (None, np.nan):
        if spoil:
            x.flat[x.size // 3 :: x.size // 4 + 1] = spoil
        np.testing.assert_array_equal(ck.max(x, axis), x.max(axis), strict=True)
        np.testing.assert_array_equal(ck.argmin(x, axis), x.argmin(axis), strict=True)


@pytest.mark.parametrize("shape", [(2, 33_001, 3), (3, 17, 7), (2, 20, 0)])
def test_a_few_lines_that_alternate(draw, close, shape):
    x = draw(shape).round() + np.arange(shape[-1], dtype=np.float32)
    close(ck.mean(x.T, 1), x.T.mean(1, np.float64), x, 2)
    x[1, -2:, 1::2] = np.nan
    np.testing.assert_array_equal(ck.argmax(x, 1), x.argmax(1), strict=True)


def test_lines_that_keep_pace(draw, close):
    x = draw((303, 1024))[:, :600]
    close(ck.sum(x, 0), x.sum(0, np.float64), x, 2)
    close(ck.cumsum(x, 0), x.cumsum(0, np.float64), x, 2)


def test_axes_may_be_a_list_as_in_pytorch():
    assert ck.sum(np.ones((4, 20, 30), np.float32), [1, 2]).tolist() == [600] * 4


def test_extremes_of_infinities():
    x = np.repeat(np.float32([[np.inf], [-np.inf]]), 50, 1)
    x[0, 40] = 3
    for name in ("min", "argmax", "argmin", "max"):
        np.testing.assert_array_equal(getattr(ck, name)(x, 1), getattr(x, name)(1), strict=True)


@pytest.mark.parametrize("dtype", OTHER_FLOATS)
def test_other_floats(draw, close, dtype):
    x, weight = draw((3, 2500), dtype), draw(2500, dtype)
    close(ck.sum(x, 1), exact(x).sum(1), x, 2)
    close(ck.cumsum(x, 1), exact(x).cumsum(1), x, 2)
    close(ck.softmax(x), exact(x).softmax(1), x)
    close(ck.layer_norm(x, weight, weight), torch.layer_norm(exact(x), [2500], exact(weight), exact(weight)), x)
    np.testing.assert_array_equal(ck.argmax(x, 1), exact(x).argmax(1))


def test_integers():
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 100), np.int32)
    for name in ("sum", "cumsum", "max", "argmin"):
        np.testing.assert_array_equal(getattr(ck, name)(x, 1), getattr(x, name)(1), strict=True)


def test_strided(draw, close):
    x = draw((50, 90))[::-2, ::2]
    close(ck.sum(x, 1), exact(x).sum(1), x)
    close(ck.cumsum(x), exact(x).flatten().cumsum(0), x, 2)
    close(ck.softmax(x.T), exact(x).T.softmax(1), x)


@pytest.mark.parametrize(("shape", "axis"), SHAPES[:5])
def test_softmax(draw, close, shape, axis):
    x = draw(shape) * 3 + 1000
    x.flat[1] = -np.inf
    close(ck.softmax(x, axis), exact(x).softmax(axis), x, 4)


def test_softmax_of_what_is_not_finite(close):
    x = np.zeros((4, 40), np.float32)
    x[0], x[1, 7], x[2, 35] = -np.inf, np.inf, np.nan
    close(ck.softmax(x), exact(x).softmax(1), x)


@pytest.mark.parametrize(("shape", "axes"), [((2, 3, 333), 1), ((70, 5), 1), ((4, 6, 9), 2)])
def test_norms(draw, close, shape, axes):
    x, weight, bias = draw(shape), draw(shape[-axes:]), draw(shape[-axes:])
    close(ck.layer_norm(x, weight, bias), torch.layer_norm(exact(x), weight.shape, exact(weight), exact(bias)), x)
    close(ck.rms_norm(x, weight, 1e-3), torch.rms_norm(exact(x), weight.shape, exact(weight), 1e-3), x)


def test_norms_without_weights(draw, close):
    x = draw((3, 100)) + 100  # a variance from the mean square would be lost
    close(ck.layer_norm(x), torch.layer_norm(exact(x), [100]), x, 30)
    close(ck.rms_norm(x * 1e-6), torch.rms_norm(torch.from_numpy(x * 1e-6), [100]), x)


@pytest.mark.parametrize("shape", [(0, 40), (40, 0), (0, 0)])
def test_empty(shape):
    x = np.ones(shape, np.float32)
    for axis in (0, 1):
        np.testing.assert_array_equal(ck.sum(x, axis), x.sum(axis), strict=True)
        assert ck.cumsum(x, axis).shape == ck.softmax(x, axis).shape == ck.sort(x, axis).shape == shape
    assert ck.layer_norm(x).shape == shape
    assert np.isnan(ck.mean(x))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 20), 1), ((3, 256), 1), ((2, 1500), 1), ((20, 3), 0), ((5, 4), None), ((300, 11), 1), ((3, 100, 22), 1)],
)
def test_sort(draw, shape, axis):
    x = draw(shape)
    x.flat[:6] = np.nan, -np.nan, np.inf, -np.inf, 0, 1e-42
    np.testing.assert_array_equal(ck.sort(x, axis), np.sort(x, axis), strict=True)


def test_sort_across_tiles(draw, device):
    x = draw((2, 300_001 if device == "cpu" else 4500))
    np.testing.assert_array_equal(ck.sort(x, descending=True), np.sort(x)[:, ::-1])


@pytest.mark.parametrize("dtype", [*OTHER_FLOATS, "int8"])
def test_sort_descending_keeps_every_bit(draw, dtype):
    like = draw(1, dtype)
    x = np.random.default_rng(0).integers(0, 256, (70, 27 * like.itemsize), np.uint8).view(like.dtype)
    got, bits = ck.sort(x, descending=True), f"u{x.itemsize}"
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got.astype(float), np.sort(x.astype(float))[:, ::-1])
    np.testing.assert_array_equal(np.sort(got.view(bits)), np.sort(x.view(bits)))


def test_an_array_without_axes_takes_an_axis_as_in_pytorch():
    x = torch.tensor(3.0)
    for name in ("sum", "argmax", "cumsum", "softmax"):
        torch.testing.assert_close(getattr(ck, name)(x, -1), getattr(torch, name)(x, -1))
    torch.testing.assert_close(ck.sort(x), x)
