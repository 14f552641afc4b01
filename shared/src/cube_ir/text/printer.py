"""Modules to text. It asks nothing of the op table, so it prints private ops and broken IR too."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields
from typing import Any

from cube_ir import limits
from cube_ir.format import MARKER, VERSION, unicode
from cube_ir.ir import Artifact, Constant, Instruction, Kernel, Location, Module, Parameter, Region, Value, constant
from cube_ir.types import BOOL, F32, F64, Scalar

NAME = re.compile(r"[^\W\d]\w*")

#: The fields that the text form writes between braces, with the defaults that it leaves out.
KERNEL_DEFAULTS: dict[str, Any] = {"cube_dim": (1, 1, 1)} | {
    field.name: field.default for field in fields(Kernel) if field.default not in (MISSING, None)
}
PARAMETER_DEFAULTS = {field.name: field.default for field in fields(Parameter) if field.default is not MISSING}
LOCATION_DEFAULTS = {"column": 0, "end_column": 0, "text": "", "function": ""}
ARTIFACT_FIELDS = ("target", "triple", "features", "abi_version", "manifest")


def print_module(module: Module, locations: bool = True) -> str:
    """Text from which `parse_module` gives the same module."""
    lines = [f"{MARKER} {VERSION}"]
    lines += [f"stage {literal(stage.name)} {literal(stage.version)}" for stage in module.stages]
    lines += ["", _print_kernels(module.kernels, locations)]
    if module.artifacts:
        made_from = kernels_digest(module.kernels)
        for artifact in module.artifacts:
            digests = f"digest={literal(artifact_digest(artifact))}, ir_digest={literal(made_from)}"
            lines += [f"artifact {_word(artifact.kernel)} {{{_artifact_fields(artifact)},\n  {digests}}}", ""]
    return "\n".join([*lines, "end\n"])


def print_kernel(kernel: Kernel, locations: bool = False) -> str:
    return _print_kernels([kernel], locations)


def canonical(kernel: Kernel) -> str:
    """Text that two kernels share if they differ only in locations and the names of values."""
    return _Printer(None, hints=False).kernel(kernel)


def print_instruction(instruction: Instruction) -> str:
    """One line for a message, without the regions."""
    return _Printer(None).head(instruction)


def kernels_digest(kernels: Iterable[Kernel]) -> str:
    return _digest("".join(map(canonical, kernels)))


def artifact_digest(artifact: Artifact) -> str:
    return _digest(_word(artifact.kernel) + _artifact_fields(artifact))


def literal(value: object) -> str:
    """An attribute's value."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return json.dumps(unicode(value), ensure_ascii=not value.isprintable())
    if isinstance(value, Constant):
        return _constant(value)
    if isinstance(value, Scalar):
        return literal(value.name)
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    return repr(value)


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()


def _artifact_fields(artifact: Artifact) -> str:
    import base64

    files = tuple((role, base64.b64encode(data).decode()) for role, data in sorted(artifact.files.items()))
    items = {name: getattr(artifact, name) for name in ARTIFACT_FIELDS} | {"files": files}
    return ",\n  ".join(f"{name}={literal(value)}" for name, value in items.items())


def _print_kernels(kernels: Iterable[Kernel], locations: bool) -> str:
    table = _Locations()
    blocks = [_Printer(table if locations else None).kernel(kernel) for kernel in kernels]
    return "\n".join(["".join(table.lines), *blocks] if table.lines else blocks)


def _word(text: str) -> str:
    return text if NAME.fullmatch(text) and text not in ("yield", "else") else literal(text)


def _attributes(attributes: Mapping[str, object]) -> str:
    items = ", ".join(f"{_word(name)}={literal(value)}" for name, value in sorted(attributes.items()))
    return f" {{{items}}}" if items else ""


def _changed(holder: object, defaults: Mapping[str, object]) -> dict[str, object]:
    return {name: getattr(holder, name) for name, default in defaults.items() if getattr(holder, name) != default}


