"""Keeps each matrix fragment as a whole tile in scratch memory, where loops can load, multiply and store it.

    a... = matrix_load x              tile_copy x, A
    d... = matrix_multiply a, b, c    tile_multiply A, B, C, C

A tile holds its 16 by 16 blocks one after another, so element `e` of a plane's shares is one adjacent vector. Every
element is also loaded as soon as its tile is written: other ops use those values, and dead code removal takes the rest.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cube_ir.builder import Builder
from cube_ir.fragments import factors
from cube_ir.ir import Instruction, Kernel, Region, Value, constant
from cube_ir.types import I64, Buffer, Scalar
from cube_lower.dead_code import remove_dead_code
from cube_lower.formula import Term
from cube_lower.fragments.layouts import LAYOUTS
from cube_lower.fragments.lowering import FragmentLowerer, Window
from cube_lower.structure import carried, exits

Share = tuple[Value, ...]  # of the old kernel


def keep_fragments_in_tiles(kernel: Kernel) -> Kernel:
    keeper = _TileKeeper(kernel)
    body = keeper.run(kernel).body.body
    return remove_dead_code(replace(kernel, body=Region([], keeper.allocations.current.body + body)))


class _TileKeeper(FragmentLowerer):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel, LAYOUTS["host", kernel.plane_dim], checked=True)
        self.allocations = Builder()
        self.tiles: dict[Share, Value] = {}
        self.made_in: dict[Share, Region] = {}
        self.products: dict[Instruction, list[slice]] = {}
        self.uses: Counter[Value] = Counter()
        self._survey(kernel.body)

    def _survey(self, region: Region) -> None:
        self.uses.update(region.results)
        for each in region.body:
            self.uses.update(each.operands)
            for inner in each.regions:
                self._survey(inner)
            if each.op == "matrix_multiply":
                self.products[each] = [slice(0, len(each.results))]
            elif each.op == "for" and not exits(each):
                self.products[each] = self._carried_products(each.regions[0].results)

    def _carried_products(self, yielded: list[Value]) -> list[slice]:
        """The runs of a loop's slots that each carry the result of a multiply."""
        products = {
            source.results[run.start]: source.results[run]
            for source in {value.definition for value in yielded}
            if source
            for run in self.products.get(source, ())
        }
        runs = [slice(slot, slot + len(products[first])) for slot, first in enumerate(yielded) if first in products]
        return [run for run in runs if yielded[run] == products[yielded[run.start]]]

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "for" and self.products.get(instruction):
            return self._loop(instruction, operands)
        return super().visit(instruction, operands)

    def load(self, instruction: Instruction, window: Window) -> Sequence[Value]:
        tile = self._new_tile(instruction.results[0].scalar, len(instruction.results))
        self._copy(instruction, window, tile)
        return self._define(instruction.results, tile)

    def store(self, instruction: Instruction, window: Window, values: list[Value]) -> Sequence[Value]:
        self._copy(instruction, window, self._readable(instruction.operands[6:], values[0].scalar))
        return ()

    def multiply(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        type, (a, b, c) = instruction.results[0].scalar, factors(instruction, instruction.operands)
        tiles = [self._readable(share, type) for share in (a, b, c)]
        tiles.append(tiles[2] if self._is_spent(c) else self._new_tile(type, len(c)))
        self.build.append("tile_multiply", [*tiles, self._plane()], (), instruction.attributes)
        return self._define(instruction.results, tiles[3])

    def _loop(self, loop: Instruction, operands: list[Value]) -> Sequence[Value]:
        """A product that the loop carries stays in one tile, and its slots are left unused."""
        (old,), homes = loop.regions, []
        for run in self.products[loop]:
            start = loop.operands[3:][run]
            tile = self.tiles.get((*start,)) if self._is_spent(start) else None
            homes.append((run, tile or self._new_filled(start, start[0].scalar)))
        with self.build.region([Value(value.type, value.name) for value in old.arguments]) as region:
            self.values.update(zip(old.arguments, region.arguments, strict=True))
            for run, tile in homes:
                self.values.update(zip(carried(loop)[run], self._define(carried(loop)[run], tile), strict=True))
            self.rewrite(old.body)
            region.results = self.lookup(old.results)
            for run, tile in homes:
                if self.tiles[(*old.results[run],)] is not tile:
                    self._write(tile, region.results[run])
        results = self.build.append("for", operands, [value.type for value in loop.results], None, [region])
        for run, tile in homes:
            results[run] = self._define(loop.results[run], tile)
        return results

    def _is_spent(self, share: list[Value]) -> bool:
        """Whether the tile that the current instruction reads it from is needed no more."""
        made_in = self.made_in.get((*share,))
        return made_in is None or (made_in is self.build.current and self.uses[share[0]] == 1)

    def _readable(self, share: list[Value], type: Scalar) -> Value:
        tile = self.tiles.get((*share,))
        return tile if tile and tile.scalar is type else self._new_filled(share, type)

    def _new_filled(self, share: list[Value], type: Scalar) -> Value:
        build, values, source = self.build, self.lookup(share), self.tiles.get((*share,))
        tile = self._new_tile(type, len(share))
        if source is None and len(set(values)) > 1:
            self._write(tile, [build.cast(value, type) for value in values])
            return tile

        def step(element: Value) -> None:
            index = (self._own(len(share)) + self.term(element) * self.kernel.plane_dim).value
            build.effect("store", tile, index, build.cast(build("load", source, index) if source else values[0], type))

        build.for_(constant(I64, 0), constant(I64, len(share)), constant(I64, 1), (), step)
        return tile

    def _new_tile(self, type: Scalar, count: int) -> Value:
        """Room for every plane of the cube, as a fragment may live across a barrier."""
        return self.allocations("shared", type=Buffer("shared", type), count=count * self.kernel.units)

    def _define(self, share: list[Value], tile: Value) -> list[Value]:
        self.tiles[(*share,)], self.made_in[(*share,)] = tile, self.build.current
        return [self.build("load", tile, index) for index in self._indices(len(share))]

    def _write(self, tile: Value, values: list[Value]) -> None:
        for index, value in zip(self._indices(len(values)), values, strict=True):
            self.build.effect("store", tile, index, value)

    def _copy(self, instruction: Instruction, window: Window, tile: Value) -> None:
        attributes = {**instruction.attributes, "stores": instruction.op == "matrix_store"}
        self.build.append("tile_copy", [*window, tile, self._plane()], (), attributes)

    def _plane(self) -> Value:
        lanes = self.kernel.plane_dim
        return (self.unit() >> lanes.bit_length() - 1).value if self.kernel.units > lanes else constant(I64, 0)

    def _own(self, count: int) -> Term:
        """Where the first of the unit's `count` elements lies. The others follow a plane's width apart."""
        return self.term(self._plane()) * (count * self.kernel.plane_dim) + self.lane()

    def _indices(self, count: int) -> list[Value]:
        first = self._own(count)
        return [(first + element * self.kernel.plane_dim).value for element in range(count)]
