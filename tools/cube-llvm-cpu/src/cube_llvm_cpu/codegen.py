"""One kernel to one LLVM function: the list of passes, then the emitter."""

from typing import NamedTuple

from cube_ir.diagnostics import Diagnostic
from cube_ir.ir import Kernel
from cube_ir.types import I64
from cube_llvm_cpu.emit.entry import emit_entry, emit_estimate
from cube_llvm_cpu.emit.machine import Machine
from cube_llvm_cpu.passes.boxes import TeamShare
from cube_llvm_cpu.passes.cost import Cost, cube_cost
from cube_llvm_cpu.passes.counted_loops import spell_out_counted_loops
from cube_llvm_cpu.passes.estimate import estimate_at_launch
from cube_llvm_cpu.passes.gangs import form_gangs
from cube_llvm_cpu.passes.half_atomics import lower_half_atomics
from cube_llvm_cpu.passes.interchange import interchange_loops
from cube_llvm_cpu.passes.local_arrays import place_local_arrays
from cube_llvm_cpu.passes.multiply_add import fuse_multiply_add
from cube_llvm_cpu.passes.packed_rows import expect_packed_rows
from cube_llvm_cpu.passes.peel import peel_loops
from cube_llvm_cpu.passes.positions import flatten_cube, fuse_cubes, uses_planes
from cube_llvm_cpu.passes.prefetch import prefetch_tiles
from cube_llvm_cpu.passes.regions import split_regions
from cube_llvm_cpu.passes.shapes import Kind, find_shapes
from cube_llvm_cpu.passes.split_rows import split_rows
from cube_llvm_cpu.passes.swap_axes import swap_axes
from cube_llvm_cpu.passes.tables import read_tables
from cube_llvm_cpu.target import Target
from cube_lower.abi import Manifest
from cube_lower.barriers import converge_barriers, lower_votes
from cube_lower.dead_code import remove_dead_code
from cube_lower.expand import expand
from cube_lower.faults import Sites
from cube_lower.fragments import uses_fragments
from cube_lower.narrow import narrow
from cube_lower.simplify import simplify


class Prepared(NamedTuple):
    """A kernel after the passes that are the same for both schedules."""

    kernel: Kernel
    arranged: Kernel  # the same, with its cube in the shape that suits gangs
    swapped: bool  # whether x and y have changed places
    cost: Cost
    estimate: Kernel | None  # of an open-ended cost
    machine: Machine

    @property
    def largest_team(self) -> int:
        return TeamShare.of(self.arranged).parts

    @property
    def team_worthwhile(self) -> bool:
        return self.cost.suits_team and self.largest_team > 1


class Entry(NamedTuple):
    """A function that runs a range of cubes, and what the pool needs to know of it."""

    symbol: str
    definitions: str
    declarations: frozenset[str]
    scratch_bytes: int
    remarks: tuple[Diagnostic, ...]
    cube_cost: int  # in nanoseconds
    open_ended: bool
    estimate: str  # if any, the text of `@SYMBOL.cost(info, cubes)`, which gives a cube's nanoseconds at launch
    team_worthwhile: bool
    largest_team: int


def prepare(kernel: Kernel, target: Target) -> Prepared:
    machine = Machine(target.vector_bits // 32, target.features)
    kernel = remove_dead_code(simplify(kernel))
    kernel = read_tables(kernel)
    if uses_fragments(kernel):
        from cube_llvm_cpu.passes.tiles import keep_fragments_in_tiles

        kernel = keep_fragments_in_tiles(kernel, machine.multiplies_bf16)
    swapped = swap_axes(kernel)
    kernel = swapped or kernel
    cost = cube_cost(kernel)
    estimate = estimate_at_launch(kernel) if cost.open_ended else None
    kernel = fuse_multiply_add(kernel)
    kernel = lower_half_atomics(kernel)
    if kernel.plane_dim:  # these expansions ask for the unit's position, which gangs no longer have
        kernel = expand(kernel, lambda each: not each.op.startswith("plane_") or machine.has(each))
    kernel = lower_votes(converge_barriers(kernel))
    kernel = peel_loops(kernel)
    kernel = interchange_loops(kernel)
    kernel = prefetch_tiles(kernel)
    return Prepared(kernel, _arrange(kernel, machine), swapped is not None, cost, estimate, machine)


def lower(prepared: Prepared, team: bool) -> Kernel:
    """The kernel as loops over gangs, in the ops that the emitter knows."""
    machine = prepared.machine
    fused = None if team else _split_fused(prepared.kernel)
    kernel = place_local_arrays(fused or _split(prepared.arranged), team=team)  # before regions get versions
    if fused:
        kernel = split_rows(kernel, machine.lanes)
    kernel = expect_packed_rows(kernel)
    kernel = form_gangs(kernel, machine.lanes, fused=fused is not None, team=team)
    kernel = _narrow_vectors(kernel)
    kernel = expand(kernel, machine.has, machine.shortcuts)
    kernel = spell_out_counted_loops(kernel)
    return remove_dead_code(simplify(kernel))


def generate(prepared: Prepared, schedule: str, manifest: Manifest, sites: Sites) -> Entry:
    """The entry for "cubes" or for "team"."""
    symbol, team, cost = f"{manifest.symbol}.{schedule}", schedule == "team", prepared.cost
    emitted = emit_entry(
        lower(prepared, team), symbol, prepared.machine, manifest, sites, team=team, swapped=prepared.swapped
    )
    estimate = ""
    if prepared.estimate and not team:
        estimate = emit_estimate(
            prepared.estimate, f"{symbol}.cost", prepared.machine, manifest, swapped=prepared.swapped
        )
    return Entry(
        symbol,
        **emitted._asdict(),
        cube_cost=int(cost.nanoseconds) + 1,
        open_ended=cost.open_ended,
        estimate=estimate,
        team_worthwhile=prepared.team_worthwhile,
        largest_team=prepared.largest_team,
    )


def _narrow_vectors(kernel: Kernel) -> Kernel:
    """Twice the lanes fit a register at 32 bits. Scalars gain nothing."""
    shapes = find_shapes(kernel.body)
    if not any(value.type is I64 and shape.kind is Kind.VARYING for value, shape in shapes.found.items()):
        return kernel
    return narrow(kernel, lambda value: shapes.of(value).kind is Kind.VARYING)


def _arrange(kernel: Kernel, machine: Machine) -> Kernel:
    narrow_rows = kernel.cube_dim[0] < min(machine.lanes, 8)
    return flatten_cube(kernel) if narrow_rows or uses_planes(kernel.body) else kernel


def _split(kernel: Kernel) -> Kernel:
    return remove_dead_code(split_regions(kernel))


def _split_fused(kernel: Kernel) -> Kernel | None:
    """The regions of a run of fused cubes, unless a unit's values would have to be kept between them."""
    fused = fuse_cubes(kernel)
    if fused is None:
        return None
    split = _split(fused)
    outermost = {each.op for each in split.body.body}
    one_region = "each_unit" in outermost and sum(each.op == "each_unit" for each in split.body.walk()) == 1
    return None if "shared" in outermost or ("local" in outermost and not one_region) else split
