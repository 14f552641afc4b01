"""Writes the text of one LLVM function. Variables are stack slots, which LLVM turns into registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from cube_ir.ir import Constant, Location
from cube_ir.types import F32, F64, Scalar
from cube_llvm_cpu.source_lines import mark

_FLOATS = {F32: "float", F64: "double"}


def element_of(type: Scalar) -> str:
    """The smaller floats are held as their bits."""
    return _FLOATS.get(type) or f"i{type.bits}"


def type_of(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


class Register(NamedTuple):
    """An LLVM value. It prints with its type."""

    element: str
    lanes: int  # 0 for a scalar
    name: str

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, number: int | str) -> Register:
        """A constant of the same type."""
        return literal(self.element, number, self.lanes)


def literal(element: str, number: int | str, lanes: int = 0) -> Register:
    if isinstance(number, int) and element[0] == "i":
        half = 1 << int(element[1:]) - 1
        number = (number + half) % (2 * half) - half
    elif isinstance(number, int):
        number = f"{number}.0"
    return Register(element, lanes, f"splat ({element} {number})" if lanes else str(number))


def literals(element: str, numbers: Sequence[int]) -> Register:
    return Register(element, len(numbers), f"<{', '.join(str(literal(element, number)) for number in numbers)}>")


def constant_register(value: Constant) -> Register:
    element = element_of(value.type)
    if value.type in _FLOATS:  # by its bits, which keeps a NaN's
        return Register(element, 0, f"bitcast ({literal(f'i{value.type.bits}', value.bits)} to {element})")
    return literal(element, value.bits)


def i64(number: int) -> Register:
    return literal("i64", number)


class Variable(NamedTuple):
    code: Function
    pointer: Register
    like: Register

    def get(self) -> Register:
        return self.code.value(self.like, f"load {self.like.type}, {self.pointer}")

    def set(self, value: Register) -> None:
        self.code.do(f"store {value}, {self.pointer}")


class Function:
    def __init__(self, symbol: str) -> None:
        self.symbol = symbol
        self.constants: dict[str, str] = {}  # by definition, the name of each global that goes with the function
        self.start: list[str] = []  # stack slots, and whatever else must come before all the code
        self.lines: list[str] = []
        self._numbers = count()
        self.location: Location | None = None

    def move_to(self, location: Location | None) -> None:
        """What follows comes from this line of source."""
        if location is not self.location:
            self.location = location
            self.lines.append(mark(location))

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def value(self, like: Register, text: str, element: str | None = None, lanes: int | None = None) -> Register:
        """An instruction whose result has the type of `like`, but for `element` and `lanes`."""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"  {name} = {text}")
        return Register(element or like.element, like.lanes if lanes is None else lanes, name)

    def binary(self, op: str, a: Register, b: Register | int) -> Register:
        if (op, b) in (("add", 0), ("mul", 1), ("lshr", 0)):
            return a
        return self.value(a, f"{op} {a}, {(a.like(b) if isinstance(b, int) else b).name}")

    def compare(self, predicate: str, a: Register, b: Register | int) -> Register:
        op = "icmp" if a.element[0] == "i" else "fcmp"
        return self.value(a, f"{op} {predicate} {a}, {(a.like(b) if isinstance(b, int) else b).name}", "i1")

    def negate(self, condition: Register) -> Register:
        return self.binary("xor", condition, 1)

    def select(self, condition: Register, a: Register, b: Register) -> Register:
        return self.value(a, f"select {condition}, {a}, {b}")

    def convert(self, op: str, a: Register, element: str) -> Register:
        return a if a.element == element else self.value(a, f"{op} {a} to {type_of(element, a.lanes)}", element)

    def resize(self, a: Register, element: str, signed: bool) -> Register:
        return self.convert(
            "trunc" if int(element[1:]) < int(a.element[1:]) else "sext" if signed else "zext", a, element
        )

    def intrinsic(self, name: str, *arguments: Register, like: Register | None = None, flags: str = "") -> Register:
        like = like or arguments[0]
        return self.value(like, f"call {flags} {like.type} @llvm.{name}({', '.join(map(str, arguments))})")

    # Vectors

    def splat(self, a: Register, lanes: int) -> Register:
        if a.lanes or not lanes:
            return a
        if a.name[0] != "%":
            return literal(a.element, a.name, lanes)
        return self.shuffle(self.insert(Register(a.element, lanes, "poison"), a, 0), [0] * lanes)

    def shuffle(self, a: Register, places: Sequence[int], b: Register | None = None) -> Register:
        if [*places] == [*range(a.lanes)]:
            return a
        second = b or a._replace(name="zeroinitializer")
        return self.value(a, f"shufflevector {a}, {second}, {literals('i32', places)}", lanes=len(places))

    def split(self, a: Register, lanes: int) -> list[Register]:
        return [self.shuffle(a, range(start, min(start + lanes, a.lanes))) for start in range(0, a.lanes, lanes)]

    def join(self, parts: Sequence[Register]) -> Register:
        """Equal vectors, as many as a power of two, end to end."""
        while len(parts) > 1:
            parts = [self.shuffle(a, range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def extract(self, a: Register, lane: Register | int) -> Register:
        if not a.lanes:
            return a
        return self.value(a, f"extractelement {a}, {i64(lane) if isinstance(lane, int) else lane}", lanes=0)

    def insert(self, a: Register, element: Register, lane: int) -> Register:
        return self.value(a, f"insertelement {a}, {element}, {i64(lane)}")

    def bits(self, mask: Register) -> Register:
        return self.value(mask, f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}", 0) if mask.lanes else mask

    def any(self, mask: Register) -> Register:
        return self.compare("ne", self.bits(mask), 0)

    def lowest_bit(self, bits: Register) -> Register:
        return self.intrinsic("cttz", self.resize(bits, "i64", signed=False), literal("i1", 0))

    def highest_bit(self, bits: Register) -> Register:
        return self.binary("xor", self.intrinsic("ctlz", self.resize(bits, "i64", signed=False), literal("i1", 0)), 63)

    # Memory

    def address(self, base: Register, element: str, index: Register | int) -> Register:
        index = i64(index) if isinstance(index, int) else index
        return self.value(base, f"getelementptr {element}, {base}, {index}", lanes=index.lanes)

    def load(self, like: Register, pointer: Register, align: int) -> Register:
        return self.value(like, f"load {like.type}, {pointer}, align {align}")

    def store(self, value: Register, pointer: Register, align: int) -> None:
        self.do(f"store {value}, {pointer}, align {align}")

    def allocate(self, type: str) -> Register:
        name = f"%s{next(self._numbers)}"
        self.start.append(f"  {name} = alloca {type}")
        return Register("ptr", 0, name)

    def constant_array(self, entries: Sequence[Register]) -> Register:
        definition = f"private constant [{len(entries)} x {entries[0].element}] [{', '.join(map(str, entries))}]"
        return Register("ptr", 0, self.constants.setdefault(definition, f"@{self.symbol}.table{len(self.constants)}"))

    def variable(self, initial: Register) -> Variable:
        variable = Variable(self, self.allocate(initial.type), initial)
        variable.set(initial)
        return variable

    # Control flow

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def jump(self, target: str) -> None:
        """Code that follows it goes in a block that nothing reaches."""
        self.end_block(f"br label %{target}")

    def end_block(self, terminator: str) -> None:
        self.do(terminator)
        self.label(self.new_label())

    def enter(self, label: str) -> None:
        self.do(f"br label %{label}")
        self.label(label)

    @contextmanager
    def when(self, condition: Register, rare: bool = False) -> Iterator[None]:
        then, after = self.new_label(), self.new_label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rare else ""
        self.do(f"br {condition}, label %{then}, label %{after}{weights}")
        self.label(then)
        yield
        self.enter(after)

    @contextmanager
    def block(self) -> Iterator[str]:
        """Gives the label after it, to jump out to."""
        after = self.new_label()
        yield after
        self.enter(after)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop; gives the label after it."""
        with self.block() as after:
            head = self.new_label()
            self.enter(head)
            yield after
            self.jump(head)

    def leave_if(self, condition: Register, target: str) -> None:
        with self.when(condition):
            self.jump(target)

    @contextmanager
    def count(self, start: Register, stop: Register, step: int = 1) -> Iterator[Register]:
        counter = self.variable(start)
        with self.forever() as after:
            current = counter.get()
            self.leave_if(self.compare("sge", current, stop), after)
            yield current
            counter.set(self.binary("add nsw", current, step))
