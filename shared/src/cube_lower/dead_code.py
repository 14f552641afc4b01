"""Removes what cannot change the kernel's outcome: instructions, `if` results, loop slots and unread arrays.

%a, %b = for 0, %n, 1, 0, 1 (%k, %sum, %product) {        %a = for 0, %n, 1, 0 (%k, %sum) {
  %s = add %sum, %k                                         %s = add %sum, %k
  %p = mul %product, %k                                     yield %s
  yield %s, %p                                            }
}                                                         store %out, 0, %a
store %out, 0, %a
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import LOOPS, OPS
from cube_lower.effects import is_barrier
from cube_lower.structure import carried, exits, first_slot

Node = Value | Instruction


def remove_dead_code(kernel: Kernel) -> Kernel:
    return replace(kernel, body=_Sweeper(_Marker(kernel).live()).region(kernel.body, None))


def live_nodes(kernel: Kernel, *roots: Node) -> set[Node]:
    """What the kernel's effects, and `roots`, depend on."""
    return _Marker(kernel).live(*roots)


class _Marker:
    """Finds what each instruction and value needs, and follows that from the effects that matter."""

    def __init__(self, kernel: Kernel) -> None:
        self._needs: defaultdict[Node, list[Node]] = defaultdict(list)
        self._roots: list[Node] = []
        self._retires: list[Instruction] = []
        self._has_barrier = False
        self._region(kernel.body, None)

    def live(self, *roots: Node) -> set[Node]:
        live: set[Node] = set()
        pending = [*roots, *self._roots, *(self._retires if self._has_barrier else ())]
        while pending:
            node = pending.pop()
            if not isinstance(node, Constant) and node not in live:
                live.add(node)
                pending += self._needs.get(node, ())
                if isinstance(node, Value) and node.definition is not None:
                    pending.append(node.definition)
        return live

    def _region(self, region: Region, parent: Instruction | None) -> None:
        needs = self._needs
        for instruction in region.body:
            op, operands = instruction.op, instruction.operands
            needs[instruction] = [*operands[: _CONTROL_OPERANDS.get(op)], *((parent,) if parent else ())]
            effects = OPS[op].effects
            if op == "break_if":
                assert parent is not None
                needs[parent].append(instruction)
            elif op == "retire":
                self._retires.append(instruction)
            elif op == "store" and _is_allocation(operands[0]):
                needs[operands[0]].append(instruction)
            elif effects.visible or effects.writes:
                self._roots.append(instruction)
                self._has_barrier |= is_barrier(instruction)
            if instruction.regions:
                self._structure(instruction)

    def _structure(self, instruction: Instruction) -> None:
        needs = self._needs
        for region in instruction.regions:
            self._region(region, instruction)
            if instruction.op == "if":
                for result, yielded in zip(instruction.results, region.results, strict=True):
                    needs[result].append(yielded)
            elif instruction.op not in LOOPS:
                needs[instruction] += region.results
        if instruction.op in LOOPS:
            starts, leaving = instruction.operands[first_slot(instruction) :], exits(instruction)
            for slot, (argument, result) in enumerate(zip(carried(instruction), instruction.results, strict=True)):
                needs[argument] += starts[slot], instruction.regions[0].results[slot]
                needs[result] += [exit.operands[1 + slot] for exit in leaving]
                if instruction.op == "for":
                    needs[result].append(argument)


#: How many leading operands an op needs whichever of its results are used.
_CONTROL_OPERANDS = {"for": 3, "loop": 0, "break_if": 1}


def _is_allocation(buffer: Value) -> bool:
    return buffer.definition is not None and buffer.definition.op in ("shared", "local")


class _Sweeper:
    """Copies the live part. It needs no builder, for nothing changes but what is left out."""

    def __init__(self, live: set[Node]) -> None:
        self._live = live
        self._values: dict[Value, Value] = {}

    def region(self, region: Region, parent: Instruction | None) -> Region:
        arguments, yields = region.arguments, region.results
        if parent is not None and parent.op in LOOPS:
            arguments = arguments[: parent.op == "for"] + [carried(parent)[slot] for slot in self._slots(parent)]
        copy = Region(self._define(arguments))
        copy.body = [self._instruction(inner, parent) for inner in region.body if inner in self._live]
        if parent is not None and parent.op in ("if", *LOOPS):
            yields = [yields[slot] for slot in self._slots(parent)]
        copy.results = self._lookup(yields)
        return copy

    def _instruction(self, old: Instruction, parent: Instruction | None) -> Instruction:
        operands, results = old.operands, old.results
        if old.op == "break_if":
            assert parent is not None
            # Where the result is unused, leaving with the slot's own value costs a back end least.
            slots, own = self._slots(parent), carried(parent)
            used = [operands[1 + slot] if parent.results[slot] in self._live else own[slot] for slot in slots]
            operands = [operands[0], *used]
        elif old.op == "if" or old.op in LOOPS:
            slots = self._slots(old)
            results = [results[slot] for slot in slots]
            if old.op != "if":
                first = first_slot(old)
                operands = operands[:first] + [operands[first + slot] for slot in slots]
        operands = self._lookup(operands)
        regions = [self.region(region, old) for region in old.regions]
        return Instruction(old.op, operands, self._define(results), old.attributes, regions, old.location)

    def _slots(self, instruction: Instruction) -> list[int]:
        results = instruction.results
        arguments = results if instruction.op == "if" else carried(instruction)
        return [slot for slot, result in enumerate(results) if result in self._live or arguments[slot] in self._live]

    def _define(self, values: Sequence[Value]) -> list[Value]:
        copies = [Value(value.type, value.name) for value in values]
        self._values.update(zip(values, copies, strict=True))
        return copies

    def _lookup(self, values: Sequence[Value]) -> list[Value]:
        """A dead value is left only as the start or the next value of a slot that the loop never reads."""
        return [
            value if isinstance(value, Constant) else self._values.get(value) or self._parameter_or_zero(value)
            for value in values
        ]

    def _parameter_or_zero(self, value: Value) -> Value:
        return value if value in self._live else constant(value.scalar, 0)
