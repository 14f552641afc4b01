"""Tells every plane op which lanes take part, following the source's structure.

    if c:                     taken = vote(all, c)
        s = plane_sum(x)      if c:
                                  s = plane_sum(x, taken, lane)

Ballots and simple shuffles become the target's own. The other ops keep their names and take two more operands.
"""

from collections.abc import Sequence

from cube_cpp.dialects import Dialect
from cube_ir.builder import Builder
from cube_ir.ir import TRUE, Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS, Scope
from cube_ir.types import I32, U64, integer
from cube_lower.dead_code import remove_dead_code
from cube_lower.patterns import operands_of
from cube_lower.ranges import ranges
from cube_lower.simplify import Simplifier
from cube_lower.structure import controls, holders
from cube_lower.uniformity import varying


def add_plane_masks(kernel: Kernel, dialect: Dialect, given: Sequence[Value] = ()) -> Kernel:
    """`given` is the mask and the lane of a helper's caller."""
    held = holders(kernel.body, lambda each: OPS[each.op].effects.sync[0] is Scope.PLANE)
    return remove_dead_code(_Masker(kernel, dialect, held, given).run(kernel)) if held else kernel


def _flat_position(build: Builder, kernel: Kernel) -> Value:
    flat: Value = constant(I32, 0)
    for axis in (2, 1, 0):
        if kernel.cube_dim[axis] > 1:
            position = build.cast(build("unit_pos", axis=axis), I32)
            flat = build("add", build("mul", flat, kernel.cube_dim[axis]), position)
    return flat


class _Masker(Simplifier):
    def __init__(self, kernel: Kernel, dialect: Dialect, held: set[Instruction], given: Sequence[Value]) -> None:
        super().__init__()
        self._kernel, self._dialect, self._held, self._given = kernel, dialect, held, given
        self._ranges, self._differing = ranges(kernel), varying(kernel.body)
        self._everyone = constant(integer(kernel.plane_dim, signed=False), -1)
        self._mask: Value = self._everyone
        self._lane: Value = constant(I32, 0)

    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        if region is self._kernel.body:
            self._mask, self._lane = self._given or self._start()
        return super().inline(region, arguments)

    def _start(self) -> tuple[Value, Value]:
        build, lanes, units = self.build, self._kernel.plane_dim, self._kernel.units
        flat, mask = _flat_position(build, self._kernel), self._mask
        if rest := units % lanes:
            last = constant(mask.scalar, (1 << rest) - 1)
            mask = last if units < lanes else _named(build("select", build("lt", flat, units - rest), mask, last))
        return mask, _named(build("and", flat, lanes - 1), "lane")

    def _vote(self, condition: Value) -> Value:
        return self._mask if condition == TRUE else self.build("vote", self._mask, condition)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        build, op = self.build, instruction.op
        if op == "unit_pos" and self._given:
            return [build.cast(self._lane, instruction.result.scalar)]
        if instruction not in self._held:
            return super().visit(instruction, operands)
        if op == "if" and not isinstance(operands[0], Constant):
            return self._split(instruction, operands[0])
        if instruction.regions:
            uniform = op == "if" or self._differing.isdisjoint(controls(instruction))
            return super().visit(instruction, operands) if uniform else self._loop(instruction, operands)
        if op == "sync_plane":
            return build.append("sync_lanes", [self._mask])
        if not op.startswith("plane_"):  # the whole plane runs it
            return self.copy(instruction, operands)
        if op == "plane_ballot":
            return [build.cast(self._vote(operands[0]), U64)]
        if op == "plane_shuffle" and self._is_native(instruction):
            return [build("shuffle", self._mask, *operands, **instruction.attributes)]
        needs_lane = op != "plane_reduce" or self._mask != self._everyone
        return self.copy(instruction, [*operands, self._mask, self._lane if needs_lane else constant(I32, 0)])

    def _is_native(self, shuffle: Instruction) -> bool:
        """Whether the target's own shuffle does the same."""
        steps_apart = shuffle.attributes["mode"] != "index" and shuffle.operands[1] in self._differing
        if steps_apart and self._dialect.shuffles_in_step:
            return False
        low, high = self._ranges.at(shuffle)[1]
        return self._mask == self._everyone and low >= 0 and high < self._kernel.plane_dim

    def _split(self, branch: Instruction, condition: Value) -> Sequence[Value]:
        build, outer = self.build, self._mask
        masks = [outer, outer]
        if self._tests_for_everyone(condition):
            masks[0] = self._everyone
        elif self._given:
            pass  # an expansion branches only on its mask
        elif branch.operands[0] in self._differing:
            taken = _named(self._vote(condition))
            masks = [taken, _named(build("xor", outer, taken))]
        regions = []
        for region, mask in zip(branch.regions, masks, strict=True):
            self._mask = mask
            regions.append(self.region(region))
        self._mask = outer
        return build.append("if", [condition], [result.type for result in branch.results], None, regions)

    def _tests_for_everyone(self, condition: Value) -> bool:
        pair = operands_of(condition, "eq")
        is_mask = bool(pair) and self._mask in (pair[0], *operands_of(pair[0], "cast"))
        return is_mask and pair[1] == Constant(pair[1].scalar, self._everyone.bits)

    def _loop(self, loop: Instruction, operands: list[Value]) -> Sequence[Value]:
        """The mask becomes the last slot. A lane takes part in one vote that it will not go on."""
        build, outer, (old,) = self.build, self._mask, loop.regions

        def goes_on(counter: Value) -> Value:
            stop, step = operands[1:3]
            return build("select", build("lt", 0, step), build("lt", counter, stop), build("lt", stop, counter))

        first = self._vote(goes_on(operands[0])) if loop.op == "for" else outer
        arguments = [Value(value.type, value.name) for value in old.arguments]
        self._mask = slot = Value(outer.type, "active")
        self.values.update(zip(old.arguments, arguments, strict=True))
        with build.region([*arguments, slot]) as region:
            for each in old.body:
                if each.op != "break_if":
                    self.rewrite([each])
                    continue
                leaving, build.location = self.lookup(each.operands), each.location
                self._mask = _named(self._vote(build("not", leaving[0])))
                build.append("break_if", [*leaving, self._mask])
            if loop.op == "for":
                self._mask = self._vote(goes_on(build("saturating_add", arguments[0], operands[2])))
            region.results = [*self.lookup(old.results), self._mask]
        self._mask = outer
        return build.append(loop.op, [*operands, first], [value.type for value in region.results], None, [region])[:-1]


def _named(value: Value, name: str = "active") -> Value:
    if value.definition is not None and not value.name:
        value.name = name
    return value
