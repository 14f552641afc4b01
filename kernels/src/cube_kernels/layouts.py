"""contiguous."""

from typing import Any

from cube_kernels.arrays import Description, Shape, describe, library_of
from cube_kernels.copying import copier
from cube_kernels.operands import operand
from cube_kernels.plans import Plan, kept, plan


@kept
def _plan(described: Description, strides: Shape) -> Plan:
    x = operand(described, "x")
    return plan(copier(x.library, x.shape, strides, None, x.dtype.itemsize), [x], x)


def contiguous(x: Any, *, out: Any = None) -> Any:
    """The same elements in row-major order, without gaps. Without `out`, an array that is so already is returned."""
    library = library_of(x)
    if out is None and library.is_dense(x):
        return x
    return _plan(describe(x), library.strides(x))(out, x)
