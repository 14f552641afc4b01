"""The passes that bring a kernel into the form that the emitter prints, in their order."""

from cube_cpp.dialects import Dialect
from cube_cpp.passes.defer_checks import defer_checks
from cube_cpp.passes.gather_checks import gather_checks
from cube_cpp.passes.give_up import give_up_after_faults
from cube_cpp.passes.hoist_checks import hoist_checks
from cube_cpp.passes.leave_together import leave_together
from cube_cpp.passes.operands_first import put_operands_first
from cube_cpp.passes.pair_halves import pair_halves
from cube_cpp.passes.plane_masks import add_plane_masks
from cube_cpp.passes.simple_forms import use_simple_forms
from cube_cpp.passes.whole_planes import keep_planes_whole
from cube_cpp.passes.wide_accesses import widen_accesses
from cube_cpp.passes.wide_loops import split_wide_loops, stepping_values
from cube_ir.ir import Kernel
from cube_ir.ops import LOOPS
from cube_lower.barriers import BARRIERS, converge_barriers, lower_votes
from cube_lower.dead_code import remove_dead_code
from cube_lower.narrow import narrow
from cube_lower.simplify import simplify


def legalise(kernel: Kernel, dialect: Dialect) -> Kernel:
    """`kernel` is already simplified."""
    ops = {each.op for each in kernel.body.walk()}
    if "for" in ops:
        kernel = hoist_checks(kernel)
        kernel = defer_checks(kernel)
        kernel = split_wide_loops(kernel)
    if not ops.isdisjoint((*BARRIERS, "retire")):
        kernel = converge_barriers(kernel)
    if not ops.isdisjoint((*BARRIERS, "retire", *LOOPS)):
        kernel = remove_dead_code(simplify(give_up_after_faults(kernel)))
    stepping = stepping_values(kernel) if "for" in ops else set()
    kernel = narrow(kernel, lambda value: value not in stepping)
    kernel = gather_checks(kernel)
    kernel = add_plane_masks(kernel, dialect)
    kernel = use_simple_forms(kernel, dialect)
    if "Run" in dialect.definitions:  # in this order, each finds the words that the last one made
        kernel = widen_accesses(pair_halves(widen_accesses(kernel, "load"), dialect), "store")
    kernel = put_operands_first(kernel)
    kernel = keep_planes_whole(kernel, dialect)
    if not dialect.return_leaves_barriers and not ops.isdisjoint(BARRIERS):
        kernel = leave_together(kernel)
    return kernel if "cube_any" in dialect.calls else lower_votes(kernel)
