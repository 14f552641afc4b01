"""The instruction levels that this machine can run, from the lowest."""

from cube_llvm_cpu.target import find_target

_HOST = find_target()
_KNOWN = ["x86-64", "x86-64-v3", "x86-64-v4"] if _HOST.architecture == "x86_64" else ["native"]

LEVELS = [level for level in _KNOWN if find_target(None, level).features <= _HOST.features]
