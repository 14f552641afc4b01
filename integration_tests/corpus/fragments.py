"""Portable matrix fragments. The elements are small integers, so every product and sum is exact in any order."""

import runpy
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import cube
from cube import Array, Const, Tensor, f16, f32, i32, tf32
from cube.matrix import Shape, multiply_accumulate

from .case import Fault, Near, add, blank, case, random

SQUARE = Shape(m=16, n=16, k=16)


def fragment_case(name, function, script, *parameters, widths=(32,), planes=1, cubes=1, bounds="checked", **options):
    for width in widths:
        kernel = cube.kernel(plane_dim=width, bounds=bounds)(function)
        refused_by = ("cuda", "metal") if width == 64 else ("hip", *options.get("refused_by", ()))  # as gfx942
        chosen = options | {"cubes": cubes, "units": planes * width, "plane_dim": width, "refused_by": refused_by}
        add(f"fragments_{name}_{width}", kernel, script, *parameters, **chosen)


def matrices(dtype, *shapes):
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if np.issubdtype(dtype, np.integer) else (-4, 4)
    numbers = random()
    return [numbers.integers(low, high + 1, shape).astype(dtype) for shape in shapes]


def times(a, b):
    return a.astype(np.int64) @ b.astype(np.int64)


def product(a: Tensor, b: Tensor, c: Tensor, tile: Const[Shape], through: Const[object]):
    i, j = cube.CUBE_POS_Y * tile.m, cube.CUBE_POS_X * tile.n
    total = tile.load(c[i:, j:])
    for p in range(0, a.shape[1], tile.k):
        left, right = tile.load_a(a[i:, p:]), tile.load_b(b[p:, j:])
        if through is not None:
            left, right = left.cast(through), right.cast(through)
        total = multiply_accumulate(left, right, total)
    total.store(c[i:, j:])


def of_types(first, second, sums, tile, through=None):
    a, b = matrices(first, (tile.m + 3, 2 * tile.k - 5))[0], matrices(second, 1, (2 * tile.k - 5, tile.n + 5))[1]
    c = np.arange(len(a) * b.shape[1]).reshape(len(a), -1).astype(sums) % 16
    yield {"a": a, "b": b, "c": c.copy(), "tile": tile, "through": through}
    yield {"c": times(a, b) + c}


def of_strides():
    a, b = matrices(np.float16, (32, 32), (64, 64))
    a, b = a.T, b[::-2, 1::2]
    yield {"a": a, "b": b, "c": np.zeros((32, 32), np.float32).T, "tile": SQUARE, "through": None}
    yield {"c": times(a, b)}


BOTH, RAGGED = (32, 64), {"cubes": (2, 2), "bounds": "masked"}
for _name, _parameters, _options in [
    ("f16", (np.float16, np.float16, np.float32, Shape(m=16, n=32, k=16)), {"widths": BOTH}),
    ("f16_sums", (np.float16, np.float16, np.float16, SQUARE), {}),
    ("bf16", (ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32, SQUARE), {"widths": BOTH}),
    ("tf32", (np.float32, np.float32, np.float32, Shape(m=16, n=16, k=8), tf32), {"widths": BOTH}),
    ("f32", (np.float32, np.float32, np.float32, SQUARE), {"widths": BOTH}),
    ("f64", (np.float64, np.float64, np.float64, SQUARE), {"refused_by": ("metal",)}),
    ("i8", (np.int8, np.int8, np.int32, Shape(m=16, n=16, k=48)), {"widths": BOTH}),
    ("u8_by_i8", (np.uint8, np.int8, np.int32, SQUARE), {"widths": BOTH}),
    ("odd_shape", (np.float16, np.float16, np.float32, Shape(m=20, n=8, k=8)), {}),
]:
    fragment_case(_name, product, of_types, *_parameters, **RAGGED, **_options)
fragment_case("strides", product, of_strides, cubes=(2, 2))


@cube.func
def numbered(row, col, value, across, step):
    return value + across[col] + row * step


def elementwise(x: Tensor[i32, 2], across: Array[i32], out: Tensor[f32, 3]):
    tile = Shape(m=16, n=16, k=24)
    loaded = tile.load_a(x), tile.load_b(x), tile.load(x)
    for place, fragment in cube.unroll(enumerate(loaded)):
        fragment.elementwise(numbered, across, 1000).cast(f32).store(out[place])


def of_positions():
    x, across = np.arange(576, dtype=np.int32).reshape(24, 24), np.arange(24, dtype=np.int32) * 50_000
    yield {"x": x, "across": across, "out": blank((3, 24, 24), np.float32)}
    out = blank((3, 24, 24))
    for place, (rows, cols) in enumerate([(16, 24), (24, 16), (16, 16)]):
        out[place, :rows, :cols] = (x + across + np.arange(24)[:, None] * 1000)[:rows, :cols]
    yield {"out": out}


