"""Places local arrays in the thread's scratch memory, with the units' copies of an element side by side.

    load array, k    ==>    load scratch, k * units + unit

An array that lives within one region needs only a gang's worth of copies.
"""

from collections import defaultdict
from collections.abc import Sequence

from cube_ir.ir import Instruction, Kernel, Value
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64, Buffer
from cube_llvm_cpu.passes.regions import flat_unit
from cube_llvm_cpu.passes.widths import WIDEST_GANG
from cube_lower.effects import accessed_type


def place_local_arrays(kernel: Kernel, *, team: bool) -> Kernel:
    if not any(each.op == "local" for each in kernel.body.body):
        return kernel
    return _Placer(kernel, team).run(kernel)


class _Placer(Rewriter):
    def __init__(self, kernel: Kernel, team: bool) -> None:
        super().__init__()
        self.kernel = kernel
        self.arrays = {each.result: each for each in kernel.body.body if each.op == "local"}
        self.reinterpreted: set[Value] = set()  # accessed as a type of another size
        users: defaultdict[Value, set[Instruction]] = defaultdict(set)
        for region in kernel.body.walk():
            for access in region.regions[0].walk() if region.op == "each_unit" else ():
                if access.operands and (array := access.operands[0]) in self.arrays:
                    users[array].add(region)
                    if accessed_type(access).size != array.scalar.size:
                        self.reinterpreted.add(array)
        top = set(kernel.body.body)
        self.per_gang = {array for array, regions in users.items() if not team and len(regions) == 1 and regions <= top}
        self.position: list[Value] = []

    def padded_units(self) -> int:
        """Rows a multiple of 1 KB apart would fall in a few cache sets."""
        return self.kernel.units + (16 if self.kernel.units % 256 == 0 else 0)

    def padded_bytes(self, array: Value) -> int:
        return -(-int(self.arrays[array].attributes["count"]) * array.scalar.size // 8) * 8

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        build = self.build
        if instruction.op == "local":
            array = instruction.result
            copies = WIDEST_GANG if array in self.per_gang else self.padded_units()
            count = self.padded_bytes(array) // array.scalar.size * copies
            return [build("shared", type=Buffer("shared", array.scalar), count=count)]
        if instruction.op == "each_unit":
            self.position = instruction.regions[0].arguments
        elif instruction.operands and (array := instruction.operands[0]) in self.arrays:
            index = build.cast(operands[1], I64)
            per_gang = array in self.per_gang
            unit = build("lane") if per_gang else flat_unit(build, self.lookup(self.position), self.kernel.cube_dim)
            if array in self.reinterpreted:  # its bytes have to stay together
                stride = self.padded_bytes(array) // accessed_type(instruction).size
                operands[1] = build("add", build("mul", unit, stride), index)
            else:
                row = build("gang_width") if per_gang else self.padded_units()
                operands[1] = build("add", build("mul", index, row), unit)
        return self.copy(instruction, operands)
