"""Which variables may still be read after each statement. Only those are joined or carried round a loop."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cube.tracing.values import Variables

Loop = ast.For | ast.While


def stored(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """The targets of the assignments in the nodes, at any depth. A comprehension's variables are its own."""
    pending = [*nodes]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield node
        elif isinstance(node, ast.MatchAs | ast.MatchStar) and node.name:
            yield ast.Name(node.name)
        pending += [node.iter, *node.ifs] if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)


class _Jumps(NamedTuple):
    """What is live where each leads."""

    on_break: int = 0
    on_continue: int = 0


class Liveness:
    """A set of variables is an integer with a bit for each."""

    def __init__(self, body: Sequence[ast.stmt], names: Iterable[str]) -> None:
        self.bits = {name: 1 << place for place, name in enumerate(names)}
        self.after: dict[ast.stmt, int] = {}  # for `break` and `continue`, where they lead
        self.head: dict[ast.stmt, int] = {}  # at the start of each of a loop's iterations
        self._block(body, 0, _Jumps())

    def keep(self, variables: Variables, live: int) -> Variables:
        bits = self.bits
        return {key: value for key, value in variables.items() if not isinstance(key, str) or bits[key] & live}

    def _block(self, body: Sequence[ast.stmt], live: int, jumps: _Jumps | None) -> int:
        """What is live before the block. Without `jumps` that is only what it reads itself, and nothing is noted."""
        for statement in reversed(body):
            if jumps and isinstance(statement, ast.Break | ast.Continue):
                live = jumps.on_break if isinstance(statement, ast.Break) else jumps.on_continue
            elif isinstance(statement, ast.Break | ast.Continue | ast.Return):
                live = 0
            if jumps:
                self.after[statement] = live
            live = self._before(statement, live, jumps)
        return live

    def _before(self, node: ast.stmt, live: int, jumps: _Jumps | None) -> int:
        match node:
            case ast.If():
                return (
                    self._read(node.test) | self._block(node.body, live, jumps) | self._block(node.orelse, live, jumps)
                )
            case ast.Match():
                before = live | self._read(node.subject)
                for case in node.cases:
                    before |= self._read(case.pattern, case.guard) | self._block(case.body, live, jumps)
                return before
            case ast.For() | ast.While():
                inside = self._block(node.body, 0, None)
                if isinstance(node, ast.For):
                    inside = inside & ~self._bound(node.target) | self._read(node.target)
                else:
                    inside |= self._read(node.test)
                head = live | inside | self._block(node.orelse, live, jumps)
                if jumps:
                    self.head[node] = head
                    self._block(node.body, head, _Jumps(live, head))
                return head | self._read(node.iter) if isinstance(node, ast.For) else head
            case ast.Assign():
                live &= ~self._bound(*node.targets)
            case ast.AnnAssign(value=ast.expr()):
                live &= ~self._bound(node.target)
            case ast.AugAssign():
                live |= self._bound(node.target)
        return live | self._read(node)

    def _read(self, *nodes: ast.AST | None) -> int:
        found = 0
        for node in filter(None, nodes):
            for inner in ast.walk(node):
                if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load):
                    found |= self.bits.get(inner.id, 0)
        return found

    def _bound(self, *targets: ast.expr) -> int:
        found = 0
        for target in targets:
            if isinstance(target, ast.Name):
                found |= self.bits[target.id]
            elif isinstance(target, ast.Tuple | ast.List):
                found |= self._bound(*target.elts)
        return found
