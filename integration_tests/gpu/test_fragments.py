"""Fragments on the chips that the corpus's routes leave out, and the machine code of the two examples."""

import re
import runpy
from pathlib import Path

import pytest
from benchmarks.gpu.disassembly import listing, section
from integration_tests.gpu import amd_code, cases, compilers, host

from cube_ir.signature import ArrayArgument, ConstArgument, Signature
from cube_ir.types import F16, F32
from cube_opt import optimise

pytestmark = pytest.mark.compilers

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("target", "arch", "names"),
    [
        ("hip", "gfx1100", "f16_32 bf16_32 i8_32 u8_by_i8_32 rows_32"),
        ("hip", "gfx1201", "f16_32 bf16_32 i8_32 u8_by_i8_32 tf32_32"),  # the last by shuffles
        ("hip", "gfx908", "i8_64 bf16_64"),  # the last as f32
        ("cuda", "sm_75", "f16_32 u8_by_i8_32 bf16_32"),  # the second as f16, the last by shuffles
    ],
)
def test_other_chips(target, arch, names):
    names, route = [f"fragments_{name}" for name in names.split()], cases.Route(target, arch, True, 32)
    kernels = [optimise(cases.traced(name, route)).kernels[0] for name in names]
    source, manifests = host.translate(kernels, target, arch)
    for name, loaded in zip(names, host.load(kernels, source, manifests, arch), strict=True):
        cases.run_loaded(name, loaded)
    compilers.assert_clean(source, manifests)


def example(name, target, units, arrays):
    kernel = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
    given = [ArrayArgument(*each, unit_stride=True) for each in arrays]
    given += [ConstArgument(each.default) for each in [*kernel.parameters.parameters.values()][len(given) :]]
    arguments = tuple(zip(kernel.parameters.parameters, given, strict=True))
    return optimise(kernel.trace(Signature(arguments, (units, 1, 1), True, 32, target)).module).kernels[0]


def examples(target, arch):
    """The source of the product and of attention, their manifests, and the compiler's options."""
    plane, name = 64 if arch.startswith("gfx9") else 32, f"{target}:{arch}"
    matmul = example("fragment_matmul", name, plane, [(F16, 2), (F16, 2), (F32, 2)])
    source, manifests = host.translate([matmul, example("flash_attention", name, 128, [(F16, 3)] * 4)], target, arch)
    return source, manifests, manifests[0].details["compiler_options"]


def test_the_examples_use_tensor_cores_and_spill_nothing():
    source, manifests, options = examples("cuda", "sm_90")
    cubin, log = compilers.nvrtc(source, [*options, "--ptxas-options=-v"])
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}
    matmul, attention = (section(listing(cubin), manifest.symbol) for manifest in manifests)
    # One instruction multiplies 16 x 16 by 16 x 8, and one LDSM reads 16 x 16.
    assert matmul.count("HMMA.16816.F32") == 32 * 64 * 32 // (16 * 16 * 8)
    assert attention.count("HMMA.16816.F32") == 2 * 16 * 64 * 64 // (16 * 16 * 8)
    assert attention.count("LDSM") == 2 * 64 * 64 // (16 * 16)


@pytest.mark.parametrize(
    ("arch", "instruction"),
    [
        ("gfx942", "v_mfma_f32_16x16x16_f16"),
        ("gfx1100", "v_wmma_f32_16x16x16_f16"),
        ("gfx1201", "v_wmma_f32_16x16x16_f16"),
    ],
)
def test_the_examples_use_matrix_cores_and_spill_nothing(arch, instruction):
    source, _, options = examples("hip", arch)
    found = amd_code.mnemonics(compilers.hiprtc(source, options)[0], arch)
    assert found.count(instruction) == (32 * 64 * 32 + 2 * 16 * 64 * 64) // 16**3
    assert [name for name in found if name.startswith("scratch_")] == []
