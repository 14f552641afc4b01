"""Every way of installing gives working tools, away from the checkout. These tests need a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
TOOLS = ("cube-frontend", "cube-opt", "cube-llvm-cpu", "cube-cpp", "cube-run")
UV = (sys.executable, "-m", "uv", "--quiet")
KERNEL = """
import cube
from cube import Array, f32

@cube.kernel
def squares(out: Array[f32]):
    out[cube.ABSOLUTE_POS] = f32(cube.ABSOLUTE_POS * cube.ABSOLUTE_POS)

if __name__ == "__main__":
    import numpy as np
    out = np.zeros(64, np.float32)
    squares[2, 32](out)
    np.save("launched.npy", out)
"""


def run(*command, cwd=None, input=b""):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CUBE_"))}
    if cwd:
        environment["CUBE_CACHE_DIR"] = str(cwd / "cache")
    result = subprocess.run(command, cwd=cwd, env=environment, input=input, capture_output=True, timeout=600)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def install(folder, *requirements):
    """The `bin` folder of a new environment."""
    run(*UV, "venv", "--python", sys.executable, folder)
    run(*UV, "pip", "install", "--python", folder, *requirements)
    return folder / "bin"


def can_import(bin, module):
    return run(bin / "python", "-Ic", f"import importlib.util as u; print(bool(u.find_spec({module!r})))") == b"True\n"


def assert_pipe_works(bins, work):
    """`bins` gives each tool's folder."""
    (work / "kernel.py").write_text(KERNEL)

    def tool(name, *arguments, input=b""):
        return run(bins[name] / name, *arguments, cwd=work, input=input)

    optimised = tool("cube-opt", input=tool("cube-frontend", "kernel.py", "--cube-dim", "32"))
    compiled = tool("cube-llvm-cpu", input=optimised)
    tool("cube-run", "--cubes", "2", "--arg", "out=zeros:64", "--save", "out=piped.npy", input=compiled)
    np.testing.assert_array_equal(np.load(work / "piped.npy"), np.arange(64) ** 2)
    assert b"__global__" in tool("cube-cpp", "--target", "cuda", "--emit", "source", input=optimised)


def assert_bundle_works(bin, work):
    assert_pipe_works(dict.fromkeys(TOOLS, bin), work)
    run(bin / "python", "kernel.py", cwd=work)
    np.testing.assert_array_equal(np.load(work / "launched.npy"), np.arange(64) ** 2)
    for package in "cube", "cube_kernels":
        found = run(bin / "python", "-Ic", f"import {package}; print({package}.__file__)")
        assert found.decode().startswith(str(bin.parent))


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's packages as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ".gitignore", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder)
    for name in "shared", "tools", "kernels":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return folder


def build(source, output, *options):
    run(*UV, "build", *options, "--python", sys.executable, "--out-dir", output, source)
    (wheel,) = output.glob("*.whl")
    return wheel


def test_the_bundle_installs(clone, tmp_path):
    """uv makes an sdist, and the wheel from that. The next test makes a wheel straight from the tree."""
    wheel = build(clone, tmp_path / "dist")
    assert len([*wheel.parent.glob("*.tar.gz")]) == 1
    assert_bundle_works(install(tmp_path / "environment", wheel), tmp_path)


def test_pip_installs_from_a_git_url(clone, tmp_path):
    git = ("git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Snapshot")
    # uv brings the dependencies and the build's back end, at which pip is slow.
    bin = install(tmp_path / "environment", "pip", "hatchling", "--requirement", clone / "pyproject.toml")
    run(bin / "pip", "install", "--no-build-isolation", "--no-compile", f"git+{clone.as_uri()}")
    assert_bundle_works(bin, tmp_path)


def test_each_tool_works_in_an_environment_of_its_own(clone, tmp_path):
    shared = build(clone / "shared", tmp_path / "dist" / "shared", "--wheel")
    wheels = {name: build(clone / "tools" / name, tmp_path / "dist" / name, "--wheel") for name in TOOLS}
    bins = {name: install(tmp_path / name, shared, wheel) for name, wheel in wheels.items()}
    for name, bin in bins.items():
        assert {script.name for script in bin.glob("cube-*")} - {"cube-info"} == {name}
        assert run(bin / name, "--version").decode().split() == [name, wheels[name].name.split("-")[1]]
    for name in "cube-frontend", "cube-opt", "cube-cpp":
        assert can_import(bins[name], "cube_ir") and not can_import(bins[name], "llvmlite")
    assert b"not installed: it comes with cube-opt" in run(bins["cube-run"] / "cube-info", cwd=tmp_path)
    assert_pipe_works(bins, tmp_path)
