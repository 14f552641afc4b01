"""Bytes to modules. It checks the envelope and every reference; types and ops are left to the verifier."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, NoReturn, TypeVar, cast

from google.protobuf.message import DecodeError

from cube_ir import format, limits
from cube_ir.diagnostics import CubeError
from cube_ir.ir import (
    Access,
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
    Triple,
    Value,
)
from cube_ir.types import Scalar, Type
from cube_ir.wire import cube_pb2 as proto

Entry = TypeVar("Entry")


@limits.deep_recursion()
def decode(data: bytes) -> Module:
    """The module, not yet verified."""
    if not data:
        raise CubeError(format.EMPTY)
    format.check_size(len(data))
    if not data.startswith(format.WIRE_PREFIX):
        raise CubeError("the input is not a Cube module")
    try:
        message = proto.Module.FromString(data)
        _check_envelope(message)
        program_digest = sha256(message.program).digest()
        artifacts = tuple(_artifact(sealed, program_digest) for sealed in message.artifacts)
        program = proto.Program.FromString(message.program)
    except (DecodeError, UnicodeDecodeError):
        raise CubeError("the module is truncated or damaged: it does not parse as protobuf") from None
    stages = tuple(Stage(stage.name, stage.version) for stage in message.stages)
    return Module(tuple(map(_Decoder(program).kernel, program.kernels)), stages, artifacts)


def _check_envelope(message: proto.Module) -> None:
    if message.format != format.MARKER:
        raise CubeError("the input is not a Cube module")
    if message.version or message.closing:
        format.check_version(message.version)
    if len(message.closing) > 1:
        raise CubeError("the input holds several modules, one after another; a tool reads one")
    if message.closing[:] != ["end"]:
        raise CubeError("the module is truncated: its closing field is missing")


def _artifact(sealed: proto.SealedArtifact, program_digest: bytes) -> Artifact:
    message = proto.Artifact.FromString(sealed.artifact)
    intact = sha256(sealed.artifact).digest() == sealed.digest
    format.check_artifact(message.kernel, intact, message.program_digest == program_digest)
    files = {file.role: file.data for file in message.files}
    return Artifact(message.kernel, message.target, files, message.manifest,
                    message.abi_version, message.triple, message.features)  # fmt: skip


def _malformed(problem: str) -> NoReturn:
    raise CubeError(f"the module is malformed: {problem}")


def _entry(table: Sequence[Entry], position: int, what: str) -> Entry:
    if position >= len(table):
        _malformed(f"it refers to {what} {position}, which is not in the table")
    return table[position]


def _bounded(table: Sequence[Entry], what: str) -> Sequence[Entry]:
    """An empty entry costs two bytes on the wire but hundreds in memory."""
    if len(table) > limits.TABLE_ENTRIES:
        raise CubeError(f"the module has more {what} than the limit of {limits.TABLE_ENTRIES}")
    return table


class _Decoder:
    def __init__(self, program: proto.Program) -> None:
        _bounded(program.kernels, "kernels")
        self.strings = [*_bounded(program.strings, "strings")]
        self.constants = [*map(self.constant, _bounded(program.constants, "constants"))]
        self.locations: list[Location | None] = [None]
        chains = [0]
        for entry in _bounded(program.locations, "locations"):
            file, text, function = map(self.string, (entry.file, entry.text, entry.function))
            caller = self.location(entry.caller)
            self.locations.append(Location(file, entry.line, entry.column, entry.end_column, text, function, caller))
            chains.append(chains[entry.caller] + 1)
            if chains[-1] > limits.CALL_CHAIN:
                raise CubeError(format.TOO_MANY_CALLS)
        self.values: list[Value] = []
        self.regions: list[proto.Region | None] = []  # None once taken
        self.instructions = 0

    def string(self, position: int) -> str:
        return _entry(self.strings, position, "string")

    def location(self, reference: int) -> Location | None:
        return _entry(self.locations, reference, "location")

    def type(self, position: int) -> Type:
        name = self.string(position)
        return format.TYPES.get(name) or _malformed(f"{name[:40]!r} is no type in format version {format.VERSION}")

    def scalar(self, position: int) -> Scalar:
        type = self.type(position)
        return type if isinstance(type, Scalar) else _malformed(f"{type} stands where a scalar type must")

    def constant(self, message: proto.Constant) -> Constant:
        return Constant(self.scalar(message.type), message.bits)

    def operands(self, positions: Iterable[int]) -> list[Value]:
        return [
            _entry(self.values, at, "value") if at >= 0 else _entry(self.constants, -1 - at, "constant")
            for at in positions
        ]

    def kernel(self, message: proto.Kernel) -> Kernel:
        self.values = [Value(self.type(v.type), self.string(v.name)) for v in _bounded(message.values, "values")]
        self.regions, self.instructions = [*_bounded(message.regions, "regions")], 0
        return Kernel(
            message.name,
            tuple(map(self.parameter, _bounded(message.parameters, "parameters"))),
            self.region(0, 0),
            cast(Triple, tuple(message.cube_dim)),
            message.plane_dim,
            cast(Triple, tuple(message.cluster_dim)),
            message.address_width,
            message.no_overlap,
            message.fast_math,
            message.target,
            self.location(message.location),
        )

    def parameter(self, message: proto.Parameter) -> Parameter:
        record = None
        if message.HasField("record"):
            fields = (Field(f.name, self.scalar(f.type), f.offset) for f in _bounded(message.record.fields, "fields"))
            record = Record(message.record.size, tuple(fields))
        default = self.constant(message.default_value) if message.HasField("default_value") else None
        return Parameter(message.name, _entry(self.values, message.value, "value"), message.rank,
                         cast(Access, message.access), message.unit_stride, message.alignment, message.lanes,
                         record, message.one_vector, default)  # fmt: skip

    def region(self, position: int, depth: int) -> Region:
        message = _entry(self.regions, position, "region")
        if message is None:
            _malformed(f"region {position} is used twice")
        self.regions[position] = None
        self.instructions += len(message.body)
        if depth > limits.REGION_DEPTH:
            raise CubeError(format.TOO_DEEP)
        if self.instructions > limits.INSTRUCTIONS:
            raise CubeError(format.TOO_LONG)
        body = [
            Instruction(
                self.string(instruction.op),
                self.operands(instruction.operands),
                self.operands(instruction.results),
                self.attributes(instruction.attributes),
                [self.region(inner, depth + 1) for inner in instruction.regions],
                self.location(instruction.location),
            )
            for instruction in message.body
        ]
        return Region(self.operands(message.arguments), body, self.operands(message.results))

    def attributes(self, messages: Iterable[proto.Attribute]) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        for message in messages:
            name = self.string(message.name)
            if name in attributes:
                _malformed(f"the attribute {name[:40]!r} is given twice")
            match message.WhichOneof("value"):
                case "flag":
                    attributes[name] = message.flag
                case "integer":
                    attributes[name] = message.integer
                case "text":
                    attributes[name] = self.string(message.text)
                case "integers":
                    attributes[name] = tuple(message.integers.items)
                case "texts":
                    attributes[name] = tuple(map(self.string, message.texts.items))
                case _:
                    _malformed(f"the attribute {name[:40]!r} has no value")
        return attributes
