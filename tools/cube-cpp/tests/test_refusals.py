import pytest

from cube_cpp import header, translate
from cube_ir.diagnostics import CompileError, CubeError
from cube_ir.text import parse_module


def refused(text, target, arch=None):
    with pytest.raises(CompileError) as refusal:
        translate(parse_module(text), target=target, arch=arch)
    return [(each.location and each.location.line, each.message) for each in refusal.value.diagnostics]


def test_every_problem_is_told_once_at_its_line():
    places = "".join(f'location @{line} = "k.py":{line}\n' for line in range(1, 8))
    text = """
    kernel first(%x: global<f32> {rank=1}, %n: global<i64> {rank=1}) {cube_dim=(1, 1, 1)} @1 {
      %tile: shared<f32> = shared {count=9000} @2
      %1: f32 = load %tile, 0:i64 @3
      %2: f64 = cast %1 @3
      %3: f64 = mul %2, 0.1:f64 @3
      %4: f32 = cast %3 @3
      store %x, 0:i64, %4 @3
      %5: i64 = atomic %n, 0:i64, 1:i64 {kind="add"} @4
      print {pieces=("hello",)} @5
    }
    kernel second(%scale: f64) {cube_dim=(1, 1, 1), cluster_dim=(2, 1, 1)} @7 {
    }"""
    assert refused(places + text, "metal") == [
        (3, "Metal has no f64"),
        (4, "Metal has no 64-bit atomics"),
        (5, "Metal has no `print`"),
        (2, "kernel 'first' needs 36000 bytes of shared memory, but Metal has 32768"),
        (7, "kernel 'second' asks for clusters of 2 cubes, but Metal has no clusters"),
        (7, "Metal has no f64, which 'scale' is"),
    ]


@pytest.mark.parametrize(
    "fields, target, bad, good, message",
    [
        ("plane_dim=64", "hip", "gfx1100", "gfx90a", "has planes of 64 units, but those of HIP (gfx1100) have 32"),
        ("cluster_dim=(2, 1, 1)", "cuda", "sm_80", "sm_90", "CUDA (sm_80) has no clusters"),
        (
            'target="cuda:sm_90a"',
            "cuda",
            "sm_80",
            "sm_90a",
            "traced for the target 'cuda:sm_90a', not for CUDA (sm_80)",
        ),
    ],
)
def test_what_depends_on_the_chip(fields, target, bad, good, message):
    text = f"kernel k() {{{fields}}} {{\n}}"
    ((_, found),) = refused(text, target, bad)
    assert message in found
    assert "k_kernel" in translate(parse_module(text), target=target, arch=good)[0]


@pytest.mark.parametrize(
    "parameters, fields, target, message",
    [
        ("", "cube_dim=(1, 1, 128)", "cuda", "128 units along z"),
        ("", 'target="cpu"', "hip", "traced for the target 'cpu'"),
        (
            ", ".join(f"%a{at}: global<f32>" for at in range(30)),
            "plane_dim=0",
            "metal",
            "30 arrays, but Metal can bind 29",
        ),
        (", ".join(f"%a{at}: i64" for at in range(512)), "plane_dim=0", "hip", "take 4104 bytes"),
    ],
    ids=["z", "target", "arrays", "parameters"],
)
def test_limits(parameters, fields, target, message):
    ((_, found),) = refused(f"kernel k({parameters}) {{{fields}}} {{\n}}", target)
    assert message in found


def test_tensor_maps_count_as_parameters():
    numbers = ", ".join(f"%a{at}: i64" for at in range(4080))
    text = f"""kernel k(%x: global<f32> {{rank=1, alignment=16}}, {numbers}) {{cube_dim=(32, 1, 1), plane_dim=32}} {{
        %tile: shared<f32> = shared {{count=4, align=128}}
        tma_store %x, %tile, 0:i64, 0:i32 {{box=(4,), swizzle=0}}
    }}"""
    ((_, found),) = refused(text, "cuda")
    assert "take 32840 bytes" in found  # the map starts at 511 * 64, and the fault record's pointer follows it


def test_nesting_past_what_metal_takes():
    opening = "".join(f"%{at}: bool = load %x, {at}:i64\nif %{at} {{\nstore %x, 0:i64, false\n" for at in range(201))
    ((_, found),) = refused("kernel k(%x: global<bool> {rank=1}) {\n" + opening + "}\n" * 202, "metal")
    assert "more than 200 deep" in found


@pytest.mark.parametrize(
    "target, arch", [("cuda", "sm_70"), ("cuda", "gfx942"), ("hip", "gfx803"), ("metal", "m1"), ("vulkan", None)]
)
def test_unknown_targets(target, arch):
    with pytest.raises(CubeError, match=arch or target):
        translate(parse_module("kernel k() {\n}"), target=target, arch=arch)


def test_metal_has_no_header():
    with pytest.raises(CompileError, match="--emit manifest"):
        header(parse_module("kernel k() {\n}"), target="metal")
