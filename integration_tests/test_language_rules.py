"""The language's rules that one successful launch cannot show, chiefly its refusals."""

import runpy

import numpy as np
import pytest

import cube
from cube import Array, Const, Vector, f32, f64

PRELUDE = """\
import cube
from cube import *

@cube.kernel
def k(n: Array[i32], word: Array[u32], huge: Array[u64], x: Array[f32]):
    u = cube.ABSOLUTE_POS
"""
# The last line of each is the one to blame.
REFUSED = {
    "a literal that does not fit": "n[0] = n[1] + 2147483648",
    "a negative literal with an unsigned value": "word[0] = word[1] * -1",
    "u64 with a signed value": "huge[0] = huge[1] + n[0]",
    "u64 with a position": "huge[0] = huge[1] + u",
    "a u32 variable that would become i64": "h = word[0]\nfor j in range(u): h = h * 31 + j",
    "a float stored as an integer": "n[0] = x[0]",
    "a float as an index": "n[0] = n[x[0]]",
    "assignment to a slice": "n[1:] = 0",
    "a name that a branch may not assign": "if u: a = 1\nn[0] = a",
    "a name that a loop may not assign": "for j in range(u): pass\nn[0] = j",
    "a vector of one lane": "v = Vector[f32, 1](x[0])",
    "a vector of 65 lanes": "v = Vector[f32, 65](x[0])",
    "arithmetic on a store-and-convert float": "x[0] = e4m3(x[0]) * e4m3(x[1])",
    "a bitwise atomic on a float": "cube.atomic_or(x, 0, 1)",
    "a shared array of run-time size": "tile = cube.shared(f32, len(x))",
    "unrolling at run time": "for j in cube.unroll(range(u)): pass",
    "unsupported Python": "with open('file'): pass",
}
OBSERVES_THE_CUBE = [
    "n[0] = cube.UNIT_POS",
    "cube.sync_cube()",
    "n[0] = cube.plane_sum(1)",
    "cube.shared(f32, 4)[0] = 1",
]


@pytest.fixture(autouse=True)
def on_sim():
    with cube.device("sim"):
        yield


def assert_refused(body, launch, tmp_path):
    source = PRELUDE + "".join(f"    {line}\n" for line in body.splitlines())
    (path := tmp_path / "kernel.py").write_text(source)
    with pytest.raises(cube.CompileError) as raised:
        launch(runpy.run_path(str(path))["k"])(*(np.zeros(2, dtype) for dtype in ("i4", "u4", "u8", "f4")))
    report = str(raised.value)
    assert f"kernel.py:{len(source.splitlines())}:" in report and body.splitlines()[-1] in report and "^" in report


@pytest.mark.parametrize("name", REFUSED)
def test_refused_at_its_line(name, tmp_path):
    assert_refused(REFUSED[name], lambda kernel: kernel[1, 1], tmp_path)


@pytest.mark.parametrize("body", OBSERVES_THE_CUBE)
def test_over_refuses_a_kernel_that_could_see_the_cube(body, tmp_path):
    assert_refused(body, lambda kernel: kernel.over(1), tmp_path)


@cube.kernel
def copy(source: Array[Vector[f32, 2]], target: Array[f32]):
    target[0] = source[0][1]


GOOD = np.float32([1, 2])
WRONG = {
    "another type": GOOD.astype(np.float64),
    "another rank": np.zeros((), np.float32),
    "byte-swapped": GOOD.astype(">f4"),
    "unaligned": np.zeros(9, np.uint8)[1:].view(np.float32),
    "a number": 1.0,
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_argument_is_named(name):
    with pytest.raises((TypeError, ValueError), match="'target'"):
        copy[1, 1](GOOD, WRONG[name])


def test_vectors_refuse_a_remainder():
    with pytest.raises(ValueError, match="'source'"):
        copy[1, 1](np.zeros(3, np.float32), GOOD.copy())


@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_rows_that_are_not_one_vector_are_refused_before_the_launch(device):
    rows = np.float32([[1, 2], [3, 4]])
    with cube.device(device):
        for _ in range(5):  # so that the launch is warm
            copy[1, 1](rows, target := GOOD.copy())
        with pytest.raises(ValueError, match=r"'source' holds one vector of 2 .* \(2, 4\)") as refusal:
            copy[1, 1](np.zeros((2, 4), np.float32), target)
    assert target[0] == 2 and not isinstance(refusal.value, cube.KernelError)


@cube.kernel
def there_and_back(codes: Array[cube.e5m2]):
    codes[cube.UNIT_POS] = f32(codes[cube.UNIT_POS])


@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_an_infinite_e5m2_saturates_on_its_way_back(device):
    codes = np.array([np.inf, -np.inf, 1], cube.e5m2)
    with cube.device(device):
        there_and_back[1, 3](codes)
    assert codes.tolist() == [57344, -57344, 1]


@cube.kernel
def describe(value: Const[object], out: Array[f64]):
    out[0], out[1] = cube.comptime(len(repr(value))), value


def test_constants_are_compared_by_type_and_bits():
    for value in 1, 1.0, True, 0.0, -0.0:
        describe[1, 1](value, out := np.zeros(2))
        assert out.tobytes() == np.float64([len(repr(value)), value]).tobytes()


def test_a_helper_has_its_own_bounds():
    @cube.func(bounds="masked")
    def padded(x, i):
        return x[i]

    @cube.kernel
    def neighbours(x, out, at: int):
        out[0] = padded(x, at)
        out[1] = x[at - 1]

    x, out = np.arange(1.0, 4.0), np.ones(2)
    neighbours[1, 1](x, out, 3)
    assert out.tolist() == [0, 3]
    with pytest.raises(IndexError):
        neighbours[1, 1](x, out, 4)
