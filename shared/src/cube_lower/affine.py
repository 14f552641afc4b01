"""What in the body of a `for` can be computed without running it, so that its checks can be made ahead of it.

for 0, %n, 1 (%k) {
  %row = mul %i, %width        invariant
  %at = add %row, %k           moving, and following the counter step for step
  %far = mul %at, 2            moving
  %next = load %x, %far        unknown, as is all that depends on it
}
"""

from cube_ir.ir import Instruction, Value
from cube_ir.rewrite import Rewriter
from cube_lower.effects import is_pure


class Affine:
    def __init__(self, loop: Instruction) -> None:
        (region,) = loop.regions
        self.counter, *slots = region.arguments
        self.moving = {self.counter}  # the values that are affine in the counter
        self.following = {self.counter}  # those of them that are the counter plus an invariant
        self.instructions: list[Instruction] = []  # those that give a moving or an invariant value
        self.checks: list[Instruction] = []  # of such an index against an invariant extent, on every trip
        unknown = set(slots)
        for each in region.body:
            moves = [operand in self.moving for operand in each.operands]
            if not unknown.isdisjoint(each.operands):
                unknown.update(each.results)
            elif each.op == "check_index" and not moves[1]:
                self.checks.append(each)
            elif is_pure(each) and not any(moves):
                self.instructions.append(each)
            elif _is_linear(each.op, moves):
                self.instructions.append(each)
                self.moving.add(each.result)
                if each.op == "add" and not all(moves) and not self.following.isdisjoint(each.operands):
                    self.following.add(each.result)
            else:
                unknown.update(each.results)

    def compute_at(self, counter: Value, rewriter: Rewriter) -> None:
        """Emits `instructions` for one value of the counter. The rewriter's `lookup` then finds their results."""
        rewriter.values[self.counter] = counter
        for each in self.instructions:
            (rewriter.values[each.result],) = rewriter.copy(each, rewriter.lookup(each.operands))


def _is_linear(op: str, moves: list[bool]) -> bool:
    return op in ("add", "sub", "neg") or (op == "mul" and not all(moves)) or (op == "shl" and not moves[1])
