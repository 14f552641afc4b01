"""NVIDIA's own ops on the chip: each form and example against NumPy, and the Hopper GEMM beside cuBLAS."""

import contextlib
import importlib
import io
import os
from functools import partial
from typing import Any

import cube
from cube_ir.nvidia import forms
from cube_run.cuda import driver

from ..contenders import Result

#: By example, the feature that it needs.
EXAMPLES = {"mma_gemm": "mma", "block_scaled_gemm": "block_scale", "hopper_gemm": "wgmma"}
SIZES = ("2048", "4096", "8192")
_SAMPLED_ROWS = 64


def names() -> list[str]:
    from integration_tests.nvidia.cases import CASES

    return [*CASES, *EXAMPLES]


def check(name: str) -> dict[str, Any]:
    """Raises for a wrong answer. A form that this GPU lacks is skipped."""
    from integration_tests.nvidia.cases import CASES

    gpu = driver.gpu(0)
    if name in EXAMPLES:
        if not forms.has(EXAMPLES[name], gpu.architecture):
            return {"skipped": forms.architectures_with(EXAMPLES[name])}
        os.environ["CUBE_DEVICE"] = "cuda"
        with contextlib.redirect_stdout(io.StringIO()):
            importlib.import_module(f"examples.tensor_cores.{name}").main()
        return {}
    needed = CASES[name].architecture
    if needed != gpu.architecture and (needed.endswith("a") or int(needed.removeprefix("sm_")) > gpu.capability):
        return {"skipped": needed}
    with cube.device("cuda"):
        CASES[name].launch()
    return {}


def measure(size: int, stream: int, runs: int) -> dict[str, Any]:
    """Square bf16 products of normal random numbers. cuBLAS is reached through PyTorch."""
    if not forms.has("wgmma", driver.gpu(0).architecture):
        return {"skipped": "sm_90a"}
    import torch
    from examples.tensor_cores import hopper_gemm

    from .device import time_on_gpu

    results: dict[str, Result] = {}
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        torch.manual_seed(0)
        a, b = torch.randn(2, size, size, device="cuda").bfloat16()
        c, rows = torch.empty_like(a), torch.randint(size, (_SAMPLED_ROWS,), device="cuda")
        exact = a[rows].double() @ b.double().T
        multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
        launches = {
            "cublas": partial(torch.mm, a, b.T, out=c),
            "cube": partial(hopper_gemm.launch, a, b, c, multiprocessors),
        }
        answers = []
        for name, launch in launches.items():
            c.fill_(torch.nan)
            launch()
            answers.append(c.clone())
            torch.testing.assert_close(c[rows].double(), exact, rtol=2**-7, atol=0.1)
            torch.testing.assert_close(c, answers[0], rtol=2**-6, atol=0.1)
            results[name] = time_on_gpu(launch, stream, launches=min(runs, 10), runs=runs)
    return results
