"""The C++ expression for each instruction that has no regions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cube_cpp.emit import operators
from cube_cpp.emit.syntax import Expr, convert, literal
from cube_cpp.emit.variables import METADATA, POSITIONS
from cube_cpp.spelling import spelling_of
from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.types import BOOL, F32, F64, I32, I64, U32, Buffer
from cube_lower.effects import accessed_type
from cube_lower.patterns import reciprocal_of
from cube_lower.ranges import ranges

if TYPE_CHECKING:
    from cube_cpp.emit.helpers import Helpers

#: For the calls that convert their other operands anyway, the places of those whose type chooses an overload.
_EXACT_PLACES = {"shuffle": (1,), "stays_in_bounds": ()}


class Expressions:
    """`strict` keeps each float operation's own rounding, as expansions need."""

    def __init__(self, kernel: Kernel, helpers: Helpers, strict: bool = False) -> None:
        self.dialect = helpers.dialect
        self.ranges = ranges(kernel)
        self.known: dict[Value, Expr] = {}  # for a buffer, its pointer
        self.metadata: dict[tuple[str, Value, int], Expr] = {}  # by op, array and axis
        self.qualifiers: dict[Value, str] = {}  # by buffer, what a pointer into it starts with
        self.punned: set[Value] = set()  # the buffers whose memory is accessed as several types
        self.tensor_maps: dict[tuple[Value, tuple[int, ...], int], str] = {}  # by array, box and swizzle
        self.helpers, self._strict, self._fast = helpers, strict, kernel.fast_math

    def of(self, value: Value) -> Expr:
        return literal(value, self.dialect) if isinstance(value, Constant) else self.known[value]

    def spell(self, instruction: Instruction) -> Expr:
        """An op without a result is given the type bool."""
        op, dialect, attributes = instruction.op, self.dialect, instruction.attributes
        operands = [self.of(operand) for operand in instruction.operands]
        type = instruction.results[0].scalar if instruction.results else BOOL
        if op in POSITIONS:
            position = Expr(f"{dialect.calls[op]}.{'xyz'[attributes['axis']]}", U32)
            return convert(convert(position, I32, exact=True), I64, exact=True)
        if op in METADATA:
            return convert(self.metadata[op, instruction.operands[0], attributes["axis"]], I64, exact=True)
        if op == "load":
            return Expr(self.hinted(instruction) or self.element(instruction, may_alias=True), type)
        fast = self._fast or attributes.get("fast", False)
        if not fast and _hides_a_product(instruction):
            return self._unfused(instruction)
        form = spelling_of(instruction, dialect, "fast" if fast else "strict" if self._strict else "")
        if form is None:
            spelt = operators.spell(instruction, operands, self.ranges, dialect)
            return spelt or self.helpers.call(instruction, operands, fast)
        if operands and isinstance(instruction.operands[0].type, Buffer):
            space, address = dialect.spaces[instruction.operands[0].buffer.space], f"&{self.element(instruction)}"
            return Expr(form.format(address, *(each.text for each in operands[2:]), space=space), type)
        exact = _EXACT_PLACES.get(op, range(len(operands)))
        texts = [each.text if place in exact else each.bare.text for place, each in enumerate(operands)]
        return Expr(form.format(*texts), type)

    def _unfused(self, instruction: Instruction) -> Expr:
        """Spelt as in a helper, whose roundings stay as they are."""
        (first, second), type = instruction.operands, instruction.result.scalar
        if instruction.op == "div" and (reciprocal := reciprocal_of(second)):
            instruction = Instruction("mul", [first, reciprocal], [Value(type)], {}, [], None)
        operands = [self.of(operand) for operand in instruction.operands]
        if form := spelling_of(instruction, self.dialect, "strict"):
            return Expr(form.format(*(each.text for each in operands)), type)
        spelt = self._strict and operators.spell(instruction, operands, self.ranges, self.dialect)
        return spelt or self.helpers.call(instruction, operands, fast=False)

    def hinted(self, access: Instruction) -> str:
        """The call for a load or store whose cache hint the language can follow; otherwise nothing."""
        if "cache" not in access.attributes:
            return ""
        form, buffer = self.dialect.calls.get(f"{access.op} {access.attributes['cache']}"), access.operands[0]
        # The compiler does not know that such a load reads memory.
        safe = access.op == "store" or self.qualifiers[buffer].startswith("const")
        if not (form and safe and buffer.buffer.space == "global") or accessed_type(access) is BOOL:
            return ""
        return form.format(f"&{self.element(access)}", *(self.of(value).text for value in access.operands[2:]))

    def run(self, access: Instruction) -> str:
        """The memory that a `load_run` or `store_run` names."""
        (buffer, index, *stored), element = access.operands, access.attributes["element"]
        values, pointer, qualifier = stored or access.results, self.known[buffer].text, self.qualifiers[buffer]
        pointer = pointer if element == buffer.scalar.name else f"(({qualifier}{element}*){pointer})"
        return f"*({qualifier}cube::Run<{values[0].type}, {len(values)}>*)&{pointer}[{self.of(index).bare.text}]"

    def element(self, access: Instruction, *, may_alias: bool = False) -> str:
        """The memory that an access names. With `may_alias`, a buffer of several types is reached through `Any`."""
        buffer, index = access.operands[:2]
        pointer, type = self.known[buffer].text, accessed_type(access)
        at = f"[{self.of(index).bare.text}]"
        if buffer in self.punned and may_alias:
            return f"(({self.qualifiers[buffer]}cube::Any<{type}>*){pointer}){at}.value"
        return pointer + at if type is buffer.scalar else f"(({self.qualifiers[buffer]}{type}*){pointer}){at}"


def _hides_a_product(instruction: Instruction) -> bool:
    """GPU compilers make products of `x + x`, and of `x / y` if they find `y` to be a power of two, and fuse those."""
    op, operands = instruction.op, instruction.operands
    if op not in ("add", "div") or operands[0].type not in (F32, F64):
        return False
    return operands[0] is operands[1] if op == "add" else not isinstance(operands[0], Constant)
