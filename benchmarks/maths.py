"""Each maths function on the CPU: its largest error, and its speed on one thread beside NumPy and PyTorch.

python -m benchmarks.maths              # the table in docs/maths.md; installs PyTorch into .peers/
python -m benchmarks.maths exp log      # only these functions
python -m benchmarks.maths --errors     # only errors, on far more inputs and at every instruction level
"""

import argparse
import importlib
import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .one_thread import in_torch_worker, nanoseconds, print_heading, print_row

COUNT = 1 << 15  # the arrays stay in the second-level cache
TYPES = {"f32": np.float32, "f64": np.float64}
AVX2 = "x86-64-v3"
SAMPLES, MORE_SAMPLES = 5_000, 30_000  # of each of the thirteen kinds in `maths_inputs`
STRIDE = 509  # between the f32 bit patterns of the sweep

#: Timed inputs are uniform over these ranges, or else over (-8, 8).
RANGES = {
    **dict.fromkeys(("rsqrt", "log", "log2", "log10", "log1p", "pow"), (0.01, 8)),
    **dict.fromkeys(("asin", "acos", "atanh"), (-1, 1)),
    "acosh": (1, 8),
}


def timed_arrays(op: str, type: str, arity: int) -> list[Any]:
    """The inputs and the output."""
    return [*np.random.default_rng(1).uniform(*RANGES.get(op, (-8, 8)), (arity + 1, COUNT)).astype(TYPES[type])]


def time_library(name: str, op: str, type: str, arity: int) -> float | None:
    """None if NumPy or PyTorch has no such function."""
    library = importlib.import_module(name)
    if not hasattr(library, op):
        return None

    def bind(*arrays: Any) -> Callable[[], object]:
        *inputs, out = map(library.asarray, arrays)
        return partial(getattr(library, op), *inputs, out=out)

    return nanoseconds(bind, timed_arrays(op, type, arity))


def input_batches(op: str, type: str, arity: int, dense: bool) -> Iterator[list[Any]]:
    from shared.tests.expansions.accuracy import maths_inputs

    from cube_ir.types import SCALARS

    yield maths_inputs(op, SCALARS[type], MORE_SAMPLES if dense else SAMPLES, np.random.default_rng(1))
    if dense and type == "f32" and arity == 1:
        # Every scale, and then more closely from 1/64 to 16, where the errors peak.
        sweeps = np.arange(0, 1 << 32, STRIDE), np.arange(121 << 23, 131 << 23, 13)
        for bits in np.array_split(np.concatenate(sweeps).astype(np.uint32), 100):
            yield [bits.view(np.float32)]


def largest_errors(op: str, type: str, arity: int, functions: list[Any], dense: bool = False) -> list[float]:
    from shared.tests.expansions.accuracy import reference, ulps

    errors = []
    for inputs in input_batches(op, type, arity, dense):
        exact = reference(op, *inputs)
        errors.append([ulps(function(*inputs), exact).max() for function in functions])
    return [*map(float, np.max(errors, axis=0))]


def print_errors(arities: dict[str, int]) -> None:
    from integration_tests.compiled_maths import Compiled
    from integration_tests.levels import LEVELS
    from shared.tests.expansions.accuracy import BOUNDS

    print_heading("Function", *(heading for type in TYPES for heading in (f"{type} bound", *LEVELS)))
    for op, arity in arities.items():
        cells: list[float] = []
        for type, bound in zip(TYPES, BOUNDS[op], strict=True):
            cells += [bound, *largest_errors(op, type, arity, [Compiled(op, type, cpu) for cpu in LEVELS], dense=True)]
        print_row(f"`{op}`", *cells)


def print_table(arities: dict[str, int], with_torch: bool) -> None:
    from integration_tests.compiled_maths import Compiled
    from integration_tests.levels import LEVELS
    from shared.tests.expansions.accuracy import BOUNDS

    cases = [(op, type, arity) for op, arity in arities.items() for type in TYPES]
    torch = dict(zip(cases, in_torch_worker("maths", cases), strict=True)) if with_torch else {}
    levels = {"Cube": "native", **({"AVX2": AVX2} if AVX2 in LEVELS[:-1] else {})}
    columns = "Error", "NumPy", "PyTorch", *levels
    print_heading("Function", *(heading for type in TYPES for heading in (f"{type} bound", *columns)))
    for op, arity in arities.items():
        cells: list[float | None] = []
        for type, bound in zip(TYPES, BOUNDS[op], strict=True):
            case, functions = (op, type, arity), [Compiled(op, type, cpu) for cpu in levels.values()]
            cells += [bound, max(largest_errors(*case, functions)), time_library("numpy", *case), torch.get(case)]
            cells += [nanoseconds(function.bind, timed_arrays(*case)) for function in functions]
        print_row(f"`{op}`", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("functions", nargs="*")
    parser.add_argument("--errors", action="store_true", help="measure only errors, densely")
    parser.add_argument("--no-torch", action="store_true", help="leave the PyTorch columns empty")
    parser.add_argument("--torch-worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.torch_worker:  # in the peers' environment, which has no Cube
        print(json.dumps([time_library("torch", *case) for case in options.torch_worker]))
        return

    from cube_ir.ops import BINARY_MATHS, UNARY_MATHS

    known = {**dict.fromkeys(UNARY_MATHS, 1), **dict.fromkeys(BINARY_MATHS, 2)}
    if unknown := sorted(set(options.functions) - set(known)):
        parser.error(f"no such function: {', '.join(unknown)}; choose from {', '.join(known)}")
    os.environ["CUBE_THREADS"] = "1"
    arities = {op: known[op] for op in options.functions or known}
    if options.errors:
        print_errors(arities)
    else:
        print_table(arities, not options.no_torch)


if __name__ == "__main__":
    main()
