"""HIP C++, for hipcc and hiprtc."""

from cube_cpp.dialects import Dialect, hip_matrices
from cube_cpp.dialects.common import CUDA_LIKE_CALLS, CUDA_LIKE_DEFINITIONS, INTEGER_TYPES, WORDS, by_bits, call

_SHUFFLES = {"index": "__shfl", "xor": "__shfl_xor", "up": "__shfl_up", "down": "__shfl_down"}
_PAIRED = {"add": "+", "sub": "-", "mul": "*"}
_PAIRED_DEFINITION = """
FUNCTION u32 {}_f16x2(u32 x, u32 y) {{
#pragma clang fp contract(off)
    return cube::bit_cast<u32>(cube::bit_cast<cube::Vector<f16, 2>>(x) {} cube::bit_cast<cube::Vector<f16, 2>>(y));
}}
"""

DIALECT = Dialect(
    name="hip",
    title="HIP",
    preamble="#ifndef __HIPCC_RTC__\n#include <hip/hip_runtime.h>\n#endif",
    types={**INTEGER_TYPES, "f16": "_Float16", "f32": "float", "f64": "double"},
    includes={},
    calls={
        **CUDA_LIKE_CALLS,
        **hip_matrices.CALLS,
        **{f"paired {op} f16": call(f"cube::{op}_f16x2", 2) for op in _PAIRED},
        "cast f16 f32": "f32({0})",
        "cast f32 f16": "f16({0})",
        **{f"atomic_cas {type}": by_bits(type, "cube::atomic_cas", 3) for type in ("f16", "bf16")},
        # A wave runs in step, so it needs no mask. A plane of 32 may be half of a wave.
        **{
            f"shuffle {mode} u{lanes} {type}": f"{name}({{1}}, {{2}}, {lanes})"
            for mode, name in _SHUFFLES.items()
            for lanes in (32, 64)
            for type in WORDS
        },
        "vote u32": "u32(__ballot({1}) >> (__lane_id() & 32))",
        "vote u64": "u64(__ballot({1}))",
        "sync_lanes": "cube::sync_wave()",
        # No `cube_any`: `__syncthreads_or` takes 256 bytes of shared memory unseen, and in a lone wave has no fence.
    },
    definitions={
        **CUDA_LIKE_DEFINITIONS,
        **hip_matrices.DEFINITIONS,
        **{f"{op}_f16x2": _PAIRED_DEFINITION.format(op, operator) for op, operator in _PAIRED.items()},
        "atomic_load": """
template <typename T> FUNCTION T atomic_load(const T* at) {
    return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
""",
        "atomic_store": """
template <typename T> FUNCTION void atomic_store(T* at, T x) {
    __hip_atomic_store(at, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
""",
        "atomic_cas": """
FUNCTION u16 atomic_cas(u16* at, u16 expected, u16 x) {
    __hip_atomic_compare_exchange_strong(at, &expected, x, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}
""",  # noqa: E501
        "sync_wave": """
FUNCTION void sync_wave() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
""",
    },
    function="static __device__ inline",
    strict="#pragma clang fp contract(off)",
    spaces={"global": "", "shared": "", "local": ""},
    kernel='extern "C" __global__ void __launch_bounds__({units})',
    info="const {type} {name}",
)
