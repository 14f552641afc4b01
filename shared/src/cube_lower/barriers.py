"""Moves every barrier to where all of the cube's units reach it.

    if i < n:                  if i < n: a
        a                      sync_cube
        sync_cube      ==>     if i < n: b
        b
    else: retire

A unit that does not take a branch or has left a loop goes along, inactive. Such loops run until a vote
finds no unit active, and where an inactive unit may not have retired, a vote checks the barrier.
"""

from collections.abc import Sequence
from dataclasses import replace

from cube_ir.ir import FALSE, TRUE, Instruction, Kernel, Region, Value, constant
from cube_ir.ops import OPS
from cube_ir.rewrite import Rewriter
from cube_ir.types import BOOL, U32, Buffer
from cube_lower.faults import DIVERGENT_BARRIER
from cube_lower.structure import controls, holders
from cube_lower.uniformity import differs_by_unit, varying

BARRIERS = ("sync_cube", "cube_any")


def converge_barriers(kernel: Kernel) -> Kernel:
    """Afterwards only uniform control flow holds a barrier, and there is no `retire`."""
    held = holders(kernel.body, lambda each: each.op in BARRIERS)
    differing = varying(kernel.body)
    if any(each.regions and not differing.isdisjoint(controls(each)) for each in held):
        # An inactive unit does not get what the active ones load or compute under a predicate.
        differing = varying(kernel.body, lambda each: differs_by_unit(each) or _is_predicated(each, held))
    converger = _Converger(held, differing)
    converger.lower(kernel.body.body, TRUE, complete=True)
    return replace(kernel, body=converger.finish())


def _is_predicated(instruction: Instruction, held: set[Instruction]) -> bool:
    return instruction not in held and not OPS[instruction.op].effects.speculate


def _retires(region: Region) -> bool:
    """Whether every unit that enters the region retires."""
    return any(each.op == "retire" or (each.op == "if" and all(map(_retires, each.regions))) for each in region.body)


