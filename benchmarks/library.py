"""Times cube_kernels on the CPU beside NumPy and PyTorch, in one process with equal threads.

    python -m benchmarks.library [--threads N] [--seconds S] [--publish] [WORD...]

Each contender's time is its best, over rounds that take turns. Every call allocates its result. Cube is timed on NumPy
arrays and on tensors, and both are set against the faster rival. With one thread the clock is the thread's processor
time, which a busy machine disturbs less. Words pick the cases whose names contain one.
"""

import argparse
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "library.md"
HALVES = {"float16": "f16", "bfloat16": "bf16"}
_LEAST = 0.8  # the ratio that no case should fall below
MOMENTS = {"uniform": (0.5, 12**-0.5), "normal": (0, 1)}  # the mean and the standard deviation
_ROUNDS = 3
_BATCH_SECONDS = 3e-4  # quick calls are timed several at once
_SETTLING = 0.12  # seconds that OpenBLAS's idle threads spin


class Case(NamedTuple):
    function: str
    label: str
    shapes: list[tuple[int, ...]]
    cube: Callable[..., Any]
    numpy: Callable[..., Any] | None
    torch: Callable[..., Any]
    dtype: str = "float32"

    @property
    def name(self) -> str:
        return f"{self.function} {self.label}"


def label(*shapes: tuple[int, ...]) -> str:
    return ", ".join("x".join(map(str, shape)) for shape in shapes)


