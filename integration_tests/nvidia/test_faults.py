"""What would be silently wrong on the chip, or hang it, is a fault on `sim` that names the lines.

Each kernel is right until it is given a mistake. A comment such as `#: wait` names its line.
"""

import re
import threading

import numpy as np
import pytest

import cube
from cube import Array, Const, Tensor, TensorMap, barrier, f16, f32, i32, matrix, tma, u64


@cube.kernel
def pipeline(a: TensorMap[f16, 2], out: Tensor[f32, 2], mistake: Const[str]):
    """A producer warpgroup and a consumer one, over two stages. A third brings the registers down to 168."""
    tiles, full, empty = cube.shared(f16, (3, 64, 16)), cube.shared(u64, 2), cube.shared(u64, 2)
    sums, unit, zero = cube.local(f32, 4), cube.UNIT_POS, cube.CUBE_POS
    if unit < 2:
        barrier.init(full, unit, 2 if mistake == "high count" else 1)  #: init
        barrier.init(empty, unit, 1)
    if mistake != "no barrier after init":
        cube.sync_cube()
    if unit < 128:
        cube.release_registers(160 if mistake == "too few registers" else 40)
        if unit == 0:
            for step in range(4):
                stage = step % 2
                if mistake != "no wait for empty":
                    barrier.wait(empty, stage, step // 2 % 2 ^ 1)
                barrier.arrive(full, stage, expect=4096 if mistake == "too many bytes" else 2048)
                tma.load(a, (0, 16 * step + 4 * (mistake == "misaligned box")), tiles[stage], full, stage, 32)  #: load
    elif unit < 256:
        cube.claim_registers(232)  #: claim
        for e in cube.unroll(range(4 * (mistake != "never zeroed"))):
            sums[e] = 0  #: zero
        for step in range(4):
            if mistake != "no wait for full":
                barrier.wait(full, step % 2, 0 if mistake == "stale parity" else step // 2 % 2)  #: wait
            if mistake != "no fence":
                matrix.wgmma_fence()
            top = zero + (4 if mistake == "misaligned tile" else 0)
            stride = 4096 if mistake == "wide stride" else 256
            tile = matrix.wgmma_descriptor(tiles[step % 2, top:], 32, stride=stride)  #: descriptor
            if mistake != "three planes" or unit < 224:
                matrix.wgmma(sums, tile, tile)  #: wgmma
            if mistake != "no commit":
                matrix.wgmma_commit_group()  #: commit
            if mistake == "early read":
                out[0, 0] = sums[0]  #: early
            matrix.wgmma_wait_group(1 if mistake == "early release" else 0)
            if unit == 128:
                barrier.arrive(empty, step % 2)
        for e in range(4):
            out[matrix.row_index("c", f32, unit - 128, e), matrix.col_index("c", f32, unit - 128, e)] = sums[e]


def run_pipeline(mistake):
    a, out = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float16), np.zeros((64, 8), np.float32)
    pipeline[1, 384](a, out, mistake)
    np.testing.assert_array_equal(out, a.astype(float) @ a[:8].T)


@cube.kernel
def epilogue(out: TensorMap[i32, 2], mistake: Const[str]):
    """Fills one tile twice, and has TMA store each."""
    tile, unit = cube.shared(i32, (4, 32)), cube.UNIT_POS
    for step in range(2):
        if mistake == "early fence":
            barrier.sync_async_proxy_shared()
        if mistake != "half filled" or unit < 64:
            tile[unit // 32, unit % 32] = unit + step  #: fill
        if mistake not in ("no fence", "early fence", "late fence"):
            barrier.sync_async_proxy_shared()
        if mistake != "no barrier":
            cube.sync_cube()
        if unit == 0:
            if mistake == "late fence":  # which is no mistake: it follows the barrier in the unit that copies
                barrier.sync_async_proxy_shared()
            top = 4 * step + 8 * cube.CUBE_POS * (mistake != "same corner") - (mistake == "negative corner")
            tma.store(out, (top, 0), tile)  #: store
            tma.commit_group()
            if mistake != "no wait" and (mistake != "no last wait" or step == 0):
                tma.wait_group(0, read=True)
        cube.sync_cube()
    if mistake == "global read":
        tile[0, 0] = out[8 * cube.CUBE_POS, 0]  #: reread


def run_epilogue(mistake):
    out = np.zeros((16, 32), np.int32)
    epilogue[2, 128](out, mistake)
    np.testing.assert_array_equal(out.reshape(2, 2, 128), [[np.arange(128), np.arange(1, 129)]] * 2)


@cube.kernel
def staging(out: Array[i32], source: Array[i32], mistake: Const[str]):
    tiles, unit = cube.shared(i32, (2, 256)), cube.UNIT_POS
    for stage in range(2):
        start = 4 * unit + 256 * stage + (mistake == "misaligned source")
        barrier.cp_async(tiles, (stage, 4 * unit), source, start, 4)  #: copy
        barrier.cp_async_commit_group()
    barrier.cp_async_wait_group(1)
    if mistake != "no barrier":
        cube.sync_cube()
    out[unit] = tiles[int(mistake == "pending group"), 255 - unit]  #: read
    if mistake == "plain race":
        out[63 - unit] += 1  #: update


def run_staging(mistake):
    out = np.zeros(64, np.int32)
    staging[1, 64](out, np.arange(500 if mistake == "short source" else 520, dtype=np.int32), mistake)
    np.testing.assert_array_equal(out, 255 - np.arange(64))


@cube.kernel(cluster_dim=(1, 2, 1))
def pair(out: Array[i32], mistake: Const[str]):
    """Cube 0 of each cluster hands cube 1 a number."""
    ready, rank, first = cube.shared(u64, 1), cube.CUBE_POS_CLUSTER, cube.UNIT_POS == 0
    if first:
        barrier.init(ready, 0, 1)  #: init
    cube.sync_cube() if mistake == "cube barrier" else barrier.sync_cluster()
    if first and rank == 0:
        out[cube.CUBE_POS_X] = 7  #: give
        if mistake == "too many arrivals":
            barrier.expect(ready, 0, 16)
            barrier.arrive(ready, 0)
            barrier.arrive(ready, 0)  #: again
        barrier.arrive_at(ready, 0, rank + (2 if mistake == "no such cube" else 1))  #: arrive
    if mistake == "ends early":
        return
    if rank == 1:
        barrier.wait(ready, 0, 0)
    if mistake != "unpublished" and (mistake != "one cube" or rank == 0):
        barrier.sync_cluster()  #: sync
    if first and rank == 1 and mistake != "one cube":
        out[cube.CUBE_POS_X] += 1  #: take


def run_pair(mistake):
    out = np.zeros(2, np.int32)
    pair[(2, 2), 32](out, mistake)
    assert out.tolist() == [8, 8]


@cube.kernel
def phases(out: Array[i32], mistake: Const[str]):
    """One plane ends some phases, and the other waits only for the last of them."""
    ready, value, count = cube.shared(u64, 1), cube.shared(i32, 1), ("", "skipped", "overtaken").index(mistake) + 1
    if cube.UNIT_POS == 32:
        barrier.init(ready, 0, 1)
    cube.sync_cube()
    if cube.UNIT_POS == 32:
        for phase in range(count):
            value[0] = phase + 5  #: give
            barrier.arrive(ready, 0)
    if cube.UNIT_POS == 0:
        barrier.wait(ready, 0, (count - 1) % 2)  #: wait
        out[0] = value[0]  #: take


def run_phases(mistake):
    phases[1, 64](out := np.zeros(1, np.int32), mistake)
    assert out[0] == 5


@cube.kernel
def groups(mistake: Const[str]):
    if mistake:
        barrier.sync_warpgroup()  #: sync
    elif cube.UNIT_POS < 128:
        cube.release_registers(40)
    else:
        cube.claim_registers(232)


def run_groups(mistake):
    groups[1, 160 if mistake else 256](mistake)


@cube.kernel
def lock_step(out: Tensor[f16, 2], mistake: Const[str]):
    tile, unit = cube.shared(f16, (64, 16)), cube.UNIT_POS
    for col in range(4 if mistake == "unwritten" else 16):
        tile[unit, col] = unit  #: fill
    if mistake != "no barrier":
        cube.sync_cube()
    if mistake != "half a plane" or unit < 16:
        held = matrix.ldmatrix(tile, (63 - unit, 4 * (mistake == "misaligned row") + cube.CUBE_POS), 1)  #: load
        out[unit, 0] = held[0]


def run_lock_step(mistake):
    out = np.zeros((64, 1), np.float16)
    lock_step[1, 64](out, mistake)
    assert out[:, 0].tolist() == [63 - unit // 32 * 32 - unit % 32 // 4 for unit in range(64)]


@pytest.fixture(autouse=True)
def on_sim():
    threads = {*threading.enumerate()}
    with cube.device("sim"):
        yield
    assert {*threading.enumerate()} <= threads


@pytest.mark.parametrize(
    ("run", "variant"),
    [(run, "") for run in (run_pipeline, run_epilogue, run_staging, run_pair, run_phases, run_groups, run_lock_step)]
    + [(run_epilogue, "late fence")],
)
def test_without_a_mistake_it_is_right(run, variant):
    run(variant)


@pytest.mark.parametrize(
    ("run", "mistake", "lines", "message"),
    [
        (run_pipeline, "early read", "early wgmma", "reads the accumulator 'sums' before the wait"),
        (run_pipeline, "no fence", "wgmma zero", "lacks a 'wgmma_fence'"),
        (run_pipeline, "never zeroed", "wgmma", "reads 'sums' at byte 0, which has not been written"),
        (run_pipeline, "early release", "load wgmma", "overwrites 'tiles' .* while a 'wgmma' that reads it may be in"),
        (run_pipeline, "no commit", "load wgmma", "overwrites 'tiles' .* while a 'wgmma'"),
        (run_pipeline, "no wait for empty", "load load", "overwrites 'tiles' .* while a 'tma_load' that writes it"),
        (run_pipeline, "no wait for full", "wgmma load", "reads 'tiles' .* while a 'tma_load' that writes it"),
        (run_pipeline, "stale parity", "wait", "this wait can never end.*'full'.0. is in phase 2"),
        (run_pipeline, "too many bytes", "wait", "this wait can never end.*expects 2048 bytes more than came"),
        (run_pipeline, "high count", "wait", "this wait can never end.*lacks 1 of 2 arrivals"),
        (
            run_pipeline,
            "three planes",
            "commit wgmma",
            "can never end.*the plane of unit 224 of cube 0 waits somewhere else",
        ),
        (run_pipeline, "no barrier after init", "wait init", "may not have been initialised"),
        (run_pipeline, "misaligned tile", "descriptor", "must start at a multiple of 256 bytes, but it is 128 past"),
        (run_pipeline, "misaligned box", "load", "starts 8 bytes into a row"),
        (run_pipeline, "wide stride", "wgmma", "the descriptor of A reaches outside 'tiles'"),
        (run_pipeline, "too few registers", "claim", "this wait for registers can never end"),
        (run_epilogue, "no fence", "store fill", "missing proxy fence"),
        (run_epilogue, "early fence", "store fill", "missing proxy fence"),
        (run_epilogue, "no barrier", "store fill", "data race on this read of 'tile'"),
        (run_epilogue, "no wait", "fill store", "overwrites 'tile' .* while a 'tma_store' that reads it"),
        (run_epilogue, "no last wait", "store", "may reach its own shared memory after that cube has ended"),
        (run_epilogue, "half filled", "store", "reads 'tile' at byte 256, which has not been written"),
        (run_epilogue, "negative corner", "store", "negative coordinate -1"),
        (run_epilogue, "same corner", "store store", "data race on this write of 'out'.*do not order clusters"),
        (run_epilogue, "global read", "reread store", r"reads out\[0, 0\] while a 'tma_store' that writes it"),
        (run_staging, "pending group", "read copy", "while a 'cp_async' that writes it may be in flight"),
        (run_staging, "no barrier", "read", "reads 'tiles' .* which has not been written"),
        (run_staging, "misaligned source", "copy", "the source of this copy is misaligned"),
        (run_staging, "short source", "copy", "index 500 is out of bounds for axis 0 of 'source'"),
        (run_staging, "plain race", "read update", r"data race on this write of out\[0\]"),
        (run_pair, "cube barrier", "arrive", "may not have been initialised.*sync_cluster"),
        (run_pair, "ends early", "arrive", "may reach another cube's shared memory after that cube has ended"),
        (run_pair, "no such cube", "arrive", "names cube 2 of a cluster of 2"),
        (run_pair, "too many arrivals", "again", "one arrival too many"),
        (run_pair, "one cube", "sync", r"can never end.*of cube \(0, 1\) ended without coming here"),
        (run_pair, "unpublished", "take give", r"data race on this read of out\[0\].*sync_cluster"),
        (run_phases, "skipped", "take give", "data race on this read"),
        (run_phases, "overtaken", "wait", "this wait may miss a phase"),
        (run_groups, "short", "sync", "needs a whole warpgroup.*unit 128"),
        (run_lock_step, "no barrier", "load fill", "data race on this read of 'tile'"),
        (run_lock_step, "unwritten", "load", "which has not been written"),
        (run_lock_step, "misaligned row", "load", "this row is misaligned"),
        (run_lock_step, "half a plane", "load", "only some of the plane's units reached this 'ldmatrix'"),
    ],
)
def test_a_mistake_is_a_fault_at_its_lines(run, mistake, lines, message):
    with pytest.raises(cube.KernelError) as caught:
        run(mistake)
    assert re.search(message, str(caught.value), re.DOTALL), caught.value
    named = [each.location.text.partition("#: ")[2].strip() for each in caught.value.diagnostics]
    assert named[: len(lines.split())] == lines.split(), caught.value
