"""One part of the GPU benchmark, in a process of its own, since a CUDA error can spoil a whole process.

    python -m benchmarks.gpu.worker PART RUNS SCALE NAME...

Each result is printed at once, as a line of JSON, so that another process can go on where this one ended.
"""

import json
import sys
from typing import Any

from ..workloads import WORKLOADS


def _one(part: str, name: str, runs: int, scale: float, stream: int) -> Any:
    if part == "corpus":
        from integration_tests.corpus import CASES

        from .corpus import check

        check(CASES[name])
        return {}
    if part == "launch":
        from .frameworks import FRAMEWORKS

        return FRAMEWORKS[name](runs)
    if part in ("tensor-cores", "gemm"):
        from . import tensor_cores

        return tensor_cores.measure(int(name), stream, runs) if part == "gemm" else tensor_cores.check(name)
    if part.startswith("library"):
        from . import library

        return library.run(part, name, stream, runs)
    from .workloads import measure

    return measure(part, WORKLOADS[name], scale, stream, runs)


def main(part: str, runs: str, scale: str, *names: str) -> None:
    from .device import call, start

    stream = start()
    for name in names:
        try:
            result = _one(part, name, int(runs), float(scale), stream)
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps([name, result]), flush=True)
        call("cuCtxSynchronize")  # ends the process if the context is spoiled


if __name__ == "__main__":
    main(*sys.argv[1:])
