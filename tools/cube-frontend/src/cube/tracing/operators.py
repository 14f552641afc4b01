"""Python's operators on any values: run now if all are known, else handed to the right rules."""

import dataclasses
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from cube.tracing import advice, arithmetic
from cube.tracing.annotations import same_dtype
from cube.tracing.arithmetic import MIRRORED, SYMBOLS
from cube.tracing.conversions import as_index, as_number, lanewise
from cube.tracing.iteration import items_of
from cube.tracing.lifting import run_python
from cube.tracing.picking import picked
from cube.tracing.records import special
from cube.tracing.structure import as_choice, as_record, take_apart
from cube.tracing.trace import Trace, index_value
from cube.tracing.values import (
    NUMERIC,
    Choice,
    Complex,
    Lanes,
    List,
    Number,
    Range,
    Record,
    Refusal,
    Spread,
    Staged,
    Transient,
    View,
    describe,
    is_static,
    plain,
)
from cube_ir.ir import Constant, Value

_MOST_BITS = 1 << 16  # in an integer that is computed at compile time


def binary(t: Trace, op: str, a: Any, b: Any) -> Any:
    if isinstance(a, NUMERIC) and isinstance(b, NUMERIC):
        if isinstance(a, Staged) or isinstance(b, Staged):
            return arithmetic.binary(t, op, a, b)
        return _python(t, op, a, b)
    if isinstance(a, Spread) or isinstance(b, Spread):
        if op == "matmul":
            raise Refusal("'@' is not supported in a kernel", "write cube.matrix.multiply_accumulate(a, b, c)")
        return lanewise(partial(binary, t, op), a, b)
    for this, name, other in (a, op, b), (b, MIRRORED.get(op) or f"r{op}", a):
        if method := special(t, this, name):
            return method.call(other)
    if op in ("add", "mul") and (result := _sequence_operator(t, op, a, b)) is not None:
        return result
    if op in ("eq", "ne") and (same := same_dtype(a, b)) is not None:
        return same == (op == "eq")
    if is_static(a) and is_static(b):
        return _python(t, op, a, b)
    if op in ("eq", "ne"):
        equal = _equal(t, a, b)
        return as_value(equal if op == "eq" else negated(t, equal))
    if op in ("lt", "le", "gt", "ge") and (holds := _ordered(t, op, a, b)) is not None:
        return as_value(holds)
    a, b = as_number(t, a), as_number(t, b)
    if isinstance(a, NUMERIC) and isinstance(b, NUMERIC):
        return arithmetic.binary(t, op, a, b)
    raise Refusal(f"there is no '{SYMBOLS[op]}' for {describe(a)} and {describe(b)}", advice.for_operand(a, b))


def _python(t: Trace, op: str, a: Any, b: Any) -> Any:
    if op in ("pow", "lshift") and isinstance(a, int) and isinstance(b, int):
        if (b * (abs(a) - 1).bit_length() if op == "pow" and a else b * (a != 0)) > _MOST_BITS:
            raise Refusal(f"this integer would have more bits than the limit of {_MOST_BITS}")
    t.guards.contents(a)
    t.guards.contents(b)
    return run_python(t, getattr(operator, f"__{op}__"), a, b)


def _sequence_operator(t: Trace, op: str, a: Any, b: Any) -> Any:
    if op == "mul" and isinstance(b, tuple | List):
        a, b = b, a
    if not isinstance(a, tuple | List) or (op == "add" and isinstance(a, tuple) != isinstance(b, tuple)):
        return None
    items = items_of(t, a)
    if op == "add":
        items += items_of(t, b)
    else:
        times = as_index(t, b, "a repeat count")
        if not isinstance(times, int):
            raise Refusal("the length of a list or tuple must be known at compile time", "use cube.local(...)")
        t.repeat(max(times, 0) * len(items))
        items *= times
    return t.new_list(items) if isinstance(a, List) else items


def _equal(t: Trace, a: Any, b: Any) -> bool | Value:
    if isinstance(a, Choice) or isinstance(b, Choice):
        x, y = as_choice(a), as_choice(b)
        if x and y and x.members == y.members:
            return truth(t, t.index("eq", x.index, y.index))
        choice, other = (a, b) if isinstance(a, Choice) else (b, a)
        if isinstance(choice.members[0], int):
            return truth(t, binary(t, "eq", as_number(t, choice), other))
        return _of_members(t, choice, lambda member: binary(t, "eq", member, other))
    left, right = (_members(t, value) for value in (a, b))
    for value, other, members in (a, b, right), (b, a, left):
        if other is not None and (isinstance(value, View) or _is_python_array(value)):
            raise Refusal("whole arrays cannot be compared", advice.ONE_ELEMENT)
        if (other is not None and isinstance(value, Transient)) or (isinstance(value, Lanes) and members):
            raise Refusal(f"{describe(a)} and {describe(b)} cannot be compared")
    if left and left[0] is not tuple and (method := special(t, a, "eq")):  # a dataclass's `!=` comes from it
        return truth(t, method.call(b))
    if not left or not right or left[0] is not right[0] or len(left[1]) != len(right[1]):
        return False
    pairs = zip(left[1], right[1], strict=True)
    return combined(t, "and", (_all_equal(t, *pair) for pair in pairs))


