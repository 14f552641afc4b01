"""Fully unrolls loops whose trips constants decide.

    loop 2 (%step) {
      %done = le %step, 0
      break_if %done, %step               store %x, 2, %v
      store %x, %step, %v                 store %x, 1, %v
      %half = shr %step, 1
      yield %half
    }

A loop is first run on its constants alone, to count its trips and the instructions that would be left.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from cube_ir import limits
from cube_ir.evaluate import fold
from cube_ir.ir import TRUE, Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import LOOPS, Scope
from cube_lower.effects import Summaries, is_pure
from cube_lower.folding import CHECKS
from cube_lower.patterns import trip_count
from cube_lower.structure import carried, exits, first_slot
from cube_opt.passes.combine import Combiner
from cube_opt.passes.promote_locals import MOST_ELEMENTS


class _Budget(NamedTuple):
    trips: int
    instructions: int  # left of the whole nest, without its checks
    may_hold_loops: bool = False


_PLAIN = _Budget(9, 150)
_WITH_BARRIERS = _Budget(16, 720)
_INDEXING_LOCALS = _Budget(MOST_ELEMENTS, 4096, may_hold_loops=True)
_STEPS_PER_INSTRUCTION = 8  # how much folding one surviving instruction may take

Known = Constant | None


class _Ending(NamedTuple):
    """How a loop ends when it is run on its constants."""

    results: list[Known]
    exit: tuple[int, Instruction] | None = None  # the trip and the `break_if`, unless a counter runs out


def unroll(kernel: Kernel) -> Kernel:
    instructions = [*kernel.body.walk()]
    return _Unroller(kernel, instructions).run(kernel) if any(map(_begins_constant, instructions)) else kernel


def _begins_constant(instruction: Instruction) -> bool:
    """Whether it is a loop that might unroll by itself."""
    if instruction.op not in LOOPS:
        return False
    known = [isinstance(operand, Constant) for operand in instruction.operands]
    if instruction.op == "for":
        return all(known[:3])
    return any(known) or any(exit.operands[0] == TRUE for exit in exits(instruction))


def _inputs(instruction: Instruction) -> Iterator[tuple[Value, list[Value]]]:
    """Each value of the instruction that unrolling could make constant, with those that must be constant first."""
    operands, results = instruction.operands, instruction.results
    if instruction.op in LOOPS:
        region, bounds, slots = instruction.regions[0], operands[: first_slot(instruction)], carried(instruction)
        if instruction.op == "for":
            yield region.arguments[0], bounds
        for slot, start, following, result in zip(slots, operands[len(bounds) :], region.results, results, strict=True):
            yield slot, [*bounds, start, following]
            yield result, [slot]
    elif instruction.op == "if":
        for place, result in enumerate(results):
            yield result, [operands[0], *(region.results[place] for region in instruction.regions)]
    elif is_pure(instruction) and operands:
        yield instruction.result, operands


def _loops_indexing_locals(instructions: list[Instruction]) -> set[Instruction]:
    """The loops whose unrolling would leave some small local array with constant indices only."""
    makers: dict[Value, Instruction] = {}
    inputs: dict[Value, list[Value]] = {}
    indices: dict[Value, list[Value]] = {}  # by array
    for instruction in instructions:
        if instruction.op == "local" and instruction.attributes["count"] <= MOST_ELEMENTS:
            indices[instruction.result] = []
        elif instruction.op in ("load", "store") and instruction.operands[0] in indices:
            indices[instruction.operands[0]].append(instruction.operands[1])
        for value, needed in _inputs(instruction):
            makers[value], inputs[value] = instruction, needed

    wanted: set[Instruction] = set()
    for pending in indices.values():
        seen: set[Value] = set()
        while pending and (isinstance(pending[-1], Constant) or pending[-1] in inputs):
            if (value := pending.pop()) in inputs and value not in seen:
                seen.add(value)
                pending += inputs[value]
        if not pending:  # else it stopped at a value that can never be constant
            wanted.update(makers[value] for value in seen)
    return wanted


def _counters(loop: Instruction, operands: Sequence[Value | None]) -> Iterator[list[Constant]] | None:
    """For each trip, the region's arguments that come before its slots. None if they are not constant."""
    if loop.op == "loop":
        return ([] for _ in count())
    start, stop, step = operands[:3]
    if not (isinstance(start, Constant) and isinstance(stop, Constant) and isinstance(step, Constant)):
        return None
    return (
        [constant(start.type, start.value + trip * step.value)] for trip in range(trip_count(start, stop, step) or 0)
    )


class _TooLong(Exception):
    pass


