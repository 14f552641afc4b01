"""The rules that every stage may rely on. Most come from the op table."""

import math
from collections.abc import Iterable, Sequence
from typing import NoReturn, get_args

from cube_ir import format, limits
from cube_ir.diagnostics import CubeError, Diagnostic
from cube_ir.ir import Access, Constant, Instruction, Kernel, Location, Module, Parameter, Region, Value
from cube_ir.ops import CLASSES, FRAGMENT_OPS, LOOPS, NVIDIA_OPS, OPS, AttributeRule, Op, Scope
from cube_ir.types import BOOL, I32, I64, SCALARS, U8, Buffer, Scalar, Type

_WIRE_INTEGER = 2**31  # the bound on lines, columns, sizes and the like


@limits.deep_recursion()
def verify(module: Module) -> None:
    """Raises a `CubeError` for the first broken rule."""
    if not module.kernels:
        raise CubeError("the module has no kernel")
    names = set()
    for kernel in module.kernels:
        if kernel.name in names:
            raise CubeError(Diagnostic(f"two kernels are named {kernel.name!r}", kernel.location))
        names.add(kernel.name)
        _Verifier(kernel).run()
    for artifact in module.artifacts:
        if artifact.kernel not in names:
            raise CubeError(f"an artifact belongs to kernel {artifact.kernel!r}, which the module lacks")
        if not _within(artifact.abi_version, 0, _WIRE_INTEGER):
            raise CubeError(f"an artifact has the impossible ABI version {artifact.abi_version}")


def _within(number: object, low: int, high: int) -> bool:
    return type(number) is int and low <= number <= high


def _is_alignment(number: int) -> bool:
    return _within(number, 1, limits.ALIGNMENT) and number & number - 1 == 0


