"""The state of one kernel's lowering, and the builder that it emits through."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cube.kernels import Options
from cube.tracing.aliases import HISTORY, Read
from cube.tracing.guards import Guards
from cube.tracing.values import Index, List, Number, Refusal, Variables, plain
from cube.types import Kind
from cube_ir import limits
from cube_ir.builder import Builder
from cube_ir.evaluate import fold
from cube_ir.ir import FALSE, TRUE, Constant, Kernel, Location, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.signature import Signature
from cube_ir.types import BOOL, F32, F64, I64, Scalar, Type

if TYPE_CHECKING:
    from cube.tracing.carried import Settling
    from cube.tracing.frame import Frame

_COMPARISONS = ("eq", "ne", "lt", "le")


class Trace(Builder):
    """Folds constants as it emits, so that typed compile-time values need no arithmetic of their own."""

    frame: Frame

    def __init__(self, options: Options, signature: Signature) -> None:
        super().__init__()
        self.options = options
        self.signature = signature
        self.float = Kind(options.default_float.kind.scalar, weak=True)
        self.folds_all = False  # even inexact ops, which is right for Python's own numbers
        self.guards = Guards()
        self.variables: Variables = {}
        self.prelude = Region()  # allocations, shapes and positions, which stand before everything else
        self.positions: dict[str, Index] = {}
        self.extent: list[Number] = []  # of `k.over`
        self.alignments: dict[Value, int] = {}  # by buffer; see `align`
        self.last_checks: set[Callable[[Kernel], None]] = set()  # what only the finished kernel can be asked
        self.plane_dim = 0
        self.target = ""  # if the kernel has asked about it
        self.depth = 0  # of regions
        self.clock = 0  # stamps values and lists, so that a join can tell which were made before it began
        self.born: dict[Value, int] = {}
        self.lists: dict[Any, List] = {}  # by label
        self.reads: list[Read] = []  # of lists
        self.subject: Hashable = None  # the variable that is being joined or carried
        self.dissolved: dict[Region, Region] = {}  # the arms of an `if` that became selects, and where they went
        self.memory = {"shared": 0, "local": 0}  # in bytes
        self.tables: dict[int, tuple[Any, ...]] = {}  # by identity, the tuples that mean in a kernel just what they are
        self.definitions: dict[Any, Any] = {}  # by source, its syntax
        self.helpers: dict[Any, Any] = {}  # by source, its signature and annotations
        self.spent = 0  # instructions
        self.repeats = 0  # unrolled iterations and inlined calls
        self.steps = 0  # statements and expressions visited: the work so far, even if it left no instruction
        self.unrolling: Location | None = None  # the outermost loop that is being unrolled
        self.settling: Settling | None = None

    def append(self, op: str, operands: Sequence[Value], types: Sequence[Type] = (),
               attributes: dict[str, Any] | None = None, regions: Sequence[Region] = ()) -> list[Value]:  # fmt: skip
        if operands and len(types) == 1 and isinstance(types[0], Scalar) and not regions:
            if simpler := self._simplify(op, operands, types[0]):
                return [simpler]
        self.spent += 1
        if self.spent > limits.INSTRUCTIONS:
            self.too_long("instructions", limits.INSTRUCTIONS)
        results = super().append(op, operands, types, attributes, regions)
        for result in results:
            self.born[result] = self.clock
        return results

    def cast(self, value: Value, type: Scalar) -> Value:
        return value if value.type is type else self.append("cast", [value], [type])[0]

    def _simplify(self, op: str, operands: Sequence[Value], type: Scalar) -> Value | None:
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        if len(constants) == len(operands):
            if self.folds_all and not OPS[op].exact:
                return _approximation(op, constants, type)
            return _exact_cast(constants[0], type) if op == "cast" else fold(op, constants, type)
        if op == "select":
            return self._select(*operands)
        if op == "not" and (inner := operands[0].definition) and inner.op == "not":
            return inner.operands[0]
        if not constants or type.is_float or len(operands) != 2:
            return None
        known, other = constants[0], operands[operands[0] is constants[0]]
        if type is BOOL and op in ("and", "or"):
            return other if known.bits == (op == "and") else known
        neutral = known.bits == 1 if op == "mul" else not known.bits and (op == "add" or op == "sub")
        return other if neutral and (op != "sub" or other is operands[0]) else None

    def _select(self, condition: Value, first: Value, second: Value) -> Value | None:
        if isinstance(condition, Constant) or first == second:
            return second if condition == FALSE else first
        if second == FALSE or first == TRUE:
            return self("and", condition, first) if second == FALSE else self("or", condition, second)
        if first == FALSE or second == TRUE:
            return self("select", self("not", condition), second, first)
        return None

    def stamp(self, value: Value) -> Value:
        self.born[value] = self.clock
        return value

    def mark(self) -> int:
        """A moment that is later than every value and list so far."""
        self.clock += 1
        return self.clock

    def is_older(self, value: Value, mark: int) -> bool:
        return self.born.get(value, -1) < mark

    def new_list(self, items: Sequence[Any]) -> List:
        born = self.mark()
        label = self.settling.label((self.location, self.subject)) if self.settling else born
        self.lists[label] = made = List(tuple(items), born, label)
        return made

    def read(self, source: List) -> tuple[Any, ...]:
        """A list's items, for the kernel to use."""
        if source.chosen:
            return source.chosen.read()
        self.reads.append(Read(self.variables.get(HISTORY), source, self.location))
        return source.items(self.variables)

    def enter(self, region: Region, depth: int) -> None:
        if depth > limits.REGION_DEPTH:
            raise Refusal(f"branches and loops are nested deeper than the limit of {limits.REGION_DEPTH}")
        self.current, self.depth = region, depth

    @contextmanager
    def within(self, region: Region) -> Iterator[None]:
        """Appends to the end of another region for a while."""
        outer, clock = self.current, self.clock
        while region in self.dissolved:
            region = self.dissolved[region]
        self.current = region
        if region is self.prelude:
            self.clock = -1
        yield
        self.current, self.clock = outer, max(clock, self.clock)

    def repeat(self, times: int = 1) -> None:
        self.repeats += times
        if self.repeats > limits.INSTRUCTIONS:
            self.too_long("unrolled iterations and inlined calls", limits.INSTRUCTIONS)

    def too_long(self, what: str, limit: int) -> None:
        message = f"the kernel has more {what} than the limit of {limit}"
        if self.unrolling is None:
            self.location = outermost(self.location)
            raise Refusal(message)
        self.location = self.unrolling
        raise Refusal(f"unrolling this loop is too much: {message}", "make it a run-time loop over range(...)")

    def index(self, op: str, *operands: Index) -> Any:
        """An op on `int`s and bools, for addresses. The result is Python's own number if it is known."""
        if op == "add" or op == "mul":  # most are on an offset of 0 or a stride of 1
            a, b = operands
            if op == "mul" and 0 in operands:
                return 0
            known, other = (a, b) if type(a) is int else (b, a)
            if type(known) is int and known == (op == "mul"):
                return plain(Number(other.ir)) if isinstance(other, Number) else I64.wrap(other)
        values = [*map(index_value, operands)]
        (result,) = self.append(op, values, [BOOL if op in _COMPARISONS else values[-1].type])
        return result.value if isinstance(result, Constant) else Number(result)

    def check(self, condition: Index, kind: str, message: str) -> None:
        if (value := index_value(condition)) != TRUE:
            self.effect("check", value, kind=kind, message=message)

    def require(self, condition: Index, message: str, fix: str = "") -> None:
        """Refuses the kernel if the condition is known to fail; otherwise faults where it does."""
        if index_value(condition) == FALSE:
            raise Refusal(message, fix)
        self.check(condition, "value", message)

    def align(self, buffer: Value, alignment: int) -> None:
        """Raises the alignment of a shared or local array, or demands it of an argument."""
        self.alignments[buffer] = max(alignment, self.alignments.get(buffer, 0))

    def observe_cube(self, what: str) -> None:
        if self.signature.over:
            raise Refusal(
                f"{what} depends on the shape of the cube, which a launch by .over(...) leaves to the toolchain",
                "launch the kernel as kernel[cubes, units](...)",
            )


def outermost(location: Any) -> Any:
    """The kernel's own call and the one inside it: the rest of a runaway chain says nothing more."""
    while location and location.caller and location.caller.caller:
        location = location.caller
    return location


def index_value(index: Index) -> Value:
    return index.ir if isinstance(index, Number) else _index_constant(index)


@lru_cache(maxsize=1024, typed=True)
def _index_constant(number: int) -> Constant:
    return constant(BOOL if isinstance(number, bool) else I64, number)


def _exact_cast(value: Constant, type: Scalar) -> Constant | None:
    """`fold`, but without loading NumPy for the casts that every kernel has."""
    if type in (F32, F64) and (value.type in (F32, F64) or not value.type.is_float):
        number = value.value
        if not math.isnan(number) if value.type.is_float else abs(number) <= 2**53:
            return constant(type, float(number))
    return fold("cast", [value], type)


def _approximation(op: str, operands: Sequence[Constant], type: Scalar) -> Constant:
    from cube_ir import arrays

    return arrays.to_constant(arrays.evaluate(op, [*map(arrays.from_constant, operands)], type, type), type)
