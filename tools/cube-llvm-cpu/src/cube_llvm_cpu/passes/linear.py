"""An index as a sum of multiples of other values."""

from collections.abc import Container

from cube_ir.ir import Constant, Value
from cube_lower.facts import Sum

_DEPTH = 8


class Linear:
    """The sums hold modulo the index's type."""

    def __init__(self, whole: Container[Value] = ()) -> None:
        """The values in `whole` are not taken apart."""
        self._found: dict[Value, Sum] = {}
        self._whole = whole

    def of(self, index: Value, depth: int = _DEPTH) -> Sum:
        if isinstance(index, Constant):
            return Sum({}, index.value)
        if index not in self._found:
            found = self._expand(index, depth) if depth and index not in self._whole else None
            self._found[index] = found if found and len(found.terms) <= _DEPTH else Sum({index: 1}, 0)
        return self._found[index]

    def _expand(self, index: Value, depth: int) -> Sum | None:
        definition = index.definition
        if definition is None or definition.op not in ("add", "sub", "mul"):
            return None
        a, b = (self.of(operand, depth - 1) for operand in definition.operands)
        if definition.op != "mul":
            return a.plus(b, 1 if definition.op == "add" else -1)
        return None if b.terms else a.times(b.offset)
