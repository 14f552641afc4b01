"""The maths library, under its `cube`, `math`, NumPy and builtin spellings."""

import math
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

from cube.tracing import complex_numbers, operators
from cube.tracing.annotations import kind_in
from cube.tracing.conversions import as_number, bitcast, convert, lanewise, scalar
from cube.tracing.flow import choose
from cube.tracing.iteration import items_of
from cube.tracing.library import RULES, implements
from cube.tracing.promotion import common, floating
from cube.tracing.structure import as_record
from cube.tracing.trace import Trace
from cube.tracing.values import (
    LITERALS,
    Complex,
    Lanes,
    List,
    Number,
    Refusal,
    Spread,
    describe,
    kind_of,
    plain,
    scalars,
)
from cube.types import Kind
from cube_ir.ir import Value
from cube_ir.ops import BINARY_MATHS, UNARY_MATHS
from cube_ir.types import BF16, BOOL, F16, F32, F64, I32, I64, U32

Rule = Callable[..., Any]

_NUMPY_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "asinh": "arcsinh",
                "acosh": "arccosh", "atanh": "arctanh", "pow": "power", "abs": "absolute", "clamp": "clip"}  # fmt: skip


def _elementwise(rule: Rule, arity: int, *names: str) -> None:
    """Registers a rule on scalars. It runs lane by lane on vectors, and gives Python's numbers for Python's."""

    def lifted(t: Trace, /, *values: Any) -> Any:
        if len(values) != arity:
            raise Refusal(f"{names[0]} takes {arity} argument{'s' * (arity > 1)}, but is given {len(values)}")
        if not all(isinstance(value, LITERALS) for value in values):
            return lanewise(partial(rule, t), *(as_number(t, value) for value in values))
        outer, t.float, t.folds_all = (t.float, t.folds_all), Kind(F64, weak=True), True
        result = rule(t, *values)
        t.float, t.folds_all = outer
        return complex(*map(plain, scalars(result))) if isinstance(result, Complex) else plain(result)

    RULES.update(dict.fromkeys(names, lifted))


def _spellings(name: str) -> tuple[str, ...]:
    return f"cube.{name}", f"math.{name}", f"numpy.{_NUMPY_NAMES.get(name, name)}"


def _float_op(op: str, t: Trace, *values: Any, **attributes: Any) -> Any:
    if any(isinstance(value, Complex | complex) for value in values):
        if op == "pow":
            return operators.binary(t, op, *values)
        return complex_numbers.unary(t, op, values[0])
    kind = floating(t, values)
    operands = [scalar(t, value, kind.scalar) for value in values]
    result = t(op, *operands, **attributes)
    return Number(result, kind.weak and result.scalar.is_float)


def _complex_op(op: str, t: Trace, value: Any) -> Any:
    return complex_numbers.unary(t, op, value)


def _rounding(op: str, t: Trace, value: Any) -> Any:
    return value if not common(t, [value]).scalar.is_float else _float_op(op, t, value)


def _integer_op(op: str, t: Trace, *values: Any) -> Number:
    """These depend on the width, so narrow integers stay as they are."""
    type = common(t, values, narrow=True).scalar
    if not type.is_integer:
        raise Refusal(f"cube.{op} needs integers, not {' and '.join(map(describe, values))}")
    return Number(t(op, *(scalar(t, value, type) for value in values)))


def _first_set(t: Trace, value: Any) -> Number:
    zeros = _integer_op("trailing_zeros", t, value).ir
    return Number(t("select", t("eq", zeros, zeros.scalar.bits), 0, t("add", zeros, 1)))


def _dp4a(t: Trace, a: Any, b: Any, total: Any) -> Number:
    types = {value.type for value in (a, b) if isinstance(value, Number)} or {I32}
    if types not in ({I32}, {U32}):
        raise Refusal(f"cube.dp4a needs two i32 or two u32, not {describe(a)} and {describe(b)}")
    (type,) = types
    for value in a, b, total:
        common(t, [value])  # refuses what is no number
    return Number(t("dp4a", *(scalar(t, value, type) for value in (a, b, total))))


def _extreme(op: str, nan: str, t: Trace, a: Any, b: Any) -> Number:
    """`nan` says what a NaN does: it is "skipped", it "spreads", or it keeps the "first" as in Python."""
    kind = common(t, (a, b), narrow=True)
    if kind.scalar is BOOL:
        return Number(t("and" if op == "min" else "or", scalar(t, a, BOOL), scalar(t, b, BOOL)))
    kind = common(t, (a, b))
    x, y = scalar(t, a, kind.scalar), scalar(t, b, kind.scalar)
    if nan == "skipped" or not kind.scalar.is_float:
        return Number(t(op, x, y), kind.weak)
    second: Value = t("lt", y, x) if op == "min" else t("lt", x, y)
    chosen = t("select", second, y, x)  # which is one instruction on x86
    if nan == "spreads":  # with `y` for the NaN, LLVM would join the two choices into a slower one
        chosen = t("select", t("isnan", y), scalar(t, math.nan, kind.scalar), chosen)
    return Number(chosen, kind.weak)


