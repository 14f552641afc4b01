"""Checks arguments against a kernel's parameters and promises, and packs the info block."""

import itertools
import math
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from cube_ir import limits
from cube_ir.diagnostics import CubeError
from cube_ir.ir import Artifact, Constant, Kernel, Parameter, Triple
from cube_ir.scalars import as_argument
from cube_ir.types import F32, SCALARS, TF32, Buffer, Scalar
from cube_lower.abi import ABI_VERSION, Manifest, layout, tensor_maps
from cube_run.arrays import view_of
from cube_run.arrays.ndarrays import element_of_dtype
from cube_run.arrays.view import View, element_text, natural_alignment
from cube_run.grid import cube_counts

#: Checked arguments by parameter name, in the kernel's order.
Bound = dict[str, View | Constant]

_OVERLAP_WORK = 100_000  # candidate solutions that NumPy may try before two arrays count as overlapping


class Binder:
    def __init__(self, kernel: Kernel, device: str = "") -> None:
        """Arrays may live in the host's memory, or in that of `device`."""
        self.kernel = kernel
        self.device = device

    @cached_property
    def written(self) -> frozenset[str]:
        """The arrays that the kernel may write. Inferred here, since the optimiser may not have run."""
        from cube_lower.buffer_io import infer_buffer_io

        with limits.deep_recursion():
            parameters = infer_buffer_io(self.kernel).parameters
        return frozenset(p.name for p in parameters if isinstance(p.value.type, Buffer) and "write" in p.access)

    @cached_property
    def mapped(self) -> frozenset[str]:
        """The arrays that TMA copies."""
        return frozenset(entry.name for entry in tensor_maps(self.kernel))

    def bind(self, cubes: Sequence[int], arguments: Sequence[Any]) -> Bound:
        """Raises `TypeError` or `ValueError` naming the parameter unless the kernel can run on these arguments."""
        kernel = self.kernel
        if len(arguments) != len(kernel.parameters):
            names = ", ".join(parameter.name for parameter in kernel.parameters)
            raise TypeError(f"kernel '{kernel.name}' takes the arguments ({names}), but {len(arguments)} were given")
        _check_cubes(kernel, cube_counts(cubes))
        bound: Bound = {}
        views: dict[str, View] = {}
        for parameter, argument in zip(kernel.parameters, arguments, strict=True):
            name, type = parameter.name, parameter.value.type
            if isinstance(type, Scalar):
                bound[name] = check_number(name, type, argument)
                continue
            bound[name] = views[name] = view = _array(parameter, argument, kernel.address_width)
            if view.place and view.place.device != self.device:
                raise ValueError(f"argument '{name}' is on the device '{view.place.device}', but the kernel is not")
            if name in self.mapped:
                _check_tensor_map(name, view)
            if not view.writable and name in self.written:
                raise ValueError(f"argument '{name}' is read-only, but kernel '{kernel.name}' writes to it")
        if kernel.no_overlap:
            for pair in close_pairs(views):
                if not self.written.isdisjoint(pair) and _share_memory(*(views[name] for name in pair)):
                    raise ValueError(
                        f"arguments '{pair[0]}' and '{pair[1]}' overlap and one is written, "
                        f"but kernel '{kernel.name}' was compiled to assume no overlap"
                    )
        return bound

    def note_writes(self, bound: Bound) -> None:
        for name, view in bound.items():
            if isinstance(view, View) and view.note_write and name in self.written:
                view.note_write()


def close_pairs(views: Mapping[str, View]) -> Iterator[tuple[str, str]]:
    """The pairs of arrays whose address ranges meet."""
    spans = [(name, *view.bounds()) for name, view in views.items() if not view.is_empty]
    for (first, low, high), (second, other_low, other_high) in itertools.combinations(spans, 2):
        if low < other_high and other_low < high:
            yield first, second


def address_width(views: Collection[View], units: int) -> int:
    """The narrowest promise that is true of a launch. Counting in bytes keeps it true of reinterpreted arrays."""
    largest = max((_largest_number(view, 1) for view in views), default=0)
    return 32 if max(largest, units) < limits.ADDRESS_BOUND[32] else 64


def read_manifest(kernel: Kernel, artifact: Artifact) -> Manifest:
    """The manifest of an artifact, once it is known to suit this kernel and this cube-run."""
    if artifact.abi_version != ABI_VERSION:
        built = f"kernel '{artifact.kernel}' was compiled for launch ABI {artifact.abi_version}"
        raise CubeError(f"{built}, but this cube-run speaks {ABI_VERSION}")
    try:
        manifest = Manifest.from_json(artifact.manifest)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise CubeError(f"the manifest of kernel '{kernel.name}' is unreadable: {error!r}") from None
    expected = layout(kernel, artifact.target, manifest.symbol)
    if any(getattr(manifest, part) != getattr(expected, part) for part in ("parameters", "info", "info_bytes")):
        raise CubeError(f"the manifest of kernel '{kernel.name}' does not match its parameters")
    return manifest


