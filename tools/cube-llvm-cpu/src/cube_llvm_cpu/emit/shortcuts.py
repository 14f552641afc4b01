"""The x86 instructions behind `cube_lower.maths.shortcuts`.

Each takes one whole hardware vector. Scalars and short gangs are padded to that, so that all units get the same bits.
"""

from collections.abc import Callable
from functools import partial

from cube_ir.ir import Instruction, constant
from cube_ir.types import F32, Scalar
from cube_llvm_cpu.emit.function import Function, Register, constant_register, literal
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.emit.tables import pick

#: By op, the AVX-512 instruction and its immediate operand, if any.
_AVX512 = {
    "scale": ("scalef", ()),
    "exponent": ("getexp", ()),
    "mantissa": ("getmant", (0b1100,)),  # between 1 and 2; positive, or NaN for a negative operand
    "limit": ("range", (0b0010,)),  # the smaller magnitude, with the first operand's sign
}
_CURRENT_ROUNDING = literal("i32", 4)

SHORTCUTS = (*_AVX512, "lookup", "root_estimate")


def emit_shortcut(gang: Gang, instruction: Instruction) -> Register:
    code, op, type = gang.code, instruction.op, instruction.result.scalar
    emit: Callable[..., Register]
    if op == "lookup":
        emit = partial(
            pick, gang, [constant_register(constant(type, each)) for each in instruction.attributes["table"]]
        )
    elif op == "root_estimate":
        emit = partial(_root_estimate, code, type)
    else:
        emit = partial(_avx512, code, type, *_AVX512[op])

    lanes = gang.machine.lanes * 4 // type.size
    if gang.is_uniform(instruction.result):
        return code.extract(emit(*(code.splat(gang.held(each), lanes) for each in instruction.operands)), 0)
    padding = [lane % gang.width for lane in range(max(gang.width, lanes))]
    parts = [code.split(code.shuffle(gang.vector(each), padding), lanes) for each in instruction.operands]
    return code.shuffle(code.join([*map(emit, *parts)]), range(gang.width))


def _avx512(code: Function, type: Scalar, name: str, immediates: tuple[int, ...], *operands: Register) -> Register:
    first = operands[0]
    arguments = *operands, *(literal("i32", each) for each in immediates), first, literal(f"i{first.lanes}", -1)
    return code.intrinsic(f"x86.avx512.mask.{name}.{_suffix(type)}", *arguments, _CURRENT_ROUNDING)


def _root_estimate(code: Function, type: Scalar, x: Register) -> Register:
    return code.intrinsic(f"x86.avx512.rsqrt14.{_suffix(type)}", x, x, literal(f"i{x.lanes}", -1))


def _suffix(type: Scalar) -> str:
    return "ps.512" if type is F32 else "pd.512"
