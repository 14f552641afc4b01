"""CUDA C++, for nvcc and NVRTC."""

from cube_cpp.dialects import Dialect
from cube_cpp.dialects.common import CUDA_LIKE_CALLS, CUDA_LIKE_DEFINITIONS, INTEGER_TYPES, WORDS, by_bits, call

_CACHE_HINTS = {"streaming": "cs", "l2": "cg"}
_SHUFFLES = {"index": "__shfl_sync", "xor": "__shfl_xor_sync", "up": "__shfl_up_sync", "down": "__shfl_down_sync"}
_PAIRS = {"f16": "__half2", "bf16": "__nv_bfloat162"}
#: By op and type, the function for two at once and its operands. Older chips would round a bf16 `fma` twice.
_PAIRED = {(op, type): (f"__h{op}2_rn", "xy") for op in ("add", "sub", "mul") for type in _PAIRS}
_PAIRED |= {(op, "f16"): ("__hfma2", "xyz") for op in ("fma", "mul_add")}


def _paired(op: str, type: str) -> str:
    """The assertion names the type, which brings in its header."""
    function, names = _PAIRED[op, type]
    both = f"{function}({', '.join(f'({_PAIRS[type]}&){name}' for name in names)})"
    return f"""
FUNCTION u32 {op}_{type}x2({", ".join(f"u32 {name}" for name in names)}) {{
    static_assert(sizeof({_PAIRS[type]}) == 2 * sizeof({type}));
    ({_PAIRS[type]}&)x = {both};
    return x;
}}"""


DIALECT = Dialect(
    name="cuda",
    title="CUDA",
    preamble="",
    types={**INTEGER_TYPES, "f16": "__half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double"},
    includes={"f16": "cuda_fp16.h", "bf16": "cuda_bf16.h"},
    calls={
        **CUDA_LIKE_CALLS,
        # The compiler never fuses these.
        **{f"{op} strict f32": call(f"__f{op}_rn", 2) for op in ("add", "sub", "mul", "div")},
        **{f"{op} strict f64": call(f"__d{op}_rn", 2) for op in ("add", "sub", "mul", "div")},
        **{f"{op} f16": call(f"__h{op}_rn", 2) for op in ("add", "sub", "mul")},
        "fma f16": call("__hfma", 3),
        "mul_add f16": call("__hfma", 3),
        **{f"paired {op} {type}": call(f"cube::{op}_{type}x2", len(_PAIRED[op, type][1])) for op, type in _PAIRED},
        "cast f16 f32": "__half2float({0})",
        "cast f32 f16": "__float2half_rn({0})",
        "cast bf16 f32": "__bfloat162float({0})",
        "cast f32 bf16": "__float2bfloat16_rn({0})",
        "dp4a i32": call("__dp4a", 3),
        "dp4a u32": call("__dp4a", 3),
        **{f"atomic add {type}": call("atomicAdd", 2) for type in ("f16", "bf16")},
        **{f"atomic_cas {type}": by_bits(type, "atomicCAS", 3) for type in ("f16", "bf16")},
        **{f"shuffle {mode} u32 {type}": call(name, 3) for mode, name in _SHUFFLES.items() for type in WORDS},
        **{f"load {hint}": f"__ld{code}({{0}})" for hint, code in _CACHE_HINTS.items()},
        **{f"store {hint}": f"__st{code}({{0}}, {{1}})" for hint, code in _CACHE_HINTS.items()},
        "cube_any": "bool(__syncthreads_or({0}))",
        "vote u32": "__ballot_sync({0}, {1})",
        "sync_lanes": "__syncwarp({0})",
    },
    definitions={
        **CUDA_LIKE_DEFINITIONS,
        **{f"{op}_{type}x2": _paired(op, type) for op, type in _PAIRED},
        # PTX treats a volatile access as a relaxed one.
        "atomic_load": "template <typename T> FUNCTION T atomic_load(const T* at) { return *(const volatile T*)at; }",
        "atomic_store": "template <typename T> FUNCTION void atomic_store(T* at, T x) { *(volatile T*)at = x; }",
        "dynamic_shared": "extern __shared__ __align__(1024) u8 dynamic_shared[];",
    },
    function="static __device__ inline",
    strict="",
    spaces={"global": "", "shared": "", "local": ""},
    kernel='extern "C" __global__ void __launch_bounds__({units}){cluster}',
    info="const __grid_constant__ {type} {name}",
    return_leaves_barriers=True,
)
