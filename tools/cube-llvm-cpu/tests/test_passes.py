"""Each pass on text IR. What the finished code computes is tested against NumPy in `integration_tests`."""

import pytest

from cube_ir.ir import constant
from cube_ir.text import canonical, parse_kernel
from cube_ir.types import I64
from cube_llvm_cpu.codegen import lower, prepare
from cube_llvm_cpu.passes.cost import cube_cost
from cube_llvm_cpu.passes.counted_loops import spell_out_counted_loops
from cube_llvm_cpu.passes.estimate import estimate_at_launch
from cube_llvm_cpu.passes.interchange import interchange_loops
from cube_llvm_cpu.passes.linear import Linear
from cube_llvm_cpu.passes.multiply_add import fuse_multiply_add
from cube_llvm_cpu.passes.neighbours import find_neighbours
from cube_llvm_cpu.passes.peel import peel_loops
from cube_llvm_cpu.passes.positions import flatten_cube, fuse_cubes
from cube_llvm_cpu.passes.prefetch import prefetch_tiles
from cube_llvm_cpu.passes.regions import split_regions
from cube_llvm_cpu.passes.shapes import Kind, find_shapes
from cube_llvm_cpu.passes.swap_axes import swap_axes
from cube_llvm_cpu.passes.tables import read_tables
from cube_llvm_cpu.passes.totals import accumulated_arrays
from cube_llvm_cpu.target import find_target
from cube_lower.dead_code import remove_dead_code
from cube_lower.simplify import Simplifier, simplify

AVX2 = find_target("x86_64-linux-gnu", "x86-64-v3")
POSITION = """
%c: i64 = cube_pos {axis=0}
%first: i64 = mul %c, 64:i64
%u: i64 = unit_pos {axis=0}
%i: i64 = add %first, %u
"""


def kernel(body, cube_dim=(64, 1, 1), no_overlap="true"):
    arrays = "%x: global<f32> {rank=1}, %y: global<f32> {rank=1}, %z: global<i32> {rank=1}"
    fields = f"cube_dim={cube_dim}, address_width=32, no_overlap={no_overlap}"
    return parse_kernel(f"kernel k({arrays}, %n: i64, %a: f32) {{{fields}}} {{\n{body}\n}}")


def same(found, expected):
    assert canonical(remove_dead_code(simplify(found))) == canonical(expected)


def named(op, region):
    return [each for each in region.walk() if each.op == op]


def lowered(body, **fields):
    """The kernel in its final form, with its loops over gangs: fast ones, then cold ones."""
    result = lower(prepare(kernel(body, **fields), AVX2), team=False)
    gangs = named("gangs", result.body)
    return result, *([each for each in gangs if each.attributes["cold"] == cold] for cold in (False, True))


def test_a_product_used_once_fuses():
    before = "%v: f32 = load %x, 0:i64\n%t: f32 = mul %v, %a\n%r: f32 = sub %v, %t\nstore %y, 0:i64, %r"
    after = "%v: f32 = load %x, 0:i64\n%m: f32 = neg %v\n%r: f32 = mul_add %m, %a, %v\nstore %y, 0:i64, %r"
    same(fuse_multiply_add(kernel(before)), kernel(after))
    shared = kernel(before + "\nstore %y, 1:i64, %t")
    same(fuse_multiply_add(shared), shared)


def test_a_chain_of_selects_becomes_a_table():
    body, rest = "", "7:i32"
    for link, (place, entry) in enumerate([(1, 10), (2, 20), (6, 60), (3, 30), (2, 21), (4, 40)]):
        body += f"%is{link}: bool = eq %n, {place}:i64\n%v{link}: i32 = select %is{link}, {entry}:i32, {rest}\n"
        rest = f"%v{link}"
    result = read_tables(kernel(body + f"store %z, 0:i64, {rest}"))
    assert [each.attributes["bits"] for each in named("table_entry", result.body)] == [(7, 10, 21, 30, 40, 7, 60, 7)]
    assert [each.operands[2].value for each in named("select", result.body)] == [7]


def test_a_counted_loop_is_spelt_out():
    before = "for 0:i64, %n, 1:i64 (%j: i64) {\nstore %y, %j, %a\n}"
    after = """%last: i64 = loop 0:i64 (%j: i64) {
      %done: bool = le %n, %j
      break_if %done, %j
      store %y, %j, %a
      %next: i64 = add %j, 1:i64
      yield %next
    }"""
    spelt = spell_out_counted_loops(kernel(before))
    assert named("loop", spelt.body)[0].attributes.pop("most_trips") == 2**32
    same(spelt, kernel(after))


