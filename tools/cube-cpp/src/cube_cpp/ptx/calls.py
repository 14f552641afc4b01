"""The statements for one instruction."""

from collections.abc import Sequence

from cube_cpp.emit.expressions import Expressions
from cube_cpp.ptx import copies, matrices
from cube_cpp.ptx.assembly import DEFINITIONS, asm_statement, constraint
from cube_ir.ir import Instruction, Value
from cube_ir.nvidia.layouts import DESCRIPTOR_REACH, Descriptor
from cube_ir.types import BF16, F16, Buffer

_HELPERS = {
    "mma": matrices.mma,
    "ldmatrix": matrices.matrix,
    "stmatrix": matrices.matrix,
    "wgmma": matrices.wgmma,
    "cp_async": copies.cp_async,
    "tma_load": copies.tma,
    "tma_store": copies.tma,
}


def statements(instruction: Instruction, results: Sequence[str], expressions: Expressions,
               accumulators: Sequence[Value]) -> list[str]:  # fmt: skip
    """`results` names the variables to assign to, and `accumulators` the arrays that any `wgmma` writes."""
    op, attributes, definitions = instruction.op, instruction.attributes, expressions.helpers.definitions
    definitions |= DEFINITIONS
    if op in ("asm", "pure_asm"):
        return [_asm(instruction, results, expressions)]
    arguments = _arguments(instruction, expressions)
    if op == "wgmma_descriptor":
        fields = Descriptor(0, attributes["leading"], attributes["stride"], attributes["swizzle"]).pack()
        address = f"cube::shared_address({arguments[0]}) & {DESCRIPTOR_REACH - 1:#x}"
        return [f"{results[0]} = {fields:#x}ull | ({address}) >> 4;"]
    if op == "wgmma_fence_operand":
        return [f"cube::pin<{attributes['count']}>({arguments[0]});"]
    helper = _HELPERS.get(op, copies.synchronising)(instruction)
    definitions[helper.name] = helper.definition()
    call = f"cube::{helper.name}({', '.join([*results, *arguments])});"
    # To the compiler a `wgmma` is done at once, so it would happily move a read above the wait.
    pins = [
        f"cube::pin<{array.definition.attributes['count']}>({expressions.of(array).text});"
        for array in accumulators
        if array.definition
    ]
    return [*pins, call] if op == "wgmma_fence" else [call, *pins] if op == "wgmma_wait_group" else [call]


def _arguments(instruction: Instruction, expressions: Expressions) -> list[str]:
    """A buffer and its index make one address."""
    attributes, operands = instruction.attributes, [*instruction.operands]
    if place := copies.left_out(instruction):
        del operands[place]
    arguments, remaining = [], iter(operands)
    if "box" in attributes:
        arguments.append(expressions.tensor_maps[next(remaining), attributes["box"], attributes["swizzle"]])
    for operand in remaining:
        text = expressions.of(operand).bare.text
        if isinstance(operand.type, Buffer):
            index = attributes["first"] if "first" in attributes else expressions.of(next(remaining)).bare.text
            text = f"&{text}[{index}]"
        arguments.append(text)
    return arguments


def _asm(instruction: Instruction, results: Sequence[str], expressions: Expressions) -> str:
    def register(value: Value, text: str, prefix: str) -> str:
        if value.scalar in (F16, BF16):  # these are classes, which `asm` does not take
            text = f"reinterpret_cast<u16&>({text})" if prefix else f"cube::bit_cast<u16>({text})"
        return f'"{prefix}{constraint(value.scalar)}"({text})'

    outputs = [register(value, name, "=") for value, name in zip(instruction.results, results, strict=True)]
    inputs = [register(value, expressions.of(value).text, "") for value in instruction.operands]
    impure = instruction.op == "asm"
    return asm_statement(instruction.attributes["text"], outputs, inputs, volatile=impure, touches_memory=impure)