def _clamp(nan: str, t: Trace, value: Any, low: Any, high: Any) -> Number:
    return _extreme("min", nan, t, _extreme("max", nan, t, value, low), high)


def _scaled(factor: float, t: Trace, value: Any) -> Any:
    kind = floating(t, [value])
    return convert(t, operators.binary(t, "mul", value, factor), kind)


def _is_finite(t: Trace, value: Any) -> Number:
    return Number(t("not", t("or", _float_op("isnan", t, value).ir, _float_op("isinf", t, value).ir)))


def _fmod(t: Trace, a: Any, b: Any) -> Any:
    """C's remainder, which has the sign of `a`."""
    kind = floating(t, (a, b))
    x, y = (scalar(t, value, kind.scalar) for value in (a, b))
    return Number(t("copysign", t("floor_mod", t("abs", x), t("abs", y)), x), kind.weak)


def _sign(t: Trace, value: Any) -> Number:
    kind = common(t, [value])
    x, zero, one = (scalar(t, each, kind.scalar) for each in (value, 0, 1))
    rest = t("select", t("eq", x, zero), zero, x)  # a NaN stays
    return Number(t("select", t("lt", zero, x), one, t("select", t("lt", x, zero), t("neg", one), rest)), kind.weak)


def _logical(op: str, t: Trace, *values: Any) -> Number:
    return Number(t(op, *(convert(t, value, Kind(BOOL), explicit=True).ir for value in values)))


def _select(t: Trace, condition: Any, first: Any, second: Any) -> Any:
    if isinstance(condition, Lanes | Spread):
        return lanewise(partial(_select, t), condition, first, second)
    holds = operators.truth(t, condition)
    if isinstance(holds, bool) and not isinstance(condition, Number):
        return first if holds else second
    # Even a folded condition gives the type that both values share.
    return choose(t, holds if isinstance(holds, Value) else t.cast(condition.ir, BOOL), lambda: first, lambda: second)


for _op in (*UNARY_MATHS, *BINARY_MATHS, "sqrt", "isnan", "isinf", "copysign", "fma"):
    _arity = 3 if _op == "fma" else 2 if _op in (*BINARY_MATHS, "copysign") else 1
    _elementwise(partial(_float_op, _op), _arity, *_spellings(_op))
    _flags: dict[str, Any] = {"fast": True} if _op != "sqrt" else {}
    _elementwise(partial(_float_op, _op, **_flags), _arity, f"cube.fast.{_op}")
for _op in ("floor", "ceil", "trunc", "round"):
    _elementwise(partial(_rounding, _op), 1, *_spellings(_op))
for _op in ("count_ones", "reverse_bits", "leading_zeros", "trailing_zeros"):
    _elementwise(partial(_integer_op, _op), 1, f"cube.{_op}")
for _op in ("mul_hi", "saturating_add", "saturating_sub"):
    _elementwise(partial(_integer_op, _op), 2, f"cube.{_op}")
for _op in ("min", "max"):
    _elementwise(partial(_extreme, _op, "skipped"), 2, f"cube.f{_op}", f"numpy.f{_op}")
    _elementwise(partial(_extreme, _op, "spreads"), 2, f"cube.{_op}imum", f"numpy.{_op}imum")
for _op in ("and", "or", "xor", "not"):
    _elementwise(partial(_logical, _op), 1 if _op == "not" else 2, f"numpy.logical_{_op}")
_elementwise(_fmod, 2, "math.fmod")
_elementwise(_sign, 1, "numpy.sign")
_elementwise(_first_set, 1, "cube.find_first_set")
_elementwise(_dp4a, 3, "cube.dp4a")
_elementwise(_is_finite, 1, *_spellings("isfinite"), "cmath.isfinite")
_elementwise(partial(_clamp, "first"), 3, "cube.clamp")
_elementwise(partial(_clamp, "spreads"), 3, "numpy.clip")
_elementwise(partial(_scaled, 180 / math.pi), 1, *_spellings("degrees"), "numpy.rad2deg")
_elementwise(partial(_scaled, math.pi / 180), 1, *_spellings("radians"), "numpy.deg2rad")
_elementwise(partial(_float_op, "abs"), 1, "math.fabs", "numpy.fabs")
for _op in ("sqrt", "exp", "log", "sin", "cos", "isnan", "isinf"):  # of a real number too, these work on a complex one
    _elementwise(partial(_complex_op, _op), 1, f"cmath.{_op}")
