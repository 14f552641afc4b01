"""A seeded slice of the fuzzer, the cases that it once found, and proof that it finds planted bugs."""

from pathlib import Path

import pytest
from integration_tests.fuzz.generate import generate
from integration_tests.fuzz.shrink import shrink
from integration_tests.fuzz.stages import DEFAULT_STAGES
from integration_tests.fuzz.worker import Worker

from cube_lower.grid_bound import GridBound
from cube_lower.ranges import ranges
from cube_opt.passes import apply_ranges, combine, convert_branches, forward_memory, merge_checks, pack_shared, unroll

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.py"))
INTERPRETED = ("python", "opt", "opt-any-order")  # these are cheap, so they get more seeds


def forgetting_extents(kernel):
    """Range analysis that proves the check of any index that is not negative."""
    found = ranges(kernel)
    found.proven.update(each for each in kernel.body.walk() if each.op == "check_index" and found.at(each)[0][0] >= 0)
    return found


def one_cube_too_few(bound, instruction, right=GridBound.of_axis):
    low, high = right(bound, instruction)
    return low, high - 1


#: The pass that goes wrong, what to replace, and with what.
PLANTED = [
    ("combine", combine, "_exponent", lambda value: (combine._number(value) or 1).bit_length() - 1 or None),
    ("convert-branches", convert_branches, "_is_cheap", lambda instruction: not instruction.regions),
    ("unroll", unroll, "trip_count", lambda *limits, right=unroll.trip_count: min(right(*limits) or 0, 3)),
    ("forward-memory", forward_memory, "may_change", lambda kernel, effects, buffer: False),
    ("apply-ranges", apply_ranges, "ranges", forgetting_extents),
    ("apply-ranges", GridBound, "of_axis", one_cube_too_few),
    ("merge-checks", merge_checks, "exits", lambda loop: []),
    ("pack-shared", pack_shared._Lives, "overlap", lambda lives, a, b: False),
]


@pytest.fixture(scope="module")
def worker():
    with Worker() as running:
        yield running


@pytest.mark.parametrize("seed", range(72))
def test_seeded_slice(seed, worker):
    failure = worker.first_failure(generate(seed), DEFAULT_STAGES if seed < 20 else INTERPRETED)
    assert not failure, f"{failure}\nTo shrink it: python -m integration_tests.fuzz --count 1 --seed {seed}"


@pytest.mark.compilers
def test_seeded_slice_as_cpp(worker):
    sources = [generate(seed) for seed in range(15)]
    worker.expect_cpp(sources)
    failures = {seed: worker.first_failure(source, ["cpp"]) for seed, source in enumerate(sources)}
    assert not any(failures.values()), "\n".join(f"seed {seed}: {it}" for seed, it in failures.items() if it)


@pytest.mark.parametrize("file", REGRESSIONS, ids=lambda file: file.stem)
def test_regression(file, worker):
    failure = worker.first_failure(file.read_text(), DEFAULT_STAGES)
    assert not failure, str(failure)


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: f"{bug[0]}: {bug[2]}")
def test_a_planted_bug_is_found_and_blamed(bug, monkeypatch):
    name, *replacement = bug
    monkeypatch.setattr(*replacement)
    with Worker() as planted:
        failures = (planted.first_failure(generate(seed), ["opt"]) for seed in range(300))
        assert next(filter(None, failures))[:2] == ("opt", f"the pass {name} is wrong")


def test_shrinking_keeps_only_what_matters():
    source = next(source for source in map(generate, range(100)) if "cube.sync_cube()" in source)
    small = shrink(source, lambda candidate: "cube.sync_cube()" in candidate)
    assert small.endswith("def fuzzed():\n    cube.sync_cube()\n")
    assert "'cubes': (1, 1, 1), 'units': (1, 1, 1)" in small
