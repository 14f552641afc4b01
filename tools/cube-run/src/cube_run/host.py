"""This processor, and the linker that loads object code into this process."""

import atexit
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from cube_ir.diagnostics import CubeError

#: Held while anything is traced, compiled or linked. A fork waits for it, so no child inherits half a variant.
COMPILING = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)


class _ExitWaits:
    """A daemon thread that is still in LLVM when the process destroys LLVM's globals would abort it.

    `atexit` drops this only after all its handlers have run, so those may still wait for threads that compile.
    """

    def __del__(self) -> None:
        if not threading.main_thread().is_alive():  # multiprocessing also clears the handlers, as a child starts
            COMPILING.acquire()


atexit.register(id, _ExitWaits())

_library_numbers = itertools.count()
_dropped: list[Any] = []


class Processor(NamedTuple):
    triple: str
    name: str
    features: tuple[str, ...]  # those that it has


@cache
def llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def processor() -> Processor:
    with COMPILING:  # llvmlite has a lock of its own, which a fork must not find held
        features = sorted(name for name, present in llvm().get_host_cpu_features().items() if present)
        return Processor(llvm().get_process_triple(), llvm().get_host_cpu_name(), tuple(features))


@cache
def _linker() -> Any:
    return llvm().create_lljit_compiler(use_jit_link=True, suppress_errors=True)


class Library:
    """An object file in this process. Its addresses are valid until it is dropped."""

    def __init__(self, what: str, code: bytes, exports: Sequence[str], against: "Library | None" = None) -> None:
        """Undefined symbols are sought in `against`, then in the process."""
        self._name = f"cube{next(_library_numbers)}"
        with COMPILING:
            builder = llvm().JITLibraryBuilder().add_object_img(code)
            if against is not None:
                builder.add_jit_library(against._name)
            builder.add_current_process()
            for symbol in exports:
                builder.export_symbol(symbol)
            try:
                linked = builder.link(_linker(), self._name)
            except RuntimeError as error:
                raise CubeError(f"cannot load the object code of {what}: {error}") from None
        self.addresses: dict[str, int] = {symbol: linked[symbol] for symbol in exports}
        weakref.finalize(self, _unload, linked).atexit = False  # at exit a daemon thread may still be in the code


def _unload(linked: Any) -> None:
    """Runs wherever the collector does, so it must not wait. What it cannot unload now goes with the next one."""
    _dropped.append(linked)
    if COMPILING.acquire(blocking=False):
        try:
            while _dropped:
                _dropped.pop().close()
        finally:
            COMPILING.release()
