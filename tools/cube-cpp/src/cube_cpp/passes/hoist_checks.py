"""Tests a loop's affine indices once, before the loop.

    for k in range(n):             if not stays_in_bounds(row, 2, n - 1, len(x)):
        check row + 2 * k              for k in range(n): check row + 2 * k
        total += x[row + 2 * k]    for k in range(n): total += x[row + 2 * k]

The test may fail needlessly; the loop behind it finds the first bad index, if there is one. Where something else
might fault, print or leave first, that loop is the whole original one, and runs instead of the unchecked copy.

cube-opt's `merge-checks` has already taken the indices that go up by one, whose first bad one it can name with no loop.
"""

from collections.abc import Sequence
from functools import partial, reduce

from cube_ir.ir import Constant, Instruction, Kernel, Value, constant
from cube_ir.ops import LOOPS, OPS, Scope
from cube_ir.types import I64, U64
from cube_lower.affine import Affine
from cube_lower.folding import CHECKS
from cube_lower.ranges import ranges
from cube_lower.simplify import Simplifier
from cube_lower.structure import exits

_LONGEST_COPY = 200  # instructions in a loop that is written out twice
_ZERO, _ONE = constant(I64, 0), constant(I64, 1)


def hoist_checks(kernel: Kernel) -> Kernel:
    return _Hoister(kernel).run(kernel)


class _Hoister(Simplifier):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._ranges = ranges(kernel)
        self._dropped = set(self._ranges.proven)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction in self._dropped:
            return ()
        copy = partial(super().visit, instruction, operands)
        if instruction.op != "for" or operands[0].type is not I64:
            return copy()
        affine, (least_step, most_step) = Affine(instruction), self._ranges.at(instruction)[2]
        checks = [check for check in affine.checks if check.operands[0].type is I64 and check not in self._dropped]
        if not checks or least_step <= 0 <= most_step:
            return copy()
        (region,) = instruction.regions
        hoisted = {*checks}
        others = [each for each in region.walk() if each not in self._dropped and each not in hoisted]
        only_checks = not exits(instruction) and not any(each.op in (*CHECKS, "print") for each in others)
        if not only_checks and not may_be_copied(others):
            return copy()

        def unchecked() -> Sequence[Value]:
            self._dropped.update(checks)
            return copy()

        def find_fault(counter: Value) -> None:
            self.values[affine.counter], counter.name = counter, affine.counter.name
            self.rewrite([*affine.instructions, *checks])

        start, stop, step = operands[:3]
        safe = self._test(affine, checks, start, stop, step, ascending=least_step > 0)
        self.build.location, safe.name = instruction.location, "in_bounds"
        if not only_checks:
            return self.build.if_(self.build("not", safe), copy, unchecked)
        self.build.if_(self.build("not", safe), lambda: self.build.for_(start, stop, step, (), find_fault))
        return unchecked()

    def _test(self, affine: Affine, checks: list[Instruction], start: Value, stop: Value, step: Value, *,
              ascending: bool) -> Value:  # fmt: skip
        """True only if no trip fails any of the checks."""
        build = self.build
        low, high = (start, stop) if ascending else (stop, start)
        span = build("sub", build("sub", build.cast(high, U64), build.cast(low, U64)), 1)
        if isinstance(step, Constant):  # any other would cost a division
            span = build("sub", span, build("floor_mod", span, abs(step.value)))
        span.name = span.name or "span"
        affine.compute_at(start, self)
        slopes = self._slopes(affine, _ONE if ascending else constant(I64, -1))
        tests = []
        for check in checks:
            first, extent = self.lookup(check.operands)
            tests.append(build("stays_in_bounds", first, slopes.get(check.operands[0], _ZERO), span, extent))
        return reduce(partial(build, "and"), tests)

    def _slopes(self, affine: Affine, of_counter: Value) -> dict[Value, Value]:
        """By moving value, what it gains when the counter gains `of_counter`."""
        slopes = {affine.counter: of_counter}
        for each in affine.instructions:
            if each.result in affine.moving:
                # An invariant scales the slope of a product, and adds nothing to that of a sum.
                scales = each.op in ("mul", "shl")
                terms = [slopes.get(old) or (self.lookup([old])[0] if scales else _ZERO) for old in each.operands]
                slopes[each.result] = self.build(each.op, *terms)
        return slopes


def may_be_copied(body: list[Instruction]) -> bool:
    """Units may choose different copies, so they must not meet in them."""
    meet = any(OPS[each.op].effects.sync[0] > Scope.UNIT for each in body)
    return len(body) <= _LONGEST_COPY and not meet and not any(each.op in LOOPS for each in body)
