"""Guesses a cube's time at launch, for a kernel whose loops follow its arguments, so that a small launch is seen.

    for k in range(len(x)): 7 ops    ==>    (len(x) + 1) * 7 * the time of an op

Each integer gets a lowest and a highest value over the whole launch. They are f64, which cannot wrap.
"""

from dataclasses import replace
from functools import partial, reduce

from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.types import F64
from cube_llvm_cpu.passes.cost import fixed_trips, nanoseconds_per_op, own_ops
from cube_lower.folding import FoldingBuilder
from cube_lower.formula import Term, apply, where

_Ends = tuple[Term, Term]
_least, _most = partial(apply, "min"), partial(apply, "max")


class _Unknown(Exception):
    """A loop's length depends on data."""


def estimate_at_launch(kernel: Kernel) -> Kernel | None:
    """A kernel that yields the nanoseconds, from sizes and scalar arguments alone; None if they do not tell."""
    estimator = _Estimator(kernel, FoldingBuilder())
    try:
        nanoseconds = estimator.ops(kernel.body) * nanoseconds_per_op(kernel)
    except _Unknown:
        return None
    return replace(kernel, body=Region([], estimator.build.current.body, [nanoseconds.value]))


class _Estimator:
    def __init__(self, kernel: Kernel, build: Builder) -> None:
        self.kernel, self.build = kernel, build
        self.found: dict[Value, _Ends] = {}

    def number(self, number: float) -> Term:
        return Term(self.build, constant(F64, number))

    def ops(self, region: Region) -> Term:
        total = self.number(sum(map(own_ops, region.body)))
        for each in region.body:
            for inner in each.regions:
                total = total + self.trips(each) * self.ops(inner)
        return total

    def trips(self, instruction: Instruction) -> Term:
        if instruction.op == "if":
            return self.number(1)
        if instruction.op != "for":
            raise _Unknown
        start, stop, step = map(self.ends, instruction.operands[:3])
        low, high = self.found[instruction.regions[0].arguments[0]] = (
            _least(start[0], stop[0]),
            _most(start[1], stop[1]),
        )
        fixed = fixed_trips(instruction)
        return (high - low) / _most(_most(step[0], -step[1]), 1) + 1 if fixed is None else self.number(fixed)

    def ends(self, value: Value) -> _Ends:
        if value not in self.found:
            self.found[value] = self.find_ends(value)
        return self.found[value]

    def find_ends(self, value: Value) -> _Ends:
        build, definition = self.build, value.definition
        if not value.scalar.is_integer:
            raise _Unknown
        if isinstance(value, Constant) or any(value is each.value for each in self.kernel.parameters):
            return self.exactly(value)
        if definition is None:
            raise _Unknown
        op, axis = definition.op, definition.attributes.get("axis", 0)
        if op in ("shape", "cube_count"):
            return self.exactly(build(op, *definition.operands, axis=axis))
        if op == "cube_pos":
            return self.number(0), self.exactly(build("cube_count", axis=axis))[0] - 1
        if op == "unit_pos":
            return self.number(0), self.number(self.kernel.cube_dim[axis] - 1)
        low, high = self.arithmetic(op, definition.operands)
        return low, high if value.scalar.is_signed else where(low < 0, self.number(value.scalar.highest), high)

    def exactly(self, value: Value) -> _Ends:
        term = self.number(value.value) if isinstance(value, Constant) else Term(self.build, value).cast(F64)
        return term, term

    def arithmetic(self, op: str, operands: list[Value]) -> _Ends:
        if op == "cast":
            return self.ends(operands[0])
        if op in ("add", "sub", "mul", "min", "max"):
            corners = [apply(op, a, b) for a in self.ends(operands[0]) for b in self.ends(operands[1])]
            return reduce(_least, corners), reduce(_most, corners)
        match op, operands:
            case "floor_div" | "shr", [dividend, Constant() as by] if 0 < by.value and (op != "shr" or by.value < 64):
                (low, high), divisor = self.ends(dividend), by.value if op == "floor_div" else 1 << by.value
                return low / divisor - 1, high / divisor
            case "floor_mod" | "and", [_, Constant() as by] if by.value > 0:
                return self.number(0), self.number(by.value)
        raise _Unknown
