"""Removes a store that is sure to be overwritten before anything can read it.

store %x, %i, %a
store %y, %j, %b            store %y, %j, %b
store %x, %i, %c            store %x, %i, %c
"""

from cube_ir.ir import Instruction, Kernel, Region
from cube_ir.ops import OPS
from cube_ir.rewrite import without
from cube_lower.effects import Summaries, may_alias
from cube_opt.addresses import Elements, address_of


def remove_dead_stores(kernel: Kernel) -> Kernel:
    finder = _Finder(kernel)
    finder.region(kernel.body, Elements(kernel))
    return without(kernel, finder.dead)


class _Finder:
    def __init__(self, kernel: Kernel) -> None:
        self.dead: set[Instruction] = set()
        self._kernel = kernel
        self._effects = Summaries()

    def region(self, region: Region, doomed: Elements) -> None:
        """Walks backwards. `doomed` are the elements that will be written before they are read."""
        for instruction in reversed(region.body):
            op = instruction.op
            if op == "load":
                doomed.drop_overlapping(address_of(instruction))
            elif op == "store":
                if doomed.get(address := address_of(instruction)):
                    self.dead.add(instruction)
                doomed.add(address, instruction.operands[2])
            elif not OPS[op].effects.speculate:
                for inner in instruction.regions:
                    self.region(inner, doomed.copy() if op == "if" else Elements(self._kernel))
                self._spare(instruction, doomed)

    def _spare(self, instruction: Instruction, doomed: Elements) -> None:
        effects = self._effects.of(instruction)
        if instruction.op == "break_if" or effects.orders:
            doomed.drop_buffers(lambda buffer: True)
        elif effects.reads:
            doomed.drop_buffers(lambda buffer: any(may_alias(self._kernel, read, buffer) for read in effects.reads))
