"""A plan is a library function with its checks and choices made, for arguments of one layout.

On small arrays those take longer than the kernel does, so each function keeps its plans, and has this form:

    @cube.cache_by_layout
    def _plan(x, axis): ...

    def softmax(x, axis=-1, *, out=None):
        return _plan(x, axis)(out, x)
"""

from collections.abc import Callable, Sequence
from typing import Any

import cube
from cube_kernels.arrays import Library
from cube_kernels.copying import copier
from cube_kernels.operands import Operand, operand, viewing
from cube_kernels.sizes import Shape

Plan = Callable[..., Any]  # takes `out` or None, and then the inputs
Step = Callable[..., None]  # a launch such as `kernel[cubes, units]`, or a function that makes several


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
            step(*given + (made := allocate(),) + constants)  # noqa: RUF005  (a tenth quicker on small arrays)
            return made
        others = [given[at] for at in (places[1:] if in_place and given[0] is out else places)]
        step(*given, made := out if takes_result(out, result, others) else allocate(), *constants)
        return deliver(made, out)

    return run


def takes_result(out: Any, result: Operand, inputs: Sequence[Any]) -> bool:
    """Checks `out`, and says whether a kernel can compute straight into it: it is dense, and apart from the inputs."""
    library = result.library
    is_dense = _check_out(out, library, result.dtype, result.shape)
    if not library.is_writable(out):
        raise ValueError("'out' is read-only")
    for each in inputs:
        if library.may_overlap(out, each):
            return False
    return is_dense


@cube.cache_by_layout
def _check_out(array: Any, library: Library, dtype: Any, shape: Shape) -> bool:
    """Gives whether it is dense."""
    out = operand(array, "out")
    if out.library is not library:
        raise TypeError(f"'out' is a {out.library.name} array, but the result is a {library.name} array")
    if out.shape != shape:
        raise ValueError(f"'out' has the shape {out.shape}, but the result has {shape}")
    if out.dtype != dtype:
        raise TypeError(f"'out' has the type {out.dtype}, but the result has {dtype}")
    if out.overlaps_itself():
        raise ValueError("several elements of 'out' share their memory")
    return out.is_dense


def deliver(made: Any, out: Any) -> Any:
    """`out`, with the contents of the result."""
    if made is not out:
        _delivery(made, out)(made, out)
    return out


@cube.cache_by_layout
def _delivery(made: Any, out: Any) -> Step:
    return copier(operand(made, "out"), operand(out, "out"))
