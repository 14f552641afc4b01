"""What the `cube-run` command does once its options are understood: load, bind, launch, write."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from typing import NamedTuple

from cube_ir.diagnostics import CubeError
from cube_ir.ir import Kernel, Module, Triple
from cube_ir.shell import Tool, UsageError, naming
from cube_run import bench, devices, settings, stages
from cube_run.arguments import as_passed, parse_arguments
from cube_run.binding import Binder
from cube_run.data import read_stream, write_stream
from cube_run.typed_arrays import TypedArray, write_npy


class Request(NamedTuple):
    kernel: str | None
    device: str
    cubes: Triple
    arguments: Mapping[str, str]
    data: str | None
    saves: Mapping[str, str]
    emit_data: bool
    bench: bool
    output: str | None


def run(tool: Tool, module: Module, request: Request) -> None:
    kernel = devices.find_kernel(module, request.kernel)
    binder, data = Binder(kernel), None if request.data is None else _read_data(request.data)
    try:
        arguments = parse_arguments(kernel, request.arguments, data)
        values = [as_passed(parameter, arguments[parameter.name]) for parameter in kernel.parameters]
        binder.bind(request.cubes, values)
    except (TypeError, ValueError) as error:
        raise CubeError(str(error)) from None
    arrays = {name: value for name, value in arguments.items() if isinstance(value, TypedArray)}
    if unknown := [name for name in request.saves if name not in arrays]:
        raise UsageError(f"--save names '{unknown[0]}', but the kernel's arrays are: {', '.join(arrays) or 'none'}")
    written = {name: array for name, array in arrays.items() if name in binder.written}

    launch = devices.prepare(_load(request.device, module, kernel), request.cubes, values)
    binary = "-" in request.saves.values() or (request.emit_data and request.output in (None, "-"))
    with redirect_stdout(sys.stderr if binary else sys.stdout):  # text would damage binary output
        if request.bench:
            views = {name: array.view() for name, array in arrays.items()}
            print(f"{kernel.name} on {request.device}: {bench.measure(launch, request.device, kernel, views)}")
        else:
            launch()

    # No file takes the place of an old one until all are written.
    with ExitStack() as outputs:
        for name, path in request.saves.items():
            write_npy(stream := outputs.enter_context(tool.open(path)), arrays[name])
            stream.flush()
        if request.emit_data:
            write_stream(outputs.enter_context(tool.open(request.output)), arrays)
        elif request.output or not request.saves:
            tool.write("".join(f"{name}: {array.summary()}\n" for name, array in written.items()), request.output)


def _read_data(path: str) -> dict[str, TypedArray]:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("--data - needs a stream on standard input")
        return read_stream(sys.stdin.buffer, "<stdin>")
    with naming("read", path), open(path, "rb") as stream:
        return read_stream(stream, path)


def _load(device: str, module: Module, kernel: Kernel) -> devices.Loaded:
    """Runs the device's back end first if the pipe left it out."""
    found = devices.find(device)
    if found.back_end and not any((each.kernel, each.target) == (kernel.name, device) for each in module.artifacts):
        options = found.compiled.options(found.compiled.target({}), settings.current())
        module = stages.stage(found.back_end)(replace(module, kernels=(kernel,), artifacts=()), **options)
    return devices.load(device, module, kernel.name)
