"""The rules of portable fragments that the corpus cannot show: refusals, misuse, questions, and the CPU's variants."""

import itertools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from integration_tests.levels import LEVELS

import cube
from cube import Array, Const, Tensor, bf16, f16, f32, f64, i8, i32, tf32, u8
from cube.matrix import Shape, multiply_accumulate
from cube_cpp import translate
from cube_ir.signature import ArrayArgument, ConstArgument, Signature
from cube_ir.types import F32, I32
from cube_llvm_cpu import compile_module
from cube_run import devices

PRELUDE = """\
import cube
from cube import *
from cube.matrix import Shape, multiply_accumulate

@cube.func
def remember(row, col, value, seen):
    seen.append(value)
    return value

@cube.kernel
def k(x: Tensor[f32, 2], n: Tensor[i32, 2]):
    tile, tall, plane = Shape(m=16, n=16, k=16), Shape(m=32, n=16, k=16), cube.UNIT_POS_PLANE
    a, b, c = tile.load_a(x), tile.load_b(x), tile.fill(f32, 0)
"""


def launch(tmp_path, body, device="sim", units=32):
    path = tmp_path / "kernel.py"
    path.write_text(PRELUDE + "".join(f"    {line}\n" for line in body.splitlines()))
    with cube.device(device):
        runpy.run_path(str(path))["k"][1, units](np.zeros((64, 64), np.float32), np.zeros((64, 64), np.int32))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "multiply_accumulate(b, a, c)",
            "first argument of multiply_accumulate must be an A fragment, not a 16 by 16 B",
        ),
        ("multiply_accumulate(c, b, c)", ".as_a()"),
        ("multiply_accumulate(a, b, 0)", "must be an accumulator, not int"),
        ("multiply_accumulate(tall.load_a(x), b, c)", "do not fit together"),
        ("multiply_accumulate(a.cast(f16), b, c)", "cannot multiply f16 by f32"),
        ("multiply_accumulate(a.cast(i8), b.cast(u8), c)", "need an accumulator of i32, not f32"),
        ("Shape(m=len(x), n=16, k=16).fill(f32, 0)", "known at compile time"),
        ("Shape(m=0, n=16, k=16).fill(f32, 0)", "must be positive"),
        ("Shape(m=16.0, n=16, k=16).fill(f32, 0)", "float"),
        ("Shape(m=10**9, n=128, k=16).fill(f32, 0)", "the limit is 256"),
        ("tile.fill(c64, 0)", "a real type"),
        ("tile.fill(f32, 0, 'c')", "'a', 'b' or 'accumulator'"),
        ("tile.load(x[0])", "needs a 2-D view, not the array 'x', of rank 1"),
        ("tile.load(cube.local(f32, (16, 16)))", "not local"),
        ("tile.load(cube.shared(c64, (16, 16)))", "holds real numbers"),
        ("tile.from_elements(f32, [1, 2])", "holds 8 elements"),
        ("c.store(n)", "without a cast"),
        ("c + tall.fill(f32, 0)", "cannot be combined"),
        ("b + c.row_sum()", "cannot be combined"),
        ("c + 1j", "holds real numbers"),
        ("b.as_a()", "only an accumulator"),
        ("b.row_max()", "only the rows of an accumulator"),
        ("c.cast(int).row_sum()", ".cast(i32)"),
        ("if c: pass", "neither true nor false"),
        ("x[0, 0] = c", "a 16 by 16 accumulator of f32 cannot become f32"),
        ("a @ b", "multiply_accumulate"),
        ("c.transpose()", "has no attribute 'transpose'"),
        ("Shape(m=8, n=8, k=8).load(x).elementwise(remember, [])", "a list cannot be changed"),
        (
            "for _ in range(len(x)):\n    c = c.cast(f16); x[0, 0] = c.elements[0]",
            "accumulator of f32 and a 16 by 16 accumulator of f16",
        ),
    ],
)
def test_refusal(tmp_path, body, message):
    with pytest.raises(cube.CompileError, match=re.escape(message)) as refusal:
        launch(tmp_path, body)
    assert refusal.value.diagnostics[0].location.text.strip() == body.splitlines()[-1].strip()


