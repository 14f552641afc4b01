"""Shuffles whose order is known only at run time, and the indices that come down to one."""

from typing import NamedTuple

from cube_ir.ir import Value
from cube_llvm_cpu.emit.access import Access
from cube_llvm_cpu.emit.function import Register, literals
from cube_llvm_cpu.emit.gang import Gang


def permutes_quickly(gang: Gang, element_bytes: int) -> bool:
    return element_bytes == 4 and gang.width == gang.machine.lanes and "avx2" in gang.machine.features


def permute(gang: Gang, table: Register, places: Register) -> Register:
    """Each lane's pick from `table`, which is one or two gangs long. A place counts modulo that length."""
    code, width = gang.code, gang.width
    if table.element not in ("float", "i32") or not permutes_quickly(gang, 4):
        places, result = code.binary("and", places, table.lanes - 1), Register(table.element, width, "poison")
        for lane in range(width):
            result = code.insert(result, code.extract(table, code.extract(places, lane)), lane)
        return result
    return permute_vector(gang, table, places)


def permute_vector(gang: Gang, table: Register, places: Register) -> Register:
    """The same on x86, for one hardware vector of places, which are as wide as the table's elements."""
    code, width, single = gang.code, places.lanes, places.element == "i32"
    halves = code.split(code.convert("bitcast", table, "float" if single else "double"), width)
    if len(halves) == 2 and gang.machine.has_masks:
        picked = code.intrinsic(f"x86.avx512.vpermi2var.{'ps' if single else 'pd'}.512", halves[0], places, halves[1])
    else:
        name = f"x86.avx512.permvar.{'sf' if single else 'df'}.512" if gang.machine.has_masks else "x86.avx2.permps"
        picked, *upper = (code.intrinsic(name, half, places) for half in halves)
        if upper:
            picked = code.select(code.compare("ne", code.binary("and", places, width), 0), upper[0], picked)
    return code.convert("bitcast", picked, table.element)


def permute_mask(gang: Gang, mask: Register, places: Register) -> Register:
    return gang.code.compare("slt", permute(gang, gang.code.convert("sext", mask, "i32"), places), 0)


class Butterfly(NamedTuple):
    """The lanes point into one block as long as the gang, and pairs of them have swapped places."""

    block: Register
    places: Register


def find_butterfly(access: Access) -> Butterfly | None:
    """For an index such as `base + (unit ^ step)`."""
    gang, code = access.gang, access.code
    flip = _flip(gang, access.index) if permutes_quickly(gang, access.size) else None
    if flip is None:
        return None
    low = code.binary("and", code.resize(gang.held(flip), "i32", signed=False), gang.width - 1)
    first = code.extract(gang.vector(access.index), 0)
    block = access.at(code.binary("sub", first, code.resize(low, first.element, signed=False)))
    return Butterfly(block, code.binary("xor", literals("i32", range(gang.width)), code.splat(low, gang.width)))


def _flip(gang: Gang, index: Value) -> Value | None:
    """The uniform value that an aligned run of positions is xor-ed with."""
    definition = index.definition
    if definition is None or not all(each.scalar.is_integer and each.scalar.bits >= 32 for each in definition.operands):
        return None
    if definition.op == "cast" and definition.operands[0].definition and definition.operands[0].definition.op == "xor":
        return _flip(gang, definition.operands[0])  # a sum could have wrapped before it was widened
    if definition.op not in ("add", "xor"):
        return None
    for moving, fixed in (definition.operands, definition.operands[::-1]):
        if gang.is_uniform(fixed):
            if definition.op == "add":
                return _flip(gang, moving)
            shape = gang.shapes.of(moving)
            aligned = shape.step == 1 and shape.modulus >= gang.width and shape.residue % gang.width == 0
            return fixed if aligned else None
    return None
