"""Keeps each matrix fragment as a whole tile in scratch memory, where loops load, multiply, change and store it.

    a... = matrix_load x
    d... = matrix_multiply a, b, c    ==>    tile_multiply x, B, C
    e0 = exp d0; e1 = exp d1; ...            for i: store C, i, (exp (load C, i))

Element `i` of a plane's shares is one adjacent vector of the tile. An op that needs a single element loads it there and
then, so a tile is overwritten only by the one use of what it holds.

A kernel that reduces rows keeps all its tiles transposed. Each row then has a lane, and needs almost no shuffles.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from cube_ir.builder import Builder
from cube_ir.fragments import SUMS
from cube_ir.ir import Instruction, Kernel, Region, Value, constant
from cube_ir.types import BF16, I64, Buffer, Scalar
from cube_llvm_cpu.passes.shares import Share, Shares, Slots, count_uses, inputs, pick
from cube_lower.dead_code import remove_dead_code
from cube_lower.effects import may_alias
from cube_lower.fragments.layouts import LAYOUTS, Layout, Layouts
from cube_lower.fragments.lowering import FragmentLowerer, Window
from cube_lower.structure import carried


def keep_fragments_in_tiles(kernel: Kernel, multiplies_bf16: bool) -> Kernel:
    keeper = _TileKeeper(kernel, multiplies_bf16)
    body = keeper.run(kernel).body.body
    return remove_dead_code(replace(kernel, body=Region([], keeper.allocations.current.body + body)))


def _zeros(values: Sequence[Value]) -> list[Value]:
    return [constant(value.scalar, 0) for value in values]


class _Place(NamedTuple):
    tile: Value
    element: int


class _TileKeeper(FragmentLowerer):
    """Shares are of the old kernel. Where one is in a tile, zeros stand in for its new values."""

    def __init__(self, kernel: Kernel, multiplies_bf16: bool) -> None:
        reductions = (each for each in kernel.body.walk() if each.op == "matrix_reduce_rows")
        self.transposed = any(each.attributes["kind"] != "any" for each in reductions)
        layouts = LAYOUTS["host", kernel.plane_dim]
        if self.transposed:
            layouts = Layouts(*(Layout(each.col, each.row) for each in layouts))
        super().__init__(kernel, layouts, checked=True)
        self.multiplies_bf16 = multiplies_bf16
        self.shares = Shares(kernel, self.transposed)
        self.allocations = Builder()
        self.lengths: dict[Value, int] = {}  # of each tile, in elements for a unit
        self.places: dict[Value, _Place] = {}
        self.tiles: dict[Share, Value] = {}
        self.made_in: dict[Share, Region] = {}
        self.windows: dict[Share, Window] = {}  # that they were loaded from
        self.waiting: dict[Share, tuple[list[Value], dict[str, Any]]] = {}  # multiplies, for their stores

    def lookup(self, values: Iterable[Value]) -> list[Value]:
        places, known = self.places, self.values
        return [self._read(*places[value]) if value in places else known.get(value, value) for value in values]

    def rewrite(self, instructions: Iterable[Instruction]) -> None:
        for instruction in instructions:
            super().rewrite([instruction])
            for share in self.shares.computed.get(instruction, ()):
                self._compute(share)

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction in self.shares.carried:
            return self._carry(instruction, operands)
        if instruction.op == "matrix_reduce_rows" and instruction.attributes["kind"] != "any":
            if own := self._fold_panel(instruction):
                self._check(instruction)
                return [self._reduce_row(instruction.attributes["kind"], [own])] * len(operands)
        return super().visit(instruction, operands)

    # The matrix ops

    def load(self, instruction: Instruction, window: Window) -> Sequence[Value]:
        share, type = self.shares.moved_by(instruction), instruction.results[0].scalar
        self.windows[share] = self._turned(window)
        if share not in self.shares.read_late or self._multiplied_as(type) is not type:  # it has to be converted first
            self._define(share, self._new_tile(type, len(share)))
            self._copy(instruction, window, self.tiles[share])
        return _zeros(share)

    def store(self, instruction: Instruction, window: Window, values: list[Value]) -> Sequence[Value]:
        share = self.shares.moved_by(instruction)
        if share in self.waiting:
            operands, attributes = self.waiting.pop(share)
            # A patch that went straight to the array could change a factor that has yet to be read.
            if not any(may_alias(self.kernel, window.buffer, factor) for factor in (operands[0], operands[6])):
                self.build.append("tile_multiply", [*operands, *self._turned(window)], (), attributes)
                return ()
            self.build.append("tile_multiply", operands, (), attributes)
        self._copy(instruction, window, self._readable(share, values[0].scalar))
        return ()

    def multiply(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        a, b, c, result = self.shares.multiplied_by(instruction)
        m, n, k = (instruction.attributes[name] for name in "mnk")
        if self.transposed:
            a, b, m, n = b, a, n, m
        type = self._multiplied_as(a[0].scalar)
        left, right, from_zero = self._factor(a, type, m, k), self._factor(b, type, k, n), [*c] == _zeros(c)
        sums = self._new_tile(c[0].scalar, len(c)) if from_zero else self._writable(c)
        in_tiles = left.buffer in self.lengths, right.buffer in self.lengths
        room = 2 * len(b) + len(a) if type is BF16 else 0 if in_tiles[1] else len(b)
        spare = self._new_tile(type, room) if room else sums
        operands = [*left, *right, sums, spare, self._plane()]
        attributes = {"m": m, "n": n, "k": k, "in_tiles": in_tiles, "from_zero": from_zero}
        attributes["may_flush"] = self.kernel.fast_math
        if result in self.shares.stored_at_once:
            self.waiting[result] = operands, attributes
        else:
            self.build.append("tile_multiply", operands, (), attributes)
        self._define(result, sums)
        return _zeros(result)

    def _multiplied_as(self, type: Scalar) -> Scalar:
        return BF16 if self.multiplies_bf16 and type is BF16 else SUMS[type]

    def _fold_panel(self, reduction: Instruction) -> Value | None:
        """The unit's part of a row's reduction, by a loop, if all its terms are a run of one tile."""
        kind, terms, places = reduction.attributes["kind"], [*reduction.operands], []
        for term in terms:
            if term in self.places:
                places.append(self.places[term])
            elif term.definition and term.definition.op == kind and self.shares.uses[term] == 1:
                terms += term.definition.operands
            else:
                return None
        tile, first, size = places[0].tile, min(place.element for place in places), self.per_block
        if len(places) % size or set(places) != {(tile, first + at) for at in range(len(places))}:
            return None

        def trip(counter: Value, *block: Value) -> list[Value]:
            return [self.build(kind, each, self._read(tile, first + at, counter)) for at, each in enumerate(block)]

        start, stop = constant(I64, size), constant(I64, len(places))
        block = self.build.for_(start, stop, start, [self._read(tile, first + at) for at in range(size)], trip)
        # Through memory, or LLVM would put off the sums until their use, and meanwhile spill all that they loaded.
        self._write(total := self._new_tile(tile.scalar, 1), [reduce(partial(self.build, kind), block)])
        return self._read(total, 0)

    def _factor(self, share: Share, type: Scalar, rows: int, cols: int) -> Window:
        """Where a multiply finds it: in the array that it was never copied from, or else in a tile."""
        window = self.windows.get(share)
        if window and share not in self.tiles:
            return window
        height, width = window[4:] if window else (constant(I64, rows), constant(I64, cols))
        unused = constant(I64, 0)
        return Window(self._readable(share, type), unused, unused, unused, height, width)

    def _copy(self, instruction: Instruction, window: Window, tile: Value) -> None:
        rows, cols = (instruction.attributes[name] for name in ("rows", "cols")[:: -1 if self.transposed else 1])
        attributes = {"rows": rows, "cols": cols, "stores": instruction.op == "matrix_store"}
        self.build.append("tile_copy", [*self._turned(window), tile, self._plane()], (), attributes)

    def _turned(self, window: Window) -> Window:
        buffer, first, down, across, rows, cols = window
        return Window(buffer, first, across, down, cols, rows) if self.transposed else window

    # Loops and branches

    def _carry(self, old: Instruction, operands: list[Value]) -> Sequence[Value]:
        """Each share among the results gets a home, a tile that every path leaves it in, and gives up its slots."""
        homes = {slots: self._home(old, slots) for slots in self.shares.carried[old]}
        others = tuple(sorted(set(range(len(old.results))).difference(*homes)))
        regions = []
        for region in old.regions:
            arguments = (region.arguments[0], *pick(carried(old), others)) if old.op == "for" else ()
            with self.build.region([Value(value.type, value.name) for value in arguments]) as new:
                self.values.update(zip(arguments, new.arguments, strict=True))
                for slots, home in homes.items() if arguments else ():
                    self._define(pick(carried(old), slots), home)
                self.rewrite(region.body)
                new.results = self.lookup(pick(region.results, others))
                self._move({home: pick(region.results, slots) for slots, home in homes.items()})
            regions.append(new)
        if old.op == "for":
            operands = [*operands[:3], *pick(operands[3:], others)]
        kept = self.build.append(old.op, operands, [old.results[slot].type for slot in others], old.attributes, regions)
        for slots, home in homes.items():
            self._define(pick(old.results, slots), home)
        results = dict(zip(others, kept, strict=True))
        return [results.get(slot) or zero for slot, zero in enumerate(_zeros(old.results))]

    def _home(self, old: Instruction, slots: Slots) -> Value:
        if old.op == "for":
            return self._writable(pick(old.operands[3:], slots))
        inside = count_uses(Region([], [old]))
        for share in (pick(region.results, slots) for region in old.regions):
            ends_here = all(inside[value] == self.shares.uses[value] for value in share)
            if ends_here and self.made_in.get(share) is self.build.current:
                del self.made_in[share]  # no other home may take it
                return self.tiles[share]
        return self._new_tile(old.results[slots[0]].scalar, len(slots))

    def _move(self, moves: dict[Value, Share]) -> None:
        """All at once: what is in one home may be bound for another."""
        sources = {}
        for home, share in moves.items():
            tile = self.tiles.get(share)
            if tile is not home:
                sources[home] = tile if tile and tile not in moves else self._copied(share, home.scalar)
        for home, source in sources.items():
            self._run(home, range(self.lengths[home]), {moves[home]: _Place(source, 0)}, [], moves[home])

    # Tiles from other tiles

    def _is_spent(self, share: Share) -> bool:
        """Whether the tile that the current instruction reads it from is needed no more."""
        return self.made_in.get(share) is self.build.current and self.shares.is_used_once(share)

    def _readable(self, share: Share, type: Scalar) -> Value:
        tile = self.tiles.get(share)
        return tile if tile and tile.scalar is type else self._copied(share, type)

    def _writable(self, share: Share) -> Value:
        return self.tiles[share] if self._is_spent(share) else self._copied(share, share[0].scalar)

    def _copied(self, share: Share, type: Scalar) -> Value:
        tile = self._new_tile(type, len(share))
        if (source := self._source(share)) is None:
            self._write(tile, self.lookup(share))
        else:
            self._run(tile, range(len(share)), {share: source}, [], share)
        return tile

    def _compute(self, share: Share) -> None:
        """One loop; or one for each panel, if an operand such as a column is simple only within panels."""
        (steps, leaves), type = self.shares.formula(share), share[0].scalar
        spent = (self.tiles[leaf] for leaf in leaves if leaf[0].type is type and self._is_spent(leaf))
        tile = next(spent, None) or self._new_tile(type, len(share))
        length = len(share) // (1 if all(map(self._source, leaves)) else self.shares.panels[share])
        sources: dict[Share, Value | _Place] = {}
        for start in range(0, len(share), length):
            for part in (leaf[start : start + length] for leaf in leaves):
                if part not in sources:
                    sources[part] = self._source(part) or _Place(self._copied(part, part[0].scalar), 0)
            own = {leaf: sources[leaf[start : start + length]] for leaf in leaves}
            self._run(tile, range(start, start + length), own, steps, share)
        self._define(share, tile)

    def _source(self, values: Share) -> Value | _Place | None:
        """Where they start, if they follow each other in a tile, or the one value that they all are."""
        if first := self.places.get(values[0]):
            if all(self.places.get(value) == (first.tile, at) for at, value in enumerate(values, first.element)):
                return first
        distinct = set(self.lookup(dict.fromkeys(values)))
        return distinct.pop() if len(distinct) == 1 else None

    def _run(self, tile: Value, elements: range, sources: dict[Share, Value | _Place], steps: list[Share],
             result: Share) -> None:  # fmt: skip
        """A loop that fills those elements with `result`, which is one of the `sources` or the last of the `steps`."""

        def trip(counter: Value) -> None:
            known = {
                leaf: self._read(source.tile, source.element, counter) if isinstance(source, _Place) else source
                for leaf, source in sources.items()
            }
            for step in steps:
                assert step[0].definition is not None
                (known[step],) = self.visit(step[0].definition, [known[operand] for operand in inputs(step)])
            index = self._index(tile, elements.start, counter)
            self.build.effect("store", tile, index, self.build.cast(known[result], tile.scalar))

        self.build.for_(constant(I64, 0), constant(I64, len(elements)), constant(I64, 1), (), trip)

    # Memory

    def _new_tile(self, type: Scalar, length: int) -> Value:
        """Room for every plane of the cube, as a fragment may live across a barrier."""
        tile = self.allocations("shared", type=Buffer("shared", type), count=length * self.kernel.units)
        self.lengths[tile] = length
        return tile

    def _define(self, share: Share, tile: Value) -> None:
        self.tiles[share], self.made_in[share] = tile, self.build.current
        self.places.update((value, _Place(tile, at)) for at, value in enumerate(share))

    def _read(self, tile: Value, element: int, further: Value | None = None) -> Value:
        return self.build("load", tile, self._index(tile, element, further))

    def _write(self, tile: Value, values: list[Value]) -> None:
        for element, value in enumerate(values):
            self.build.effect("store", tile, self._index(tile, element), self.build.cast(value, tile.scalar))

    def _plane(self) -> Value:
        lanes = self.kernel.plane_dim
        return (self.unit() >> lanes.bit_length() - 1).value if self.kernel.units > lanes else constant(I64, 0)

    def _index(self, tile: Value, element: int, further: Value | None = None) -> Value:
        lanes = self.kernel.plane_dim
        first = self.term(self._plane()) * (self.lengths[tile] * lanes) + self.lane()
        return ((first + self.term(further) * lanes if further else first) + element * lanes).value
