"""The definitions that all three languages share, and the spellings that CUDA and HIP do."""

from cube_ir.ops import BINARY_MATHS, UNARY_MATHS
from cube_ir.types import SCALARS

DEFINITIONS = {
    "infinity": "template <typename T> FUNCTION T infinity() { return T(cube::bit_cast<f32>(0x7f800000u)); }",
    "Any": """
// An element of memory that is also accessed as another type.
template <typename T> struct __attribute__((may_alias)) Any { T value; };
""",
    "Check": """
// Checks joined by | share one branch, and give the first that fails.
struct Check { bool fails; i32 site; i64 index, extent; };
FUNCTION Check operator|(Check a, Check b) {
    const bool first = a.fails;
    return {bool(first | b.fails), first ? a.site : b.site, first ? a.index : b.index, first ? a.extent : b.extent};
}
""",
    "unless": "FUNCTION cube::Check unless(i32 site, bool holds) { return {!holds, site, 0, 0}; }",
    "outside": """
template <typename I> FUNCTION cube::Check outside(i32 site, I index, I extent) {
    return {sizeof(I) == 8 ? u64(index) >= u64(extent) : u32(index) >= u32(extent), site, index, extent};
}
""",
    "faults": """
FUNCTION bool faults(cube::Fault fault, cube::Check check) {
    if (__builtin_expect(!check.fails, true)) return false;
    cube::record_fault(fault, check.site, check.index, check.extent);
    return true;
}
""",
    "stays_in_bounds": """
// True only if first + slope * k is in [0, extent) for every k from 0 to span.
FUNCTION bool stays_in_bounds(i64 first, i64 slope, u64 span, i64 extent) {
    const bool cannot_wrap = (span | (u64(slope) + 0x40000000u)) < 0x80000000u;
    return cannot_wrap && u64(first) < u64(extent) && u64(first) + u64(i64(i32(slope)) * i32(span)) < u64(extent);
}
""",
}

CALLS = {
    "stays_in_bounds": "cube::stays_in_bounds({0}, {1}, {2}, {3})",
    **{f"{op} {type}": f"{op}({{0}}, {{1}})" for op in ("min", "max") for type in ("i32", "u32", "i64", "u64")},
}

WORDS = ("i32", "u32", "i64", "u64", "f32", "f64")

INTEGER_TYPES = {
    "i8": "signed char", "i16": "short", "i32": "int", "i64": "long long",
    "u8": "unsigned char", "u16": "unsigned short", "u32": "unsigned int", "u64": "unsigned long long",
}  # fmt: skip

#: By op, its name in C's maths library and its number of operands.
C_MATHS = {
    **{op: (op, 1) for op in (*UNARY_MATHS, "sqrt", "floor", "ceil", "trunc")},
    **{op: (op, 2) for op in (*BINARY_MATHS, "copysign")},
    "abs": ("fabs", 1),
    "round": ("rint", 1),
    "min": ("fmin", 2),
    "max": ("fmax", 2),
    "fma": ("fma", 3),
    "mul_add": ("fma", 3),
}


def call(function: str, operands: int) -> str:
    return f"{function}({', '.join(f'{{{place}}}' for place in range(operands))})"


def by_bits(type: str, function: str, operands: int, space: str = "") -> str:
    """An atomic on `type`, by a function that takes the unsigned integer of its size."""
    bits = f"u{SCALARS[type].bits}"
    into, back = (f"cube::bit_cast<{name}>" if SCALARS[type].is_float else name for name in (bits, type))
    arguments = [f"({space}{bits}*){{0}}", *(f"{into}({{{place}}})" for place in range(1, operands))]
    return f"{back}({function}({', '.join(arguments)}))"


def _cuda_like_atomics() -> dict[str, str]:
    calls = {"atomic add f32": "atomicAdd({0}, {1})", "atomic add f64": "atomicAdd({0}, {1})"}
    for kind in ("add", "min", "max", "and", "or", "xor", "exchange"):
        function = "atomicExch" if kind == "exchange" else f"atomic{kind.title()}"
        calls |= {f"atomic {kind} {type}": call(function, 2) for type in ("i32", "u32", "u64")}
        calls[f"atomic {kind} i64"] = call(function, 2) if kind in ("min", "max") else by_bits("i64", function, 2)
    calls |= {f"atomic exchange {type}": by_bits(type, "atomicExch", 2) for type in ("f32", "f64")}
    calls |= {f"atomic_cas {type}": call("atomicCAS", 3) for type in ("i32", "u32", "u64")}
    calls |= {f"atomic_cas {type}": by_bits(type, "atomicCAS", 3) for type in ("i64", "f32", "f64")}
    # Each dialect defines these two.
    calls |= {f"atomic_load {type}": call("cube::atomic_load", 1) for type in WORDS}
    calls |= {f"atomic_load {type}": by_bits(type, "cube::atomic_load", 1) for type in ("f16", "bf16")}
    calls |= {f"atomic_store {type}": call("cube::atomic_store", 2) for type in WORDS}
    return calls


