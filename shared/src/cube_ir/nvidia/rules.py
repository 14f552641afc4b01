"""The shapes, types, alignments and architectures that NVIDIA's ops and the fine controls need."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from cube_ir.ir import Constant, Instruction, Kernel, Value
from cube_ir.nvidia import forms
from cube_ir.nvidia.layouts import CHUNK, DESCRIPTOR_REACH, LANES, WARPGROUP, tile_alignment
from cube_ir.ops import NVIDIA_OPS
from cube_ir.types import I32, SCALARS, U32, U64, Scalar

RULED = NVIDIA_OPS | {"asm", "pure_asm", "occupancy"}
MOST_PENDING = (1 << 20) - 1  # of an mbarrier's arrivals, and of its bytes
TMA_ALIGNMENT = 128
_RESIDENT_CUBES, _RESIDENT_UNITS = 32, 2048  # on one multiprocessor
_MOST_GROUPS = {"wgmma_wait_group": 7, "cp_async_wait_group": 63, "tma_wait_group": 63}

Problems = Iterator[str]


def problem(kernel: Kernel, instruction: Instruction) -> str:
    """The first rule that the instruction breaks; empty if none. It already follows its row of the op table."""
    op = instruction.op
    if op not in NVIDIA_OPS:
        return next(_RULES[op](kernel, instruction), "")
    for name in ("a", "b", "c", "scale"):
        if instruction.attributes.get(name, "f32") not in SCALARS:
            return f"attribute {name!r} of {op!r} must name a type"
    if kernel.plane_dim != LANES or kernel.units % LANES:
        return f"{op!r} needs a cube made of whole planes of {LANES} units"
    if (op.startswith("wgmma") or op == "sync_warpgroup") and kernel.units < WARPGROUP:
        return f"{op!r} needs a warpgroup of {WARPGROUP} units, but the cube has {kernel.units}"
    if op == "set_registers" and kernel.units % WARPGROUP:
        return f"{op!r} needs a cube made of whole warpgroups of {WARPGROUP} units, not of {kernel.units} units"
    if op in _RULES and (found := next(_RULES[op](kernel, instruction), "")):
        return found
    target, _, architecture = kernel.target.partition(":")
    return architecture_problem(instruction, architecture) if target == "cuda" and architecture else ""


def architecture_problem(instruction: Instruction, architecture: str) -> str:
    feature = forms.feature_of(instruction)
    if forms.has(feature, architecture):
        return ""
    return f"this {instruction.op!r} needs {forms.architectures_with(feature)}, but the target is {architecture}"


def _types(what: str, values: Sequence[Value], wanted: Sequence[Scalar]) -> Problems:
    if [value.type for value in values] != [*wanted]:
        expected, found = (", ".join(map(str, types)) for types in (wanted, (value.type for value in values)))
        yield f"{what} must be ({expected}), not ({found})"


def _in(space: str, what: str, buffer: Value) -> Problems:
    if buffer.buffer.space != space:
        yield f"{what} must be in {space} memory, not {buffer.buffer.space}"


def _tile(what: str, buffer: Value, index: Value, alignment: int) -> Problems:
    yield from _in("shared", what, buffer)
    assert buffer.definition
    if max(CHUNK, buffer.definition.attributes.get("align", 0)) < alignment:
        yield f"{what} must start at a multiple of {alignment} bytes: declare its shared array with align={alignment}"
    if isinstance(index, Constant) and (offset := index.value * buffer.scalar.size) % alignment:
        yield f"{what} must start at a multiple of {alignment} bytes, but it is {offset} bytes into its array"


def _within(what: str, value: Value | int, low: int, high: int) -> Problems:
    number = value.value if isinstance(value, Constant) else value
    if isinstance(number, int) and not low <= number <= high:
        yield f"{what} must be from {low} to {high}, not {number}"


def _mma(kernel: Kernel, instruction: Instruction) -> Problems:
    form = forms.Mma.of(instruction.attributes)
    if found := form.problem():
        yield found
    operands = [type for role in "abc" for type in form.registers(role)] + [U32, U32] * bool(form.scale)
    yield from _types("the operands of this 'mma'", instruction.operands, operands)
    yield from _types("the results of this 'mma'", instruction.results, form.registers("c"))


def _matrix(kernel: Kernel, instruction: Instruction) -> Problems:
    op, attributes, (buffer, index, *stored) = instruction.op, instruction.attributes, instruction.operands
    name, registers = attributes.get("form", "m8n8"), stored or instruction.results
    form = forms.MATRIX_FORMS[name]
    yield from _tile(f"each row of {op!r}", buffer, index, CHUNK)
    if attributes.get("transpose", False) not in form.transposes:
        yield f"the form {name} of {op!r} needs transpose={form.transposes[0]}"
    factors = [factor for factor in (1, 2, 4) if factor * form.registers <= 4]
    if (matrices := len(registers) / form.registers) not in factors:
        yield f"{op!r} of form {name} moves {' or '.join(map(str, factors))} matrices, not {matrices:g}"
    yield from _types(f"the registers of {op!r}", registers, [U32] * len(registers))


def _descriptor(kernel: Kernel, instruction: Instruction) -> Problems:
    (buffer, index), attributes = instruction.operands, instruction.attributes
    # A descriptor may start partway along the first line of its tile.
    yield from _tile("a descriptor's tile", buffer, index, CHUNK)
    yield from _tile("a descriptor's tile", buffer, Constant(I32, 0), tile_alignment(attributes["swizzle"]))
    for name in ("leading", "stride"):
        if (offset := attributes[name]) % CHUNK or not 0 <= offset < DESCRIPTOR_REACH:
            yield f"a descriptor's {name} offset must be a multiple of 16 below {DESCRIPTOR_REACH}, not {offset}"


def _accumulator(kernel: Kernel, instruction: Instruction) -> Problems:
    buffer, attributes = instruction.operands[0], instruction.attributes
    yield from _in("local", "an accumulator", buffer)
    assert buffer.definition
    count = attributes["n"] // 2 if instruction.op == "wgmma" else attributes["count"]
    if buffer.scalar.bits != 32 or not 0 <= attributes["first"] <= buffer.definition.attributes["count"] - count:
        yield f"this accumulator must be {count} 32-bit elements inside its array"


def _wgmma(kernel: Kernel, instruction: Instruction) -> Problems:
    attributes, (buffer, _, _, *from_a) = instruction.attributes, instruction.operands
    a, b, n = SCALARS[attributes["a"]], SCALARS[attributes["b"]], attributes["n"]
    if found := forms.type_problem("wgmma", a, b, buffer.scalar):
        yield found
    if not 8 <= n <= 256 or n % (16 if a.is_integer and n > 24 else 8):
        yield f"wgmma has 8 to 256 columns in steps of 8 (of 16 past 24, for integers), not {n}"
    yield from _accumulator(kernel, instruction)
    yield from _types("A of 'wgmma'", from_a, [U64] if len(from_a) == 1 else [U32] * 4)
    if "mn" in (attributes["a_major"], attributes["b_major"]) and a.bits != 16:
        yield f"only f16 and bf16 tiles can be MN-major, not {a}"
    if attributes["a_major"] == "mn" and len(from_a) > 1:
        yield "A cannot be MN-major when it comes from registers"


def _wait_group(kernel: Kernel, instruction: Instruction) -> Problems:
    yield from _within("the groups left pending", instruction.attributes["pending"], 0, _MOST_GROUPS[instruction.op])


def _barrier(buffer: Value) -> Problems:
    if buffer.buffer != ("shared", U64):
        yield f"an mbarrier must be an element of a shared array of u64, not of {buffer.type}"


def _mbarrier(kernel: Kernel, instruction: Instruction) -> Problems:
    op, (buffer, _, *numbers) = instruction.op, instruction.operands
    yield from _barrier(buffer)
    if op == "mbarrier_init":
        yield from _within("an mbarrier's count", numbers[0], 1, MOST_PENDING)
    elif op == "mbarrier_wait":
        yield from _within("a parity", numbers[0], 0, 1)
    elif op == "mbarrier_arrive_at":
        yield from _within("a position in the cluster", numbers[0], 0, math.prod(kernel.cluster_dim) - 1)
    elif numbers:
        yield from _within("the bytes to expect", numbers[0], 0, MOST_PENDING)


def _cp_async(kernel: Kernel, instruction: Instruction) -> Problems:
    (source, _, target, index, valid), size = instruction.operands, instruction.attributes["bytes"]
    yield from _in("global", "the source of 'cp_async'", source)
    yield from _tile("the destination of 'cp_async'", target, index, size)
    yield from _within("the bytes to read", valid, 0, size)


def _tma(kernel: Kernel, instruction: Instruction) -> Problems:
    op, attributes, (array, tile, index, *rest) = instruction.op, instruction.attributes, instruction.operands
    box, swizzle, size = attributes["box"], attributes["swizzle"], array.scalar.size
    parameter = next((each for each in kernel.parameters if each.value is array), None)
    if parameter is None or parameter.record or not parameter.unit_stride or parameter.alignment < CHUNK:
        yield f"{op!r} needs a TensorMap: an array argument with unit stride and rows aligned to {CHUNK} bytes"
        return
    yield from _within("the rank of a TensorMap", parameter.rank, 1, 5)
    if len(box) != parameter.rank or not all(isinstance(extent, int) and 1 <= extent <= 256 for extent in box):
        yield f"a tile of {parameter.name!r} must have {parameter.rank} extents, each from 1 to 256, not {box}"
    if tile.scalar is not array.scalar:
        yield f"a tile of {parameter.name!r} must hold {array.scalar}, not {tile.scalar}"
    line = box[-1] * size
    if line % CHUNK or swizzle not in (0, line):
        wanted = f"{swizzle} bytes, as its swizzle has" if swizzle else f"a multiple of {CHUNK} bytes"
        yield f"the rows of this tile must have {wanted}, not {line}"
    yield from _tile("the tile of a TMA copy", tile, index, max(TMA_ALIGNMENT, tile_alignment(swizzle)))
    if op == "tma_load":
        barrier, _, mask, *rest = rest
        yield from _barrier(barrier)
        yield from _within("the mask of a multicast", mask, 0, (1 << math.prod(kernel.cluster_dim)) - 1)
    yield from _types(f"the coordinates of {op!r}", rest, [I32] * parameter.rank)


def _set_registers(kernel: Kernel, instruction: Instruction) -> Problems:
    if (count := instruction.attributes["count"]) % 8 or not 24 <= count <= 256:
        yield f"a unit can have 24 to 256 registers in steps of 8, not {count}"


def _occupancy(kernel: Kernel, instruction: Instruction) -> Problems:
    most = min(_RESIDENT_CUBES, _RESIDENT_UNITS // kernel.units)
    yield from _within(f"the occupancy of cubes of {kernel.units} units", instruction.attributes["cubes"], 1, most)


def _asm(kernel: Kernel, instruction: Instruction) -> Problems:
    text, values = instruction.attributes["text"], [*instruction.results, *instruction.operands]
    if not re.fullmatch(r"[ -~\t\r\n]*", text):
        yield "PTX must be printable ASCII"
    for value in values:
        if value.scalar.bits < 16:
            yield f"PTX has no register for {value.type}; cast it to a type of 16, 32 or 64 bits"
    for word in re.findall(r"%(%|\w*)", text):
        if word != "%" and not (word.isdecimal() and len(word) < 5 and int(word) < len(values)):
            yield f"this PTX names %{word[:20]}, but has {len(values)} results and operands; write %% for a % sign"


_RULES: dict[str, Callable[[Kernel, Instruction], Problems]] = {
    "occupancy": _occupancy,
    "asm": _asm,
    "pure_asm": _asm,
    "mma": _mma,
    "ldmatrix": _matrix,
    "stmatrix": _matrix,
    "wgmma_descriptor": _descriptor,
    "wgmma": _wgmma,
    "wgmma_fence_operand": _accumulator,
    "cp_async": _cp_async,
    "tma_load": _tma,
    "tma_store": _tma,
    "set_registers": _set_registers,
    **dict.fromkeys(_MOST_GROUPS, _wait_group),
    **{f"mbarrier_{name}": _mbarrier for name in ("init", "arrive", "arrive_at", "expect", "wait", "track_cp_async")},
}
