"""Faults and prints. A fault ends the whole launch, so its path never rejoins the code."""

from collections.abc import Iterator
from contextlib import contextmanager

from cube_ir.ir import Instruction
from cube_ir.types import I64
from cube_llvm_cpu.emit.function import Register, Variable, i64, literals
from cube_llvm_cpu.emit.gang import LAUNCH, FaultExit, Gang
from cube_llvm_cpu.passes.shapes import Kind

_NEAR = 2**24
_FIELD_BITS = 21  # a fault's site, and its unit's distance from the gang in rows and columns, share one word
_CHECKS_PER_EXIT = 12  # LLVM takes cubic time in the number of ways into a block


@contextmanager
def fault_exits(gang: Gang, x: Register, y: Register, z: Register) -> Iterator[None]:
    """A common block works out the culprit for the checks inside, which keeps each of them to a few instructions."""
    outer, gang.fault_exits = gang.fault_exits, []
    yield
    for exit in gang.fault_exits:
        with gang.code.block() as after:
            gang.code.jump(after)
            gang.code.enter(exit.label)
            _report(gang, x, y, z, *(variable.get() for variable in exit.variables))
    gang.fault_exits = outer


def _report(gang: Gang, x: Register, y: Register, z: Register, *told: Register) -> None:
    code, width, (packed, first, step, extent, suspects) = gang.code, gang.width, told
    indices = code.binary("mul", code.splat(step, width), literals("i64", range(width)))
    stray = code.compare("uge", code.binary("add", code.splat(first, width), indices), code.splat(extent, width))
    lane = code.lowest_bit(code.binary("and", code.resize(code.bits(stray), "i64", signed=False), suspects))
    site, row, column = (
        code.binary("and", code.binary("lshr", packed, n * _FIELD_BITS), 2**_FIELD_BITS - 1) for n in range(3)
    )
    place = gang.locate(code.binary("add", code.binary("add", x, lane), column), code.binary("add", y, row), z)
    arguments = LAUNCH, site, *place, code.binary("add", first, code.binary("mul", step, lane)), extent
    code.do(f"call void @cube_fault({', '.join(map(str, arguments))}) cold")
    code.end_block("ret void")


def _fault(
    gang: Gang, check: Instruction, suspects: Register | None, first: Register, step: int, extent: Register
) -> None:
    """Blames the lowest of the suspect lanes whose index, `first + step * lane`, is not below `extent`."""
    code, exits = gang.code, gang.fault_exits
    fields = gang.sites.number(check), check.attributes.get("row", 0), check.attributes.get("column", 0)
    packed = sum(field << n * _FIELD_BITS for n, field in enumerate(fields))
    bits = code.resize(code.bits(suspects), "i64", signed=False) if suspects else i64(-1)
    if not exits or len(exits[-1].checks) == _CHECKS_PER_EXIT:
        exits.append(FaultExit(code.new_label(), [Variable(code, code.allocate("i64"), i64(0)) for _ in range(5)], []))
    exits[-1].checks.append(check)
    for variable, value in zip(exits[-1].variables, (i64(packed), first, i64(step), extent, bits), strict=True):
        variable.set(code.resize(value, "i64", signed=True))
    code.jump(exits[-1].label)


def emit_check(gang: Gang, instruction: Instruction) -> None:
    _check_lanes(gang, instruction, gang.code.negate(gang.either(instruction.operands[0])), i64(0), i64(0))


def emit_index_check(gang: Gang, instruction: Instruction) -> None:
    code, (index, extent), names = gang.code, instruction.operands, instruction.attributes
    gang.remark(instruction, f"bounds check on axis {names['axis']} of '{names['array']}'")
    shape = gang.shapes.of(index)
    if gang.is_uniform(index, extent):
        first, limit = gang.held(index), gang.held(extent)
        _check_lanes(gang, instruction, code.compare("uge", first, limit), first, limit)
    elif (
        shape.kind is Kind.PATTERN
        and index.type is I64
        and gang.is_uniform(extent)
        and shape.step
        and abs(shape.step) < _NEAR
    ):
        first, limit = gang.held(index), gang.held(extent)  # the lanes at the two ends vouch for those between
        ends = [code.binary("add", first, code.binary("mul", lane, shape.step)) for lane in gang.end_lanes()]
        with code.when(code.compare("uge", code.intrinsic("umax", *ends), limit), rare=True):
            _fault(gang, instruction, gang.mask, first, shape.step, limit)
    else:
        indices = gang.vector(index)
        _check_lanes(gang, instruction, code.compare("uge", indices, gang.vector(extent)), indices, gang.either(extent))


def _check_lanes(gang: Gang, check: Instruction, failed: Register, index: Register, extent: Register) -> None:
    code = gang.code
    suspects = gang.among_active(failed) if failed.lanes else gang.mask
    with code.when(code.any(suspects) if suspects and failed.lanes else failed, rare=True):
        lane = code.lowest_bit(code.bits(suspects)) if suspects and index.lanes else 0
        _fault(gang, check, suspects, code.extract(index, lane), 0, code.extract(extent, lane))


def emit_print(gang: Gang, instruction: Instruction) -> None:
    code = gang.code
    array = code.allocate(f"[{len(instruction.operands)} x i64]")

    def print_lane(*scalars: Register) -> None:
        for place, (operand, scalar) in enumerate(zip(instruction.operands, scalars, strict=True)):
            bits = code.resize(code.convert("bitcast", scalar, f"i{operand.scalar.bits}"), "i64", signed=False)
            code.store(bits, code.address(array, "i64", place), 8)
        code.do(f"call void @cube_print({LAUNCH}, i32 {gang.sites.number(instruction)}, {array})")

    gang.each_lane([gang.either(operand) for operand in instruction.operands], print_lane)
