"""Makes a failing case small, one edit of its syntax tree at a time.

An edit may break the kernel or bring in a race. It is then refused, for the case fails in another way.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Edit = tuple[Any, str, Any]  # a node, one of its fields, and the new value


def shrink(source: str, still_fails: Callable[[str], bool]) -> str:
    tree, refused = ast.parse(source), set()
    while True:
        before = source
        for edits in (_launch_edits, _statement_edits, _expression_edits):
            place = 0
            while place < len(candidates := [*edits(tree)]):
                with _tried(*candidates[place]):
                    text = _render(tree)
                if text not in refused and len(text) <= len(source) and text != source and still_fails(text):
                    source, tree = text, ast.parse(text)
                else:
                    refused.add(text)
                    place += 1
        if source == before:
            return source


@contextmanager
def _tried(node: ast.AST, field: str, value: Any) -> Iterator[None]:
    old = getattr(node, field)
    setattr(node, field, value)
    yield
    setattr(node, field, old)


def _table(tree: ast.Module, name: str) -> ast.Assign:
    return next(node for node in tree.body if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name)


def _literal(value: object) -> ast.expr:
    return ast.parse(repr(value), mode="eval").body


def _render(tree: ast.Module) -> str:
    """The source, without the parameters, helpers and classes that nothing uses."""
    tree = ast.parse(ast.unparse(tree))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    used = set()
    for function in functions:
        used |= {node.id for node in ast.walk(function) if isinstance(node, ast.Name)} - {function.name}
    table = _table(tree, "ARGUMENTS")
    arguments = ast.literal_eval(table.value)
    used |= {other for name, other in arguments.items() if name in used and isinstance(other, str)}
    table.value = _literal({name: value for name, value in arguments.items() if name in used})
    functions[-1].args.args = [parameter for parameter in functions[-1].args.args if parameter.arg in used]
    tree.body = [node for node in tree.body if node not in functions[:-1] or node.name in used]
    for node in tree.body:
        if isinstance(node, ast.ImportFrom):
            node.names = [alias for alias in node.names if alias.name in used] or node.names[:1]
    return ast.unparse(tree) + "\n"


def _launch_edits(tree: ast.Module) -> Iterator[Edit]:
    table = _table(tree, "LAUNCH")
    launch = ast.literal_eval(table.value)
    for key in ("cubes", "units"):
        for size in (1, 2, 8):
            if (size, 1, 1) < launch[key] and launch[key][0] >= size:
                yield table, "value", _literal({**launch, key: (size, 1, 1)})
    table = _table(tree, "ARGUMENTS")
    arguments = ast.literal_eval(table.value)
    for name, described in arguments.items():
        if isinstance(described, tuple) and len(described) == 3:
            yield table, "value", _literal({**arguments, name: (*described[:2], "packed")})


def _nodes(tree: ast.Module) -> Iterator[ast.AST]:
    for function in tree.body[::-1]:
        if isinstance(function, ast.FunctionDef):
            yield function
            yield from (node for statement in function.body for node in ast.walk(statement))


def _statement_edits(tree: ast.Module) -> Iterator[Edit]:
    for node in _nodes(tree):
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            if not isinstance(block, list):
                continue
            for place, statement in reversed([*enumerate(block)]):
                inside = [getattr(statement, "body", []), getattr(statement, "orelse", [])]
                inside += [case.body for case in getattr(statement, "cases", ())]
                for kept in ([], *filter(None, inside)):
                    rest = block[:place] + kept + block[place + 1 :]
                    yield node, field, rest or [ast.Pass()] * (field == "body")


def _expression_edits(tree: ast.Module) -> Iterator[Edit]:
    for node in _nodes(tree):
        if isinstance(node, ast.pattern | ast.FunctionDef):
            continue
        for field, value in ast.iter_fields(node):
            if field == "func" or (field == "value" and isinstance(node, ast.Subscript | ast.Attribute)):
                continue
            if isinstance(value, list):
                for place, item in enumerate(value):
                    yield from ((node, field, [*value[:place], new, *value[place + 1 :]]) for new in _simpler(item))
            else:
                yield from ((node, field, new) for new in _simpler(value))


def _simpler(node: Any) -> Iterator[ast.expr]:
    written = isinstance(getattr(node, "ctx", None), ast.Store)
    if not isinstance(node, ast.expr) or isinstance(node, ast.Constant | ast.Slice | ast.Tuple) or written:
        return
    yield from (ast.Constant(0), ast.Constant(1))
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        operands = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        yield from (operand for operand in operands if isinstance(operand, ast.expr))
