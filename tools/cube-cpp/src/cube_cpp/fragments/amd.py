"""Fragments as WMMA on gfx11 and gfx12, and as MFMA on gfx9. B goes first: `layouts.py` says why."""

from cube_cpp.dialects.hip_matrices import BUILTINS
from cube_cpp.fragments.lowering import Block, GpuLowerer
from cube_ir.ir import Constant, Value, constant
from cube_ir.nvidia.forms import pack
from cube_ir.types import BOOL, I32, U32


class AmdLowerer(GpuLowerer):
    def accumulate(self, a: list[Block], b: list[Block], c: Block) -> Block:
        build, family, type = self.build, self.matrix_unit.family, a[0][0].scalar
        if family == "cdna" and type.is_integer and self.arch not in ("gfx908", "gfx90a"):
            family = "cdna3"
        kind = f"{family}_{'i8' if type.is_integer else type}"
        count, operands = BUILTINS[kind].words, []
        for blocks in (b, a):
            words = [word for block in blocks for word in self._words(block)]
            operands.append(words + [Constant(U32, 0)] * (-len(words) % count))  # zeros fill up the last step
        signs = [constant(BOOL, each[0][0].scalar.is_signed) for each in (b, a)] if BUILTINS[kind].takes_signs else []
        for start in range(0, len(operands[0]), count):
            words = [word for each in operands for word in each[start : start + count]]
            c = build.append("matrix_builtin", [*words, *c, *signs], [value.type for value in c], {"kind": kind})
        return c

    def _words(self, block: Block) -> list[Value]:
        """On gfx11 both halves of the wave must hold all 16 steps of k, in the same order."""
        own = pack(self.build, block, block[0].scalar.bits)
        if self.matrix_unit.family != "rdna3":
            return own
        low, other = (self.lane() < 16).value, [self.exchange(word, constant(I32, 16), "xor") for word in own]
        return [self.build("select", low, *pair) for pair in zip(own + other, other + own, strict=True)]
