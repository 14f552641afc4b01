"""Finds a function's syntax tree, and refuses the Python that kernels do not have."""

import ast
import inspect
import warnings
from functools import lru_cache
from typing import Any

from cube.source import Source
from cube.tracing.guard_clauses import split_guards
from cube.tracing.liveness import Liveness, stored
from cube_ir import format
from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import Location

_OUTSIDE = "define it outside the kernel, with @cube.func"
_NO_EXCEPTIONS = "test with `if`, and stop with `assert`"

#: By the name of the node's class: what a user calls it, and what to write instead.
UNSUPPORTED = {
    "FunctionDef": ("a nested function ('def')", _OUTSIDE),
    "Lambda": ("'lambda'", _OUTSIDE),
    "ClassDef": ("'class'", "define it outside the kernel"),
    "AsyncFunctionDef": ("'async def'", ""),
    "Try": ("'try'", _NO_EXCEPTIONS),
    "TryStar": ("'try'", _NO_EXCEPTIONS),
    "Raise": ("'raise'", 'write `assert condition, "message"`'),
    "With": ("'with'", ""),
    "Delete": ("'del'", ""),
    "Import": ("'import'", "import it outside the kernel"),
    "ImportFrom": ("'import'", "import it outside the kernel"),
    "Global": ("'global'", "a kernel reads globals freely; to give a result, store it in an array"),
    "Nonlocal": ("'nonlocal'", "a kernel reads closures freely; to give a result, store it in an array"),
    "Yield": ("'yield'", "store the results in an array"),
    "YieldFrom": ("'yield from'", "store the results in an array"),
    "Await": ("'await'", ""),
    "Dict": ("a dict", "use a named tuple, or make the dict in cube.comptime(...)"),
    "DictComp": ("a dict comprehension", "make the dict in cube.comptime(...)"),
    "Set": ("a set", "use a tuple"),
    "SetComp": ("a set comprehension", "use a list"),
    "TypeAlias": ("'type'", "define it outside the kernel"),
    "MatchMapping": ("a mapping pattern", "match on constants"),
    "MatchClass": ("a class pattern", "match on constants"),
    "MatchStar": ("a starred pattern", "match on constants"),
}


class Definition:
    """One function's tree and what is known of it before any lowering."""

    def __init__(self, node: ast.FunctionDef, file: str, lines: list[str]) -> None:
        split_guards(node)
        self.node = node
        self.file = format.unicode(file)
        self.lines = lines
        parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        assigned = [target.id for target in stored(node.body) if isinstance(target, ast.Name)]
        self.locals = dict.fromkeys(parameters + assigned)
        self.liveness = Liveness(node.body, self.locals)
        self._spans: dict[ast.AST, tuple[Any, ...]] = {}

    def locate(self, node: Any, caller: Location | None = None) -> Location:
        if node not in self._spans:
            self._spans[node] = self._span(node)
        return Location._make((*self._spans[node], caller))

    def _span(self, node: Any) -> tuple[Any, ...]:
        text = self.lines[node.lineno - 1]
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():  # the tree counts bytes
            start, end = (len(text.encode()[:at].decode()) for at in (start, end))
        return self.file, node.lineno, start, end or len(text), text, self.node.name


def definition_of(source: Source, caller: Location | None = None) -> Definition:
    code = source.function.__code__
    text = "".join(source.lines)
    found = _definition(text, code.co_filename, code.co_name, code.co_firstlineno)
    if found:
        return found
    where = Location(format.unicode(code.co_filename), code.co_firstlineno, caller=caller)
    if code.co_name == "<lambda>":
        raise CompileError(Diagnostic("a 'lambda' cannot be a kernel or a helper", where, fix="write it with def"))
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError(Diagnostic("'async def' is not supported in a kernel", where, fix="write it with def"))
    if text:
        message = f"the source of '{code.co_name}' has changed since Python loaded it"
        raise CompileError(Diagnostic(message, where, fix="reload the module, or restart Python"))
    fix = "put it in a .py file or a notebook cell; Python keeps no source for `python -c`, standard input or exec()"
    if code.co_filename in ("<timed exec>", "<magic-timeit>"):
        fix = "define it in a cell of its own; IPython keeps no source under %%time or %%timeit"
    raise CompileError(Diagnostic(f"the source of '{code.co_name}' is not available", where, fix=fix))


@lru_cache(maxsize=512)
def _definition(text: str, file: str, name: str, line: int) -> Definition | None:
    lines, functions = _parse(text, file)
    node = functions.get((name, line))
    return Definition(node, file, lines) if node else None


@lru_cache(maxsize=16)
def _parse(text: str, file: str) -> tuple[list[str], dict[tuple[str, int], ast.FunctionDef]]:
    """The lines, and the functions by name and first line. A `Definition` edits its tree, so no files share one."""
    text = text.removeprefix("\ufeff")
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file
            pending: list[ast.AST] = [ast.parse(text)]
    except (SyntaxError, ValueError):
        pending = []
    functions = {}
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            functions[node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])] = node
        pending += [inner for inner in ast.iter_child_nodes(node) if not isinstance(inner, ast.expr)]
    return [line.rstrip() for line in text.split("\n")], functions
