"""Items of tuples, lists and vectors by position. They are not in memory, so a run-time index is a chain of selects.

y = (a, b, c)[i]        y = select(i == 2, c, select(i == 1, b, a))
items[i] = y            items = [select(i == 0, y, a), select(i == 1, y, b), select(i == 2, y, c)]
"""

from collections.abc import Sequence
from typing import Any

from cube.tracing.conversions import as_index, convert
from cube.tracing.flow import choose
from cube.tracing.structure import take_apart
from cube.tracing.trace import Trace
from cube.tracing.values import NUMERIC, Index, List, Number, Record, Refusal
from cube.tracing.views import FromEnd, checked
from cube.types import Kind
from cube_ir.types import BOOL, I64

MOST_CHOICES = 256  # items that a run-time index may choose among
_CONTAINERS = (tuple, List, Record)


def position_in(t: Trace, items: Sequence[Any], index: Any, name: str, python: bool) -> tuple[Any, Any]:
    """As `checked`, but a known index is settled now. In `python` sequences any such may count from the end."""
    is_flag = isinstance(index, bool) or (isinstance(index, Number) and index.type is BOOL)
    at = as_index(t, convert(t, index, Kind(I64)) if python and is_flag else index, "an index")
    if isinstance(at, int):
        least = -len(items) if python or isinstance(index, FromEnd) else 0
        if not least <= at < len(items):
            raise Refusal(f"the index {at} is out of range for '{name}', whose length is {len(items)}")
        return at % len(items), True
    check_choices(len(items), name)
    return checked(t, at, len(items), name, 0)


def check_choices(count: int, name: str) -> None:
    if not 0 < count <= MOST_CHOICES:
        message = f"a run-time index can choose among 1 to {MOST_CHOICES} items, but '{name}' has {count}"
        raise Refusal(message, "pass it to the kernel as an array, or use cube.local(...)")


def picked(t: Trace, items: Sequence[Any], at: Index, inside: Any = True) -> Any:
    """`items[at]`, or zeros where a masked index is not `inside`."""
    if isinstance(at, int):
        return items[at]
    result = items[0]
    for place, item in enumerate(items[1:], 1):
        result = _select(t, t.index("eq", at, place), item, result)
    if inside is not True:
        result = _or_zeros(t, inside, result)
    _note_originals(t, result, at, items)
    return result


def _or_zeros(t: Trace, inside: Number, value: Any) -> Any:
    if isinstance(value, NUMERIC):
        return _select(t, inside, value, False if isinstance(value, bool) else 0)
    parts = take_apart(t, value, t.variables) if isinstance(value, _CONTAINERS) else None
    return parts.rebuild([_or_zeros(t, inside, item) for item in parts.items]) if parts else value


def _note_originals(t: Trace, made: Any, at: Number, originals: Sequence[Any]) -> None:
    """The selects gave new lists, but `rows[i][j] = y` must reach the old ones."""
    if not isinstance(made, _CONTAINERS) or any(made is each for each in originals):
        return
    if isinstance(made, List):
        made.chosen = at, tuple(originals)
    wholes = (take_apart(t, each, t.variables) for each in (made, *originals))
    for inner, *column in zip(*(whole.items for whole in wholes if whole), strict=True):
        _note_originals(t, inner, at, column)


def replaced(t: Trace, items: Sequence[Any], at: Index, value: Any) -> tuple[Any, ...]:
    if isinstance(at, int):
        return (*items[:at], value, *items[at + 1 :])
    return tuple(_select(t, t.index("eq", at, place), value, item) for place, item in enumerate(items))


def set_item(t: Trace, target: List, at: Index, value: Any, where: Any = True) -> None:
    """`target[at] = value`, in the units `where` says."""
    old = target.items(t.variables)
    new = replaced(t, old, at, value)
    new = new if where is True else _select(t, where, new, old)
    t.variables[target], t.frame.assigned[target] = new, t.location
    if target.chosen:
        index, originals = target.chosen
        for place, original in enumerate(originals):
            set_item(t, original, at, value, t.index("and", where, t.index("eq", index, place)))


def resize(t: Trace, target: List, items: tuple[Any, ...]) -> None:
    if target.chosen:
        raise Refusal("a list that a run-time index chose cannot change its length", "copy it with list(...) first")
    t.variables[target] = items


def _select(t: Trace, condition: Any, first: Any, second: Any) -> Any:
    return choose(t, condition.ir if isinstance(condition, Number) else condition, lambda: first, lambda: second)
