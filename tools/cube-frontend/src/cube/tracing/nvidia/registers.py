"""Layouts, ldmatrix and stmatrix, mma and wgmma."""

import math
from functools import partial, partialmethod
from typing import Any

from cube.matrix.registers import Descriptor
from cube.tracing.annotations import class_of, kind_in
from cube.tracing.conversions import as_index, scalar
from cube.tracing.iteration import items_of
from cube.tracing.library import RULES, implements
from cube.tracing.nvidia.operands import array_in, dense_shape, emit, known, note_use, run_at, start_of
from cube.tracing.operators import as_flag, truth
from cube.tracing.trace import Trace
from cube.tracing.values import Index, Lanes, Number, Record, Refusal, View, describe
from cube.types import Kind
from cube_ir.ir import Value
from cube_ir.nvidia import forms, layouts
from cube_ir.nvidia.layouts import CHUNK, SWIZZLE_CODES
from cube_ir.types import F32, I32, U32, U64, Scalar

SWIZZLES = sorted(SWIZZLE_CODES)


class _Term:
    """An `int` of the kernel, with the operators that `layouts` uses."""

    def __init__(self, t: Trace, index: Any) -> None:
        self.t = t
        self.index: Index = as_index(t, index, "a lane, an element or a place")

    def _apply(self, op: str, other: Any) -> "_Term":
        return _Term(self.t, self.t.index(op, self.index, getattr(other, "index", other)))

    __add__, __mul__, __floordiv__ = (partialmethod(_apply, "add"), partialmethod(_apply, "mul"),
                                      partialmethod(_apply, "floor_div"))  # fmt: skip
    __mod__, __xor__ = partialmethod(_apply, "floor_mod"), partialmethod(_apply, "xor")
    __and__, __rshift__ = partialmethod(_apply, "and"), partialmethod(_apply, "shr")


def _kind(t: Trace, dtype: Any) -> Kind:
    kind = kind_in(t, dtype)
    if kind is None or (kind.width > 1 and not kind.packed) or kind.scalar.bits not in (8, 16, 32):
        raise Refusal(f"a matrix has elements of 32 bits or fewer, not {kind or describe(dtype)}")
    return kind


def _position(axis: int, t: Trace, role: Any, dtype: Any, lane: Any, element: Any) -> Index:
    kind, role = _kind(t, dtype), known(role, "the role", str, ("a", "b", "c"))
    place: _Term = layouts.position(role, _bits(kind), _Term(t, lane), _Term(t, element))[axis]
    return place.index


def _bits(kind: Kind) -> int:
    return 4 if kind.packed else kind.scalar.bits


RULES["cube.matrix.row_index"], RULES["cube.matrix.col_index"] = partial(_position, 0), partial(_position, 1)


@implements("cube.matrix.scale_index")
def _scale_index(t: Trace, role: Any, lane: Any) -> Index:
    line: _Term = layouts.scale_line(known(role, "the role", str, ("a", "b")), _Term(t, lane))
    return line.index


@implements("cube.matrix.swizzled")
def _swizzled(t: Trace, row: Any, col: Any, dtype: Any, swizzle: Any) -> Index:
    swizzle, size = known(swizzle, "a swizzle", int, SWIZZLES), _kind(t, dtype).size
    width, start = (swizzle or CHUNK) // size, _Term(t, row)
    moved: _Term = layouts.swizzled(start * width, swizzle, size) & (width - 1)
    place: _Term = _Term(t, col) ^ moved
    return place.index


def _elements(t: Trace, given: Any, what: str, literal: Scalar | None = None) -> list[Value]:
    """Numbers of one type. If all are Python's own they become `literal`."""
    items = (given,) if isinstance(given, Number) else items_of(t, given)
    types = {item.type for item in items if isinstance(item, Number) and not item.weak}
    type = types.pop() if types else literal
    if types or type is None or not items or not all(isinstance(item, Number | int | float) for item in items):
        raise Refusal(f"{what} must be numbers of one type, such as a Vector[f16, 8]", "cast each of them")
    if type is U32:
        raise Refusal(f"{what} must be elements, not packed registers", "write cube.bitcast(word, Vector[f16, 2])")
    return [scalar(t, item, type) for item in items]


def _vector(values: list[Value]) -> Any:
    return Lanes(tuple(map(Number, values))) if len(values) > 1 else (Number(values[0]),)


