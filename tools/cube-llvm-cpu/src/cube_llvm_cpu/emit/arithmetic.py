"""The pure ops. The same text serves scalars and vectors."""

from cube_ir.ir import Constant, Instruction
from cube_ir.types import BOOL, F16, F64, I64, Scalar
from cube_llvm_cpu.emit.function import Function, Register, element_of, literal, literals
from cube_llvm_cpu.emit.gang import Gang
from cube_llvm_cpu.passes.shapes import Kind

#: By op, the LLVM name for signed integers, unsigned integers and floats.
_INSTRUCTIONS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "div": ("", "", "fdiv"),
    "trunc_div": ("sdiv", "udiv", ""),
    "trunc_mod": ("srem", "urem", ""),
    **{name: (name, name, "") for name in ("and", "or", "xor")},
}
_PREDICATES = {
    "eq": ("eq", "eq", "oeq"),
    "ne": ("ne", "ne", "une"),
    "lt": ("slt", "ult", "olt"),
    "le": ("sle", "ule", "ole"),
}
_INTRINSICS = {
    "min": ("smin", "umin", "minnum"),
    "max": ("smax", "umax", "maxnum"),
    "saturating_add": ("sadd.sat", "uadd.sat", ""),
    "saturating_sub": ("ssub.sat", "usub.sat", ""),
    "count_ones": ("ctpop", "ctpop", ""),
    "reverse_bits": ("bitreverse", "bitreverse", ""),
    "round": ("", "", "roundeven"),
    "mul_add": ("", "", "fmuladd"),
    **{name: ("", "", name) for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "fma")},
}
_FALSE = literal("i1", 0)
_NEAR = 2**30


def spelling(names: tuple[str, str, str], type: Scalar) -> str:
    """Of the names for signed integers, unsigned integers and floats."""
    return names[2 if type.is_float else 0 if type.is_signed else 1]


def compute(code: Function, op: str, type: Scalar, *operands: Register) -> Register:
    """An op other than a cast, on operands of `type`."""
    a, b = operands[0], operands[-1]
    if op in _INSTRUCTIONS:
        return code.binary(spelling(_INSTRUCTIONS[op], type), a, b)
    if op in _PREDICATES:
        return code.compare(spelling(_PREDICATES[op], type), a, b)
    if op in _INTRINSICS:
        return code.intrinsic(spelling(_INTRINSICS[op], type), *operands)
    match op:
        case "select":
            return code.select(*operands)
        case "rare":
            return a
        case "not":
            return code.binary("xor", a, -1)
        case "neg":
            return code.value(a, f"fneg {a}") if type.is_float else code.binary("sub", a.like(0), a)
        case "abs" if type.is_float:
            return code.intrinsic("fabs", a)
        case "abs":
            return code.intrinsic("abs", a, _FALSE) if type.is_signed else a
        case "leading_zeros" | "trailing_zeros":
            return code.intrinsic("ctlz" if op == "leading_zeros" else "cttz", a, _FALSE)
        case "shr" if type.is_signed:
            return code.binary("ashr", a, code.intrinsic("umin", b, b.like(type.bits - 1)))
        case "shl" | "shr":
            shifted = code.binary("shl" if op == "shl" else "lshr", a, b)
            return code.select(code.compare("ult", b, type.bits), shifted, a.like(0))
        case "mul_hi":
            wide_a, wide_b = (code.resize(each, f"i{2 * type.bits}", type.is_signed) for each in operands)
            return code.convert("trunc", code.binary("lshr", code.binary("mul", wide_a, wide_b), type.bits), a.element)
        case "isnan":
            return code.compare("uno", a, a)
        case "isinf":
            return code.compare("oeq", code.intrinsic("fabs", a), a.like("0x7FF0000000000000"))
    raise NotImplementedError(op)


def cast(code: Function, a: Register, source: Scalar, target: Scalar) -> Register:
    element = element_of(target)
    if source is F16:
        return code.convert("fpext", code.convert("bitcast", a, "half"), element)
    if target is F16:
        return code.convert("bitcast", code.convert("fptrunc", a, "half"), element)
    if target is BOOL:
        return code.compare("une" if source.is_float else "ne", a, 0)
    if not source.is_float:
        if target.is_float:
            return code.convert("sitofp" if source.is_signed else "uitofp", a, element)
        return code.resize(a, element, source.is_signed)
    if target.is_float:
        return code.convert("fpext" if target is F64 else "fptrunc", a, element)
    # LLVM's saturating intrinsic would be taken apart lane by lane.
    if target.bits < 32:
        whole = code.convert("trunc", code.convert("fptosi", a, "i32"), element)
    else:
        whole = code.convert("fptosi" if target.is_signed else "fptoui", a, element)
    whole = code.select(code.compare("oge", a, target.highest + 1), whole.like(target.highest), whole)
    whole = code.select(code.compare("ole", a, target.lowest), whole.like(target.lowest), whole)
    return code.select(code.compare("uno", a, a), whole.like(0), whole)


def emit_pure(gang: Gang, instruction: Instruction) -> Register:
    op, operands, result = instruction.op, instruction.operands, instruction.result
    kind, type = gang.shapes.of(result).kind, operands[-1].scalar
    if type is F64 and op not in ("cast", "bitcast", "select"):
        gang.remark(instruction, "f64 arithmetic")
    if kind is not Kind.VARYING:
        if kind is Kind.STRIDED:
            gang.strides[result] = _stride(gang, instruction)
        return _apply(gang.code, instruction, *map(gang.held, operands))
    if op in _PREDICATES and (compared := _compare_patterns(gang, instruction)):
        return compared
    if op == "select":
        return gang.code.select(gang.either(operands[0]), *map(gang.vector, operands[1:]))
    vectors = [*map(gang.vector, operands)]
    if op in ("trunc_div", "trunc_mod") and not (isinstance(operands[1], Constant) and operands[1].value > 0):
        return _divide(gang, instruction, *vectors)
    if op == "cast" and not gang.machine.converts_i64:
        integer, other = sorted((type, result.scalar), key=lambda each: each.is_float)
        if integer.bits == 64 and integer.is_integer and other.is_float:
            return _convert_i64(gang, instruction, vectors[0])
    return _apply(gang.code, instruction, *vectors)


