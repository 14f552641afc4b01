"""`print` as calls of the device's printf. The user's text is never read as a format."""

from collections.abc import Iterator, Sequence

from cube_cpp.emit.syntax import UNARY, Expr
from cube_ir.types import BOOL, F16, F32
from cube_lower.namer import string_literal

_MOST_ARGUMENTS = 30  # CUDA's printf takes 32


def printf_calls(pieces: Sequence[str], values: Sequence[Expr], halves: Sequence[int]) -> Iterator[str]:
    """`halves` are the places of the f32 values that stand for an f16."""
    form, arguments = "", list[str]()
    for more, added in _conversions(pieces, values, halves):
        if len(arguments) + len(added) > _MOST_ARGUMENTS:
            yield f"printf({', '.join([string_literal(form), *arguments])})"
            form, arguments = "", []
        form, arguments = form + more, arguments + added
    yield f"printf({', '.join([string_literal(form), *arguments])})"


def _conversions(
    pieces: Sequence[str], values: Sequence[Expr], halves: Sequence[int]
) -> Iterator[tuple[str, list[str]]]:
    for place, piece in enumerate(pieces):
        if place:
            yield _number(values[place - 1], place - 1 in halves)
        first, *rest = piece.replace("%", "%%").split("\0")  # a NUL would end the format
        yield first, []
        yield from ((f"%c{text}", ["0"]) for text in rest)


def _number(value: Expr, is_half: bool) -> tuple[str, list[str]]:
    type = value.type
    if type is BOOL:
        return "%s", [f'{value.within(UNARY)} ? "True" : "False"']
    if type.is_integer:
        return f"%{'ll' if type.bits == 64 else ''}{'d' if type.is_signed else 'u'}", [value.text]
    if type is F32:
        lost = F32.mantissa - F16.mantissa if is_half else 0
        return "%.15g%s", [f"cube::shortest({value.text}, {lost})", f"cube::point({value.text}, 1e15)"]
    return "%.16g%s", [value.text, f"cube::point({value.text}, 1e16)"]
