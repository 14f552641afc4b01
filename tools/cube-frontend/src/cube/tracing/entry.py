"""A kernel and a signature to a module."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

from cube import kernels
from cube.tracing import aliases, builtin_functions, calls, cooperation, loops, maths, statements  # noqa: F401  (rules)
from cube.tracing.annotations import annotations_of, is_const
from cube.tracing.flow import Fork
from cube.tracing.frame import Frame
from cube.tracing.helpers import run_body
from cube.tracing.parameters import Parameters
from cube.tracing.syntax import definition_of
from cube.tracing.topology import position
from cube.tracing.trace import Trace
from cube.tracing.values import Number, Refusal
from cube_ir import limits
from cube_ir.diagnostics import CompileError, Diagnostic
from cube_ir.ir import Kernel, Module, Parameter, Region
from cube_ir.signature import EXTENT_PARAMETERS, Signature, Traced
from cube_ir.types import I64


def const_parameters(kernel: kernels.Kernel) -> frozenset[str]:
    with diagnosing(kernel):
        return frozenset(name for name, annotation in annotations_of(kernel.source).items() if is_const(annotation))


@contextmanager
def diagnosing(kernel: kernels.Kernel, t: Trace | None = None) -> Iterator[None]:
    """Turns a refusal into the error that the user sees."""
    try:
        with limits.deep_recursion():
            yield
        return
    except RecursionError:
        refusal = Refusal("this is nested too deeply to compile", "split it into several statements")
    except Refusal as error:
        refusal = error
    definition = definition_of(kernel.source)
    location = (t and t.location) or definition.locate(definition.node)
    raise CompileError(Diagnostic(refusal.message, location, fix=refusal.fix)) from refusal.__cause__


def trace(kernel: kernels.Kernel, signature: Signature) -> Traced:
    t = Trace(kernel.options, signature)
    body = t.current
    with diagnosing(kernel, t):
        t.frame = frame = Frame(t, kernel.source, None)
        location = frame.at(frame.definition.node)
        if frame.definition.node.args.kwarg:
            raise Refusal("'**' parameters are not supported in a kernel", "name each parameter")
        parameters = Parameters(t)
        with t.within(t.prelude):
            t.variables = parameters.bind(signature.arguments, annotations_of(kernel.source))
        if signature.over:
            t.extent = [Number(parameters.scalar(name, I64)) for name in EXTENT_PARAMETERS]
            inside = _within_extent(t)
            Fork(t, lambda: inside.ir, t.variables).run(partial(run_body, frame), dict).close()
        else:
            run_body(frame)
        aliases.check(t)

    body.body[:0] = t.prelude.body
    if not any(instruction.op == "sync_cube" for instruction in body.walk()):
        _drop_retires(body)
    _align_allocations(t)
    made, options = tuple(_aligned(t, each) for each in parameters.made), kernel.options
    result = Kernel(kernel.name, made, body, signature.cube_dim, t.plane_dim, options.cluster_dim,
                    signature.address_width, signature.no_overlap, options.fast_math, t.target, location)  # fmt: skip
    for check in t.last_checks:
        check(result)
    return Traced(Module((result,)), tuple(t.guards.found.values()))


def _align_allocations(t: Trace) -> None:
    for buffer, alignment in t.alignments.items():
        if allocation := buffer.definition:
            allocation.attributes["align"] = max(alignment, allocation.attributes.get("align", 1))


def _aligned(t: Trace, parameter: Parameter) -> Parameter:
    return replace(parameter, alignment=max(parameter.alignment, t.alignments.get(parameter.value, 0)))


def _within_extent(t: Trace) -> Number:
    """Along an axis where a cube has one unit, the grid is already exact."""
    axes = [axis for axis in range(3) if not axis or t.signature.cube_dim[axis] > 1]
    tests = [t.index("lt", position(t, f"ABSOLUTE_POS_{'XYZ'[axis]}"), t.extent[axis]) for axis in axes]
    inside: Number = reduce(partial(t.index, "and"), tests)
    return inside


def _drop_retires(body: Region) -> None:
    """Only barriers care who has returned."""
    for region in reversed([body, *(inner for instruction in body.walk() for inner in instruction.regions)]):
        region.body = [
            each
            for each in region.body
            if each.op != "retire" and (each.op != "if" or each.results or any(inner.body for inner in each.regions))
        ]