class _Unroller(Combiner):
    def __init__(self, kernel: Kernel, instructions: list[Instruction]) -> None:
        super().__init__(kernel)
        has_locals = any(instruction.op == "local" for instruction in kernel.body.body)
        self._indexing_locals = _loops_indexing_locals(instructions) if has_locals else set()
        self._effects = Summaries()
        self._room = limits.INSTRUCTIONS // 4 - len(instructions)

    def budget(self, loop: Instruction) -> _Budget:
        if loop in self._indexing_locals:
            return _INDEXING_LOCALS
        return _WITH_BARRIERS if self._effects.of(loop).sync >= Scope.CUBE else _PLAIN

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op in LOOPS and self._room > 0:
            trial = _Trial(self, self.budget(instruction))
            if ending := trial.run(instruction):
                self._room -= trial.size
                return self._unroll(instruction, operands, ending)
        return super().visit(instruction, operands)

    def _unroll(self, loop: Instruction, operands: list[Value], ending: _Ending) -> list[Value]:
        """Ends where the trial did. An exit's condition may not fold here, if it comes from a loop that stays."""
        region, slots = loop.regions[0], operands[first_slot(loop) :]
        for trip, counter in enumerate(_counters(loop, operands) or ()):
            self.values.update(zip(region.arguments, [*counter, *slots], strict=True))
            for inner in region.body:
                if inner.op != "break_if":
                    self.rewrite([inner])
                elif (trip, inner) == ending.exit:
                    return self.lookup(inner.operands[1:])
            slots = self.lookup(region.results)
        return slots


class _Trial:
    """Runs a loop on its integer constants, and counts in `size` the instructions that would be left."""

    def __init__(self, unroller: _Unroller, budget: _Budget) -> None:
        self.size = 0
        self._unroller = unroller
        self._steps = budget.instructions * _STEPS_PER_INSTRUCTION
        self._most = budget.instructions
        self._known: dict[Value, Known] = {}
        self._rolled_loops = 0

    def run(self, loop: Instruction) -> _Ending | None:
        try:
            return self._unrolled(loop, self._lookup(loop.operands))
        except _TooLong:
            return None

    def _lookup(self, values: Sequence[Value]) -> list[Known]:
        known, outside = self._known, self._unroller.values
        found = (v if isinstance(v, Constant) else known[v] if v in known else outside.get(v) for v in values)
        return [value if isinstance(value, Constant) else None for value in found]

    def _unrolled(self, loop: Instruction, operands: list[Known]) -> _Ending | None:
        """None if it stays a loop."""
        budget, region, slots = self._unroller.budget(loop), loop.regions[0], operands[first_slot(loop) :]
        counters, size, rolled = _counters(loop, operands), self.size, self._rolled_loops
        if counters is None or (loop.op == "for" and (trip_count(*filter(None, operands[:3])) or 0) > budget.trips):
            return None
        for trip, counter in enumerate(counters):
            self._known.update(zip(region.arguments, [*counter, *slots], strict=True))
            for inner in region.body:
                if inner.op != "break_if":
                    self._step(inner)
                elif (leaving := self._lookup(inner.operands))[0] is None:
                    return None
                elif leaving[0] == TRUE:
                    return _Ending(leaving[1:], (trip, inner)) if self._affordable(budget, size, rolled) else None
            if trip >= budget.trips or not self._affordable(budget, size, rolled):
                return None
            slots = self._lookup(region.results)
        return _Ending(slots)

    def _affordable(self, budget: _Budget, size: int, rolled: int) -> bool:
        return self.size - size <= budget.instructions and (budget.may_hold_loops or self._rolled_loops == rolled)

    def _region(self, region: Region) -> list[Known]:
        self._known.update(dict.fromkeys(region.arguments))
        for inner in region.body:
            self._step(inner)
        return self._lookup(region.results)

    def _step(self, instruction: Instruction) -> None:
        self._steps -= 1
        if self._steps < 0 or self.size > self._most:
            raise _TooLong
        results = self._evaluate(instruction, self._lookup(instruction.operands))
        if results is None:
            self.size += instruction.op not in CHECKS
            results = [None] * len(instruction.results)
        self._known.update(zip(instruction.results, results, strict=True))

    def _evaluate(self, instruction: Instruction, operands: list[Known]) -> list[Known] | None:
        """The results of an instruction that disappears, or None."""
        op, constants = instruction.op, [*filter(None, operands)]
        if op in LOOPS:
            size = self.size
            if ending := self._unrolled(instruction, operands):
                return ending.results
            self.size = size
            self._rolled_loops += 1
        elif op in ("if", "select") and operands[0] is not None:
            taken = not operands[0].bits
            return self._region(instruction.regions[taken]) if op == "if" else [operands[1 + taken]]
        elif len(constants) == len(operands) > 0 and is_pure(instruction):
            type = instruction.result.scalar
            if not (type.is_float or constants[0].type.is_float):
                return [fold(op, constants, type)]
        for region in instruction.regions:
            self._region(region)
        return None
