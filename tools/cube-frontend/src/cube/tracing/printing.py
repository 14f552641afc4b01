"""`print`, f-strings and the messages of `assert`."""

import ast
from collections.abc import Iterable
from typing import Any

from cube.tracing.frame import Frame, lowers
from cube.tracing.library import implements
from cube.tracing.lifting import run_python, to_python
from cube.tracing.trace import Trace
from cube.tracing.values import Complex, Lanes, List, Number, Record, Refusal, Staged, Text, describe, is_static, plain
from cube_ir.format import unicode

Pieces = list[str | Number]


@implements("builtins.print")
def _print(t: Trace, *values: Any, sep: Any = None, end: Any = None, flush: Any = False) -> None:
    if not all(each is None or isinstance(each, str) for each in (sep, end)):
        raise Refusal("print's `sep` and `end` must be strings")
    pieces = _joined(" " if sep is None else sep, (_pieces(t, value) for value in values))
    texts = [""]
    for piece in [*pieces, "\n" if end is None else end]:
        if isinstance(piece, str):
            texts[-1] += unicode(piece)
        else:
            texts.append("")
    t.append("print", [piece.ir for piece in pieces if isinstance(piece, Number)], (), {"pieces": tuple(texts)})


def _pieces(t: Trace, value: Any, show: Any = str) -> Pieces:
    def listed(items: Iterable[Any]) -> Pieces:
        return _joined(", ", (_pieces(t, item, repr) for item in items))

    match value:
        case Number():
            return [value]
        case Text():
            return value.pieces
        case Complex():
            return ["complex(", *listed([value.real, value.imag]), ")"]
        case Lanes() | List():
            return ["[", *listed(value.items if isinstance(value, Lanes) else t.read(value)), "]"]
        case tuple() if type(value) is tuple:
            return ["(", *listed(value), ",)" if len(value) == 1 else ")"]
        case Record():
            fields = ([f"{name}=", *_pieces(t, item, repr)] for name, item in value.fields.items())
            return [f"{value.cls.__name__ if value.cls else ''}(", *_joined(", ", fields), ")"]
        case Staged():
            raise Refusal(f"{describe(value)} cannot be printed", "print numbers, such as its elements")
    t.guards.contents(value)
    return [run_python(t, show, value)]


def _joined(separator: str, parts: Iterable[Any]) -> Pieces:
    return [piece for part in parts for piece in (separator, *part)][1:]


@lowers(ast.JoinedStr)
def _f_string(f: Frame, node: ast.JoinedStr) -> Any:
    t, pieces = f.t, Pieces()
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            pieces.append(f.lower(part))
            continue
        value, spec = f.lower(part.value), f.lower(part.format_spec) if part.format_spec else ""
        f.at(node)
        show = {"r": repr, "a": ascii, "s": str}.get(chr(max(part.conversion, 0)))
        if is_static(value) or spec:
            known = to_python(t, plain(value), "a value with a format such as ':.2f'")
            t.guards.contents(known)
            pieces.append(run_python(t, format, show(known) if show else known, spec))
        else:
            pieces += [str(to_python(t, value, "it"))] if is_static(plain(value)) else _pieces(t, value)
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(pieces) else Text(pieces)


def message_of(f: Frame, node: ast.expr) -> str:
    """An assertion's message is fixed at compile time, so a run-time value in it is left as its source text."""
    if isinstance(node, ast.JoinedStr):
        return "".join(message_of(f, part) for part in node.values)
    t = f.t
    inner = node.value if isinstance(node, ast.FormattedValue) else node
    with t.region():  # whatever it computes is dropped
        value = plain(f.lower(inner))
        if not is_static(value):
            return f"{{{ast.unparse(inner)}}}"
        return unicode(f.lower(ast.copy_location(ast.JoinedStr([node]), node)) if inner is not node else str(value))
