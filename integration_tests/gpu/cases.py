"""The corpus and the benchmark workloads as source for each target, made once and in one piece."""

from functools import cache
from typing import NamedTuple

from benchmarks.workloads import WORKLOADS
from integration_tests.corpus import CASES, Case
from integration_tests.gpu import host

import cube
from cube_ir.text import print_module
from cube_opt import optimise
from cube_run.describe import Call
from cube_run.grid import Grid
from cube_run.variant import Variant


def _of_workload(workload):
    def script():
        launch = workload.case(workload.test_sizes[0])
        expected = workload.expected(launch)
        yield launch.arguments

        def check(**arguments):
            assert not workload.mismatch(arguments, expected)

        yield dict.fromkeys(expected, check)

    launch = workload.case(workload.test_sizes[0])
    has_f64 = any(getattr(value, "dtype", None) == "float64" for value in launch.arguments.values())
    refused_by = ("metal",) if has_f64 else ()
    return Case(f"workload_{workload.name}", workload.kernel, script, launch.cubes, launch.units, refused_by=refused_by)


ALL = CASES | {case.name: case for case in map(_of_workload, WORKLOADS.values())}


class Route(NamedTuple):
    """Each target comes by another way, so that together they try what a back end may be given."""

    target: str
    arch: str | None
    optimised: bool
    address_width: int


ROUTES = {
    "cuda": Route("cuda", "sm_90a", True, 32),
    "hip": Route("hip", "gfx942", False, 64),
    "metal": Route("metal", None, True, 64),
}


def grid_of(case):
    return Grid.of((case.cubes, case.units)) if case.over is None else Grid.over(case.over)


@cache
def _signature(name):
    case = ALL[name]
    with cube.device("sim"):
        cubes, units = (case.cubes, case.units) if case.over is None else (case.over, None)
        return case.kernel.specialize(cubes, units, **case.arguments())._variant.signature


def traced(name, route):
    signature = _signature(name)
    width = max(signature.address_width, route.address_width)
    target = ":".join(filter(None, route[:2]))
    case, signature = ALL[name], signature._replace(target=target, address_width=width)
    variant = Variant(case.kernel.trace(signature), signature, "")
    # Only the narrow route promises what a launch would, so that the others keep their 64-bit `int`s.
    values = Call(case.kernel, (), case.arguments()).values if route.address_width == 32 else None
    return (variant.suited_to(values) if values else variant).traced


@cache
def kernels(route):
    """The distinct kernels that the target accepts, and by case its place among them."""
    distinct, places = {}, {}
    for name, case in ALL.items():
        if route.target not in case.refused_by:
            module = traced(name, route)
            places[name] = distinct.setdefault(print_module(module, locations=True), (len(distinct), module))[0]
    modules = [optimise(module) if route.optimised else module for _, module in distinct.values()]
    return [module.kernels[0] for module in modules], places


@cache
def translated(route):
    return host.translate(kernels(route)[0], route.target, route.arch)


def translated_for(route, arch, share=slice(None)):
    """A share of the route's kernels for another chip, but for those that only its own has."""

    def is_portable(kernel):
        has_its_planes = kernel.plane_dim != 64 or arch.startswith("gfx9")
        return has_its_planes and ":" not in kernel.target and kernel.cluster_dim == (1, 1, 1)

    if arch == route.arch:
        return translated(route)
    return host.translate([*filter(is_portable, kernels(route)[0])][share], route.target, arch)


def built(route):
    """By case, its kernel on the host."""
    distinct, places = kernels(route)
    loaded = host.load(distinct, *translated(route), route.arch)
    return {name: loaded[place] for name, place in places.items()}


def run_loaded(name, loaded):
    case = ALL[name]
    arguments, grid, error, printed = case.arguments(), grid_of(case), None, ""
    try:
        printed = loaded.launch(grid.cubes, Call(case.kernel, (), arguments).values_for(loaded.kernel, grid))
    except cube.KernelError as raised:
        error = raised
    case.check(arguments, error, printed)
