"""Text to modules. It checks syntax and names; types and ops are left to the verifier."""

import re
from collections.abc import Mapping
from typing import Any

from cube_ir import format, limits
from cube_ir.diagnostics import CubeError
from cube_ir.evaluate import fold
from cube_ir.ir import (
    FALSE,
    TRUE,
    Artifact,
    Constant,
    Field,
    Instruction,
    Kernel,
    Location,
    Module,
    Parameter,
    Record,
    Region,
    Stage,
    Value,
    constant,
)
from cube_ir.text.printer import (
    KERNEL_DEFAULTS,
    LOCATION_DEFAULTS,
    NAME,
    PARAMETER_DEFAULTS,
    artifact_digest,
    kernels_digest,
)
from cube_ir.text.scanner import STRING, Scanner
from cube_ir.types import F32, F64, SCALARS, Scalar

_VALUE = re.compile(rf"%(?:({NAME.pattern}|{STRING.pattern})(?:\.[0-9]+)?|[0-9]+\b)")
_TYPE = re.compile(r"\w+(?:<\w+>)?")
_LABEL = re.compile(r"@\w+")
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}\b|-?(?:inf\b|nan\b|[0-9]{1,400}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)")
_AFTER_OPERANDS = ("\n", ";", "{", "}", "(", "@")
_ARTIFACT_DEFAULTS = dict.fromkeys(("target", "triple", "features", "manifest", "digest", "ir_digest"), "") | {
    "abi_version": 0,
    "files": (),
}


@limits.deep_recursion()
def parse_module(text: str, file: str = "<text>") -> Module:
    """The module, not yet verified. `file` names the text in errors."""
    format.check_size(len(text))
    return _Parser(text, file).module()


def parse_kernel(text: str, verified: bool = True) -> Kernel:
    """The only kernel of `text`. Pass `verified=False` for one with private ops."""
    from cube_ir.verify import verify

    module = parse_module(text)
    if verified:
        verify(module)
    (kernel,) = module.kernels
    return kernel


