"""Finds the chains of selects that pick a constant by an index, as `WEIGHTS[i]` gives, and makes each one read.

a = select i == 1, 20, 10
b = select i == 2, 30, a       ==>    select 0 <= i < 4, (table_entry i {10, 20, 30, 10}), 10
"""

from collections.abc import Sequence
from typing import NamedTuple

from cube_ir.ir import Constant, Instruction, Kernel, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import F32, F64, I32, I64
from cube_lower.dead_code import remove_dead_code
from cube_lower.patterns import operands_of

_FEWEST_ENTRIES, _MOST_ENTRIES = 5, 256


class _Table(NamedTuple):
    chooser: Value
    entries: dict[int, Constant]
    otherwise: Constant


def read_tables(kernel: Kernel) -> Kernel:
    tables: dict[Value, _Table] = {}
    for each in kernel.body.walk():
        if table := _lengthened(each, tables) or _rounded(each, tables):
            tables[each.result] = table
    long = {value: table for value, table in tables.items() if len(table.entries) >= _FEWEST_ENTRIES}
    return remove_dead_code(_Reader(long).run(kernel)) if long else kernel


def _lengthened(link: Instruction, tables: dict[Value, _Table]) -> _Table | None:
    if link.op != "select" or not (link.result.scalar.is_integer or link.result.type in (F32, F64)):
        return None
    condition, entry, rest = link.operands
    match operands_of(condition, "eq"), entry:
        case [index, Constant() as place], Constant() if place.type.is_integer and 0 <= place.value < _MOST_ENTRIES:
            table = _Table(index, {}, rest) if isinstance(rest, Constant) else tables.get(rest)
            if table and table.chooser is index:
                return table._replace(entries={**table.entries, place.value: entry})
    return None


def _rounded(cast: Instruction, tables: dict[Value, _Table]) -> _Table | None:
    """A table of Python floats is f64 until it meets an f32."""
    table = tables.get(cast.operands[0]) if cast.op == "cast" and cast.result.type is F32 else None
    if table is None or table.otherwise.type is not F64:
        return None
    entries = {place: constant(F32, entry.value) for place, entry in table.entries.items()}
    return _Table(table.chooser, entries, constant(F32, table.otherwise.value))


class _Reader(Rewriter):
    """Every link becomes a read of the table so far. All but the last are then dead."""

    def __init__(self, tables: dict[Value, _Table]) -> None:
        super().__init__()
        self.tables = tables

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op not in ("select", "cast") or instruction.result not in self.tables:
            return self.copy(instruction, operands)
        build, (index, entries, otherwise) = self.build, self.tables[instruction.result]
        padded = [entries.get(place, otherwise) for place in range(1 << max(entries).bit_length())]
        at = build.cast(self.lookup([index])[0], I64)
        inside = build("and", build("le", 0, at), build("lt", at, len(padded)))
        return [build("select", inside, self.read(padded, build.cast(at, I32)), otherwise)]

    def read(self, entries: list[Constant], at: Value) -> Value:
        build, type, numbers = self.build, entries[0].type, [entry.value for entry in entries]
        if type.is_float or min(numbers) < I32.lowest or max(numbers) > I32.highest:
            return build("table_entry", at, type=type, bits=tuple(entry.bits for entry in entries))
        entry = build("table_entry", at, type=I32, bits=tuple(constant(I32, number).bits for number in numbers))
        # The clamp changes nothing. It tells later passes the range, which they could see in the selects.
        return build.cast(build("min", build("max", entry, min(numbers)), max(numbers)), type)