def test_a_cube_must_have_whole_planes(tmp_path):
    with pytest.raises(cube.CompileError, match="whole plane of 32 units, but the cube has 48"):
        launch(tmp_path, "pass", units=48)


def test_fragments_exist_only_in_kernels():
    with pytest.raises(TypeError, match="only be called inside a kernel"):
        Shape(m=16, n=16, k=16).fill(f32, 0)


@pytest.mark.parametrize("device", ["sim", "cpu"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if plane < 31: c.store(x)", "only some of the plane's units"),
        ("if plane == 5: return\nx[20, plane] = multiply_accumulate(a, b, c).elements[0]", "only some of the plane's"),
        ("c.store(x[plane:])", "gave this matrix operation different views"),
    ],
)
def test_a_plane_must_agree(tmp_path, device, body, message):
    with pytest.raises(cube.KernelError, match=message):
        launch(tmp_path, body, device)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tile.load(cube.shared(f32, (16, 16))).store(x)", "has not been written"),
        ("tile.fill(i32, cube.PLANE_POS).store(n)", "race"),
    ],
)
def test_sim_sees_the_memory_of_fragments(tmp_path, body, message):
    with pytest.raises(cube.KernelError, match=message):
        launch(tmp_path, body, units=64)


@cube.func
def count(row, col, value, visits):
    cube.atomic_add(visits, (row, col), 1)
    return 60 // value


@cube.kernel
def padded(x: Tensor[i32, 2], visits: Tensor[i32, 2], out: Tensor[i32, 2]):
    block = Shape(m=3, n=5, k=1).load(x)
    (block.elementwise(count, visits) + 7 % block + cube.select(block > 3, block.row_min(), -block.row_max())).store(
        out
    )


@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_padding_neither_faults_nor_has_effects(device):
    x, (visits, out) = np.arange(1, 16, dtype=np.int32).reshape(3, 5), np.zeros((2, 3, 5), np.int32)
    with cube.device(device):
        padded[1, 32](x, visits, out)
    assert visits.tolist() == [[1] * 5] * 3
    np.testing.assert_array_equal(out, 60 // x + 7 % x + np.where(x > 3, x[:, :1], -x[:, -1:]))


@cube.kernel
def ask(out: Array[i32], dtype: Const[type]):
    if cube.matrix.accelerates(dtype):
        out[0] = 2
    else:
        out[0] = int(cube.matrix.supports(dtype))


@pytest.mark.parametrize(
    ("target", "answers"),  # 2 is accelerated, 1 only supported
    [
        ("cpu", "111111"),
        ("cuda:sm_90a", "222121"),
        ("cuda:sm_75", "211121"),
        ("hip:gfx942", "222221"),
        ("hip:gfx1100", "221121"),
        ("hip:gfx1030", "111111"),
        ("metal", "222220"),
    ],
)
def test_a_kernel_can_ask_what_the_target_multiplies(target, answers):
    for dtype, answer in zip((f16, bf16, tf32, f32, u8, f64), answers, strict=True):
        arguments = ("out", ArrayArgument(I32, 1)), ("dtype", ConstArgument(dtype))
        (kernel,) = ask.trace(Signature(arguments, (1, 1, 1), target=target)).module.kernels
        assert [each.operands[2].value for each in kernel.body.walk() if each.op == "store"] == [int(answer)]
        assert kernel.target == target


def test_asking_needs_a_target():
    with pytest.raises(cube.CompileError, match="--target"):
        ask.trace(Signature((("out", ArrayArgument(I32, 1)), ("dtype", ConstArgument(i8))), (1, 1, 1)))


@cube.kernel(bounds="masked")
def product(a: Tensor[f32, 2], b: Tensor[f32, 2], c: Tensor[f32, 2]):
    tile, i = Shape(m=32, n=64, k=32), 32 * cube.PLANE_POS
    total = tile.fill(f32, 0)
    for p in range(0, a.shape[1], tile.k):
        total = multiply_accumulate(tile.load_a(a[i:, p:]), tile.load_b(b[p:]), total)
        cube.sync_cube()
    total.store(c[i:])


def traced_product():
    return product.trace(Signature(tuple((name, ArrayArgument(F32, 2, True)) for name in "abc"), (16, 8, 1))).module


@pytest.mark.parametrize(("cpu", "schedule"), [(None, "team"), *((cpu, "cubes") for cpu in LEVELS[:-1])])
def test_each_register_blocking_on_the_cpu(cpu, schedule):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in ((103, 70), (70, 53)))
    c = np.zeros((103, 53), np.float32)
    devices.load("cpu", compile_module(traced_product(), schedule=schedule, cpu=cpu), "product").launch(
        (1, 1, 1), [a, b, c]
    )
    np.testing.assert_array_equal(c, a @ b)


