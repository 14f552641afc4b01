"""Each target implements or refuses by name every op of the table. integration_tests/gpu checks the answers."""

import pytest

from cube_cpp import translate
from cube_ir.builder import Builder
from cube_ir.diagnostics import CompileError
from cube_ir.ir import Kernel, Module, Parameter, Value
from cube_ir.ops import FRAGMENT_OPS, NVIDIA_OPS, OPS
from cube_ir.text import parse_kernel
from cube_ir.types import BOOL, F32, I32, I64, SCALARS, Buffer

TARGETS = ("cuda", "hip", "metal")
ONLY_CUDA = {*NVIDIA_OPS, "asm", "pure_asm"}

#: The ops that need some structure around them.
STRUCTURED = parse_kernel("""
kernel k(%x: global<f32> {rank=2}, %h: global<f16> {rank=2}, %n: i64) {cube_dim=(32, 1, 1), plane_dim=32} {
  %tile: shared<f32> = shared {count=32}
  %own: local<f32> = local {count=4}
  occupancy {cubes=2}
  %u: i64 = unit_pos {axis=0}
  %ptx: bool = has_ptx {capability=75}
  %early: bool = lt %u, %n
  %leaves: bool = and %early, %ptx
  if %leaves {
    retire
  }
  %sum: f32 = for 0:i64, %n, 1:i64, 0.0:f32 (%k: i64, %s: f32) {
    %v: f32 = load %own, %k
    %w: f32 = load %tile, %k
    %t: f32 = add %v, %w
    yield %t
  }
  %last: i64 = loop %n (%m: i64) {
    %half: i64 = shr %m, 1:i64
    %done: bool = eq %half, %u
    break_if %done, %half
    yield %half
  }
  store %x, %last, %sum
}""")


def kernel_with(name):
    """The op on loaded operands of a type that it takes, with its result stored."""
    op, build, memory = OPS[name], Builder(), Value(Buffer("global", I32))
    words = {"F": F32, "bool": BOOL, "i32": I32, "index": I64, "*": I32}
    operands = [
        memory if word == "M" else build.cast(build("load", memory, place), words.get(word, I32))
        for place, word in enumerate(op.operands)
    ]
    given = {"array": "x", "message": "text", "pieces": ("a", "b"), "axis": 0, "inclusive": True}
    attributes = {key: given.get(key, *rule.choices[:1]) for key, rule in op.attributes.items() if rule.required}
    types = [F32 if word in "FR" else SCALARS.get(word, I32) for word in op.results]
    for result in build.append(name, operands, types, attributes):
        build.effect("store", memory, 0, build.cast(result, I32))
    return Kernel("k", (Parameter("x", memory, 1),), build.current, (32, 1, 1), 32)


def source(kernel, target):
    return translate(Module((kernel,)), target=target)[0]


SIMPLE = [
    name
    for name, op in OPS.items()
    if not (op.private or op.regions or name in (*ONLY_CUDA, *FRAGMENT_OPS))
    and name not in ("shared", "local", "occupancy", "has_ptx", "retire", "break_if")
]


def test_the_groups_cover_the_table():
    structured = {each.op for each in STRUCTURED.body.walk()}
    assert {*SIMPLE, *structured, *ONLY_CUDA, *FRAGMENT_OPS} == {name for name, op in OPS.items() if not op.private}


@pytest.mark.parametrize("target", TARGETS)
def test_simple_ops_each_leave_their_mark(target):
    texts = {name: source(kernel_with(name), target) for name in SIMPLE if (name, target) != ("print", "metal")}
    assert texts.pop("mul_add") == texts["fma"]
    assert len(set(texts.values())) == len(texts)


def test_metal_refuses_print():
    with pytest.raises(CompileError, match="Metal has no `print`"):
        source(kernel_with("print"), "metal")


@pytest.mark.parametrize("target", TARGETS)
def test_structured_ops(target):
    text = source(STRUCTURED, target)
    assert all(piece in text for piece in ("f32 own[4];", "tile[k]", "for (", "while ("))


@pytest.mark.parametrize("target, title", [("hip", "HIP"), ("metal", "Metal")])
def test_nvidia_ops_are_all_refused_at_once(target, title):
    build, memory = Builder(), Value(Buffer("global", I32))
    for name in sorted(ONLY_CUDA):
        build.append(name, [memory], (), {})  # only its name matters
    with pytest.raises(CompileError) as refusal:
        source(Kernel("k", (Parameter("x", memory, 1),), build.current, (128, 1, 1), 32), target)
    found = {each.message for each in refusal.value.diagnostics}
    assert found >= {f"{title} has no {name!r}: only CUDA does" for name in ONLY_CUDA}
