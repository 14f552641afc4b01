"""Takes aggregates apart and puts them together again, for the joins of control flow."""

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from cube.tracing.lifting import lift
from cube.tracing.trace import Trace
from cube.tracing.values import (
    NUMERIC,
    TYPED,
    Choice,
    List,
    Number,
    Record,
    Refusal,
    Spread,
    Staged,
    Variables,
    View,
    describe,
    field_names,
    is_frozen,
    kind_of,
    scalars,
)
from cube_ir.signature import fingerprint


class Parts(NamedTuple):
    form: Hashable  # equal for aggregates that can be joined part by part
    items: Sequence[Any]
    rebuild: Callable[[Sequence[Any]], Any]


def as_record(t: Trace, value: Any) -> Record | None:
    """A named tuple or a frozen dataclass, whether it was made in the kernel or outside."""
    if isinstance(value, Record):
        return value
    names = field_names(type(value))
    if names is None or not is_frozen(type(value)):
        return None
    return Record(type(value), {name: lift(t, getattr(value, name)) for name in names})


def as_choice(value: Any) -> Choice | None:
    if isinstance(value, enum.Enum) and not isinstance(value, enum.Flag):
        members = tuple(type(value))
        return Choice(members, members.index(value))
    return value if isinstance(value, Choice) else None


def take_apart(t: Trace, value: Any, variables: Variables) -> Parts | None:
    if type(value) is Number:
        return None
    if choice := as_choice(value):
        members = choice.members
        return Parts(type(members[0]), [choice.index], lambda items: Choice(members, items[0]))
    if isinstance(value, NUMERIC):
        return None
    if type(value) is tuple:
        return Parts((tuple, len(value)), value, tuple)
    if isinstance(value, List):
        return Parts((list, len(value.items(variables))), value.items(variables), partial(_copy, t))
    if isinstance(value, Spread):
        return Parts(*value.parts())
    if isinstance(value, View):
        view, rank = value, len(value.shape)

        def rebuild(items: Sequence[Any]) -> View:
            shape, strides = tuple(items[1 : 1 + rank]), tuple(items[1 + rank : -2])
            return View(view.buffer, view.name, view.element, view.unit, items[0], shape, strides, *items[-2:])

        items = [view.offset, *view.shape, *view.strides, view.lane_stride, view.valid]
        return Parts((view.buffer, view.element, view.unit, rank), items, rebuild)
    if record := as_record(t, value):
        cls, names = record.cls, tuple(record.fields)
        return Parts(
            (cls, names), [*record.fields.values()], lambda new: Record(cls, dict(zip(names, new, strict=True)))
        )
    return None


def _copy(t: Trace, items: Sequence[Any]) -> List:
    made = t.new_list(items)
    made.is_copy = True
    return made


def copied(t: Trace, made: Any, original: Any, variables: Variables, mark: int) -> Iterator[tuple[List, List]]:
    """The copies in a value that was rebuilt since `mark`, each with the list in its place in `original`."""
    if not isinstance(made, tuple | List | Record) or (isinstance(made, List) and made.born < mark):
        return
    if isinstance(made, List):
        yield made, original
    new, old = take_apart(t, made, {}), take_apart(t, original, variables)
    if new and old:
        for item, source in zip(new.items, old.items, strict=False):
            yield from copied(t, item, source, variables, mark)


def is_same(a: Any, b: Any) -> bool:
    """Whether two values that have no parts are sure to be one."""
    if a is b:
        return True
    if isinstance(a, TYPED) and isinstance(b, TYPED):
        return kind_of(a) == kind_of(b) and all(x.ir == y.ir for x, y in zip(scalars(a), scalars(b), strict=True))
    if isinstance(a, Staged) or isinstance(b, Staged):
        return False
    return bool(fingerprint(a) == fingerprint(b))


def _class_of(value: Any) -> Any:
    if isinstance(value, Record):
        return value.cls or tuple(value.fields)
    return type(value.members[0] if isinstance(value, Choice) else value)


def cannot_join(a: Any, b: Any) -> Refusal:
    if isinstance(a, View) and isinstance(b, View):
        return Refusal(
            f"'{a.name}' and '{b.name}' are different arrays, which cannot take each other's place",
            "choose between elements instead, or between views of one array such as both[0] and both[1]",
        )
    if isinstance(a, List) and isinstance(b, List) or type(a) is type(b) is tuple:
        return Refusal("the length of a list or tuple cannot depend on run-time control flow", "use cube.local(...)")
    if describe(a) == describe(b) and _class_of(a) != _class_of(b):
        return Refusal(f"these are two different types, though each is called {describe(a)}", "use one for both")
    if describe(a) == describe(b) or (isinstance(a, type) and isinstance(b, type)):
        return Refusal(f"{describe(a)} exists only at compile time, so it cannot be chosen at run time")
    fix = "give it a value on every path, such as -1 or math.inf in place of None" if a is None or b is None else ""
    return Refusal(f"no type holds both {describe(a)} and {describe(b)}", fix)
