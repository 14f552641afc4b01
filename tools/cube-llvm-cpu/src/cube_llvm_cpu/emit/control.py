"""Walks the IR. Uniform control flow becomes branches; the rest becomes masks."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial, reduce

from cube_ir.ir import Constant, Instruction, Region, Value
from cube_ir.ops import OPS
from cube_llvm_cpu.emit.arithmetic import emit_pure
from cube_llvm_cpu.emit.atomics import emit_atomic
from cube_llvm_cpu.emit.checks import emit_check, emit_index_check, emit_print, fault_exits
from cube_llvm_cpu.emit.function import Register, element_of, i64, literal, literals
from cube_llvm_cpu.emit.gang import LAUNCH, Gang
from cube_llvm_cpu.emit.loads import emit_load
from cube_llvm_cpu.emit.planes import emit_plane_op
from cube_llvm_cpu.emit.prefetch import emit_prefetch
from cube_llvm_cpu.emit.products import emit_tile_multiply
from cube_llvm_cpu.emit.shortcuts import SHORTCUTS, emit_shortcut
from cube_llvm_cpu.emit.stores import emit_store
from cube_llvm_cpu.emit.tables import emit_table_entry
from cube_llvm_cpu.emit.tiles import emit_tile_copy
from cube_llvm_cpu.passes.counted_loops import LONGEST_WALK
from cube_llvm_cpu.passes.shapes import Kind
from cube_llvm_cpu.passes.trim import conjuncts
from cube_lower.patterns import operands_of
from cube_lower.structure import controls

#: A pure branch up to this long just runs; finding out whether any lane needs it would cost as much.
_SHORT_BRANCH = 8
_SHORT_LOOP = 2**12  # in trips


def emit_instructions(gang: Gang, instructions: Sequence[Instruction]) -> None:
    outer = gang.code.location
    for instruction in instructions:
        gang.code.move_to(instruction.location)
        result = _EMITTERS[instruction.op](gang, instruction)
        if result is not None:
            gang.values[instruction.result] = result
    gang.code.move_to(outer)


class _Merge:
    """A variable for a value that several paths give, held as its shape says."""

    def __init__(self, gang: Gang, value: Value) -> None:
        self.gang, self.value, self.kind = gang, value, gang.shapes.of(value).kind
        zero = literal(element_of(value.scalar), 0, gang.width if self.kind is Kind.VARYING else 0)
        self.parts = [gang.code.variable(zero) for _ in range(2 if self.kind is Kind.STRIDED else 1)]

    def assign(self, source: Value, lanes: Register | None = None) -> None:
        """Sets all lanes, or just `lanes`."""
        gang = self.gang
        if self.kind is not Kind.VARYING:
            self.parts[0].set(gang.held(source))
        elif lanes is None:
            self.parts[0].set(gang.vector(source))
        else:
            self.parts[0].set(gang.code.select(lanes, gang.vector(source), self.parts[0].get()))
        if self.kind is Kind.STRIDED:
            self.parts[1].set(gang.stride(source))

    def define(self) -> None:
        self.gang.values[self.value] = self.parts[0].get()
        if self.kind is Kind.STRIDED:
            self.gang.strides[self.value] = self.parts[1].get()


def _assign(merges: Sequence[_Merge], sources: Sequence[Value], lanes: Register | None = None) -> None:
    for merge, source in zip(merges, sources, strict=True):
        merge.assign(source, lanes)


def _define(merges: Sequence[_Merge]) -> None:
    for merge in merges:
        merge.define()


def _emit_if(gang: Gang, instruction: Instruction) -> None:
    code, (then, otherwise) = gang.code, instruction.regions
    condition, merges = gang.either(instruction.operands[0]), [_Merge(gang, each) for each in instruction.results]
    rare = bool(operands_of(instruction.operands[0], "rare"))

    def branch(region: Region, lanes: Register | None = None) -> None:
        emit_instructions(gang, region.body)
        _assign(merges, region.results, lanes)

    if not condition.lanes:
        with code.block() as after:
            with code.when(condition, rare):
                branch(then)
                code.jump(after)
            branch(otherwise)
    else:
        # The shorter branch sets every lane, so that skipping the longer one also skips the blend.
        sides = sorted(((then, condition), (otherwise, code.negate(condition))), key=lambda side: len(side[0].body))
        for place, (region, taken) in enumerate(sides):
            with ExitStack() as scope:
                skippable = not _is_short(region)
                if skippable and region is then:
                    taken = _branch_on_uniform_parts(gang, instruction.operands[0], scope)
                mask = gang.among_active(taken)
                if skippable:
                    scope.enter_context(code.when(code.any(mask), rare and region is then))
                scope.enter_context(gang.masked(mask))
                branch(region, taken if place else None)
    _define(merges)


def _is_short(branch: Region) -> bool:
    return len(branch.body) <= _SHORT_BRANCH and all(OPS[each.op].effects.speculate for each in branch.body)


def _branch_on_uniform_parts(gang: Gang, condition: Value, scope: ExitStack) -> Register:
    """Gives the other parts. In `x < width and y < height` they are the same for every row."""
    both, parts = partial(gang.code.binary, "and"), conjuncts(condition)
    uniform = [gang.held(part) for part in parts if gang.is_uniform(part)]
    if not uniform:
        return gang.vector(condition)
    scope.enter_context(gang.code.when(reduce(both, uniform)))
    return reduce(both, [gang.vector(part) for part in parts if not gang.is_uniform(part)])


class _Running:
    """The lanes that are still in a loop, in the form that the chip tests and blends with: by hardware vector."""

    def __init__(self, gang: Gang) -> None:
        self.gang, self.code = gang, gang.code
        self.variables = [self.code.variable(part) for part in self.split(gang.active())]

    def split(self, mask: Register) -> list[Register]:
        machine = self.gang.machine
        return self.code.split(mask if machine.has_masks else self.code.convert("sext", mask, "i32"), machine.lanes)

    def mask(self) -> Register:
        return self.code.compare("slt", self.code.join([each.get() for each in self.variables]), 0)

    def keep(self, staying: Register) -> Register:
        """Whether any lane is left."""
        code = self.code
        for variable, part in zip(self.variables, self.split(staying), strict=True):
            variable.set(code.binary("and", variable.get(), part))
        return code.any(code.compare("slt", reduce(partial(code.binary, "or"), (v.get() for v in self.variables)), 0))


def _emit_loop(gang: Gang, instruction: Instruction) -> None:
    code, (region,) = gang.code, instruction.regions
    carried, results = ([_Merge(gang, each) for each in values] for values in (region.arguments, instruction.results))
    _assign(carried, instruction.operands)
    running = None if gang.is_uniform(*controls(instruction)) else _Running(gang)
    ends_soon, nested, gang.in_loop = _ends_soon(gang, instruction), gang.in_loop, True
    with code.forever() as after, gang.masked(None if running else gang.mask):
        _define(carried)
        for each in region.body:
            # As late as can be: a mask from the loop's head would be packed into bytes and widened again each trip.
            if running and gang.mask is None and not _is_scalar_test(gang, each):
                gang.mask = running.mask()
            if each.op != "break_if":
                emit_instructions(gang, [each])
                continue
            leaving, values = gang.either(each.operands[0]), each.operands[1:]
            if running and leaving.lanes:
                _assign(results, values, gang.mask)
                code.leave_if(code.negate(running.keep(code.negate(leaving))), after)
                gang.mask = None
            else:
                with code.when(leaving):
                    _assign(results, values, running.mask() if running else None)
                    code.jump(after)
        if not ends_soon:
            _stop_if_asked(gang)
        _assign(carried, region.results)
    gang.in_loop = nested
    # Its seconds would add up over the gangs. After a single unit's sparse row, the test would be felt.
    if ends_soon and gang.width > 1 and not nested and not _is_within(instruction, _SHORT_LOOP):
        _stop_if_asked(gang)
    _define(results)


def _is_scalar_test(gang: Gang, instruction: Instruction) -> bool:
    if instruction.op == "break_if":
        return gang.is_uniform(instruction.operands[0])
    return OPS[instruction.op].effects.speculate and gang.shapes.of(instruction.result).is_known


def _ends_soon(gang: Gang, loop: Instruction) -> bool:
    """Whether it is an innermost loop of seconds at most that walks memory, rather than only computing or waiting."""
    inside = [*loop.regions[0].walk()]
    waits = any(each.op.startswith("atomic") and not gang.used.isdisjoint(each.results) for each in inside)
    walks = any(each.op in ("load", "store", "atomic") for each in inside)
    return _is_within(loop, LONGEST_WALK) and walks and not waits


def _is_within(loop: Instruction, trips: int) -> bool:
    return bool(loop.attributes.get("most_trips", math.inf) <= trips)


def _stop_if_asked(gang: Gang) -> None:
    """Another unit's fault, or Ctrl-C, must end even a loop that waits for ever."""
    code = gang.code
    flag = code.value(literal("i32", 0), f"load atomic i32, {LAUNCH} monotonic, align 4")
    with code.when(code.compare("ne", flag, 0), rare=True):
        code.end_block("ret void")


