"""The tools as separate processes, joined by real pipes."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import cube
from cube_ir.files import load_module

EXAMPLES = Path(__file__).parents[1] / "examples"
COMPILE = "cube-frontend reduce.py --cube-dim 64 | cube-opt | cube-llvm-cpu"
X = np.arange(1000, dtype=np.float32)
SUMS = np.add.reduceat(X, range(0, 1000, 64))
GENERIC = """\
import cube
from cube import Array, Const

@cube.func
def fetch(x, at):
    return x[at]

@cube.kernel
def shift(x: Array, out: Array, by: Const[int]):
    out[cube.UNIT_POS] = fetch(x, cube.UNIT_POS + by)

@cube.kernel
def other(x: Array[cube.i32]):
    x[0] = 1
"""
SHIFT = (
    "cube-frontend generic.py --kernel shift --cube-dim 4 --const by=2 --type 'x=Array[f64]' --type 'out=Array[f64]'"
)


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copy(EXAMPLES / "reduce.py", tmp_path)
    (tmp_path / "generic.py").write_text(GENERIC)
    np.save(tmp_path / "x.npy", X)


@pytest.mark.parametrize(
    "stages",
    [
        "| cube-llvm-cpu --schedule team | cube-run",
        "--emit text | cube-opt --emit text | cube-run --device sim",
        "| cube-opt | cube-cpp --target metal | cube-run",
    ],
)
def test_any_stage_may_be_left_out(shell, tmp_path, stages):
    shell(
        f"cube-frontend reduce.py --cube-dim 64 {stages} --cubes 16 --arg x=x.npy --arg out=zeros:16 --save out=o.npy"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "o.npy"), SUMS)


def test_a_default_passes_through_every_tool_and_both_forms(shell, tmp_path):
    source = "import cube\n@cube.kernel\ndef k(x: cube.Array[cube.f32], by: cube.f32 = 2.5):\n    x[0] = by"
    (tmp_path / "k.py").write_text(source)
    stages = "cube-frontend k.py --cube-dim 1 | cube-opt --emit text | cube-cpp --target hip | cube-llvm-cpu"
    assert shell(f"{stages} | cube-run --cubes 1 --arg x=zeros:1").stdout == b"x: f32[1] = [2.5]\n"


def test_launches_chain_through_data(shell):
    shell(f"{COMPILE} -o reduce.cube")
    first = "cube-run reduce.cube --cubes 16 --arg x=x.npy --arg out=zeros:16 --emit data"
    second = "cube-run reduce.cube --cubes 1 --data - --arg x=@out --arg out=zeros:1 --bench"
    lines = shell(f"{first} | {second}").stdout.decode().splitlines()
    assert lines[0].startswith("reduce on cpu: median ")
    assert lines[-1] == "out: f32[1] = [499500.]"


def test_a_fault_shows_source_that_is_no_longer_there(shell, tmp_path):
    shell(f"{SHIFT} | cube-opt | cube-llvm-cpu -o shift.cube && rm generic.py")
    for device in "cpu", "sim":
        run = f"cube-run shift.cube --device {device} --cubes 1 --arg x=zeros:5 --arg out=zeros:4 --save out=o.npy"
        errors = shell(run, status=1).stderr.decode()
        assert errors.startswith("cube-run: error: index 5 is out of bounds for axis 0 of 'x' with extent 5")
        for piece in "unit 3 of cube 0", "generic.py:6:", "return x[at]", "called from", "generic.py:10:":
            assert piece in errors
        assert not (tmp_path / "o.npy").exists()


def test_a_back_ends_refusal_shows_the_source(shell):
    errors = shell(f"{SHIFT} | cube-opt | cube-cpp --target metal", status=1).stderr.decode()
    assert errors.startswith("cube-cpp: error: ") and "f64" in errors and "generic.py:" in errors


def test_a_failure_upstream_fails_every_later_stage(shell):
    errors = shell(f"rm reduce.py; {COMPILE}", status=1).stderr.decode()
    assert sorted(line.split(":")[0] for line in errors.splitlines()) == ["cube-frontend", "cube-llvm-cpu", "cube-opt"]


def test_the_pipe_and_a_python_launch_make_the_same_artifact(shell, tmp_path):
    path = tmp_path / "reduce.py"
    piped = load_module(shell(COMPILE.replace("reduce.py", f"{path} --address-width 32")).stdout)
    with cube.device("cpu"):
        launched = runpy.run_path(str(path))["reduce"].specialize(16, 64, X, SUMS).module
    assert piped.artifacts == launched.artifacts and len(piped.artifacts) == 1
