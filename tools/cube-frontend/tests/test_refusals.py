"""What the language refuses, where it says so, and in what words. `# !` marks the line to blame."""

import pytest

import cube
from cube_ir import limits
from cube_ir.ir import Field, Record
from cube_ir.signature import ArrayArgument, ConstArgument, GroupArgument, NumberArgument, Signature
from cube_ir.types import F32, F64, I32, I64

PARAMETERS = "x: Array[f32], n: int, h: Array[u32], m: Tensor[i32, 2], big: u64"
BEFORE = """
class Point(NamedTuple):
    x: f32
    y: f32

Namesake = NamedTuple("Point", [("x", f32), ("y", f32)])

@dataclasses.dataclass
class Mutable:
    x: f32

@dataclasses.dataclass(frozen=True)
class Doubled:
    x: f32

    def __init__(self, x):
        object.__setattr__(self, "x", 2 * x)

def plain(v):
    return v

@cube.func
def typed(v: i32, a: Array[f64] = None, size: Const[int] = 1):
    return v

@cube.func
def sometimes(v):
    if v:
        return 1  # !

@cube.func
def forever(v):
    return forever(v)  # !

@cube.kernel
def other():
    pass

LIST, HUGE, ITERATOR = [1, 2], np.zeros(10**6), iter(())
PROXY, SET, DOUBLED = type.__dict__, {1, 2}, Doubled(1)
"""

