"""Calls: of helpers, casts, record classes and the library."""

import ast
import enum
import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from cube import intrinsics
from cube.kernels import Func, Kernel
from cube.tracing import advice, records
from cube.tracing.annotations import kind_in
from cube.tracing.comptime import comptime
from cube.tracing.conversions import convert, converted, lanewise
from cube.tracing.expressions import spread
from cube.tracing.frame import Frame, lowers
from cube.tracing.helpers import inline
from cube.tracing.iteration import items_of
from cube.tracing.library import RULES, library_name
from cube.tracing.lifting import lift, run_python, to_python
from cube.tracing.operators import as_value, binary, truth
from cube.tracing.promotion import floating
from cube.tracing.trace import Trace
from cube.tracing.values import (
    Choice,
    Lanes,
    List,
    Method,
    Record,
    Refusal,
    Staged,
    View,
    assemble,
    describe,
    field_names,
    is_static,
    plain,
)
from cube.types import Alias, Kind

#: Builtins that Python runs itself when every argument is known.
_PURE = frozenset(
    f"builtins.{name}"
    for name in "abs all any bin bool callable chr complex divmod float frozenset hex int len max min ord "
    "pow range repr round sorted str sum".split()
) | {"numpy.dtype", "numpy.finfo", "numpy.iinfo", "ml_dtypes.finfo"}
_READING_METHODS = ("get", "keys", "values", "items", "index", "count")


@lowers(ast.Call)
def _call(f: Frame, node: ast.Call) -> Any:
    callee = f.lower(node.func)
    if callee is intrinsics.comptime:
        return comptime(f, node)
    args, kwargs = spread(f, node.args), dict[str, Any]()
    for keyword in node.keywords:
        value = f.lower(keyword.value)
        if keyword.arg is None and not isinstance(value, dict):
            raise Refusal("'**' needs a dict that is known at compile time")
        f.t.guards.contents(value if keyword.arg is None else None)
        kwargs |= {keyword.arg: value} if keyword.arg else {key: lift(f.t, each) for key, each in value.items()}
    f.at(node)
    return call(f.t, callee, args, kwargs)


