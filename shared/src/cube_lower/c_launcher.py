"""The parts of a C launcher that are the same for every target: parameters, promise checks and the info block.

An array is passed as its pointer, its extents, and its strides in elements but for one that is promised to be 1:

    def scale(a: f32, m: Tensor[f32, 2])
    cube_result launch_scale(cube_grid cubes, float a, float *m, int64_t m_shape0, int64_t m_shape1, int64_t m_stride0)
"""

import itertools
import math
from collections.abc import Iterable, Iterator

from cube_ir import limits
from cube_ir.ir import Triple
from cube_ir.types import BOOL, F32, F64, SCALARS, TF32, Scalar
from cube_lower.abi import BufferEntry, Manifest
from cube_lower.faults import Site
from cube_lower.namer import Namer, spelling, string_literal


def c_type(type: Scalar) -> str:
    """How a host holds a value. Floats that C lacks travel as their bits."""
    named = {BOOL: "bool", F32: "float", TF32: "float", F64: "double"}
    return named.get(type) or f"{'' if type.is_signed else 'u'}int{8 * type.size}_t"


class CLauncher:
    """Lines of C for one kernel's launcher, which returns a `cube_result` (see `c_prelude.py`).

    No parameter's name begins with `cube_` or is among `taken`, so the body may use those freely.
    """

    def __init__(self, manifest: Manifest, taken: Iterable[str] = ()) -> None:
        self.manifest = manifest
        self.kernel = string_literal(manifest.kernel)
        self._namer = Namer({"cubes", "memcpy", *taken})
        # The source's own names are given out first, so that only derived ones are ever numbered.
        self.names = {name: self._name(name) for name in manifest.parameters}
        self._axes = {buffer.name: self._name_axes(buffer) for buffer in manifest.buffers}

    def _name(self, hint: str) -> str:
        return self._namer.name(f"arg_{hint}" if f"{spelling(hint)}_".startswith("cube_") else hint)

    def _name_axes(self, buffer: BufferEntry) -> list[str]:
        """C expressions for the extents, then the strides."""
        if buffer.rank == 1:
            hints = ["length", "stride"]
        else:
            hints = [f"{kind}{axis}" for kind in ("shape", "stride") for axis in range(buffer.rank)]
        promised = ["1"] if buffer.unit_stride and hints else []
        return [self._name(f"{buffer.name}_{hint}") for hint in hints[: len(hints) - len(promised)]] + promised

    def parameters(self) -> list[str]:
        """Declarations: the grid, then one entry for each of the kernel's parameters."""
        declared = {
            entry.name: f"{c_type(SCALARS[entry.type])} {self.names[entry.name]}"
            for entry in self.manifest.info
            if entry.kind == "scalar"
        }
        for buffer in self.manifest.buffers:
            element = "void" if _holds_records(buffer) else c_type(SCALARS[buffer.element])
            pointer = f"{'' if _is_written(buffer) else 'const '}{element} *{self.names[buffer.name]}"
            axes = [f"int64_t {name}" for name in self._axes[buffer.name] if name != "1"]
            declared[buffer.name] = ", ".join([pointer, *axes])
        return ["cube_grid cubes", *(declared[name] for name in self.manifest.parameters)]

    def refuse(self, condition: str, message: str) -> list[str]:
        result = f"cube_ended(CUBE_BAD_ARGUMENT, {self.kernel}, {string_literal(message)})"
        return [f"if ({condition})", f"    return {result};"]

    def checks(self, cluster_dim: Triple = (1, 1, 1)) -> list[str]:
        """Statements that return unless the arguments keep every promise that the kernel was compiled under."""
        lines = []
        for buffer in self.manifest.buffers:
            axes, position = self._axes[buffer.name], buffer.position
            if axes:
                lines.append(f"const int64_t cube_axes{position}[] = {{{', '.join(axes)}}};")
            address, table = f"(uintptr_t){self.names[buffer.name]}", f"cube_axes{position}" if axes else "NULL"
            fields = f"{address}, {buffer.element_bytes}, {buffer.rank}, {table}"
            lines.append(f"const cube_view cube_view{position} = {{{fields}}};")
        for condition, message in self._refusals(cluster_dim):
            lines += self.refuse(condition, message)
        return lines

    def _refusals(self, cluster_dim: Triple) -> Iterator[tuple[str, str]]:
        manifest = self.manifest
        total = (limits.ADDRESS_BOUND[manifest.address_width] - 1) // math.prod(manifest.cube_dim)
        yield f"!cube_grid_fits(cubes, {limits.CUBES_PER_AXIS}, {total})", "'cubes' is negative or too large"
        for axis, size in zip("xyz", cluster_dim, strict=True):
            if size > 1:
                yield f"cubes.{axis} % {size}", f"'cubes' is no multiple of the cluster's shape {cluster_dim}"
        for buffer in manifest.buffers:
            yield from self._array_refusals(buffer)
        for a, b in itertools.combinations(manifest.buffers if manifest.no_overlap else (), 2):
            if _is_written(a) or _is_written(b):
                message = f"arguments '{a.name}' and '{b.name}' may overlap, and one is written"
                yield f"cube_may_overlap(cube_view{a.position}, cube_view{b.position})", message

    def _array_refusals(self, buffer: BufferEntry) -> Iterator[tuple[str, str]]:
        view, argument, width = f"cube_view{buffer.position}", f"argument '{buffer.name}'", self.manifest.address_width
        bound = limits.ADDRESS_BOUND[width]
        reach = bound // buffer.element_bytes if _holds_records(buffer) else bound  # records are indexed in bytes
        too_large = f"{argument} has a negative extent, or is too large for {width}-bit addresses"
        yield f"!cube_view_fits({view}, {bound}, {reach})", too_large
        yield f"!{self.names[buffer.name]} && !cube_is_empty({view})", f"{argument} is null"
        if buffer.element_alignment > 1:
            yield f"!cube_is_aligned({view}, {buffer.element_alignment}, 0)", f"{argument} is unaligned"
        if buffer.alignment:
            message = f"{argument} must start, as must its rows, at multiples of {buffer.alignment} bytes"
            yield f"!cube_is_aligned({view}, {buffer.alignment}, {buffer.rank - 1})", message
        if buffer.lanes > 1:
            operator, wanted = ("!=", "exactly") if buffer.one_vector else ("%", "a multiple of")
            message = f"the last axis of {argument} must be {wanted} {buffer.lanes}"
            yield f"{self._axes[buffer.name][buffer.rank - 1]} {operator} {buffer.lanes}", message

    def info(self) -> list[str]:
        """Statements that declare and fill `cube_info`, an array of 8-byte words."""
        buffers = {buffer.name: buffer for buffer in self.manifest.buffers}
        lines = [f"uint64_t cube_info[{max(self.manifest.info_bytes // 8, 1)}] = {{0}};"]
        for entry in self.manifest.info:
            type = SCALARS[entry.type]
            copy = f"memcpy((char *)cube_info + {entry.offset}, &{{}}, {type.size});"
            if entry.kind == "scalar":
                lines.append(copy.format(self.names[entry.name]))
            else:
                buffer, axis = buffers[entry.name], entry.axis
                value = self._stride(buffer, axis) if entry.kind == "stride" else self._axes[buffer.name][axis]
                lines.append(f"{{ {c_type(type)} cube_word = ({c_type(type)}){value}; {copy.format('cube_word')} }}")
        return lines

    def _stride(self, buffer: BufferEntry, axis: int) -> str:
        """One that leads to no element passes the checks even if it is unaligned. A kernel then sees 0."""
        stride = self._axes[buffer.name][buffer.rank + axis]
        step = buffer.alignment // math.gcd(buffer.alignment, buffer.element_bytes)
        return f"({stride} % {step} ? 0 : {stride})" if step > 1 and axis < buffer.rank - 1 else stride

    def pointers(self) -> list[str]:
        """The buffers as `void *` expressions, by position."""
        return [f"(void *)cube_view{buffer.position}.address" for buffer in self.manifest.buffers]

    def sites(self) -> list[str]:
        """The declaration of `cube_sites`, for `cube_faulted`. The manifest must have some."""
        return ["static const cube_site cube_sites[] = {", *(f"    {_site(s)}," for s in self.manifest.sites), "};"]


def _is_written(buffer: BufferEntry) -> bool:
    return buffer.access in ("write", "read_write")


def _holds_records(buffer: BufferEntry) -> bool:
    return buffer.element_bytes != SCALARS[buffer.element].size


def _site(site: Site) -> str:
    message = f"out of bounds for axis {site.axis} of '{site.message}'" if site.kind == "index" else site.message
    file, line, text = (site.location.file, site.location.line, site.location.text) if site.location else ("", 0, "")
    kind, message, file, text = map(string_literal, (site.kind, message, file, text.strip()))
    return f"{{{kind}, {message}, {file}, {line}, {text}}}"
