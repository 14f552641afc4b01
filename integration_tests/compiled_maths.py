"""One maths function as machine code, for the tests of its error and for the benchmark."""

from functools import partial

import numpy as np

from cube_ir.ops import BINARY_MATHS
from cube_ir.text import parse_module
from cube_llvm_cpu import compile_module
from cube_run import devices


class Compiled:
    """With `scalar`, all the units of a cube compute the same element, which makes it scalar code."""

    def __init__(self, op, type, cpu, units=256, scalar=False, fast=False):
        step = 1 if scalar else units
        names = "xy" if op in BINARY_MATHS else "x"
        parameters = ", ".join(f"%{name}s: global<{type}> {{rank=1, unit_stride=true}}" for name in names + "z")
        loads = "\n".join(f"%{name}: {type} = load %{name}s, %i" for name in names)
        module = parse_module(f"""
            kernel maths({parameters}) {{cube_dim=({units}, 1, 1), no_overlap=true}} {{
              %cube: i64 = cube_pos {{axis=0}}
              %unit: i64 = unit_pos {{axis={int(scalar)}}}
              %first: i64 = mul %cube, {step}:i64
              %i: i64 = add %first, %unit
              {loads}
              %z: {type} = {op} {", ".join(f"%{name}" for name in names)} {{fast={str(fast).lower()}}}
              store %zs, %i, %z
            }}""")
        self._units, self._loaded = step, devices.load("cpu", compile_module(module, cpu=cpu, schedule="cubes"))

    def bind(self, *arrays):
        """A call on the inputs and the output, whose length is a whole number of cubes."""
        return partial(self._loaded.launch, (len(arrays[0]) // self._units, 1, 1), arrays)

    def __call__(self, *inputs):
        count = len(inputs[0])
        padded = [np.resize(values, count + -count % self._units) for values in inputs]
        result = np.empty_like(padded[0])
        self.bind(*padded, result)()
        return result[:count]
