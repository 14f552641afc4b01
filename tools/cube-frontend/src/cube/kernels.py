"""`@cube.kernel`, `@cube.func`, and the way from a kernel to its launcher."""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, NoReturn, ParamSpec, TypeVar, get_args, overload

from cube.source import Source
from cube.types import f32, f64
from cube_ir import entry_points, limits
from cube_ir.diagnostics import CubeError
from cube_ir.ir import Triple
from cube_ir.signature import Signature, Traced, chosen_device

P = ParamSpec("P")
R = TypeVar("R")
Bounds = Literal["checked", "masked", "unchecked"]
Extent = int | tuple[int, ...]


class Options(NamedTuple):
    bounds: Bounds = "checked"
    fast_math: bool = False
    default_float: Any = f64
    plane_dim: int | None = None
    cluster_dim: Triple = (1, 1, 1)


class _Decorated:
    """What kernels and helpers share."""

    __wrapped__: FunctionType
    __name__: str
    __qualname__: str

    def __init__(self, function: Any, source: Source | None = None) -> None:
        if isinstance(function, _Decorated):
            function, source = function.__wrapped__, function.source
        if not isinstance(function, FunctionType):
            raise TypeError(f"only a Python function can be a kernel or a helper, not {function!r}")
        self.source: Source = source or Source(function)
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.__qualname__ = self.__qualname__.removesuffix(".__wrapped__")

    def _reduce(self, *options: Options) -> tuple[Any, ...]:
        _name_for_pickle(self)
        return _restore, (type(self), self.source.function, self.source.scope, self.source.lines, *options)


def _name_for_pickle(wrapper: Any) -> None:
    """Leaves it to the pickler whether the wrapped function travels by name or, as with cloudpickle, by value."""
    if _named(wrapper.__module__, wrapper.__qualname__) is wrapper:
        wrapper.__wrapped__.__qualname__ = f"{wrapper.__qualname__}.__wrapped__"  # the name that reaches it


def _named(module: str, name: str) -> Any:
    return functools.reduce(lambda holder, part: getattr(holder, part, None), name.split("."), sys.modules.get(module))


def _restore(kind: Any, function: FunctionType, scope: dict[str, Any], lines: list[str], *options: Options) -> Any:
    known = _named(function.__module__, function.__qualname__.removesuffix(".__wrapped__"))
    if type(known) is kind and known.__wrapped__ is function and all(each == known.options for each in options):
        return known
    return kind(function, *options, source=Source(function, scope, lines))


class Func(_Decorated, Generic[P, R]):
    """A helper: inlined into the kernels that call it, and ordinary Python when the host does."""

    def __init__(self, function: Any, options: Options | None = None, source: Source | None = None) -> None:
        super().__init__(function, source)
        self.options = options  # only its bounds count; without it, those of the caller do

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.__wrapped__(*args, **kwargs)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce(self.options) if self.options else self._reduce()

    def __repr__(self) -> str:
        return f"<cube.func {self.__qualname__}>"


