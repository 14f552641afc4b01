"""The PTX of mma, ldmatrix, stmatrix and wgmma."""

from cube_cpp.ptx.assembly import Helper, Operand, constraint, shared, value, values
from cube_ir.ir import Instruction
from cube_ir.nvidia.forms import MATRIX_FORMS, Mma
from cube_ir.types import E4M3, SCALARS, U32, U64, Scalar

_FORMS = {
    "m8n8": ("m8n8", "b16"),
    "m16n16": ("m16n16", "b8"),
    "m16n8": ("m16n8", "b8"),
    "m8n16_b4": ("m8n16", "b8x16.b4x16_p64"),
    "m8n16_b6": ("m8n16", "b8x16.b6x16_p32"),
}


def _types(*types: Scalar) -> str:
    return ".".join(f"s{type.bits}" if type.is_signed else type.name for type in types)


def _name(*parts: str) -> str:
    return "_".join(filter(None, parts)).replace(".", "_")


def mma(instruction: Instruction) -> Helper:
    form = Mma.of(instruction.attributes)
    shape, types, kind, scales = f"m16n8k{form.k}", _types(form.c, form.a, form.b, form.c), "", ""
    operands = {"d": values("d", form.registers("c"), written=True)}
    operands |= {role: values(role, form.registers(role)) for role in "abc"}
    if form.scale:
        kind = f"kind::{'mxf4nvf4' if form.k == 64 else 'mxf8f6f4'}.block_scale.scale_vec::{form.factor}X."
        types += f".{'ue4m3' if form.scale is E4M3 else form.scale}"
        # Each pair of zeros picks the lowest bytes of the lowest lanes.
        scales = ", $scale_a, {0, 0}, $scale_b, {0, 0}"
        operands |= {name: value(name, U32) for name in ("scale_a", "scale_b")}
    elif form.feature == "block_scale":
        kind = "kind::f8f6f4."
    text = f"mma.sync.aligned.{kind}{shape}.row.col.{types} {{$d}}, {{$a}}, {{$b}}, {{$c}}{scales};"
    return Helper(_name("mma", shape, types), text, operands, pure=True)


def matrix(instruction: Instruction) -> Helper:
    op, name = instruction.op, instruction.attributes.get("form", "m8n8")
    registers, (shape, type) = len(instruction.results or instruction.operands[2:]), _FORMS[name]
    transpose = ".trans" if instruction.attributes.get("transpose") else ""
    variant = f"x{registers // MATRIX_FORMS[name].registers}{transpose}"
    head = f"{op}.sync.aligned.{shape}.{variant}.shared.{type}"
    data = values("r", [U32] * registers, written=op == "ldmatrix")
    name = _name(op, "" if name == "m8n8" else name, variant)
    if op == "ldmatrix":
        return Helper(name, f"{head} {{$r}}, [$row];", {"r": data, "row": shared("row")})
    return Helper(name, f"{head} [$row], {{$r}};", {"row": shared("row"), "r": data})


def wgmma(instruction: Instruction) -> Helper:
    attributes, total = instruction.attributes, instruction.operands[0].scalar
    in_registers = len(instruction.operands) > 4  # A is four registers, not one descriptor
    a, b, n = SCALARS[attributes["a"]], SCALARS[attributes["b"]], attributes["n"]
    form = f"m64n{n}k{32 // a.size}.{_types(total, a, b)}"
    majors = [attributes["b_major"]] if in_registers else [attributes["a_major"], attributes["b_major"]]
    flags = ", 1, 1" if a.is_float else ""  # the signs of A and B
    if a.bits == 16:  # whether each tile is transposed
        flags += "".join(f", {int(major == 'mn')}" for major in majors)
    operands = {
        "d": Operand(f"{total}* d", f"+{constraint(total)}", [f"d[{place}]" for place in range(n // 2)]),
        "accumulate": value("accumulate", U32),
        "b": value("b", U64),
        "a": values("a", [U32] * 4) if in_registers else value("a", U64),
    }
    text = (
        "{ .reg .pred p; setp.ne.b32 p, $accumulate, 0;\n"
        f"wgmma.mma_async.sync.aligned.{form} {{$d}}, {'{$a}' if in_registers else '$a'}, $b, p{flags}; }}"
    )
    return Helper(_name("wgmma", form, "registers" if in_registers else "", *majors), text, operands)
