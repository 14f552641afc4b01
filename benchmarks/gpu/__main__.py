"""Checks and times Cube on a machine with an NVIDIA GPU. Run it from the repository's root; it needs no network.

    python -m benchmarks.gpu                              # everything, in under 10 minutes
    python -m benchmarks.gpu matmul scan --only cube,cuda-c++ --json times.json

It runs the tests' corpus on `cuda`; checks and times the core workloads in Cube (bounds checked), in CUDA C++ and
in Numba CUDA; then checks and times a warm launch on PyTorch's and CuPy's arrays; then checks NVIDIA's own ops and
times the Hopper GEMM beside cuBLAS; then checks cube_kernels and times it against its goals. A wrong answer gets no
time. The exit status is 1 if anything failed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from cube_ir.diagnostics import CubeError
from cube_run import cuda

from ..contenders import Result
from ..peers import ROOT
from ..report import Ratio, Table
from ..workloads import SUITES
from . import library, tensor_cores

CONTENDERS = ("cube", "cuda-c++", "numba-cuda")
SECONDS = {"corpus": 170, "cube": 80, "cuda-c++": 70, "numba-cuda": 100, "launch": 45}  # then a part is stopped
SECONDS |= {"tensor-cores": 60, "gemm": 60}
SECONDS |= {"library": 100, "library-matmul": 45, "library-memory": 90, "library-attention": 120}
DEADLINE = time.monotonic() + 570  # for all of them, so the last parts get what the others leave
CORE = [workload.name for workload in SUITES["core"]]
Results = dict[str, Result]


@dataclass(frozen=True)
class Workers:
    runs: int
    scale: float
    numba_python: str

    def run(self, part: str, names: list[str]) -> Results:
        """When a case ends its process or spoils the context, a new process takes the rest."""
        results: Results = {}
        deadline = min(time.monotonic() + SECONDS[part], DEADLINE)
        while left := [name for name in names if name not in results]:
            results |= self._some(part, left, deadline - time.monotonic())
        return results

    def _some(self, part: str, names: list[str], seconds: float) -> Results:
        if seconds <= 0:
            return {name: {"error": "the part ran out of time"} for name in names}
        python = self.numba_python if part == "numba-cuda" else sys.executable
        command = [python, "-m", "benchmarks.gpu.worker", part, str(self.runs), str(self.scale), *names]
        with tempfile.TemporaryFile("w+") as output:
            try:
                done = subprocess.run(command, cwd=ROOT, stdout=output, stderr=subprocess.PIPE, timeout=seconds)
                last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                end = f"the process ended with status {done.returncode}: {last_words}"
            except subprocess.TimeoutExpired:
                end = f"the process was stopped after {seconds:.0f} s"
            except OSError as error:
                end = str(error)
            output.seek(0)
            found: Results = {}
            for line in output:
                with suppress(ValueError, TypeError):  # something else was printed
                    found.update([json.loads(line)])
        return {name: found[name] for name in names if name in found} or {names[0]: {"error": end}}


def main(
    workloads: Annotated[list[str] | None, typer.Argument(help="Core workloads by name; all by default.")] = None,
    only: Annotated[str, typer.Option(help="The parts to run, separated by commas.")] = ",".join(SECONDS),
    scale: Annotated[float, typer.Option(min=0, help="Multiply the CPU benchmark's amount of data by this.")] = 4,
    runs: Annotated[int, typer.Option(min=1, help="Timings of each thing; the best counts.")] = 20,
    numba_python: Annotated[str, typer.Option(help="A Python that has numba-cuda.")] = sys.executable,
    output: Annotated[Path | None, typer.Option("--json", dir_okay=False, help="Save results here.")] = None,
) -> None:
    """Run the corpus on a GPU, then check and time Cube beside its peers. Ratios above 1 favour Cube."""
    parts, workers = only.split(","), Workers(runs, scale, numba_python)
    for kind, names, known in (("part", parts, [*SECONDS]), ("workload", workloads or [], CORE)):
        if unknown := [name for name in names if name not in known]:
            raise typer.BadParameter(f"no {kind} is called {unknown[0]!r}; choose from {', '.join(known)}")
    if output and not output.parent.is_dir():
        raise typer.BadParameter(f"{output.parent} is not a folder")
    try:
        cuda.target({})
    except CubeError as error:
        raise SystemExit(str(error)) from None
    print(cuda.status(), flush=True)

    results = {"corpus": _corpus(workers)} if "corpus" in parts else {}
    results |= _workloads(workers, [name for name in CONTENDERS if name in parts], workloads or CORE)
    if "launch" in parts:
        results["launch"] = _launches(workers)
    if "tensor-cores" in parts:
        results["tensor-cores"] = _cases(workers, "tensor-cores", tensor_cores.names())
    if "gemm" in parts:
        results["gemm"] = _gemms(workers)
    results |= {part: _library(workers, part) for part in ("library", *library.GOALS) if part in parts}
    if output:
        output.write_text(json.dumps({"gpu": cuda.status(), "scale": scale, **results}, indent=1) + "\n")
    failures: dict[tuple[str, str], list[str]] = {}
    for part, found in results.items():
        for name, result in found.items():
            if "error" in result:
                failures.setdefault((part, result["error"]), []).append(name)
    if failures:
        raise SystemExit("\n".join(f"{part}, {'; '.join(names)}: {why}" for (part, why), names in failures.items()))


def _corpus(workers: Workers) -> Results:
    from integration_tests.corpus import CASES

    return _cases(workers, "corpus", [*CASES])


def _cases(workers: Workers, part: str, names: list[str]) -> Results:
    count = min(os.cpu_count() or 1, 8)  # compiling takes nearly all of the time
    with ThreadPoolExecutor(count) as pool:
        shares = pool.map(lambda first: workers.run(part, names[first::count]), range(count))
        results = {name: result for share in shares for name, result in share.items()}
    right, skipped = sum(not each for each in results.values()), sum("skipped" in each for each in results.values())
    others = f"; {skipped} more need another chip" * bool(skipped)
    print(f"{part}: {right} of {len(names) - skipped} cases are right{others}", flush=True)
    return results


def _workloads(workers: Workers, contenders: list[str], names: list[str]) -> dict[str, Results]:
    results = {contender: workers.run(contender, names) for contender in contenders}
    if contenders:
        ratios = [Ratio("vs C++", "cube", ("cuda-c++",)), Ratio("vs Numba", "cube", ("numba-cuda",))]
        _print_table("core", {name: {each: results[each][name] for each in contenders} for name in names}, ratios)
    return results


def _print_table(title: str, rows: dict[str, Results], ratios: list[Ratio]) -> None:
    table = Table([*next(iter(rows.values()))], ratios, max(22, *map(len, rows)))
    lines = table.heading(title), *map(table.row, rows, rows.values()), *table.summary([*rows.values()])
    print(*lines, sep="\n", flush=True)


def _launches(workers: Workers) -> Results:
    results = workers.run("launch", [name for name in ("torch", "cupy") if find_spec(name)])
    for name in ("torch", "cupy"):
        result = results.get(name)
        found = f"{result['best'] * 1e6:.2f} µs of host time" if result and "best" in result else "FAILED"
        print(f"warm launch on {name}: {found if name in results else 'not installed'}")
    return results


def _gemms(workers: Workers) -> Results:
    results = workers.run("gemm", [*tensor_cores.SIZES]) if find_spec("torch") else {}
    for size in tensor_cores.SIZES:
        result: Any = results.get(size, {"skipped": "PyTorch"})
        found = "FAILED" if "error" in result else f"needs {result.get('skipped')}"
        if "cube" in result:
            ours, theirs = (2 * int(size) ** 3 / result[name]["best"] / 1e12 for name in ("cube", "cublas"))
            found = f"{ours:.0f} TFLOP/s, cuBLAS {theirs:.0f}: {ours / theirs:.2f}x"
        print(f"Hopper GEMM in bf16 at {size}: {found}")
    return results


def _library(workers: Workers, part: str) -> Results:
    if not find_spec("torch"):
        print(f"{part}: needs PyTorch")
        return {}
    names = [*library.cases_of(part)]
    if part not in library.GOALS:
        return _cases(workers, part, names)
    goal, least = library.GOALS[part]
    contenders = dict.fromkeys(("cube", "torch", *goal.rivals))
    results = workers.run(part, [f"{each} {name}" for name in names for each in contenders])
    rows = {name: {each: results[f"{each} {name}"] for each in contenders} for name in names}
    _print_table(part, rows, [goal, Ratio("vs PyTorch", "cube", ("torch",))])
    met = sum((goal.of(row) or 0) >= least for row in rows.values())
    print(f"{part}: {met} of {len(rows)} cases meet the goal of {least:.2f}x {goal.title}", flush=True)
    return results


if __name__ == "__main__":
    typer.run(main)