def _count(gang: Gang, start: Value, stop: Value, step: int) -> AbstractContextManager[Register]:
    """One trip gets no loop, out of which LLVM would hoist even the rare paths' arithmetic."""
    if isinstance(start, Constant) and isinstance(stop, Constant) and 0 < stop.value - start.value <= step:
        return nullcontext(gang.held(start))
    return gang.code.count(gang.held(start), gang.held(stop), step)


def _emit_gangs(gang: Gang, instruction: Instruction) -> None:
    code, (region,), plan = gang.code, instruction.regions, instruction.attributes
    left_edge, right_edge, top, bottom, layer = instruction.operands
    x_stop, z = gang.held(right_edge), gang.held(layer)
    rows = _count(gang, top, bottom, plan["rows"])
    columns = _count(gang, left_edge, right_edge, plan["width"] * plan["copies"])
    outer = gang.width, gang.cold, gang.in_loop
    with ExitStack() as scope:
        if plan["columns_first"]:
            x, y = scope.enter_context(columns), scope.enter_context(rows)
        else:
            y, x = scope.enter_context(rows), scope.enter_context(columns)
        gang.width, gang.cold, gang.in_loop = plan["width"], plan["cold"], False
        scope.enter_context(fault_exits(gang, x, y, z))
        gang.values.update(zip(region.arguments, (x, y), strict=True))
        if plan["masked"]:
            left = code.intrinsic("smin", code.binary("sub", x_stop, x), i64(gang.width))
            limit = code.splat(code.convert("trunc", left, "i32"), gang.width)
            scope.enter_context(gang.masked(code.compare("slt", literals("i32", range(gang.width)), limit)))
        emit_instructions(gang, region.body)
    gang.width, gang.cold, gang.in_loop = outer


