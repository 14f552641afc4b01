"""Runs several rows of units through one region together, so that they share loads and hide latency.

for k: sum += a[y, k] * b[k, x]    ==>    for k: t = b[k, x]; sum0 += a[y, k] * t; sum1 += a[y + 1, k] * t
"""

from collections.abc import Sequence

from cube_ir.builder import Builder
from cube_ir.ir import Instruction, Region, Value
from cube_ir.rewrite import Rewriter
from cube_lower.structure import carried, controls
from cube_lower.uniformity import dependents


def jam_rows(region: Region, rows: int) -> Region:
    """`region` takes x and y, and has no effect that must happen once for each unit."""
    return region if rows == 1 else _Jam(region, rows).result


class Moved(Rewriter):
    """Copies code for the units that are `distance` away along an axis, "row" or "column"."""

    def __init__(self, build: Builder, axis: str, distance: int) -> None:
        super().__init__(build)
        self.axis, self.distance = axis, distance

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op in ("check", "check_index"):  # a fault names its unit
            return self.build.append(instruction.op, operands, (), {**instruction.attributes, self.axis: self.distance})
        return self.copy(instruction, operands)


class _Jam:
    def __init__(self, region: Region, rows: int) -> None:
        self.build = Builder()
        self.rows = [Moved(self.build, "row", number) for number in range(rows)]
        x, y = region.arguments
        self.by_row = dependents(region, [y])
        with self.build.region([Value(x.type, x.name), Value(y.type, y.name)]) as self.result:
            first_x, first_y = self.result.arguments
            for row in self.rows:
                row.values.update({x: first_x, y: self.build("add", first_y, row.distance)})
            self.jam(region.body, ())

    def spread(self, values: Sequence[Value], copies: Sequence[int]) -> list[Value]:
        """Each value as its first `copies` rows have it."""
        pairs = zip(values, copies, strict=True)
        return [row.values.get(value, value) for value, count in pairs for row in self.rows[:count]]

    def bind(self, olds: Sequence[Value], copies: Sequence[int], news: Sequence[Value]) -> None:
        """The opposite of `spread`: hands each row its own new value, or the one that they share."""
        start = 0
        for old, count in zip(olds, copies, strict=True):
            for row in self.rows:
                row.values[old] = news[start + row.distance % count]
            start += count

    def jam(self, instructions: Sequence[Instruction], loop_copies: Sequence[int]) -> None:
        for each in instructions:
            self.build.location = each.location
            if each.op == "break_if":
                self.build.append(each.op, self.spread(each.operands, [1, *loop_copies]))
            elif each.regions and self.by_row.isdisjoint(controls(each)):
                self.jam_control(each)
            elif each.regions or not self.by_row.isdisjoint(each.operands):
                for row in self.rows:
                    row.rewrite([each])
            else:
                self.rows[0].rewrite([each])
                self.bind(each.results, [1] * len(each.results), self.rows[0].lookup(each.results))

    def jam_control(self, instruction: Instruction) -> None:
        """A branch or loop that all rows take alike. A slot that differs by row becomes one for each."""
        results, looping = instruction.results, instruction.op != "if"
        slots = zip(results, carried(instruction) if looping else results, strict=True)
        copies = [1 if self.by_row.isdisjoint(slot) else len(self.rows) for slot in slots]

        def with_fixed(values: Sequence[Value]) -> list[int]:
            return [1] * (len(values) - len(copies)) + copies if looping else [1] * len(values)

        def fresh(olds: Sequence[Value], counts: Sequence[int]) -> list[Value]:
            return [Value(old.type, old.name) for old, count in zip(olds, counts, strict=True) for _ in range(count)]

        operands, regions = self.spread(instruction.operands, with_fixed(instruction.operands)), []
        for old in instruction.regions:
            counts = with_fixed(old.arguments)
            with self.build.region(fresh(old.arguments, counts)) as region:
                self.bind(old.arguments, counts, region.arguments)
                self.jam(old.body, copies)
                region.results = self.spread(old.results, copies)
            regions.append(region)
        types = [value.type for value in fresh(results, copies)]
        self.bind(results, copies, self.build.append(instruction.op, operands, types, None, regions))
