"""Inlines a helper, or a method of a record, at its call."""

import inspect
from collections.abc import Sequence
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

from cube.kernels import Func
from cube.source import Source
from cube.tracing.annotations import annotated, annotations_of, as_tensor, bind_variables
from cube.tracing.flow import sequence, statements
from cube.tracing.frame import Frame
from cube.tracing.joins import RESULT, RETURN, Outcome, Path
from cube.tracing.lifting import lift
from cube.tracing.trace import Trace, outermost
from cube.tracing.values import TYPED, List, Refusal, Variables, View, kind_of
from cube_ir import limits


def inline(t: Trace, helper: Func[..., Any] | FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    source = helper.source if isinstance(helper, Func) else _source_of(helper)
    caller, variables, location = t.frame, t.variables, t.location
    name = source.function.__name__
    if caller.depth >= limits.HELPER_DEPTH:
        t.location = outermost(location)
        message = f"helpers call one another deeper than the limit of {limits.HELPER_DEPTH}, in '{name}'"
        raise Refusal(message, "recursion must end on a compile-time condition; otherwise write a loop")
    t.repeat()
    if source not in t.helpers:
        t.helpers[source] = (
            inspect.signature(source.function, follow_wrapped=False),
            annotations_of(source, helper=True),
        )
    parameters, types = t.helpers[source]
    arguments = _bound(t, source.function, parameters, args, kwargs)
    t.frame = frame = Frame(t, source, caller)
    arguments |= _as_annotated(frame, {key: value for key, value in arguments.items() if key in types}, types)
    frame.declared["return"] = types.get("return")
    mark, t.variables = t.mark(), _lists(variables)
    t.variables.update(arguments.items())
    options = t.options
    if isinstance(helper, Func) and helper.options:
        t.options = options._replace(bounds=helper.options.bounds)
    try:
        left = run_body(frame).get(RETURN, Path({})).variables
    finally:
        t.options = options
    for made in [key for key in left if isinstance(key, List) and key.born > mark]:
        made.initial = left.pop(made)  # no path knows its earlier items, so the variables need not keep it
    t.frame, t.location, t.variables = caller, location, variables | _lists(left)
    return left.get(RESULT)


def _as_annotated(f: Frame, arguments: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    """Converts the arguments, once they have settled the helper's type variables."""
    own: dict[Any, Any] = {}
    for key, value in arguments.items():
        if isinstance(value, View) and (tensor := as_tensor(types[key])):
            bind_variables(tensor.element, value.element, own)
        elif isinstance(value, TYPED) and not kind_of(value).weak:
            bind_variables(types[key], kind_of(value), own)
    f.type_variables |= own
    converted = {}
    for key, value in arguments.items():
        try:
            converted[key] = annotated(f.t, value, types[key])
        except Refusal as refusal:
            name = f.source.function.__name__
            raise Refusal(f"argument '{key}' of '{name}': {refusal.message}", refusal.fix) from None
    return converted


def run_body(f: Frame) -> Outcome:
    return sequence(f.t, [*statements(f, f.definition.node.body), partial(returning, f, None)])


def returning(f: Frame, value: Any) -> Outcome:
    return {RETURN: Path({**_lists(f.t.variables), RESULT: value} if f.depth else {})}


def _lists(variables: Variables) -> Variables:
    return {key: items for key, items in variables.items() if isinstance(key, List)}


def _bound(
    t: Trace, function: FunctionType, parameters: inspect.Signature, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    if not kwargs and len(args) == len(parameters.parameters) == function.__code__.co_argcount:
        return dict(zip(parameters.parameters, args, strict=True))  # as most calls are; `bind` is slow
    if any(each.kind is each.VAR_KEYWORD for each in parameters.parameters.values()):
        raise Refusal(f"'**' parameters, as '{function.__name__}' has, are not supported in a kernel")
    try:
        bound = parameters.bind(*args, **kwargs)
    except TypeError as error:
        raise Refusal(f"'{function.__name__}': {error}") from None
    given = {*bound.arguments}
    bound.apply_defaults()
    if len(given) < len(bound.arguments):
        t.guards.attribute(function, "__defaults__")
        t.guards.contents(function.__kwdefaults__)
    return {name: value if name in given else lift(t, value) for name, value in bound.arguments.items()}


_source_of = lru_cache(maxsize=256)(Source)
