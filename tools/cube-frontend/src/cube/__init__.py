"""Cube: write a GPU-style kernel once in Python, and run it on the CPU or a GPU. See docs/language.md."""

from importlib import import_module as _import_module
from typing import Any as _Any

from cube import fast
from cube import intrinsics as _declare
from cube.intrinsics import atomic_cas, atomic_load, bitcast, clamp, comptime, local, select, shared, unroll
from cube.kernels import Func, Kernel, cache_by_layout, device, func, kernel, synchronize, target_of
from cube.sealing import seal
from cube.tuning import autotune
from cube.types import (
    Array,
    Const,
    Tensor,
    Vector,
    bf16,
    c64,
    c128,
    e2m1,
    e2m1x2,
    e2m3,
    e3m2,
    e4m3,
    e5m2,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    tf32,
    u8,
    u16,
    u32,
    u64,
    ue8m0,
)
from cube_ir.diagnostics import CompileError, CubeError, KernelError
from cube_ir.signature import current_device

__version__ = "0.1.0"

UNIT_POS, UNIT_POS_X, UNIT_POS_Y, UNIT_POS_Z = _declare.positions("UNIT_POS")
CUBE_POS, CUBE_POS_X, CUBE_POS_Y, CUBE_POS_Z = _declare.positions("CUBE_POS")
CUBE_DIM, CUBE_DIM_X, CUBE_DIM_Y, CUBE_DIM_Z = _declare.positions("CUBE_DIM")
CUBE_COUNT, CUBE_COUNT_X, CUBE_COUNT_Y, CUBE_COUNT_Z = _declare.positions("CUBE_COUNT")
ABSOLUTE_POS, ABSOLUTE_POS_X, ABSOLUTE_POS_Y, ABSOLUTE_POS_Z = _declare.positions("ABSOLUTE_POS")
CUBE_POS_CLUSTER, CUBE_POS_CLUSTER_X, CUBE_POS_CLUSTER_Y, CUBE_POS_CLUSTER_Z = _declare.positions("CUBE_POS_CLUSTER")
CUBE_CLUSTER_DIM, CUBE_CLUSTER_DIM_X, CUBE_CLUSTER_DIM_Y, CUBE_CLUSTER_DIM_Z = _declare.positions("CUBE_CLUSTER_DIM")
PLANE_DIM = _declare.position("PLANE_DIM")
PLANE_POS = _declare.position("PLANE_POS")
UNIT_POS_PLANE = _declare.position("UNIT_POS_PLANE")

sqrt = _declare.like(_declare.unary, "sqrt", "The square root.")
rsqrt = _declare.like(_declare.unary, "rsqrt", "1 / sqrt(x).")
exp = _declare.like(_declare.unary, "exp", "e ** x.")
exp2 = _declare.like(_declare.unary, "exp2", "2 ** x.")
expm1 = _declare.like(_declare.unary, "expm1", "exp(x) - 1, accurate near 0.")
log = _declare.like(_declare.unary, "log", "The natural logarithm.")
log2 = _declare.like(_declare.unary, "log2", "The logarithm to base 2.")
log10 = _declare.like(_declare.unary, "log10", "The logarithm to base 10.")
log1p = _declare.like(_declare.unary, "log1p", "log(1 + x), accurate near 0.")
sin = _declare.like(_declare.unary, "sin", "The sine.")
cos = _declare.like(_declare.unary, "cos", "The cosine.")
tan = _declare.like(_declare.unary, "tan", "The tangent.")
asin = _declare.like(_declare.unary, "asin", "The inverse sine.")
acos = _declare.like(_declare.unary, "acos", "The inverse cosine.")
atan = _declare.like(_declare.unary, "atan", "The inverse tangent.")
sinh = _declare.like(_declare.unary, "sinh", "The hyperbolic sine.")
cosh = _declare.like(_declare.unary, "cosh", "The hyperbolic cosine.")
tanh = _declare.like(_declare.unary, "tanh", "The hyperbolic tangent.")
asinh = _declare.like(_declare.unary, "asinh", "The inverse hyperbolic sine.")
acosh = _declare.like(_declare.unary, "acosh", "The inverse hyperbolic cosine.")
atanh = _declare.like(_declare.unary, "atanh", "The inverse hyperbolic tangent.")
erf = _declare.like(_declare.unary, "erf", "The error function.")

pow = _declare.like(_declare.binary, "pow", "x ** y.")
atan2 = _declare.like(_declare.binary, "atan2", "The angle of a point, given its height first.")
hypot = _declare.like(_declare.binary, "hypot", "sqrt(x * x + y * y), without overflow.")
rhypot = _declare.like(_declare.binary, "rhypot", "1 / hypot(x, y).")

