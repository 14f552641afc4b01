"""What the lowerings for GPUs could get wrong. Each launch must end as it does on `sim`, with the same fault."""

import copy

import numpy as np
import pytest
from integration_tests.gpu import cases, compilers, host

import cube
from cube import Array, i32, i64
from cube_opt import optimise

pytestmark = pytest.mark.compilers


@cube.kernel
def strided(x: Array[i64], out: Array[i32], start: int, stop: int, slope: int, base: int):
    for k in range(start, stop, 3):
        out[0] += x[base + slope * k] * x[k - start]
    for k in range(stop, start, -2):
        out[1] += x[base - (k << 1)]


@cube.kernel
def asserts_first(x: Array[i64], out: Array[i32], stop: int, limit: int):
    for k in range(stop):
        assert k < limit
        out[0] += x[k]


@cube.kernel
def counts(x: Array[i64], out: Array[i32], start: int, stop: int, step: int):
    for k in range(start, stop, step):
        out[0] ^= k + (k >> 32)
    for k in range(max(start, 0), stop, 1 << 61):
        out[1] ^= k + (k >> 32)


@cube.kernel
def waits_for_a_cube(x: Array[i64], out: Array[i32], at: int):
    if cube.CUBE_POS == 0:
        if cube.UNIT_POS == 0:
            cube.atomic_store(out, 0, x[at])
    else:
        while cube.atomic_load(out, 0) == 0:
            pass


@cube.kernel
def waits_for_a_unit(x: Array[i64], out: Array[i32], at: int):
    plan = cube.shared(i64, 2)
    plan[0], plan[1] = 0, 1 << 62
    cube.sync_cube()
    while plan[0] == 0:
        cube.sync_cube()
        if cube.UNIT_POS == 0 and cube.CUBE_POS == 0:
            plan[1] = x[at]
        if cube.UNIT_POS == 0:
            plan[0] = 1
        cube.sync_cube()
    if cube.CUBE_POS == 0:
        for k in range(plan[1]):
            cube.atomic_add(out, 0, k)


@cube.kernel
def ragged(x: Array[i64], out: Array[i32], unit: int):
    """One unit may fault while others shuffle, meet at a barrier or have returned."""
    u, part = cube.UNIT_POS, cube.shared(i64, 40)
    if u == 7:
        return
    total = 0
    for trip in range(3):
        for k in range(u % 4):
            total += cube.plane_sum(x[k + 100 * (cube.ABSOLUTE_POS == unit and trip == 1)])
            if total > 150:
                break
        part[u] = total + cube.plane_shuffle_xor(total, 1)
        cube.sync_cube()
        total = part[8 + u % 32] % 50
        cube.sync_cube()
    cube.atomic_add(out, u % 2, total * u)


@cube.kernel
def exp(info: Array[i64], shared: Array[i32], fault: int, unit_pos: int):
    """Every name here means something to C++, CUDA, HIP, Metal or the generated code."""
    threadIdx, coherent, α, _ = cube.UNIT_POS, fault + 1, unit_pos * 3, cube.shared(i32, 40)
    i64, u32, atomicAdd, t1, NULL, cube_count = coherent ^ α, α >> 1, α + coherent, α - 5, α * α, α | 8
    _[threadIdx] = i32(i64 + u32 + t1)
    cube.sync_cube()
    template, half, record = _[39 - threadIdx] + atomicAdd, min(NULL, cube_count), info[fault]
    assert half >= 0, '*/ "; #error \\'
    cube.atomic_add(shared, 0, template + half + record + i64 + u32 + t1 + NULL + cube_count + atomicAdd)


MOST = 2**63 - 1
LAUNCHES = [
    (strided, 1, [(0, 9, 1, 18), (5, 5, 9, -9), (0, 9, -2, 18), (0, 9, 4, 18), (2, 90, 0, 19), (0, 9, 1, 17 + 3)]),
    # The ends wrap into range.
    (strided, 1, [(0, 7, 2**63 // 3 + 1, 14), (0, 7, -(2**63), 14), (MOST - 4, MOST, 0, 0)]),
    (asserts_first, 1, [(20, 20), (30, 5), (30, 25)]),
    (counts, 1, [(MOST - 9, MOST, 4), (1, MOST, 2**62), (5 - MOST, -MOST - 1, -4), (-MOST, MOST, MOST), (3, -3, 1)]),
    (waits_for_a_cube, 2, [(3,), (20,)]),
    (waits_for_a_unit, 2, [(3,), (20,)]),
    (ragged, 2, [(-1,), (3,), (78,)]),
    (exp, 2, [(3, 11), (20, 11)]),
]
KERNELS = {kernel: cubes for kernel, cubes, _ in LAUNCHES}


def grid(kernel):
    return (1, 1) if KERNELS[kernel] == 1 else (2, 40)


def arguments(*numbers):
    return [np.arange(1, 21), np.zeros(2, np.int32), *numbers]


@pytest.fixture(scope="module", params=cases.ROUTES)
def built(request):
    route, kernels = cases.ROUTES[request.param], []
    for kernel in KERNELS:
        with cube.device("sim"):
            module = kernel.specialize(*grid(kernel), *arguments(*[0] * (len(kernel.parameters.parameters) - 2))).module
        kernels += (optimise(module) if route.optimised else module).kernels
    source, manifests = host.translate(kernels, route.target, route.arch)
    if route.target != "metal":
        compilers.assert_clean(source, manifests)
    return dict(zip(KERNELS, host.load(kernels, source, manifests, route.arch), strict=True))


def outcome(launch, given):
    given = copy.deepcopy(given)
    try:
        launch(given)
    except cube.KernelError as error:
        # Where every unit faults, any may be the one reported.
        return type(error), str(error).partition("(in kernel")[0], error.diagnostics[0].location.line
    return given[1].tolist()


@pytest.mark.parametrize(
    "kernel, numbers",
    [(kernel, numbers) for kernel, _, rows in LAUNCHES for numbers in rows],
    ids=lambda each: getattr(each, "name", str(each)),
)
def test_ends_as_on_sim(built, kernel, numbers):
    with cube.device("sim"):
        expected = outcome(lambda given: kernel[grid(kernel)](*given), arguments(*numbers))
    cubes = (grid(kernel)[0], 1, 1)
    assert outcome(lambda given: built[kernel].launch(cubes, given), arguments(*numbers)) == expected
