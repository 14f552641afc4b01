"""Every kernel becomes CUDA, HIP and Metal source, with the launch shapes that a GPU would get."""

import sys
from functools import cache

import ml_dtypes
import numpy as np
import pytest

import cube
import cube_kernels as ck

TARGETS = [("cuda", "sm_90a"), ("hip", "gfx942"), ("metal", None)]


def call_everything(dtype):
    def ones(*shape):
        return np.ones(shape, dtype)

    rows, columns = ones(2, 3000), ones(300, 70)
    ck.cumsum(columns, 0), ck.max(rows, 1), ck.argmax(rows, 1), ck.softmax(rows), ck.layer_norm(rows, rows[0], rows[0])
    (
        ck.sort(rows),
        ck.sort(ones(9, 3)),
        ck.sort(ones(70, 20)),
        ck.contiguous(columns.T),
        ck.contiguous(rows[:, 1:]),
        ck.contiguous(ones(3, 70).T),
        ck.normal(like=rows, seed=1),
    )
    ck.dequantize(*ck.quantize(rows), dtype=dtype)
    ck.matmul(ones(5, 17), ones(17, 9)), ck.matmul(rows, rows[0]), ck.matmul(rows[:, 0], rows)
    ck.matmul(ones(2, 64, 64), ones(2, 64, 256))
    ck.attention(*ones(3, 9, 16), True), ck.attention(*ones(3, 1, 64))
    ck.conv2d(ones(3, 9, 9), ones(9, 3, 3, 3), ones(9)), ck.conv2d(ones(3, 9, 9), ones(1, 3, 3, 3))
    ck.conv2d(ones(9, 9, 3).T, ones(3, 1, 3, 3), groups=3)


def library_members():
    modules = [module for name, module in sys.modules.items() if name.startswith("cube_kernels.")]
    return [each for module in modules for each in vars(module).values()]


def library_kernels():
    return {each for each in library_members() if isinstance(each, cube.Kernel)}


def forget_plans():
    """A plan keeps its launch, whether that is real or only records."""
    for each in library_members():
        if hasattr(each, "cache_clear") and each.__module__.startswith("cube_kernels."):
            each.cache_clear()


@cache
def variants(dtype):
    """By kernel, the last launch that `call_everything` would make. None is run."""
    import cube_kernels.hopper  # noqa: F401

    found = {}
    with pytest.MonkeyPatch.context() as patch, cube.device("sim"):
        for kernel in library_kernels():

            def record(grid, kernel=kernel):
                return lambda *arguments: found.update({kernel.name: kernel.specialize(*grid, *arguments)})

            kernel._launcher  # noqa: B018  (its first use would undo the patch)
            patch.setattr(kernel, "__getitem__", record)
        forget_plans()
        try:
            call_everything(dtype)
        finally:
            forget_plans()
    return found


def sources(dtype, target, arch):
    wanted = {name: each for name, each in variants(dtype).items() if arch == "sm_90a" or "hopper" not in name}
    return {name: variant.cpp(target, arch) for name, variant in wanted.items()}


@pytest.mark.parametrize(("target", "arch"), TARGETS)
def test_source(target, arch):
    made = sources(ml_dtypes.bfloat16, target, arch)
    assert {*made, "multiply_on_hopper"} == {kernel.name for kernel in library_kernels()}
    instruction = {"cuda": "mma.sync", "hip": "mfma", "metal": "simdgroup_multiply_accumulate"}[target]
    assert all(instruction in made[name] for name in ("multiply_tiles", "attend", "convolve"))
    if target == "cuda":
        assert "wgmma.mma_async" in made["multiply_on_hopper"]
        assert "cp.async.bulk.tensor" in made["multiply_on_hopper"]


@pytest.mark.compilers
@pytest.mark.parametrize(
    ("dtype", "target", "arch"),
    [(ml_dtypes.bfloat16, "cuda", "sm_90a"), (np.float16, "hip", "gfx942")],
)
def test_the_real_compilers_take_it(dtype, target, arch):
    from integration_tests.gpu import compilers

    compile = compilers.nvrtc if target == "cuda" else compilers.hiprtc
    options = [f"--gpu-architecture={arch}"] if target == "cuda" else [f"--offload-arch={arch}"]
    for name, source in sources(dtype, target, arch).items():
        code, log = compile(source, ["-std=c++17", *options])
        assert name.encode() in code
        assert "warning" not in log, log
