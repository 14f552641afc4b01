"""Writes the plan for calls like one that the Python path has just launched.

A plan must agree only to calls that the Python path would accept and send to the same code.
"""

import ctypes
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

from cube_ir import limits
from cube_ir.ir import Triple
from cube_ir.signature import (
    EXTENT_PARAMETERS,
    Argument,
    ArrayArgument,
    ConstArgument,
    GroupArgument,
    Guard,
    Program,
)
from cube_ir.types import F32, F64, SCALARS, U64, Scalar
from cube_lower.abi import FAULT_FIELDS
from cube_run import cpu, host, settings
from cube_run.binding import check_number, close_pairs
from cube_run.describe import Call, members_of
from cube_run.grid import Grid
from cube_run.settings import Settings
from cube_run.warm import Plan
from cube_run.warm.array_steps import ArraySteps
from cube_run.warm.native import Dispatcher, dispatcher
from cube_run.warm.steps import ARGUMENTS, WORD, Plannable, Steps, Unplannable

_BOUND = limits.ADDRESS_BOUND[32]
_Loaded = TypeVar("_Loaded", bound=Plannable)


class Planner(ABC, Generic[_Loaded]):
    """The steps that every device's plans share."""

    array_steps = ArraySteps

    @classmethod
    def plan_for(cls, program: Program, guards: Iterable[Guard], loaded: _Loaded, chosen: Settings, call: Call,
                 key: Any, grid: Grid) -> Plan | None:  # fmt: skip
        """`key` is the grid as the caller wrote it. None if such calls must stay on the Python path."""
        with host.COMPILING:
            native = dispatcher()
        watching = settings.guards()
        if not (native and watching) or settings.current() != chosen:
            return None
        try:
            return cls(native, loaded, call).plan(program, key, grid, chosen, (*watching, *guards))
        except Unplannable:
            return None

    def __init__(self, native: Dispatcher, loaded: _Loaded, call: Call) -> None:
        self.loaded, self.call = loaded, call
        self.steps = steps = Steps(native, 1 + len(call.args) + len(call.kwargs))
        self.cubes = steps.reserve(4)  # with their product
        self.buffers = steps.reserve(len(loaded.manifest.buffers))
        self.info = steps.reserve(loaded.manifest.info_bytes // WORD)
        self.scalars = {entry.name: entry for entry in loaded.manifest.info if entry.kind == "scalar"}
        self.arrays: dict[str, tuple[int, Any]] = {}  # each one's place in the frame, and its value this time

    def plan(self, program: Program, key: Any, grid: Grid, chosen: Settings, guards: Iterable[Guard]) -> Plan:
        kernel = self.loaded.kernel
        if kernel.address_width != 32 or kernel.cluster_dim != (1, 1, 1) or 0 in grid.cubes:
            raise Unplannable
        places = self._call_shape(program)
        if grid.extent:
            self._extent(key, grid.cube_dim)
        else:
            self._grid(key, grid.cube_dim)
        self.steps.add("cubes_within", self.cubes, self.cubes + 3 * WORD, *self._cube_range(grid, chosen))
        for name, argument in self.call.arguments:
            self._argument(name, argument, self.call.given[name], places[name])
        # Guards may run any Python, so they come before the steps that read addresses.
        for guard in guards:
            self.steps.guard(guard)
        self._arrays()
        self._launch(chosen)
        return self.steps.finish()

    def _call_shape(self, program: Program) -> dict[str, int]:
        """Checks the number of arguments and the keywords, and gives each parameter's place in the frame."""
        steps, parameters = self.steps, program.parameters.parameters
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()):
            raise Unplannable
        steps.call_shape(1 + len(self.call.args), tuple(self.call.kwargs))
        given = [*parameters][: len(self.call.args)] + [*self.call.kwargs]
        places = {name: ARGUMENTS + place * WORD for place, name in enumerate(given, 1)}
        for name in parameters.keys() - places.keys():
            places[name] = steps.reserve()
            steps.add("set_word", 0, places[name], steps.keep(parameters[name].default))
        return places

    def _axes(self, value: Any, place: int) -> list[int]:
        if isinstance(value, list):
            raise Unplannable
        return self.steps.unpack(place, len(value)) if isinstance(value, tuple) else [place]

    def _counts(self, value: Any, place: int, target: int) -> None:
        """Reads an integer or a tuple of them into three words."""
        for axis, source in itertools.zip_longest(range(3), self._axes(value, place)):
            if source is None:
                self.steps.add("set_word", 0, target + axis * WORD, 1)
            else:
                self.steps.add("integer", source, target + axis * WORD, 1, _BOUND - 1, WORD)

    def _grid(self, key: Any, cube_dim: Triple) -> None:
        cubes, units = self.steps.unpack(ARGUMENTS, 2)
        self._counts(key[0], cubes, self.cubes)
        for source, size in zip(self._axes(key[1], units), cube_dim, strict=False):
            self.steps.add("integer", source, self.steps.reserve(), size, size, WORD)

    def _extent(self, key: Any, cube_dim: Triple) -> None:
        offsets = [self.info + self.scalars[name].offset for name in EXTENT_PARAMETERS if name in self.scalars]
        if not offsets or offsets != [offsets[0] + axis * WORD for axis in range(3)]:
            raise Unplannable
        self._counts(key, ARGUMENTS, offsets[0])
        for axis, offset in enumerate(offsets):
            self.steps.add("cover", offset, self.cubes + axis * WORD, cube_dim[axis])

    def _cube_range(self, grid: Grid, chosen: Settings) -> tuple[int, int]:
        """The fewest and the most cubes that the plan serves."""
        return 1, (_BOUND - 1) // self.loaded.kernel.units

    def _argument(self, name: str, argument: Argument, value: Any, place: int) -> None:
        self.steps.add("has_type", place, 0, self.steps.keep(type(value)))
        if isinstance(argument, ConstArgument):
            self.steps.constant(value, place)
        elif isinstance(argument, ArrayArgument):
            self.arrays[name] = place, value
        elif isinstance(argument, GroupArgument):
            self._group(name, argument, value, place)
        elif argument.complex:
            for part in ("real", "imag"):
                self._number(f"{name}.{part}", value.real, self.steps.fetch(place, part))
        else:
            self._number(name, value, place)

    def _group(self, name: str, group: GroupArgument, value: Any, place: int) -> None:
        members = members_of(value)
        if not members:
            self.steps.constant(value, place)
            return
        if isinstance(value, tuple):
            places = self.steps.unpack(place, len(members))
        else:
            places = [self.steps.fetch(place, member) for member, _ in members]
        for (member, argument), (_, item), at in zip(group.members, members, places, strict=True):
            self._argument(f"{name}.{member}", argument, item, at)

    def _number(self, name: str, value: Any, place: int) -> None:
        if name not in self.scalars:
            return
        type, target = SCALARS[self.scalars[name].type], self.info + self.scalars[name].offset
        if type in (F32, F64):
            self.steps.add(f"float{type.bits}", place, target)
        elif type.is_float or not hasattr(value, "__index__"):
            self.steps.add("converted", place, target, self.steps.keep(_converter(name, type)), type.size)
        elif type is U64:
            self.steps.add("unsigned64", place, target)
        else:
            self.steps.add("integer", place, target, type.lowest, type.highest, type.size)

    def _arrays(self) -> None:
        written, views = self.loaded.binder.written, self.call.views
        reader = self.array_steps(self.steps, self.loaded, self.buffers, self.info)
        if self.arrays.keys() != {buffer.name for buffer in self.loaded.manifest.buffers}:
            raise Unplannable
        arrays = {name: reader.read(name, views[name], *found) for name, found in self.arrays.items()}
        close = {*close_pairs(views)}
        for pair in itertools.combinations(views, 2):
            if not written.isdisjoint(pair):
                self.steps.add("overlap", arrays[pair[0]], arrays[pair[1]], pair in close)
        reader.note_writes()

    @abstractmethod
    def _launch(self, chosen: Settings) -> None:
        """The last step."""


