"""Records in memory: as NumPy laid them out for an argument, or as C would for a class."""

from collections.abc import Iterator, Sequence
from typing import Any

from cube.tracing.annotations import as_tensor, field_annotations, kind_named
from cube.tracing.values import Layout, Refusal, Repeated, describe, field_names
from cube.types import Kind
from cube_ir import ir
from cube_ir.types import F32, F64, TF32, Scalar

Member = Kind | Layout | Repeated
_FLOAT = Kind(F64)


def element_of(element: Scalar | ir.Record) -> Kind | Layout:
    """An argument's element, when no annotation says more."""
    if isinstance(element, Scalar):
        return Kind(element)
    member, _ = _gather(element.fields)
    if isinstance(member, Kind) and member.size != element.size:
        return Layout(None, tuple((field.name, Kind(field.type), field.offset) for field in element.fields))
    if isinstance(member, Repeated):
        raise Refusal("its fields must have names, not numbers")
    return member


def _gather(fields: Sequence[ir.Field]) -> tuple[Member, int]:
    """Rebuilds the tree that the dotted names spell. Gives its offset too."""
    first = fields[0]
    if not first.name:
        return Kind(first.type), first.offset
    if first.type in (F32, F64) and [*fields] == _complex_fields(first.type, first.offset):
        return Kind(first.type, complex=True), first.offset
    groups: dict[str, list[ir.Field]] = {}
    for field in fields:
        head, _, rest = field.name.partition(".")
        groups.setdefault(head, []).append(field._replace(name=rest))
    members = [(name, *_gather(group)) for name, group in groups.items()]
    if [*groups] == [*map(str, range(len(groups)))]:
        _, element, start = members[0]
        return Repeated(element, len(members), members[1][2] - start if len(members) > 1 else 0), start
    return Layout(None, tuple(members)), first.offset


def _complex_fields(part: Scalar, offset: int) -> list[ir.Field]:
    return [ir.Field("real", part, offset), ir.Field("imag", part, offset + part.size)]


def stored_as(kind: Kind) -> Scalar:
    """The scalar in the NumPy array that holds this kind."""
    return F32 if kind.scalar is TF32 else kind.stored


def matched(given: Member, annotation: Any, scope: dict[str, Any], variables: dict[Any, Any]) -> Member:
    """What is in memory, as the annotation names it."""
    if tensor := as_tensor(annotation):
        if isinstance(given, Repeated):
            inner = annotation if isinstance(given.element, Repeated) else tensor.element
            return Repeated(matched(given.element, inner, scope, variables), given.length, given.stride)
    elif names := field_names(annotation):
        if isinstance(given, Kind) and given.complex:
            parts = _complex_fields(given.scalar, 0)
            given = Layout(None, tuple((field.name, given.part, field.offset) for field in parts))
        if isinstance(given, Layout):
            members, types = {each[0]: each for each in given.members}, field_annotations(annotation, scope)
            if missing := [name for name in names if name not in members]:
                raise Refusal(f"it lacks the field '{missing[0]}' of {annotation.__name__}")
            found = [members[name] for name in names]
            return Layout(annotation, tuple((n, matched(m, types.get(n), scope, variables), at) for n, m, at in found))
    elif (kind := kind_named(annotation, _FLOAT, variables)) is None:
        return given
    elif kind.lanes and not kind.packed:
        if given == Repeated(Kind(stored_as(kind)), kind.lanes, kind.scalar.size):
            return kind
    elif given == Kind(stored_as(kind), complex=kind.complex):
        return kind
    raise Refusal(f"it holds {spelt(given)} where {getattr(annotation, '__name__', annotation)} is needed")


def spelt(member: Member) -> str:
    if isinstance(member, Repeated):
        return f"{member.length} of {spelt(member.element)}"
    if isinstance(member, Layout):
        return f"records ({', '.join(name for name, _, _ in member.members)})"
    return member.scalar.name if member.width == 1 else str(member)


def laid_out(annotation: Any, scope: dict[str, Any], variables: dict[Any, Any]) -> ir.Record:
    """The fields of a record class or a complex type, aligned as C and NumPy's `align=True` align them."""
    if kind := kind_named(annotation, _FLOAT, variables):
        if kind.complex:
            return ir.Record(kind.size, tuple(_complex_fields(kind.scalar, 0)))
        scalar = stored_as(kind)
        names = map(str, range(kind.lanes)) if kind.lanes and not kind.packed else [""]
        return ir.Record(kind.size, tuple(ir.Field(name, scalar, at * scalar.size) for at, name in enumerate(names)))
    members = field_names(annotation)
    if not members:
        raise Refusal(f"{describe(annotation)} is not a type that memory can hold", "use one such as f32, or a record")
    types, fields, size = field_annotations(annotation, scope), list[ir.Field](), 0
    for name in members:
        inner = laid_out(types.get(name), scope, variables)
        size += -size % alignment(inner)
        fields += _prefixed(name, inner, size)
        size += inner.size
    return ir.Record(size + -size % alignment(ir.Record(size, tuple(fields))), tuple(fields))


def alignment(record: ir.Record) -> int:
    return max(field.type.size for field in record.fields)


def _prefixed(name: str, record: ir.Record, offset: int) -> Iterator[ir.Field]:
    for field in record.fields:
        yield ir.Field(f"{name}.{field.name}".rstrip("."), field.type, offset + field.offset)
