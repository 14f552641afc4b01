"""Block quantisation: each block of the last axis becomes 8-bit codes and one f32 scale, `x ≈ code * scale`."""

import math
from typing import Any

import cube
from cube import Const, Tensor, e4m3, e5m2, f32, i8
from cube_kernels.collective import cube_reduce
from cube_kernels.elements import FLOATS, element_of
from cube_kernels.operands import Operand, operand
from cube_kernels.options import is_integer
from cube_kernels.plans import Plan, deliver, plan, takes_result
from cube_kernels.sizes import Shape, ceil_div, power_of_two

_LARGEST_CODE = {i8: 127, e4m3: 448, e5m2: 57344}
_CODES = tuple(_LARGEST_CODE)
_UNITS, _BLOCKS = 32, 32  # of a cube
_GREATEST_BITS = 0x7F7FFFFF  # of a finite f32


@cube.func
def _own_block(scales: Any, step: Any, across: Any) -> Any:
    """The row and the place there of one of this cube's blocks, which lie `across` in a row, and whether it exists."""
    band, group = divmod(cube.CUBE_POS, ceil_div(scales.shape[1], across))
    row, at = band * (_BLOCKS // across) + step // across, group * across + step % across
    return row, at, (row < len(scales)) & (at < scales.shape[1])


@cube.func
def _own_places(at: Any, block: Any, length: Any) -> Any:
    """The places in a block that this unit sees to, and whether each exists."""
    offsets = [first + cube.UNIT_POS for first in range(0, block, _UNITS)]
    return [(at * block + offset, (offset < block) & (at * block + offset < length)) for offset in offsets]


@cube.func
def _scale(peak: Any, largest_code: Any) -> Any:
    """From the bits of a block's greatest magnitude."""
    peak = cube.select(peak == _GREATEST_BITS, peak - 1, peak)  # or else code * scale could round to infinity
    scale = cube.bitcast(peak, f32) / largest_code
    coarse = (peak > 0) & (scale < 2.0**-126)  # a subnormal scale rounds up, so that the codes still reach the peak
    return cube.bitcast(cube.bitcast(scale, cube.i32) + cube.i32(coarse), f32)


@cube.kernel(default_float=f32, bounds="unchecked")
def quantize_blocks(x: Tensor, scales: Tensor, codes: Tensor, block: Const[int], across: Const[int]) -> None:
    for step in range(_BLOCKS):
        row, at, inside = _own_block(scales, step, across)
        if not inside:
            continue
        places = _own_places(at, block, x.shape[1])
        values = [f32(x[row, i]) if exists else f32(0) for i, exists in places]
        peak = cube.i32(0)  # the bits of magnitudes are in their order, with NaN on top
        for value in values:
            peak = max(peak, cube.bitcast(abs(value), cube.i32))
        scale = _scale(cube_reduce(peak, cube.maximum), cube.comptime(_LARGEST_CODE[codes.dtype]))
        if cube.UNIT_POS == 0:
            scales[row, at] = scale
        for (i, exists), value in zip(places, values):  # noqa: B905
            ratio = value / (scale if scale > 0 else 1)
            if exists:
                codes[row, i] = i8(cube.round(ratio)) if codes.dtype is i8 else codes.dtype(ratio)


@cube.kernel(default_float=f32, bounds="unchecked")
def dequantize_blocks(codes: Tensor, scales: Tensor, out: Tensor, block: Const[int], across: Const[int]) -> None:
    for step in range(_BLOCKS):
        row, at, inside = _own_block(scales, step, across)
        if not inside:
            continue
        for i, exists in _own_places(at, block, out.shape[1]):
            if exists:
                out[row, i] = f32(codes[row, i]) * scales[row, at]


def _blocks(whole: Operand, block: int) -> tuple[Shape, Operand, tuple[int, int], int]:
    """The view of the values and the codes, the scales, the launch, and a cube's blocks in one row."""
    if not is_integer(block) or not 1 <= block <= 1024:
        raise ValueError(f"'block' must be an integer from 1 to 1024, not {block!r}")
    if not whole.shape:
        raise ValueError("blocks lie along the last axis, so the array needs one")
    rows, length = math.prod(whole.shape[:-1]), whole.shape[-1]
    blocks = ceil_div(length, int(block))
    scales, across = whole.like((*whole.shape[:-1], blocks), f32), power_of_two(blocks, 1, _BLOCKS)
    cubes = ceil_div(rows, _BLOCKS // across) * ceil_div(blocks, across)
    return (rows, length), scales.viewed((rows, blocks)), (cubes, _UNITS), across


@cube.cache_by_layout
def _plan_quantize(array: Any, block: int, dtype: Any) -> Plan:
    x = operand(array, "x", FLOATS)
    if (code := element_of(dtype)) not in _CODES:
        raise TypeError(f"'dtype' must be int8, float8_e4m3fn or float8_e5m2, not {dtype}")
    view, scales, grid, across = _blocks(x, block)
    allocate = scales.allocator()
    encode = plan(
        quantize_blocks[grid], [x.viewed(view), scales], x.like(x.shape, code).viewed(view), int(block), across
    )

    def run(out: Any, array: Any) -> tuple[Any, Any]:
        if out is None:
            return encode(None, array, made := allocate()), made
        if not (isinstance(out, tuple) and len(out) == 2):
            raise TypeError("'out' of quantize must be a tuple of two arrays: the codes and the scales")
        made = out[1] if takes_result(out[1], scales, [array]) else allocate()
        return encode(out[0], array, made), deliver(made, out[1])

    return run


def quantize(x: Any, block: int = 32, dtype: Any = i8, *, out: Any = None) -> tuple[Any, Any]:
    """The codes, in int8, float8_e4m3fn or float8_e5m2, and the scales. `out` is a pair of arrays.

    A block's greatest magnitude gets the largest code. A block with a NaN or an infinity comes back as NaN.
    """
    return _plan_quantize(x, block, dtype)(out, x)  # type: ignore[no-any-return]


@cube.cache_by_layout
def _plan_dequantize(of_codes: Any, of_scales: Any, block: int, dtype: Any) -> Plan:
    codes = operand(of_codes, "codes", _CODES)
    given = operand(of_scales, "scales", (f32,), codes)
    if (element := element_of(dtype)) not in FLOATS:
        raise TypeError(f"the result is float16, bfloat16, float32 or float64, not {dtype}")
    view, scales, grid, across = _blocks(codes, block)
    if given.shape != scales.shape:
        raise ValueError(f"'scales' has the shape {given.shape}, but blocks of {block} need {scales.shape}")
    result = codes.like(codes.shape, element).viewed(view)
    return plan(dequantize_blocks[grid], [codes.viewed(view), scales], result, int(block), across)


def dequantize(codes: Any, scales: Any, block: int = 32, dtype: Any = None, *, out: Any = None) -> Any:
    """`code * scale`, in `dtype`, or else the type of `out`, or else f32."""
    dtype = getattr(out, "dtype", f32) if dtype is None else dtype
    return _plan_dequantize(codes, scales, block, dtype)(out, codes, scales)