REFUSALS = {
    "try: pass  # !\nfinally: pass": "'try' is not supported",
    "with x: pass": "'with' is not supported",
    "raise ValueError": "'raise' is not supported",
    "del n": "'del' is not supported",
    "import os": "'import' is not supported",
    "global g": "'global' is not supported",
    "def f(): pass": "nested function",
    "class C: pass": "'class' is not supported",
    "f = lambda: 1": "'lambda' is not supported",
    "yield 1": "'yield' is not supported",
    "d = {1: n}": "a dict is not supported",
    "s = {n}": "a set is not supported",
    "match n:\n  case int(): pass  # !": "a class pattern is not supported",
    "x[0] = m @ m": "there is no '@'",
    "return 1": "cannot return a value",
    "while True: pass": "never ends",
    "cube.sync_cube": "is not called",
    "x[0] = nn": "did you mean 'n'?",
    "x[0] = cube.UNIT_POSS": "did you mean 'UNIT_POS'?",
    "cube.syncthreads()": "write cube.sync_cube()",
    "cube.shared((4, 4), f32)": "the type comes before the shape",
    "if n: v = 1\nx[0] = v  # !": "'v' may be unassigned",
    "for i in range(n): pass\nx[0] = i  # !": "'i' may be unassigned",
    "h[0] = x[0]": "write u32(...)",
    "h[0] = -1": "-1 does not fit in u32",
    "h[0] += 1 << 32": "4294967296 does not fit in u32",
    "x[0] = big + n": "u64 and a signed value",
    "x[0] = x[0] & 1": "needs integers",
    "x[0] = x[0] << 1": "needs integers",
    "x[0] = e4m3(1) + x[0]": "no arithmetic",
    "x[0] = 1j": "a complex number cannot become f32",
    "p, q = [0], [1]; (p if n else q)[0] = 2; x[0] = p[0]": "by another name",
    "p, q = [0], [1]; b = (p if n else q) is p": "'is' cannot tell",
    "b = (n, 1) < [n, 2]": "there is no '<'",
    "b = c64(n) < 1": "complex numbers have no '<'",
    "x[0] = cube.bitcast(n, f32)": "one size",
    "x[0] = cube.count_ones(x[0])": "needs integers",
    "x[0] = cube.sqrt(1, 2)": "takes 1 argument",
    "x[0] = 1 // 0": "ZeroDivisionError at compile time",
    "x[0] = 10 ** 10 ** 10": "more bits than the limit",
    "v = h[0]\nfor i in range(n):\n  v = v * 31 + i  # !\nh[0] = v": "'v' changes at run time, and a u32 would become",
    "v = 5381\nfor w in h:\n  v = v * 33 ^ w  # !\nh[0] = v": "a u32 would become",
    "v = 0\nfor w in h:\n  v = w if w > v else v  # !\nh[0] = v": "a u32 would become",
    "v = None\nif n:\n  v = 1  # !\nx[0] = v": "no type holds both",
    "v = Point(1, 2) if n else Namesake(1, 2)": "two different types, though each is called Point",
    "v = x\nif n:\n  v = cube.local(f32, 2)  # !\nv[0] = 1": "different arrays",
    "v = []\nfor i in range(n):  # !\n  v.append(i)": "length of a list",
    "t = f32 if n else f64": "only at compile time",
    "x[0] = sometimes(n)": "the helper's result",
    "x[0.5] = 1": "must be an integer",
    "x[0, 0] = 1": "has rank 1, but 2 indices",
    "x[:] = 0": "assigning to a slice",
    "m[0] = 0": "assigning to a slice or a row",
    "x[0] = x + 1": "one element at a time",
    "if x: pass": "neither true nor false",
    "x[0] = n[0]": "int cannot be indexed",
    "x[0] = (1, 2)[2]": "out of range",
    "x[0] = HUGE[n]": "pass it to the kernel as an array",
    "LIST[0] = 1": "cannot be assigned",
    "LIST.append(1)": "'append' is not supported",
    "a, b = m.shape[:1]": "1 values cannot be unpacked into 2",
    "for i in n: pass": "write range(n)",
    "for i in ITERATOR: pass": "used up",
    "for i in range(x[0]): pass": "must be an integer",
    "for i in range(0, n, 0): pass": "cannot be zero",
    "for i in cube.unroll(range(n)): pass": "known at compile time",
    "v = [i for i in range(4) if i < n]": "known at compile time",
    "s = cube.shared(f32, n)": "known at compile time",
    "s = cube.shared(f32, 4, align=3)": "power of two",
    "s = cube.shared(str, 4)": "not a type that memory can hold",
    "s = cube.shared(f32)": "missing a required argument: 'shape'",
    "s = cube.shared(f32, 1 << 30)": "past the limit",
    "s = cube.local(f32, 4).reshape(3)": "another number of elements",
    "cube.atomic_add(cube.local(f32, 1), 0, 1)": "this array is local",
    "cube.atomic_xor(x, 0, 1)": "no cube.atomic_xor on f32",
    "cube.atomic_add(m, 0, 1)": "a tuple of 2 indices",
    "cube.atomic_add(x[0], 0, 1)": "needs an array",
    "v = Vector[f32, 3](1, 2)": "takes 3 lanes",
    "v = Vector[f32, 65](1)": "from 2 to 64",
    "v = Vector[f32, 2](1) + Vector[f32, 3](1)": "2 and 3 lanes",
    "if Vector[f32, 2](n) > 0: pass": "any(...)",
    "x[0] = Vector[f32, 2](1)": "cannot become f32",
    "p = Point(1, 2)\np.x = 3  # !": "._replace",
    "p = Point(1)": "missing a required argument: 'y'",
    "p = Mutable(1)": "frozen=True",
    "p = Doubled(n)": "'__init__', which Doubled has",
    "p = dataclasses.replace(DOUBLED, x=n)": "'__init__', which Doubled has",
    "v = [0]\nfor i in range(n):\n  x[i] = 1 // v[0]  # !": "by zero",
    "v = [n]\nfor w in v: v.append(w)  # !": "changes its length during the loop",
    "v = [n, n]\nfor i, w in enumerate(v): v.pop()  # !": "changes its length during the loop",
    "[[1], [2]][n].append(3)": "cannot change its length",
    "x[0] = PROXY[n]": "key must be known at compile time",
    "x[0] = SET[n]": "cannot take a run-time index",
    "b = Vector[f32, 2](n) == (1, 2)": "cannot be compared",
    "b = range(n) == range(n)": "cannot be compared",
    "b = n == HUGE": "whole arrays cannot be compared",
    "x[0] = np.sum((n, n), 1)": "too many positional arguments",
    "v = np.zeros(4)": "cube.local(f32, shape)",
    "x[0] = np.random.rand()": "pass random numbers in an array",
    "x[0] = x.sum()": "loop over the array",
    "x[0] = cube.sqrt(x)": "index the array",
    "x[0] = threadIdx.x": "write cube.UNIT_POS_X",
    "x[0] = cube.UNIT_POS()": "leave out the parentheses",
    "x[0] = cube.max(n, 1)": "Python's own max",
    "x[0] = x[0] ^ 2": "a power is written **",
    "x[0] = plain(1)": "decorate it with @cube.func",
    "x[0] = np.sort(x)": "'numpy.sort' is not supported in a kernel",
    "x[0] = math.gamma(x[0])": "'math.gamma' is not supported at run time",
    "other()": "cannot be called from a kernel",
    "typed(x[0])": "argument 'v' of 'typed'",
    "typed(1, x)": "Array[f64] is needed here, but 'x' is Array[f32]",
    "typed(1, size=n)": "Const must be known",
    "typed(1, colour=2)": "unexpected keyword argument 'colour'",
    "x[0] = cube.comptime(plain(n))": "known only at run time",
    "x[0] = cube.comptime([][0])": "IndexError at compile time",
    "assert cube.CUBE_DIM == 7, f'not {cube.CUBE_DIM}'": "assertion failed at compile time: not 32",
    "print(x)": "cannot be printed",
    "print(f'{x[0]:.2f}')": "format",
    "forever(n)": f"deeper than the limit of {limits.HELPER_DEPTH}",
    "for i in cube.unroll(range(10 ** 9)): pass": "unrolling this loop",
    "v = [0] * 10 ** 9": "than the limit",
}