@pytest.mark.parametrize(
    ("index", "bounded"),
    [
        ("add %j, %n", True),
        ("mul %j, %step", True),
        ("and %j, 7:i64", False),
        ("mul %j, %n", False),
        ("sub %j, %high", False),
    ],
)
def test_a_loop_is_bounded_by_the_array_that_it_walks(index, bounded):
    loop = f"for 0:i64, %n, 1:i64 (%j: i64) {{\n%high: i64 = and %j, -8:i64\n%at: i64 = {index}\nstore %y, %at, %a\n}}"
    (spelt,) = named("loop", spell_out_counted_loops(kernel("%step: i64 = stride %y {axis=0}\n" + loop)).body)
    assert (spelt.attributes["most_trips"] <= 2**32) == bounded


def test_cubes_fuse_only_if_no_unit_can_tell():
    fused = remove_dead_code(simplify(fuse_cubes(kernel(POSITION + "store %y, %i, %a"))))
    assert [each.op for each in fused.body.body] == ["grid_x", "store"]
    for telling in ("store %y, %u, %a", "store %y, %c, %a", "sync_cube\nstore %y, %i, %a"):
        assert fuse_cubes(kernel(POSITION + telling)) is None


def test_a_narrow_cube_becomes_one_row():
    before = kernel("%v: i64 = unit_pos {axis=1}\nstore %y, %v, %a", (4, 16, 1))
    same(flatten_cube(before), kernel("%u: i64 = unit_pos {axis=0}\n%v: i64 = floor_div %u, 4:i64\nstore %y, %v, %a"))


def test_axes_swap_when_memory_runs_along_y():
    body = """%row: i64 = unit_pos {{axis={}}}
    %column: i64 = unit_pos {{axis={}}}
    %start: i64 = mul %row, %n
    %at: i64 = add %start, %column
    store %y, %at, %a"""
    along_x = kernel(body.format(1, 0), (8, 16, 1))
    same(swap_axes(kernel(body.format(0, 1), (16, 8, 1))), along_x)
    assert swap_axes(along_x) is None


@pytest.mark.parametrize(("step", "outside"), [(65536, True), (64, False)])
def test_a_far_stepping_loop_goes_outside_the_units(step, outside):
    body = POSITION + f"for %i, %n, {step}:i64 (%j: i64) {{\nstore %y, %j, %a\n}}"
    (loop,) = named("for", split_regions(interchange_loops(kernel(body))).body)
    assert bool(named("each_unit", loop.regions[0])) == outside


def test_a_check_ahead_of_a_cube_stride_loop_still_comes_first():
    check = 'check_index {}, %size {{array="x", axis=0}}\n'
    trip = f"store %x, %u, %a\n{check.format('%j')}store %x, %j, %a"
    head = POSITION + "%size: i64 = shape %x {axis=0}\n%runs: bool = lt %u, %n\n"
    before = kernel(f"{head}if %runs {{\n{check.format('%u')}for %u, %n, 64:i64 (%j: i64) {{\n{trip}\n}}\n}}")
    first = interchange_loops(before).body.body[-1].regions[0]
    assert (first.body[0].op, first.body[0].operands[0]) == ("check_index", first.arguments[0])


def test_a_load_is_kept_across_a_barrier_and_an_index_is_recomputed():
    split = remove_dead_code(split_regions(kernel(POSITION + "%v: f32 = load %x, %i\nsync_cube\nstore %y, %i, %v")))
    assert [each.op for each in split.body.body][-3:] == ["each_unit", "sync_cube", "each_unit"]
    assert [(str(each.result.type), each.attributes["count"]) for each in named("shared", split.body)] == [
        ("shared<f32>", 64)
    ]


def test_a_branch_for_the_first_units_bounds_its_region():
    split = split_regions(kernel(POSITION + "%few: bool = lt %u, 16:i64\nif %few {\nstore %y, %i, %a\n}"))
    assert named("each_unit", split.body)[-1].attributes["bounds"] == (0, 15, 0, 0, 0, 0)


def test_the_fast_version_has_no_checks_or_clamps():
    body = """%left: i64 = sub %i, 1:i64
    %clamped: i64 = max %left, 0:i64
    %length: i64 = shape %x {axis=0}
    check_index %clamped, %length {array="x", axis=0}
    %v: f32 = load %x, %clamped
    store %y, %i, %v"""
    _, (fast,), (cold,) = lowered(POSITION + body)
    for op in ("check_index", "max"):
        assert not named(op, fast.regions[0]) and named(op, cold.regions[0])


