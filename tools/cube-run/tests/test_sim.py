"""The interpreter and its sanitiser, on IR that no frontend would write. integration_tests/ has the language."""

import numpy as np
import pytest

from cube_ir.diagnostics import KernelError
from cube_ir.ir import Module
from cube_ir.ops import FRAGMENT_OPS, OPS
from cube_ir.text import parse_kernel
from cube_run import sim
from cube_run.sim.batch import Batch
from cube_run.sim.independent import Cluster, Log, PlaneInterpreter
from cube_run.sim.interpreter import Interpreter
from cube_run.sim.plan import Plan
from cube_run.sim.registers import Registers

pytestmark = pytest.mark.filterwarnings("error")

TYPES = {"int32": "i32", "int64": "i64", "uint8": "u8", "uint32": "u32", "uint64": "u64", "float32": "f32"}


def run(body, cubes=1, units=4, plane=32, cluster=1, **arrays):
    """`%u` is the unit, `%c` the cube, `%i` the two together and `%first` whether the unit is 0."""
    parameters = ", ".join(f"%{name}: global<{TYPES[a.dtype.name]}> {{rank={a.ndim}}}" for name, a in arrays.items())
    sizes = f"cube_dim=({units}, 1, 1), plane_dim={plane}, cluster_dim=({cluster}, 1, 1)"
    kernel = parse_kernel(f"""kernel k({parameters}) {{{sizes}}} {{
        %u: i64 = unit_pos {{axis=0}}; %c: i64 = cube_pos {{axis=0}}; %first: bool = eq %u, 0:i64
        %base: i64 = mul %c, {units}:i64; %i: i64 = add %base, %u
        {body}
    }}""")
    sim.load(Module((kernel,)), "k").launch((cubes, 1, 1), [*arrays.values()])
    return arrays.get("out", np.zeros(0)).tolist()


def ints(count):
    return np.zeros(count, np.int64)


def test_every_op_has_a_meaning():
    kernel = parse_kernel("kernel k() {}")
    handled = Interpreter(Plan(kernel), Batch(kernel, (1, 1, 1), 0, 1), {}, {}).handlers
    plane = Cluster(Plan(parse_kernel("kernel k() {cube_dim=(32, 1, 1)} {}")), (1, 1, 1), [0], Log()).planes[0]
    handled = {*handled, *PlaneInterpreter(plane, {}, {}).handlers, *Registers(None, None).handlers}
    rest = {name for name, row in OPS.items() if not (row.private or row.effects.speculate or name in handled)}
    assert rest - set(FRAGMENT_OPS) == {"break_if", "trunc_div", "trunc_mod"}  # fragments are lowered first


@pytest.mark.parametrize(
    "bounds", [(0, 7, 2), (7, -3, -3), (3, 3, 1), (5, 0, 1), (2**63 - 9, 2**63 - 1, 5), (-(2**63), 2**63 - 1, 2**62)]
)
def test_for_counts_as_range(bounds):
    start, stop, step = bounds
    body = f"""%start: i64 = add {start}:i64, %u
        %n: i64, %last: i64 = for %start, {stop}:i64, {step}:i64, 0:i64, -1:i64 (%k: i64, %m: i64, %l: i64) {{
            %next: i64 = add %m, 1:i64; yield %next, %k
        }}
        %j: i64 = add %u, 4:i64; store %out, %u, %n; store %out, %j, %last"""
    ranges = [range(start + unit, stop, step) for unit in range(4)]
    assert run(body, out=ints(8)) == [*map(len, ranges), *(each[-1] if each else -1 for each in ranges)]


def test_units_leave_a_loop_with_their_own_values():
    body = """%r: i64 = loop 0:i64 (%k: i64) {
            %done: bool = eq %k, %i; %tens: i64 = mul %k, 10:i64; break_if %done, %tens
            %enough: bool = eq %k, 5:i64; break_if %enough, -1:i64
            %next: i64 = add %k, 1:i64; yield %next
        }
        store %out, %i, %r"""
    assert run(body, cubes=2, out=ints(8)) == [0, 10, 20, 30, 40, 50, -1, -1]


def test_many_batches_cover_the_grid():
    assert run("store %out, %i, %i", cubes=700, units=100, out=ints(70_000)) == [*range(70_000)]