@pytest.mark.parametrize("body", REFUSALS)
def test_refusal(lab, body):
    problem = lab.refusal(body, PARAMETERS, BEFORE)
    assert REFUSALS[body] in f"{problem.message}\n{problem.fix}"
    assert "# !" in problem.location.text or problem.location.text.strip() == body


def test_too_many_instructions_names_the_loop(lab, monkeypatch):
    monkeypatch.setattr(limits, "INSTRUCTIONS", 500)
    problem = lab.refusal("for i in cube.unroll(range(20)):\n  for j in cube.unroll(range(20)):\n    x[n] += 1")
    assert "limit of 500" in problem.message and "for i in" in problem.location.text


def test_regions_past_the_limit(lab, monkeypatch):
    monkeypatch.setattr(limits, "REGION_DEPTH", 5)
    assert "limit of 5" in lab.refusal("if n == 0: pass\n" + "elif n == 1: pass\n" * 6).message


def test_an_error_shows_the_source_and_the_calls(lab):
    kernel = lab.kernel("x[0] = 2 * half(n)", before="@cube.func\ndef half(v):\n    return 1 + v.size")
    with pytest.raises(cube.CompileError) as caught:
        lab.trace(kernel)
    assert str(caught.value).replace(kernel.__wrapped__.__code__.co_filename, "k.py").splitlines() == [
        "int has no attribute 'size'",
        "  --> k.py:3:16, in half",
        "     3 |     return 1 + v.size",
        "       |                ^^^^^^",
        "  called from k.py:6:16, in k",
        "     6 |     x[0] = 2 * half(n)",
        "       |                ^^^^^^^",
    ]


@pytest.mark.parametrize(
    "body", ["v = cube.UNIT_POS", "v = cube.CUBE_DIM", "cube.sync_cube()", "cube.shared(f32, 1)", "cube.plane_sum(n)"]
)
def test_over_hides_the_cube(lab, body):
    with pytest.raises(cube.CompileError, match="shape of the cube"):
        lab.trace(lab.kernel(body), over=True)


PAIR = GroupArgument(tuple, (("0", NumberArgument(I64)), ("1", NumberArgument(I64))))


@pytest.mark.parametrize(
    ("annotation", "argument", "message"),
    [
        ("Array[f32]", ArrayArgument(F64, 1), "must be Array[f32], but it holds f64"),
        ("Array[f32]", ArrayArgument(F32, 2), "it has rank 2"),
        ("Array[f32] | None", NumberArgument(F32), "it is a number"),
        ("Array", ConstArgument("text"), "it is 'text'"),
        ("f32", ArrayArgument(F32, 1), "it is an array"),
        ("int", NumberArgument(F64, python=True), "it is a float"),
        ("f32", NumberArgument(F32, complex=True), "it is c64"),
        ("Const[int]", ConstArgument(2.5), "must be Const[int]"),
        ("Vector[f32, 3]", PAIR, "it is a tuple of 2"),
        ("tuple[int, int, int]", PAIR, "it has 2 items"),
        ("Array[Point]", ArrayArgument(Record(4, (Field("x", F32, 0),)), 1), "lacks the field 'y'"),
        ("Array[Point]", ArrayArgument(Record(8, (Field("x", F32, 0), Field("y", I32, 4))), 1), "holds i32"),
        ("Array[TypeVar('T', f32, f64)]", ArrayArgument(I32, 1), "one of"),
    ],
)
def test_arguments_that_contradict_their_annotations(lab, annotation, argument, message):
    with pytest.raises(TypeError, match="argument 'a'") as caught:
        lab.kernel("pass", f"a: {annotation}", BEFORE).trace(Signature((("a", argument),), (1, 1, 1)))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "option", ["bounds='off'", "default_float=f16", "plane_dim=16", "cluster_dim=(0,)", "cluster_dim=17"]
)
def test_bad_options(lab, option):
    with pytest.raises(ValueError, match=option.partition("=")[0]):
        lab.kernel("pass", options=option)


def test_a_kernel_is_not_called(lab):
    with pytest.raises(TypeError, match=r"k\[cubes, units\]"):
        lab.kernel("pass")(1)
