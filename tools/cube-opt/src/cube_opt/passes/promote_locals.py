"""Replaces each element of a local array that only constants index by a value, carried through control flow.

%a = local {count=2}
store %a, 0, %x                        %v = if %c { yield %y } else { yield %x }
if %c { store %a, 0, %y }
%v = load %a, 0
"""

from collections.abc import Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.types import BOOL, Scalar
from cube_lower.effects import accessed_type
from cube_opt.passes.combine import Combiner

MOST_ELEMENTS = 256

Element = tuple[Value, int]  # an array of the old kernel, and an index


def promote_locals(kernel: Kernel) -> Kernel:
    arrays = _promotable(kernel)
    return _Promoter(kernel, arrays).run(kernel) if arrays else kernel


def _promotable(kernel: Kernel) -> dict[Value, Scalar]:
    """The arrays to replace, each with the type that its elements are kept in."""
    used: dict[Value, set[Value]] = {top.result: set() for top in kernel.body.body if top.op == "local"}
    types: dict[Value, Scalar] = {}
    for instruction in kernel.body.walk() if used else ():
        if instruction.op in ("load", "store") and (array := instruction.operands[0]) in used:
            index, type = instruction.operands[1], accessed_type(instruction)
            kept = types.setdefault(array, type)
            used[array].add(index)
            same_bits = type is kept or (type.bits == kept.bits and type is not BOOL)
            if not (isinstance(index, Constant) and same_bits and len(used[array]) <= MOST_ELEMENTS):
                del used[array]
        elif instruction.operands:  # such as an accumulator, which `wgmma` writes behind the unit's back
            used.pop(instruction.operands[0], None)
    return {array: types[array] for array in used if array in types}


class _Promoter(Combiner):
    def __init__(self, kernel: Kernel, arrays: dict[Value, Scalar]) -> None:
        super().__init__(kernel)
        self._arrays = arrays
        self._contents: dict[Element, Value] = {}
        self._written: dict[Instruction, list[Element]] = {}
        self._loop_elements: list[Element] = []  # those that the innermost loop carries

    def _element(self, instruction: Instruction) -> Element | None:
        if instruction.op not in ("load", "store") or instruction.operands[0] not in self._arrays:
            return None
        array, index = instruction.operands[:2]
        assert isinstance(index, Constant)
        return array, index.value

    def _written_by(self, instruction: Instruction) -> list[Element]:
        if not instruction.regions:
            return [element] if instruction.op == "store" and (element := self._element(instruction)) else []
        if instruction not in self._written:
            inside = (inner for region in instruction.regions for inner in region.body)
            self._written[instruction] = [*dict.fromkeys(e for inner in inside for e in self._written_by(inner))]
        return self._written[instruction]

    def _read(self, elements: Sequence[Element]) -> list[Value]:
        return [self._contents.get(element) or Constant(self._arrays[element[0]], 0) for element in elements]

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if element := self._element(instruction):
            if instruction.op == "load":
                return [self.build("bitcast", *self._read([element]), type=instruction.result.type)]
            self._contents[element] = self.build("bitcast", operands[2], type=self._arrays[element[0]])
            return ()
        if instruction.op == "break_if":
            return self.copy(instruction, operands + self._read(self._loop_elements))
        if not instruction.regions:
            return self.copy(instruction, operands)

        elements, is_loop = self._written_by(instruction), instruction.op != "if"
        before = self._read(elements)
        regions = [self._carry(region, elements, before, is_loop) for region in instruction.regions]
        types = [value.type for value in (*instruction.results, *before)]
        results = self.build.append(instruction.op, operands + before if is_loop else operands, types, None, regions)
        self._contents.update(zip(elements, results[len(instruction.results) :], strict=True))
        return results[: len(instruction.results)]

    def _carry(self, region: Region, elements: list[Element], before: list[Value], is_loop: bool) -> Region:
        """A copy of the region that also yields `elements`; a loop's takes them too."""
        outer = self._loop_elements
        arguments = [Value(old.type, old.name) for old in region.arguments]
        slots = [Value(self._arrays[array], array.name) for array, _ in elements] if is_loop else []
        self._contents.update(zip(elements, slots or before, strict=True))
        self._loop_elements = elements if is_loop else outer
        with self.build.region(arguments + slots) as copy:
            copy.results = self.inline(region, arguments) + self._read(elements)
        self._loop_elements = outer
        return copy
