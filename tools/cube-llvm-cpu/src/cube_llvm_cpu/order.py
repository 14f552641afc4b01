"""Whether a kernel could tell in which order its cubes run."""

from cube_ir.ir import Kernel
from cube_lower.structure import used_values


def sees_cube_order(kernel: Kernel) -> bool:
    """True if it prints, or could wait for another cube: that takes reading what an atomic finds in global memory."""
    used = used_values(kernel.body)
    return any(
        instruction.op in ("print", "fence")
        or (
            instruction.op in ("atomic", "atomic_cas", "atomic_load")
            and instruction.operands[0].buffer.space == "global"
            and instruction.result in used
        )
        for instruction in kernel.body.walk()
    )