_elementwise(partial(_complex_op, "angle"), 1, "numpy.angle", "cmath.phase")
_elementwise(complex_numbers.conjugate, 1, "numpy.conjugate")
RULES["numpy.rint"] = RULES["cube.round"]
RULES["cube.select"] = lambda t, condition, if_true, if_false: _select(t, condition, if_true, if_false)
RULES["numpy.where"] = RULES["cube.select"]
RULES["numpy.square"] = lambda t, value, /: operators.binary(t, "mul", value, value)
RULES |= dict.fromkeys(("builtins.abs", "cube.abs", "numpy.absolute"), lambda t, x, /: operators.unary(t, "abs", x))
RULES |= dict.fromkeys(("builtins.pow", "numpy.power"), lambda t, x, y, /: operators.binary(t, "pow", x, y))


@implements("math.log")
def _log(t: Trace, value: Any, base: Any = None, /) -> Any:
    log = partial(RULES["cube.log"], t)
    return log(value) if base is None else operators.binary(t, "truediv", log(value), log(base))


@implements("builtins.round")
def _round(t: Trace, value: Any, /) -> Any:
    """Python's gives an integer."""
    rounded = RULES["cube.round"](t, value)
    return lanewise(lambda lane: convert(t, lane, Kind(I64), explicit=True) if lane.type.is_float else lane, rounded)


@implements("builtins.divmod", "numpy.divmod")
def _divmod(t: Trace, a: Any, b: Any, /) -> tuple[Any, Any]:
    return operators.binary(t, "floordiv", a, b), operators.binary(t, "mod", a, b)


def _python_extreme(op: str, t: Trace, first: Any, /, *others: Any) -> Any:
    def pair(a: Any, b: Any) -> Any:
        if isinstance(a, int | float) and isinstance(b, int | float):
            return min(a, b) if op == "min" else max(a, b)
        if isinstance(a, tuple | list | List) or as_record(t, a):
            is_better = operators.truth(t, operators.binary(t, "lt" if op == "min" else "gt", b, a))
            return choose(t, is_better, lambda: b, lambda: a)
        return lanewise(partial(_extreme, op, "first", t), as_number(t, a), as_number(t, b))

    values = (first, *others) if others else items_of(t, first)
    if not values:
        raise Refusal(f"{op} is given no values")
    return reduce(pair, values)


RULES |= {f"builtins.{op}": partial(_python_extreme, op) for op in ("min", "max")}


@implements("cube.bitcast")
def _bitcast(t: Trace, value: Any, dtype: Any) -> Any:
    kind = kind_in(t, dtype)
    if kind is None:
        raise Refusal("cube.bitcast needs a value and then a type", "write cube.bitcast(value, u32) or the like")
    if isinstance(value, Lanes) and not kind.lanes and kind.size == kind_of(value).part.size and not value.packed:
        return lanewise(lambda lane: bitcast(t, lane, kind), value)
    return bitcast(t, value, kind)


def widened(t: Trace, value: Any) -> Any:
    """Half floats as f32, in which their sums accumulate."""
    if isinstance(value, Number | Lanes) and kind_of(value).scalar in (F16, BF16):
        return convert(t, value, kind_of(value)._replace(scalar=F32))
    return value


@implements("builtins.sum", "cube.sum")
def _sum(t: Trace, values: Any, /, start: Any = None) -> Any:
    items = [widened(t, item) for item in ([] if start is None else [start]) + [*items_of(t, values)]]
    return reduce(partial(operators.binary, t, "add"), items if items[1:] else [0, *items])


RULES["numpy.sum"] = lambda t, values, /: _sum(t, values)  # its second argument would be an axis


@implements("math.prod")
def _product(t: Trace, values: Any, /, *, start: Any = 1) -> Any:
    return reduce(partial(operators.binary, t, "mul"), items_of(t, values), start)


def _on_vectors(rule: Rule) -> Rule:
    @wraps(rule)
    def checked(t: Trace, *vectors: Any) -> Any:
        if not all(isinstance(vector, Lanes) for vector in vectors):
            raise Refusal(f"cube.{rule.__name__} needs vectors, not {' and '.join(map(describe, vectors))}")
        return rule(t, *vectors)

    return checked


@implements("cube.dot", "numpy.dot")
@_on_vectors
def dot(t: Trace, a: Lanes, b: Lanes, /) -> Any:
    return _sum(t, operators.binary(t, "mul", widened(t, a), widened(t, b)))


@implements("cube.magnitude")
@_on_vectors
def magnitude(t: Trace, vector: Lanes, /) -> Any:
    return _float_op("sqrt", t, dot(t, vector, vector))


@implements("cube.normalize")
@_on_vectors
def normalize(t: Trace, vector: Lanes, /) -> Any:
    return operators.binary(t, "truediv", vector, magnitude(t, vector))
