"""Loads, each as cheap as the shape of its index allows."""

from functools import partial, reduce
from itertools import pairwise

from cube_ir.ir import Instruction
from cube_ir.types import BOOL
from cube_llvm_cpu.emit.access import Access, cover
from cube_llvm_cpu.emit.function import Register, literal, literals
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.packed import is_packed, load_packed
from cube_llvm_cpu.emit.permute import find_butterfly, permute, permutes_quickly
from cube_llvm_cpu.emit.pieces import Piece, try_pieces
from cube_llvm_cpu.emit.transpose import load_runs, split_runs, suits_runs
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.neighbours import Group
from cube_llvm_cpu.passes.shapes import Kind
from cube_llvm_cpu.passes.widths import floor_power_of_two
from cube_lower.patterns import operands_of


def emit_load(gang: Gang, instruction: Instruction) -> Register:
    access, group = Access(gang, instruction), gang.neighbours.get(instruction)
    if group and instruction is next(iter(group)) and suits_runs(access, group.values()):
        if access.shape.kind is not Kind.VARYING or not _may_be_window(access) or _moves_by_strides(access):
            _load_group(access, group)
    loaded = gang.values.get(instruction.result) or _load(access)
    loaded = gang.code.convert("bitcast", loaded, access.element)  # a group is read as its first member's type
    return gang.code.compare("ne", loaded, 0) if instruction.result.type is BOOL else loaded


def _load_group(access: Access, group: Group) -> None:
    """Reads ahead for the members that have a neighbour."""
    gang, code, origin = access.gang, access.code, group[access.instruction]
    runs = [run for run in split_runs(access, (at - origin for at in group.values())) if len(run) > 1]
    if not runs:
        return
    vectors = {at: code.variable(literal(access.element, 0, gang.width)) for run in runs for at in run}
    with code.block() as done:
        if not gang.mask and (packed := is_packed(access, runs)):
            with code.when(packed):
                for vector, loaded in zip(vectors.values(), load_packed(access, runs[0]), strict=True):
                    vector.set(loaded)
                code.jump(done)
        pointers = access.each_address(gang.mask and _with_idle_lanes_copied(access))
        for run in runs:
            for at, loaded in zip(run, load_runs(access, pointers, run), strict=True):
                vectors[at].set(loaded)
    gang.values.update(
        {load.result: vectors[at - origin].get() for load, at in group.items() if at - origin in vectors}
    )


def _with_idle_lanes_copied(access: Access) -> Register:
    """The indices, with an active lane's in place of each that may stray."""
    gang, indices = access.gang, access.gang.vector(access.index)
    return gang.or_else(indices, gang.code.splat(gang.code.extract(indices, gang.end_lanes()[0]), gang.width))


def _load(access: Access) -> Register:
    gang, shape = access.gang, access.shape
    if shape.is_uniform:
        return access.read(access.first())
    if shape.kind is Kind.PATTERN and (gang.mask is None or access.may_overreach(access.span)):
        if shape.step == 1:
            return _load_aligned(access) or access.read(access.first(), gang.width)
        return _load_and_shuffle(access) or _load_each(access)
    if shape.step == 1 and gang.machine.masks_loads(access.size):
        return access.read_masked(access.first(), gang.active())
    if shape.kind is Kind.PATTERN and not shape.is_scattered and access.buffer.buffer.space == "global":
        return _load_if_within(access)
    if (gang.mask is None or access.may_overreach(gang.width)) and (butterfly := find_butterfly(access)):
        return permute(gang, access.read(butterfly.block, gang.width), butterfly.places)
    return _load_varying(access)


def _load_varying(access: Access) -> Register:
    gang, code = access.gang, access.code
    result = code.variable(literal(access.element, 0, gang.width))

    def read(pieces: list[Piece]) -> None:
        for piece in pieces:
            result.set(code.select(piece.mask, access.read_masked(*piece), result.get()))

    with code.block() as done:
        access.try_steps(lambda known: result.set(_load(known)), done)
        if gang.machine.masks_loads(access.size):
            try_pieces(access, read, done)
        if access.shape.kind is Kind.STRIDED and gang.mask is None:
            result.set(_load_each(access))
        else:
            result.set((_load_window if _may_be_window(access) else _gather)(access, gang.vector(access.index)))
    return result.get()


def _load_aligned(access: Access) -> Register | None:
    """A load that straddles two recent stores has to wait for both, so shared memory is read as it was written."""
    gang, code, width = access.gang, access.code, access.gang.width
    part = min(width, access.shape.modulus)
    shift = access.shape.residue % part
    if not (shift and gang.machine.has_masks and access.size == 4 and part >= gang.machine.lanes):
        return None
    if not access.may_overreach(2 * width):
        return None
    parts = [access.read(access.first(start - shift), part) for start in range(0, width + 1, part)]
    return code.join([code.shuffle(a, range(shift, shift + part), b) for a, b in pairwise(parts)])


