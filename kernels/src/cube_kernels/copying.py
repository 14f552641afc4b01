"""Copies between arrays of one shape, whatever their strides. The kernels take stacks of matrices."""

import math
from collections.abc import Callable
from typing import Any

import cube
from cube import Const, Tensor, f32
from cube_kernels.operands import Operand, runs_of, viewing
from cube_kernels.sizes import ceil_div, power_of_two

Copy = Callable[[Any, Any], None]

_MOST_CUBES = 65_535  # along y and z, on a GPU
_UNITS = 256
_RUN, _ROUNDS = 16, 16  # adjacent elements that a unit reads while it transposes, and how many such runs
_SHORT = 32  # rows up to this long can be unrolled


@cube.func
def index_of(array: Any, flat: Any, axes: Any) -> Any:
    """The index of a flat position in the first `axes` axes."""
    index = []
    for axis in cube.unroll(range(axes - 1, 0, -1)):
        flat, at = divmod(flat, array.shape[axis])
        index.append(at)
    return (flat, *index[::-1]) if axes else ()


@cube.func
def at_flat(array: Any, flat: Any, axes: Any) -> Any:
    """The view, or element, at a flat position in the first `axes` axes."""
    return array[index_of(array, flat, axes)] if axes else array


@cube.func
def _matrices(x: Any, out: Any) -> Any:
    """The grid's z runs through the stack."""
    return at_flat(x, cube.ABSOLUTE_POS_Z, x.ndim - 2), at_flat(out, cube.ABSOLUTE_POS_Z, x.ndim - 2)


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_elements(x: Tensor, out: Tensor) -> None:
    source, target = _matrices(x, out)
    row, column = cube.ABSOLUTE_POS_Y, cube.ABSOLUTE_POS_X
    if row < source.shape[0] and column < source.shape[1]:
        target[row, column] = source[row, column]


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_short_rows(x: Tensor, out: Tensor, length: Const[int]) -> None:
    """Each unit copies a whole row. The rows of `out` lie end to end, as one axis."""
    source, target = _matrices(x, out)
    if (row := cube.ABSOLUTE_POS_X) < len(source):
        values = [source[row, j] for j in range(length)]
        for j in cube.unroll(range(length)):
            target[row * length + j] = values[j]


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_transposed(x: Tensor, out: Tensor, run: Const[int] = _RUN) -> None:
    """Each unit reads runs of its own row and writes them to a column, so both arrays move in whole cache lines."""
    source, target = _matrices(x, out)
    (rows, columns), left = source.shape, cube.CUBE_POS_X * run * _ROUNDS
    if (row := cube.CUBE_POS_Y * cube.CUBE_DIM + cube.UNIT_POS) < rows:
        for step in range(_ROUNDS):
            if (first := left + step * run) + run <= columns:
                values = [source[row, first + j] for j in range(run)]
                for j in cube.unroll(range(run)):
                    target[first + j, row] = values[j]
            else:
                for j in range(run):
                    if first + j >= columns:
                        return
                    target[first + j, row] = source[row, first + j]


def copier(source: Operand, target: Operand) -> Copy:
    """For arrays that do not overlap. Elements are converted to the target's type."""
    if 0 in source.shape:
        return lambda x, out: None
    groups = _merged_axes(source, target)
    adjacent = [group for group in groups if group and source.strides[group[-1]] == 1]
    if transposes := bool(adjacent) and groups[-1] not in adjacent:
        groups.remove(adjacent[0])
        groups.insert(-1, adjacent[0])
    *stack, down, across = groups
    count, rows, length = (math.prod(source.shape[axis] for axis in axes) for axes in (sum(stack, []), down, across))

    kernel: cube.Kernel
    if down and length < (_SHORT if transposes else 8) and target.merges(down[-1], across[-1]):
        kernel, constants, units = copy_short_rows, [length], (power_of_two(rows, 8, _UNITS), 1)
        cubes, views = (ceil_div(rows, units[0]), 1), (groups, [*stack, down + across])
    elif transposes:
        kernel, constants, units = copy_transposed, [rows] if rows < _RUN else [], (64 if length > 128 else 32, 1)
        cubes, views = (ceil_div(rows, _RUN * _ROUNDS), ceil_div(length, units[0])), ([*stack, across, down], groups)
    else:
        kernel, constants, units = copy_elements, [], (wide := power_of_two(length, 8, _UNITS), _UNITS // wide)
        cubes, views = (ceil_div(length, units[0]), ceil_div(rows, units[1])), (groups, groups)
    if max(cubes[1], count) > _MOST_CUBES and not source.on_cpu:
        crowded = sum(stack, []) if count > _MOST_CUBES else across if transposes else down
        return _by_halves(source, target, max(crowded, key=source.shape.__getitem__))
    launch = kernel[(*cubes, count), units]
    step = (lambda x, out: launch(x, out, *constants)) if constants else launch
    return viewing(step, source.grouped(views[0]), target.grouped(views[1]))


def _by_halves(source: Operand, target: Operand, axis: int) -> Copy:
    size, halves = source.shape[axis], []
    for start, stop in (0, size // 2), (size // 2, size):
        shape = (*source.shape[:axis], stop - start, *source.shape[axis + 1 :])
        copy_half = copier(source._replace(shape=shape), target._replace(shape=shape))
        halves.append(((slice(None),) * axis + (slice(start, stop),), copy_half))

    def copy(x: Any, out: Any) -> None:
        for index, copy_half in halves:
            copy_half(x[index], out[index])

    return copy


def _merged_axes(source: Operand, target: Operand) -> list[list[int]]:
    """The fewest groups of axes, but at least two, that each have one stride in both arrays. In the target's order."""
    groups = runs_of(target.outermost_first(), lambda *pair: source.merges(*pair) and target.merges(*pair))
    return [[], [], *groups][-max(len(groups), 2) :]
