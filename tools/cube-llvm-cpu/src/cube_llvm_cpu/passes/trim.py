"""Finds the units that a condition on the unit's position alone lets through: `unit_pos.x < 16`."""

import itertools
import math
from typing import NamedTuple

from cube_ir.evaluate import INTEGER_RULES
from cube_ir.ir import Constant, Triple, Value
from cube_ir.types import BOOL


class Trimmed(NamedTuple):
    bounds: tuple[int, ...]  # the lowest and highest x, y and z
    settled: list[Value]  # parts of the condition that hold for every unit within the bounds

    @property
    def units(self) -> int:
        return math.prod(high - low + 1 for low, high in zip(self.bounds[::2], self.bounds[1::2], strict=True))


class Trimmer:
    """Evaluates conditions for every unit of a cube."""

    def __init__(self, cube_dim: Triple) -> None:
        self.units = [unit[::-1] for unit in itertools.product(*map(range, cube_dim[::-1]))]
        self.tables: dict[Value, list[int] | None] = {}

    def trim(self, condition: Value) -> Trimmed | None:
        tables = {part: table for part in conjuncts(condition) if (table := self.table(part)) is not None}
        passing = [unit for unit, *truths in zip(self.units, *tables.values(), strict=True) if all(truths)]
        if not tables or not passing:
            return None
        trimmed = Trimmed(tuple(pick(axis) for axis in zip(*passing, strict=True) for pick in (min, max)), [])
        return trimmed._replace(settled=[*tables]) if trimmed.units == len(passing) else trimmed

    def table(self, value: Value) -> list[int] | None:
        """The value in each unit, if it depends on nothing but the unit's position."""
        if value not in self.tables:
            self.tables[value] = self.evaluate(value)
        return self.tables[value]

    def evaluate(self, value: Value) -> list[int] | None:
        definition, type = value.definition, value.scalar
        if isinstance(value, Constant):
            return None if type.is_float else [value.value] * len(self.units)
        if definition is not None and definition.op == "unit_pos":
            return [unit[definition.attributes["axis"]] for unit in self.units]
        if definition is None or definition.op not in INTEGER_RULES:
            return None
        columns = []
        for operand in definition.operands:
            if (column := self.table(operand)) is None:
                return None
            columns.append(column)
        answers = map(INTEGER_RULES[definition.op], itertools.repeat(definition.operands[0].scalar), *columns)
        return list(answers if type is BOOL else map(type.wrap, answers))


def conjuncts(condition: Value, depth: int = 4) -> list[Value]:
    definition = condition.definition
    if depth and definition is not None and definition.op == "and":
        return [part for operand in definition.operands for part in conjuncts(operand, depth - 1)]
    return [condition]