def test_an_access_may_have_another_type_than_its_buffer():
    data = np.arange(17, dtype=np.uint8)
    assert run("%v: u32 = load %x, %u; store %out, %u, %v", x=data[1:], out=np.zeros(4, np.uint32)) == [
        int.from_bytes(data[at : at + 4].tobytes(), "little") for at in (1, 5, 9, 13)
    ]


@pytest.mark.parametrize(
    ("view", "offset"),
    [(np.s_[2:6], 4), (np.s_[2:6], -1), (np.s_[::2], 1), (np.s_[6:2:-1], 1), (np.s_[3:3], 0), (np.s_[:], 2**61)],
)
def test_an_unchecked_access_outside_its_argument_faults(view, offset):
    memory = ints(10)
    with pytest.raises(IndexError, match=f"outside 'out', at element offset {offset}"):
        run(f"store %out, {offset}:i64, 1:i64", out=memory[view])
    assert not memory.any()


def test_gaps_between_rows_are_outside_too():
    memory = np.zeros((3, 4), np.int64)
    run("store %out, -4:i64, 1:i64; store %out, 1:i64, 2:i64", out=memory[::-1, 1:3])
    assert memory.tolist() == [[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 2, 0]]
    with pytest.raises(IndexError):
        run("store %out, -2:i64, 1:i64", out=memory[::-1, 1:3])


def test_a_local_array_does_not_reach_the_next_units():
    with pytest.raises(IndexError, match="outside 'own'"):
        run("%own: local<i64> = local {count=2}; store %own, %u, %u")


def test_atomics_go_in_the_order_of_the_units():
    slots = np.random.default_rng(0).integers(0, 40, 1000) ** 2 // 80
    body = '%s: i64 = load %x, %i; %old: i64 = atomic %sums, %s, %i {kind="add"}; store %out, %i, %old'
    sums, expected, old = ints(20), [0] * 20, []
    for place, slot in enumerate(slots):
        old.append(expected[slot])
        expected[slot] += place
    assert run(body, cubes=10, units=100, x=slots, sums=sums, out=ints(1000)) == old
    assert sums.tolist() == expected


def test_plane_sums_add_in_the_order_of_the_table():
    values = np.float32([2**24, 1, -(2**24), 1])  # in lane order the ones would be lost
    body = '%v: f32 = load %x, %u; %s: f32 = plane_reduce %v {kind="add"}; store %out, %u, %s'
    assert run(body, x=values, out=np.zeros(4, np.float32)) == [2] * 4


def test_cube_any_is_by_cube():
    body = "%hit: bool = eq %i, 5:i64; %any: bool = cube_any %hit; %n: i64 = cast %any; store %out, %i, %n"
    assert run(body, cubes=3, out=ints(12)) == [0] * 4 + [1] * 4 + [0] * 4


def test_barriers_wait_for_all_but_the_retired():
    run("if %first { sync_cube } else { retire }")
    run("if %first { retire } else { sync_cube }")
    run("%odd: bool = eq %c, 1:i64; if %odd { sync_cube }", cubes=3)
    with pytest.raises(KernelError, match=r"(?s)only some.*unit 1 of cube 0 neither reached it nor returned"):
        run("if %first { sync_cube }")
    with pytest.raises(KernelError, match="only some"):
        run("if %first { sync_cube } else { sync_cube }")


TILE = "%tile: shared<i64> = shared {count=64}; %mirror: i64 = xor %u, %far\n"
EXCHANGE = ["store %tile, %u, %i", "%v: i64 = load %tile, %mirror", "store %tile, %u, %v"]


@pytest.mark.parametrize(
    ("first", "second", "distance", "race"),
    [
        ("sync_cube", "sync_cube", 32, None),
        ("sync_plane", "sync_plane", 31, None),
        ("", "sync_cube", 1, "read"),
        ("sync_cube", "", 1, "write"),
        ("sync_plane", "", 1, "write"),
        ("sync_plane", "sync_cube", 32, "read"),
        ("fence", "sync_cube", 1, "read"),
    ],
)
def test_shared_races(first, second, distance, race):
    body = TILE.replace("%far", f"{distance}:i64") + "\n".join([EXCHANGE[0], first, EXCHANGE[1], second, EXCHANGE[2]])
    if race:
        with pytest.raises(KernelError, match=rf"(?s)race on this {race} of 'tile'.*unit 0 of.*by unit {distance} of"):
            run(body, cubes=3, units=64)
    else:
        run(body, cubes=3, units=64)


