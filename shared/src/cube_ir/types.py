"""The types of IR values.

There are scalars and flat buffers, nothing else: the frontend takes vectors, complex numbers, records
and strided views apart, so that no later stage has to know them.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

Space = Literal["global", "shared", "local"]
Kind = Literal["bool", "signed", "unsigned", "float"]

SCALARS: dict[str, Scalar] = {}


class Scalar:
    """A number type. There is one object for each, so `is` compares them."""

    def __init__(self, name: str, kind: Kind, bits: int, exponent: int = 0, mantissa: int = 0) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits  # of storage: the 6- and 4-bit floats sit in the low bits of a byte
        self.size = (bits + 7) // 8
        self.exponent = exponent
        self.mantissa = mantissa
        self.bias = (1 << exponent >> 1) - 1  # of a float's exponent field
        self.is_float = kind == "float"
        self.is_integer = kind in ("signed", "unsigned")
        self.is_signed = kind == "signed"
        self.lowest = -(1 << bits - 1) if self.is_signed else 0
        self.highest = (1 << bits - self.is_signed) - 1
        SCALARS[name] = self

    def wrap(self, number: int) -> int:
        """The value of this integer type that equals `number` modulo 2**bits."""
        lowest = self.lowest
        return ((number - lowest) & (1 << self.bits) - 1) + lowest

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


BOOL = Scalar("bool", "bool", 1)
I8, I16, I32, I64 = (Scalar(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
F16 = Scalar("f16", "float", 16, 5, 10)
BF16 = Scalar("bf16", "float", 16, 8, 7)
F32 = Scalar("f32", "float", 32, 8, 23)
F64 = Scalar("f64", "float", 64, 11, 52)
TF32 = Scalar("tf32", "float", 32, 8, 10)
E4M3 = Scalar("e4m3", "float", 8, 4, 3)
E5M2 = Scalar("e5m2", "float", 8, 5, 2)
E2M3 = Scalar("e2m3", "float", 8, 2, 3)
E3M2 = Scalar("e3m2", "float", 8, 3, 2)
E2M1 = Scalar("e2m1", "float", 8, 2, 1)
UE8M0 = Scalar("ue8m0", "float", 8, 8, 0)

#: The floats that have arithmetic. The others are only loaded, stored, selected and converted.
ARITHMETIC_FLOATS = (F16, BF16, F32, F64)


def integer(bits: int, signed: bool) -> Scalar:
    return SCALARS[f"{'i' if signed else 'u'}{bits}"]


class Buffer(NamedTuple):
    """Flat memory. A buffer is a parameter or an allocation; no `if` or loop ever yields one."""

    space: Space
    element: Scalar

    def __repr__(self) -> str:
        return f"{self.space}<{self.element}>"


Type = Scalar | Buffer
