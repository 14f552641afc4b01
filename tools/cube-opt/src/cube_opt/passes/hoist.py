"""Moves what does not change from trip to trip out of loops.

    for 0, %n, 1 (%k) {                 %b = mul %a, %a
      check_index %j, %m                %runs = lt 0, %n
      %v = load %x, %j                  if %runs {
      %b = mul %a, %a                     check_index %j, %m
      store %y, %k, %v                    %v = load %x, %j
    }                                     for 0, %n, 1 (%k) { store %y, %k, %v }
                                        }

A check or a load moves only if the first trip is sure to reach it. The checks that it passes on the way
are repeated ahead of it with the first trip's values, so the same fault comes first and still guards it.
An element that each trip loads and then stores, as in `out[i] += ...`, becomes a slot of the loop.
"""

from collections.abc import Sequence

from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS, Scope
from cube_ir.rewrite import Rewriter
from cube_lower.effects import Summaries, Summary, is_pure, may_alias, may_change
from cube_lower.folding import CHECKS
from cube_lower.patterns import trip_count
from cube_lower.structure import exits, first_slot
from cube_opt.addresses import Address, address_of, may_overlap
from cube_opt.passes.combine import combine

_DEEPEST_GUARD = 64  # each guard nests its loop one deeper
_LONGEST_SUMMING_LOOP = 256  # each element that might become a slot is compared with the whole body


def hoist(kernel: Kernel) -> Kernel:
    return _Hoister(kernel, memory=False).run(kernel)


def hoist_memory(kernel: Kernel) -> Kernel:
    hoisted = _Hoister(kernel, memory=True).run(kernel)
    return kernel if hoisted is kernel else combine(hoisted)  # what moved may now fold, or be shared


class _Hoister(Rewriter):
    """Copies each loop, inner ones first, and then takes the fresh copy apart."""

    def __init__(self, kernel: Kernel, memory: bool) -> None:
        super().__init__()
        self._kernel, self._memory = kernel, memory
        self._effects = Summaries()
        self._depth = 0
        self._moved = False

    def run(self, kernel: Kernel) -> Kernel:
        copy = super().run(kernel) if any(inner.op in LOOPS for inner in kernel.body.walk()) else kernel
        return copy if self._moved else kernel

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if not instruction.regions:
            return self.copy(instruction, operands)
        self._depth += 1
        results = [*self.copy(instruction, operands)]  # the loop may gain more
        self._depth -= 1
        if instruction.op not in LOOPS:
            return results
        body = self.build.current.body
        loop = body.pop()
        varying, length = set(loop.regions[0].arguments), len(body)
        _extract_pure(loop.regions[0], varying, body)
        self._moved |= len(body) > length
        if self._memory and (_surely_runs(loop) or self._can_guard(loop)):
            ahead, behind = _MemoryMotion(self._kernel, loop, varying, self._effects).run()
            if ahead:
                self._moved = True
                return self._guarded(loop, [*ahead, loop, *behind], len(results))
        body.append(loop)
        return results

    def _can_guard(self, loop: Instruction) -> bool:
        has_direction = isinstance(loop.operands[2], Constant)
        return has_direction and self._depth <= _DEEPEST_GUARD and self._effects.of(loop).sync == Scope.UNIT

    def _guarded(self, loop: Instruction, code: list[Instruction], count: int) -> list[Value]:
        """Emits `code`, which holds the loop, for the units that begin a trip. Gives the first `count` results."""
        results = loop.results[:count]
        if _surely_runs(loop):
            self.build.current.body += code
            return results
        start, stop, step, *slots = loop.operands
        assert isinstance(step, Constant)
        runs = self.build("lt", start, stop) if step.value > 0 else self.build("lt", stop, start)
        regions = [Region([], code, results), Region([], [], slots[:count])]
        return self.build.append("if", [runs], [result.type for result in results], None, regions)


def _surely_runs(loop: Instruction) -> bool:
    return loop.op == "loop" or bool(trip_count(*loop.operands[:3]))


