"""The one meaning of the pure ops, shared by `sim` and by constant folding.

The rules for integers and bools are written with operators alone, so they serve Python ints and NumPy
arrays alike, and folding index arithmetic never has to import NumPy.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from cube_ir.ir import Constant, constant
from cube_ir.ops import OPS
from cube_ir.types import BOOL, Scalar

Rule = Callable[..., Any]


def _shift_count(type: Scalar, count: Any) -> tuple[Any, Any]:
    """A count that is safe to shift by, and whether it is the true one."""
    safe = count & type.bits - 1
    return safe, safe == count


def _shift_left(type: Scalar, value: Any, count: Any) -> Any:
    safe, true = _shift_count(type, count)
    return (value << safe) * true


def _shift_right(type: Scalar, value: Any, count: Any) -> Any:
    safe, true = _shift_count(type, count)
    return (value >> safe) * true - (value >> type.bits - 1 & 1) * ((value < 0) & (safe != count))


def _plain(rule: Rule) -> Rule:
    return lambda type, *operands: rule(*operands)


#: By op, `rule(operand type, *operands)`. The caller wraps the answer to the result's type.
INTEGER_RULES: dict[str, Rule] = {
    **{name: _plain(getattr(operator, f"__{name}__")) for name in "add sub mul neg abs and or xor eq ne lt le".split()},
    "not": lambda type, a: a ^ True if type is BOOL else ~a,
    "min": lambda type, a, b: b + (a - b) * (a < b),
    "max": lambda type, a, b: b + (a - b) * (a > b),
    "floor_div": lambda type, a, b: a // (b + (b == 0)) * (b != 0),
    "floor_mod": lambda type, a, b: a % (b + (b == 0)),
    "shl": _shift_left,
    "shr": _shift_right,
}


def fold(op: str, operands: Sequence[Constant], result: Scalar) -> Constant | None:
    """The result of an op on constants, or None if it must be left to run time."""
    row = OPS[op]
    if not (operands and row.exact and row.effects.speculate):
        return None
    type = operands[0].type
    if op == "select":
        return operands[1] if operands[0].bits else operands[2]
    if op == "bitcast":
        return Constant(result, operands[0].bits)
    if not type.is_float:
        if op in INTEGER_RULES:
            return constant(result, INTEGER_RULES[op](type, *(operand.value for operand in operands)))
        if op == "cast" and not result.is_float:
            return constant(result, operands[0].value)

    from cube_ir import arrays

    return arrays.to_constant(arrays.evaluate(op, [*map(arrays.from_constant, operands)], type, result), result)
