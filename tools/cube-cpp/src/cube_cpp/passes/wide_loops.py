"""Makes loops cheap whose bound is an `int` that might not fit 32 bits.

    for i in range(first, n, step): body        if n < 2**31: for i in range(first, n, step): body    # narrowed later
                                                else: the same

Only loops that the target's compiler will not unroll are written twice. Unrolling shares out the cost of a 64-bit
counter, and the indices that follow one are best left wide, for they then become pointers that step.
"""

from collections.abc import Sequence
from functools import partial, reduce

from cube_cpp.passes.hoist_checks import may_be_copied
from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.ops import LOOPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64
from cube_lower.affine import Affine
from cube_lower.barriers import BARRIERS
from cube_lower.folding import CHECKS
from cube_lower.intervals import WHOLE, within
from cube_lower.ranges import Ranges, ranges


def split_wide_loops(kernel: Kernel) -> Kernel:
    return _Splitter(ranges(kernel)).run(kernel)


def stepping_values(kernel: Kernel) -> set[Value]:
    """What is affine in the wide counter of a loop that will be unrolled."""
    known = ranges(kernel)
    loops = (each for each in kernel.body.walk() if each.op == "for" and _unrolls(each))
    return {value for loop in loops if _may_pass_32_bits(loop, known) for value in Affine(loop).moving}


def _may_pass_32_bits(loop: Instruction, known: Ranges) -> bool:
    """Counting the step after the last trip. A counter that may wrap hides its indices' steps from the compiler."""
    last = known.of(loop.regions[0].arguments[0])[1] + known.at(loop)[2][1]
    return loop.operands[0].type is I64 and (last > I32.highest or bool(_wide_ends(loop, known)))


def _unrolls(loop: Instruction) -> bool:
    hindrances = ("break_if", *CHECKS, *BARRIERS, *LOOPS)
    return isinstance(loop.operands[2], Constant) and not any(each.op in hindrances for each in loop.regions[0].walk())


def _wide_ends(loop: Instruction, known: Ranges) -> list[int]:
    """The places of the loop's start, stop and step that might not fit 32 bits."""
    bounds = known.at(loop)[:3] if loop.operands[0].type is I64 else []
    return [place for place, bound in enumerate(bounds) if not within(bound, WHOLE[I32])]


class _Splitter(Rewriter):
    def __init__(self, known: Ranges) -> None:
        super().__init__()
        self._known = known

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        copy = partial(self.copy, instruction, operands)
        if instruction.op != "for" or not (places := _wide_ends(instruction, self._known)):
            return copy()
        body, bounds = list(instruction.regions[0].walk()), self._known.at(instruction)
        only_checks = not instruction.results and not any(each.op in ("store", "atomic") for each in body)
        if _unrolls(instruction) or only_checks or bounds[2][0] < 0 or not may_be_copied(body):
            return copy()
        # With nothing negative, the step after the last trip fits a u32.
        tests = [self.build("le", 0, operands[place]) for place in {0, *places} if bounds[place][0] < 0]
        tests += [self.build("le", operands[place], I32.highest) for place in places if bounds[place][1] > I32.highest]
        return self.build.if_(reduce(partial(self.build, "and"), tests), copy, copy)
