"""What a launch on a GPU promises about its arguments besides their types, because the code gains by it.

An array whose neighbouring elements move together is promised to be aligned, so that they can share an access.
An `int` that fits 32 bits is passed in them, so that what is computed from it can be narrow too.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cube_ir.builder import Builder
from cube_ir.ir import Kernel, Value
from cube_ir.rewrite import Rewriter
from cube_ir.signature import EXTENT_PARAMETERS
from cube_ir.types import I32, I64, Buffer
from cube_run.arrays.view import View

ALIGNMENT = 16  # of the widest access
GPU_TARGETS = ("cuda", "hip")


def candidates(kernel: Kernel) -> frozenset[str]:
    """The parameters that a promise could be made about, and would be worth another variant."""
    instructions = [*kernel.body.walk()]
    # One piece of source that accesses an array several times has a vector, a record or an unrolled loop.
    sites = Counter((each.operands[0], each.op, each.location) for each in instructions if each.op in ("load", "store"))
    in_runs = {buffer for (buffer, *_), count in sites.items() if count > 1}
    in_runs |= {each.operands[0] for each in instructions if each.op in ("matrix_load", "matrix_store")}
    integers = [p for p in kernel.parameters if p.value.type is I64 and p.name not in EXTENT_PARAMETERS]
    arrays = [p for p in kernel.parameters if p.value in in_runs and (p.unit_stride or p.record)]
    return frozenset(p.name for p in integers + arrays if p.alignment < ALIGNMENT)


def holds(argument: Any) -> bool:
    """Whether the promise is true of a candidate's argument."""
    if isinstance(argument, View):  # as the warm path tests it, with the strides of axes of one element too
        return not any(number % ALIGNMENT for number in (argument.address, *argument.strides[:-1]))
    return bool(I32.lowest <= argument <= I32.highest)


def kept(names: frozenset[str], arguments: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(name for name in names if holds(arguments[name]))


def promise(kernel: Kernel, names: frozenset[str]) -> Kernel:
    """The kernel whose parameters of these names make the promise."""
    build, parameters = Builder(), []
    copier = Rewriter(build)
    for each in kernel.parameters:
        if each.name in names and isinstance(each.value.type, Buffer):
            each = replace(each, alignment=ALIGNMENT)
        elif each.name in names:
            narrow = Value(I32, each.value.name)
            copier.values[each.value] = build.cast(narrow, I64)
            each = replace(each, value=narrow)
        parameters.append(each)
    copier.inline(kernel.body)
    return replace(kernel, parameters=tuple(parameters), body=build.current)
