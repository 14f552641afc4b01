"""Runs the comparisons in a child process, so that a crash or a hang in native code is one more failure."""

import multiprocessing
import signal
import traceback
from collections.abc import Sequence
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from integration_tests.fuzz.aggregates import TANGLED
from integration_tests.fuzz.comparison import Difference
from integration_tests.fuzz.stages import STAGES, Trial, build_cpp

from cube_ir.diagnostics import CompileError, CubeError

_CPU_SECONDS, _SECONDS = 15, 120  # for one stage


class Failure(NamedTuple):
    stage: str
    kind: str  # the same for all the cases that show one bug
    details: str

    def __str__(self) -> str:
        return f"{self.stage}: {self.kind}\n{self.details}"


class Worker:
    def __enter__(self) -> "Worker":
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def first_failure(self, source: str, stages: Sequence[str], cpu_seconds: float = _CPU_SECONDS) -> Failure | None:
        for stage in dict.fromkeys(("frontend", "sim", *stages)):
            if failure := self.ask(stage, cpu_seconds, _compare, stage, source):
                return failure
        return None

    def expect_cpp(self, sources: list[str]) -> None:
        """Makes the `cpp` stage quick for these cases."""
        self.ask("cpp", _SECONDS, build_cpp, sources)

    def ask(self, stage: str, cpu_seconds: float, *call: object) -> Failure | None:
        self._pipe.send((cpu_seconds, *call))
        try:
            return self._pipe.recv() if self._pipe.poll(_SECONDS) else self._restart(stage)
        except EOFError:
            return self._restart(stage)

    def _restart(self, stage: str) -> Failure:
        self.__exit__()
        status = self._process.exitcode
        self.__enter__()
        hung = status in (-signal.SIGPROF, -signal.SIGKILL)
        return Failure(stage, "it does not end" if hung else f"the process dies with status {status}", "")


def _serve(pipe: Connection) -> None:
    while True:
        cpu_seconds, function, *arguments = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # the signal ends the process, even inside a kernel
        pipe.send(function(*arguments))


_latest_trial = lru_cache(maxsize=1)(Trial)


def _compare(stage: str, source: str) -> Failure | None:
    try:
        STAGES[stage](_latest_trial(source))
    except Difference as difference:
        return Failure(stage, *difference.args)
    except Exception as error:
        if isinstance(error, CompileError) and error.diagnostics[0].message.endswith("does not fit in i64"):
            return None  # the case's own mistake: a compile-time int outgrew 64 bits
        if isinstance(error, CompileError) and TANGLED in source and "by another name" in error.diagnostics[0].message:
            return None
        return Failure(stage, kind_of(error), "".join(traceback.format_exception(error, limit=-4)))
    return None


def kind_of(error: Exception) -> str:
    if isinstance(error, CubeError):
        words = error.diagnostics[0].message.split()
        return f"{type(error).__name__}: {' '.join(word for word in words[:8] if word.isalpha())}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} of {Path(frame.filename).name}"
