"""What the rules share: arguments as the ops want them, and the IR's own rules at the line that breaks them."""

from collections.abc import Sequence
from typing import Any

from cube.tracing.conversions import as_index
from cube.tracing.reshaping import packed_strides
from cube.tracing.topology import plane_dim
from cube.tracing.trace import Trace, index_value
from cube.tracing.values import Index, Refusal, View, describe, plain
from cube.tracing.views import index_along
from cube.types import Kind
from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import Kernel, Value
from cube_ir.nvidia import rules
from cube_ir.ops import NVIDIA_OPS
from cube_ir.types import I32, Scalar


def emit(t: Trace, op: str, operands: Sequence[Value] = (), types: Sequence[Scalar] = (),
         **attributes: Any) -> list[Value]:  # fmt: skip
    note_use(t, op)
    return t.append(op, operands, types, attributes)


def note_use(t: Trace, op: str) -> None:
    t.last_checks.add(_check_rules)
    if op in NVIDIA_OPS:
        t.observe_cube(repr(op))
        plane_dim(t)


def _check_rules(kernel: Kernel) -> None:
    for instruction in kernel.body.walk():
        if instruction.op in rules.RULED and (problem := rules.problem(kernel, instruction)):
            raise CompileError(Diagnostic(problem, instruction.location))


def known(value: Any, what: str, type: Any = int, choices: Sequence[Any] = ()) -> Any:
    value = plain(value)
    if not isinstance(value, type) or (type is int and (isinstance(value, bool) or abs(value) > I32.highest)):
        raise Refusal(f"{what} must be {'an' if type is int else 'a'} {type.__name__} that is known at compile time")
    if choices and value not in choices:
        raise Refusal(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def word(t: Trace, value: Any, what: str) -> Value:
    """An integer as an i32. What is too large stays too large."""
    index = as_index(t, value, what)
    return t.cast(index_value(t.index("max", t.index("min", index, I32.highest), I32.lowest)), I32)


def array_in(space: str, array: Any, what: str) -> View:
    if not isinstance(array, View) or array.buffer.buffer.space != space:
        wanted = "an array argument" if space == "global" else f"a {space} array"
        raise Refusal(f"{what} must be {wanted}, not {describe(array)}")
    element = array.element
    if not isinstance(element, Kind) or (element.width > 1 and not element.packed) or not array.shape:
        raise Refusal(f"{what} must be an array of plain numbers, which '{array.name}' is not")
    if array.unit % array.buffer.scalar.size:
        raise Refusal(f"{what} cannot be a view of an array with wider elements", "declare it with the narrower type")
    return array


def start_of(t: Trace, view: View, offset: Index | None = None) -> list[Value]:
    """The buffer, and the view's first element or another `offset` in the buffer's own elements."""
    t.check(view.valid, "value", f"an index into '{view.name}' is out of range, and this cannot be masked")
    scaled = t.index("mul", view.offset if offset is None else offset, view.unit // view.buffer.scalar.size)
    return [view.buffer, index_value(scaled)]


def run_at(t: Trace, view: View, index: Any, count: Index = 1) -> list[Value]:
    """As `start_of`, for `count` neighbours from `index` on. They are checked unless there are none."""
    indices = [*index] if type(index) is tuple else [index]
    if len(indices) != len(view.shape):
        raise Refusal(f"'{view.name}' has rank {len(view.shape)}, but {len(indices)} indices are given")
    if count != 1 and view.strides[-1] != 1:
        raise Refusal(f"the last axis of '{view.name}' must be contiguous here", "pass a contiguous copy")
    places = [index_along(t, at, extent) for at, extent in zip(indices, view.shape, strict=True)]

    def check() -> None:
        # A run must be aligned to its length, so in a row of whole runs its first element speaks for the rest.
        whole = count == 1 or (
            isinstance(count, int) and isinstance(view.shape[-1], int) and not view.shape[-1] % count
        )
        last = [] if whole else [(len(places) - 1, t.index("add", places[-1], t.index("sub", count, 1)))]
        for axis, at in [*enumerate(places), *last]:
            t.effect("check_index", index_value(at), index_value(view.shape[axis]), array=view.name, axis=axis)

    if t.options.bounds != "unchecked" and count != 0:
        check() if isinstance(count, int) else t.if_(index_value(t.index("lt", 0, count)), check)
    offset = view.offset
    for at, stride in zip(places, view.strides, strict=True):
        offset = t.index("add", offset, t.index("mul", at, stride))
    return start_of(t, view, offset)


def dense_shape(t: Trace, view: View, what: str) -> tuple[int, ...]:
    shape = tuple(extent for extent in view.shape if isinstance(extent, int))
    if len(shape) < len(view.shape) or view.strides != packed_strides(t, shape):
        fix = "give the array one more axis, and index that"
        raise Refusal(f"{what} must be contiguous, with a shape that is known at compile time", fix)
    return shape
