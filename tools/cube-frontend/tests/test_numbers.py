"""The types that the number rules give."""

import math
import typing
import zlib

import numpy as np
import pytest

import cube
from cube import Vector, bf16, c64, e4m3, f16, f32, i8, u8, u32

NAMES = "i8 i16 i32 u8 u16 u32 u64 f16 bf16 f32 f64 c64 e4m3 int float bool".split()
PARAMETERS = ", ".join(f"{name}_: {name}" for name in NAMES)


def type_of(lab, body, **options):
    (printing,) = (each for each in lab.ir(body, PARAMETERS, **options).body.walk() if each.op == "print")
    return printing.attributes["pieces"][0].strip()


EXPRESSIONS = {
    "f32_ * 2.5": "f32", "i32_ + 1": "i32", "i32_ + 0.5": "float", "int_ / int_": "float", "i32_ / i32_": "float",
    "float_ * f32_": "f32", "float_ * f64_": "f64", "f32_ + f64_": "f64", "int_ * f32_": "f32",
    "u8_ + u8_": "i32", "u8_ * 1000": "i32", "-i16_": "i32", "u8_ + u32_": "u32", "i8_ + u32_": "i64",
    "i32_ + u32_": "i64", "u32_ + int_": "i64", "u32_ + u64_": "u64", "u32_ << int_": "u32", "u8_ >> u64_": "i32",
    "1 << u32_": "u32", "f16_ + f16_": "f16", "f16_ * 2": "f32", "f16_ * float_": "f32", "f16_ + bf16_": "f32",
    "bool_ & bool_": "bool", "bool_ + bool_": "i64", "~bool_": "bool", "bool_ * f32_": "f32", "u64_ < int_": "bool",
    "c64_ * 2j": "c64", "c64_ + f64_": "c128", "f32_ * 1j": "c64", "abs(c64_)": "f32", "float_ + 1j": "complex",
    "math.sqrt(f32_)": "f32", "np.exp(f16_)": "f16", "cube.sin(int_)": "float", "math.floor(f32_)": "f32",
    "round(f32_)": "i64", "np.sqrt(2.0) * f32_": "f32", "np.float64(2) * f32_": "f64", "f32_ ** 2": "f32",
    "u32_ if bool_ else 0": "u32", "e4m3_ if bool_ else e4m3_": "e4m3", "u8_ if bool_ else -1": "i64",
    "u32_ ^ (7 if bool_ else 0)": "u32", "(1, 2, 3)[int_] * u64_": "u64", "u32_ + (1, -1)[int_]": "i64",
    "u32_ + (1, 2**32)[int_]": "i64", "u8_ + (1, 2)[int_]": "i64", "cube.maximum(f16_, f16_)": "f16",
    "f32_.astype(np.int8)": "i8", "math.prod((i32_, f32_))": "f32",
    "max(f32_, 0)": "f32", "cube.saturating_add(u8_, 1)": "u8", "cube.plane_sum(f16_)": "f32",
    "Vector[f16, 2](1) * 2": "Vector[f32, 2]", "Vector[u8, 2](1) < 2": "Vector[bool, 2]",
    "cube.dot(Vector[f16, 2](1), Vector[f16, 2](2))": "f32", "cube.bitcast(u32_, Vector[f16, 2])": "Vector[f16, 2]",
}  # fmt: skip


def shown(name):
    return f"<class '{name}'>" if name in ("float", "bool", "complex") else name


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(lab, expression):
    assert type_of(lab, f"print(type({expression}))") == shown(EXPRESSIONS[expression])


@pytest.mark.parametrize(
    ("start", "given", "expected"),
    [
        ("0", "v + i32_", "i64"),
        ("0", "v ^ u64_", "u64"),
        ("1", "v * 0x9E3779B97F4A7C15 + u64_", "u64"),
        ("0", "abs(v) ^ u64_", "u64"),
        ("0", "v + int(u32_)", "i64"),
        ("0", "v + f32_", "f32"),
        ("0", "f16_", "f32"),
        ("0.0", "v + f64_", "f64"),
        ("0.0", "v + 1", "float"),
        ("0.0", "f32(cube.bitcast(v, u32))", "f32"),
        ("0", "v + c64_", "c64"),
        ("0", "v + Vector[f32, 3](1)", "Vector[f32, 3]"),
        ("u8_", "v + 1", "i32"),
        ("u32_", "v * 31 + u8_", "u32"),
        ("u32_", "0", "u32"),
        ("f16_", "v + f16_", "f16"),
        ("False", "v or bool_", "bool"),
    ],
)
@pytest.mark.parametrize("flow", ["if bool_:", "for _ in range(int_):", "while bool_:\n  for _ in range(3):"])
def test_variables(lab, start, given, expected, flow):
    assert type_of(lab, f"v = {start}\n{flow}\n    v = {given}\nprint(type(v))") == shown(expected)


