"""What expressions evaluate to. A compile-time value is the Python object itself; these classes are the rest."""

from __future__ import annotations

import dataclasses
import enum
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from cube.intrinsics import Intrinsic
from cube.kernels import Func
from cube.types import Alias, Kind
from cube_ir.ir import Constant, Value
from cube_ir.types import F32, F64, Scalar

if TYPE_CHECKING:
    from cube.tracing.picking import Chosen


class Refusal(Exception):
    """Something that the language does not allow. It is reported at the location being lowered."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class Staged:
    """A value that only the evaluator understands."""

    __slots__ = ()


@dataclass(eq=False, repr=False, slots=True)
class Number(Staged):
    """A typed scalar. It is a compile-time value too if `ir` is a constant."""

    ir: Value
    weak: bool = False  # a `float`
    span: tuple[int, int] | None = None  # an `int` that is one of some literals: their least and greatest
    literal: bool = False  # an expression chose it from those, so no variable has made it an `int`
    loose: bool = False  # begun as a literal, in a loop whose types are not settled yet

    @property
    def type(self) -> Scalar:
        return self.ir.type  # type: ignore[return-value]  # never a buffer's


@dataclass(eq=False, repr=False, slots=True)
class Complex(Staged):
    """Both parts have one type."""

    real: Number
    imag: Number


@dataclass(eq=False, repr=False, slots=True)
class Lanes(Staged):
    """A `Vector`."""

    items: tuple[Number, ...]
    packed: bool = False


@dataclass(eq=False, repr=False, slots=True)
class Record(Staged):
    """A named tuple or a frozen dataclass. `cls` is None for a NumPy record that no annotation names."""

    cls: Any
    fields: dict[str, Any]


@dataclass(eq=False, repr=False, slots=True)
class Choice(Staged):
    """A member of an enum, chosen at run time."""

    members: tuple[enum.Enum, ...]
    index: Any


@dataclass(eq=False, repr=False, slots=True)
class List(Staged):
    """A list. Once changed, its items are kept among the variables, so that control flow joins them too."""

    initial: tuple[Any, ...]
    born: int
    label: Hashable  # unlike `born`, the same at each attempt at a loop
    chosen: Chosen | None = None  # if a run-time index gave it
    is_copy: bool = False  # it stands for whichever of several lists a unit has

    def items(self, variables: Variables) -> tuple[Any, ...]:
        current: tuple[Any, ...] = variables.get(self, self.initial)
        return current


Variables = dict[str | List, Any]
Index = int | Number


class Layout(NamedTuple):
    """A record in memory. Each member has its offset in bytes from the start of the outermost record."""

    cls: Any
    members: tuple[tuple[str, Kind | Layout | Repeated, int], ...]


class Repeated(NamedTuple):
    """A member of a record that is itself an array."""

    element: Kind | Layout | Repeated
    length: int
    stride: int  # in bytes


@dataclass(eq=False, repr=False, slots=True)
class View(Staged):
    """An array. Its offset and strides count `unit` bytes, which for numbers is the size of one scalar."""

    buffer: Value
    name: str
    element: Kind | Layout
    unit: int
    offset: Index
    shape: tuple[Index, ...]
    strides: tuple[Index, ...]
    lane_stride: Index = 1  # between the lanes of a vector, or the parts of a complex number
    valid: bool | Number = True  # with `bounds="masked"`, whether the indices that led here were in range


class Spread(Staged):  # no ABC, which would slow every `isinstance`
    """A matrix fragment. It brings its own rules, so that they are loaded only for the kernels that have one."""

    __slots__ = ()

    @abstractmethod
    def parts(self) -> tuple[Hashable, Sequence[Any], Callable[[Sequence[Any]], Any]]:
        """As `structure.Parts`."""

    @abstractmethod
    def attribute(self, name: str) -> Any: ...

    @abstractmethod
    def each(self, rule: Callable[..., Any], values: Sequence[Any]) -> Any:
        """As `conversions.lanewise`; this is one of the values."""


class Transient(Staged):
    """Made to be used at once; it cannot be joined after run-time control flow."""

    __slots__ = ()


@dataclass(eq=False, repr=False, slots=True)
class Range(Transient):
    """A `range` whose bounds may be run-time values."""

    start: Index
    stop: Index
    step: Index


@dataclass(eq=False, repr=False, slots=True)
class Stream(Transient):
    """What `enumerate`, `zip` and their kin give."""

    length: Index
    item: Callable[[Index], Any]
    unrolled: bool = False  # its items can only be had at compile time


@dataclass(eq=False, repr=False, slots=True)
class Method(Transient):
    """A bound method: `call` takes the other arguments and lowers it."""

    call: Callable[..., Any]


@dataclass(eq=False, repr=False, slots=True)
class Text(Transient):
    """An f-string: strings and run-time numbers."""

    pieces: list[str | Number]


LITERALS = (int, float, complex)
TYPED = (Number, Complex, Lanes)
NUMERIC = (*TYPED, *LITERALS)


def scalars(value: Number | Complex | Lanes) -> tuple[Number, ...]:
    if isinstance(value, Number):
        return (value,)
    return value.items if isinstance(value, Lanes) else (value.real, value.imag)


def kind_of(value: Number | Complex | Lanes) -> Kind:
    if isinstance(value, Number):
        return Kind(value.type, value.weak)
    first = scalars(value)[0]
    if isinstance(value, Lanes):
        return Kind(first.type, first.weak, lanes=len(value.items), packed=value.packed)
    return Kind(first.type, first.weak, complex=True)


def assemble(kind: Kind, values: list[Value]) -> Number | Complex | Lanes:
    parts = [Number(value, kind.weak) for value in values]
    return Lanes(tuple(parts), kind.packed) if kind.lanes else Complex(*parts) if kind.complex else parts[0]


def plain(value: Any) -> Any:
    """A typed constant as Python's number, where that can be had cheaply. Anything else comes back as it is."""
    if isinstance(value, Number) and isinstance(value.ir, Constant):
        return value.ir.value if not value.type.is_float or value.type in (F32, F64) else value
    return value


def field_names(cls: Any) -> tuple[str, ...] | None:
    """Of a named tuple's or a dataclass's class."""
    if not isinstance(cls, type) or issubclass(cls, Staged):
        return None
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return getattr(cls, "_fields", None) if issubclass(cls, tuple) else None


def is_frozen(cls: Any) -> bool:
    return issubclass(cls, tuple) or bool(cls.__dataclass_params__.frozen)


def is_static(value: Any) -> bool:
    """Whether Python itself can work on it."""
    return all(map(is_static, value)) if type(value) is tuple else not isinstance(value, Staged)


def describe(value: Any) -> str:
    """The value's type, for a message."""
    match value:
        case Number() | Complex() | Lanes():
            return str(kind_of(value))
        case Spread():
            return str(value)
        case View():
            return f"the array '{value.name}'"
        case Record():
            return value.cls.__name__ if value.cls else "a record"
        case Choice():
            return type(value.members[0]).__name__
        case List():
            return "a list"
        case tuple() if type(value) is tuple:
            return f"a tuple of {len(value)}"
        case Range() | Stream():
            return "an iterator"
        case Method():
            return "a method"
        case Text():
            return "an f-string"
        case None:
            return "None"
        case type():
            return f"the type {value.__name__}"
        case Alias():
            return f"the type {value}"
        case Intrinsic() | Func():
            return f"the function '{value.__name__}'"
    return type(value).__name__
