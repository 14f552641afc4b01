"""The arrays of the `cube-run` command, and .npy files.

NumPy has no type for bf16 or the smaller floats. They are raw bytes here, as in the files that `numpy.save`
makes of ml_dtypes arrays.
"""

import io
from tokenize import TokenError
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from cube_ir import conversions
from cube_ir.diagnostics import CubeError
from cube_ir.shell import naming
from cube_ir.types import E5M2, Scalar
from cube_run.arrays.ndarrays import element_of_dtype
from cube_run.arrays.view import ELEMENTS, Element, View, element_text

_CACHE_LINE = 64
_LONGEST_HEADER = 10_000  # of a .npy file, as NumPy limits it


class TypedArray(NamedTuple):
    element: Element
    values: Any  # a NumPy array

    def view(self) -> View:
        values = self.values
        return View(values, values.ctypes.data, self.element, values.shape, values.strides, writable=True)

    def copy(self, alignment: int = 0) -> "TypedArray":
        """In C order and this machine's byte order, at an aligned address."""
        copy = zeros(self.element, self.values.shape, alignment, self.values.dtype.newbyteorder("="))
        copy.values[...] = self.values
        return copy

    def numbers(self) -> Any:
        """The values, with raw bytes widened to the floats that they stand for."""
        element, values = self
        if isinstance(element, Scalar) and values.dtype.kind == "V":
            return conversions.widen(values.view(conversions.dtype(element)), element)
        return values

    def summary(self) -> str:
        """The type, the shape and a few values."""
        element, values = self.element, self.numbers()
        if isinstance(element, Scalar):
            kind = element.name
        else:
            kind = "record" if values.dtype.names else f"c{8 * element.size}"
        text = np.array2string(values, max_line_width=100, threshold=32, separator=", ")
        return f"{kind}[{', '.join(map(str, values.shape))}] =" + ("\n" if "\n" in text else " ") + text


def dtype_of(element: Element) -> np.dtype[Any]:
    if isinstance(element, Scalar):
        held = conversions.dtype(element)
        return np.dtype(f"V{element.size}") if element.is_float and held.kind != "f" else held
    if element in (ELEMENTS["complex64"], ELEMENTS["complex128"]):
        return np.dtype(f"c{element.size}")
    names, types, offsets = zip(*element.fields, strict=True)
    return np.dtype({"names": names, "formats": [*map(dtype_of, types)], "offsets": offsets, "itemsize": element.size})


def zeros(element: Element, shape: tuple[int, ...], alignment: int = 0, dtype: Any = None) -> TypedArray:
    alignment, dtype = max(alignment, _CACHE_LINE), dtype_of(element) if dtype is None else dtype
    memory = np.zeros(np.broadcast_to(np.zeros((), dtype), shape).nbytes + alignment, np.uint8)
    return TypedArray(element, np.ndarray(shape, dtype, memory, -memory.ctypes.data % alignment))


def read_npy(path: str, name: str, wanted: Element) -> TypedArray:
    """The array in a file, for the parameter `name`. Raw bytes of the right size are taken to be `wanted`."""
    try:
        with naming("read", path), open(path, "rb") as file:
            header = file.readline(_LONGEST_HEADER)
            # `numpy.save` calls ml_dtypes' e5m2 a float of one byte, which NumPy itself cannot read back.
            start = io.BytesIO(header.replace(b"'<f1'", b"'|V1'") if wanted is E5M2 else header)
            reader: Any = SimpleNamespace(read=lambda size: start.read(size) or file.read(size))
            values = np.lib.format.read_array(reader, allow_pickle=False)
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise CubeError(f"{path} is not a .npy file of numbers: {error}") from None
    except MemoryError as error:
        raise CubeError(f"{path} is too large, or its header is damaged: {error}") from None
    dtype = values.dtype.newbyteorder("=")
    if dtype == dtype_of(wanted):
        return TypedArray(wanted, values)
    if dtype.kind == "V" and not dtype.names:
        held = f"{path} has {8 * dtype.itemsize}-bit elements of a type that it does not name"
        raise CubeError(f"argument '{name}' must hold {element_text(wanted)}, but {held}")
    return TypedArray(element_of_dtype(name, dtype), values)


def write_npy(stream: BinaryIO, array: TypedArray) -> None:
    writer: Any = SimpleNamespace(write=stream.write)  # NumPy would seek in a real file, which a pipe does not allow
    np.lib.format.write_array(writer, array.values, allow_pickle=False)