@pytest.mark.parametrize(
    ("index", "kind", "offsets"),
    [
        ("add %i, %n", Kind.PATTERN, (0, 1, 2, 3, 4, 5, 6, 7)),
        ("mul %i, 3:i64", Kind.PATTERN, (0, 3, 6, 9, 12, 15, 18, 21)),
        ("xor %i, 2:i64", Kind.PATTERN, (0, 1, -2, -1, 4, 5, 2, 3)),
        ("shr %i, 1:i64", Kind.PATTERN, (0, 0, 1, 1, 2, 2, 3, 3)),
        ("shr %i, 6:i64", Kind.UNIFORM, (0,)),
        ("mul %i, %n", Kind.STRIDED, (0,)),
        ("mul %i, %i", Kind.VARYING, (0,)),
    ],
)
def test_shapes(index, kind, offsets):
    result, (gangs,), _ = lowered(POSITION + f"%at: i64 = {index}\nstore %y, %at, %a")
    shape = find_shapes(result.body).of(named("store", gangs.regions[0])[0].operands[1])
    assert (shape.kind, shape.offsets[:8]) == (kind, offsets)


@pytest.mark.parametrize(("no_overlap", "distances"), [("true", [[0, 1], [0, 1]]), ("false", [])])
def test_stores_join_unless_a_load_between_them_could_see_one(no_overlap, distances):
    body = """%even: i64 = mul %i, 2:i64
    store %y, %even, %a
    %v: f32 = load %x, %i
    %odd: i64 = add %even, 1:i64
    store %y, %odd, %v"""
    result, *_ = lowered(POSITION + body, no_overlap=no_overlap)
    assert [[*group.values()] for group in find_neighbours(result, find_shapes(result.body)).values()] == distances


def test_a_row_for_each_lane_is_read_four_elements_at_a_time():
    body = """%row: i64 = mul %i, %n
    %total: f32 = for 0:i64, %n, 1:i64, %a (%j: i64, %sum: f32) {
      %at: i64 = add %row, %j
      %v: f32 = load %x, %at
      %next: f32 = add %sum, %v
      yield %next
    }
    store %y, %i, %total"""
    result, *_ = lowered(POSITION + body)
    assert [[*group.values()] for group in find_neighbours(result, find_shapes(result.body)).values()] == [
        [0, 1, 2, 3]
    ] * 4


@pytest.mark.parametrize(
    ("read", "written", "no_overlap", "widths"),
    [
        ("%x, %next", "%y, %j", "true", [1, 16, 8]),
        ("%y, %j", "%y, %j", "true", [1, 16, 8]),
        ("%x, %next", "%y, %j", "false", [1]),
        ("%y, %j", "%y, %next", "true", [1]),
        ("%x, %j", "%y, %n", "true", [1]),
    ],
)
def test_a_lone_units_trips_form_gangs_only_if_independent(read, written, no_overlap, widths):
    body = f"""%length: i64 = shape %y {{axis=0}}
    for 0:i64, %length, 1:i64 (%j: i64) {{
      %next: i64 = add %j, 1:i64
      %v: f32 = load {read}
      store {written}, %v
    }}"""
    result, *_ = lowered(
        body + "\n%c: i64 = cube_pos {axis=0}\nstore %z, %c, 0:i32", cube_dim=(1, 1, 1), no_overlap=no_overlap
    )
    assert [each.attributes["width"] for each in named("gangs", result.body)] == widths


def test_rows_share_a_uniform_loop():
    body = """%u: i64 = unit_pos {axis=0}
    %row: i64 = unit_pos {axis=1}
    %total: f32 = for 0:i64, %n, 1:i64, %a (%j: i64, %sum: f32) {
      %at: i64 = add %j, %u
      %common: f32 = load %x, %at
      %own: f32 = load %x, %row
      %next: f32 = fma %common, %own, %sum
      yield %next
    }
    store %y, %u, %total"""
    _, (gangs,), _ = lowered(body, cube_dim=(16, 16, 1))
    (loop,) = named("loop", gangs.regions[0])
    assert (
        gangs.attributes["rows"] == len(named("fma", loop.regions[0])) == len(named("load", loop.regions[0])) - 1 == 4
    )


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ('%old: i32 = atomic %z, %n, 1:i32 {kind="add"}', ["add"]),
        ('%old: f32 = atomic %x, %n, %a {kind="max"}', ["max"]),
        ('%old: f32 = atomic %x, %n, %a {kind="add"}', []),
        ('%old: i32 = atomic %z, %n, 1:i32 {kind="add"}\n%seen: i32 = load %z, %n', []),
        ('%old: i32 = atomic %z, %n, 1:i32 {kind="add"}\n%older: i32 = atomic %z, %n, 1:i32 {kind="min"}', []),
    ],
)
def test_only_updates_that_commute_exactly_are_totalled(body, kinds):
    assert [*accumulated_arrays(kernel(body), set()).values()] == kinds


