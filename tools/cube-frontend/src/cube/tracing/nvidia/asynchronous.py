"""mbarriers, cp.async, TMA, and the fences, groups and waits of everything asynchronous."""

from functools import partial
from typing import Any

from cube.tracing.conversions import as_index
from cube.tracing.library import RULES, implements
from cube.tracing.nvidia.operands import array_in, dense_shape, emit, known, run_at, start_of, word
from cube.tracing.nvidia.registers import SWIZZLES
from cube.tracing.trace import Trace
from cube.tracing.values import Number, Refusal, View
from cube.types import Kind
from cube_ir.ir import Value
from cube_ir.nvidia.layouts import CHUNK, tile_alignment
from cube_ir.nvidia.rules import TMA_ALIGNMENT
from cube_ir.types import U64


def _plain(op: str, t: Trace) -> None:
    emit(t, op)


def _wait_group(op: str, t: Trace, max_pending: Any = 0) -> None:
    emit(t, op, pending=known(max_pending, "`max_pending`"))


for _name in ("matrix.wgmma_fence", "matrix.wgmma_commit_group", "barrier.cp_async_commit_group",
              "barrier.sync_async_proxy_shared", "barrier.sync_warpgroup", "barrier.sync_cluster"):  # fmt: skip
    RULES[f"cube.{_name}"] = partial(_plain, _name.partition(".")[2])
RULES["cube.tma.commit_group"] = partial(_plain, "tma_commit_group")
RULES["cube.matrix.wgmma_wait_group"] = partial(_wait_group, "wgmma_wait_group")
RULES["cube.barrier.cp_async_wait_group"] = partial(_wait_group, "cp_async_wait_group")


@implements("cube.tma.wait_group")
def _wait_for_stores(t: Trace, max_pending: Any = 0, read: Any = False) -> None:
    emit(t, "tma_wait_group", pending=known(max_pending, "`max_pending`"), read=known(read, "`read`", bool))


def _barrier(t: Trace, barriers: Any, index: Any) -> list[Value]:
    view = array_in("shared", barriers, "the array of mbarriers")
    if view.element != Kind(U64):
        raise Refusal(f"mbarriers are elements of a shared array of u64, but '{view.name}' holds {view.element}")
    return run_at(t, view, index)


@implements("cube.barrier.init")
def _init(t: Trace, barriers: Any, index: Any, count: Any) -> None:
    emit(t, "mbarrier_init", [*_barrier(t, barriers, index), word(t, count, "`count`")])


@implements("cube.barrier.arrive")
def _arrive(t: Trace, barriers: Any, index: Any, expect: Any = 0) -> None:
    emit(t, "mbarrier_arrive", [*_barrier(t, barriers, index), word(t, expect, "`expect`")])


@implements("cube.barrier.arrive_at")
def _arrive_at(t: Trace, barriers: Any, index: Any, rank: Any) -> None:
    emit(t, "mbarrier_arrive_at", [*_barrier(t, barriers, index), word(t, rank, "`rank`")])


@implements("cube.barrier.expect")
def _expect(t: Trace, barriers: Any, index: Any, bytes: Any) -> None:
    emit(t, "mbarrier_expect", [*_barrier(t, barriers, index), word(t, bytes, "`bytes`")])


@implements("cube.barrier.wait")
def _wait(t: Trace, barriers: Any, index: Any, parity: Any) -> None:
    emit(t, "mbarrier_wait", [*_barrier(t, barriers, index), word(t, parity, "`parity`")])


@implements("cube.barrier.track_cp_async")
def _track(t: Trace, barriers: Any, index: Any) -> None:
    emit(t, "mbarrier_track_cp_async", _barrier(t, barriers, index))


@implements("cube.barrier.cp_async")
def _cp_async(t: Trace, target: Any, at: Any, source: Any, index: Any, count: Any, valid: Any = None) -> None:
    target, source = array_in("shared", target, "the target of cp_async"), array_in("global", source, "its source")
    _same_elements(target, source)
    size = known(count, "`count`") * source.unit
    if size not in (4, 8, 16):
        raise Refusal(f"cp_async copies 4, 8 or 16 bytes, not {size}")
    valid = count if valid is None else t.index("max", t.index("min", as_index(t, valid, "`valid`"), count), 0)
    t.align(source.buffer, size)
    operands = [*run_at(t, source, index, valid), *run_at(t, target, at, count)]
    emit(t, "cp_async", [*operands, word(t, t.index("mul", valid, source.unit), "`valid`")], bytes=size)


def _same_elements(tile: View, array: View) -> None:
    if tile.element != array.element:
        raise Refusal(
            f"a copy does not convert, but '{tile.name}' holds {tile.element} and '{array.name}' {array.element}"
        )


def _is_whole(array: View) -> bool:
    def is_own(index: Any, op: str, axis: int) -> bool:
        source = index.ir.definition if isinstance(index, Number) else None
        return source is not None and (source.op, source.attributes.get("axis")) == (op, axis)

    extents = [is_own(extent, "shape", axis) for axis, extent in enumerate(array.shape)]
    strides = [is_own(stride, "stride", axis) for axis, stride in enumerate(array.strides[:-1])]
    return array.offset == 0 and array.unit == array.buffer.scalar.size and all(extents + strides)


def _copy(
    t: Trace, array: Any, corner: Any, tile: Any, swizzle: Any
) -> tuple[list[Value], list[Value], dict[str, Any]]:
    """The array and the tile, the coordinates, and the attributes."""
    array, tile = array_in("global", array, "a TensorMap"), array_in("shared", tile, "the tile of a TMA copy")
    rank, swizzle = len(array.shape), known(swizzle, "a swizzle", int, SWIZZLES)
    if not _is_whole(array):
        raise Refusal(f"a TensorMap must be a whole argument, not a view of '{array.name}'", "move the corner instead")
    if array.strides[-1] != 1:
        raise Refusal(f"the last axis of the TensorMap '{array.name}' must be contiguous", "pass a contiguous copy")
    _same_elements(tile, array)
    corner = corner if type(corner) is tuple else (corner,)
    if len(corner) != rank:
        raise Refusal(f"'{array.name}' has rank {rank}, but the corner has {len(corner)} coordinates")
    shape = dense_shape(t, tile, "the tile of a TMA copy")
    t.align(array.buffer, CHUNK)
    t.align(tile.buffer, max(TMA_ALIGNMENT, tile_alignment(swizzle)))
    attributes = {"box": (1,) * (rank - len(shape)) + shape, "swizzle": swizzle}
    return [array.buffer, *start_of(t, tile)], [word(t, each, "a coordinate") for each in corner], attributes


@implements("cube.tma.load")
def _load(t: Trace, array: Any, corner: Any, tile: Any, barriers: Any, index: Any, swizzle: Any = 0,
          multicast: Any = None) -> None:  # fmt: skip
    places, coordinates, attributes = _copy(t, array, corner, tile, swizzle)
    if multicast == 0:
        raise Refusal("the mask of this multicast names no cube", "pass None to load only this cube's tile")
    mask = word(t, 0 if multicast is None else multicast, "`multicast`")
    emit(t, "tma_load", [*places, *_barrier(t, barriers, index), mask, *coordinates], **attributes)


@implements("cube.tma.store")
def _store(t: Trace, array: Any, corner: Any, tile: Any, swizzle: Any = 0) -> None:
    places, coordinates, attributes = _copy(t, array, corner, tile, swizzle)
    emit(t, "tma_store", [*places, *coordinates], **attributes)
