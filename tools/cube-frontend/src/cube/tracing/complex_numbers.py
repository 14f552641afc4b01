"""Complex arithmetic, written out on the real and imaginary parts."""

import math
from typing import Any

from cube.tracing.conversions import converted, scalar
from cube.tracing.promotion import floating, parts_of
from cube.tracing.trace import Trace
from cube.tracing.values import Complex, Number, Refusal, assemble
from cube.types import Kind
from cube_ir.ir import Value

Pair = list[Value]


def kind_for(t: Trace, *values: Any) -> Kind:
    # The literal lifts half floats to f32: there is no complex type of them.
    return floating(t, [0.0, *(part for value in values for part in parts_of(value))])._replace(complex=True)


def binary(t: Trace, op: str, a: Any, b: Any, symbol: str) -> Any:
    kind = kind_for(t, a, b)
    x, y = converted(t, a, kind), converted(t, b, kind)
    if op in ("eq", "ne"):
        return Number(t("and" if op == "eq" else "or", t(op, x[0], y[0]), t(op, x[1], y[1])))
    if op in ("add", "sub"):
        result = [t(op, x[0], y[0]), t(op, x[1], y[1])]
    elif op in ("mul", "truediv") and not isinstance(b, Complex | complex):
        result = [t("mul" if op == "mul" else "div", part, y[0]) for part in x]
    elif op == "mul":
        result = _multiply(t, x, y) if isinstance(a, Complex | complex) else [t("mul", x[0], part) for part in y]
    elif op == "truediv":
        result = _divide(t, x, y)
    elif op == "pow":
        result = _power(t, x, y, b, converted(t, 1, kind))
    else:
        raise Refusal(f"complex numbers have no '{symbol}'")
    return assemble(kind, result)


def unary(t: Trace, op: str, value: Any) -> Any:
    """An operator, or a maths function by its op's name."""
    kind = kind_for(t, value)
    real, imag = x = converted(t, value, kind)
    match op:
        case "abs" | "angle":
            return Number(t("hypot", real, imag) if op == "abs" else t("atan2", imag, real), kind.weak)
        case "isnan" | "isinf":
            return Number(t("or", t(op, real), t(op, imag)))
        case "pos":
            result = x
        case "neg" | "conjugate":
            result = [t("neg", real) if op == "neg" else real, t("neg", imag)]
        case "exp" | "log" | "sqrt":
            result = {"exp": _exp, "log": _log, "sqrt": _sqrt}[op](t, x)
        case "sin" | "cos":
            second = t("mul", t("cos" if op == "sin" else "sin", real), t("sinh", imag))
            result = [t("mul", t(op, real), t("cosh", imag)), second if op == "sin" else t("neg", second)]
        case _:
            raise Refusal(f"'{op}' is not defined for complex numbers in a kernel", "work on .real and .imag")
    return assemble(kind, result)


def conjugate(t: Trace, value: Any) -> Any:
    return unary(t, "conjugate", value) if isinstance(value, Complex | complex) else value


def _multiply(t: Trace, x: Pair, y: Pair) -> Pair:
    return [
        t("sub", t("mul", x[0], y[0]), t("mul", x[1], y[1])),
        t("add", t("mul", x[0], y[1]), t("mul", x[1], y[0])),
    ]


def _divide(t: Trace, x: Pair, y: Pair) -> Pair:
    """Smith's method: dividing through by the divisor's larger part keeps its square from overflowing."""
    wide = t("le", t("abs", y[1]), t("abs", y[0]))
    large, small = t("select", wide, y[0], y[1]), t("select", wide, y[1], y[0])
    first, second = t("select", wide, x[0], x[1]), t("select", wide, x[1], x[0])
    zero = t("eq", large, 0)
    ratio = t("select", zero, 0, t("div", small, large))
    scale = t("add", large, t("mul", small, ratio))
    across = t("mul", first, ratio)
    imag = t("select", wide, t("sub", second, across), t("sub", across, second))
    return [t("div", t("add", first, t("mul", second, ratio)), scale), t("div", imag, scale)]


def _power(t: Trace, x: Pair, y: Pair, exponent: Any, one: Pair) -> Pair:
    if isinstance(exponent, int) and abs(exponent) <= 100:
        result = x if exponent else one
        for bit in bin(abs(exponent))[3:]:
            result = _multiply(t, result, result)
            result = _multiply(t, result, x) if bit == "1" else result
        return _divide(t, one, result) if exponent < 0 else result
    general = _exp(t, _multiply(t, y, _log(t, x)))
    base_is_zero, power_is_zero = (t("and", t("eq", z[0], 0), t("eq", z[1], 0)) for z in (x, y))
    vanishes = t("and", base_is_zero, t("lt", 0, y[0]))
    return [t("select", power_is_zero, a, t("select", vanishes, 0, b)) for a, b in zip(one, general, strict=True)]


def _exp(t: Trace, x: Pair) -> Pair:
    size = t("exp", x[0])
    return [t("mul", size, t("cos", x[1])), t("select", t("eq", x[1], 0), x[1], t("mul", size, t("sin", x[1])))]


def _log(t: Trace, x: Pair) -> Pair:
    return [t("log", t("hypot", *x)), t("atan2", x[1], x[0])]


def _sqrt(t: Trace, x: Pair) -> Pair:
    real, imag = x
    large = t("sqrt", t("add", t("mul", t("abs", real), 0.5), t("mul", t("hypot", real, imag), 0.5)))
    small = t("select", t("eq", large, 0), 0, t("div", t("abs", imag), t("mul", large, 2)))
    small = t("select", t("isinf", imag), scalar(t, math.inf, real.scalar), small)
    right = t("le", 0, real)
    return [t("select", right, large, small), t("copysign", t("select", right, small, large), imag)]
