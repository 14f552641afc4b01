"""Records every compile-time value that is read, so that a launch can tell when a variant is stale."""

import dataclasses
import enum
import operator
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from cube.intrinsics import Intrinsic
from cube.kernels import Func
from cube.sealing import is_sealed
from cube.tracing.values import Staged, is_frozen
from cube.types import Alias, NumberType
from cube_ir.signature import MISSING, Guard, fingerprint

_ATOMS = (int, float, complex, str, bytes, range, type(None))
_UNWATCHED = (*_ATOMS, Staged, type)
_CONTAINERS = (list, dict, set, bytearray)
_FIXED_MODULES = ("cube", "cube.fast", "math", "cmath", "numpy", "operator", "builtins")
#: Special methods that no use of an existing object runs, or that would mention all of its attributes.
_NOT_READERS = ("__init__", "__post_init__", "__new__", "__repr__", "__setattr__", "__delattr__", "__getstate__",
                "__setstate__", "__del__")  # fmt: skip
_LARGEST_TENSOR = 1 << 16


def _is_numpy(value: Any, kind: str) -> bool:
    numpy = sys.modules.get("numpy")
    return bool(numpy and isinstance(value, getattr(numpy, kind)))


def _is_container(value: Any) -> bool:
    return isinstance(value, _CONTAINERS) or _is_numpy(value, "ndarray") or _is_other_collection(value)


def _is_other_collection(value: Any) -> bool:
    """Such as a deque, a dict's view or a tensor. Users' own classes are followed through their methods instead."""
    if not isinstance(value, Collection) or isinstance(
        value, (*_ATOMS, *_CONTAINERS, tuple, frozenset, type, enum.Enum)
    ):
        return False
    length = getattr(type(value).__len__, "__code__", None)
    return not _is_numpy(value, "ndarray") and _is_library(length and length.co_filename)


def _snapshot(value: Any) -> Any:
    """A fingerprint that covers the items of any container."""
    if isinstance(value, bytearray):
        return bytes(value)
    if not _is_other_collection(value):
        return fingerprint(value)
    if hasattr(value, "numel"):  # a model's weights are far too many to read at every launch
        return value.shape, value.dtype, value.numel() <= _LARGEST_TENSOR and fingerprint(value.tolist())
    return fingerprint(dict(value) if isinstance(value, Mapping) else list(value))


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, value))
    return isinstance(value, _ATOMS) or _is_numpy(value, "number") or _is_numpy(value, "bool_")


def _has_fingerprint(expected: Any, value: Any) -> bool:
    try:
        return bool(_snapshot(value) == expected)
    except ValueError:  # its `==` gives an array
        return False


def _never(value: Any) -> bool:
    return False


