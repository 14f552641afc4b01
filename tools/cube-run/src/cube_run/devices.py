"""The devices. A new one is a row of `DEVICES` and a module with `load(module, kernel_name) -> Loaded`.

The module of a device that has a back end also has the functions of `Compiled`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from cube_ir.diagnostics import CubeError
from cube_ir.ir import Kernel, Module, Triple
from cube_run.arrays.view import View
from cube_run.settings import SettingError, Settings


class Loaded(Protocol):
    """A kernel that is ready to run."""

    @property
    def kernel(self) -> Kernel: ...

    def launch(self, cubes: Triple, arguments: Sequence[Any]) -> None:
        """Checks the arguments, one for each parameter, then runs in place. A fault raises `KernelError`."""


class Compiled(Protocol):
    """What a Python launch asks of a device that runs a back end's artifact."""

    def target(self, views: Mapping[str, View]) -> str:
        """What to trace for: the device's name, with an optional ":architecture"."""

    def options(self, target: str, chosen: Settings) -> dict[str, Any]:
        """The back end's options for an artifact that suits any grid."""

    def choose(self, compiled: Callable[..., Any], target: str, chosen: Settings, cubes: Triple) -> Loaded:
        """The build that one launch needs. `compiled(**options)` runs the back end and `load` once for each."""

    def target_key(self) -> object:
        """What the back end's output depends on besides its input, its options and our own code."""

    def synchronize(self) -> None:
        """Waits for queued launches, and raises their faults."""

    def status(self) -> str:
        """One line on what this machine has."""


class Device(NamedTuple):
    loader: str  # the module with `load`, imported when first used
    back_end: str = ""  # the "cube.stages" entry that makes its artifact; none if it runs the IR itself
    planner: str = ""  # the module with `plan_for`, if the device has warm launches (see warm/plan.py)

    @property
    def compiled(self) -> Compiled:
        return cast(Compiled, import_module(self.loader))


DEVICES = {
    "cpu": Device("cube_run.cpu", "llvm-cpu", "cube_run.warm.plan"),
    "sim": Device("cube_run.sim"),
    "cuda": Device("cube_run.cuda", "cpp", "cube_run.cuda.plan"),
}


def find(device: str) -> Device:
    if device not in DEVICES:
        raise SettingError(f"there is no device {device!r}; CUBE_DEVICE and cube.device take {' or '.join(DEVICES)}")
    return DEVICES[device]


def synchronize() -> None:
    """Waits for every device that has been used."""
    for device in DEVICES.values():
        if device.back_end and device.loader in sys.modules:
            device.compiled.synchronize()


def load(device: str, module: Module, kernel_name: str | None = None) -> Loaded:
    """Readies the kernel of that name, or the module's only kernel."""
    loaded: Loaded = import_module(find(device).loader).load(module, find_kernel(module, kernel_name).name)
    return loaded


def prepare(loaded: Loaded, cubes: Triple, arguments: Sequence[Any]) -> Callable[[], None]:
    """A launch to repeat and time. A device that has `prepare` checks and packs the arguments only once."""
    own = getattr(loaded, "prepare", None)
    return own(cubes, arguments) if own else partial(loaded.launch, cubes, arguments)


def find_kernel(module: Module, name: str | None) -> Kernel:
    found = [kernel for kernel in module.kernels if name in (None, kernel.name)]
    if len(found) != 1:
        problem = f"the module has no kernel '{name}'" if name else "the module does not have exactly one kernel"
        raise CubeError(f"{problem}; its kernels are: {', '.join(k.name for k in module.kernels) or 'none'}")
    return found[0]
