"""What all the functions promise: the same kind of array back, `out=`, gradients and clear errors."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import cube
import cube_kernels as ck

ROWS = np.random.default_rng(0).standard_normal((40, 40), np.float32)
CALLS = {
    **{
        name: lambda x, name=name, **out: getattr(ck, name)(x, 1, **out) for name in ("sum", "argmin", "cumsum", "sort")
    },
    "softmax": ck.softmax,
    "layer_norm": ck.layer_norm,
    "matmul": lambda x, **out: ck.matmul(x, x, **out),
    "attention": lambda x, **out: ck.attention(x[:2], x, x, **out),
    "conv2d": lambda x, **out: ck.conv2d(x[None], x[None, None, :2, :2], **out),
    "contiguous": lambda x, **out: ck.contiguous(x.T, **out),
    "dequantize": lambda x, **out: ck.dequantize(*ck.quantize(x), **out),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@each_call
def test_tensors_give_tensors(call):
    got = call(torch.from_numpy(ROWS))
    assert type(got) is torch.Tensor
    np.testing.assert_array_equal(got.numpy(), call(ROWS), strict=True)


@each_call
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_out_may_have_any_strides_and_overlap_the_input(call, wrap):
    expected = call(ROWS)
    memory, spaced = ROWS.copy(), np.zeros((*expected.shape, 2), expected.dtype)
    over_input = memory.reshape(-1).view(expected.dtype)[-expected.size :].reshape(expected.shape)
    for out in np.empty_like(expected), spaced[..., 1], over_input:
        given = wrap(out)
        assert call(wrap(memory), out=given) is given
        np.testing.assert_array_equal(out, expected)
    assert not spaced[..., 0].any()


@each_call
def test_a_gradient_is_never_dropped_silently(call):
    x = torch.from_numpy(ROWS).requires_grad_()
    with pytest.raises(RuntimeError, match="requires a gradient"):
        call(x)
    with torch.no_grad():
        assert not call(x).requires_grad


@cube.func
def scaled(row, col, value, pair):
    return value * pair[0][col]


def test_gradients_in_other_places():
    x, wanted = torch.ones(3, 3), torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="'weight' requires"):
        ck.rms_norm(x, wanted)
    with pytest.raises(RuntimeError, match="'out' requires"):
        ck.sum(x, 0, out=wanted)
    with pytest.raises(RuntimeError, match="'extras' requires"):
        ck.matmul(x, x, epilogue=scaled, extras=((wanted, 1),))
    with pytest.raises(RuntimeError, match="'scale' requires"):
        ck.attention(x, x, x, scale=wanted[0])
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="'x' requires"):
        ck.softmax(torch.autograd.forward_ad.make_dual(x, x))


def test_a_kept_plan_does_not_hide_a_gradient():
    x = torch.ones(3, 3)
    for _ in range(4):
        ck.softmax(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="'x' requires"):
        ck.softmax(torch.autograd.forward_ad.make_dual(x, x))
    x.requires_grad_()
    with torch.no_grad():
        for _ in range(4):
            ck.softmax(x)
    with pytest.raises(RuntimeError, match="'x' requires"):
        ck.softmax(x)


def test_out_is_refused_exactly_if_it_overlaps_itself():
    x = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    for strides in np.random.default_rng(0).integers(-7, 8, (60, 3)):
        out = np.lib.stride_tricks.as_strided(np.zeros(99, np.float32)[50:], x.shape, strides * 4)
        if len({strides @ index for index in np.ndindex(x.shape)}) < x.size:
            with pytest.raises(ValueError, match="several elements of 'out' share"):
                ck.contiguous(x, out=out)
        else:
            with cube.device("sim"):
                np.testing.assert_array_equal(ck.contiguous(x, out=out), x)


def test_a_failed_trace_does_not_spoil_the_plan():
    with FakeTensorMode(), pytest.raises((TypeError, AssertionError)):
        ck.sum(torch.ones(39, 40), 1)
    assert ck.sum(torch.ones(39, 40), 1).tolist() == [40] * 39
    x = torch.ones(38, 40)
    assert torch.func.functionalize(lambda: ck.sum(x, 1))().tolist() == ck.sum(x, 1).tolist() == [40] * 38


def test_random_numbers_and_codes_follow_their_model():
    like = torch.empty(5, 3, dtype=torch.bfloat16)
    drawn = ck.uniform(like=like, seed=3)
    assert (drawn.dtype, drawn.shape) == (like.dtype, like.shape)
    assert torch.equal(ck.uniform(seed=3, out=torch.empty(3, 5, dtype=like.dtype).T), drawn)
    out = torch.empty(40, 40, dtype=torch.int8).T, torch.empty(40, 2)
    for got, given, expected in zip(ck.quantize(torch.from_numpy(ROWS), out=out), out, ck.quantize(ROWS), strict=True):
        assert got is given
        np.testing.assert_array_equal(got, expected)


X = np.ones((2, 3), np.float32)
IMAGE = np.ones((1, 4, 5, 5), np.float32)
REFUSALS = {
    "must be a NumPy, PyTorch or CuPy array, not a list": lambda: ck.sum([1.0]),
    "masked": lambda: ck.sum(np.ma.array(X)),
    "'x' has the type int64, but must be one of float16": lambda: ck.softmax(X.astype(int)),
    "'x' has the type >f4": lambda: ck.softmax(X.astype(">f4")),
    "axis 2 is out of bounds": lambda: ck.cumsum(X, 2),
    "'axis' must be an integer": lambda: ck.sort(X, 1.0),
    "'axis' of argmax must be": lambda: ck.argmax(X, [0]),
    "names an axis twice": lambda: ck.sum(X, (1, -1)),
    "no argmax of no elements": lambda: ck.argmax(X[:0], 0),
    r"'out' has the shape \(2, 3\), but the result has \(2,\)": lambda: ck.sum(X, 1, out=X),
    "'out' has the type float64": lambda: ck.softmax(X, out=X.astype(float)),
    "read-only": lambda: ck.softmax(X, out=np.broadcast_to(X.copy(), (2, 3))),
    "several elements of 'out' share": lambda: ck.softmax(torch.ones(2, 3), out=torch.ones(3).expand(2, 3)),
    "'b' is a PyTorch array": lambda: ck.matmul(X, torch.ones(3)),
    "'b' has the type float64": lambda: ck.matmul(X, np.ones(3)),
    "a's rows have 3 elements, but b's columns 2": lambda: ck.matmul(X, X),
    "do not broadcast": lambda: ck.matmul(IMAGE[0], IMAGE[0, :3]),
    "must be a @cube.func": lambda: ck.matmul(X, X.T, epilogue=abs),
    r"'bias' has the shape \(2,\)": lambda: ck.layer_norm(X, X[0], X[:, 0]),
    "equally many features": lambda: ck.attention(X, X.T, X.T),
    "groups=3": lambda: ck.conv2d(IMAGE, IMAGE, groups=3),
    "larger than the padded image": lambda: ck.conv2d(IMAGE, IMAGE, dilation=2),
    "'stride' must be": lambda: ck.conv2d(IMAGE, IMAGE, stride=0),
    r"blocks of 2 need \(2, 2\)": lambda: ck.dequantize(X.astype(np.int8), X, 2),
    "'block' must be": lambda: ck.quantize(X, 0),
    "'seed' and 'stream'": lambda: ck.normal(3, seed=-1),
    "random numbers are float16": lambda: ck.uniform(3, seed=1, dtype=int),
    "'seed' and 'stream' must be integers": lambda: ck.normal(3, seed=None),
    "'dtype' must be int8": lambda: ck.quantize(X, dtype="nibble"),
    "'eps' must be a number": lambda: ck.layer_norm(X, eps=None),
    # Arrays as options: some have no hash, and others could change after their plan is made.
    "'axis' must be an integer, not array": lambda: ck.sum(X, np.array([0, 1])),
    "'shape' must be": lambda: ck.uniform(np.array([2, 3]), seed=1),
    "'keepdims' must be True or False": lambda: ck.sum(X, keepdims=torch.tensor(True)),
    "'descending' must be True or False": lambda: ck.sort(X, descending=torch.tensor(True)),
    "'causal' must be True or False": lambda: ck.attention(X, X, X, np.ones((2, 2), bool)),
    "'dilation' must be": lambda: ck.conv2d(IMAGE, IMAGE, dilation=torch.tensor(1)),
    "'padding' must be": lambda: ck.conv2d(IMAGE, IMAGE, padding=np.array([1, 1])),
    "'groups' must be": lambda: ck.conv2d(IMAGE, IMAGE, groups=1.0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSALS[message]()


def test_lists_as_options_and_a_dilation_that_nothing_uses():
    with cube.device("sim"):
        got = ck.conv2d(IMAGE, np.ones((9, 4, 1, 2), np.float32), stride=[1, 2], dilation=[2**40, 1])
    np.testing.assert_array_equal(got, np.full((1, 9, 5, 2), 8))
