"""Structured SSA: values, instructions, regions, kernels and modules.

Passes never change their input: they build a new kernel (see `rewrite.py`).
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cube_ir.types import BOOL, F32, F64, Buffer, Scalar, Type

Attribute = bool | int | str | tuple[int, ...] | tuple[str, ...]
Access = Literal["read", "write", "read_write", "dead"]
Triple = tuple[int, int, int]


class Location(NamedTuple):
    """Where an instruction was written. It carries its line, so later tools need not read the file."""

    file: str
    line: int
    column: int = 0  # in characters, from 0
    end_column: int = 0
    text: str = ""
    function: str = ""
    caller: Location | None = None  # the call that `function` was inlined into


class Value:
    """A result, a region's argument or a parameter. Identity is equality; `name` is a hint for readers."""

    __slots__ = ("definition", "name", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name
        self.definition: Instruction | None = None  # set for results only

    @property
    def scalar(self) -> Scalar:
        """This value's type or, for a buffer, its element type."""
        return self.type if isinstance(self.type, Scalar) else self.type.element

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.type, Buffer)
        return self.type

    def __repr__(self) -> str:
        return f"%{self.name or format(id(self) >> 4 & 0xFFFF, 'x')}:{self.type}"


class Constant(Value):
    """An operand known at compile time, kept as its bits. Two are equal when type and bits are."""

    __slots__ = ("bits",)
    type: Scalar

    def __init__(self, type: Scalar, bits: int) -> None:
        super().__init__(type)
        self.bits = bits

    @property
    def value(self) -> Any:
        """The Python bool, int or float. Floats other than f32 and f64 are read through `evaluate`."""
        if not self.type.is_float:
            return bool(self.bits) if self.type is BOOL else self.type.wrap(self.bits)
        return struct.unpack(_FLOAT_FORMATS[self.type], self.bits.to_bytes(self.type.size, "little"))[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.bits == other.bits and self.type is other.type

    def __hash__(self) -> int:
        return self.bits

    def __repr__(self) -> str:
        readable = not self.type.is_float or self.type in _FLOAT_FORMATS
        return f"{self.value if readable else hex(self.bits)}:{self.type}"


_FLOAT_FORMATS = {F32: "<f", F64: "<d"}


def constant(type: Scalar, number: float) -> Constant:
    """`number` as a bool, a wrapped integer or a rounded f32 or f64. Zero works for every type."""
    if type is BOOL:
        return Constant(type, int(bool(number)))
    if not type.is_float or (number == 0 and math.copysign(1, number) > 0):
        return Constant(type, int(number) & (1 << type.bits) - 1)
    try:
        packed = struct.pack(_FLOAT_FORMATS[type], number)
    except OverflowError:
        packed = struct.pack(_FLOAT_FORMATS[type], math.inf if number > 0 else -math.inf)
    return Constant(type, int.from_bytes(packed, "little"))


TRUE, FALSE = Constant(BOOL, 1), Constant(BOOL, 0)


@dataclass(eq=False, slots=True)
class Instruction:
    op: str
    operands: list[Value]
    results: list[Value]
    attributes: dict[str, Any]  # each an `Attribute`; the op's row says which
    regions: list[Region]
    location: Location | None

    def __post_init__(self) -> None:
        for result in self.results:
            result.definition = self

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only


@dataclass(eq=False, slots=True)
class Region:
    """Instructions that run in order and may use any value defined before them in an enclosing region."""

    arguments: list[Value] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)  # what the region yields at its end

    def walk(self) -> Iterator[Instruction]:
        """Every instruction at any depth, each before those inside it."""
        pending = self.body[::-1]
        while pending:
            instruction = pending.pop()
            yield instruction
            for region in reversed(instruction.regions):
                pending.extend(reversed(region.body))


class Field(NamedTuple):
    """One scalar of an array's element."""

    name: str  # dotted for nested records; "real" and "imag" for complex numbers
    type: Scalar
    offset: int  # in bytes


class Record(NamedTuple):
    """The element of a structured or complex array."""

    size: int
    fields: tuple[Field, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    """A scalar or, when `value` is a global buffer, a strided array that points at its element zero."""

    name: str  # the Python name; members of aggregates are dotted: "box.low", "pair.0"
    value: Value
    rank: int = 0
    access: Access = "read_write"  # an upper bound until buffer IO inference tightens it
    unit_stride: bool = False  # promise: neighbours along the last axis are adjacent
    alignment: int = 0  # promise: the first element and every stride but the last, in bytes; 0 is none
    lanes: int = 1  # demand: the last axis is a multiple of this, for it is viewed as vectors
    record: Record | None = None  # the buffer is then u8, while shapes and strides count records
    one_vector: bool = False  # demand: the last axis is exactly `lanes`, for each row is one vector
    default: Constant | None = None  # a scalar's argument where `cube-run` is given none


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    parameters: tuple[Parameter, ...]
    body: Region
    cube_dim: Triple
    plane_dim: int = 0  # 0 when the kernel never depends on it
    cluster_dim: Triple = (1, 1, 1)
    address_width: int = 64  # promise: see `limits.ADDRESS_BOUND`
    no_overlap: bool = False  # promise: an array that is written shares no memory with another argument
    fast_math: bool = False
    target: str = ""  # the target that the kernel asked about; empty when it is portable
    location: Location | None = None

    @property
    def units(self) -> int:
        return math.prod(self.cube_dim)


class Stage(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True)
class Artifact:
    """What a back end made of one kernel."""

    kernel: str
    target: str  # "cpu", "cuda", "hip" or "metal"
    files: dict[str, bytes]  # by role: "object" and "runtime", or "source"
    manifest: str  # JSON, as `cube_lower.abi.Manifest` writes it
    abi_version: int
    triple: str = ""  # the LLVM triple, or the GPU architecture
    features: str = ""  # the CPU features that the object needs, comma-separated


@dataclass(frozen=True, eq=False)
class Module:
    kernels: tuple[Kernel, ...]
    stages: tuple[Stage, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