def _ordered(t: Trace, op: str, a: Any, b: Any) -> bool | Value | None:
    """The first items that differ decide, or else the lengths. None unless Python orders these two so."""
    left, right = _members(t, a), _members(t, b)
    if not left or not right or left[0] is not right[0]:
        return None
    if left[0] not in (tuple, list) and not left[0].__dataclass_params__.order:
        return None
    result: bool | Value = getattr(operator, op)(len(left[1]), len(right[1]))
    for x, y in reversed([*zip(left[1], right[1], strict=False)]):
        if (equal := _all_equal(t, x, y)) is not True:
            decided = combined(t, "and", (negated(t, equal), truth(t, binary(t, op, x, y))))
            result = combined(t, "or", (decided, combined(t, "and", (equal, result))))
    return result


def _is_python_array(value: Any) -> bool:
    return not isinstance(value, Staged | type) and hasattr(value, "ndim")


def _of_members(t: Trace, choice: Choice, rule: Callable[[Any], Any]) -> bool | Value:
    """The truth of what the rule gives for the chosen member of an enum."""
    return truth(t, picked(t, [rule(member) for member in choice.members], choice.index))


def _all_equal(t: Trace, a: Any, b: Any) -> bool | Value:
    equal = binary(t, "eq", a, b)
    lanes = equal.items if isinstance(equal, Lanes) else [equal]
    return combined(t, "and", (truth(t, lane) for lane in lanes))


def _members(t: Trace, value: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """What must be the same for two aggregates to be equal, and their items."""
    if record := as_record(t, value):
        if not dataclasses.is_dataclass(record.cls):
            return tuple, (*record.fields.values(),)
        return record.cls, (*(record.fields[each.name] for each in dataclasses.fields(record.cls) if each.compare),)
    if isinstance(value, tuple | list | List):
        return tuple if isinstance(value, tuple) else list, items_of(t, value)
    return None


def unary(t: Trace, op: str, value: Any) -> Any:
    if method := special(t, value, op):
        return method.call()
    if is_static(value):
        t.guards.contents(value)
        return run_python(t, getattr(operator, op), value)
    return arithmetic.unary(t, op, value)


def identical(t: Trace, a: Any, b: Any) -> bool | Value:
    if isinstance(a, Choice) or isinstance(b, Choice):
        return bool(as_choice(a) and as_choice(b)) and _equal(t, a, b)
    if Number in (type(a), type(b)) and isinstance(a, NUMERIC) and isinstance(b, NUMERIC):
        raise Refusal("'is' cannot compare run-time numbers", "write ==")
    # `type(n)` gives `i64`, where Python has `int` or `np.int64`. Only `float` and `complex` are types of their own.
    if all(isinstance(each, type) and each not in (float, complex) for each in (a, b)) and same_dtype(a, b):
        return True
    if a is not b and _may_be_one(t, a, b):
        raise Refusal(
            f"'is' cannot tell at compile time whether {describe(a)} is that same one", "compare the contents"
        )
    return a is b


def _may_be_one(t: Trace, a: Any, b: Any) -> bool:
    """Control flow rebuilds aggregates, so that two of them here may be one object in Python."""
    if (is_static(a) and is_static(b)) or (type(a) is type(b) is List and not (a.is_copy or b.is_copy)):
        return False
    left, right = (take_apart(t, each, t.variables) for each in (a, b))
    return bool(left and right and left.form == right.form)


def contains(t: Trace, container: Any, item: Any) -> bool | Value:
    if is_static(container) and is_static(plain(item)):
        t.guards.contents(container)
        if isinstance(container, tuple | list | set | frozenset | dict) and any(
            same_dtype(item, each) for each in container
        ):
            return True
        return bool(run_python(t, operator.contains, container, plain(item)))
    if method := special(t, container, "contains"):
        return truth(t, method.call(item))
    is_integer = isinstance(item, int) or (isinstance(item, Number) and item.type.is_integer)
    if isinstance(container, range | Range) and container.step == 1 and is_integer:
        ends = binary(t, "le", container.start, item), binary(t, "lt", item, container.stop)
        return combined(t, "and", (truth(t, end) for end in ends))
    return combined(t, "or", (_all_equal(t, item, each) for each in items_of(t, container)))


def truth(t: Trace, value: Any) -> bool | Value:
    """Python's bool if it is known, else a run-time bool."""
    if isinstance(value, bool):
        return value
    value = as_number(t, value)
    if isinstance(value, Number | Complex):
        return arithmetic.nonzero(t, value)
    if isinstance(value, Lanes):
        raise Refusal("a vector is neither true nor false", "write any(...), all(...) or cube.select(...)")
    if isinstance(value, Spread):
        raise Refusal("a fragment is neither true nor false", "write cube.select(...), or use .elementwise(...)")
    if isinstance(value, View):
        raise Refusal("an array is neither true nor false", f"write `{value.name} is not None`, or test an element")
    if method := special(t, value, "bool") or special(t, value, "len"):
        return truth(t, method.call())
    if isinstance(value, Choice):
        return all(value.members) or _of_members(t, value, bool)
    if isinstance(value, Record):
        return True
    if isinstance(value, Staged):
        return bool(items_of(t, value))
    t.guards.contents(value)
    return bool(run_python(t, bool, value))


def combined(t: Trace, op: str, truths: Iterable[bool | Value]) -> bool | Value:
    """All of them for "and", any for "or"."""
    result = index_value(op == "and")
    for each in truths:
        result = t(op, result, as_flag(each))
    return bool(result.bits) if isinstance(result, Constant) else result


def negated(t: Trace, condition: bool | Value) -> bool | Value:
    return not condition if isinstance(condition, bool) else t("not", condition)


def as_value(condition: bool | Value) -> bool | Number:
    return condition if isinstance(condition, bool) else Number(condition)


def as_flag(condition: bool | Value) -> Value:
    return index_value(condition) if isinstance(condition, bool) else condition
