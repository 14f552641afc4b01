"""Joins a kernel's entries to the runtime: the exported function, and the plan that tells the pool how to run them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cube_llvm_cpu import runtime
from cube_llvm_cpu.target import Target

if TYPE_CHECKING:
    from cube_llvm_cpu.codegen import Entry

SMALL_NANOSECONDS = 5_000  # less work than this is done before another thread could help
LONG_NANOSECONDS = 1_000_000
CHUNK_NANOSECONDS = 10_000_000  # between two chunks a thread notices that the launch has stopped
STACK_SCRATCH_BYTES = 32 << 10
_ESTIMATED = f"""%each = call double @{{}}.cost(ptr %info, ptr %cubes)
  %others = uitofp i64 %last to double
  %work = call double @llvm.fmuladd(double %others, double %each, double %each)
  %few = fcmp olt double %work, {SMALL_NANOSECONDS}.0"""


def small_cubes(entries: Mapping[str, Entry]) -> int:
    """The most cubes that the exported function runs by itself, whatever the arguments."""
    entry = entries.get("cubes")
    if entry is None or entry.scratch_bytes > STACK_SCRATCH_BYTES:
        return 0
    return _cubes_in(SMALL_NANOSECONDS, entry)


def _cubes_in(nanoseconds: int, entry: Entry) -> int:
    return int(nanoseconds // max(entry.cube_cost, 1))


def kernel_source(symbol: str, entries: Mapping[str, Entry], ordered: bool, target: Target) -> str:
    """One kernel's LLVM module, given its entries by schedule."""
    cubes, team = entries.get("cubes"), entries.get("team")
    main = cubes or entries["team"]
    plan = {
        "cubes_entry": f"ptr @{cubes.symbol}" if cubes else "ptr null",
        "team_entry": f"ptr @{team.symbol}" if team else "ptr null",
        "cubes_scratch": f"i64 {cubes.scratch_bytes if cubes else 0}",
        "team_scratch": f"i64 {team.scratch_bytes if team else 0}",
        "largest_team": f"i64 {max(team.largest_team, 1) if team else 1}",
        "team_worthwhile": f"i64 {int(main.team_worthwhile)}",
        "grain": f"i64 {max(_cubes_in(SMALL_NANOSECONDS // 2, main), 1)}",
        "long_run": f"i64 {0 if main.open_ended else _cubes_in(LONG_NANOSECONDS, main)}",
        "largest_chunk": f"i64 {max(_cubes_in(CHUNK_NANOSECONDS, main), 256)}",
        "ordered": f"i64 {int(ordered)}",
    }
    fields = [plan[name] for name in runtime.RECORDS["plan"]]
    types = ", ".join(field.split()[0] for field in fields)
    fits_stack = cubes is not None and cubes.scratch_bytes <= STACK_SCRATCH_BYTES
    estimate = main.estimate if fits_stack else ""
    small = small_cubes(entries)
    values = {
        "SYMBOL": symbol,
        "IS_SMALL": _ESTIMATED.format(main.symbol) if estimate else f"%few = icmp ult i64 %last, {small}",
        "SMALL_ENTRY": f"@{main.symbol}",
        "STACK_SCRATCH": main.scratch_bytes if small or estimate else 0,
        "HAS_TEAM": "true" if team else "false",
    }
    parts = [
        *sorted({line for entry in entries.values() for line in entry.declarations}),
        "declare i32 @cube_launch(ptr, ptr, ptr, ptr, i64, ptr, ptr)",
        f"@{symbol}.plan = internal constant {{{types}}} {{{', '.join(fields)}}}",
        *(entry.definitions for entry in entries.values()),
        estimate,
        runtime.expand([target.architecture, "exported"], values).replace(" #0 {", " alwaysinline nounwind {"),
    ]
    text = "\n".join(parts)
    return re.sub(r"(?m)^(define .*) \{$", rf'\1 "tune-cpu"="{target.tune}" {{', text) if target.tune else text
