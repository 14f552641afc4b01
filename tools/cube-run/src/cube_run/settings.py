"""The settings of a launch. They are read again at each one."""

import math
import operator
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from cube_ir.diagnostics import CubeError
from cube_ir.signature import MISSING, Guard, chosen_device, current_device

VARIABLES = ("CUBE_DEVICE", "CUBE_THREADS", "CUBE_SCHEDULE", "CUBE_OPT")
SCHEDULES = ("auto", "cubes", "team")  # in the order of their numbers in the CPU ABI
MOST_THREADS = 1_024


class SettingError(CubeError, ValueError):
    pass


class Settings(NamedTuple):
    device: str
    threads: int
    schedule: str
    optimiser: str  # a shell pipeline, or empty for the built-in one


def current() -> Settings:
    _, threads, schedule, optimiser = (os.environ.get(name, "").strip() for name in VARIABLES)
    if schedule and schedule not in SCHEDULES:
        raise SettingError(f"CUBE_SCHEDULE must be one of {', '.join(SCHEDULES)}, not {schedule!r}")
    if threads and not (threads.isdecimal() and len(threads) < 10 and 1 <= int(threads) <= MOST_THREADS):
        raise SettingError(f"CUBE_THREADS must be a whole number from 1 to {MOST_THREADS}, not {threads!r}")
    count = int(threads) if threads else default_threads()
    return Settings(current_device(), count, schedule or "auto", optimiser)


def guards(variables: Iterable[str] = VARIABLES) -> tuple[Guard, ...]:
    """Guards that hold until a setting changes; none if `os.environ` is not the usual object."""
    # `os.environ[name]` is Python code that takes half a microsecond, so they read the dict behind it.
    environ: Any = os.environ
    if type(getattr(environ, "_data", None)) is not dict:
        return ()
    device = chosen_device.get()
    found = [Guard("call", chosen_device.get, None, device, partial(operator.eq, device))]
    found.append(Guard("item", vars(os), "environ", environ, lambda other: False))
    for key in map(environ.encodekey, variables):
        value = environ._data.get(key, MISSING)
        found.append(Guard("item", environ._data, key, value, partial(operator.eq, value)))
    return tuple(found)


def default_threads() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cgroup_cores(), MOST_THREADS)


@cache
def cgroup_cores(membership: str = "/proc/self/cgroup", mount: str = "/sys/fs/cgroup") -> int:
    """The tightest CPU quota of this process's control group and those above it, rounded up."""
    cores = MOST_THREADS
    with suppress(OSError, ValueError):
        for line in _read(membership).splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # A container may mount its own group as the root, so folders that are missing are passed over.
            steps = path.split("/")
            for depth in range(1, len(steps) + 1):
                with suppress(OSError, ValueError):
                    cores = min(cores, _quota(os.path.join(mount, "cpu" if controllers else "", *steps[:depth])))
    return cores


def _quota(folder: str) -> int:
    if os.path.exists(f"{folder}/cpu.max"):
        quota, period = _read(f"{folder}/cpu.max").split()
    else:
        quota, period = _read(f"{folder}/cpu.cfs_quota_us").strip(), _read(f"{folder}/cpu.cfs_period_us")
    return MOST_THREADS if quota in ("max", "-1") else max(1, math.ceil(int(quota) / int(period)))


def _read(path: str) -> str:
    with open(path) as file:
        return file.read()
