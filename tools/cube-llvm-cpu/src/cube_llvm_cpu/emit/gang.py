"""The state of the emitter: the values at hand, and the lanes that are active.

Masked code that touches memory runs only if some lane is active. Inactive lanes hold arbitrary values,
never poison.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Constant, Instruction, Value
from cube_llvm_cpu.emit.function import Function, Register, Variable, constant_register, i64, literal, literals
from cube_llvm_cpu.emit.machine import Machine
from cube_llvm_cpu.passes.neighbours import Group
from cube_llvm_cpu.passes.shapes import Kind, Shapes
from cube_lower.faults import Sites

if TYPE_CHECKING:
    from cube_llvm_cpu.emit.prefetch import Forecast
    from cube_llvm_cpu.emit.totals import Totals

LAUNCH = Register("ptr", 0, "%launch")

#: Given a unit's x, y and z, its flat cube and unit.
Locate = Callable[[Register, Register, Register], tuple[Register, Register]]


class FaultExit(NamedTuple):
    label: str
    variables: list[Variable]  # the packed site, the first lane's index, the step, the extent, the suspect lanes
    checks: list[Instruction]


@dataclass
class Gang:
    """Outside the regions, where code runs once a cube, the gang is one lane wide."""

    code: Function
    machine: Machine
    shapes: Shapes
    sites: Sites
    team: bool
    locate: Locate
    provided: Callable[[Instruction], Register]  # positions, sizes and the like
    reach: Callable[[Value], Register]  # an argument's elements from zero up
    used: set[Value]
    from_memory: set[Value]  # what depends on varying data rather than on positions alone
    wrapping: set[Value]  # what depends on positions alone, through a remainder or 32-bit arithmetic
    neighbours: dict[Instruction, Group]
    width: int = 1
    mask: Register | None = None  # None while all lanes are active
    fault_exits: list[FaultExit] = field(default_factory=list)
    cold: bool = False
    in_loop: bool = False  # of this gang's own
    values: dict[Value, Register] = field(default_factory=dict)  # a vector if varying, else the first lane
    strides: dict[Value, Register] = field(default_factory=dict)
    totals: dict[Value, Totals] = field(default_factory=dict)
    forecasts: list[Forecast] = field(default_factory=list)  # for the next multiply
    overreach: int = 0  # how many bytes past an array of the scratch memory an inactive lane may touch
    remarks: list[Diagnostic] = field(default_factory=list)

    def held(self, value: Value) -> Register:
        return constant_register(value) if isinstance(value, Constant) else self.values[value]

    def is_uniform(self, *values: Value) -> bool:
        return all(self.shapes.of(value).is_uniform for value in values)

    def stride(self, value: Value) -> Register:
        step = self.shapes.of(value).step
        return self.strides[value] if step is None else self.held(value).like(step)

    def vector(self, value: Value) -> Register:
        code, shape, held = self.code, self.shapes.of(value), self.held(value)
        if shape.kind is Kind.PATTERN and shape.modulus == 1 << value.scalar.bits:
            return literals(held.element, shape.lows(shape.modulus, self.width))
        lanes = code.splat(held, self.width)
        if shape.kind is Kind.PATTERN:
            return code.binary("add", lanes, literals(held.element, shape.offsets))
        if shape.kind is Kind.STRIDED:
            strides = code.splat(self.strides[value], self.width)
            return code.binary("add", lanes, code.binary("mul", strides, literals(held.element, range(self.width))))
        return lanes

    def either(self, value: Value) -> Register:
        """A scalar if the value is uniform, else a vector."""
        return self.held(value) if self.is_uniform(value) else self.vector(value)

    def active(self) -> Register:
        return self.mask or literal("i1", 1, self.width)

    def end_lanes(self) -> tuple[Register, Register]:
        """The lowest and the highest active lane."""
        if self.mask is None:
            return i64(0), i64(self.width - 1)
        bits = self.code.bits(self.mask)
        return self.code.lowest_bit(bits), self.code.highest_bit(bits)

    def among_active(self, condition: Register) -> Register:
        return self.code.binary("and", self.mask, condition) if self.mask else condition

    def or_else(self, lanes: Register, inactive: Register) -> Register:
        return self.code.select(self.mask, lanes, inactive) if self.mask else lanes

    @contextmanager
    def masked(self, mask: Register | None) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def each_lane(self, operands: Sequence[Register], step: Callable[..., Register | None]) -> Register | None:
        """Calls `step` with each active lane's scalars in turn, in a loop, and gathers what it returns."""
        code = self.code
        if self.width == 1:
            return step(*operands)
        widened = [code.convert("zext", each, "i8") if each.element == "i1" else each for each in operands]
        arrays = [code.variable(each).pointer if each.lanes else None for each in widened]
        results = None
        with self._active_lanes() as lane:
            scalars = []
            for operand, wide, array in zip(operands, widened, arrays, strict=True):
                if array is not None:
                    wide = code.load(wide._replace(lanes=0), code.address(array, wide.element, lane), 1)
                scalars.append(code.convert("trunc", wide, operand.element))
            if result := step(*scalars):
                like = result._replace(lanes=self.width)
                results = code.allocate(like.type)
                code.store(result, code.address(results, result.element, lane), 1)
        return results and code.value(like, f"freeze {code.load(like, results, 1)}")

    @contextmanager
    def _active_lanes(self) -> Iterator[Register]:
        code = self.code
        if self.mask is None:
            with code.count(i64(0), i64(self.width)) as lane:
                yield lane
            return
        left = code.variable(code.resize(code.bits(self.mask), "i64", signed=False))
        with code.forever() as after:
            bits = left.get()
            code.leave_if(code.compare("eq", bits, 0), after)
            yield code.lowest_bit(bits)
            left.set(code.binary("and", bits, code.binary("sub", bits, 1)))

    def remark(self, instruction: Instruction, message: str) -> None:
        """Notes something slow, unless it is in the version that runs only at the edges."""
        if not self.cold:
            self.remarks.append(Diagnostic(message, instruction.location))