def pack_info(manifest: Manifest, bound: Bound) -> bytearray:
    info = bytearray(manifest.info_bytes)
    for entry in manifest.info:
        value, size = bound[entry.name], SCALARS[entry.type].size
        if isinstance(value, Constant):
            number = value.bits
        elif entry.kind == "shape":
            number = value.shape[entry.axis]
        else:
            number = value.strides[entry.axis] // value.element.size
        info[entry.offset : entry.offset + size] = number.to_bytes(size, sys.byteorder, signed=number < 0)
    return info


def _check_cubes(kernel: Kernel, cubes: Triple) -> None:
    units, bound = math.prod(cubes) * kernel.units, limits.ADDRESS_BOUND[kernel.address_width]
    if units >= bound:
        raise ValueError(f"'cubes' makes {units} units, too many for {kernel.address_width}-bit addresses")
    if any(count % size for count, size in zip(cubes, kernel.cluster_dim, strict=True)):
        raise ValueError(f"'cubes' is {cubes}, which is no multiple of the cluster's shape {kernel.cluster_dim}")


def _array(parameter: Parameter, argument: Any, width: int) -> View:
    name, wanted = parameter.name, parameter.record or parameter.value.scalar
    view = view_of(name, argument)
    if view is None:
        raise TypeError(f"argument '{name}' must be an array, not {type(argument).__name__}")
    if view.element != wanted and (view.element, wanted) != (F32, TF32):
        raise TypeError(f"argument '{name}' must hold {element_text(wanted)}, not {element_text(view.element)}")
    if len(view.shape) != parameter.rank:
        raise TypeError(f"argument '{name}' must have rank {parameter.rank}, but its shape is {view.shape}")
    if parameter.one_vector and view.shape[-1] != parameter.lanes:
        raise ValueError(
            f"argument '{name}' holds one vector of {parameter.lanes} in each row, but its shape is {view.shape}"
        )
    if parameter.lanes > 1 and (not view.shape or view.shape[-1] % parameter.lanes):
        raise ValueError(
            f"argument '{name}' is viewed as vectors of {parameter.lanes}, "
            f"so its last axis must be a multiple of that, but its shape is {view.shape}"
        )
    if not view.is_empty:
        _check_layout(parameter, view)
    if _largest_number(view, 1 if parameter.record else wanted.size) >= limits.ADDRESS_BOUND[width]:
        raise ValueError(f"argument '{name}' is too large for a kernel compiled with {width}-bit addresses")
    return _with_aligned_rows(view, parameter.alignment) if parameter.alignment and view.shape else view


def _with_aligned_rows(view: View, alignment: int) -> View:
    """Only a stride that leads to no element can still break the promise. A kernel can read it, so it becomes 0."""
    step = math.lcm(alignment, view.element.size)
    return view._replace(strides=(*(0 if stride % step else stride for stride in view.strides[:-1]), view.strides[-1]))


def _check_layout(parameter: Parameter, view: View) -> None:
    name, size = parameter.name, view.element.size
    # No index ever multiplies the stride of an axis of one element, and libraries put anything there.
    strides = [stride if extent > 1 else 0 for extent, stride in zip(view.shape, view.strides, strict=True)]
    if view.address % natural_alignment(view.element):
        raise ValueError(f"argument '{name}' is unaligned; pass a copy of it")
    if any(stride % size for stride in strides):
        raise ValueError(
            f"argument '{name}' has the strides {view.strides}, which are no multiples of its {size}-byte "
            "elements; pass a copy of it"
        )
    if parameter.unit_stride and not view.has_unit_stride:
        raise ValueError(f"argument '{name}' must have unit stride along its last axis, not {strides[-1] // size}")
    if parameter.alignment and any(number % parameter.alignment for number in (view.address, *strides[:-1])):
        raise ValueError(f"argument '{name}' must start, as must its rows, at multiples of {parameter.alignment} bytes")


def _check_tensor_map(name: str, view: View) -> None:
    strides = [stride for extent, stride in zip(view.shape, view.strides, strict=True) if extent > 1]
    if not all(0 < extent < 1 << 31 for extent in view.shape) or not all(0 <= each < 1 << 40 for each in strides):
        raise ValueError(
            f"argument '{name}' is a TensorMap, so each axis needs 1 to 2**31 - 1 elements and a stride from 0 to "
            f"2**40 bytes, but its shape is {view.shape} and its strides are {view.strides}"
        )


def _largest_number(view: View, unit: int) -> int:
    """The largest extent, stride or element offset, the last two in `unit` bytes."""
    low, high = view.bounds()
    return max((0, *view.shape, (high - low - 1) // unit, *(abs(stride) // unit for stride in view.strides)))


def _share_memory(first: View, second: View) -> bool:
    import numpy

    try:
        return bool(numpy.shares_memory(first.to_numpy(), second.to_numpy(), _OVERLAP_WORK))  # type: ignore[arg-type]
    except numpy.exceptions.TooHardError:
        return True


def check_number(name: str, wanted: Scalar, argument: Any) -> Constant:
    return as_argument(name, wanted, python_number(name, argument), type(argument))


def python_number(name: str, argument: Any) -> Any:
    """A NumPy scalar as Python's number of the same value. Anything else comes back as it is."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(argument, numpy.generic):
        element = element_of_dtype(name, argument.dtype)
        return float(argument) if isinstance(element, Scalar) and element.is_float else argument.item()
    return argument
