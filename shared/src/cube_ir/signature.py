"""What a launcher and the frontend say to each other; neither imports the other.

The frontend makes a `Program` of each Python kernel and passes it to the "cube.launchers" entry point.
At a launch the launcher describes the arguments in a `Signature`, and `Program.trace` gives a module.
The module's parameters are named after the arguments, so the launcher binds them by name.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol

from cube_ir.ir import Module, Record, Triple
from cube_ir.types import Scalar

#: The device that `with cube.device(...)` chose for host arrays.
chosen_device: ContextVar[str | None] = ContextVar("chosen_device", default=None)

#: `k.over(extent)` passes its extent in i64 parameters of these names.
EXTENT_PARAMETERS = ("@extent.x", "@extent.y", "@extent.z")


def current_device() -> str:
    """Where a launch on host arrays would run now."""
    if chosen := chosen_device.get():
        return chosen
    # Libraries ask at every call, and `os.environ` takes half a microsecond to say that a name is missing.
    if os.supports_bytes_environ and b"CUBE_DEVICE" not in getattr(os.environ, "_data", (b"CUBE_DEVICE",)):
        return "cpu"
    return os.environ.get("CUBE_DEVICE", "").strip() or "cpu"


class ArrayArgument(NamedTuple):
    element: Scalar | Record
    rank: int
    unit_stride: bool = False
    alignment: int = 0


class NumberArgument(NamedTuple):
    """A run-time number. A complex one is passed as the parameters "NAME.real" and "NAME.imag"."""

    type: Scalar  # of each part, if complex
    python: bool = False  # a Python int, float, bool or complex rather than a NumPy scalar
    complex: bool = False


class ConstArgument(NamedTuple):
    """The argument of a `Const` parameter, or None, an enum member, a string, a type or a helper."""

    value: Any


class GroupArgument(NamedTuple):
    """A tuple, named tuple or dataclass. Its members are passed as "NAME.member" or "NAME.0"."""

    kind: type
    members: tuple[tuple[str, Argument], ...]


Argument = ArrayArgument | NumberArgument | ConstArgument | GroupArgument


class Signature(NamedTuple):
    arguments: tuple[tuple[str, Argument], ...]  # one for every parameter, defaults filled in
    cube_dim: Triple
    no_overlap: bool = False
    address_width: int = 64
    target: str = ""  # "cpu", "sim", "cuda", "hip" or "metal", with an optional ":architecture"
    over: bool = False  # launched by `k.over`: the kernel guards itself with `EXTENT_PARAMETERS`


class Guard(NamedTuple):
    """A compile-time value that the frontend read. A variant is stale once a guard reads another value."""

    kind: Literal["item", "attribute", "call"]  # holder[key], getattr(holder, key) or holder()
    holder: Any
    key: Any
    value: Any  # the object read: the same object means no change. `MISSING` if the read failed.
    same: Callable[[Any], bool]  # for any other object, whether it means the same, by type and bits


MISSING: Any = object()


class Traced(NamedTuple):
    module: Module  # with one kernel
    guards: tuple[Guard, ...]


class Program(Protocol):
    name: str
    parameters: inspect.Signature
    const_parameters: frozenset[str]

    def trace(self, signature: Signature) -> Traced:
        """Raises `TypeError` naming the parameter if an argument contradicts its annotation."""


def fingerprint(value: Any) -> Any:
    """A hashable key under which `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`, at any depth."""
    kind = type(value)
    if isinstance(value, float | complex):
        return kind, value.real.hex(), value.imag.hex()
    if isinstance(value, tuple | list):
        return kind, tuple(map(fingerprint, value))
    if isinstance(value, frozenset | set):
        return kind, frozenset(map(fingerprint, value))
    if isinstance(value, dict):
        return kind, tuple(map(fingerprint, value.items()))
    if hasattr(kind, "__dataclass_fields__"):  # an `InitVar` is among them, but has no value
        return kind, tuple(fingerprint(getattr(value, name, None)) for name in value.__dataclass_fields__)
    if hasattr(kind, "__array_interface__"):
        return kind, value.dtype, value.shape, value.tobytes()
    return kind, value
