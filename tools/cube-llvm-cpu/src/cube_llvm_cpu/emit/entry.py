"""The function that the thread pool calls: it unpacks the arguments and loops over a range of cubes."""

from typing import NamedTuple

from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Instruction, Kernel, Value
from cube_ir.ops import OPS, Scope
from cube_ir.types import BOOL, I64, SCALARS
from cube_llvm_cpu.emit.checks import fault_exits
from cube_llvm_cpu.emit.control import emit_barrier, emit_instructions
from cube_llvm_cpu.emit.function import Function, Register, element_of, i64, literal
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.machine import CACHE_LINE, Machine
from cube_llvm_cpu.emit.pieces import wrapping_values
from cube_llvm_cpu.emit.totals import MOST_TOTALS, Totals
from cube_llvm_cpu.passes.neighbours import find_neighbours
from cube_llvm_cpu.passes.shapes import find_shapes
from cube_llvm_cpu.passes.totals import accumulated_arrays
from cube_llvm_cpu.passes.widths import WIDEST_GANG
from cube_lower.abi import Manifest
from cube_lower.faults import Sites
from cube_lower.shared_memory import allocation_bytes
from cube_lower.structure import used_values
from cube_lower.uniformity import dependents

#: Values kept across barriers go on the stack up to this size, for there LLVM can move them into registers.
_MOST_STACK_BYTES = 24 << 10
_PARAMETERS = (
    "ptr %info, ptr %cubes, ptr %launch, ptr{} %scratch, i64 %first, i64 %last, ptr %team, i64 %rank, i64 %size"
)
_NO_LIBRARY_CALLS = '"no-builtins"'  # a call of memcpy is slower than the few vectors that a tile's row takes
_RUNTIME = {
    "cube_fault": "declare void @cube_fault(ptr, i64, i64, i64, i64, i64)",
    "cube_print": "declare void @cube_print(ptr, i32, ptr)",
    "sync_cube": "declare i1 @sync_cube(ptr, ptr, i64)",
}


class Emitted(NamedTuple):
    definitions: str
    declarations: frozenset[str]
    scratch_bytes: int
    remarks: tuple[Diagnostic, ...]


def emit_entry(
    kernel: Kernel, symbol: str, machine: Machine, manifest: Manifest, sites: Sites, *, team: bool, swapped: bool
) -> Emitted:
    """With `swapped`, the kernel's x is the launch's y, and its y the launch's x."""
    entry = _Entry(kernel, Function(symbol), machine, manifest, sites, team=team, swapped=swapped)
    if not team:
        entry.start_totals()
    entry.emit_cubes()
    for totals in entry.gang.totals.values():
        totals.publish(entry.code)
    code, padding = entry.code, _whole_lines(entry.gang.overreach)
    code.start.append(f"  %arrays = getelementptr i8, ptr %scratch, i64 {padding}")

    # `noalias` also promises that no other thread writes what this call touches.
    ordered = team or any(OPS[each.op].effects.sync[1] is Scope.DEVICE for each in kernel.body.walk())
    promise = " noalias" if kernel.no_overlap and not ordered else ""
    positions = range(len(manifest.buffers))
    lines = [f"{name} = {definition}" for definition, name in code.constants.items()]
    lines += [f"define internal void @{symbol}(ptr %buffers, {_PARAMETERS.format('')}) nounwind {{"]
    for position in positions:
        lines.append(f"  %slot{position} = getelementptr ptr, ptr %buffers, i64 {position}")
        lines.append(f"  %buffer{position} = load ptr, ptr %slot{position}")
    arguments = "".join(f"ptr %buffer{position}, " for position in positions) + _PARAMETERS.format("")
    parameters = "".join(f"ptr{promise} %buffer{position}, " for position in positions)
    parameters += _PARAMETERS.format("" if team else " noalias")
    lines += [f"  call void @{symbol}.run({arguments})", "  ret void", "}", ""]
    lines += [f"define internal void @{symbol}.run({parameters}) noinline nounwind {_NO_LIBRARY_CALLS} {{"]
    text = "\n".join([*lines, *code.start, *code.lines, "  ret void", "}", ""])
    declarations = frozenset(line for name, line in _RUNTIME.items() if f" @{name}(" in text)
    return Emitted(text, declarations, entry.scratch_bytes + 2 * padding, tuple(entry.gang.remarks))


