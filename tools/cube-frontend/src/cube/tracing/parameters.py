"""A launch's arguments, checked against the kernel's annotations, as IR parameters and the kernel's variables."""

import typing
from dataclasses import replace
from typing import Any, TypeVar

from cube.tracing.annotations import (
    annotated,
    as_tensor,
    bind_variables,
    class_of,
    field_annotations,
    is_const,
    kind_in,
    scope_of,
)
from cube.tracing.layouts import element_of, matched
from cube.tracing.lifting import lift
from cube.tracing.reshaping import as_vectors
from cube.tracing.trace import Trace
from cube.tracing.values import NUMERIC, Index, Layout, Number, Record, Refusal, View, assemble, field_names
from cube.types import Kind, Vector
from cube_ir import ir
from cube_ir.signature import Argument, ArrayArgument, ConstArgument, GroupArgument, NumberArgument
from cube_ir.types import BOOL, U8, Buffer, Scalar


class Parameters:
    def __init__(self, t: Trace) -> None:
        self.t = t
        self.variables = t.frame.type_variables
        self.scope = scope_of(t.frame.source)
        self.made: list[ir.Parameter] = []

    def bind(self, arguments: tuple[tuple[str, Argument], ...], annotations: dict[str, Any]) -> dict[Any, Any]:
        self._settle_type_variables(arguments, annotations)
        return {name: self._value(name, argument, annotations.get(name)) for name, argument in arguments}

    def _settle_type_variables(self, arguments: tuple[tuple[str, Argument], ...], annotations: dict[str, Any]) -> None:
        """Arrays settle them first, then typed numbers; Python's own numbers follow."""
        for name, argument in sorted(arguments, key=lambda pair: not isinstance(pair[1], ArrayArgument)):
            annotation = annotations.get(name)
            if isinstance(argument, ArrayArgument) and (tensor := as_tensor(annotation)):
                bind_variables(tensor.element, element_of(argument.element), self.variables)
                if isinstance(tensor.count, TypeVar):
                    self.variables.setdefault(tensor.count, argument.rank)
            elif isinstance(argument, NumberArgument) and not argument.python:
                bind_variables(annotation, Kind(argument.type, complex=argument.complex), self.variables)
        for variable, chosen in self.variables.items():
            allowed = variable.__constraints__
            if allowed and kind_in(self.t, chosen) not in [kind_in(self.t, each) for each in allowed]:
                name = next(name for name, each in annotations.items() if variable.__name__ in repr(each))
                raise TypeError(f"argument '{name}' must be of one of the types {allowed}, not {chosen}")

    def _value(self, name: str, argument: Argument, annotation: Any) -> Any:
        try:
            match argument:
                case ConstArgument(value):
                    return self._constant(value, annotation)
                case ArrayArgument():
                    return self._array(name, argument, annotation)
                case NumberArgument():
                    return self._number(name, argument, annotation)
                case GroupArgument():
                    return self._group(name, argument, annotation)
        except Refusal as refusal:
            wanted = getattr(annotation, "__name__", annotation)
            raise TypeError(f"argument '{name}' must be {wanted}, but {refusal.message}") from None

    def _constant(self, given: Any, annotation: Any) -> Any:
        t = self.t
        if given is None:
            return None
        wanted = getattr(annotation, "element", None) if is_const(annotation) else annotation
        value = lift(t, given)
        # A run-time parameter may be given a constant number too: by `--const`, or as a member of an `IntEnum`.
        if kind_in(t, wanted) and (is_const(annotation) or isinstance(value, NUMERIC)):
            return annotated(t, value, wanted)
        other_class = isinstance(wanted, type) and wanted is not Any and not isinstance(given, wanted)
        if not is_const(annotation) and (as_tensor(wanted) or kind_in(t, wanted) or other_class):
            raise Refusal(f"it is {given!r}")
        return value

    def scalar(self, name: str, type: Scalar) -> ir.Value:
        self.made.append(ir.Parameter(name, ir.Value(type, name)))
        return self.made[-1].value

    def _number(self, name: str, argument: NumberArgument, annotation: Any) -> Any:
        given = Kind(argument.type, complex=argument.complex)
        if argument.python and given.scalar.is_float:
            given = self.t.float._replace(complex=argument.complex)
        bind_variables(annotation, given, self.variables)
        kind = kind_in(self.t, annotation) or given
        if as_tensor(annotation) or field_names(annotation) or kind.lanes or _is_tuple(annotation):
            raise Refusal("it is a number")
        if (given.scalar.is_float and not kind.scalar.is_float) or given.complex > kind.complex:
            raise Refusal(f"it is {'a ' * given.weak}{given}")
        if kind.scalar is BOOL and given.scalar is not BOOL:
            raise Refusal("it is an integer")
        if kind.weak and not argument.python and given.scalar.is_float and given.scalar is not kind.scalar:
            kind = given._replace(complex=kind.complex)  # `float` gives way to a typed float
        if given.complex:
            return assemble(kind, [self.scalar(f"{name}.{part}", kind.scalar) for part in ("real", "imag")])
        return assemble(kind, [self.scalar(name, kind.scalar), *[ir.constant(kind.scalar, 0)] * kind.complex])

    def _group(self, name: str, group: GroupArgument, annotation: Any) -> Any:
        kind, members = kind_in(self.t, annotation), dict(group.members)
        numbers = [each for each in members.values() if isinstance(each, NumberArgument)]
        if kind is None and group.kind is Vector and numbers:
            bind_variables(annotation, Kind(numbers[0].type, lanes=len(members)), self.variables)
            kind = Kind(numbers[0].type, lanes=len(members))
        if kind or as_tensor(annotation):
            if not kind or not kind.lanes == len(members) == len(numbers):
                raise Refusal(f"it is a {group.kind.__name__} of {len(members)}")
            lane = class_of(kind.part)
            lanes = [self._value(f"{name}.{key}", each, lane) for key, each in members.items()]
            return assemble(kind, [lane.ir for lane in lanes])
        names = field_names(annotation)
        cls = annotation if names and not issubclass(group.kind, annotation) else group.kind
        if cls is not group.kind and not (group.kind is tuple and names and len(names) == len(members)):
            raise Refusal(f"it is a {group.kind.__name__} of {len(members)}")
        names = field_names(cls)
        if names is None:
            types = list(typing.get_args(annotation)) if _is_tuple(annotation) else []
            types = types[:1] * len(members) if ... in types else types or [None] * len(members)
            if len(types) != len(members):
                raise Refusal(f"it has {len(members)} items")
        else:
            types = [*map(field_annotations(cls, self.scope).get, names)]
        values = [
            self._value(f"{name}.{key}", *pair) for key, *pair in zip(members, members.values(), types, strict=True)
        ]
        return tuple(values) if names is None else Record(cls, dict(zip(names, values, strict=True)))

    def _array(self, name: str, argument: ArrayArgument, annotation: Any) -> View:
        t, tensor, rank = self.t, as_tensor(annotation), argument.rank
        if not tensor and (kind_in(t, annotation) or field_names(annotation) or _is_tuple(annotation)):
            raise Refusal("it is an array")
        wanted = self.variables.get(tensor.element, tensor.element) if tensor else None
        vector = kind_in(t, wanted)
        vector = vector if vector and vector.lanes and not vector.packed else None
        element = matched(
            element_of(argument.element), class_of(vector.part) if vector else wanted, self.scope, self.variables
        )
        assert isinstance(element, Kind | Layout)
        count = self.variables.get(tensor.count, tensor.count) if tensor else None
        rows = bool(vector) and count is not None and rank == count + 1  # as an (n, 3) array holds n vectors
        if (count is not None and rank != count and not rows) or (vector and not rank):
            raise Refusal(f"it has rank {rank}")

        record = argument.element if isinstance(argument.element, ir.Record) else None
        stored = element.stored if isinstance(element, Kind) and not record else U8
        buffer = ir.Value(Buffer("global", stored), name)
        lanes = vector.lanes if vector else 1
        parameter = ir.Parameter(name, buffer, rank, unit_stride=argument.unit_stride and rank > 0,
                                 alignment=argument.alignment, lanes=lanes, record=record, one_vector=rows)  # fmt: skip
        self.made.append(parameter)
        view = self._whole(parameter, element)
        if not vector:
            return view
        if not rows:
            return as_vectors(t, view, vector)
        return replace(
            view, element=vector, shape=view.shape[:-1], strides=view.strides[:-1], lane_stride=view.strides[-1]
        )

    def _whole(self, parameter: ir.Parameter, element: Kind | Layout) -> View:
        t, name, buffer = self.t, parameter.name, parameter.value
        size = parameter.record.size if parameter.record else buffer.scalar.size
        unit = element.scalar.size if isinstance(element, Kind) else size
        shape, strides = list[Index](), list[Index]()
        for axis in range(parameter.rank):
            shape.append(Number(t("shape", buffer, axis=axis)))
            is_unit = parameter.unit_stride and axis == parameter.rank - 1
            strides.append(t.index("mul", 1 if is_unit else Number(t("stride", buffer, axis=axis)), size // unit))
        return View(buffer, name, element, unit, 0, tuple(shape), tuple(strides))


def _is_tuple(annotation: Any) -> bool:
    return annotation is tuple or typing.get_origin(annotation) is tuple
