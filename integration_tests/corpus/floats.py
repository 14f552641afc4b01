"""Float arithmetic, and the types that literals, integers and `float` take beside typed floats."""

import math
from functools import partial

import ml_dtypes
import numpy as np

import cube
from cube import Array, Tensor, f32, f64, i32

from .case import METAL, Near, blank, case, random
from .table import by_row, product, table


def edges(dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2.5, 3, 7.3, 1000, info.max, math.inf]
    return np.array([*map(float, sizes), *(-float(size) for size in sizes), math.nan]).astype(dtype)


def pairs(dtype):
    return product(edges(dtype), edges(dtype))


@cube.func
def arithmetic(a, b):
    return (
        a + b, a - b, a * b, a / b, -a, abs(a), min(a, b), max(a, b), (a + b) - a, a - a,
        a < b, a <= b, a == b, a != b, a > b, a >= b, not a < b, a == a, bool(a),
        cube.sqrt(a), cube.floor(a), cube.ceil(a), cube.trunc(a), cube.copysign(a, 1 - b), cube.isnan(a), cube.isinf(a),
        cube.minimum(a, b) + 0, cube.maximum(a, b) + 0, cube.fmin(a, b) + 0, cube.fmax(a, b) + 0,
    )  # fmt: skip


def arithmetic_in_numpy(a, b):
    zero, sign = type(a)(0), 1 - float(b)  # adding zero hides which of two zeros was chosen
    return (
        a + b, a - b, a * b, a / b, -a, abs(a), min(a, b), max(a, b), (a + b) - a, a - a,
        a < b, a <= b, a == b, a != b, a > b, a >= b, not a < b, a == a, bool(a),
        np.sqrt(a), np.floor(a), np.ceil(a), np.trunc(a), math.copysign(a, sign), np.isnan(a), np.isinf(a),
        np.minimum(a, b) + zero, np.maximum(a, b) + zero, np.fmin(a, b) + zero, np.fmax(a, b) + zero,
    )  # fmt: skip


for dtype in np.float16, ml_dtypes.bfloat16, np.float32, np.float64:
    name, wide = f"arithmetic_{dtype.__name__}", dtype is np.float64
    table(name, arithmetic, partial(pairs, dtype), by_row(arithmetic_in_numpy), wide=wide, folded=8)


@cube.func
def identities(a, b):
    """What an optimiser is tempted to simplify, and must not."""
    return (
        a + 0, a - 0, 0 - a, a * 0, a * 1, a * -1, a / 1, a / 2, a / 3, a / a, (a + 1e8) - 1e8, a * 3 * 5,
        a + 0.1 + 0.2, -(a - b), a // b, a % b, a // 2, a % 1, a % -3, a**2, a if a > b else b, b if a < b else a,
    )  # fmt: skip


@cube.func
def hidden_products(a, b):
    """As a product, each would fuse into its sum, and lose an overflow or a rounding among the subnormals."""
    return a / 0.25 - b, b - a / -0.5, a / 2 + b, (a + a) - b, (a / 8 if b > 0 else a) + b


@cube.func
def rounding(a, b):
    return round(a) + 0 * b, cube.fma(a, b, -(a * b)), cube.clamp(a, -1.5, 2), cube.select(a < 0, a, 0.1)


def rounding_in_python(a, b):
    (p, q), (r, s), (t, u) = (float(x).as_integer_ratio() for x in (a, b, a * b))
    return round(a) + 0 * b, (p * r * u - t * q * s) / (q * s * u), min(max(a, -1.5), 2), a if a < 0 else type(a)(0.1)


def rounding_columns(dtype):
    half, whole = dtype(0.5), 1 / np.finfo(dtype).eps
    values = [*np.arange(-4, 4.5, 0.5), np.nextafter(half, 0), np.nextafter(half, 1), whole - 0.5, whole + 1, 0.1, -7.3]
    return product(np.array(values, dtype), np.array([0.1, 1 / 3], dtype))


for dtype in np.float32, np.float64:
    name, wide = dtype.__name__, dtype is np.float64
    table(f"identities_{name}", identities, partial(pairs, dtype), by_row(identities), wide=wide, folded=8)
    table(
        f"hidden_products_{name}", hidden_products, partial(pairs, dtype), by_row(hidden_products), wide=wide, folded=1
    )
    table(f"rounding_{name}", rounding, partial(rounding_columns, dtype), by_row(rounding_in_python), wide=wide)


