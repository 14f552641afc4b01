"""`value.name`."""

from functools import partial
from types import ModuleType
from typing import Any

from cube.tracing import advice, complex_numbers, records, reshaping
from cube.tracing.annotations import class_of, kind_in
from cube.tracing.conversions import convert, lanewise, scalar
from cube.tracing.iteration import items_of
from cube.tracing.lifting import lift, run_python, to_python
from cube.tracing.picking import picked, position_in, resize
from cube.tracing.structure import as_record
from cube.tracing.trace import Trace
from cube.tracing.values import (
    Choice,
    Complex,
    Lanes,
    List,
    Method,
    Number,
    Record,
    Refusal,
    Spread,
    Staged,
    View,
    describe,
    field_names,
    kind_of,
)
from cube.tracing.views import Element, load, member
from cube.types import Kind
from cube_ir.ir import Constant
from cube_ir.signature import MISSING
from cube_ir.types import I64


def attribute(t: Trace, value: Any, name: str) -> Any:
    """The result is an `Element` if the value was, and the name is a field of it."""
    if isinstance(value, Element):
        if field := member(t, value.view, name):
            return field if field.shape else Element(field)
        value = load(t, value.view)
    found = _of_staged(t, value, name) if isinstance(value, Staged) else _of_python(t, value, name)
    if found is MISSING:
        owner = f"the module {value.__name__}" if isinstance(value, ModuleType) else describe(value)
        raise Refusal(f"{owner} has no attribute '{name}'", advice.for_attribute(value, name))
    return found


def _of_python(t: Trace, value: Any, name: str) -> Any:
    if field_names(value):
        if isinstance(found := records.class_member(t, value, name), Method):
            return found
    elif names := field_names(type(value)):
        if name == "_replace" and (record := as_record(t, value)):
            return Method(partial(records.replace, t, record))
        if name not in names and (found := records.class_member(t, type(value), name, value)) is not MISSING:
            return found
    return run_python(t, t.guards.attribute, value, name)


def _of_staged(t: Trace, value: Any, name: str) -> Any:
    match value:
        case View():
            return _of_view(t, value, name)
        case Spread():
            return value.attribute(name)
        case Record():
            if name in value.fields:
                return value.fields[name]
            if name == "_replace":
                return Method(partial(records.replace, t, value))
            return records.class_member(t, value.cls, name, value)
        case Choice() if all(hasattr(each, name) for each in value.members):
            return picked(t, [lift(t, getattr(each, name)) for each in value.members], value.index)
        case List():
            return _of_list(t, value, name)
        case Number() | Complex() | Lanes():
            return _of_number(t, value, name)
    return MISSING


def _of_view(t: Trace, view: View, name: str) -> Any:
    if field := member(t, view, name):
        return field
    element = view.element
    match name:
        case "shape":
            return view.shape
        case "strides":
            count = element.width if isinstance(element, Kind) and not element.packed else 1
            return tuple(t.index("floor_div", each, count) if count > 1 else each for each in view.strides)
        case "ndim":
            return len(view.shape)
        case "size":
            return reshaping.size_of(t, view.shape)
        case "dtype":
            return class_of(element)
        case "T":
            return reshaping.transposed(view)
        case "reshape" | "view":
            return Method(partial(reshaping.reshape if name == "reshape" else reshaping.reinterpret, t, view))
    return MISSING


def _of_number(t: Trace, value: Number | Complex | Lanes, name: str) -> Any:
    if name == "dtype":
        return class_of(kind_of(value).part if isinstance(value, Lanes) else kind_of(value))
    if name == "astype":
        return Method(partial(_cast, t, value))
    if isinstance(value, Lanes):
        return MISSING
    if name in ("real", "imag"):
        if isinstance(value, Complex):
            return getattr(value, name)
        return value if name == "real" else convert(t, 0, kind_of(value))
    if name in ("conjugate", "conj"):
        return Method(partial(complex_numbers.conjugate, t, value))
    if isinstance(value, Number) and value.type.is_integer and name in ("bit_count", "bit_length"):
        size = t("abs", value.ir)
        if name == "bit_count":
            return Method(lambda: Number(t.cast(t("count_ones", size), I64)))
        return Method(lambda: Number(t("sub", value.type.bits, scalar(t, Number(t("leading_zeros", size)), I64))))
    if isinstance(value, Number) and isinstance(value.ir, Constant):
        return getattr(to_python(t, value, name), name, MISSING)
    return MISSING


def _cast(t: Trace, value: Any, dtype: Any) -> Any:
    kind = kind_in(t, dtype)
    if kind is None or kind.lanes:
        raise Refusal(f"astype needs a type such as f32, not {describe(dtype)}")
    return lanewise(lambda lane: convert(t, lane, kind, explicit=True), value)


def _of_list(t: Trace, target: List, name: str) -> Any:
    def extend(more: Any) -> None:
        added = items_of(t, more)
        resize(t, target, t.read(target) + added)

    def pop(index: Any = -1) -> Any:
        items = t.read(target)
        at, _ = position_in(t, items, to_python(t, index, "the index to pop"), "the list", python=True)
        resize(t, target, items[:at] + items[at + 1 :])
        return items[at]

    methods: dict[str, Any] = {
        "append": lambda item: extend((item,)),
        "extend": extend,
        "pop": pop,
        "copy": lambda: t.new_list(t.read(target)),
    }
    return Method(methods[name]) if name in methods else MISSING
