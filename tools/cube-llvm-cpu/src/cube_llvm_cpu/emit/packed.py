"""Moves the lanes' runs as one block when each ends where the next begins, as an image's channels do.

The stride is tested at run time, for any array. `passes/packed_rows.py` does better for one whose type gives it.
"""

from collections.abc import Sequence

from cube_llvm_cpu.emit.access import Access
from cube_llvm_cpu.emit.function import Register, literals
from cube_llvm_cpu.passes.shapes import Kind


def is_packed(access: Access, runs: list[range]) -> Register | None:
    """None if it cannot be."""
    gang, code = access.gang, access.code
    if len(runs) > 1 or access.shape.is_known:
        return None
    if access.shape.kind is Kind.STRIDED:
        return code.compare("eq", gang.stride(access.index), len(runs[0]))
    if access.index not in gang.wrapping:
        return None
    indices, _ = access.moving_part()
    offsets = literals(indices.element, range(0, len(runs[0]) * gang.width, len(runs[0])))
    origins = code.binary("sub", indices, offsets)
    return code.negate(code.any(code.compare("ne", origins, code.splat(code.extract(origins, 0), gang.width))))


def load_packed(access: Access, run: range) -> list[Register]:
    whole = access.read(access.first(run.start), len(run) * access.gang.width)
    return [access.code.shuffle(whole, range(place, whole.lanes, len(run))) for place in range(len(run))]


def store_packed(access: Access, run: range, vectors: Sequence[Register]) -> None:
    code, width, count = access.code, access.gang.width, len(run)
    joined = code.join([*vectors, *vectors][: 1 << (count - 1).bit_length()])  # padded to a power of two
    woven = code.shuffle(joined, [part * width + lane for lane in range(width) for part in range(count)])
    code.store(woven, access.first(run.start), access.size)
