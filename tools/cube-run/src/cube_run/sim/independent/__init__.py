"""Runs kernels that have asynchronous ops: one cluster at a time, each plane advancing on its own.

An asynchronous op does all its work when it is issued, but under an agent of its own. No unit knows of that agent's
accesses until it has waited for them, so every use that could see the op unfinished is a fault.

| File | Job |
|---|---|
| `scheduler` | Takes turns among the planes, and finds waits and spins that can never end |
| `clocks`, `hazards` | What each unit knows to be done, and the accesses that this leaves unordered |
| `cluster` | The state that the planes share |
| `barriers`, `copies`, `warpgroups` | The ops |
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from cube_ir.arrays import Array
from cube_ir.ir import Constant, Region, Triple, Value
from cube_run.arrays.view import View
from cube_run.sim.independent.barriers import Barriers
from cube_run.sim.independent.cluster import Cluster, Plane
from cube_run.sim.independent.copies import Copies
from cube_run.sim.independent.hazards import Hazards, Log
from cube_run.sim.independent.scheduler import Cycle
from cube_run.sim.independent.warpgroups import Warpgroups
from cube_run.sim.interpreter import Interpreter
from cube_run.sim.memory import Storage, allocate_locals
from cube_run.sim.plan import Plan
from cube_run.sim.spins import FIRST_LOOK, SpinWatch

Arguments = Mapping[Value, View | Constant]


def launch(plan: Plan, grid: Triple, arguments: Arguments, storages: Mapping[Value, Storage]) -> None:
    if "fence" in plan.ops:  # then cubes may order their accesses by atomics, which the clocks do not follow
        for storage in storages.values():
            storage.history = None
    log, shape = Log(), plan.kernel.cluster_dim
    for corner in itertools.product(*(range(0, grid[axis], shape[axis]) for axis in (2, 1, 0))):
        members = itertools.product(*map(range, shape[::-1]))
        cubes = [int(np.ravel_multi_index(np.add(corner, member), grid[::-1])) for member in members]
        cluster = Cluster(plan, grid, cubes, log)
        cluster.scheduler.run([partial(_run, plane, arguments, storages) for plane in cluster.planes])
        cluster.check_exits()


def _run(plane: Plane, arguments: Arguments, storages: Mapping[Value, Storage]) -> None:
    with np.errstate(all="ignore"):
        PlaneInterpreter(plane, arguments, storages).run(plane.batch.kernel.body)
    plane.finished = True


class PlaneInterpreter(Interpreter):
    def __init__(self, plane: Plane, arguments: Arguments, storages: Mapping[Value, Storage]) -> None:
        plan, hazards = plane.cluster.plan, Hazards(plane)
        storages = {**storages, **plane.cube.shared, **allocate_locals(plan, plane.batch)}
        super().__init__(plan, plane.batch, arguments, storages, hazards)
        self._cluster, self._scheduler = plane.cluster, plane.cluster.scheduler
        self._cluster.memories.append(self._memory)
        barriers = Barriers(plane)
        self.handlers |= barriers.handlers
        self.handlers |= Copies(plane, hazards, barriers, self._views).handlers
        self.handlers |= Warpgroups(plane, hazards, self.handlers).handlers

    def run(self, region: Region, arguments: Sequence[Array] = (), leave: Callable[..., bool] = bool) -> list[Array]:
        self._scheduler.stop_if_cancelled()
        return super().run(region, arguments, leave)

    def _is_stuck(self, watch: SpinWatch, iteration: int, carried: list[Array]) -> bool:
        if iteration % FIRST_LOOK == 0:  # it may be polling for what another plane has yet to do
            self._scheduler.pause()
        changes = self._cluster.changes
        since = watch.repeats_since(iteration, changes, carried, self._scheduler.now())
        return since is not None and self._scheduler.is_stuck(Cycle(since, changes))
