"""The frame of every pass: copy a kernel, replacing some instructions on the way."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cube_ir.builder import Builder
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value


class Rewriter:
    """Copies a kernel through a builder. A pass overrides `visit`."""

    def __init__(self, build: Builder | None = None) -> None:
        self.build = build or Builder()
        self.values: dict[Value, Value] = {}  # old to new; constants and parameters stand for themselves

    def run(self, kernel: Kernel) -> Kernel:
        return replace(kernel, body=self.region(kernel.body))

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        """Emits what replaces `instruction`, given its new operands, and gives its new results."""
        return self.copy(instruction, operands)

    def copy(self, instruction: Instruction, operands: Sequence[Value]) -> list[Value]:
        regions = [self.region(region) for region in instruction.regions]
        types = [result.type for result in instruction.results]
        return self.build.append(instruction.op, operands, types, instruction.attributes, regions)

    def region(self, region: Region) -> Region:
        """A rewritten copy of `region`."""
        with self.build.region([Value(old.type, old.name) for old in region.arguments]) as copy:
            copy.results = self.inline(region, copy.arguments)
        return copy

    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        """Rewrites the instructions of `region` into the open region and gives what it yields."""
        self.values.update(zip(region.arguments, arguments, strict=True))
        self.rewrite(region.body)
        return self.lookup(region.results)

    def rewrite(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            self.build.location = instruction.location
            results = self.visit(instruction, self.lookup(instruction.operands))
            for old, new in zip(instruction.results, results, strict=True):
                self.values[old] = new
                if old.name and not new.name and not isinstance(new, Constant):
                    new.name = old.name

    def lookup(self, values: Iterable[Value]) -> list[Value]:
        known = self.values
        return [known.get(value, value) for value in values]


def without(kernel: Kernel, unwanted: set[Instruction]) -> Kernel:
    """The kernel without some instructions that have no results."""
    return _Remover(unwanted).run(kernel) if unwanted else kernel


class _Remover(Rewriter):
    def __init__(self, unwanted: set[Instruction]) -> None:
        super().__init__()
        self._unwanted = unwanted

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        return () if instruction in self._unwanted else self.copy(instruction, operands)
