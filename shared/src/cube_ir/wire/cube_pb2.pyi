from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Module(_message.Message):
    __slots__ = ("format", "version", "stages", "program", "artifacts", "closing")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    CLOSING_FIELD_NUMBER: _ClassVar[int]
    format: str
    version: int
    stages: _containers.RepeatedCompositeFieldContainer[Stage]
    program: bytes
    artifacts: _containers.RepeatedCompositeFieldContainer[SealedArtifact]
    closing: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format: _Optional[str] = ..., version: _Optional[int] = ..., stages: _Optional[_Iterable[_Union[Stage, _Mapping]]] = ..., program: _Optional[bytes] = ..., artifacts: _Optional[_Iterable[_Union[SealedArtifact, _Mapping]]] = ..., closing: _Optional[_Iterable[str]] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: str
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("strings", "locations", "constants", "kernels")
    STRINGS_FIELD_NUMBER: _ClassVar[int]
    LOCATIONS_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    KERNELS_FIELD_NUMBER: _ClassVar[int]
    strings: _containers.RepeatedScalarFieldContainer[str]
    locations: _containers.RepeatedCompositeFieldContainer[Location]
    constants: _containers.RepeatedCompositeFieldContainer[Constant]
    kernels: _containers.RepeatedCompositeFieldContainer[Kernel]
    def __init__(self, strings: _Optional[_Iterable[str]] = ..., locations: _Optional[_Iterable[_Union[Location, _Mapping]]] = ..., constants: _Optional[_Iterable[_Union[Constant, _Mapping]]] = ..., kernels: _Optional[_Iterable[_Union[Kernel, _Mapping]]] = ...) -> None: ...

class Location(_message.Message):
    __slots__ = ("file", "line", "column", "end_column", "text", "function", "caller")
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    END_COLUMN_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    file: int
    line: int
    column: int
    end_column: int
    text: int
    function: int
    caller: int
    def __init__(self, file: _Optional[int] = ..., line: _Optional[int] = ..., column: _Optional[int] = ..., end_column: _Optional[int] = ..., text: _Optional[int] = ..., function: _Optional[int] = ..., caller: _Optional[int] = ...) -> None: ...

class Constant(_message.Message):
    __slots__ = ("type", "bits")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    BITS_FIELD_NUMBER: _ClassVar[int]
    type: int
    bits: int
    def __init__(self, type: _Optional[int] = ..., bits: _Optional[int] = ...) -> None: ...

class Kernel(_message.Message):
    __slots__ = ("name", "values", "parameters", "regions", "cube_dim", "plane_dim", "cluster_dim", "address_width", "no_overlap", "fast_math", "target", "location")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    CUBE_DIM_FIELD_NUMBER: _ClassVar[int]
    PLANE_DIM_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_DIM_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_WIDTH_FIELD_NUMBER: _ClassVar[int]
    NO_OVERLAP_FIELD_NUMBER: _ClassVar[int]
    FAST_MATH_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedCompositeFieldContainer[Value]
    parameters: _containers.RepeatedCompositeFieldContainer[Parameter]
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    cube_dim: _containers.RepeatedScalarFieldContainer[int]
    plane_dim: int
    cluster_dim: _containers.RepeatedScalarFieldContainer[int]
    address_width: int
    no_overlap: bool
    fast_math: bool
    target: str
    location: int
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[_Union[Value, _Mapping]]] = ..., parameters: _Optional[_Iterable[_Union[Parameter, _Mapping]]] = ..., regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., cube_dim: _Optional[_Iterable[int]] = ..., plane_dim: _Optional[int] = ..., cluster_dim: _Optional[_Iterable[int]] = ..., address_width: _Optional[int] = ..., no_overlap: bool = ..., fast_math: bool = ..., target: _Optional[str] = ..., location: _Optional[int] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("type", "name")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    type: int
    name: int
    def __init__(self, type: _Optional[int] = ..., name: _Optional[int] = ...) -> None: ...