def _load_and_shuffle(access: Access) -> Register | None:
    """Reads a dense pattern as a few whole vectors, none of which reaches outside the span of its group's lanes."""
    code, offsets, width = access.code, access.offsets, access.gang.width
    chunk = min(width, floor_power_of_two(access.span))
    starts = cover(offsets, chunk)
    if len(starts) > max(min(4, width // 2), width // 8):  # reading lane by lane is then as quick
        return None
    # Loads that fill each other's gaps, such as a record's fields, all read the same vectors.
    if group := access.gang.neighbours.get(access.instruction):
        shifts = {at - group[access.instruction] for at in group.values()}
        shared = cover({shift + offset for shift in shifts for offset in offsets}, chunk)
        starts = shared if len(shared) == len(starts) and access.gang.mask is None else starts
    step = access.shape.step or 0
    if step > 2 and step.bit_count() == 1 and starts == [*range(starts[0], starts[0] + step * width, width)]:
        # Halving again and again takes fewer shuffles, for the fields share all but the last.
        left = access.read(access.first(starts[0]), step * width)
        for level in range(step.bit_length() - 1):
            left = code.shuffle(left, range(-starts[0] >> level & 1, left.lanes, 2))
        return left
    result = None
    for start in starts:
        places = [offset - start if 0 <= offset - start < chunk else None for offset in offsets]
        spread = code.shuffle(access.read(access.first(start), chunk), [place or 0 for place in places])
        taken = [lane if place is None else width + lane for lane, place in enumerate(places)]
        result = code.shuffle(result, taken, spread) if result else spread
    return result


def _load_if_within(access: Access) -> Register:
    """Ignores the mask unless the inactive lanes would leave the argument's memory."""
    gang, code = access.gang, access.code
    reach = code.binary("udiv", code.binary("mul", gang.reach(access.buffer), access.buffer.scalar.size), access.size)
    room = code.intrinsic("usub.sat", reach, reach.like(access.span - 1))
    lowest = code.binary("add", code.resize(gang.held(access.index), "i64", signed=True), min(access.offsets))
    result = code.variable(literal(access.element, 0, gang.width))
    with code.block() as done:
        with code.when(code.compare("uge", lowest, room), rare=True):
            lanes = gang.each_lane([gang.vector(access.index)], lambda index: access.read(access.at(index)))
            assert lanes is not None
            result.set(lanes)
            code.jump(done)
        result.set(_load_and_shuffle(access) or _load_each(access))
    return result.get()


def _may_be_window(access: Access) -> bool:
    return permutes_quickly(access.gang, access.size) and access.index not in access.gang.from_memory


def _moves_by_strides(access: Access) -> bool:
    """Whether the lanes differ on an outer axis, as pixels with many channels or rotated ones do, and lie far apart."""
    terms = Linear().of(access.index).terms
    return any(not access.gang.is_uniform(term) and operands_of(term, "mul") for term in terms)


def _load_window(access: Access, indices: Register) -> Register:
    """Computed indices, as in resampling or clamping, mostly lie close together between the first and the last."""
    gang, code, window = access.gang, access.code, 2 * access.gang.width
    padded = access.may_overreach(window)  # then a whole window may be read, even from an idle first lane
    moving, addends = access.moving_part()
    if padded:
        low, reach = code.extract(moving, 0), literal(moving.element, window - 1)
    else:
        low, high = (code.extract(moving, lane) for lane in gang.end_lanes())
        reach = code.binary("sub", high, low)
    places = code.binary("sub", moving, code.splat(low, gang.width))
    first = access.at(reduce(partial(code.binary, "add"), addends, low))
    outside = gang.among_active(code.compare("ugt", places, code.splat(reach, gang.width)))
    result = code.variable(literal(access.element, 0, gang.width))
    with code.block() as done:
        with code.when(code.binary("or", code.any(outside), code.compare("uge", reach, window))):
            result.set(_gather(access, indices))
            code.jump(done)
        if padded:
            table = access.read(first, window)
        else:
            limit = code.splat(code.resize(reach, "i32", signed=True), window)
            table = access.read_masked(first, code.compare("sle", literals("i32", range(window)), limit))
        result.set(permute(gang, table, code.resize(places, "i32", signed=True)))
    return result.get()


def _gather(access: Access, indices: Register) -> Register:
    gang = access.gang
    if gang.machine.has_masks and access.size >= 4:
        gang.remark(access.instruction, "gather")
        zeros = literal(access.element, 0, gang.width)
        return access.code.intrinsic("masked.gather", access.at(indices), gang.active(), zeros, like=zeros)
    # Some lane reads the array, so it has an element zero for the inactive ones to read.
    return _load_each(access, gang.or_else(indices, indices.like(0)))


def _load_each(access: Access, indices: Register | None = None) -> Register:
    access.gang.remark(access.instruction, "gather")
    result = Register(access.element, access.gang.width, "poison")
    for lane, pointer in enumerate(access.each_address(indices)):
        result = access.code.insert(result, access.read(pointer), lane)
    return result
