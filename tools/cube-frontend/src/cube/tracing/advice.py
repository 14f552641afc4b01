"""What to write instead, for the mistakes that people bring from Python, NumPy, CUDA, Numba and Triton."""

import builtins
from collections.abc import Iterable
from typing import Any

import cube
from cube.tracing.values import TYPED, Lanes, Record, Staged, View

ONE_ELEMENT = "a kernel works on one element at a time: index the array"

#: What others call them. The nearest spelling would often be the wrong advice.
_ELSEWHERE = {
    "syncthreads": "sync_cube()", "syncwarp": "sync_plane()", "threadfence": "fence()", "threadIdx": "UNIT_POS_X",
    "blockIdx": "CUBE_POS_X", "blockDim": "CUBE_DIM_X", "gridDim": "CUBE_COUNT_X", "grid": "ABSOLUTE_POS_X",
    "gridsize": "CUBE_COUNT_X * cube.CUBE_DIM_X", "laneid": "UNIT_POS_PLANE", "warpsize": "PLANE_DIM",
    "program_id": "CUBE_POS_X", "num_programs": "CUBE_COUNT_X", "static_range": "unroll(range(...))",
    "where": "select(...)", "atomic": "atomic_add(array, index, value) or the like",
}  # fmt: skip
_ALLOCATORS = "zeros ones empty full array zeros_like ones_like empty_like Array Tensor".split()
_WHOLE_ARRAY_METHODS = "sum prod mean min max argmin argmax any all fill copy astype".split()


def _nearest(name: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f"did you mean '{close}'?" for close in difflib.get_close_matches(name, [*known], 1))


def for_name(name: str, known: Iterable[str]) -> str:
    """For a name that is not defined."""
    if name in cube.__all__ or name in _ELSEWHERE:
        return f"write cube.{_ELSEWHERE.get(name, name)}"
    return _nearest(name, known)


def for_attribute(value: Any, name: str) -> str:
    """For an attribute that the value lacks."""
    if value is cube:
        if name == "cast":
            return "call the type, as in f32(value)"
        known = [*cube.__all__, "matrix", "barrier", "tma"]
        return f"write Python's own {name}(...)" if hasattr(builtins, name) else for_name(name, known)
    if value is cube.shared or value is cube.local:
        return f"write {value!r}(f32, shape)"
    if isinstance(value, View):
        if name in _WHOLE_ARRAY_METHODS:
            return "a kernel works on one element at a time: loop over the array"
        return "an array has shape, strides, ndim, size, dtype, T, reshape and view"
    if isinstance(value, TYPED) and name == "view":
        return "write cube.bitcast(value, type)"
    if isinstance(value, (int, *TYPED)) and name in ("x", "y", "z"):
        return "index it, as in v[0]" if isinstance(value, Lanes) else f"write cube.UNIT_POS_{name.upper()} or the like"
    if isinstance(value, Staged):
        return _nearest(name, value.fields) if isinstance(value, Record) else ""
    return _nearest(name, dir(value))


def for_call(callee: Any) -> str:
    """For a function that a kernel cannot call; empty if nothing in particular is known."""
    callee = getattr(callee, "origin", callee)
    name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
    module = getattr(callee, "__module__", None) or type(owner).__module__
    if module.startswith(("random", "numpy.random")):
        return "pass random numbers in an array, or draw them with cube_kernels.philox(...)"
    if module.partition(".")[0] not in ("cube", "numpy", "torch"):
        return ""
    if callee is cube.Vector:
        return "give its type and lanes, as in Vector[f32, 3](x, y, z)"
    if name in _ALLOCATORS:
        return "make an array with cube.local(f32, shape) or cube.shared(f32, shape), or pass one as an argument"
    return f"write cube.{name}(...)" if name in cube.__all__ else ""


def for_operand(*values: Any) -> str:
    """For values of which some are not the numbers that they should be."""
    for value in values:
        if isinstance(value, View):
            return ONE_ELEMENT
        if isinstance(value, str):
            return "strings exist only at compile time; `print` takes an f-string"
        if value is None:
            return "None comes from an absent argument, or from a helper that reaches no `return`"
    return ""
