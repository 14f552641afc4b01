"""Finds out at run time that an index which wraps around is still adjacent, on each side of one seam.

    a[i // 20, i % 20]    16 17 18 19 | 100 101 102 103    ==>    two masked vectors

That is how a cube loads a tile by its flat position, and how a periodic edge or a stage of an FFT looks.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from cube_ir.ir import Instruction, Region, Value
from cube_llvm_cpu.emit.access import Access
from cube_llvm_cpu.emit.function import Register, literal, literals
from cube_llvm_cpu.passes.shapes import Kind, Shapes
from cube_lower.uniformity import dependents


class Piece(NamedTuple):
    pointer: Register  # where the gang's first lane would point
    mask: Register


def wrapping_values(body: Region, shapes: Shapes) -> set[Value]:
    """What depends on a remainder that differs across the lanes, or on a 32-bit position that might overflow."""

    def wraps(each: Instruction) -> bool:
        if each.op == "cast":
            return shapes.of(each.operands[0]).step == 1 and shapes.of(each.result).kind is Kind.VARYING
        return each.op in ("trunc_mod", "and") and not shapes.of(each.result).is_uniform

    return dependents(body, (each.result for each in body.walk() if wraps(each) and each.result.scalar.is_integer))


def try_pieces(access: Access, move: Callable[[list[Piece]], None], done: str) -> None:
    """If one piece holds all active lanes, or two do, calls `move` with them and jumps to `done`."""
    gang, code = access.gang, access.code
    may_overflow = gang.shapes.of(access.index).step == 1  # in 32 bits; nothing else would keep it from a vector
    if access.shape.kind is not Kind.VARYING or not (may_overflow or access.index in gang.wrapping):
        return
    moving, addends = access.moving_part()
    origins = code.binary("sub", moving, literals(moving.element, range(gang.width)))
    pieces, left, exact = list[Piece](), gang.active(), literal("i1", 1)
    for lane in (0, gang.width - 1):  # idle or not: finding the active ends would cost more than it saves
        origin = code.extract(origins, lane)
        outside = code.binary("and", left, code.compare("ne", origins, code.splat(origin, gang.width)))
        origin = reduce(partial(code.binary, "add"), addends, origin)
        no_overflow = code.compare("slt", origin, access.index.scalar.highest - gang.width)
        pointer, exact = access.at(origin), code.binary("and", exact, no_overflow)
        with code.when(code.binary("and", exact, code.negate(code.any(outside)))):
            move([*pieces, Piece(pointer, left)])
            code.jump(done)
        pieces.append(Piece(pointer, code.binary("xor", left, outside)))
        left = outside