def _constant(value: Constant) -> str:
    """In decimal with the fewest digits that give the same bits; failing that, the bits themselves."""
    type = value.type
    if not 0 <= value.bits < 1 << type.bits:
        return f"{value.bits:#x}:{type}"
    if type is BOOL:
        return literal(value.value)
    if not type.is_float:
        return f"{value.value}:{type}"
    if type in (F32, F64):
        number = value.value
        if math.isnan(number):
            candidates: Iterable[float] = [math.nan]
        else:
            candidates = [number] if type is F64 else (float(f"{number:.{digits}g}") for digits in range(1, 10))
        for candidate in candidates:
            if constant(type, candidate) == value:
                return f"{candidate}:{type}"
    return f"{value.bits:#0{2 + 2 * type.size}x}:{type}"


class _Locations:
    def __init__(self) -> None:
        self.numbers: dict[Location, int] = {}
        self.lines: list[str] = []

    def label(self, location: Location) -> str:
        if location not in self.numbers:
            details = _changed(location, LOCATION_DEFAULTS)
            caller = f" from {self.label(location.caller)}" if location.caller else ""
            number = self.numbers[location] = len(self.numbers)
            place = f"{literal(location.file)}:{location.line}"
            self.lines.append(f"location @{number} = {place}{_attributes(details)}{caller}\n")
        return f"@{self.numbers[location]}"


class _Printer:
    """Prints one kernel, giving each value a name of its own."""

    def __init__(self, locations: _Locations | None, hints: bool = True) -> None:
        self.locations = locations
        self.hints = hints
        self.names: dict[Value, str] = {}
        self.uses_of_hint: Counter[str] = Counter()
        self.lines: list[str] = []

    def use(self, value: Value) -> str:
        if value not in self.names:
            self.names[value] = _constant(value) if isinstance(value, Constant) else self.fresh(value.name * self.hints)
        return self.names[value]

    def fresh(self, hint: str) -> str:
        count = self.uses_of_hint[hint]
        self.uses_of_hint[hint] += 1
        return f"%{_word(hint)}{f'.{count}' if count else ''}" if hint else f"%{count}"

    def uses(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.use, values))

    def definitions(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.use(value)}: {value.type}" for value in values)

    def at(self, location: Location | None) -> str:
        return f" {self.locations.label(location)}" if self.locations and location else ""

    def parameter(self, parameter: Parameter) -> str:
        value = parameter.value
        if not self.hints:
            self.names[value] = self.fresh(parameter.name)
        named = {"name": value.name} if self.hints else {}
        return self.definitions([value]) + _attributes(_changed(parameter, PARAMETER_DEFAULTS | named))

    @limits.deep_recursion()
    def kernel(self, kernel: Kernel) -> str:
        parameters = ", ".join(map(self.parameter, kernel.parameters))
        details = _attributes(_changed(kernel, KERNEL_DEFAULTS))
        self.region(f"kernel {_word(kernel.name)}({parameters}){details}{self.at(kernel.location)}", kernel.body, 1)
        return "\n".join([*self.lines, "}\n"])

    def head(self, instruction: Instruction) -> str:
        results = f"{self.definitions(instruction.results)} = " if instruction.results else ""
        operands = f" {self.uses(instruction.operands)}" if instruction.operands else ""
        return results + _word(instruction.op) + operands + _attributes(instruction.attributes)

    def region(self, lead: str, region: Region, depth: int) -> None:
        """All but the closing brace."""
        arguments = f" ({self.definitions(region.arguments)})" if region.arguments else ""
        self.lines.append(f"{lead}{arguments} {{")
        indent = "  " * min(depth, 32)  # capped, so that the text grows linearly with a long `elif` chain
        for instruction in region.body:
            line = indent + self.head(instruction) + self.at(instruction.location)
            for place, inner in enumerate(instruction.regions):
                if place == 1 and instruction.op == "if" and not (inner.arguments or inner.body or inner.results):
                    continue
                self.region(f"{line} else" if place else line, inner, depth + 1)
                line = indent + "}"
            self.lines.append(line)
        if region.results:
            self.lines.append(f"{indent}yield {self.uses(region.results)}")
