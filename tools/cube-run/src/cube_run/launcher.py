"""What stands behind `k[cubes, units](...)`: picks or compiles a variant, and runs it."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from types import MethodType
from typing import TYPE_CHECKING, Any

from cube_ir.signature import Program, Signature, current_device
from cube_run import devices, host, settings
from cube_run.arrays import view_of
from cube_run.arrays.view import View
from cube_run.binding import address_width, close_pairs
from cube_run.describe import Call
from cube_run.grid import Grid
from cube_run.variant import Variant
from cube_run.warm import Route

if TYPE_CHECKING:
    from cube_run.specialized import Specialized

_MOST_SIGNATURES = 256  # for one kernel; past this the oldest is dropped, with its code
_MOST_VERSIONS = 8  # of one signature, which differ in the globals they read


class Launcher:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._variants: dict[object, list[Variant]] = {}
        self._by_grid = Route(partial(self._launch, Grid.of))
        self._by_extent = Route(partial(self._launch, Grid.over))

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        # A bound method is the cheapest way to put the grid before the arguments, and it needs no table of grids.
        return MethodType(self._by_grid.call, () if grid is None else grid)

    def over(self, extent: Any) -> Callable[..., None]:
        return MethodType(self._by_extent.call, () if extent is None else extent)

    def specialize(self, cubes: Any, units: Any, /, *args: Any, **kwargs: Any) -> "Specialized":
        """The variant that `self[cubes, units](...)` would run or, if `units` is None, `self.over(cubes)(...)`."""
        from cube_run.specialized import Specialized

        grid = Grid.over(cubes) if units is None else Grid.of((cubes, units))
        chosen, call = settings.current(), Call(self.program, args, kwargs)
        variant = self.variant(grid, chosen, call)
        variant.binder.bind(grid.cubes, call.values_for(variant.kernel, grid))
        launch = partial(self.over(cubes) if units is None else self[cubes, units], *args, **kwargs)
        return Specialized(self.program, variant, chosen, launch, call)

    def tuner(self, cubes: Any, units: Any, constants: dict[str, Any]) -> Any:
        """What `@cube.autotune` launches with."""
        from cube_run.tuning import Tuner

        return Tuner(self, cubes, units, constants)

    @staticmethod
    def synchronize() -> None:
        """Waits for the launches that are queued on a GPU, and raises their faults."""
        devices.synchronize()

    @staticmethod
    def target_of(array: Any) -> str:
        """What a launch on this array would be compiled for."""
        if (view := view_of("array", array)) is None:
            raise TypeError(f"cube.target_of takes an array, not a {type(array).__name__}")
        return _target(view.place.device if view.place else current_device(), {"array": view})

    @staticmethod
    def cache_by_layout(function: Callable[..., Any], front: partial[Any]) -> None:
        """Makes `front` lead to a new cache of the function's results."""
        from cube_run.warm.by_layout import LayoutCache

        LayoutCache(function, front)

    def _launch(self, read_grid: Callable[[Any], Grid], key: Any, /, *args: Any, **kwargs: Any) -> None:
        """The Python path."""
        grid, chosen, call = read_grid(key), settings.current(), Call(self.program, args, kwargs)
        variant = self.variant(grid, chosen, call)
        loaded = variant.ready(chosen, grid.cubes)
        loaded.launch(grid.cubes, call.values_for(loaded.kernel, grid))
        variant.python_launches += 1
        if (planner := devices.find(variant.device).planner) and _worth_planning(variant.python_launches):
            plan_for = import_module(planner).plan_for
            if plan := plan_for(self.program, variant.guards, loaded, chosen, call, key, grid):
                (self._by_extent if grid.extent else self._by_grid).add(plan)

    def variant(self, grid: Grid, chosen: settings.Settings, call: Call) -> Variant:
        target = _target(call.home() or chosen.device, call.views)
        width = address_width(call.views.values(), math.prod(grid.cubes) * math.prod(grid.cube_dim))
        signature = Signature(call.arguments, grid.cube_dim, True, width, target, grid.extent is not None)
        variant = self._lookup(signature, call, chosen.optimiser)
        # Only a trace tells which arrays are written, and overlap among the others breaks no promise.
        if any(not variant.binder.written.isdisjoint(pair) for pair in close_pairs(call.views)):
            variant = self._lookup(signature._replace(no_overlap=False), call, chosen.optimiser)
        return variant.suited_to(call.values)

    def _lookup(self, signature: Signature, call: Call, optimiser: str) -> Variant:
        key = call.key, signature[1:], optimiser
        if variant := self._fresh(key):
            return variant
        with host.COMPILING:
            if not (variant := self._fresh(key)):
                variant = Variant(self.program.trace(signature), signature, optimiser)
                self._variants[key] = [variant, *self._variants.pop(key, ())][:_MOST_VERSIONS]
                if len(self._variants) > _MOST_SIGNATURES:
                    del self._variants[next(iter(self._variants))]
            return variant

    def _fresh(self, key: object) -> Variant | None:
        return next((variant for variant in self._variants.get(key, ()) if variant.is_fresh()), None)


def _target(name: str, views: Mapping[str, View]) -> str:
    device = devices.find(name)
    return device.compiled.target(views) if device.back_end else name


def _worth_planning(launches: int) -> bool:
    """A kernel that is launched once never pays for the dispatcher, and calls that no plan helps seldom try again."""
    return 1 < launches <= 16 or launches % 61 == 0  # a prime, so that each of several alternating calls gets a turn
