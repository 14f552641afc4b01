"""Signatures for the command line, where there are no arguments to read them from."""

import enum
import inspect
import typing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import cube
from cube.kernels import Kernel
from cube.tracing.annotations import annotations_of, as_tensor, field_annotations, is_const, kind_named, scope_of
from cube.tracing.entry import diagnosing
from cube.tracing.layouts import laid_out, stored_as
from cube.tracing.values import field_names
from cube.types import Alias, Kind, Tensor, Vector, alias
from cube_ir import ir
from cube_ir.scalars import as_argument
from cube_ir.shell import UsageError
from cube_ir.signature import Argument, ArrayArgument, ConstArgument, GroupArgument, NumberArgument
from cube_ir.types import F64


class Described:
    """One kernel's arguments, from its annotations, its defaults, `--const` and `--type`."""

    def __init__(
        self, kernel: Kernel, consts: dict[str, str], types: dict[str, str], unit_stride: bool, alignment: int = 0
    ) -> None:
        self.kernel, self.consts, self.types = kernel, consts, types
        self.promises = unit_stride, alignment
        self.scope = scope_of(kernel.source)
        self.used: set[str] = set()  # the names that options gave and this kernel has
        self.variables: dict[Any, Any] = {}
        with diagnosing(kernel):
            annotations = annotations_of(kernel.source)
            self.arguments = tuple(
                (name, self._argument(name, annotations.get(name), parameter.default))
                for name, parameter in kernel.parameters.parameters.items()
            )

    def with_defaults(self, traced: ir.Kernel) -> ir.Kernel:
        """A default that does not suit its parameter is left out, for a launch refuses it only when it is used."""
        defaults: dict[str, Any] = {}
        for name, argument in self.arguments:
            defaults.update(_parts(name, argument, self.kernel.parameters.parameters[name].default))
        parameters = [*traced.parameters]
        for place, parameter in enumerate(parameters):
            with suppress(KeyError, TypeError, ValueError):
                given = defaults[parameter.name]
                number = given.item() if hasattr(given, "item") else given  # a NumPy scalar
                default = as_argument(parameter.name, parameter.value.scalar, number, type(given))
                parameters[place] = replace(parameter, default=default)
        return replace(traced, parameters=tuple(parameters))

    def _evaluate(self, option: str, name: str, text: str) -> Any:
        self.used.add(name)
        names = {each: getattr(cube, each) for each in cube.__all__} | {"cube": cube}
        try:
            return eval(text, names | self.kernel.source.function.__globals__ | self.scope)
        except Exception as error:
            if option == "--const" and isinstance(error, NameError) and text.isidentifier():
                return text
            raise UsageError(f"{option} {name}={text}: {error}") from None

    def _argument(self, name: str, annotation: Any, default: Any = inspect.Parameter.empty) -> Argument:
        wanted = getattr(annotation, "element", None) if is_const(annotation) else annotation
        if name in self.consts:
            text = self.consts[name]
            if isinstance(wanted, enum.EnumType) and text in wanted.__members__:
                self.used.add(name)
                return ConstArgument(wanted[text])
            return ConstArgument(self._evaluate("--const", name, text))
        if name in self.types:
            given, tensor = self._evaluate("--type", name, self.types[name]), as_tensor(annotation)
            if tensor and not as_tensor(given):  # `--type x=f32` for `x: Array`
                given = alias(Tensor, given, tensor.count)
            return self._typed(name, given)
        is_number = isinstance(default, int | float | complex) and not isinstance(default, enum.Enum)
        if is_const(annotation) or isinstance(annotation, enum.EnumType) or annotation in (str, type):
            if default is inspect.Parameter.empty:
                raise self._missing(name, "a value", f"--const {name}=VALUE")
            return ConstArgument(default)
        if default is not inspect.Parameter.empty and annotation is None:
            return self._typed(name, type(default)) if is_number else ConstArgument(default)
        return self._typed(name, annotation)

    def _missing(self, name: str, what: str, option: str) -> UsageError:
        return UsageError(f"parameter '{name}' of kernel '{self.kernel.name}' needs {what}: give {option}")

    def _learn(self, annotation: Any) -> None:
        """Reads `--type T=f32` for each type variable in the annotation."""
        if isinstance(annotation, Alias):
            self._learn(annotation.element)
            self._learn(annotation.count)
        elif isinstance(annotation, TypeVar) and (name := annotation.__name__) in self.types:
            self.variables[annotation] = self._evaluate("--type", name, self.types[name])

    def _typed(self, name: str, annotation: Any) -> Argument:
        self._learn(annotation)
        if tensor := as_tensor(annotation):
            element, rank = (self.variables.get(each, each) for each in (tensor.element, tensor.count))
            kind = kind_named(element, Kind(F64), self.variables)
            if isinstance(rank, int) and kind and not kind.complex:
                return ArrayArgument(stored_as(kind), rank, *self.promises)
            if isinstance(rank, int) and (kind or field_names(element)):
                return ArrayArgument(laid_out(element, self.scope, self.variables), rank, *self.promises)
            if isinstance(rank, int) and isinstance(element, TypeVar):
                raise self._missing(name, "an element type", f"--type {element.__name__}=f32 or the like")
            raise self._missing(name, "an element type and a rank", f"--type {name}='Tensor[f32, 2]' or the like")
        if kind := kind_named(annotation, Kind(F64, weak=True), self.variables):
            number = NumberArgument(kind.scalar, kind.weak, kind.complex)
            return GroupArgument(Vector, tuple((str(at), number) for at in range(kind.lanes))) if kind.lanes else number
        if names := field_names(annotation):
            cls, types = annotation, [*map(field_annotations(annotation, self.scope).get, names)]
        elif typing.get_origin(annotation) is tuple and ... not in typing.get_args(annotation):
            cls, types = tuple, [*typing.get_args(annotation)]
            names = tuple(map(str, range(len(types))))
        else:
            raise self._missing(name, "a type", f"--type {name}=f32, --type {name}='Array[f32]' or the like")
        members = ((key, self._argument(f"{name}.{key}", each)) for key, each in zip(names, types, strict=True))
        return GroupArgument(cls, tuple(members))


def _parts(name: str, argument: Argument, value: Any) -> Iterator[tuple[str, Any]]:
    """What `value` holds for each of the argument's scalar parameters, by name."""
    if isinstance(argument, GroupArgument):
        members = argument.members
        items = value if isinstance(value, tuple) else [getattr(value, key, None) for key, _ in members]
        if len(items) == len(members):
            for (key, member), item in zip(members, items, strict=True):
                yield from _parts(f"{name}.{key}", member, item)
    elif isinstance(argument, NumberArgument) and argument.complex:
        yield from ((f"{name}.{part}", getattr(value, part, None)) for part in ("real", "imag"))
    elif isinstance(argument, NumberArgument):
        yield name, value
