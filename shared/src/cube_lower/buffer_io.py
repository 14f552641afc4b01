"""Marks each array parameter with what the kernel does to it.

kernel k(%x: global<f32>, %y: global<f32>)        %x is "read" and %y is "write"
  %v = load %x, 0
  store %y, 0, %v
"""

from dataclasses import replace

from cube_ir.ir import Access, Kernel, Value
from cube_ir.ops import OPS
from cube_ir.types import Buffer


def _access(is_read: bool, is_written: bool) -> Access:
    if is_written:
        return "read_write" if is_read else "write"
    return "read" if is_read else "dead"


def infer_buffer_io(kernel: Kernel) -> Kernel:
    read: set[Value] = set()
    written: set[Value] = set()
    for instruction in kernel.body.walk():
        effects = OPS[instruction.op].effects
        if "operand" in effects.reads:
            read.add(instruction.operands[0])
        if "operand" in effects.writes:
            written.add(instruction.operands[0])
    parameters = tuple(
        replace(parameter, access=_access(parameter.value in read, parameter.value in written))
        if isinstance(parameter.value.type, Buffer)
        else parameter
        for parameter in kernel.parameters
    )
    return replace(kernel, parameters=parameters)
