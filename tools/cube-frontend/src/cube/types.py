"""The types that kernels are annotated with, and that they call to cast."""

from __future__ import annotations

from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NoReturn,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from cube_ir import limits
from cube_ir.types import BOOL, E2M1, F32, F64, I64, SCALARS, U8, Scalar

MOST_LANES = 64


class Kind(NamedTuple):
    """The type of a number or a vector, as the compiler sees it."""

    scalar: Scalar
    weak: bool = False  # Python's `float` or `complex`, which gives way to any typed float
    complex: bool = False
    lanes: int = 0  # 0 for what is no vector
    packed: bool = False  # e2m1x2: both lanes share a byte

    @property
    def part(self) -> Kind:
        """Of one lane, or of the real part."""
        return Kind(self.scalar, self.weak)

    @property
    def width(self) -> int:
        """The number of scalars."""
        return self.lanes or 1 + self.complex

    @property
    def stored(self) -> Scalar:
        """What loads and stores move."""
        return U8 if self.packed else self.scalar

    @property
    def size(self) -> int:
        return 1 if self.packed else self.width * self.scalar.size

    def __str__(self) -> str:
        if self.lanes:
            return "e2m1x2" if self.packed else f"Vector[{self.part}, {self.lanes}]"
        if self.complex:
            return "complex" if self.weak else f"c{2 * self.scalar.bits}"
        return "float" if self.weak else "int" if self.scalar is I64 else self.scalar.name


#: By NumPy's name for it, which is also PyTorch's and ml_dtypes'.
KINDS_BY_DTYPE = {"bool": Kind(BOOL)}
#: The class that stands for each kind.
CLASSES: dict[Kind, Any] = {Kind(BOOL): bool}


class NumberType(type):
    """The type of `f32` and its kin."""

    kind: Kind
    dtype_name: str

    @property
    def dtype(cls) -> Any:
        """Lets NumPy take the type as a dtype."""
        import numpy

        if not hasattr(numpy, cls.dtype_name):
            __import__("ml_dtypes")  # which teaches NumPy the name
        return numpy.dtype(cls.dtype_name)

    @property
    def itemsize(cls) -> int:
        return cls.kind.size

    def __repr__(cls) -> str:
        return cls.__name__


class Number(metaclass=NumberType):
    """Calling a number type casts. Outside a kernel that gives a NumPy scalar."""

    def __init_subclass__(cls, dtype: str, kind: Kind | None = None) -> None:
        cls.kind, cls.dtype_name = kind or Kind(SCALARS[cls.__name__]), dtype
        CLASSES[cls.kind] = cls
        KINDS_BY_DTYPE.setdefault(dtype, cls.kind)

    def __class_getitem__(cls, axes: Any) -> NoReturn:
        raise TypeError(f"write Array[{cls}] for one axis, or Tensor[{cls}, rank]")  # Numba's spelling is f32[:]

    def __new__(cls, *value: Any) -> Any:
        if cls in (f32, f64) and len(value) == 1 and type(value[0]) is float and abs(value[0]) < 1e38:
            return cls.dtype.type(value[0])  # as a launch's argument, this must be quick
        from cube.tracing.host import call_on_host

        return call_on_host(cls, value)

    if TYPE_CHECKING:

        def _operator(self, other: Any = ..., /) -> Any: ...
        def __getattr__(self, name: str) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __neg__ = __abs__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _operator
        __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
        __index__ = __int__ = __float__ = _operator


# fmt: off
class i8(Number, dtype="int8"): ...
class i16(Number, dtype="int16"): ...
class i32(Number, dtype="int32"): ...
class i64(Number, dtype="int64"): ...
class u8(Number, dtype="uint8"): ...
class u16(Number, dtype="uint16"): ...
class u32(Number, dtype="uint32"): ...
class u64(Number, dtype="uint64"): ...
class f16(Number, dtype="float16"): ...
class bf16(Number, dtype="bfloat16"): ...
class f32(Number, dtype="float32"): ...
class f64(Number, dtype="float64"): ...
class tf32(Number, dtype="float32"): ...
class c64(Number, dtype="complex64", kind=Kind(F32, complex=True)): ...
class c128(Number, dtype="complex128", kind=Kind(F64, complex=True)): ...
class e4m3(Number, dtype="float8_e4m3fn"): ...
class e5m2(Number, dtype="float8_e5m2"): ...
class e2m3(Number, dtype="float6_e2m3fn"): ...
class e3m2(Number, dtype="float6_e3m2fn"): ...
class e2m1(Number, dtype="float4_e2m1fn"): ...
class ue8m0(Number, dtype="float8_e8m0fnu"): ...
class e2m1x2(Number, dtype="uint8", kind=Kind(E2M1, lanes=2, packed=True)): ...
# fmt: on


