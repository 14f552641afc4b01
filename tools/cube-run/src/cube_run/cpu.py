"""The `cpu` device: loads an artifact of cube-llvm-cpu and calls it."""

import ctypes
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, c_int32, c_int64, c_uint64, c_void_p
from functools import cache
from typing import Any

from cube_ir.diagnostics import CubeError
from cube_ir.ir import Artifact, Kernel, Module, Triple
from cube_ir.types import SCALARS
from cube_lower.abi import FAULT_FIELDS
from cube_lower.faults import fault_error
from cube_run import host, openmp, settings
from cube_run.arrays.view import View
from cube_run.binding import Binder, pack_info, read_manifest
from cube_run.devices import find_kernel
from cube_run.grid import cube_counts
from cube_run.printing import from_bits, write_print

_FAULTED, _OUT_OF_MEMORY, _INTERRUPTED = 1, 2, 3
_Print = CFUNCTYPE(None, c_void_p, c_int32, POINTER(c_uint64))
_Entry = CFUNCTYPE(c_int32, *[c_void_p] * 5)  # ctypes releases the GIL around the call


class _Options(ctypes.Structure):
    _fields_ = (
        ("threads", c_int32),
        ("schedule", c_int32),
        ("print", _Print),
        ("context", c_void_p),
        ("openmp", c_void_p),
    )


def options_for(chosen: settings.Settings, views: Iterable[View]) -> _Options:
    return _Options(chosen.threads, settings.SCHEDULES.index(chosen.schedule), openmp=openmp.functions_for(views))


def load(module: Module, kernel_name: str) -> "CpuKernel":
    for artifact in module.artifacts:
        if (artifact.kernel, artifact.target) == (kernel_name, "cpu"):
            return CpuKernel(find_kernel(module, kernel_name), artifact)
    raise CubeError(f"kernel '{kernel_name}' has no CPU code; pipe it through cube-llvm-cpu, or use the sim device")


def target(views: Mapping[str, View]) -> str:
    return "cpu"


def options(target: str, chosen: settings.Settings) -> dict[str, Any]:
    return {"schedule": chosen.schedule}


def synchronize() -> None:
    """Nothing is queued: a launch returns when it is done."""


def status() -> str:
    here = host.processor()
    return f"{here.name} ({here.triple}), {settings.current().threads} threads"


def target_key() -> object:
    import llvmlite

    return host.processor(), llvmlite.__version__


def choose(compiled: Callable[..., "CpuKernel"], target: str, chosen: settings.Settings, cubes: Triple) -> "CpuKernel":
    """Compiles for teams only once a launch needs them."""
    if chosen.schedule != "team":
        kernel = compiled(schedule="cubes")
        if not 0 < math.prod(cubes) < kernel.team_below(chosen):
            return kernel
    return compiled(schedule="team")


@cache
def _runtime(code: bytes) -> host.Library:
    """The thread pool. It is never unloaded, for its threads last as long as the process."""
    library = host.Library("the thread pool", code, ["cube_watch_interrupts"])
    CFUNCTYPE(None, c_int32)(library.addresses["cube_watch_interrupts"])(1)  # Ctrl-C now stops running kernels
    return library


class CpuKernel:
    """Its code is unloaded when it is dropped."""

    def __init__(self, kernel: Kernel, artifact: Artifact) -> None:
        with host.COMPILING:
            self.manifest = read_manifest(kernel, artifact)
            _check_artifact(artifact)
            runtime, symbol = _runtime(artifact.files["runtime"]), self.manifest.symbol
            self._library = host.Library(f"kernel '{kernel.name}'", artifact.files["object"], [symbol], runtime)
        self.kernel = kernel
        self.binder = Binder(kernel)
        self.address = self._library.addresses[symbol]
        self.prints = any(site.kind == "print" for site in self.manifest.sites)
        self._entry = _Entry(self.address)

    def team_below(self, chosen: settings.Settings) -> int:
        """With fewer cubes than this, teams should share them."""
        worthwhile = chosen.schedule == "auto" and self.manifest.details.get("team_worthwhile")
        return chosen.threads // 2 + 1 if worthwhile else 0  # a team is at least two threads

    def launch(self, cubes: Triple, arguments: Sequence[Any]) -> None:
        self.prepare(cubes, arguments)()

    def prepare(self, cubes: Triple, arguments: Sequence[Any]) -> Callable[[], None]:
        """Checks and packs the arguments. The result launches on them, each time that it is called."""
        chosen = settings.current()
        bound = self.binder.bind(cubes, arguments)
        cubes = cube_counts(cubes)
        if 0 in cubes:
            return lambda: None
        views = [value for value in bound.values() if isinstance(value, View)]
        buffers = (c_void_p * len(views))(*(view.address for view in views))
        info = (c_int64 * (self.manifest.info_bytes // 8)).from_buffer_copy(pack_info(self.manifest, bound))
        counts, fault = (c_int64 * 3)(*cubes), (c_int64 * len(FAULT_FIELDS))()
        launch_options = options_for(chosen, views)
        print_errors: list[BaseException] = []
        if self.prints:
            launch_options.print = _Print(lambda _, site, bits: self._print(site, bits, print_errors))

        def run() -> None:
            self.binder.note_writes(bound)
            status = self._entry(buffers, info, counts, fault, ctypes.byref(launch_options))
            if print_errors:
                raise print_errors.pop()
            if status:
                self.fail(status, *cubes, *fault)

        return run

    def fail(self, status: int, x: int, y: int, z: int, site: int, *record: int) -> None:
        """Raises the error for a status other than 0, given the cube counts and the fault record."""
        if status == _INTERRUPTED:
            raise KeyboardInterrupt
        if status == _OUT_OF_MEMORY:
            raise MemoryError(f"kernel '{self.kernel.name}' could not get memory for its shared and local arrays")
        if status != _FAULTED or not 0 < site <= len(self.manifest.sites):
            raise CubeError(f"kernel '{self.kernel.name}' ended with status {status} at the unknown site {site}")
        raise fault_error(self.kernel.name, (x, y, z), self.kernel.cube_dim, self.manifest.sites[site - 1], *record)

    def _print(self, number: int, bits: Any, errors: list[BaseException]) -> None:
        # ctypes would report an exception here and drop it, once for every unit.
        try:
            if not errors:
                site = self.manifest.sites[number - 1]
                write_print(site, [from_bits(SCALARS[type], bits[place]) for place, type in enumerate(site.types)])
        except BaseException as error:
            errors.append(error)


def _check_artifact(artifact: Artifact) -> None:
    built, here = f"kernel '{artifact.kernel}' was compiled", host.processor()
    if _platform(artifact.triple) != _platform(here.triple):
        raise CubeError(f"{built} for {artifact.triple}, but this machine is {here.triple}")
    needed = {feature.removeprefix("+") for feature in artifact.features.split(",") if feature[:1] not in ("", "-")}
    if missing := sorted(needed.difference(here.features)):
        raise CubeError(f"{built} for a processor with {', '.join(missing)}, which this one lacks")
    if missing := sorted({"object", "runtime"}.difference(artifact.files)):
        raise CubeError(f"the CPU artifact of kernel '{artifact.kernel}' lacks its {missing[0]} file")


def _platform(triple: str) -> tuple[str, str]:
    """The architecture and system of a triple, whose vendor and versions do not matter."""
    parts = host.llvm().get_triple_parts(triple)
    return parts.Arch, parts.OS.replace("macosx", "darwin")