floor = _declare.like(_declare.unary, "floor", "Rounded down, as a float.")
ceil = _declare.like(_declare.unary, "ceil", "Rounded up, as a float.")
trunc = _declare.like(_declare.unary, "trunc", "Rounded towards zero, as a float.")
round = _declare.like(_declare.unary, "round", "Rounded to nearest, ties to even, as a float.")
abs = _declare.like(_declare.unary, "abs", "The magnitude.")
degrees = _declare.like(_declare.unary, "degrees", "Radians as degrees.")
radians = _declare.like(_declare.unary, "radians", "Degrees as radians.")
isnan = _declare.like(_declare.unary, "isnan", "Whether it is NaN, under fast maths too.")
isinf = _declare.like(_declare.unary, "isinf", "Whether it is infinite, under fast maths too.")
isfinite = _declare.like(_declare.unary, "isfinite", "Whether it is neither NaN nor infinite.")
count_ones = _declare.like(_declare.unary, "count_ones", "The number of set bits.")
reverse_bits = _declare.like(_declare.unary, "reverse_bits", "The bits in reverse order.")
leading_zeros = _declare.like(_declare.unary, "leading_zeros", "The clear bits above the highest set bit.")
trailing_zeros = _declare.like(_declare.unary, "trailing_zeros", "The clear bits below the lowest set bit.")
find_first_set = _declare.like(_declare.unary, "find_first_set", "The lowest set bit's place, from 1; else 0.")
sum = _declare.like(_declare.unary, "sum", "The sum of a vector's lanes.")
magnitude = _declare.like(_declare.unary, "magnitude", "A vector's length.")
normalize = _declare.like(_declare.unary, "normalize", "A vector divided by its length.")

dot = _declare.like(_declare.binary, "dot", "The dot product of two vectors.")
copysign = _declare.like(_declare.binary, "copysign", "x with the sign of y.")
minimum = _declare.like(_declare.binary, "minimum", "The smaller; NaN if either is.")
maximum = _declare.like(_declare.binary, "maximum", "The larger; NaN if either is.")
fmin = _declare.like(_declare.binary, "fmin", "The smaller, skipping a NaN.")
fmax = _declare.like(_declare.binary, "fmax", "The larger, skipping a NaN.")
mul_hi = _declare.like(_declare.binary, "mul_hi", "The upper half of the double-width product.")
saturating_add = _declare.like(_declare.binary, "saturating_add", "The sum, clamped to the type.")
saturating_sub = _declare.like(_declare.binary, "saturating_sub", "The difference, clamped to the type.")

fma = _declare.like(_declare.ternary, "fma", "x * y + z, rounded once.")
dp4a = _declare.like(_declare.ternary, "dp4a", "z plus the dot product of the bytes of x and y.")

sync_cube = _declare.like(_declare.nullary, "sync_cube", "Waits for the cube's units, and orders their memory.")
sync_storage = _declare.like(_declare.nullary, "sync_storage", "The same barrier as `sync_cube`.")
sync_plane = _declare.like(_declare.nullary, "sync_plane", "Orders memory among the plane's active units.")
fence = _declare.like(_declare.nullary, "fence", "An acquire-release fence over all memory, device-wide.")
plane_elect = _declare.like(_declare.nullary, "plane_elect", "True in the plane's first active unit only.")

plane_sum = _declare.like(_declare.unary, "plane_sum", "The sum over the plane's active units.")
plane_prod = _declare.like(_declare.unary, "plane_prod", "The product over the plane's active units.")
plane_min = _declare.like(_declare.unary, "plane_min", "The least among the plane's active units.")
plane_max = _declare.like(_declare.unary, "plane_max", "The greatest among the plane's active units.")
plane_inclusive_sum = _declare.like(_declare.unary, "plane_inclusive_sum", "The sum up to and with this lane.")
plane_inclusive_prod = _declare.like(_declare.unary, "plane_inclusive_prod", "The product up to and with this lane.")
plane_exclusive_sum = _declare.like(_declare.unary, "plane_exclusive_sum", "The sum of the lanes below.")
plane_exclusive_prod = _declare.like(_declare.unary, "plane_exclusive_prod", "The product of the lanes below.")
plane_all = _declare.like(_declare.unary, "plane_all", "Whether it is true in every active unit of the plane.")
plane_any = _declare.like(_declare.unary, "plane_any", "Whether it is true in some active unit of the plane.")
plane_ballot = _declare.like(_declare.unary, "plane_ballot", "A u64 with a bit for each lane where it is true.")