def test_a_launchs_estimate_follows_its_arguments():
    loop = "for 0:i64, {}, 2:i64 (%j: i64) {{\nstore %y, %j, %a\n}}"
    estimate = estimate_at_launch(kernel("%stop: i64 = mul %n, 4:i64\n" + loop.format("%stop")))

    def nanoseconds(n):
        folder = Simplifier()
        folder.values[estimate.parameters[3].value] = constant(I64, n)
        return folder.run(estimate).body.results[0].value

    for n in (500, 10**6):
        assert nanoseconds(n) == pytest.approx(cube_cost(kernel(loop.format(f"{4 * n}:i64"))).nanoseconds, rel=0.01)
    assert estimate_at_launch(kernel("%v: i32 = load %z, %n\n%stop: i64 = cast %v\n" + loop.format("%stop"))) is None


def test_a_tile_loop_is_written_out():
    before = "%u: i64 = unit_pos {axis=0}\nfor %u, 80:i64, 64:i64 (%j: i64) {\nstore %y, %j, %a\n}"
    after = """%u: i64 = unit_pos {axis=0}
    store %y, %u, %a
    %more: bool = lt %u, 16:i64
    if %more {
      %j: i64 = add %u, 64:i64
      store %y, %j, %a
    }"""
    same(peel_loops(kernel(before)), kernel(after))


def test_the_next_cubes_tile_is_prefetched_after_the_barrier():
    result = prefetch_tiles(kernel(POSITION + "%v: f32 = load %x, %i\nsync_cube\nstore %y, %u, %v"))
    (prefetch,) = named("prefetch", result.body)
    terms, offset = Linear().of(prefetch.operands[1])
    assert (prefetch.operands[0].name, sorted(terms.values()), offset) == ("x", [1, 64], 64)
    assert result.body.body.index(prefetch) > result.body.body.index(*named("sync_cube", result.body))


def test_a_division_of_the_position_leaves_the_gangs():
    divisions = "%size: i64 = shape %x {axis=0}\n%rest: i64 = floor_mod %i, %size\n%at: i64 = floor_mod %rest, %n\n"
    _, (fast,), (short_rows, row_ends) = lowered(POSITION + divisions + "store %y, %at, %a")
    assert [bool(named("trunc_mod", each.regions[0])) for each in (fast, row_ends, short_rows)] == [False, False, True]


def test_a_float_that_follows_the_position_needs_no_check():
    body = """%f: f32 = cast %i
    %scaled: f32 = mul %f, %a
    %at: i64 = cast %scaled
    check_index %at, %n {array="y", axis=0}
    store %y, %at, %a"""
    _, (fast,), (cold,) = lowered(POSITION + body)
    assert not named("check_index", fast.regions[0]) and named("check_index", cold.regions[0])


def test_a_position_computed_in_32_bits_fuses():
    parts = "%c: i64 = cube_pos {axis=0}\n%u: i64 = unit_pos {axis=0}\n%c32: i32 = cast %c\n%u32: i32 = cast %u\n"
    body = parts + "%first: i32 = mul %c32, WIDTH:i32\n%i: i32 = add %first, %u32\nstore %z, %i, %i"
    assert fuse_cubes(kernel(body.replace("WIDTH", "64")))
    assert not fuse_cubes(kernel(body.replace("WIDTH", "65")))
    assert fuse_cubes(kernel(body.replace("WIDTH", "64") + "\n%v: f32 = cast 0x38:e4m3\nstore %x, %i, %v"))


@pytest.mark.parametrize(("step", "checks"), [(32, 0), (40, 1)])
def test_a_loop_from_the_lane_keeps_its_check_only_in_a_last_trip_with_gaps(step, checks):
    loop = f'for %lane, %n, {step}:i64 (%j: i64) {{\ncheck_index %j, %size {{array="x", axis=0}}\nstore %x, %j, %a\n}}'
    _, (fast,), _ = lowered(POSITION + "%size: i64 = shape %x {axis=0}\n%lane: i64 = and %u, 31:i64\n" + loop)
    assert not named("check_index", named("loop", fast.regions[0])[0].regions[0])
    assert len(named("check_index", fast.regions[0])) == checks


def summing(start, stop, index):
    loop = f"%sum: f32 = for {start}, {stop}, 1:i64, %a (%j: i64, %t: f32) {{\n%at: i64 = {index}\n"
    return loop + "%v: f32 = load %x, %at\n%r: f32 = add %t, %v\nyield %r\n}\nstore %y, %i, %sum"