def test_a_gpu_refuses_at_the_source_line():
    with pytest.raises(cube.CompileError, match="need planes of 64 units, not 32") as refusal:
        translate(traced_product(), target="hip", arch="gfx942")
    assert "multiply_accumulate" in refusal.value.diagnostics[0].location.text


def test_the_manuals_kernel(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/matrices.md").read_text(encoding="utf-8")
    (tmp_path / "manual.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float16) for shape in ((32, 48), (48, 64)))
    bias, c = np.arange(64, dtype=np.float32), np.zeros((32, 64), np.float16)
    runpy.run_path(str(tmp_path / "manual.py"))["linear"][(4, 2), 32](a, b, bias, c)
    np.testing.assert_array_equal(c, a @ b + bias)


@cube.kernel(bounds="masked")
def corner_product(a, b, out):
    tile = Shape(16, 32, 16)
    multiply_accumulate(tile.load_a(a), tile.load_b(b), tile.load(out)).store(out)


@pytest.mark.parametrize(
    ("left", "right", "start"),  # powers of two
    [(0, 0, 0), (-126, 0, -126), (0, -126, -126), (-70, -70, -140), (-57, -56, -130), (-56, -56, -130), (0, 0, -140)],
)
def test_bf16_products_keep_subnormals(left, right, start):
    a, b, c = (np.random.default_rng(0).integers(-4, 5, shape) * 1.0 for shape in ((15, 14), (14, 27), (15, 27)))
    a[3], b[:2, 20] = [129 / 128, -130 / 128, *[0] * 12], [129 / 128, 1]  # whose sum is only 2**-14
    a[4], a[5], b[:, 21] = 0, a[5] / 8, b[:, 21] / 8
    a, b, c = a * 2.0**left, b * 2.0**right, c * 2.0**start
    for rows, depth, cols in (15, 14, 27), (5, 13, 21):
        out = c[:rows, :cols].astype(np.float32)
        with cube.device("cpu"):
            corner_product[1, 32](a.astype(bf16.dtype)[:rows, :depth], b.astype(bf16.dtype)[:depth, :cols], out)
        np.testing.assert_array_equal(out, (a[:, :depth] @ b[:depth] + c)[:rows, :cols].astype(np.float32))


@pytest.mark.parametrize(("device", "dtype"), [("sim", f32), ("cpu", f32), ("cpu", bf16)])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_masked_zero_times_an_infinity_is_nan(device, dtype):
    for rows, a_depth, b_depth, cols, in_a in itertools.product((0, 5, 16), (3, 16), (3, 8), (0, 9, 32), (True, False)):
        a, b = np.ones((16, 16), dtype.dtype), np.ones((16, 32), dtype.dtype)
        (a if in_a else b)[[2, 4], [4, 2]] = np.inf
        a[rows:] = a[:, a_depth:] = b[b_depth:] = b[:, cols:] = 0
        expected = (a[:, :, None] * b).astype(np.float32).sum(1)
        for stored in np.s_[:, :], np.s_[:rows, :cols]:
            out = np.zeros((16, 32), np.float32)[stored]
            with cube.device(device):
                corner_product[1, 32](a[:rows, :a_depth], b[:b_depth, :cols], out)
            np.testing.assert_array_equal(out, expected[stored])
