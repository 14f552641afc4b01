"""Stores, each as cheap as the shape of its index allows."""

from cube_ir.ir import Instruction, Value
from cube_ir.types import BOOL
from cube_llvm_cpu.emit.access import Access, cover
from cube_llvm_cpu.emit.function import Function, Register, literals
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.packed import is_packed, store_packed
from cube_llvm_cpu.emit.permute import find_butterfly, permute, permute_mask
from cube_llvm_cpu.emit.pieces import Piece, try_pieces
from cube_llvm_cpu.emit.prefetch import fetch_lines
from cube_llvm_cpu.emit.transpose import split_runs, store_runs, suits_runs
from cube_llvm_cpu.passes.shapes import Kind
from cube_llvm_cpu.passes.widths import floor_power_of_two

_AHEAD = 128  # bytes
_SPARSEST = 4  # vector elements for each one that is written


def emit_store(gang: Gang, instruction: Instruction) -> None:
    """A group of neighbours is written at its last member: as whole vectors, as runs, or else store by store."""
    members = gang.neighbours.get(instruction, {instruction: 0})
    if instruction is not next(reversed(members)):
        return
    access, group = Access(gang, instruction), [(store, at - members[instruction]) for store, at in members.items()]
    values = {at: store.operands[2] for store, at in group}
    runs = split_runs(access, values)
    as_runs = suits_runs(access, values) and all(len(run) > 1 for run in runs)
    dense_runs = as_runs and not access.shape.is_scattered
    if access.shape.kind is Kind.PATTERN and not dense_runs and _store_pattern(access, group):
        return
    if as_runs:
        _store_runs(access, runs, {at: _as_stored(access, value, gang.vector(value)) for at, value in values.items()})
        return
    for store in members:
        single = Access(gang, store)
        if len(members) == 1 or single.shape.kind is not Kind.PATTERN or not _store_pattern(single, [(store, 0)]):
            _store(single, store.operands[2])


def _store_runs(access: Access, runs: list[range], vectors: dict[int, Register]) -> None:
    code = access.code
    with code.block() as done:
        if not access.gang.mask and (packed := is_packed(access, runs)):
            with code.when(packed):
                store_packed(access, runs[0], [vectors[at] for at in runs[0]])
                code.jump(done)
        pointers = access.each_address()
        for run in runs:
            store_runs(access, pointers, run, [vectors[at] for at in run])
        if len(runs) > 1 and access.shape.kind is Kind.STRIDED and access.buffer.buffer.space == "global":
            for pointer in pointers:  # each lane is filling a row, and the chip follows only a few at once
                fetch_lines(code, pointer, _AHEAD, _AHEAD)


def _store(access: Access, value: Value) -> None:
    gang, code = access.gang, access.code
    if access.shape.is_uniform:
        stored = _as_stored(access, value, gang.either(value))
        lane = code.lowest_bit(code.bits(gang.mask)) if gang.mask and stored.lanes else 0
        code.store(code.extract(stored, lane), access.first(), access.size)
        return
    stored = _as_stored(access, value, gang.vector(value))
    if butterfly := find_butterfly(access):
        mask = gang.mask and permute_mask(gang, gang.mask, butterfly.places)
        _store_block(access, butterfly.block, permute(gang, stored, butterfly.places), mask)
        return

    def write_pattern(known: Access) -> None:
        if not _store_pattern(known, [(known.instruction, 0)]):
            _scatter(known, stored)

    def write_pieces(pieces: list[Piece]) -> None:
        for piece in pieces:
            _store_masked(access, piece.pointer, stored, piece.mask)

    with code.block() as done:
        access.try_steps(write_pattern, done)
        if gang.machine.has_masks:
            try_pieces(access, write_pieces, done)
        _scatter(access, stored)


def _as_stored(access: Access, value: Value, register: Register) -> Register:
    return access.code.convert("zext" if value.type is BOOL else "bitcast", register, access.element)


