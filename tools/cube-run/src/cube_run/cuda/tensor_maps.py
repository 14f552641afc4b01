"""The descriptions of arrays that TMA copies go by."""

import ctypes
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from cube_lower.abi import TensorMapEntry
from cube_run.arrays.view import View
from cube_run.cuda import driver

_FUNCTION, _VERSION = "cuTensorMapEncodeTiled", 12_000
_BYTES = _ALIGNMENT = 128  # of a CUtensorMap
_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}  # a copy only moves bits


def encode(entry: TensorMapEntry, view: View, address: int) -> Any:
    """The kernel's parameter, for `view` at `address` on the current GPU. The driver lists the innermost axis first."""
    api, rank = driver.api(), len(view.shape)
    # An axis of one element gets the stride 0, as CUTLASS gives a batch of one.
    strides = [stride if extent > 1 else 0 for extent, stride in zip(view.shape, view.strides, strict=True)][:-1]
    room = ctypes.create_string_buffer(_BYTES + _ALIGNMENT)
    encoded = (ctypes.c_char * _BYTES).from_buffer(room, -ctypes.addressof(room) % _ALIGNMENT)
    status = _encoder()(
        encoded,
        api.CUtensorMapDataType[f"CU_TENSOR_MAP_DATA_TYPE_{_TYPES[view.element.size]}"],
        rank,
        address,
        (c_uint64 * rank)(*view.shape[::-1]),
        (c_uint64 * rank)(*strides[::-1]),
        (c_uint32 * rank)(*entry.box[::-1]),
        (c_uint32 * rank)(*[1] * rank),
        api.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        api.CUtensorMapSwizzle[f"CU_TENSOR_MAP_SWIZZLE_{f'{entry.swizzle}B' if entry.swizzle else 'NONE'}"],
        api.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        api.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    driver.check(_FUNCTION, status)
    return encoded


@cache
def _encoder() -> Any:
    """Not the bindings' own function, which hands the driver a map that is less aligned than cuda.h demands."""
    prototype = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_uint32, *[c_void_p] * 5, *[c_int] * 4)
    return prototype(int(driver.call("cuGetProcAddress", _FUNCTION.encode(), _VERSION, 0)))