class Kernel(_Decorated):
    """Launch it as `kernel[cubes, units](...)` or `kernel.over(extent)(...)`."""

    if TYPE_CHECKING:

        def __getitem__(self, grid: tuple[Extent, Extent]) -> Callable[..., None]: ...

    else:
        # As a slot it holds the launcher's own method, so a launch runs no Python of this class.
        __slots__ = ("__getitem__",)

    __iter__ = None

    def __init__(self, function: Any, options: Options, source: Source | None = None) -> None:
        super().__init__(function, source)
        self.name = self.__name__
        self.options = options
        setattr(self, "__getitem__", lambda grid: self._launcher[grid])  # noqa: B010

    @functools.cached_property
    def parameters(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__, follow_wrapped=False)

    @functools.cached_property
    def const_parameters(self) -> frozenset[str]:
        from cube.tracing.entry import const_parameters

        return const_parameters(self)

    def trace(self, signature: Signature) -> Traced:
        """The IR for arguments of these types, and the compile-time values that it depends on."""
        from cube.tracing.entry import trace

        return trace(self, signature)

    @functools.cached_property
    def _launcher(self) -> Any:
        launcher = _launcher_class()(self)
        setattr(self, "__getitem__", launcher.__getitem__)  # noqa: B010
        vars(self)["over"] = launcher.over
        return launcher

    def over(self, extent: Extent) -> Callable[..., None]:
        """A launch of exactly `extent` units, in cubes of the toolchain's choosing."""
        launch: Callable[..., None] = self._launcher.over(extent)
        return launch

    def specialize(self, cubes: Extent, units: Extent, /, *args: Any, **kwargs: Any) -> Any:
        """The variant that this launch would run, without running it."""
        return self._launcher.specialize(cubes, units, *args, **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"a kernel is launched as {self.name}[cubes, units](...) or {self.name}.over(extent)(...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce(self.options)

    def __repr__(self) -> str:
        return f"<cube.kernel {self.__qualname__}>"


@functools.cache
def _launcher_class() -> Any:
    if reference := entry_points.find("cube.launchers", "default"):
        return entry_points.load(reference)
    raise CubeError("no launcher is installed: install cube-run to launch kernels from Python")


def _check_option(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"'{name}' must be one of {', '.join(map(repr, choices))}, not {value!r}")


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    function: Callable[..., None] | None = None, /, *, bounds: Bounds = ..., fast_math: bool = ...,
    default_float: Any = ..., plane_dim: int | None = ..., cluster_dim: Extent = ...,
) -> Callable[[Callable[..., None]], Kernel]: ...  # fmt: skip
def kernel(
    function: Callable[..., None] | None = None, /, *, bounds: Bounds = "checked", fast_math: bool = False,
    default_float: Any = f64, plane_dim: int | None = None, cluster_dim: Extent = 1,
) -> Any:  # fmt: skip
    """Makes a kernel of a function that every unit runs."""
    _check_option("bounds", bounds, get_args(Bounds))
    _check_option("fast_math", fast_math, (False, True))
    _check_option("default_float", default_float, (f32, f64))
    _check_option("plane_dim", plane_dim, (None, 32, 64))
    given = cluster_dim if isinstance(cluster_dim, tuple) else (cluster_dim,)
    if not 1 <= len(given) <= 3 or not all(type(each) is int and 1 <= each <= limits.CUBES_PER_AXIS for each in given):
        raise ValueError(f"'cluster_dim' must be one to three positive integers, not {cluster_dim!r}")
    if math.prod(given) > limits.CUBES_PER_CLUSTER:
        raise ValueError(f"'cluster_dim' {cluster_dim!r} is past the limit of {limits.CUBES_PER_CLUSTER} cubes")
    x, y, z, *_ = *given, 1, 1
    options = Options(bounds, bool(fast_math), default_float, plane_dim, (x, y, z))
    return functools.partial(Kernel, options=options) if function is None else Kernel(function, options)


@overload
def func(function: Callable[P, R], /) -> Func[P, R]: ...
@overload
def func(*, bounds: Bounds) -> Callable[[Callable[P, R]], Func[P, R]]: ...
def func(function: Any = None, /, *, bounds: Bounds | None = None) -> Any:
    """Makes a helper that kernels may call. `bounds` replaces the caller's, in it and in what it calls."""
    if bounds is not None:
        _check_option("bounds", bounds, get_args(Bounds))
    options = Options(bounds) if bounds else None
    return functools.partial(Func, options=options) if function is None else Func(function, options)


@contextmanager
def device(name: str) -> Iterator[None]:
    """Runs the block's launches on host arrays on "cpu", "sim" or "cuda"."""
    token = chosen_device.set(name)
    try:
        yield
    finally:
        chosen_device.reset(token)


def target_of(array: Any) -> str:
    """What a launch on this array would be compiled for now: "cpu", "sim", or such as "cuda:sm_90a"."""
    target: str = _launcher_class().target_of(array)
    return target


def cache_by_layout(function: Callable[..., R]) -> Callable[..., R]:
    """Keeps results like `functools.lru_cache`, but an array counts by its layout, not its contents. No keywords.

    A layout is the class, element type, shape, strides and device, and whether autograd follows the array.
    """

    def clear() -> None:
        _launcher_class().cache_by_layout(function, cached)

    def first_call(*arguments: Any, **keywords: Any) -> R:  # until then no launcher need be installed
        clear()
        return cached(*arguments, **keywords)

    def reduce(protocol: int) -> tuple[Any, ...]:
        _name_for_pickle(cached)
        return cache_by_layout, (function,)

    cached = functools.partial(first_call)  # not of a subclass, which would be slower to call
    functools.update_wrapper(cached, function)
    vars(cached).update(cache_clear=clear, __reduce_ex__=reduce)
    return cached


def synchronize() -> None:
    """Waits for every queued launch, and raises the first fault among them."""
    _launcher_class().synchronize()
