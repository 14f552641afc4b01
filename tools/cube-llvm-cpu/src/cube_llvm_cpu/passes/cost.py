"""A rough guess at how long a cube takes, for deciding whether threads are worth waking."""

import math
from collections.abc import Callable
from typing import NamedTuple

from cube_ir.ir import Instruction, Kernel, Region
from cube_ir.ops import LOOPS, OPS
from cube_lower.patterns import trip_count

_NANOSECONDS_PER_OP = 0.015  # for one unit, in a gang
_WEIGHTS = {"load": 3, "store": 3, "div": 5, "sqrt": 5, "floor_div": 20, "floor_mod": 20}
MATHS_COST, _ATOMIC = 20, 100
_LOOP_WEIGHT = 16
_LEAST_PLANE = 32  # the units that share the work on a tile
#: Taking a short loop for a long one costs a microsecond; the opposite mistake costs all the other cores.
_UNKNOWN_TRIPS = 1_000
_LEAST_OPEN_ENDED = 6_000  # nanoseconds: too long for a small launch, which holds the GIL and ignores Ctrl-C
_LEAST_TEAM_WORK, _LEAST_BETWEEN_BARRIERS = 10_000, 2_000


class Cost(NamedTuple):
    nanoseconds: float
    barriers: float
    open_ended: bool  # a loop's length is known only at run time, so the guess may be wrong by any factor

    @property
    def suits_team(self) -> bool:
        return self.nanoseconds > max(_LEAST_TEAM_WORK, _LEAST_BETWEEN_BARRIERS * self.barriers)


def is_maths(instruction: Instruction) -> bool:
    """Whether it becomes a long polynomial, as `exp` does."""
    return not OPS[instruction.op].exact and instruction.op != "mul_add"


def weighted_count(region: Region, counts: Callable[[Instruction], bool]) -> int:
    """For weighing a kernel's parts against each other: an instruction in a loop counts several times."""
    return sum(
        counts(each)
        + sum(weighted_count(inner, counts) for inner in each.regions) * (_LOOP_WEIGHT if each.op in LOOPS else 1)
        for each in region.body
    )


def cube_cost(kernel: Kernel) -> Cost:
    ops, barriers = _count(kernel.body)
    nanoseconds = ops * kernel.units * _NANOSECONDS_PER_OP
    open_ended = any(_trips(each) is None for each in kernel.body.walk())
    return Cost(max(nanoseconds, _LEAST_OPEN_ENDED * open_ended), barriers, open_ended)


def _trips(instruction: Instruction) -> int | None:
    if instruction.op == "for":
        return trip_count(*instruction.operands[:3])
    return None if instruction.op in LOOPS else 1


def _count(region: Region) -> tuple[float, float]:
    ops = barriers = 0.0
    for each in region.body:
        row = OPS[each.op]
        ops += _ATOMIC if each.op.startswith("atomic") else _WEIGHTS.get(each.op, 1) if row.exact else MATHS_COST
        if each.op.startswith("tile_"):
            ops += math.prod(each.attributes.get(size, 1) for size in ("m", "n", "k", "rows", "cols")) / _LEAST_PLANE
        barriers += each.op == "sync_cube"
        trips = _trips(each)
        for inner in each.regions:
            inner_ops, inner_barriers = (
                count * (_UNKNOWN_TRIPS if trips is None else trips) for count in _count(inner)
            )
            ops, barriers = min(ops + inner_ops, 1e12), min(barriers + inner_barriers, 1e12)
    return ops, barriers