def test_a_counter_that_only_meets_a_u32_stays_int(lab):
    body = "i = 0\nwhile i < u32_:\n    print(type(i + u32_))\n    i += 1"
    assert type_of(lab, body) == "i64"


def test_branches_that_each_assign_keep_the_typed_value(lab):
    assert type_of(lab, "if bool_: v = u32_\nelif int_: v = 1\nelse: v = 2\nprint(type(v))") == "u32"


def test_an_annotated_local_keeps_its_type(lab):
    assert type_of(lab, "h: u32 = 1\nfor i in range(int_):\n    h = h * 31 + i\nprint(type(h))") == "u32"


def test_default_float_leaves_no_f64(lab):
    kernel = lab.ir("s = 0.0\nfor i in range(n): s += i / n\nx[0] = s * a", "x: Array[f32], n: int, a: float",
                    options="default_float=f32")  # fmt: skip
    assert "f64" not in {str(value.type) for each in kernel.body.walk() for value in each.operands + each.results}


@pytest.mark.parametrize(
    "expression",
    [
        *("x.dtype == np.float32", "x.dtype != np.float32", "x.dtype == 'float32'", "x.dtype == float"),
        *("x.dtype in (np.float16, np.float32)", "n.dtype == np.float32", "isinstance(x, np.ndarray)"),
        *("isinstance(v, np.float32)", "isinstance(v, np.floating)", "isinstance(k, (float, np.floating))"),
        *("np.mod(k, 3)", "np.floor_divide(v, 2)", "np.subtract(v, 1)", "np.invert(k)", "np.greater(k, v)"),
        *("np.logical_and(v, k)", "np.logical_not(v)", "np.sign(v)", "np.sign(k)", "math.fmod(v, -2)"),
    ],
)
def test_numpy_spellings(lab, expression):
    x, n, out = np.float32([-7.5, 0, 3, np.nan]), np.int32([-7, 5, 0, 1]), np.zeros(4)
    body = f"for i, (v, k) in enumerate(zip(x, n)): out[i] = {expression}"
    lab.run(lab.kernel(body, "x: Array[f32], n: Array[i32], out: Array[f64]"), x=x, n=n, out=out)
    names = {"np": np, "math": math, "x": x, "n": n}
    np.testing.assert_array_equal(out, [eval(expression, names | {"v": v, "k": k}) for v, k in zip(x, n, strict=True)])


def test_a_table_of_python_integers_lets_a_u32_wrap(lab):
    table = [zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)]
    body = "c = u32(0xFFFFFFFF)\nfor byte in text: c = TABLE[(c ^ byte) & 255] ^ c >> 8\nout[0] = ~c"
    kernel, out = lab.kernel(body, "text: Array[u8], out: Array[i64]", f"TABLE = {table}"), np.zeros(1, np.int64)
    lab.run(kernel, text=np.frombuffer(b"cube", np.uint8), out=out)
    assert out[0] == zlib.crc32(b"cube")


def test_a_variable_that_is_given_only_literals_is_an_int(lab):
    assert type_of(lab, "v = 0\nif bool_: v = 5\nprint(type(u32_ - v))") == "i64"


@pytest.mark.parametrize("spelling", ["f32[:]", "cube.Tensor[2]", "cube.Array[f32, 2]"])
def test_other_spellings_of_an_array_are_corrected(spelling):
    with pytest.raises(TypeError, match=r"write Array\[.* or Tensor\["):
        eval(spelling)


def test_a_rank_may_be_a_literal_type():
    assert cube.Tensor[f32, typing.Literal[1]] is cube.Array[f32]


def test_casts_and_maths_on_the_host():
    assert [(type(each), each) for each in (f32(0.1), u8(300), i8(-1e9), f16(1 / 3), c64(1, 2))] == [
        (type(each), each)
        for each in (np.float32(0.1), np.uint8(44), np.int8(-128), np.float16(1 / 3), np.complex64(1 + 2j))
    ]
    assert (float(bf16(257)), float(e4m3(1000)), cube.bitcast(f32(1), u32)) == (256, 448, 0x3F800000)
    assert (cube.sqrt(9), cube.exp(0.0), cube.count_ones(7), cube.exp(f32(0))) == (3, 1, 3, 1)
    assert Vector[f32, 2](1, 2) == (1, 2) and np.zeros(1, f16).dtype == np.float16
    with pytest.raises(TypeError, match="only be called inside a kernel"):
        cube.sync_cube()
    with pytest.raises(TypeError, match="only inside a kernel"):
        cube.UNIT_POS + 1
