"""The shared launcher text, built with gcc and called through ctypes."""

import ctypes
import random
import struct
import subprocess

import numpy as np
import pytest

from cube_ir.ir import Field, Kernel, Parameter, Record, Region, Value
from cube_ir.types import BOOL, F32, F64, I16, U8, Buffer
from cube_lower.abi import layout
from cube_lower.c_launcher import CLauncher
from cube_lower.c_prelude import PRELUDE


def array(name, element=F32, **promises):
    return Parameter(name, Value(Buffer("global", element)), **promises)


def build(folder, parameters, **options):
    """A launcher that copies its info block to `out` and returns its complaint, or null."""
    launcher = CLauncher(layout(Kernel("k", tuple(parameters), Region(), (64, 1, 1), **options), "cpu", "k"), ["out"])
    declared = ", ".join(launcher.parameters())
    body = "\n".join([*launcher.checks(), *launcher.info()])
    names = ", ".join(part.split()[-1].lstrip("*") for part in declared.split(", "))
    (folder / "k.c").write_text(f"""{PRELUDE}
        static cube_result checked(void *out, {declared}) {{
            {body}
            memcpy(out, cube_info, sizeof cube_info);
            return cube_ended(CUBE_OK, "k", NULL);
        }}
        const char *launch(void *out, {declared}) {{ return checked(out, {names}).message; }}
    """)
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -fsanitize=undefined -fsanitize-undefined-trap-on-error"
    subprocess.run(["gcc", *flags.split(), "-shared", "-fPIC", "k.c", "-o", "k.so"], cwd=folder, check=True)
    function = ctypes.CDLL(str(folder / "k.so")).launch
    function.restype = ctypes.c_char_p

    def call(*arguments, cubes=(1, 1, 1)):
        out = ctypes.create_string_buffer(256)
        values = [ctypes.c_int64(item) if isinstance(item, int) else item for item in arguments]
        message = function(out, Grid(*cubes), *values)
        return message.decode() if message else out.raw

    return call


class Grid(ctypes.Structure):
    _fields_ = [(axis, ctypes.c_int64) for axis in "xyz"]


def test_parameters_follow_the_source():
    parameters = (
        array("int", rank=1, unit_stride=True, access="read"),
        Parameter("cube_info", Value(F64)),
        array("m", I16, rank=2),
        Parameter("m_shape0", Value(BOOL)),
        array("α", U8, record=Record(8, (Field("real", F32, 0), Field("imag", F32, 4)))),
    )
    assert CLauncher(layout(Kernel("k", parameters, Region(), (1, 1, 1)), "cpu", "k")).parameters() == [
        "cube_grid cubes",
        "const float *int_, int64_t int_length",
        "double arg_cube_info",
        "int16_t *m, int64_t m_shape0_2, int64_t m_shape1, int64_t m_stride0, int64_t m_stride1",
        "bool m_shape0",
        "void *u03b1",
    ]


@pytest.mark.parametrize(("width", "code"), [(32, "i"), (64, "q")])
def test_the_info_block(tmp_path, width, code):
    parameters = [Parameter("n", Value(I16)), array("m", rank=2, unit_stride=True), Parameter("a", Value(F64))]
    info = build(tmp_path, parameters, address_width=width)(-7, 4096, 3, 5, -8, ctypes.c_double(0.5))
    assert info.startswith(struct.pack(f"=dh6x4{code}", 0.5, -7, 3, 5, -8, 1))


def test_a_stride_that_leads_to_no_element_is_passed_aligned(tmp_path):
    call = build(tmp_path, [array("m", rank=2, alignment=16)])
    for given, passed in [((1, 6, 7, 3), (1, 6, 0, 3)), ((2, 0, -1, 1), (2, 0, 0, 1)), ((1, 6, -8, 1), (1, 6, -8, 1))]:
        assert call(4096, *given).startswith(struct.pack("=4q", *passed))


def test_broken_promises_are_refused(tmp_path):
    call = build(tmp_path, [array("m", rank=2, unit_stride=True, alignment=16, lanes=2)], address_width=32)
    assert isinstance(call(4096, 3, 6, 8), bytes)
    assert isinstance(call(0, 0, 6, 7), bytes)  # empty
    assert isinstance(call(4096, 1, 6, 7, cubes=(2**25 - 1, 1, 1)), bytes)
    for arguments, complaint in [
        ((0, 3, 6, 8), "null"),
        ((4097, 3, 6, 8), "unaligned"),
        ((4100, 3, 6, 8), "multiples of 16"),
        ((4096, 3, 6, 7), "multiples of 16"),
        ((4096, 3, 5, 8), "multiple of 2"),
        ((4096, -1, 6, 8), "negative"),
        ((4096, 2**16, 6, 2**16), "too large"),
        ((4096, 2**63 - 1, 6, -(2**63)), "too large"),
    ]:
        assert complaint in call(*arguments)
    for cubes in [(-1, 1, 1), (2**25, 1, 1), (2**31 - 1,) * 3, (2**31, 1, 0)]:
        assert "'cubes'" in call(4096, 3, 6, 8, cubes=cubes)


def test_overlap_is_never_missed_and_tiles_are_accepted(tmp_path):
    call = build(tmp_path, [array("a", rank=2, access="read"), array("b", rank=2)], no_overlap=True)

    def refused(*views):
        numbers = [n for v in views for n in (v.ctypes.data, *v.shape, *(stride // 4 for stride in v.strides))]
        return isinstance(call(*numbers), str)

    m = np.zeros((12, 12), np.float32)
    for pair in [(m[:6], m[6:]), (m[:, :6], m[:, 6:]), (m[:, ::2], m[:, 1::2]), (m[::-2], m[::2]), (m[:0], m)]:
        assert not refused(*pair)
    generator = random.Random(1)

    def some_view():
        slices = [slice(*generator.sample(range(12), 2), generator.choice([1, 2, 3, -1, -2])) for _ in range(2)]
        return generator.choice([m, m.T])[tuple(slices)]

    pairs = [(some_view(), some_view()) for _ in range(5000)]
    sharing = [pair for pair in pairs if np.shares_memory(*pair)]
    assert len(sharing) > 30 and all(refused(*pair) for pair in sharing)
