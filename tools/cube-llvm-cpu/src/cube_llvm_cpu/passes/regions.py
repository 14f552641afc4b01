"""Splits a kernel at its barriers into code that runs once a cube and regions that run for each unit.

    v = load x, i              each_unit: v = load x, i; store kept, unit, v
    sync_cube           ==>    sync_cube
    store y, i, v              each_unit: store y, i, (load kept, unit)

A value that crosses regions is computed again when that is cheap, and otherwise kept in memory: an
array for the cube if it varies, one slot if it does not. Barriers must be in uniform control flow.
"""

from collections.abc import Sequence
from dataclasses import replace

from cube_ir.builder import Builder
from cube_ir.ir import TRUE, Constant, Instruction, Kernel, Region, Triple, Value
from cube_ir.limits import ADDRESS_BOUND
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64, Buffer
from cube_llvm_cpu.passes.positions import uses_planes
from cube_llvm_cpu.passes.trim import Trimmer
from cube_lower.structure import carried, exits, holders
from cube_lower.uniformity import differs_by_unit, varying

#: The most instructions worth repeating to save a trip through memory. An index gets more room than a
#: float, for once it has been stored nothing shows that its lanes are adjacent.
_REPEAT_INTEGER, _REPEAT_FLOAT = 24, 3


def split_regions(kernel: Kernel) -> Kernel:
    splitter = _Splitter(kernel)
    splitter.split(kernel.body.body)
    splitter.close()
    return replace(kernel, body=Region([], splitter.allocations.current.body + splitter.build.current.body))


def flat_unit(build: Builder, position: Sequence[Value], cube_dim: Triple) -> Value:
    x, y, z = position
    return build("add", x, build("mul", build("add", y, build("mul", z, cube_dim[1])), cube_dim[0]))


