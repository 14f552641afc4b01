"""The `sim` device: the reference interpreter of the IR, which also finds races and other misuse of memory.

| File | Job |
|---|---|
| `plan` | What is known of a kernel before it runs |
| `batch` | The units that run in lock step, and their faults |
| `interpreter` | Control flow, and which function runs each op |
| `memory`, `atomics`, `planes`, `fragments` | The ops that are not pure |
| `order`, `races`, `spins` | The sanitiser |
| `registers`, `spans` | `mma`, `ldmatrix` and `stmatrix` |
| `independent` | Kernels with asynchronous ops, whose planes cannot run in lock step |
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cube_ir import limits
from cube_ir.ir import Kernel, Module, Triple
from cube_run.arrays.view import View
from cube_run.binding import Binder
from cube_run.devices import find_kernel
from cube_run.grid import cube_counts
from cube_run.sim.batch import Batch
from cube_run.sim.fragments import lower_fragments
from cube_run.sim.interpreter import Interpreter
from cube_run.sim.memory import allocate, map_arguments
from cube_run.sim.plan import Plan


def load(module: Module, kernel_name: str) -> "SimKernel":
    return SimKernel(find_kernel(module, kernel_name))


class SimKernel:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._binder = Binder(kernel)
        self._plan = Plan(lower_fragments(kernel))

    def launch(self, cubes: Triple, arguments: Sequence[Any]) -> None:
        bound, plan = self._binder.bind(cubes, arguments), self._plan
        cubes = cube_counts(cubes)
        if not (total := math.prod(cubes)):
            return
        self._binder.note_writes(bound)
        given = {parameter.value: bound[parameter.name] for parameter in self.kernel.parameters}
        arrays = map_arguments(plan, {name: view for name, view in bound.items() if isinstance(view, View)})
        with limits.deep_recursion(), np.errstate(all="ignore"):
            if plan.is_asynchronous:
                from cube_run.sim import independent

                independent.launch(plan, cubes, given, arrays)
                return
            for first in range(0, total, plan.cubes_at_once):
                batch = Batch(self.kernel, cubes, first, min(plan.cubes_at_once, total - first))
                Interpreter(plan, batch, given, arrays | allocate(plan, batch)).run(plan.kernel.body)
