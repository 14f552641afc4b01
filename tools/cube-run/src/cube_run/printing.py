"""What a kernel's `print` writes, on every device."""

import sys
from collections.abc import Sequence
from typing import Any

from cube_ir.ir import Constant
from cube_ir.scalars import convert
from cube_ir.types import BOOL, F16, F32, F64, SCALARS, Scalar
from cube_lower.faults import Site


def write_print(site: Site, values: Sequence[Any]) -> None:
    """Writes one unit's print. `values` are Python or NumPy numbers, one for each of the site's types."""
    texts = [number_text(SCALARS[type], value) for type, value in zip(site.types, values, strict=True)]
    # One write, so that the lines of several threads do not mix.
    sys.stdout.write("".join(piece + text for piece, text in zip(site.pieces, [*texts, ""], strict=True)))


def from_bits(type: Scalar, bits: int) -> Any:
    """The Python number that the low bits of `bits` stand for."""
    value = Constant(type, bits & (1 << type.bits) - 1)
    return (convert(value, F32) if type.is_float and type not in (F32, F64) else value).value


def number_text(type: Scalar, value: Any) -> str:
    if not type.is_float:
        return str(bool(value) if type is BOOL else int(value))
    if type is F64:
        return str(float(value))
    import numpy

    return str(numpy.float16(value) if type is F16 else numpy.float32(value))
