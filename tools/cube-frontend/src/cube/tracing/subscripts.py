"""`value[key]` and `value.name` as expressions."""

import ast
import operator
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from cube.tracing import advice
from cube.tracing.attributes import attribute
from cube.tracing.frame import Frame, lowers
from cube.tracing.iteration import items_of
from cube.tracing.lifting import lift, run_python, to_python
from cube.tracing.picking import check_choices, picked, position_in
from cube.tracing.records import special
from cube.tracing.trace import Trace
from cube.tracing.values import Lanes, List, Number, Record, Refusal, Staged, View, describe, plain
from cube.tracing.views import Element, FromEnd, checked, load, resolved, subscript
from cube.types import Kind
from cube_ir.signature import MISSING


@lowers(ast.Subscript, ast.Attribute)
def _value(f: Frame, node: ast.Subscript | ast.Attribute) -> Any:
    return resolved(f.t, reference(f, node))


def reference(f: Frame, node: ast.expr) -> Any:
    """The expression's value, but an array's element is left unread."""
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return f.lower(node)
    base = reference(f, node.value)
    if isinstance(node, ast.Attribute):
        f.at(node)
        return attribute(f.t, base, node.attr)
    key = key_of(f, node.slice)
    f.at(node)
    return item(f.t, base, key, name_of(node.value))


@lru_cache(maxsize=1024)
def name_of(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)[:40]


def key_of(f: Frame, node: ast.expr) -> Any:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))) if number:
            return FromEnd(-number)
        case ast.Slice():
            return slice(*(f.lower(part) if part else None for part in (node.lower, node.upper, node.step)))
        case ast.Tuple(parts) if not any(isinstance(part, ast.Starred) for part in parts):
            return tuple(key_of(f, part) for part in parts)
    return f.lower(node)


def _indexable(t: Trace, base: Any, key: Any) -> Any:
    """An element that is a vector stays in memory when one lane of it is wanted."""
    if not isinstance(base, Element):
        return base
    kind = base.view.element
    if isinstance(kind, Kind) and kind.lanes and not kind.packed and not isinstance(key, slice):
        return base.view
    return load(t, base.view)


def item(t: Trace, base: Any, key: Any, name: str) -> Any:
    if isinstance(key, str) and isinstance(base, View | Element | Record):
        return attribute(t, base, key)  # NumPy's spelling of a field
    base = _indexable(t, base, key)
    if isinstance(base, View):
        return subscript(t, base, key)
    indices = key if type(key) is tuple else (key,)
    is_known = not any(isinstance(plain(index), Number) for index in indices)
    if (isinstance(base, Record) or not is_known) and (method := special(t, base, "getitem")):
        return method.call(key)
    if isinstance(base, Staged | int | float | None) or type(base) is tuple:
        return _positional(t, base, key, name)
    if is_known:
        key = _known_key(t, key)
        is_fixed = isinstance(base, type | str | bytes | range | tuple)
        found = MISSING if is_fixed else run_python(t, t.guards.item, base, key)
        return run_python(t, operator.getitem, base, key) if found is MISSING else found
    if isinstance(base, Mapping):
        raise Refusal("a dict's key must be known at compile time", "use `match`, or a tuple")
    if not isinstance(base, Sequence) and not hasattr(base, "flat"):
        fix = "pass it to the kernel as an array, or make a tuple of it"
        raise Refusal(f"'{name}', a {describe(base)}, cannot take a run-time index", fix)
    return _table_entry(t, base, indices, name)


def _positional(t: Trace, base: Any, key: Any, name: str) -> Any:
    if not isinstance(base, tuple | List | Lanes | Record):
        raise Refusal(f"{describe(base)} cannot be indexed", advice.for_operand(base))
    items = items_of(t, base)
    if isinstance(key, slice):
        part = run_python(t, operator.getitem, items, _known_key(t, key))
        if isinstance(base, Lanes):
            if len(part) < 2:
                raise Refusal("a vector has at least two lanes", "index it to get one")
            return Lanes(part)
        return t.new_list(part) if isinstance(base, List) else part
    return picked(t, items, *position_in(t, items, key, name, python=not isinstance(base, Lanes)))


def _table_entry(t: Trace, table: Any, indices: tuple[Any, ...], name: str) -> Any:
    """A compile-time sequence or NumPy array at run-time indices."""
    shape = getattr(table, "shape", ())
    check_choices(getattr(table, "size", None) or run_python(t, len, table), name)
    if len(indices) == 1:
        return _positional(t, items_of(t, table), indices[0], name)
    if len(indices) != len(shape):
        raise Refusal(f"'{name}' cannot take {len(indices)} indices")
    flat, valid = 0, True
    for axis, (index, extent) in enumerate(zip(indices, shape, strict=True)):
        at, inside = checked(t, index, extent, name, axis)
        flat, valid = t.index("add", t.index("mul", flat, extent), at), t.index("and", valid, inside)
    t.guards.contents(table)
    return picked(t, lift(t, tuple(table.flat)), flat, valid)


def _known_key(t: Trace, key: Any) -> Any:
    if isinstance(key, slice):
        return slice(*(_known_key(t, part) for part in (key.start, key.stop, key.step)))
    if type(key) is tuple:
        return tuple(_known_key(t, part) for part in key)
    return int(key) if isinstance(key, FromEnd) else to_python(t, plain(key), "this subscript")
