"""`for` and `while`: as IR loops, or unrolled.

for i in range(n):            %s = for 0, %n, 1, %s (%i, %s) {
    if x[i] < 0: break          break_if %negative, %s
    s += x[i]                   yield %sum }
"""

import ast
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from cube.tracing.aliases import HISTORY, Event, meeting, way_from
from cube.tracing.assignment import assign
from cube.tracing.carried import Carried, settled
from cube.tracing.expressions import condition
from cube.tracing.flow import Step, jump, renamed, sequence, statements
from cube.tracing.frame import Frame, lowers
from cube.tracing.iteration import as_range, as_stream, unresized
from cube.tracing.joins import BREAK, CONTINUE, NEXT, RETURN, Junction, Outcome, Path, only
from cube.tracing.liveness import Loop, stored
from cube.tracing.trace import index_value
from cube.tracing.values import Lanes, List, Number, Range, Record, Refusal, Stream, Variables
from cube_ir.ir import TRUE, Constant, Instruction, Region, Value, constant
from cube_ir.types import I64

_DONE = "done"  # the test of a `while` has failed


@lowers(ast.For)
def _for(f: Frame, node: ast.For) -> Outcome:
    t, iterable = f.t, f.lower(node.iter)
    f.at(node.iter)
    if counted := as_range(iterable):
        return _run_time(f, node, counted, lambda counter: counter)
    stream = as_stream(t, iterable)
    if not stream.unrolled:
        return _run_time(f, node, Range(0, stream.length, 1), stream.item)
    outer = t.unrolling
    t.unrolling = outer or t.location
    outcome = _with_else(f, node, _iterations(f, node, stream, iterable))
    t.unrolling = outer
    return outcome


@lowers(ast.While)
def _while(f: Frame, node: ast.While) -> Outcome:
    return _run_time(f, node, None, None)


def _iterations(f: Frame, node: ast.For, stream: Stream, iterable: Any) -> Iterator[Step]:
    def iteration(place: int) -> Outcome:
        f.at(node.iter)
        assign(f, node.target, stream.item(place))
        outcome = sequence(f.t, [*statements(f, node.body), partial(jump, f, CONTINUE, f.liveness.head[node])])
        return renamed(renamed(outcome, CONTINUE, NEXT), BREAK, node)

    def finish() -> None:
        f.at(node.iter)
        unresized(f.t, iterable, length)

    length: Any = stream.length
    f.t.repeat(length)
    return chain((partial(iteration, place) for place in range(length)), [finish] * isinstance(iterable, List))


def _with_else(f: Frame, node: Loop, steps: Iterable[Step]) -> Outcome:
    """The steps leave by the exit `node` where they `break`, and so pass by the `else`."""
    rest: list[Step] = [*statements(f, node.orelse), partial(jump, f, node, f.liveness.after[node])]
    return renamed(sequence(f.t, chain(steps, rest)), node, NEXT)


def _run_time(f: Frame, node: Loop, counted: Range | None, item: Any) -> Outcome:
    def loop() -> Outcome:
        return settled(f.t, lambda: _Loop(f, node, counted).lower(item))

    return _with_else(f, node, [loop]) if node.orelse else loop()


class _Exit(NamedTuple):
    leads: Hashable
    variables: Variables
    instruction: Instruction
    lead_in: Region  # conversions that go just before it


