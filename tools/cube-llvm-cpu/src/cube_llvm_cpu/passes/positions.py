"""Chooses what the x axis, along which gangs form, runs over.

Fusing: units that never cooperate and know only their place in the whole grid run as one long row.

    cube_pos.x * 100 + unit_pos.x    ==>    grid_x

Flattening: a cube that is too narrow for a gang, or has planes, becomes one row.

    unit_pos.x, unit_pos.y    ==>    unit_pos.x % 4, unit_pos.x // 4
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS, Scope
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64, U32
from cube_llvm_cpu.passes.widths import has_loops
from cube_lower.simplify import simplify


def uses_planes(region: Region) -> bool:
    return any(OPS[each.op].effects.sync == (Scope.PLANE, Scope.PLANE) for each in region.walk())


def units_are_independent(kernel: Kernel) -> bool:
    """Whether no unit can wait for, or hand anything to, another: then they may run in any order."""
    waits = any(
        OPS[each.op].effects.sync[1] is Scope.DEVICE
        for loop in kernel.body.walk()
        if loop.op == "loop"
        for each in loop.regions[0].walk()
    )
    cooperates = any(each.op in ("shared", "sync_cube", "fence", "atomic_load") for each in kernel.body.walk())
    return not (waits or cooperates or uses_planes(kernel.body))


def fuse_cubes(kernel: Kernel) -> Kernel | None:
    """The kernel in terms of `grid_x`, or None if it can tell one cube along x from the next."""
    # A cube of one unit that loops has much to do, so a thread may get too few of them to fill a gang.
    small_and_single = kernel.units == 1 and not has_loops(kernel.body)
    if units_are_independent(kernel) and (small_and_single or _sees_only_grid(kernel)):
        return _Fuse(kernel.cube_dim[0]).run(kernel)
    return None


def _sees_only_grid(kernel: Kernel) -> bool:
    """Whether `cube_pos.x` and `unit_pos.x` are used only in sums that follow the position in the whole grid."""
    # How much a sum grows with cube_pos.x, less what the same distance in units would add.
    excess: dict[Value, int] = {}
    for each in kernel.body.walk():
        terms = [excess.get(operand, 0) for operand in each.operands]
        factors = [value.value for value in each.operands if isinstance(value, Constant) and value.type.is_integer]
        if each.op == "first_x" or (each.op in ("unit_pos", "cube_pos") and each.attributes["axis"] == 0):
            excess[each.result] = 1 if each.op == "cube_pos" else -kernel.cube_dim[0]
        elif each.op in ("add", "sub"):
            excess[each.result] = terms[0] + (terms[1] if each.op == "add" else -terms[1])
        elif each.op == "mul" and factors:
            excess[each.result] = sum(terms) * factors[0]
        elif each.op == "cast" and each.result.type in (I32, U32):  # sums that agree in 64 bits agree in 32
            excess[each.result] = terms[0]
        elif any(terms):
            return False
    return not any(
        excess.get(value) for each in kernel.body.walk() for region in each.regions for value in region.results
    )


class _Fuse(Rewriter):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "first_x":
            return [self.build("run_start")]
        if instruction.op in ("unit_pos", "cube_pos") and instruction.attributes["axis"] == 0:
            # In a cube one unit wide, unit_pos.x is the constant 0, so the cube's position is the unit's.
            moves = "cube_pos" if self.width == 1 else "unit_pos"
            return [self.build("grid_x") if instruction.op == moves else constant(I64, 0)]
        return self.copy(instruction, operands)


def flatten_cube(kernel: Kernel) -> Kernel:
    if kernel.units == kernel.cube_dim[0]:
        return kernel
    # Simplified, for only shifts and masks give shapes.
    return simplify(replace(_Flatten(kernel).run(kernel), cube_dim=(kernel.units, 1, 1)))


class _Flatten(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.cube_dim = kernel.cube_dim

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op != "unit_pos":
            return self.copy(instruction, operands)
        axis = instruction.attributes["axis"]
        position = self.build("floor_div", self.build("unit_pos", axis=0), math.prod(self.cube_dim[:axis]))
        if math.prod(self.cube_dim[axis + 1 :]) > 1:
            position = self.build("floor_mod", position, self.cube_dim[axis])
        return [position]