def _emit_each_lane(gang: Gang, instruction: Instruction) -> None:
    (region,), width = instruction.regions, gang.width

    def run(*scalars: Register) -> None:
        gang.width = 1
        gang.values.update(zip(region.arguments, scalars, strict=True))
        with gang.masked(None):
            emit_instructions(gang, region.body)
        gang.width = width

    gang.each_lane([*map(gang.either, instruction.operands)], run)


def emit_barrier(gang: Gang) -> None:
    """With one thread for the cube, finishing a region before the next is all the barrier there is."""
    if gang.team:
        code = gang.code
        met = code.value(literal("i1", 0), f"call i1 @sync_cube({LAUNCH}, ptr %team, i64 %size)")
        with code.when(code.negate(met), rare=True):
            code.end_block("ret void")


_PROVIDED = ("cube_pos", "cube_count", "shape", "stride", "shared", "slot", "first_x", "run_start", "run_stop",
            "team_rank", "team_size", "lane")  # fmt: skip

#: Every op that the passes leave.
_EMITTERS: dict[str, Callable[[Gang, Instruction], Register | None]] = {
    **{name: emit_pure for name, row in OPS.items() if row.effects.speculate or name.startswith("trunc_")},
    **dict.fromkeys(_PROVIDED, lambda gang, instruction: gang.provided(instruction)),
    **dict.fromkeys(("atomic", "atomic_cas", "atomic_load", "atomic_store"), emit_atomic),
    **dict.fromkeys(("plane_reduce", "plane_scan", "plane_ballot", "plane_shuffle"), emit_plane_op),
    **dict.fromkeys(SHORTCUTS, emit_shortcut),
    "tile_copy": emit_tile_copy,
    "tile_multiply": emit_tile_multiply,
    "table_entry": emit_table_entry,
    "load": emit_load,
    "store": emit_store,
    "prefetch": emit_prefetch,
    "check": emit_check,
    "check_index": emit_index_check,
    "print": emit_print,
    "if": _emit_if,
    "loop": _emit_loop,
    "gangs": _emit_gangs,
    "each_lane": _emit_each_lane,
    "sync_cube": lambda gang, instruction: emit_barrier(gang),
    "sync_plane": lambda gang, instruction: None,  # a plane's lanes run in step
    "fence": lambda gang, instruction: gang.code.do("fence acq_rel"),
}
