"""Statements, other than assignments and loops."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from cube.tracing import operators
from cube.tracing.annotations import annotated
from cube.tracing.assignment import bind
from cube.tracing.expressions import condition
from cube.tracing.flow import Fork, block, choose, jump, later, sequence
from cube.tracing.frame import Frame, lowers, unsupported
from cube.tracing.helpers import returning
from cube.tracing.iteration import items_of
from cube.tracing.joins import BREAK, CONTINUE, RESULT, Outcome
from cube.tracing.operators import as_value, combined, truth
from cube.tracing.printing import message_of
from cube.tracing.values import Lanes, List, Number, Record, Refusal
from cube_ir.ir import Value
from cube_ir.types import BOOL


@lowers(ast.Pass)
def _pass(f: Frame, node: ast.Pass) -> None:
    pass


@lowers(ast.Expr)
def _expression(f: Frame, node: ast.Expr) -> None:
    value = f.lower(node.value)
    if isinstance(node.value, ast.Name | ast.Attribute) and callable(value):
        raise Refusal(f"'{ast.unparse(node.value)}' is not called", f"write {ast.unparse(node.value)}()")


@lowers(ast.Break, ast.Continue)
def _jump(f: Frame, node: ast.Break | ast.Continue) -> Outcome:
    return jump(f, BREAK if isinstance(node, ast.Break) else CONTINUE, f.liveness.after[node])


@lowers(ast.Return)
def _return(f: Frame, node: ast.Return) -> Outcome:
    t, value = f.t, f.lower(node.value) if node.value else None
    f.assigned[RESULT] = f.at(node)
    if f.depth:
        return returning(f, annotated(t, value, f.declared["return"]))
    if value is not None:
        raise Refusal("a kernel cannot return a value", "store it in an array that the kernel is given")
    if t.depth:
        t.effect("retire")
    return returning(f, None)


@lowers(ast.If)
def _if(f: Frame, node: ast.If) -> Outcome | Fork:
    holds = condition(f, node.test)
    return _branch(f, holds, later(block, f, node.body, node), later(block, f, node.orelse, node))


def _branch(f: Frame, holds: bool | Value, *arms: Callable[[], Outcome]) -> Outcome | Fork:
    if isinstance(holds, bool):
        return arms[not holds]()
    return Fork(f.t, lambda: holds, f.t.variables).run(arms[0], arms[1])


@lowers(ast.Assert)
def _assert(f: Frame, node: ast.Assert) -> Outcome | None:
    t, holds = f.t, condition(f, node.test)
    if holds is True:
        return None
    message = message_of(f, node.msg) if node.msg else ast.unparse(node.test)
    f.at(node)
    # `assert False` marks a branch that no unit should take. Any other known failure is the caller's mistake.
    if holds is False and not (t.depth and isinstance(node.test, ast.Constant)):
        raise Refusal(f"assertion failed at compile time: {message}")
    t.check(as_value(holds), "assertion", message)
    return {} if holds is False else None


@lowers(ast.Match)
def _match(f: Frame, node: ast.Match) -> Outcome | Fork:
    t, subject = f.t, f.lower(node.subject)

    def cases(at: int) -> Outcome | Fork:
        if at == len(node.cases):
            return block(f, [], node)
        case = node.cases[at]
        holds = _matches(f, case.pattern, subject)
        if guard := case.guard:
            holds = truth(t, choose(t, holds, lambda: as_value(condition(f, guard)), lambda: False, speculate=True))
        rest = later(sequence, t, [later(cases, at + 1)])
        return _branch(f, holds, later(block, f, case.body, node), rest)

    return cases(0)


def _matches(f: Frame, pattern: ast.pattern, subject: Any) -> bool | Value:
    t = f.t
    f.at(pattern)
    match pattern:
        case ast.MatchValue(value):
            return truth(t, operators.binary(t, "eq", subject, f.lower(value)))
        case ast.MatchSingleton(value):
            if isinstance(subject, Number) and subject.type is BOOL and value is not None:
                return truth(t, operators.binary(t, "eq", subject, value))
            return subject is value
        case ast.MatchAs(inner, name):
            holds = _matches(f, inner, subject) if inner else True
            if name:
                if name in t.variables and holds is not True:
                    raise Refusal(f"'{name}' has a value already", "capture into a new name")
                bind(f, name, subject)
            return holds
        case ast.MatchOr(patterns):
            if any(getattr(each, "name", None) for each in ast.walk(pattern)):
                raise Refusal("a capture among alternatives is not supported", "give each a case of its own")
            return combined(t, "or", (_matches(f, each, subject) for each in patterns))
        case ast.MatchSequence(patterns):
            if stars := [each for each in patterns if isinstance(each, ast.MatchStar)]:
                raise unsupported(stars[0])
            items = items_of(t, subject) if isinstance(subject, tuple | list | List | Lanes | Record) else None
            if items is None or len(items) != len(patterns):
                return False
            return combined(t, "and", map(partial(_matches, f), patterns, items))
    raise unsupported(pattern)
