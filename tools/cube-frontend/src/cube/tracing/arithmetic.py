"""Python's operators on numbers and vectors. They go by their names in the `operator` module."""

from functools import partial
from typing import Any

from cube.tracing import complex_numbers
from cube.tracing.conversions import as_number, lanewise, scalar
from cube.tracing.promotion import common, floating
from cube.tracing.trace import Trace
from cube.tracing.values import Complex, Lanes, Number, Refusal, Spread, describe, plain
from cube_ir.ir import Constant, Value, constant
from cube_ir.types import BOOL, I64, U64, integer

SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^", "neg": "-", "pos": "+", "invert": "~",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "abs": "abs",
}  # fmt: skip
MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def binary(t: Trace, op: str, a: Any, b: Any) -> Any:
    a, b = as_number(t, a), as_number(t, b)
    if op == "matmul":
        raise Refusal("'@' is not supported in a kernel", "for two vectors write cube.dot(a, b)")
    if isinstance(a, Lanes) or isinstance(b, Lanes):
        return lanewise(partial(binary, t, op), a, b)
    if isinstance(a, Complex | complex) or isinstance(b, Complex | complex):
        return complex_numbers.binary(t, op, a, b, SYMBOLS[op])
    if op in MIRRORED:
        return Number(_compare(t, op, a, b))
    result = _shift(t, op, a, b) if op.endswith("shift") else _arithmetic(t, op, a, b)
    result.loose = all(value.loose for value in (a, b) if isinstance(value, Number)) and bool(t.settling)
    return result


def _arithmetic(t: Trace, op: str, a: Any, b: Any) -> Number:
    bitwise = op in ("and", "or", "xor")
    if bitwise and common(t, (a, b), narrow=True).scalar is BOOL:
        return Number(t(op, scalar(t, a, BOOL), scalar(t, b, BOOL)))
    negative_power = op == "pow" and isinstance(b, int) and b < 0
    kind = floating(t, (a, b)) if op == "truediv" or negative_power else common(t, (a, b))
    type = kind.scalar
    if bitwise and type.is_float:
        meant = "a power is written **" if op == "xor" else f"conditions are joined by `{op}`"
        raise Refusal(f"'{SYMBOLS[op]}' needs integers, not {kind}", f"{meant}; cube.bitcast gives a float's bits")
    x, y = scalar(t, a, type), scalar(t, b, type)
    if op == "pow":
        return Number(_power(t, x, y, plain(b)), kind.weak)
    if op in ("floordiv", "mod") and not type.is_float and t.options.bounds == "checked":
        t.check(Number(t("ne", y, 0)), "zero_divisor", "integer division or modulo by zero")
    return Number(t({"truediv": "div", "floordiv": "floor_div", "mod": "floor_mod"}.get(op, op), x, y), kind.weak)


def _power(t: Trace, base: Value, exponent: Value, known: Any) -> Value:
    type = base.scalar
    one = scalar(t, 1, type)
    # For floats, up to three roundings stay within `pow`'s own error bound.
    if isinstance(known, int | float) and (known in (0, 1, 2, 3, 4) if type.is_float else known >= 0):
        result = base if known else one
        for bit in bin(int(known))[3:]:
            result = t("mul", result, result)
            result = t("mul", result, base) if bit == "1" else result
        return result
    if type.is_float:
        return t("pow", base, exponent)
    if type.is_signed:
        t.check(Number(t("le", 0, exponent)), "value", "an integer cannot be raised to a negative power")

    if base == constant(type, 2):
        return t("shl", one, exponent)

    def step(result: Value, square: Value, left: Value) -> list[Value]:
        t.append("break_if", [t("le", left, 0), result, square, left])
        odd = t("ne", t("and", left, 1), 0)
        return [t("select", odd, t("mul", result, square), result), t("mul", square, square), t("shr", left, 1)]

    return t.loop([one, base, exponent], step)[0]


def _shift(t: Trace, op: str, a: Any, b: Any) -> Number:
    if any(common(t, (value,)).scalar.is_float for value in (a, b)):
        raise Refusal(f"'{SYMBOLS[op]}' needs integers, not {describe(a)} and {describe(b)}")
    type = common(t, (a if isinstance(a, Number) else b,)).scalar
    if not isinstance(b, Number):
        count: Value = constant(type, b if 0 <= b < type.bits else type.bits)
    elif b.type.bits > type.bits:  # a plain cast could bring a huge count back into range
        count = t.cast(t("min", t.cast(b.ir, integer(b.type.bits, signed=False)), type.bits), type)
    else:
        count = t.cast(b.ir, type)
    return Number(t("shl" if op == "lshift" else "shr", scalar(t, a, type), count))


def _compare(t: Trace, op: str, a: Any, b: Any) -> Value:
    if op in ("gt", "ge"):
        op, a, b = MIRRORED[op], b, a
    if isinstance(a, Number) and isinstance(b, Number):
        if U64 in (a.type, b.type) and (a.type.is_signed or b.type.is_signed):
            # Exact, as in NumPy: a negative value is below every u64.
            negative = t("lt", (a if a.type.is_signed else b).ir, 0)
            if_negative = op == "ne" or (op != "eq" and a.type.is_signed)
            return t("select", negative, constant(BOOL, if_negative), t(op, t.cast(a.ir, U64), t.cast(b.ir, U64)))
        a, b = Number(a.ir, a.weak), Number(b.ir, b.weak)  # comparing teaches a loop nothing about its types
    type = common(t, (a, b), narrow=True).scalar
    if type.bits < 32 and (type is not BOOL or op in ("lt", "le")):
        type = common(t, (a, b)).scalar
    return t(op, scalar(t, a, type), scalar(t, b, type))


def unary(t: Trace, op: str, value: Any) -> Any:
    """`neg`, `pos`, `invert` or `abs`."""
    value = as_number(t, value)
    if isinstance(value, Lanes | Spread):
        return lanewise(partial(unary, t, op), value)
    if isinstance(value, Complex | complex) and op != "invert":
        return complex_numbers.unary(t, op, value)
    if isinstance(value, Number) and value.type is BOOL and op == "invert":
        return Number(t("not", value.ir))
    kind = common(t, (value,))
    if op == "invert" and kind.scalar.is_float:
        raise Refusal(f"'~' needs an integer, not {kind}")
    x = scalar(t, value, kind.scalar)
    result = x if op == "pos" else t("not" if op == "invert" else op, x)
    return Number(result, kind.weak, loose=isinstance(value, Number) and value.loose)


def nonzero(t: Trace, value: Number | Complex) -> bool | Value:
    """A number's truth: Python's bool if it is known."""
    if isinstance(value, Complex):
        result = t("or", t.cast(value.real.ir, BOOL), t.cast(value.imag.ir, BOOL))
    elif value.type is I64:
        result = t("ne", value.ir, 0)
    else:
        result = t.cast(value.ir, BOOL)
    return bool(result.bits) if isinstance(result, Constant) else result