class Alias:
    """A subscripted type such as `Tensor[f32, 2]`. Equal ones are one object, so `is` compares them."""

    def __init__(self, origin: Any, element: Any, count: Any) -> None:
        self.origin = origin
        self.element = element
        self.count = count  # the rank or the lanes; None if it is taken from the argument

    def __call__(self, *lanes: Any) -> Any:
        from cube.tracing.host import call_on_host

        return call_on_host(self, lanes)

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    __ror__ = __or__

    def __reduce__(self) -> tuple[Any, ...]:
        return alias, (self.origin, self.element, self.count)

    def __repr__(self) -> str:
        element = getattr(self.element, "__name__", self.element)
        if self.origin is Tensor and self.count == 1:
            return f"Array[{element}]"
        return f"{self.origin.__name__}[{element}{'' if self.count is None else f', {self.count}'}]"


@cache
def alias(origin: Any, element: Any, count: Any) -> Alias:
    return Alias(origin, element, count)


def _count(what: str, count: Any, least: int, most: int) -> Any:
    if get_origin(count) is Literal:  # the spelling that type checkers accept
        count = get_args(count)[0]
    if isinstance(count, TypeVar):
        return count
    if not hasattr(count, "__index__") or not least <= count <= most:
        raise TypeError(f"{what} must be an integer from {least} to {most}, not {count!r}")
    return int(count)


if TYPE_CHECKING:
    import typing_extensions

    _T = typing_extensions.TypeVar("_T", default=Any)
    _N = typing_extensions.TypeVar("_N", default=Any)
else:
    _T, _N = TypeVar("_T"), TypeVar("_N")


class _Indexed:
    """What an editor should know of arrays."""

    dtype: Any
    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Any: ...
        def __getattr__(self, field: str) -> Any: ...


class Tensor(_Indexed, Generic[_T, _N]):
    """`Tensor[T, rank]`: an array with any strides. What is left out is taken from the argument."""

    rank: ClassVar[int | None] = None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    ndim: int
    size: int

    def __class_getitem__(cls, arguments: Any) -> Any:
        element, *rank = arguments if isinstance(arguments, tuple) else (arguments,)
        if len(rank) > (cls.rank is None) or isinstance(element, int):
            raise TypeError("write Array[T] for one axis, or Tensor[T, rank]")
        return alias(Tensor, element, _count("a tensor's rank", rank[0], 0, limits.RANK) if rank else cls.rank)

    if TYPE_CHECKING:

        def reshape(self, *shape: Any) -> Tensor: ...
        def view(self, element: Any) -> Tensor: ...


class Array(Tensor, Generic[_T]):
    """`Array[T]` is `Tensor[T, 1]`."""

    rank = 1


class Vector(tuple[Any, ...], Generic[_T, _N]):
    """`Vector[T, N]`: N lanes in one unit. `Vector[f32, 3](x, y, z)` makes one."""

    def __class_getitem__(cls, arguments: Any) -> Any:
        if not isinstance(arguments, tuple) or len(arguments) != 2:
            raise TypeError("write Vector[T, lanes], as in Vector[f32, 4]")
        return alias(Vector, arguments[0], _count("a vector's lanes", arguments[1], 2, MOST_LANES))


if TYPE_CHECKING:
    Const = Annotated[_T, "compile-time"]
else:

    class Const:
        """`Const[T]`: an argument that is known at compile time. Each value compiles its own variant."""

        def __class_getitem__(cls, element):
            return alias(Const, element, None)
