"""Computes i64 values in i32, where their range fits or only their low 32 bits are wanted.

    %u: i64 = unit_pos                  %u: i64 = unit_pos
    %i: i64 = mul %u, 3                 %n: i32 = cast %u
    %c: bool = lt %i, 100               %i: i32 = mul %n, 3
                                        %c: bool = lt %i, 100

Every value that can be narrow is supposed to be. A use that needs all 64 bits of one whose range does not
fit takes that back, and then needs all the bits of what it was computed from.
"""

from collections.abc import Callable, Iterable, Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Region, Value
from cube_ir.ops import LOOPS, OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import I32, I64, Type
from cube_lower.dead_code import remove_dead_code
from cube_lower.effects import accessed_type
from cube_lower.folding import FoldingBuilder
from cube_lower.intervals import RULES, WHOLE, Range, within
from cube_lower.ranges import ranges
from cube_lower.structure import carried, exits, first_slot

#: The low bits of their results depend only on the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "neg", "and", "or", "xor", "not", "select")
_EXACT = ("min", "max", "abs", "floor_div", "floor_mod", "trunc_div", "trunc_mod", "shr")
_COMPARISONS = ("lt", "le", "eq", "ne", "check_index")

#: An operand of an instruction, or a value that a region yields.
Use = tuple[Instruction | Region, int]


def narrow(kernel: Kernel, wanted: Callable[[Value], bool] = lambda value: True) -> Kernel:
    """Changes only the instructions whose result, or else whose index, is `wanted`."""
    return remove_dead_code(_Narrower(_Plan(kernel, wanted)).run(kernel))


def _fits(range: Range) -> bool:
    return within(range, WHOLE[I32])


def _values(user: Instruction | Region) -> list[Value]:
    return user.results if isinstance(user, Region) else user.operands


