"""`@cube.autotune`."""

import io
import pickle
import sys

import cloudpickle
import numpy as np
import pytest
import torch

import cube
from cube import Array, Const, f32
from cube_run import tuning


@pytest.fixture(autouse=True)
def timed(monkeypatch, tmp_path):
    """The cube shapes of the candidates that have been timed."""
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "_SECONDS", 0)
    seen, time = [], tuning._time
    monkeypatch.setattr(tuning, "_time", lambda *trial: seen.append(trial[1].cube_dim[0]) or time(*trial))
    with cube.device("sim"):
        yield seen


def made(step=1, **space):
    @cube.autotune(cubes=lambda y, units, each: -(-len(y) // (units * each)), **{"units": 32, "each": [1, 2]} | space)
    @cube.kernel
    def count_up(x: Array[f32], each: Const[int], y: Array[f32], gain=1.0):
        assert each < 100, "too many"
        for i in range(cube.ABSOLUTE_POS * each, min(cube.ABSOLUTE_POS * each + each, len(y))):
            assert y[i] < 5, "every trial starts from the arrays as they are"
            y[i] += x[i] * gain + step

    return count_up


def ones(size=100):
    return np.ones((2, size), np.float32)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_only_the_real_launch_writes(device):
    kernel, (x, y) = made(), torch.ones(2, 100)
    with cube.device(device):
        kernel.tune(x, y)
        assert (y.tolist(), y._version) == ([1] * 100, 0)
        kernel(x, y=y, gain=2.0)
    assert y.tolist() == [4] * 100


def test_overlapping_and_strided_arrays():
    memory = np.ones(200, np.float32)
    made()(memory[::-2], memory[::-2])
    assert memory.tolist() == [1, 3] * 100


def test_the_fastest_is_launched(monkeypatch):
    monkeypatch.setattr(tuning, "_time", lambda variant, grid, call: abs(grid.cube_dim[0] - 8) + call.given["mark"])

    @cube.autotune(cubes=1, units=[4, 8, 16], mark=[3, 1, 2])
    @cube.kernel
    def tell(out, mark: Const[int]):
        if cube.UNIT_POS == 0:
            out[0], out[1] = cube.CUBE_DIM, mark

    tell(out := np.zeros(2, int))
    assert out.tolist() == [8, 1]


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_another_layout_is_tuned_afresh(timed, wrap):
    kernel = made()
    kernel(*wrap(ones()))
    timed.clear()
    kernel(*wrap(ones(200))[:, ::2])
    assert len(timed) == 2


def test_results_are_kept_by_kernel_device_and_rounded_shape(timed):
    def searches(kernel, size):
        timed.clear()
        kernel(*ones(size))
        return bool(timed)

    kernel = made()
    assert [searches(kernel, size) for size in (100, 65, 128, 129)] == [True, False, False, True]
    assert not searches(made(), 99)  # from the disk
    assert searches(made(step=2), 99)
    assert searches(made(each=[1, 3]), 99)
    with cube.device("cpu"):
        assert searches(kernel, 100)


def test_numpy_integers_are_rounded_as_ints_are(timed):
    kernel = made()
    for gain, trials in (3, 2), (4, 2), (3000, 4):
        kernel.tune(*ones(), np.int64(gain))
        assert len(timed) == trials


def test_a_damaged_result_is_measured_again(timed, tmp_path):
    made().tune(*ones())
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-3])
    assert made().tune(*ones()).best.seconds > 0
    assert len(timed) == 4


def test_candidates_that_cannot_run_keep_their_reason():
    for _ in range(2):  # the second time from the disk
        report = made(units=[2048, 32], each=[100, 1]).tune(*ones())
        assert report.best.choice == {"each": 1, "units": 32}
        assert ["1,024" in trial.reason or "1024" in trial.reason for trial in report.trials] == [True, False] * 2
        assert "too many" in report.trials[1].reason
    with pytest.raises(cube.CubeError, match="(?s)no candidate.*each=100: skipped.*too many"):
        made(each=[100])(*ones())


def test_a_fault_is_raised_and_changes_nothing():
    x, y = ones()
    with pytest.raises(IndexError):
        made()(x[:50], y)
    assert y.tolist() == [1] * 100


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    made()(*ones())
    assert "Tuning count_up" in screen.getvalue() and "2/2" in screen.getvalue() if terminal else not screen.getvalue()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"tile": [1]}, "no parameter 'tile'"),
        ({"each": []}, "not empty"),
        ({"gain": [1.0]}, "must be a Const"),
        ({"units": lambda size: size}, "asks for 'size'"),
        ({"each": range(10**6)}, "the limit is 4,096"),
    ],
)
def test_a_wrong_space(space, message):
    with pytest.raises((TypeError, ValueError), match=message):
        made(**space)(*ones())


def test_it_travels_and_is_still_a_kernel():
    kernel, (x, y) = pickle.loads(cloudpickle.dumps(made(units=lambda each: 64 // each))), ones()
    kernel(x, y)
    kernel[4, 32](x, 1, y)
    assert y.tolist() == [5] * 100


def test_a_launch_can_be_asked_where_it_would_run(monkeypatch):
    assert (cube.current_device(), cube.target_of(torch.ones(1))) == ("sim", "sim")
    with cube.device(""):
        monkeypatch.delenv("CUBE_DEVICE", raising=False)
        assert (cube.current_device(), cube.target_of(ones())) == ("cpu", "cpu")
        monkeypatch.setenv("CUBE_DEVICE", "sim")
        assert cube.current_device() == "sim"
    with pytest.raises(TypeError, match="takes an array"):
        cube.target_of([1])
