"""A kernel's declaration, its info block and the arrays that it declares on entry."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cube_cpp.emit.expressions import Expressions
from cube_cpp.emit.helpers import Helpers
from cube_cpp.emit.layout import Lines, Statement
from cube_cpp.emit.library import reserved_names
from cube_cpp.emit.statements import Statements
from cube_cpp.emit.syntax import Expr
from cube_cpp.emit.variables import POSITIONS
from cube_cpp.private_ops import STOPS, STRANDING
from cube_cpp.targets import Target
from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import Kernel, Parameter, Value
from cube_ir.ops import NVIDIA_OPS, OPS, Scope
from cube_ir.types import SCALARS, Buffer, Scalar
from cube_lower.abi import Manifest
from cube_lower.effects import accessed_type
from cube_lower.faults import Sites
from cube_lower.namer import Namer
from cube_lower.shared_memory import shared_layout

_METAL_POSITIONS = {
    "unit_pos": "thread_position_in_threadgroup",
    "cube_pos": "threadgroup_position_in_grid",
    "cube_count": "threadgroups_per_grid",
}
_WAVE_OF_64 = '#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)\n#error "planes of 64 need gfx9"\n#endif\n'
_DEEPEST = 200  # clang stops at 256 open brackets, unless an option says otherwise
_SHARED_ALIGNMENT = 1024  # the widest swizzle's: no op can tell more


def write_kernel(kernel: Kernel, manifest: Manifest, target: Target, helpers: Helpers,
                 occupancy: int = 0) -> tuple[str, Manifest]:  # fmt: skip
    """The kernel's text, and its manifest with the sites and details filled in."""
    return _Entry(kernel, manifest, target, helpers).write(occupancy)


