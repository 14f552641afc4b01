"""Questions about the shape of IR that need no analysis: the parts of a loop, and what holds or uses what."""

from collections.abc import Callable

from cube_ir.ir import Instruction, Region, Value


def first_slot(loop: Instruction) -> int:
    """Where a loop's carried values begin among its operands."""
    return 3 if loop.op == "for" else 0


def carried(loop: Instruction) -> list[Value]:
    """The arguments of a loop's region that are its slots."""
    return loop.regions[0].arguments[loop.op == "for" :]


def exits(loop: Instruction) -> list[Instruction]:
    return [inner for inner in loop.regions[0].body if inner.op == "break_if"]


def controls(instruction: Instruction) -> list[Value]:
    """The values that decide whether, or how often, the regions of an `if` or a loop run."""
    if instruction.op == "if":
        return instruction.operands
    return instruction.operands[: first_slot(instruction)] + [exit.operands[0] for exit in exits(instruction)]


def holders(region: Region, wanted: Callable[[Instruction], bool]) -> set[Instruction]:
    """The instructions that are `wanted`, and those that hold one at any depth."""
    found: set[Instruction] = set()
    for instruction in reversed(list(region.walk())):
        if wanted(instruction) or any(each in found for inner in instruction.regions for each in inner.body):
            found.add(instruction)
    return found


def used_values(body: Region) -> set[Value]:
    """What some instruction takes or some region yields, whether or not that is itself live."""
    used: set[Value] = set()
    for instruction in body.walk():
        used.update(instruction.operands, *(region.results for region in instruction.regions))
    return used
