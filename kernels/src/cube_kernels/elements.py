"""The element types that the functions take."""

from typing import Any

import numpy

from cube import bf16, e4m3, e5m2, f16, f32, f64, i8, i16, i32, i64

FLOATS = (f16, bf16, f32, f64)
NUMBERS = (*FLOATS, i8, i16, i32, i64)
_BY_NAME = {each.dtype_name: each for each in (*NUMBERS, e4m3, e5m2)}


def element_of(dtype: Any) -> Any:
    """Cube's type for any library's, or None."""
    if type(dtype).__module__ == "torch":
        return _BY_NAME.get(str(dtype).removeprefix("torch."))
    try:
        return _BY_NAME.get(str(numpy.dtype(dtype)))
    except TypeError:
        return None


def wide(element: Any) -> Any:
    """The type in which to compute with these elements."""
    return f64 if element is f64 else f32 if element in FLOATS else i64


def greatest(integer: Any) -> int:
    """Of a signed type."""
    return int(2 ** (8 * integer.itemsize - 1) - 1)
