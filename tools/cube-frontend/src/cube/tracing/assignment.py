"""Assignment to names, tuples of targets, array elements, lanes and list items."""

import ast
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from cube.tracing import operators
from cube.tracing.annotations import annotated, evaluate, scope_of
from cube.tracing.attributes import attribute
from cube.tracing.conversions import convert
from cube.tracing.frame import Frame, lowers
from cube.tracing.iteration import items_of, unpacked
from cube.tracing.picking import picked, position_in, replaced, resize, set_item, swapping
from cube.tracing.records import special
from cube.tracing.subscripts import item, key_of, name_of, reference
from cube.tracing.values import Lanes, List, Number, Record, Refusal, Staged, View, describe, kind_of
from cube.tracing.views import Element, load, resolved, store
from cube.types import Kind
from cube_ir.ir import Constant

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.MatMult: "matmul",
}  # fmt: skip
_ARITHMETIC = (ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop)


@lowers(ast.Assign)
def _assign(f: Frame, node: ast.Assign) -> None:
    swapped = _swapped_list(f, node)
    with swapping(f.t, swapped) if swapped else nullcontext():
        value = f.lower(node.value)
        for target in node.targets:
            assign(f, target, value)


def _swapped_list(f: Frame, node: ast.Assign) -> List | None:
    """The list in `rows[i], rows[j] = rows[j], rows[i]`, if each index is sure to be the same both times."""
    match node:
        case ast.Assign(
            [ast.Tuple([ast.Subscript(ast.Name(name), i), ast.Subscript(ast.Name(other), j)] as targets)],
            ast.Tuple(values),
        ) if name == other and isinstance(found := f.t.variables.get(name), List) and not found.chosen:
            is_plain = all(isinstance(each, _ARITHMETIC) for index in (i, j) for each in ast.walk(index))
            if is_plain and [*map(ast.unparse, targets)] == [*map(ast.unparse, reversed(values))]:
                return found
    return None


@lowers(ast.AnnAssign)
def _annotated(f: Frame, node: ast.AnnAssign) -> None:
    if isinstance(node.target, ast.Name):
        quoted = isinstance(node.annotation, ast.Constant)
        scope = scope_of(f.source)
        uses_locals = any(isinstance(each, ast.Name) and each.id in f.t.variables for each in ast.walk(node.annotation))
        annotation = f.lower(node.annotation) if uses_locals and not quoted else node.annotation
        f.at(node.annotation)
        f.declared[node.target.id] = evaluate(annotation, f.source.function.__globals__, scope)
    if node.value:
        assign(f, node.target, f.lower(node.value))


@lowers(ast.AugAssign)
def _augmented(f: Frame, node: ast.AugAssign) -> None:
    t, op, place = f.t, OPERATORS[type(node.op)], _place(f, node.target)
    old, operand = resolved(t, place.get()), f.lower(node.value)
    f.at(node)
    if isinstance(old, List) and op in ("add", "mul"):
        operand = t.new_list(items_of(t, operand)) if op == "add" else operand
        resize(t, old, items_of(t, operators.binary(t, op, old, operand)))
    elif method := special(t, old, f"i{op}"):
        place.set(method.call(operand))
    else:
        place.set(operators.binary(t, op, old, operand))


@lowers(ast.NamedExpr)
def _walrus(f: Frame, node: ast.NamedExpr) -> Any:
    assign(f, node.target, f.lower(node.value))
    return f.t.variables[node.target.id]


def assign(f: Frame, target: ast.expr, value: Any) -> None:
    if not isinstance(target, ast.Tuple | ast.List):
        _place(f, target).set(value)
        return
    f.at(target)
    targets = [*target.elts]
    is_starred = any(isinstance(each, ast.Starred) for each in targets)
    items = [*(items_of(f.t, value) if is_starred else unpacked(f.t, value, len(targets)))]
    for at, each in enumerate(targets):
        if isinstance(each, ast.Starred) and len(items) >= len(targets) - 1:
            end = at + len(items) - len(targets) + 1
            items[at:end], targets[at] = [f.t.new_list(items[at:end])], each.value
    if len(items) != len(targets):
        raise Refusal(f"{len(items)} values cannot be unpacked into {len(targets)} targets")
    for pair in zip(targets, items, strict=True):
        assign(f, *pair)


