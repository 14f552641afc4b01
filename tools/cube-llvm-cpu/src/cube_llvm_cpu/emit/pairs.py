"""bf16 factors as pairs of terms, which `vdpbf16ps` multiplies at twice the rate of f32.

That instruction is two fused multiply-adds, the odd term first, but takes subnormal inputs and results as 0. Factors of
0 or at least 2^-56 have products that are multiples of 2^-126, as then is every sum of them, so none is subnormal.
"""

from dataclasses import replace
from functools import partial, reduce

from cube_ir.ops import BLOCK
from cube_llvm_cpu.emit.function import Function, Register, i64, literal
from cube_llvm_cpu.emit.tiles import Matrix, first_lanes

_LEAST = (127 - 56) << 7  # the bits of 2^-56


def in_pairs(a: Matrix, b: Matrix, spare: Matrix, extents: tuple[Register, Register, Register], n: int,
             k: int) -> tuple[Matrix, Matrix, Register]:  # fmt: skip
    """A as it lies, B with each element beside the one below it, and whether either has an element that is too small.

    The rows of both are adjacent elements. The extents are rows, steps along k, and columns.
    """
    code, (rows, steps, cols) = a.code, extents
    depth = code.binary("shl", steps, 1)
    least = code.variable(literal("i16", -1, BLOCK))

    def read(factor: Matrix, row: Register, size: int, extent: Register) -> list[Register]:
        masks = {col: first_lanes(code, code.binary("sub", extent, col)) for col in range(0, size, BLOCK)}
        runs = [factor.read(factor.at(row, i64(col)), BLOCK, mask) for col, mask in masks.items()]
        keys = (code.binary("sub", code.binary("shl", run, 1), 1) for run in runs)  # no sign, and 0 is the greatest
        least.set(reduce(partial(code.intrinsic, "umin"), [*keys, least.get()]))
        return runs

    with code.count(i64(0), rows) as row:
        read(a, row, k, depth)
    pairs = replace(spare, element="i32", size=4, panel=spare.panel // 2)
    with code.count(i64(0), steps) as step:
        upper, lower = (read(b, code.binary("add", code.binary("shl", step, 1), below), n, cols) for below in (0, 1))
        for run, (first, second) in enumerate(zip(upper, lower, strict=True)):
            both = code.shuffle(first, [at // 2 + at % 2 * BLOCK for at in range(2 * BLOCK)], second)
            pairs.write(both, pairs.at(step, i64(run * BLOCK)))
    left = replace(a, element="i32", down=code.binary("ashr", a.down, 1), panel=a.panel // 2)  # `size` is its alignment
    return left, pairs, code.any(code.compare("ult", least.get(), 2 * _LEAST - 1))


def add_pairs(code: Function, a: Register, b: Register, c: Register) -> Register:
    pairs = (code.value(x, f"bitcast {x} to <{2 * c.lanes} x bfloat>", "bfloat", 2 * c.lanes) for x in (a, b))
    return code.intrinsic(f"x86.avx512bf16.dpbf16ps.{32 * c.lanes}", c, *pairs)


def add_tiny_pairs(code: Function, a: Register, b: Register, c: Register) -> Register:
    """The same sums in the same order, with subnormals kept."""
    for op, by in ("and", -1 << 16), ("shl", 16):
        c = code.intrinsic("fma", *(code.convert("bitcast", code.binary(op, x, by), "float") for x in (a, b)), c)
    return c