fragment_case("positions", elementwise, of_positions, widths=BOTH)


def rows(x: Tensor[f32, 2], b: Tensor[f16, 2], found: Tensor[f32, 2], out: Tensor[f32, 2]):
    wide, narrow = Shape(m=16, n=24, k=16), Shape(m=16, n=16, k=24)
    block = wide.load(x)
    for place, each in cube.unroll(enumerate((block.row_min(), block.row_max(), block.row_sum()))):
        each.store(found[place])
    lowered = (block - block.row_max() + 1).cast(f16).as_a()
    offsets = narrow.fill(f32, 2) * narrow.load_rows(found[2])
    multiply_accumulate(lowered, (narrow.load_b(b) + 1).cast(f16), offsets).store(out)


def of_rows():
    x, b = matrices(np.float16, (16, 24), (24, 16))
    x = x.astype(np.float32) + np.arange(-80, 80, 10, dtype=np.float32)[:, None]
    yield {"x": x, "b": b, "found": blank((3, 16), np.float32), "out": blank((16, 16), np.float32)}
    out = times(x - x.max(1, keepdims=True) + 1, b + 1) + 2 * x.sum(1, keepdims=True)
    yield {"found": [x.min(1), x.max(1), x.sum(1)], "out": out}


fragment_case("rows", rows, of_rows, widths=BOTH)


def by_hand(a: Tensor[f16, 2], b: Tensor[f16, 2], out: Tensor[f32, 2]):
    left = SQUARE.from_elements(f16, [a[row, col] for row, col in SQUARE.positions("a")], "a")
    right = SQUARE.from_elements(f16, [b[row, col] for row, col in SQUARE.positions("b")], "b")
    total = multiply_accumulate(left, right, SQUARE.fill(f32, 0))
    for (row, col), value in cube.unroll(zip(SQUARE.positions(), total.elements, strict=True)):
        out[row, col] = value


def of_registers():
    a, b = matrices(np.float16, (16, 16), (16, 16))
    yield {"a": a, "b": b, "out": blank((16, 16), np.float32)}
    yield {"out": times(a, b)}


fragment_case("by_hand", by_hand, of_registers, widths=BOTH)