@cube.func
def mixtures(n, m, half, brain, single, double):
    return (
        single * 0.1, double * 0.1, n * 0.1, n / m, n / m * single, n / m * double, n * single, n + double,
        half * 0.1, half * n, half * (n / m), brain + 1, brain * 0.1, half * single, brain * double, single * double,
        float(single) * 0.1, float(n) / 3, single == 0.1, double < single, n < single, n**0.5 > 1, n // 2.5, 7 / m,
    )  # fmt: skip


def mixtures_in_numpy(n, m, half, brain, single, double):
    narrow, ratio = np.float32, int(n) / int(m)
    return (
        single * 0.1, double * 0.1, n * 0.1, ratio, ratio * single, ratio * double, narrow(n) * single, n + double,
        narrow(half) * 0.1, narrow(half) * narrow(n), narrow(half) * ratio, narrow(brain) + 1, narrow(brain) * 0.1,
        half * single, float(brain) * double, single * double,
        float(single) * 0.1, float(n) / 3, single == 0.1, double < single, narrow(n) < single, n > 1, n // 2.5, 7 / m,
    )  # fmt: skip


def mixture_columns():
    generator = random()
    whole = generator.choice(np.int32([1, 3, -7, 2**24 + 1, 2**31 - 1]), (2, 100))
    real = generator.choice([0.1, 1 / 3, -2.7, 2049, 2**24], (4, 100))
    halves = np.minimum(real[0], 60000).astype(np.float16)
    return *whole, halves, real[1].astype(ml_dtypes.bfloat16), real[2].astype(np.float32), real[3]


table("mixed_floats", mixtures, mixture_columns, by_row(mixtures_in_numpy), wide=True)


@cube.kernel
def python_floats(scale: float, typed: f64, x: Array[f32], out: Tensor[f64, 2]):
    u = cube.UNIT_POS
    out[0, u], out[1, u], out[2, u], out[3, u] = scale * u, scale * x[u], typed * x[u], scale * scale * x[u]


@case(python_floats, 1, 5, refused_by=METAL)
def a_float_argument_is_wide_until_it_meets_a_typed_float():
    x = np.float32([0.3, 1.7, -9.1, 1e20, 7])
    yield {"scale": 0.1, "typed": 0.1, "x": x, "out": blank((4, 5), np.float64)}
    yield {"out": [0.1 * np.arange(5), 0.1 * x, np.float64(0.1) * x, 0.1 * 0.1 * x]}


@cube.kernel(default_float=f32)
def narrow_default(scale: float, n: Array[i32], out: Tensor[f32, 2]):
    u = cube.UNIT_POS
    total = 0.1
    for _ in range(u):
        total += 0.7
    out[0, u], out[1, u], out[2, u], out[3, u] = n[u] / 1 - 2**24, n[u] * scale, total, float(n[u]) - 2**24


@case(narrow_default, 1, 8)
def default_float_makes_float_32_bit():
    n = np.arange(2**24, 2**24 + 8, dtype=np.int32)
    yield {"scale": 0.1, "n": n, "out": blank((4, 8), np.float32)}
    rounded = n.astype(np.float32)
    yield {"out": [rounded - 2**24, rounded * 0.1, np.float32([0.1] + [0.7] * 7).cumsum(), rounded - 2**24]}


@cube.kernel(fast_math=True)
def relaxed(x: Array[f32], out: Tensor[f32, 2]):
    u = cube.UNIT_POS
    v = x[u]
    out[0, u], out[1, u] = cube.isnan(v), cube.isinf(v)
    if not (cube.isnan(v) or cube.isinf(v)):
        out[2, u] = cube.exp(v) / 3 + v * v * 0.5 - cube.sqrt(abs(v))


@case(relaxed, 1, 7)
def fast_math_still_sees_nan_and_infinity():
    x = np.float32([0.5, np.nan, -2, np.inf, 3, -np.inf, 0])
    yield {"x": x, "out": blank((3, 7), np.float32)}
    values = np.where(np.isfinite(x), np.exp(x) / 3 + x * x * 0.5 - np.sqrt(abs(x)), 77)
    yield {"out": Near([np.isnan(x), np.isinf(x), values], absolute=1e-4)}
