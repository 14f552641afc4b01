"""Times what a user waits for besides the kernel itself: launches, start-up and compilation.

    python -m benchmarks.latency [launch] [alternate] [start-up] [pipe] [growth] [sim]

Every sample is a fresh process with its bytecode already compiled, and the best of `--runs` counts.
`launch` and `alternate` need PyTorch beside Cube, as the `test` extra installs it.
Each line gives the measurement, its yardstick, their ratio and the most that the ratio should be.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from . import peers

ARRAYS = "import numpy\nx, y = numpy.ones((2, 256), numpy.float32)\n"
CHECK = "assert (y == 3).all()\n"
CUBE_LAUNCH = "saxpy[1, 256](2.0, x, y)"
CUBE = f"{ARRAYS}from examples.saxpy import saxpy\n{CUBE_LAUNCH}\n{CHECK}"
TORCH_LAUNCH = "b.add_(a, alpha=2.0)"
NUMBA = f"{ARRAYS}from benchmarks.native.with_numba import saxpy\nsaxpy(numpy.float32(2), x, y, 256)\n{CHECK}"

# The launches take turns, so that a busy moment slows them all alike.
LAUNCHES = f"""{CUBE}import timeit, torch
a, b = torch.ones(256), torch.ones(256)
statements = {CUBE_LAUNCH!r}, "saxpy[1, 256](2.0, a, b)", {TORCH_LAUNCH!r}
timers = [timeit.Timer(statement, globals=globals()) for statement in statements]
rounds = [[timer.timeit(2_000) / 2_000 for timer in timers] for _ in range(50)]
assert (y == 200_003).all() and (b == 400_001).all()
print(*map(min, zip(*rounds)))
"""
# Each pool's idle threads would spin while the other's work. The pause lets both fall asleep first.
ALTERNATION = """import time, timeit, torch
from examples.saxpy import saxpy
x, y = torch.ones(2, 1 << 20)
ours, theirs = "saxpy[4096, 256](2.0, x, y)", "y.add_(x, alpha=-2.0)"
for statement in ours, theirs, f"{ours}; {theirs}":
    time.sleep(0.05)
    timer, end, samples = timeit.Timer(statement, globals=globals()), time.monotonic() + 1.5, []
    while time.monotonic() < end:
        samples.append(timer.timeit(5) / 5)
    print(min(samples))
y.fill_(1)
exec(statement)
assert (y == 1).all()
"""
COUNT_LLVM_WORK = """import cProfile
with cProfile.Profile() as profile:
    exec({!r})
codes = [entry.code for entry in profile.getstats() if not isinstance(entry.code, str)]
print(sum("llvmlite" in code.co_filename and code.co_name in ("run", "emit_object") for code in codes))
"""

SIMULATION = """import time, numpy
from {} import reduce, saxpy
x, y, out = numpy.ones(4096, "f4"), numpy.ones(4096, "f4"), numpy.zeros(16, "f4")
saxpy[1, 1](numpy.float32(0), x, y, 1)  # imports what a first launch needs
for kernel, arguments in (saxpy, (numpy.float32(2), x, y, 4096)), (reduce, (x, out, 4096)):
    start = time.process_time()
    kernel[16, 256](*arguments)
    print(time.process_time() - start)
assert (y == 3).all() and (out == 256).all()
"""

GROWTH_STEPS = 100
GROWTH_KERNEL = """import cube
from cube import Array, f32

@cube.kernel
def grown(x: Array[f32], out: Array[f32]):
    i = cube.ABSOLUTE_POS
    total = x[i]
{steps}
    out[i] = total
"""
GROWTH_STEP = """    value = x[i + {0}]
    if value > total:
        total = total * value + {0}.5
