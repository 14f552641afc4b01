"""The frozen launches. NAME.cube and NAME.txt are one module in both forms; NAME.data has, for each kernel K, the
arrays `K/cubes`, `K/before/PARAMETER` (of rank 0 for a scalar) and `K/after/PARAMETER`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cube_ir import format
from cube_ir.files import load_module
from cube_ir.ir import Kernel, Module
from cube_ir.ops import OPS
from cube_ir.types import Scalar
from cube_run import devices
from cube_run.data import read_stream
from cube_run.typed_arrays import TypedArray

SCHEMA = Path(__file__).parents[2] / "schema"
CURRENT = SCHEMA / f"v{format.VERSION}"


class Launch(NamedTuple):
    kernel: Kernel
    cubes: tuple[int, int, int]
    before: dict[str, TypedArray]
    after: dict[str, TypedArray]

    def run(self, device: str = "sim", module: Module | None = None) -> dict[str, TypedArray]:
        """Runs the kernel, or what `module` has made of it, on copies of the arrays, and gives them."""
        arrays = {p.name: self.before[p.name].copy(p.alignment) for p in self.kernel.parameters}
        arguments = [
            arrays[p.name].numbers().item() if isinstance(p.value.type, Scalar) else arrays[p.name].view()
            for p in self.kernel.parameters
        ]
        devices.load(device, module or Module((self.kernel,))).launch(self.cubes, arguments)
        return arrays

    def check(self, arrays: dict[str, TypedArray]) -> None:
        """Floats may differ a little, for many ops leave their last bits to the device."""
        for name, wanted in self.after.items():
            found, expected = arrays[name].numbers(), wanted.numbers()
            if expected.dtype.kind in "fc":
                np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-30, err_msg=name)
            else:
                np.testing.assert_array_equal(found, expected, err_msg=name)


def read(path: Path) -> list[Launch]:
    with open(path.with_suffix(".data"), "rb") as stream:
        arrays = read_stream(stream, path.name)

    def group(prefix: str) -> dict[str, TypedArray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    return [
        Launch(
            k, tuple(arrays[f"{k.name}/cubes"].values.tolist()), group(f"{k.name}/before/"), group(f"{k.name}/after/")
        )
        for k in load_module(path.read_bytes(), path.name).kernels
    ]


def frozen() -> list[Launch]:
    return [launch for path in sorted(SCHEMA.glob("v*/*.cube")) for launch in read(path)]


def ops_of(kernel: Kernel) -> set[str]:
    return {instruction.op for instruction in kernel.body.walk()}


def uncovered(launches: list[Launch]) -> set[str]:
    return {name for name, op in OPS.items() if not op.private}.difference(*(ops_of(each.kernel) for each in launches))
