"""AMD's matrix builtins for 16 by 16 results. `matrix_builtin` gives them A's words, B's, the sums and any signs."""

from typing import NamedTuple

from cube_ir.types import SCALARS


class Builtin(NamedTuple):
    name: str
    words: int  # of 32 bits, in each of A and B
    element: str  # of the vector that the builtin takes them as
    sums: int
    sum: str = "f32"
    takes_signs: bool = False


BUILTINS = {
    "rdna3_f16": Builtin("wmma_f32_16x16x16_f16_w32", 8, "f16", 8),
    "rdna3_bf16": Builtin("wmma_f32_16x16x16_bf16_w32", 8, "i16", 8),
    "rdna3_i8": Builtin("wmma_i32_16x16x16_iu8_w32", 4, "i32", 8, "i32", takes_signs=True),
    "rdna4_f16": Builtin("wmma_f32_16x16x16_f16_w32_gfx12", 4, "f16", 8),
    "rdna4_bf16": Builtin("wmma_f32_16x16x16_bf16_w32_gfx12", 4, "i16", 8),
    "rdna4_i8": Builtin("wmma_i32_16x16x16_iu8_w32_gfx12", 2, "i32", 8, "i32", takes_signs=True),
    "cdna_f16": Builtin("mfma_f32_16x16x16f16", 2, "f16", 4),
    "cdna_bf16": Builtin("mfma_f32_16x16x16bf16_1k", 2, "i16", 4),
    "cdna_f32": Builtin("mfma_f32_16x16x4f32", 1, "f32", 4),
    "cdna_i8": Builtin("mfma_i32_16x16x16i8", 1, "i32", 4, "i32"),
    "cdna3_i8": Builtin("mfma_i32_16x16x32_i8", 2, "i64", 4, "i32"),
}


def _vector(type: str, first: int, count: int) -> str:
    """The format for a vector of `count` operands."""
    places = ", ".join(f"{{{place}}}" for place in range(first, first + count))
    return f"cube::Vector<{type}, {count}>" + "{{" + places + "}}"


def _call(builtin: Builtin) -> str:
    name, words, element, sums, sum, takes_signs = builtin
    lanes = 32 * words // SCALARS[element].bits
    type = element if lanes == 1 else f"cube::Vector<{element}, {lanes}>"
    a, b = (f"cube::bit_cast<{type}>({_vector('u32', first, words)})" for first in (0, words))
    c, signs = _vector(sum, 2 * words, sums), 2 * words + sums
    if takes_signs:  # the last argument would saturate
        return f"__builtin_amdgcn_{name}({{{signs}}}, {a}, {{{signs + 1}}}, {b}, {c}, false)"
    no_broadcasts = ", 0, 0, 0" if name.startswith("mfma") else ""
    return f"__builtin_amdgcn_{name}({a}, {b}, {c}{no_broadcasts})"


CALLS = {f"matrix_builtin {kind}": _call(builtin) for kind, builtin in BUILTINS.items()}
DEFINITIONS = {"Vector": "template <typename T, int N> using Vector __attribute__((vector_size(N * sizeof(T)))) = T;"}
