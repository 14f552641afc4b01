"""Stops the rest of a plane that has lost a lane to a fault, before an instruction that needs every lane.

    check i                     check i
    mma ...                     give_up_if vote(all, true) != all
                                mma ...

PTX leaves `mma` and `ldmatrix` undefined once a lane has exited, and the latter might follow that lane's stale address.
"""

from collections.abc import Sequence

from cube_cpp.dialects import Dialect
from cube_cpp.private_ops import STOPS, STRANDING
from cube_ir.ir import TRUE, Instruction, Kernel, Value, constant
from cube_ir.ops import LOOPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import integer
from cube_lower.barriers import BARRIERS
from cube_lower.structure import holders

_NEEDING_EVERY_LANE = ("mma", "ldmatrix", "stmatrix", "matrix_builtin")


def keep_planes_whole(kernel: Kernel, dialect: Dialect) -> Kernel:
    ops = {each.op for each in kernel.body.walk()}
    needless = ops.isdisjoint(_NEEDING_EVERY_LANE) or ops.isdisjoint(STOPS) or not ops.isdisjoint(STRANDING)
    return kernel if needless else _Guard(kernel, dialect).run(kernel)


class _Guard(Rewriter):
    def __init__(self, kernel: Kernel, dialect: Dialect) -> None:
        super().__init__()
        self._everyone = constant(integer(kernel.plane_dim, signed=False), -1)
        self._stopping = holders(kernel.body, lambda each: each.op in STOPS)
        self._settling = () if dialect.return_leaves_barriers else BARRIERS  # where a cube leaves together
        self._doubtful = False  # whether a lane may have stopped since the plane was last known to be whole

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        build = self.build
        if instruction.op in _NEEDING_EVERY_LANE and self._doubtful:
            build.effect("give_up_if", build("ne", build("vote", self._everyone, TRUE), self._everyone))
            self._doubtful = False
        before, stops, regions = self._doubtful, instruction in self._stopping, []
        for region in instruction.regions:
            self._doubtful = before or (stops and instruction.op in LOOPS)
            regions.append(self.region(region))
        self._doubtful = (before or stops) and instruction.op not in self._settling
        types = [result.type for result in instruction.results]
        return build.append(instruction.op, operands, types, instruction.attributes, regions)
