"""A launch for each form of each op, with the answer that NumPy gives. The GPU benchmark runs them too."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import cube
from cube import Const, Tensor, TensorMap, barrier, bf16, f16, f32, i8, i32, matrix, tf32, tma, u8, u16, u32, u64


class Case(NamedTuple):
    kernel: cube.Kernel
    cubes: int
    units: int
    architecture: str  # the oldest that can run it
    make: Callable  # from a random generator, the arguments and what the first of them must end as

    def launch(self, run=None):
        """On the current device, unless `run(arguments)` does it."""
        arguments, expected = self.make(np.random.default_rng(0))
        run(arguments) if run else self.kernel[self.cubes, self.units](*arguments)
        np.testing.assert_array_equal(arguments[0].astype(float), expected)


CASES = {}


def small(random, shape, dtype):
    """Whole numbers that every type holds, and whose sums are exact."""
    return random.integers(0 if dtype is u8 else -3, 4, shape).astype(np.float32).astype(dtype.dtype)


def product(a, b):
    return a.astype(float) @ b.astype(float)


@cube.func
def share(role, source, dtype, count, packing=None):
    lane, packing = cube.UNIT_POS, packing or dtype
    places = [
        (matrix.row_index(role, packing, lane, e), matrix.col_index(role, packing, lane, e)) for e in range(count)
    ]
    return [dtype(source[place]) for place in places]


@cube.func
def put(out, sums):
    for e in cube.unroll(range(len(sums))):
        out[matrix.row_index("c", f32, cube.UNIT_POS, e), matrix.col_index("c", f32, cube.UNIT_POS, e)] = sums[e]


@cube.kernel
def mma(c: Tensor, a: Tensor, b: Tensor, of_a: Const[type], of_b: Const[type], k: Const[int]):
    put(c, matrix.mma_manual(share("a", a, of_a, k // 2), share("b", b, of_b, k // 4), share("c", c, c.dtype, 4)))


def _mma(of_a, of_b, of_c, k, random):
    a, b, c = small(random, (16, k), of_a), small(random, (k, 8), of_b), small(random, (16, 8), of_c)
    return (c, a, b, of_a, of_b, k), product(a, b) + c


for *_form, _architecture in [
    (f16, f16, f32, 8, "sm_75"), (f16, f16, f16, 8, "sm_75"), (f16, f16, f32, 16, "sm_80"),
    (f16, f16, f16, 16, "sm_80"), (bf16, bf16, f32, 8, "sm_80"), (bf16, bf16, f32, 16, "sm_80"),
    (tf32, tf32, f32, 4, "sm_80"), (tf32, tf32, f32, 8, "sm_80"), (i8, u8, i32, 16, "sm_80"),
    (u8, i8, i32, 32, "sm_80"), (cube.e4m3, cube.e5m2, f32, 32, "sm_89"),
    (cube.e2m1, cube.e3m2, f32, 32, "sm_120a"), (cube.e2m3, cube.e4m3, f32, 32, "sm_120a"),
]:  # fmt: skip
    CASES[f"mma_{'_'.join(map(str, _form))}"] = Case(mma, 1, 32, _architecture, partial(_mma, *_form))


@cube.kernel
def scaled(c: Tensor, a: Tensor, b: Tensor, for_a: Tensor, for_b: Tensor, k: Const[int], factor: Const[int]):
    packing, lane = cube.e2m1x2 if k == 64 else None, cube.UNIT_POS
    of_a, of_b = share("a", a, a.dtype, k // 2, packing), share("b", b, b.dtype, k // 4, packing)
    scales = [
        [each[matrix.scale_index(role, lane), at] for at in range(factor)]
        for role, each in (("a", for_a), ("b", for_b))
    ]
    put(c, matrix.mma_manual_scaled(of_a, of_b, (0, 0, 0, 0), *scales))


def _scaled(of_a, of_b, scale, k, factor, random):
    a, b = small(random, (16, k), of_a), small(random, (k, 8), of_b)
    scales = [2.0 ** random.integers(-2, 3, (lines, factor)) for lines in (16, 8)]
    expected = product(
        a.astype(float) * scales[0].repeat(k // factor, 1), b.astype(float) * scales[1].repeat(k // factor, 1).T
    )
    return (np.zeros((16, 8), np.float32), a, b, *(each.astype(scale.dtype) for each in scales), k, factor), expected


for _form in (
    (cube.e5m2, cube.e2m1, cube.ue8m0, 32, 1),
    (cube.e2m1, cube.e2m1, cube.ue8m0, 64, 2),
    (cube.e2m1, cube.e2m1, cube.e4m3, 64, 4),
):
    CASES[f"scaled_{'_'.join(map(str, _form))}"] = Case(scaled, 1, 32, "sm_120a", partial(_scaled, *_form))


@cube.func
def staged(rows, width):
    """A shared copy of 32 rows."""
    tile = cube.shared(rows.dtype, (32, width))
    for col in range(width):
        tile[cube.UNIT_POS, col] = rows[cube.UNIT_POS, col]
    cube.sync_plane()
    return tile


@cube.kernel
def load_matrices(held: Tensor, rows: Tensor, factor: Const[int], transpose: Const[bool], form: Const[str]):
    tile = staged(rows, 16 // rows.dtype.itemsize)
    for e, element in cube.unroll(enumerate(matrix.ldmatrix(tile, (cube.UNIT_POS, 0), factor, transpose, form))):
        held[cube.UNIT_POS, e] = element


@cube.kernel
def store_matrices(rows: Tensor, held: Tensor, count: Const[int], transpose: Const[bool], form: Const[str]):
    tile, lane = staged(rows, 16 // rows.dtype.itemsize), cube.UNIT_POS
    matrix.stmatrix(tile, (lane, 0), [held[lane, e] for e in range(count)], transpose, form)
    cube.sync_plane()
    for col in range(tile.shape[1]):
        rows[lane, col] = tile[lane, col]


def _by_lane(rows, factor, transpose, form):
    """The PTX ISA's figures: four lanes share each row of a matrix, as it is after any transpose."""
    matrices = rows[: factor * (16 if form == "m16n16" else 8)].reshape(factor, -1, rows.shape[1])
    matrices = matrices.swapaxes(1, 2) if transpose else matrices
    return matrices.reshape(-1, 8, 4, matrices.shape[2] // 4).transpose(1, 2, 0, 3).reshape(32, -1)


def _load(factor, transpose, form, random):
    bits = int(form[-1]) if "_" in form else 0
    values = random.integers(0, 1 << (bits or 8), (32, 8 if form == "m8n8" else 16))
    rows = values.astype(np.uint16 if form == "m8n8" else np.uint8)
    if bits:
        packed = [sum(int(value) << bits * at for at, value in enumerate(row)).to_bytes(16, "little") for row in values]
        rows = np.frombuffer(b"".join(packed), np.uint8).reshape(32, 16)
    expected = _by_lane(values, factor, transpose, form)
    return (np.zeros(expected.shape, rows.dtype), rows, factor, transpose, form), expected


def _store(factor, transpose, form, random):
    rows = random.integers(1, 256, (32, 8 if form == "m8n8" else 16)).astype(np.uint16 if form == "m8n8" else np.uint8)
    rows[8 * factor :] = 0
    held = _by_lane(rows, factor, transpose, form)
    return (np.zeros_like(rows), held, held.shape[1], transpose, form), rows


for *_form, _architecture in [
    (1, False, "m8n8", "sm_75"), (2, True, "m8n8", "sm_75"), (4, False, "m8n8", "sm_75"), (4, True, "m8n8", "sm_75"),
    (1, True, "m16n16", "sm_120a"), (2, True, "m16n16", "sm_120a"), (2, False, "m8n16_b4", "sm_120a"),
    (4, False, "m8n16_b6", "sm_120a"),
]:  # fmt: skip
    CASES[f"ldmatrix_{'_'.join(map(str, _form))}"] = Case(load_matrices, 1, 32, _architecture, partial(_load, *_form))
for *_form, _architecture in [(1, True, "m8n8", "sm_90"), (4, False, "m8n8", "sm_90"), (2, True, "m16n8", "sm_120a")]:
    CASES[f"stmatrix_{'_'.join(map(str, _form))}"] = Case(store_matrices, 1, 32, _architecture, partial(_store, *_form))


@cube.func
def fetched(source, lines, depth, swizzle, major, arrived):
    """A descriptor for each 32 bytes of k. `source` has k across if it is K-major, and down if not."""
    size, line = source.dtype.itemsize, swizzle or 16
    width, (rows, cols) = line // size, (lines, depth) if major == "k" else (depth, lines)
    blocks = cube.shared(source.dtype, (cols // width, rows, width))
    if cube.UNIT_POS == 0:
        barrier.arrive(arrived, 0, expect=rows * cols * size)
        for at in range(cols // width):
            tma.load(source, (0, at * width), blocks[at], arrived, 0, swizzle)
    leading, stride = (8 * line, rows * line) if major == "mn" and not swizzle else (rows * line, 8 * line)
    starts = [
        blocks[k // width, :, k % width :] if major == "k" else blocks[0, k:] for k in range(0, depth, 32 // size)
    ]
    return [matrix.wgmma_descriptor(start, swizzle, major, leading, stride) for start in starts]


@cube.kernel(bounds="unchecked")
def wgmma(c: Tensor, a: TensorMap, b: TensorMap, n: Const[int], swizzle: Const[int], majors: Const[tuple]):
    arrived, sums = cube.shared(u64, 1), cube.local(c.dtype, n // 2)
    depth, step = 128 // a.dtype.itemsize, 32 // a.dtype.itemsize
    if cube.UNIT_POS == 0:
        barrier.init(arrived, 0, 2 if majors[0] else 1)
    cube.sync_cube()
    of_b = fetched(b, n, depth, swizzle, majors[1], arrived)
    if majors[0]:
        of_a = fetched(a, 64, depth, swizzle, majors[0], arrived)
    else:
        of_a = [share("a", a[:, k:], a.dtype, step // 2) for k in range(0, depth, step)]
    barrier.wait(arrived, 0, 0)
    matrix.wgmma_fence_operand(sums)
    matrix.wgmma_fence()
    for at in cube.unroll(range(4)):
        matrix.wgmma(sums, of_a[at], of_b[at], accumulate=at > 0)
    matrix.wgmma_commit_group()
    matrix.wgmma_wait_group(0)
    put(c, sums)


def _wgmma(of_a, of_b, n, swizzle, majors, random):
    a, b = small(random, (64, 128 // of_a.itemsize), of_a), small(random, (n, 128 // of_a.itemsize), of_b)
    stored = [each.T.copy() if major == "mn" else each for each, major in zip((a, b), majors, strict=True)]
    return (np.zeros((64, n), np.int32 if of_a is i8 else np.float32), *stored, n, swizzle, majors), product(a, b.T)


_FORMS = [
    (f16, f16, 128 if swizzle == 128 else 32, swizzle, (major, major))
    for swizzle in (0, 32, 64, 128)
    for major in ("k", "mn")
]
_FORMS += [
    (bf16, bf16, 64, 128, (None, "mn")),
    (i8, u8, 24, 64, (None, "k")),
    (cube.e4m3, cube.e5m2, 8, 128, ("k", "k")),
]
for _form in _FORMS:
    _name = "_".join(map(str, (*_form[:4], _form[4][0] or "registers", _form[4][1])))
    CASES[f"wgmma_{_name}"] = Case(wgmma, 1, 128, "sm_90a", partial(_wgmma, *_form))


@cube.kernel
def by_hand(c: Tensor[f32, 2], a: Tensor[tf32, 2], b: Tensor[tf32, 2], swizzle: Const[int]):
    """Swizzles with ordinary stores, and adds to an accumulator that they filled."""
    tiles, sums, width = cube.shared(tf32, (72, swizzle // 4)), cube.local(f32, 4), swizzle // 4
    if (row := cube.UNIT_POS) < 72:
        for col in range(width):
            tiles[row, matrix.swizzled(row, col, tf32, swizzle)] = a[row, col] if row < 64 else b[row - 64, col]
    for e in range(4):
        sums[e] = 100
    barrier.sync_async_proxy_shared()
    barrier.sync_warpgroup()
    matrix.wgmma_fence()
    for k in range(0, width, 8):
        matrix.wgmma(sums, *[matrix.wgmma_descriptor(tiles[top:, k:], swizzle) for top in (0, 64)])
    matrix.wgmma_commit_group()
    matrix.wgmma_wait_group(0)
    put(c, sums)


def _by_hand(swizzle, random):
    a, b = (small(random, (rows, swizzle // 4), f32) for rows in (64, 8))
    return (np.zeros((64, 8), np.float32), a, b, swizzle), product(a, b.T) + 100


for _swizzle in (32, 64, 128):
    CASES[f"swizzled_by_hand_{_swizzle}"] = Case(by_hand, 1, 128, "sm_90a", partial(_by_hand, _swizzle))


@cube.kernel
def move_box(out: TensorMap, source: TensorMap, box: Const[tuple], corner: tuple, target: tuple):
    tile, arrived = cube.shared(source.dtype, box), cube.shared(u64, 1)
    if cube.UNIT_POS == 0:
        barrier.init(arrived, 0, 1)
        barrier.expect(arrived, 0, tile.size * source.dtype.itemsize)
        tma.load(source, corner, tile, arrived, 0)
        barrier.arrive(arrived, 0)
        barrier.wait(arrived, 0, 0)
        tma.store(out, target, tile)
        tma.commit_group()
        tma.wait_group(0)


def _move_box(shape, box, corner, target, random):
    source = random.integers(1, 99, (*shape[:-1], shape[-1] + 4)).astype(np.int32)[..., : shape[-1]]
    out, expected = (np.full((*shape[:-1], 16), -1, np.int32)[..., : shape[-1]] for _ in range(2))
    whole = (1,) * (len(shape) - len(box)) + box
    taken = np.pad(source, 16)[
        tuple(slice(16 + at, 16 + at + extent) for at, extent in zip(corner, whole, strict=True))
    ]
    window = expected[tuple(slice(at, at + extent) for at, extent in zip(target, whole, strict=True))]
    window[...] = taken[tuple(map(slice, window.shape))]
    return (out, source, box, corner, target), expected


CASES["tma_rank_1"] = Case(move_box, 1, 32, "sm_90", partial(_move_box, (12,), (8,), (-4,), (4,)))
CASES["tma_rank_3"] = Case(move_box, 1, 32, "sm_90", partial(_move_box, (3, 5, 12), (2, 3, 8), (2, -1, 8), (0, 3, 4)))
CASES["tma_one_row"] = Case(move_box, 1, 32, "sm_90", partial(_move_box, (2, 3, 8), (8,), (1, 2, 0), (0, 1, 0)))


@cube.kernel(cluster_dim=(4, 1, 1))
def multicast(out: Tensor[i32, 2], source: TensorMap[i32, 1]):
    """Cube 1 of each cluster sends a tile to cubes 0, 1 and 3."""
    tile, arrived, rank = cube.shared(i32, 32), cube.shared(u64, 1), cube.CUBE_POS_CLUSTER
    if cube.UNIT_POS == 0:
        barrier.init(arrived, 0, 1)
        barrier.arrive(arrived, 0, expect=128)
    barrier.sync_cluster()
    if cube.UNIT_POS == 0 and rank == 1:
        tma.load(source, cube.CUBE_POS // 4 * 32, tile, arrived, 0, multicast=0b1011)
    if rank != 2:
        barrier.wait(arrived, 0, 0)
        out[cube.CUBE_POS, cube.UNIT_POS] = tile[cube.UNIT_POS]
    barrier.sync_cluster()


def _multicast(random):
    source = random.integers(1, 99, 64).astype(np.int32)
    return (np.zeros((8, 32), np.int32), source), source.reshape(2, 32).repeat(4, 0) * np.tile([1, 1, 0, 1], 2)[:, None]


CASES["multicast"] = Case(multicast, 8, 32, "sm_90", _multicast)


@cube.kernel
def copy_in(out: cube.Array[u16], source: cube.Array[u16], count: Const[int], tracked: Const[bool]):
    """The second plane reads, backwards, what the first copies."""
    tile, unit = cube.shared(u16, 32 * count), cube.UNIT_POS
    if tracked:
        arrived = cube.shared(u64, 1)
        if unit == 0:
            barrier.init(arrived, 0, 32)
        cube.sync_cube()
    if unit < 32:
        barrier.cp_async(tile, unit * count, source, unit * count, count, valid=len(source) - unit * count)
        barrier.track_cp_async(arrived, 0) if tracked else barrier.cp_async_commit_group()
    if not tracked:
        barrier.cp_async_wait_group(0)
        cube.sync_cube()
    if unit >= 32:
        if tracked:
            barrier.wait(arrived, 0, 0)
        for at in range(unit - 32, len(tile), 32):
            out[at] = tile[len(tile) - 1 - at]


def _copy_in(count, tracked, random):
    source = random.integers(1, 999, 30 * count - 1).astype(np.uint16)
    return (np.ones(32 * count, np.uint16), source, count, tracked), np.pad(source, (0, 2 * count + 1))[::-1]


for _count, _tracked in (2, False), (4, True), (8, False):
    CASES[f"cp_async_{2 * _count}"] = Case(
        copy_in, 1, 64, "sm_90" if _tracked else "sm_80", partial(_copy_in, _count, _tracked)
    )


@cube.kernel
def with_the_rest(total: cube.Array[f32], x: Tensor[f16, 2]):
    """Portable fragments, plane ops, atomics and an early return, among planes that advance on their own."""
    tile, squares, unit = cube.shared(f16, (16, 16)), cube.shared(f32, (2, 16, 16)), cube.UNIT_POS
    if unit >= 64:
        return
    barrier.cp_async(tile, (unit // 4, unit % 4 * 4), x, (unit // 4, unit % 4 * 4), 4)
    barrier.cp_async_commit_group()
    barrier.cp_async_wait_group(0)
    cube.sync_cube()
    shape, own = matrix.Shape(m=16, n=16, k=16), squares[cube.PLANE_POS]
    matrix.multiply_accumulate(shape.load_a(tile), shape.load_b(tile), shape.fill(f32, cube.PLANE_POS)).store(own)
    row = cube.plane_sum(own[unit % 32 // 16, unit % 16])
    if cube.plane_elect():
        cube.atomic_add(total, 0, row)


def _with_the_rest(random):
    x = small(random, (16, 16), f16)
    return (np.zeros(1, np.float32), x), [3 * (2 * product(x, x)[:2].sum() + 32)]


CASES["with_the_rest"] = Case(with_the_rest, 3, 96, "sm_80", _with_the_rest)


@cube.func
def sum_and_carry(x, y):
    return x + y, u32(x + y < x)


@cube.func
def twice(x):
    return x + x


@cube.func
def nothing():
    pass


@cube.kernel
def controls(out: Tensor[u32, 2], x: cube.Array[u32]):
    cube.occupancy(4)
    unit = cube.UNIT_POS
    value = cube.hinted_load(x, unit, "streaming")
    total, carry = cube.asm("add.cc.u32 %0, %2, %3;\naddc.u32 %1, 0, 0;", value, u32(1 << 31), fallback=sum_and_carry)
    cube.asm('nanosleep.u32 10; // "*/ \\ %%', fallback=nothing)
    cube.hinted_store(out, (0, unit), total, "l2")
    out[1, unit] = carry
    out[2, unit] = u32(cube.asm("add.f16 %0, %1, %1;", f16(unit), fallback=twice, pure=True))
    out[3, unit] = cube.asm("no chip has this", u32(7), fallback=twice, capability=9999)


def _controls(random):
    x = random.integers(0, 1 << 32, 32).astype(np.uint32)
    return (np.zeros((4, 32), np.uint32), x), [x ^ 1 << 31, x >> 31, 2 * np.arange(32), [14] * 32]


CASES["controls"] = Case(controls, 1, 32, "sm_75", _controls)
