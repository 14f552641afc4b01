"""The Metal Shading Language, 3.2. Its maths library promises less than Cube's, so only `fast` calls use it."""

from cube_cpp.dialects import Dialect
from cube_cpp.dialects.common import C_MATHS, CALLS, DEFINITIONS, INTEGER_TYPES, by_bits, call

_EXACT = ("abs", "min", "max", "floor", "ceil", "trunc", "round", "copysign", "fma", "mul_add")
_FAST = ("rsqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos")
_SHUFFLES = {"index": "simd_shuffle", "xor": "simd_shuffle_xor", "up": "simd_shuffle_up", "down": "simd_shuffle_down"}
_UPDATES = {kind: f"fetch_{kind}" for kind in ("add", "min", "max", "and", "or", "xor")} | {"exchange": "exchange"}
_MEMORY = "mem_flags::mem_device | mem_flags::mem_threadgroup"


def _atomic(function: str, type: str, operand: str = "{1}, ") -> str:
    return f"atomic_{function}_explicit(({{space}}atomic<{type}>*){{0}}, {operand}memory_order_relaxed)"


def _in_each_space(definition: str) -> str:
    return "".join(definition.replace("SPACE", space) for space in ("device", "threadgroup"))


DIALECT = Dialect(
    name="metal",
    title="Metal",
    preamble="#include <metal_stdlib>\nusing namespace metal;",
    types={**INTEGER_TYPES, "i8": "int8_t", "i64": "long", "u64": "unsigned long", "f16": "half", "f32": "float"},
    includes={},
    calls={
        **CALLS,
        **{f"{op} f32": call(*C_MATHS[op]) for op in _EXACT},
        **{f"{op} fast f32": call(f"fast::{op}", 1) for op in _FAST},
        "sqrt f32": "precise::sqrt({0})",
        "isnan f32": "isnan({0})",
        "isinf f32": "isinf({0})",
        "cast f16 f32": "f32({0})",
        "cast f32 f16": "f16({0})",
        "count_ones u32": "popcount({0})",
        "leading_zeros u32": "clz({0})",
        "trailing_zeros u32": "ctz({0})",
        "reverse_bits u32": "reverse_bits({0})",
        "mul_hi i32": "mulhi({0}, {1})",
        "mul_hi u32": "mulhi({0}, {1})",
        **{f"atomic {kind} {type}": _atomic(name, type) for kind, name in _UPDATES.items() for type in ("i32", "u32")},
        "atomic add global f32": _atomic("fetch_add", "f32"),
        **{f"atomic_store {type}": _atomic("store", type) for type in ("i32", "u32")},
        "atomic_store f32": _atomic("store", "u32", "cube::bit_cast<u32>({1}), "),
        **{
            f"{op} {type}": by_bits(type, f"cube::{op}", operands, "{space}")
            for op, operands in (("atomic_load", 1), ("atomic_cas", 3))
            for type in ("i32", "u32", "f32", "f16", "bf16")
        },
        **{
            f"shuffle {mode} u32 {type}": f"{name}({{1}}, u16({{2}}))"
            for mode, name in _SHUFFLES.items()
            for type in ("i32", "u32", "f32")
        },
        **{
            f"matrix_builtin {type}": call(f"cube::multiply_8x8<{name}>", 6)
            for type, name in (("f16", "half"), ("bf16", "bfloat"), ("f32", "float"))
        },
        "vote u32": "u32(simd_vote::vote_t(simd_ballot({1})))",
        "unit_pos": "unit_pos",
        "cube_pos": "cube_pos",
        "cube_count": "cube_count",
        "sync_cube": f"threadgroup_barrier({_MEMORY})",
        "sync_lanes": f"simdgroup_barrier({_MEMORY})",
        "fence": f"atomic_thread_fence({_MEMORY}, memory_order_seq_cst, thread_scope_device)",
    },
    definitions={
        **DEFINITIONS,
        "bit_cast": "template <typename To, typename From> FUNCTION To bit_cast(From x) { return as_type<To>(x); }",
        "multiply_8x8": """
// From a lane's two elements of each of A, B and C, its two of A * B + C.
template <typename T, typename Held> FUNCTION float2 multiply_8x8(Held a0, Held a1, Held b0, Held b1, f32 c0, f32 c1) {
    simdgroup_matrix<T, 8, 8> a, b;
    simdgroup_matrix<f32, 8, 8> c, d;
    a.thread_elements()[0] = as_type<T>(a0), a.thread_elements()[1] = as_type<T>(a1);
    b.thread_elements()[0] = as_type<T>(b0), b.thread_elements()[1] = as_type<T>(b1);
    c.thread_elements()[0] = c0, c.thread_elements()[1] = c1;
    simdgroup_multiply_accumulate(d, a, b, c);
    return float2{d.thread_elements()[0], d.thread_elements()[1]};
}
""",
        "FaultRecord": """
// The launch's first fault. `site` is 0 without one, else 1 + its place in the manifest.
struct FaultRecord { atomic<u32> site; i64 cube, unit, index, extent; };
""",
        "Fault": "struct Fault { device cube::FaultRecord* record; i64 cube, unit; };",
        "record_fault": """
FUNCTION void record_fault(cube::Fault fault, i32 site, i64 index, i64 extent) {
    if (cube::atomic_cas((device u32*)fault.record, 0u, u32(site)) != 0) return;
    fault.record->cube = fault.cube;
    fault.record->unit = fault.unit;
    fault.record->index = index;
    fault.record->extent = extent;
}
""",
        "has_faulted": """
FUNCTION bool has_faulted(cube::Fault fault) { return cube::atomic_load((device u32*)fault.record) != 0; }
""",
        # Metal's atomics have 32 bits, so 16 are reached through the aligned word around them.
        "atomic_load": _in_each_space("""
FUNCTION u32 atomic_load(SPACE u32* at) { return atomic_load_explicit((SPACE atomic<u32>*)at, memory_order_relaxed); }
FUNCTION u16 atomic_load(SPACE u16* at) {
    const u32 upper = u32(reinterpret_cast<u64>(at) >> 1) & 1;
    return u16(cube::atomic_load((SPACE u32*)(at - upper)) >> 16 * upper);
}"""),
        "atomic_cas": _in_each_space("""
FUNCTION u32 atomic_cas(SPACE u32* at, u32 expected, u32 x) {
    u32 seen = expected;
    while (seen == expected && !atomic_compare_exchange_weak_explicit(
        (SPACE atomic<u32>*)at, &seen, x, memory_order_relaxed, memory_order_relaxed)) {}
    return seen;
}
FUNCTION u16 atomic_cas(SPACE u16* at, u16 expected, u16 x) {
    const u32 upper = u32(reinterpret_cast<u64>(at) >> 1) & 1, change = u32(expected ^ x) << 16 * upper;
    SPACE u32* const word = (SPACE u32*)(at - upper);
    while (true) {
        const u32 seen = cube::atomic_load(word);
        const u16 old = u16(seen >> 16 * upper);
        if (old != expected || cube::atomic_cas(word, seen, seen ^ change) == seen) return old;
    }
}"""),
    },
    function="static inline",
    strict="#pragma METAL fp contract(off)",
    spaces={"global": "device ", "shared": "threadgroup ", "local": "thread "},
    kernel="[[max_total_threads_per_threadgroup({units})]] kernel void",
    info="constant {type}& {name}",
    binding=" [[buffer({position})]]",
    shuffles_in_step=True,
)