class _CpuPlanner(Planner[cpu.CpuKernel]):
    def _cube_range(self, grid: Grid, chosen: Settings) -> tuple[int, int]:
        least, most = super()._cube_range(grid, chosen)
        if team_below := self.loaded.team_below(chosen):
            x, y, z = grid.cubes
            least, most = (1, min(most, team_below - 1)) if x * y * z < team_below else (team_below, most)
        return least, most

    def _launch(self, chosen: Settings) -> None:
        if self.loaded.prints:
            raise Unplannable
        steps, options = self.steps, cpu.options_for(chosen, self.call.views.values())
        steps.keep(options)
        small = self.loaded.manifest.details.get("small_cubes", 0)
        fail = steps.keep(partial(_fail, self.loaded))  # which also keeps the kernel's code loaded
        words = self.loaded.address, self.info, ctypes.addressof(options), min(small, _BOUND), fail
        steps.add("launch", self.cubes, self.buffers, *words)


plan_for = _CpuPlanner.plan_for


def _converter(name: str, type: Scalar) -> Callable[[Any], int]:
    """From a number to its bits, as the Python path rounds it. That is slow, so recent answers are kept."""
    recent = lru_cache(64)(lambda number, sign: check_number(name, type, number).bits)
    return lambda number: recent(number, math.copysign(1, number))  # -0.0 equals 0.0


def _fail(loaded: cpu.CpuKernel, status: int, cubes: int, fault: int) -> None:
    record = (ctypes.c_int64 * len(FAULT_FIELDS)).from_address(fault)
    loaded.fail(status, *(ctypes.c_int64 * 3).from_address(cubes), *record)
