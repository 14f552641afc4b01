"""Exchanges x and y in a kernel whose memory runs along y, for gangs form along x.

out[position.x, position.y] = ...    ==>    out[position.y, position.x] = ...
"""

from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import Instruction, Kernel, Region, Value
from cube_ir.rewrite import Rewriter
from cube_llvm_cpu.order import sees_cube_order
from cube_llvm_cpu.passes.cost import weighted_count
from cube_llvm_cpu.passes.positions import uses_planes
from cube_llvm_cpu.passes.shapes import UNIFORM, Shape, Shapes

_LANES = 8


def swap_axes(kernel: Kernel) -> Kernel | None:
    """None if the kernel is best left as it is."""
    if kernel.cube_dim[1] < _LANES // 2 or uses_planes(kernel.body) or sees_cube_order(kernel):
        return None
    along_x = _gathers(kernel.body, _Probe(kernel, 0))
    if not along_x or along_x <= 2 * _gathers(kernel.body, _Probe(kernel, 1)):
        return None
    x, y, z = kernel.cube_dim
    return replace(_Swap().run(kernel), cube_dim=(y, x, z))


class _Probe(Shapes):
    def __init__(self, kernel: Kernel, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.walk(kernel.body, _LANES)

    def result(self, instruction: Instruction, width: int) -> Shape:
        if instruction.op == "unit_pos":
            return Shape.counting(width, width) if instruction.attributes["axis"] == self.axis else UNIFORM
        if instruction.op in ("min", "max"):  # away from the edges a clamp does nothing
            return max(map(self.of, instruction.operands), key=lambda shape: shape.kind.value)
        return super().result(instruction, width)


def _gathers(region: Region, shapes: Shapes) -> int:
    return weighted_count(
        region, lambda each: each.op in ("load", "store") and shapes.of_index(each.operands[1]).is_scattered
    )


class _Swap(Rewriter):
    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op in ("unit_pos", "cube_pos", "cube_count"):
            return [self.build(instruction.op, axis=(1, 0, 2)[instruction.attributes["axis"]])]
        return self.copy(instruction, operands)
