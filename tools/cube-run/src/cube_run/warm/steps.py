"""Lays out a frame and a list of steps for the dispatcher, with those that check Python objects. See dispatcher.ll."""

import operator
import struct
from functools import partial
from typing import Any, Protocol

from cube_ir.ir import Kernel
from cube_ir.signature import MISSING, Guard, fingerprint
from cube_lower.abi import Manifest
from cube_run.binding import Binder
from cube_run.describe import members_of
from cube_run.warm import Plan
from cube_run.warm.native import Dispatcher

WORD = 8
POSITIONAL_COUNT, KEYWORDS, RESULT, ARGUMENTS = range(2 * WORD, 6 * WORD, WORD)  # offsets in %Frame
_FRAME_BYTES = 1024 * WORD
_MOST_ITEMS = 8  # of a constant tuple that is compared item by item
_STEP = struct.Struct("9q")


class Unplannable(Exception):
    """Calls like this one stay on the Python path."""


class Plannable(Protocol):
    """A loaded kernel that takes its arguments as its manifest lays them out."""

    kernel: Kernel
    manifest: Manifest
    binder: Binder


class Steps:
    def __init__(self, dispatcher: Dispatcher, arguments: int) -> None:
        self.dispatcher = dispatcher
        self._packed = bytearray()
        self._kept: list[Any] = []
        self._used = ARGUMENTS + arguments * WORD

    def reserve(self, words: int = 1) -> int:
        """The offset of new room in the frame."""
        offset = self._used
        self._used += words * WORD
        if self._used > _FRAME_BYTES:
            raise Unplannable
        return offset

    def keep(self, value: Any) -> int:
        """The address of an object, which now lives as long as the plan."""
        self._kept.append(value)
        return id(value)

    def add(self, step: str | int, source: int = 0, target: int = 0, *words: int) -> None:
        """`step` is the name of one of the dispatcher's functions, or the address of another."""
        address = self.dispatcher.address(step) if isinstance(step, str) else step
        self._packed += _STEP.pack(address, source, target, *words, *[0] * (6 - len(words)))

    def fetch(self, place: int, attribute: str) -> int:
        """Reads an attribute of the object at `place`, and gives the place of the result."""
        target = self.reserve()
        self.add("fetch", place, target, self.keep(attribute))
        return target

    def call_shape(self, positional: int, keywords: tuple[str, ...]) -> None:
        self.add("word_is", POSITIONAL_COUNT, 0, positional)
        if keywords:
            self.add("is_same", KEYWORDS, 0, self.keep(keywords), self.keep(partial(operator.eq, keywords)))
        else:
            self.add("word_is", KEYWORDS, 0, 0)

    def unpack(self, place: int, count: int) -> list[int]:
        items = self.reserve(count)
        self.add("unpack", place, items, count)
        return [items + index * WORD for index in range(count)]

    def constant(self, value: Any, place: int) -> None:
        """Calls with other constants pass here on the way to their own plan, so the usual kinds need no Python."""
        if isinstance(value, tuple) and 0 < len(value) <= _MOST_ITEMS:
            for item, at in zip(value, self.unpack(place, len(value)), strict=True):
                self.add("has_type", at, 0, self.keep(type(item)))
                self.constant(item, at)
            return
        key = fingerprint(value)
        plain = key[1] is value or (type(value) is float and value == value != 0)  # then `==` decides
        same = partial(operator.eq, value) if plain else lambda other: fingerprint(other) == key
        known = MISSING if _can_change(value) else value  # or else being the same object shows nothing
        self.add("is_same", place, 0, self.keep(known), self.keep(same))

    def guard(self, guard: Guard) -> None:
        keep = self.keep
        read = {"item": "PyObject_GetItem", "attribute": "PyObject_GetAttr", "call": "PyObject_CallNoArgs"}[guard.kind]
        if guard.kind == "item" and type(guard.holder) is dict:
            read = "read_dict"
        expected = (0, 0) if guard.value is MISSING else (keep(guard.value), keep(guard.same))
        reader = self.dispatcher.address(read)
        self.add("guard", 0, 0, reader, keep(guard.holder), keep(guard.key), *expected)

    def finish(self) -> Plan:
        return bytes(self._packed) + bytes(_STEP.size), self._kept


def _can_change(value: Any) -> bool:
    """Whether this object could come to have another fingerprint."""
    if isinstance(value, tuple | frozenset):
        return any(map(_can_change, value))
    if hasattr(type(value), "__dataclass_fields__"):
        return not value.__dataclass_params__.frozen or any(_can_change(item) for _, item in members_of(value) or ())
    return type(value).__hash__ is None or isinstance(value, list | set | dict)
