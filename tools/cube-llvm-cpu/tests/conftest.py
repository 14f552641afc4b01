"""Loads the runtime and hand-written entries into this process."""

import ctypes
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from llvmlite import binding

from cube_llvm_cpu import llvm
from cube_llvm_cpu.launch_function import kernel_source
from cube_llvm_cpu.target import find_target

PRINT = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.POINTER(ctypes.c_uint64))
LAUNCH = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 5)
DECLARATIONS = frozenset({
    "declare void @cube_fault(ptr, i64, i64, i64, i64, i64)",
    "declare i1 @sync_cube(ptr, ptr, i64)",
    "declare void @cube_print(ptr, i32, ptr)",
    "declare i64 @pthread_self()",
    "declare i32 @sched_yield()",
})  # fmt: skip

# `body` runs for each %cube, with the arrays %a and %b and the number %n, and ends by going to %next or %done.
ENTRY = """
define internal void @{symbol}(ptr %buffers, ptr %info, ptr %cubes, ptr %launch, ptr %scratch, i64 %first, i64 %last,
                               ptr %team, i64 %rank, i64 %size) {{
start:
  %a = load ptr, ptr %buffers
  %second = getelementptr ptr, ptr %buffers, i64 1
  %b = load ptr, ptr %second
  %n = load i64, ptr %info
  br label %each
each:
  %cube = phi i64 [%first, %start], [%following, %next]
  %a.cube = getelementptr i64, ptr %a, i64 %cube
  %b.cube = getelementptr i64, ptr %b, i64 %cube
  {body}
next:
  %following = add i64 %cube, 1
  %more = icmp ult i64 %following, %last
  br i1 %more, label %each, label %done
done:
  ret void
}}
"""


@dataclass
class HandEntry:
    symbol: str
    definitions: str
    declarations: frozenset = DECLARATIONS
    scratch_bytes: int = 0
    cube_cost: float = 1e12
    open_ended: bool = False
    estimate: str = ""
    team_worthwhile: bool = False
    largest_team: int = 32


class Options(ctypes.Structure):
    _fields_ = (
        ("threads", ctypes.c_int32),
        ("schedule", ctypes.c_int32),
        ("print", PRINT),
        ("context", ctypes.c_void_p),
        ("openmp", ctypes.c_void_p),
    )


class Native:
    def __init__(self):
        self.target = find_target()
        code = llvm.runtime_object(self.target.plain())
        # JITLink keeps an object's code and data together. MCJIT may put them out of reach of 32-bit offsets.
        self.linker = binding.create_lljit_compiler(use_jit_link=True)
        self.libraries = {}  # dropping one would unload its code
        self.link("runtime", code, ["cube_interrupt", "cube_watch_interrupts"])

    def link(self, name, code, exports, against=None):
        builder = binding.JITLibraryBuilder().add_object_img(code)
        if against:
            builder.add_jit_library(against)
        for symbol in exports:
            builder.export_symbol(symbol)
        self.libraries[name] = builder.add_current_process().link(self.linker, name)
        return self.libraries[name]

    def function(self, name, *arguments):
        return ctypes.CFUNCTYPE(None, *arguments)(self.libraries["runtime"][name])

    def kernel(self, body, schedules=("cubes",), ordered=False, **facts):
        """Gives `launch(cubes, threads, ...)`, which returns the status and the fault record."""
        symbol = f"test_kernel_{len(self.libraries)}"
        names = {schedule: f"{symbol}.{schedule}" for schedule in schedules}
        entries = {key: HandEntry(name, ENTRY.format(symbol=name, body=body), **facts) for key, name in names.items()}
        for entry in entries.values():
            entry.estimate = entry.estimate.replace("SYMBOL", entry.symbol)
        with llvm.program([kernel_source(symbol, entries, ordered, self.target)], self.target) as program:
            function = LAUNCH(self.link(symbol, program.object_code(), [symbol], against="runtime")[symbol])

        def launch(cubes, threads, a=None, b=None, n=0, schedule="auto", on_print=None, openmp=None):
            buffers = (ctypes.c_void_p * 2)(*(None if array is None else array.ctypes.data for array in (a, b)))
            grid = np.array(cubes if isinstance(cubes, tuple) else (cubes, 1, 1), np.int64)
            info, fault = np.array([n], np.int64), np.full(5, -1, np.int64)
            options = Options(threads, ("auto", "cubes", "team").index(schedule), PRINT(on_print or 0), None, openmp)
            status = function(buffers, info.ctypes.data, grid.ctypes.data, fault.ctypes.data, ctypes.byref(options))
            return status, fault.tolist()

        return launch


@cache
def the_native():
    return Native()


@pytest.fixture(scope="session")
def native():
    return the_native()