def _types(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def _listed(types: Iterable[object]) -> str:
    return f"({', '.join(map(str, types))})"


def _parameter_problem(parameter: Parameter) -> str:
    type, record = parameter.value.type, parameter.record
    if parameter.access not in get_args(Access):
        return f"has the unknown access {parameter.access!r}"
    if parameter.one_vector and parameter.lanes < 2:
        return "needs at least 2 lanes for each row to be one vector"
    if (default := parameter.default) is not None:
        if not (isinstance(default, Constant) and default.type is type and 0 <= default.bits < 1 << default.type.bits):
            return "has a default that is no constant of its own scalar type"
    if isinstance(type, Scalar):
        plain = (parameter.rank, parameter.unit_stride, parameter.alignment, parameter.lanes, record)
        return "" if plain == (0, False, 0, 1, None) else "is a scalar, but has the fields of an array"
    if type.space != "global":
        return f"must be a scalar or a global buffer, not {type}"
    if not _within(parameter.rank, 0, limits.RANK):
        return f"has rank {parameter.rank}; the limit is {limits.RANK}"
    if parameter.alignment and not _is_alignment(parameter.alignment):
        return f"needs an alignment that is a power of two up to {limits.ALIGNMENT}"
    if not _within(parameter.lanes, 1, _WIRE_INTEGER if parameter.rank else 1):
        return f"cannot have {parameter.lanes} lanes at rank {parameter.rank}"
    if record is not None:
        if type.element is not U8 or not _within(record.size, 1, _WIRE_INTEGER - 1) or not record.fields:
            return "holds records, so it must be a global<u8> and they must have a size and fields"
        for name, scalar, offset in record.fields:
            if not (isinstance(name, str) and _within(offset, 0, record.size - scalar.size)):
                return f"has a field {name!r} that is misnamed or outside its record"
        if len({field.name for field in record.fields}) < len(record.fields):
            return "has two fields of one name"
    return ""


def _attribute_problem(value: object, rule: AttributeRule) -> str:
    if type(value) is not rule.type:
        return f"must be of type {rule.type.__name__}"
    if rule.choices and value not in rule.choices:
        return f"must be one of {', '.join(map(repr, rule.choices))}"
    if type(value) is int and not I64.lowest <= value <= I64.highest:
        return "must fit in 64 bits"
    if isinstance(value, tuple) and {type(item) for item in value} not in (set(), {int}, {str}):
        return "must hold only integers or only strings"
    return ""


class _Verifier:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.parameters = {parameter.value: parameter for parameter in kernel.parameters}
        self.defined: set[Value] = set()
        self.visible: dict[Value, None] = {}  # a stack too
        self.chains: dict[int, int] = {}  # the length of each checked location's chain, by identity
        self.blamed: Instruction | None = None
        self.instructions = 0
        self.memory = {"shared": 0, "local": 0}
        self.packed: set[bool] = set()

    def fail(self, message: str, located: bool = True) -> NoReturn:
        from cube_ir.text import print_instruction

        note, location = f"in kernel {self.kernel.name!r}", self.kernel.location
        if self.blamed:
            note, location = f"{note}, at: {print_instruction(self.blamed)[:200]}", self.blamed.location or location
        raise CubeError(Diagnostic(message, location if located else None, (note,)))

    def run(self) -> None:
        kernel = self.kernel
        self.location(kernel.location)
        self.fields()
        names = set()
        for parameter in kernel.parameters:
            if not parameter.name or parameter.name in names:
                self.fail(f"each parameter needs a name of its own, not {parameter.name!r}")
            names.add(parameter.name)
            if problem := _parameter_problem(parameter):
                self.fail(f"parameter {parameter.name!r} {problem}")
            self.define([parameter.value])
        if kernel.body.arguments or kernel.body.results:
            self.fail("a kernel's body takes no arguments and yields nothing")
        self.region(kernel.body, None, 0)

    def fields(self) -> None:
        kernel = self.kernel
        if not kernel.name:
            self.fail("a kernel needs a name")
        for name, shape in ("cube_dim", kernel.cube_dim), ("cluster_dim", kernel.cluster_dim):
            if len(shape) != 3 or not all(_within(extent, 1, limits.CUBES_PER_AXIS) for extent in shape):
                self.fail(f"{name} must be three positive 32-bit integers, not {_listed(shape[:4])}")
        if kernel.units > limits.UNITS_PER_CUBE:
            self.fail(f"a cube of {kernel.units} units is past the limit of {limits.UNITS_PER_CUBE}")
        if (cubes := math.prod(kernel.cluster_dim)) > limits.CUBES_PER_CLUSTER:
            self.fail(f"a cluster of {cubes} cubes is past the limit of {limits.CUBES_PER_CLUSTER}")
        if kernel.plane_dim not in (0, 32, 64):
            self.fail(f"plane_dim must be 32, 64 or 0 (unused), not {kernel.plane_dim}")
        if kernel.address_width not in limits.ADDRESS_BOUND:
            self.fail(f"address_width must be 32 or 64, not {kernel.address_width}")

    def location(self, location: Location | None) -> None:
        fresh = []
        while location is not None and id(location) not in self.chains:
            fresh.append(location)
            location = location.caller
        length = self.chains.get(id(location), 0)
        for link in reversed(fresh):
            length = self.chains[id(link)] = length + 1
            if length > limits.CALL_CHAIN:
                self.fail(format.TOO_MANY_CALLS, located=False)
            if not all(_within(number, 0, _WIRE_INTEGER) for number in (link.line, link.column, link.end_column)):
                self.fail("a location's line or column is out of range", located=False)

    def define(self, values: Iterable[Value]) -> None:
        for value in values:
            if isinstance(value, Constant):
                self.fail("a constant cannot be a result, an argument or a parameter")
            if value in self.defined:
                self.fail(f"{_named(value)} is defined twice")
            self.defined.add(value)
            self.visible[value] = None

    def use(self, values: Iterable[Value]) -> None:
        for value in values:
            if isinstance(value, Constant):
                if not _within(value.bits, 0, (1 << value.type.bits) - 1):
                    self.fail(f"the bits of a constant do not fit in {value.type}")
            elif value not in self.visible:
                self.fail(f"{_named(value)} is used where its definition does not reach")

    def region(self, region: Region, owner: Instruction | None, depth: int) -> None:
        if depth > limits.REGION_DEPTH:
            self.fail(format.TOO_DEEP)
        outer = len(self.visible)
        self.define(region.arguments)
        for instruction in region.body:
            self.instruction(instruction, owner, depth)
        self.blamed = owner
        self.use(region.results)
        while len(self.visible) > outer:
            self.visible.popitem()

    def instruction(self, instruction: Instruction, owner: Instruction | None, depth: int) -> None:
        self.blamed = instruction
        self.location(instruction.location)
        self.instructions += 1
        if self.instructions > limits.INSTRUCTIONS:
            self.fail(format.TOO_LONG)
        row = OPS.get(instruction.op)
        if row is None:
            self.fail(f"unknown op {instruction.op[:40]!r} (this tool reads format version {format.VERSION})")
        if row.private:
            self.fail(f"{row.name!r} is private to one tool and cannot stand in a module")
        if len(instruction.regions) != row.regions:
            self.fail(f"{row.name!r} has {row.regions} regions, not {len(instruction.regions)}")
        self.use(instruction.operands)
        bound: dict[str, Type] = {}
        self.type_rule(row, "operand", row.operands, instruction.operands, bound)
        self.type_rule(row, "result", row.results, instruction.results, bound)
        self.attributes(row, instruction)
        self.effects(row, instruction)
        self.special_rules(instruction, owner)
        for region in instruction.regions:
            self.region(region, instruction, depth + 1)
        self.define(instruction.results)

    def type_rule(self, row: Op, role: str, words: Sequence[str], values: list[Value], bound: dict[str, Type]) -> None:
        open_ended = "*" in words
        fixed = len(words) - open_ended
        if len(values) < fixed or (len(values) > fixed and not open_ended):
            count = f"{'at least ' * open_ended}{fixed} {role}{'s' * (fixed != 1)}"
            self.fail(f"{row.name!r} has {count}, not {len(values)}")
        for place, value in enumerate(values):
            word, type = words[min(place, fixed)], value.type
            if word == "M":
                wanted = "" if isinstance(type, Buffer) else "a buffer"
            elif word == "*":
                wanted = "" if isinstance(type, Scalar) else "a scalar"
            elif word == "index":
                wanted = "" if type in (I32, I64) else "i32 or i64"
            elif exact := SCALARS.get(word) or bound.get(word):
                wanted = "" if type is exact else str(exact)
            else:
                description, admits = CLASSES[word]
                wanted = "" if isinstance(type, Scalar) and admits(type) else description
                bound[word] = type
            if wanted:
                self.fail(f"{role} {place + 1} of {row.name!r} must be {wanted}, not {type}")

    def attributes(self, row: Op, instruction: Instruction) -> None:
        for name, value in instruction.attributes.items():
            if name not in row.attributes:
                self.fail(f"{row.name!r} has no attribute {name!r}")
            if problem := _attribute_problem(value, row.attributes[name]):
                self.fail(f"attribute {name!r} of {row.name!r} {problem}")
        for name, rule in row.attributes.items():
            if rule.required and name not in instruction.attributes:
                self.fail(f"{row.name!r} needs the attribute {name!r}")

    def effects(self, row: Op, instruction: Instruction) -> None:
        effects = row.effects
        if effects.sync[0] is Scope.PLANE and not self.kernel.plane_dim:
            self.fail(f"{row.name!r} needs the kernel to state its plane_dim")
        for use, spaces in ("read", effects.reads), ("write", effects.writes):
            if "operand" in spaces:
                buffer = instruction.operands[0]
                if effects.sync[1] is not Scope.UNIT and buffer.buffer.space == "local":
                    self.fail(f"{row.name!r} needs global or shared memory, not local")
                parameter = self.parameters.get(buffer)
                if parameter and parameter.access not in (use, "read_write"):
                    self.fail(f"{row.name!r} may not {use} {parameter.name!r}, whose access is {parameter.access!r}")

    def special_rules(self, instruction: Instruction, owner: Instruction | None) -> None:
        """What the op table says only in words."""
        operands, attributes = instruction.operands, instruction.attributes
        match instruction.op:
            case "if" | "for" | "loop":
                self.slots(instruction)
            case "break_if":
                if owner is None or owner.op not in LOOPS:
                    self.fail("'break_if' must stand directly in a loop's region")
                self.same("the values of 'break_if'", operands[1:], _types(owner.results))
            case "shared" | "local":
                if owner is not None:
                    self.fail(f"{instruction.op!r} must stand at the kernel's top level")
                self.allocation(instruction)
            case "shape" | "stride":
                parameter = self.parameters.get(operands[0])
                if parameter is None:
                    self.fail(f"{instruction.op!r} needs an array parameter")
                if not 0 <= attributes["axis"] < parameter.rank:
                    self.fail(f"{parameter.name!r} has rank {parameter.rank}, so no axis {attributes['axis']}")
            case "bitcast":
                old, new = operands[0].scalar, instruction.result.scalar
                if old.bits != new.bits or old is BOOL:
                    self.fail(f"'bitcast' needs two types of one size other than bool, not {old} and {new}")
            case "dp4a" if operands[0].scalar.bits != 32:
                self.fail(f"'dp4a' needs i32 or u32, not {operands[0].type}")
            case "atomic":
                type, kind = instruction.result.scalar, attributes["kind"]
                if type.is_float and (kind in ("and", "or", "xor") or (type.bits < 32 and kind != "add")):
                    self.fail(f"there is no atomic {kind!r} on {type}")
            case op if op in FRAGMENT_OPS:
                from cube_ir.fragments import fragment_problem

                if problem := fragment_problem(self.kernel, instruction):
                    self.fail(problem)
            case op if op in NVIDIA_OPS or op in ("asm", "pure_asm", "occupancy"):
                from cube_ir.nvidia import rules

                if problem := rules.problem(self.kernel, instruction):
                    self.fail(problem)
            case "print":
                pieces = attributes["pieces"]
                if len(pieces) != len(operands) + 1 or not isinstance(pieces[0], str):
                    self.fail(f"'print' needs {len(operands) + 1} strings as its pieces, one more than its operands")

    def same(self, what: str, values: Iterable[Value], wanted: list[Type]) -> None:
        if _types(values) != wanted:
            self.fail(f"{what} must be {_listed(wanted)}, not {_listed(_types(values))}")

    def slots(self, instruction: Instruction) -> None:
        op, operands, slots = instruction.op, instruction.operands, _types(instruction.results)
        arguments = [] if op == "if" else slots
        if op in LOOPS:
            self.same(f"the starting values of {op!r}", operands[3 * (op == "for") :], slots)
        if op == "for":
            arguments = [operands[0].type, *slots]
            if isinstance(operands[2], Constant) and not operands[2].bits:
                self.fail("the step of 'for' must not be 0")
        for region in instruction.regions:
            self.same(f"the arguments of a region of {op!r}", region.arguments, arguments)
            self.same(f"what a region of {op!r} yields", region.results, slots)

    def allocation(self, instruction: Instruction) -> None:
        space, attributes, buffer = instruction.op, instruction.attributes, instruction.result.buffer
        count, align = attributes["count"], attributes.get("align", 1)
        if buffer.space != space:
            self.fail(f"the result of {space!r} must be a {space} buffer, not {buffer}")
        if count < 0:
            self.fail(f"the count of {space!r} must not be negative")
        if not _is_alignment(align):
            self.fail(f"an alignment must be a power of two up to {limits.ALIGNMENT}, not {align}")
        if space == "shared":
            self.packed.add("offset" in attributes)
            if len(self.packed) > 1:
                self.fail("either every shared array has an offset or none has")
        offset = attributes.get("offset", self.memory[space])
        if "offset" in attributes and (offset < 0 or offset % max(align, buffer.element.size)):
            self.fail(f"the offset {offset} is negative or misaligned")
        self.memory[space] = used = offset + count * buffer.element.size
        limit = limits.SHARED_BYTES if space == "shared" else limits.LOCAL_BYTES
        if used > limit:
            self.fail(f"{used} bytes of {space} memory are past the limit of {limit}")


def _named(value: Value) -> str:
    return f"the value {value.name!r}" if value.name else f"a value of type {value.type}"