def _extract_pure(region: Region, varying: set[Value], hoisted: list[Instruction]) -> None:
    """Moves the invariant pure instructions to `hoisted`. Inner loops have none left."""
    kept = []
    for instruction in region.body:
        if is_pure(instruction) and varying.isdisjoint(instruction.operands):
            hoisted.append(instruction)
            continue
        for inner in instruction.regions if instruction.op == "if" else ():
            _extract_pure(inner, varying, hoisted)
        varying.update(instruction.results)
        kept.append(instruction)
    region.body = kept


class _MemoryMotion:
    """Takes checks and loads out of one fresh loop."""

    def __init__(self, kernel: Kernel, loop: Instruction, varying: set[Value], effects: Summaries) -> None:
        self._kernel, self._loop, self._varying, self._effects = kernel, loop, varying, effects
        self._region = loop.regions[0]
        self._ahead, self._behind = Builder(), Builder()
        starts = loop.operands[: loop.op == "for"] + loop.operands[first_slot(loop) :]
        self._first_trip = dict(zip(self._region.arguments, starts, strict=True))
        self._moved: set[Instruction] = set()

    def run(self) -> tuple[list[Instruction], list[Instruction]]:
        """What must stand before the loop and after it."""
        whole, ahead = self._effects.of_region(self._region), self._ahead.current.body
        needed = 0  # how much of `ahead` leads up to something that moved; the rest was repeated in vain
        for instruction in self._region.body:
            op, operands = instruction.op, instruction.operands
            invariant = self._varying.isdisjoint(operands)
            steady = op == "load" and invariant and not may_change(self._kernel, whole, operands[0])
            if steady or (invariant and (op in CHECKS or is_pure(instruction))):
                ahead.append(instruction)
                self._moved.add(instruction)
                self._varying.difference_update(instruction.results)
                needed = len(ahead)
            elif op == "load" and invariant and self._carry(instruction, whole):
                needed = len(ahead)
            elif is_pure(instruction) or op in CHECKS:
                if not self._repeat(instruction) and op in CHECKS:
                    break
            elif instruction.regions or (effects := self._effects.of(instruction)).visible or effects.orders:
                break
        self._region.body = [instruction for instruction in self._region.body if instruction not in self._moved]
        return ahead[:needed], self._behind.current.body

    def _repeat(self, instruction: Instruction) -> bool:
        """Puts a copy with the first trip's values ahead of the loop, if those are known there."""
        operands = [self._first_trip.get(operand, operand) for operand in instruction.operands]
        if not self._varying.isdisjoint(operands):
            return False
        self._ahead.location = instruction.location
        types = [result.type for result in instruction.results]
        results = self._ahead.append(instruction.op, operands, types, instruction.attributes)
        self._first_trip.update(zip(instruction.results, results, strict=True))
        return True

    def _carry(self, load: Instruction, whole: Summary) -> bool:
        """Makes a slot of the loaded element, if one later store is all else that can touch it."""
        loop, region = self._loop, self._region
        if whole.orders or len(region.body) > _LONGEST_SUMMING_LOOP or exits(loop):
            return False
        address = address_of(load)
        touching = [inner for inner in region.body if self._may_touch(inner, address)]
        store = touching[-1]
        if touching != [load, store] or store.op != "store" or address_of(store) != address:
            return False
        self._ahead.location, self._behind.location = load.location, store.location
        argument, result = load.result, Value(address.type)
        argument.definition, result.definition = None, loop
        loop.operands.append(self._ahead("load", *load.operands, type=address.type))
        loop.results.append(result)
        region.arguments.append(argument)
        region.results.append(store.operands[2])
        self._behind.effect("store", *load.operands, result)
        self._moved.update(touching)
        return True

    def _may_touch(self, instruction: Instruction, address: Address) -> bool:
        if instruction.op in ("load", "store"):
            return may_overlap(self._kernel, address_of(instruction), address)
        effects = self._effects.of(instruction)
        return any(may_alias(self._kernel, place, address.buffer) for place in effects.reads | effects.writes)
