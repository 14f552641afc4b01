"""Finds loops that can never end.

A loop is stuck once it is back in a state that it was in before, with no change to memory in between: nothing
else runs meanwhile, for earlier cubes are done, and later cubes and the cube's other units promise no progress.
Where planes run on their own, that must hold of them all at once, which `independent.scheduler` decides.
"""

from dataclasses import replace

from cube_ir.arrays import Array
from cube_ir.diagnostics import Diagnostic, KernelError
from cube_ir.ir import Instruction, Region
from cube_lower.dead_code import live_nodes
from cube_run.sim.batch import Batch

FIRST_LOOK = 64  # iterations; most loops end before it and cost nothing


class SpinWatch:
    """Keeps the state at each power of two of the iterations, so a cycle of any length is met."""

    def __init__(self, loop: Instruction, batch: Batch) -> None:
        self._loop = loop
        self._batch = batch
        self._slots: list[int] = []
        self._kept_progress, self._kept_values, self._kept_time = (0, 0), [b""], 0

    def repeats_since(self, iteration: int, changes: int, carried: list[Array], now: int = 0) -> int | None:
        """The `now` of an earlier iteration that began in this same state, if one is known."""
        progress, since = (changes, self._batch.active.count), None
        if iteration == FIRST_LOOK:
            # A count of the attempts that only matters after the loop is no progress.
            live = live_nodes(replace(self._batch.kernel, body=Region([], [self._loop])), self._loop)
            self._slots = [slot for slot, value in enumerate(self._loop.regions[0].arguments) if value in live]
        elif progress == self._kept_progress and self._values(carried) == self._kept_values:
            since = self._kept_time
        if iteration.bit_count() == 1:
            self._kept_progress, self._kept_values, self._kept_time = progress, self._values(carried), now
        return since

    def _values(self, carried: list[Array]) -> list[bytes]:
        return [self._batch.active.take(carried[slot]).tobytes() for slot in self._slots]

    def stuck(self) -> KernelError:
        reads = [each for each in self._loop.regions[0].walk() if each.op.startswith("atomic") or each.op == "load"]
        reads.sort(key=lambda each: each.op == "load")
        error = self._batch.finding("this loop is stuck: it repeats without changing anything", self._loop, 0)
        return KernelError(*error.diagnostics, *map(_blame, reads[:1]))


def _blame(read: Instruction) -> Diagnostic:
    if read.op == "load":
        fix = "to wait for an earlier cube, use cube.atomic_load here and cube.atomic_store there"
        return Diagnostic("a plain read need never see another unit's write", read.location, fix=fix)
    note = "a cube may wait only on an earlier cube, and units of one cube only at a barrier"
    return Diagnostic("no unit that is sure to run changes what this reads", read.location, (note,))
