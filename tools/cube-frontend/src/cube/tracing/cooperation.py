"""Shared and local arrays, barriers, plane ops and atomics."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from cube.tracing.annotations import kind_in, scope_of
from cube.tracing.conversions import as_index, converted, scalar
from cube.tracing.layouts import alignment, element_of, laid_out, matched
from cube.tracing.library import RULES, implements
from cube.tracing.maths import widened
from cube.tracing.operators import as_flag, truth
from cube.tracing.promotion import common, joined
from cube.tracing.reshaping import as_shape, packed_strides
from cube.tracing.structure import take_apart
from cube.tracing.topology import plane_dim, position
from cube.tracing.trace import Trace, index_value
from cube.tracing.values import NUMERIC, Complex, Lanes, List, Number, Refusal, View, assemble, describe, plain
from cube.tracing.views import Element, masked, places, subscript
from cube.types import Kind
from cube_ir import limits
from cube_ir.ir import TRUE, Value
from cube_ir.ops import CLASSES
from cube_ir.types import I32, I64, U8, Buffer, Space


def _allocate(space: Space, t: Trace, dtype: Any, shape: Any, align: Any = None) -> View:
    if space == "shared":
        t.observe_cube("shared memory")
    if kind_in(t, shape):
        raise Refusal("the type comes before the shape", f"write cube.{space}(f32, (16, 16))")
    extents = as_shape(t, shape)
    known = [extent for extent in extents if isinstance(extent, int) and extent >= 0]
    if len(known) < len(extents):
        fix = "use literals, globals, Const arguments, cube.CUBE_DIM or cube.comptime(...)"
        raise Refusal(f"the shape of a {space} array must be known at compile time, and not negative", fix)
    align = plain(align)
    if align is not None and not (type(align) is int and 0 < align <= limits.ALIGNMENT and not align & align - 1):
        raise Refusal(f"`align` must be a power of two up to {limits.ALIGNMENT} that is known at compile time")
    element: Any = kind_in(t, dtype)
    if element:
        stored, unit = element.stored, element.scalar.size
        size = element.size
    else:
        scope, variables = scope_of(t.frame.source), t.frame.type_variables
        record = laid_out(dtype, scope, variables)
        element, stored = matched(element_of(record), dtype, scope, variables), U8
        unit = size = record.size
        align = max(align or 1, alignment(record))
    total = math.prod(known) * size
    t.memory[space] = used = t.memory[space] + total
    limit = limits.SHARED_BYTES if space == "shared" else limits.LOCAL_BYTES
    if used > limit:
        raise Refusal(f"{used} bytes of {space} memory are past the limit of {limit}")
    with t.within(t.prelude):
        buffer = t(space, type=Buffer(space, stored), count=total // stored.size, **{"align": align} if align else {})
    return View(buffer, f"a {space} array", element, unit, 0, tuple(known), packed_strides(t, known, size // unit))


RULES["cube.shared"], RULES["cube.local"] = partial(_allocate, "shared"), partial(_allocate, "local")


@implements("cube.sync_cube", "cube.sync_storage")
def _sync_cube(t: Trace) -> None:
    t.observe_cube("a barrier")
    t.effect("sync_cube")


@implements("cube.sync_plane")
def _sync_plane(t: Trace) -> None:
    _in_plane(t)
    t.effect("sync_plane")


@implements("cube.fence")
def _fence(t: Trace) -> None:
    t.effect("fence")


def _in_plane(t: Trace) -> None:
    t.observe_cube("a plane op")
    plane_dim(t)


def _each_scalar(t: Trace, value: Any, rule: Callable[[Number], Number]) -> Any:
    """The rule on every scalar of a number, a vector or an aggregate."""
    if isinstance(value, NUMERIC):
        kind = joined(t, [value])
        parts = [rule(Number(part, kind.weak)) for part in converted(t, value, kind)]
        return Lanes(tuple(parts), kind.packed) if kind.lanes else Complex(*parts) if kind.complex else parts[0]
    if isinstance(value, List):
        return t.new_list([_each_scalar(t, item, rule) for item in t.read(value)])
    whole = None if isinstance(value, View) else take_apart(t, value, t.variables)
    if whole is None:
        raise Refusal(f"a plane op needs numbers, not {describe(value)}")
    return whole.rebuild([_each_scalar(t, item, rule) for item in whole.items])


def _combine(op: str, attributes: dict[str, Any], t: Trace, value: Any, /) -> Any:
    def rule(number: Number) -> Number:
        number = widened(t, number) if attributes["kind"] in ("add", "mul") else number
        kind = common(t, [number])
        return Number(t(op, scalar(t, number, kind.scalar), **attributes), kind.weak)

    _in_plane(t)
    if isinstance(value, Complex | complex) and attributes["kind"] != "add":
        raise Refusal("of the plane's reductions, only sums take complex numbers")
    return _each_scalar(t, value, rule)


def _shuffle(mode: str, t: Trace, value: Any, lane: Any) -> Any:
    _in_plane(t)
    index = as_index(t, lane, "a lane")
    if isinstance(lane, Number) and lane.type.bits < 64 and lane.type.is_signed:
        which = t.cast(lane.ir, I32)
    else:  # far outside the plane must stay outside it
        which = t.cast(index_value(t.index("max", t.index("min", index, 1 << 30), -(1 << 30))), I32)
    return _each_scalar(t, value, lambda number: Number(t("plane_shuffle", number.ir, which, mode=mode), number.weak))


def _ballot(t: Trace, value: Any, negate: bool = False) -> Value:
    _in_plane(t)
    vote = as_flag(truth(t, value))
    return t("plane_ballot", t("not", vote) if negate else vote)


@implements("cube.plane_elect")
def _elect(t: Trace) -> Number:
    _in_plane(t)
    first = t.cast(t("trailing_zeros", t("plane_ballot", TRUE)), I64)
    return Number(t("eq", first, index_value(position(t, "UNIT_POS_PLANE"))))


RULES["cube.plane_ballot"] = lambda t, value, /: Number(_ballot(t, value))
RULES["cube.plane_any"] = lambda t, value, /: Number(t("ne", _ballot(t, value), 0))
RULES["cube.plane_all"] = lambda t, value, /: Number(t("eq", _ballot(t, value, negate=True), 0))
for _name, _kind in ("sum", "add"), ("prod", "mul"), ("min", "min"), ("max", "max"):
    RULES[f"cube.plane_{_name}"] = partial(_combine, "plane_reduce", {"kind": _kind})
for _name, _kind in ("sum", "add"), ("prod", "mul"):
    RULES[f"cube.plane_inclusive_{_name}"] = partial(_combine, "plane_scan", {"kind": _kind, "inclusive": True})
    RULES[f"cube.plane_exclusive_{_name}"] = partial(_combine, "plane_scan", {"kind": _kind, "inclusive": False})
RULES["cube.plane_broadcast"] = RULES["cube.plane_shuffle"] = partial(_shuffle, "index")
RULES |= {f"cube.plane_shuffle_{mode}": partial(_shuffle, mode) for mode in ("xor", "up", "down")}


def _atomic(name: str, t: Trace, array: Any, index: Any, *values: Any) -> Any:
    if not isinstance(array, View):
        raise Refusal(f"cube.atomic_{name} needs an array, not {describe(array)}", "write (array, index, ...)")
    if array.buffer.buffer.space == "local":
        raise Refusal("an atomic needs global or shared memory, but this array is local", "update it with plain `+=`")
    element = subscript(t, array, index)
    if not isinstance(element, Element):
        raise Refusal(f"an atomic needs one element of '{array.name}': give a tuple of {len(array.shape)} indices")
    view, kind = element.view, element.view.element
    if not isinstance(kind, Kind) or not _has_atomic(name, kind):
        raise Refusal(f"there is no cube.atomic_{name} on {kind if isinstance(kind, Kind) else 'a record'}")
    columns = [converted(t, value, kind) for value in values]
    if name == "sub":
        name, columns = "add", [[t("neg", part) for part in columns[0]]]
    rows = [*zip(places(t, view, kind), *columns, strict=True)]

    def access() -> list[Value]:
        op, attributes = (f"atomic_{name}", {}) if name in ("cas", "load", "store") else ("atomic", {"kind": name})
        return [old for row in rows for old in t.append(op, [view.buffer, *row], types[:1], dict(attributes))]

    types = [] if name == "store" else [kind.scalar] * kind.width
    olds = masked(t, view, types, access)
    return assemble(kind, olds) if types else None


def _has_atomic(name: str, kind: Kind) -> bool:
    """A sum over a vector or a complex number is one atomic for each part."""
    if name in ("add", "sub"):
        return CLASSES["A"][1](kind.scalar)
    return (
        kind.width == 1 and CLASSES["W"][1](kind.scalar) and not (kind.scalar.is_float and name in ("and", "or", "xor"))
    )


def _update(name: str, t: Trace, array: Any, index: Any, value: Any) -> Any:
    return _atomic(name, t, array, index, value)


RULES |= {f"cube.atomic_{name}": partial(_update, name) for name in "add sub min max and or xor exchange store".split()}
RULES["cube.atomic_cas"] = lambda t, array, index, expected, new: _atomic("cas", t, array, index, expected, new)
RULES["cube.atomic_load"] = lambda t, array, index: _atomic("load", t, array, index)
