"""A multiply leaves out the terms with a masked-out zero. Those with an infinity or a NaN too are put back here.

Such a factor is rare, and cheap to rule out: if it took part in any product, the first row or column of the sums is
not finite either.
"""

from collections.abc import Callable
from typing import NamedTuple

from cube_llvm_cpu.emit.function import Register, i64, literal
from cube_llvm_cpu.emit.tiles import Extents, Matrix, any_of, widened

_NOT_FINITE = 0x207  # for LLVM's is.fpclass: either NaN, and either infinity


class Factor(NamedTuple):
    matrix: Matrix
    extents: Extents


def restore_masked_terms(a: Factor, b: Factor, sums: Matrix, m: int, n: int) -> None:
    code, (rows, a_depth), (b_depth, cols) = sums.code, a.extents, b.extents

    def is_special(value: Register) -> Register:
        tested = widened(code, value) if value.element == "i16" else value
        return code.intrinsic("is.fpclass", tested, literal("i32", _NOT_FINITE), like=literal("i1", 0, value.lanes))

    with code.block() as done:
        with code.block() as suspect:
            for factor, depth, other_depth, others in (a, a_depth, b_depth, cols), (b, b_depth, a_depth, rows):
                unused = code.binary("or", code.compare("sgt", depth, other_depth), code.compare("sle", others, 0))
                with code.when(unused):
                    code.leave_if(any_of(*factor, is_special) if factor.matrix.panel else unused, suspect)
            code.leave_if(code.binary("and", code.compare("eq", rows, m), code.compare("eq", cols, n)), done)
            for edge in (i64(1), cols), (rows, i64(1)):
                code.leave_if(any_of(sums, edge, is_special), suspect)
            code.jump(done)
        _spread(a.matrix, a.extents, b.extents[::-1], sums, n, is_special, turned=False)
        _spread(b.matrix, b.extents[::-1], a.extents, sums, m, is_special, turned=True)


def _spread(factor: Matrix, own: Extents, other: Extents, sums: Matrix, length: int,
            is_special: Callable[[Register], Register], turned: bool) -> None:  # fmt: skip
    """From the rows of A along those of the sums, or if `turned` from B's columns. Extents are lines and terms."""
    code, order = sums.code, -1 if turned else 1
    with code.count(i64(0), own[0]) as line:
        first = code.variable(i64(length))  # of the sums where a masked zero meets a special term
        with code.count(i64(0), own[1]) as term:
            with code.when(is_special(factor.read(factor.at(*(line, term)[::order]))), rare=True):
                first.set(code.select(code.compare("slt", term, other[1]), other[0], i64(0)))
        with code.count(code.intrinsic("smax", first.get(), i64(0)), i64(length)) as place:
            sums.write(literal(sums.element, "0x7FF8000000000000"), sums.at(*(line, place)[::order]))
