"""Runs what cube-cpp writes on this machine, as C++ against the headers in stand_in/, under UBSan.

    loaded = build(kernels, "hip", "gfx1100")      # one compilation for them all
    printed = loaded[0].launch((4, 1, 1), [x, y])  # in place, like any device's kernel; a fault raises `KernelError`

Undefined behaviour, an illegal barrier, mask or shuffle, a crash and an endless loop raise `AssertionError`.
"""

import ctypes
import re
from dataclasses import replace
from functools import cache

from integration_tests.gpu import compilers, ptx

import cube_cpp
from cube_ir.ir import Module
from cube_lower.abi import FAULT_FIELDS
from cube_lower.faults import fault_error
from cube_run.arrays.view import View
from cube_run.binding import Binder, pack_info

_CHECKS = (
    "alignment,bool,bounds,builtin,float-cast-overflow,integer-divide-by-zero,null,pointer-overflow,return,shift,"
    "signed-integer-overflow,unreachable"
)
_ERRORS = "return-type", "uninitialized", "format", "literal-range"
_TARGET_FLAGS = {
    "cuda": ("-include", "cuda_runtime.h"),
    "hip": (),
    "metal": ("-Wno-unknown-attributes", "-Werror=double-promotion"),
}
_METAL_POSITIONS = {
    "thread_position_in_threadgroup": "_ZN8stand_in8unit_posE",
    "threadgroup_position_in_grid": "_ZN8stand_in8cube_posE",
    "threadgroups_per_grid": "_ZN8stand_in10cube_countE",
}


@cache
def runtime():
    """The path of units.cpp as a library."""
    path = compilers.scratch() / "libunits.so"
    compilers.clang("-O2", "-shared", "-fPIC", "-nostdlib++", compilers.STAND_IN / "units.cpp", "-o", path)
    return path


def flags(target):
    code = "-O0", "-march=native", "-ffp-contract=off", "-fbracket-depth=2000"
    checks = f"-fsanitize={_CHECKS}", "-fno-sanitize-link-runtime", *(f"-Werror={name}" for name in _ERRORS)
    return *code, *checks, "-nostdlib++", f"-I{compilers.STAND_IN}", *_TARGET_FLAGS[target], runtime(), "-lm"


def compile_source(source, symbols, target):
    """A library with a function `run_SYMBOL`, for `launch`, for each of these kernels of any source."""
    folder = compilers.scratch()
    source = source.replace(" [[threadgroup(0)]]", "")  # here the word is a macro; `HostKernel` reads the attribute
    source = re.sub(r"(?=\*\((const )?cube::Run<)", "stand_in::Aligned() ", source)
    lines = [ptx.with_stand_ins(source), '#line 1 "runners"']
    lines += [f'extern "C" void run_{name}(void** given) {{ stand_in::call({name}, given); }}' for name in symbols]
    if "dynamic_shared[];" in source:
        lines.append("namespace cube { __shared__ __align__(1024) unsigned char dynamic_shared[256 << 10]; }")
    (folder / "kernels.cpp").write_text("\n".join(lines))
    compilers.clang("-shared", "-fPIC", folder / "kernels.cpp", *flags(target), "-o", folder / "kernels.so")
    return ctypes.CDLL(str(folder / "kernels.so"))


def launch(library, symbol, addresses, cubes, cube_dim, target="cuda", wave=32):
    """`addresses` has that of each argument, as for cuLaunchKernel. Gives what the kernel printed."""
    arguments, triple, length = (ctypes.c_void_p * len(addresses))(*addresses), ctypes.c_uint * 3, ctypes.c_ulong()
    library.stand_in_launch.restype, library.stand_in_printed.restype = ctypes.c_char_p, ctypes.c_void_p
    runner = library[f"run_{symbol}"]
    problem = library.stand_in_launch(runner, arguments, triple(*cubes), triple(*cube_dim), wave, target == "cuda")
    assert problem is None, f"{symbol} on {target}: {problem.decode()}"
    return ctypes.string_at(library.stand_in_printed(ctypes.byref(length)), length.value).decode()


def translate(kernels, target, arch=None):
    """One source for kernels whose names may repeat, and their manifests."""
    module = Module(tuple(replace(kernel, name=f"{kernel.name}{place}") for place, kernel in enumerate(kernels)))
    return cube_cpp.translate(module, target=target, arch=arch)


def build(kernels, target, arch=None):
    return load(kernels, *translate(kernels, target, arch), arch)


def load(kernels, source, manifests, arch=None):
    if not kernels:
        return []
    library = compile_source(source, [manifest.symbol for manifest in manifests], manifests[0].target)
    return [HostKernel(*pair, source, library, arch) for pair in zip(kernels, manifests, strict=True)]


class HostKernel:
    def __init__(self, kernel, manifest, source, library, arch):
        self.kernel, self.manifest, self._source, self._library = kernel, manifest, source, library
        self._wave = 64 if manifest.target == "hip" and (arch or "gfx9").startswith("gfx9") else 32

    def launch(self, cubes, arguments):
        kernel, manifest = self.kernel, self.manifest
        bound = Binder(kernel).bind(cubes, arguments)
        record = (ctypes.c_int64 * len(FAULT_FIELDS))()
        info = (ctypes.c_int64 * (manifest.info_bytes // 8)).from_buffer_copy(pack_info(manifest, bound))
        values = [ctypes.c_void_p(value.address) for value in bound.values() if isinstance(value, View)]
        if manifest.info:
            values.append(ctypes.pointer(info) if manifest.target == "metal" else info)
        if manifest.details["fault_record"]:
            values.append(ctypes.pointer(record))
        if manifest.target == "metal":
            values = self._by_attributes(values)
        addresses = [*map(ctypes.addressof, values)]
        printed = launch(self._library, manifest.symbol, addresses, cubes, kernel.cube_dim, manifest.target, self._wave)
        if site := record[0]:
            raise fault_error(kernel.name, cubes, kernel.cube_dim, manifest.sites[site - 1], *record[1:])
        return printed

    def _by_attributes(self, buffers):
        """Binds as Metal does, which also tests the attributes that clang ignores."""
        parameters = self._source.split(f" {self.manifest.symbol}(")[1].partition("\n{")[0]
        sources = {f"buffer({place})": value for place, value in enumerate(buffers)}
        sources |= {name: ctypes.c_uint.in_dll(self._library, symbol) for name, symbol in _METAL_POSITIONS.items()}
        if self.manifest.details["dynamic_shared_bytes"]:
            sources["threadgroup(0)"] = ctypes.pointer(ctypes.c_char.in_dll(self._library, "stand_in_shared"))
        return [sources.pop(attribute) for attribute in re.findall(r"\[\[(.*?)\]\]", parameters)]
