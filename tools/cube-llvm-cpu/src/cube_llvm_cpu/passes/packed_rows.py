"""Gives a region a version for arrays of vectors that have nothing between their rows, as nearly all have.

    each_unit: points[i * stride + 1]    ==>    if stride == 3: each_unit: points[i * 3 + 1]
                                                else:           each_unit: points[i * stride + 1]

With a constant stride, a gang reads whole hardware vectors instead of one row for each lane. That holds under a mask
and for any choice of fields. Where no type gives the stride, `emit/packed.py` tests it at each access instead.
"""

from collections.abc import Sequence
from functools import reduce

from cube_ir.ir import Instruction, Kernel, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64


def expect_packed_rows(kernel: Kernel) -> Kernel:
    rows = {each.value: each for each in kernel.parameters if each.one_vector and each.unit_stride}
    packed = {
        each: array.lanes
        for each in (kernel.body.walk() if rows else ())
        if each.op == "stride" and (array := rows.get(each.operands[0])) and each.attributes["axis"] == array.rank - 2
    }
    return _Versioner(packed).run(kernel) if packed else kernel


class _Versioner(Rewriter):
    def __init__(self, packed: dict[Instruction, int]) -> None:
        super().__init__()
        self.packed = packed
        self.assumed: dict[Value, Value] = {}

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        operands = [self.assumed.get(old, new) for old, new in zip(instruction.operands, operands, strict=True)]
        if instruction.op != "each_unit":
            return self.copy(instruction, operands)
        used = {value for each in instruction.regions[0].walk() for value in each.operands}
        strides = {each: constant(I64, lanes) for each, lanes in self.packed.items() if each.result in used}
        if not strides:
            return self.copy(instruction, operands)

        def version(assumed: dict[Value, Value]) -> list[Value]:
            self.assumed = assumed
            return self.copy(instruction, operands)

        build = self.build
        tests = [build("eq", *self.copy(stride, stride.operands), lanes) for stride, lanes in strides.items()]
        constants: dict[Value, Value] = {stride.result: lanes for stride, lanes in strides.items()}
        return build.if_(
            reduce(lambda a, b: build("and", a, b), tests), lambda: version(constants), lambda: version({})
        )
