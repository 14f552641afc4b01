"""A thread's own copy of the start of an array that is only accumulated into."""

from typing import NamedTuple

from cube_ir.types import Scalar
from cube_llvm_cpu.emit.function import Function, Register, i64
from cube_llvm_cpu.emit.machine import CACHE_LINE
from cube_llvm_cpu.emit.reductions import identity, update_atomically

MOST_TOTALS = 4096


class Totals(NamedTuple):
    array: Register
    copy: Register
    length: Register  # updates at or past this index go straight to the array
    kind: str
    type: Scalar

    def clear(self, code: Function) -> None:
        neutral = identity(self.kind, self.type, CACHE_LINE // self.type.size)
        with code.count(i64(0), self.length, neutral.lanes) as index:
            code.store(neutral, code.address(self.copy, neutral.element, index), self.type.size)

    def publish(self, code: Function) -> None:
        """Touches only elements that some unit updated: a strided array does not own the others."""
        neutral = identity(self.kind, self.type, 0)
        with code.count(i64(0), self.length) as index:
            total = code.load(neutral, code.address(self.copy, neutral.element, index), self.type.size)
            bits = (code.convert("bitcast", each, f"i{self.type.bits}") for each in (total, neutral))
            with code.when(code.compare("ne", *bits)):
                update_atomically(code, self.kind, self.type, code.address(self.array, neutral.element, index), total)
