"""A fragment as one unit sees it: its share of the elements, in whole blocks of 16 by 16.

A shape that does not fill its blocks is padded. What the padding holds is arbitrary, so whoever combines elements
replaces it first. A column is one block wide, and every element of a row holds that row's value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from cube.tracing.annotations import class_of
from cube.tracing.conversions import converted
from cube.tracing.library import RULES
from cube.tracing.promotion import joined
from cube.tracing.topology import position
from cube.tracing.trace import Trace, index_value
from cube.tracing.values import Index, Lanes, Method, Number, Refusal, Spread, describe, kind_of
from cube.types import Kind
from cube_ir.fragments import MOST_SHARE, share
from cube_ir.ir import Region, Value, constant
from cube_ir.ops import BLOCK
from cube_ir.signature import MISSING

COLUMN = "column"
_TITLES = {"a": "A fragment", "b": "B fragment", "accumulator": "accumulator"}


class Form(NamedTuple):
    use: str  # "a", "b", "accumulator" or `COLUMN`
    rows: int
    cols: int

    @property
    def padded(self) -> tuple[int, int]:
        return self.rows + -self.rows % BLOCK, self.cols + -self.cols % BLOCK

    @property
    def attributes(self) -> dict[str, Any]:
        rows, cols = self.padded
        return {"use": "accumulator" if self.use == COLUMN else self.use, "rows": rows, "cols": cols}

    def share(self, t: Trace) -> int:
        """The number of elements that each unit holds."""
        count = share(*self.padded, t.plane_dim)
        if count > MOST_SHARE:
            raise Refusal(f"a {self} has {count} elements in each unit, and the limit is {MOST_SHARE}",
                          "use a smaller shape, and more planes or a loop")  # fmt: skip
        return count

    def corner(self, t: Trace, place: int) -> tuple[int, int]:
        """The first row and column of the block that holds an element of the share."""
        down, across = divmod(place // per_block(t), self.padded[1] // BLOCK)
        return down * BLOCK, across * BLOCK

    def coordinate(self, t: Trace, place: int, axis: int) -> Index:
        if self.use == COLUMN and axis:
            return 0
        lane, use = index_value(position(t, "UNIT_POS_PLANE")), self.attributes["use"]
        within = Number(t("matrix_position", lane, use=use, axis=axis, element=place % per_block(t)))
        result: Index = t.index("add", within, self.corner(t, place)[axis])
        return result

    def exists(self, t: Trace, place: int, axes: Sequence[int] = (0, 1)) -> Index:
        """Whether an element of the share is no padding."""
        inside: Index = True
        for axis in axes:
            if self.corner(t, place)[axis] + BLOCK > (extent := (self.rows, self.cols)[axis]):
                inside = t.index("and", inside, t.index("lt", self.coordinate(t, place, axis), extent))
        return inside

    def __str__(self) -> str:
        return f"column of {self.rows}" if self.use == COLUMN else f"{self.rows} by {self.cols} {_TITLES[self.use]}"


def per_block(t: Trace) -> int:
    return share(BLOCK, BLOCK, t.plane_dim)


@dataclass(eq=False, slots=True)
class Share(Spread):
    t: Trace
    form: Form
    lanes: Lanes

    @staticmethod
    def of(t: Trace, form: Form, values: Sequence[Value], weak: bool = False) -> Share:
        return Share(t, form, Lanes(tuple(Number(value, weak) for value in values)))

    @property
    def kind(self) -> Kind:
        return kind_of(self.lanes).part

    @property
    def values(self) -> list[Value]:
        return [item.ir for item in self.lanes.items]

    def __str__(self) -> str:
        return f"a {self.form} of {self.kind}" if self.form.use != COLUMN else f"a {self.form} {self.kind}"

    def parts(self) -> tuple[Hashable, Sequence[Any], Callable[[Sequence[Any]], Any]]:
        return (self.form, self.kind), [self.lanes], lambda items: replace(self, lanes=items[0])

    def attribute(self, name: str) -> Any:
        if rule := RULES.get(f"cube.matrix.Fragment.{name}"):
            return Method(partial(rule, self.t, self))
        return {"dtype": class_of(self.kind), "shape": self.form[1:], "elements": self.lanes.items}.get(name, MISSING)

    def each(self, rule: Callable[..., Any], values: Sequence[Any]) -> Share:
        return mapped(self.t, values, lambda form, place, elements: rule(*elements))

    def spread_over(self, form: Form) -> Sequence[Number]:
        """For each element of a fragment of that form, this one's own."""
        t, size = self.t, per_block(self.t)
        if self.form.use != COLUMN:
            return self.lanes.items
        # Saying that any element of a row will do lets a target keep only one.
        blocks = [reduce_rows(t, "any", self.values[at : at + size]) for at in range(0, len(self.values), size)]
        return [Number(value, self.kind.weak) for block in blocks for value in block * (form.padded[1] // BLOCK)]

    def without_padding(self, axis: int, filler: Value) -> list[Value]:
        t, places = self.t, enumerate(self.values)
        return [t("select", index_value(self.form.exists(t, at, [axis])), value, filler) for at, value in places]


def reduce_rows(t: Trace, kind: str, block: Sequence[Value]) -> list[Value]:
    return t.append("matrix_reduce_rows", block, [value.type for value in block], {"kind": kind})


def mapped(t: Trace, values: Sequence[Any], rule: Callable[[Form, int, Sequence[Any]], Any]) -> Share:
    """`rule(form, place, elements)` for each element that exists, with columns and other values broadcast."""
    shares = [value for value in values if isinstance(value, Share)]
    widest = next((each for each in shares if each.form.use != COLUMN), shares[0])
    form = widest.form
    for other in shares:
        if other.form != form and (other.form != (COLUMN, form.rows, 1) or form.use == "b"):
            raise Refusal(f"{widest} and {other} cannot be combined element by element")
    count = form.share(t)
    columns = [value.spread_over(form) if isinstance(value, Share) else (value,) * count for value in values]
    results = [
        _if_inside(t, form.exists(t, place), partial(rule, form, place, elements))
        for place, elements in enumerate(zip(*columns, strict=True))
    ]
    return Share(t, form, Lanes(tuple(results)))


def _if_inside(t: Trace, inside: Index, rule: Callable[[], Any]) -> Number:
    """Padding must neither fault nor have effects."""
    if not isinstance(inside, Number):
        return _number(t, rule())
    before = t.variables
    with t.region() as then:
        result = _number(t, rule())
    if any(value is not before.get(key) for key, value in t.variables.items()):
        raise Refusal("a list cannot be changed for each element of a fragment")
    then.results = [result.ir]
    otherwise = Region(results=[constant(result.type, 0)])
    return Number(t.append("if", [inside.ir], [result.type], None, [then, otherwise])[0], result.weak)


def _number(t: Trace, value: Any) -> Number:
    if not isinstance(value, Number | int | float):
        raise Refusal(f"a fragment holds real numbers, not {describe(value)}")
    kind = joined(t, [value])
    return Number(converted(t, value, kind)[0], kind.weak)
