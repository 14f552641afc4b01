"""Python's builtins that are not maths."""

import sys
from functools import partial, reduce
from typing import Any

from cube.tracing import operators, records
from cube.tracing.annotations import class_of
from cube.tracing.arithmetic import SYMBOLS
from cube.tracing.attributes import attribute
from cube.tracing.conversions import as_index
from cube.tracing.iteration import as_stream, items_of, unrolled
from cube.tracing.library import RULES, implements
from cube.tracing.lifting import run_python
from cube.tracing.operators import as_value, combined, truth
from cube.tracing.structure import as_record
from cube.tracing.trace import Trace
from cube.tracing.values import (
    Choice,
    Complex,
    Lanes,
    List,
    Number,
    Range,
    Record,
    Refusal,
    Stream,
    View,
    describe,
    kind_of,
)
from cube.types import Array, NumberType, Tensor, Vector, i64


@implements("builtins.range")
def _range(t: Trace, first: Any, second: Any = None, step: Any = 1, /) -> Any:
    ends = (0, first) if second is None else (first, second)
    start, stop, step = (as_index(t, each, "a bound of a range") for each in (*ends, step))
    t.require(t.index("ne", step, 0), "the step of a range cannot be zero")
    return Range(start, stop, step)


@implements("builtins.len")
def _len(t: Trace, value: Any, /) -> Any:
    method = records.special(t, value, "len")
    return method.call() if method else as_stream(t, value).length


@implements("builtins.enumerate")
def _enumerate(t: Trace, iterable: Any, start: Any = 0) -> Stream:
    stream, first = as_stream(t, iterable), as_index(t, start, "the start")
    return Stream(stream.length, lambda at: (t.index("add", at, first), stream.item(at)), stream.unrolled)


@implements("builtins.zip")
def _zip(t: Trace, first: Any, /, *others: Any, strict: Any = False) -> Stream:
    streams = [as_stream(t, each) for each in (first, *others)]
    for stream in streams[1:] if strict else ():
        t.require(t.index("eq", stream.length, streams[0].length), "the arguments of zip differ in length")
    length = reduce(partial(t.index, "min"), (stream.length for stream in streams))
    zipped = Stream(length, lambda at: tuple(stream.item(at) for stream in streams))
    return unrolled(t, zipped) if any(stream.unrolled for stream in streams) else zipped


@implements("builtins.reversed")
def _reversed(t: Trace, iterable: Any, /) -> Any:
    if isinstance(iterable, range):
        return iterable[::-1]
    if isinstance(iterable, Range) and iterable.step == 1:
        return Range(t.index("sub", iterable.stop, 1), t.index("sub", iterable.start, 1), -1)
    stream = as_stream(t, iterable)
    last = t.index("sub", stream.length, 1)
    return Stream(stream.length, lambda at: stream.item(t.index("sub", last, at)), stream.unrolled)


RULES["cube.unroll"] = unrolled
RULES["builtins.tuple"] = lambda t, items=(), /: items_of(t, items)
RULES["builtins.list"] = lambda t, items=(), /: t.new_list(items_of(t, items))
RULES |= {
    f"operator.{op}{'_' * (op in ('and', 'or'))}": lambda t, *pair, op=op: _operator(t, op, *pair) for op in SYMBOLS
}


_UFUNCS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv",
    "remainder": "mod", "negative": "neg", "positive": "pos", "left_shift": "lshift", "right_shift": "rshift",
    "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "invert", "equal": "eq",
    "not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge",
}  # fmt: skip
RULES |= {f"numpy.{name}": RULES[f"operator.{op}"] for name, op in _UFUNCS.items()}


def _operator(t: Trace, op: str, *operands: Any) -> Any:
    if len(operands) != 2 - (op in ("neg", "pos", "invert", "abs")):
        raise Refusal(f"operator.{op} cannot take {len(operands)} arguments")
    return operators.binary(t, op, *operands) if operands[1:] else operators.unary(t, op, *operands)


def _quantifier(op: str, t: Trace, items: Any, /) -> Any:
    truths = (truth(t, item) for item in items_of(t, items))
    return as_value(combined(t, op, truths))


RULES |= {f"{module}.{name}": partial(_quantifier, op) for module in ("builtins", "numpy")
          for name, op in (("all", "and"), ("any", "or"))}  # fmt: skip


@implements("builtins.type")
def _type(t: Trace, value: Any, /) -> Any:
    match value:
        case Number() | Complex() | Lanes():
            return class_of(kind_of(value))
        case View():
            return Array if len(value.shape) == 1 else Tensor
        case Record():
            return value.cls or tuple
        case Choice():
            return type(value.members[0])
    return list if isinstance(value, List) else type(value)


@implements("builtins.isinstance")
def _isinstance(t: Trace, value: Any, classes: Any, /) -> bool:
    own = _type(t, value)
    also = {i64: (int,)}.get(own, (Vector,) if isinstance(value, Lanes) else ())
    owns = [each for each in (own, *also, _numpy_class(value, own)) if isinstance(each, type)]
    return any(
        each is own or (isinstance(each, type) and any(issubclass(one, each) for one in owns))
        for each in (classes if isinstance(classes, tuple) else getattr(classes, "__args__", (classes,)))
    )


@implements("builtins.issubclass")
def _issubclass(t: Trace, cls: Any, classes: Any, /) -> bool:
    also = filter(None, (cls is i64 and int, _numpy_class(None, cls)))
    return any(run_python(t, issubclass, each, classes) for each in (cls, *also))


def _numpy_class(value: Any, own: Any) -> Any:
    """What the value would be in the same Python outside a kernel."""
    name = own.dtype_name if isinstance(own, NumberType) else "ndarray" if isinstance(value, View) else ""
    return None if isinstance(value, Lanes) else getattr(sys.modules.get("numpy"), name, None)


@implements("builtins.getattr")
def _getattr(t: Trace, value: Any, name: Any, /) -> Any:
    return attribute(t, value, run_python(t, str.__str__, name))


@implements("dataclasses.replace")
def _replace(t: Trace, value: Any, /, **changes: Any) -> Any:
    record = as_record(t, value)
    if record is None:
        raise Refusal(f"dataclasses.replace needs a record, not {describe(value)}")
    return records.replace(t, record, **changes)
