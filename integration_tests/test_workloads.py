"""The benchmark's kernels agree with NumPy however they are run, and `sim` misses none of their barriers."""

import re
from dataclasses import replace

import pytest
from benchmarks.workloads import SUITES, WORKLOADS

import cube
from cube_ir.rewrite import Rewriter
from cube_opt import optimise
from cube_run import devices

CORE = [workload.name for workload in SUITES["core"]]


def check(name, launch=None):
    workload = WORKLOADS[name]
    for size in workload.test_sizes:
        case = workload.case(size)
        expected = workload.expected(case)
        if launch:
            launch(workload, case)
        else:
            workload.kernel[case.cubes, case.units](*case.arguments.values())
        assert workload.mismatch(case.arguments, expected) is None, size


def on_sim(rewrite):
    """A launch of what `rewrite` makes of the frontend's module."""

    def launch(workload, case):
        with cube.device("sim"):
            module = workload.kernel.specialize(case.cubes, case.units, *case.arguments.values()).module
        devices.load("sim", rewrite(module)).launch((*case.cubes, 1, 1)[:3], [*case.arguments.values()])

    return launch


@pytest.mark.parametrize("device", ["sim", "cpu"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_by_default(name, device):
    with cube.device(device):
        check(name)


@pytest.mark.parametrize("name", WORKLOADS)
def test_optimised_on_sim(name):
    check(name, on_sim(optimise))


@pytest.mark.parametrize("optimiser", ["", "cat"], ids=["optimised", "unoptimised"])
@pytest.mark.parametrize("schedule", ["cubes", "team"])
@pytest.mark.parametrize("name", CORE)
def test_each_schedule_on_eight_threads(name, schedule, optimiser, monkeypatch):
    for variable, value in {"CUBE_SCHEDULE": schedule, "CUBE_OPT": optimiser, "CUBE_THREADS": "8"}.items():
        monkeypatch.setenv(variable, value)
    with cube.device("cpu"):
        check(name)


class DropBarrier(Rewriter):
    def __init__(self, line):
        super().__init__()
        self.line = line

    def __call__(self, module):
        return replace(module, kernels=tuple(map(self.run, module.kernels)))

    def visit(self, instruction, operands):
        dropped = instruction.op == "sync_cube" and instruction.location.line == self.line
        return [] if dropped else self.copy(instruction, operands)


def barriers():
    """Each workload that has one, with the line."""
    for path in sorted({workload.path for workload in WORKLOADS.values()}):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line.startswith("def "):
                name = line[4 : line.index("(")]
            elif "sync_cube()" in line:
                yield name, number


BARRIERS = [*barriers()]
# The last step of the sweep down leaves each unit with the two elements that it then copies out.
NEEDLESS = max(barrier for barrier in BARRIERS if barrier[0] == "sweep_scan")


def test_the_barriers_were_found():
    assert len(BARRIERS) == 35  # as docs/sim.md says


@pytest.mark.parametrize(("name", "line"), [barrier for barrier in BARRIERS if barrier != NEEDLESS])
def test_sim_catches_a_missing_barrier(name, line):
    with pytest.raises(cube.KernelError, match="data race") as raised:
        check(name, on_sim(DropBarrier(line)))
    report = str(raised.value)
    assert len(re.findall(rf"{WORKLOADS[name].path.name}:\d+", report)) == 2, report
    assert len({*re.findall(r"unit (.+?) of cube", report)}) == 2, report


def test_a_needless_barrier_can_go():
    name, line = NEEDLESS
    check(name, on_sim(DropBarrier(line)))
