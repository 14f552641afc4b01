"""A plan is a library function with its checks and choices made, for arguments of one description.

On small arrays those take longer than the kernel does, so each function keeps its plans, and has this form:

    def softmax(x, axis=-1, *, out=None):
        return _plan(describe(x), axis)(out, x)
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import methodcaller
from typing import Any

from cube_kernels.arrays import Shape, library_of
from cube_kernels.copying import deliver
from cube_kernels.operands import Operand

Plan = Callable[..., Any]  # takes `out` or None, and then the inputs
Step = Callable[..., None]  # a launch such as `kernel[cubes, units]`, or a function that makes several

kept = lru_cache(1024, typed=True)


def plan(step: Step, inputs: Sequence[Operand | None], result: Operand, *constants: Any) -> Plan:
    """Makes a dense result, and calls `step(*inputs, result, *constants)` with each array in its view.

    An input whose operand is None is passed on as it is.
    """
    allocate, step = result.allocator(), viewing(step, *inputs, result)
    places = [at for at, each in enumerate(inputs) if each]

    def run(out: Any, *given: Any) -> Any:
        y = allocate() if out is None or not takes_result(out, result, [given[at] for at in places]) else out
        step(*given, y, *constants)
        return y if out is None else deliver(y, out)

    return run


def viewing(step: Step, *operands: Operand | None) -> Step:
    """`step`, with its first arguments reshaped to their operands' views. Where strides cannot, that copies them."""
    views = [(at, _reshaper(each.view)) for at, each in enumerate(operands) if each and each.view != each.shape]
    return partial(_with_views, step, views) if views else step


def _reshaper(shape: Shape) -> Callable[[Any], Any]:
    return methodcaller("reshape", *(shape or [()]))  # PyTorch reads separate sizes twice as fast as a tuple


def _with_views(step: Step, views: list[tuple[int, Callable[[Any], Any]]], *arguments: Any) -> None:
    viewed = [*arguments]
    for at, view in views:
        viewed[at] = view(viewed[at])
    step(*viewed)


def takes_result(out: Any, result: Operand, inputs: Sequence[Any]) -> bool:
    """Checks `out`, and says whether a kernel can compute straight into it: it is dense, and apart from the inputs."""
    library, dtype, shape, _ = library_of(out, "out").describe(out, "out")
    if library is not result.library:
        raise TypeError(f"'out' is a {library.name} array, but the result is a {result.library.name} array")
    if shape != result.shape:
        raise ValueError(f"'out' has the shape {tuple(shape)}, but the result has {result.shape}")
    if dtype != result.dtype:
        raise TypeError(f"'out' has the type {dtype}, but the result has {result.dtype}")
    if not library.is_writable(out):
        raise ValueError("'out' is read-only")
    if library.is_dense(out):
        for each in inputs:
            if library.may_overlap(out, each):
                return False
        return True
    if any(size > 1 and not step for size, step in zip(shape, library.strides(out), strict=True)):
        raise ValueError("several elements of 'out' share their memory")
    return False
