"""Fills the registers of each `wgmma`'s A before the `wgmma_fence` that must cover them.

    wgmma_fence                     %a = or %low, %high
    %a = or %low, %high             %held = asm %a {text="mov.b32 %0, %1;"}
    wgmma ..., %a                   wgmma_fence
                                    wgmma ..., %held

Otherwise ptxas adds a fence of its own before each `wgmma`. The `asm` keeps the compiler from sinking the work again.
"""

from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import Instruction, Kernel, Region, Value
from cube_ir.rewrite import Rewriter
from cube_lower.effects import is_pure


def put_operands_first(kernel: Kernel) -> Kernel:
    return _Mover().run(kernel) if any(map(_registers, kernel.body.walk())) else kernel


def _registers(instruction: Instruction) -> list[Value]:
    """Those of A, which follow the accumulator, the flag and B. A descriptor in their place is one operand."""
    return instruction.operands[3:] if instruction.op == "wgmma" and len(instruction.operands) > 4 else []


class _Mover(Rewriter):
    def inline(self, region: Region, arguments: Sequence[Value] = ()) -> list[Value]:
        stretches: list[list[Instruction]] = [[]]
        for instruction in region.body:
            if instruction.op == "wgmma_fence":
                stretches.append([])
            stretches[-1].append(instruction)
        body = [*stretches[0], *(each for stretch in stretches[1:] for each in _reordered(stretch))]
        return super().inline(Region(region.arguments, body, region.results), arguments)


def _reordered(stretch: list[Instruction]) -> list[Instruction]:
    """`stretch` runs from one fence up to the next."""
    late: set[Value] = set()  # what cannot be known before the fence
    for each in stretch:
        if not (is_pure(each) and late.isdisjoint(each.operands)):
            late.update(each.results)
    held = {value: Value(value.type) for each in stretch for value in _registers(each) if value not in late}
    needed, early = {*held}, set[Instruction]()
    for each in reversed(stretch):
        if not needed.isdisjoint(each.results):
            needed.update(each.operands)
            early.add(each)
    location, move = stretch[0].location, {"text": "mov.b32 %0, %1;"}
    body = [each for each in stretch if each in early]
    body += [Instruction("asm", [value], [copy], move, [], location) for value, copy in held.items()]
    return body + [_taking(each, held) for each in stretch if each not in early]


def _taking(instruction: Instruction, held: dict[Value, Value]) -> Instruction:
    if not (registers := _registers(instruction)):
        return instruction
    return replace(instruction, operands=[*instruction.operands[:3], *(held.get(value, value) for value in registers)])
