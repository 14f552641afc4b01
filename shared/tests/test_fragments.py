import re
from itertools import product

import pytest

from cube_ir.diagnostics import CubeError
from cube_ir.nvidia.layouts import position
from cube_ir.text import parse_kernel
from cube_lower.fragments.layouts import LAYOUTS

WINDOW = "%x, 0:i64, 16:i64, 1:i64, 16:i64, 16:i64"
BLOCK = 'use="a", rows=16, cols=16'


def results(type, count=8):
    return ", ".join(f"%r{place}: {type}" for place in range(count))


def zeros(*types, count=8):
    return ", ".join(f"0x0:{type}" for type in types for _ in range(count))


def multiply(a, b, c, d, sizes="m=16, n=16, k=16"):
    return f"{results(d)} = matrix_multiply {zeros(a, b, c)} {{{sizes}}}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{results('f32', 7)} = matrix_load {WINDOW} {{{BLOCK}}}", "the fragment of 'matrix_load' must be 8 scalars"),
        (f"matrix_store {WINDOW}, {zeros('f32', 'f16', count=4)} {{{BLOCK}}}", "8 scalars of one type"),
        (f'{results("f32")} = matrix_load {WINDOW} {{use="a", rows=8, cols=32}}', "a positive multiple of 16, not 8"),
        (f'{results("f32")} = matrix_load {WINDOW} {{use="a", rows=128, cols=128}}', "the limit is 256"),
        (f"{results('f32')} = matrix_load {WINDOW.replace('%x', '%own')} {{{BLOCK}}}", "not local"),
        (f"{results('bool')} = matrix_load {WINDOW} {{{BLOCK}}}", "cannot be of bool"),
        (multiply("f16", "bf16", "f32", "f32"), "cannot multiply f16 by bf16"),
        (multiply("i32", "i32", "i32", "i32"), "cannot multiply i32 by i32"),
        (multiply("i8", "u8", "f32", "f32"), "products of i8 are summed in i32"),
        (multiply("f16", "f16", "f32", "f16"), "products of f16 are summed in f32"),
        (multiply("f16", "f16", "f32", "f32", "m=16, n=16, k=32"), "B of 'matrix_multiply' must be 16 scalars"),
        (f'{results("f16")} = matrix_reduce_rows {zeros("f16")} {{kind="max"}}', "takes and gives f32, f64 or i32"),
        ('%r: i64 = matrix_position 0:i64 {use="b", axis=0, element=8}', "elements 0 to 7"),
    ],
)
def test_the_verifier_refuses(body, message):
    head = "kernel k(%x: global<f32>) {cube_dim=(32, 1, 1), plane_dim=32}"
    with pytest.raises(CubeError, match=re.escape(message)):
        parse_kernel(f"{head} {{ %own: local<f32> = local {{count=256}}; {body} }}")


def test_fragments_need_whole_planes():
    body = multiply("i8", "u8", "i32", "i32")
    assert parse_kernel(f"kernel k() {{cube_dim=(16, 4, 1), plane_dim=32}} {{ {body} }}").units == 64
    with pytest.raises(CubeError, match="whole planes, not 48 units"):
        parse_kernel(f"kernel k() {{cube_dim=(48, 1, 1), plane_dim=32}} {{ {body} }}")


def slots(lanes):
    return product(range(lanes), range(256 // lanes))


@pytest.mark.parametrize(("family", "lanes"), LAYOUTS)
def test_each_element_has_one_holder(family, lanes):
    for layout in LAYOUTS[family, lanes]:
        assert sorted(layout.position(*slot) for slot in slots(lanes)) == [*product(range(16), repeat=2)]


def test_nvidia_layouts_are_those_of_two_mma_side_by_side():
    a, b = LAYOUTS["nvidia", 32]
    for lane, element in slots(32):
        assert a.position(lane, element) == position("a", 16, lane, element)
        for layout, role in (a, "c"), (b, "b"):
            row, col = position(role, 16, lane, element % 4)
            assert layout.position(lane, element) == (row, col + 8 * (element // 4))


def test_apple_layout_is_the_one_that_mlx_relies_on():
    for layout, (lane, element) in product(LAYOUTS["apple", 32], slots(32)):
        quad = lane // 4
        row, col = (quad & 4) + lane // 2 % 4, (quad & 2) * 2 + lane % 2 * 2 + element % 2
        assert layout.position(lane, element) == (row + 8 * (element // 2 % 2), col + 8 * (element // 4))


@pytest.mark.parametrize(
    ("family", "lanes", "holder"),  # of D[i][j], as AMD's Matrix Instruction Calculator has it
    [
        ("cdna", 64, lambda i, j: (16 * (i // 4) + j, i % 4)),
        ("rdna3", 32, lambda i, j: ((16 * i) % 32 + j, i // 2)),
        ("rdna4", 32, lambda i, j: (16 * (i // 8) + j, i % 8)),
    ],
)
def test_amd_results_land_where_the_accumulator_lies(family, lanes, holder):
    """Lane i supplies row i of the instruction's A, which is our B, and lane j column j of its B, which is our A."""
    a, b = LAYOUTS[family, lanes]
    for i, j in product(range(16), repeat=2):
        assert a.position(*holder(i, j)) == (a.position(j, 0)[0], b.position(i, 0)[1])
    assert all(a.position(*slot)[1] == b.position(*slot)[0] for slot in slots(lanes))