def _apply(code: Function, instruction: Instruction, *operands: Register) -> Register:
    source, target = instruction.operands[-1].scalar, instruction.result.scalar
    if instruction.op == "bitcast":
        return code.convert("bitcast", operands[0], element_of(target))
    if instruction.op == "cast" and source.is_float and "no_wrap" in instruction.attributes:
        whole = code.convert("fptosi", operands[0], element_of(target))
        return code.value(whole, f"freeze {whole}")
    if instruction.op == "cast":
        return cast(code, operands[0], source, target)
    return compute(code, instruction.op, source, *operands)


def _stride(gang: Gang, instruction: Instruction) -> Register:
    """These ops are linear, so they act on strides as they do on values. A factor or a condition stays itself."""
    fixed = instruction.op in ("mul", "select")
    parts = [gang.held(each) if fixed and gang.is_uniform(each) else gang.stride(each) for each in instruction.operands]
    return _apply(gang.code, instruction, *parts)


def _compare_patterns(gang: Gang, instruction: Instruction) -> Register | None:
    """Compares 64-bit positions in 32-bit lanes: only their distance matters, and only if it is small."""
    a, b = instruction.operands
    shapes = [gang.shapes.of(a), gang.shapes.of(b)]
    if a.type is not I64 or not all(shape.is_known and max(map(abs, shape.offsets)) < _NEAR // 2 for shape in shapes):
        return None
    if not all(shape.stays_within(min(shape.modulus, 2**63)) for shape in shapes):  # else the lanes might wrap
        return None
    code = gang.code
    distance = code.intrinsic("ssub.sat", gang.held(b), gang.held(a))
    distance = code.intrinsic("smax", code.intrinsic("smin", distance, distance.like(_NEAR)), distance.like(-_NEAR))
    offsets = [x - y for x, y in zip(*(shape.lows(1, gang.width) for shape in shapes), strict=True)]
    limit = code.splat(code.convert("trunc", distance, "i32"), gang.width)
    return code.compare(spelling(_PREDICATES[instruction.op], I64), literals("i32", offsets), limit)


def _divide(gang: Gang, instruction: Instruction, a: Register, b: Register) -> Register:
    """No chip divides vectors of integers, but for 32 bits the f64 quotient truncates to the exact one."""
    code, type = gang.code, instruction.result.scalar

    def through_f64(a: Register, b: Register, signed: bool) -> Register:
        numerator, divisor = (code.convert("sitofp" if signed else "uitofp", each, "double") for each in (a, b))
        if gang.is_uniform(instruction.operands[1]):  # half a step outwards leaves room for the reciprocal's error
            half = numerator.like("0.5")
            numerator = code.binary("fadd", numerator, code.intrinsic("copysign", half, numerator) if signed else half)
            one = code.extract(divisor, 0)
            exact = code.binary("fmul", numerator, code.splat(code.binary("fdiv", one.like(1), one), gang.width))
        else:
            exact = code.binary("fdiv", numerator, divisor)
        quotient = code.value(a, f"freeze {code.convert('fptosi' if signed else 'fptoui', exact, a.element)}")
        return quotient if instruction.op == "trunc_div" else code.binary("sub", a, code.binary("mul", quotient, b))

    if type.bits <= 32:
        return through_f64(a, b, type.is_signed)
    narrow = through_f64(code.convert("trunc", a, "i32"), code.convert("trunc", b, "i32"), signed=True)
    large = code.compare("uge", code.binary("or", a, b), 2**31)
    return _unless(gang, instruction, large, code.convert("zext", narrow, "i64"), a, b)


def _convert_i64(gang: Gang, instruction: Instruction, a: Register) -> Register:
    """Converts through 32 bits, which the chip has instructions for, as long as every lane fits."""
    code, source, target = gang.code, instruction.operands[0].scalar, instruction.result.scalar
    if source.is_float:
        large = code.compare("uge", code.intrinsic("fabs", a), 2**31)
        if not target.is_signed:
            large = code.binary("or", large, code.compare("olt", a, 0))
        narrow = code.value(a, f"freeze {code.convert('fptosi', a, 'i32')}", "i32")
        return _unless(gang, instruction, large, code.convert("sext", narrow, "i64"), a)
    shifted = code.binary("add", a, 2**31) if source.is_signed else a
    large = code.compare("uge", shifted, 2**32 if source.is_signed else 2**31)
    narrow = code.convert("sitofp", code.convert("trunc", a, "i32"), element_of(target))
    return _unless(gang, instruction, large, narrow, a)


def _unless(gang: Gang, instruction: Instruction, large: Register, quick: Register, *operands: Register) -> Register:
    """The quick result, but the instruction lane by lane for the active lanes that are too large for it."""
    code, large = gang.code, gang.among_active(large)
    result = code.variable(quick)
    # LLVM unrolls a loop over all lanes, which cold code is not worth.
    with code.when(code.any(large), rare=True), gang.masked(large if gang.cold else gang.mask):
        exact = gang.each_lane(operands, lambda *scalars: _apply(code, instruction, *scalars))
        assert exact is not None
        result.set(gang.or_else(exact, quick))
    return result.get()
