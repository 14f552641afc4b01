"""`cube.cache_by_layout`: a cache whose recent entries the dispatcher finds, with no Python in between."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter, eq
from typing import Any

from cube_ir.signature import MISSING, Guard, current_device, fingerprint
from cube_run import host, settings
from cube_run.arrays.cuda_interface import is_cupy
from cube_run.describe import members_of
from cube_run.warm import Plan, Route
from cube_run.warm.array_steps import read_ndarray, read_tensor
from cube_run.warm.native import dispatcher
from cube_run.warm.steps import ARGUMENTS, RESULT, WORD, Steps, Unplannable

_MOST_RESULTS = 1_024
_MOST_ITEMS = 64
_PLAN_EVERY = 61  # calls that miss the dispatcher; newer plans may have pushed an entry's own out


@dataclass
class _Entry:
    result: Any = MISSING
    calls: int = 0


class LayoutCache:
    def __init__(self, function: Callable[..., Any], front: partial[Any]) -> None:
        self._function, self._route = function, Route(self._look_up, front)
        self._entry = lru_cache(_MOST_RESULTS)(lambda key: _Entry())

    def _look_up(self, /, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            raise TypeError(f"a function under cube.cache_by_layout takes no keywords, but got '{min(keywords)}'")
        device = current_device()
        try:
            entry = self._entry((device, *map(_key, arguments)))
        except (TypeError, Unplannable):  # such as an argument without a hash
            entry = _Entry()
        if entry.result is MISSING:
            entry.result = self._function(*arguments)
        entry.calls += 1
        if entry.calls % _PLAN_EVERY == 2:
            with suppress(Unplannable):
                self._route.add(_plan(arguments, device, entry.result))
        return entry.result


def _key(value: Any) -> Any:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and isinstance(value, numpy.ndarray):
        return type(value), value.dtype, value.shape, value.strides
    if torch and isinstance(value, torch.Tensor):
        if torch.autograd.forward_ad._current_level >= 0:  # any tensor may have a tangent then
            raise Unplannable
        gradient = value.requires_grad, value.requires_grad and torch.is_grad_enabled()
        return type(value), value.dtype, value.shape, value.stride(), value.device, gradient
    if is_cupy(value):
        return type(value), value.dtype, value.shape, value.strides, value.device.id
    if _holds_data(value):
        raise Unplannable
    return fingerprint(value)


def _holds_data(value: Any) -> bool:
    """Many items, or an array. The cache should not keep them alive, and a fingerprint does not tell a layout."""
    if isinstance(value, tuple | list | set | frozenset | dict):
        return len(value) > _MOST_ITEMS or any(map(_holds_data, value.items() if isinstance(value, dict) else value))
    if hasattr(type(value), "__dataclass_fields__"):
        return _holds_data(members_of(value))
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")


def _plan(arguments: tuple[Any, ...], device: str, result: Any) -> Plan:
    """It must agree only to calls that have the same key."""
    with host.COMPILING:
        native = dispatcher()
    guards = settings.guards(["CUBE_DEVICE"])
    if not (native and guards) or current_device() != device:
        raise Unplannable
    steps, numpy, torch = Steps(native, len(arguments)), sys.modules.get("numpy"), sys.modules.get("torch")
    steps.call_shape(len(arguments), ())
    tensors = []
    for number, value in enumerate(arguments):
        steps.add("has_type", place := ARGUMENTS + number * WORD, 0, steps.keep(type(value)))
        if numpy and isinstance(value, numpy.ndarray):
            _laid_out(steps, read_ndarray(steps, place, value), value.shape, value.strides)
        elif torch and type(value) in (torch.Tensor, torch.nn.Parameter):
            _laid_out(steps, read_tensor(steps, place, value, torch), value.shape, value.stride())
            # DLPack gives PyTorch's types of under 8 bits, such as int4, as those of 8.
            for name in ("requires_grad", "dtype") if value.itemsize == 1 else ("requires_grad",):
                steps.add("answers", place, 0, steps.keep(attrgetter(name)), steps.keep(getattr(value, name)))
            tensors.append(value)
        elif _holds_data(value):
            raise Unplannable
        else:
            steps.constant(value, place)
    for guard in (*guards, *_autograd_guards(tensors, torch)):
        steps.guard(guard)
    steps.add("set_word", 0, RESULT, steps.keep(result))
    return steps.finish()


def _laid_out(steps: Steps, array: int, shape: Sequence[int], strides: Sequence[int]) -> None:
    expected = (ctypes.c_int64 * (2 * len(shape)))(*shape, *strides)
    steps.keep(expected)
    steps.add("laid_out", array, 0, ctypes.addressof(expected), len(shape))


def _autograd_guards(tensors: list[Any], torch: Any) -> Iterator[Guard]:
    if tensors:
        yield Guard("item", vars(torch.autograd.forward_ad), "_current_level", -1, partial(eq, -1))
    if any(tensor.requires_grad for tensor in tensors):
        yield Guard("call", torch.is_grad_enabled, None, now := torch.is_grad_enabled(), partial(eq, now))