class _Parser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.locations: dict[str, tuple[Location, int]] = {}  # each with the length of its chain
        self.scope: dict[str, Value] = {}
        self.instructions = 0

    def module(self) -> Module:
        if self.at_end():
            raise CubeError(format.EMPTY)
        header = self.accept(format.MARKER)
        if header:
            format.check_version(self.integer("the format's version"))
            self.end_line()
        kernels, stages, artifacts = [], [], []
        while not (self.accept("end") or (self.at_end() and not header)):
            if self.accept("kernel"):
                kernels.append(self.kernel())
            elif self.accept("location"):
                self.location_definition()
            elif self.accept("stage"):
                stages.append(Stage(self.string("the stage's name"), self.string("the stage's version")))
            elif self.accept("artifact"):
                artifacts.append(self.artifact())
            elif self.at_end():
                self.fail("the module is truncated: it has a header but no closing 'end'")
            else:
                self.expected("Cube IR ('kernel', 'location', 'stage', 'artifact' or 'end')")
            self.end_line()
        self.skip_lines()
        if not self.at_end():
            self.expected("nothing after 'end'")
        current = kernels_digest(kernels) if artifacts else ""
        for artifact, digest, made_from in artifacts:
            format.check_artifact(artifact.kernel, digest == artifact_digest(artifact), made_from == current)
        return Module(tuple(kernels), tuple(stages), tuple(artifact for artifact, _, _ in artifacts))

    def fields(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Attributes that set the fields of a kernel or the like. Each has the type of its default."""
        start, given = self.position, self.attributes(default=self.operand)
        for name, value in given.items():
            if name not in defaults:
                self.fail(f"unknown field {name!r}; there are {', '.join(defaults)}", start)
            if defaults[name] is not None and type(value) is not type(defaults[name]):
                self.fail(f"{name!r} must be of type {type(defaults[name]).__name__}", start)
        return {**defaults, **given}

    def artifact(self) -> tuple[Artifact, str, str]:
        import base64

        start, kernel = self.position, self.word("the kernel's name")
        fields = self.fields(_ARTIFACT_DEFAULTS)
        try:
            fields["files"] = {str(role): base64.b64decode(data, validate=True) for role, data in fields["files"]}
        except (TypeError, ValueError):
            self.fail("an artifact's files must be pairs of a role and base64 text", start)
        digest, made_from = fields.pop("digest"), fields.pop("ir_digest")
        return Artifact(kernel, **fields), digest, made_from

    def location_definition(self) -> None:
        label = self.need(_LABEL, "a label such as @0")
        if label[0] in self.locations:
            self.fail(f"{label[0]} is already defined", label.start())
        self.expect("=")
        file = self.string("a file's name")
        self.expect(":")
        line, fields = self.integer("a line number"), self.fields(LOCATION_DEFAULTS)
        caller, length = self.labelled() if self.accept("from") else (None, 0)
        if length >= limits.CALL_CHAIN:
            self.fail(format.TOO_MANY_CALLS, label.start())
        self.locations[label[0]] = Location(file, line, **fields, caller=caller), length + 1

    def labelled(self) -> tuple[Location, int]:
        label = self.need(_LABEL, "a label such as @0")
        return self.locations.get(label[0]) or self.fail(f"{label[0]} is not defined above", label.start())

    def location(self) -> Location | None:
        return self.labelled()[0] if self.at("@") else None

    def kernel(self) -> Kernel:
        self.scope, self.instructions = {}, 0
        name = self.word("the kernel's name")
        parameters = tuple(self.enclosed("(", self.parameter, ")"))
        fields, location = self.fields(KERNEL_DEFAULTS), self.location()
        return Kernel(name, parameters, self.region(0), **fields, location=location)

    def parameter(self) -> Parameter:
        value = self.bind(self.definition())
        start, fields = self.position, self.fields({"name": value.name, **PARAMETER_DEFAULTS})
        if fields["record"] is not None:
            try:
                size, members = fields["record"]
                fields["record"] = Record(size, tuple(Field(name, SCALARS[type], at) for name, type, at in members))
            except (KeyError, TypeError, ValueError):
                self.fail('a record is written (size, (("field", "type", offset), ...))', start)
        return Parameter(value=value, **fields)

    def definition(self) -> tuple[re.Match[str], Value]:
        name = self.need(_VALUE, "a name such as %x")
        self.expect(":")
        word = self.need(_TYPE, "a type")
        type = format.TYPES.get(word[0]) or self.fail(f"unknown type {word[0][:40]!r}", word.start())
        return name, Value(type, self.unquote(name[1] or "", name.start()))

    def bind(self, definition: tuple[re.Match[str], Value]) -> Value:
        name, value = definition
        if self.scope.setdefault(name[0], value) is not value:
            self.fail(f"{name[0]} is already defined", name.start())
        return value

    def region(self, depth: int) -> Region:
        if depth > limits.REGION_DEPTH:
            self.fail(format.TOO_DEEP)
        outer = len(self.scope)
        region = Region([*map(self.bind, self.enclosed("(", self.definition, ")"))] if self.at("(") else [])
        self.expect("{")
        self.skip_lines()
        while not self.at("}"):
            if self.accept("yield"):
                region.results = self.operands()
                self.skip_lines()
                break
            region.body.append(self.instruction(depth))
            self.end_line()
        self.expect("}")
        while len(self.scope) > outer:
            self.scope.popitem()
        return region

    def instruction(self, depth: int) -> Instruction:
        self.instructions += 1
        if self.instructions > limits.INSTRUCTIONS:
            self.fail(format.TOO_LONG)
        definitions = []
        if self.at("%"):
            definitions = self.series(self.definition)
            self.expect("=")
        op = self.word("an op" if definitions else "an instruction or '}'")
        operands, attributes, location = self.operands(), self.attributes(), self.location()
        regions = [self.region(depth + 1)] if self.at(("{", "(")) else []
        while regions and self.accept("else"):
            regions.append(self.region(depth + 1))
        if op == "if" and len(regions) == 1:
            regions.append(Region())
        return Instruction(op, operands, [*map(self.bind, definitions)], attributes, regions, location)

    def operands(self) -> list[Value]:
        return [] if self.at(_AFTER_OPERANDS) or self.at_end() else self.series(self.operand)

    def operand(self) -> Value:
        if name := self.match(_VALUE):
            return self.scope.get(name[0]) or self.fail(f"{name[0]} is not defined here", name.start())
        if self.accept("true"):
            return TRUE
        if self.accept("false"):
            return FALSE
        number = self.need(_NUMBER, "an operand such as %x, 1:i32 or true")
        if not self.accept(":"):
            self.expected("':' and the constant's type")
        word = self.need(_TYPE, "a scalar type")
        type = SCALARS.get(word[0]) or self.fail(f"unknown scalar type {word[0][:40]!r}", word.start())
        return _constant(number[0], type) or self.fail(f"this number is not a value of {type}", number.start())


def _constant(text: str, type: Scalar) -> Constant | None:
    if text.startswith("0x"):
        return Constant(type, int(text, 16)) if int(text, 16) < 1 << type.bits else None
    if type.is_float:
        number = float(text)
        return constant(type, number) if type in (F32, F64) else fold("cast", [constant(F64, number)], type)
    whole = text.lstrip("-").isdigit()
    return constant(type, int(text)) if whole and type.lowest <= int(text) <= type.highest else None
