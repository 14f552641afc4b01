"""Runs each plane until it must wait, then the next that can go on.

A plane is a thread only so that it can pause inside the interpreter. One runs at a time, in a fixed order.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cube_ir.diagnostics import KernelError


class Wait(NamedTuple):
    ready: Callable[[], bool]
    explain: Callable[[], KernelError]  # for when it never will be
    began: int


class Cycle(NamedTuple):
    """A plane has come back to an earlier state, and will go on doing so until memory changes."""

    began: int
    changes: int  # the count of memory's changes, all through it


class _Cancelled(BaseException):
    pass


class _Task:
    def __init__(self) -> None:
        self.turn = threading.Semaphore(0)
        self.wait: Wait | None = None
        self.cycle: Cycle | None = None  # its latest
        self.done = False

    def is_idle_since(self, cycle: Cycle) -> bool:
        if self.cycle and self.cycle.changes == cycle.changes and self.cycle.began >= cycle.began:
            return True
        return bool(self.wait and self.wait.began < cycle.began and not self.wait.ready())


class Scheduler:
    def __init__(self) -> None:
        self._paused = threading.Semaphore(0)
        self._current = _Task()
        self._tasks: list[_Task] = []
        self.now = itertools.count().__next__
        self._failure: BaseException | None = None
        self._cancelled = False

    def run(self, bodies: Sequence[Callable[[], None]]) -> None:
        self._tasks = tasks = [_Task() for _ in bodies]
        threads = []
        try:
            for task, body in zip(tasks, bodies, strict=True):
                threads.append(threading.Thread(target=self._live, args=(task, body), daemon=True))
                threads[-1].start()
            while left := [task for task in tasks if not task.done]:
                if not sum(map(self._give_turn, left)):
                    raise _deadlock([task.wait for task in left if task.wait])
        finally:
            self._cancelled = True
            for task, thread in zip(tasks, threads, strict=False):
                task.turn.release()
                thread.join()

    def wait(self, ready: Callable[[], bool], explain: Callable[[], KernelError]) -> None:
        """Pauses the running plane until `ready()`."""
        if not ready():
            self._current.wait = Wait(ready, explain, self.now())
            self.pause()

    def pause(self) -> None:
        """Lets the other planes have a turn."""
        task = self._current
        self._paused.release()
        task.turn.acquire()
        self.stop_if_cancelled()

    def is_stuck(self, cycle: Cycle) -> bool:
        """Notes the running plane's cycle, and says whether no plane can ever do anything new.

        That is so if, within this cycle, each has gone round one of its own or has slept with nothing to stir it.
        """
        self._current.cycle = cycle
        return all(task.done or task.is_idle_since(cycle) for task in self._tasks)

    def stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise _Cancelled

    def _give_turn(self, task: _Task) -> bool:
        if task.wait and not task.wait.ready():
            return False
        self._current, task.wait = task, None
        task.turn.release()
        self._paused.acquire()
        if self._failure:
            raise self._failure
        return True

    def _live(self, task: _Task, body: Callable[[], None]) -> None:
        task.turn.acquire()
        try:
            self.stop_if_cancelled()
            body()
        except BaseException as error:
            self._failure = error
        task.done = True
        self._paused.release()


def _deadlock(waits: list[Wait]) -> KernelError:
    """One diagnostic for each line at which planes are stuck, those that say most first."""
    found = [wait.explain().diagnostics[0] for wait in sorted(waits, key=lambda wait: wait.began)]
    found.sort(key=lambda diagnostic: not diagnostic.fix)
    by_line = {diagnostic.location or diagnostic.notes: diagnostic for diagnostic in reversed(found)}
    return KernelError(*(diagnostic for diagnostic in found if diagnostic in by_line.values()))