def call(t: Trace, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if isinstance(callee, Func):
        return inline(t, callee, args, kwargs)
    if isinstance(callee, Method):
        return _apply("this method", callee.call, args, kwargs)
    if isinstance(callee, MethodType) and isinstance(callee.__func__, Func):
        return inline(t, callee.__func__, [callee.__self__, *args], kwargs)
    if isinstance(callee, partial):
        more = {key: lift(t, value) for key, value in callee.keywords.items()}
        return call(t, callee.func, [*lift(t, callee.args), *args], more | kwargs)
    name, given = library_name(callee), [*args, *kwargs.values()]
    is_pure = name in _PURE or name.startswith(("math.", "cmath.", "operator.")) or _reads_only(callee)
    if is_pure and all(map(is_static, given)) and not any(field_names(type(each)) for each in given):
        return _run_now(t, callee, args, kwargs)
    if name in RULES:
        return _apply(name.removeprefix("builtins."), partial(RULES[name], t), args, kwargs)
    if kind := kind_in(t, callee):
        if kwargs:
            raise Refusal(f"{kind}(...) takes no keyword arguments")
        return cast(t, kind, args, python=callee in (bool, int))
    if field_names(callee) is not None:
        return records.construct(t, callee, args, kwargs)
    if isinstance(callee, enum.EnumType) and len(args) == 1 and not is_static(plain(args[0])):
        return _member_with_value(t, callee, args[0])
    if is_pure or isinstance(callee, enum.EnumType) or type(callee).__name__ == "ufunc":
        what = f"'{name.removeprefix('builtins.') or callee.__name__}' is not supported at run time: its arguments"
        known = {key: to_python(t, value, what) for key, value in kwargs.items()}
        return _run_now(t, callee, [to_python(t, plain(value), what) for value in args], known)
    cls = callee.cls if isinstance(callee, Record) else type(callee)
    if field_names(cls) is not None or isinstance(getattr(cls, "__call__", None), Func):  # noqa: B004
        if isinstance(method := records.class_member(t, cls, "__call__", callee), Method):
            return method.call(*args, **kwargs)
    raise _not_callable(callee, name)


def _apply(name: str, rule: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return rule(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(rule).bind(*args, **kwargs)
        except TypeError as error:
            raise Refusal(f"{name}: {error}") from None
        raise


def _reads_only(callee: Any) -> bool:
    """Whether it is a method of a Python value that leaves the value as it is."""
    if not isinstance(callee, BuiltinFunctionType):
        return False
    numpy, owner = sys.modules.get("numpy"), callee.__self__
    if isinstance(owner, dict | list):
        return callee.__name__ in _READING_METHODS
    return isinstance(owner, (int, float, complex, str, bytes, tuple, range, numpy.generic if numpy else int))


def _run_now(t: Trace, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    t.guards.contents((getattr(callee, "__self__", None), *args, *kwargs.values()))
    result = run_python(t, callee, *args, **kwargs)
    return t.new_list(lift(t, tuple(result))) if callee is sorted else result


def cast(t: Trace, kind: Kind, args: Sequence[Any], python: bool = False) -> Any:
    """`f32(x)`, `c64(re, im)` or `Vector[f32, 3](x, y, z)`."""
    if kind.lanes:
        lanes = [lane for each in args for lane in (items_of(t, each) if _has_items(each) else [each])]
        if len(lanes) != kind.lanes and (len(lanes) != 1 or _has_items(args[0])):
            raise Refusal(f"{kind} takes {kind.lanes} lanes, or one number for all of them, but is given {len(lanes)}")
        values = [converted(t, lane, kind.part, explicit=True)[0] for lane in lanes]
        return assemble(kind, values * (kind.lanes // len(lanes)))
    if kind.complex and len(args) == 2:
        kind = floating(t, [0.0, *args])._replace(complex=True) if kind.weak else kind
        return assemble(kind, [converted(t, part, kind.part)[0] for part in args])
    if len(args) != 1:
        raise Refusal(f"{kind}(...) takes one value, but is given {len(args)}")
    if python and kind.scalar.bits == 1 and not isinstance(args[0], Lanes):
        return as_value(truth(t, args[0]))
    result = lanewise(lambda value: convert(t, value, kind, explicit=True), args[0])
    return plain(result) if python else result


def _has_items(value: Any) -> bool:
    return isinstance(value, Lanes | List | View | tuple | list)


def _member_with_value(t: Trace, cls: Any, value: Any) -> Choice:
    members, index = tuple(cls), -1
    for place, member in enumerate(members):
        index = t.index("select", as_value(truth(t, binary(t, "eq", value, member.value))), place, index)
    t.require(t.index("le", 0, index), f"the value is not one of {cls.__name__}'s")
    return Choice(members, index)


def _not_callable(callee: Any, name: str) -> Refusal:
    if isinstance(callee, Kernel):
        return Refusal(f"the kernel '{callee.name}' cannot be called from a kernel", "make it a @cube.func")
    if isinstance(callee, Staged) or not callable(callee):
        return Refusal(f"{describe(callee)} cannot be called", "it is a value: leave out the parentheses")
    own, fix = getattr(callee, "__name__", None) or describe(callee), advice.for_call(callee)
    if isinstance(callee, FunctionType | MethodType) and not name.startswith("numpy") and not fix:
        fix = "decorate it with @cube.func, or run it at compile time with cube.comptime(...)"
        return Refusal(f"'{own}' is an ordinary Python function, which a kernel cannot call", fix)
    if isinstance(callee, type | Alias) and fix:
        return Refusal(f"{describe(callee)} cannot be called", fix)
    fix = fix or "cube.comptime(...) runs any Python on compile-time values"
    return Refusal(f"'{name.removeprefix('builtins.') or own}' is not supported in a kernel", fix)
