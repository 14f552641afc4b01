"""Expressions, other than subscripts and calls."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from cube.tracing import operators
from cube.tracing.assignment import OPERATORS, assign
from cube.tracing.flow import choose
from cube.tracing.frame import Frame, lowers
from cube.tracing.iteration import items_of, unrolled
from cube.tracing.liveness import stored
from cube.tracing.operators import as_value, negated, truth
from cube.tracing.values import Number, Refusal
from cube_ir.ir import Value
from cube_ir.types import BOOL

_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}


@lowers(ast.Constant)
def _constant(f: Frame, node: ast.Constant) -> Any:
    return node.value


@lowers(ast.Name)
def _name(f: Frame, node: ast.Name) -> Any:
    return f.read(node.id)


@lowers(ast.Tuple, ast.List)
def _display(f: Frame, node: ast.Tuple | ast.List) -> Any:
    items = spread(f, node.elts)
    return tuple(items) if isinstance(node, ast.Tuple) else f.t.new_list(items)


def spread(f: Frame, nodes: Sequence[ast.expr]) -> list[Any]:
    values: list[Any] = []
    for node in nodes:
        values += items_of(f.t, f.lower(node.value)) if isinstance(node, ast.Starred) else [f.lower(node)]
    return values


@lowers(ast.BinOp)
def _binary(f: Frame, node: ast.BinOp) -> Any:
    left, right = f.lower(node.left), f.lower(node.right)
    f.at(node)
    return operators.binary(f.t, OPERATORS[type(node.op)], left, right)


@lowers(ast.UnaryOp)
def _unary(f: Frame, node: ast.UnaryOp) -> Any:
    if isinstance(node.op, ast.Not):
        return as_value(negated(f.t, condition(f, node.operand)))
    operand = f.lower(node.operand)
    f.at(node)
    return operators.unary(f.t, _UNARY[type(node.op)], operand)


@lowers(ast.IfExp)
def _conditional(f: Frame, node: ast.IfExp) -> Any:
    holds = condition(f, node.test)
    f.at(node)
    return choose(f.t, holds, partial(f.lower, node.body), partial(f.lower, node.orelse))


def condition(f: Frame, node: ast.expr) -> bool | Value:
    """The expression's truth. Only that matters here, so the operands of `and` and `or` need no common type."""
    value = _short_circuit(f, node, truths=True) if isinstance(node, ast.BoolOp) else f.lower(node)
    f.at(node)
    return truth(f.t, value)


@lowers(ast.BoolOp)
def _short_circuit(f: Frame, node: ast.BoolOp, truths: bool = False) -> Any:
    def operand(each: ast.expr) -> Any:
        return as_value(condition(f, each)) if truths else f.lower(each)

    result = operand(node.values[0])
    for each in node.values[1:]:
        f.at(node)
        result = _go_on(f, result, isinstance(node.op, ast.And), partial(operand, each))
    return result


def _go_on(f: Frame, left: Any, if_true: bool, right: Any) -> Any:
    """`left and right()` or `left or right()`."""
    holds = truth(f.t, left)
    if not isinstance(holds, bool) and isinstance(left, Number) and left.type is BOOL:
        left = not if_true
    arms = (right, lambda: left)
    return choose(f.t, holds, *(arms if if_true else arms[::-1]), speculate=True)


@lowers(ast.Compare)
def _compare(f: Frame, node: ast.Compare) -> Any:
    def chain(left: Any, at: int) -> Any:
        right = f.lower(node.comparators[at])
        f.at(node)
        result = _comparison(f, node.ops[at], left, right)
        return result if at + 1 == len(node.ops) else _go_on(f, result, True, partial(chain, right, at + 1))

    return chain(f.lower(node.left), 0)


def _comparison(f: Frame, op: ast.cmpop, left: Any, right: Any) -> Any:
    t = f.t
    if type(op) in _COMPARISONS:
        return operators.binary(t, _COMPARISONS[type(op)], left, right)
    is_identity = isinstance(op, ast.Is | ast.IsNot)
    holds = operators.identical(t, left, right) if is_identity else operators.contains(t, right, left)
    return as_value(negated(t, holds) if isinstance(op, ast.IsNot | ast.NotIn) else holds)


@lowers(ast.ListComp, ast.GeneratorExp)
def _comprehension(f: Frame, node: ast.ListComp | ast.GeneratorExp) -> Any:
    """It is always unrolled."""
    t = f.t

    def items(clauses: Sequence[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            yield f.lower(node.elt)
            return
        stream: Any = unrolled(t, f.lower(clauses[0].iter))  # each item is read in its turn, for a helper may change it
        t.repeat(stream.length)
        for place in range(stream.length):
            assign(f, clauses[0].target, stream.item(place))
            if all(map(wanted, clauses[0].ifs)):
                yield from items(clauses[1:])

    def wanted(test: ast.expr) -> bool:
        holds = condition(f, test)
        if not isinstance(holds, bool):
            raise Refusal("a comprehension's condition must be known at compile time", "write a `for` loop")
        return holds

    own = {each.id for each in stored(clause.target for clause in node.generators) if isinstance(each, ast.Name)}
    hidden = {name: t.variables[name] for name in own if name in t.variables}
    declared, f.declared = f.declared, {name: each for name, each in f.declared.items() if name not in own}
    outer, t.unrolling = t.unrolling, t.unrolling or t.location
    made = tuple(items(node.generators))
    t.variables = {key: value for key, value in t.variables.items() if key not in own} | hidden
    f.declared, t.unrolling = declared, outer
    return t.new_list(made) if isinstance(node, ast.ListComp) else made
