"""A builder that folds as it emits.

    %a = add 2, 3
    %b = mul %x, %a        %b = mul %x, 5
    %c = mul %a, %x
    %d = sub %b, %c        (%d is 0)

A check that is constant and passes, or that repeats one in scope, is left out. So is an exit that is never taken.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cube_ir.builder import Builder
from cube_ir.evaluate import fold
from cube_ir.ir import FALSE, TRUE, Constant, Region, Value
from cube_ir.ops import OPS
from cube_ir.types import Scalar, Type
from cube_lower.identities import IDENTITIES

CHECKS = ("check", "check_index")

_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor", "eq", "ne", "min", "max", "mul_hi", "saturating_add"))
_REPEATABLE = ("trunc_div", "trunc_mod")  # they cannot move, but an earlier equal one will do


def _commutes(op: str, operand: Value) -> bool:
    # Of two zeros, float min and max give the one that their order picks.
    return op in _COMMUTATIVE and not (op in ("min", "max") and operand.scalar.is_float)


def _passes(op: str, operands: Sequence[Value]) -> bool:
    if op == "check":
        return operands[0] == TRUE
    index, extent = operands
    return isinstance(index, Constant) and isinstance(extent, Constant) and bool(0 <= index.value < extent.value)


class FoldingBuilder(Builder):
    """Folds constants and identities, and reuses equal pure instructions of the open regions."""

    def __init__(self) -> None:
        super().__init__()
        self._available: dict[Hashable, list[Value]] = {}

    def append(self, op: str, operands: Sequence[Value], types: Sequence[Type] = (),
               attributes: dict[str, Any] | None = None, regions: Sequence[Region] = ()) -> list[Value]:  # fmt: skip
        key: Hashable
        if op in CHECKS:
            key = (op, *operands)
            if _passes(op, operands):
                return []
        elif op == "break_if" and operands[0] == FALSE:
            return []
        elif op == "for" and isinstance(operands[2], Constant) and not operands[2].bits:
            return [*operands[3:]]  # no unit gets here, and the verifier would refuse the step
        elif regions or not (OPS[op].effects.speculate or op in _REPEATABLE):
            return super().append(op, operands, types, attributes, regions)
        else:
            commutes = bool(operands) and _commutes(op, operands[0])
            if commutes and isinstance(operands[0], Constant):
                operands = operands[::-1]
            if len(types) == 1 and isinstance(types[0], Scalar) and (folded := self.fold(op, operands, types[0])):
                return [folded]
            inputs = frozenset(operands) if commutes else tuple(operands)
            key = (op, inputs, *types, *(sorted(attributes.items()) if attributes else ()))
        results = self._available.get(key)
        if results is None:
            results = self._available[key] = super().append(op, operands, types, attributes)
        return [*results]

    def fold(self, op: str, operands: Sequence[Value], type: Scalar) -> Value | None:
        """What stands for a pure op, or None to emit it. A subclass may know more rules."""
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands) and not OPS[op].private and (folded := fold(op, constants, type)):
            return folded
        rule = IDENTITIES.get(op)
        return rule(self, type, *operands) if rule else None

    @contextmanager
    def region(self, arguments: Sequence[Value] = ()) -> Iterator[Region]:
        outside = len(self._available)
        try:
            with super().region(arguments) as region:
                yield region
        finally:
            while len(self._available) > outside:
                self._available.popitem()
