"""Kernels from source text, their IR, and a one-unit interpreter that needs no other tool."""

import itertools
import linecache
import sys
import textwrap
import types

import numpy as np
import pytest

import cube
from cube.command_line import Described
from cube_ir import arrays
from cube_ir.ir import Constant
from cube_ir.signature import Signature
from cube_ir.verify import verify

HEADER = "import cmath, cube, enum, math, dataclasses, typing, numpy as np; from cube import *; from typing import *\n"
_NUMBERS = itertools.count()


class Lab:
    def module(self, source, **names):
        """Runs the source as a module whose text Python can find, as it can a notebook cell's."""
        text = textwrap.dedent(source).lstrip("\n")
        name = f"cell_{next(_NUMBERS)}"
        module = sys.modules[name] = types.ModuleType(name)
        file = f"<{name}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        exec(HEADER, vars(module))
        vars(module).update(names)
        exec(compile(text, file, "exec"), vars(module))
        return module

    def kernel(self, body, parameters="x: Array[f32], n: int", before="", options=""):
        body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        return self.module(f"{textwrap.dedent(before)}\n@cube.kernel({options})\ndef k({parameters}):\n{body}\n").k

    def trace(self, kernel, consts=None, types=None, cube_dim=(32, 1, 1), **signature):
        arguments = Described(kernel, consts or {}, types or {}, unit_stride=True).arguments
        traced = kernel.trace(Signature(arguments, cube_dim, **signature))
        verify(traced.module)
        return traced

    def ir(self, *args, **kwargs):
        return self.trace(self.kernel(*args, **kwargs)).module.kernels[0]

    def ops(self, *args, **kwargs):
        return [instruction.op for instruction in self.ir(*args, **kwargs).body.walk()]

    def refusal(self, *args, **kwargs):
        with pytest.raises(cube.CompileError) as caught:
            self.ir(*args, **kwargs)
        return caught.value.diagnostics[0]

    def run(self, kernel, **arguments):
        """Runs unit 0 of a kernel, or of its IR, on contiguous NumPy arrays and numbers."""
        kernel = self.trace(kernel).module.kernels[0] if isinstance(kernel, cube.Kernel) else kernel
        unit = Unit()
        for parameter in kernel.parameters:
            given = arguments[parameter.name]
            is_array = isinstance(given, np.ndarray)
            unit.values[parameter.value] = given if is_array else np.array(given, arrays.dtype(parameter.value.type))
        unit.region(kernel.body, [])
        return unit.printed


class Break(Exception):
    pass


class Fault(Exception):
    pass


class Unit:
    def __init__(self):
        self.values, self.printed = {}, ""

    def read(self, values):
        return [arrays.from_constant(each) if isinstance(each, Constant) else self.values[each] for each in values]

    def region(self, region, arguments):
        self.values.update(zip(region.arguments, arguments, strict=True))
        for instruction in region.body:
            results = self.step(instruction, self.read(instruction.operands))
            self.values.update(zip(instruction.results, results or (), strict=True))
        return self.read(region.results)

    def step(self, instruction, operands):
        op, attributes = instruction.op, instruction.attributes
        match op:
            case "if":
                return self.region(instruction.regions[not operands[0]], [])
            case "for" | "loop":
                counters = ([np.array(at)] for at in range(*operands[:3])) if op == "for" else [[]] * 100_000
                carried = operands[3 * (op == "for") :]
                try:
                    for counter in counters:
                        carried = self.region(instruction.regions[0], counter + carried)
                except Break as stop:
                    return stop.args
                assert op == "for", "the loop does not end"
                return carried
            case "break_if" if operands[0]:
                raise Break(*operands[1:])
            case "check" if not operands[0]:
                raise Fault(attributes["message"])
            case "check_index" if not 0 <= operands[0] < operands[1]:
                raise Fault(f"index {operands[0]} of {attributes['array']}")
            case "break_if" | "check" | "check_index":
                return None
            case "print":
                self.printed += "".join(f"{a}{b}" for a, b in zip(attributes["pieces"], [*operands, ""], strict=True))
                return None
            case "shared" | "local":
                return [np.zeros(attributes["count"], arrays.dtype(instruction.result.scalar))]
            case "shape" | "stride":
                array, axis = operands[0], attributes["axis"]
                return [np.array(array.shape[axis] if op == "shape" else array.strides[axis] // array.itemsize)]
            case "unit_pos" | "cube_pos" | "cube_count":
                return [np.array(int(op == "cube_count"))]
            case "load" | "store":
                type = (instruction.results or instruction.operands)[-1].type
                memory = operands[0].reshape(-1).view(np.uint8).view(arrays.dtype(type))
                assert 0 <= operands[1] < len(memory)
                if op == "load":
                    return [np.array(memory[operands[1]])]
                memory[operands[1]] = operands[2]
                return None
        return [arrays.evaluate(op, operands, instruction.operands[0].type, instruction.result.type)]


@pytest.fixture
def lab():
    Lab.Fault = Fault
    return Lab()
