"""Reads a table of constants: by permuting registers if it is small, and otherwise from memory."""

from collections.abc import Sequence

from cube_ir.ir import Constant, Instruction
from cube_llvm_cpu.emit.function import Register, constant_register, literal
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.permute import permute_vector


def emit_table_entry(gang: Gang, instruction: Instruction) -> Register:
    code, machine, type = gang.code, gang.machine, instruction.result.scalar
    entries = [constant_register(Constant(type, bits)) for bits in instruction.attributes["bits"]]
    places = code.binary("and", gang.either(instruction.operands[0]), len(entries) - 1)
    lanes = machine.lanes * 4 // type.size
    if places.lanes >= lanes and len(entries) <= machine.most_permuted(type.size):
        parts = code.split(code.resize(places, f"i{type.bits}", signed=False), lanes)
        return code.join([pick(gang, entries, part) for part in parts])
    zeros = literal(entries[0].element, 0, places.lanes)
    pointers = code.address(code.constant_array(entries), zeros.element, places)
    if not places.lanes:
        return code.load(zeros, pointers, type.size)
    gang.remark(instruction, "gather")
    return code.intrinsic("masked.gather", pointers, literal("i1", 1, places.lanes), zeros, like=zeros)


def pick(gang: Gang, entries: Sequence[Register], places: Register) -> Register:
    """For one hardware vector of places. A permute takes two registers; a bit of the place chooses among more."""
    code, half = gang.code, len(entries) // 2
    if half <= places.lanes:
        texts = [*map(str, entries)] * max(places.lanes // len(entries), 1)
        return permute_vector(gang, Register(entries[0].element, len(texts), f"<{', '.join(texts)}>"), places)
    low, high = pick(gang, entries[:half], places), pick(gang, entries[half:], places)
    return code.select(code.compare("ne", code.binary("and", places, half), 0), high, low)
