"""Chooses how many units of a region run at once."""

from typing import Any, NamedTuple

from cube_ir.ir import Instruction, Region
from cube_ir.ops import LOOPS, OPS, Scope
from cube_ir.types import F64
from cube_llvm_cpu.passes.cost import is_maths
from cube_llvm_cpu.passes.shapes import Kind, Shapes
from cube_llvm_cpu.passes.strides import accesses, probe, run_length, scattered_accesses
from cube_lower.effects import accessed_type
from cube_lower.structure import carried, controls
from cube_lower.uniformity import dependents

WIDEST_GANG = 64

#: Independent vector operations that it takes to keep a core's arithmetic units busy.
_CHAINS = 8
_GATHER = 8  # the vector operations that it takes to pay for taking a gang's lanes apart once
_SHORT_REGION = 80  # instructions


class Gang(NamedTuple):
    width: int
    rows: int = 1
    columns_first: bool = False  # finish all rows of one gang's columns before the next columns
    copies: int = 1  # of the region, for gangs that follow each other along x

    @property
    def step(self) -> int:
        return self.width * self.copies

    def attributes(self, *, masked: bool, cold: bool, align: int, bounds: tuple[int, ...]) -> dict[str, Any]:
        """Of a `gangs` op. Cold code gets no remarks; `align` divides the first x; `bounds` are the ends of x and y."""
        return {**self._asdict(), "masked": masked, "cold": cold, "align": align, "bounds": bounds}


def floor_power_of_two(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def has_loops(region: Region) -> bool:
    return any(each.op in LOOPS for each in region.walk())


def rows_go_together(region: Region, lanes: int) -> bool:
    """Whether a cube's rows gain from running as one box: they may share a loop's loads, or transpose a block."""
    return has_loops(region) or run_length(region, probe(region, lanes), region.arguments[1]) > 1


def compiles_quickly(region: Region, lanes: int) -> bool:
    """Whether one more version of it would hardly delay the first launch."""
    instructions = [*region.walk()]
    short = len(instructions) <= _SHORT_REGION and not any(map(is_maths, instructions))
    shapes = probe(region, lanes)
    return short and all(shapes.of_index(each.operands[1]).step in (0, 1) for each in accesses(region))


def best_left_scalar(region: Region, lanes: int) -> bool:
    """Whether a gang would do little but gather, as along sparse rows, or take its lanes apart, as in a histogram."""
    loops = [each for each in region.walk() if each.op == "for"]
    atomics = [each for each in region.walk() if each.op == "atomic"]
    shapes = probe(region, lanes) if loops or atomics else Shapes()
    if _GATHER * sum(shapes.of_index(each.operands[1]).is_scattered for each in atomics) > _vector_work(region, shapes):
        return True
    for loop in loops:
        (body,) = loop.regions
        if all(shapes.of(bound).is_scattered for bound in loop.operands[:2]):
            following = dependents(body, body.arguments[:1])
            streams = sum(access.operands[1] in following for access in accesses(body))
            if _GATHER * streams > _vector_work(body, shapes):
                return True
    return False


def _vector_work(region: Region, shapes: Shapes) -> int:
    differing = (each for each in region.walk() if not all(shapes.of(result).is_known for result in each.results))
    return sum(1 if OPS[each.op].exact else 10 for each in differing)


def choose_gang(region: Region, lanes: int, columns: int | None, rows: int) -> Gang:
    """`lanes` is what a hardware vector holds of 32 bits. `columns` is None where there are as many as wanted."""
    shapes = probe(region, lanes)
    loops = [each for each in region.walk() if each.op in LOOPS]
    hot = [loop.regions[0] for loop in loops] or [region]
    scattered = any(scattered_accesses(body, shapes) for body in hot)
    # What the busiest loop carries has to stay in registers.
    weight = max((sum(max(value.scalar.size // 4, 1) for value in carried(loop) if not shapes.of(value).is_known)
                  for loop in loops), default=0)  # fmt: skip
    vectors = floor_power_of_two(_CHAINS // (weight or _straight_weight(region)))
    chains = vectors
    if scattered:  # only a chain of gathers, each waiting for the last, gains from more of them at once
        chained = any(_chases(loop, shapes) for loop in loops)
        vectors = min(vectors, 2) if chained else 1
    sharing = bool(loops) and not scattered and _rows_can_share(region, loops, shapes)
    most_vectors = 2 if sharing and rows % 4 == 0 else 4  # further rows then make up the chains
    width = _fit(min(lanes * min(vectors, most_vectors), WIDEST_GANG), lanes, columns)
    while width > lanes and _splits_lanes(region, loops, shapes, probe(region, width)):
        width //= 2
    together = floor_power_of_two(vectors * lanes // max(width, lanes)) if sharing else 1
    if scattered and _rows_can_share(region, loops, shapes):
        by_row = dependents(region, region.arguments[1:2])
        gathers_once = loops and not any(
            each.operands[1] in by_row for body in hot for each in scattered_accesses(body, shapes)
        )
        together = chains // vectors if gathers_once else run_length(region, shapes, region.arguments[1])
    return Gang(width, min(together, rows & -rows), columns_first=bool(loops))


def _splits_lanes(region: Region, loops: list[Instruction], narrow: Shapes, wide: Shapes) -> bool:
    """Whether a wide gang would gather or diverge where one vector does not, as with a row for each 32 units."""
    indices = [each.operands[1] for each in accesses(region)]
    bounds = [value for loop in loops for value in controls(loop)]
    return any(narrow.of_index(each).is_known and not wide.of_index(each).is_known for each in indices) or any(
        narrow.of(each).is_uniform and not wide.of(each).is_uniform for each in bounds
    )


def general_width(region: Region, lanes: int) -> int:
    """One vector. But in a loop a short vector waits on its own last step, so a second one costs little."""
    return (
        2 * lanes
        if lanes < 16 and has_loops(region) and not scattered_accesses(region, probe(region, lanes))
        else lanes
    )


def _straight_weight(region: Region) -> int:
    """With nothing carried, the chip overlaps gangs by itself, unless they are long or their elements narrow."""
    maths = filter(is_maths, region.walk())
    long = any(result.type is not F64 for each in maths for result in each.results)  # f64 takes two vectors anyway
    return 2 if long or any(accessed_type(access).size < 4 for access in accesses(region)) else 4


def _chases(loop: Instruction, shapes: Shapes) -> bool:
    (body,) = loop.regions
    following = dependents(body, [value for value in carried(loop) if shapes.of(value).kind is Kind.VARYING])
    return any(access.op == "load" and access.operands[1] in following for access in accesses(body))


def _fit(width: int, lanes: int, columns: int | None) -> int:
    """Narrows a gang until what it leaves over of a row is less than one vector."""
    if columns is None:
        return width
    while width > lanes and columns % width >= lanes:
        width //= 2
    return min(width, floor_power_of_two(2 * columns - 1))


def _rows_can_share(region: Region, loops: list[Instruction], shapes: Shapes) -> bool:
    """Whether rows can run the region's loops in step."""
    if any(each.op in ("print", "lane") or OPS[each.op].effects.sync[1] > Scope.UNIT for each in region.walk()):
        return False
    by_row = dependents(region, region.arguments[1:2])
    around_loops = [each for each in region.walk() if has_loops(Region([], [each]))]
    deciding = [value for each in around_loops for value in controls(each)]
    return all(value not in by_row and shapes.of(value).is_uniform for value in deciding)
