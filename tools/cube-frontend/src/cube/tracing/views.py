"""Indexing, slicing, loads and stores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cube.tracing.conversions import as_index, converted, pack, unpack
from cube.tracing.structure import as_record
from cube.tracing.trace import Trace, index_value
from cube.tracing.values import Index, Layout, Record, Refusal, Repeated, Transient, View, assemble, describe
from cube.types import Kind
from cube_ir.ir import Value, constant
from cube_ir.types import Scalar


class FromEnd(int):
    """A negative literal written in a subscript: the only index that counts from the end."""


@dataclass(eq=False, repr=False, slots=True)
class Element(Transient):
    """One element of an array, not yet read, so that a lane or a field of it can be reached alone."""

    view: View


def index_along(t: Trace, index: Any, extent: Index) -> Any:
    return t.index("add", extent, int(index)) if isinstance(index, FromEnd) else as_index(t, index, "an index")


def checked(t: Trace, index: Any, extent: Index, name: str, axis: int) -> tuple[Index, Any]:
    """The index as an `int` and, with `bounds="masked"`, whether it is in range."""
    at = index_along(t, index, extent)
    if t.options.bounds == "masked":
        return at, t.index("and", t.index("le", 0, at), t.index("lt", at, extent))
    if t.options.bounds == "checked" and not (isinstance(at, int) and isinstance(extent, int) and 0 <= at < extent):
        t.effect("check_index", index_value(at), index_value(extent), array=name, axis=axis)
    return at, True


def subscript(t: Trace, view: View, key: Any) -> View | Element:
    indices = [*key] if type(key) is tuple else [key]
    rank, element = len(view.shape), view.element
    if any(index is ... for index in indices):
        gap = indices.index(...)
        indices[gap : gap + 1] = [slice(None)] * (rank + 1 - len(indices))
    if len(indices) == rank + 1 and isinstance(element, Kind) and element.lanes and not element.packed:
        view = lanes_as_axis(view)
    elif len(indices) > rank:
        raise Refusal(f"'{view.name}' has rank {rank}, but {len(indices)} indices are given")
    offset, valid, shape, strides = view.offset, view.valid, [], []
    for axis, (index, extent, stride) in enumerate(zip(indices, view.shape, view.strides, strict=False)):
        if isinstance(index, slice):
            at, length, step = clamped(t, index, extent)
            shape.append(length)
            strides.append(t.index("mul", stride, step))
        else:
            at, inside = checked(t, index, extent, view.name, axis)
            valid = t.index("and", valid, inside) if inside is not True else valid
        offset = t.index("add", offset, t.index("mul", at, stride))
    result = View(view.buffer, view.name, view.element, view.unit, offset, (*shape, *view.shape[len(indices) :]),
                  (*strides, *view.strides[len(indices) :]), view.lane_stride, valid)  # fmt: skip
    return result if result.shape else Element(result)


def clamped(t: Trace, part: slice, extent: Index) -> tuple[Index, Index, Index]:
    """A slice's first index, length and step, by Python's rules."""
    op = t.index
    step = 1 if part.step is None else as_index(t, part.step, "a slice's step")
    t.require(op("ne", step, 0), "a slice's step cannot be zero")
    back = op("lt", step, 0)
    low = op("select", back, -1, 0)
    high = op("add", extent, low)

    def end(given: Any, forwards: Index, backwards: Index) -> Any:
        if given is None:
            return op("select", back, backwards, forwards)
        at = as_index(t, given, "a slice's end")
        return op("select", op("lt", at, 0), op("max", op("add", at, extent), low), op("min", at, high))

    start, stop = end(part.start, low, high), end(part.stop, high, low)
    if part.start is None and part.stop is None and step in (1, -1):
        return start, extent, step
    return start, count(t, start, stop, step), step


def count(t: Trace, start: Index, stop: Index, step: Index) -> Any:
    """The length of a range."""
    op = t.index
    if step == 1:
        return op("max", op("sub", stop, start), 0)
    return op("max", op("neg", op("floor_div", op("sub", start, stop), step)), 0)


def lanes_as_axis(view: View) -> View:
    """An array of vectors or complex numbers as one of their scalars, with an axis more."""
    assert isinstance(view.element, Kind)
    shape, strides = (*view.shape, view.element.width), (*view.strides, view.lane_stride)
    return replace(view, element=view.element.part, shape=shape, strides=strides, lane_stride=1)


def member(t: Trace, view: View, name: str) -> View | None:
    """A field of each record, or a part of each complex number."""
    element = view.element
    if isinstance(element, Kind):
        if not element.complex or name not in ("real", "imag"):
            return None
        offset = t.index("add", view.offset, view.lane_stride) if name == "imag" else view.offset
        return replace(view, element=element.part, offset=offset, lane_stride=1)
    found = next((each for each in element.members if each[0] == name), None)
    if found is None:
        return None
    _, inner, byte = found
    axes: list[Repeated] = []
    while isinstance(inner, Repeated):
        axes.append(inner)
        inner = inner.element
    unit = inner.scalar.size if isinstance(inner, Kind) else math.gcd(view.unit, *(axis.stride for axis in axes))
    offset, *strides = (t.index("mul", each, view.unit // unit) for each in (view.offset, *view.strides))
    if isinstance(inner, Kind):
        offset = t.index("add", offset, byte // unit)
    shape = (*view.shape, *(axis.length for axis in axes))
    strides += [axis.stride // unit for axis in axes]
    return View(view.buffer, f"{view.name}.{name}", inner, unit, offset, shape, tuple(strides), 1, view.valid)


def _members(t: Trace, view: View, layout: Layout) -> dict[str, View]:
    return {name: each for name, _, _ in layout.members if (each := member(t, view, name))}


def places(t: Trace, view: View, kind: Kind) -> list[Value]:
    """Where the scalars of one element are."""
    others = range(1, 1 if kind.packed else kind.width)
    offsets = [view.offset, *(t.index("add", view.offset, t.index("mul", lane, view.lane_stride)) for lane in others)]
    return [*map(index_value, offsets)]


def masked(t: Trace, view: View, types: Sequence[Scalar], access: Callable[[], Sequence[Value] | None]) -> list[Value]:
    """Runs the access only if the element exists; otherwise it gives zeros."""
    zeros: list[Value] = [constant(type, 0) for type in types]
    if isinstance(view.valid, bool):
        return [*(access() or ())] if view.valid else zeros
    return t.if_(view.valid.ir, access, lambda: zeros)


def load(t: Trace, view: View) -> Any:
    kind = view.element
    if isinstance(kind, Layout):
        fields = _members(t, view, kind)
        return Record(kind.cls, {name: each if each.shape else load(t, each) for name, each in fields.items()})
    type, where = kind.stored, places(t, view, kind)
    values = masked(t, view, [type] * len(where), lambda: [t("load", view.buffer, at, type=type) for at in where])
    return assemble(kind, unpack(t, values[0]) if kind.packed else values)


def store(t: Trace, view: View, value: Any) -> None:
    kind = view.element
    if view.shape:  # a member of a record that is an array
        _store_items(t, view, value)
    elif isinstance(kind, Layout):
        fields, record = _members(t, view, kind), as_record(t, value)
        given = record.fields if record else dict(zip(fields, value, strict=False)) if type(value) is tuple else {}
        if given.keys() != fields.keys() or (not record and len(value) != len(fields)):
            raise Refusal(f"'{view.name}' holds records of ({', '.join(fields)}), so it cannot take {describe(value)}")
        for name, each in fields.items():
            store(t, each, given[name])
    else:
        values = converted(t, value, kind)
        pairs = [*zip(places(t, view, kind), [pack(t, *values)] if kind.packed else values, strict=True)]

        def write() -> None:
            for pair in pairs:
                t.effect("store", view.buffer, *pair)

        masked(t, view, (), write)


def _store_items(t: Trace, view: View, value: Any) -> None:
    (length, *_) = view.shape
    if not isinstance(length, int) or not isinstance(value, View) or value.shape != view.shape:
        raise Refusal(f"'{view.name}' is an array, so it cannot take {describe(value)}", "assign its elements")
    for at in range(length):
        target, source = subscript(t, view, at), subscript(t, value, at)
        store(t, target.view if isinstance(target, Element) else target, resolved(t, source))


def resolved(t: Trace, value: Any) -> Any:
    return load(t, value.view) if isinstance(value, Element) else value
