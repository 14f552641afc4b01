"""One call of a kernel or a helper: its names, and the dispatch on syntax."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from cube.source import Source
from cube.tracing import advice
from cube.tracing.lifting import lift
from cube.tracing.liveness import Liveness
from cube.tracing.syntax import UNSUPPORTED, Definition, definition_of
from cube.tracing.trace import Trace
from cube.tracing.values import Refusal
from cube_ir import limits
from cube_ir.ir import Location
from cube_ir.signature import MISSING

Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[type, Callable[[Frame, Any], Any]] = {}


def lowers(*nodes: type) -> Callable[[Rule], Rule]:
    """Registers the rule for some kinds of statement or expression."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(nodes, rule))
        return rule

    return register


def unsupported(node: ast.AST) -> Refusal:
    name, fix = UNSUPPORTED.get(type(node).__name__, (f"'{type(node).__name__}'", ""))
    return Refusal(f"{name} is not supported in a kernel", fix)


class Frame:
    def __init__(self, t: Trace, source: Source, caller: Frame | None) -> None:
        self.t = t
        self.source = source
        self.depth: int = caller.depth + 1 if caller else 0
        self.call_site = t.location if caller else None
        if source not in t.definitions:
            t.guards.attribute(source.function, "__code__")
            t.definitions[source] = definition_of(source, self.call_site)
        self.definition: Definition = t.definitions[source]
        self.liveness: Liveness = self.definition.liveness
        self.type_variables: dict[Any, Any] = dict(caller.type_variables) if caller else {}
        self.declared: dict[str, Any] = {}  # the annotations of locals, and of the result under "return"
        self.assigned: dict[Any, Location | None] = {}  # where each variable was last assigned
        self._locations: dict[ast.AST, Location] = {}

    def at(self, node: ast.AST) -> Location:
        """Blames `node` for the instructions and refusals that follow."""
        location = self._locations.get(node)
        if location is None:
            location = self._locations[node] = self.definition.locate(node, self.call_site)
        self.t.location = location
        return location

    def lower(self, node: ast.AST) -> Any:
        """An expression's value, or where a statement leads."""
        self.at(node)
        self.t.steps += 1
        if self.t.steps > limits.TRACING_STEPS:
            self.t.too_long("statements and expressions, once inlined and unrolled,", limits.TRACING_STEPS)
        rule = _RULES.get(type(node))
        if rule is None:
            raise unsupported(node)
        return rule(self, node)

    def read(self, name: str) -> Any:
        if name in self.t.variables:
            return self.t.variables[name]
        if name in self.definition.locals:
            raise Refusal(f"'{name}' may be unassigned here", "give it a value on every path that leads here")
        return lift(self.t, self.outer(name))

    def outer(self, name: str) -> Any:
        """A variable of the closure, a global or a builtin."""
        function, guards = self.source.function, self.t.guards
        free = function.__code__.co_freevars
        builtins = getattr(function, "__builtins__", {})
        if name in free and function.__closure__:
            value = guards.attribute(function.__closure__[free.index(name)], "cell_contents")
        elif (value := guards.item(function.__globals__, name)) is MISSING:
            value = builtins.get(name, MISSING)
        if value is MISSING:
            known = [*self.definition.locals, *function.__globals__, *builtins]
            raise Refusal(f"the name '{name}' is not defined", advice.for_name(name, known))
        return value
