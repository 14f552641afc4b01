"""cube_kernels on PyTorch's tensors: the CPU benchmark's cases are checked as they are, and timed at a GPU's sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cube

from ..contenders import Result
from ..library import HALVES, MOMENTS, Case, cases, check, inputs, label
from ..report import Ratio

#: By part, the ratio that its goal is about, and the least that meets it.
GOALS = {
    "library-matmul": (Ratio("vs cuBLAS", "cube", ("torch",)), 0.95),
    "library-memory": (Ratio("vs copy", "cube", ("memcpy", "negate")), 0.9),
    "library-attention": (Ratio("vs Triton", "cube", ("triton",)), 1.0),
}
SIDE = 8192  # such a matrix is 128 MB in bf16, and an H100's cache 50 MB
_ALSO_IN_BF16 = ("sum", "softmax", "layer_norm", "rms_norm", "contiguous")

Launch = Callable[[], Any]


def cases_of(part: str, side: int = SIDE) -> dict[str, Case]:
    made = {"library-matmul": _products, "library-memory": _memory_bound, "library-attention": _attentions}
    return {case.name: case for case in (made[part](side) if part in made else cases())}


def _resized(case: Case, shapes: list[tuple[int, ...]], dtype: str = "bfloat16") -> Case:
    shown = 2 if case.function in ("matmul", "attention") else 1
    text = f"{HALVES.get(dtype, 'f32')} {label(*shapes[:shown])}"
    manner = [each for each in (", axis 0", ", axis 1", " transposed", " causal") if case.label.endswith(each)]
    return case._replace(label="".join([text, *manner]), shapes=shapes, dtype=dtype)


def _products(n: int) -> Iterator[Case]:
    case = next(case for case in cases() if case.function == "matmul")
    squares = [(side, side, side) for side in (n // 8, n // 4, n // 2, n)]
    for m, k, columns in *squares, (16, n, n), (8 * n, n // 16, n // 16), (n // 2 + 3, n // 4 + 8, n // 2 + 24):
        yield _resized(case, [(m, k), (k, columns)])
    yield _resized(case, [(32, n // 8, n // 8)] * 2)


def _memory_bound(n: int) -> Iterator[Case]:
    """Those that have a large square matrix on the CPU."""
    for case in cases():
        if case.function != "matmul" and case.shapes[0] in ((1024, 1024), (2048, 2048)):
            shapes = [tuple(extent * n // case.shapes[0][0] for extent in shape) for shape in case.shapes]
            yield _resized(case, shapes, "float32")
            if case.function in _ALSO_IN_BF16:
                yield _resized(case, shapes)


def _attentions(n: int) -> Iterator[Case]:
    by_mask = {"causal" in case.label: case for case in cases() if case.function == "attention"}
    for shape in (8, 16, n // 8, 64), (2, 16, n // 2, 128):
        yield from (_resized(case, [shape] * 3) for case in by_mask.values())
    yield _resized(by_mask[False], [(16, 16, 1, 128), *[(16, 16, n // 2, 128)] * 2])


def run(part: str, name: str, stream: int, runs: int) -> Result:
    """In a timed part, `name` is a contender and then a case."""
    import torch

    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        contender, name = name.split(" ", 1) if part in GOALS else ("cube", name)
        launch = checked_launch(contender, cases_of(part)[name], "cuda")
        return _time(launch, stream, runs) if part in GOALS else {}


def checked_launch(contender: str, case: Case, device: str) -> Launch:
    tensors = inputs(case, device)
    if contender in ("memcpy", "negate"):
        return _copy(contender, case, tensors)
    launch = partial(_triton(case, *tensors) if contender == "triton" else getattr(case, contender), *tensors)
    if contender != "torch":  # which gives the expected answer
        answer = launch()
        cube.synchronize()  # a fault says more than the wrong answer that it leaves
        check(case, answer, tensors)
    return launch


def _copy(contender: str, case: Case, tensors: list[Any]) -> Launch:
    """Moves as many bytes as the case must read and write: by the driver, or by a kernel, which may be faster."""
    import torch

    made = case.cube(*tensors)
    moved = [*(made if isinstance(made, tuple) else [made]), *([] if case.function in MOMENTS else tensors)]
    source, target = (torch.randn(sum(x.nbytes for x in moved) // 8, device=tensors[0].device) for _ in range(2))
    return partial(target.copy_, source) if contender == "memcpy" else partial(torch.neg, source, out=target)


def _triton(case: Case, q: Any, k: Any, v: Any) -> Callable[..., Any]:
    """On a GPU, PyTorch compiles `flex_attention` to a Triton kernel, which skips the blocks that a mask hides."""
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = None
    if "causal" in case.label:
        mask = create_block_mask(lambda _, head, i, j: i >= j, None, None, q.shape[-2], k.shape[-2], q.device)
    return partial(torch.compile(flex_attention, dynamic=False, fullgraph=True), block_mask=mask)


def _time(launch: Launch, stream: int, runs: int) -> Result:
    """PyTorch makes the graph, since its allocator and its random numbers must know of a capture."""
    import torch

    from .device import time_replays

    graph, launches = torch.cuda.CUDAGraph(), min(runs, 10)
    for _ in range(3):  # nothing may be loaded during a capture
        launch()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(launches):
            launch()
    return time_replays(graph.replay, stream, launches, runs)
