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
_GANG = 16
_MOST = 1e12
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
    open_ended = any(fixed_trips(each) is None for each in kernel.body.walk())
    return Cost(max(ops * nanoseconds_per_op(kernel), _LEAST_OPEN_ENDED * open_ended), barriers, open_ended)


def nanoseconds_per_op(kernel: Kernel) -> float:
    """For a whole cube. A tiny one that loops takes as long as a full gang."""
    loops = any(each.op in LOOPS for each in kernel.body.walk())
    return max(kernel.units, _GANG if loops else 1) * _NANOSECONDS_PER_OP


def own_ops(instruction: Instruction) -> float:
    """What it costs one unit, without its regions."""
    op = instruction.op
    ops: float = _ATOMIC if op.startswith("atomic") else _WEIGHTS.get(op, 1) if OPS[op].exact else MATHS_COST
    if op.startswith("tile_"):
        ops += math.prod(instruction.attributes.get(size, 1) for size in ("m", "n", "k", "rows", "cols")) / _LEAST_PLANE
    return ops


def fixed_trips(instruction: Instruction) -> int | None:
    if instruction.op == "for":
        return trip_count(*instruction.operands[:3])
    return None if instruction.op in LOOPS else 1


def _count(region: Region) -> tuple[float, float]:
    """The ops and the barriers that a unit runs."""
    ops = barriers = 0.0
    for each in region.body:
        ops += own_ops(each)
        barriers += each.op == "sync_cube"
        trips = _UNKNOWN_TRIPS if (fixed := fixed_trips(each)) is None else fixed
        for inner_ops, inner_barriers in map(_count, each.regions):
            ops, barriers = min(ops + trips * inner_ops, _MOST), min(barriers + trips * inner_barriers, _MOST)
    return ops, barriers