def emit_estimate(estimate: Kernel, symbol: str, machine: Machine, manifest: Manifest, *, swapped: bool) -> str:
    """A function that gives what `estimate` yields."""
    entry = _Entry(estimate, Function(symbol), machine, manifest, Sites(), team=False, swapped=swapped)
    emit_instructions(entry.gang, estimate.body.body)
    header = f"define internal double @{symbol}(ptr %info, ptr %cubes) alwaysinline nounwind {{"
    code = [line for line in entry.code.lines if not line.startswith(";")]
    return "\n".join([header, *code, f"  ret {entry.gang.held(estimate.body.results[0])}", "}", ""])


def _whole_lines(size: int) -> int:
    return size + -size % CACHE_LINE


def _argument(name: str, element: str = "i64") -> Register:
    return Register(element, 0, f"%{name}")


class _Entry:
    def __init__(
        self,
        kernel: Kernel,
        code: Function,
        machine: Machine,
        manifest: Manifest,
        sites: Sites,
        *,
        team: bool,
        swapped: bool,
    ) -> None:
        self.kernel, self.code = kernel, code
        self.fused = any(each.op == "run_start" for each in kernel.body.walk())
        self.scratch_bytes = self.stack_bytes = 0
        shapes = find_shapes(kernel.body)
        loaded = [each.result for each in kernel.body.walk() if each.op == "load"]
        from_memory = dependents(kernel.body, (value for value in loaded if not shapes.of(value).is_uniform))
        self.gang = Gang(
            self.code,
            machine,
            shapes,
            sites,
            team=team,
            locate=self.locate,
            provided=self.provide,
            reach=self.reach,
            used=used_values(kernel.body),
            from_memory=from_memory,
            wrapping=wrapping_values(kernel.body, shapes) - from_memory,
            neighbours=find_neighbours(kernel, shapes),
        )
        self.known: dict[str, Register] = {"team_rank": _argument("rank"), "team_size": _argument("size")}
        self.known["first_x"] = self.known["lane"] = i64(0)
        self.parameters = {parameter.value: parameter for parameter in kernel.parameters}
        self.metadata: dict[tuple[str, str, int], Register] = {}
        self.axes = (1, 0, 2) if swapped else (0, 1, 2)
        self.cube_dim = manifest.cube_dim
        counts = _argument("cubes", "ptr")
        self.counts = [self.code.load(i64(0), self.code.address(counts, "i64", axis), 8) for axis in self.axes]
        self.cube = [i64(0)] * 3
        self.unpack(manifest)

    def unpack(self, manifest: Manifest) -> None:
        code, values = self.code, {parameter.name: value for value, parameter in self.parameters.items()}
        for buffer in manifest.buffers:
            self.gang.values[values[buffer.name]] = _argument(f"buffer{buffer.position}", "ptr")
        for entry in manifest.info:
            type = SCALARS[entry.type]
            pointer = code.address(_argument("info", "ptr"), "i8", entry.offset)
            loaded = code.load(literal("i8" if type is BOOL else element_of(type), 0), pointer, type.size)
            if entry.kind == "scalar":
                self.gang.values[values[entry.name]] = code.compare("ne", loaded, 0) if type is BOOL else loaded
            else:
                self.metadata[entry.kind, entry.name, entry.axis] = code.resize(loaded, "i64", signed=True)

    def reach(self, array: Value) -> Register:
        """How many elements lie from the array's element zero to its highest, both included."""
        code, count, parameter = self.code, i64(1), self.parameters[array]
        for axis in range(parameter.rank):
            extent, stride = (self.metadata[op, parameter.name, axis] for op in ("shape", "stride"))
            last = code.binary("mul", code.binary("sub", extent, 1), stride)
            count = code.binary("add", count, code.intrinsic("smax", last, i64(0)))
        return count

    def start_totals(self) -> None:
        code = self.code
        for array, kind in accumulated_arrays(self.kernel, self.gang.used).items():
            count = code.intrinsic("umin", self.reach(array), i64(MOST_TOTALS))
            copy = self.reserve(MOST_TOTALS * array.scalar.size)
            self.gang.totals[array] = Totals(self.gang.held(array), copy, count, kind, array.scalar)
            self.gang.totals[array].clear(code)

    def emit_cubes(self) -> None:
        """The cubes come in runs along x; within a run only x changes."""
        code, (columns, rows, _) = self.code, self.counts
        following = code.variable(_argument("first"))
        with code.forever() as done:
            flat = following.get()
            left = code.binary("sub", _argument("last"), flat)
            code.leave_if(code.compare("sle", left, 0), done)
            row, start = code.binary("udiv", flat, columns), code.binary("urem", flat, columns)
            self.cube[1:] = code.binary("urem", row, rows), code.binary("udiv", row, rows)
            length = code.intrinsic("smin", left, code.binary("sub", columns, start))
            stop = code.binary("add", start, length)
            following.set(code.binary("add", flat, length))
            if self.fused:
                for name, cube in (("run_start", start), ("run_stop", stop)):
                    self.known[name] = code.binary("mul", cube, self.kernel.cube_dim[0])
                self.cube[0] = start
                self.emit_body()
            else:
                with code.count(start, stop) as self.cube[0]:
                    self.emit_body()
                    emit_barrier(self.gang)  # the next cube reuses the scratch memory

    def emit_body(self) -> None:
        with fault_exits(self.gang, self.known.get("run_start", i64(0)), i64(0), i64(0)):
            emit_instructions(self.gang, self.kernel.body.body)

    def provide(self, instruction: Instruction) -> Register:
        op, axis = instruction.op, int(instruction.attributes.get("axis", 0))
        if op in ("shape", "stride"):
            return self.metadata[op, self.parameters[instruction.operands[0]].name, axis]
        if op in ("cube_pos", "cube_count"):
            return (self.cube if op == "cube_pos" else self.counts)[axis]
        if op == "slot":
            return self.code.allocate("i64")
        if op != "shared":
            return self.known[op]
        size = allocation_bytes(instruction)
        if "kept" in instruction.attributes and not self.gang.team and self.stack_bytes + size <= _MOST_STACK_BYTES:
            size += I64.size * WIDEST_GANG  # a gang's inactive lanes may reach past the end
            self.stack_bytes += size
            return self.code.allocate(f"[{size} x i8], align {CACHE_LINE}")
        return self.reserve(size)

    def reserve(self, size: int) -> Register:
        offset = self.scratch_bytes
        self.scratch_bytes += _whole_lines(size + 1)  # a line between arrays of 4 KB keeps them in other cache sets
        return self.code.address(_argument("arrays", "ptr"), "i8", offset)

    def locate(self, x: Register, y: Register, z: Register) -> tuple[Register, Register]:
        """A unit's flat cube and unit as the launch numbers them: it undoes fusing, flattening and swapping."""
        code, cube, dim = self.code, [*self.cube], [*map(i64, self.kernel.cube_dim)]
        if self.fused:
            cube[0], x = code.binary("udiv", x, dim[0]), code.binary("urem", x, dim[0])

        unit = [x, y, z]
        if self.kernel.cube_dim[0] == self.kernel.units:  # it may have been flattened
            dim = [i64(self.cube_dim[axis]) for axis in self.axes]
            row = code.binary("udiv", x, dim[0])
            unit = [code.binary("urem", x, dim[0]), code.binary("urem", row, dim[1]), code.binary("udiv", row, dim[1])]

        def flat(position: list[Register], extents: list[Register]) -> Register:
            fast, slow, _ = self.axes
            row = code.binary("add", position[slow], code.binary("mul", position[2], extents[slow]))
            return code.binary("add", position[fast], code.binary("mul", row, extents[fast]))

        return flat(cube, self.counts), flat(unit, dim)
