"""`wgmma`, its descriptors and accumulators, and `set_registers`. Each plane computes its own 16 rows."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from cube_ir import arrays
from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Instruction, Value
from cube_ir.nvidia.layouts import CHUNK, LANES, WARPGROUP, Descriptor, tile_alignment
from cube_ir.types import SCALARS, Scalar
from cube_lower.fine_controls import occupancy
from cube_run.sim.independent.cluster import Groups, Plane
from cube_run.sim.independent.copies import require_written
from cube_run.sim.independent.hazards import Hazards
from cube_run.sim.memory import Storage
from cube_run.sim.registers import fields, gather, numbers, require_whole_planes, rounded, scatter
from cube_run.sim.spans import Spans, byte_index, locate

_K_BYTES = 32
_ROWS = 16  # of one plane
_REGISTER_FILE, _MOST_REGISTERS = 1 << 16, 256


class _Accumulator:
    """For each element of a local array, the times of its last `wgmma` and of its last ordinary access."""

    def __init__(self, array: Value) -> None:
        assert array.definition
        self.multiplied, self.accessed = np.zeros((2, array.definition.attributes["count"]), np.int64)


class Warpgroups:
    def __init__(self, plane: Plane, hazards: Hazards, ordinary: Mapping[str, Callable[..., Any]]) -> None:
        self._plane, self._batch, self._cluster, self._hazards = plane, plane.batch, plane.cluster, hazards
        summed = {each.operands[0] for each in plane.cluster.plan.accesses if each.op == "wgmma"}
        self._accumulators = {array: _Accumulator(array) for array in summed}
        self._groups = Groups()
        self._fenced = self._done = 0  # the time of the last `wgmma_fence`, and up to which `wgmma`s are complete
        self._registers = 0
        self.handlers: dict[str, Callable[..., Any]] = {
            "load": partial(self._access, ordinary["load"]),
            "store": partial(self._access, ordinary["store"]),
            "wgmma_descriptor": self._descriptor,
            "wgmma": self._wgmma,
            "wgmma_fence": self._fence,
            "wgmma_fence_operand": lambda instruction, storage: None,
            "wgmma_commit_group": self._commit,
            "wgmma_wait_group": self._wait,
            "set_registers": self._set_registers,
        }

    @cached_property
    def _agent(self) -> int:
        """One for the warpgroup, so that one unit may tell others that a tile is free."""
        return self._cluster.queues[self._plane.cube, self._plane.first // WARPGROUP]

    @cached_property
    def _pool(self) -> int:
        """Knows what any of the plane's lanes does."""
        return self._cluster.clocks.new_agents()

    def _together(self, instruction: Instruction, gift: object = None) -> int:
        """Waits for the warpgroup to do the same, and gives a time after they all have."""
        plane, planes = self._plane, self._plane.warpgroup(instruction)
        require_whole_planes(self._batch, instruction)
        gifts = plane.meet((planes[0], instruction), instruction, lambda: planes, (gift, plane.step(instruction)))
        if any(other != gift for other, _ in gifts):
            raise plane.fault(f"the planes of a warpgroup give this {instruction.op!r} different operands", instruction)
        return int(max(time for _, time in gifts))

    def _access(self, ordinary: Callable[..., Any], instruction: Instruction, storage: Storage, index: Array,
                *stored: Array) -> Any:  # fmt: skip
        if accumulator := self._accumulators.get(instruction.operands[0]):
            size = (instruction.results or instruction.operands)[-1].scalar.size
            elements = (self._batch.active.take(index) * size // 4).clip(0, len(accumulator.multiplied) - 1)
            if (time := accumulator.multiplied[elements].max()) > self._done:
                verb = "writes" if stored else "reads"
                fix = "call cube.matrix.wgmma_commit_group(), then cube.matrix.wgmma_wait_group(0)"
                message = f"this {verb} the accumulator '{storage.name}' before the wait for its 'wgmma'"
                raise self._plane.fault(message, instruction, None, self._at(time, "it was started here", fix))
            accumulator.accessed[elements] = self._plane.step(instruction)
        return ordinary(instruction, storage, index, *stored)

    def _at(self, time: int, message: str, fix: str = "") -> Diagnostic:
        instruction = self._cluster.log.events[time][0]
        return Diagnostic(message, instruction.location if instruction else None, fix=fix)

    def _descriptor(self, instruction: Instruction, storage: Storage, index: Array) -> Array:
        batch, attributes = self._batch, instruction.attributes
        index = byte_index(batch, instruction, 0, index)
        starts = locate(batch, instruction, storage, index, CHUNK, CHUNK, "this descriptor's tile")
        layout = [attributes[name] for name in Descriptor._fields[1:]]  # all but the address
        descriptors = {start: Descriptor(start, *layout) for start in set(starts.tolist())}
        for descriptor in descriptors.values():
            self._require_aligned(instruction, descriptor)
        return batch.active.spread(np.array([descriptors[start].pack() for start in starts.tolist()], np.uint64))

    def _require_aligned(self, instruction: Instruction, descriptor: Descriptor) -> None:
        """It may start partway along the first line of a swizzled block, but on no later line."""
        alignment = tile_alignment(descriptor.swizzle)
        if descriptor.swizzle and (offset := descriptor.address % alignment) >= descriptor.swizzle:
            message = (f"this tile is misaligned: with a {descriptor.swizzle}-byte swizzle it must start at a multiple "
                       f"of {alignment} bytes, but it is {offset} past one")  # fmt: skip
            raise self._plane.fault(message, instruction)

    def _wgmma(self, instruction: Instruction, storage: Storage, accumulate: Array, of_b: Array, *of_a: Array) -> None:
        plane, batch, attributes = self._plane, self._batch, instruction.attributes
        require_whole_planes(batch, instruction)
        a_is_described = len(of_a) == 1  # or else it is in registers
        uniform = [batch.active.take(each) for each in (accumulate, of_b, *(of_a if a_is_described else ()))]
        if any((each != each[0]).any() for each in uniform):
            raise plane.fault("the units of a plane give this 'wgmma' different operands", instruction)
        accumulate, *descriptors = (each[0].item() for each in uniform)
        time, a_type, b_type = plane.step(instruction), SCALARS[attributes["a"]], SCALARS[attributes["b"]]
        elements = attributes["first"] + np.arange(attributes["n"] // 2)
        self._claim(instruction, storage, elements, time)
        self._cluster.clocks.tell(self._pool, plane.units)

        b = self._tile(instruction, time, descriptors[0], "b", b_type, np.arange(attributes["n"])).T
        if a_is_described:
            rows = plane.first % WARPGROUP // LANES * _ROWS + np.arange(_ROWS)
            a = self._tile(instruction, time, descriptors[1], "a", a_type, rows)
        else:
            a = gather("a", a_type.bits, numbers(fields(batch, of_a, a_type.bits), a_type))[0]
        type, total = instruction.operands[0].scalar, scatter((a @ b)[None]).ravel()
        assert storage.copies is not None
        held = Spans(storage, np.add.outer(storage.copies, elements * type.size).ravel(), type.size)
        if accumulate:
            require_written(plane, instruction, held)
            total = total + held.read().view(arrays.dtype(type)).ravel()
        self._cluster.other_changes += held.write(rounded(total, type).view(np.uint8).reshape(-1, type.size))
        self._together(instruction, (accumulate, descriptors))

    def _claim(self, instruction: Instruction, storage: Storage, elements: Array, time: int) -> None:
        accumulator = self._accumulators[instruction.operands[0]]
        if (accessed := accumulator.accessed[elements].max()) >= self._fenced:
            related = [self._at(accessed, f"'{storage.name}' was accessed here")] if accessed else []
            fix = "call cube.matrix.wgmma_fence() before the first wgmma, and again after any access to the accumulator"
            raise self._plane.fault(
                "this 'wgmma' lacks a 'wgmma_fence' before it", instruction, None, *related, fix=fix
            )
        for earlier in {*accumulator.multiplied[elements].tolist()}:
            other = self._cluster.log.events[earlier][0]
            shaped = other and all(other.attributes[name] == instruction.attributes[name] for name in ("first", "n"))
            if earlier > self._done and not shaped:
                message = f"this 'wgmma' overlaps one of another shape in '{storage.name}' before its wait"
                raise self._plane.fault(message, instruction, None, self._at(earlier, "it was started here"))
        accumulator.multiplied[elements] = time

    def _tile(self, instruction: Instruction, time: int, bits: int, role: str, type: Scalar, lines: Array) -> Array:
        """Some rows of A, or columns of B, by line and k."""
        descriptor, major = Descriptor.unpack(bits), instruction.attributes[f"{role}_major"]
        self._require_aligned(instruction, descriptor)
        starts = descriptor.locate(major, type.size, lines[:, None], np.arange(_K_BYTES // type.size)).ravel()
        described = (self._plane.cube.shared[array] for array in self._cluster.plan.described)
        storage = next((each for each in described if each.start <= descriptor.address < each.stop), None)
        if storage is None or starts.min() < storage.start or starts.max() + type.size > storage.stop:
            where = f"'{storage.name}'" if storage else "every shared array"
            raise self._plane.fault(f"the descriptor of {role.upper()} reaches outside {where}", instruction)
        chunks = Spans(storage, starts[starts % CHUNK == 0], CHUNK)
        self._hazards.note_async(instruction, time, chunks, False, self._pool, self._agent)
        require_written(self._plane, instruction, chunks)
        return numbers(storage.block.view(arrays.bits_dtype(type))[starts // type.size], type).reshape(len(lines), -1)

    def _fence(self, instruction: Instruction) -> None:
        self._fenced = self._together(instruction)

    def _commit(self, instruction: Instruction) -> None:
        self._groups.commit(self._together(instruction))

    def _wait(self, instruction: Instruction) -> None:
        self._together(instruction)
        self._done = max(self._done, self._groups.wait(instruction.attributes["pending"]))
        self._cluster.clocks.learn(self._plane.units, self._agent, self._done)

    def _set_registers(self, instruction: Instruction) -> None:
        plane, cube, kernel, count = self._plane, self._plane.cube, self._batch.kernel, instruction.attributes["count"]
        self._together(instruction)
        # ptxas starts each unit with the most that any claims, or with what fits if that is less.
        claims = [each.attributes["count"] for each in kernel.body.walk() if each.attributes.get("more")]
        start = min(max(claims, default=_MOST_REGISTERS), _REGISTER_FILE // (kernel.units * occupancy(kernel)) // 8 * 8)
        had, self._registers = self._registers or start, count
        if count != had and (count > had) != instruction.attributes["more"]:
            raise plane.fault(f"{count} registers are {'more' if count > had else 'fewer'} than the {had} that a unit "
                              "has here", instruction)  # fmt: skip
        note = f"each unit starts with {start} registers, and too few have been given up for these to have {count}"
        self._cluster.scheduler.wait(
            lambda: cube.free_registers >= count - had,
            lambda: plane.fault(
                "this wait for registers can never end", instruction, notes=(note,), fix="ask for fewer"
            ),
        )
        cube.free_registers -= count - had