class _Entry:
    def __init__(self, kernel: Kernel, manifest: Manifest, target: Target, helpers: Helpers) -> None:
        self._kernel, self._manifest, self._target, self._dialect = kernel, manifest, target, target.dialect
        self._instructions = list(kernel.body.walk())
        self._ops = {each.op for each in self._instructions}
        self._arrays = [parameter for parameter in kernel.parameters if isinstance(parameter.value.type, Buffer)]
        self._namer = Namer(reserved_names(target.dialect))
        self._expressions = Expressions(kernel, helpers)
        self._expressions.punned = self._punned()
        self._parameters: list[str] = []
        self._prologue: list[str] = []

    def write(self, occupancy: int) -> tuple[str, Manifest]:
        kernel, dialect, lines, sites = self._kernel, self._dialect, Lines(), Sites()
        for array in self._arrays:
            self._buffer(array)
        if self._manifest.info:
            lines.add(self._info())
        self._tensor_maps()
        fault = self._fault() if not self._ops.isdisjoint(STOPS) else ""
        dynamic = self._allocations()
        if dialect.name == "metal":
            used = POSITIONS if fault else [op for op in POSITIONS if op in self._ops]
            self._parameters += [f"uint3 {op} [[{_METAL_POSITIONS[op]}]]" for op in used]
        traps = bool(fault) and not self._ops.isdisjoint(STRANDING)
        body = Statements(kernel.body, self._expressions, self._namer, sites, fault, traps).write()

        lines.add(self._declaration(occupancy))
        lines.block([*map(Statement, self._prologue), *body])
        lines.add("}")
        if lines.depth > _DEEPEST and dialect.name == "metal":
            message = f"Metal's compiler does not accept control flow nested more than {_DEEPEST} deep"
            raise CompileError(Diagnostic(message, lines.deepest or kernel.location))
        details = {
            "fault_record": bool(fault),
            "fault_traps": traps,
            "dynamic_shared_bytes": dynamic,
            "max_cubes": self._target.max_cubes(kernel),
            "cluster_dim": kernel.cluster_dim,
            "plane_dim": kernel.plane_dim,
            "compiler_options": self._target.options,
        }
        manifest = replace(self._manifest, sites=sites.all(), shared_bytes=shared_layout(kernel).size, details=details)
        return "\n".join(lines.lines), manifest

    def _declaration(self, occupancy: int) -> str:
        kernel, dialect = self._kernel, self._dialect
        cluster = "" if kernel.cluster_dim == (1, 1, 1) else " __cluster_dims__({}, {}, {})".format(*kernel.cluster_dim)
        if dialect.name == "hip":  # it counts waves on each of four SIMD units
            occupancy = math.ceil(occupancy * kernel.units / (4 * self._target.plane_dims[0]))
        bounds = f"{kernel.units}, {occupancy}" if occupancy and dialect.name != "metal" else kernel.units
        head = _WAVE_OF_64 if kernel.plane_dim == 64 else ""
        head += "// A cube is {} x {} x {} units.\n".format(*kernel.cube_dim)
        parameters = ",".join(f"\n    {each}" for each in self._parameters)
        return f"{head}{dialect.kernel.format(units=bounds, cluster=cluster)} {self._manifest.symbol}({parameters})\n{{"

    def _tensor_maps(self) -> None:
        buffers = {each.name: each.value for each in self._arrays}
        for array, box, swizzle in self._manifest.tensor_maps:
            name = self._expressions.tensor_maps[buffers[array], box, swizzle] = self._namer.name(f"{array}_map")
            self._bind(f"const __grid_constant__ cube::TensorMap {name}")

    def _bind(self, declaration: str) -> None:
        self._parameters.append(declaration + self._dialect.binding.format(position=len(self._parameters)))

    def _pointer(self, buffer: Value, hint: str, qualifier: str = "") -> str:
        name = self._namer.name(hint)
        self._expressions.known[buffer] = Expr(name, buffer.scalar)
        self._expressions.qualifiers[buffer] = qualifier + self._dialect.spaces[buffer.buffer.space]
        return name

    def _buffer(self, array: Parameter) -> None:
        value, written = array.value, array.access in ("write", "read_write")
        coherent = written and "fence" in self._ops and self._dialect.name == "metal"
        name = self._pointer(value, array.name, "coherent(device) " if coherent else "" if written else "const ")
        restrict = " __restrict__" if self._kernel.no_overlap and not (written and self._is_handed_over(value)) else ""
        self._bind(f"{self._expressions.qualifiers[value]}{value.scalar}*{restrict} {name}")

    def _is_handed_over(self, buffer: Value) -> bool:
        """Whether a barrier, fence or atomic orders accesses to it. `restrict` would let them cross that."""
        for each in self._instructions:
            effects = OPS[each.op].effects
            if effects.sync[1] > Scope.UNIT and ("global" in effects.writes or buffer in each.operands):
                return True
        return False

    def _info(self) -> str:
        """Declares the parameter and gives its type's definition."""
        type, name = f"{self._manifest.symbol}_info", self._namer.name("info")
        self._bind(self._dialect.info.format(type=type, name=name))
        parameters, members = {each.name: each for each in self._kernel.parameters}, Namer(SCALARS)
        lines, end = [f"struct alignas(8) {type} {{"], 0
        for entry in self._manifest.info:
            scalar, parameter = SCALARS[entry.type], parameters[entry.name]
            if entry.kind == "scalar":
                member = members.name(entry.name)
                self._expressions.known[parameter.value] = Expr(f"{name}.{member}", scalar)
            else:
                axis = f"{entry.kind}{entry.axis}" if parameter.rank > 1 else entry.kind.replace("shape", "length")
                member = members.name(f"{entry.name}_{axis}")
                self._expressions.metadata[entry.kind, parameter.value, entry.axis] = Expr(f"{name}.{member}", scalar)
            padding = "" if entry.offset == end + -end % scalar.size else "alignas(8) "
            lines.append(f"    {padding}{scalar} {member};")
            end = entry.offset + scalar.size
        return "\n".join([*lines, "};", ""])

    def _fault(self) -> str:
        name = self._namer.name("fault")
        if self._dialect.name != "metal":
            self._bind(f"cube::Fault {name}")
            return name
        record, (x, y, _) = self._namer.name("record"), self._kernel.cube_dim
        self._bind(f"device cube::FaultRecord* {record}")
        cube = "cube_pos.x + cube_count.x * (cube_pos.y + i64(cube_count.y) * cube_pos.z)"
        unit = f"unit_pos.x + {x} * (unit_pos.y + {y} * unit_pos.z)"
        self._prologue.append(f"const cube::Fault {name} = {{{record}, {cube},\n{unit}}};")
        return name

    def _allocations(self) -> int:
        """Declares the shared and local arrays. Gives the bytes of shared memory that the launch must ask for."""
        layout, dynamic, block = shared_layout(self._kernel), 0, "cube::dynamic_shared"
        if layout.size > self._target.static_shared_bytes or (layout.offsets and self._dialect.name == "metal"):
            dynamic = max(16, layout.size + -layout.size % 16)
        if dynamic and self._dialect.name == "metal":
            block = self._namer.name("shared")
            self._parameters.append(f"threadgroup u8* {block} [[threadgroup(0)]]")
        elif layout.offsets and not dynamic:
            block, alignment = self._namer.name("shared"), min(layout.alignment, _SHARED_ALIGNMENT)
            self._prologue.append(f"__shared__ __align__({alignment}) u8 {block}[{max(layout.size, 1)}];")
        for each in self._kernel.body.body:
            if each.op in ("shared", "local"):
                array, count = each.result, max(each.attributes["count"], 1)
                name = self._pointer(array, array.name or f"{each.op}_array")
                pointer = f"{self._expressions.qualifiers[array]}{array.scalar}*"
                if each.op == "shared":
                    self._prologue.append(f"{pointer} const {name} = ({pointer})({block} + {layout.offsets[array]});")
                else:
                    aligned = array in self._expressions.punned or "align" in each.attributes
                    prefix = "alignas(16) " if aligned else ""  # no access is wider
                    self._prologue.append(f"{prefix}{array.scalar} {name}[{count}];")
        return dynamic

    def _punned(self) -> set[Value]:
        """The buffers whose memory is accessed as several types, which C++ would take to be apart.

        A record's field has one type, and what is never written needs no ordering.
        """
        records = {array.value for array in self._arrays if array.record}
        types: defaultdict[Value, set[Scalar]] = defaultdict(set)
        for buffer, type in self._accesses():
            types[buffer].add(type)
        punned = {buffer for buffer, seen in types.items() if seen != {buffer.scalar} and buffer not in records}
        arrays = {array.value for array in self._arrays} & set(types)
        if not self._kernel.no_overlap and len({type for array in arrays for type in types[array]}) > 1:
            return punned | arrays
        read = {array.value for array in self._arrays if array.access == "read"}
        return punned - read

    def _accesses(self) -> Iterator[tuple[Value, Scalar]]:
        for each in self._instructions:
            if "element" in each.attributes:
                yield each.operands[0], SCALARS[each.attributes["element"]]
            elif OPS[each.op].operands[:2] == ("M", "index") and each.op not in NVIDIA_OPS:
                yield each.operands[0], accessed_type(each)
