"""`t.reshape(...)` and `t.view(T)`: other views of the same memory, never copies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from cube.tracing.annotations import kind_in
from cube.tracing.conversions import as_index
from cube.tracing.trace import Trace
from cube.tracing.values import Index, List, Refusal, View, describe
from cube.tracing.views import lanes_as_axis
from cube.types import Kind
from cube_ir import limits
from cube_ir.types import BOOL


def size_of(t: Trace, shape: Sequence[Index]) -> Any:
    return reduce(partial(t.index, "mul"), shape, 1)


def packed_strides(t: Trace, shape: Sequence[Index], last: Index = 1) -> tuple[Index, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(last)
        last = t.index("mul", last, extent) if len(strides) < len(shape) else last
    return tuple(reversed(strides))


def as_shape(t: Trace, given: Any) -> list[Index]:
    items = t.read(given) if isinstance(given, List) else given if type(given) is tuple else (given,)
    if len(items) > limits.RANK:
        raise Refusal(f"a shape of {len(items)} axes is past the limit of {limits.RANK}")
    return [as_index(t, extent, "an extent") for extent in items]


def reshape(t: Trace, view: View, *given: Any) -> View:
    op, shape = t.index, as_shape(t, given[0] if len(given) == 1 else given)
    size = size_of(t, view.shape)
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = op("floor_div", size, size_of(t, [extent for extent in shape if extent != -1]))
    fits = op("eq", size_of(t, shape), size)
    for extent in shape:
        fits = op("and", fits, op("le", 0, extent))
    t.require(fits, f"'{view.name}' cannot be reshaped: the new shape has another number of elements")
    if len(view.shape) == 1:
        return replace(view, shape=tuple(shape), strides=packed_strides(t, shape, view.strides[0]))
    # An axis of one element may have any stride, so the step is that of the last longer one.
    step: Index = 1
    for extent, stride in zip(view.shape, view.strides, strict=True):
        step = op("select", op("lt", 1, extent), stride, step)
    even = True
    for extent, stride, wanted in zip(view.shape, view.strides, packed_strides(t, view.shape, step), strict=True):
        even = op("and", even, op("or", op("le", extent, 1), op("eq", stride, wanted)))
    t.require(op("or", even, op("eq", size, 0)), f"'{view.name}' cannot be reshaped: it is not contiguous")
    return replace(view, shape=tuple(shape), strides=packed_strides(t, shape, step))


def as_vectors(t: Trace, view: View, kind: Kind) -> View:
    """Groups the last axis, whose length the caller has checked."""
    step = view.strides[-1]
    shape = (*view.shape[:-1], t.index("floor_div", view.shape[-1], kind.width))
    strides = (*view.strides[:-1], t.index("mul", step, kind.width))
    return replace(view, element=kind, shape=shape, strides=strides, lane_stride=step)


def reinterpret(t: Trace, view: View, dtype: Any) -> View:
    kind, old = kind_in(t, dtype), view.element
    if kind is None or not isinstance(old, Kind):
        raise Refusal(f"'{view.name}' cannot be viewed as {describe(dtype)}", "view numbers as numbers or vectors")
    if kind == old:
        return view
    if kind.scalar is BOOL:
        raise Refusal("other bits cannot be viewed as bool", "compare them with 0")
    problem = f"'{view.name}' cannot be viewed as {kind}"
    if not view.shape and old.size != kind.size:
        raise Refusal(f"{problem}: it has no axis")
    if old.width > 1 and not old.packed:
        view = _flattened(t, view, problem)
    if view.unit != kind.scalar.size:
        view = _resized(t, view, kind.scalar.size, problem)
    if kind.width == 1 or kind.packed:
        return replace(view, element=kind)
    whole = t.index("eq", t.index("floor_mod", view.shape[-1], kind.width), 0)
    t.require(whole, f"{problem}: its last axis leaves a remainder")
    return as_vectors(t, view, kind)


def _flattened(t: Trace, view: View, problem: str) -> View:
    """The lanes or parts run along the last axis."""
    op, lanes = t.index, lanes_as_axis(view)
    if not view.shape:
        return lanes
    adjacent = op("eq", view.strides[-1], op("mul", lanes.shape[-1], view.lane_stride))
    t.require(op("or", adjacent, op("le", view.shape[-1], 1)), f"{problem}: its last axis is not contiguous")
    shape = (*view.shape[:-1], op("mul", view.shape[-1], lanes.shape[-1]))
    return replace(lanes, shape=shape, strides=(*view.strides[:-1], view.lane_stride))


def _resized(t: Trace, view: View, unit: int, problem: str) -> View:
    op = t.index
    adjacent = op("or", op("eq", view.strides[-1], 1), op("le", view.shape[-1], 1))
    t.require(adjacent, f"{problem}: its last axis is not contiguous")
    scaled = [view.offset, view.shape[-1], *view.strides[:-1]]
    if unit < view.unit:
        scaled = [op("mul", each, view.unit // unit) for each in scaled]
    else:
        ratio, bits = unit // view.unit, 0
        for each in scaled:
            bits = op("or", bits, each)
        t.require(op("eq", op("and", bits, ratio - 1), 0), f"{problem}: it is unaligned, or leaves a remainder")
        t.align(view.buffer, unit)
        scaled = [op("shr", each, ratio.bit_length() - 1) for each in scaled]
    return replace(view, unit=unit, offset=scaled[0], shape=(*view.shape[:-1], scaled[1]), strides=(*scaled[2:], 1))


def transposed(view: View) -> View:
    return replace(view, shape=view.shape[::-1], strides=view.strides[::-1])
