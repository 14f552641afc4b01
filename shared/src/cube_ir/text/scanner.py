"""Reads the words, numbers and strings of the text form, and points at what it cannot read."""

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from cube_ir.diagnostics import CubeError, Diagnostic
from cube_ir.format import unicode
from cube_ir.ir import Location
from cube_ir.text.printer import NAME

Item = TypeVar("Item")

STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"')
INTEGER = re.compile(r"-?[0-9]{1,20}\b")
_SPACE = re.compile(r"[ \t]*+(?:#.*)?")
_LINES = re.compile(r"(?:[ \t\n;]++|#.*)*+")
_TOKEN = re.compile(r"[%@]?[\w.]{1,40}|.")
_ATTRIBUTES = re.compile(rf"\{{\s*+(?:{NAME.pattern}|{STRING.pattern})[ \t]*=")
_WORD_GOES_ON = re.compile(r"\w")
_EXCERPT = 100  # characters shown on either side of an error
_TUPLE_DEPTH = 3  # a record's


class Scanner:
    """`position` is always at the start of a token or at a line's end."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self.position = 0
        self.skip_lines()

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        text, at = self.text, self.position if position is None else position
        start = max(text.rfind("\n", 0, at) + 1, at - _EXCERPT)
        line = text[start : at + _EXCERPT].partition("\n")[0]
        shown = "".join(character if character.isprintable() or character == "\t" else "?" for character in line)
        token = _TOKEN.match(text, at)
        end = token.end() if token else at
        location = Location(self.file, text.count("\n", 0, at) + 1, at - start, end - start, shown)
        raise CubeError(Diagnostic(message, location))

    def expected(self, what: str) -> NoReturn:
        token = _TOKEN.match(self.text, self.position)
        found = repr(token[0]) if token else "the end of the input" if self.at_end() else "the end of the line"
        self.fail(f"expected {what}, but found {found}")

    def at_end(self) -> bool:
        return self.position == len(self.text)

    def at(self, start: str | tuple[str, ...]) -> bool:
        return self.text.startswith(start, self.position)

    def _advance(self, position: int, blank: re.Pattern[str] = _SPACE) -> None:
        skipped = blank.match(self.text, position)
        assert skipped
        self.position = skipped.end()

    def skip_lines(self) -> None:
        self._advance(self.position, _LINES)

    def end_line(self) -> None:
        if not (self.at(("\n", ";", "}")) or self.at_end()):
            self.expected("the end of the line")
        self.skip_lines()

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self._advance(found.end())
        return found

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        return self.match(pattern) or self.expected(what)

    def accept(self, token: str) -> bool:
        end = self.position + len(token)
        if not self.at(token) or (token.isalpha() and _WORD_GOES_ON.match(self.text, end)):
            return False
        self._advance(end)
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.expected(repr(token))

    def unquote(self, word: str, position: int) -> str:
        try:
            return unicode(json.loads(word, strict=False)) if word.startswith('"') else word
        except ValueError:
            self.fail("this string has an escape that JSON lacks", position)

    def string(self, what: str = "a string") -> str:
        found = self.need(STRING, what)
        return self.unquote(found[0], found.start())

    def word(self, what: str) -> str:
        """A name, bare or quoted."""
        return self.string(what) if self.at('"') else self.need(NAME, what)[0]

    def integer(self, what: str) -> int:
        return int(self.need(INTEGER, what)[0])

    def series(self, item: Callable[[], Item]) -> list[Item]:
        """One or more items between commas, on one line."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, item: Callable[[], Item], closing: str) -> list[Item]:
        """Any number of items between commas, on any number of lines."""
        self.expect(opening)
        items = []
        self.skip_lines()
        while not self.accept(closing):
            items.append(item())
            self.skip_lines()
            if not (self.at(closing) or self.accept(",")):
                self.expected(f"',' or {closing!r}")
            self.skip_lines()
        return items

    def literal(self, depth: int = 0) -> Any:
        if self.at('"'):
            return self.string()
        if self.at("(") and depth < _TUPLE_DEPTH:
            return tuple(self.enclosed("(", lambda: self.literal(depth + 1), ")"))
        if self.accept("true"):
            return True
        return False if self.accept("false") else self.integer("an integer, a quoted string, a tuple, true or false")

    def attributes(self, **readers: Callable[[], Any]) -> dict[str, Any]:
        """`{name=value, ...}`, if that comes next rather than a region. `readers` read those that are no literals."""
        attributes: dict[str, Any] = {}

        def attribute() -> None:
            start, name = self.position, self.word("an attribute's name")
            if name in attributes:
                self.fail(f"{name!r} is given twice", start)
            self.expect("=")
            attributes[name] = readers.get(name, self.literal)()

        if _ATTRIBUTES.match(self.text, self.position):
            self.enclosed("{", attribute, "}")
        return attributes
