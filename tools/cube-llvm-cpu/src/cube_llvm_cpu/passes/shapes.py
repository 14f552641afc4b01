"""How each value differs across the lanes of a gang.

A value that is not varying needs no vector: running its instruction on the first lane's operands gives
the first lane, whether or not that lane is active, and the shape gives the others.
"""

import math
from enum import Enum
from typing import NamedTuple

from cube_ir.evaluate import INTEGER_RULES
from cube_ir.ir import Constant, Instruction, Region, Value
from cube_ir.ops import OPS
from cube_ir.types import BOOL, I64, Scalar
from cube_lower.structure import carried, controls, exits, first_slot
from cube_lower.uniformity import differs_by_unit


class Kind(Enum):
    UNIFORM = 0
    PATTERN = 1  # the first lane plus constant offsets
    STRIDED = 2  # the first lane plus the lane's number times a run-time stride
    VARYING = 3


class Shape(NamedTuple):
    kind: Kind
    offsets: tuple[int, ...] = (0,)
    modulus: int = 1  # a power of two; the first lane equals `residue` modulo it
    residue: int = 0

    @staticmethod
    def counting(width: int, modulus: int, residue: int = 0) -> "Shape":
        return _shape(I64, [residue + lane for lane in range(width)], modulus)

    @property
    def is_uniform(self) -> bool:
        return self.kind is Kind.UNIFORM

    @property
    def is_known(self) -> bool:
        """Whether the lanes' distances from each other are constants."""
        return self.kind in (Kind.UNIFORM, Kind.PATTERN)

    @property
    def is_scattered(self) -> bool:
        """Whether, as an index, it is too spread out for a few whole vectors to hold its elements."""
        return not self.is_known or max(self.offsets) - min(self.offsets) >= 4 * len(self.offsets)

    @property
    def step(self) -> int | None:
        """The constant distance between neighbours, if there is one."""
        step = self.offsets[1 % len(self.offsets)]
        return step if self.is_known and all(at == lane * step for lane, at in enumerate(self.offsets)) else None

    def lows(self, modulus: int, width: int) -> list[int]:
        """Each lane, less the multiple of `modulus` that is at or below the first."""
        return [self.residue % modulus + offset for offset in self.offsets] * (width // len(self.offsets))

    def stays_within(self, modulus: int) -> bool:
        """Whether all lanes lie between the same two multiples of `modulus`."""
        first = self.residue % modulus
        return first + min(self.offsets) >= 0 and first + max(self.offsets) < modulus


UNIFORM, STRIDED, VARYING = Shape(Kind.UNIFORM), Shape(Kind.STRIDED), Shape(Kind.VARYING)


def _shape(type: Scalar, lanes: list[int], modulus: int) -> Shape:
    """From each lane's value modulo a `modulus` that they all share a multiple of."""
    half = 1 << type.bits - 1
    offsets = tuple((lane - lanes[0] + half) % (2 * half) - half for lane in lanes)
    modulus = min(modulus, 2 * half)
    kind, offsets = (Kind.PATTERN, offsets) if any(offsets) else (Kind.UNIFORM, (0,))
    return Shape(kind, offsets, modulus, lanes[0] % modulus)


def join(a: Shape, b: Shape) -> Shape:
    if (a.kind, a.offsets) != (b.kind, b.offsets):
        return VARYING
    modulus = math.gcd(a.modulus, b.modulus, a.residue - b.residue)
    return a._replace(modulus=modulus, residue=a.residue % modulus)


class Shapes:
    def __init__(self) -> None:
        self.found: dict[Value, Shape] = {}

    def of(self, value: Value) -> Shape:
        if isinstance(value, Constant) and value.type.is_integer:
            return Shape(Kind.UNIFORM, (0,), 1 << value.type.bits, value.bits)
        return self.found.get(value, UNIFORM)

    def of_index(self, index: Value) -> Shape:
        """The shape of a memory index once it has been extended to 64 bits."""
        return self.of(index) if index.type is I64 else _widen(self.of(index), index.scalar, I64, no_wrap=False)

    def walk_gang(self, region: Region, width: int, modulus: int, residue: int = 0) -> None:
        """For a region whose first argument counts up along the lanes."""
        self.found[region.arguments[0]] = Shape.counting(width, modulus, residue)
        self.walk(region, width)

    def walk(self, region: Region, width: int = 1) -> None:
        for each in region.body:
            if each.op == "gangs":
                self.gangs(each)
            elif each.op == "each_lane":
                self.walk(each.regions[0])
            elif each.op == "if":
                for branch in each.regions:
                    self.walk(branch, width)
                uniform = self.of(each.operands[0]).is_uniform
                for result, a, b in zip(each.results, *(branch.results for branch in each.regions), strict=True):
                    self.found[result] = join(self.of(a), self.of(b)) if uniform else VARYING
            elif each.regions:
                self.loop(each, width)
            elif each.results:
                self.found[each.result] = self.result(each, width)

    def gangs(self, gangs: Instruction) -> None:
        (start, stop), width = gangs.operands[:2], gangs.attributes["width"]
        if not isinstance(start, Constant):
            self.walk_gang(gangs.regions[0], width, math.gcd(width, gangs.attributes["align"]))
        else:
            single = isinstance(stop, Constant) and stop.value - start.value <= width
            self.walk_gang(gangs.regions[0], width, 2**64 if single else width, start.value)

    def loop(self, loop: Instruction, width: int) -> None:
        """Starts from the shapes that enter the loop, and weakens them until a trip keeps them."""
        (region,) = loop.regions
        starts = [self.of(value) for value in loop.operands[: loop.op == "for"] + loop.operands[first_slot(loop) :]]
        shapes = [
            join(self.found.get(value, start), start) for value, start in zip(region.arguments, starts, strict=True)
        ]
        while True:
            self.found.update(zip(region.arguments, shapes, strict=True))
            self.walk(region, width)
            following = [self.of(value) for value in region.results]
            if loop.op == "for":
                following.insert(0, _sum("add", shapes[0], self.of(loop.operands[2]), loop.operands[0].scalar, width))
            weaker = list(map(join, shapes, following))
            if weaker == shapes:
                break
            shapes = weaker
        together = all(self.of(value).is_uniform for value in controls(loop))
        for slot, result in enumerate(loop.results):
            sources = [each.operands[1 + slot] for each in exits(loop)] + [carried(loop)[slot]] * (loop.op == "for")
            shape = self.of(sources[0]) if together and sources else VARYING if width > 1 else UNIFORM
            for source in sources[1:]:
                shape = join(shape, self.of(source))
            self.found[result] = shape

    def result(self, instruction: Instruction, width: int) -> Shape:
        op, type = instruction.op, instruction.result.scalar
        shapes = [self.of(operand) for operand in instruction.operands]
        if op == "lane":
            return Shape.counting(width, 2**64)
        if op in ("plane_reduce", "plane_ballot"):
            return UNIFORM
        if width > 1 and (VARYING in shapes or differs_by_unit(instruction)) and op != "load":
            return VARYING
        if op == "select" and shapes[0].is_uniform:
            return join(*shapes[1:])
        shape = None
        if shapes and instruction.operands[0].scalar.is_integer and OPS[op].effects.speculate:
            shape = _integer_result(instruction, shapes, type, width)
        if shape in (None, VARYING):
            return UNIFORM if all(each.is_uniform for each in shapes) else VARYING
        return shape or VARYING


def _integer_result(instruction: Instruction, shapes: list[Shape], type: Scalar, width: int) -> Shape | None:
    op, source, a, b = instruction.op, instruction.operands[0].scalar, shapes[0], shapes[-1]
    if op == "cast" and type.is_integer:
        if type.bits > source.bits:
            return _widen(a, source, type, "no_wrap" in instruction.attributes)
        return _shape(type, a.lows(a.modulus, width), a.modulus) if a.is_known else a
    if op in ("add", "sub"):
        return _sum(op, a, b, type, width)
    if op == "mul":
        return _product(a, b, type, width)
    if not (a.is_known and b.is_known):
        return None
    whole = 1 << source.bits
    if type is BOOL:
        return UNIFORM if op in ("lt", "le", "eq", "ne") and _compare_alike(op, a, b, whole, width) else None
    if op in INTEGER_RULES and all(shape.modulus == whole for shape in shapes):
        columns = [map(source.wrap, shape.lows(whole, width)) for shape in shapes]
        return _shape(type, [INTEGER_RULES[op](source, *lane) for lane in zip(*columns, strict=True)], whole)
    if op == "neg":
        return _shape(type, [-low for low in a.lows(a.modulus, width)], a.modulus)
    if op in ("shl", "shr") and b.is_uniform and b.modulus == whole and b.residue < source.bits - 1:
        return _shift(op, a, b.residue, type, width)
    if op in ("and", "or", "xor"):
        return _bitwise(op, a, b, type, width)
    return None


def _widen(shape: Shape, source: Scalar, target: Scalar, no_wrap: bool) -> Shape:
    modulus = min(shape.modulus, 1 << source.bits - 1)
    # Offsets are kept modulo the narrow type. With `no_wrap`, a guard has shown that they are the true distances.
    if shape.is_known and (shape.stays_within(modulus) or (no_wrap and source.bits == 32)):
        return _shape(target, shape.lows(modulus, len(shape.offsets)), modulus)
    return VARYING


def _sum(op: str, a: Shape, b: Shape, type: Scalar, width: int) -> Shape:
    if not (a.is_known and b.is_known):
        return STRIDED if all(shape == STRIDED or shape.step is not None for shape in (a, b)) else VARYING
    modulus, sign = min(a.modulus, b.modulus), 1 if op == "add" else -1
    return _shape(
        type, [x + sign * y for x, y in zip(a.lows(modulus, width), b.lows(modulus, width), strict=True)], modulus
    )


def _product(a: Shape, b: Shape, type: Scalar, width: int) -> Shape:
    for factor, other in ((b, a), (a, b)):
        if factor.is_uniform and factor.modulus == 1 << type.bits and other.is_known:
            lows = [low * factor.residue for low in other.lows(other.modulus, width)]
            return _shape(type, lows, other.modulus * math.gcd(factor.residue, factor.modulus))
    if a.is_uniform and b.is_uniform:
        return _shape(type, [0], math.gcd(a.modulus, a.residue) * math.gcd(b.modulus, b.residue))
    other = a if b.is_uniform else b if a.is_uniform else VARYING
    return STRIDED if other == STRIDED or other.step is not None else VARYING


def _shift(op: str, a: Shape, count: int, type: Scalar, width: int) -> Shape:
    lows = a.lows(a.modulus, width)
    if op == "shl":
        return _shape(type, [low << count for low in lows], a.modulus << count)
    if not a.stays_within(a.modulus):
        return VARYING
    return _shape(type, [low >> count for low in lows], max(a.modulus >> count, 1))


def _bitwise(op: str, a: Shape, b: Shape, type: Scalar, width: int) -> Shape:
    modulus, whole = min(a.modulus, b.modulus), 1 << type.bits
    lows = [INTEGER_RULES[op](type, *pair) for pair in zip(a.lows(modulus, width), b.lows(modulus, width), strict=True)]
    if op == "and" and any(mask.is_uniform and mask.modulus == whole and mask.residue < modulus for mask in (a, b)):
        return _shape(type, lows, whole)  # nothing unknown is left
    return _shape(type, lows, modulus) if a.stays_within(modulus) and b.stays_within(modulus) else VARYING


def _compare_alike(op: str, a: Shape, b: Shape, whole: int, width: int) -> bool:
    """Whether all lanes agree: their high parts are shared, and their low parts compare one way."""
    modulus = min(a.modulus, b.modulus, whole // 2)
    if not (a.stays_within(modulus) and b.stays_within(modulus)):
        return False
    pairs = zip(a.lows(modulus, width), b.lows(modulus, width), strict=True)
    return len({INTEGER_RULES[op](I64, *pair) for pair in pairs}) == 1


def find_shapes(body: Region) -> Shapes:
    shapes = Shapes()
    shapes.walk(body)
    return shapes
