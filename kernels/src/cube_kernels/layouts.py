"""contiguous."""

from typing import Any

import cube
from cube_kernels.arrays import library_of
from cube_kernels.copying import copier
from cube_kernels.operands import operand
from cube_kernels.plans import Plan, plan


@cube.cache_by_layout
def _plan(array: Any, allocates: bool) -> Plan:
    if allocates and library_of(array).is_dense(array):
        return lambda out, x: x
    x = operand(array, "x")
    result = x.like(x.shape)
    return plan(copier(x, result), [x], result)


def contiguous(x: Any, *, out: Any = None) -> Any:
    """The same elements in row-major order, without gaps. Without `out`, an array that is so already is returned."""
    return _plan(x, out is None)(out, x)
