"""The chips that source can be written for, and their limits."""

import re
from typing import NamedTuple

from cube_cpp.dialects import Dialect, cuda, hip, metal
from cube_ir import limits
from cube_ir.diagnostics import CubeError
from cube_ir.ir import Kernel, Triple


class Target(NamedTuple):
    dialect: Dialect
    arch: str
    plane_dims: tuple[int, ...]
    shared_bytes: int  # the most that one cube can have
    static_shared_bytes: int  # the most that it can have without the launch asking for it
    parameter_bytes: int
    options: tuple[str, ...]  # for the target's compiler
    cluster_cubes: int = 1
    arrays: int = 1 << 16
    cube_dim_z: int = limits.UNITS_PER_CUBE

    def __str__(self) -> str:
        return f"{self.dialect.title} ({self.arch})" if self.arch else self.dialect.title

    def max_cubes(self, kernel: Kernel) -> Triple:
        if self.dialect is cuda.DIALECT:
            return limits.CUBES_PER_AXIS, 65_535, 65_535
        # The others count an axis's units in 32 bits.
        x, y, z = (min(limits.CUBES_PER_AXIS, (2**32 - 1) // units) for units in kernel.cube_dim)
        return x, y, z


#: By compute capability, the KiB of shared memory that a block can opt in to.
_CUDA_SHARED = {75: 64, 80: 163, 87: 163} | dict.fromkeys((86, 88, 89, 120, 121), 99)
_CUDA_SHARED |= dict.fromkeys((90, 100, 103, 110), 227)
_STATIC_SHARED = 48 << 10
_METAL = Target(
    metal.DIALECT,
    arch="",
    plane_dims=(32,),
    shared_bytes=32 << 10,
    static_shared_bytes=0,
    parameter_bytes=1 << 16,
    options=("-std=metal3.2", "-fno-fast-math"),
    arrays=29,  # of its 31 buffers, the info block and the fault record take two
)


def find_target(name: str, arch: str | None = None) -> Target:
    """CUDA source is the same for every chip, so without `arch` only the widest limits are checked."""
    if name == "cuda":
        return _cuda(arch) if arch else _cuda("sm_90")._replace(arch="", options=("--std=c++17",))
    if name == "hip":
        return _hip(arch or "gfx942")
    if name != "metal":
        raise CubeError(f"unknown target {name!r}: use cuda, hip or metal")
    if arch:
        raise CubeError(f"Metal source is the same for every chip, so it takes no architecture such as {arch!r}")
    return _METAL


def _cuda(arch: str) -> Target:
    match = re.fullmatch(r"sm_([1-9][0-9]{1,2})[af]?", arch)
    if match is None or (capability := int(match[1])) < 75:
        raise CubeError(f"{arch!r} is not a CUDA architecture from sm_75 on, such as sm_80 or sm_90a")
    shared = _CUDA_SHARED[capability] << 10 if capability in _CUDA_SHARED else _STATIC_SHARED
    return Target(
        cuda.DIALECT,
        arch,
        plane_dims=(32,),
        shared_bytes=shared,
        static_shared_bytes=_STATIC_SHARED,
        parameter_bytes=32_764,
        options=(f"--gpu-architecture={arch}", "--std=c++17"),
        cluster_cubes=8 if capability >= 90 else 1,
        cube_dim_z=64,
    )


def _hip(arch: str) -> Target:
    match = re.fullmatch(r"gfx(9|1[0-2])[0-9][0-9a-f]", arch)
    if match is None:
        raise CubeError(f"{arch!r} is not a HIP architecture from gfx9 to gfx12, such as gfx942 or gfx1100")
    return Target(
        hip.DIALECT,
        arch,
        plane_dims=(64, 32) if match[1] == "9" else (32,),  # a wave of 64 also serves as two planes of 32
        shared_bytes=64 << 10,
        static_shared_bytes=64 << 10,
        parameter_bytes=4_096,
        options=(f"--offload-arch={arch}", "-std=c++17", f"-fbracket-depth={2 * limits.REGION_DEPTH}"),
    )
