"""bf16 factors as pairs of terms, which `vdpbf16ps` multiplies at twice the rate of f32.

That instruction is two fused multiply-adds, the odd term first, but takes subnormal inputs and results as 0. Factors of
0 or at least 2^-56 have products that are multiples of 2^-126, as then is every sum of them, so none is subnormal.
"""

from dataclasses import replace

from cube_ir.ops import BLOCK
from cube_llvm_cpu.emit.function import Function, Register, i64, literal
from cube_llvm_cpu.emit.tiles import Extents, Matrix

_LEAST = (127 - 56) << 7  # the bits of 2^-56


def as_pairs(tile: Matrix) -> Matrix:
    return replace(tile, element="i32", size=4, down=i64(BLOCK // 2), panel=tile.panel // 2)


def pair_rows(b: Matrix, spare: Matrix, extents: Extents) -> Matrix:
    """Each element joins the one below it."""
    code, pairs = b.code, replace(as_pairs(spare), down=i64(BLOCK))
    with code.count(i64(0), extents[1], BLOCK) as col, code.count(i64(0), extents[0]) as row:
        both = b.read(b.at(code.binary("mul", row, 2), col), 2 * BLOCK)
        pairs.write(code.shuffle(both, [at // 2 + at % 2 * BLOCK for at in range(2 * BLOCK)]), pairs.at(row, col))
    return pairs


def has_tiny(tile: Matrix, count: int) -> Register:
    code, lanes = tile.code, BLOCK * BLOCK // 2
    least = code.variable(literal("i16", -1, lanes))
    with code.count(i64(0), i64(count), lanes) as at:
        # The sign is shifted out, and 0 wraps round to the greatest.
        keys = code.binary("sub", code.binary("shl", tile.read(tile.move(tile.base, at), lanes), 1), 1)
        least.set(code.intrinsic("umin", least.get(), keys))
    return code.any(code.compare("ult", least.get(), 2 * _LEAST - 1))


def add_pairs(code: Function, a: Register, b: Register, c: Register) -> Register:
    pairs = (code.value(x, f"bitcast {x} to <{2 * c.lanes} x bfloat>", "bfloat", 2 * c.lanes) for x in (a, b))
    return code.intrinsic(f"x86.avx512bf16.dpbf16ps.{32 * c.lanes}", c, *pairs)


def add_tiny_pairs(code: Function, a: Register, b: Register, c: Register) -> Register:
    """The same sums in the same order, with subnormals kept."""
    for op, by in ("and", -1 << 16), ("shl", 16):
        c = code.intrinsic("fma", *(code.convert("bitcast", code.binary(op, x, by), "float") for x in (a, b)), c)
    return c
