"""A multiply leaves out the terms with a masked-out zero. Those with an infinity or a NaN too are put back here.

Such a *special* factor is rare, and cheap to rule out: if it took part in any product, the first row or column of the
sums is not finite either.
"""

from typing import NamedTuple

from cube_ir.ops import BLOCK
from cube_llvm_cpu.emit.function import Function, Register, i64, literal
from cube_llvm_cpu.emit.tiles import Extents, Matrix

_EXPONENTS = {2: 0xFF << 7, 4: 0xFF << 23, 8: 0x7FF << 52}  # by size: of bf16, f32 and f64
_NAN = "0x7FF8000000000000"  # as LLVM spells it for either width


class Factor(NamedTuple):
    matrix: Matrix
    extents: Extents


def restore_masked_terms(a: Factor, b: Factor, sums: Matrix, m: int, n: int) -> None:
    code, (rows, a_depth), (b_depth, cols), zero = sums.code, a.extents, b.extents, i64(0)
    any_sums = code.compare("sgt", code.intrinsic("smin", rows, cols), 0)
    used = code.select(any_sums, code.intrinsic("smax", code.intrinsic("smin", a_depth, b_depth), zero), zero)
    unused_of_a, unused_of_b = (zero, code.binary("and", used, -BLOCK)), (used, zero)  # where those terms start
    with code.block() as done:
        with code.block() as suspect:
            for factor, depth, unused in (a, a_depth, unused_of_a), (b, b_depth, unused_of_b):
                with code.when(is_deeper := code.compare("sgt", depth, used)):
                    code.leave_if(_has_special(*factor, unused) if factor.matrix.panel else is_deeper, suspect)
            for extent, size, edge in (rows, m, (i64(1), cols)), (cols, n, (rows, i64(1))):
                with code.when(code.compare("slt", extent, size)):
                    code.leave_if(_has_special(sums, edge, (zero, zero)), suspect)
            code.jump(done)
        _spread(a.matrix, a.extents, b.extents[::-1], sums, n, turned=False)
        _spread(b.matrix, b.extents[::-1], a.extents, sums, m, turned=True)


def _exponent(code: Function, value: Register, size: int) -> Register:
    return code.binary("and", code.convert("bitcast", value, f"i{8 * size}"), _EXPONENTS[size])


def _has_special(tile: Matrix, extents: Extents, start: Extents) -> Register:
    """By whole runs."""
    code, highest = tile.code, tile.code.variable(literal(f"i{8 * tile.size}", 0, BLOCK))
    with code.count(start[1], extents[1], BLOCK) as col, code.count(start[0], extents[0]) as row:
        exponents = _exponent(code, tile.read(tile.at(row, col), BLOCK), tile.size)
        highest.set(code.intrinsic("smax", highest.get(), exponents))
    return code.any(code.compare("eq", highest.get(), _EXPONENTS[tile.size]))


def _spread(factor: Matrix, own: Extents, other: Extents, sums: Matrix, length: int, turned: bool) -> None:
    """From the rows of A along those of the sums, or if `turned` from B's columns. Extents are lines and terms."""
    code, order = sums.code, -1 if turned else 1
    with code.count(i64(0), own[0]) as line:
        first = code.variable(i64(length))  # of the sums where a masked zero meets a special term
        with code.count(i64(0), own[1]) as term:
            exponent = _exponent(code, factor.read(factor.at(*(line, term)[::order])), factor.size)
            with code.when(code.compare("eq", exponent, _EXPONENTS[factor.size]), rare=True):
                first.set(code.select(code.compare("slt", term, other[1]), other[0], i64(0)))
        with code.count(code.intrinsic("smax", first.get(), i64(0)), i64(length)) as place:
            sums.write(literal(sums.element, _NAN), sums.at(*(line, place)[::order]))
