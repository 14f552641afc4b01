"""The comparisons. Each sets one stage against `sim` on the frontend's IR, so a failure names the guilty stage."""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from integration_tests.fuzz.case import Arguments, Case, Triple
from integration_tests.fuzz.comparison import Difference, expect_same_memory
from integration_tests.fuzz.plain import Faults, run_plain
from integration_tests.gpu import host

import cube
from cube_ir.diagnostics import CompileError, KernelError
from cube_ir.ir import Instruction, Kernel, Module, Value, constant
from cube_ir.rewrite import Rewriter
from cube_ir.types import I64
from cube_ir.verify import verify
from cube_llvm_cpu import compile_module
from cube_lower.faults import position
from cube_opt.pipeline import DEFAULT_PASSES, PASSES, optimise
from cube_run import devices
from cube_run.host import processor

Launch = Callable[[Triple, list[Any]], object]

_BUILT: dict[str, host.HostKernel] = {}  # by a case's source


class Outcome(NamedTuple):
    arguments: Arguments
    fault: KernelError | None


class Trial:
    """One case, and what its comparisons have in common."""

    def __init__(self, source: str) -> None:
        self.case = Case(source)

    @cached_property
    def traced(self) -> Module:
        case = self.case
        with cube.device("sim"):
            module = case.kernel.specialize(case.cubes, case.units, **case.arguments().values).module
        verify(module)
        return replace(module, kernels=(replace(module.kernels[0], address_width=case.address_width),))

    @cached_property
    def optimised(self) -> Module:
        return optimise(self.traced)

    @cached_property
    def reference(self) -> Outcome:
        outcome = self.run(self.simulated(self.traced))
        if outcome.fault and _is_finding(outcome.fault):
            raise outcome.fault
        return outcome

    @cached_property
    def in_python(self) -> tuple[Arguments, Faults] | None:
        arguments = self.case.arguments()
        try:
            return (arguments, run_plain(self.case, arguments.values)) if self.case.plain else None
        except OverflowError:  # Python's own int outgrew 64 bits
            return None

    def simulated(self, module: Module) -> Launch:
        return devices.load("sim", module).launch

    def run(self, launch: Launch) -> Outcome:
        arguments = self.case.arguments()
        try:
            launch(self.case.cubes, [arguments.values[p.name] for p in self.traced.kernels[0].parameters])
        except KernelError as fault:
            return Outcome(arguments, fault)
        return Outcome(arguments, None)

    def expect_reference(self, launch: Launch) -> None:
        (arguments, fault), expected = self.run(launch), self.reference
        if (fault is None) != (expected.fault is None) or (fault and _is_finding(fault)):
            raise Difference("another fault", f"expected: {expected.fault}\nbut got: {fault}")
        if fault is not None:
            self.expect_true_fault(fault)
            for values in (arguments.values, expected.arguments.values):  # their contents are unspecified
                for array in values.values():
                    if isinstance(array, np.ndarray) and array.flags.writeable:
                        array[...] = 0
        expect_same_memory(arguments, expected.arguments)

    def expect_true_fault(self, fault: KernelError) -> None:
        """Any unit's fault may be the one reported. Python knows them all, unless one can lead to another."""
        case, (diagnostic,) = self.case, fault.diagnostics
        if self.in_python is None or "sync_cube" in case.source:
            return
        for (number, unit), line in self.in_python[1].items():
            where = f"unit {position(unit, case.units)} of cube {position(number, case.cubes)})"
            if diagnostic.message.endswith(where) and diagnostic.location and diagnostic.location.line == line:
                return
        raise Difference("an untrue fault", f"{fault}\nlines that fault, by cube and unit: {self.in_python[1]}")


class _LastCubeTrial(Trial):
    """Runs a case as the last cube of its `largest` grid."""

    def simulated(self, module: Module) -> Launch:
        return super().simulated(Module((_LastCube(self.case.largest).run(module.kernels[0]),)))


class _LastCube(Rewriter):
    def __init__(self, grid: Triple) -> None:
        super().__init__()
        self._grid = grid

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op not in ("cube_pos", "cube_count"):
            return self.copy(instruction, operands)
        return [constant(I64, self._grid[instruction.attributes["axis"]] - (instruction.op == "cube_pos"))]


def _is_finding(fault: KernelError) -> bool:
    """Whether only `sim` would see it, as a race or an access that has lost its check. No case should have one."""
    return type(fault) is KernelError or "unchecked access" in fault.diagnostics[0].message


def _frontend(trial: Trial) -> None:
    assert trial.traced


def _sim(trial: Trial) -> None:
    assert trial.reference