def _store_pattern(access: Access, group: list[tuple[Instruction, int]]) -> bool:
    """Writes the stores' elements as a few whole vectors, if they lie close enough for that."""
    gang, code, width = access.gang, access.code, access.gang.width
    cells = {  # by distance from the first lane's element, the store and the lane that write there
        shift + offset: (number, lane)
        for number, (_, shift) in enumerate(group)
        for lane, offset in enumerate(access.offsets)
    }
    if gang.mask and len(cells) < width * len(group):  # an inactive lane would hide an active one
        return False
    chunk = min(width, floor_power_of_two(max(cells) - min(cells) + 1))
    starts = cover(cells, chunk)
    whole = all(start + place in cells for start in starts for place in range(chunk))
    can_skip_gaps = access.is_private or gang.machine.has_masks
    if not (whole or can_skip_gaps) or len(starts) * chunk > _SPARSEST * len(cells):
        return False
    vectors = [_as_stored(access, store.operands[2], gang.vector(store.operands[2])) for store, _ in group]
    shifts, step = sorted(shift for _, shift in group), access.shape.step
    if not gang.mask and step == len(group) > 2 and step.bit_count() == 1 and shifts[-1] - shifts[0] == step - 1:
        fields = {shift: vector for (_, shift), vector in zip(group, vectors, strict=True)}
        code.store(_interleave(code, [fields[shift] for shift in shifts]), access.first(shifts[0]), access.size)
        return True
    for start in starts:
        sources = [cells.get(start + place) for place in range(chunk)]
        stored = None
        for number in sorted({source[0] for source in sources if source}):
            mine = [source[1] if source and source[0] == number else None for source in sources]
            spread = code.shuffle(vectors[number], [lane or 0 for lane in mine])
            taken = [place if lane is None else chunk + place for place, lane in enumerate(mine)]
            stored = code.shuffle(stored, taken, spread) if stored else spread
        assert stored is not None
        mask = None if all(sources) else literals("i1", [source is not None for source in sources])
        if gang.mask:
            mask = code.shuffle(gang.mask, [source[1] if source else width for source in sources])
        _store_block(access, access.first(start), stored, mask)
    return True


def _interleave(code: Function, fields: list[Register]) -> Register:
    """Zips a power of two of vectors by pairs, which takes the fewest shuffles."""
    if len(fields) == 1:
        return fields[0]
    even, odd = _interleave(code, fields[::2]), _interleave(code, fields[1::2])
    return code.shuffle(even, [lane // 2 + lane % 2 * even.lanes for lane in range(2 * even.lanes)], odd)


def _store_block(access: Access, pointer: Register, stored: Register, mask: Register | None) -> None:
    gang, code = access.gang, access.code
    if mask is None:
        code.store(stored, pointer, access.size)
    elif access.is_private and access.may_overreach(access.span + 8 * gang.width):
        # Given a plain load, LLVM would make the three a masked store, which is very slow before AVX-512.
        load = "load" if gang.machine.has_masks else "load volatile"
        old = code.value(stored, f"{load} {stored.type}, {pointer}, align {access.size}")
        code.store(code.select(mask, stored, old), pointer, access.size)
    else:
        gang.remark(access.instruction, "masked store")
        with code.block() as done:
            if not gang.machine.has_masks:  # AVX2's masked store is many times slower than a plain one
                with code.when(code.compare("eq", code.bits(mask), -1)):
                    code.store(stored, pointer, access.size)
                    code.jump(done)
            _store_masked(access, pointer, stored, mask)


def _store_masked(access: Access, pointer: Register, stored: Register, mask: Register) -> None:
    access.code.do(f"call void @llvm.masked.store({stored}, ptr align {access.size} {pointer.name}, {mask})")


def _scatter(access: Access, stored: Register) -> None:
    gang, code = access.gang, access.code
    gang.remark(access.instruction, "scatter")
    if gang.mask is None:
        for lane, pointer in enumerate(access.each_address()):
            code.store(code.extract(stored, lane), pointer, access.size)
    else:
        operands = [gang.vector(access.index), stored]
        gang.each_lane(operands, lambda index, value: code.store(value, access.at(index), access.size))
