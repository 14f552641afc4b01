"""Items of tuples, lists and vectors by position. They are not in memory, so a run-time index is a chain of selects.

y = (a, b, c)[i]        y = select(i == 2, c, select(i == 1, b, a))
items[i] = y            items = [select(i == 0, y, a), select(i == 1, y, b), select(i == 2, y, c)]
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

from cube.tracing.aliases import HISTORY, Way, meeting, note_write, way_from
from cube.tracing.conversions import as_index, convert
from cube.tracing.flow import choose
from cube.tracing.structure import copied, take_apart
from cube.tracing.trace import Trace
from cube.tracing.values import NUMERIC, Index, List, Number, Record, Refusal
from cube.tracing.views import FromEnd, checked
from cube.types import Kind
from cube_ir.types import BOOL, I64

MOST_CHOICES = 256  # items that a run-time index may choose among
_CONTAINERS = (tuple, List, Record)


class Chosen:
    """Ties `row = rows[i]` to the lists that it was picked from: writes go on to them, and reads follow them."""

    def __init__(self, t: Trace, row: List, index: Number, inside: Any, originals: Sequence[List]) -> None:
        self.t, self.row, self.index, self.inside, self.originals = t, row, index, inside, originals
        self.agreed = self.state()  # when the row last had its original's items

    def state(self) -> list[tuple[Any, ...]]:
        return [each.items(self.t.variables) for each in (self.row, *self.originals)]

    def is_current(self) -> bool:
        return all(map(operator.is_, self.agreed, self.state()))

    def read(self) -> tuple[Any, ...]:
        t = self.t
        choices = [t.read(each) for each in self.originals]
        if not self.is_current():
            t.variables[self.row] = picked(t, choices, self.index, self.inside)
            self.agreed = self.state()
        return self.row.items(t.variables)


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
        mark, whole = t.mark(), result
        result = _or_zeros(t, inside, whole)
        t.variables[HISTORY] = meeting(t, [way_from(t.variables, dict(copied(t, result, whole, t.variables, mark)))])
    _note_originals(t, result, at, inside, items)
    return result


def _or_zeros(t: Trace, inside: Number, value: Any) -> Any:
    if isinstance(value, NUMERIC):
        return _select(t, inside, value, False if isinstance(value, bool) else 0)
    parts = take_apart(t, value, t.variables) if isinstance(value, _CONTAINERS) else None
    return parts.rebuild([_or_zeros(t, inside, item) for item in parts.items]) if parts else value


def _note_originals(t: Trace, made: Any, at: Number, inside: Any, originals: Sequence[Any]) -> None:
    """The selects gave new lists, but `rows[i][j] = y` must reach the old ones."""
    if not isinstance(made, _CONTAINERS) or any(made is each for each in originals):
        return
    if isinstance(made, List):
        made.chosen = Chosen(t, made, at, inside, originals)
    wholes = (take_apart(t, each, t.variables) for each in (made, *originals))
    for inner, *column in zip(*(whole.items for whole in wholes if whole), strict=True):
        _note_originals(t, inner, at, inside, column)


def replaced(t: Trace, items: Sequence[Any], at: Index, value: Any) -> tuple[Any, ...]:
    if isinstance(at, int):
        return (*items[:at], value, *items[at + 1 :])
    previous, mark = t.variables.get(HISTORY), t.mark()
    new = tuple(_select(t, t.index("eq", at, place), value, item) for place, item in enumerate(items))
    if kept := dict(copied(t, new, tuple(items), t.variables, mark)):
        # One meeting in place of the selects' own, which do not tell that only one item takes the value.
        choices = [kept, *(kept | dict(copied(t, item, value, t.variables, mark)) for item in new)]
        t.variables[HISTORY] = meeting(t, [Way(previous, sources) for sources in choices])
    return new


def set_item(t: Trace, target: List, at: Index, value: Any) -> None:
    _set_where(t, target, at, value, True)
    note_write(t, target)


def _set_where(t: Trace, target: List, at: Index, value: Any, where: Any) -> None:
    """`target[at] = value`, in the units `where` says."""
    old, chosen = target.items(t.variables), target.chosen
    was_current = chosen and chosen.is_current()
    new = replaced(t, old, at, value)
    new = new if where is True else _select(t, where, new, old)
    t.variables[target], t.frame.assigned[target] = new, t.location
    if chosen:
        for place, original in enumerate(chosen.originals):
            _set_where(t, original, at, value, t.index("and", where, t.index("eq", chosen.index, place)))
        if was_current:
            chosen.agreed = chosen.state()


@contextmanager
def swapping(t: Trace, target: List) -> Iterator[None]:
    """Around `rows[i], rows[j] = rows[j], rows[i]`, whose two writes alone do not tell that the rows stay distinct."""
    old, previous, mark = target.items(t.variables), t.variables.get(HISTORY), t.mark()
    yield
    new = target.items(t.variables)
    if not (kept := dict(copied(t, new, old, t.variables, mark))):
        return
    for copy in kept:
        copy.chosen = None  # it takes its original's place
    links = [[dict(copied(t, item, source, t.variables, mark)) for source in old] for item in new]
    choices = [kept, *(kept | links[i][j] | links[j][i] for i, j in combinations(range(len(new)), 2))]
    t.variables[HISTORY] = meeting(t, [Way(previous, sources) for sources in choices])
    note_write(t, target)


def resize(t: Trace, target: List, items: tuple[Any, ...]) -> None:
    if target.chosen:
        raise Refusal("a list that a run-time index chose cannot change its length", "copy it with list(...) first")
    t.variables[target] = items
    note_write(t, target)


def _select(t: Trace, condition: Any, first: Any, second: Any) -> Any:
    return choose(t, condition.ir if isinstance(condition, Number) else condition, lambda: first, lambda: second)