def bind(f: Frame, name: str, value: Any) -> None:
    value = annotated(f.t, value, f.declared.get(name))
    if isinstance(value, Number) and not isinstance(value.ir, Constant):
        if not value.ir.name or value.ir.name.upper() in f.t.positions:  # the user's word for a position wins
            value.ir.name = name
    elif isinstance(value, View) and not value.buffer.name:  # a new shared or local array
        value.name = value.buffer.name = name
    f.t.variables[name] = value
    f.assigned[name] = f.t.location


class _Place(NamedTuple):
    """A target whose subscripts are evaluated, so that `+=` evaluates and checks them once."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


def _place(f: Frame, node: ast.expr) -> _Place:
    t = f.t
    if isinstance(node, ast.Name):
        f.at(node)
        return _Place(lambda: f.read(node.id), lambda value: bind(f, node.id, value))
    if not isinstance(node, ast.Subscript | ast.Attribute):
        return _refusing(f.lower(node), "this vector is a temporary value", "assign it to a name first")
    holder = _place(f, node.value) if not isinstance(node.value, ast.Attribute) else _field_place(f, node.value)
    base = holder.get()
    if isinstance(node, ast.Attribute):
        f.at(node)
        if isinstance(base, Element) and isinstance(field := attribute(t, base, node.attr), Element):
            return _in_memory(f, field)
        fix = "make a new one with ._replace(...) or dataclasses.replace(...)" if isinstance(base, Record) else ""
        raise Refusal(f"an attribute of {describe(resolved(t, base))} cannot be assigned in a kernel", fix)
    key, name = key_of(f, node.slice), name_of(node.value)
    f.at(node)
    if isinstance(base, Element) and isinstance(kind := base.view.element, Kind) and kind.packed:
        base = load(t, base.view)
    if isinstance(base, Lanes | List) and not isinstance(key, slice):
        return _item_place(f, holder, base, key, name)
    found = item(t, base, key, name)
    if isinstance(found, Element):
        return _in_memory(f, found)
    if isinstance(base, View | Element | Lanes | List):
        return _refusing(found, "assigning to a slice or a row is not supported", "assign its elements in a loop")
    fix = "" if isinstance(base, Staged | tuple) else "a kernel writes only to its arguments and its own arrays"
    return _refusing(found, f"an item of '{name}', {describe(base)}, cannot be assigned in a kernel", fix)


def _field_place(f: Frame, node: ast.Attribute) -> _Place:
    found = reference(f, node)
    if isinstance(found, Element):
        return _in_memory(f, found)
    return _refusing(found, "a record's field cannot be assigned", "make a new record with ._replace(...)")


def _in_memory(f: Frame, element: Element) -> _Place:
    return _Place(lambda: element, lambda value: store(f.t, element.view, value))


def _refusing(value: Any, message: str, fix: str) -> _Place:
    def refuse(_: Any) -> None:
        raise Refusal(message, fix)

    return _Place(lambda: value, refuse)


def _item_place(f: Frame, holder: _Place, base: Lanes | List, key: Any, name: str) -> _Place:
    t = f.t
    at, inside = position_in(t, items_of(t, base), key, name, python=isinstance(base, List))

    def put(value: Any) -> None:
        if isinstance(base, List):
            set_item(t, base, at, value)
        else:
            lanes = resolved(t, holder.get()).items  # the right side of `+=` may have changed others
            holder.set(Lanes(replaced(t, lanes, at, convert(t, value, kind_of(base).part)), base.packed))

    return _Place(lambda: picked(t, items_of(t, base), at, inside), put)
