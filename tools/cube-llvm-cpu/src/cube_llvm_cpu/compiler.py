"""The tool's public functions, from a module to its artifacts or to one view of the compiled code."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import Artifact, Kernel, Module, Stage
from cube_ir.limits import deep_recursion
from cube_ir.ops import LOOPS
from cube_llvm_cpu import __version__, runtime
from cube_llvm_cpu.launch_function import kernel_source, small_cubes
from cube_llvm_cpu.order import sees_cube_order
from cube_llvm_cpu.source_lines import LineTable
from cube_llvm_cpu.symbols import ALLOWED, check_symbols
from cube_llvm_cpu.target import Target, find_target
from cube_lower import abi
from cube_lower.buffer_io import infer_buffer_io
from cube_lower.faults import Sites
from cube_lower.fine_controls import settle_without_cuda
from cube_lower.namer import Namer

if TYPE_CHECKING:
    from cube_llvm_cpu.llvm import Program

STAGE = Stage("cube-llvm-cpu", __version__)
SCHEDULES = ("auto", "cubes", "team")
SYMBOL_PREFIX = "cube_kernel_"


class Options(TypedDict, total=False):
    schedule: str  # one of SCHEDULES; "auto" by default
    triple: str | None  # the target is the host unless `triple` or `cpu` names another
    cpu: str | None


class LoweredKernel(NamedTuple):
    name: str  # in C, and unlike any other in the module
    manifest: abi.Manifest
    source: str  # LLVM text, before LLVM's own passes
    remarks: tuple[Diagnostic, ...]


class Lowered:
    """A module as LLVM text, from which each kind of output is made."""

    def __init__(self, module: Module, schedule: str = "auto", triple: str | None = None, cpu: str | None = None):
        if schedule not in SCHEDULES:
            raise CompileError(f"unknown schedule {schedule!r}: use one of {', '.join(SCHEDULES)}")
        self.module = module
        self.target = find_target(triple, cpu)
        namer = Namer()
        with deep_recursion():
            self.kernels = [
                _lower(kernel, namer.name(SYMBOL_PREFIX + kernel.name), schedule, self.target)
                for kernel in module.kernels
            ]

    def with_artifacts(self) -> Module:
        others = [artifact for artifact in self.module.artifacts if artifact.target != "cpu"]
        artifacts = (*others, *map(self._artifact, self.kernels))
        return replace(self.module, stages=(*self.module.stages, STAGE), artifacts=artifacts)

    def _artifact(self, kernel: LoweredKernel) -> Artifact:
        from cube_llvm_cpu import llvm

        target = self.target
        with self._program([kernel.source]) as program:
            code = program.object_code()
        check_symbols(code)
        files = {"object": code, "runtime": llvm.runtime_object(target.plain())}
        manifest, features = kernel.manifest, ",".join(sorted(target.features))
        return Artifact(manifest.kernel, "cpu", files, manifest.to_json(), abi.ABI_VERSION, target.triple, features)

    def _program(self, sources: Sequence[str] = (), unoptimised: Sequence[str] = ()) -> AbstractContextManager[Program]:
        """By default, of all the kernels."""
        from cube_llvm_cpu import llvm

        return llvm.program(sources or [kernel.source for kernel in self.kernels], self.target, unoptimised)

    def llvm_text(self) -> str:
        with self._program() as program:
            return program.text()

    def assembly(self) -> str:
        with self._program() as program:
            return program.assembly()

    def annotated_assembly(self) -> str:
        table = LineTable()
        with self._program([table.attach(kernel.source) for kernel in self.kernels]) as program:
            return table.annotate(program.assembly())

    def object_file(self) -> bytes:
        pool = runtime.source(self.target, standalone=True)
        with self._program(unoptimised=[pool]) as program:
            code = program.object_code()
        check_symbols(code, ALLOWED | runtime.declared(pool))
        return code

    def c_header(self) -> str:
        from cube_llvm_cpu.header import Launchable, write_header

        pairs = zip(self.kernels, self.module.kernels, strict=True)
        return write_header(
            [Launchable(lowered.name, lowered.manifest, kernel.cluster_dim) for lowered, kernel in pairs]
        )

    def remarks(self) -> tuple[Diagnostic, ...]:
        unique = dict.fromkeys(remark for kernel in self.kernels for remark in kernel.remarks)
        return tuple(sorted(unique, key=lambda remark: remark.location[:3] if remark.location else ("", 0, 0)))


def _lower(kernel: Kernel, symbol: str, schedule: str, target: Target) -> LoweredKernel:
    from cube_llvm_cpu.codegen import generate, prepare

    if kernel.target.partition(":")[0] not in ("", "cpu", "sim"):
        message = f"kernel '{kernel.name}' was traced for the target '{kernel.target}', so it cannot run on the CPU"
        raise CompileError(Diagnostic(message, kernel.location, fix="run cube-frontend with --target cpu"))
    kernel = infer_buffer_io(settle_without_cuda(kernel, "the CPU"))
    manifest, sites = abi.layout(kernel, "cpu", symbol), Sites()
    operations = {instruction.op for instruction in kernel.body.walk()}

    prepared = prepare(kernel, target)
    schedules = ["team"] if schedule == "team" else ["cubes"]
    has_barriers, has_loops = operations & {"sync_cube", "cube_any"}, operations & {*LOOPS}
    if schedule == "auto" and (has_barriers or (prepared.team_worthwhile and has_loops)):
        schedules.append("team")
    entries = {name: generate(prepared, name, manifest, sites) for name in schedules}
    main = entries[schedules[0]]
    details = {
        "schedules": schedules,
        "cube_cost": main.cube_cost,
        "team_worthwhile": main.team_worthwhile,
        "small_cubes": 0 if "print" in operations else small_cubes(entries),
    }
    manifest = replace(manifest, sites=sites.all())
    # With a checksum in the symbol, a header that was made for another variant of the kernel fails to link.
    exported = f"{symbol}_{zlib.crc32(manifest.to_json().encode()):08x}"
    source = kernel_source(exported, entries, sees_cube_order(kernel), target)
    manifest = replace(manifest, symbol=exported, details=details)
    return LoweredKernel(symbol.removeprefix(SYMBOL_PREFIX), manifest, source, main.remarks)


def compile_module(module: Module, **options: Unpack[Options]) -> Module:
    """The module with an artifact for each kernel."""
    return Lowered(module, **options).with_artifacts()


def llvm_text(module: Module, **options: Unpack[Options]) -> str:
    """The kernels in LLVM, after its passes."""
    return Lowered(module, **options).llvm_text()


def assembly(module: Module, **options: Unpack[Options]) -> str:
    return Lowered(module, **options).assembly()


def annotated_assembly(module: Module, **options: Unpack[Options]) -> str:
    """The assembly, with comments that give the source lines of the instructions after them."""
    return Lowered(module, **options).annotated_assembly()


def remarks(module: Module, **options: Unpack[Options]) -> tuple[Diagnostic, ...]:
    """What became slow code, in the order of the source."""
    return Lowered(module, **options).remarks()


def object_file(module: Module, **options: Unpack[Options]) -> bytes:
    """The kernels and the runtime, for a C program to link."""
    return Lowered(module, **options).object_file()


def c_header(module: Module, **options: Unpack[Options]) -> str:
    """The launchers for the object file that the same options give."""
    return Lowered(module, **options).c_header()
