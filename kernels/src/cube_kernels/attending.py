"""attention. The scores of one block of keys at a time live in fragments, and a running softmax joins the blocks."""

import math
from typing import Any

import cube
from cube import Const, Tensor, f32, f64, i32, matrix
from cube_kernels.elements import FLOATS, wide
from cube_kernels.operands import Operand, operand, operand_like
from cube_kernels.options import as_float, checked_flag
from cube_kernels.plans import Plan, plan
from cube_kernels.sizes import Shape, ceil_div, power_of_two
from cube_kernels.tiles import GPU_UNITS, LARGEST_FRAGMENT, PLANE, matrices_at, planes, staged, tile_size

_FEW_QUERIES = 4
_MENDED = 16  # queries that `mend` looks at together, which always lie in one fragment of `attend`
_LOWEST = {f32: -3e38, f64: -1e308}  # a peak starts finite, so that a score of -inf has no weight


@cube.func
def _visible(row: Any, col: Any, score: Any, keys_left: Any, diagonal: Any) -> Any:
    return score if col < keys_left and (diagonal is None or col <= diagonal + row) else -math.inf


@cube.kernel(default_float=f32, bounds="masked")
def attend(q: Tensor, k: Tensor, v: Tensor, out: Tensor, sizes: Const[Shape], scale: Const[float],
           causal: Const[bool]) -> None:  # fmt: skip
    """The arrays are (..., position, feature). Each plane takes some of the cube's queries."""
    queries, keys, features, outputs = sizes
    head, block = divmod(cube.CUBE_POS, ceil_div(q.shape[-2], queries))
    (out, q, k, v), real = matrices_at(head, out, q, k, v), cube.comptime(wide(q.dtype))
    scoring, mixing = (
        matrix.Shape(queries // planes(), keys, features),
        matrix.Shape(queries // planes(), outputs, keys),
    )
    first = block * queries + cube.PLANE_POS * scoring.m
    own = scoring.load_a(q[first:])

    # For each query: its highest score so far, and the sum of its weights relative to that.
    peak, total, mixed = scoring.fill_rows(real, _LOWEST[real]), scoring.fill_rows(real, 0), mixing.fill(real, 0)
    for start in range(0, min(len(k), (block + 1) * queries) if causal else len(k), keys):
        of_k, of_v = staged((k[start:], keys, features), (v[start:], keys, outputs))
        scores = matrix.multiply_accumulate(own, scoring.load_b(of_k.T), scoring.fill(real, 0)) * scale
        if start + keys > (min(len(k), first + 1) if causal else len(k)):
            scores = scores.elementwise(_visible, len(k) - start, first - start if causal else None)
        higher = cube.fmax(peak, scores.row_max())
        weights, fading = cube.exp(scores - higher), cube.exp(peak - higher)
        peak, total = higher, total * fading + weights.row_sum()
        mixed = matrix.multiply_accumulate(weights.cast(v.dtype).as_a(), mixing.load_b(of_v), mixed * fading)
    (mixed * cube.select(total == 0, 0, 1 / total)).store(out[first:])


@cube.kernel(default_float=f32, bounds="masked")
def attend_singly(q: Tensor, k: Tensor, v: Tensor, out: Tensor, sizes: Const[Shape], scale: Const[float],
                  causal: Const[bool]) -> None:  # fmt: skip
    """For so few queries that a tile would be mostly padding, as in decoding. A plane takes each query."""
    head, query = divmod(cube.CUBE_POS, q.shape[-2])
    out, q, k, v = matrices_at(head, out, q, k, v)
    _attend_once(query, out, q, k, v, sizes, scale, causal)


@cube.kernel(default_float=f32, bounds="masked")
def mend(q: Tensor, k: Tensor, v: Tensor, out: Tensor, sizes: Const[Shape], scale: Const[float]) -> None:
    """`attend` hides a later value by a weight of 0, which gives NaN if that is not finite. Those queries run again."""
    head, block = divmod(cube.CUBE_POS, ceil_div(q.shape[-2], _MENDED))
    (out, q, k, v), first, spoilt = matrices_at(head, out, q, k, v), block * _MENDED, False
    for at in range(0, out.shape[1], PLANE):  # what is hidden from any of them is hidden from the first
        spoilt |= math.isnan(out[first, at + cube.UNIT_POS])
    if cube.plane_any(spoilt):
        for query in range(first, min(first + _MENDED, len(q))):
            _attend_once(query, out, q, k, v, sizes, scale, True)


@cube.func
def _attend_once(query: Any, out: Any, q: Any, k: Any, v: Any, sizes: Any, scale: Any, causal: Any) -> Any:
    real, unit = cube.comptime(wide(q.dtype)), cube.UNIT_POS
    own = [real(q[query, at + unit]) * scale for at in range(0, sizes[0], PLANE)]
    mixed = [real(0) for _ in range(0, sizes[1], PLANE)]
    peak, total, shared = real(_LOWEST[real]), real(0), cube.shared(real, PLANE)
    length = min(len(k), query + 1) if causal else len(k)
    for start in range(0, length, PLANE):
        score, keys = real(-math.inf), range(min(PLANE, length - start))
        for key in keys:
            part = real(0)
            for j in cube.unroll(range(len(own))):
                part += own[j] * k[start + key, j * PLANE + unit]
            score = cube.select(i32(unit) == i32(key), cube.plane_sum(part), score)
        higher = cube.fmax(peak, cube.plane_max(score))
        weight, fading = cube.exp(score - higher), cube.exp(peak - higher)
        peak, total, mixed = higher, total * fading + cube.plane_sum(weight), [each * fading for each in mixed]
        shared[unit] = weight
        cube.sync_plane()
        for key in keys:
            mixed = [mixed[j] + shared[key] * v[start + key, j * PLANE + unit] for j in range(len(mixed))]
        cube.sync_plane()
    for j in cube.unroll(range(len(mixed))):
        out[query, j * PLANE + unit] = mixed[j] * (0 if total == 0 else 1 / total)


def _tiling(queries: int, keys: int, features: int, outputs: int, q: Operand) -> Shape | None:
    """The queries and the keys of a block. None if the queries are too few for tiles, or the features too many."""
    most = LARGEST_FRAGMENT // max(features, outputs) // 16 * 16
    if queries <= _FEW_QUERIES or most < (16 if q.on_cpu else 32):
        return None
    if q.on_cpu:
        return tile_size(queries, most), tile_size(keys, most)
    # A block of keys and values fits 32 KB of shared memory, unless it is the smallest.
    return 64, min(power_of_two(12_000 // (q.dtype.itemsize * (features + outputs)), 16, 64), most)


@cube.cache_by_layout
def _plan(of_q: Any, of_k: Any, of_v: Any, causal: bool, scale: float | None) -> Plan:
    q, causal = operand(of_q, "q", FLOATS), checked_flag(causal, "causal")
    k, v = operand_like(of_k, "k", q), operand_like(of_v, "v", q)
    shapes = f"q, k and v have the shapes {q.shape}, {k.shape} and {v.shape}"
    if min(len(q.shape), len(k.shape), len(v.shape)) < 2 or not q.shape[:-2] == k.shape[:-2] == v.shape[:-2]:
        raise ValueError(f"{shapes}, but must be (..., position, feature) with the same leading axes")
    if q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(f"{shapes}, but q and k need equally many features, and k and v equally many positions")
    heads, queries = math.prod(q.shape[:-2]), q.shape[-2]
    features, outputs = (16 * max(ceil_div(each.shape[-1], 16), 1) for each in (q, v))
    scale = (q.shape[-1] or 1) ** -0.5 if scale is None else scale
    result, block = q.like((*q.shape[:-1], v.shape[-1])), _tiling(queries, k.shape[-2], features, outputs, q)
    if not block:
        return plan(attend_singly[heads * queries, PLANE], [q, k, v], result, (features, outputs), scale, causal)
    launch = attend[heads * ceil_div(queries, block[0]), PLANE if q.on_cpu else GPU_UNITS]
    sizes, mending = (*block, features, outputs), mend[heads * ceil_div(queries, _MENDED), PLANE]
    if not causal:
        return plan(launch, [q, k, v], result, sizes, scale, False)

    def step(q: Any, k: Any, v: Any, out: Any) -> None:
        launch(q, k, v, out, sizes, scale, True)
        mending(q, k, v, out, sizes[2:], scale)

    return plan(step, [q, k, v], result)


def attention(q: Any, k: Any, v: Any, causal: bool = False, *, scale: float | None = None, out: Any = None) -> Any:
    """softmax(q @ k.T * scale) @ v, on arrays (..., position, feature). `scale` defaults to 1 / sqrt(features).

    If `causal`, query i sees keys 0 to i.
    """
    return _plan(q, k, v, causal, None if scale is None else as_float(scale, "scale"))(out, q, k, v)
