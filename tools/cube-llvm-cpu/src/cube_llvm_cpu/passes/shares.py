"""Finds the fragments of a kernel, which the IR has only as separate scalars.

The search starts at what is multiplied or stored, and goes back through loops, branches and arithmetic for as long as
all the elements came the same way:

    s0, s1, ... = matrix_multiply ...
    w0 = exp s0;  w1 = exp s1;  ...       (w0, w1, ...) is a share: `exp` of the share (s0, s1, ...)
    matrix_store ..., w0, w1, ...
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cube_ir.fragments import factors
from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import BLOCK
from cube_lower.effects import Summaries, is_pure
from cube_lower.structure import carried, exits

Share = tuple[Value, ...]  # a unit's elements of one fragment, in the order of its tile
Slots = tuple[int, ...]  # where a share is among the results of a loop or a branch


def inputs(share: Share) -> list[Share]:
    """The operands of the op that makes each element."""
    return [*zip(*(value.definition.operands for value in share if value.definition), strict=True)]


def pick(values: Sequence[Value], slots: Slots) -> Share:
    return tuple(values[slot] for slot in slots)


def count_uses(region: Region) -> Counter[Value]:
    uses = Counter(region.results)
    for each in region.walk():
        uses.update(each.operands)
        for inner in each.regions:
            uses.update(inner.results)
    return uses


class Shares:
    """A tile is panels of 16 columns, one after another. If `transposed`, it holds the fragment's transpose."""

    def __init__(self, kernel: Kernel, transposed: bool) -> None:
        self.transposed, self.uses = transposed, count_uses(kernel.body)
        self.computed: defaultdict[Instruction, list[Share]] = defaultdict(list)  # by their last instruction
        self.carried: defaultdict[Instruction, list[Slots]] = defaultdict(list)
        self.panels: dict[Share, int] = {}
        self.read_late: set[Share] = set()  # loaded only for one multiply, when memory still holds the same
        self.stored_at_once: set[Share] = set()  # products whose multiply can wait for their store
        self._regions: dict[Value, Region] = {}
        self._order: dict[Value, int] = {}
        self._slots: dict[Value, tuple[Instruction, int]] = {}
        self._claimed: set[Value] = set()
        self._pending: list[tuple[Share, int]] = []
        self._summaries = Summaries()
        self._survey(kernel.body)
        while self._pending:
            self._follow(*self._pending.pop())

    def of(self, values: Sequence[Value], rows: int, cols: int) -> Share:
        """From the IR's order, which is by rows of blocks."""
        if self.transposed:
            return (*values,)
        width = len(values) * BLOCK // rows
        size = width * BLOCK // cols
        starts = (top + left for left in range(0, width, size) for top in range(0, len(values), width))
        return tuple(value for start in starts for value in values[start : start + size])

    def moved_by(self, access: Instruction) -> Share:
        values = access.results or access.operands[6:]
        return self.of(values, access.attributes["rows"], access.attributes["cols"])

    def multiplied_by(self, multiply: Instruction) -> list[Share]:
        """A, B, C and the result."""
        m, n, k = (multiply.attributes[name] for name in "mnk")
        a, b, c = factors(multiply, multiply.operands)
        return [self.of(a, m, k), self.of(b, k, n), self.of(c, m, n), self.of(multiply.results, m, n)]

    def formula(self, share: Share) -> tuple[list[Share], list[Share]]:
        """The steps to a computed share, in order and ending with itself, and the shares that they start from."""
        steps, leaves = [share], list[Share]()
        for step in steps:
            for operand in inputs(step):
                is_step = self.is_used_once(operand) and self._is_computed(operand, self._regions[share[0]])
                (steps if is_step else leaves).append(operand)
        return steps[::-1], leaves

    def is_used_once(self, share: Share) -> bool:
        return all(self.uses[value] == 1 for value in share)

    def _survey(self, region: Region) -> None:
        loaded: set[Share] = set()  # since the last write to memory
        multiplied: set[Share] = set()
        for each in region.body:
            for inner in each.regions:
                self._survey(inner)
            for value in each.results:
                self._regions[value], self._order[value] = region, len(self._order)
            if each.op == "if" or (each.op == "for" and not exits(each)):
                for values in each.results, carried(each):
                    self._slots.update((value, (each, slot)) for slot, value in enumerate(values))
            elif each.op == "matrix_load":
                loaded.add(self.moved_by(each))
            elif each.op == "matrix_store":
                self._want(share := self.moved_by(each), each.attributes["rows"], each.attributes["cols"])
                if share in multiplied and self.is_used_once(share):
                    self.stored_at_once.add(share)
            elif each.op == "matrix_multiply":
                a, b, c, result = self.multiplied_by(each)
                multiplied.add(result)
                for share, sizes in (a, "mk"), (b, "kn"), (c, "mn"):
                    self._want(share, *(each.attributes[size] for size in sizes))
                self.read_late.update(share for share in (a, b) if share in loaded and self.is_used_once(share))
            if self._summaries.of(each).writes:
                loaded, multiplied = set(), set()

    def _want(self, share: Share, rows: int, cols: int) -> None:
        self._pending.append((share, (rows if self.transposed else cols) // BLOCK))

    def _follow(self, share: Share, panels: int) -> None:
        self.panels.setdefault(share, panels)
        if len(set(share)) < len(share) or not self._claimed.isdisjoint(share) or isinstance(share[0], Constant):
            return
        owners, slots = zip(*(self._slots.get(value, (None, 0)) for value in share), strict=True)
        if (owner := owners[0]) and len(set(owners)) == 1 and len(set(slots)) == len(slots):
            self.carried[owner].append(slots)
            self._claimed.update(pick(owner.results, slots))
            sources = [pick(region.results, slots) for region in owner.regions]
            if owner.op == "for":
                self._claimed.update(pick(carried(owner), slots))
                sources.append(pick(owner.operands[3:], slots))
        elif self._is_computed(share, self._regions.get(share[0])):
            last = max(share, key=self._order.__getitem__).definition
            assert last is not None
            self.computed[last].append(share)
            self._claimed.update(share)
            sources = self.formula(share)[1]
        else:
            return
        self._pending += [(source, panels) for source in sources]

    def _is_computed(self, share: Share, region: Region | None) -> bool:
        """Whether the same pure op makes every element, in that region."""
        first = share[0].definition
        if first is None or not is_pure(first):
            return False
        return all(
            value.definition and self._regions[value] is region and _form(value.definition) == _form(first)
            for value in share
        )


def _form(instruction: Instruction) -> object:
    return instruction.op, instruction.attributes, [each.type for each in instruction.operands + instruction.results]
