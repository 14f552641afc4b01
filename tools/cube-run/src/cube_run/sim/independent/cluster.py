"""The cubes and planes of the cluster that is running."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic, KernelError
from cube_ir.ir import Instruction, Triple
from cube_ir.nvidia.layouts import LANES, WARPGROUP
from cube_run.sim.batch import Active, Batch
from cube_run.sim.independent.clocks import DONE, Clocks
from cube_run.sim.independent.scheduler import Scheduler
from cube_run.sim.memory import Memory, allocate_shared
from cube_run.sim.plan import Plan

if TYPE_CHECKING:
    from cube_run.sim.independent.barriers import MBarrier
    from cube_run.sim.independent.hazards import Log


class Visit(NamedTuple):
    """An access to a cube's shared memory that the cube must know to be over before it ends."""

    time: int
    instruction: Instruction
    plane: Plane
    unit: int


class Cube:
    def __init__(self, cluster: Cluster, rank: int, flat: int, grid: Triple) -> None:
        units = cluster.plan.kernel.units
        self.rank = rank
        self.units = rank * units + np.arange(units)
        self.shared = allocate_shared(cluster.plan, np.zeros(LANES, np.int64))
        self.barriers: dict[int, MBarrier] = {}  # by their byte in the shared block
        self.visits: dict[int, Visit] = {}  # the latest of each agent
        self.free_registers = 0  # that its planes have given up
        self.planes = [Plane(cluster, self, flat, first, grid) for first in range(0, units, LANES)]


@dataclass
class Meeting:
    """Planes that wait for each other. `brought` has what each that has come gave."""

    instruction: Instruction
    brought: dict[Plane, Any] = field(default_factory=dict)
    over: bool = False


class Cluster:
    def __init__(self, plan: Plan, grid: Triple, cubes: Sequence[int], log: Log) -> None:
        self.plan, self.log = plan, log
        self.start = log.tick()  # all that is earlier was done by other clusters
        self.synced = self.start  # the time of the last `sync_cluster`
        self.clocks = Clocks(len(cubes) * plan.kernel.units)
        self.scheduler = Scheduler()
        self.cubes = [Cube(self, rank, flat, grid) for rank, flat in enumerate(cubes)]
        self.planes = [plane for cube in self.cubes for plane in cube.planes]
        self.meetings: dict[Hashable, Meeting] = {}
        self.queues: defaultdict[Hashable, int] = defaultdict(self.clocks.new_agents)
        self.memories: list[Memory] = []  # of the planes that have begun
        self.other_changes = 0  # those that no `Memory` counts

    @property
    def changes(self) -> int:
        """Grows whenever something changes that a plane could read."""
        return self.other_changes + sum(memory.changes for memory in self.memories)

    def check_exits(self) -> None:
        for cube in self.cubes:
            for agent, (time, instruction, plane, unit) in cube.visits.items():
                if self.clocks.known[cube.units, DONE, agent].max() < time:
                    whose = "its own" if plane.cube is cube else "another cube's"
                    fix = "wait for it before the kernel ends"
                    if len(self.cubes) > 1 and instruction.op != "tma_store":
                        fix = "end the kernel with cube.barrier.sync_cluster()"
                    message = f"this {instruction.op!r} may reach {whose} shared memory after that cube has ended"
                    raise plane.fault(message, instruction, unit, fix=fix)


class Plane:
    def __init__(self, cluster: Cluster, cube: Cube, flat: int, first: int, grid: Triple) -> None:
        self.cluster, self.cube = cluster, cube
        self.first = first  # its first unit's place in the cube
        self.units = cube.units[first : first + LANES]  # as agents
        self.batch = Batch(cluster.plan.kernel, grid, flat, 1, range(first, first + LANES))
        self.finished = False

    @property
    def active(self) -> Array:
        return self.batch.active.take(self.units)

    def warpgroup(self, instruction: Instruction) -> list[Plane]:
        """The planes that must run it together."""
        first = self.first // WARPGROUP * WARPGROUP
        if first + WARPGROUP > len(self.cube.units):
            raise self.fault(
                f"this {instruction.op!r} needs a whole warpgroup, but the cube ends in this one", instruction
            )
        return self.cube.planes[first // LANES : (first + WARPGROUP) // LANES]

    def step(self, instruction: Instruction) -> int:
        """A new time, for an instruction of the active units."""
        time, units = self.cluster.log.tick(instruction, self.batch), self.active
        self.cluster.clocks.known[units, DONE, units] = time
        return time

    def fault(self, message: str, instruction: Instruction, unit: int | None = None, *related: Diagnostic,
              notes: tuple[str, ...] = (), fix: str = "") -> KernelError:  # fmt: skip
        """`unit` is an agent of this plane; by default the first that is active."""
        batch, active = self.batch, self.batch.active
        if unit is not None:
            batch.active = Active(self.units == unit)
        first, *others = batch.finding(message, instruction, 0, *related).diagnostics
        batch.active = active
        return KernelError(first._replace(notes=notes, fix=fix), *others)

    def meet(self, key: Hashable, instruction: Instruction, expected: Callable[[], Sequence[Plane]], gift: Any = None,
             close: Callable[[list[Any]], None] = lambda gifts: None) -> list[Any]:  # fmt: skip
        """Waits for the planes that are `expected` to bring the same `key`, and gives what they all brought.

        `close` is called once with those gifts, before any plane goes on.
        """
        meetings = self.cluster.meetings
        meeting = meetings.setdefault(key, Meeting(instruction))
        meeting.brought[self] = gift

        def absent() -> list[Plane]:
            return [plane for plane in expected() if plane not in meeting.brought]

        def explain() -> KernelError:
            plane = absent()[0]
            doing = "ended without coming here" if plane.finished else "waits somewhere else"
            note = f"the plane of {plane.batch.name(plane.batch.first, plane.first)} {doing}"
            # Planes that are stuck elsewhere also hold up the cube's last barrier, which is then not to blame.
            fix = "let that plane reach this line too" if plane.finished or instruction.op.startswith("wgmma") else ""
            return self.fault(f"the wait at this {instruction.op!r} can never end", instruction, notes=(note,), fix=fix)

        self.cluster.scheduler.wait(lambda: meeting.over or not absent(), explain)
        gifts = [*meeting.brought.values()]
        if not meeting.over:
            meeting.over = True
            del meetings[key]
            close(gifts)
        return gifts


class Groups:
    """The committed groups of some queue, as the times at which they were closed."""

    def __init__(self) -> None:
        self._times: deque[int] = deque()

    def commit(self, time: int) -> None:
        self._times.append(time)

    def wait(self, pending: int) -> int:
        """The time up to which the queue is then done; 0 if that is no news."""
        time = 0
        while len(self._times) > pending:
            time = self._times.popleft()
        return time
