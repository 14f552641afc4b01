"""Makes a C++ function of each op that the language lacks, by expanding that op alone and printing the result.

%q: i64 = floor_div %a, %b        cube::floor_div_i64(a, b)
"""

from collections.abc import Sequence
from typing import Any

from cube_cpp import expansions
from cube_cpp.dialects import Dialect
from cube_cpp.emit.expressions import Expressions
from cube_cpp.emit.layout import Lines
from cube_cpp.emit.library import reserved_names
from cube_cpp.emit.statements import Statements
from cube_cpp.emit.syntax import Expr
from cube_cpp.passes.plane_masks import add_plane_masks
from cube_cpp.spelling import deciding_types, variant
from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Kernel, Parameter, Value
from cube_ir.ops import OPS
from cube_ir.types import Scalar
from cube_lower.dead_code import live_nodes, remove_dead_code
from cube_lower.faults import Sites
from cube_lower.namer import Namer


class Helpers:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.definitions: dict[str, str] = {}
        self._taken: dict[str, list[int]] = {}  # by helper, the places of the operands that it needs

    def call(self, instruction: Instruction, operands: Sequence[Expr], fast: bool) -> Expr:
        op, attributes = instruction.op, dict(instruction.attributes)
        words, mask = [*variant(instruction), *deciding_types(instruction)], None
        if "fast" in OPS[op].attributes:
            attributes["fast"] = fast
        words[1:1] = [name for name in ("fast", "inclusive") if attributes.get(name)]
        if op.startswith("plane_"):
            mask = instruction.operands[-2]
            is_whole = isinstance(mask, Constant) and mask.bits == mask.type.highest
            words.append(f"{'all' if is_whole else 'of'}{mask.scalar.bits}")
            mask = mask if is_whole else Value(mask.type, "active")
        name = "_".join(words)
        if name not in self._taken:
            self._define(*self._expand(name, instruction, attributes, mask), instruction.result.scalar)
        arguments = ", ".join(operands[place].bare.text for place in self._taken[name])
        return Expr(f"cube::{name}({arguments})", instruction.result.scalar)

    def _expand(self, name: str, instruction: Instruction, attributes: dict[str, Any],
                mask: Value | None) -> tuple[Kernel, list[Value]]:  # fmt: skip
        """The helper's body, and what stands in it for each operand. A plane op's last two are its mask and lane."""
        inputs = [Value(operand.type, hint) for operand, hint in zip(instruction.operands, "xyzw", strict=False)]
        own, given = inputs, []
        if mask is not None:
            own, given = inputs[:-2], [mask, Value(inputs[-1].type, "lane")]
            inputs = [*own, *given]
        build = Builder()
        build.effect("return", build(instruction.op, *own, type=instruction.result.type, **attributes))
        lanes = mask.scalar.bits if mask is not None else 1
        parameters = tuple(Parameter(value.name, value) for value in inputs if not isinstance(value, Constant))
        function = expansions.expand_first(Kernel(name, parameters, build.current, (lanes, 1, 1), lanes), given)
        if instruction.op in ("plane_reduce", "plane_scan"):
            function = add_plane_masks(function, self.dialect, given)
        return remove_dead_code(function), inputs

    def _define(self, function: Kernel, inputs: list[Value], result: Scalar) -> None:
        live = live_nodes(function)
        places = [place for place, value in enumerate(inputs) if value in live]
        expressions, namer = Expressions(function, self, strict=True), Namer(reserved_names(self.dialect))
        declared = []
        for value in (inputs[place] for place in places):
            expressions.known[value] = parameter = Expr(namer.name(value.name), value.scalar)
            declared.append(f"{parameter.type} {parameter.text}")
        lines = Lines()
        lines.add(f"FUNCTION {result} {function.name}({', '.join(declared)}) {{")
        rounded = (each.result for each in function.body.walk() if each.op in ("add", "sub", "mul", "div"))
        if self.dialect.strict and any(value.scalar.is_float for value in rounded):
            lines.add(self.dialect.strict)
        lines.block(Statements(function.body, expressions, namer, Sites()).write())
        self.definitions[function.name], self._taken[function.name] = "\n".join([*lines.lines, "}"]), places
