"""Runs a kernel's regions for one batch: every active unit does an instruction before any does the next."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cube_ir import arrays
from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Constant, Instruction, Region, Value
from cube_ir.ops import NVIDIA_OPS
from cube_lower.faults import DIVERGENT_BARRIER, Site
from cube_run.arrays.view import View
from cube_run.printing import from_bits, write_print
from cube_run.sim import fragments
from cube_run.sim.batch import Active, Batch
from cube_run.sim.memory import Memory, Storage
from cube_run.sim.order import Order
from cube_run.sim.plan import Plan
from cube_run.sim.planes import Planes
from cube_run.sim.races import Races, Sanitiser
from cube_run.sim.spins import FIRST_LOOK, SpinWatch


class Interpreter:
    def __init__(self, plan: Plan, batch: Batch, arguments: Mapping[Value, View | Constant],
                 storages: Mapping[Value, Storage], sanitiser: Sanitiser | None = None) -> None:  # fmt: skip
        self._plan, self._batch = plan, batch
        self._views = {value: view for value, view in arguments.items() if isinstance(view, View)}
        scalars = {value: arrays.from_constant(c)[()] for value, c in arguments.items() if isinstance(c, Constant)}
        self._values: dict[Value, Any] = {**plan.constants, **scalars, **self._views, **storages}
        self._enclosing: list[tuple[Instruction, Active]] = []  # each with the units that entered it
        planes = Planes(batch)
        self._order = order = Order(batch, planes, "fence" in plan.ops)
        self._memory = memory = Memory(batch, sanitiser or Races(plan, order))
        #: For each op that `arrays` does not evaluate: `handler(instruction, *operands)` gives the result, or
        #: the list of them if the op may have several. `break_if` is part of its loop.
        self.handlers: dict[str, Callable[..., Any]] = {
            "unit_pos": lambda instruction: batch.unit_pos(instruction.attributes["axis"]),
            "cube_pos": lambda instruction: batch.cube_pos(instruction.attributes["axis"]),
            "cube_count": lambda instruction: np.int64(batch.grid[instruction.attributes["axis"]]),
            "shape": self._shape,
            "stride": self._stride,
            "shared": lambda instruction: storages.get(instruction.result),
            "local": lambda instruction: storages.get(instruction.result),
            "load": memory.load,
            "store": memory.store,
            "atomic": memory.update,
            "atomic_cas": memory.update,
            "atomic_load": memory.load,
            "atomic_store": memory.store,
            "check_index": self._check_index,
            "check": self._check,
            "print": self._print,
            "sync_cube": lambda instruction: self._barrier(instruction, ~batch.retired),
            "sync_plane": lambda instruction: order.sync_plane(),
            "fence": lambda instruction: order.fence(),
            "retire": self._retire,
            "cube_any": self._cube_any,
            "plane_reduce": planes.reduce,
            "plane_scan": planes.scan,
            "plane_ballot": lambda instruction, condition: planes.ballot(condition),
            "plane_shuffle": planes.shuffle,
            "matrix_multiply": partial(fragments.multiply, planes),
            "if": self._if,
            "for": self._for,
            "loop": self._loop,
            "occupancy": lambda instruction: None,
            "has_ptx": lambda instruction: np.False_,
            "asm": self._asm,
            "pure_asm": self._asm,
        }
        if not plan.ops.isdisjoint(NVIDIA_OPS):
            from cube_run.sim.registers import Registers

            self.handlers |= Registers(batch, memory).handlers

    def run(self, region: Region, arguments: Sequence[Array] = (), leave: Callable[..., bool] = bool) -> list[Array]:
        """What the region yields. At a `break_if` it calls `leave`, and stops there if that says nobody is left."""
        values, rules = self._values, self._plan.rules
        values.update(zip(region.arguments, arguments, strict=True))
        for instruction in region.body:
            operands = [values[operand] for operand in instruction.operands]
            if rule := rules.get(instruction):
                values[instruction.results[0]] = rule(*operands)
            elif instruction.op == "break_if":
                if leave(*operands):
                    return []
            else:
                self._enclosing.append((instruction, self._batch.active))
                result = self.handlers[instruction.op](instruction, *operands)
                self._enclosing.pop()
                values.update(zip(instruction.results, result if type(result) is list else (result,), strict=False))
        return [values[result] for result in region.results]

    def _if(self, instruction: Instruction, condition: Array) -> list[Array]:
        batch, outer, regions = self._batch, self._batch.active, instruction.regions
        sides = outer.split(condition)
        if not (sides[0] and sides[1]):
            return self.run(regions[sides[0] is None])
        yielded: list[list[Array]] = [[], []]
        # The branch without a barrier goes first, so that the barrier knows of the units that retire there.
        for side in sorted((0, 1), key=lambda side: not self._plan.barrier_holders.isdisjoint(regions[side].body)):
            batch.active = sides[side] or outer
            yielded[side] = self.run(regions[side])
        batch.active = outer
        return [np.where(condition, *pair) for pair in zip(*yielded, strict=True)]

    def _for(self, instruction: Instruction, start: Array, stop: Array, step: Array, *initial: Array) -> list[Array]:
        exits, carried = _Exits(self._batch), [*initial]
        counter, remaining = start, _trip_count(start, stop, step)
        while not exits.leave(remaining == 0, *carried):
            carried = self.run(instruction.regions[0], [counter, *carried], exits.leave)
            if exits.done:
                break
            counter, remaining = counter + step, remaining - 1
        return exits.results

    def _loop(self, instruction: Instruction, *initial: Array) -> list[Array]:
        exits, carried = _Exits(self._batch), [*initial]
        watch, iteration = SpinWatch(instruction, self._batch), 0
        while not exits.done:
            if iteration >= FIRST_LOOK and self._is_stuck(watch, iteration, carried):
                raise watch.stuck()
            carried = self.run(instruction.regions[0], carried, exits.leave)
            iteration += 1
        return exits.results

    def _is_stuck(self, watch: SpinWatch, iteration: int, carried: list[Array]) -> bool:
        return watch.repeats_since(iteration, self._memory.changes, carried) is not None

    def _shape(self, instruction: Instruction, _: object) -> Array:
        return np.int64(self._views[instruction.operands[0]].shape[instruction.attributes["axis"]])

    def _stride(self, instruction: Instruction, _: object) -> Array:
        view = self._views[instruction.operands[0]]
        return np.int64(view.strides[instruction.attributes["axis"]] // view.element.size)

    def _check_index(self, instruction: Instruction, index: Array, extent: Array) -> None:
        active = self._batch.active
        if (place := active.first((index < 0) | (index >= extent))) is not None:
            index, extent = (int(active.take(values)[place]) for values in (index, extent))
            raise self._batch.fault(Site.of(instruction), place, index, extent)

    def _check(self, instruction: Instruction, condition: Array) -> None:
        if (place := self._batch.active.first(~condition)) is not None:
            raise self._batch.fault(Site.of(instruction), place)

    def _print(self, instruction: Instruction, *operands: Array) -> None:
        site, active = Site.of(instruction), self._batch.active
        columns = []
        for value, operand in zip(instruction.operands, operands, strict=True):
            bits = active.take(operand).view(arrays.bits_dtype(value.scalar))
            columns.append([from_bits(value.scalar, each) for each in bits.tolist()])
        for place in range(active.count):
            write_print(site, [column[place] for column in columns])

    def _asm(self, instruction: Instruction, *operands: Array) -> None:
        raise self._batch.finding("sim cannot run PTX, so it needs a fallback under 'has_ptx'", instruction, 0)

    def _retire(self, instruction: Instruction) -> None:
        self._batch.retired |= self._batch.active.mask

    def _barrier(self, instruction: Instruction, expected: Array) -> None:
        batch, here = self._batch, self._batch.active.mask
        reached = batch.by_cube(here & expected).any(axis=1)
        if not batch.active.is_full and (missing := expected & ~here & reached[batch.cube]).any():
            cube, unit = divmod(int(missing.argmax()), batch.kernel.units)
            place = batch.active.first(batch.cube == cube) or 0
            error = batch.fault(Site("barrier", DIVERGENT_BARRIER, instruction.location), place)
            note = f"{batch.name(batch.first + cube, unit)} neither reached it nor returned"
            partings = [each for each, entered in self._enclosing if entered.mask[missing.argmax()]]
            parted = (Diagnostic(f"{note}: it went another way here", each.location) for each in partings[-1:])
            raise type(error)(*error.diagnostics, *parted)
        self._order.barrier(reached)

    def _cube_any(self, instruction: Instruction, condition: Array) -> Array:
        batch = self._batch
        self._barrier(instruction, np.True_)
        return batch.by_cube(batch.active.mask & condition).any(axis=1)[batch.cube]


class _Exits:
    """Gathers a loop's results as its units leave, and makes them all active again after the last."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._entered: Active = batch.active
        self.results: list[Array] = []
        self.done = False

    def leave(self, condition: Array, *values: Array) -> bool:
        leaving, staying = self._batch.active.split(condition)
        if leaving:
            earlier = zip(values, self.results, strict=False)
            self.results = [np.where(leaving.mask, *pair) for pair in earlier] or [*values]
        self._batch.active = staying or self._entered
        self.done = staying is None
        return self.done


def _trip_count(start: Array, stop: Array, step: Array) -> Array:
    """`len(range(start, stop, step))`, in unsigned arithmetic so that no distance overflows."""
    ends: Array = np.where(step > 0, start, stop), np.where(step > 0, stop, start)
    low, high = (end.astype(np.int64) for end in ends)
    distance, stride = (high - low).astype(np.uint64), abs(step.astype(np.int64)).astype(np.uint64)
    return np.where(low < high, (distance - 1) // stride + 1, 0)
