"""softmax, layer_norm and rms_norm. Each reads a line two or three times; all but the first find it in cache."""

import math
from typing import Any

import cube
from cube import Const, Tensor, f32
from cube_kernels.collective import add
from cube_kernels.elements import FLOATS, wide
from cube_kernels.lines import axis_of, line_for_line
from cube_kernels.operands import operand
from cube_kernels.options import as_float
from cube_kernels.plans import Plan
from cube_kernels.teams import Team


@cube.func
def _higher(peak: Any, i: Any, x: Any) -> Any:
    return max(peak, x[i])


@cube.func
def _weigh(total: Any, i: Any, x: Any, y: Any, peak: Any) -> Any:
    weight = cube.exp(x[i] - peak)
    if y.dtype is peak.dtype:
        y[i] = weight
    return total + weight


@cube.func
def _share(scale: Any, i: Any, x: Any, y: Any, peak: Any) -> Any:
    y[i] = scale * (y[i] if y.dtype is peak.dtype else cube.exp(x[i] - peak))  # a narrow weight would round twice
    return scale


@cube.kernel(default_float=f32, bounds="unchecked")
def softmax_lines(x: Tensor, out: Tensor, team: Const[Team]) -> None:
    outer, inner, _ = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    line, result, real = team.line(x, outer, inner), team.line(out, outer, inner), cube.comptime(wide(x.dtype))
    peak = team.reduce(_higher, max, real(-math.inf), 0, len(line), line)
    total = team.reduce(_weigh, add, real(0), 0, len(line), line, result, peak)
    team.each(_share, 1 / total, 0, len(line), line, result, peak)


@cube.cache_by_layout
def _plan_softmax(array: Any, axis: int) -> Plan:
    x = operand(array, "x", FLOATS)
    return line_for_line(
        x, axis_of(x, axis), [], x.like(x.shape), lambda _, lines: (softmax_lines[lines.grid], lines.team)
    )


def softmax(x: Any, axis: int = -1, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along an axis."""
    return _plan_softmax(x, axis)(out, x)


@cube.func
def _add_element(total: Any, i: Any, x: Any) -> Any:
    return total + x[i]


@cube.func
def _add_square(total: Any, i: Any, x: Any, mean: Any) -> Any:
    return total + (x[i] - mean) * (x[i] - mean)


@cube.func
def _rescale(scale: Any, i: Any, x: Any, y: Any, mean: Any, weight: Any, bias: Any) -> Any:
    value = (x[i] - mean) * scale
    if weight is not None:
        value *= weight[i]
    y[i] = value if bias is None else value + bias[i]
    return scale


@cube.kernel(default_float=f32, bounds="unchecked")
def norm_lines(x: Tensor, weight: Any, bias: Any, out: Tensor, eps: Const[float], centred: Const[bool],
               team: Const[Team]) -> None:  # fmt: skip
    outer, inner, _ = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    line, result, zero = team.line(x, outer, inner), team.line(out, outer, inner), cube.comptime(wide(x.dtype))(0)
    mean = team.reduce(_add_element, add, zero, 0, len(line), line) / len(line) if centred else zero
    variance = team.reduce(_add_square, add, zero, 0, len(line), line, mean) / len(line)
    team.each(_rescale, cube.rsqrt(variance + eps), 0, len(line), line, result, mean, weight, bias)


@cube.cache_by_layout
def _plan_norm(array: Any, weight: Any, bias: Any, eps: float | None, centred: bool) -> Plan:
    x, named = operand(array, "x", FLOATS), {"weight": weight, "bias": bias}
    given = {name: operand(each, name, FLOATS, x) for name, each in named.items() if each is not None}
    axes = next((len(each.shape) for each in given.values()), 1) or 1
    for name, each in given.items():
        if each.shape != x.shape[-axes:]:
            raise ValueError(f"'{name}' has the shape {each.shape}, which does not end x's {x.shape}")
    length = math.prod(x.shape[-axes:])
    if eps is None:
        eps = 2.0**-23 if wide(x.element) is f32 else 2.0**-52
    vectors = [given[name].viewed((length,)) if name in given else None for name in ("weight", "bias")]
    along = range(len(x.shape))[-axes:]
    return line_for_line(
        x, along, vectors, x.like(x.shape), lambda _, lines: (norm_lines[lines.grid], eps, centred, lines.team)
    )


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis or as many as `weight` has."""
    return _plan_norm(x, weight, bias, as_float(eps, "eps"), True)(out, x, weight, bias)


def rms_norm(x: Any, weight: Any = None, eps: float | None = None, *, out: Any = None) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight. As in PyTorch, `eps` defaults to that of the type computed in."""
    eps = None if eps is None else as_float(eps, "eps")
    return _plan_norm(x, weight, None, eps, False)(out, x, weight, None)
