"""What a target cannot do, found all at once and blamed on the Python that asked for it."""

import math
from collections.abc import Iterator

from cube_cpp.targets import Target
from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Instruction, Kernel
from cube_ir.ops import OPS, Scope
from cube_ir.types import F64, Buffer
from cube_lower.abi import Manifest
from cube_lower.shared_memory import allocation_bytes, shared_layout

_POINTER_BYTES, _TENSOR_MAP_BYTES, _TENSOR_MAP_ALIGNMENT = 8, 128, 64
_NO_F64 = "use f32; `@cube.kernel(default_float=f32)` makes `float` and float literals 32-bit"


def refusals(kernel: Kernel, target: Target) -> list[Diagnostic]:
    """One for each cause on each line."""
    found = [*_of_kernel(kernel, target)]
    for instruction in kernel.body.walk():
        found += _of_instruction(instruction, kernel, target)
    first: dict[object, Diagnostic] = {}
    for each in found:
        first.setdefault((each.message, each.location and (each.location.file, each.location.line)), each)
    return [*first.values()]


def _of_kernel(kernel: Kernel, target: Target) -> Iterator[Diagnostic]:
    name, where, (asked, _, arch) = f"kernel '{kernel.name}'", kernel.location, kernel.target.partition(":")
    if asked and (asked != target.dialect.name or (arch and target.arch and arch != target.arch)):
        wanted = ":".join(filter(None, (target.dialect.name, target.arch)))
        message = f"{name} was traced for the target '{kernel.target}', not for {target}"
        yield Diagnostic(message, where, fix=f"run cube-frontend with --target {wanted}")
    if kernel.plane_dim and kernel.plane_dim not in target.plane_dims:
        where = next((each.location for each in kernel.body.walk() if _is_plane_op(each)), None) or where
        message = f"{name} has planes of {kernel.plane_dim} units, but those of {target} have {target.plane_dims[0]}"
        yield Diagnostic(message, where, fix="leave out `plane_dim`")
    if (cubes := math.prod(kernel.cluster_dim)) > target.cluster_cubes:
        most = f"at most {target.cluster_cubes} cubes in a cluster" if target.cluster_cubes > 1 else "no clusters"
        yield Diagnostic(f"{name} asks for clusters of {cubes} cubes, but {target} has {most}", kernel.location)
    if kernel.cube_dim[2] > target.cube_dim_z:
        message = f"{name} has {kernel.cube_dim[2]} units along z, but {target} allows {target.cube_dim_z}"
        yield Diagnostic(message, kernel.location, fix="make x or y the long axis")
    if "f64" not in target.dialect.types:
        for parameter in kernel.parameters:
            if parameter.value.scalar is F64:
                yield Diagnostic(f"{target} has no f64, which '{parameter.name}' is", kernel.location, fix=_NO_F64)


def _is_plane_op(instruction: Instruction) -> bool:
    return OPS[instruction.op].effects.sync[0] is Scope.PLANE


def _of_instruction(instruction: Instruction, kernel: Kernel, target: Target) -> Iterator[Diagnostic]:
    op, where, dialect = instruction.op, instruction.location or kernel.location, target.dialect
    values = [value for value in (*instruction.operands, *instruction.results) if not isinstance(value.type, Buffer)]
    if "f64" not in dialect.types and any(value.type is F64 for value in values):
        yield Diagnostic(f"{target} has no f64", where, fix=_NO_F64)
    elif op.startswith("atomic") and f"atomic_cas {values[-1].type}" not in dialect.calls:
        yield Diagnostic(f"{target} has no 64-bit atomics", where, fix="use a 32-bit type")
    if op == "print" and op not in dialect.calls:
        yield Diagnostic(f"{target} has no `print`", where, fix="store the values in an array")


def exceeded_limits(kernel: Kernel, manifest: Manifest, target: Target) -> Iterator[Diagnostic]:
    """For a legalised kernel, as the lowerings may need memory of their own."""
    name, arrays = f"kernel '{kernel.name}'", [each for each in kernel.body.body if each.op == "shared"]
    if (size := shared_layout(kernel).size) > target.shared_bytes:
        message = f"{name} needs {size} bytes of shared memory, but {target} has {target.shared_bytes}"
        votes = any(each.result.name == "vote" and each.location is None for each in arrays)
        notes = ("up to 20 of them let a cube agree to stop after a fault or an early return",) if votes else ()
        yield Diagnostic(message, max(arrays, key=allocation_bytes).location or kernel.location, notes)
    if (count := len(manifest.buffers)) > target.arrays:
        yield Diagnostic(f"{name} has {count} arrays, but {target} can bind {target.arrays}", kernel.location)
    if (size := _parameter_bytes(manifest)) > target.parameter_bytes:
        message = f"the parameters of {name} take {size} bytes, but {target} allows {target.parameter_bytes}"
        yield Diagnostic(message, kernel.location, fix="pass the numbers in an array")


def _parameter_bytes(manifest: Manifest) -> int:
    """The arrays' pointers, the info block, the tensor maps and the fault record's pointer."""
    size = _POINTER_BYTES * len(manifest.buffers) + manifest.info_bytes
    if manifest.tensor_maps:
        size += -size % _TENSOR_MAP_ALIGNMENT + _TENSOR_MAP_BYTES * len(manifest.tensor_maps)
    return size + _POINTER_BYTES
