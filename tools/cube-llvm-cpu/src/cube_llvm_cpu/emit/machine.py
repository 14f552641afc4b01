"""What the processor can do, as far as the choice of instructions goes."""

from typing import NamedTuple

from cube_ir.ir import Instruction
from cube_ir.types import F16, F32, F64
from cube_lower.maths.shortcuts import Shortcuts

CACHE_LINE = 64

_INTRINSICS = ("saturating_add", "saturating_sub", "mul_hi", "reverse_bits", "isnan", "isinf")
_MEMORY_AND_PLANES = ("atomic", "plane_reduce", "plane_scan")


class Machine(NamedTuple):
    lanes: int  # of 32 bits, in one vector
    features: frozenset[str]

    @property
    def has_masks(self) -> bool:
        """Whether masked stores, gathers and scatters are real, quick instructions."""
        return "avx512f" in self.features

    @property
    def converts_i64(self) -> bool:
        """Whether it converts vectors between 64-bit integers and floats."""
        return not self.features.isdisjoint(("avx512dq", "neon"))

    @property
    def multiplies_bf16(self) -> bool:
        """Whether `vdpbf16ps` beats f32's multiply-add. It does on AMD's chips, which alone have SSE4a."""
        return self.features >= {"avx512bf16", "sse4a"}

    @property
    def shortcuts(self) -> Shortcuts:
        """A table fills two registers of AVX-512, or one of AVX2."""
        if "avx512dq" in self.features:
            return Shortcuts(table_bytes=128, exponents=True, hints=True)
        fused = not self.features.isdisjoint(("fma", "neon"))
        return Shortcuts(table_bytes=32 if self.lanes == 8 else 0, fused=fused, hints=True)

    def most_permuted(self, element_bytes: int) -> int:
        """The longest table of constants that permutes read faster than a gather does."""
        if self.has_masks:
            return 256 if element_bytes == 4 else 64
        return 32 if "avx2" in self.features and element_bytes == 4 else 0

    def masks_loads(self, element_bytes: int) -> bool:
        return "avx512bw" in self.features or ("avx2" in self.features and element_bytes >= 4)

    def has(self, instruction: Instruction) -> bool:
        """Whether the emitter takes an instruction that could be expanded."""
        types = {value.scalar for value in (*instruction.operands, *instruction.results)}
        small = any(type.is_float and type not in (F32, F64) for type in types)
        if instruction.op == "cast" and small:
            return types == {F16, F32} and not self.features.isdisjoint(("f16c", "neon"))
        return not small and instruction.op in (*_INTRINSICS, *_MEMORY_AND_PLANES, "cast")
