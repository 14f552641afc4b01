"""Turns a region into C++ statements."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from cube_cpp.emit.expressions import Expressions
from cube_cpp.emit.layout import Statement
from cube_cpp.emit.printing import printf_calls
from cube_cpp.emit.syntax import Expr, balanced, binary, convert, negation
from cube_cpp.emit.variables import Variables
from cube_cpp.passes.simple_forms import steps_safely
from cube_cpp.private_ops import STOPS
from cube_ir.ir import TRUE, Constant, Instruction, Location, Region, Value
from cube_ir.ops import LOOPS
from cube_ir.types import BOOL, I32, Scalar
from cube_lower.faults import Sites
from cube_lower.fine_controls import PTX_OPS
from cube_lower.folding import CHECKS
from cube_lower.namer import Namer
from cube_lower.structure import carried, first_slot, holders

_LONGEST_EXPRESSION = 80
_COMPOUND = ("+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>")


def _without_conversion(call: Expr) -> str:
    """For a call whose result is not used: compilers warn of a conversion that nothing reads."""
    inner = re.fullmatch(rf"(?:{call.type}|cube::bit_cast<{call.type}>)\(([\w:]+\(.*\))\)", call.text)
    return inner[1] if inner else call.text


class Statements:
    """`fault` names the kernel's fault record. With `traps`, a unit that faults ends the whole launch."""

    def __init__(self, body: Region, expressions: Expressions, namer: Namer, sites: Sites, fault: str = "",
                 traps: bool = False) -> None:  # fmt: skip
        self._body, self._traps = body, traps
        self._accumulators = [*dict.fromkeys(each.operands[0] for each in body.walk() if each.op == "wgmma")]
        self._expressions, self._namer, self._sites, self._fault = expressions, namer, sites, fault
        self._of, self._known = expressions.of, expressions.known
        self._variables = Variables(body)
        self._stopping = holders(body, lambda each: each.op in STOPS)
        self._slots: dict[Value, Expr] = {}  # the variables that are assigned to, by their home
        self._loops: list[Instruction] = []
        self._faulted = ""  # inside an attempt, its flag
        self._temporaries = 0
        self._location: Location | None = None
        self._block: list[Statement] = []

    def write(self) -> list[Statement]:
        return self._region(self._body, ())

    def _region(self, region: Region, results: Sequence[Value]) -> list[Statement]:
        """The region's statements, which leave what it yields in the variables of `results`."""
        outer, location, self._block = self._block, self._location, []
        for are_checks, instructions in groupby(region.body, lambda each: each.op in CHECKS):
            if are_checks:
                self._checks([*instructions])
                continue
            for instruction in instructions:
                self._location = instruction.location
                self._instruction(instruction)
        self._location = None
        self._move(zip(results, region.results, strict=True))
        block, self._block, self._location = self._block, outer, location
        return block

    def _add(self, text: str, body: list[Statement] | None = None) -> None:
        self._block.append(Statement(text, self._location, body))

    def _instruction(self, instruction: Instruction) -> None:
        op, operands = instruction.op, instruction.operands
        if op in ("shared", "local"):
            pass  # they are declared on entry
        elif op == "give_up_if":
            test = binary(self._of(operands[0]), "&&", Expr(f"cube::has_faulted({self._fault})", BOOL), BOOL)
            self._add(f"if ({test.text})", self._stop())
        elif op == "if":
            self._branch(instruction)
        elif op in LOOPS:
            self._loop(instruction)
        elif op == "break_if":
            self._exit(instruction)
        elif op == "attempt":
            self._attempt(instruction)
        elif op in PTX_OPS:
            self._ptx(instruction)
        elif op == "store" and (hinted := self._expressions.hinted(instruction)):
            self._add(f"{hinted};")
        elif op == "store":
            self._assign(self._expressions.element(instruction, may_alias=True), self._of(operands[2]))
        elif op == "print":
            for call in printf_calls(values=[*map(self._of, operands)], **instruction.attributes):
                self._add(f"{call};")
        elif op == "return":
            self._add(f"return {self._of(operands[0]).text};")
        elif op == "return_if":
            self._add(f"if ({self._of(operands[0]).text})", [Statement("return;")])
        elif op == "matrix_builtin":
            self._unpack(instruction, self._expressions.spell(instruction).text)
        elif op == "load_run":
            self._unpack(instruction, self._expressions.run(instruction), ".at")
        elif op == "store_run":
            texts = [self._of(each).text for each in operands[2:]]
            values = ", ".join(texts) if sum(map(len, texts)) < _LONGEST_EXPRESSION // 2 else "\n" + ",\n".join(texts)
            self._add(f"{self._expressions.run(instruction)} = {{{{{values}}}}};")
        elif instruction.results and self._variables.is_used(instruction.result):
            self._define(instruction.result, self._expressions.spell(instruction))
        else:
            self._add(f"{_without_conversion(self._expressions.spell(instruction))};")

    def _unpack(self, instruction: Instruction, text: str, member: str = "") -> None:
        """Defines the results as the elements of one expression."""
        whole = self._name()
        self._add(f"const auto {whole} = {text};")
        for place, result in enumerate(instruction.results):
            element = Expr(f"{whole}{member}[{place}]", result.scalar)
            if result.name or result in self._variables.homes:
                if self._variables.is_used(result):
                    self._define(result, element)
            else:
                self._known[result] = element

    def _ptx(self, instruction: Instruction) -> None:
        from cube_cpp.ptx.calls import statements

        fresh: dict[Scalar, list[str]] = {}
        for result in instruction.results:
            if result in self._variables.homes:
                self._known[result] = self._slots[self._variables.home(result)]
            else:
                self._known[result] = variable = Expr(self._name(result), result.scalar)
                fresh.setdefault(result.scalar, []).append(variable.text)
        results = [self._of(result).text for result in instruction.results]
        texts = [f"{type} {', '.join(names)};" for type, names in fresh.items()]
        self._add(" ".join([*texts, *statements(instruction, results, self._expressions, self._accumulators)]))

    def _name(self, value: Value | None = None) -> str:
        if value is not None and value.name:
            return self._namer.name(value.name)
        self._temporaries += 1
        return self._namer.name(f"t{self._temporaries}")

    def _define(self, value: Value, expression: Expr) -> None:
        if value in self._variables.homes:
            self._known[value] = slot = self._slots[self._variables.home(value)]
            self._assign(slot.text, expression)
        elif value in self._variables.inlined and len(expression.text) <= _LONGEST_EXPRESSION:
            self._known[value] = expression
        else:
            self._known[value] = self._constant(self._name(value), expression)

    def _constant(self, name: str, expression: Expr) -> Expr:
        """Declares it in i32 if it was widened from that."""
        narrow = expression.source if expression.source and expression.source.type is I32 else expression
        self._add(f"const {narrow.type} {name} = {narrow.bare.text};")
        return convert(Expr(name, narrow.type), expression.type, exact=True)

    def _assign(self, target: str, expression: Expr) -> None:
        left, operator, right = expression.parts or ("", "", "")
        if left == target and operator in _COMPOUND:
            self._add(f"{target} {operator}= {right};")
        else:
            self._add(f"{target} = {expression.bare.text};")

    def _declare(self, value: Value, start: str = "") -> None:
        """Makes the variable for a result or a slot, unless it lives in another's."""
        home = self._variables.home(value)
        if home not in self._slots:
            self._slots[home] = slot = Expr(self._name(value if value.name else home), value.scalar)
            self._add(f"{slot.type} {slot.text} = {start};" if start else f"{slot.type} {slot.text};")
        self._known[value] = self._slots[home]

    def _move(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        """Assigns each value to the variable of its result, all at once."""
        moves, assigned = [], set[str]()
        for result, value in pairs:
            target, source = self._slots[self._variables.home(result)].text, self._of(value)
            if target != source.text:
                if not assigned.isdisjoint(re.findall(r"\w+", source.text)):
                    source = self._constant(self._name(), source)
                moves.append((target, source))
                assigned.add(target)
        for target, source in moves:
            self._assign(target, source)

    def _checks(self, checks: list[Instruction]) -> None:
        """Checks with nothing between them need nothing from each other, so they share a branch."""
        self._location, tests = checks[0].location, " |\n".join(map(self._test, checks))
        self._add(f"if (cube::faults({self._fault}, {tests}))", self._stop())

    def _test(self, check: Instruction) -> str:
        site = self._sites.number(check)
        if check.op == "check":
            return f"cube::unless({site}, {self._of(check.operands[0]).text})"
        index, extent = map(self._of, check.operands)
        is_narrow = index.type.bits < 32 or index.beside(I32).type is extent.beside(I32).type is I32
        return f"cube::outside<{I32 if is_narrow else index.type}>({site}, {index.bare.text}, {extent.bare.text})"

    def _stop(self) -> list[Statement]:
        if self._traps:
            return [Statement(f"cube::stop_launch({self._fault});")]
        return [Statement(f"{self._faulted} = true;"), Statement("break;")] if self._faulted else [Statement("return;")]

    def _attempt(self, attempt: Instruction) -> None:
        faulted, *results = attempt.results
        self._declare(faulted, "false")
        for result in results:
            self._declare(result, "{}")
        self._faulted = self._of(faulted).text
        self._block.append(Statement("do", None, self._region(attempt.regions[0], results), tail=" while (false);"))
        self._faulted = ""

    def _branch(self, branch: Instruction) -> None:
        condition, (then, otherwise) = self._of(branch.operands[0]), branch.regions
        for result, fallback in zip(branch.results, otherwise.results, strict=True):
            self._declare(result, "" if otherwise.body else self._of(fallback).bare.text)
        blocks = [self._region(region, branch.results) for region in (then, otherwise)]
        if not otherwise.body:  # the variables that were just declared have their values already
            declared = {self._of(each).text for each in branch.results if each not in self._variables.homes}
            blocks[1] = [each for each in blocks[1] if each.text.partition(" ")[0] not in declared]
        if not blocks[0]:
            condition, blocks = negation(condition), blocks[::-1]
        self._block.append(Statement(f"if ({condition.text})", self._location, blocks[0], blocks[1]))

    def _loop(self, loop: Instruction) -> None:
        (region,), slots = loop.regions, carried(loop)
        starts = [*zip(slots, loop.operands[first_slot(loop) :], strict=True)]
        existing = [(slot, start) for slot, start in starts if self._variables.home(slot) in self._slots]
        for slot, start in starts:
            self._declare(slot, self._of(start).bare.text)
        self._move(existing)
        head = self._for(loop) if loop.op == "for" else "while (true)"
        self._loops.append(loop)
        body = self._region(region, slots)
        self._loops.pop()
        self._known.update(zip(loop.results, map(self._of, slots), strict=True))
        if loop.op == "loop" and body and body[0].body == [Statement("break;")]:
            first = next(each for each in region.body if each.op == "break_if")
            head, body = f"while ({negation(self._of(first.operands[0])).text})", body[1:]
        self._add(head, body)
        if self._faulted and loop in self._stopping:
            self._block.append(Statement(f"if ({self._faulted})", None, [Statement("break;")]))

    def _for(self, loop: Instruction) -> str:
        counter, (start, stop, step) = loop.regions[0].arguments[0], map(self._of, loop.operands[:3])
        self._known[counter] = name = Expr(self._name(counter), counter.scalar)
        least, most = self._expressions.ranges.at(loop)[2]
        below, above = (binary(name, operator, balanced(name, stop)[1], BOOL).text for operator in "<>")
        test = below if least >= 0 else above if most <= 0 else f"{step.bare.text} > 0 ? {below} : {above}"
        if not steps_safely(loop, self._expressions.ranges):
            following = Instruction("saturating_add", [counter, loop.operands[2]], [Value(counter.type)], {}, [], None)
            advance = f"{name.text} = {self._expressions.spell(following).text}"
        elif isinstance(loop.operands[2], Constant) and abs(least) <= I32.highest:
            sign = "+" if least > 0 else "-"
            advance = name.text + (sign * 2 if abs(least) == 1 else f" {sign}= {abs(least)}")
        else:
            advance = f"{name.text} += {step.bare.text}"
        return f"for ({name.type} {name.text} = {start.bare.text}; {test}; {advance})"

    def _exit(self, exit: Instruction) -> None:
        condition, *values = exit.operands
        outer, location, self._block, self._location = self._block, self._location, [], None
        pairs = zip(self._loops[-1].results, values, strict=True)
        self._move(pair for pair in pairs if self._variables.is_used(pair[0]))
        leaving, self._block, self._location = [*self._block, Statement("break;")], outer, location
        if condition == TRUE:
            self._block += leaving
        else:
            self._add(f"if ({self._of(condition).text})", leaving)
