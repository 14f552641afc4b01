"""Checks a run of consecutive indices once, at its two ends: in a loop, or in neighbouring instructions.

    for %a, %b, 1 (%k) {            if %a < %b {
      check_index %k, %n              check_index %a, %n
      ...                             check_index min(%b - 1, %n), %n
    }                                 for %a, %b, 1 (%k) { ... }
                                    }

The first index past the end is the extent itself, so the `min` reports the very index that the run would have.
No check moves past an exit, an assertion or a print.
"""

from collections.abc import Iterator, Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS
from cube_lower.affine import Affine
from cube_lower.structure import exits
from cube_opt.addresses import split_index
from cube_opt.passes.combine import Combiner, combine

Checks = list[Instruction]

_SHORTEST_RUN = 4


def merge_checks(kernel: Kernel) -> Kernel:
    regions, loops = [kernel.body], {}
    speaking: set[Instruction] = set()  # the assertions and prints, and all that holds one
    for instruction in reversed([*kernel.body.walk()]):
        regions += instruction.regions
        if instruction.op in ("check", "print") or any(not speaking.isdisjoint(r.body) for r in instruction.regions):
            speaking.add(instruction)
        elif instruction.op == "for" and (checks := _following_counter(instruction)):
            loops[instruction] = checks
    runs = [run for region in regions for run in _runs(region) if len(run) >= _SHORTEST_RUN]
    # A guard may be constant, or repeat one around it.
    return combine(_Merger(kernel, loops, runs).run(kernel)) if loops or runs else kernel


def _runs(region: Region) -> Iterator[list[Instruction]]:
    """The checks of one axis and source line whose indices count up by one, with nothing visible between."""
    waiting: dict[object, list[Instruction]] = {}  # by the check that would continue them
    for instruction in region.body:
        if instruction.op == "check_index":
            (base, offset), location = split_index(instruction.operands[0]), instruction.location
            axis, line = (*sorted(instruction.attributes.items()),), location and (location.file, location.line)
            series = base, instruction.operands[1], axis, line
            run = waiting[series, offset + 1] = waiting.pop((series, offset), [])
            run.append(instruction)
        elif instruction.regions or OPS[instruction.op].effects.visible:
            yield from waiting.values()
            waiting = {}
    yield from waiting.values()


def _following_counter(loop: Instruction) -> Checks:
    """The checks that every trip makes on the counter plus an invariant."""
    start, _, step = loop.operands[:3]
    if step != constant(step.scalar, 1) or exits(loop):
        return []
    affine = Affine(loop)
    # From a negative start a loop could go once round all the integers, and both ends would be in bounds.
    indices = affine.following if isinstance(start, Constant) and start.value >= 0 else {affine.counter}
    return [check for check in affine.checks if check.operands[0] in indices]


class _Merger(Combiner):
    def __init__(self, kernel: Kernel, loops: dict[Instruction, Checks], runs: list[Checks]) -> None:
        super().__init__(kernel)
        self._loops = loops
        self._merged = {check for checks in loops.values() for check in checks}
        self._lengths = {run[0]: len(run) for run in runs if run[0] not in self._merged}
        self._merged.update(check for run in runs if run[0] in self._lengths for check in run)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction in self._loops:
            return self._loop(instruction, operands)
        if instruction in self._lengths:
            self._check_ends(instruction, operands[0], self.build("add", operands[0], self._lengths[instruction] - 1))
        return () if instruction in self._merged else super().visit(instruction, operands)

    def _loop(self, loop: Instruction, operands: list[Value]) -> Sequence[Value]:
        start, stop, step, *slots = operands

        def checked() -> Sequence[Value]:
            affine, checks, ends = Affine(loop), self._loops[loop], []
            for counter in (start, self.build("sub", stop, step)):
                affine.compute_at(counter, self)
                ends.append(self.lookup(check.operands[0] for check in checks))
            for check, first, last in zip(checks, *ends, strict=True):
                self._check_ends(check, first, last)
            self.build.location = loop.location
            return self.copy(loop, operands)

        return self.build.if_(self.build("lt", start, stop), checked, lambda: slots)

    def _check_ends(self, check: Instruction, first: Value, last: Value) -> None:
        (extent,) = self.lookup(check.operands[1:])
        self.build.location = check.location
        end = self.build("min", last, extent)
        for index in [end] if first == constant(first.scalar, 0) else [first, end]:
            self.build.append("check_index", [index, extent], (), check.attributes)