class _Converger(Rewriter):
    """`active` is the units that really run the code; `complete` says that all the others have retired."""

    def __init__(self, held: set[Instruction], differing: set[Value]) -> None:
        super().__init__()
        self.held, self.differing = held, differing
        self.retired = self.build("local", type=Buffer("local", BOOL), count=1)
        self.build.effect("store", self.retired, 0, FALSE)
        self.retired_is_read = False

    def finish(self) -> Region:
        body = self.build.current
        if not self.retired_is_read:
            for region in [body, *(inner for each in body.walk() for inner in each.regions)]:
                region.body = [each for each in region.body if self.retired not in each.operands + each.results]
        return body

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op == "retire":
            self.build.effect("store", self.retired, 0, TRUE)
            return ()
        return self.copy(instruction, operands)

    def lower(self, instructions: Sequence[Instruction], active: Value, complete: bool) -> None:
        guarded: list[Instruction] = []
        inside: set[Value] = set()
        for instruction in instructions:
            if instruction in self.held or instruction.op == "break_if":
                self.guard(guarded, active)
                guarded, inside = [], set()
                self.build.location = instruction.location
                results = self.lower_holder(instruction, active, complete)
                self.values.update(zip(instruction.results, results, strict=True))
            elif active is TRUE or (OPS[instruction.op].effects.speculate and inside.isdisjoint(instruction.operands)):
                self.rewrite([instruction])
            else:
                guarded.append(instruction)
                inside.update(instruction.results)
        self.guard(guarded, active)

    def guard(self, instructions: list[Instruction], active: Value) -> None:
        if instructions:
            results = [result for each in instructions for result in each.results]
            region = Region([], instructions, results)
            copies = self.build.if_(active, lambda: self.inline(region), lambda: _zeros(results))
            self.values.update(zip(results, copies, strict=True))

    def branch(self, region: Region, active: Value, complete: bool, arguments: Sequence[Value] = ()) -> list[Value]:
        self.values.update(zip(region.arguments, arguments, strict=True))
        self.lower(region.body, active, complete)
        return self.lookup(region.results)

    def both(self, active: Value, condition: Value) -> Value:
        return condition if active is TRUE else self.build("and", active, condition)

    def lower_holder(self, instruction: Instruction, active: Value, complete: bool) -> Sequence[Value]:
        build, operands = self.build, self.lookup(instruction.operands)
        if instruction.op == "sync_cube" and not complete:
            self.retired_is_read = True
            missing = build("not", build("or", active, build("load", self.retired, 0)))
            split = build("and", build("cube_any", active), build("cube_any", missing))
            build.effect("check", build("not", split), kind="barrier", message=DIVERGENT_BARRIER)
        if not instruction.regions:
            return self.copy(instruction, operands)
        uniform = self.differing.isdisjoint(controls(instruction))
        if instruction.op == "if":
            if not uniform:
                return self.predicate_if(instruction, operands[0], active, complete)
            then, otherwise = instruction.regions
            return build.if_(
                operands[0],
                lambda: self.branch(then, active, complete),
                lambda: self.branch(otherwise, active, complete),
            )
        if not uniform:
            return self.vote_loop(instruction, operands, active)

        def loop() -> list[Value]:
            (old,) = instruction.regions
            with build.region([Value(value.type, value.name) for value in old.arguments]) as region:
                region.results = self.branch(old, active, complete, region.arguments)
            return build.append(instruction.op, operands, [value.type for value in old.results], None, [region])

        if active is TRUE:
            return loop()
        # With no unit active, nothing says that the loop would end.
        return build.if_(build("cube_any", active), loop, lambda: _zeros(instruction.results))

    def predicate_if(self, instruction: Instruction, condition: Value, active: Value, complete: bool) -> list[Value]:
        regions = instruction.regions
        taken = [self.both(active, condition), self.both(active, self.build("not", condition))]
        waits = [not self.held.isdisjoint(region.body) for region in regions]
        yielded: list[list[Value]] = [[], []]
        for side in sorted((0, 1), key=waits.__getitem__):
            others_retire = not waits[1 - side] and _retires(regions[1 - side])
            yielded[side] = self.branch(regions[side], taken[side], complete and others_retire)
        return [self.build("select", condition, *pair) for pair in zip(*yielded, strict=True)]

    def vote_loop(self, instruction: Instruction, operands: list[Value], active: Value) -> list[Value]:
        """Carries who is still in the loop, the loop's own arguments, and the results of those who left."""
        build, (old,) = self.build, instruction.regions
        counted = instruction.op == "for"
        starts = [operands[0], *operands[3:]] if counted else operands

        def body(running: Value, *state: Value) -> list[Value]:
            arguments, results = state[: len(starts)], list(state[len(starts) :])

            def leave(condition: Value, values: Sequence[Value]) -> Value:
                results[:] = [build("select", running, *pair) for pair in zip(values, results, strict=True)]
                remaining = build("and", running, build("not", condition))
                build.effect("break_if", build("not", build("cube_any", remaining)), remaining, *arguments, *results)
                return remaining

            self.values.update(zip(old.arguments, arguments, strict=True))
            if counted:
                counter, stop, step = arguments[0], *operands[1:3]
                done = build("select", build("lt", 0, step), build("le", stop, counter), build("le", counter, stop))
                running = leave(done, arguments[1:])
            stretch: list[Instruction] = []
            for each in old.body:
                if each.op != "break_if":
                    stretch.append(each)
                    continue
                self.lower(stretch, running, complete=False)
                condition, *values = self.lookup(each.operands)
                running, stretch = leave(condition, values), []
            self.lower(stretch, running, complete=False)
            advanced = [build("saturating_add", counter, step)] if counted else []
            return [running, *advanced, *self.lookup(old.results), *results]

        return build.loop([active, *starts, *_zeros(instruction.results)], body)[1 + len(starts) :]


def _zeros(values: Sequence[Value]) -> list[Value]:
    return [constant(value.scalar, 0) for value in values]


def lower_votes(kernel: Kernel) -> Kernel:
    """Writes `cube_any` with a shared flag and plain barriers, for targets that have no such vote."""
    if not any(instruction.op == "cube_any" for instruction in kernel.body.walk()):
        return kernel
    lowering = _Votes()
    lowering.inline(kernel.body)
    return replace(kernel, body=lowering.build.current)


class _Votes(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.flag = self.build("shared", type=Buffer("shared", U32), count=1)
        self.flag.name = "vote"

    def visit(self, instruction: Instruction, operands: list[Value]) -> Sequence[Value]:
        if instruction.op != "cube_any":
            return self.copy(instruction, operands)
        build = self.build
        build.effect("store", self.flag, 0, 0)
        build.effect("sync_cube")
        build.if_(operands[0], lambda: build.effect("store", self.flag, 0, 1))
        build.effect("sync_cube")
        vote = build("ne", build("load", self.flag, 0), 0)
        build.effect("sync_cube")
        return [vote]
