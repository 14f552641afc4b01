"""A plan is a library function with its checks and choices made, for arguments of one description.

On small arrays those take longer than the kernel does, so each function keeps its plans, and has this form:

    def softmax(x, axis=-1, *, out=None):
        return _plan(describe(x), axis)(out, x)
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from cube_kernels.arrays import Description, describe
from cube_kernels.copying import copier
from cube_kernels.operands import Operand, operand, viewing

Plan = Callable[..., Any]  # takes `out` or None, and then the inputs
Step = Callable[..., None]  # a launch such as `kernel[cubes, units]`, or a function that makes several

_cached = lru_cache(1024, typed=True)


def kept(make: Callable[..., Plan]) -> Callable[..., Plan]:
    """Keeps the plans that `make` gives. Lists among its arguments become tuples."""
    cached = _cached(make)

    def look_up(*arguments: Any) -> Plan:
        try:
            return cached(*arguments)
        except TypeError:  # an argument has no hash, or `make` refuses one
            pass
        if any(isinstance(each, list) for each in arguments):
            return look_up(*(tuple(each) if isinstance(each, list) else each for each in arguments))
        return make(*arguments)  # whose checks name the argument

    look_up.cache_clear = cached.cache_clear  # type: ignore[attr-defined]
    return look_up


def plan(
    step: Step, inputs: Sequence[Operand | None], result: Operand, *constants: Any, in_place: bool = False
) -> Plan:
    """Makes a row-major result, and calls `step(*inputs, result, *constants)` with each array in its view.

    An input whose operand is None is passed on as it is. With `in_place`, the result may be the first input itself.
    """
    allocate, step = result.allocator(), viewing(step, *inputs, result)
    places = [at for at, each in enumerate(inputs) if each]

    def run(out: Any, *given: Any) -> Any:
        if out is None:
            step(*given, made := allocate(), *constants)
            return made
        others = [given[at] for at in places[in_place and given[0] is out :]]
        step(*given, made := out if takes_result(out, result, others) else allocate(), *constants)
        return deliver(made, out)

    return run


def takes_result(out: Any, result: Operand, inputs: Sequence[Any]) -> bool:
    """Checks `out`, and says whether a kernel can compute straight into it: it is dense, and apart from the inputs."""
    library, is_dense = result.library, _check_out(describe(out, "out"), result[:3])
    if not library.is_writable(out):
        raise ValueError("'out' is read-only")
    for each in inputs:
        if library.may_overlap(out, each):
            return False
    return is_dense


@_cached
def _check_out(described: Description, wanted: tuple[Any, ...]) -> bool:
    out, (library, dtype, shape) = operand(described, "out"), wanted
    if out.library is not library:
        raise TypeError(f"'out' is a {out.library.name} array, but the result is a {library.name} array")
    if out.shape != shape:
        raise ValueError(f"'out' has the shape {out.shape}, but the result has {shape}")
    if out.dtype != dtype:
        raise TypeError(f"'out' has the type {out.dtype}, but the result has {dtype}")
    if 0 not in shape and any(out.strides[axis] == 0 for axis in out.long_axes()):
        raise ValueError("several elements of 'out' share their memory")
    return out.is_dense


def deliver(made: Any, out: Any) -> Any:
    """`out`, with the contents of the result."""
    if made is not out:
        _delivery(describe(made), describe(out, "out"))(made, out)
    return out


@_cached
def _delivery(made: Description, out: Description) -> Step:
    return copier(operand(made, "out"), operand(out, "out"))