class _Loop(Junction):
    """Its arms are its `break_if`s and, last, the running out of a counter."""

    def __init__(self, f: Frame, node: Loop, counted: Range | None) -> None:
        super().__init__(f.t, f.t.variables)
        self.f, self.node, self.counted = f, node, counted
        self.location = f.at(node)
        self.carried = Carried(f.t, (node, f.call_site))
        self.exits: list[_Exit] = []
        self.body = Region()
        self.head: Variables = {}  # at the start of an iteration
        self.ends: list[Variables] = []  # of each arm
        self.instruction: Instruction

    def lower(self, item: Any) -> Outcome:
        f, t, node, carried = self.f, self.t, self.node, self.carried
        parent, depth = t.current, t.depth
        self.head = self._open()
        ways = [way_from(self.before, carried.sources(self.head, self.before))]
        self.head[HISTORY] = Event(ways, t.clock, self.location)
        counter = [t.stamp(Value(I64))] if self.counted else []
        self.body.arguments = counter + carried.arguments
        t.enter(self.body, depth + 1)
        t.variables = dict(self.head)

        def begin() -> Outcome | None:
            if isinstance(node, ast.While):
                return self._test(node)
            f.at(node.iter)
            assign(f, node.target, item(Number(counter[0])))
            return None

        steps: list[Step] = [begin, *statements(f, node.body), partial(jump, f, CONTINUE, f.liveness.head[node])]
        again = sequence(t, steps, self._leave).get(CONTINUE)
        t.enter(parent, depth)
        t.location = self.location
        outcome = self._close(again.variables if again else None)
        if again:
            ways.append(way_from(again.variables, carried.sources(self.head, again.variables)))
        if not self.counted and not self.exits and not carried.settling.again:  # its test may yet prove to change
            raise Refusal("this loop never ends", "give it a condition that can fail, a `break` or a `return`")
        return outcome

    def _open(self) -> Variables:
        """The variables at the start of an iteration."""
        node, carried = self.node, self.carried
        head = self.f.liveness.keep(self.before, self.f.liveness.head[node])
        changed: set[str | List] = set()
        for target in stored([node.target if isinstance(node, ast.For) else node.test, *node.body]):
            if isinstance(target, ast.Name):
                changed.add(target.id)
                if isinstance(value := head.get(target.id), List) and (target.id,) not in carried.opened:
                    if _makes_list(node, target.id):  # which saves an attempt
                        carried.opened.add((target.id,))
                    else:  # it may yet prove to be another list each time, so its items are not known
                        changed.add(value)
                continue
            while isinstance(target, ast.Subscript):
                target = target.value
            if isinstance(target, ast.Name) and isinstance(value := head.get(target.id), Lanes | List):
                changed.update(self._lists_in(value) if isinstance(value, List) else [target.id])
        if carried.settling.doubted:
            changed.update(self._lists_in_calls(head))
        lists = [self.t.lists[root] for root, *_ in carried.lessons if root in self.t.lists]
        for each in sorted({*lists, *(key for key in changed if isinstance(key, List))}, key=lambda key: key.born):
            head[each] = carried.carry(each, each.items(self.before))
        for key in [key for key in head if isinstance(key, str) and key in changed]:
            head[key] = carried.carry(key, head[key])
        return head

    def _lists_in(self, outer: List) -> set[List]:
        found, pending = set[List](), [outer]
        while pending:
            found.add(each := pending.pop())
            pending += [item for item in each.items(self.before) if isinstance(item, List) and item not in found]
        return found

    def _lists_in_calls(self, head: Variables) -> set[List]:
        """Those that the loop may hand to a helper."""
        calls = (each for each in ast.walk(self.node) if isinstance(each, ast.Call))
        pending = [head.get(each.id) for call in calls for each in ast.walk(call) if isinstance(each, ast.Name)]
        found = set[List]()
        while pending:
            if isinstance(value := pending.pop(), List):
                pending += () if value in found else value.items(self.before)
                found.add(value)
            elif isinstance(value, tuple | Record):
                pending += value.fields.values() if isinstance(value, Record) else value
        return found

    def _test(self, node: ast.While) -> Outcome | None:
        t, holds = self.t, condition(self.f, node.test)
        if isinstance(holds, bool):
            return None if holds else {_DONE: Path(t.variables)}
        self._break_if(t("not", holds), _DONE, dict(t.variables))
        return None

    def _leave(self, outcome: Outcome) -> Outcome:
        outcome = dict(outcome)
        for exit in (_DONE, RETURN, BREAK):
            if path := outcome.pop(exit, None):
                self._break_if(path.taken() if outcome else TRUE, exit, path.variables)
        return only(outcome)

    def _break_if(self, taken: Value, exit: str, variables: Variables) -> None:
        self.t.append("break_if", [taken])
        leads = self.node if exit == BREAK and self.node.orelse else RETURN if exit == RETURN else NEXT
        self.exits.append(_Exit(leads, variables, self.body.body[-1], Region()))

    def _close(self, again: Variables | None) -> Outcome:
        t, carried, counted = self.t, self.carried, self.counted
        self.body.results = self._next_values(again or {}, self.body)
        for exit in self.exits:
            exit.instruction.operands += self._next_values(exit.variables, exit.lead_in)
        bounds = [index_value(each) for each in (counted.start, counted.stop, counted.step)] if counted else []
        types = [value.type for value in carried.arguments]
        results = t.append("for" if counted else "loop", bounds + carried.starts, types, None, [self.body])
        self.instruction = t.current.body[-1]
        for result, argument in zip(results, carried.arguments, strict=True):
            result.name = argument.name

        # What is first assigned inside the loop, and what a `return` gives, leave it as results of their own.
        arms = [{exit.leads: Path(self._new(exit.variables))} for exit in self.exits]
        self.ends = [exit.variables for exit in self.exits]
        self.regions = [exit.lead_in for exit in self.exits]
        if counted and not (again is None and _is_sure_to_run(counted)):
            last = again if _is_sure_to_run(counted) else None
            arms.append({NEXT: Path(self._new(last or {}))})
            self.ends.append(last or self.head)
            self.regions.append(self.body)
        outcome = self.merge(arms)
        lead_ins = {exit.instruction: exit.lead_in.body for exit in self.exits}
        self.body.body = [each for last in self.body.body for each in (*lead_ins.get(last, ()), last)]
        after = self.head | carried.after(results)
        for leads, path in outcome.items():
            path.variables.update({key: after[key] for key in after if leads != RETURN or isinstance(key, List)})
            ways = [
                way_from(end, self.sources[place] | carried.sources(after, end))
                for place, end in enumerate(self.ends)
                if leads in arms[place]
            ]
            path.variables[HISTORY] = meeting(t, ways)
        return outcome

    def whole(self, arms: dict[int, Variables]) -> dict[int, Variables]:
        return {place: self.ends[place] for place in arms}

    def _next_values(self, variables: Variables, region: Region) -> list[Value]:
        for key in variables:
            if isinstance(key, List) and key.born < self.mark and key not in self.carried.start:
                if key is not HISTORY and variables[key] is not self.head.get(key):
                    self.carried.learn((key.label,), None)  # changed through another name, or by a helper
        return self.carried.next_values(variables, region)

    def _new(self, variables: Variables) -> Variables:
        node, liveness = self.node, self.f.liveness
        live = liveness.head[node] if node.orelse else liveness.after[node]
        return {
            key: value
            for key, value in variables.items()
            if (key.born >= self.mark if isinstance(key, List) else key not in self.head)
            and (key not in liveness.bits or liveness.bits[key] & live)
        }

    def slot(self, values: Sequence[Value | None]) -> Value:
        given = [value for value in values if value]
        if len({*given}) == 1 and self.t.is_older(given[0], self.mark):
            return given[0]
        type = given[0].scalar
        zero, argument, result = constant(type, 0), Value(type), self.t.stamp(Value(type))
        for exit, value in zip(self.exits, values, strict=False):
            exit.instruction.operands.append(value or zero)
        last = values[-1] if len(values) > len(self.exits) else None
        self.instruction.operands.append(last if isinstance(last, Constant) else zero)
        self.body.arguments.append(argument)
        self.body.results.append(last or zero)
        result.definition = self.instruction
        self.instruction.results.append(result)
        return result


def _makes_list(statement: ast.stmt, name: str) -> bool:
    """Whether it assigns a new list to the name, outside any branch."""
    match statement:
        case ast.Assign([ast.Name(target)], ast.List() | ast.ListComp() | ast.BinOp()):
            return target == name
        case ast.For() | ast.While():
            return any(_makes_list(inner, name) for inner in statement.body)
    return False


def _is_sure_to_run(counted: Range) -> bool:
    start, stop, step = counted.start, counted.stop, counted.step
    return isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and bool(range(start, stop, step))
