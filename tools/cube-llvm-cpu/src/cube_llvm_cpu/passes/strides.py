"""Asks which accesses a gang would have to gather, and what would make them adjacent."""

from cube_ir.ir import Instruction, Region, Value
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.shapes import UNIFORM, Shape, Shapes
from cube_lower.effects import accessed_type

_DEPTH = 8


class _Probe(Shapes):
    depth = 0

    def of(self, value: Value) -> Shape:
        """Also looks outside the region: that `start` is `128 * cube` makes `(start + x) // 32` uniform."""
        definition = value.definition
        if value not in self.found and definition and definition.op in ("add", "sub", "mul", "shl"):
            self.found[value] = UNIFORM
            if self.depth < _DEPTH:
                self.depth += 1
                self.found[value] = self.result(definition, 1)
                self.depth -= 1
        return super().of(value)


def probe(region: Region, lanes: int) -> Shapes:
    """The shapes in an aligned gang along the region's first argument."""
    shapes = _Probe()
    shapes.walk_gang(region, lanes, lanes)
    return shapes


def accesses(region: Region) -> list[Instruction]:
    return [each for each in region.walk() if each.op in ("load", "store", "atomic")]


def scattered_accesses(region: Region, shapes: Shapes) -> list[Instruction]:
    return [access for access in accesses(region) if shapes.of_index(access.operands[1]).is_scattered]


def run_length(region: Region, shapes: Shapes, variable: Value) -> int:
    """How many values of `variable` to take at once, so that scattered accesses fill 16 bytes in each lane."""
    linear = Linear()
    sizes = [
        accessed_type(access).size
        for access in scattered_accesses(region, shapes)
        if linear.of(access.operands[1]).terms.get(variable) in (1, -1)
    ]
    return min(16 // max(sizes, default=16), 8)
