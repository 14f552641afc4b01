"""The passes by name, and the order that they run in."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cube_ir import limits
from cube_ir.diagnostics import CubeError
from cube_ir.ir import Kernel, Module
from cube_lower.buffer_io import infer_buffer_io
from cube_lower.dead_code import remove_dead_code
from cube_lower.narrow import narrow
from cube_lower.simplify import simplify
from cube_opt.passes.apply_ranges import apply_ranges
from cube_opt.passes.combine import combine
from cube_opt.passes.convert_branches import convert_branches
from cube_opt.passes.count_loops import count_loops
from cube_opt.passes.dead_stores import remove_dead_stores
from cube_opt.passes.forward_memory import forward_memory
from cube_opt.passes.hoist import hoist, hoist_memory
from cube_opt.passes.merge_checks import merge_checks
from cube_opt.passes.nest_branches import nest_branches
from cube_opt.passes.pack_shared import pack_shared, unpack_shared
from cube_opt.passes.promote_locals import promote_locals
from cube_opt.passes.propagate_constants import propagate_constants
from cube_opt.passes.remove_checks import remove_checks
from cube_opt.passes.sink_stores import sink_stores
from cube_opt.passes.unroll import unroll


class Pass(NamedTuple):
    run: Callable[[Kernel], Kernel]
    summary: str


PASSES = {
    "simplify": Pass(simplify, "Fold constants and identities, and share equal pure instructions and checks."),
    "combine": Pass(combine, "Simplify, and bring integer arithmetic into a canonical, cheaper form."),
    "propagate-constants": Pass(propagate_constants, "Carry constants through branches and loops."),
    "convert-branches": Pass(convert_branches, "Turn small pure branches into selects."),
    "nest-branches": Pass(nest_branches, "Remove the flags that short-circuit conditions leave."),
    "hoist": Pass(hoist, "Move invariant pure instructions out of loops."),
    "count-loops": Pass(count_loops, "Turn counted `while` loops into `for`, and expose fixed trip counts."),
    "unroll": Pass(unroll, "Fully unroll short loops, and those that index local arrays."),
    "promote-locals": Pass(promote_locals, "Turn local arrays with constant indices into values."),
    "forward-memory": Pass(forward_memory, "Reuse what was just loaded or stored."),
    "dead-stores": Pass(remove_dead_stores, "Remove stores that are overwritten unread."),
    "sink-stores": Pass(sink_stores, "Store once after a branch whose sides all store to one element."),
    "hoist-memory": Pass(hoist_memory, "Hoist, with invariant checks and loads, and sums kept in memory."),
    "remove-checks": Pass(remove_checks, "Remove the checks that range analysis proves."),
    "apply-ranges": Pass(apply_ranges, "Remove such checks, and decide comparisons, masks and clamps."),
    "merge-checks": Pass(merge_checks, "Check a run of consecutive indices once, at its ends."),
    "narrow": Pass(narrow, "Compute 64-bit integers in 32 bits where that is exact."),
    "dead-code": Pass(remove_dead_code, "Remove unused instructions, loop slots, branch results and arrays."),
    "pack-shared": Pass(pack_shared, "Let shared arrays whose lives a barrier separates share space."),
    "buffer-io": Pass(infer_buffer_io, "Mark each array parameter read, write, read_write or dead."),
}

#: Narrowing is left to the back ends, which know where it pays.
DEFAULT_PASSES = (
    "combine",
    "propagate-constants",
    "convert-branches",
    "dead-code",
    "nest-branches",
    "hoist",
    "count-loops",
    "unroll",
    "promote-locals",
    "forward-memory",
    "sink-stores",
    "apply-ranges",
    "propagate-constants",
    "forward-memory",
    "dead-stores",
    "convert-branches",
    "hoist-memory",
    "merge-checks",
    "dead-code",
    "pack-shared",
    "buffer-io",
)


@limits.deep_recursion()
def optimise(module: Module, passes: Sequence[str] | None = None, *,
             after_each: Callable[[str, Kernel], None] | None = None) -> Module:  # fmt: skip
    """Runs the named passes, or the default ones, on every kernel. Artifacts are dropped."""
    names = DEFAULT_PASSES if passes is None else passes
    check_names(names)
    kernels = []
    for original in module.kernels:
        kernel = unpack_shared(original)  # any pass may change which arrays can share space
        for name in names:
            kernel = PASSES[name].run(kernel)
            if after_each:
                after_each(name, kernel)
        kernels.append(kernel if _is_within_limits(kernel) else original)
    return replace(module, kernels=tuple(kernels), artifacts=())


def _is_within_limits(kernel: Kernel) -> bool:
    """Unrolling lengthens a kernel, and guards deepen it."""
    regions, size = [kernel.body], 0
    for _ in range(limits.REGION_DEPTH + 1):
        size += sum(len(region.body) for region in regions)
        regions = [inner for region in regions for instruction in region.body for inner in instruction.regions]
        if not regions:
            return size <= limits.INSTRUCTIONS
    return False


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if name not in PASSES:
            raise CubeError(f"there is no pass {name!r}; the passes are {', '.join(PASSES)}")
