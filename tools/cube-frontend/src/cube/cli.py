"""cube-frontend: the kernels of a Python file as a module."""

import contextlib
import ctypes
import enum
import gc
import importlib.machinery
import importlib.util
import math
import os
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import typer

from cube import Kernel, __version__
from cube_ir import limits
from cube_ir.diagnostics import CubeError, Diagnostic
from cube_ir.ir import Location, Module
from cube_ir.shell import Output, Tool, UsageError, naming, parse_triple
from cube_ir.signature import Signature

tool = Tool(
    "cube-frontend",
    __version__,
    example="cube-frontend reduce.py --cube-dim 256 --emit text\n"
    "cube-frontend scale.py --cube-dim 64 --type x='Array[f32]' --const size=8 | cube-opt -o scale.cube",
)

_PROMISES = ("unit-stride", "no-overlap", "alignment")
_ALIGNMENT = 16  # bytes, the widest load of a GPU
_TARGETS = ("cpu", "sim", "cuda", "hip", "metal")


class Emit(enum.StrEnum):
    module = "module"
    text = "text"


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def command(
    file: Annotated[str, typer.Argument(metavar="FILE.py", help="It is run, as by `import`.", show_default=False)],
    cube_dim: Annotated[str, _option("--cube-dim", "X[,Y[,Z]]", "The units in a cube.")],
    kernel: Annotated[list[str] | None, _option("--kernel", "NAME", "Which kernel; by default all.")] = None,
    const: Annotated[list[str] | None, _option("--const", "NAME=VALUE", "Fixes an argument.")] = None,
    type: Annotated[list[str] | None, _option("--type", "NAME=TYPE", "A generic parameter's or TypeVar's.")] = None,
    target: Annotated[str, _option("--target", "T[:ARCH]", f"One of {', '.join(_TARGETS)}.")] = "",
    name: Annotated[str | None, _option("--name", "SYMBOL", "Another name for the kernel.")] = None,
    assume: Annotated[
        str, typer.Option(metavar="LIST", help=f"Of {', '.join(_PROMISES)}; or none.")
    ] = "unit-stride,no-overlap",
    address_width: Annotated[int, typer.Option(metavar="32|64", help="32 promises sizes below 2^31.")] = 64,
    emit: Annotated[Emit, typer.Option(help="The binary or the text form.")] = Emit.module,
    output: Output = None,
) -> None:
    """Translates the kernels of a Python file to Cube IR."""
    from cube.command_line import Described

    units = parse_triple(cube_dim, "--cube-dim")
    if min(units) < 1 or math.prod(units) > limits.UNITS_PER_CUBE:
        raise UsageError(f"--cube-dim must give 1 to {limits.UNITS_PER_CUBE} units, not {cube_dim}")
    promises = {each.strip() for each in assume.split(",")} - {"", "none"}
    if unknown := promises - {*_PROMISES}:
        raise UsageError(f"--assume takes {', '.join(_PROMISES)} or none; not {min(unknown)!r}")
    if address_width not in limits.ADDRESS_BOUND:
        raise UsageError(f"--address-width is 32 or 64, not {address_width}")
    if target and target.partition(":")[0] not in _TARGETS:
        raise UsageError(f"--target is one of {', '.join(_TARGETS)}; not {target!r}")
    consts, types = _pairs("--const", const), _pairs("--type", type)

    with _printing_to_standard_error():
        chosen = _choose(_load(file), kernel, file)
        if name is not None and (len(chosen) > 1 or not name):
            raise UsageError("--name takes a name for one kernel: choose it with --kernel")
        layout = "unit-stride" in promises, _ALIGNMENT * ("alignment" in promises)
        described = {key: Described(each, consts, types, *layout) for key, each in chosen.items()}
        if unused := (consts.keys() | types.keys()).difference(*(each.used for each in described.values())):
            raise UsageError(f"no chosen kernel has a parameter or a type variable named '{min(unused)}'")
        kernels = []
        for key, each in described.items():
            signature = Signature(each.arguments, units, "no-overlap" in promises, address_width, target)
            try:
                (traced,) = each.kernel.trace(signature).module.kernels
            except TypeError as error:
                if not str(error).startswith("argument '"):
                    raise
                raise UsageError(f"kernel '{key}': {error}") from None
            kernels.append(replace(each.with_defaults(traced), name=name or key))
    tool.write_module(Module(tuple(kernels)), output, text=emit is Emit.text)


@contextlib.contextmanager
def _printing_to_standard_error() -> Iterator[None]:
    """What the file prints must not get into the module, even if a C library or a child process does it."""
    if sys.stdout is None:  # it is closed
        yield
        return
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # C's own buffer
        os.dup2(saved, 1)
        os.close(saved)


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (name and equals) or name in pairs:
            raise UsageError(f"{option} takes NAME=VALUE, once for each name; not {text!r}")
        pairs[name] = value
    return pairs


def _load(file: str) -> dict[str, Any]:
    """Runs the file as a module of its own name, so that its `if __name__ == "__main__"` part is skipped."""
    name = os.path.splitext(os.path.basename(file))[0]
    root, packages = os.path.dirname(os.path.realpath(file)), list[str]()
    sys.path.insert(0, root)
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
        root, package = os.path.split(root)
        packages.insert(0, package)
    if packages:  # so that it can import its siblings, by relative names or by full ones
        sys.path.insert(0, root)
    if packages or name in sys.modules or name in sys.stdlib_module_names:  # its package may import it too
        name = ".".join([*packages, f"_{name}_kernels"])
    loader = importlib.machinery.SourceFileLoader(name, file)
    with naming("read", file):
        data = loader.get_data(file)
    sys.modules[name] = module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = file
    try:
        exec(loader.source_to_code(data, file), vars(module))
    except CubeError:
        raise
    except (Exception, SystemExit) as error:
        raise CubeError(_failure(error, file)) from None
    return vars(module)


def _failure(error: BaseException, file: str) -> Diagnostic:
    if isinstance(error, SyntaxError) and error.lineno:
        column = max((error.offset or 1) - 1, 0)
        where = Location(error.filename or file, error.lineno, column, column + 1, (error.text or "").rstrip())
        return Diagnostic(f"{error.__class__.__name__}: {error.msg}", where)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    text = (frames[-1].line or "") if frames else ""
    location = Location(file, frames[-1].lineno or 0, 0, len(text), text) if frames else None
    return Diagnostic(f"running {file} raised {error.__class__.__name__}: {error}", location)


def _choose(names: dict[str, Any], wanted: list[str] | None, file: str) -> dict[str, Kernel]:
    kernels = {name: value for name, value in names.items() if isinstance(value, Kernel)}
    if not kernels:
        raise CubeError(f"{file} has no kernel: decorate a function with @cube.kernel")
    if missing := [name for name in wanted or () if name not in kernels]:
        raise CubeError(f"{file} has no kernel named '{missing[0]}'; it has {', '.join(kernels)}")
    own = [name for name, each in kernels.items() if each.__module__ == names["__name__"] or name != each.name]
    return {name: kernels[name] for name in wanted or own or kernels}


def main() -> None:
    gc.set_threshold(100_000)  # a large kernel is many objects, and nearly all of them stay
    tool.run(command)
