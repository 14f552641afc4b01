"""contiguous."""

from typing import Any

from cube_kernels.arrays import Description, describe, library_of
from cube_kernels.copying import copier
from cube_kernels.operands import operand
from cube_kernels.plans import Plan, kept, plan


@kept
def _plan(described: Description) -> Plan:
    x = operand(described, "x")
    result = x.like(x.shape)
    return plan(copier(x, result), [x], result)


def contiguous(x: Any, *, out: Any = None) -> Any:
    """The same elements in row-major order, without gaps. Without `out`, an array that is so already is returned."""
    if out is None and library_of(x).is_dense(x):
        return x
    return _plan(describe(x))(out, x)
