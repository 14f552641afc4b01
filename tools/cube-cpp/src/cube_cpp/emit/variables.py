"""Decides which values are written inside the expression that uses them, and which share a variable.

    %p = mul %a, %b
    %next = add %sum, %p        sum += a * b;
    yield %next

Positions count down from the end of the kernel, so a use with a lower position comes later.
"""

from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Region, Value
from cube_ir.ops import LOOPS, OPS
from cube_lower.structure import carried, first_slot

POSITIONS = ("unit_pos", "cube_pos", "cube_count")
METADATA = ("shape", "stride")
_MOVABLE = ("load", "trunc_div", "trunc_mod", "truncate")  # besides the pure ops


class _Use(NamedTuple):
    position: int  # where the statement that evaluates it stands
    region: Region | None  # None if the value must be in a variable
    writes: int  # the number of writes to memory after it


class Variables:
    def __init__(self, body: Region) -> None:
        self.inlined: set[Value] = set()
        self.homes: dict[Value, Value] = {}  # by value, the one whose variable it is assigned to
        self._uses: defaultdict[Value, list[_Use]] = defaultdict(list)
        self._spans: dict[Instruction, tuple[int, int]] = {}
        self._ends: dict[Region, int] = {}
        self._owners: dict[Value, Region] = {}
        self._position = self._writes = 0
        self._find_uses(body, None)
        self._positions = {value: sorted(use.position for use in uses) for value, uses in self._uses.items()}
        self._occupants: dict[Value, Value] = {}  # by a result with a home, what its variable held before
        for instruction in body.walk():
            self._share(instruction)

    def is_used(self, value: Value) -> bool:
        return value in self._positions

    def home(self, value: Value) -> Value:
        return self.homes.get(value, value)

    def _use(self, region: Region | None) -> _Use:
        self._position += 1
        return _Use(self._position, region, self._writes)

    def _add(self, values: list[Value], uses: list[_Use]) -> None:
        for value in values:
            if uses and not isinstance(value, Constant):
                self._uses[value] += uses

    def _find_uses(self, region: Region, parent: Instruction | None) -> None:
        self._add(region.results, [self._use(None)])
        self._ends[region] = self._position
        for instruction in reversed(region.body):
            op, operands, effects = instruction.op, instruction.operands, OPS[instruction.op].effects
            self._owners.update(dict.fromkeys(instruction.results, region))
            last = self._use(None)
            if op == "for":  # its stop and step are read on every trip
                self._add(operands[1:3], [last])
                operands = [operands[0], *operands[3:]]
            elif op == "break_if":
                assert parent is not None
                pairs = zip(operands[1:], parent.results, strict=True)
                operands = [operands[0], *(value for value, result in pairs if result in self._uses)]
            for inner in reversed(instruction.regions):
                self._find_uses(inner, instruction)
            self._writes += bool(effects.writes) or op == "atomic_load"
            own = self._use(None if op == "print" else region)
            self._spans[instruction] = own.position, last.position
            if self._is_inlined(instruction, region):
                self.inlined.add(instruction.result)
                self._add(operands, self._uses.get(instruction.result, []))
            else:
                self._add(operands, [own])

    def _is_inlined(self, instruction: Instruction, region: Region) -> bool:
        op = instruction.op
        if not (OPS[op].effects.speculate or op in _MOVABLE):
            return False
        result, uses = instruction.result, self._uses.get(instruction.result, [])
        if op == "cast" and result.scalar.is_integer and instruction.operands[0].scalar.is_integer:
            source = instruction.operands[0]
            is_cheap = result.scalar.bits >= source.scalar.bits or _is_given(source)
            if is_cheap and result.name in ("", source.name):
                return True
        if op in POSITIONS or op in METADATA:
            return not result.name or result.name.startswith(op)  # the builtin's own name says nothing new
        if result.name:
            return False
        return len(uses) == 1 and uses[0].region is region and (op != "load" or uses[0].writes == self._writes)

    def _share(self, instruction: Instruction) -> None:
        if instruction.op in LOOPS:
            (region,) = instruction.regions
            for argument, result, following in zip(
                carried(instruction), instruction.results, region.results, strict=True
            ):
                self.homes[argument] = self.home(result)
                self._assign(following, self.home(result), argument, region)
            return
        for region in instruction.regions:
            results = instruction.results[instruction.op == "attempt" :]
            for result, yielded in zip(results, region.results, strict=True):
                self._assign(yielded, self.home(result), self._occupants.get(result), region)

    def _assign(self, value: Value, home: Value, occupant: Value | None, region: Region) -> None:
        """Has `value` computed straight into the variable of `home`, if nothing later reads what that holds."""
        if self._owners.get(value) is not region or value in self.homes or value in self.inlined:
            return
        definition = value.definition
        assert definition is not None
        if definition.op == "attempt":
            return
        if occupant is not None:
            first, last = self._spans[definition]
            allowed = 0
            if definition.op in LOOPS:
                start = definition.operands[first_slot(definition) + definition.results.index(value)]
                last, allowed = first + 1, int(start is occupant)
            positions = self._positions.get(occupant, [])
            if bisect_left(positions, last) - bisect_left(positions, self._ends[region]) > allowed:
                return
            self._occupants[value] = occupant
        self.homes[value] = home


def _is_given(value: Value) -> bool:
    return value.definition is not None and value.definition.op in (*POSITIONS, *METADATA)
