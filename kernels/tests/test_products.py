"""matmul and attention."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.nn import functional

import cube
import cube_kernels as ck

pytestmark = pytest.mark.usefixtures("device")
OTHER_FLOATS = ["float16", "bfloat16", "float64"]


def exact(x):
    return torch.from_numpy(x.astype(np.float64))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((70, 100), (100, 130)),
        ((3, 5), (5, 2)),
        ((2, 35, 100), (100, 70)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((7,), (3, 7, 4)),
        ((50, 100), (100,)),
        ((100,), (100, 70)),
        ((100,), (100,)),
        ((2, 3, 50), (2, 50, 140)),
        ((2, 1, 20), (2, 20, 600)),
        ((50, 100), (100, 6)),
        ((70, 200), (200, 70)),
        ((3, 0), (0, 2)),
        ((0, 5), (5, 2)),
    ],
)
def test_matmul(draw, close, a, b):
    a, b = draw(a), draw(b)
    close(ck.matmul(a, b), exact(a) @ exact(b), a, 4)


def test_matmul_of_any_strides(draw, close):
    a, b = draw((100, 70)).T, draw((200, 140))[::-2, ::2]
    close(ck.matmul(a, b), exact(a) @ exact(b), a, 2)


@pytest.mark.parametrize(("rows", "columns"), [(3, 9), (7, 10), (10, 7), (20, 100)])
def test_matmul_of_a_few_rows_by_a_transpose(draw, close, rows, columns):
    a, b = draw((2, rows, 170)), draw((2, columns, 170)).swapaxes(1, 2)
    close(ck.matmul(a, b), exact(a) @ exact(b), a, 2)


@pytest.mark.parametrize(("a", "b"), [((50, 100), (100,)), ((100,), (100, 70)), ((70, 100), (100, 130))])
@pytest.mark.parametrize("order", "CF")
def test_a_refusal_names_the_factor_at_fault(a, b, order):
    factors = {"a": np.ones(a, np.float32, order), "b": np.ones(b, np.float32, order)}
    for name, x in factors.items():
        unaligned = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1, x.strides)
        with pytest.raises(ValueError, match=f"'{name}'.*aligned"):
            ck.matmul(**factors | {name: unaligned})


@pytest.mark.filterwarnings("ignore:invalid value")
def test_matmul_of_infinities(draw):
    a, b = draw((70, 100)), draw((100, 130))
    a[0, 99], a[69, 3], a[5, 5], b[99, 129], b[3, 0] = np.inf, -np.inf, np.nan, np.inf, 0
    np.testing.assert_allclose(ck.matmul(a, b), (a[:, :, None] * b).sum(1), atol=1e-4)


@pytest.mark.parametrize("dtype", OTHER_FLOATS)
def test_matmul_of_other_floats(draw, close, dtype):
    a, b = draw((20, 51), dtype), draw((51, 30), dtype)
    close(ck.matmul(a, b), exact(a) @ exact(b), a)


@cube.func
def biased_relu(row, col, value, bias, slope):
    return max(value + bias[col], 0) + row * slope


def test_epilogue(draw, close):
    a, b, bias = draw((2, 20, 9)), draw((9, 20)), draw(20)
    expected = (exact(a) @ exact(b) + exact(bias)).relu() + torch.arange(20)[:, None] / 2
    close(ck.matmul(a, b, epilogue=biased_relu, extras=(bias, 0.5)), expected, a)
    with pytest.raises(IndexError):
        ck.matmul(a, b, epilogue=biased_relu, extras=(bias[:-1], 0.5))


@dataclass(frozen=True)
class Line:
    slope: float
    offsets: tuple


@cube.func
def on_a_line(row, col, value, line):
    return value * line.slope + line.offsets[0]


def test_extras_of_an_f64_product_keep_their_precision(draw, close):
    a = draw((5, 5), "float64")
    close(ck.matmul(a, a, epilogue=on_a_line, extras=(Line(0.1, (0.3,)),)), a @ a * 0.1 + 0.3, a)


@pytest.mark.parametrize(("dtype", "orders", "n"), [("bfloat16", "CC", 264), ("float16", "FF", 72)])
@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_matmul_that_suits_hopper(draw, close, dtype, orders, n):
    a, b, bias = draw((136, 328), dtype).copy(orders[0]), draw((328, n), dtype).copy(orders[1]), draw(n)
    expected = (exact(a) @ exact(b) + exact(bias)).relu()
    close(ck.matmul(a, b, epilogue=biased_relu, extras=(bias, 0.0)), expected, a)


@pytest.mark.parametrize("device", ["sim"], indirect=True)
def test_stacks_that_suit_hopper(draw, close):
    a, b = draw((2, 1, 64, 72), "float16"), draw((2, 64, 72), "float16").swapaxes(1, 2)
    close(ck.matmul(a, b), exact(a) @ exact(b), a)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(70, 150), (150, 70), (3, 70)])
def test_attention(draw, close, causal, queries, keys):
    q, k, v = draw((2, queries, 20)) * 3, draw((2, keys, 20)), draw((keys, 2, 12)).swapaxes(0, 1)
    expected = functional.scaled_dot_product_attention(exact(q), exact(k), exact(v), is_causal=causal)
    close(ck.attention(q, k, v, causal), expected, q, 4)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_causal_attention_hides_later_values_that_are_not_finite(draw, close):
    q, k, v = draw((1, 70, 20)), draw((1, 150, 20)), draw((1, 150, 12))
    expected = functional.scaled_dot_product_attention(exact(q), exact(k), exact(v), is_causal=True)
    v[0, 66, 3], v[0, 69, 11], v[0, 70] = np.inf, np.nan, np.nan
    expected[0, 66:, 3], expected[0, 69:, 11] = np.inf, np.nan
    close(ck.attention(q, k, v, causal=True), expected, q, 4)


@pytest.mark.parametrize("dtype", OTHER_FLOATS)
def test_attention_of_other_floats(draw, close, dtype):
    q, k, v = draw((3, 1, 2, 10, 8), dtype)
    expected = functional.scaled_dot_product_attention(exact(q), exact(k), exact(v), scale=0.3)
    close(ck.attention(q, k, v, scale=0.3), expected, q, 2)


@pytest.mark.parametrize("features", [256, 600])
def test_attention_of_many_features(draw, close, features):
    q, k, v = draw((5, features)), draw((70, features)), draw((70, 8))
    close(ck.attention(q, k, v), functional.scaled_dot_product_attention(exact(q), exact(k), exact(v)), q, 4)


def test_attention_to_nothing_is_zero(draw):
    assert not ck.attention(draw((2, 5, 8)), draw((2, 0, 8)), draw((2, 0, 8))).any()
