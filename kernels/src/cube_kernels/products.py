"""matmul. A plane keeps a tile of the result in matrix fragments, unless that has very few rows or columns."""

import math
import os
from typing import Any

import numpy

import cube
from cube import Const, Tensor, f32, f64, matrix
from cube_kernels.elements import FLOATS, wide
from cube_kernels.operands import Operand, operand, operand_like
from cube_kernels.plans import Plan, Step, plan
from cube_kernels.sizes import ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, PLANE, Tiling, matrices_at, planes, staged

_FEW = 4  # rows of a result, up to which a tile would be mostly padding
_FEW_ON_CPU = 8  # rows, up to which the CPU multiplies a tile of b without copying it
_DOTS = 12  # that a plane works on at once, so that they share their loads
_TURNING, _VIEWS = 8, 50_000  # in products, the cost of transposing an element, and of making views of the arrays
_ROWS_AT_ONCE = 8  # of b, for each pass over the totals
_WIDEST = 4096  # columns that a cube on the CPU adds up


@cube.func
def _matrices(batch: Any, out: Any, a: Any, b: Any, swaps: Any) -> Any:
    """The factors change places here and not in the launch, so that its refusals name the right one."""
    return matrices_at(batch, out, b, a) if swaps else matrices_at(batch, out, a, b)


@cube.func(bounds="checked")  # a bias that is too short must not read as zeros
def _finish(row: Any, col: Any, value: Any, epilogue: Any, extras: Any) -> Any:
    return value.dtype(epilogue(row, col, value, *extras))


@cube.func
def _finish_inside(row: Any, col: Any, value: Any, top: Any, left: Any, c: Any, epilogue: Any, extras: Any) -> Any:
    inside = (top + row < c.shape[0]) & (left + col < c.shape[1])
    return _finish(top + row, left + col, value, epilogue, extras) if inside else value