class _Plan:
    def __init__(self, kernel: Kernel, wanted: Callable[[Value], bool]) -> None:
        self.narrow: dict[Value, tuple[list[Value], list[Use]]] = {}  # with its loop slot's values, and its inputs
        self.low: set[Use] = set()  # the uses that take an i32
        self.clamped: set[Use] = set()  # those of them that take the nearest i32 to a wide value
        self.ranges = ranges(kernel)
        self._kernel, self._wanted = kernel, wanted
        self._records = {parameter.value for parameter in kernel.parameters if parameter.record}
        users: list[Instruction | Region] = []
        for instruction in kernel.body.walk():
            users += instruction, *instruction.regions
            self._suppose(instruction)
        self._demand((user, place) for user in users for place, v in enumerate(_values(user)) if v.type is I64)

    def range(self, use: Use) -> Range:
        user, place = use
        (low, high), defined = self.ranges.at(user)[place], self.ranges.of(_values(user)[place])
        return max(low, defined[0]), min(high, defined[1])

    def _demand(self, uses: Iterable[Use]) -> None:
        pending = [use for use in uses if use not in self.low or use in self.clamped]
        while pending:
            user, place = use = pending.pop()
            value = _values(user)[place]
            if value in self.narrow and not _fits(self.range(use)):
                values, inputs = self.narrow[value]
                for member in values:
                    del self.narrow[member]
                self.low.difference_update(inputs)
                self.clamped.difference_update(inputs)
                pending += inputs

    def _narrow(self, values: list[Value], inputs: list[Use]) -> None:
        if values[0].type is I64 and any(map(self._wanted, values)):
            self.narrow.update(dict.fromkeys(values, (values, inputs)))
            self.low.update(inputs)

    def _suppose(self, instruction: Instruction) -> None:
        op, operands, results = instruction.op, instruction.operands, instruction.results
        uses: list[Use] = [(instruction, place) for place, operand in enumerate(operands) if operand.type is I64]
        if op == "if":
            for slot, result in enumerate(results):
                self._narrow([result], [(region, slot) for region in instruction.regions])
        elif op in LOOPS:
            self._loop(instruction)
        elif op in _MODULAR or (op == "shl" and uses and _fits(self.range(uses[1]))):
            self._narrow(results, uses)
        elif op == "cast":
            self._cast(instruction, uses)
        elif not uses:
            return
        elif op in _EXACT:
            if self._result_fits(instruction) and self._wanted(results[0]) and self._all_fit(instruction, uses):
                self._narrow(results, uses)
        elif op in _COMPARISONS:
            subject = next((value for value in (*results, *operands) if not isinstance(value, Constant)), None)
            if subject and self._wanted(subject) and self._all_fit(instruction, uses):
                self.low.update(uses)
        elif OPS[op].operands[:2] == ("M", "index") and operands[1].type is I64:
            self._index(instruction)

    def _result_fits(self, instruction: Instruction) -> bool:
        if instruction.op == "trunc_mod":  # it is undefined unless the quotient fits too
            return _fits(RULES["trunc_div"](I64, *self.ranges.at(instruction)))
        return _fits(self.ranges.of(instruction.result))

    def _all_fit(self, instruction: Instruction, uses: list[Use]) -> bool:
        """Whether the operands can be i32. One of two that is not `wanted` is clamped, where that is exact."""
        wide = [use for use in uses if not _fits(self.range(use))]
        if not wide:
            return True
        op, place = instruction.op, wide[0][1]
        value = instruction.operands[place]
        if len(wide) > 1 or op not in (*_COMPARISONS, "min", "max"):
            return False
        if not isinstance(value, Constant) and self._wanted(value):
            return False
        (low, high), other = self.range(wide[0]), self.range(uses[1 - place])
        if op == "check_index" and (place == 0 or other[0] < 0):  # a fault reports both operands
            return False
        tied = (low < I32.lowest and other[0] == I32.lowest) or (high > I32.highest and other[1] == I32.highest)
        if tied and op in _COMPARISONS:
            return False
        self.clamped.add(wide[0])
        return True

    def _cast(self, cast: Instruction, uses: list[Use]) -> None:
        type = cast.result.scalar
        if type is I64:
            if not cast.operands[0].scalar.is_float:
                self._narrow(cast.results, uses)
        elif uses and self._wanted(cast.result):
            if (type.is_integer and type.bits <= 32) or _fits(self.range(uses[0])):
                self.low.update(uses)

    def _index(self, access: Instruction) -> None:
        buffer, index = access.operands[:2]
        accessed = accessed_type(access)
        promised = self._kernel.address_width == 32 and accessed is buffer.scalar and buffer not in self._records
        bounded = promised or buffer.buffer.space != "global" or _fits(self.range((access, 1)))
        if bounded and not isinstance(index, Constant) and self._wanted(index):
            self.low.add((access, 1))

    def _loop(self, loop: Instruction) -> None:
        region, first, leaving = loop.regions[0], first_slot(loop), exits(loop)
        for slot, (argument, result) in enumerate(zip(carried(loop), loop.results, strict=True)):
            self._narrow([argument, result], [(loop, first + slot), (region, slot), *((e, 1 + slot) for e in leaving)])
        if loop.op == "for":
            counter, step = self.ranges.of(region.arguments[0]), self.range((loop, 2))
            controls: list[Use] = [(loop, place) for place in range(first)]
            # The step after the last trip must fit too, as an i32 or a u32, so that a back end may simply add it.
            adds = min(counter[0], step[0]) >= 0 or _fits((counter[0] + step[0], counter[1] + step[1]))
            if adds and all(_fits(self.range(control)) for control in controls):
                self._narrow(region.arguments[:1], controls)


class _Narrower(Rewriter):
    def __init__(self, plan: _Plan) -> None:
        super().__init__(FoldingBuilder())
        self._plan = plan

    def _type(self, old: Value) -> Type:
        return I32 if old in self._plan.narrow else old.type

    def _convert(self, user: Instruction | Region, values: list[Value]) -> list[Value]:
        """The new values in the types that `user` takes them in."""
        for place, old in enumerate(_values(user)):
            if old.type is I64:
                use, value = (user, place), values[place]
                if use in self._plan.clamped:
                    low, high = self._plan.range(use)
                    value = self.build("min", value, I32.highest) if high > I32.highest else value
                    value = self.build("max", value, I32.lowest) if low < I32.lowest else value
                values[place] = self.build.cast(value, I32 if use in self._plan.low else I64)
        return values

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        operands = self._convert(instruction, operands)
        regions = [self.region(region) for region in instruction.regions]
        types = [*map(self._type, instruction.results)]
        return self.build.append(instruction.op, operands, types, instruction.attributes, regions)

    def region(self, region: Region) -> Region:
        arguments = [Value(self._type(old), old.name) for old in region.arguments]
        with self.build.region(arguments) as copy:
            copy.results = self._convert(region, self.inline(region, arguments))
        return copy
