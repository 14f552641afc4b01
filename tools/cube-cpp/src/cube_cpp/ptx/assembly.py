"""A helper function around one `asm` statement."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cube_ir.types import F32, F64, Scalar
from cube_lower.namer import string_literal

_WIDTH = 112

DEFINITIONS = {
    "shared_address": "FUNCTION u32 shared_address(const void* at) { return u32(__cvta_generic_to_shared(at)); }",
    "TensorMap": "// What cuTensorMapEncodeTiled makes.\nstruct alignas(64) TensorMap { u64 opaque[16]; };",
    "pin": """
// Keeps the compiler from moving an access to these registers across this point.
template <int count> FUNCTION void pin(f32* registers) {
#pragma unroll
    for (int i = 0; i < count; i++) asm volatile("" : "+f"(registers[i]) : : "memory");
}
template <int count> FUNCTION void pin(i32* registers) {
#pragma unroll
    for (int i = 0; i < count; i++) asm volatile("" : "+r"(registers[i]) : : "memory");
}
""",
    "stop_launch": """
// After a fault. A unit that only returned could leave others waiting for ever at an mbarrier or in a warpgroup.
FUNCTION void stop_launch(cube::Fault fault) {
    while (*(volatile i64*)&fault->site <= 0) {}
    __trap();
}
""",
}


class Operand(NamedTuple):
    """A parameter of the helper, and the registers that the PTX sees of it."""

    declaration: str
    constraint: str
    expressions: Sequence[str]


def constraint(type: Scalar) -> str:
    return {F32: "f", F64: "d"}.get(type) or {16: "h", 32: "r", 64: "l"}[type.bits]


def value(name: str, type: Scalar) -> Operand:
    return Operand(f"{type} {name}", constraint(type), [name])


def values(name: str, types: Sequence[Scalar], written: bool = False) -> Operand:
    """Several of one type, which the PTX takes as a list."""
    names, (reference, output) = [f"{name}{place}" for place in range(len(types))], ("&", "=") if written else ("", "")
    declaration = ", ".join(f"{type}{reference} {each}" for type, each in zip(types, names, strict=True))
    return Operand(declaration, output + constraint(types[0]), names)


def shared(name: str) -> Operand:
    return Operand(f"const void* {name}", "r", [f"cube::shared_address({name})"])


class Helper(NamedTuple):
    """In `text`, `$name` stands for an operand's registers. Written operands come first, in the order of the call."""

    name: str
    text: str
    operands: Mapping[str, Operand] = {}
    pure: bool = False  # it neither touches memory nor waits for anything

    def definition(self) -> str:
        numbers, outputs, inputs = {}, list[str](), list[str]()
        for name, operand in self.operands.items():
            first = len(outputs) + len(inputs)
            numbers[name] = ", ".join(f"%{first + place}" for place in range(len(operand.expressions)))
            side = outputs if operand.constraint[0] in "=+" else inputs
            side += [f'"{operand.constraint}"({expression})' for expression in operand.expressions]
        text = re.sub(r"\$(\w+)", lambda match: numbers[match[1]], self.text)
        parameters = ", ".join(operand.declaration for operand in self.operands.values())
        statement = asm_statement(text, outputs, inputs, volatile=True, touches_memory=not self.pure)
        body = statement.replace("\n", "\n    ")
        return f"static __device__ __forceinline__ void {self.name}({parameters}) {{\n    {body}\n}}"


def asm_statement(
    text: str, outputs: Sequence[str], inputs: Sequence[str], volatile: bool, touches_memory: bool
) -> str:
    sections = [", ".join(outputs), ", ".join(inputs), *(['"memory"'] if touches_memory else [])]
    head = "asm volatile(" if volatile else "asm("
    if len(line := f"{head}{string_literal(text)}{''.join(f' : {each}'.rstrip() for each in sections)});") <= _WIDTH:
        return line
    lines = [string_literal(piece) for piece in _wrapped(text)]
    for section in sections:
        first, *rest = [piece.strip() for piece in _wrapped(section)] or [""]
        lines += [f": {first}".strip(), *(f"  {piece}" for piece in rest)]
    return "\n    ".join([head, *lines]) + ");"


def _wrapped(text: str) -> list[str]:
    """Pieces that join to `text`, cut after a comma or a line where possible."""
    return re.findall(rf"(?s)[^\n]{{1,{_WIDTH - 8}}}(?:\n|\Z)|.{{1,{_WIDTH - 8}}}, |.+?(?:, |\n|\Z)", text)