def _row(t: Trace, op: str, array: Any, index: Any, transpose: Any, form: Any) -> tuple[Kind, list[Value], Any]:
    view = array_in("shared", array, f"the array of {op}")
    names = [name for name, each in forms.MATRIX_FORMS.items() if op in each.ops]
    attributes = {"transpose": known(transpose, "`transpose`", bool), "form": known(form, "`form`", str, names)}
    assert isinstance(view.element, Kind)
    return _kind(t, class_of(view.element)), run_at(t, view, index, CHUNK // view.unit), attributes


@implements("cube.matrix.ldmatrix")
def _ldmatrix(t: Trace, array: Any, index: Any, factor: Any = 4, transpose: Any = False, form: Any = "m8n8") -> Any:
    kind, place, attributes = _row(t, "ldmatrix", array, index, transpose, form)
    shape = forms.MATRIX_FORMS[form]
    registers = emit(
        t, "ldmatrix", place, [U32] * known(factor, "`factor`", int, (1, 2, 4)) * shape.registers, **attributes
    )
    return _vector(forms.unpack(t, registers, kind.scalar, _bits(kind) if shape.stored_bits >= 8 else 8))


@implements("cube.matrix.stmatrix")
def _stmatrix(t: Trace, array: Any, index: Any, elements: Any, transpose: Any = False, form: Any = "m8n8") -> None:
    kind, place, attributes = _row(t, "stmatrix", array, index, transpose, form)
    values = [scalar(t, Number(value), kind.scalar) for value in _elements(t, elements, "the elements", kind.scalar)]
    if len(values) * _bits(kind) not in (32, 64, 128):
        raise Refusal(f"stmatrix takes 4, 8 or 16 bytes from each lane, not {len(values)} of {kind.scalar}")
    emit(t, "stmatrix", [*place, *forms.pack(t, values, _bits(kind))], **attributes)


@implements("cube.matrix.mma_manual")
def _mma(t: Trace, a: Any, b: Any, c: Any) -> Any:
    return _multiply(t, a, b, c, [])


@implements("cube.matrix.mma_manual_scaled")
def _mma_scaled(t: Trace, a: Any, b: Any, c: Any, scales_a: Any, scales_b: Any) -> Any:
    scales = [_elements(t, scales_a, "the scales of A"), _elements(t, scales_b, "the scales of B")]
    if len({(len(some), some[0].type) for some in scales}) > 1:
        raise Refusal("A and B must have the same number and type of scales")
    return _multiply(t, a, b, c, scales)


def _multiply(t: Trace, a: Any, b: Any, c: Any, scales: list[list[Value]]) -> Any:
    a, b = _elements(t, a, "A"), _elements(t, b, "B")
    c = _elements(t, c, "C", F32 if a[0].scalar.is_float else I32)
    form = forms.Mma(2 * len(a), a[0].scalar, b[0].scalar, c[0].scalar)
    if scales:
        form = form._replace(scale=scales[0][0].scalar, factor=len(scales[0]))
    if problem := form.problem():
        raise Refusal(problem, "k is twice the number of a lane's elements of A")
    for role, given in ("b", b), ("c", c):
        if len(given) != form.elements(role):
            raise Refusal(
                f"with k={form.k} a lane has {form.elements(role)} elements of {role.upper()}, not {len(given)}"
            )
    note_use(t, "mma")
    return _vector(form.emit(t, a, b, c, scales))


@implements("cube.matrix.wgmma_descriptor")
def _descriptor(t: Trace, tile: Any, swizzle: Any, major: Any = "k", leading: Any = None, stride: Any = None) -> Record:
    view, swizzle = array_in("shared", tile, "a descriptor's tile"), known(swizzle, "a swizzle", int, SWIZZLES)
    major = known(major, "`major`", str, ("k", "mn"))
    if (leading is None and (major == "mn" or not swizzle)) or (stride is None and not swizzle):
        raise Refusal("this descriptor needs `leading`" + " and `stride`" * (not swizzle), "docs/hopper.md has a table")
    if (leading, stride) == (None, None) and view.strides[-2:] != (swizzle // view.unit, 1):
        raise Refusal(f"the rows of this tile must have {swizzle} bytes, as its swizzle has", "or give `stride`")
    t.align(view.buffer, layouts.tile_alignment(swizzle))
    offsets = {"leading": CHUNK if leading is None else leading, "stride": 8 * swizzle if stride is None else stride}
    offsets = {name: known(offset, f"`{name}`") for name, offset in offsets.items()}
    (bits,) = emit(t, "wgmma_descriptor", start_of(t, view), [U64], swizzle=swizzle, **offsets)
    return Record(Descriptor, {"bits": Number(bits), "dtype": class_of(view.element), "major": major})


def _registers(t: Trace, array: Any, what: str) -> tuple[View, int, int]:
    """The view, its first element and its number of elements."""
    view = array_in("local", array, what)
    if (
        not isinstance(view.offset, int)
        or view.element != Kind(view.buffer.scalar)
        or view.buffer.scalar not in (F32, I32)
    ):
        fix = "registers cannot be indexed at run time, so loop with cube.unroll(...)"
        raise Refusal(f"{what} must hold f32 or i32, and start at a place that is known at compile time", fix)
    return view, view.offset, math.prod(dense_shape(t, view, what))


def _described(t: Trace, given: Any) -> tuple[Scalar, list[Value], str] | None:
    if not (isinstance(given, Record) and given.cls is Descriptor):
        return None
    bits, dtype, major = given.fields.values()
    return _kind(t, dtype).scalar, [scalar(t, bits, U64)], known(major, "`major`", str, ("k", "mn"))


@implements("cube.matrix.wgmma")
def _wgmma(t: Trace, accumulator: Any, a: Any, b: Any, accumulate: Any = True) -> None:
    view, first, count = _registers(t, accumulator, "the accumulator of wgmma")
    of_a, of_b = _described(t, a), _described(t, b)
    if of_b is None:
        raise Refusal(f"B of wgmma must be a descriptor, not {describe(b)}", "call cube.matrix.wgmma_descriptor")
    if of_a is None:
        elements = _elements(t, a, "A")
        type = elements[0].scalar
        if len(elements) * type.size != CHUNK:
            raise Refusal(f"a unit has 16 bytes of A, not {len(elements)} of {type}")
        of_a = type, forms.pack(t, elements, type.bits), "k"
    operands = [view.buffer, as_flag(truth(t, accumulate)), *of_b[1], *of_a[1]]
    emit(
        t, "wgmma", operands, first=first, n=2 * count, a=of_a[0].name, b=of_b[0].name, a_major=of_a[2], b_major=of_b[2]
    )


@implements("cube.matrix.wgmma_fence_operand")
def _fence_operand(t: Trace, registers: Any) -> None:
    view, first, count = _registers(t, registers, "the operand of wgmma_fence_operand")
    emit(t, "wgmma_fence_operand", [view.buffer], first=first, count=count)
