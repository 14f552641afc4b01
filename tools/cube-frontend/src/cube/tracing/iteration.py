"""The items of whatever can be iterated over or unpacked."""

import itertools
from collections.abc import Sequence
from typing import Any

from cube.tracing.lifting import lift, run_python
from cube.tracing.trace import Trace
from cube.tracing.values import Lanes, List, Number, Range, Record, Refusal, Staged, Stream, View, describe
from cube.tracing.views import count, resolved, subscript
from cube_ir import limits
from cube_ir.types import I64


def as_range(value: Any) -> Range | None:
    if isinstance(value, range):
        if not all(I64.lowest <= end <= I64.highest for end in (value.start, value.stop, value.step)):
            raise Refusal("the bounds of a range must fit in int (i64)")
        return Range(value.start, value.stop, value.step)
    return value if isinstance(value, Range) else None


def as_stream(t: Trace, value: Any) -> Stream:
    if isinstance(value, Stream):
        return value
    if counted := as_range(value):
        start, step = counted.start, counted.step
        length = count(t, start, counted.stop, step)
        return Stream(length, lambda at: t.index("add", start, t.index("mul", at, step)))
    if isinstance(value, View):
        if not value.shape:
            raise Refusal(f"'{value.name}' has rank 0, so it has no items", f"write {value.name}[()]")
        return Stream(value.shape[0], lambda at: resolved(t, subscript(t, value, at)))
    if isinstance(value, List):
        size = len(t.read(value))
        return Stream(size, lambda at: unresized(t, value, size)[at], unrolled=True)  # the loop may assign later items
    known: Any = _known_items(t, value)
    return Stream(len(known), known.__getitem__, unrolled=True)


def unresized(t: Trace, walked: List, length: int) -> Any:
    """The items of a list that a loop is going through."""
    if len(items := t.read(walked)) != length:
        raise Refusal("this list changes its length during the loop over it", "loop over a copy: list(...)")
    return items


def _known_items(t: Trace, value: Any) -> Sequence[Any]:
    if type(value) is tuple:
        return value
    if isinstance(value, Lanes):
        return value.items
    if isinstance(value, Record) and getattr(value.cls or tuple, "__iter__", None) is tuple.__iter__:
        return [*value.fields.values()]
    if isinstance(value, Staged) or not hasattr(type(value), "__iter__"):
        is_integer = isinstance(value, int) or (isinstance(value, Number) and value.type.is_integer)
        raise Refusal(f"{describe(value)} has no items", "to count up to it, write range(n)" if is_integer else "")
    if hasattr(value, "__next__"):
        raise Refusal("an iterator would be used up by the first compilation", "make a tuple or a list of it")
    t.guards.contents(value)
    items = run_python(t, lambda: [*itertools.islice(value, limits.INSTRUCTIONS + 1)])
    if len(items) > limits.INSTRUCTIONS:
        t.repeat(len(items))
    return [lift(t, item) for item in items]


def unrolled(t: Trace, value: Any) -> Stream:
    stream = as_stream(t, value)
    if not isinstance(stream.length, int):
        raise Refusal("the number of items must be known at compile time here", "write a plain `for` loop")
    return Stream(stream.length, stream.item, unrolled=True)


def items_of(t: Trace, value: Any) -> tuple[Any, ...]:
    if type(value) is tuple:
        return value
    if isinstance(value, List | Lanes):
        return t.read(value) if isinstance(value, List) else value.items
    stream: Any = unrolled(t, value)
    t.repeat(stream.length)
    return tuple(map(stream.item, range(stream.length)))


def unpacked(t: Trace, value: Any, count: int) -> tuple[Any, ...]:
    """The items for `count` targets. If their number is known only at run time, as a row's is, it is checked then."""
    if isinstance(value, View | Range | Stream) and isinstance((value := as_stream(t, value)).length, Number):
        t.require(t.index("eq", value.length, count), f"exactly {count} values are needed to unpack here")
        return tuple(map(value.item, range(count)))
    return items_of(t, value)
