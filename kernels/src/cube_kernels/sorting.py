"""sort, by a bitonic network in which every comparison puts the lesser element first.

A line then acts as if it went on with the greatest key, so any length sorts in place. Merging two sorted runs takes a
*mirrored* step, between i and i ^ (2 * half - 1), and then plain steps between i and i ^ stride for each lower stride.
Steps within a tile run in shared memory, and those within a plane's `_OWN` rows of lanes in registers.
Many short lines get a unit each instead.
"""

from functools import partial
from typing import Any

import cube
from cube import Const, Tensor, bf16, f16, f32, f64, i16, i32, i64
from cube_kernels.elements import FLOATS, NUMBERS, greatest
from cube_kernels.lines import Lines, axis_or_flat, line_for_line
from cube_kernels.operands import Operand, operand
from cube_kernels.options import checked_flag
from cube_kernels.plans import Plan, Step
from cube_kernels.sizes import ceil_div, power_of_two
from cube_kernels.teams import Team

_OWN = 8  # keys that a unit holds at once
_LANES = 32  # of a plane that exchange keys
_GROUP = _OWN * _LANES
_MANY = 64  # lines that lie end to end, from which a unit for each pays for its transposition
_BLOCK_BYTES = 64  # of the keys that a unit with a line of its own holds at once
_SAME_SIZE = {f16: i16, bf16: i16, f32: i32, f64: i64}
_FRACTION_BITS = {f16: 10, bf16: 7, f32: 23, f64: 52}


def _key_type(element: Any) -> Any:
    return i64 if element.itemsize == 8 else i32


def _strides(length: int) -> list[int]:
    """The plain steps that end a merge within that many keys."""
    return [length >> level for level in range(1, length.bit_length())]


def _flips(length: int) -> list[int]:
    """The whole network: each step compares i with i ^ flip."""
    return [flip for level in range((length - 1).bit_length()) for flip in ((2 << level) - 1, *_strides(1 << level))]


@cube.func
def _to_key(value: Any, descending: Any) -> Any:
    """An integer that sorts as the value should. Every bit survives, and NaNs of either sign count as greatest."""
    dtype, key = value.dtype, value
    if dtype in FLOATS:
        bits = cube.bitcast(value, cube.comptime(_SAME_SIZE[dtype]))
        ordered = cube.select(bits < 0, bits ^ cube.comptime(greatest(bits.dtype)), bits)
        key = bits.dtype(ordered - cube.comptime(2 ** _FRACTION_BITS[dtype] - 1))  # wraps the negative NaNs around
    key = cube.comptime(_key_type(dtype))(key)
    return ~key if descending else key


@cube.func
def _from_key(key: Any, dtype: Any, descending: Any) -> Any:
    key = ~key if descending else key
    if dtype not in FLOATS:
        return dtype(key)
    integer = cube.comptime(_SAME_SIZE[dtype])
    ordered = integer(key + cube.comptime(2 ** _FRACTION_BITS[dtype] - 1))
    return cube.bitcast(integer(cube.select(ordered < 0, ordered ^ cube.comptime(greatest(integer)), ordered)), dtype)


@cube.func
def _read(line: Any, i: Any, descending: Any) -> Any:
    key = cube.comptime(_key_type(line.dtype))
    return _to_key(line[i], descending) if i < len(line) else key(cube.comptime(greatest(key)))


