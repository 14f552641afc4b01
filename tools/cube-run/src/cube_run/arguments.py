"""Turns the `--arg NAME=VALUE` of the `cube-run` command into a kernel's arguments."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from cube_ir.diagnostics import CubeError
from cube_ir.ir import Kernel, Parameter
from cube_ir.shell import UsageError
from cube_ir.types import Scalar
from cube_run.arrays.view import View, element_text
from cube_run.printing import from_bits, number_text
from cube_run.typed_arrays import TypedArray, read_npy, zeros

Argument = TypedArray | bool | int | float


def parse_arguments(
    kernel: Kernel, texts: Mapping[str, str], data: Mapping[str, TypedArray] | None
) -> dict[str, Argument]:
    """One argument for each parameter, in order. Every array is a copy of its own."""
    names = [parameter.name for parameter in kernel.parameters]
    takes = f"kernel '{kernel.name}' takes {'; '.join(map(_describe, kernel.parameters)) or 'no arguments'}"
    if unknown := [name for name in texts if name not in names]:
        raise UsageError(f"there is no parameter '{unknown[0]}': {takes}")
    if missing := [p.name for p in kernel.parameters if p.name not in texts and not p.default]:
        raise UsageError(f"--arg is missing for {', '.join(missing)}: {takes}")
    arguments: dict[str, Argument] = {}
    for parameter in kernel.parameters:
        if parameter.name not in texts and parameter.default:
            arguments[parameter.name] = from_bits(parameter.default.type, parameter.default.bits)
        elif isinstance(parameter.value.type, Scalar):
            arguments[parameter.name] = _number(parameter, texts[parameter.name])
        else:
            arguments[parameter.name] = _array(parameter, texts[parameter.name], data)
    return arguments


def as_passed(parameter: Parameter, argument: Argument) -> View | bool | int | float:
    """An (n, 3) array for a row of 3-lane vectors is passed flat, and keeps its shape in what is saved."""
    if not isinstance(argument, TypedArray):
        return argument
    shape = argument.values.shape
    if parameter.lanes > 1 and shape[parameter.rank :] == (parameter.lanes,):
        return argument._replace(values=argument.values.reshape(*shape[:-2], shape[-2] * shape[-1])).view()
    return argument.view()


def _describe(parameter: Parameter) -> str:
    element = element_text(parameter.record or parameter.value.scalar)
    if default := parameter.default:
        return f"{parameter.name}: {element} = {number_text(default.type, from_bits(default.type, default.bits))}"
    is_number = isinstance(parameter.value.type, Scalar)
    return f"{parameter.name}: {element}" + ("" if is_number else f"[{', '.join(':' * parameter.rank)}]")


def _number(parameter: Parameter, text: str) -> Argument:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    # A float parameter is read as a float first, for "-0" has a sign.
    for parse in float if parameter.value.scalar.is_float else int, partial(int, base=0), float:
        with suppress(ValueError):
            number: float = parse(text)
            if number in (math.inf, -math.inf) and "inf" not in text.lower():
                raise CubeError(f"argument '{parameter.name}' is too large for {parameter.value.scalar}")
            return number
    raise UsageError(f"--arg {parameter.name} takes a number ({parameter.value.scalar}), not {text!r}")


def _array(parameter: Parameter, text: str, data: Mapping[str, TypedArray] | None) -> TypedArray:
    name, wanted = parameter.name, parameter.record or parameter.value.scalar
    if text.startswith("zeros:"):
        extents = text.removeprefix("zeros:")
        if not re.fullmatch(r"(\d{1,18}(x\d{1,18})*)?", extents):
            raise UsageError(f"--arg {name} takes a shape after zeros:, as in zeros:64x64; not {text!r}")
        try:
            return zeros(wanted, tuple(map(int, re.findall(r"\d+", extents))), parameter.alignment)
        except (ValueError, MemoryError):
            raise CubeError(f"argument '{name}' is too large: there is no memory for {text}") from None
    if text.startswith("@"):
        if data is None:
            raise UsageError(f"--arg {name}={text} needs --data")
        if text[1:] not in data:
            raise CubeError(f"the data has no array '{text[1:]}'; its arrays are: {', '.join(data) or 'none'}")
        return data[text[1:]].copy(parameter.alignment)
    if re.fullmatch(r"[-+]?[\d.]*", text):
        raise UsageError(f"--arg {name} takes an array (FILE.npy, zeros:SHAPE or @NAME), not {text!r}")
    return read_npy(text, name, wanted).copy(parameter.alignment)