def free_values(instruction: Instruction) -> list[Value]:
    """What an instruction uses, at any depth, without defining it."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for each in Region([], [instruction]).walk():
        used.update(dict.fromkeys(each.operands))
        defined.update(each.results)
        for region in each.regions:
            used.update(dict.fromkeys(region.results))
            defined.update(region.arguments)
    return [value for value in used if value not in defined and not isinstance(value, Constant)]


class _UnitRegion(Rewriter):
    """The body of one `each_unit`. It stays open to stores of the values that later regions ask for."""

    def __init__(self, number: int, cube_dim: Triple, bounds: tuple[int, ...]) -> None:
        super().__init__()
        self.number, self.bounds = number, bounds
        self.body = self.build.current
        self.body.arguments = [Value(I64, name) for name in "xyz"]
        self.unit = flat_unit(self.build, self.body.arguments, cube_dim)
        self.only_pure = True  # so far: then a uniform load or check may run ahead of the region

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op in ("unit_pos", "grid_x"):
            return [self.body.arguments[instruction.attributes.get("axis", 0)]]
        return self.copy(instruction, operands)

    def keep(self, array: Value, value: Value) -> None:
        self.build.effect("store", array, self.unit, *self.lookup([value]))


class _Splitter(Rewriter):
    """Its own `values` and builder are those of the code that runs once a cube."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel = kernel
        self.varying = varying(kernel.body, lambda each: each.op == "grid_x" or differs_by_unit(each))
        self.once = holders(kernel.body, lambda each: each.op == "sync_cube" or "once_a_cube" in each.attributes)
        self.fused = any(each.op == "grid_x" for each in kernel.body.walk())
        x, y, z = kernel.cube_dim
        self.whole = (0, (ADDRESS_BOUND[kernel.address_width] if self.fused else x) - 1, 0, y - 1, 0, z - 1)
        self.trimmer = Trimmer(kernel.cube_dim)
        self.allocations = Builder()
        self.open: _UnitRegion | None = None
        self.regions = 0  # opened so far
        self.home: dict[Value, _UnitRegion] = {}  # the region that computes a value
        self.kept: dict[Value, Value] = {}  # the array or slot that holds a value
        self.last_read: dict[Value, int] = {}  # by array, the number of the last region to load from it
        self.costs: dict[Value, int] = {}

    def split(self, instructions: Sequence[Instruction], loop_results: Sequence[Value] = ()) -> None:
        for each in instructions:
            self.build.location = each.location
            if each in self.once:
                self.close()
                self.split_control(each)
            elif each.op == "break_if":
                self.close()
                self.split_break(each, loop_results)
            elif self.runs_once(each):
                self.values.update({value: self.uniform(value) for value in free_values(each) if value in self.home})
                self.rewrite([each])
            elif not (each.op == "if" and self.add_trimmed(each)):
                self.add(each)

    def runs_once(self, instruction: Instruction) -> bool:
        """Whether it can run ahead of the open region, for the whole cube."""
        if instruction.op in ("shared", "local"):
            return True
        effects = OPS[instruction.op].effects
        only_reads = instruction.op in ("load", "check", "check_index") and (not self.open or self.open.only_pure)
        return (
            (effects.speculate or only_reads or instruction.op == "prefetch")
            and self.varying.isdisjoint(instruction.operands + instruction.results)
            and not (self.open and any(self.home.get(value) is self.open for value in instruction.operands))
        )

    # Regions

    def region_for(self, values: Sequence[Value], bounds: tuple[int, ...] | None = None) -> _UnitRegion:
        """The open region, or a new one, with `values` at hand."""
        if self.open is None:
            self.regions += 1
            self.open = _UnitRegion(self.regions, self.kernel.cube_dim, bounds or self.whole)
        for value in values:
            self.fetch(self.open, value)
        return self.open

    def close(self) -> None:
        if self.open is not None:
            self.build.append("each_unit", (), (), {"bounds": self.open.bounds}, [self.open.body])
        self.open = None

    def add(self, instruction: Instruction) -> None:
        region = self.region_for(free_values(instruction))
        region.rewrite([instruction])
        region.only_pure &= OPS[instruction.op].effects.speculate
        self.home.update(dict.fromkeys(instruction.results, region))

    def add_trimmed(self, branch: Instruction) -> bool:
        """Gives a branch that few units take a region of its own, which runs over those units only."""
        if branch.results or branch.regions[1].body or uses_planes(branch.regions[0]):
            return False
        trimmed = self.trimmer.trim(branch.operands[0])
        if trimmed is None or self.fused or trimmed.units * 2 > self.kernel.units:
            return False
        self.close()
        self.region_for((), trimmed.bounds).values.update(dict.fromkeys(trimmed.settled, TRUE))
        self.add(branch)
        self.close()
        return True

    # Values that cross regions

    def fetch(self, region: _UnitRegion, value: Value) -> None:
        if value in region.values or isinstance(value, Constant):
            return
        if value not in self.varying:
            region.values[value] = self.uniform(value)
        elif value.definition and self.cost(value) <= (_REPEAT_FLOAT if value.scalar.is_float else _REPEAT_INTEGER):
            for operand in value.definition.operands:
                self.fetch(region, operand)
            region.rewrite([value.definition])
        else:
            if value not in self.kept:
                self.kept[value] = self.new_array(value)
                self.home[value].keep(self.kept[value], value)
            self.last_read[self.kept[value]] = region.number
            region.values[value] = region.build("load", self.kept[value], region.unit)

    def cost(self, value: Value) -> int:
        """The instructions it takes to compute a value again from the position; too many if that is not enough."""
        if value not in self.varying:
            return 0
        if value not in self.costs:
            definition, cost = value.definition, _REPEAT_INTEGER + 1
            if definition is not None and OPS[definition.op].effects.speculate and OPS[definition.op].exact:
                cost = min(cost, 1 + sum(map(self.cost, definition.operands)))
            self.costs[value] = cost
        return self.costs[value]

    def uniform(self, value: Value) -> Value:
        """A uniform value in the code that runs once a cube."""
        if value in self.varying:  # it shares its array with a loop result that does vary
            region, copy = self.region_for([value]), Value(value.type)
            region.values[copy], self.home[copy] = region.values[value], region
            self.close()
            value = copy
        if value not in self.home:
            return self.values.get(value, value)
        if value not in self.kept:
            self.kept[value] = self.allocations("slot", type=Buffer("local", value.scalar))
            self.home[value].build.effect("store", self.kept[value], 0, *self.home[value].lookup([value]))
        return self.build("load", self.kept[value], 0)

    def new_array(self, value: Value) -> Value:
        return self.allocations("shared", type=Buffer("shared", value.scalar), count=self.kernel.units, kept=True)

    # Control flow that runs once a cube. Its varying results live in arrays, the uniform ones stay values.

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> list[Value]:
        """Stores the sources of the varying targets, and gives the sources of the uniform ones."""
        pairs = list(zip(targets, sources, strict=True))
        moves = [(self.kept[to], source) for to, source in pairs if to in self.kept]
        moves = [(array, source) for array, source in moves if self.kept.get(source) is not array]
        if moves:
            region = self.region_for([source for _, source in moves])
            for array, source in moves:
                region.keep(array, source)
        self.close()
        return [self.uniform(source) for to, source in pairs if to not in self.kept]

    def split_control(self, instruction: Instruction) -> None:
        if not instruction.regions:
            self.rewrite([instruction])
            return
        results = instruction.results
        fixed = len(instruction.operands) - (0 if instruction.op == "if" else len(results))
        for result, argument in zip(results, results if instruction.op == "if" else carried(instruction), strict=True):
            if result in self.varying or argument in self.varying:
                self.varying.update((result, argument))
                self.kept[result] = self.kept[argument] = self.new_array(result)
        operands = [self.uniform(value) for value in instruction.operands[:fixed]]
        if instruction.op != "if":
            operands += self.assign(results, instruction.operands[fixed:])
        regions = [self.split_region(instruction, region) for region in instruction.regions]
        remaining = [result for result in results if result not in self.kept]
        self.build.location = instruction.location
        copies = self.build.append(instruction.op, operands, [result.type for result in remaining], None, regions)
        self.values.update(zip(remaining, copies, strict=True))

    def split_region(self, owner: Instruction, old: Region) -> Region:
        arguments = [argument for argument in old.arguments if argument not in self.kept]
        with self.build.region([Value(argument.type, argument.name) for argument in arguments]) as region:
            self.values.update(zip(arguments, region.arguments, strict=True))
            first = self.regions + 1
            self.split(old.body, owner.results)
            self.close()
            sources = list(old.results)
            if owner.op != "if" and not exits(owner):
                self.store_early(owner.results, sources, first)
            region.results = self.assign(owner.results, sources)
        return region

    def store_early(self, results: Sequence[Value], sources: list[Value], first_region: int) -> None:
        """Stores a carried value where it is computed, when the old one is not read after that, to save a copy."""
        read_at_end = {self.kept.get(source) for source in sources}
        for place, (result, source) in enumerate(zip(results, sources, strict=True)):
            array, home = self.kept.get(result), self.home.get(source)
            if array is None or array in read_at_end or home is None or home.number < first_region:
                continue
            if self.last_read.get(array, 0) <= home.number:
                home.keep(array, source)
                sources[place] = result

    def split_break(self, instruction: Instruction, targets: Sequence[Value]) -> None:
        condition, *sources = instruction.operands
        leaving = self.uniform(condition)
        pairs = list(zip(targets, sources, strict=True))
        staying = [self.uniform(source) for target, source in pairs if target not in self.kept]
        stored = {target: source for target, source in pairs if target in self.kept}
        self.build.if_(leaving, lambda: self.assign([*stored], [*stored.values()]))
        self.build.effect("break_if", leaving, *staying)
