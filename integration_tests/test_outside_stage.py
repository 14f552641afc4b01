"""A stage written against schema/ alone joins the pipe, and stands in for the optimiser in a Python launch."""

import ast
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from grpc_tools import protoc

from cube_ir.files import load_module

ROOT = Path(__file__).parents[1]
SOURCE = (ROOT / "examples" / "outside_stage.py").read_text()
STAGE = f"{shlex.quote(sys.executable)} stage.py"
FRONTEND = "cube-frontend kernel.py --cube-dim 8"
RUN = "cube-run --cubes 1 --arg x=x.npy --save x=result.npy"
KERNEL = """
import cube
from cube import Array, f32

@cube.kernel
def double(x: Array[f32]):
    x[cube.UNIT_POS] = x[cube.UNIT_POS] * 2

if __name__ == "__main__":
    import numpy as np
    x = np.load("x.npy")
    double[1, 8](x)
    np.save("result.npy", x)
"""
X = np.arange(8, dtype=np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path):
    assert protoc.main(["protoc", f"-I{ROOT / 'schema'}", f"--python_out={tmp_path}", "cube.proto"]) == 0
    (tmp_path / "stage.py").write_text(SOURCE)
    (tmp_path / "kernel.py").write_text(KERNEL)
    np.save(tmp_path / "x.npy", X)


def test_the_stage_is_short_and_imports_nothing_of_ours():
    imports = [
        ast.unparse(node) for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    assert imports == ["import sys", "import cube_pb2"]
    assert len(SOURCE.splitlines()) < 40


def test_it_edits_the_ir_and_records_itself(shell):
    module = load_module(shell(f"{FRONTEND} | {STAGE} | cube-opt").stdout)
    assert [stage.name for stage in module.stages] == ["cube-frontend", "outside-stage", "cube-opt"]
    arithmetic = [each for each in module.kernels[0].body.walk() if each.op in ("add", "mul")]
    assert [each.op for each in arithmetic if each.result.scalar.is_float] == ["add"]


def test_it_replaces_the_optimiser_in_the_pipe(shell, tmp_path):
    shell(f"{FRONTEND} | {STAGE} | cube-llvm-cpu | {RUN}")
    np.testing.assert_array_equal(np.load(tmp_path / "result.npy"), 2 * X)


def test_it_replaces_the_optimiser_in_a_python_launch(shell, tmp_path):
    launch = f"{shlex.quote(sys.executable)} kernel.py"
    shell(f"CUBE_OPT={shlex.quote(STAGE)} {launch}")
    np.testing.assert_array_equal(np.load(tmp_path / "result.npy"), 2 * X)
    # A changed answer shows that the stage's output is what runs, and that no cache stands in its way.
    (tmp_path / "stage.py").write_text(SOURCE.replace('"add"', '"mul"'))
    shell(f"CUBE_OPT={shlex.quote(STAGE + ' | cube-opt')} {launch}")
    np.testing.assert_array_equal(np.load(tmp_path / "result.npy"), X * X)


def test_a_stage_that_leaves_a_stale_artifact_is_caught(shell, tmp_path):
    (tmp_path / "stage.py").write_text(SOURCE.replace('module.ClearField("artifacts")', ""))
    assert b"is stale" in shell(f"{FRONTEND} | cube-llvm-cpu | {STAGE} | {RUN}", status=1).stderr
    assert not (tmp_path / "result.npy").exists()
