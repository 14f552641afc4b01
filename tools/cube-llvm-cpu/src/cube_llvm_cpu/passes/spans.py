"""Walks a long row of units, giving the spans between its edges to the fast version of a region.

    | slow |        fast        | slow |   fast   | slow |

A slow stretch is one narrow gang, which is enough to get past an edge. A fast one is a whole number of wide gangs.
"""

from collections.abc import Callable
from typing import NamedTuple

from cube_ir.builder import Builder
from cube_ir.ir import Value, constant
from cube_ir.types import I64

_GALLOP = 4
_ZERO = constant(I64, 0)


class Span(NamedTuple):
    start: Value
    length: Value


class Walker(NamedTuple):
    """Each function takes a start and a stop."""

    build: Builder
    wide: int
    narrow: int
    guard: Callable[[Value, Value], Value]
    fast: Callable[[Value, Value], None]
    slow: Callable[[Value, Value], None]

    def walk(self, start: Value, stop: Value, expected: Span | None = None) -> Span:
        """Gives the first fast span. The next row can expect that one too, which saves searching for it."""
        build = self.build

        def step(x: Value, *first: Value) -> list[Value]:
            build.effect("break_if", build("le", stop, x), x, *first)
            room = build("sub", stop, x)
            if expected:
                room = build("select", build("eq", x, expected.start), expected.length, room)
                room = build("select", build("lt", x, expected.start), 0, room)
            length = self.longest(x, build("and", room, -self.wide))
            edge = build("add", x, length)

            def advance() -> None:
                self.guard(x, edge)  # for the values that the fast version takes from it
                self.fast(x, edge)

            build.if_(build("lt", x, edge), advance)
            following = build("add", edge, self.narrow)
            following = build("min", build("max", following, expected.start) if expected else following, stop)
            self.slow(edge, following)
            is_first = build("and", build("eq", Span(*first).length, 0), build("lt", x, edge))
            return [following, *(build("select", is_first, *pair) for pair in zip((x, length), first, strict=True))]

        return Span(*build.loop([start, start, _ZERO], step)[1:])

    def longest(self, x: Value, whole: Value) -> Value:
        """Tries `whole`, one gang, and all but one gang. Failing those it gallops, then bisects."""
        build, wide = self.build, self.wide

        def attempt(good: Value, bad: Value, length: Value) -> list[Value]:
            build.effect("break_if", build("le", length, good), good, bad, length)
            holds = self.guard(x, build("add", x, length))
            good, bad = build("select", holds, length, good), build("select", holds, bad, length)
            middle = build("and", build("shr", build("add", good, bad), 1), -wide)
            further = build("min", middle, build("max", build("mul", good, _GALLOP), wide))
            nearly_all = build("and", holds, build("eq", bad, whole))
            return [good, bad, build("select", nearly_all, build("sub", whole, wide), further)]

        return build.loop([_ZERO, whole, whole], attempt)[0]
