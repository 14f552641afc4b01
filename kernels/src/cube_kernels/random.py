"""Random numbers from Philox 4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011).

A value depends only on the seed and its place in the stream, so every device and every launch shape draws the same.
"""

import math
import operator
from typing import Any

import numpy

import cube
from cube import Const, Tensor, bf16, f16, f32, f64, u32, u64
from cube_kernels.elements import FLOATS, element_of, wide
from cube_kernels.operands import operand
from cube_kernels.options import is_integer
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import ceil_div

_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_PRECISION = {f16: 11, bf16: 8, f32: 24, f64: 53}
_UNITS = 256
_DEFAULT_MODEL = numpy.empty((), numpy.float32)


@cube.func
def philox(counter: Any, key: Any) -> Any:
    """Four random u32, from a counter of four u32 and a key of two."""
    a, b, c, d = [u32(word) for word in counter]
    first, second = [u32(word) for word in key]
    for _ in cube.unroll(range(10)):
        left, right = u32(_MULTIPLIERS[0]), u32(_MULTIPLIERS[1])
        a, b, c, d = cube.mul_hi(right, c) ^ b ^ first, right * c, cube.mul_hi(left, a) ^ d ^ second, left * a
        first, second = first + u32(_KEY_STEPS[0]), second + u32(_KEY_STEPS[1])
    return a, b, c, d


@cube.func
def random_bits(seed: Any, index: Any, stream: Any = 0) -> Any:
    """The four u32 at a place in one of a seed's streams. Each argument has up to 64 bits."""
    seed, index, stream = u64(seed), u64(index), u64(stream)
    return philox((index, index >> 32, stream, stream >> 32), (seed, seed >> 32))


@cube.func
def to_uniform(bits: Any, dtype: Any = f32) -> Any:
    """In [0, 1), from the top bits of a u32, or for f64 of a u64. It is exact in `dtype`, so it never rounds to 1."""
    precision = cube.comptime(_PRECISION[dtype])
    top = bits >> (64 if dtype is f64 else 32) - precision
    return dtype((f64(top) if dtype is f64 else f32(cube.i32(top))) * 2.0**-precision)


@cube.func
def to_normals(first: Any, second: Any, dtype: Any = f32) -> Any:
    """Two independent standard normal values in f32 or f64, by Box and Muller, from bits as for `to_uniform`."""
    radius = cube.sqrt(-2 * cube.log(1 - to_uniform(first, dtype)))
    angle = 2 * math.pi * to_uniform(second, dtype)
    return radius * cube.cos(angle), radius * cube.sin(angle)


@cube.kernel(default_float=f32, bounds="unchecked")
def fill(seed: u64, stream: u64, out: Tensor, bell: Const[bool]) -> None:
    """Each unit makes four elements, or two of f64."""
    words = random_bits(seed, cube.ABSOLUTE_POS, stream)
    if out.dtype is f64:
        words = u64(words[0]) << 32 | u64(words[1]), u64(words[2]) << 32 | u64(words[3])
    if bell:
        real = cube.comptime(wide(out.dtype))
        values = [value for i in range(0, len(words), 2) for value in to_normals(words[i], words[i + 1], real)]
    else:
        values = [to_uniform(word, out.dtype) for word in words]
    for j in cube.unroll(range(len(values))):
        if (at := cube.ABSOLUTE_POS * len(values) + j) < len(out):
            out[at] = values[j]


def uniform(shape: Any = None, *, seed: int, stream: int = 0, dtype: Any = None, like: Any = None,
            out: Any = None) -> Any:  # fmt: skip
    """Values in [0, 1). The library, the device and the defaults come from `out` or `like`, or else are NumPy's f32."""
    return _draw(shape, seed, stream, dtype, like, out, False)


def normal(shape: Any = None, *, seed: int, stream: int = 0, dtype: Any = None, like: Any = None,
           out: Any = None) -> Any:  # fmt: skip
    """Standard normal values. The arguments are those of `uniform`."""
    return _draw(shape, seed, stream, dtype, like, out, True)


def _draw(shape: Any, seed: int, stream: int, dtype: Any, like: Any, out: Any, bell: bool) -> Any:
    if (model := like if out is None else out) is None:
        if shape is None:
            raise TypeError("give a shape, or `like` or `out` to take it from")
        model = _DEFAULT_MODEL
    try:
        seed, stream = operator.index(seed), operator.index(stream)
    except TypeError:
        raise TypeError(f"'seed' and 'stream' must be integers, not {seed!r} and {stream!r}") from None
    if not (0 <= seed < 1 << 64 and 0 <= stream < 1 << 64):
        raise ValueError(f"'seed' and 'stream' must be from 0 to 2**64 - 1, not {seed} and {stream}")
    return _plan(model, out is None, shape, dtype, bell)(out, seed, stream)


@cube.cache_by_layout
def _plan(array: Any, only_like: bool, shape: Any, dtype: Any, bell: bool) -> Plan:
    if only_like and getattr(array, "requires_grad", False):
        array = array.detach()
    model = operand(array, "like" if only_like else "out")
    element = model.element if dtype is None else element_of(dtype)
    if element not in FLOATS:
        raise TypeError(f"random numbers are float16, bfloat16, float32 or float64, not {dtype or model.dtype}")
    sizes = model.shape if shape is None else shape if isinstance(shape, tuple | list) else (shape,)
    if not all(is_integer(size) and size >= 0 for size in sizes):
        raise ValueError(f"'shape' must be made of integers from 0 up, not {shape!r}")
    result = model.like(tuple(map(int, sizes)), element)
    count = math.prod(result.shape)
    cubes = ceil_div(count, _UNITS * (2 if element is f64 else 4))
    return plan(fill[cubes, _UNITS], [None, None], result.viewed((count,)), bell)
