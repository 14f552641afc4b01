"""What `sim` works out about a kernel once, whatever its arguments."""

import math
from collections import defaultdict

from cube_ir import arrays
from cube_ir.arrays import Array
from cube_ir.evaluate import Rule
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS, NVIDIA_OPS, OPS
from cube_ir.types import Buffer
from cube_lower.barriers import BARRIERS
from cube_lower.effects import accessed_type
from cube_lower.shared_memory import allocation_bytes, shared_layout
from cube_lower.structure import holders, used_values

_MOST_UNITS = 1 << 14  # in one batch: enough to hide NumPy's cost per call, few enough to stay in cache
_MOST_BYTES = 32 << 20  # of one batch's values and arrays
_ASYNCHRONOUS = NVIDIA_OPS - {"mma", "ldmatrix", "stmatrix"}


class Plan:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        instructions = [*kernel.body.walk()]
        self.ops = {each.op for each in instructions}
        self.used = used_values(kernel.body)
        self.constants: dict[Value, Array] = {
            value: arrays.from_constant(value)[()] for value in self.used if isinstance(value, Constant)
        }
        self.rules: dict[Instruction, Rule] = {
            each: arrays.rule(each.op, each.operands[0].scalar, each.result.scalar)
            for each in instructions
            if _is_arithmetic(each)
        }
        self.barrier_holders = holders(kernel.body, lambda each: each.op in BARRIERS)
        self.shared = shared_layout(kernel)
        self.locals = [each for each in instructions if each.op == "local"]

        self.accesses = [each for each in instructions if _is_access(each)]
        self.access_numbers = {access: number for number, access in enumerate(self.accesses)}
        self.written = {access.operands[0] for access in self.accesses if "operand" in OPS[access.op].effects.writes}
        self.grains: defaultdict[Value, int] = defaultdict(int)  # by buffer, its narrowest access in bytes
        for access in self.accesses:
            for buffer in (each for each in access.operands if isinstance(each.type, Buffer)):
                size = min(buffer.scalar.size, 4) if access.op in NVIDIA_OPS else accessed_type(access).size
                self.grains[buffer] = math.gcd(self.grains[buffer], size)
        self.described = {each.operands[0] for each in self.accesses if each.op == "wgmma_descriptor"}
        self.is_asynchronous = not self.ops.isdisjoint(_ASYNCHRONOUS)

        unit_bytes = 8 * len(instructions) + sum(map(allocation_bytes, self.locals))
        cube_bytes = 1 + unit_bytes * kernel.units + self.shared.size
        together = min(_MOST_UNITS // kernel.units, _MOST_BYTES // cube_bytes)
        self.cubes_at_once = 1 if self._shows_order_of_cubes(kernel.body) else max(1, together)

    def _shows_order_of_cubes(self, body: Region) -> bool:
        """In lock step a cube could wait for ever on an earlier one, and the lines of several would mix."""
        polls = holders(body, lambda each: each.op.startswith("atomic") and not self.used.isdisjoint(each.results))
        return not self.ops.isdisjoint(("fence", "print")) or any(each.op in LOOPS for each in polls)


def _is_access(instruction: Instruction) -> bool:
    words = OPS[instruction.op].operands
    return words[:2] == ("M", "index") or (instruction.op in NVIDIA_OPS and "M" in words)


def _is_arithmetic(instruction: Instruction) -> bool:
    """Whether the result is a function of the operands' values alone."""
    row = OPS[instruction.op]
    on_scalars = bool(row.operands) and row.operands[0] != "M"
    return on_scalars and (row.effects.speculate or row.name in ("trunc_div", "trunc_mod"))