class Guards:
    def __init__(self) -> None:
        self.found: dict[tuple[int, str, Any], Guard] = {}
        self.private: dict[int, Any] = {}  # containers made while compiling, which no one else can change

    def _read(self, kind: Any, read: Callable[[Any, Any], Any], holder: Any, key: Any) -> Any:
        try:
            value = read(holder, key)
        except (LookupError, AttributeError, ValueError):  # an empty closure cell raises ValueError
            value = MISSING
        if is_sealed(holder):
            self.made(value)
            return value
        place = id(holder), kind, repr(key)
        if id(holder) in self.private or (place in self.found and self.found[place].value is value):
            return value
        # An equal list will not do in place of the one read, for the guards on its items would watch the old one.
        by_value = value is not MISSING and (_is_immutable(value) or read(holder, key) is not value)
        same = partial(_has_fingerprint, _snapshot(value)) if by_value else _never
        self.found[place] = Guard(kind, holder, key, value, same)
        return value

    def item(self, holder: Any, key: Any) -> Any:
        """`holder[key]`, or MISSING."""
        return self._read("item", operator.getitem, holder, key)

    def attribute(self, holder: Any, name: str) -> Any:
        """`holder.name`, or MISSING."""
        if isinstance(holder, ModuleType):
            if holder.__name__ not in _FIXED_MODULES and name in vars(holder):
                return self.item(vars(holder), name)
        elif not _is_fixed(holder, name):
            return self._read("attribute", getattr, holder, name)
        return getattr(holder, name, MISSING)

    def contents(self, value: Any) -> None:
        """For a value that is used whole, as by `len`, a loop or an operator."""
        if isinstance(value, _UNWATCHED):
            return
        self._items(value)
        for item in value if isinstance(value, tuple) else ():
            self.contents(item)
        seen: set[Any] = set()
        for method in _special_methods(value):
            self.reachable(method, frozenset(), seen)

    def _items(self, value: Any) -> None:
        if id(value) not in self.private and _is_container(value):
            now = (read := partial(_snapshot, value))()
            self.found[id(value), "call", None] = Guard("call", read, None, now, partial(operator.eq, now))

    def made(self, value: Any) -> None:
        """Notes a result of ordinary Python, once all that it read is guarded."""
        if (id(value), "call", None) not in self.found and _is_container(value):
            self.private[id(value)] = value

    def reachable(self, value: Any, names: frozenset[str], seen: set[Any]) -> None:
        """Whatever ordinary Python may have read through `value`, if its code mentions only these attributes."""
        if isinstance(value, (*_ATOMS, NumberType, Alias, Intrinsic)) or (id(value), names) in seen:
            return
        seen.add((id(value), names))
        self._items(value)
        inner: list[Any] = []
        if isinstance(value, tuple | list | dict):
            inner = [*value.values()] if isinstance(value, dict) else [*value]
        elif isinstance(value, BuiltinFunctionType):
            inner = [value.__self__]
        elif isinstance(value, partial):
            inner = [value.func, value.args, value.keywords]
        elif isinstance(value, MethodType):
            if isinstance(value.__func__, FunctionType):
                names |= names_in(value.__func__.__code__)
            inner = [value.__func__, value.__self__]
        elif isinstance(value, FunctionType):
            if not _is_library(value.__code__.co_filename):
                names |= names_in(self.attribute(value, "__code__"))
                inner = [self.attribute(cell, "cell_contents") for cell in value.__closure__ or ()]
                inner += [
                    self.item(value.__globals__, name) for name in names_in(value.__code__) & {*value.__globals__}
                ]
                inner += [self.attribute(value, "__defaults__")] if value.__defaults__ else []
                inner += [value.__kwdefaults__]
        elif isinstance(value, Func) or hasattr(type(value), "cache_info"):
            inner = [value.__wrapped__]
        elif not isinstance(value, ModuleType) or not _is_library(getattr(value, "__file__", None)):
            if not _is_numpy(value, "ndarray") and value is not MISSING:
                inner = [self.attribute(value, name) for name in names if hasattr(value, name)]
        for each in (*inner, *_special_methods(value)):
            self.reachable(each, names, seen)


def _special_methods(value: Any) -> list[Any]:
    """The user's own `__len__`, `__call__` and so on, which Python runs though no code names them."""
    if isinstance(value, type):
        return [each for each in _methods(value).values() if each.__name__ in ("__init__", "__post_init__")]
    return [MethodType(each, value) for name, each in _methods(type(value)).items() if name not in _NOT_READERS]


def _methods(cls: type) -> dict[str, FunctionType]:
    if cls.__module__.partition(".")[0] in ("builtins", "cube"):
        return {}
    fixed = issubclass(cls, tuple) or (dataclasses.is_dataclass(cls) and is_frozen(cls))
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if name.startswith("__") and isinstance(member, FunctionType) and not _is_library(member.__code__.co_filename)
        if not (fixed and member.__code__.co_filename == "<string>")  # what Python generated reads only the fields
    }


def _is_fixed(holder: Any, name: str) -> bool:
    """Whether the attribute can never change."""
    if type(holder) in _CONTAINERS or isinstance(holder, (*_ATOMS, tuple, enum.Enum, enum.EnumType, NumberType, Alias)):
        return True
    if dataclasses.is_dataclass(holder) and not isinstance(holder, type):
        return name in holder.__dataclass_fields__ and is_frozen(type(holder))
    return type(holder).__module__.startswith("numpy") and not _is_numpy(holder, "ndarray")


@cache
def names_in(code: CodeType) -> frozenset[str]:
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    quoted = (each for each in code.co_consts if isinstance(each, str) and each.isidentifier())  # as for getattr
    return frozenset(code.co_names).union(quoted, *inner)


@cache
def _is_library(file: str | None) -> bool:
    import sysconfig

    return file is None or file.startswith((*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), "<frozen"))
