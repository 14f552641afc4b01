"""Rules of one target or another that no right answer on another device would show."""

import numpy as np
import pytest
from benchmarks.gpu import sass
from integration_tests.gpu import amd_code, compilers, host
from numpy.lib.stride_tricks import as_strided

import cube_cpp
from cube_ir.diagnostics import CompileError
from cube_ir.text import parse_kernel, parse_module

pytestmark = pytest.mark.compilers


def test_a_wide_access_is_aligned_even_at_a_stride_that_leads_to_no_element():
    kernel = parse_kernel("""
    kernel k(%x: global<f32> {rank=2, alignment=16}, %y: global<f32> {rank=1, alignment=16}) {
      %i: i64 = stride %x {axis=0}
      %j: i64 = add %i, 1:i64
      store %y, %i, 1.0:f32
      store %y, %j, 1.0:f32
    }""")
    assert "cube::Run<f32, 2>" in host.translate([kernel], "cuda")[0]
    (loaded,) = host.build([kernel], "cuda")
    for shape, stride, seen in [((1, 4), 3, 0), ((2, 0), 5, 0), ((1, 4), 4, 4)]:
        y = np.zeros(8, np.float32)
        loaded.launch((1, 1, 1), [as_strided(np.zeros(8, np.float32), shape, (4 * stride, 4)), y])
        assert y.nonzero()[0].tolist() == [seen, seen + 1]


def test_on_metal_lanes_may_shuffle_by_steps_of_their_own():
    text = """
    kernel k(%x: global<i32> {rank=1}) {cube_dim=(32, 1, 1), plane_dim=32} {
      %u: i64 = unit_pos {axis=0}
      %lane: i32 = cast %u
      %step: i32 = and %lane, 3:i32
      %moved: i32 = plane_shuffle %lane, %step {mode="MODE"}
      store %x, %u, %moved
    }"""
    lane = np.arange(32)
    sources = {"xor": lane ^ lane % 4, "up": lane - lane % 4, "down": lane + lane % 4}
    kernels = [parse_kernel(text.replace("MODE", mode)) for mode in sources]
    for loaded, source in zip(host.build(kernels, "metal"), sources.values(), strict=True):
        loaded.launch((1, 1, 1), [x := np.zeros(32, np.int32)])
        assert x.tolist() == np.where(source < 32, source, lane).tolist()


def test_on_hip_the_vote_after_a_fault_counts_towards_the_limit_of_shared_memory():
    text = """
    kernel k(%x: global<u8> {rank=1}, %i: i64) {cube_dim=(256, 1, 1)} {
      %tile: shared<u8> = shared {count=BYTES}
      %u: i64 = unit_pos {axis=0}
      check_index %u, 100:i64 {array="tile", axis=0}
      store %tile, %u, 1:u8
      sync_cube
      %v: u8 = load %tile, %i
      store %x, %u, %v
    }"""
    compilers.assert_clean(*cube_cpp.translate(parse_module(text.replace("BYTES", "65520")), target="hip"))
    with pytest.raises(CompileError, match="needs 65552 bytes of shared memory"):
        cube_cpp.translate(parse_module(text.replace("BYTES", "65536")), target="hip")


def test_only_a_product_fuses_and_a_power_of_two_still_divides_by_multiplying():
    kernel = parse_kernel("""
    kernel k(%out: global<f32> {rank=1}, %wide: global<f64> {rank=1}, %x: f32, %y: f32, %z: f64) {
      %a: f32 = div %x, 4.0:f32; %b: f32 = add %a, %y; store %out, 0:i64, %b
      %c: f32 = add %x, %x; %d: f32 = sub %c, %y; store %out, 1:i64, %d
      %e: f64 = div %z, 0.125:f64; %f: f64 = sub %e, %z; store %wide, 0:i64, %f
      %g: f32 = mul %y, 3.0:f32; %i: f32 = add %g, %x; store %out, 2:i64, %i
    }""")
    source, (manifest,) = host.translate([kernel], "cuda")
    nvidia = sass.build(source, manifest.symbol, "sm_90").code.ops
    assert [op for op in nvidia if op.startswith(("FFMA", "DFMA", "MUFU"))] == ["FFMA"]
    source, (manifest,) = host.translate([kernel], "hip", "gfx942")
    amd = amd_code.mnemonics(compilers.hiprtc(source, manifest.details["compiler_options"])[0], "gfx942")
    assert [op[:5] for op in amd if op.startswith(("v_fma", "v_pk_fma", "v_div", "v_rcp"))] == ["v_fma"]