CUDA_LIKE_CALLS = {
    **CALLS,
    **_cuda_like_atomics(),
    **{f"{op} f32": call(f"{name}f", operands) for op, (name, operands) in C_MATHS.items()},
    **{f"{op} f64": call(name, operands) for op, (name, operands) in C_MATHS.items()},
    **{f"{op} fast f32": call(f"__{op}f", 1) for op in ("exp", "log", "log2", "log10", "sin", "cos")},
    **{f"{op} {type}": call(op, 1) for op in ("isnan", "isinf") for type in ("f32", "f64")},
    "div fast f32": "__fdividef({0}, {1})",
    "count_ones u32": "u32(__popc({0}))",
    "count_ones u64": "u64(__popcll({0}))",
    "leading_zeros u32": "u32(__clz({0}))",
    "leading_zeros u64": "u64(__clzll({0}))",
    "reverse_bits u32": "__brev({0})",
    "reverse_bits u64": "__brevll({0})",
    "mul_hi i32": "__mulhi({0}, {1})",
    "mul_hi u32": "__umulhi({0}, {1})",
    "mul_hi i64": "__mul64hi({0}, {1})",
    "mul_hi u64": "__umul64hi({0}, {1})",
    "unit_pos": "threadIdx",
    "cube_pos": "blockIdx",
    "cube_count": "gridDim",
    "sync_cube": "__syncthreads()",
    "fence": "__threadfence()",
    "print": "printf",
}

CUDA_LIKE_DEFINITIONS = {
    **DEFINITIONS,
    "bit_cast": "template <typename To, typename From> FUNCTION To bit_cast(From x) { return __builtin_bit_cast(To, x); }",  # noqa: E501
    "Run": """
// Neighbouring elements that move in one access.
template <typename T, int N> struct __attribute__((may_alias, aligned(N * sizeof(T)))) Run { T at[N]; };
""",
    "Fault": """
// The launch's first fault. `site` is 0 without one, -1 while it is written, then 1 + its place in the manifest.
struct FaultRecord { i64 site, cube, unit, index, extent; };
using Fault = FaultRecord*;
""",
    # Inlined, for around a call ptxas reloads its uniform registers at every access, even in loops far from it.
    "record_fault": """
FUNCTION void record_fault(cube::Fault fault, i32 site, i64 index, i64 extent) {
    if (cube::has_faulted(fault) || atomicCAS((u64*)&fault->site, u64(0), ~u64(0)) != 0) return;
    fault->cube = blockIdx.x + gridDim.x * (blockIdx.y + i64(gridDim.y) * blockIdx.z);
    fault->unit = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    // By halves, or the compiler would widen 32-bit values early, at a cost to the path without a fault.
    volatile i32* const halves = (volatile i32*)&fault->index;
    halves[0] = i32(index);
    halves[1] = i32(index >> 32);
    halves[2] = i32(extent);
    halves[3] = i32(extent >> 32);
    __threadfence_system();
    *(volatile i64*)&fault->site = site;
}
""",
    "has_faulted": "FUNCTION bool has_faulted(cube::Fault fault) { return *(volatile i64*)&fault->site != 0; }",
    "shortest": """
// The number with the fewest digits that rounds to x, in a float with `lost` bits fewer than f32.
FUNCTION f64 shortest(f32 x, i32 lost) {
    const f64 wide = x;
    for (i32 digits = 0; digits < 9 && x != 0 && x - x == 0; digits++) {
        const f64 scale = pow(10.0, digits - floor(log10(fabs(wide)))), rounded = rint(wide * scale) / scale;
        const u32 bits = cube::bit_cast<u32>(f32(rounded)) + (1u << lost >> 1);
        if (bits >> lost == cube::bit_cast<u32>(x) >> lost) return rounded;
    }
    return wide;
}
""",
    "point": """
// What Python writes after a whole number, if %g writes it without an exponent.
FUNCTION const char* point(f64 x, f64 limit) { return x == floor(x) && fabs(x) < limit ? ".0" : ""; }
""",
}