"""


class Sample(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def _sample(*command: str | Path, **variables: str) -> Sample:
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | variables | {"PATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=peers.ROOT, env=environment, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"this command failed: {shlex.join(map(str, command))}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Sample(time.perf_counter() - start, usage.ru_maxrss / unit, output)


def _best(runs: int, sample: Callable[[], Sample]) -> Sample:
    sample()  # compiles bytecode and warms the file cache
    return min(sample() for _ in range(runs))


def _pipeline(source: Path, cube_dim: str) -> Sample:
    frontend = shlex.join(["cube-frontend", str(source), "--cube-dim", cube_dim])
    return _sample("bash", "-o", "pipefail", "-c", f"{frontend} | cube-opt | cube-llvm-cpu > /dev/null")


def _show(title: str, value: float, unit: str, yardstick: str, other: float, goal: float) -> None:
    measured, against = f"{value:.2f} {unit}", f"{other:.2f} {unit}"
    print(f"{title:<38}{measured:>12}   {yardstick:<16}{against:>12}{value / other:>9.3g}x   goal {goal}x")


def launch(runs: int) -> None:
    samples = [map(float, _sample(sys.executable, "-c", LAUNCHES).output.split()) for _ in range(runs)]
    on_arrays, on_tensors, theirs = (1e6 * min(times) for times in zip(*samples, strict=True))
    _show("warm launch of saxpy, 256 elements", on_arrays, "us", "PyTorch add_", theirs, 0.5)
    _show("the same on PyTorch tensors", on_tensors, "us", "PyTorch add_", theirs, 1)


def alternate(runs: int) -> None:
    samples = [map(float, _sample(sys.executable, "-c", ALTERNATION).output.split()) for _ in range(runs)]
    ours, theirs, both = (1e6 * min(times) for times in zip(*samples, strict=True))
    _show("saxpy, then add_, 2^20 elements", both, "us", "the two apart", ours + theirs, 1.1)


def start_up(runs: int) -> None:
    peers.install("numba")
    with tempfile.TemporaryDirectory() as folder:
        cold = _best(runs, lambda: _sample(sys.executable, "-c", CUBE, CUBE_CACHE_DIR=tempfile.mkdtemp(dir=folder)))
        cache = tempfile.mkdtemp(dir=folder)
        warm = _best(runs, lambda: _sample(sys.executable, "-c", CUBE, CUBE_CACHE_DIR=cache))
        work = int(_sample(sys.executable, "-c", COUNT_LLVM_WORK.format(CUBE), CUBE_CACHE_DIR=cache).output)
    numba = _best(runs, lambda: _sample(peers.PYTHON, "-c", NUMBA))
    _show("import and first launch, empty cache", 1e3 * cold.seconds, "ms", "Numba", 1e3 * numba.seconds, 0.25)
    verdict = "LLVM compiled code (goal: none)" if work else "no LLVM optimisation or code generation"
    print(f"{'import and first launch, warm cache':<38}{1e3 * warm.seconds:>9.2f} ms   {verdict}")


def pipe(runs: int) -> None:
    peers.install("numba")
    ours = _best(runs, lambda: _pipeline(peers.ROOT / "examples" / "matmul.py", "32,32"))
    theirs = _best(runs, lambda: _sample(peers.PYTHON, "-c", "import numba"))
    _show("the pipe on the tiled matmul", 1e3 * ours.seconds, "ms", "import numba", 1e3 * theirs.seconds, 1)


def growth(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "grown.py"

        def compile_steps(steps: int) -> Sample:
            source.write_text(GROWTH_KERNEL.format(steps="".join(map(GROWTH_STEP.format, range(steps)))))
            return _best(runs, lambda: _pipeline(source, "256"))

        empty, small, large = map(compile_steps, (0, GROWTH_STEPS, 10 * GROWTH_STEPS))
    # Start-up would hide faster-than-linear growth, so an empty kernel's cost is taken off.
    for what, unit, factor, field in (("time", "ms", 1e3, "seconds"), ("memory", "MB", 1, "megabytes")):
        tenfold, single = (factor * (getattr(each, field) - getattr(empty, field)) for each in (large, small))
        title, yardstick = f"compile {what}, {10 * GROWTH_STEPS} branches", f"{GROWTH_STEPS} branches"
        _show(title, tenfold, unit, yardstick, max(single, 1), 12)


def sim(runs: int) -> None:
    peers.install("numba")

    def best(python: str | Path, module: str, **variables: str) -> list[float]:
        outputs = [_sample(python, "-c", SIMULATION.format(module), **variables).output.split() for _ in range(runs)]
        return [1e3 * min(map(float, times)) for times in zip(*outputs, strict=True)]

    ours = best(sys.executable, "benchmarks.kernels.core", CUBE_DEVICE="sim")
    theirs = best(peers.PYTHON, "benchmarks.gpu.with_numba", NUMBA_ENABLE_CUDASIM="1")
    for name, own, other in zip(("saxpy", "reduce"), ours, theirs, strict=True):
        _show(f"{name} on sim, 4,096 units, CPU time", own, "ms", "Numba's sim", other, 0.1)


MEASURES = {"launch": launch, "alternate": alternate, "start-up": start_up, "pipe": pipe, "growth": growth, "sim": sim}


def main(
    measures: Annotated[list[str] | None, typer.Argument(help=f"Any of: {', '.join(MEASURES)}.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Samples of each measurement.")] = 3,
) -> None:
    """Time launches, start-up and compilation beside PyTorch and Numba."""
    if unknown := set(measures or ()) - set(MEASURES):
        raise typer.BadParameter(f"no measure is called {min(unknown)!r}; choose from {', '.join(MEASURES)}")
    for name in measures or MEASURES:
        MEASURES[name](runs)


if __name__ == "__main__":
    typer.run(main)
