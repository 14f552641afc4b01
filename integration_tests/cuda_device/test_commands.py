"""The `cuda` device in processes of its own: the command line, what is missing, exit, and the GPU benchmark."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.compilers
ROOT = Path(__file__).parents[2]
MOCKED = "from integration_tests.cuda_device.mock import install\nmock = install()\n"
KERNEL = """
import cube

@cube.kernel
def square(y: cube.Array[cube.i32], offset: cube.i32):
    y[cube.ABSOLUTE_POS] = cube.ABSOLUTE_POS**2 + offset
"""
NO_DRIVER = """
from unittest.mock import Mock
from cuda.bindings import driver
driver.cuDriverGetVersion = Mock(side_effect=RuntimeError("Failed to dlopen libcuda.so.1"))
"""
RUN = "cube-run --device cuda --arg offset=1 --arg y=zeros:8"


@pytest.fixture(scope="module")
def tmp_path(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def shell(tmp_path):
    """Runs a command line in which every Python first runs `setup`."""
    (tmp_path / "square.py").write_text(KERNEL)

    def run(command, setup=MOCKED):
        (tmp_path / "sitecustomize.py").write_text(setup)
        (tmp_path / "y.npy").unlink(missing_ok=True)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        imports = os.pathsep.join(map(str, (tmp_path, ROOT)))
        variables = os.environ | {"PATH": path, "PYTHONPATH": imports, "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.run(command, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True)

    assert run("cube-frontend square.py --cube-dim 4 -o square.cube", "").returncode == 0
    return run


@pytest.mark.parametrize("before", ["cat square.cube", "cube-cpp square.cube --target cuda --arch sm_80"])
def test_cube_run_launches_on_cuda_with_or_without_an_artifact(shell, tmp_path, before):
    done = shell(f"{before} | {RUN} --cubes 2 --save y=y.npy")
    assert (done.returncode, done.stderr) == (0, "")
    assert np.load(tmp_path / "y.npy").tolist() == [1, 2, 5, 10, 17, 26, 37, 50]


@pytest.mark.parametrize(
    ("command", "setup", "message"),
    [
        ("--cubes 3", MOCKED, "is out of bounds for axis 0 of 'y' with extent 8"),
        ("--cubes 1,65536", MOCKED, "CUDA takes at most"),
        ("--cubes 2", MOCKED + "mock.has_gpus = False", "needs an NVIDIA GPU, but the driver offers none"),
        ("--cubes 2", MOCKED + "mock.version = 12_080", "driver for CUDA 13.0 (580 or newer), not one for 12.8"),
        ("--cubes 2", "import sys; sys.modules['cuda.bindings'] = None", "needs the extra 'cuda'"),
        ("--cubes 2", NO_DRIVER, "needs an NVIDIA GPU, but no driver is installed"),
    ],
    ids=["fault", "grid", "no GPU", "old driver", "no extra", "no driver"],
)
def test_what_stops_a_launch_is_told_once(shell, command, setup, message):
    done = shell(f"{RUN} square.cube {command}", setup)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr.splitlines()[0]
    assert done.stderr.count("error") == 1 and "internal" not in done.stderr


def test_source_for_another_chip_is_refused(shell):
    done = shell(f"cube-cpp square.cube --target cuda --arch sm_100 | {RUN} --cubes 2")
    assert done.returncode == 1 and "written for sm_100, but the Mock 0 is sm_90a" in done.stderr


def test_a_fault_that_nothing_collects_is_reported_at_exit_and_not_by_a_child(shell, tmp_path):
    (tmp_path / "program.py").write_text(
        "import os, cube, numpy, square, sitecustomize\n"
        "from integration_tests.cuda_device.libraries import InterfaceArray\n"
        "square.square[3, 4](InterfaceArray(sitecustomize.mock, numpy.zeros(8, 'i4')), 1)\n"
        "if not os.fork(): cube.synchronize(); raise SystemExit\n"
        "print('queued', os.wait()[1])"
    )
    done = shell("python program.py")
    assert done.stdout == "queued 0\n"
    assert done.stderr.startswith("cube: a queued launch failed: index") and done.stderr.count("square.py:6") == 1


def test_the_benchmark_times_right_answers_and_reports_a_part_that_cannot_run(shell, tmp_path):
    parts = "--only cube,cuda-c++,numba-cuda --numba-python missing"
    done = shell(f"python -m benchmarks.gpu saxpy reduce {parts} --scale 0 --runs 1 --json times.json")
    results = json.loads((tmp_path / "times.json").read_text())
    timed = {"best": 0.001, "median": 0.001, "runs": 1}  # the mock's clock always says a millisecond
    assert results["cube"] == results["cuda-c++"] == {"saxpy": timed, "reduce": timed}
    assert done.returncode == 1 and done.stderr.startswith("numba-cuda, saxpy; reduce: ")
    assert "1.00x" in done.stdout