@pytest.mark.parametrize("writer", range(4))
def test_a_write_races_with_any_of_many_readers(writer):
    body = f"%v: i64 = load %out, 0:i64; %me: bool = eq %u, {writer}:i64; if %me {{ store %out, 0:i64, %v }}"
    with pytest.raises(KernelError, match="data race"):
        run(body, out=ints(1))


def test_stores_race_only_if_they_differ():
    assert run("store %out, 0:i64, 7:i64; store %out, 0:i64, 7:i64", cubes=5000, out=ints(1)) == [7]
    for value, cubes in [("%u", 1), ("%c", 2)]:
        with pytest.raises(KernelError, match="data race"):
            run(f"store %out, 0:i64, {value}", cubes=cubes, out=ints(1))
    with pytest.raises(KernelError, match="barriers do not order cubes"):
        run("fence; store %out, 0:i64, %c", cubes=2, out=ints(1))


def test_races_are_found_across_overlapping_arguments_and_types():
    memory = ints(5)
    copy = "%v: i64 = load %x, %u; store %out, %u, %v"
    run(copy, x=memory, out=memory)
    with pytest.raises(KernelError, match="data race"):
        run(copy, x=memory[1:], out=memory)
    run("store %out, %u, 1:u8", out=memory)
    with pytest.raises(KernelError, match="data race"):
        run("store %out, %u, 1:u8; if %first { %v: i64 = load %out, 0:i64 }", out=memory)


def test_atomics_race_only_with_plain_accesses():
    add = '%a: i64 = atomic %out, 0:i64, 1:i64 {kind="add"}\n'
    assert run(add + "%b: i64 = atomic_load %out, 0:i64", cubes=2, out=ints(1)) == [8]
    with pytest.raises(KernelError, match="races with this atomic write"):
        run(add + "%b: i64 = load %out, 0:i64", out=ints(1))


def relay(leave_out=None):
    """Each cube waits for the one before, then reads what every unit of cube 0 wrote."""
    steps = {
        "wait": """%later: bool = lt 0:i64, %c; %waits: bool = and %later, %first; %before: i64 = sub %c, 1:i64
            if %waits { loop { %f: i64 = atomic_load %flags, %before; %set: bool = ne %f, 0:i64; break_if %set } }""",
        "acquire": "if %first { fence }",
        "tell": "sync_cube",
        "work": "if %later { %v: i64 = load %out, %u; store %out, %i, %v } else { store %out, %u, %u }",
        "gather": "sync_cube",
        "release": "if %first { fence }",
        "publish": "if %first { atomic_store %flags, %c, 1:i64 }",
    }
    body = "\n".join(step for name, step in steps.items() if name != leave_out)
    return run(body, cubes=5, out=ints(20), flags=ints(5))


def test_fences_and_atomics_order_cubes():
    assert relay() == [0, 1, 2, 3] * 5


@pytest.mark.parametrize("step", ["acquire", "tell", "gather", "release"])
def test_every_link_of_the_chain_is_needed(step):
    with pytest.raises(KernelError, match="data race"):
        relay(leave_out=step)


def test_a_wait_that_nobody_ends_is_stuck():
    with pytest.raises(KernelError, match=r"stuck.*unit 0 of cube 1"):
        relay(leave_out="publish")


def test_counting_attempts_or_alternating_is_no_progress():
    body = """%r: i64, %s: bool = loop 0:i64, true (%n: i64, %odd: bool) {
            %f: i64 = atomic_load %out, 0:i64; %set: bool = ne %f, 0:i64; %done: bool = and %set, %odd
            break_if %done, %n, %odd
            %next: i64 = add %n, 1:i64; %flip: bool = not %odd; yield %next, %flip
        }"""
    with pytest.raises(KernelError, match="stuck"):
        run(body, out=ints(1))


def test_long_loops_that_progress_are_not_stuck():
    in_memory = """loop { %f: i64 = atomic %out, 0:i64, 1:i64 {kind="add"}; %d: bool = le 299:i64, %f; break_if %d }"""
    assert run(in_memory, units=1, out=ints(1)) == [300]
    in_values = """%r: i64 = loop 0:i64 (%n: i64) {
        %d: bool = eq %n, 300:i64; break_if %d, %n; %m: i64 = add %n, 1:i64; yield %m }; store %out, 0:i64, %r"""
    assert run(in_values, out=ints(1)) == [300]