class Parameter(_message.Message):
    __slots__ = ("name", "value", "rank", "access", "unit_stride", "alignment", "lanes", "record", "one_vector", "default_value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    UNIT_STRIDE_FIELD_NUMBER: _ClassVar[int]
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    ONE_VECTOR_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: int
    rank: int
    access: str
    unit_stride: bool
    alignment: int
    lanes: int
    record: Record
    one_vector: bool
    default_value: Constant
    def __init__(self, name: _Optional[str] = ..., value: _Optional[int] = ..., rank: _Optional[int] = ..., access: _Optional[str] = ..., unit_stride: bool = ..., alignment: _Optional[int] = ..., lanes: _Optional[int] = ..., record: _Optional[_Union[Record, _Mapping]] = ..., one_vector: bool = ..., default_value: _Optional[_Union[Constant, _Mapping]] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("size", "fields")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    size: int
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    def __init__(self, size: _Optional[int] = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("name", "type", "offset")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: int
    offset: int
    def __init__(self, name: _Optional[str] = ..., type: _Optional[int] = ..., offset: _Optional[int] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("arguments", "body", "results")
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedScalarFieldContainer[int]
    body: _containers.RepeatedCompositeFieldContainer[Instruction]
    results: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, arguments: _Optional[_Iterable[int]] = ..., body: _Optional[_Iterable[_Union[Instruction, _Mapping]]] = ..., results: _Optional[_Iterable[int]] = ...) -> None: ...

class Instruction(_message.Message):
    __slots__ = ("op", "operands", "results", "attributes", "regions", "location")
    OP_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    op: int
    operands: _containers.RepeatedScalarFieldContainer[int]
    results: _containers.RepeatedScalarFieldContainer[int]
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    regions: _containers.RepeatedScalarFieldContainer[int]
    location: int
    def __init__(self, op: _Optional[int] = ..., operands: _Optional[_Iterable[int]] = ..., results: _Optional[_Iterable[int]] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., regions: _Optional[_Iterable[int]] = ..., location: _Optional[int] = ...) -> None: ...

class Attribute(_message.Message):
    __slots__ = ("name", "flag", "integer", "text", "integers", "texts")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    name: int
    flag: bool
    integer: int
    text: int
    integers: Integers
    texts: Texts
    def __init__(self, name: _Optional[int] = ..., flag: bool = ..., integer: _Optional[int] = ..., text: _Optional[int] = ..., integers: _Optional[_Union[Integers, _Mapping]] = ..., texts: _Optional[_Union[Texts, _Mapping]] = ...) -> None: ...

class Integers(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, items: _Optional[_Iterable[int]] = ...) -> None: ...

class Texts(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, items: _Optional[_Iterable[int]] = ...) -> None: ...

class SealedArtifact(_message.Message):
    __slots__ = ("artifact", "digest")
    ARTIFACT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    artifact: bytes
    digest: bytes
    def __init__(self, artifact: _Optional[bytes] = ..., digest: _Optional[bytes] = ...) -> None: ...

class Artifact(_message.Message):
    __slots__ = ("kernel", "target", "files", "manifest", "abi_version", "triple", "features", "program_digest")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    ABI_VERSION_FIELD_NUMBER: _ClassVar[int]
    TRIPLE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_DIGEST_FIELD_NUMBER: _ClassVar[int]
    kernel: str
    target: str
    files: _containers.RepeatedCompositeFieldContainer[File]
    manifest: str
    abi_version: int
    triple: str
    features: str
    program_digest: bytes
    def __init__(self, kernel: _Optional[str] = ..., target: _Optional[str] = ..., files: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., manifest: _Optional[str] = ..., abi_version: _Optional[int] = ..., triple: _Optional[str] = ..., features: _Optional[str] = ..., program_digest: _Optional[bytes] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("role", "data")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    role: str
    data: bytes
    def __init__(self, role: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...