@pytest.mark.parametrize(("start", "stop"), [("%i", "%n"), ("0:i64", "%i")])
def test_the_lanes_of_a_triangle_read_the_same_element(start, stop):
    result, (fast,), _ = lowered(POSITION + summing(start, stop, "mul %j, %n"))
    assert find_shapes(result.body).of(named("load", fast.regions[0])[0].operands[1]).is_uniform


def test_a_chunk_of_run_time_length_is_a_uniform_and_bounded_loop():
    ends = "%start: i64 = mul %i, %n\n%stop: i64 = add %start, %n\n"
    result, (fast,), _ = lowered(POSITION + ends + summing("%start", "%stop", "add %j, 1:i64"))
    for loop in named("loop", fast.regions[0]):
        assert find_shapes(result.body).of(loop.regions[0].arguments[0]).is_uniform
        assert loop.attributes["most_trips"] <= 2**32


def test_rows_share_what_each_lane_reads_along_its_own():
    body = POSITION + "%row: i64 = mul %i, %n\n" + summing("0:i64", "%n", "add %row, %j")
    _, (fast,), _ = lowered(body, cube_dim=(64, 2, 1))
    assert fast.attributes["rows"] == 2


def test_units_take_turns_to_fill_their_rows():
    loop = "for 0:i64, 100:i64, 1:i64 (%j: i64) {\n%at: i64 = add %row, %j\nstore %y, %at, %a\n}"
    result, *_ = lowered(POSITION + "%row: i64 = mul %i, %n\n" + loop)
    stores = named("store", named("each_lane", result.body)[0].regions[0])
    assert {find_shapes(result.body).of(each.operands[1]).step for each in stores} == {1}


def test_a_row_that_a_plane_shares_is_not_left_scalar():
    bounds = "%row: i64 = shr %i, 5:i64\n%end: i32 = load %z, %row\n%stop: i64 = cast %end\n"
    loop = "%start: i64 = add %row, %u\nfor %start, %stop, 32:i64 (%j: i64) {\nstore %x, %j, %a\n}"
    _, fast, _ = lowered(POSITION + bounds + loop)
    assert all(each.attributes["width"] >= 8 for each in fast) and fast


def test_the_bound_tests_of_a_units_several_elements_leave_the_fast_version():
    body = POSITION + "%even: i64 = mul %i, 2:i64\n%odd: i64 = add %even, 1:i64\n"
    for name in ("even", "odd"):
        body += f"%{name}_in: bool = lt %{name}, %n\nif %{name}_in {{\nstore %x, %{name}, %a\n}}\n"
    _, (fast,), _ = lowered(body)
    assert [each.op for each in fast.regions[0].body].count("store") == 2


@pytest.mark.parametrize(
    ("index", "step"),
    [
        ("%j: u32 = cast %i\n%k: u32 = add %j, 4294967295:u32\n%at: i64 = cast %k", 1),
        ("%j: i32 = cast %i\n%k: i32 = mul %j, 3:i32\n%at: i64 = cast %k", 3),
        ("%j: i64 = add %i, -2:i64\n%at: i64 = abs %j", 1),
    ],
)
def test_an_index_has_a_fixed_step_in_the_fast_version(index, step):
    result, (fast,), _ = lowered(f"{POSITION}{index}\nstore %x, %at, %a")
    (store,) = named("store", fast.regions[0])
    assert find_shapes(result.body).of_index(store.operands[1]).step == step


def test_no_guard_expects_a_hash_not_to_wrap():
    hashed = "%j: u32 = cast %i\n%k: u32 = mul %j, 2654435761:u32\n%m: u32 = cast %n\n%low: bool = lt %k, %m\n"
    _, (fast,), _ = lowered(POSITION + hashed + "%v: f32 = select %low, %a, 0.0:f32\nstore %x, %i, %v")
    assert named("lt", fast.regions[0])


def test_a_gang_is_no_wider_than_the_units_that_share_a_row():
    row = "%row: i64 = shr %i, 4:i64\n%first_of_row: i64 = mul %row, %n\n%at: i64 = add %first_of_row, %u\n"
    loop = "%sum: f32 = for 0:i64, %n, 1:i64, %a (%j: i64, %t: f32) {\n%v: f32 = load %x, %at\n%r: f32 = mul %t, %v\n"
    _, (fast,), _ = lowered(POSITION + row + loop + "yield %r\n}\nstore %y, %i, %sum")
    assert fast.attributes["width"] == 16