def staged(a: Tensor[f16, 2], b: Tensor[f16, 2], out: Tensor[f32, 3]):
    """Each plane has its own product of tiles in shared memory, which then pass to single units."""
    both, sums = cube.shared(f16, (2, 16, 40)), cube.shared(f32, (2, 16, 16))
    plane = cube.PLANE_POS
    total = SQUARE.fill(f32, 0)
    for start in range(0, len(a), 16):
        for at in range(cube.UNIT_POS, 16 * 32, cube.CUBE_DIM):
            i, j = divmod(at, 32)
            both[0, i, j], both[1, i, j] = a[start + i, j], b[start + i, j]
        cube.sync_cube()
        left, right = both[0, :, 16 * plane :], both[1, :, 16 * plane :]
        total = multiply_accumulate(SQUARE.load_a(left), SQUARE.load_b(right), total)
        total = multiply_accumulate(SQUARE.load_a(left.T), SQUARE.load_b(both[1].T), total)
        total = multiply_accumulate(SQUARE.load_a(both[0, :, 3:]), SQUARE.load_b(right), total)
        cube.sync_cube()
    total.store(sums[plane])
    for at in range(cube.UNIT_POS_PLANE, 256, cube.PLANE_DIM):
        out[plane, at // 16, at % 16] = sums[plane, at // 16, at % 16]


def of_staging():
    a, b = matrices(np.float16, (32, 32), (32, 32))
    yield {"a": a, "b": b, "out": blank((2, 16, 16), np.float32)}
    out = np.zeros((2, 16, 16))
    for x, y in zip(np.split(a, 2), np.split(b, 2), strict=True):
        for plane, (left, right) in enumerate(zip(np.hsplit(x, 2), np.hsplit(y, 2), strict=True)):
            out[plane] += times(left + x[:, 3:19], right) + times(left.T, y[:, :16].T)
    yield {"out": out}


fragment_case("staged", staged, of_staging, widths=BOTH, planes=2)


class Step(NamedTuple):
    a: Any
    b: Any

    def __call__(self, c):
        return multiply_accumulate(self.a, self.b, c)


@cube.func
def wander(step, start, plane, trips):
    """Values that a back end must not overwrite in place: kept, swapped, used twice, and carried out of loops."""
    x, y, before = step(start), start, start
    for _ in range(trips):
        before = x
        x, y = step(y), step(x)
    kept = z = step(x)
    for i in range(trips):
        for _ in range(i + plane):
            z = step(z)
        y = step(kept)
    while trips > plane:
        x = step(x) if trips % 2 else x
        trips -= 1
    return x, y, z, before, kept


def control(a: Tensor[f16, 2], b: Tensor[f16, 2], out: Tensor[f32, 4], trips: int):
    left, right, plane = SQUARE.load_a(a), SQUARE.load_b(b), cube.PLANE_POS
    if plane != 1:
        results = wander(Step(left, right), SQUARE.load(out[plane, 0]), plane, trips)
        for place, result in cube.unroll(enumerate(results)):
            result.store(out[plane, place])


def of_control():
    a, b = matrices(np.float16, (16, 16), (16, 16))
    yield {"a": a, "b": b, "out": blank((3, 5, 16, 16), np.float32), "trips": 3}
    out = blank((3, 5, 16, 16))
    for plane in (0, 2):
        out[plane] = wander(lambda c: c + times(a, b), blank((16, 16)), plane, 3)
    yield {"out": out}


fragment_case("control", control, of_control, planes=3)


def reuse(x: Tensor[f32, 2], out: Tensor[f32, 3], choice: int):
    """Memory and fragments that change while a back end may still be putting off their use."""
    old = SQUARE.load_a(x)
    SQUARE.fill(f32, 1).store(x[8:])
    kept = multiply_accumulate(old, SQUARE.load_b(x), SQUARE.fill(f32, 0))
    multiply_accumulate(SQUARE.load_a(x), SQUARE.load_b(x), SQUARE.fill(f32, 0)).store(x)
    first, second = kept * 2, kept + 1
    if choice > 0:
        first, second = second, first - first.row_max()
    for place, each in cube.unroll(enumerate((kept, first, second))):
        each.store(out[place])
    multiply_accumulate(SQUARE.load_a(x[:5]), SQUARE.load_b(x[:7, :3]), SQUARE.fill(f32, 0)).store(out[3])


def of_reuse():
    (old,) = matrices(np.float32, (16, 16))
    yield {"x": old.copy(), "out": blank((4, 16, 16), np.float32), "choice": 1}
    new = np.concatenate([old[:8], np.ones((8, 16))])
    kept, x, corner = times(old, new), times(new, new), np.zeros((16, 16))
    corner[:5, :3] = times(x[:5, :7], x[:7, :3])
    yield {"x": x, "out": [kept, kept + 1, 2 * (kept - kept.max(1, keepdims=True)), corner]}


fragment_case("reuse", reuse, of_reuse, bounds="masked")


def of_a_short_array():
    a, b = matrices(np.float16, (16, 16), (16, 15))
    yield {"a": a, "b": b, "c": np.zeros((16, 16), np.float32), "tile": SQUARE, "through": None}
    yield {}


fragment_case("short", product, of_a_short_array, fault=Fault(IndexError, r"15.*'b"))


def lose_a_lane(a: Tensor[f16, 2], c: Tensor[f32, 2], marks: Array[i32]):
    tile = cube.shared(f16, (16, 16))
    SQUARE.load_a(a).store(tile)
    total = SQUARE.fill(f32, 0)
    for trip in range(marks.shape[0]):
        total = multiply_accumulate(SQUARE.load_a(tile), SQUARE.load_b(tile), total)
        if cube.UNIT_POS == 5:
            marks[trip + 1] = 1
    multiply_accumulate(SQUARE.load_a(tile), SQUARE.load_b(tile), total).store(c)


def of_a_lost_lane():
    yield {"a": np.ones((16, 16), np.float16), "c": blank((16, 16), np.float32), "marks": blank(2, np.int32)}
    yield {}


fragment_case("lost_lane", lose_a_lane, of_a_lost_lane, widths=(32, 64), fault=Fault(IndexError, r"index 2 .*'marks'"))


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))[name]


@case(example("fragment_matmul"), cubes=(2, 2), units=64)  # planes of 32 do each tile twice
def fragments_matmul_example():
    a, b = matrices(np.float16, (20, 40), (40, 30))
    yield {"a": a, "b": b, "c": blank((20, 30), np.float32), "tile": SQUARE}
    yield {"c": times(a, b)}


@case(example("flash_attention"), cubes=(5, 2), units=64)
def fragments_attention_example():
    q, k, v = random().standard_normal((3, 2, 70, 16)).astype(np.float16)
    yield {"q": q, "k": k, "v": v, "out": blank(q.shape, np.float16), "size": 16, "causal": True}
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / 4) * np.tri(70)
    yield {"out": Near(weights / weights.sum(2, keepdims=True) @ v, absolute=2e-3)}