@cube.kernel(default_float=f32, bounds="masked")  # past an edge a tile reads zeros and writes nothing
def multiply_tiles(a: Tensor, b: Tensor, out: Tensor, swaps: Const[bool], sizes: Const[Tiling], epilogue: Const[Any],
                   extras: Any) -> None:  # fmt: skip
    """The arrays are (..., rows, columns). A cube's planes lie one above the other, and share each tile of `b`."""
    rows, columns, depth, _ = sizes
    rest, across = divmod(cube.CUBE_POS, ceil_div(out.shape[-1], columns))
    batch, down = divmod(rest, ceil_div(out.shape[-2], rows)) if out.ndim > 1 else (0, 0)
    c, a, b = _matrices(batch, out, a, b, swaps)
    tile = matrix.Shape(rows // planes(), columns, depth)
    top, left, own = down * rows, across * columns, cube.PLANE_POS * tile.m
    total = tile.fill(cube.comptime(wide(a.dtype)), 0)
    for start in sizes.steps(a.shape[1]):
        of_a, of_b = staged((a[top:, start:], rows, depth), (b[start:, left:], depth, columns))
        total = matrix.multiply_accumulate(tile.load_a(of_a[own:]), tile.load_b(of_b), total)
    if epilogue is None:
        total.store(c[top + own :, left:])
    elif planes() > 1:
        total.elementwise(_finish_inside, top + own, left, c, epilogue, extras).store(c[top + own :, left:])
    else:  # a lone plane has so many elements that a copy of the epilogue for each would take seconds to compile
        sums = cube.shared(total.dtype, (rows, columns))
        total.store(sums)
        cube.sync_cube()
        for column in range(left + cube.UNIT_POS, min(left + columns, c.shape[1]), cube.CUBE_DIM):
            for row in range(top, min(top + rows, len(c))):
                c[row, column] = _finish(row, column, sums[row - top, column - left], epilogue, extras)


#: The same, for an epilogue whose `float` has to be as wide as its sums.
multiply_tiles_in_f64 = cube.kernel(default_float=f64, bounds="masked")(multiply_tiles.__wrapped__)


@cube.func
def _add_products(totals: Any, rows: Any, columns: Any, i: Any) -> Any:
    real = totals[0].dtype
    terms = [real(row[i]) * real(column[i]) for row in rows for column in columns]
    return [total + term for total, term in zip(totals, terms)]  # noqa: B905


@cube.kernel(default_float=f32, bounds="unchecked")
def dot_rows(a: Tensor, b: Tensor, out: Tensor, swaps: Const[bool], height: Const[int], width: Const[int]) -> None:
    """`a @ b.T`. A cube is one plane, and takes `height` rows of `a` and `width` of `b`."""
    rest, down = divmod(cube.CUBE_POS, ceil_div(out.shape[-2], height)) if height > 1 else (cube.CUBE_POS, 0)
    batch, across = divmod(rest, ceil_div(out.shape[-1], width)) if out.ndim > 2 else (0, rest)
    c, a, b = _matrices(batch, out, a, b, swaps)
    lane, length = cube.UNIT_POS, a.shape[1]
    # Past an edge the last row is done again.
    own_rows = [min(down * height + i, len(a) - 1) for i in range(height)]
    own_columns = [min(across * width + j, len(b) - 1) for j in range(width)]
    rows, columns = [a[i] for i in own_rows], [b[j] for j in own_columns]
    totals = [cube.comptime(wide(a.dtype))(0) for _ in range(height * width)]
    whole = length - length % cube.CUBE_DIM
    for start in range(0, whole, cube.CUBE_DIM):
        totals = _add_products(totals, rows, columns, start + lane)
    if whole + lane < length:
        totals = _add_products(totals, rows, columns, whole + lane)
    for at, total in cube.unroll(enumerate(totals)):
        c[own_rows[at // width], own_columns[at % width]] = cube.plane_sum(total)


@cube.func
def _add_rows(totals: Any, a: Any, b: Any, start: Any, count: Any) -> Any:
    for column in range(cube.UNIT_POS, b.shape[1], cube.CUBE_DIM):
        own = [totals[i, column] for i in range(len(a))]
        for k in cube.unroll(range(count)):
            own = _add_products(own, a, [b[:, column]], start + k)
        for i in cube.unroll(range(len(a))):
            totals[i, column] = own[i]


@cube.kernel(default_float=f32, bounds="unchecked")
def add_rows(a: Tensor, b: Tensor, out: Tensor, swaps: Const[bool], width: int, height: Const[int],
             widest: Const[int]) -> None:  # fmt: skip
    """`a @ b`, where `a` has `height` rows. A cube takes `width` columns, and reads `b` a few rows at once."""
    batch, block = divmod(cube.CUBE_POS, ceil_div(out.shape[-1], width))
    c, a, b = _matrices(batch, out, a, b, swaps)
    c, b = c[:, block * width : (block + 1) * width], b[:, block * width : (block + 1) * width]
    totals, rows = cube.shared(cube.comptime(wide(a.dtype)), (height, widest)), [a[i] for i in range(height)]
    for column in range(cube.UNIT_POS, b.shape[1], cube.CUBE_DIM):
        for i in cube.unroll(range(height)):
            totals[i, column] = 0
    whole = len(b) - len(b) % _ROWS_AT_ONCE
    for start in range(0, whole, _ROWS_AT_ONCE):
        _add_rows(totals, rows, b, start, _ROWS_AT_ONCE)
        cube.sync_cube()  # units that keep pace read memory in order
    for start in range(whole, len(b)):
        _add_rows(totals, rows, b, start, 1)
    for column in range(cube.UNIT_POS, b.shape[1], cube.CUBE_DIM):
        for i in cube.unroll(range(height)):
            c[i, column] = totals[i, column]


def _turned(x: Operand) -> Operand:
    """With the last two axes of its view exchanged."""
    *stack, rows, columns = x.view
    if 1 in (rows, columns):  # one reshape, in place of a reshape and a transposition
        return x.viewed((*stack, columns, rows))
    turn = x.library.permuter((*range(len(stack)), len(stack) + 1, len(stack)))
    return x._replace(view=(*stack, columns, rows), views=(*x.views, turn))


def _bare(x: Operand) -> Operand:
    """The kernels take a vector as one row, which saves making a view."""
    return x.viewed(x.shape) if x.view == (1, *x.shape) and len(x.shape) == 1 else x


def _tiled(out: Operand, k: int, streams: bool = False) -> tuple[Step, Tiling]:
    """The launch and its sizes. `streams` says that the rows of b are adjacent elements that need no conversion."""
    *stack, m, n = out.view
    columns = power_of_two(n, 16, 64)
    if not out.on_cpu:
        sizes = Tiling(128 if m > 256 else 64, columns, 32)
    elif m <= _FEW_ON_CPU and n > 128 and streams:  # b is read only once, so it should be read in long runs
        sizes = Tiling(16, 512, 16, one_step=k <= 16)
    else:  # tall tiles copy b least often, but threads need several tiles to share
        others, depth = math.prod(stack) * ceil_div(n, columns), 128 if 64 < k <= 128 else 64
        is_large = depth == 64 and others * ceil_div(m, 128) >= 8
        tallest = 128 if is_large else 64 if others > 1 or m > 128 else 32
        sizes = Tiling(power_of_two(m, 16, tallest), columns, depth, one_step=k <= depth)
    kernel = multiply_tiles_in_f64 if out.element is f64 else multiply_tiles
    cubes = math.prod(stack) * ceil_div(m, sizes.rows) * ceil_div(n, sizes.columns)
    launch = kernel[cubes, PLANE if out.on_cpu else GPU_UNITS]
    if out.on_cpu:
        return launch, sizes
    from cube_kernels import hopper  # which loads the frontend's rules for NVIDIA's ops

    return hopper.where_it_suits(launch, out, k), sizes


def _work(m: int, n: int, k: int, left_along: bool, right_along: bool) -> int:
    """Roughly what tiles cost the CPU, in products. Each tile reads `a` again, and may have to transpose `b`."""
    strided, turned = (not left_along) * m * ceil_div(n, 64), right_along * max(n, 16) * ceil_div(m, 128)
    padded = 12 if n <= 8 else 16 * ceil_div(n, 16)  # half a vector is a little quicker than a whole one
    return int(k * (m * padded + _TURNING * (strided / 2 + turned)))


def _plan_plain(a: Operand, b: Operand, out: Operand) -> Plan:
    """A product is computed as `b.T @ a.T` where that suits a kernel better: those for thin ones want few rows."""
    (m, n), k, count = out.view[-2:], a.view[-1], math.prod(out.view[:-2])
    along_k = a.strides[-1] == 1, b.strides[-min(len(b.shape), 2)] == 1  # whether elements are adjacent that way
    native = wide(out.element) is out.element  # a tile of any other type takes a pass to convert

    def arranged(launch: Step, swaps: bool, *constants: Any, turn_right: bool = False) -> Plan:
        """For a kernel that takes the left factor, the right one or its transpose, and the result."""
        turns = (swaps and not turn_right, swaps or turn_right, swaps)
        *factors, result = (_bare(_turned(x) if turn else x) for x, turn in zip((a, b, out), turns, strict=True))
        return plan(launch, factors, result, swaps, *constants)

    swaps, (rows, columns) = n < m, sorted((m, n))
    left_along, right_along = along_k[::-1] if swaps else along_k
    most = _FEW_ON_CPU if out.on_cpu and k >= 128 else _FEW if k > 16 else k // 16  # each dot ends in a slow sum
    if right_along and (left_along or rows == 1) and 0 < rows <= most:
        height = ceil_div(rows, ceil_div(rows, _FEW))
        width = min(_DOTS // height, _FEW, columns)
        launch: Step = dot_rows[count * ceil_div(rows, height) * ceil_div(columns, width), PLANE]
        return arranged(launch, swaps, height, width, turn_right=True)
    if 0 < rows <= _FEW and count:
        if not out.on_cpu:
            launch = add_rows[count * ceil_div(columns, GPU_UNITS), GPU_UNITS]
            return arranged(launch, swaps, GPU_UNITS, rows, GPU_UNITS)
        if not right_along and columns >= 64 and (rows <= 2 or not native):  # the longest runs that all threads share
            parts = max(ceil_div(columns, _WIDEST), min(ceil_div(os.cpu_count() or 1, count), columns // 256))
            width = PLANE * ceil_div(columns, parts * PLANE)
            return arranged(add_rows[count * ceil_div(columns, width), PLANE], swaps, width, rows, _WIDEST)
    saved = _work(m, n, k, *along_k) - _work(n, m, k, *along_k[::-1]) - 2 * _TURNING * max(m, 16) * max(n, 16)
    swaps = out.on_cpu and count * saved > _VIEWS
    launch, sizes = _tiled(_turned(out) if swaps else out, k, native and not along_k[0 if swaps else 1])
    return arranged(launch, swaps, sizes, None, ())


def _as_matrices(of_a: Any, of_b: Any) -> tuple[Operand, Operand, Operand]:
    """The factors and the result, each viewed as a matrix or a stack of them."""
    a = operand(of_a, "a", FLOATS)
    b = operand_like(of_b, "b", a)
    problem = f"cannot multiply the shapes {a.shape} and {b.shape}"
    if not a.shape or not b.shape:
        raise ValueError(f"{problem}: each needs an axis")
    *a_stack, m, k = (1, *a.shape) if len(a.shape) == 1 else a.shape
    *b_stack, depth, n = (*b.shape, 1) if len(b.shape) == 1 else b.shape
    if k != depth:
        raise ValueError(f"{problem}: a's rows have {k} elements, but b's columns {depth}")
    try:
        stack = numpy.broadcast_shapes(a_stack, b_stack)
    except ValueError:
        raise ValueError(f"{problem}: the axes before the last two do not broadcast") from None
    result = a.like((*stack, *(m,) * (len(a.shape) > 1), *(n,) * (len(b.shape) > 1)))
    return a.viewed((*a_stack, m, k)), b.viewed((*b_stack, k, n)), result.viewed((*stack, m, n))


@cube.cache_by_layout
def _plan(of_a: Any, of_b: Any) -> Plan:
    a, b, out = _as_matrices(of_a, of_b)
    above = [axis for axis in a.long_axes() if axis < len(a.shape) - 1]
    if len(out.view) > 2 and math.prod(b.view[:-2]) == 1 and all(map(a.merges, above, above[1:])):  # one tall matrix
        m, (k, n) = math.prod(a.view[:-1]), b.view[-2:]
        a, b, out = a.viewed((m, k)), b.viewed((k, n)), out.viewed((m, n))
    return _plan_plain(a, b, out)


@cube.cache_by_layout
def _plan_with_epilogue(of_a: Any, of_b: Any, *among_extras: Any) -> Plan:
    """The arrays among the extras count as inputs too, since `out` may overlap them."""
    a, b, out = _as_matrices(of_a, of_b)
    launch, sizes = _tiled(out, a.view[-1])
    inputs = [a, b, None, None, *(operand(each, "extras", beside=a) for each in among_extras)]
    return plan(
        lambda a, b, epilogue, extras, *rest: launch(a, b, rest[-1], False, sizes, epilogue, extras), inputs, out
    )


def matmul(a: Any, b: Any, *, epilogue: Any = None, extras: tuple[Any, ...] = (), out: Any = None) -> Any:
    """`a @ b`, with NumPy's rules for vectors and stacks of matrices.

    `epilogue(row, col, value, *extras)` is a `@cube.func` that each element passes through before it is rounded.
    """
    if epilogue is None and not extras:
        return _plan(a, b)(out, a, b)
    if not isinstance(epilogue, cube.Func) or not isinstance(extras, tuple):
        raise TypeError("'epilogue' must be a @cube.func, and 'extras' a tuple of its further arguments")
    arrays = _arrays_in(extras)
    chosen = _plan_with_epilogue(a, b, *arrays)
    return chosen(out, a, b, epilogue, extras, *arrays)


def _arrays_in(value: Any) -> list[Any]:
    if hasattr(value, "__dataclass_fields__"):
        value = [getattr(value, name) for name in value.__dataclass_fields__]
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if hasattr(value, "__dlpack__") else []
