"""Moves a short run of adjacent elements for each lane at once, turning runs into vectors and back."""

from collections.abc import Iterable, Sequence

from cube_llvm_cpu.emit.access import Access
from cube_llvm_cpu.emit.function import Function, Register


def suits_runs(access: Access, distances: Iterable[int]) -> bool:
    """Whether to move runs. Without AVX-512's free permutes, that also beats shuffling dense vectors of four."""
    of_four = access.size == access.shape.step == len(set(distances)) == 4 and not access.gang.machine.has_masks
    if access.gang.mask:
        return access.shape.is_scattered and (access.instruction.op == "store" or not access.gang.cold)
    return access.shape.is_scattered or of_four


def split_runs(access: Access, distances: Iterable[int]) -> list[range]:
    """The distances as runs that each fit the 16 bytes within which shuffles are cheap."""
    runs: list[range] = []
    for distance in sorted(set(distances)):
        if runs and runs[-1].stop == distance and len(runs[-1]) < min(16 // access.size, access.gang.width):
            runs[-1] = range(runs[-1].start, distance + 1)
        else:
            runs.append(range(distance, distance + 1))
    return runs


def load_runs(access: Access, pointers: Sequence[Register], run: range) -> list[Register]:
    """For each distance in `run`, the vector of what lies that far from each lane's pointer."""
    code, side = access.code, _side(run)
    padded = [min(place, len(run)) for place in range(side)]
    rows = [code.shuffle(access.read(_moved(access, pointer, run), len(run)), padded) for pointer in pointers]
    return _transpose(code, [code.join(rows[row::side]) for row in range(side)])[: len(run)]


def store_runs(access: Access, pointers: Sequence[Register], run: range, vectors: Sequence[Register]) -> None:
    code, side, mask = access.code, _side(run), access.gang.mask
    spare = mask and code.allocate("[16 x i8], align 16")  # where inactive lanes write
    rows = _transpose(code, [*vectors, *[vectors[-1]] * (side - len(run))])
    for lane, pointer in enumerate(pointers):
        start = lane - lane % side
        row = code.shuffle(rows[lane % side], range(start, start + len(run)))
        target = _moved(access, pointer, run)
        code.store(row, code.select(code.extract(mask, lane), target, spare) if mask and spare else target, access.size)


def _side(run: range) -> int:
    return 1 << (len(run) - 1).bit_length()


def _moved(access: Access, pointer: Register, run: range) -> Register:
    return access.code.address(pointer, access.element, run.start) if run.start else pointer


def _transpose(code: Function, rows: list[Register]) -> list[Register]:
    """Transposes each square block of the rows, by taking even and odd elements apart again and again."""
    side, width = len(rows), rows[0].lanes
    evens = [half + block + at for block in range(0, width, side) for half in (0, width) for at in range(0, side, 2)]
    for _ in range(side.bit_length() - 1):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        rows = [code.shuffle(a, [place + odd for place in evens], b) for odd in (0, 1) for a, b in pairs]
    return rows