def _python(trial: Trial) -> None:
    if trial.in_python is None:
        return
    (arguments, faults), reference = trial.in_python, trial.reference
    if bool(faults) != (reference.fault is not None):
        raise Difference("another fault", f"lines that fault in Python: {faults}\nbut sim gave: {reference.fault}")
    if reference.fault is not None:
        trial.expect_true_fault(reference.fault)
    else:
        expect_same_memory(reference.arguments, arguments)


def _passes(trial: Trial, names: list[str]) -> None:
    trials = [trial, _LastCubeTrial(trial.case.source)] if trial.case.largest else [trial]
    steps: list[tuple[str, Kernel]] = []
    optimise(trial.traced, names, after_each=lambda name, kernel: steps.append((name, kernel)))

    def check(kernel: Kernel) -> None:
        module = Module((kernel,))
        verify(module)
        for each in trials:
            each.expect_reference(each.simulated(module))

    try:
        check(steps[-1][1])
    except Exception:
        for place, (name, kernel) in enumerate(steps):
            try:
                check(kernel)
            except Exception as error:
                raise Difference(
                    f"the pass {name} is wrong", f"--passes {','.join(names[: place + 1])}\n{error}"
                ) from None
        raise


def _opt(trial: Trial) -> None:
    _passes(trial, [*DEFAULT_PASSES, "narrow"] if trial.case.seed % 3 else [*DEFAULT_PASSES])


def _any_order(trial: Trial) -> None:
    # Sharing space is only right for the accesses that `pack-shared` saw, so it comes last.
    movable = [name for name in PASSES if name != "pack-shared"]
    _passes(trial, [*random.Random(trial.case.seed).choices(movable, k=8), "pack-shared"])


def _processor(trial: Trial) -> str | None:
    """The host, or one of the older chips that it can stand in for: their gangs are narrower."""
    older = {"x86-64-v3": "avx2", "x86-64": "sse2"}
    usable = [name for name, feature in older.items() if feature in processor().features]
    return random.Random(trial.case.seed).choice([None, *usable[:1], None, *usable])


def _cpu(trial: Trial, schedule: str, optimised: bool = True) -> None:
    if schedule == "team" and "sync_cube" not in trial.case.source:
        return
    if not optimised and trial.case.seed % 5:
        return
    module = compile_module(trial.optimised if optimised else trial.traced, schedule=schedule, cpu=_processor(trial))
    os.environ.update(CUBE_SCHEDULE=schedule, CUBE_THREADS=str(1 + trial.case.seed % 3 + (schedule == "team")))
    trial.expect_reference(devices.load("cpu", module).launch)


def _gpu_target(trial: Trial) -> tuple[str, str | None]:
    """A target and an architecture, in turn, as far as the kernel allows."""
    (kernel,), turn = trial.optimised.kernels, trial.case.seed % 3
    if kernel.plane_dim == 64 or turn == 0:
        return "hip", "gfx1100" if kernel.plane_dim == 32 else "gfx942"
    with suppress(CompileError):  # Metal has no f64, and few atomics
        if turn == 1 and host.translate([kernel], "metal"):
            return "metal", None
    return "cuda", None


def build_cpp(sources: list[str]) -> None:
    """Compiles the C++ of many cases at once, for the compiler is slow to start."""
    _BUILT.clear()
    batches = defaultdict(list)
    for trial in map(Trial, sources):
        with suppress(Exception):  # here and below, the case's own turn will report it
            batches[_gpu_target(trial)].append(trial)
    for target, trials in batches.items():
        with suppress(Exception):
            built = host.build([trial.optimised.kernels[0] for trial in trials], *target)
            _BUILT.update((trial.case.source, loaded) for trial, loaded in zip(trials, built, strict=True))


def _cpp(trial: Trial) -> None:
    loaded = _BUILT.get(trial.case.source) or host.build(trial.optimised.kernels, *_gpu_target(trial))[0]
    trial.expect_reference(loaded.launch)


#: In order: each may trust those before it.
STAGES: dict[str, Callable[[Trial], None]] = {
    "frontend": _frontend,
    "sim": _sim,
    "python": _python,
    "opt": _opt,
    "opt-any-order": _any_order,
    "cpu": partial(_cpu, schedule="cubes"),
    "cpu-team": partial(_cpu, schedule="team"),
    "cpu-unoptimised": partial(_cpu, schedule="cubes", optimised=False),
    "cpp": _cpp,
}
#: All but the one that needs a C++ compiler.
DEFAULT_STAGES = [name for name in STAGES if name != "cpp"]
