"""Named tuples and frozen dataclasses: making them, and finding their methods."""

import dataclasses
import inspect
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

from cube.intrinsics import Intrinsic
from cube.kernels import Func
from cube.tracing.annotations import annotated, field_annotations, scope_of
from cube.tracing.helpers import inline
from cube.tracing.library import RULES, library_name
from cube.tracing.lifting import lift, run_python
from cube.tracing.trace import Trace
from cube.tracing.values import Method, Record, Refusal, field_names, is_frozen
from cube_ir.signature import MISSING


def construct(t: Trace, cls: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Record:
    if not is_frozen(cls):
        raise Refusal(f"{cls.__name__} is a dataclass that is not frozen", "declare it with @dataclass(frozen=True)")
    _refuse_constructors(cls)
    try:
        bound = inspect.signature(cls).bind(*args, **kwargs)
    except TypeError as error:
        raise Refusal(f"{cls.__name__}: {error}") from None
    given = bound.arguments
    return _with_fields(t, cls, {name: given.get(name, MISSING) for name in field_names(cls) or ()})


def _refuse_constructors(cls: Any) -> None:
    for name in "__new__", "__init__", "__post_init__":
        if isinstance(found := getattr(cls, name, None), FunctionType) and not _is_generated(found):
            fix = "compute the fields in a helper or a static method"
            raise Refusal(f"'{name}', which {cls.__name__} has, is not supported in a kernel", fix)


def _with_fields(t: Trace, cls: Any, given: dict[str, Any]) -> Record:
    types = field_annotations(cls, scope_of(t.frame.source)) if cls else {}
    fields = {}
    for name, value in given.items():
        try:
            fields[name] = annotated(t, _default(t, cls, name) if value is MISSING else value, types.get(name))
        except Refusal as refusal:
            raise Refusal(f"field '{name}' of {cls.__name__}: {refusal.message}", refusal.fix) from None
    return Record(cls, fields)


def _default(t: Trace, cls: Any, name: str) -> Any:
    if issubclass(cls, tuple):
        return lift(t, getattr(cls, "_field_defaults")[name])  # noqa: B009
    field = cls.__dataclass_fields__[name]
    return run_python(t, field.default_factory) if field.default is dataclasses.MISSING else lift(t, field.default)


def replace(t: Trace, record: Record, /, **changes: Any) -> Record:
    if unknown := changes.keys() - record.fields.keys():
        raise Refusal(f"the record has no field '{min(unknown)}'")
    if dataclasses.is_dataclass(record.cls):  # a named tuple's `_replace` runs none
        _refuse_constructors(record.cls)
    return _with_fields(t, record.cls, record.fields | changes)


def special(t: Trace, value: Any, name: str) -> Method | None:
    """A record's own `__name__` method, whether the record was made in the kernel or outside."""
    cls = value.cls if isinstance(value, Record) else type(value)
    found = class_member(t, cls, f"__{name}__", value) if field_names(cls) else None
    return found if isinstance(found, Method) else None


def class_member(t: Trace, cls: Any, name: str, instance: Any = None) -> Any:
    """A method, a property's value or a constant that the class's author wrote; MISSING if there is none."""
    owner = next((base for base in getattr(cls, "__mro__", ())[:-1] if name in vars(base)), tuple)
    if owner is tuple:
        return MISSING
    t.guards.attribute(cls, name)
    found = vars(owner)[name]
    if isinstance(found, property) and instance is not None:
        return inline(t, found.fget, [instance], {})  # type: ignore[arg-type]
    first = [] if isinstance(found, staticmethod) or instance is None else [instance]
    if isinstance(found, staticmethod | classmethod):
        first, found = [cls] if isinstance(found, classmethod) else [], found.__func__
    if isinstance(found, Intrinsic):
        return Method(partial(RULES[library_name(found)], t, *first))
    if isinstance(found, FunctionType) and _is_generated(found):
        return MISSING
    if isinstance(found, Func | FunctionType):
        return Method(lambda *args, **kwargs: inline(t, found, [*first, *args], kwargs))
    return MISSING if hasattr(type(found), "__get__") else lift(t, found)


def _is_generated(function: FunctionType) -> bool:
    return function.__code__.co_filename == "<string>" or function.__globals__.get("__name__") == "collections"