plane_broadcast = _declare.like(_declare.shuffle, "plane_broadcast", "The value in one lane.")
plane_shuffle = _declare.like(_declare.shuffle, "plane_shuffle", "The value in the lane that each unit names.")
plane_shuffle_xor = _declare.like(_declare.shuffle, "plane_shuffle_xor", "The value in this lane ^ `lane`.")
plane_shuffle_up = _declare.like(_declare.shuffle, "plane_shuffle_up", "The value `lane` lanes below.")
plane_shuffle_down = _declare.like(_declare.shuffle, "plane_shuffle_down", "The value `lane` lanes above.")

atomic_add = _declare.like(_declare.update, "atomic_add", "Adds to an element; gives the old value.")
atomic_sub = _declare.like(_declare.update, "atomic_sub", "Subtracts from an element; gives the old value.")
atomic_min = _declare.like(_declare.update, "atomic_min", "Keeps the smaller; gives the old value.")
atomic_max = _declare.like(_declare.update, "atomic_max", "Keeps the larger; gives the old value.")
atomic_and = _declare.like(_declare.update, "atomic_and", "Bitwise and; gives the old value.")
atomic_or = _declare.like(_declare.update, "atomic_or", "Bitwise or; gives the old value.")
atomic_xor = _declare.like(_declare.update, "atomic_xor", "Bitwise exclusive or; gives the old value.")
atomic_exchange = _declare.like(_declare.update, "atomic_exchange", "Replaces an element; gives the old value.")
atomic_store = _declare.like(_declare.update, "atomic_store", "Writes an element that other units may be reading.")

_CONTROLS = ("asm", "claim_registers", "hinted_load", "hinted_store", "occupancy", "release_registers", "target_has")


def __getattr__(name: str) -> _Any:
    """The matrix packages are imported only by the programs that use them."""
    if name in _CONTROLS or name == "TensorMap":
        return getattr(_import_module("cube.controls" if name in _CONTROLS else "cube.tma"), name)
    if name not in ("matrix", "barrier", "tma"):
        raise AttributeError(f"module 'cube' has no attribute {name!r}")
    return _import_module(f"cube.{name}")


# `abs`, `pow`, `round` and `sum` are left out, so that `from cube import *` keeps Python's own.
__all__ = [
    "fast", "atomic_cas", "atomic_load", "bitcast", "clamp", "comptime", "local", "select", "shared", "unroll", "Func",
    "Kernel", "device", "func", "kernel", "synchronize", "Array", "Const", "Tensor", "Vector", "bf16", "c64", "c128",
    "e2m1", "e2m1x2", "e2m3", "e3m2", "e4m3", "e5m2", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "tf32", "u8",
    "u16", "u32", "u64", "ue8m0", "CompileError", "CubeError", "KernelError", "UNIT_POS", "UNIT_POS_X", "UNIT_POS_Y",
    "UNIT_POS_Z", "CUBE_POS", "CUBE_POS_X", "CUBE_POS_Y", "CUBE_POS_Z", "CUBE_DIM", "CUBE_DIM_X", "CUBE_DIM_Y",
    "CUBE_DIM_Z", "CUBE_COUNT", "CUBE_COUNT_X", "CUBE_COUNT_Y", "CUBE_COUNT_Z", "ABSOLUTE_POS", "ABSOLUTE_POS_X",
    "ABSOLUTE_POS_Y", "ABSOLUTE_POS_Z", "CUBE_POS_CLUSTER", "CUBE_POS_CLUSTER_X", "CUBE_POS_CLUSTER_Y",
    "CUBE_POS_CLUSTER_Z", "CUBE_CLUSTER_DIM", "CUBE_CLUSTER_DIM_X", "CUBE_CLUSTER_DIM_Y", "CUBE_CLUSTER_DIM_Z",
    "PLANE_DIM", "PLANE_POS", "UNIT_POS_PLANE", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10",
    "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf",
    "atan2", "hypot", "rhypot", "floor", "ceil", "trunc", "degrees", "radians", "isnan", "isinf", "isfinite",
    "count_ones", "reverse_bits", "leading_zeros", "trailing_zeros", "find_first_set", "magnitude", "normalize", "dot",
    "copysign", "minimum", "maximum", "fmin", "fmax", "mul_hi", "saturating_add", "saturating_sub", "fma", "dp4a",
    "sync_cube", "sync_storage", "sync_plane", "fence", "plane_elect", "plane_sum", "plane_prod", "plane_min",
    "plane_max", "plane_inclusive_sum", "plane_inclusive_prod", "plane_exclusive_sum", "plane_exclusive_prod",
    "plane_all", "plane_any", "plane_ballot", "plane_broadcast", "plane_shuffle", "plane_shuffle_xor",
    "plane_shuffle_up", "plane_shuffle_down", "atomic_add", "atomic_sub", "atomic_min", "atomic_max", "atomic_and",
    "atomic_or", "atomic_xor", "atomic_exchange", "atomic_store", "target_of", "autotune", "seal", "current_device",
    "cache_by_layout",
]  # fmt: skip
