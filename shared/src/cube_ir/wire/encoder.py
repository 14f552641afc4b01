"""Modules to bytes. Tables fill in order of first use, so equal modules give equal bytes."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from cube_ir import format, limits
from cube_ir.format import unicode
from cube_ir.ir import Artifact, Constant, Kernel, Location, Module, Parameter, Region, Value
from cube_ir.wire import cube_pb2 as proto


@limits.deep_recursion()
def encode(module: Module) -> bytes:
    encoder = _Encoder()
    for kernel in module.kernels:
        encoder.kernel(kernel)
    program = encoder.program.SerializeToString()
    return proto.Module(
        format=format.MARKER,
        version=format.VERSION,
        stages=[proto.Stage(name=stage.name, version=stage.version) for stage in module.stages],
        program=program,
        artifacts=_sealed(module.artifacts, sha256(program).digest()),
        closing=["end"],
    ).SerializeToString()


def _sealed(artifacts: Iterable[Artifact], program_digest: bytes) -> Iterable[proto.SealedArtifact]:
    for artifact in artifacts:
        data = proto.Artifact(
            kernel=unicode(artifact.kernel),
            target=artifact.target,
            files=[proto.File(role=role, data=data) for role, data in sorted(artifact.files.items())],
            manifest=artifact.manifest,
            abi_version=artifact.abi_version,
            triple=artifact.triple,
            features=artifact.features,
            program_digest=program_digest,
        ).SerializeToString()
        yield proto.SealedArtifact(artifact=data, digest=sha256(data).digest())


class _Encoder:
    def __init__(self) -> None:
        self.program = proto.Program(strings=[""])
        self.strings = {"": 0}  # first, because a zero takes no space
        self.locations: dict[Location, int] = {}
        self.constants: dict[Constant, int] = {}
        self.values: dict[Value, int] = {}
        self.current = proto.Kernel()

    def string(self, text: str) -> int:
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.program.strings.append(unicode(text))
        return self.strings[text]

    def location(self, location: Location | None) -> int:
        if location is None:
            return 0
        reference = self.locations.get(location)
        if reference is None:
            self.program.locations.add(
                caller=self.location(location.caller),
                file=self.string(location.file),
                line=location.line,
                column=location.column,
                end_column=location.end_column,
                text=self.string(location.text),
                function=self.string(location.function),
            )
            reference = self.locations[location] = len(self.locations) + 1
        return reference

    def operand(self, value: Value) -> int:
        if isinstance(value, Constant):
            if value not in self.constants:
                self.constants[value] = -1 - len(self.constants)
                self.program.constants.add(type=self.string(value.type.name), bits=value.bits)
            return self.constants[value]
        if value not in self.values:
            self.values[value] = len(self.values)
            self.current.values.add(type=self.string(str(value.type)), name=self.string(value.name))
        return self.values[value]

    def kernel(self, kernel: Kernel) -> None:
        self.values = {}
        self.current = self.program.kernels.add(
            name=unicode(kernel.name),
            cube_dim=kernel.cube_dim,
            plane_dim=kernel.plane_dim,
            cluster_dim=kernel.cluster_dim,
            address_width=kernel.address_width,
            no_overlap=kernel.no_overlap,
            fast_math=kernel.fast_math,
            target=unicode(kernel.target),
            location=self.location(kernel.location),
        )
        for parameter in kernel.parameters:
            self.parameter(parameter)
        self.region(kernel.body)

    def parameter(self, parameter: Parameter) -> None:
        message = self.current.parameters.add(
            name=unicode(parameter.name),
            value=self.operand(parameter.value),
            rank=parameter.rank,
            access=parameter.access,
            unit_stride=parameter.unit_stride,
            alignment=parameter.alignment,
            lanes=parameter.lanes,
            one_vector=parameter.one_vector,
        )
        if default := parameter.default:
            message.default_value.type, message.default_value.bits = self.string(default.type.name), default.bits
        if parameter.record:
            message.record.size = parameter.record.size
            for name, type, offset in parameter.record.fields:
                message.record.fields.add(name=unicode(name), type=self.string(type.name), offset=offset)

    def region(self, region: Region) -> int:
        position = len(self.current.regions)
        message = self.current.regions.add(arguments=[*map(self.operand, region.arguments)])
        for instruction in region.body:
            message.body.add(
                op=self.string(instruction.op),
                operands=[*map(self.operand, instruction.operands)],
                results=[*map(self.operand, instruction.results)],
                attributes=[self.attribute(name, value) for name, value in sorted(instruction.attributes.items())],
                regions=[self.region(inner) for inner in instruction.regions],
                location=self.location(instruction.location),
            )
        message.results.extend(map(self.operand, region.results))
        return position

    def attribute(self, name: str, value: Any) -> proto.Attribute:
        key = self.string(name)
        if isinstance(value, bool):
            return proto.Attribute(name=key, flag=value)
        if isinstance(value, str):
            return proto.Attribute(name=key, text=self.string(value))
        if not isinstance(value, tuple):
            return proto.Attribute(name=key, integer=value)
        if value and isinstance(value[0], str):
            return proto.Attribute(name=key, texts=proto.Texts(items=[*map(self.string, value)]))
        return proto.Attribute(name=key, integers=proto.Integers(items=value))
