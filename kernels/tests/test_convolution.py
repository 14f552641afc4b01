"""conv2d. The cases are chosen to reach each of its kernels, and each way to fill a tile of patches."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import cube_kernels as ck

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.filterwarnings("ignore:Using padding='same'")]


def expected(*arrays, **options):
    return functional.conv2d(*(torch.from_numpy(each.astype(np.float64)) for each in arrays), **options)


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, -3, -1).copy(), -1, -3)


@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((2, 9, 7, 19), (70, 9, 3, 3), {"padding": 1}),
        ((2, 4, 12, 17), (6, 2, 3, 2), {"stride": (2, 3), "padding": (2, 0), "dilation": (2, 1), "groups": 2}),
        ((2, 4, 12, 17), (20, 2, 3, 2), {"stride": (2, 3), "padding": [2, 0], "dilation": (1, 2), "groups": 2}),
        ((3, 9, 70), (3, 1, 2, 4), {"padding": "same", "groups": np.int64(3), "stride": (1,)}),
        ((3, 15, 2, 13), (34, 15, 3, 3), {"padding": 3}),
        ((2, 70, 8, 10), (20, 70, 1, 1), {}),
        ((0, 9, 11, 13), (70, 9, 3, 3), {"padding": 1}),
        ((2, 3, 9, 3), (10, 3, 3, 2), {"padding": (1, 0)}),
    ],
)
def test_conv2d(draw, close, x, weight, options):
    x, weight, bias = draw(x), draw(weight), draw(weight[0])
    close(ck.conv2d(x, weight, bias, **options), expected(x, weight, bias, **options), x, 2)


@pytest.mark.parametrize(
    ("x", "weight", "options", "dtype", "weight_too"),
    [
        ((2, 20, 5, 19), (20, 1, 3, 4), {"padding": "same", "groups": 20}, "float32", False),
        ((6, 7, 9), (6, 2, 3, 3), {"padding": 2, "stride": 2, "dilation": (2, 1), "groups": 3}, "float64", True),
        ((2, 24, 4, 5), (34, 24, 3, 3), {"padding": 1}, "bfloat16", True),
        ((1, 36, 4, 5), (66, 18, 3, 3), {"padding": 1, "stride": (2, 1), "groups": 2}, "float16", False),
    ],
)
def test_channels_last(draw, close, x, weight, options, dtype, weight_too):
    x, weight = channels_last(draw(x, dtype)), draw(weight, dtype)
    got = ck.conv2d(x, channels_last(weight) if weight_too else weight, **options)
    close(got, expected(x, weight, **options), x, 2)
    assert got.flags.c_contiguous


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize("width", [2, 5])
def test_padding_times_an_infinite_weight_is_nan_in_any_layout(draw, layout, width):
    x, weight = draw((2, 3, 6, width)), draw((3, 1, 3, 3))
    weight[0, 0, 0, 1], weight[2, 0, 1, 2] = np.inf, -np.inf
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    want = np.einsum("ncyxij,cij->ncyx", windows.astype(np.float64), weight[:, 0])
    np.testing.assert_allclose(ck.conv2d(layout(x), weight, padding=1, groups=3), want, atol=1e-5)
