"""Portable matrix fragments: the rules of their ops, and which chip multiplies what.

A fragment is a matrix spread over the units of a plane, each of which holds its share as scalars. It consists of
16 by 16 blocks, and a share lists them row by row. Within a block the target chooses who holds which element, with
two promises: the choice does not depend on the element type, and it is the same for A as for the accumulator.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cube_ir.ir import Instruction, Kernel, Value
from cube_ir.ops import BLOCK
from cube_ir.types import BF16, BOOL, F16, F32, F64, I8, I32, TF32, U8, Scalar

MOST_SHARE = 256  # of one fragment's elements in one unit: no GPU has more registers

#: For each type of A and B, the type that their products are summed in.
SUMS = {F16: F32, BF16: F32, TF32: F32, F32: F32, F64: F64, I8: I32, U8: I32}
#: The types that a row can be reduced in.
REDUCIBLE = (F32, F64, I32)


class MatrixUnit(NamedTuple):
    """What a chip's matrix instructions can do."""

    family: str  # names the layout and the instructions
    native: tuple[Scalar, ...]
    plane_dims: tuple[int, ...] = (32,)

    def multiplies_as(self, *types: Scalar) -> Scalar | None:
        """The native type that holds every value of `types`, if there is one."""
        if set(types) <= set(self.native):
            return types[0]
        wider = (F32, F16) if types[0].is_integer else () if types[0] is F64 else (F32,)
        return next((type for type in wider if type in self.native), None)

    def supports(self, type: Scalar) -> bool:
        """Without an instruction a multiply falls back on shuffles. Apple's chips have no f64 at all."""
        return type in SUMS and (type is not F64 or self.family != "apple")


def matrix_unit(target: str) -> MatrixUnit:
    """`target` is as in a `Signature`. Without an architecture, that of `cube-cpp`'s default."""
    name, _, arch = target.partition(":")
    if name == "cuda":
        return MatrixUnit("nvidia", (F16,) if arch == "sm_75" else (F16, BF16, TF32, I8, U8))
    if name == "metal":
        return MatrixUnit("apple", (F16, BF16, F32))
    if name != "hip":
        return MatrixUnit("host", (*SUMS,), (32, 64))
    if arch.startswith("gfx1"):
        family = "rdna4" if arch.startswith("gfx12") else "rdna3"
        return MatrixUnit(family, () if arch.startswith("gfx10") else (F16, BF16, I8, U8))
    if re.fullmatch("gfx90a|gfx9[45].|", arch):
        return MatrixUnit("cdna", (F16, BF16, F32, I8), (64,))
    return MatrixUnit("cdna", (F16, F32, I8) if arch == "gfx908" else (), (64,))


def share(rows: int, cols: int, plane_dim: int) -> int:
    """How many elements of a fragment each unit holds."""
    return rows * cols // plane_dim


def factors(multiply: Instruction, operands: Sequence[Value]) -> tuple[list[Value], list[Value], list[Value]]:
    """The operands of a `matrix_multiply` as the shares of A, B and C."""
    m, n, k = (multiply.attributes[name] for name in "mnk")
    count = len(multiply.results)
    first, second = count * k // n, count * k // n + count * k // m
    return [*operands[:first]], [*operands[first:second]], [*operands[second:]]


def fragment_problem(kernel: Kernel, instruction: Instruction) -> str:
    """The first rule that a fragment op breaks, beyond those of its row in the op table."""
    op, attributes = instruction.op, instruction.attributes
    operands, results = instruction.operands, instruction.results
    if not kernel.plane_dim or kernel.units % kernel.plane_dim:
        return f"{op!r} needs a cube of whole planes, not {kernel.units} units with plane_dim={kernel.plane_dim}"
    sizes: dict[str, int] = {name: attributes[name] for name in ("rows", "cols", "m", "n", "k") if name in attributes}
    for name, size in sizes.items():
        if size < BLOCK or size % BLOCK:
            return f"attribute {name!r} of {op!r} must be a positive multiple of {BLOCK}, not {size}"

    def share_problem(what: str, values: Sequence[Value], rows: int = BLOCK, cols: int = BLOCK) -> str:
        count = share(rows, cols, kernel.plane_dim)
        if count > MOST_SHARE:
            return f"{what} of {op!r} would have {count} elements in each unit; the limit is {MOST_SHARE}"
        if len(values) != count or len({value.type for value in values}) != 1:
            return f"{what} of {op!r} must be {count} scalars of one type"
        return f"{what} of {op!r} cannot be of bool" if values[0].type is BOOL else ""

    if op == "matrix_position":
        count = share(BLOCK, BLOCK, kernel.plane_dim)
        return "" if 0 <= attributes["element"] < count else f"a unit holds elements 0 to {count - 1} of a block"
    if op in ("matrix_load", "matrix_store"):
        return share_problem("the fragment", results if op == "matrix_load" else operands[6:], **sizes)
    if op == "matrix_reduce_rows":
        problem = share_problem("the block", operands) or share_problem("the result", results)
        if not problem and (operands[0].type is not results[0].type or results[0].type not in REDUCIBLE):
            return f"{op!r} takes and gives f32, f64 or i32"
        return problem
    m, n, k = (sizes[name] for name in "mnk")
    if problem := share_problem("the result", results, m, n):
        return problem
    a, b, c = factors(instruction, operands)
    if problem := share_problem("A", a, m, k) or share_problem("B", b, k, n) or share_problem("C", c, m, n):
        return problem
    if problem := type_problem(a[0].scalar, b[0].scalar):
        return problem
    sum = SUMS[a[0].scalar]
    return "" if c[0].type is results[0].type is sum else f"products of {a[0].type} are summed in {sum}"


def type_problem(a: Scalar, b: Scalar) -> str:
    if a in SUMS and b in SUMS and (a is b or (a.is_integer and b.is_integer)):
        return ""
    return f"cannot multiply {a} by {b}: A and B are both f16, bf16, tf32, f32 or f64, or each is i8 or u8"
