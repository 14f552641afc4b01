"""Between Python's objects and the evaluator's values."""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from cube.intrinsics import Position
from cube.tracing.topology import position
from cube.tracing.trace import Trace
from cube.tracing.values import (
    Complex,
    Lanes,
    List,
    Number,
    Record,
    Refusal,
    Staged,
    assemble,
    describe,
    kind_of,
    plain,
    scalars,
)
from cube.types import CLASSES, KINDS_BY_DTYPE, Vector
from cube_ir.diagnostics import CubeError
from cube_ir.ir import Constant
from cube_ir.types import BOOL, I64


def lift(t: Trace, value: Any) -> Any:
    """What a Python object means in a kernel: a NumPy scalar is a typed constant, a position is read."""
    if type(value) in (int, bool, float):
        return value
    if type(value) is tuple:
        items = value if id(value) in t.tables else tuple(lift(t, item) for item in value)
        if items is not value and not all(map(operator.is_, items, value)):
            return items
        return t.tables.setdefault(id(value), value)
    if isinstance(value, Position):
        return position(t, value.name)
    if isinstance(value, TypeVar):
        return t.frame.type_variables.get(value, value)
    if isinstance(value, Vector):
        lanes = tuple(lift(t, lane) for lane in value)
        return Lanes(lanes) if all(isinstance(lane, Number) for lane in lanes) else lanes
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic) and (kind := KINDS_BY_DTYPE.get(value.dtype.name)):
        data, size = value.tobytes(), kind.scalar.size
        parts = (data[at : at + size] for at in range(0, len(data), size))
        return assemble(kind, [Constant(kind.scalar, int.from_bytes(part, sys.byteorder)) for part in parts])
    return value


def to_python(t: Trace, value: Any, what: str, typed: bool = False) -> Any:
    """The inverse of `lift`. `what` needs it, so a run-time value is refused. `typed` keeps i64 and bool NumPy's."""
    match value:
        case Number() | Complex() | Lanes():
            bits = [part.ir.bits for part in scalars(value) if isinstance(part.ir, Constant)]
            kind = kind_of(value)
            if len(bits) == kind.width:
                if isinstance(value, Lanes):
                    return Vector(to_python(t, lane, what, typed=True) for lane in value.items)
                if kind.weak or (kind.scalar in (I64, BOOL) and not typed):
                    return complex(*map(plain, scalars(value))) if kind.complex else plain(value)
                import numpy

                data = b"".join(part.to_bytes(kind.scalar.size, sys.byteorder) for part in bits)
                return numpy.frombuffer(data, CLASSES[kind])[0]
        case List():
            return [to_python(t, item, what) for item in t.read(value)]
        case Record() if value.cls:
            return value.cls(**{name: to_python(t, item, what) for name, item in value.fields.items()})
        case tuple() if type(value) is tuple:
            return tuple(to_python(t, item, what) for item in value)
    if isinstance(value, Staged):
        raise Refusal(f"{what} must be known at compile time, but {describe(value)} here is known only at run time")
    return value


def run_python(t: Trace, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Python's own answer, with what it raises turned into a refusal."""
    try:
        return lift(t, function(*args, **kwargs))
    except (Refusal, CubeError, RecursionError):
        raise
    except Exception as error:
        raise Refusal(f"{type(error).__name__} at compile time: {error}") from error
