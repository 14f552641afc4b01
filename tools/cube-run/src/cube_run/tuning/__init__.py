"""What stands behind `@cube.autotune`: times each candidate on copies, and remembers the fastest."""

import inspect
import itertools
import math
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import numpy

from cube_ir import limits
from cube_ir.diagnostics import CompileError, CubeError, KernelError
from cube_ir.signature import current_device, fingerprint
from cube_ir.text import print_module
from cube_run import cache, devices, settings
from cube_run.describe import Call, members_of
from cube_run.grid import Grid
from cube_run.tuning import report as reports
from cube_run.tuning.report import Report, Trial
from cube_run.tuning.scratch import scratch_copies
from cube_run.variant import Variant

if TYPE_CHECKING:
    from cube_run.launcher import Launcher

MOST_CANDIDATES = 4_096
_LEAST_RUNS, _MOST_RUNS, _SECONDS = 3, 200, 0.03  # for each candidate
Choice = dict[str, Any]


class _BadGrid(CubeError):
    """A candidate's cubes or units are past a limit."""


class Tuner:
    def __init__(self, launcher: "Launcher", cubes: Any, units: Any, constants: dict[str, Any]) -> None:
        self.launcher, self.program = launcher, launcher.program
        if stray := constants.keys() - self.program.const_parameters:
            raise TypeError(f"'{min(stray)}' of kernel '{self.program.name}' must be a Const to be tuned")
        space = constants | ({"units": units} if isinstance(units, list | range) else {})
        if (count := math.prod(map(len, space.values()))) > MOST_CANDIDATES:
            raise ValueError(f"kernel '{self.program.name}' has {count:,} candidates; the limit is {MOST_CANDIDATES:,}")
        self.choices = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
        self._cubes, self._units = _rule(cubes), _rule((lambda units: units) if "units" in space else units)
        parameters = self.program.parameters.parameters.values()
        if any(each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) for each in parameters):
            raise TypeError(f"kernel '{self.program.name}' cannot be tuned unless each parameter can go by keyword")
        self._open = inspect.Signature([each for each in parameters if each.name not in constants])
        self._defaults = {p.name: p.default for p in self._open.parameters.values() if p.default is not p.empty}
        self._known: dict[Any, tuple[Report, Choice]] = {}

    def launch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = self._by_name(args, kwargs)
        grid, arguments = self._launch_of(given, self._settled(given)[1])
        self.launcher[grid](**arguments)

    def report(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
        return self._settled(self._by_name(args, kwargs))[0]

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments of the parameters that are not tuned."""
        names = self._open.parameters
        if len(args) == len(names) and not kwargs:
            return dict(zip(names, args, strict=True))
        try:
            return self._defaults | self._open.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"kernel '{self.program.name}', apart from what is tuned: {error}") from None

    def _launch_of(self, given: dict[str, Any], choice: Choice) -> tuple[tuple[Any, Any], dict[str, Any]]:
        arguments = given | choice
        units = arguments["units"] = self._units(arguments)
        cubes = self._cubes(arguments)
        del arguments["units"]
        return (cubes, units), arguments

    def _settled(self, given: dict[str, Any]) -> tuple[Report, Choice]:
        constant = self.program.const_parameters
        sizes = tuple(fingerprint(given[n]) if n in constant else _rounded(given[n]) for n in self._open.parameters)
        key = current_device(), os.environ.get("CUBE_THREADS"), sizes
        if key not in self._known:
            stored = self._disk_key(given)
            report = reports.load(stored, self.choices)
            if report is None:
                reports.save(stored, report := self._search(given))
            self._known[key] = report, report.best.choice
        return self._known[key]

    def _variant(self, given: dict[str, Any], choice: Choice) -> tuple[Variant, Grid, Call]:
        key, arguments = self._launch_of(given, choice)
        try:
            grid = Grid.of(key)
        except ValueError as error:
            raise _BadGrid(str(error)) from None
        call = Call(self.program, (), arguments)
        return self.launcher.variant(grid, settings.current(), call), grid, call

    def _disk_key(self, given: dict[str, Any]) -> str:
        """The IR of the first candidate that has any stands for the kernel, its helpers, types and constants."""
        for choice in self.choices:
            try:
                variant, _, call = self._variant(given, choice)
            except (CompileError, _BadGrid):
                continue
            with limits.deep_recursion():
                text = print_module(variant.traced)
            sizes = [_rounded(value.shape if name in call.views else value) for name, value in call.values.items()]
            choices = re.sub(" at 0x[0-9a-f]+", "", repr(self.choices))
            return cache.key_of("autotune", text, choices, sizes, _machine(variant, call))
        return ""

    def _search(self, given: dict[str, Any]) -> Report:
        import typer

        label, hidden = f"Tuning {self.program.name}", not (sys.stderr and sys.stderr.isatty())
        with typer.progressbar(self.choices, label=label, file=sys.stderr, hidden=hidden, show_pos=True) as choices:
            report = Report(tuple(self._try(given, choice) for choice in choices))
        if all(trial.seconds is None for trial in report.trials):
            raise CubeError(f"no candidate of kernel '{self.program.name}' can run:\n{report}")
        return report

    def _try(self, given: dict[str, Any], choice: Choice) -> Trial:
        try:
            return Trial(choice, _time(*self._variant(given, choice)))
        except KernelError as error:  # that is a bug or bad input, which skipping would hide
            error.add_note(f"while tuning, with {choice}")
            raise
        except settings.SettingError:
            raise
        except CubeError as error:
            return Trial(choice, None, str(error).splitlines()[0])


def _time(variant: Variant, grid: Grid, call: Call) -> float:
    """The quickest of several launches, each of which starts from what the arrays hold now."""
    loaded, times = variant.ready(settings.current(), grid.cubes), list[float]()
    with scratch_copies(call.views, variant.binder.written) as (copies, refill):
        call.values |= copies
        launch = devices.prepare(loaded, grid.cubes, call.values_for(loaded.kernel, grid))
        deadline = time.perf_counter() + _SECONDS
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and time.perf_counter() < deadline):
                refill()
                start = time.perf_counter()
                launch()
                if call.home():
                    devices.synchronize()
                times.append(time.perf_counter() - start)
    return min(times)


def _rule(given: Any) -> Callable[[dict[str, Any]], Any]:
    if not callable(given):
        return lambda arguments: given
    names = [*inspect.signature(given).parameters]
    return lambda arguments: given(**{name: arguments[name] for name in names})


def _rounded(value: Any) -> Any:
    """What tuning tells apart: types, devices, layouts, and extents and integers up to the next power of two."""
    if type(value) is int or isinstance(value, numpy.integer):
        return max(int(value) - 1, 0).bit_length() if value > 0 else -1
    if shape := getattr(value, "shape", None):
        return value.dtype, str(getattr(value, "device", "")), _is_last_axis_adjacent(value), *map(_rounded, shape)
    if (members := members_of(value)) is not None:
        return tuple(_rounded(member) for _, member in members)
    return value if value is None or isinstance(value, str) or callable(value) else type(value).__name__


def _is_last_axis_adjacent(array: Any) -> bool:
    if callable(stride := getattr(array, "stride", None)):  # PyTorch's
        return bool(stride(-1) == 1)
    strides = getattr(array, "strides", None)
    return not strides or bool(strides[-1] == array.itemsize)


def _machine(variant: Variant, call: Call) -> object:
    if variant.device == "cuda":
        from cube_run.cuda.places import gpu_of

        return variant.signature.target, gpu_of(call.views).name
    chosen, device = settings.current(), devices.find(variant.device)
    return variant.device, chosen.threads, chosen.schedule, device.back_end and device.compiled.target_key()