@cube.func
def _step(keys: Any, flip: Any, adjacent: Any) -> Any:
    """Compares each of a plane's keys with the one at its place ^ `flip`.

    A unit's keys are `adjacent`, which spares the commonest steps their shuffles, or else `_LANES` places apart.
    """
    top, result = cube.comptime(1 << flip.bit_length() - 1), []
    (lanes, own), (top_lane, top_own) = [
        divmod(bits, len(keys)) if adjacent else (bits % _LANES, bits // _LANES) for bits in (flip, top)
    ]
    for j in cube.unroll(range(len(keys))):
        other = cube.plane_shuffle_xor(keys[j ^ own], lanes) if lanes else keys[j ^ own]
        first = cube.UNIT_POS & top_lane == 0 if top_lane else j & top_own == 0
        result.append(cube.select(first, min(keys[j], other), max(keys[j], other)))
    return result


@cube.func
def _steps(keys: Any, flips: Any, adjacent: Any) -> Any:
    for flip in cube.unroll(flips):
        keys = _step(keys, flip, adjacent)
    return keys


@cube.func
def _own_steps(keys: Any, flips: Any) -> Any:
    """Steps among one unit's keys."""
    for flip in cube.unroll(flips):
        for i in cube.unroll(range(len(keys))):
            if i < i ^ flip < len(keys):
                keys[i], keys[i ^ flip] = min(keys[i], keys[i ^ flip]), max(keys[i], keys[i ^ flip])
    return keys


@cube.func
def _pair(at: Any, stride: Any, mirrored: Any) -> Any:
    """The two places of the `at`th comparison of a step, whose stride is a power of two."""
    low = (at & -stride) + at
    return low, low ^ (2 * stride - 1 if mirrored else stride)


@cube.func
def _shared_step(tile: Any, stride: Any, mirrored: Any) -> Any:
    for first in range(_plane_start(_LANES), (len(tile) + stride) // 2, cube.CUBE_DIM):
        low, high = _pair(first, stride, mirrored)
        if high < len(tile):
            low, high = low + _lane(), high - _lane() if mirrored else high + _lane()
            a, b = tile[low], tile[high]
            tile[low], tile[high] = min(a, b), max(a, b)
    cube.sync_cube()


@cube.func
def _lane() -> Any:
    return cube.UNIT_POS % _LANES


@cube.func
def _plane_start(each: Any) -> Any:
    return cube.UNIT_POS // _LANES * each


@cube.func
def _finish_merge(tile: Any, stride: Any) -> Any:
    """The plain steps from `stride` down."""
    while stride >= _GROUP:
        _shared_step(tile, stride, False)
        stride //= 2
    for first in range(_plane_start(_GROUP), len(tile), cube.CUBE_DIM * _OWN):
        keys = _steps([tile[first + j * _LANES + _lane()] for j in range(_OWN)], cube.comptime(_strides(_GROUP)), False)
        for j in cube.unroll(range(_OWN)):
            tile[first + j * _LANES + _lane()] = keys[j]
    cube.sync_cube()


@cube.func
def _line(array: Any, index: Any, team: Any) -> Any:
    outer, inner = divmod(index, array.shape[-1]) if team.has_inner else (index, 0)
    return team.line(array, outer, inner)


@cube.kernel(default_float=f32, bounds="unchecked")
def sort_tiles(x: Any, out: Tensor, tiles: Any, size: Any, room: Const[int], descending: Const[bool],
               team: Const[Team]) -> None:  # fmt: skip
    """Sorts each tile of `x` into `out`. Without `x`, ends a merge in the tiles of `out`.

    A line has that many `tiles`, or one if that is None. They have `size` elements, or `room` if that is None.
    """
    index, part = (cube.CUBE_POS, 0) if tiles is None else divmod(cube.CUBE_POS, tiles)
    size = room if size is None else size
    y = _line(out, index, team)[part * size :]
    memory = cube.shared(cube.comptime(_key_type(out.dtype)), room)
    tile = memory[: min(size, ceil_div(len(y), _GROUP) * _GROUP)] if room > _GROUP else memory
    if x is None:
        for first in range(0, len(tile), cube.CUBE_DIM):
            memory[first + cube.UNIT_POS] = _read(y, first + cube.UNIT_POS, descending)
        cube.sync_cube()
        _finish_merge(tile, size // 2)
    else:
        line, own = _line(x, index, team)[part * size :], min(room // _LANES, _OWN)
        for first in range(_plane_start(_GROUP), len(tile), cube.CUBE_DIM * _OWN):
            keys = [_read(line, first + j * _LANES + _lane(), descending) for j in range(own)]
            keys = _steps(keys, cube.comptime(_flips(own * _LANES)), True)  # unsorted keys may start anywhere
            for j in cube.unroll(range(own)):
                tile[first + _lane() * own + j] = keys[j]
        cube.sync_cube()
        if room > _GROUP:
            run = _GROUP
            while run < len(tile):
                _shared_step(tile, run, True)
                _finish_merge(tile, run // 2)
                run *= 2
    for first in range(0, len(tile), cube.CUBE_DIM):
        if (i := first + cube.UNIT_POS) < len(y):
            y[i] = _from_key(memory[i], out.dtype, descending)


@cube.kernel(default_float=f32, bounds="unchecked")
def sort_short(x: Tensor, out: Tensor, descending: Const[bool], team: Const[Team]) -> None:
    """Each unit takes a line through the same network in its own registers."""
    outer, inner, _ = team.place(x)
    if team.is_idle(x, outer, inner):
        return
    line, result = team.line(x, outer, inner), team.line(out, outer, inner)
    keys = _own_steps([_to_key(line[i], descending) for i in range(team.rounds)], cube.comptime(_flips(team.rounds)))
    for i in cube.unroll(range(team.rounds)):
        result[i] = _from_key(keys[i], out.dtype, descending)


@cube.func
def _steps_in_blocks(keys: Any, size: Any, flips: Any) -> Any:
    for first in range(0, len(keys), size):
        for j, key in cube.unroll(enumerate(_own_steps([keys[first + j] for j in range(size)], flips))):
            keys[first + j] = key


@cube.kernel(default_float=f32, bounds="unchecked")
def sort_many(x: Tensor, out: Tensor, lines: int, room: Const[int], descending: Const[bool], team: Const[Team]) -> None:
    """Each unit takes a line through the network in its local memory. That needs no shuffles, and little padding."""
    if (index := cube.CUBE_POS * cube.CUBE_DIM + cube.UNIT_POS) >= lines:
        return
    line, result, key = _line(x, index, team), _line(out, index, team), cube.comptime(_key_type(x.dtype))
    block = cube.comptime(_BLOCK_BYTES // key.itemsize)
    keys, flips = cube.local(key, room)[: ceil_div(len(line), block) * block], cube.comptime(_flips(block))
    for i in range(len(line)):
        keys[i] = _to_key(line[i], descending)
    for i in range(len(line), len(keys)):
        keys[i] = cube.comptime(greatest(key))
    _steps_in_blocks(keys, block, flips)
    run = block
    while run < len(keys):
        stride = run
        while stride >= block:
            for at in range(0, (len(keys) + stride) // 2, block):
                low, high = _pair(at, stride, stride == run)
                if high < len(keys):
                    for j in cube.unroll(range(block)):
                        other = high + (-j if stride == run else j)
                        keys[low + j], keys[other] = min(keys[low + j], keys[other]), max(keys[low + j], keys[other])
            stride //= 2
        _steps_in_blocks(keys, block, cube.comptime(_strides(block)))
        run *= 2
    for i in range(len(line)):
        result[i] = _from_key(keys[i], out.dtype, descending)


@cube.kernel(default_float=f32, bounds="unchecked")
def merge_step(out: Tensor, stride: int, cubes_in_line: int, span: int, mirrored: Const[bool],
               descending: Const[bool], team: Const[Team]) -> None:  # fmt: skip
    """One step whose stride is too long for a tile. Each cube makes `span` comparisons."""
    index, part = divmod(cube.CUBE_POS, cubes_in_line)
    y, (lows, highs) = _line(out, index, team), _pair(part * span, stride, mirrored)
    for first in range(0, span, cube.CUBE_DIM):
        at = first + cube.UNIT_POS
        low, high = lows + at, highs - at if mirrored else highs + at
        if high < len(y):
            a, b = y[low], y[high]
            in_order = _to_key(a, descending) <= _to_key(b, descending)
            y[low], y[high] = cube.select(in_order, a, b), cube.select(in_order, b, a)


def _merging(lines: Lines, size: int, units: int) -> Step:
    """For lines longer than a tile of `size`."""
    tiles = ceil_div(lines.length, size)
    in_tiles = sort_tiles[lines.lines * tiles, units]

    def step(x: Any, out: Any, *constants: Any) -> None:
        in_tiles(x, out, tiles, size, size, *constants)
        for level in range((tiles - 1).bit_length()):
            for stride in (size << lower for lower in range(level, -1, -1)):
                cubes = ceil_div(lines.length, 2 * stride) * (2 * stride // size)
                merge_step[lines.lines * cubes, units](
                    out, stride, cubes, size // 2, stride == size << level, *constants
                )
            in_tiles(None, out, tiles, size, size, *constants)

    return step


def _launcher(descending: bool, x: Operand, lines: Lines) -> tuple[Any, ...]:
    if lines.team.rounds and not lines.team.together:
        return sort_short[lines.grid], descending, lines.team
    team, largest = Team(True, lines.team.has_inner), 1 << 16 if x.on_cpu else 2048
    units, longest = (16, 512 if team.has_inner else 384) if x.on_cpu else (_LANES, 32)  # that stay in a quick cache
    if lines.length <= longest and lines.lines >= (units if team.has_inner else _MANY):
        return sort_many[ceil_div(lines.lines, units), units], lines.lines, longest, descending, team
    size = power_of_two(lines.length, _LANES, largest)
    units = _LANES if x.on_cpu else max(size // _OWN, _LANES)
    if lines.length > largest:
        return _merging(lines, size, units), descending, team
    sizes = (None, size) if size <= _GROUP else (size, largest)  # the longer tiles share one variant
    return sort_tiles[lines.lines, units], None, *sizes, descending, team


@cube.cache_by_layout
def _plan(array: Any, axis: int | None, descending: bool) -> Plan:
    x = operand(array, "x", NUMBERS)
    shape, along = axis_or_flat(x, axis)
    return line_for_line(x, along, [], x.like(shape), partial(_launcher, checked_flag(descending, "descending")))


def sort(x: Any, axis: int | None = -1, *, descending: bool = False, out: Any = None) -> Any:
    """The elements in order along an axis, or of the flattened array. NaN counts as the greatest."""
    return _plan(x, axis, descending)(out, x)
