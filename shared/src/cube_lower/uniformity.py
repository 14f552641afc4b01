"""Which values may differ between units."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from cube_ir.ir import Instruction, Region, Value
from cube_ir.ops import LOOPS, OPS, Scope
from cube_lower.structure import carried, controls, exits, first_slot


def differs_by_unit(instruction: Instruction) -> bool:
    """Whether units may get different results from equal operands."""
    if instruction.op == "load":
        return instruction.operands[0].buffer.space == "local"
    if instruction.op == "cube_any":
        return False
    return instruction.op == "unit_pos" or OPS[instruction.op].effects.sync[1] > Scope.UNIT


def varying(body: Region, source: Callable[[Instruction], bool] = differs_by_unit) -> set[Value]:
    """The values that two units which compute them together may disagree on."""
    return dependents(body, (result for each in body.walk() if source(each) for result in each.results))


def dependents(body: Region, sources: Iterable[Value]) -> set[Value]:
    """`sources` and all that they influence, as data or by choosing which value a branch or loop gives."""
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for instruction in body.walk():
        if instruction.op != "cube_any":
            for cause, effect in _influences(instruction):
                users[cause].append(effect)
    pending = list(sources)
    found = set(pending)
    while pending:
        for user in users[pending.pop()]:
            if user not in found:
                found.add(user)
                pending.append(user)
    return found


def _influences(instruction: Instruction) -> Iterator[tuple[Value, Value]]:
    results = instruction.results
    deciding = controls(instruction) if instruction.op in LOOPS else instruction.operands
    yield from ((cause, result) for cause in deciding for result in results)
    if instruction.op == "if":
        for region in instruction.regions:
            yield from zip(region.results, results, strict=True)
    elif instruction.op in LOOPS:
        (region,), slots = instruction.regions, carried(instruction)
        if instruction.op == "for":
            start, _, step = instruction.operands[:3]
            yield from ((start, region.arguments[0]), (step, region.arguments[0]))
            yield from zip(slots, results, strict=True)
        yield from zip(instruction.operands[first_slot(instruction) :], slots, strict=True)
        yield from zip(region.results, slots, strict=True)
        for exit in exits(instruction):
            yield from zip(exit.operands[1:], results, strict=True)
