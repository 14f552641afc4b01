"""Copies between arrays of one shape, whatever their strides."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cube
from cube import Const, Tensor, f32
from cube_kernels.arrays import Library, Shape, ceil_div, library_of

Copy = Callable[[Any, Any], None]

_RUN = 16  # adjacent elements that a unit reads while it transposes: a whole cache line of f32
_UNITS, _ROUNDS = 64, 16


@cube.func
def at_flat(array: Any, flat: Any, axes: Any) -> Any:
    """The view, or element, at a flat position in the first `axes` axes."""
    index = []
    for axis in cube.unroll(range(axes - 1, 0, -1)):
        flat, at = divmod(flat, array.shape[axis])
        index.append(at)
    return array[(flat, *index[::-1])] if axes else array


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_rows(x: Tensor, out: Tensor) -> None:
    """A cube copies a piece of the last axis."""
    length, piece = x.shape[-1], _UNITS * _ROUNDS
    row, part = divmod(cube.CUBE_POS, ceil_div(length, piece))
    source, target = at_flat(x, row, x.ndim - 1), at_flat(out, row, x.ndim - 1)
    for first in range(part * piece, min(part * piece + piece, length), _UNITS):
        if (i := first + cube.UNIT_POS) < length:
            target[i] = source[i]


@cube.kernel(default_float=f32, bounds="unchecked")
def copy_transposed(x: Tensor, out: Tensor, short: Const[int]) -> None:
    """Exchanges the last two axes. Each unit reads a run of its own row, so both arrays move in whole cache lines.

    `short` is the length of the rows if that is less than a run, and otherwise 0.
    """
    (rows, columns), run = x.shape[-2:], short or _RUN
    rest, block = divmod(cube.CUBE_POS, ceil_div(columns, run * _ROUNDS))
    matrix, band = divmod(rest, ceil_div(rows, _UNITS))
    source, target = at_flat(x, matrix, x.ndim - 2), at_flat(out, matrix, x.ndim - 2)
    if (row := band * _UNITS + cube.UNIT_POS) < rows:
        for first in range(block * run * _ROUNDS, min((block + 1) * run * _ROUNDS, columns), run):
            if short or first + run <= columns:
                values = [source[row, first + j] for j in range(run)]
                for j in cube.unroll(range(run)):
                    target[first + j, row] = values[j]
            else:
                for j in range(first, columns):
                    target[j, row] = source[row, j]


@lru_cache(1024)
def copier(library: Library, shape: Shape, strides: Shape, target_strides: Shape | None, itemsize: int) -> Copy:
    """For arrays that do not overlap. Strides are in bytes; a dense target needs none."""
    if 0 in shape:
        return lambda source, target: None
    target_strides = target_strides or tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    merged, steps = _merged_axes(shape, strides, target_strides)
    last = len(merged) - 1
    adjacent = steps.index(itemsize) if itemsize in steps else last
    if adjacent == last:
        copy = copy_rows[math.prod(merged[:-1]) * ceil_div(merged[-1], _UNITS * _ROUNDS), _UNITS]
    else:
        copy = _transposer(library, merged, adjacent)
    return copy if merged == shape else lambda source, target: copy(source.reshape(*merged), target.reshape(*merged))


def _merged_axes(shape: Shape, strides: Shape, target_strides: Shape) -> tuple[Shape, list[int]]:
    """The fewest axes that describe both arrays, and the source's strides along them."""
    sizes: list[int] = []
    steps: list[tuple[int, int]] = []
    for size, step, target_step in zip(shape, strides, target_strides, strict=True):
        if steps and steps[-1] == (step * size, target_step * size):
            sizes[-1], steps[-1] = sizes[-1] * size, (step, target_step)
        elif size != 1:
            sizes.append(size)
            steps.append((step, target_step))
    return tuple(sizes) or (1,), [step for step, _ in steps]


def _transposer(library: Library, shape: Shape, adjacent: int) -> Copy:
    """For a source whose elements are adjacent along that axis, and not along the last."""
    last = len(shape) - 1
    others = tuple(axis for axis in range(last) if axis != adjacent)
    blocks = ceil_div(shape[last], _UNITS) * ceil_div(shape[adjacent], _RUN * _ROUNDS)
    launch = copy_transposed[math.prod(shape[axis] for axis in others) * blocks, _UNITS]
    short = shape[adjacent] if shape[adjacent] < _RUN else 0
    of_source, of_target = library.permuter((*others, last, adjacent)), library.permuter((*others, adjacent, last))
    if adjacent == last - 1:
        return lambda source, target: launch(of_source(source), target, short)
    return lambda source, target: launch(of_source(source), of_target(target), short)


def deliver(result: Any, out: Any) -> Any:
    """`out`, with the contents of `result`."""
    if result is not out:
        library = library_of(out)
        copier(library, out.shape, library.strides(result), library.strides(out), out.itemsize)(result, out)
    return out
