"""Copies between arrays of one shape, whatever their strides. The kernels take stacks of matrices."""

import math
from collections.abc import Callable
from typing import Any

import cube
from cube import Const, Tensor, f32
from cube_kernels.arrays import ceil_div, power_of_two
from cube_kernels.operands import Operand, viewing

_LINE = 64  # bytes of a cache line
_UNITS, _ROUNDS = 256, 16  # of a cube, and the steps that each of its units takes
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
def _block(x: Any, out: Any, rows: Any, columns: Any) -> Any:
    """The matrices that this cube works on, and where its block of them starts."""
    rest, across = divmod(cube.CUBE_POS, ceil_div(x.shape[-1], columns))
    matrix, down = divmod(rest, ceil_div(x.shape[-2], rows)) if x.ndim > 2 else (0, rest)
    return at_flat(x, matrix, x.ndim - 2), at_flat(out, matrix, x.ndim - 2), down * rows, across * columns


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_rows(x: Tensor, out: Tensor, rounds: Const[int]) -> None:
    """Neighbouring units copy neighbouring elements of a row."""
    source, target, top, left = _block(x, out, cube.CUBE_DIM_Y, cube.CUBE_DIM_X * rounds)
    if (row := top + cube.UNIT_POS_Y) < len(source):
        for step in range(rounds):
            if (column := left + step * cube.CUBE_DIM_X + cube.UNIT_POS_X) < source.shape[1]:
                target[row, column] = out.dtype(source[row, column])


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_short_rows(x: Tensor, out: Tensor, length: Const[int]) -> None:
    """Each unit copies a whole row. The rows of `out` lie end to end, as one axis."""
    source, target, top, _ = _block(x, out, cube.CUBE_DIM, length)
    if (row := top + cube.UNIT_POS) < len(source):
        values = [source[row, j] for j in range(length)]
        for j in cube.unroll(range(length)):
            target[row * length + j] = out.dtype(values[j])


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_transposed(x: Tensor, out: Tensor, run: Const[int], rounds: Const[int]) -> None:
    """Each unit reads runs of its own row and writes them to a column, so both arrays move in whole cache lines."""
    source, target, top, left = _block(x, out, cube.CUBE_DIM, run * rounds)
    rows, columns = source.shape
    if (row := top + cube.UNIT_POS) < rows:
        for step in range(rounds):
            first = left + step * run
            if first >= columns:
                break
            first = min(first, columns - run)  # a last run that would stick out copies some elements again
            values = [source[row, first + j] for j in range(run)]
            for j in cube.unroll(range(run)):
                if j >= left + step * run - first:
                    target[first + j, row] = out.dtype(values[j])


def copier(source: Operand, target: Operand) -> Callable[..., None]:
    """For arrays that do not overlap. Elements are converted to the target's type."""
    if 0 in source.shape:
        return lambda x, out: None
    groups = _merged_axes(source, target)
    adjacent = next((group for group in groups[:-1] if group and source.strides[group[-1]] == 1), None)
    transposes = adjacent and source.strides[groups[-1][-1]] != 1
    if transposes:
        groups = [*(group for group in groups[:-1] if group is not adjacent), adjacent, groups[-1]]
    *stack, down, across = groups
    count, rows, length = (math.prod(source.shape[axis] for axis in axes) for axes in (sum(stack, []), down, across))

    if down and length < (_SHORT if transposes else 8) and target.merges(down[-1], across[-1]):
        short = copy_short_rows[count * ceil_div(rows, _UNITS), _UNITS]
        return viewing(
            lambda x, out: short(x, out, length), source.grouped(groups), target.grouped([*stack, down + across])
        )
    if transposes:
        run, units = min(16, rows), power_of_two(length, 8, 64)
        rounds = power_of_two(ceil_div(rows, run), 4, _ROUNDS) if rows > run else 1
        turned = copy_transposed[count * ceil_div(length, units) * ceil_div(rows, run * rounds), units]
        return viewing(
            lambda x, out: turned(x, out, run, rounds), source.grouped([*stack, across, down]), target.grouped(groups)
        )
    wide = power_of_two(length, 8, 64)
    high, rounds = _UNITS // wide if down else 1, power_of_two(ceil_div(length, wide), 1, _ROUNDS)
    launch = copy_rows[count * ceil_div(rows, high) * ceil_div(length, wide * rounds), (wide, high)]
    return viewing(lambda x, out: launch(x, out, rounds), source.grouped(groups), target.grouped(groups))


def _merged_axes(source: Operand, target: Operand) -> list[list[int]]:
    """The fewest groups of axes that each have one stride in both arrays, in the target's order. There are two or more."""
    groups: list[list[int]] = []
    for axis in sorted(target.long_axes(), key=lambda axis: -abs(target.strides[axis])):
        if groups and source.merges(groups[-1][-1], axis) and target.merges(groups[-1][-1], axis):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return [[], [], *groups][-max(len(groups), 2) :]
