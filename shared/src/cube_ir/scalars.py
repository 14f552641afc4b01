"""Python's numbers as the arguments of scalar parameters: in a launch, and as the defaults that a module keeps."""

import math
import sys

from cube_ir.ir import Constant, constant
from cube_ir.types import F32, F64, Scalar


def as_argument(name: str, wanted: Scalar, number: object, given: type) -> Constant:
    """Raises `TypeError` or `ValueError` unless the number suits. `given` is the class that the user wrote it in."""
    if not isinstance(number, int | float) or (isinstance(number, float) and not wanted.is_float):
        kind = "a number" if wanted.is_float else "an integer" if wanted.is_integer else "a bool"
        raise TypeError(f"argument '{name}' must be {kind} ({wanted}), not {given.__name__}")
    if wanted.is_float:
        return _float(name, wanted, number)
    if not wanted.lowest <= number <= wanted.highest:
        shown = number if number.bit_length() < 200 else "huge"  # type: ignore[union-attr]
        raise ValueError(f"argument '{name}' is {shown}, but {wanted} holds {wanted.lowest} to {wanted.highest}")
    return constant(wanted, number)


def _float(name: str, wanted: Scalar, number: float) -> Constant:
    if isinstance(number, int) and abs(number) > sys.float_info.max:
        raise ValueError(f"argument '{name}' is too large for {wanted}")
    if wanted in (F32, F64):
        rounded = wide = constant(wanted, float(number))
    else:
        rounded = convert(constant(F64, float(number)), wanted)
        wide = convert(rounded, F64)
    if math.isinf(wide.value) and math.isfinite(number):
        raise ValueError(f"argument '{name}' is {number:g}, which is too large for {wanted}")
    return rounded


def convert(value: Constant, type: Scalar) -> Constant:
    """What a `cast` in a kernel would make of `value`."""
    from cube_ir.evaluate import fold

    result = fold("cast", [value], type)
    assert result is not None
    return result