def cases() -> Iterator[Case]:
    import numpy as np
    import torch
    from torch.nn import functional

    import cube_kernels as ck

    squares = [[(n, n), (n, n)] for n in (32, 256, 512, 1024, 2048)]
    thin = [[(m, k), (k, n)] for m, k, n in ((333, 517, 291), (16, 1024, 1024), (4096, 64, 64), (64, 4096, 64))]
    for shapes in (*squares, *thin, [(2048, 2048), (2048,)], [(2048,), (2048, 2048)], [(64, 64, 64)] * 2):
        yield Case("matmul", label(*shapes), shapes, ck.matmul, np.matmul, torch.matmul)
    yield Case("matmul", "f64 512x512, 512x512", squares[2], ck.matmul, np.matmul, torch.matmul, "float64")

    small, large, short, ragged = (32, 64), (2048, 2048), (200_000, 8), (517, 1031)
    rows = [(shape, 1) for shape in (small, large, short, ragged)]
    along = {
        "sum": (np.ndarray.sum, torch.sum, [*rows, (large, 0), ((4_000_000,), 0)]),
        "mean": (np.ndarray.mean, torch.mean, rows),
        "max": (np.ndarray.max, torch.amax, [*rows, (large, 0)]),
        "min": (np.ndarray.min, torch.amin, rows),
        "argmax": (np.ndarray.argmax, torch.argmax, [*rows, (large, 0)]),
        "argmin": (np.ndarray.argmin, torch.argmin, rows),
        "cumsum": (np.ndarray.cumsum, torch.cumsum, [*rows, (large, 0), ((4_000_000,), 0)]),
        "softmax": (None, torch.softmax, [*rows, (large, 0)]),
        "sort": (np.sort, torch.sort, [(small, 1), ((512, 1024), 1), ((50_000, 8), 1), (ragged, 1), ((500_000,), 0)]),
    }
    for name, (of_numpy, of_torch, chosen) in along.items():
        for shape, axis in chosen:
            calls = [call and (lambda x, call=call, axis=axis: call(x, axis))
                     for call in (getattr(ck, name), of_numpy, of_torch)]  # fmt: skip
            yield Case(name, f"{label(shape)}, axis {axis}", [shape], *calls)

    for name in "sum", "argmax", "cumsum", "softmax", "sort":
        of_numpy, of_torch, _ = along[name]
        calls = [call and (lambda x, call=call: call(x.T, 1)) for call in (getattr(ck, name), of_numpy, of_torch)]
        yield Case(name, f"{label(ragged)} transposed, axis 1", [ragged], *calls)
    for dtype, short_name in HALVES.items():
        for name in "sum", "softmax":
            calls = [call and (lambda x, call=call: call(x, 1)) for call in (getattr(ck, name), None, along[name][1])]
            yield Case(name, f"{short_name} {label(ragged)}, axis 1", [ragged], *calls, dtype)
        yield Case("layer_norm", f"{short_name} {label(ragged)}", [ragged, ragged[1:], ragged[1:]], ck.layer_norm, None,
                   lambda x, w, b: torch.layer_norm(x, w.shape, w, b), dtype)  # fmt: skip
    yield Case("matmul", "bf16 512x512, 512x512", squares[2], ck.matmul, None, torch.matmul, "bfloat16")

    for shape in small, large, short, ragged:
        row, text = shape[1:], label(shape)
        yield Case("layer_norm", text, [shape, row, row], ck.layer_norm, None,
                   lambda x, w, b: torch.layer_norm(x, w.shape, w, b))  # fmt: skip
        yield Case("rms_norm", text, [shape, row], ck.rms_norm, None, lambda x, w: torch.rms_norm(x, w.shape, w))
        yield Case("contiguous", f"{text} transposed", [shape], lambda x: ck.contiguous(x.T),
                   lambda x: np.ascontiguousarray(x.T), lambda x: x.T.contiguous())  # fmt: skip

    for shape, causal in ((1, 2, 32, 32), False), ((1, 4, 1024, 64), False), ((1, 4, 1024, 64), True), (
        (2, 3, 333, 80), False):  # fmt: skip
        yield Case("attention", label(shape) + " causal" * causal, [shape] * 3,
                   lambda q, k, v, causal=causal: ck.attention(q, k, v, causal), None,
                   lambda *x, causal=causal: functional.scaled_dot_product_attention(*x, is_causal=causal))  # fmt: skip
    decoding = [(1, 16, 1, 64), (1, 16, 1024, 64), (1, 16, 1024, 64)]
    yield Case("attention", label(*decoding[:2]), decoding, ck.attention, None, functional.scaled_dot_product_attention)

    for x, weight, *options in (
        ((1, 8, 16, 16), (16, 8, 3, 3), 1, 1),
        ((2, 64, 56, 56), (64, 64, 3, 3), 1, 1),
        ((1, 3, 224, 224), (64, 3, 7, 7), 2, 3),
        ((2, 256, 28, 28), (128, 256, 1, 1), 1, 0),
        ((3, 19, 37, 41), (45, 19, 3, 3), 1, 0),
        ((2, 64, 56, 56), (64, 1, 3, 3), 1, 1, 1, 64),
    ):
        calls = [call and (lambda x, w, call=call, options=options: call(x, w, None, *options))
                 for call in (ck.conv2d, None, torch.conv2d)]  # fmt: skip
        yield Case("conv2d", label(x, weight), [x, weight], *calls)

    random = np.random.default_rng(0)
    for shape in small, (1024, 1024), ragged:
        yield Case("uniform", label(shape), [shape], lambda x: ck.uniform(like=x, seed=1),
                   lambda x: random.random(x.shape, np.float32), torch.rand_like)  # fmt: skip
        yield Case("normal", label(shape), [shape], lambda x: ck.normal(like=x, seed=1),
                   lambda x: random.standard_normal(x.shape, np.float32), torch.randn_like)  # fmt: skip

    # Neither rival has these two as one call.
    def quantize(x: Any) -> Any:
        blocks = x.view(len(x), -1, 32)
        scales = blocks.abs().amax(2, keepdim=True).div_(127)
        return (blocks / scales).round_().to(torch.int8).view(x.shape), scales

    def dequantize(codes: Any, scales: Any) -> Any:
        return (codes.reshape(len(codes), -1, 32) * scales[..., None]).reshape(codes.shape)

    for shape in small, large, (30_000, 32):
        yield Case("quantize", label(shape), [shape], ck.quantize, None, quantize)
        shapes = [shape, (shape[0], shape[1] // 32)]
        yield Case("dequantize", label(shape), shapes, ck.dequantize, dequantize, dequantize)


def inputs(case: Case, device: str) -> list[Any]:
    import torch

    torch.manual_seed(0)
    tensors = [torch.randn(shape, dtype=getattr(torch, case.dtype), device=device) for shape in case.shapes]
    if case.function == "dequantize":
        tensors[0] = (tensors[0] * 20).to(torch.int8)
    return tensors


def check(case: Case, answer: Any, tensors: list[Any]) -> None:
    """Raises unless `answer` is close to PyTorch's in f64, so that a wrong one gets no time."""
    import torch

    exact = case.torch(*(each.double() if each.is_floating_point() else each for each in tensors))
    got, expected = (x[0] if isinstance(x, tuple) else x for x in (answer, exact))
    got = got.double() if torch.is_tensor(got) else torch.as_tensor(got.astype(float))
    assert got.shape == expected.shape, f"{case.name} has the shape {got.shape}"
    if case.function in MOMENTS:
        mean, deviation = MOMENTS[case.function]
        error = abs(got.mean() - mean) + abs(got.std() - deviation)
        allowed = 8 * deviation / got.numel() ** 0.5
    else:
        error, allowed = (got - expected).abs().max(), case.function == "quantize"
        if expected.is_floating_point():
            allowed = (2e-2 if case.dtype in HALVES else 1e-4) * expected.abs().max()
    assert error <= allowed, f"{case.name} is off by {error}"


def measure(case: Case, threads: int, seconds: float) -> list[float]:
    """The best time of Cube on arrays, Cube on tensors, PyTorch and NumPy."""
    import ml_dtypes

    tensors, clock = inputs(case, "cpu"), time.thread_time if threads == 1 else time.perf_counter
    dtypes = (str(each.dtype).removeprefix("torch.") for each in tensors)
    arrays = [x.double().numpy().astype(getattr(ml_dtypes, t, t)) for x, t in zip(tensors, dtypes, strict=True)]
    for arguments in arrays, tensors:
        check(case, case.cube(*arguments), tensors)
    contenders = [(case.cube, arrays), (case.cube, tensors), (case.torch, tensors), (case.numpy, arrays)]
    best = [float("inf")] * len(contenders)
    for _ in range(_ROUNDS):
        for at, (call, arguments) in enumerate(contenders):
            deadline, batches = time.perf_counter() + seconds / _ROUNDS, 0
            while call and (batches < 2 or time.perf_counter() < deadline):
                calls, start = max(int(_BATCH_SECONDS / best[at]), 1), clock()
                for _ in range(calls):
                    call(*arguments)
                best[at], batches = min(best[at], (clock() - start) / calls), batches + 1
        if threads > 1:  # so that the rivals' idle threads have stopped spinning when Cube's turn comes
            time.sleep(_SETTLING if case.function == "matmul" else _SETTLING / 10)
    return best


class Result(NamedTuple):
    case: Case
    times: list[float]  # as `measure` gives them

    @property
    def ratios(self) -> tuple[float, float]:
        on_arrays, on_tensors, *rivals = self.times
        return min(rivals) / on_arrays, min(rivals) / on_tensors

    def __str__(self) -> str:
        times = (f"{each * 1e6:,.1f}".replace("inf", "") for each in (self.times[0], *self.times[2:]))
        return _row(self.case.function, self.case.label, *times, *(f"{ratio:.2f}" for ratio in self.ratios))


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


_HEADING = "| Function | Shapes | Cube, µs | PyTorch | NumPy | Ratio | On tensors |\n|---|---|--:|--:|--:|--:|--:|"


def summary(results: list[Result]) -> str:
    lines = ["| Function | Cases | Geometric mean | Lowest | On tensors | Lowest |\n|---|--:|--:|--:|--:|--:|"]
    for name in (*dict.fromkeys(each.case.function for each in results), "All"):
        pairs = [each.ratios for each in results if name in (each.case.function, "All")]
        figures = (
            f"{pick(each):.2f}" for each in zip(*pairs, strict=True) for pick in (statistics.geometric_mean, min)
        )
        lines.append(_row(name, len(pairs), *figures))
    return "\n".join(lines)


def publish(results: list[Result]) -> None:
    shown = "\n".join(str(each) for each in results if each.case.function == "matmul" or each.ratios[0] < _LEAST)
    tables = f"\n{summary(results)}\n\nThe products, and the other cases below {_LEAST}:\n\n{_HEADING}\n{shown}\n\n"
    between = re.compile(r"(?s)(?<=<!-- tables -->\n).*(?=<!-- end of tables -->)")
    PAGE.write_text(between.sub(lambda _: tables, PAGE.read_text(encoding="utf-8")), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=0.12, help="for each contender in each case")
    parser.add_argument("--publish", action="store_true", help="rewrite the tables of docs/library.md")
    options = parser.parse_args()
    for name in "CUBE_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = str(options.threads)  # before the libraries load

    print(_HEADING)
    results = []
    for case in cases():
        if not options.words or any(word in case.name for word in options.words):
            results.append(Result(case, measure(case, options.threads, options.seconds)))
            print(results[-1], flush=True)
    print(f"\n{summary(results)}")
    if options.publish:
        publish(results)


if __name__ == "__main__":
    main()
