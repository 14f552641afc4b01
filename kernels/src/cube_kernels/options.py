"""Checks on the arguments that are not arrays."""

from typing import Any

import numpy

from cube_kernels.arrays import library_of


def is_integer(value: Any) -> bool:
    """Not an array of one element, which could change after a plan was made for it."""
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool)


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | numpy.integer | numpy.bool_):
        raise TypeError(f"'{name}' must be True or False, not a {type(value).__name__}")
    return bool(value)


def as_float(value: Any, name: str) -> float:
    """What a number, or an array of one, holds now."""
    if getattr(value, "requires_grad", False):
        library_of(value, name).layout(value, name)  # which refuses it, unless gradients are off
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"'{name}' must be a number, not {value!r}") from None


def checked_axis(axis: Any, rank: int) -> int:
    if not is_integer(axis):
        raise TypeError(f"'axis' must be an integer, not {axis!r}")
    if not -rank <= axis < rank:
        raise numpy.exceptions.AxisError(axis, rank)
    return int(axis) % rank
