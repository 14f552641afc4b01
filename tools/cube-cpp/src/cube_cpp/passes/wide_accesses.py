"""Moves neighbouring elements in one access of up to 16 bytes, where they are known to be aligned to its size.

    %a = load %x, %i                  %a, %b = load_run %x, %i        if %i is even, and %x is aligned to 8 bytes
    %b = load %x, (add %i, 1)

Elements of under 32 bits travel as words, for compilers take a run of halves apart again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import gcd

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.nvidia.forms import pack, unpack
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import U32, Scalar
from cube_lower.dead_code import remove_dead_code
from cube_lower.effects import accessed_type
from cube_lower.multiples import MOST, Multiples
from cube_lower.patterns import split_offset
from cube_lower.shared_memory import LEAST_ALIGNMENT

_SIZES = (16, 8, 4)
#: Accesses to one buffer as one type, by what their indices add to a common base.
_Series = dict[int, Instruction]


def widen_accesses(kernel: Kernel, op: str) -> Kernel:
    """`op` is "load" or "store"."""
    alignments = {each.value: each.alignment for each in kernel.parameters if each.alignment}
    alignments |= {each.result: LEAST_ALIGNMENT for each in kernel.body.body if each.op == "shared"}
    if not alignments:
        return kernel
    regions = [kernel.body, *(region for each in kernel.body.walk() for region in each.regions)]
    multiples, runs = Multiples(kernel), list[list[Instruction]]()
    for region in regions:
        for buffer, base, series in _series(region, op):
            runs += _runs(series, alignments.get(buffer, 1), multiples.of(base) if base else MOST)
    return remove_dead_code(_Widener(runs).run(kernel)) if runs else kernel


def _series(region: Region, op: str) -> Iterator[tuple[Value, Value | None, _Series]]:
    """The accesses that may all happen at once: loads with nothing else between, or stores of a single series."""
    found: defaultdict[tuple[Value, Value | None, Scalar], _Series] = defaultdict(dict)
    for each in region.body:
        joins = each.op == op and "cache" not in each.attributes and accessed_type(each).bits % 8 == 0
        if joins:
            buffer, index = each.operands[:2]
            base, offset = (None, index.value) if isinstance(index, Constant) else split_offset(index)
            key = buffer, base, accessed_type(each)
            passes = op == "load" or (key in found and offset not in found[key])
        else:
            passes = not each.regions and OPS[each.op].effects.speculate
        if not passes:
            yield from ((*key[:2], series) for key, series in found.items())
            found.clear()
        if joins:
            found[key].setdefault(offset, each)
    yield from ((*key[:2], series) for key, series in found.items())


def _runs(series: _Series, alignment: int, multiple: int) -> Iterator[list[Instruction]]:
    """`alignment` is the buffer's, in bytes, and `multiple` divides the base."""
    end = min(series)
    for first in sorted(series):
        element = accessed_type(series[first]).size
        aligned = gcd(alignment, gcd(multiple, first) * element)
        for size in _SIZES:
            offsets = range(first, first + size // element)
            if first >= end and element < size <= aligned and all(offset in series for offset in offsets):
                end = offsets.stop
                yield [series[offset] for offset in offsets]


class _Widener(Rewriter):
    def __init__(self, runs: list[list[Instruction]]) -> None:
        super().__init__()
        self._runs = {access: run for run in runs for access in run}
        self._loaded: dict[Instruction, Value] = {}
        self._stored: set[Instruction] = set()

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        """A run is loaded at the first of its loads, and stored at the last of its stores."""
        if (run := self._runs.get(instruction)) is None:
            return self.copy(instruction, operands)
        build, type = self.build, accessed_type(instruction)
        if instruction.op == "store":
            self._stored.add(instruction)
            if self._stored.issuperset(run):
                values = self.lookup(each.operands[2] for each in run)
                words = values if type.bits >= 32 else pack(build, values, type.bits)
                build.append("store_run", [*self.lookup(run[0].operands[:2]), *words], (), {"element": type.name})
            return ()
        if instruction not in self._loaded:
            (buffer, index), place = operands, run.index(instruction)
            types = [type] * len(run) if type.bits >= 32 else [U32] * (len(run) * type.size // U32.size)
            first = build("sub", index, place) if place else index
            words = build.append("load_run", [buffer, first], types, {"element": type.name})
            self._loaded.update(zip(run, words if type.bits >= 32 else unpack(build, words, type), strict=True))
        return [self._loaded[instruction]]
