"""Lays statements out as lines, with `#line` where the Python line changes and before each access to memory."""

from collections.abc import Sequence
from typing import NamedTuple

from cube_ir.ir import Location
from cube_lower.namer import string_literal

_DEEPEST_INDENT = 24
_WIDTH = 120


class Statement(NamedTuple):
    text: str  # all of it, or what precedes its block
    location: Location | None = None
    body: Sequence["Statement"] | None = None
    otherwise: Sequence["Statement"] = ()
    tail: str = ""  # what follows the block


class Lines:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 0
        self.deepest: Location | None = None
        self._file, self._line = "", 0  # of the last statement that had a location
        self._offset = 0  # the line that a compiler would assume, less the index into `lines`

    def add(self, text: str, location: Location | None = None) -> None:
        if location and 0 < location.line < 2**31:
            matters = location.line != self._line or "[" in text  # a debugger blames a bad access on its line
            self._line = location.line
            if location.file != self._file or (matters and location.line != len(self.lines) + self._offset):
                file = "" if location.file == self._file else f" {string_literal(location.file)}"
                self.lines.append(f"#line {location.line}{file}")
                self._file, self._offset = location.file, location.line - len(self.lines)
        self.lines += text.split("\n")

    def block(self, statements: Sequence[Statement], depth: int = 1) -> None:
        for statement in statements:
            if depth > self.depth:
                self.depth, self.deepest = depth, statement.location or self.deepest
            self._statement(statement, depth)

    def _statement(self, statement: Statement, depth: int) -> None:
        indent = "    " * min(depth, _DEEPEST_INDENT)
        text = indent + statement.text.replace("\n", f"\n{indent}    ")
        if statement.body is None:
            return self.add(text, statement.location)
        if (short := _one_line(statement)) and len(f"{text} {short}".rpartition("\n")[2]) <= _WIDTH:
            return self.add(f"{text} {short}", statement.location)
        self.add(f"{text} {{", statement.location)
        self.block(statement.body, depth + 1)
        while len(statement.otherwise) == 1 and statement.otherwise[0].text.startswith("if ("):
            statement = statement.otherwise[0]
            self.add(f"{indent}}} else {statement.text} {{", statement.location)
            self.block(statement.body or (), depth + 1)
        if statement.otherwise:
            self.add(f"{indent}}} else {{")
            self.block(statement.otherwise, depth + 1)
        return self.add(f"{indent}}}{statement.tail}")


def _one_line(statement: Statement) -> str:
    """The body of an `if` that only leaves."""
    texts = [each.text for each in statement.body or ()]
    if not statement.text.startswith("if (") or statement.otherwise or texts[-1:] not in (["break;"], ["return;"]):
        return ""
    if any(each.body is not None for each in statement.body or ()):
        return ""
    return texts[0] if len(texts) == 1 else f"{{ {' '.join(texts)} }}"
