"""The CUDA source: what NVRTC makes of it, and its answers on the host through the `cuda` device and a mock driver."""

import re

import ml_dtypes
import numpy as np
import pytest
from benchmarks.gpu import disassembly, tensor_cores
from examples.tensor_cores import block_scaled_gemm, hopper_gemm, mma_gemm
from integration_tests.cuda_device.conftest import mock  # noqa: F401
from integration_tests.gpu import compilers, host, ptx

import cube
import cube_cpp
from cube_opt import optimise
from cube_run.cuda import nvrtc

from .cases import CASES

pytestmark = pytest.mark.compilers
BF16 = ml_dtypes.bfloat16


def optimised(kernel, units, *arguments):
    with cube.device("sim"):
        return optimise(kernel.specialize(kernel.options.cluster_dim, units, *arguments).module)


def module_of(case):
    return optimised(case.kernel, case.units, *case.make(np.random.default_rng(0))[0])


def compiled(source, architecture):
    """The SASS, once ptxas has said nothing of spills or of serialised wgmma (C7510) or anything else."""
    cubin, log = nvrtc.compile_source(source, "kernels", architecture, ["--std=c++17", "--ptxas-options=-v"])
    assert {*re.findall(r"(\d+) bytes (?:stack frame|spill)", log)} == {"0"}, log
    assert re.findall(r".*(?:C75\d\d|Potential Performance|ptxas warning).*", log) == []
    return cubin


@pytest.mark.parametrize("architecture", sorted({case.architecture for case in CASES.values()}))
def test_every_form_compiles_for_its_oldest_chip(architecture):
    kernels = [module_of(case).kernels[0] for case in CASES.values() if case.architecture == architecture]
    source, manifests = host.translate(kernels, "cuda", architecture)
    cubin = compiled(source, architecture)
    assert all(f".text.{manifest.symbol}\0".encode() in cubin for manifest in manifests)


def _scaled(element, scale, block):
    data, scales = np.zeros((16, 64), element), np.zeros((16, 2), scale)
    return block_scaled_gemm.block_scaled_gemm, 32, data, scales, data, scales, np.zeros((16, 8), np.float32), block


HALVES = np.zeros((8, 8), np.float16)
GEMMS = {
    "mma": ("sm_80", (mma_gemm.mma_gemm, 256, HALVES, HALVES, np.zeros((8, 8), np.float32)),
            ["HMMA.16816.F32", "LDSM.16.M88.4", "LDSM.16.MT88.2", "LDGSTS"]),
    "MXFP8": ("sm_120a", _scaled(*block_scaled_gemm.FORMATS["MXFP8"]), ["QMMA.SF.16832.F32.E4M3.E4M3.E8"]),
    "NVFP4": ("sm_120a", _scaled(*block_scaled_gemm.FORMATS["NVFP4"]), ["OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X"]),
    "hopper": ("sm_90a", (hopper_gemm.hopper_gemm, 384, *np.zeros((3, 8, 8), BF16)),
               ["HGMMA.64x256x16.F32.BF16", "UTMALDG.2D.MULTICAST", "UTMASTG.2D", "STSM.16.M88.4", "USETMAXREG"]),
}  # fmt: skip


@pytest.mark.parametrize("name", GEMMS)
def test_the_examples_use_the_tensor_cores(name):
    architecture, launch, wanted = GEMMS[name]
    source, (manifest,) = cube_cpp.translate(optimised(*launch), target="cuda", arch=architecture)
    sass = disassembly.listing(compiled(source, architecture))
    assert [each for each in wanted if each not in sass] == []
    if name == "hopper":  # four in a row with one wait after them, and not one check is left
        steps = re.findall(r"HGMMA|WARPGROUP\.DEPBAR", sass)
        assert re.fullmatch("(HHHHW+)+", "".join(step[0] for step in steps))
        assert not manifest.details["fault_record"]


def test_the_header_encodes_tensor_maps_with_the_real_api():
    path = compilers.scratch() / "kernel.cpp"
    path.write_text(ptx.with_stand_ins(cube_cpp.header(module_of(CASES["tma_rank_3"]), arch="sm_90")))
    folders = f"-I{compilers.STAND_IN}", f"-idirafter{compilers.CUDA / 'include'}"
    compilers.clang("-fsyntax-only", "-Werror=return-type", *folders, path)
    assert "const cuuint32_t cube_box0[] = {8, 3, 2};" in path.read_text()


@pytest.mark.parametrize(
    "name",
    ["wgmma_f16_f16_32_0_k_k", "wgmma_f16_f16_32_32_mn_mn", "wgmma_bf16_bf16_64_128_registers_mn", "tma_rank_1",
     "tma_rank_3", "cp_async_8"],
)  # fmt: skip
def test_the_source_gives_the_right_answer(mock, name):  # noqa: F811
    with cube.device("cuda"):
        CASES[name].launch()


def test_the_hopper_gemm_gives_the_right_answer_in_clusters_of_one(mock, monkeypatch):  # noqa: F811
    monkeypatch.setattr(hopper_gemm, "CLUSTER", 1)
    random = np.random.default_rng(0)
    a, b = (random.integers(-1, 2, (rows, 136)).astype(BF16) for rows in (136, 72))
    c = np.zeros((136, 72), BF16)
    with cube.device("cuda"):
        cube.kernel(hopper_gemm.hopper_gemm.source.function)[1, 384](a, b, c)
    np.testing.assert_array_equal(c.astype(float), a.astype(float) @ b.astype(float).T)


def test_the_gpu_benchmark_runs_the_forms_that_its_chip_has(mock):  # noqa: F811
    assert {"tma_rank_1", "hopper_gemm"} < {*tensor_cores.names()}
    found = map(tensor_cores.check, ["mma_tf32_tf32_f32_4", "scaled_e2m1_e2m1_e4m3_64_4", "block_scaled_gemm"])
    assert [*found] == [{}, {"skipped": "sm_120a"}, {"skipped": "sm_120a or sm_121a"}]
    assert len(mock.launches) == 1


@cube.kernel
def stranding(out: cube.Array[cube.i32]):
    out[cube.UNIT_POS] = 1
    cube.barrier.sync_warpgroup()


def test_a_fault_that_would_strand_other_units_traps_and_is_still_reported(mock):  # noqa: F811
    from integration_tests.cuda_device.mock_driver import Refusal

    def run(*arguments, run=mock._run):
        with pytest.raises(AssertionError, match="trap"):
            run(*arguments)
        mock.failing["cuCtxSynchronize"] = "LAUNCH_FAILED"
        raise Refusal("LAUNCH_FAILED")

    with pytest.MonkeyPatch.context() as patch, cube.device("cuda"):
        patch.setattr(mock, "_run", run)
        with pytest.raises(IndexError, match=r"(?s)index 100 is out of bounds.*out\[cube.UNIT_POS\].*had to trap"):
            stranding[1, 128](np.zeros(100, np.int32))
