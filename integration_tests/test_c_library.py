"""examples/c_library, built with make and gcc and run without Python."""

import shutil
import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "c_library"


def test_the_example_builds_and_runs(shell, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "c_library", ignore=shutil.ignore_patterns("build"))
    shell("make -C c_library -j2 CC=gcc CFLAGS='-O2 -Wall -Wextra -Werror'")
    line = (folder / "kernels.py").read_text().splitlines().index("        sums[row] = part[0]") + 1

    for threads in ("1", "8"):
        run = subprocess.run([folder / "build" / "demo"], env={"CUBE_THREADS": threads}, capture_output=True, text=True)
        answer, fault, refusal = run.stdout.splitlines()
        assert run.returncode == 0
        assert answer == f"last sum {999 * 2 * 300}, pair 0.25 0.5"
        assert f"kernels.py:{line}: out of bounds for axis 0 of 'sums': index 999, extent 999" in fault
        assert "'matrix' and 'sums' may overlap" in refusal