def test_a_plane_that_runs_on_its_own_is_not_stuck_while_another_progresses():
    body = """sync_async_proxy_shared
        loop {
            if %first { %n: i64 = load %out, 0:i64; %m: i64 = add %n, 1:i64; store %out, 0:i64, %m }
            sync_cube; %seen: i64 = load %out, 0:i64; %done: bool = eq %seen, 70:i64; break_if %done; sync_cube
        }"""
    assert run(body, units=64, out=ints(1)) == [70]


def poll(each_time=""):
    return f"loop {{ %f: i64 = atomic_load %out, 0:i64; %d: bool = cast %f; break_if %d\n{each_time} }}"


PUBLISH = "atomic_store %out, 0:i64, 1:i64"
#: Makes an mbarrier for 300 arrivals, and `%low` tells the first plane from the second.
TWO_PLANES = """%m: shared<u64> = shared {count=1}; %low: bool = lt %u, 32:i64
    if %first { mbarrier_init %m, 0:i64, 300:i32 }; sync_cube\n"""
ARRIVE = "if %first { mbarrier_arrive %m, 0:i64, 0:i32 }"


@pytest.mark.parametrize(
    "body",
    [
        poll(),
        poll("sync_cube"),
        poll("sync_cluster"),
        poll("sync_async_proxy_shared"),
        f"if %low {{ {poll(ARRIVE)} }}",
        f"if %low {{ {poll(ARRIVE)} }} else {{ mbarrier_wait %m, 0:i64, 0:i32 }}",
        f"if %low {{ {poll('sync_async_proxy_shared')} }} else {{ mbarrier_wait %m, 0:i64, 0:i32; {PUBLISH} }}",
    ],
)
def test_planes_that_run_on_their_own_are_stuck_if_none_progresses(body):
    with pytest.raises(KernelError, match="stuck"):
        run(TWO_PLANES + body, cubes=2, cluster=2, units=64, out=ints(1))


def test_a_spin_whose_arrivals_will_wake_another_plane_is_not_stuck():
    body = f"if %low {{ {poll(ARRIVE)} }} else {{ mbarrier_wait %m, 0:i64, 0:i32; {PUBLISH} }}"
    assert run(TWO_PLANES + body, units=64, out=ints(1)) == [1]


@pytest.mark.parametrize("each_time", ["", 'if %first { %n: i64 = atomic %tries, 0:i64, 1:i64 {kind="add"} }'])
def test_a_cube_may_poll_for_an_earlier_one_of_its_cluster(each_time):
    """The earlier one changes no memory for long, and pauses at each of its barriers."""
    body = f"""sync_cluster; %later: bool = cast %c
        if %later {{ {poll(each_time)} }} else {{ for 0:i64, 9:i64, 1:i64 (%k: i64) {{ sync_cube }}; {PUBLISH} }}"""
    assert run(body, cubes=2, cluster=2, units=64, out=ints(1), tries=ints(1)) == [1]


@pytest.mark.parametrize("space", ["shared", "local"])
def test_reads_of_unwritten_memory(space):
    body = f"""%a: {space}<i64> = {space} {{count=4}}; %skips: bool = eq %i, 6:i64
        if %skips {{ }} else {{ store %a, %u, %u }}; %v: i64 = load %a, %u"""
    run(body, cubes=1)
    with pytest.raises(KernelError, match=r"'a' at element offset 2, which has not been written.*unit 2 of cube 1"):
        run(body, cubes=2)


def test_packed_shared_arrays_overwrite_each_other():
    body = """%a: shared<i64> = shared {count=4, offset=0}; %b: shared<i64> = shared {count=4, offset=0}
        store %a, %u, %u; sync_cube; store %b, %u, %u; %v: i64 = load %a, %u"""
    with pytest.raises(KernelError, match="has not been written"):
        run(body)


@pytest.mark.parametrize(
    ("view", "offset", "element"),
    [(np.s_[:], 13, "[2, 3]"), (np.s_[::-1, 1::2], -8, "[2, 1]"), (np.s_[1:2, ::-1], -4, "[0, 4]")],
)
def test_a_race_names_an_arguments_element(view, offset, element):
    with pytest.raises(KernelError) as raised:
        run(f"store %out, {offset}:i64, %u", out=ints(20).reshape(4, 5)[view])
    assert f"write of out{element} " in str(raised.value)
